"""Edge and seeded random arguments for each built-in."""

import itertools
import math
import random

from sarekc.ir.types import Scalar
from tests.registry.cases import decode, encode
from tests.registry.references import FORMATS, function_of

_LANDMARKS = (0.49999997, 0.49999999999999994, 1.5, 2.5, 0.999999, 1.000001, 1e-10, 10, 27, 100, 127.5, 128, 255.9, 256)
_LIMITS = (65519, 65520, 2**23 + 1, 2**31 - 64, 2**31, 3e9, 2**32, 2**52 + 1, 2**63, 2**64, 1e22, 1 + 2**-8 + 2**-30)
_LARGE_FRACTIONS = (2**22 + 0.5, 2**25 + 0.25, 2**40 + 0.75, 2**51 + 0.5)
_NEAR_OVERFLOW = (87, 88.7, 89.3, 103, 708, 709.7, 710.4, 744, 1023.5, 1 + 2**-11 + 2**-30)
# The last is the float32 that is nearest to a multiple of pi / 2.
_TURNS = (
    *(k * math.pi / 2 for k in (0.5, 1, 2, 3, 161, 3000, 29 * 2**14)),
    16367173 * 2.0**72,
)
_PAIRS = (
    (-2, 3),
    (3, 2),
    (10, 5),
    (-5, 2),
    (1e10, 3),
    (3e20, 4e20),
    (3e-30, 4e-30),
    (1.0001, 5e5),
    (0.9999, 6e6),
    (2, 127),
)


def _core_edges(type_):
    if type_ is Scalar.BOOL:
        return [False, True]
    if type_.is_float:
        precision, least, limit = FORMATS[type_]
        greatest = math.ldexp(1 - 2.0**-precision, limit)
        sizes = (0.0, 0.5, 1.0, 2.0, 3.0, 2.0 ** (least + precision - 1), 3 * 2.0**least, greatest, math.inf)
        return [math.nan, *(sign * size for size in sizes for sign in (1, -1))]
    values = (0, 1, 2, 7, 31, 32, 33, 64, -1, -2, -7, type_.lowest, type_.lowest + 1, type_.highest)
    return sorted({value for value in values if type_.lowest <= value <= type_.highest})


def _more_edges(type_):
    if type_.is_float:
        return [
            sign * float(x)
            for x in (*_LANDMARKS, *_LIMITS, *_LARGE_FRACTIONS, *_NEAR_OVERFLOW, *_TURNS)
            for sign in (1, -1)
        ]
    if type_ is Scalar.BOOL:
        return []
    # Just past a tie of a narrower float, where converting in two steps rounds the wrong way.
    ties = [2**top + 2 ** (top - precision) + 1 for top in (30, 62) for precision in (8, 24)]
    values = (*ties, *(2**bit + step for bit in range(7, 64, 8) for step in (-1, 0)), 2**32, 2**53 + 1, 65519, 65520)
    return [sign * x for x in values for sign in (1, -1) if type_.lowest <= sign * x <= type_.highest]


def _random(type_, rng):
    if type_ is Scalar.BOOL:
        return rng.random() < 0.5
    if not type_.is_float:
        return rng.randint(type_.lowest, type_.highest) >> rng.choice((0, rng.randrange(type_.bits)))
    precision, least, limit = FORMATS[type_]
    reach = rng.choice((0, 0, 2, 4, 7, 10, rng.randint(-20, 22), rng.randint(least + precision, limit - 1)))
    return math.ldexp(rng.uniform(-1, 1) + rng.uniform(-1, 1) * 2.0**-53, reach)


def arguments_for(case, samples):
    """Tuples of values of the parameters' types: every combination of edges, then about `samples` random ones."""
    name, types = function_of(case), case.parameters
    rng = random.Random(f"{name} {types}")
    rows = list(itertools.product(*map(_core_edges, types)))
    if len(types) == 1:
        rows += [(value,) for value in _more_edges(*types)]
    if len(types) == 2 and types[0].is_float:
        rows += _PAIRS
    if len(types) == 3 and types[0].is_float:
        rows = [(4097, 4097, -16785408), *rng.sample(rows, 300)]
    elif len(types) == 3:
        rows = rng.sample(rows, 300)
    if types:
        rows += [tuple(_random(type_, rng) for type_ in types) for _ in range(samples)]
    if name == "pow" and types[0].is_float:
        # Results all over the range of floats, which take the most precision.
        for _ in range(samples):
            base = abs(_random(types[0], rng)) or 2.0
            rows.append((base, rng.uniform(-1, 1) * FORMATS[types[0]][2] / (math.log2(base) or 1)))
    columns = [decode(encode(column, t), t) for column, t in zip(zip(*rows, strict=True), types, strict=True)]
    rows = list(zip(*columns, strict=True)) if types else rows
    if name in ("/", "mod") and types[0].is_integer:
        return [row for row in rows if row[1] != 0]
    if name == "ceil_div":
        return [row for row in rows if row[1] > 0]
    if name in ("bitcast", "copysign"):
        # Nothing is promised of a NaN's bits.
        return [row for row in rows if row[-1] == row[-1]]
    return rows
