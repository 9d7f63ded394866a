"""Calls the Python implementations of intrinsics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Span
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.mathematics import BUILTINS
from sarekc.interpreter.values import Value, as_array, from_numbers, to_numbers, widen
from sarekc.ir import arithmetic
from sarekc.ir.nodes import Primitive
from sarekc.ir.types import Opaque, Record, Scalar, Type


def apply_to_arrays(primitive: Primitive, arguments: Sequence[Value], result: Type) -> Array | None:
    """Evaluates an intrinsic for all threads at once, or returns None if it has no vectorised implementation."""
    exact = None
    if primitive.is_builtin and primitive.name in BUILTINS:
        exact = BUILTINS[primitive.name](*arguments)
    elif primitive.ufunc is not None:
        exact = getattr(np, primitive.ufunc)(*[as_array(argument).astype(np.float64) for argument in arguments])
    return None if exact is None else exact.astype(np.bool_ if result is Scalar.BOOL else dtype_of(result), copy=False)


def to_python(value: Value, type_: Type, count: int) -> list[Any]:
    """Converts a value to `count` Python arguments: numbers, tuples for records, or bytes for opaque values."""
    if isinstance(type_, Record):
        members = [to_python(part, member.type, count) for part, member in zip(value, type_.members, strict=True)]
        return list(zip(*members, strict=True))
    return to_numbers(widen(as_array(value), count), type_)


def from_python(results: list[Any], type_: Type) -> Value:
    """Converts Python results to a value, rounding or wrapping them so that a user's function need not."""
    if isinstance(type_, Record):
        return tuple([from_python([r[i] for r in results], member.type) for i, member in enumerate(type_.members)])
    if isinstance(type_, Opaque):
        return np.frombuffer(b"".join(map(bytes, results)), dtype_of(type_)).reshape(len(results))
    if not isinstance(type_, Scalar):
        return np.array(results, dtype_of(type_))
    if type_ is Scalar.BOOL:
        return from_numbers([bool(result) for result in results], type_)
    if type_ is Scalar.BFLOAT16:
        return from_numbers([arithmetic.round_float(float(result), type_) for result in results], type_)
    if type_.is_float:
        return np.array(results, np.float64).astype(dtype_of(type_))
    return from_numbers([arithmetic.wrap(int(result), type_) for result in results], type_)


def call_each(primitive: Primitive, arguments: list[list[Any]], count: int, span: Span) -> list[Any]:
    """Calls an intrinsic's Python function `count` times. `arguments` has one list for each parameter."""
    if primitive.evaluate is None:
        message = f"the interpreter cannot run `{primitive.name}`, which has only code for devices"
        raise Fault(Diagnostic("no-spelling", message, span, "give it a `default`, written in Sarek"))
    return [primitive.evaluate(*row) for row in (zip(*arguments, strict=True) if arguments else [()] * count)]
