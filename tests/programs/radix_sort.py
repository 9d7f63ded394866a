import numpy as np


def case():
    keys = np.random.default_rng(202).integers(0, 2**32, 200, dtype=np.uint32)
    return {"args": {"keys": keys}, "expect": {"keys": keys[np.argsort(keys & 255, kind="stable")]}}
