import numpy as np

VEC3 = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4")])  # 12 bytes, aligned to 4
BODY = np.dtype([("pos", VEC3), ("mass", "<f4")])


def case():
    rng = np.random.default_rng(107)
    n, g, softening = 150, 0.5, 0.125
    pos = rng.normal(size=(n, 3)).astype(np.float32)
    bodies = np.zeros(n, BODY)
    bodies["pos"] = pos.view(VEC3).ravel()
    bodies["mass"] = rng.uniform(0.1, 2, n)
    r = pos[None].astype(np.float64) - pos[:, None]
    w = bodies["mass"][None] * ((r * r).sum(axis=2) + softening**2) ** -1.5
    want = (g * (w[:, :, None] * r).sum(axis=1)).astype(np.float32)
    return {
        "grid": ((n + 63) // 64, 1, 1),
        "block": (64, 1, 1),
        "args": {"bodies": bodies, "accel": np.zeros(n, VEC3), "g": np.float32(g), "softening": np.float32(softening)},
        "expect": {"accel": want.view(VEC3).ravel()},
        "rtol": 1e-4,
        "atol": 2e-4,
    }
