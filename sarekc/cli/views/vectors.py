"""Formats vectors and tensors, with their elements in Sarek syntax."""

import shutil
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sarekc.cli.console import bold, doubtful, faint
from sarekc.cli.views.not_finite import not_finite
from sarekc.inspector.wording import counted
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir.types import Record, Scalar, Type, Variant
from sarekc.runtime.elements import numbers, to_json
from sarekc.verification.inputs import type_text
from sarekc.verification.trial import Results

_WIDEST = 120
_SHOWN_WHOLE, _ROWS_SHOWN_WHOLE = 64, 24
_FIRST_ROWS, _LAST_ROWS = 4, 2


def vector_lines(results: Results) -> list[str]:
    sections = [_section(vector, results.vectors[vector]) for vector in results.written]
    return [line for section in sections for line in ("", *section)][1:] or ["No vector was written."]


def element_texts(array: Array, type_: Type) -> list[str]:
    return [_text(value, type_) for value in to_json(array, type_)]


def size_of(array: Array) -> str:
    return counted(array.size, "element") if array.ndim == 1 else " x ".join(map(str, array.shape))


def contents_text(array: Array, type_: Type) -> str:
    """The size, and how many floats are NaN or infinite."""
    counts = str(not_finite([(array, type_)]))
    return size_of(array) + (f", with {doubtful(counts)}" if counts else "")


def index_text(position: int, shape: Sequence[int]) -> str:
    """Formats a position in row-major order as an index along each axis."""
    return f"[{', '.join(map(str, np.unravel_index(position, shape)))}]"


def _section(vector: ir.Memory, array: Array) -> list[str]:
    heading = f"{bold(vector.name)} : {type_text(vector)}, {contents_text(array, vector.element)}"
    return [heading, *(_vector if array.ndim == 1 else _tensor)(vector, array)] if array.size else [heading]


def _width() -> int:
    return min(shutil.get_terminal_size((100, 24)).columns, _WIDEST)


def _footer(array: Array, type_: Type) -> str:
    return f"  {faint('; '.join([*_summary(array.reshape(-1), type_), '--json shows all']))}"


def _ends(count: int, first: int, last: int) -> list[int]:
    return list(range(count)) if count <= first + last else [*range(first), *range(count - last, count)]


def _tensor(tensor: ir.Memory, array: Array) -> Iterator[str]:
    """Formats each row on a line, labelled with its index along the other axes. A large one shows only its corners."""
    table = array.reshape(-1, array.shape[-1])
    height, width = table.shape
    rows = _ends(height, *((height, 0) if height <= _ROWS_SHOWN_WHOLE else (_FIRST_ROWS, _LAST_ROWS)))
    columns = _ends(width, _WIDEST // 2, _WIDEST // 2)
    texts = [dict(zip(columns, element_texts(table[row, columns], tensor.element), strict=True)) for row in rows]
    labels = [index_text(row, array.shape[:-1]) for row in rows]
    cell, label = max(len(text) for row in texts for text in row.values()), max(3, *map(len, labels))
    room = _width() - label - 3
    if width * (cell + 2) > room:
        across = max((room - len("  ...")) // (cell + 2), 2)
        columns = _ends(width, across - across // 2, across // 2)
    align = str.rjust if isinstance(tensor.element, Scalar) else str.ljust
    for place, (name, row) in enumerate(zip(labels, texts, strict=True)):
        if rows[place] > place == _FIRST_ROWS:
            yield f"  {faint('...'.rjust(label))}"
        cells = [align(row[column], cell) for column in columns]
        if len(columns) < width:
            cells.insert(len(cells) - len(cells) // 2, faint("..."))
        yield f"  {faint(name.rjust(label))}  {'  '.join(cells)}".rstrip()
    if len(rows) < height or len(columns) < width:
        yield _footer(array, tensor.element)


def _vector(vector: ir.Memory, array: Array) -> Iterator[str]:
    """Formats a vector in rows, each labelled with its first index. A long one shows only its ends and a summary."""
    length = len(array)
    ends = {*range(length)[:_SHOWN_WHOLE], *range(length)[-_SHOWN_WHOLE:]}
    texts = dict(zip(sorted(ends), element_texts(array[sorted(ends)], vector.element), strict=True))
    cell, label = max(map(len, texts.values()), default=0), len(f"[{length - 1}]")
    room = _width() - label - 3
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
    yield _footer(array, vector.element)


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
