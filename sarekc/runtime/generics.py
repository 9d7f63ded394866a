"""Sends a call of a generic kernel or pipeline to the instance that fits its arguments."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from sarekc.host.evaluation import Script
from sarekc.interpreter.dtypes import dtype_of
from sarekc.ir import nodes as ir
from sarekc.ir.types import FLOATS, INTEGERS, Scalar, Type
from sarekc.runtime import torch_arrays
from sarekc.runtime.device import Buffer
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.routine import Launcher, Routine
from sarekc.runtime.values import encode, has_layout, is_typed_number, leaves

# How well an argument fits a type. Of the instances that all arguments fit, the first with the lowest sum runs.
_EXACT, _CONVERTED, _OF_ANOTHER_KIND = 0, 1, 2
_KINDS: dict[type, tuple[Scalar, ...]] = {bool: (Scalar.BOOL,), int: INTEGERS, float: FLOATS}


class Generic(Launcher):
    """A kernel or pipeline with `[@@types]`. `instances` are the names of its instances, in the order listed."""

    def __init__(self, name: str, items: Sequence[ir.Kernel | ir.Pipeline], routine: Callable[[str], Routine]) -> None:
        super().__init__(name, [parameter.name for parameter in items[0].parameters])
        self.instances, self._routine = tuple(item.name for item in items), routine
        self._types = {item.name: [_type_of(parameter) for parameter in item.parameters] for item in items}
        varying = [place for place, types in enumerate(zip(*self._types.values(), strict=True)) if len(set(types)) > 1]
        self._vectors = [place for place in varying if isinstance(items[0].parameters[place], ir.Memory)]
        self._values = [place for place in varying if place not in self._vectors]
        self._dtypes_of = _dtypes_at(self._vectors)
        self._fitting: dict[Hashable, list[str]] = {}

    def routines(self) -> list[Routine]:
        return [self._routine(name) for name in self.instances]

    def instance_for(self, arguments: Sequence[Any]) -> Routine:
        try:
            names = self._fitting[self._dtypes_of(arguments)]
        except (KeyError, AttributeError, TypeError):
            names = self._best(self.instances, self._vectors, arguments, _vector_fit)
            dtypes = self._dtypes_of(arguments) if names else ()
            # A buffer of uint16 may be known to hold bfloat16, so that dtype alone does not decide.
            if names and not any(isinstance(each, np.dtype) and each == np.uint16 for each in dtypes):
                self._fitting[dtypes] = names
        if len(names) != 1:
            names = self._best(names, self._values, arguments, _value_fit)
            if not names:
                raise LaunchError(f"no instance of {self._call(arguments)}; it has {', '.join(self.instances)}")
            # Bytes do not tell one record from another, and a guess would misread them.
            if len({tuple(self._types[name][place] for place in self._vectors) for name in names}) > 1:
                raise LaunchError(f"more than one instance of {self._call(arguments)}; call {' or '.join(names)}")
        return self._routine(names[0])

    def _best(
        self, names: Sequence[str], places: list[int], arguments: Sequence[Any], fit: Callable[[Any, Type], int | None]
    ) -> list[str]:
        costs = {}
        for name in names:
            fits = [fit(arguments[place], self._types[name][place]) for place in places]
            if None not in fits:
                costs[name] = sum(filter(None, fits))
        return [name for name, cost in costs.items() if cost == min(costs.values())]

    def _call(self, arguments: Sequence[Any]) -> str:
        given = ", ".join(
            f"`{self._names[place]}` of {getattr(arguments[place], 'dtype', type(arguments[place]).__name__)}"
            for place in sorted(self._vectors + self._values)
        )
        return f"`{self.name}` takes {given}"


def _dtypes_at(places: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """Every call needs these, and a loop over the places would take twice as long."""
    script = Script()
    script.add(f"return ({''.join(f'arguments[{place}].dtype, ' for place in places)})")
    return script.function("arguments")


def _type_of(parameter: ir.Parameter) -> Type:
    return parameter.element if isinstance(parameter, ir.Memory) else parameter.type


def _vector_fit(value: Any, element: Type) -> int | None:
    if torch_arrays.is_tensor(value):
        name = torch_arrays.dtype_name_of(value)
        if isinstance(element, Scalar) and name == element.value:
            return _EXACT
        return _CONVERTED if name == torch_arrays.dtype_name(element) else None
    dtype = getattr(value, "dtype", None)
    if not isinstance(dtype, np.dtype):
        return None
    if isinstance(value, Buffer) and value.holds_bfloat16:
        return _EXACT if element is Scalar.BFLOAT16 else None
    return dtype_fit(dtype, element)


def dtype_fit(dtype: np.dtype[Any], element: Type) -> int | None:
    """Lower is better, and None does not fit. So uint16 fits bfloat16 and bytes fit a record, but less well."""
    if isinstance(element, Scalar) and dtype.name == element.value and dtype.isnative:
        return _EXACT
    if not has_layout(dtype, element):
        return _CONVERTED if dtype == np.uint8 and not isinstance(element, Scalar) else None
    return _EXACT if not isinstance(element, Scalar) and dtype.names == dtype_of(element).names else _CONVERTED


def _value_fit(value: Any, type_: Type) -> int | None:
    """The numbers inside a record or a variant count as if each were an argument."""
    try:
        if isinstance(type_, Scalar):
            return _leaf_fit(value, type_)
        return sum([_leaf_fit(*leaf) for leaf in leaves(value, type_)])
    except LaunchError:
        return None


def _leaf_fit(value: Any, type_: Type) -> int:
    """A NumPy scalar prefers its own type. Like a literal, any number fits all the types of its kind equally."""
    encode(value, type_, "")
    if not isinstance(type_, Scalar):
        return _EXACT
    if is_typed_number(value):
        if (torch_arrays.dtype_name_of(value) if torch_arrays.is_tensor(value) else value.dtype.name) == type_.value:
            return _EXACT
        value = value.item()
    return _CONVERTED if type_ in _KINDS.get(type(value), ()) else _OF_ANOTHER_KIND
