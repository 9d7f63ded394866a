"""Each example refuses exactly the shapes for which it has no right answer.

A model computes the written vector or tensor with NumPy from any arguments, and raises `ValueError` if their sizes do
not fit together. Starting from a right call, each size in turn is made wrong.
"""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

import sarekc
from sarekc.interpreter.dtypes import dtype_of
from sarekc.ir import nodes as ir
from sarekc.runtime.errors import RequirementError
from tests.examples.cases import CASES, EXAMPLES, causal_attention, gelu

POISON = -77


def check(condition):
    if not condition:
        raise ValueError


def matrix(vector, rows, cols):
    check(rows >= 0 and cols >= 0 and rows * cols == len(vector))
    return vector.reshape(rows, cols).astype(float)


def alike(*vectors):
    check(len({each.shape for each in vectors}) == 1)
    return np.array(vectors, float)


def filling(out, result):
    check(out.shape == result.shape)
    return result


def softmax(x, out):
    weights = np.exp(x.astype(float))
    return filling(out, weights / weights.sum(1, keepdims=True))


def layer_norm(x, gain, bias, out):
    check(gain.shape == bias.shape == x.shape[1:])
    count = max(len(gain), 1)
    centred = x - x.sum(1, keepdims=True, dtype=float) / count
    return filling(out, centred / np.sqrt((centred**2).sum(1, keepdims=True) / count + 1e-5) * gain + bias)


def matmul(a, b, c):
    return filling(c, a.astype(float) @ b)


def matmul_mma(a, b, c, m, n, k):
    check(m % 16 == n % 16 == k % 16 == 0)
    return matmul(matrix(a, m, k), matrix(b, k, n), matrix(c, m, n))


def linear(x, w, bias, out):
    check(len(bias) == len(w))
    return gelu(matmul(x, w.T, out) + bias)


def attention(q, k, v, out):
    return causal_attention(*alike(q, k, v, out)[:3])


def stencil(heat, after, rate):
    plate = alike(heat, after)[0]
    edged = np.pad(plate, 1, mode="edge" if plate.size else "constant")
    return plate + rate * (edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:] - 4 * plate)


def mandelbrot(steps, corner, pixel, limit):
    """Every pixel is at the origin, which never escapes."""
    check(limit >= 0)
    return np.full_like(steps, limit)


def swiglu(gate, up, out):
    gate, up = alike(gate, up)
    return gate / (1 + np.exp(-gate)) * up


def batch(*arguments):
    *vectors, rate = arguments
    pairs = [alike(weights, gradient) for weights, gradient in zip(vectors[::2], vectors[1::2], strict=True)]
    return pairs[-1][0] - rate * pairs[-1][1]


# For each example: its entry, its model, the vector that the model computes, and a right call. A vector is given as
# its length, and a tensor as a list of its sides. Records are all zeros, so that bodies stay at rest and shapes are
# dots.
PRODUCT = matmul, "c", ([3, 5], [5, 4], [3, 4])
MODELS = {
    "add": ("add", lambda a, b, c: alike(a, b).sum(0), "c", (9, 9, 9)),
    "vector_add": ("vector_add", lambda a, b, c: alike(a, b).sum(0), "c", (9, 9, 9)),
    "swiglu": ("swiglu_float32", swiglu, "out", (9, 9, 9)),
    "sum": ("sum", lambda x, total: x.sum(), "total", (9, 1)),
    "scan": ("scan", lambda x, out: x.cumsum(), "out", (9, 9)),
    "histogram": ("histogram", lambda x, _: np.bincount((x * 256).astype(int), minlength=256), "counts", (9, 256)),
    "transpose": ("transpose", lambda src, dst: filling(dst, src.T), "dst", ([3, 4], [4, 3])),
    "softmax": ("softmax", softmax, "out", ([3, 4], [3, 4])),
    "layer_norm": ("layer_norm", layer_norm, "out", ([3, 4], 4, 4, [3, 4])),
    "matvec": ("matvec", lambda a, x, y: a.reshape(len(y), len(x)) @ x, "y", (12, 4, 3)),
    "matmul": ("matmul_float32", *PRODUCT),
    "matmul_threads": ("matmul_threads", *PRODUCT),
    "matmul_transposed": (
        "matmul_transposed_float16",
        lambda a, b, c: matmul(a, b.T, c),
        "c",
        ([3, 5], [4, 5], [3, 4]),
    ),
    "matmul_mma": ("matmul_mma", matmul_mma, "c", (768, 1536, 512, 16, 32, 48)),
    "linear": ("linear", linear, "out", ([3, 5], [4, 5], 4, [3, 4])),
    "attention": ("attention", attention, "out", ([2, 3, 5, 4],) * 4),
    "stencil": ("stencil", stencil, "next", ([3, 4], [3, 4], 0.125)),
    "mandelbrot": ("mandelbrot", mandelbrot, "steps", ([3, 4], (0.0, 0.0), 0.0, 5)),
    "nbody": ("nbody", lambda bodies, *_: np.zeros(7 * len(bodies)), "next", (5, 5, 0.125)),
    "shapes": ("shapes", lambda figures, _: np.zeros(len(figures)), "areas", (5, 5)),
    "fused_chain": ("chain", lambda x, _, gain, bias: (gain * x + bias) ** 2, "out", (9, 9, 2.0, 0.5)),
    "fused_batch": ("batch", batch, "w7", (*[3] * 16, 0.125)),
}


def variations(parameters, call):
    sizes = [place for place, value in enumerate(call) if isinstance(value, int)]
    yield {}
    for place in sizes:
        for size in (0, call[place] // 2, call[place] - 1, call[place] + 1, 2 * call[place]):
            yield {place: size}
    scalars = [place for place in sizes if isinstance(parameters[place], ir.Var) and parameters[place].name != "limit"]
    yield from ({place: -call[place]} for place in sizes if isinstance(parameters[place], ir.Var))
    # In int32, these products are the right call's, or zero.
    for pair in combinations(scalars, 2):
        yield {place: -call[place] for place in pair}
        yield dict.fromkeys(pair, 1 << 16)
    tensors = {place: sides for place, sides in enumerate(call) if isinstance(sides, list)}
    for place, sides in tensors.items():
        for axis, side in enumerate(sides):
            yield from ({place: [*sides[:axis], size, *sides[axis + 1 :]]} for size in (0, side - 1, side + 1))
    yield dict.fromkeys(sizes, 0) | {place: [0] * len(sides) for place, sides in tensors.items()}


@cache
def routine_of(example):
    return sarekc.load(EXAMPLES / f"{example}.sarek")[MODELS[example][0]]


def argument(parameter, value, is_output):
    if isinstance(parameter, ir.Var):
        return value
    array = np.zeros(value, dtype_of(parameter.element))
    if is_output:
        flat(array)[:] = POISON
    elif array.dtype.names is None:
        array[:] = np.random.default_rng(list(parameter.name.encode())).integers(64, size=value) / 64
    return array


def flat(array):
    return array.reshape(-1) if array.dtype.names is None else array.view(np.float32)


def test_every_example_has_a_model():
    assert MODELS.keys() == CASES.keys()


@pytest.mark.parametrize(("example", "largest"), [("softmax", 4096), ("layer_norm", 4096), ("attention", 128)])
def test_a_row_that_is_wider_than_its_tile_is_refused(example, largest):
    routine = routine_of(example)
    call = ([*value[:-1], largest + 1] if isinstance(value, list) else largest + 1 for value in MODELS[example][3])
    with pytest.raises(RequirementError, match=r"<= (width|depth)"):
        routine(*(argument(p, value, False) for p, value in zip(routine.parameters, call, strict=True)))


@pytest.mark.parametrize("example", sorted(MODELS))
def test_a_call_is_refused_or_right(example):
    (_, model, output, call), routine = MODELS[example], routine_of(example)
    refused = 0
    for changes in variations(routine.parameters, call):
        values = (changes.get(place, value) for place, value in enumerate(call))
        named = {p.name: argument(p, v, p.name == output) for p, v in zip(routine.parameters, values, strict=True)}
        result = flat(named[output])
        try:
            expected = np.ravel(model(*named.values()))
            check(len(expected) <= len(result))
        except ValueError:
            with pytest.raises(RequirementError):
                routine(*named.values())
            refused += 1
            expected = np.zeros(0)
        else:
            routine(*named.values())
        tolerance = 1e-3 if result.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(result[: len(expected)], expected, tolerance, tolerance, err_msg=str(changes))
        assert (result[len(expected) :] == POISON).all(), changes
    assert refused
