"""Formats vectors, with their elements in Sarek syntax."""

import shutil
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sarekc.cli.console import bold, faint
from sarekc.inspector.wording import counted
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir.types import Record, Scalar, Type, Variant
from sarekc.runtime.elements import numbers, to_json
from sarekc.verification.inputs import type_text
from sarekc.verification.trial import Results

_WIDEST = 120
_SHOWN_WHOLE = 64
_FIRST_ROWS, _LAST_ROWS = 4, 2


def vector_lines(results: Results) -> list[str]:
    sections = [list(_vector(vector, results.vectors[vector])) for vector in results.written]
    return [line for section in sections for line in ("", *section)][1:] or ["No vector was written."]


def element_texts(array: Array, type_: Type) -> list[str]:
    return [_text(value, type_) for value in to_json(array, type_)]


def _vector(vector: ir.Memory, array: Array) -> Iterator[str]:
    """Formats a vector in rows, each labelled with its first index. A long one shows only its ends and a summary."""
    length = len(array)
    yield f"{bold(vector.name)} : {type_text(vector)}, {counted(length, 'element')}"
    ends = {*range(length)[:_SHOWN_WHOLE], *range(length)[-_SHOWN_WHOLE:]}
    texts = dict(zip(sorted(ends), element_texts(array[sorted(ends)], vector.element), strict=True))
    cell, label = max(map(len, texts.values()), default=0), len(f"[{length - 1}]")
    room = min(shutil.get_terminal_size((100, 24)).columns, _WIDEST) - label - 3
    across = next((count for count in (16, 8, 4, 2) if count * (cell + 2) <= room), 1)
    align = str.rjust if isinstance(vector.element, Scalar) else str.ljust

    def rows(starts: Sequence[int]) -> Iterator[str]:
        for start in starts:
            cells = (align(texts[index], cell) for index in range(start, min(start + across, length)))
            yield f"  {faint(f'[{start}]'.rjust(label))}  {'  '.join(cells)}".rstrip()

    starts = range(0, length, across)
    if length <= _SHOWN_WHOLE or len(starts) <= _FIRST_ROWS + _LAST_ROWS + 1:
        yield from rows(starts)
        return
    yield from rows(starts[:_FIRST_ROWS])
    yield f"  {faint('...'.rjust(label))}"
    yield from rows(starts[-_LAST_ROWS:])
    yield f"  {faint('; '.join([*_summary(array, vector.element), '--json shows all']))}"


def _summary(array: Array, type_: Type) -> Iterator[str]:
    if not isinstance(type_, Scalar):
        return
    values = numbers(array, type_)
    if type_ is Scalar.BOOL:
        yield f"{np.count_nonzero(values):,} true"
        return
    finite = values[np.isfinite(values)]
    if len(finite):
        with np.errstate(all="ignore"):
            yield f"min {finite.min()!s}, max {finite.max()!s}, mean {finite.mean(dtype=np.float64):.6g}"
    if len(finite) < len(values):
        yield f"{len(values) - len(finite):,} not finite"


def _text(value: Any, type_: Type) -> str:
    match type_:
        case Record(is_tuple=True):
            return f"({', '.join(_text(item, each.type) for item, each in zip(value, type_.members, strict=True))})"
        case Record():
            return f"{{ {'; '.join(f'{each.name} = {_text(value[each.name], each.type)}' for each in type_.members)} }}"
        case Variant() if isinstance(value, dict):
            case = next(case for case in type_.cases if case.name in value)
            assert case.payload is not None
            text = _text(value[case.name], case.payload)
            needs_brackets = text[0] == "-" or (isinstance(case.payload, Variant) and " " in text)
            return f"{case.name} ({text})" if needs_brackets else f"{case.name} {text}"
    return str(value).lower() if isinstance(value, bool) else str(value)
