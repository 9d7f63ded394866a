"""Measures the built-ins' errors. `python -m tests.registry.accuracy [SAMPLES]` prints the manual's table."""

import math
import sys
from functools import cache

from sarekc.ir.types import FLOATS, Scalar
from tests.registry.cases import cases_for, distinct, run
from tests.registry.inputs import arguments_for
from tests.registry.references import FORMATS, function_of, mp, reference, rounded, ulp
from tests.support.executors import all_executors

# The greatest error allowed, in units in the last place. Every other function is exact, or rounded correctly.
BOUNDS = {
    **dict.fromkeys(("/", "sqrt", "rsqrt", "cbrt", "hypot", "log", "log2", "log10", "log1p"), 3),
    **dict.fromkeys(("exp", "exp2", "expm1", "sin", "cos", "atan", "erf", "pow"), 4),
    **dict.fromkeys(("tan", "asin", "acos", "atan2", "sinh", "cosh", "tanh", "sigmoid"), 6),
}
_ARITHMETIC = ("+", "-", "*", "/", "fma", "sqrt", "rsqrt", "=", "<>", "<", "<=", ">", ">=")


class Sample:
    """The arguments and right answers of each function at each type, whatever its name."""

    def __init__(self, size):
        self._size = size
        self._found = {}

    def _of(self, case):
        key = (function_of(case), case.parameters, case.result)
        if key not in self._found:
            rows = arguments_for(case, self._size if key[0] in BOUNDS and case.result.is_float else 40)
            exact = [reference(case, row) for row in rows]
            nearest = [rounded(value, case.result) for value in exact] if case.result.is_float else exact
            self._found[key] = (rows, exact, nearest)
        return self._found[key]

    def arguments(self, case):
        return self._of(case)[0]

    def worst(self, case, results, target=None):
        """The greatest error in ULPs, with its arguments, result and right answer. A gross one is infinite."""
        name, worst = function_of(case), (0.0, (), None, None)
        for row, exact, nearest, result in zip(*self._of(case), results, strict=True):
            if result is None or (_same(result, nearest) and not (name in BOUNDS and case.result.is_float)):
                continue
            error = _error(name, case.result, result, exact, nearest)
            if error > worst[0] and _is_promised(case, target, row, nearest, result):
                worst = (error, row, result, nearest)
        return worst


sample = cache(Sample)


def _same(x, y):
    return (x == y and math.copysign(1, x) == math.copysign(1, y)) or (x != x and y != y)


def _error(name, type_, result, exact, nearest):
    if not type_.is_float or name not in BOUNDS:
        return math.inf
    if isinstance(exact, float) and (exact == 0 or not math.isfinite(exact)):
        return 0.0 if _same(result, nearest) else math.inf
    if result != result or (math.isinf(result) and result != nearest and abs(nearest) < _greatest(type_)):
        return math.inf
    if math.isinf(result):
        return 0.0 if (result > 0) == (exact > 0) else math.inf
    return float(abs(mp.mpf(result) - exact) / ulp(exact, type_))


def _greatest(type_):
    precision, _, limit = FORMATS[type_]
    return math.ldexp(1 - 2.0**-precision, limit)


def _is_subnormal(value, type_):
    return type_.is_float and 0 < abs(value) < 2.0 ** (FORMATS[type_][0] + FORMATS[type_][1] - 1)


def _is_promised(case, target, arguments, nearest, result):
    """False where the manual says that targets may differ."""
    name = function_of(case)
    if name in ("min", "max", "clamp") and result == nearest == 0:
        return False
    if target not in ("vulkan", "wgsl"):
        return True
    typed = [*zip(arguments, case.parameters, strict=True), (nearest, case.result)]
    if any(_is_subnormal(value, type_) for value, type_ in typed):
        return False
    if name == "fma":
        product = rounded(mp.mpf(arguments[0]) * arguments[1], case.result) if all(map(math.isfinite, arguments)) else 0
        if target == "wgsl" and _is_subnormal(product, case.result) and result == arguments[2]:
            return False
        if _same(result, rounded(product + arguments[2], case.result)):
            return False
    if name == "/" and case.result is Scalar.FLOAT32 and abs(arguments[1]) > 2.0**126:
        return False
    return name not in _ARITHMETIC or not (result == nearest == 0 or any(not math.isfinite(x) for x, _ in typed))


def main(size):
    columns = {}
    for executor in all_executors():
        cases = [case for case in distinct(cases_for(executor)) if function_of(case) in BOUNDS and case.result.is_float]
        results = run(executor, cases, sample(size).arguments)
        columns[executor.name] = {
            (function_of(case), case.result): sample(size).worst(case, results[case], executor.target)[0]
            for case in cases
        }
    print(f"| Function | Bound | {' | '.join(columns)} |\n|---|---|{'---|' * len(columns)}")
    for name in sorted(BOUNDS):
        cells = (", ".join(f"{each[name, t]:.1f}" for t in FLOATS if (name, t) in each) for each in columns.values())
        print(f"| `{name}` | {BOUNDS[name]} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
