"""Works out how a header that is built with `-O` chooses among a kernel's entries on one target."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

from sarekc.analysis.access import vectors_of
from sarekc.backends.output import EntryPoint, OutputFile
from sarekc.backends.target import target_named
from sarekc.frozen import unique
from sarekc.host.header.expressions import Expressions
from sarekc.host.header.names import Names
from sarekc.host.interface import FastPoint, added_alignments
from sarekc.ir import nodes as ir


@unique
class Entry:
    """A portable or a fast entry. `label` is what a host finds it by: its function's name, or its file's."""

    point: EntryPoint
    label: str
    block: ir.Shape


@unique
class FastEntry(Entry):
    """A fast entry, with the C text of its conditions and its grid. `symbol` is the header's name for its function."""

    summary: str
    symbol: str
    conditions: tuple[str, ...]
    grid: tuple[str, ...]


@unique
class Chooser:
    """A kernel's entries on one target. The portable one has the number 0, and `fast` are numbered from 1."""

    names: Mapping[str, str]
    portable: Entry
    fast: tuple[FastEntry, ...]


def chooser_names(kernel: ir.Kernel, target: str, fast: Sequence[FastPoint], names: Names) -> dict[str, str]:
    """Claims the identifiers of a chooser. That of a fast entry's function is under the entry's own name."""
    claimed = {word: names.claim(kernel.name, target, word) for word in ("choose", "entry", "ENTRIES", "run")}
    return claimed | {f"symbol of {each.point.name}": names.claim(each.fast.kernel.name, target) for each in fast}


def chooser(
    kernel: ir.Kernel,
    portable: tuple[OutputFile, EntryPoint],
    fast: Sequence[FastPoint],
    names: Mapping[str, str],
    expressions: Expressions,
    symbols: Mapping[ir.Parameter, str],
) -> Chooser:
    """`symbols` has the C text for each of the kernel's parameters."""
    bindings = {vector: binding for binding, vector in enumerate(vectors_of(kernel))}
    entries = []
    for file, point, entry in fast:
        assert entry.kernel.block and entry.kernel.grid
        own = {
            **symbols,
            **dict(zip(entry.kernel.parameters, map(symbols.__getitem__, kernel.parameters), strict=True)),
        }
        conditions = (
            *(
                f"sarek_is_aligned(offsets, {bindings[vector]}, {symbols[vector]}, {alignment})"
                for vector, alignment in added_alignments(kernel, entry).items()
            ),
            *(expressions.text(condition, own) for condition in entry.conditions),
        )
        grid, symbol = expressions.shape(entry.kernel.grid, own), names[f"symbol of {point.name}"]
        entries.append(
            FastEntry(point, _label(file, point), entry.kernel.block, entry.summary, symbol, conditions, grid)
        )
    return Chooser(names, Entry(portable[1], _label(*portable), kernel.block or kernel.default_block), tuple(entries))


def _label(file: OutputFile, point: EntryPoint) -> str:
    return PurePath(file.name).stem if target_named(file.target).kernel_per_file else point.name
