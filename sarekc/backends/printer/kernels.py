"""Prints one kernel: names what it is given, prints its body, and hands the template what to declare."""

import math

from sarekc.analysis.access import Access
from sarekc.analysis.facts import uses_warps
from sarekc.backends import limits
from sarekc.backends.legalise import legalise
from sarekc.backends.output import EntryPoint, Feature
from sarekc.backends.printer.lines import comment_text, file_name
from sarekc.backends.printer.names import identifier
from sarekc.backends.printer.routine import KernelFrame
from sarekc.backends.printer.source_file import Section
from sarekc.backends.printer.statements import writer_for
from sarekc.backends.printer.types import Structs
from sarekc.backends.storage import size_of, storage_of
from sarekc.frozen import frozen
from sarekc.host.abi import abi_of
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import Place

# What the support functions that name a GLSL array call their own variables.
_SUPPORT_VARIABLES = frozenset({"index", "value", "seen", "expected", "desired", "old", "updated", "shift"})


@frozen
class Value:
    type: str
    name: str


@frozen
class View:
    """A further declaration of a GLSL buffer."""

    type: str
    name: str
    block: str


@frozen
class Vector:
    """`block` names a GLSL buffer's interface block."""

    type: str
    name: str
    length: str
    block: str
    access: Access
    is_write_only: bool
    is_restrict: bool
    is_coherent: bool
    qualifiers: str
    views: tuple[View, ...]


@frozen
class SharedArray:
    """`alignment` is None where the element's own will do, and `offset` where the array is not in the arena."""

    type: str
    name: str
    length: int
    qualifiers: str
    alignment: int | None
    offset: int | None
    origin: str


class KernelPrinter:
    def __init__(self, structs: Structs, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._structs = structs
        self._unit = unit = structs.unit
        self._dialect = unit.dialect
        unit.origin = kernel.span
        unit.features = {Feature.WARPS} if uses_warps(kernel) or kernel.warp else set()
        self._body = legalise(kernel.body, unit.dialect)
        self._storage = storage_of(kernel, unit.dialect)
        self._frame = KernelFrame(unit, kernel, self._body, self._storage, Feature.WARPS in unit.features)
        self._writer = writer_for(structs, self._frame)
        self._abi = abi_of(kernel.parameters)
        unit.table_binding = self._abi.bindings

    def print(self, entry: str) -> EntryPoint:
        kernel, unit, frame, storage = self._kernel, self._unit, self._frame, self._storage
        limits.check_signature(kernel, self._dialect)
        self._name_parameters()
        shared = self._shared_arrays()
        shared_bytes = storage.shared_bytes if self._dialect.has_pointers else sum(size for _, size in shared)
        limits.check_shared(kernel, shared_bytes, self._dialect)
        arena = frame.scope.generated("shared") if storage.offsets else None
        unit.origin = kernel.span
        body = self._writer.body(self._body)
        if frame.divergent:
            unit.features.add(Feature.NATIVE_WARPS)
        parameters = {parameter: self._parameter(parameter) for parameter in kernel.parameters}
        vectors = [parameters[vector] for vector in self._abi.vectors]
        arguments = [Value("int", vector.length) for vector in vectors if isinstance(vector, Vector)]
        arguments += [parameter for parameter in parameters.values() if isinstance(parameter, Value)]
        threads = (
            math.prod(kernel.block)
            if kernel.block
            else kernel.max_threads and min(kernel.max_threads, self._dialect.max_threads)
        )
        values = {
            "entry": entry,
            "members": comment_text(", ".join(kernel.members)),
            "parameters": list(parameters.values()),
            "vectors": vectors,
            "arguments": arguments,
            "arguments_type": unit.namer.generated(f"{entry}_arguments"),
            "uses_push_constants": self._abi.uses_push_constants,
            "block": (threads, 1, 1) if frame.is_flattened else kernel.block,
            "default_block": kernel.default_block,
            "max_threads": threads,
            "min_blocks": kernel.min_blocks,
            "warp": kernel.warp,
            "shared": [array for array, _ in shared],
            "arena": arena,
            "arena_bytes": shared_bytes,
            "is_dynamic": storage.is_dynamic,
            "exchange": frame.exchange,
            "divergent": frame.divergent and f"{file_name(frame.divergent.span)}:{frame.divergent.span.line}",
            "uses_warps": Feature.WARPS in unit.features,
            "may_be_flattened": frame.may_be_flattened,
            "positions": self._writer.expressions.positions.declarations(),
            "places": [place.value for place in Place if place in frame.places],
            "body": body,
        }
        unit.define(Section.INTERFACE, unit.render("definitions", "interface", k=values), kernel.span)
        unit.define_code(unit.render("definitions", "kernel", k=values), kernel.modes.fp, kernel.span)
        if Feature.WARPS in unit.features:
            unit.needs.add("warps")
        dynamic_bytes = shared_bytes if storage.is_dynamic else 0
        tables = tuple(unit.large_tables) if self._dialect.kernel_per_file else ()
        return EntryPoint(kernel, entry, frozenset(unit.features), shared_bytes, dynamic_bytes, tables)

    def _fresh(self, symbol: ir.Parameter) -> str:
        """GLSL declares parameters and shared arrays outside the kernel."""
        is_outside = not self._dialect.has_pointers
        name = identifier(symbol.name)
        if is_outside and isinstance(symbol, ir.Memory) and name in _SUPPORT_VARIABLES:
            name += "_"
        return self._frame.scope.fresh(name, at_file_scope=is_outside)

    def _name_parameters(self) -> None:
        frame, prefix = self._frame, self._dialect.arguments_prefix
        for parameter in self._kernel.parameters:
            self._unit.origin = parameter.span
            name = self._fresh(parameter)
            if isinstance(parameter, ir.Memory):
                self._structs.name(parameter.element)
                frame.names[parameter] = name
                frame.lengths[parameter] = prefix + frame.scope.generated(f"{parameter.name}_len")
            else:
                self._structs.name(parameter.type)
                frame.names[parameter] = prefix + name
                frame.stored.add(parameter)

    def _parameter(self, parameter: ir.Parameter) -> Value | Vector:
        frame, storage, prefix = self._frame, self._storage, self._dialect.arguments_prefix
        name = frame.names[parameter]
        if isinstance(parameter, ir.Var):
            return Value(self._structs.stored_name(parameter.type), name.removeprefix(prefix))
        access, namer = storage.access[parameter], self._unit.namer
        views = tuple(
            View(self._structs.name(type_), view, namer.generated(f"{view}_buffer"))
            for type_, view in frame.views.get(parameter, {}).items()
        )
        is_exchanged = parameter in storage.exchanged
        # Two declarations of a buffer are two objects to a driver, unless it is told to take care.
        is_aliased = bool(views) and access.writes
        if self._dialect.has_pointers:
            is_coherent = is_exchanged and storage.has_device_fence
        else:
            is_coherent = is_exchanged or (is_aliased and access.reads)
        return Vector(
            type=self._structs.stored_name(parameter.element),
            name=name,
            length=frame.lengths[parameter].removeprefix(prefix),
            block="" if self._dialect.has_pointers else namer.generated(f"{name.rstrip('_')}_buffer"),
            access=access,
            is_write_only=access is Access.WRITE and not is_exchanged and parameter not in frame.atomic,
            is_restrict=not (is_exchanged or is_aliased),
            is_coherent=is_coherent,
            qualifiers="precise " * (parameter in frame.precise),
            views=views,
        )

    def _shared_arrays(self) -> list[tuple[SharedArray, int]]:
        """Each declaration with its size. GLSL has no arena, but overlays of one type can take turns in one array."""
        frame, storage = self._frame, self._storage
        groups: dict[object, list[ir.Memory]] = {}
        seen: dict[object, int] = {}
        for array in storage.shared:
            form = (array.element, storage.packings.get(array))
            turn = seen[form, array.overlay] = seen.get((form, array.overlay), 0) + 1
            groups.setdefault((form, turn) if array.overlay and not self._dialect.has_pointers else array, []).append(
                array
            )
        declared = []
        for group in groups.values():
            array = max(group, key=size_of)
            self._unit.origin = array.span
            name = self._fresh(array)
            frame.names.update(dict.fromkeys(group, name))
            if any(member in frame.precise for member in group):
                frame.precise.add(array)
            type_, item_bytes = self._structs.stored_name(array.element), layout_of(array.element).size
            if packing := storage.packings.get(array):
                type_, item_bytes = self._structs.name(self._structs.vector(packing.lane, packing.lanes)), packing.size
            length = max(1, -(-size_of(array) // item_bytes))
            alignment = storage.alignments[array]
            extra = alignment if alignment > layout_of(array.element).alignment else None
            qualifiers = self._writer.qualifiers(array)
            origin = self._unit.bodies.origin_mark(array.span)
            declared.append(
                (
                    SharedArray(type_, name, length, qualifiers, extra, storage.offsets.get(array), origin),
                    length * item_bytes,
                )
            )
        return declared
