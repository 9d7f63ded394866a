"""Describes a kernel's parameters in the language of torch's operator schemas.

A schema has no records or variants. So a record becomes one argument for each field, and a variant becomes the name of
its constructor, followed by an optional argument for each payload:

    (v : float32 vector) (p : point) (limit : int32 option)
    (Tensor(a0!) v, Scalar p_x, Scalar p_y, str limit, SymInt? limit_Some)
"""

import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sarekc.ir import nodes as ir
from sarekc.ir.types import Record, Scalar, Type, Variant
from sarekc.runtime.routine import Launcher

_Rebuild = Callable[[Iterator[Any]], Any]
_MOST_ARGUMENTS = 64
# Torch's compiler passes an operator's arguments by name, to functions that have parameters with these names.
_RESERVED = frozenset({*keyword.kwlist, "self", "self_", "ctx", "dispatch_key", "mode", "node"})


class Schema:
    """The operator's signature, as `text`. `vectors` and `written` are places among its positional arguments.

    `vectors` includes the tensors, and `tensors` has only those.
    """

    def __init__(self, launcher: Launcher) -> None:
        routines = launcher.routines()
        self._name = launcher.name
        self._arguments: dict[str, str] = {}
        self._rebuilders: list[_Rebuild] = []
        self.vectors: list[int] = []
        self.tensors: list[int] = []
        self.written: list[int] = []
        for versions in zip(*(routine.parameters for routine in routines), strict=True):
            name, place = versions[0].name, len(self._arguments)
            if isinstance(versions[0], ir.Memory):
                is_written = any(name in routine.written for routine in routines)
                self.vectors.append(place)
                self.tensors += [place] * (versions[0].rank > 1)
                self.written += [place] * is_written
                self._rebuilders.append(self._add(name, f"Tensor(a{place}!)" if is_written else "Tensor"))
            else:
                types = [each.type for each in versions if isinstance(each, ir.Var)]
                self._rebuilders.append(self._add_value(name, types, ""))
        if not self.written:
            raise ValueError(f"`{self._name}` writes no vector, so torch would drop every call of it")
        self.is_flat = all(rebuild is next for rebuild in self._rebuilders)
        count = len(self._arguments)
        if routines[0].is_kernel:
            self._add("grid", "SymInt[]?")
            self._add("block", "SymInt[]?")
        self.names, self.shape_names = list(self._arguments)[:count], list(self._arguments)[count:]
        parts = [f"{self._arguments[name]} {name}" for name in self.names]
        parts += ["*"] * bool(self.shape_names) + [f"{self._arguments[name]} {name}=None" for name in self.shape_names]
        self.text = f"({', '.join(parts)}) -> ()"

    def kernel_arguments(self, given: Sequence[Any]) -> list[Any]:
        """Puts the records and variants together again."""
        remaining = iter(given)
        return [rebuild(remaining) for rebuild in self._rebuilders]

    def _add_value(self, name: str, types: Sequence[Type], suffix: str) -> _Rebuild:
        """`types` has the value's type in each instance. They may differ only in their numbers."""
        scalars = [each for each in types if isinstance(each, Scalar)]
        records = [each.members for each in types if isinstance(each, Record)]
        variants = [each.cases for each in types if isinstance(each, Variant)]
        if len(scalars) == len(types):
            kind, *others = set(map(_number_type, scalars))
            return self._add(name, ("Scalar" if others else kind) + suffix)
        if len(records) == len(types) and len({tuple(member.name for member in each) for each in records}) == 1:
            fields = [
                self._add_value(f"{name}_{versions[0].name}", [each.type for each in versions], suffix)
                for versions in zip(*records, strict=True)
            ]
            return lambda given: [field(given) for field in fields]
        shapes = {tuple((case.name, case.payload is None) for case in each) for each in variants}
        if len(variants) == len(types) and len(shapes) == 1:
            self._add(name, "str" + suffix)
            payloads = {
                versions[0].name: self._add_value(f"{name}_{versions[0].name}", own, "?")
                for versions in zip(*variants, strict=True)
                if (own := [each.payload for each in versions if each.payload is not None])
            }
            return lambda given: _variant(given, payloads)
        spelled = " or ".join(dict.fromkeys(map(str, types)))
        raise ValueError(f"a torch operator cannot take the parameter `{name} : {spelled}` of `{self._name}`")

    def _add(self, wanted: str, type_: str) -> _Rebuild:
        """A name that torch cannot take, or that is in use, gains underscores. Leading ones are torch's own."""
        name = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
        name = name if name[:1].isalpha() else f"arg{name}"
        while name in _RESERVED or name in self._arguments:
            name += "_"
        self._arguments[name] = type_
        if len(self._arguments) > _MOST_ARGUMENTS:
            raise ValueError(f"`{self._name}` needs more than the {_MOST_ARGUMENTS} arguments that torch allows")
        return next


def _number_type(scalar: Scalar) -> str:
    """A `float` would be a constant of compiled code, and a `SymInt` cannot hold every uint64."""
    if scalar.is_float or scalar is Scalar.UINT64:
        return "Scalar"
    return "SymInt" if scalar.is_integer else "bool"


def _variant(given: Iterator[Any], payloads: dict[str, _Rebuild]) -> Any:
    constructor = next(given)
    values = {name: payload(given) for name, payload in payloads.items()}
    return {constructor: values[constructor]} if constructor in values else constructor
