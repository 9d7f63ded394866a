import numpy as np


def case():
    rng = np.random.default_rng(103)
    rows, groups = 19, 37
    cols = groups * 32
    nibbles = rng.integers(0, 16, (rows, cols), dtype=np.uint32)
    quants = np.bitwise_or.reduce(nibbles.reshape(-1, 8) << (4 * np.arange(8, dtype=np.uint32)), axis=1)
    scales = rng.uniform(-0.05, 0.05, (rows, groups)).astype(np.float16)
    x = rng.normal(size=cols).astype(np.float32)
    w = (nibbles.astype(np.float64) - 8) * np.repeat(scales.astype(np.float64), 32, axis=1)
    return {
        "grid": ((rows + 3) // 4, 1, 1),
        "block": (128, 1, 1),
        "args": {"quants": quants, "scales": scales.ravel(), "x": x, "y": np.full(rows, -99, np.float32)},
        "expect": {"y": (w @ x.astype(np.float64)).astype(np.float32)},
        "rtol": 1e-4,
        "atol": 1e-4,
    }
