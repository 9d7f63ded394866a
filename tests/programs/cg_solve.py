import numpy as np


def case(iterations=5):
    """Too few iterations to converge, so that one more or one fewer shows."""
    rng = np.random.default_rng(11)
    n = 1237
    a = np.zeros((n, n))
    i, j = rng.integers(0, n, (2, 2 * n))
    a[i, j] = -rng.integers(1, 9, 2 * n) / 8
    a += a.T.copy()
    np.fill_diagonal(a, 0)
    np.fill_diagonal(a, 0.25 - a.sum(1))
    rows, columns = np.nonzero(a)
    starts = np.searchsorted(rows, np.arange(n + 1)).astype(np.int32)
    b, guess = rng.standard_normal((2, n)).astype(np.float32)
    x = guess.astype(np.float64)
    r = b - a @ x
    p, rr = r.copy(), r @ r
    for _ in range(iterations):
        ap = a @ p
        alpha = rr / (p @ ap)
        x, r = x + alpha * p, r - alpha * ap
        p, rr = r + (r @ r) / rr * p, r @ r
    args = {
        "starts": starts,
        "columns": columns.astype(np.int32),
        "values": a[rows, columns].astype(np.float32),
        "b": b,
        "x": guess.copy(),
        "residual": np.full(1, 7, np.float32),
        "iterations": iterations,
    }
    return {"args": args, "expect": {"x": x, "residual": np.array([rr])}, "rtol": 1e-4, "atol": 1e-4}
