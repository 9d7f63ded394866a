import numpy as np


def case():
    rng = np.random.default_rng(101)
    rows, cols, scale = 7, 333, np.float32(0.75)
    x = rng.normal(0, 3, (rows, cols)).astype(np.float32)
    x[1] += 200  # overflows unless the maximum is subtracted
    x[2] -= 200
    x[3, 40:] = -np.inf  # most threads see only masked entries
    x[4] = -np.inf
    x[5, rng.random(cols) < 0.5] = -np.inf
    want = np.zeros((rows, cols))
    for r, z in enumerate(x.astype(np.float64) * float(scale)):
        if np.isfinite(z).any():
            e = np.exp(z - z.max())
            want[r] = e / e.sum()
    return {
        "grid": (rows, 1, 1),
        "block": (128, 1, 1),
        "args": {"x": x.ravel(), "out": np.full(rows * cols, -1, np.float32), "cols": np.int32(cols), "scale": scale},
        "expect": {"out": want.astype(np.float32).ravel()},
        "rtol": 2e-4,
        "atol": 1e-9,
    }
