import numpy as np


def case():
    rng = np.random.default_rng(203)
    signals = (rng.normal(size=(3, 128)) + 1j * rng.normal(size=(3, 128))).astype(np.complex64)
    want = (np.fft.ifft(signals) * 128).astype(np.complex64)
    fields = [("re", "f4"), ("im", "f4")]
    return {
        "args": {"signal": signals.ravel().view(fields), "inverse": True},
        "expect": {"signal": want.ravel().view(fields)},
        "atol": 1e-4,
    }
