import numpy as np


def case():
    rng = np.random.default_rng(206)
    values, heads = rng.integers(-999, 999, 300, dtype=np.int32), (rng.random(300) < 0.03).astype(np.int32)
    segments = np.split(values, heads.nonzero()[0])
    want = np.zeros(300, [("least", "i4"), ("greatest", "i4")])
    want["least"] = np.concatenate([np.minimum.accumulate(segment) for segment in segments])
    want["greatest"] = np.concatenate([np.maximum.accumulate(segment) for segment in segments])
    return {"args": {"values": values, "heads": heads, "out": np.zeros_like(want)}, "expect": {"out": want}}
