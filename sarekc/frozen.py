"""Two decorators for the immutable, slotted dataclasses that the compiler is built from.

`dataclass(frozen=True, slots=True)` compiles six methods for each class when it is defined. For our two hundred
classes, that takes longer than the rest of a small build. These decorators also create real dataclasses, so `fields`
and `replace` work, but they compile each method on its first call, and most methods are never called.
"""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import Any, NoReturn, TypeVar, dataclass_transform

T = TypeVar("T")
_Writer = Callable[[Any, dict[str, Any]], str]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """Makes an immutable dataclass that is compared and hashed by its fields."""
    cls = unique(cls)
    _compile_on_first_call(cls, "__eq__", _write_eq)
    _compile_on_first_call(cls, "__hash__", _write_hash)
    return cls


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def unique(cls: type[T]) -> type[T]:
    """Makes an immutable dataclass that is compared and hashed by identity, such as a symbol or a tree node."""
    # Without a docstring, `dataclass` generates one, which is slow.
    cls.__doc__ = cls.__doc__ or cls.__name__
    cls = dataclass(init=False, repr=False, eq=False, slots=True)(cls)
    shared = {"__setattr__": _refuse, "__delattr__": _refuse, "__repr__": _show, "__reduce__": _reduce}
    for name, method in shared.items():
        if name not in vars(cls):
            setattr(cls, name, method)
    _compile_on_first_call(cls, "__init__", _write_init)
    return cls


def _refuse(self: object, name: str, *_: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change {name!r} of a {type(self).__name__}")


def _show(self: Any) -> str:
    parts = (f"{part.name}={getattr(self, part.name)!r}" for part in fields(self) if part.repr)
    return f"{type(self).__qualname__}({', '.join(parts)})"


def _reduce(self: Any) -> tuple[type, tuple[object, ...]]:
    return type(self), tuple(getattr(self, part.name) for part in fields(self))


def _compile_on_first_call(cls: type, name: str, write: _Writer) -> None:
    def stub(self: object, /, *arguments: object, **named: object) -> object:
        scope: dict[str, Any] = {}
        exec(write(cls, scope), scope)
        scope[name].__qualname__ = f"{cls.__qualname__}.{name}"
        setattr(cls, name, scope[name])
        return scope[name](self, *arguments, **named)

    setattr(cls, name, stub)


def _write_init(cls: Any, scope: dict[str, Any]) -> str:
    parameters, lines = ["_self"], []
    for part in fields(cls):
        name = value = part.name
        scope[f"_set_{name}"], scope[f"_default_{name}"] = getattr(cls, name).__set__, part.default
        if part.default_factory is not MISSING:
            scope[f"_make_{name}"] = part.default_factory
            value = f"_make_{name}() if {name} is _default_{name} else {name}"
        is_required = part.default is MISSING and part.default_factory is MISSING
        parameters.append(name if is_required else f"{name}=_default_{name}")
        lines.append(f"_set_{name}(_self, {value})")
    if hasattr(cls, "__post_init__"):
        lines.append("_self.__post_init__()")
    return f"def __init__({', '.join(parameters)}): {'; '.join(lines) or 'pass'}"


def _compared(cls: Any, owner: str) -> str:
    return f"({''.join(f'{owner}.{part.name},' for part in fields(cls) if part.compare)})"


def _write_eq(cls: Any, _: dict[str, Any]) -> str:
    same = f"{_compared(cls, 'self')} == {_compared(cls, 'other')}"
    return f"def __eq__(self, other): return {same} if other.__class__ is self.__class__ else NotImplemented"


def _write_hash(cls: Any, _: dict[str, Any]) -> str:
    return f"def __hash__(self): return hash({_compared(cls, 'self')})"
