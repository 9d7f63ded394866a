"""Walks the registry for every function of scalars, at every type, and runs them many to a kernel."""

import itertools
import math
import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from sarekc.interpreter.dtypes import decode_floats, dtype_of, encode_floats
from sarekc.ir.operators import BinaryOp, UnaryOp
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, STORAGE, Scalar
from sarekc.registry.entry import Constant, Entry, Form, InLibrary, Overloads
from sarekc.registry.modules import SCALARS
from sarekc.registry.registry import Registry
from tests.support.capabilities import has

CHOICES = {
    "int": INTEGERS,
    "float": FLOATS,
    "number": NUMBERS,
    "ordered": (*NUMBERS, Scalar.BOOL),
    "scalar": NUMBERS + STORAGE,
    "value": (*NUMBERS, Scalar.BOOL),
}
CASES_IN_A_KERNEL = 48
_WGSL_VECTORS = 10  # Chromium binds no more.


@dataclass(frozen=True)
class Case:
    entry: Entry
    parameters: tuple[Scalar, ...]
    result: Scalar

    def __str__(self):
        return f"{self.entry.name} : {' -> '.join(map(str, (*self.parameters, self.result)))}"

    @property
    def has_float64(self):
        return Scalar.FLOAT64 in (*self.parameters, self.result)

    def applied_to(self, arguments):
        name = self.entry.name
        is_operator = not re.match(r"\w", name) or name in ("mod", "land", "lor", "lxor", "lsl", "lsr", "asr")
        return f"({' '.join([f'( {name} )' if is_operator else name, *arguments])} : {self.result})"


def is_scalar_function(entry):
    forms = (Form.IDENTITY, Form.CONVERT, Form.CAST, Form.BITCAST, Form.CEIL_DIV)
    if isinstance(entry.meaning, InLibrary):
        # The terms of `lerp` may cancel, so it has no bound in ULPs of its result. See test_curves.py.
        return "lerp" not in entry.name
    return isinstance(entry.meaning, BinaryOp | UnaryOp | Constant | Overloads) or entry.meaning in forms


@cache
def all_cases():
    cases = []
    for entry in filter(is_scalar_function, Registry().entries()):
        parts = entry.signature.split(" -> ")
        variables = sorted({part for part in parts if part.startswith("'")})
        for types in itertools.product(*(CHOICES[name.strip("'0123456789")] for name in variables)):
            *parameters, result = ({**SCALARS, **dict(zip(variables, types, strict=True))}[part] for part in parts)
            cases.append(Case(entry, tuple(parameters), result))
    return tuple(cases)


def distinct(cases):
    """One name for each meaning at each type. The others are the same by the time that a target sees them."""
    found = {}
    for case in cases:
        meaning = Form.CONVERT if case.entry.meaning is Form.CAST else case.entry.meaning
        found.setdefault((meaning, case.parameters, case.result), case)
    return list(found.values())


def cases_for(executor):
    if executor.target is None:
        return list(all_cases())
    return [case for case in distinct(all_cases()) if has(executor.target, "float64") or not case.has_float64]


def encode(values, type_):
    with np.errstate(all="ignore"):
        if type_ is Scalar.BFLOAT16:
            return encode_floats(np.array(values, np.float64))
        return np.array(values, dtype_of(type_))


def decode(array, type_):
    if type_ is Scalar.BFLOAT16:
        return decode_floats(array).tolist()
    return (array != 0 if type_ is Scalar.BOOL else array).tolist()


def run(executor, cases, inputs, **options):
    """Each case's results on the argument tuples `inputs(case)`, which come from buffers."""
    results = {}
    for batch in _batches(cases, _WGSL_VECTORS if executor.target == "wgsl" else math.inf):
        results |= _run_kernel(executor, batch, inputs, options)
    return results


def _batches(cases, most_vectors):
    batches = []
    for case in cases:
        more = [*batches[-1], case] if batches else []
        vectors = len({type_ for each in more for type_ in each.parameters}) + len({each.result for each in more})
        if more and len(more) <= CASES_IN_A_KERNEL and vectors <= most_vectors:
            batches[-1] = more
        else:
            batches.append([case])
    return batches


def _run_kernel(executor, cases, inputs, options):
    sources, sizes, lines, places = {}, {}, [], {}
    for case in cases:
        rows, arguments = inputs(case), []
        for position, type_ in enumerate(case.parameters):
            column = sources.setdefault(type_, [])
            arguments.append(f"in_{type_}.({len(column)} + i)")
            column += [row[position] for row in rows]
        start = sizes.get(case.result, 0)
        sizes[case.result] = start + len(rows)
        places[case] = slice(start, start + len(rows))
        lines.append(f"if i < {len(rows)} then out_{case.result}.({start} + i) <- {case.applied_to(arguments)}")
    vectors = [f"(in_{type_} : {type_} vector)" for type_ in sources] + [f"(out_{t} : {t} vector)" for t in sizes]
    text = f"let%kernel k {' '.join(vectors)} =\n  let i = global_idx_x in\n  " + ";\n  ".join(lines)
    outputs = {type_: np.zeros(size, dtype_of(type_)) for type_, size in sizes.items()}
    threads = max(place.stop - place.start for place in places.values())
    arguments = [encode(column, type_) for type_, column in sources.items()]
    executor.load(text, **options).k(*arguments, *outputs.values(), grid=-(-threads // 64), block=64)
    return {case: decode(outputs[case.result][place], case.result) for case, place in places.items()}
