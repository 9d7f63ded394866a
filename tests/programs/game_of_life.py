import numpy as np


def case():
    rng = np.random.default_rng(112)
    width, height = 37, 21
    board = (rng.random((height, width)) < 0.38).astype(np.uint8)
    around = sum(np.roll(board, (dy, dx), (0, 1)) for dy in (-1, 0, 1) for dx in (-1, 0, 1)) - board
    want = (around == 3) | ((board == 1) & (around == 2))
    return {
        "grid": ((width + 15) // 16, (height + 7) // 8, 1),
        "block": (16, 8, 1),
        "args": {
            "board": board.ravel(),
            "next": np.full(board.size, 7, np.uint8),
            "width": np.int32(width),
            "height": np.int32(height),
        },
        "expect": {"next": want.astype(np.uint8).ravel()},
        "rtol": 0.0,
        "atol": 0.0,
    }
