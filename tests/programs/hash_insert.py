import numpy as np


def case():
    rng = np.random.default_rng(110)
    n, size, vacant = 1111, 512, 0xFFFFFFFF
    keys = rng.choice(rng.integers(0, vacant, 400, dtype=np.uint32), n)
    keys[200:270] = keys[200]  # a whole warp fights over one slot
    keys[[5, 600]] = 0
    keys[[17, 900, n - 1]] = vacant
    real = keys[keys != vacant]
    unique, times = np.unique(real, return_counts=True)
    free = size - unique.size
    return {
        "grid": ((n + 127) // 128, 1, 1),
        "block": (128, 1, 1),
        "args": {
            "keys": keys,
            "table": np.full(size, vacant, np.uint32),
            "counts": np.zeros(size, np.int32),
            "stats": np.zeros(4, np.int32),
        },
        "expect": {
            "table": np.concatenate([unique, np.full(free, vacant, np.uint32)]),
            "counts": np.sort(np.concatenate([times, np.zeros(free, int)])).astype(np.int32),
            "stats": np.array([unique.size, real.size - unique.size, n - real.size, 0], np.int32),
        },
        "rtol": 0.0,
        "atol": 0.0,
        "sort": ["table", "counts"],
    }
