"""Runs the expectations that a `.sarek` file carries in comments, each just before the definition that it is about.

For a helper, `(*= -7l, 2l -> -1l *)` gives its arguments and its result, or the members of its result. It is called
twice: with constants, and with the same values loaded from vectors. Floats must have the same bits, but `~0.5` allows
a small error, and `1.0 (vulkan wgsl: 0.0)` allows those targets another value, where the manual does.

For a kernel, `(*= out=[0] * 4, block=4 -> out=[1, 2, 3, 4] *)` gives Python keyword arguments, and what the vectors
hold afterwards. `W` is the warp size. The default launch is one thread.
"""

import math
import re
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.interpreter.dtypes import dtype_of
from sarekc.ir import nodes as ir
from tests.support.capabilities import has

_DEFINITION = re.compile(r"((?:\(\*=.*?\*\)\s*)+)let(%kernel)? (?:rec )?([\w']+)", re.DOTALL)
_COMMENT = re.compile(r"\(\*=(.*?)->(.*?)\*\)", re.DOTALL)
_ALTERNATIVE = re.compile(r"(\S+)(?: \(([\w ]+): (\S+)\))?")
_SUFFIXES = {"l": "int32", "u": "uint32", "L": "int64", "U": "uint64", "G": "float64"}
_FLOAT_NAMES = {"nan": math.nan, "infinity": math.inf, "neg_infinity": -math.inf}


@dataclass(frozen=True)
class Case:
    path: object
    name: str
    is_kernel: bool
    expectations: tuple

    def __str__(self):
        return f"{self.path.stem}.{self.name}"


@cache
def _cases_of(path):
    text = path.read_text()
    cases = [
        Case(path, name, bool(kernel), tuple(_COMMENT.findall(comments)))
        for comments, kernel, name in _DEFINITION.findall(text)
    ]
    assert sum(len(case.expectations) for case in cases) == text.count("(*="), f"a stray expectation in {path}"
    return cases


def cases_in(folder):
    return [case for path in sorted(folder.glob("*.sarek")) for case in _cases_of(path)]


def _parse(literal):
    """A literal's type and value."""
    if literal in ("true", "false"):
        return "bool", literal == "true"
    if literal in _FLOAT_NAMES:
        return "float32", _FLOAT_NAMES[literal]
    type_ = _SUFFIXES.get(literal[-1], "float32")
    digits = literal.removeprefix("~").rstrip("".join(_SUFFIXES))
    return type_, float(digits) if "float" in type_ else int(digits)


def _items(text):
    return [item.strip() for item in text.split(",")]


class _Harness:
    """One kernel that makes all of a file's calls. Each type has a vector for operands and one for results.

    For a target whose devices bind few buffers, those two are `merged`.
    """

    def __init__(self, cases, merged):
        self._merged = merged
        self.vectors, self.lines, self.results = {}, [], {}
        for case in cases:
            for arguments, expected in case.expectations:
                for way, operand in (("constants", self._constant), ("vectors", self._loaded)):
                    self._call(case, [operand(item) for item in _items(arguments)], expected, f"{arguments}, as {way}")

    def _cell(self, role, type_, value):
        role = "all" if self._merged else role
        cells = self.vectors.setdefault((f"{role}_{type_}", type_), [])
        cells.append(value)
        return f"{role}_{type_}", len(cells) - 1

    def _constant(self, literal):
        return literal if literal == "()" else f"({literal} : {_parse(literal)[0]})"

    def _loaded(self, literal):
        return literal if literal == "()" else "{}.({})".format(*self._cell("given", *_parse(literal)))

    def _call(self, case, operands, expected, label):
        wanted = [_ALTERNATIVE.fullmatch(item).groups() for item in _items(expected)]
        cells = [self._cell("got", _parse(literal)[0], 77) for literal, _, _ in wanted]
        names = ", ".join(f"r{at}" for at in range(len(cells)))
        stores = "; ".join(f"{vector}.({index}) <- r{at}" for at, (vector, index) in enumerate(cells))
        self.lines.append(f"(let ({names}) = {case.name} {' '.join(operands)} in {stores})")
        self.results.setdefault(case.name, []).extend((label, *pair) for pair in zip(cells, wanted, strict=True))

    def text(self):
        parameters = " ".join(f"({name} : {type_} vector)" for name, type_ in self.vectors)
        return f"\nlet%kernel every_call {parameters} =\n" + ";\n".join(self.lines) if self.lines else ""


def _arguments(routine, given):
    return {
        p.name: np.array(given[p.name], dtype_of(p.element)) if isinstance(p, ir.Memory) else given[p.name]
        for p in routine.parameters
    }


def _harness_of(path, target):
    return _Harness([case for case in _cases_of(path) if not case.is_kernel], merged=target == "wgsl")


def whole_text(path, target=None):
    """The file with the kernel that calls its helpers."""
    return path.read_text() + _harness_of(path, target).text()


@cache
def _loaded(executor, path):
    return executor.load(whole_text(path, executor.target), fp="strict")


@cache
def _results(executor, path):
    harness, routine = _harness_of(path, executor.target), _loaded(executor, path).every_call
    vectors = _arguments(routine, {name: cells for (name, _), cells in harness.vectors.items()})
    routine(**vectors, grid=1, block=1)
    return harness.results, vectors


def _agrees(got, literal):
    wanted = got.dtype.type(_parse(literal)[1])
    if literal.startswith("~"):
        return math.isclose(got, wanted, rel_tol=2e-6 if got.itemsize == 4 else 1e-15)
    return np.isnan(got) if literal == "nan" else got.tobytes() == wanted.tobytes()


def _check_helper(executor, case):
    results, vectors = _results(executor, case.path)
    for label, (vector, index), (literal, targets, other) in results[case.name]:
        got = vectors[vector][index]
        allowed = [literal, other] if executor.target in (targets or "").split() else [literal]
        assert any(_agrees(got, value) for value in allowed), f"{case.name}{label}: {got}, not {literal}"


def _check_kernel(executor, case):
    routine = _loaded(executor, case.path)[case.name]
    names = {"W": executor.warp_size, "nan": math.nan}
    for before, after in case.expectations:
        given = eval(f"dict({before})", names)
        arguments = _arguments(routine, given)
        routine(**arguments, grid=given.get("grid", 1), block=given.get("block", 1))
        for name, wanted in eval(f"dict({after})", names).items():
            np.testing.assert_array_equal(arguments[name], np.array(wanted, arguments[name].dtype), name, strict=True)


def check(executor, case):
    if not has(executor.target, "float64") and case.path.stem.startswith("float64"):
        with pytest.raises(CompileError, match="float64"):
            _loaded(executor, case.path)
    else:
        (_check_kernel if case.is_kernel else _check_helper)(executor, case)
