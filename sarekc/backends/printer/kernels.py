"""Prints one kernel: names what it is given, prints its body, and hands the template what to declare."""

import math

from sarekc.analysis.access import Access
from sarekc.analysis.facts import uses_warps
from sarekc.backends import limits
from sarekc.backends.output import EntryPoint, Feature
from sarekc.backends.printer.lines import comment_text
from sarekc.backends.printer.source_file import Section
from sarekc.backends.printer.statements import printer_for
from sarekc.backends.printer.types import Types
from sarekc.frozen import frozen
from sarekc.host.abi import Size, abi_of, size_suffix, sizes_of
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import FRAGMENT_ALIGNMENT, layout_of
from sarekc.ir.operators import Place, Quantity


@frozen
class Value:
    """The declaration of a parameter that is not a vector."""

    type: str
    name: str


@frozen
class Vector:
    """The declaration of a vector or a tensor. It `is_restrict` if a driver may safely assume that it has no alias.

    `sizes` names the int32s that come with it. `offset` is the code of the one by which to advance its pointer, if any.
    """

    memory: ir.Memory
    type: str
    name: str
    sizes: tuple[str, ...]
    offset: str | None
    access: Access
    is_restrict: bool


@frozen
class SharedArray:
    """The declaration of a shared array. `alignment` is None where the element's own will do."""

    type: str
    name: str
    length: int
    qualifiers: str
    alignment: int | None
    offset: int
    origin: str


class KernelPrinter:
    """Prints one kernel, for the C family. The macros `interface` and `kernel` get `template_values` as `k`."""

    def __init__(self, types: Types, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.types = types
        self.file = file = types.file
        self.target = file.target
        self.abi = abi_of(kernel.parameters)
        file.origin, file.table_binding = kernel.span, self.abi.bindings
        file.features = {Feature.WARPS} if uses_warps(kernel) or kernel.warp else set()
        self.statements = printer_for(types, kernel)
        self.routine = self.statements.routine
        self.facts = self.routine.facts

    def print(self, entry: str) -> EntryPoint:
        kernel, file = self.kernel, self.file
        self.name_parameters()
        shared, shared_bytes = self.shared_arrays()
        limits.check_shared(kernel, shared_bytes, self.target)
        is_dynamic = shared_bytes > (self.target.architecture.max_static_shared_bytes or shared_bytes)
        # Arrays that overlap, or that the host must provide, are cut from one block of bytes.
        alignment = max([FRAGMENT_ALIGNMENT, *(self.facts.shared.alignments[array] for array in kernel.shared)])
        # All the declarations of dynamic shared memory that have one name must agree.
        stem = "shared" if alignment == FRAGMENT_ALIGNMENT else f"shared_by_{alignment}"
        arena = self.routine.scope.generated(stem) if is_dynamic or self.facts.shared.has_overlaps else None
        file.origin = kernel.span
        body = self.statements.body(kernel.body)
        values = self.template_values(entry) | {"shared": shared, "body": body}
        values |= {"arena": arena, "arena_bytes": shared_bytes, "arena_alignment": alignment, "is_dynamic": is_dynamic}
        file.define(Section.INTERFACE, file.render("definitions", "interface", k=values), kernel.span)
        file.define_code(file.render("definitions", "kernel", k=values), kernel.modes.fp, kernel.span)
        if Feature.WARPS in file.features:
            file.needs.add("warps")
        tables = tuple(file.large_tables) if self.target.kernel_per_file else ()
        return EntryPoint(kernel, entry, frozenset(file.features), shared_bytes, shared_bytes * is_dynamic, tables)

    def template_values(self, entry: str) -> dict[str, object]:
        """It is called after the body has been printed."""
        kernel, most = self.kernel, self.target.architecture.max_threads
        parameters = [self._declaration(parameter) for parameter in kernel.parameters]
        vectors = [each for each in parameters if isinstance(each, Vector)]
        arguments = [Value("int", size) for vector in vectors for size in vector.sizes]
        return {
            "entry": entry,
            "members": comment_text(", ".join(kernel.members)),
            "parameters": parameters,
            "vectors": vectors,
            "tensor_maps": [
                Value(self._tensor_map_type(), self.routine.names[each.var]) for each in kernel.tensor_maps
            ],
            "arguments": arguments + [each for each in parameters if isinstance(each, Value)],
            "arguments_type": self.file.namer.generated(f"{entry}_arguments"),
            "block": kernel.block,
            "default_block": kernel.default_block,
            "max_threads": math.prod(kernel.block)
            if kernel.block
            else kernel.max_threads and min(kernel.max_threads, most),
            "cluster": kernel.cluster,
            "min_blocks": kernel.min_blocks,
            "warp": kernel.warp,
            "uses_warps": Feature.WARPS in self.file.features,
            "places": [place.value for place in Place if place in self.routine.places],
        }

    def fresh_name(self, name: str) -> str:
        """For a parameter or a shared array."""
        return self.routine.scope.fresh(name)

    def name_parameters(self) -> None:
        routine, prefix = self.routine, self.target.arguments_prefix
        for parameter in self.kernel.parameters:
            self.file.origin = parameter.span
            name = self.fresh_name(parameter.name)
            if isinstance(parameter, ir.Memory):
                self.types.name(parameter.element)
                routine.names[parameter] = name
            else:
                self.types.name(parameter.type)
                routine.names[parameter] = prefix + name
                routine.stored.add(parameter)
        # The user's own names have gone first, so that it is one of these that gives way on a clash.
        for vector in self.abi.vectors:
            for size in self._sizes_of(vector):
                stem = f"{vector.name}_{size_suffix(size)}"
                name = routine.scope.generated(stem) if vector.rank == 1 else self.fresh_name(stem)
                routine.sizes[size] = prefix + name
        for tensor_map in self.kernel.tensor_maps:
            self._tensor_map_type()
            routine.names[tensor_map.var] = self.fresh_name(tensor_map.var.name)

    def _sizes_of(self, vector: ir.Memory) -> tuple[Size, ...]:
        return sizes_of(vector, is_buffer=self.target.takes_buffers)

    def _tensor_map_type(self) -> str:
        """It is declared on first use."""
        return self.file.support("definitions", "tensor_map", "tensor_map")

    def _declaration(self, parameter: ir.Parameter) -> Value | Vector:
        name, prefix = self.routine.names[parameter], self.target.arguments_prefix
        if isinstance(parameter, ir.Var):
            return Value(self.types.stored_name(parameter.type), name.removeprefix(prefix))
        type_, codes = self.types.stored_name(parameter.element), self.routine.sizes
        sizes = tuple(codes[size].removeprefix(prefix) for size in self._sizes_of(parameter))
        offset = codes.get(build.measure(parameter, Quantity.OFFSET, 0, parameter.span))
        is_restrict = parameter not in self.facts.exchanged and parameter not in self.facts.confusable
        return Vector(parameter, type_, name, sizes, offset, self.facts.access[parameter], is_restrict)

    def shared_arrays(self) -> tuple[list[SharedArray], int]:
        """Their declarations, and the bytes that they take."""
        return [self.shared_array(array) for array in self.kernel.shared], self.facts.shared.size

    def shared_array(self, array: ir.Memory) -> SharedArray:
        self.file.origin, layout = array.span, self.facts.shared
        self.routine.names[array] = name = self.fresh_name(array.name)
        alignment = layout.alignments[array]
        return SharedArray(
            type=self.types.stored_name(array.element),
            name=name,
            length=array.length or 1,
            qualifiers=self.statements.qualifiers(array),
            alignment=alignment if alignment > layout_of(array.element).alignment else None,
            offset=layout.offsets[array],
            origin=self.file.bodies.origin_mark(array.span),
        )
