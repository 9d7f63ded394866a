"""Declares what a WGSL kernel is given: its buffers, its argument block, its shared arrays and its positions."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from sarekc.analysis.shared_layout import in_turns, size_of
from sarekc.backends.output import EntryPoint, Feature
from sarekc.backends.printer.kernels import KernelPrinter, SharedArray
from sarekc.backends.printer.lines import file_name
from sarekc.backends.targets.wgsl.limits import check_limits
from sarekc.backends.targets.wgsl.printer import WgslStatements
from sarekc.ir import build, words
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WORD_BYTES, layout_of, round_up
from sarekc.ir.types import Opaque, Record, Scalar, Type, Variant
from sarekc.passes.legalise.word_memory import is_packed

# WebGPU counts each shared variable as a multiple of this.
_SHARED_GRAIN = 16


class WgslKernelPrinter(KernelPrinter):
    statements: WgslStatements

    def print(self, entry: str) -> EntryPoint:
        kernel = self.kernel
        check_limits(kernel)
        if kernel.divergent_warp_operation and kernel.inventory.has(ir.Shuffle, ir.Vote):
            self.file.features.add(Feature.NATIVE_WARPS)
        point = super().print(entry)
        block = kernel.block or kernel.default_block
        shape = (math.prod(block), 1, 1) if Feature.WARPS in point.features else block
        limits = {
            "maxStorageBuffersPerShaderStage": len(self.abi.vectors),
            "maxComputeWorkgroupStorageSize": point.shared_bytes,
            "maxComputeInvocationsPerWorkgroup": math.prod(block),
            **{f"maxComputeWorkgroupSize{axis}": size for axis, size in zip("XYZ", shape, strict=True)},
        }
        return replace(point, limits=limits)

    def fresh_name(self, name: str) -> str:
        return self.file.namer.fresh(name)

    @cached_property
    def _views(self) -> dict[ir.Memory, ir.Memory]:
        """A memory that has a view of words is declared as that view."""
        return {each.memory.storage: each.memory for each in self.kernel.inventory.of(ir.Load, ir.Store, ir.Atomic)}

    def _cell_type(self, memory: ir.Memory) -> str:
        """An unused vector too must not seem to have larger elements than it has, or a short binding is refused."""
        view = self._views.get(memory.storage, memory)
        name = self.types.stored_name(Scalar.UINT32 if is_packed(view.element) else view.element)
        return f"atomic<{name}>" if view in self.statements.expressions.atomic_memories else name

    def shared_arrays(self) -> tuple[list[SharedArray], int]:
        views = [self._views.get(array, array) for array in self.kernel.shared]
        declarations, sizes = [], []
        for view, group in in_turns(views, self._cell_type).items():
            declared = self.shared_array(view.storage)
            declarations.append(replace(declared, type=self._cell_type(view), length=view.length or 1))
            self.routine.names.update({each.storage: declared.name for each in group})
            sizes.append(size_of(view))
        sizes += [WORD_BYTES] * len({claim.type for claim in self.kernel.inventory.of(ir.Assume)})
        if self._emulates_warps:
            sizes.append(WORD_BYTES * math.prod(self.kernel.block or self.kernel.default_block))
        return declarations, sum(round_up(size, _SHARED_GRAIN) for size in sizes)

    @property
    def _emulates_warps(self) -> bool:
        return self.kernel.inventory.has(ir.Shuffle, ir.Vote) and Feature.NATIVE_WARPS not in self.file.features

    def name_parameters(self) -> None:
        """A uniform buffer would align a struct to 16 bytes, so the kernel assembles each from the block's numbers."""
        super().name_parameters()
        routine, prefix = self.routine, self.target.arguments_prefix
        self._members: dict[int, ir.Var] = {}
        self._assembled: list[tuple[str, str]] = []
        for slot in self.abi.slots:
            parameter = slot.parameter
            name = (routine.sizes[slot.size] if slot.size else routine.names[parameter]).removeprefix(prefix)
            self.file.origin = parameter.span
            if isinstance(slot.type, Scalar) and not slot.type.is_storage:
                self._members[slot.offset] = member = ir.Var(name, slot.type, parameter.span)
                routine.names[member] = prefix + name
            else:
                self._assembled.append(
                    (name, self.statements.code(self._from_members(slot.type, slot.offset, name)).text)
                )
                routine.names[parameter] = name

    def _from_members(self, type_: Type, offset: int, stem: str) -> ir.Expr:
        span = self.file.origin
        if isinstance(type_, (Record, Variant)):
            return words.from_members(
                type_, lambda member, at: self._from_members(member.type, offset + at, f"{stem}_{member.name}"), span
            )
        is_narrow = isinstance(type_, Scalar) and type_.is_storage
        start = offset - offset % WORD_BYTES
        if isinstance(type_, Opaque) and type_.size % WORD_BYTES:
            raise self.file.refusal(f"WGSL cannot pass the type `{type_}`, whose size is not a multiple of 4 bytes")
        if start not in self._members:
            self._members[start] = member = ir.Var(stem, Scalar.UINT32 if is_narrow else type_, span)
            self.routine.names[member] = self.target.arguments_prefix + self.fresh_name(stem + "_bits" * is_narrow)
            self.routine.stored.add(member)
        value = build.read(self._members[start], span)
        return words.unpack(type_, offset - start, [value], span) if is_narrow else value

    def template_values(self, entry: str) -> dict[str, object]:
        prefix, members = self.target.arguments_prefix, []
        for (start, var), (end, _) in pairwise([*sorted(self._members.items()), (self.abi.block_bytes, None)]):
            assert var is not None
            size = None if end - start <= layout_of(var.type).size else round_up(end - start, WORD_BYTES)
            members.append((self.routine.names[var].removeprefix(prefix), self.types.stored_name(var.type), size))
        inventory = self.kernel.inventory
        unused = [self.routine.names[vector] for vector in self.abi.vectors if vector not in self._views]
        divergent = Feature.NATIVE_WARPS in self.file.features and self.kernel.divergent_warp_operation
        return super().template_values(entry) | {
            "cells": [self._cell_type(vector) for vector in self.abi.vectors],
            "unused": unused + ["args"] * bool(members and not self._reads_arguments()),
            "keeps_thread": self._emulates_warps or inventory.has(ir.Assume) or "match_byte" in self.file.needs,
            "arguments": members,
            "assembled": self._assembled,
            "needs": self.file.needs,
            "emulates_warps": self._emulates_warps,
            "divergent": divergent and f"{file_name(divergent)}:{divergent.line}",
        }

    def _reads_arguments(self) -> bool:
        is_read = any(self.routine.reads[each] for each in self.kernel.parameters if isinstance(each, ir.Var))
        return is_read or self.kernel.inventory.has(ir.Length, ir.Measure)
