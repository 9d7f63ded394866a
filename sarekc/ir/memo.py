"""Remembers what an analysis said about the last thing that it was asked about."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TypeVar, cast

Subject = TypeVar("Subject", bound=Hashable)
Fact = TypeVar("Fact")


def asked_by_each_target(analysis: Callable[[Subject], Fact]) -> Callable[[Subject], Fact]:
    """For a walk over a kernel or a body, which the targets most often share. Nobody may change what it gives."""
    return cast(Callable[[Subject], Fact], lru_cache(maxsize=1)(analysis))
