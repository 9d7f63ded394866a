"""Works out how a header that is built with `-O` chooses among a kernel's entries on one target."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.backends.target import target_named
from sarekc.frozen import unique
from sarekc.host.header.expressions import Expressions, Symbols
from sarekc.host.header.names import Names
from sarekc.host.header.parameters import Parameter, symbols_of
from sarekc.host.interface import FastPoint, added_alignments, compute_capability
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Quantity


@unique
class Entry:
    """A portable or a fast entry. `label` is what a host finds it by: its function's name, or its file's.

    `features`, `warp_size` and `shared_bytes` are what it needs of a device beyond what the portable entry does.
    """

    point: EntryPoint
    label: str
    block: ir.Shape
    features: Sequence[Feature]
    warp_size: int | None
    shared_bytes: int | None


@unique
class FastEntry(Entry):
    """A fast entry, with the C text of its conditions and its grid. `symbol` is the header's name for its function.

    One that `needs_device` is chosen only for a host that describes its device. Such a host also passes the entry's
    `tensor_maps` and its dynamic shared memory.
    """

    summary: str
    symbol: str
    conditions: tuple[str, ...]
    grid: tuple[str, ...]
    needs_device: bool
    tensor_maps: tuple[tuple[Parameter, ir.TensorMap], ...]


@unique
class Chooser:
    """A kernel's entries on one target. The portable one has the number 0, and `fast` are numbered from 1."""

    names: Mapping[str, str]
    portable: Entry
    fast: tuple[FastEntry, ...]

    @property
    def needs_device(self) -> bool:
        return any(entry.needs_device for entry in self.fast)

    @property
    def most_tensor_maps(self) -> int:
        return max((len(entry.tensor_maps) for entry in self.fast), default=0)


def chooser_names(kernel: ir.Kernel, target: str, fast: Sequence[FastPoint], names: Names) -> dict[str, str]:
    """Claims the identifiers of a chooser. That of a fast entry's function is under the entry's own name."""
    claimed = {word: names.claim(kernel.name, target, word) for word in ("choose", "entry", "ENTRIES")}
    claimed |= {word: names.internal(kernel.name, target, word) for word in ("run", "choose_on")}
    return claimed | {f"symbol of {each.point.name}": names.internal(each.fast.kernel.name, target) for each in fast}


def chooser(
    kernel: ir.Kernel,
    portable: tuple[OutputFile, EntryPoint],
    fast: Sequence[FastPoint],
    names: Mapping[str, str],
    expressions: Expressions,
    parameters: Sequence[Parameter],
) -> Chooser:
    bindings = {vector: binding for binding, vector in enumerate(each for each in parameters if each.use)}

    def fast_entry(placed: FastPoint) -> FastEntry:
        file, point, entry = placed
        assert point.kernel.block and entry.kernel.grid
        symbols: Symbols = {}
        named: dict[ir.Parameter, Parameter] = {}
        for sources in (kernel.parameters, entry.kernel.parameters):
            symbols |= symbols_of(sources, parameters)
            named |= dict(zip(sources, parameters, strict=True))
        for memory, vector in named.items():
            if isinstance(memory, ir.Memory):
                measure = build.measure(memory, Quantity.MISALIGNMENT, 0, memory.span)
                symbols[measure] = f"sarek_misalignment(offsets, {bindings[vector]}, {_bytes_before(vector)})"
        conditions = [*_device_conditions(placed, portable[1])]
        for memory, alignment in added_alignments(kernel, entry).items():
            conditions += _alignment_conditions(named[memory], bindings[named[memory]], alignment)
        conditions += (expressions.text(condition, symbols) for condition in entry.conditions)
        return FastEntry(
            point,
            _label(file, point),
            point.kernel.block,
            placed.added_features(portable[1]),
            placed.added_warp_size(portable[1]),
            placed.added_shared_bytes(portable[1]),
            entry.summary,
            names[f"symbol of {point.name}"],
            tuple(conditions),
            expressions.shape(entry.kernel.grid, symbols),
            _needs_device(placed, portable[1]),
            tuple((named[each.memory], each) for each in entry.kernel.tensor_maps),
        )

    block = portable[1].kernel.block or kernel.default_block
    return Chooser(names, Entry(portable[1], _label(*portable), block, (), None, None), tuple(map(fast_entry, fast)))


def _needs_device(placed: FastPoint, portable: EntryPoint) -> bool:
    has_own_launch = placed.fast.kernel.tensor_maps or placed.point.dynamic_shared_bytes > portable.dynamic_shared_bytes
    return bool(has_own_launch or placed.fast.architecture or placed.reads_multiprocessors)


def _device_conditions(placed: FastPoint, portable: EntryPoint) -> Iterator[str]:
    if placed.fast.architecture:
        yield "device->capability == {}{}".format(*compute_capability(placed.fast.architecture))
    if placed.point.dynamic_shared_bytes > portable.dynamic_shared_bytes:
        yield f"device->shared_bytes >= {placed.point.shared_bytes}"
    if size := placed.added_warp_size(portable):
        yield f"warp_size == {size}"


def _alignment_conditions(vector: Parameter, binding: int, alignment: int) -> Iterator[str]:
    """A shader counts its wide accesses from the binding, so both that and a tensor's offset in it must be aligned."""
    yield f"sarek_is_aligned(offsets, {binding}, {vector.has_elements('args->')}, {alignment})"
    if vector.offset:
        yield f"(!({vector.has_elements('args->')}) || {_bytes_before(vector)} % {alignment} == 0)"


def _bytes_before(vector: Parameter) -> str:
    """From the start of its buffer."""
    return f"(uint64_t)args->{vector.offset.member} * sizeof({vector.type})" if vector.offset else "0"


def _label(file: OutputFile, point: EntryPoint) -> str:
    return PurePath(file.name).stem if target_named(file.target).kernel_per_file else point.name
