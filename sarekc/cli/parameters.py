"""Defines the click parameter types of the command-line options."""

import os
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sarekc.diagnostics.limits import MAX_BLOCK_THREADS
from sarekc.diagnostics.suggest import did_you_mean

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class Words(click.ParamType):  # type: ignore[type-arg]
    """A parameter type for a comma-separated list of keywords, each of which expands to some values."""

    name = "words"

    def __init__(self, meanings: Mapping[str, Sequence[Any]]) -> None:
        self._meanings = meanings

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        values: list[Any] = []
        for word in (word.strip().lower() for word in value.split(",")):
            if word not in self._meanings:
                near = did_you_mean(word, self._meanings)
                advice = f"; did you mean `{near}`?" if near else ""
                self.fail(f"`{word}` is not one of {', '.join(self._meanings)}{advice}", param, ctx)
            values += self._meanings[word]
        return values

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        before, comma, last = incomplete.rpartition(",")
        return [CompletionItem(before + comma + word) for word in self._meanings if word.startswith(last)]


def merge_words(_context: click.Context, _option: click.Parameter, given: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    """Merges the values of a repeated `Words` option, and removes duplicates."""
    return tuple(dict.fromkeys(value for values in given for value in values))


class Shape(click.ParamType):  # type: ignore[type-arg]
    name = "X[,Y[,Z]]"

    def __init__(self, *, is_block: bool) -> None:
        self._is_block = is_block

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, int, int]:
        parts = [part.strip() for part in value.split(",")]
        if len(parts) > 3 or not all(part.isdecimal() and len(part) <= 10 for part in parts):
            self.fail(f"`{value}` is not one to three whole numbers, such as 256 or 16,16", param, ctx)
        x, y, z, *_ = *map(int, parts), 1, 1
        if self._is_block and not 1 <= prod((x, y, z)) <= MAX_BLOCK_THREADS:
            self.fail(f"a block has from 1 to {MAX_BLOCK_THREADS} threads, not {x * y * z}", param, ctx)
        return x, y, z


class OutputPath(click.Path):
    """A parameter type for an output file, or `-` for standard output."""

    def __init__(self) -> None:
        super().__init__(allow_dash=True, readable=False, path_type=Path)

    def convert(self, value: str | os.PathLike[str], param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # `Path` would drop a trailing slash, and a file would be created where a folder was meant.
        if not os.fspath(value) or os.fspath(value).endswith(("/", os.sep)):
            self.fail(f"`{value}` does not name a file", param, ctx)
        return super().convert(value, param, ctx)


class Assignment(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, form: str = "NAME=VALUE") -> None:
        self.name = form

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, str]:
        name, _, text = (part.strip() for part in value.partition("="))
        if not name or not text:
            self.fail(f"`{value}` is not of the form {self.name}", param, ctx)
        return name, text
