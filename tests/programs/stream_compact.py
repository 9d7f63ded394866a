import numpy as np

SAMPLE = np.dtype([("index", "<i4"), ("value", "<f4")])


def case():
    rng = np.random.default_rng(111)
    n, tile, low, high = 4 * 256 + 103, 256, np.float32(-0.5), np.float32(0.75)
    src = rng.normal(size=n).astype(np.float32)
    src[256:512] = rng.uniform(0, 0.5, 256)  # a tile that keeps everything
    src[512:768] = 9  # and one that keeps nothing
    src[[1, 2, 3, n - 1]] = [low, high, np.nan, 0.25]
    blocks = (n + tile - 1) // tile
    out = np.array([(-1, -7.0)] * n, SAMPLE)
    want, counts = out.copy(), np.zeros(blocks, np.int32)
    for b in range(blocks):
        part = src[b * tile : (b + 1) * tile]
        kept = b * tile + np.flatnonzero((low <= part) & (part < high))
        counts[b] = kept.size
        want["index"][b * tile : b * tile + kept.size] = kept
        want["value"][b * tile : b * tile + kept.size] = src[kept]
    return {
        "grid": (blocks, 1, 1),
        "block": (64, 1, 1),
        "args": {"src": src, "out": out, "counts": np.full(blocks, -1, np.int32), "low": low, "high": high},
        "expect": {"out": want, "counts": counts},
        "rtol": 0.0,
        "atol": 0.0,
    }
