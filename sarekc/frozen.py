"""The two kinds of immutable, slotted data class that the compiler is built from."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """A value: equal, and hashed, by its fields."""
    return dataclass(frozen=True, slots=True)(cls)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def unique(cls: type[T]) -> type[T]:
    """A symbol or a tree node: equal only to itself."""
    return dataclass(frozen=True, slots=True, eq=False)(cls)
