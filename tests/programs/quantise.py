import numpy as np


def case():
    bits = (np.random.default_rng(205).normal(0, 3, (4, 64)).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    bits[1] = 0
    x, limit = (bits.astype(np.uint32) << 16).view(np.float32), 2.0  # every other row reaches the limit
    levels = np.clip(np.trunc(x * (128 / limit) + np.copysign(0.5, x)), -128, 127)
    headers = np.zeros(4, [("scale", "f2"), ("clipped", "u1"), ("zeros", "u1")])
    headers["scale"] = np.minimum(abs(x).max(axis=1), limit) / 128
    headers["clipped"], headers["zeros"] = (abs(x) > limit).sum(axis=1), (levels == 0).sum(axis=1)
    return {
        "args": {"x": bits.ravel(), "q": np.zeros(256, np.int8), "headers": np.zeros_like(headers), "limit": limit},
        "expect": {"q": levels.ravel(), "headers": headers},
    }
