import numpy as np


def case():
    rng = np.random.default_rng(201)
    entries = np.zeros(300, [("key", "f4"), ("id", "i4")])
    entries["key"], entries["id"] = rng.integers(-20, 20, 300), rng.permutation(300)
    tiles = [np.sort(entries[start : start + 128], order=["key", "id"]) for start in range(0, 300, 128)]
    return {"args": {"entries": entries}, "expect": {"entries": np.concatenate(tiles)}}
