"""Arguments for each example, at sizes that are not multiples of its block, and what NumPy says it should give."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"
MODULES = {"chunks"}
# The examples that leave their wide accesses to the compiler.
PLAIN = ("fused_batch", "fused_chain", "mandelbrot", "shapes", "stencil", "swiglu", "vector_add")
# Those that leave their threads to it.
TILED = ("attention", "layer_norm", "linear", "matmul", "matmul_transposed", "softmax", "transpose")
F32 = np.float32


@dataclass
class Case:
    """`expected` pairs each written argument with its right contents."""

    arguments: list
    expected: list
    tolerance: float = 1e-5
    entry: str | None = None
    defines: dict = field(default_factory=dict)

    def check(self):
        """For after the run."""
        for actual, expected in self.expected:
            atol = self.tolerance * np.abs(expected).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, equal_nan=False)


def _normal(*shape):
    return np.random.default_rng(list(shape)).normal(size=shape).astype(F32)


def _poison(count, dtype=F32):
    return np.full(count, -77, dtype)


def _into(before, want, after=(), dtype=F32, **options):
    """A case whose one output comes between the arguments `before` and `after`."""
    out = _poison(np.size(want), dtype)
    flat = [value.ravel() if isinstance(value, np.ndarray) else value for value in before]
    return Case([*flat, out, *after], [(out, np.ravel(want))], **options)


def _into_tensor(before, want, after=(), dtype=F32, **options):
    """The same for tensors. The output is a slice of a wider array, whose other elements must not change."""
    wider = np.full((*want.shape[:-1], want.shape[-1] // 8 * 8 + 8), -77, dtype)
    out, rest = wider[..., : want.shape[-1]], wider[..., want.shape[-1] :]
    return Case([*before, out, *after], [(out, want), (rest, rest.copy())], **options)


def add():
    for n in (0, 3, 5003):
        a, b = _normal(2, n)[0].copy(), _normal(3, n)[1].copy()
        yield _into([a, b], a + b, tolerance=0)


def total():
    for n in (0, 5, 3 * 8192 + 1031):
        x = _normal(n) + 1
        yield _into([x], x.sum(dtype=float))
    yield _into([x], x.sum(dtype=float), defines={"most_blocks": 2})


def scan():
    for n in (0, 7, 49152 + 1031):
        x = _normal(n)
        yield _into([x], x.cumsum(dtype=float))
    # Whole numbers add exactly in any order. Small tiles make the look-back go round more than once.
    x = np.round(_normal(9001) * 9)
    yield _into([x], x.cumsum(), tolerance=0, defines={"threads": 64, "chunks": 1, "window": 4})


def histogram():
    x = np.concatenate([_normal(2 * 8192 + 777) / 3 + F32(0.5), np.array([0, 1, np.nextafter(F32(1), 0), 0.5], F32)])
    yield _into([x], np.bincount((x[(x >= 0) & (x < 1)] * 256).astype(int), minlength=256), dtype=np.int32, tolerance=0)


def transpose():
    for rows, cols in ((1, 5), (132, 72), (67, 132), (68, 131)):
        x = _normal(rows, cols)
        yield _into_tensor([x], x.T, tolerance=0)


_ROWS = ((3, 1), (3, 333), (2, 1000), (2, 4096))


def softmax():
    for rows, cols in _ROWS:
        x = _normal(rows, cols) * 3 + 100
        weights = np.exp(x.astype(float) - x.max(1, keepdims=True))
        yield _into_tensor([x], weights / weights.sum(1, keepdims=True))


def layer_norm():
    for rows, cols in _ROWS:
        x, gain, bias = _normal(rows, cols) + 5, _normal(cols), _normal(cols, 1).ravel()
        centred = x - x.mean(1, keepdims=True, dtype=float)
        yield _into_tensor([x, gain, bias], centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5) * gain + bias)


def matvec():
    for rows, cols in (*_ROWS, (2, 4096 + 301), (3, 8192 + 300)):
        a, x = _normal(rows, cols), _normal(cols)
        yield _into([a, x], a.astype(float) @ x)


def _factors(sizes, dtype):
    for m, n, k in sizes:
        a, b = _normal(m, k).astype(dtype), _normal(k, n, 1)[..., 0].astype(dtype)
        yield a, b, a.astype(float) @ b


def _as_bfloat16(array):
    """The bits of the values with their mantissas cut short, and those values."""
    bits = array.view(np.uint32) >> 16
    return bits.astype(np.uint16), (bits << 16).view(F32).astype(float)


def matmul_threads():
    for a, b, c in _factors([(1, 1, 1), (37, 21, 50)], F32):
        yield _into_tensor([a, b], c)


def matmul_mma():
    for a, b, c in _factors([(16, 16, 0), (32, 48, 64)], np.float16):
        yield _into([a, b], c, (*c.shape, len(b)))


# The last has whole tiles as well as ragged ones, and rows that are aligned.
_PRODUCTS = (3, 2, 0), (5, 7, 19), (130, 136, 72)


def matmul():
    for dtype in (F32, np.float16):
        for a, b, c in _factors(_PRODUCTS, dtype):
            yield _into_tensor([a, b], c)


def matmul_transposed():
    for a, b, _ in _factors(_PRODUCTS, F32):
        (a_bits, a_values), (b_bits, b_values) = _as_bfloat16(a), _as_bfloat16(b.T.copy())
        yield _into_tensor([a_bits, b_bits], a_values @ b_values.T)


def gelu(x):
    return x * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))) / 2


def linear():
    for x, w, product in _factors(_PRODUCTS, np.float16):
        bias = _normal(w.shape[1]).astype(np.float16)
        yield _into_tensor([x, w.T.copy(), bias], gelu(product + bias), dtype=np.float16, tolerance=1e-3)


def causal_attention(q, k, v):
    q, k, v = (each.astype(float) for each in (q, k, v))
    weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / math.sqrt(max(q.shape[3], 1))))
    return weights / weights.sum(3, keepdims=True) @ v


def attention():
    for batches, heads, positions, depth in ((2, 2, 5, 3), (1, 1, 70, 128)):
        # They are stored with the positions outside the heads, as a projection leaves them.
        q, k, v = _normal(3, batches, positions, heads, depth).astype(np.float16).swapaxes(2, 3)
        yield _into_tensor([q, k, v], causal_attention(q, k, v), dtype=np.float16, tolerance=1e-3)


def stencil():
    heat = _normal(19, 45)
    edged = np.pad(heat.astype(float), 1, mode="edge")
    flow = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:] - 4 * heat
    yield _into_tensor([heat], heat + 0.125 * flow, (0.125,))


def nbody():
    vec = np.dtype([("x", F32), ("y", F32), ("z", F32)])
    body = np.dtype([("position", vec), ("velocity", vec), ("mass", F32)])
    state = _normal(150, 7)
    state[:, 6] = np.abs(state[:, 6])
    apart = state[None, :, :3].astype(float) - state[:, None, :3]
    pull = (apart * (state[:, 6] * ((apart**2).sum(2) + 0.01) ** -1.5)[..., None]).sum(1)
    velocity = state[:, 3:6] + 0.125 * pull
    want = np.hstack([state[:, :3] + 0.125 * velocity, velocity, state[:, 6:]])
    out = _poison(state.size)
    yield Case([state.ravel().view(body), out.view(body), 0.125], [(out, want.ravel())])


def mandelbrot():
    width, height, pixel, limit = 45, 35, F32(0.0625), 40
    c_re, c_im = np.meshgrid(-2 + pixel * np.arange(width, dtype=F32), -1 + pixel * np.arange(height, dtype=F32))
    re, im, steps = np.zeros_like(c_re), np.zeros_like(c_re), np.zeros(c_re.shape, np.int32)
    for _ in range(limit):
        inside = re * re + im * im <= 4
        re, im = np.where(inside, [re * re - im * im + c_re, 2 * re * im + c_im], [re, im])
        steps += inside
    yield _into_tensor([], steps, ({"re": -2.0, "im": -1.0}, pixel, limit), np.int32, tolerance=0)


def shapes():
    figures = np.zeros(301, [("tag", np.int32), ("payload", F32, 6)])
    figures["tag"], figures["payload"] = np.arange(301) % 4, _normal(301, 6)
    p = figures["payload"].astype(float).T
    triangle = np.abs((p[2] - p[0]) * (p[5] - p[1]) - (p[4] - p[0]) * (p[3] - p[1])) / 2
    yield _into([figures], np.choose(figures["tag"], [0 * p[0], np.pi * p[0] ** 2, p[0] * p[1], triangle]))


def swiglu():
    gate, up = _normal(1003) * 3, _normal(1003, 1).ravel()
    for dtype, tolerance in ((F32, 1e-5), (np.float16, 1e-3)):
        g, u = gate.astype(dtype), up.astype(dtype)
        yield _into([g, u], g / (1 + np.exp(-g.astype(float))) * u, dtype=dtype, tolerance=tolerance)


def fused_chain():
    x = _normal(1001)
    yield _into([x], np.maximum(2 * x + 0.5, 0) ** 2, (2.0, 0.5), entry="chain")


def fused_batch():
    pairs = [(_normal(n), _normal(n, 1).ravel()) for n in (1, 300, 0, 257, 1000, 33, 512, 7)]
    expected = [(weights, weights - 0.125 * gradient) for weights, gradient in pairs]
    yield Case([*(vector for pair in pairs for vector in pair), 0.125], expected, entry="batch")


_MAKERS = (add, scan, histogram, transpose, softmax, layer_norm, matvec, stencil, nbody, mandelbrot, shapes, swiglu)
_MAKERS += (matmul, matmul_transposed, matmul_threads, matmul_mma, linear, attention, fused_chain, fused_batch)
CASES = {maker.__name__: maker for maker in _MAKERS} | {"sum": total, "vector_add": add}
