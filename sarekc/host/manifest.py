"""Describes a program as JSON, with all that a host needs to launch it. `manifest.schema.json` is the contract."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, TypeVar, assert_never

from sarekc.analysis.facts import shared_bytes, uses_warps
from sarekc.backends.entry_names import entry_name
from sarekc.backends.output import EntryPoint, OutputFile
from sarekc.backends.target import target_named
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.host.abi import Slot, abi_of
from sarekc.host.formula_text import Json, formula_text
from sarekc.host.formulas import Formula, formula_of
from sarekc.host.interface import (
    FastPoint,
    Outputs,
    VectorUse,
    added_alignments,
    compute_capability,
    entry_points,
    fast_entry_points,
    host_types,
    kernel_uses,
    limit_written_formulas,
    pipeline_uses,
)
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.grids import default_grid, has_tensors
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import Quantity
from sarekc.ir.types import Opaque, Record, Scalar, Type, Variant
from sarekc.passes.fusion.plan import FusedProgram, PipelinePlan
from sarekc.passes.fusion.verdict import fusion_refusal

SCHEMA_PATH = Path(__file__).parents[1] / "backends" / "manifest.schema.json"

T = TypeVar("T")
_LINE_WIDTH = 120


def manifest(
    fused: FusedProgram, outputs: Outputs, prefix: str = "", not_widened: Mapping[str, str] | None = None
) -> Json:
    """`outputs` has every target to describe, in order.

    `not_widened` has the reason for each kernel that is not widened, and is None unless the build has `-O`.
    """
    limit_written_formulas(fused.program)
    writer = _Writer(fused.program, outputs, prefix, not_widened)
    routines: list[ir.Kernel | ir.Pipeline] = [*fused.program.kernels, *fused.program.pipelines]
    return {
        "version": 2 if any(map(_misleads_first_readers, routines)) else 1,
        "kernels": [writer.kernel(kernel) for kernel in fused.program.kernels],
        "pipelines": [writer.pipeline(plan) for plan in fused.plans],
        "types": writer.types,
        "limits": {"vector_length": Scalar.INT32.highest, "threads_per_axis": Scalar.INT32.highest},
    }


def _misleads_first_readers(routine: ir.Kernel | ir.Pipeline) -> bool:
    """Whether a reader of version 1 would launch it wrongly. With fast entries, such a reader loses only speed."""
    is_new = routine.is_one_thread if isinstance(routine, ir.Kernel) else routine.has_control_flow
    return is_new or bool(routine.requires) or has_tensors(routine)


def manifest_text(described: Json) -> str:
    pieces: list[str] = []
    _write_json(described, "", 0, pieces)
    return "".join(pieces) + "\n"


def _write_json(value: Any, indent: str, taken: int, pieces: list[str]) -> None:
    """What fits on its line stays on one line, so that a parameter or a short formula reads as a row."""
    is_container = bool(value) and isinstance(value, (dict, list))
    if not is_container or (taken < _LINE_WIDTH and _has_few_parts(value)):
        flat = json.dumps(value, allow_nan=False)
        if taken + len(flat) < _LINE_WIDTH or not is_container:
            pieces.append(flat)
            return
    # Indenting without end would make the text of a deep formula quadratic in its depth.
    inner = indent + "  " if len(indent) < _LINE_WIDTH else indent
    labels = [f"{inner}{json.dumps(key)}: " for key in value] if isinstance(value, dict) else [inner] * len(value)
    separator, closing = "{}" if isinstance(value, dict) else "[]"
    for label, item in zip(labels, value.values() if isinstance(value, dict) else value, strict=True):
        pieces.append(f"{separator}\n{label}")
        _write_json(item, inner, len(label), pieces)
        separator = ","
    pieces.append(f"\n{indent}{closing}")


def _has_few_parts(value: Any) -> bool:
    """Whether it might fit on a line. Writing out every level of a deep formula to see would take quadratic time."""
    parts = [value]
    for part in parts:
        if isinstance(part, (dict, list)):
            parts += part.values() if isinstance(part, dict) else part
        if len(parts) > _LINE_WIDTH:
            return False
    return True


def _distinct_names(items: Iterable[tuple[T, str]]) -> dict[T, str]:
    """A name that repeats, as a shadowed one does, is numbered with a character that no identifier has."""
    counts: dict[str, int] = {}
    names = {}
    for item, name in items:
        counts[name] = counts.get(name, 0) + 1
        names[item] = name if counts[name] == 1 else f"{name}#{counts[name]}"
    return names


class _Writer:
    def __init__(
        self, program: ir.Program, outputs: Outputs, prefix: str, not_widened: Mapping[str, str] | None
    ) -> None:
        self._prefix, self._not_widened = prefix, not_widened
        self._counters: set[ir.Var] = set()
        self._type_names = _distinct_names((type_, str(type_)) for type_ in host_types(program, outputs))
        self._uses = {kernel: kernel_uses(kernel) for kernel in program.kernels}
        self._outputs = {
            target: files if isinstance(files, CompileError) else entry_points(files)
            for target, files in outputs.items()
        }
        built = {target: files for target, files in outputs.items() if not isinstance(files, CompileError)}
        self._fast = {target: fast_entry_points(files) for target, files in built.items()}
        self._options = {file: _compiler_options(file) for files in built.values() for file in files}
        self.types = {name: self._layout(type_) for type_, name in self._type_names.items()}

    def _layout(self, type_: Type) -> Json:
        layout = layout_of(type_)
        sizes = {"size": layout.size, "alignment": layout.alignment}
        if isinstance(type_, Record):
            fields = [
                {"name": member.name, "type": self._type_names[member.type], "offset": offset}
                for member, offset in zip(type_.members, layout.offsets, strict=True)
            ]
            return {"kind": "tuple" if type_.is_tuple else "record", **sizes, "fields": fields}
        if isinstance(type_, Variant):
            cases = [
                {"name": case.name, "tag": tag, "payload": case.payload and self._type_names[case.payload]}
                for tag, case in enumerate(type_.cases)
            ]
            return {"kind": "variant", **sizes, "payload_offset": layout.offsets[0], "cases": cases}
        return {"kind": "opaque" if isinstance(type_, Opaque) else "scalar", **sizes}

    def kernel(self, kernel: ir.Kernel) -> Json:
        names = _distinct_names((parameter, parameter.name) for parameter in kernel.parameters)
        abi, grid, refusal = abi_of(kernel.parameters), default_grid(kernel), fusion_refusal(kernel)
        slots: dict[ir.Parameter, list[Slot]] = {}
        for slot in abi.slots:
            slots.setdefault(slot.parameter, []).append(slot)
        bindings = {vector: binding for binding, vector in enumerate(abi.vectors)}
        params = []
        for parameter in kernel.parameters:
            params.append(self._parameter(parameter, names, self._uses[kernel]))
            if isinstance(parameter, ir.Memory):
                params[-1] |= {"binding": bindings[parameter], **_size_offsets(slots[parameter])}
            else:
                params[-1] |= {"offset": slots[parameter][0].offset}
        return {
            "name": kernel.name,
            "family": kernel.family,
            "entry": entry_name(kernel.name, self._prefix),
            "requires": self._requires(kernel, names),
            "block": None if kernel.is_one_thread else kernel.block and list(kernel.block),
            "default_block": None if kernel.is_one_thread else list(kernel.block or kernel.default_block),
            "max_threads": kernel.max_threads,
            "grid": grid and self._formulas(grid, names),
            "warp": kernel.warp,
            "whole_warps": uses_warps(kernel),
            "fp": kernel.modes.fp.value,
            "bounds": kernel.modes.bounds.value,
            "shared_bytes": shared_bytes(kernel),
            "fusable": refusal is None,
            "fusion_refusal": refusal,
            "members": list(kernel.members),
            **({} if self._not_widened is None else {"not_widened": self._not_widened.get(kernel.name)}),
            "params": params,
            "argument_block": {
                "size": abi.block_bytes,
                "binding": len(abi.vectors),
                "push_constants": abi.uses_push_constants,
            },
            "targets": {target: self._target(kernel, target, names) for target in self._outputs},
        }

    def _requires(self, scope: ir.Kernel | ir.Pipeline | ir.Loop, names: Mapping[ir.Parameter, str]) -> list[Json]:
        return [
            {
                "text": each.span.text,
                **({"kernel": each.call.kernel, "call": each.call.index} if each.call else {}),
                "formula": self._formula(formula_of(each.condition), names),
            }
            for each in scope.requires
        ]

    def _target(self, kernel: ir.Kernel, target: str, names: Mapping[ir.Parameter, str]) -> Json:
        output = self._outputs[target]
        if isinstance(output, CompileError):
            errors = (diagnostic.message for diagnostic in output.diagnostics if diagnostic.severity == "error")
            return {"refusal": "; ".join(dict.fromkeys(errors))}
        file, portable = output[kernel.name]
        described = {
            "refusal": None,
            **self._entry_point(file, portable),
            "inexact": target_named(target).inexact_built_ins(kernel),
        }
        if kernel.is_one_thread:
            described["block"] = list(portable.kernel.block or ())
        if portable.kernel.warp != kernel.warp and len(target_named(target).architecture.warp_sizes) > 1:
            described["warp"] = portable.kernel.warp
        if self._not_widened is not None:
            points = self._fast[target].get(kernel.name, ())
            described["fast_entries"] = [self._fast_entry(kernel, portable, each, names) for each in points]
        return described

    def _fast_entry(
        self, kernel: ir.Kernel, portable: EntryPoint, placed: FastPoint, names: Mapping[ir.Parameter, str]
    ) -> Json:
        """Whatever a reader may not know has a kind of condition, so that such a reader skips the entry."""
        file, point, fast = placed
        assert point.kernel.block and fast.kernel.grid
        own = {**names, **dict(zip(fast.kernel.parameters, names.values(), strict=True))}
        conditions = list(_device_conditions(portable, placed))
        conditions += [
            {
                "kind": "aligned",
                "text": f"{own[vector]} is aligned to {size} bytes",
                "vector": own[vector],
                "bytes": size,
            }
            for vector, size in added_alignments(kernel, fast).items()
        ]
        for condition, formula in zip(fast.conditions, self._formulas(fast.conditions, own), strict=True):
            kind = "address" if _reads_an_address(condition) else "formula"
            conditions.append({"kind": kind, "text": formula_text(formula, self.types), "formula": formula})
        conditions += (_tensor_map(each, own[each.memory]) for each in fast.kernel.tensor_maps)
        return {
            "name": fast.kernel.name,
            "summary": fast.summary,
            **self._entry_point(file, point),
            "block": list(point.kernel.block),
            "grid": self._formulas(fast.kernel.grid, own),
            "conditions": conditions,
        }

    def _entry_point(self, file: OutputFile, point: EntryPoint) -> Json:
        """How to compile and find a portable or a fast entry."""
        return {
            "file": file.name,
            "entry": target_named(file.target).launched_entry(point.name),
            "features": sorted(feature.value for feature in point.features),
            "options": list(self._options[file]),
            "shared_bytes": point.shared_bytes,
            "dynamic_shared_bytes": point.dynamic_shared_bytes,
            **({"limits": dict(point.limits)} if point.limits else {}),
        }

    def _parameter(
        self, parameter: ir.Parameter, names: Mapping[ir.Parameter, str], uses: Mapping[ir.Memory, VectorUse]
    ) -> Json:
        if isinstance(parameter, ir.Var):
            return {"name": names[parameter], "type": self._type_names[parameter.type], "access": None}
        element = self._type_names[parameter.element]
        is_bare_tuple = isinstance(parameter.element, Record) and parameter.element.is_tuple and element[-1] != ")"
        kind = parameter.kind
        return {
            "name": names[parameter],
            "type": f"({element}) {kind}" if is_bare_tuple else f"{element} {kind}",
            "access": uses[parameter].access.value,
            "element": element,
            "alignment": uses[parameter].alignment,
            **({"rank": parameter.rank} if parameter.rank > 1 else {}),
        }

    def pipeline(self, plan: PipelinePlan) -> Json:
        pipeline, source = plan.fused, plan.source
        symbols: list[ir.Parameter] = [*source.parameters, *(temporary.memory for temporary in source.temporaries)]
        counters = dict.fromkeys(loop.counter for loop in pipeline.loops)
        names = _distinct_names((symbol, symbol.name) for symbol in [*symbols, *counters])
        self._counters.update(counters)
        uses = pipeline_uses(pipeline, self._uses)
        calls = [launch.kernel.name for launch in source.launches]
        return {
            "name": pipeline.name,
            "family": pipeline.family,
            "requires": self._requires(pipeline, names),
            "params": [self._parameter(parameter, names, uses) for parameter in pipeline.parameters],
            "temporaries": [
                self._parameter(temporary.memory, names, uses)
                | {"length": self._formula(formula_of(temporary.length), names), "zeroed": temporary.is_zeroed}
                for temporary in pipeline.temporaries
            ],
            "removed_temporaries": [names[memory] for memory in plan.removed],
            "checks": self._checks(pipeline, names),
            "steps": self._steps(pipeline.steps, names, count()),
            "launches": [
                {
                    "kernel": launch.kernel.name,
                    "members": [calls[index] for chain in planned.chains for index in chain],
                    "fusion": planned.kind.value,
                    "chains": [list(chain) for chain in planned.chains],
                    "args": [self._argument(argument, names) for argument in launch.arguments],
                }
                for launch, planned in zip(pipeline.launches, plan.launches, strict=True)
            ],
            "calls": calls,
            "neighbours": [
                {"calls": [pair.first, pair.first + 1], "fusion": pair.merge.value, "reason": pair.reason}
                for pair in plan.neighbours
            ],
        }

    def _checks(self, scope: ir.Pipeline | ir.Loop, names: Mapping[ir.Parameter, str]) -> list[Json]:
        return [
            {"kind": check.kind, "name": check.name, "size": self._formula(formula_of(check.size), names)}
            for check in scope.checks
        ]

    def _steps(self, steps: Iterable[ir.Step], names: Mapping[ir.Parameter, str], numbers: Iterator[int]) -> list[Json]:
        return [self._step(step, names, numbers) for step in steps]

    def _step(self, step: ir.Step, names: Mapping[ir.Parameter, str], numbers: Iterator[int]) -> Json:
        """`numbers` counts the launches, in the order of the flat list."""
        match step:
            case ir.Launch():
                return {"kind": "launch", "launch": next(numbers)}
            case ir.Loop():
                return {
                    "kind": "loop",
                    "counter": names[step.counter],
                    "first": self._formula(formula_of(step.first), names),
                    "last": self._formula(formula_of(step.last), names),
                    "descending": step.descending,
                    "requires": self._requires(step, names),
                    "checks": self._checks(step, names),
                    "fresh": [names[memory] for memory in step.fresh],
                    "body": self._steps(step.body, names, numbers),
                }
            case ir.Branch():
                return {
                    "kind": "branch",
                    "condition": self._formula(formula_of(step.condition), names),
                    "then": self._steps(step.then, names, numbers),
                    "else": self._steps(step.otherwise, names, numbers),
                }

    def _argument(self, argument: ir.Expr | ir.Memory | ir.View, names: Mapping[ir.Parameter, str]) -> Json:
        if isinstance(argument, ir.Memory):
            return {"vector": names[argument]}
        if isinstance(argument, ir.View):
            return {
                "view": names[argument.memory],
                "start": self._formulas(argument.start, names),
                "dimensions": self._formulas(argument.dimensions, names),
                "strides": self._formulas(argument.strides, names),
            }
        return {"value": self._formula(formula_of(argument), names)}

    def _formulas(self, formulas: Iterable[ir.Expr], names: Mapping[ir.Parameter, str]) -> list[Json]:
        return [self._formula(formula_of(each), names) for each in formulas]

    def _formula(self, formula: Formula, names: Mapping[ir.Parameter, str]) -> Json:
        source = formula.source
        tree: Json = {"op": formula.op, "type": self._type_names.get(source.type, str(source.type))}
        match source:
            case ir.Const():
                tree["value"] = _constant(source)
            case ir.Read() if source.var in self._counters:
                tree |= {"op": "counter", "name": names[source.var]}
            case ir.Read():
                tree["name"] = names[source.var]
            case ir.Measure(quantity=Quantity.DIMENSION | Quantity.STRIDE):
                tree |= {"name": names[source.memory], "axis": source.axis}
            case ir.Length() | ir.Measure():
                tree["name"] = names[source.memory]
            case ir.Position() if formula.op in ("block_dim", "grid_dim"):
                tree["axis"] = source.axis
            case ir.Field():
                tree["index"] = source.index
            case ir.MakeVariant() | ir.HasTag() | ir.Payload():
                tree["tag"] = source.tag
            case ir.Intrinsic():
                tree["name"] = source.primitive.name
            case ir.Position() | ir.Unary() | ir.Binary() | ir.Select() | ir.Convert() | ir.Bitcast() | ir.MakeRecord():
                pass
            case _:
                assert_never(source)
        if formula.arguments:
            tree["args"] = [self._formula(argument, names) for argument in formula.arguments]
        return tree


def _size_offsets(slots: Sequence[Slot]) -> Json:
    """Where the argument block has the sizes of one vector or tensor."""
    offsets: dict[Quantity, list[int]] = {}
    for slot in slots:
        if not isinstance(slot.size, ir.Measure):
            return {"length_offset": slot.offset}
        offsets.setdefault(slot.size.quantity, []).append(slot.offset)
    (start,) = offsets[Quantity.OFFSET]
    return {
        "size_offsets": {
            "dimensions": offsets[Quantity.DIMENSION],
            "strides": offsets[Quantity.STRIDE],
            "offset": start,
        }
    }


def _device_conditions(portable: EntryPoint, placed: FastPoint) -> Iterator[Json]:
    if name := placed.fast.architecture:
        major, minor = compute_capability(name)
        text = f"the device has compute capability {major}.{minor}"
        yield {"kind": "architecture", "text": text, "name": name, "compute_capability": [major, minor]}
    for feature in placed.added_features(portable):
        yield {"kind": "feature", "text": f"the device has {feature}", "name": feature.value}
    if size := placed.added_warp_size(portable):
        yield {"kind": "warp", "text": f"a warp has {size} lanes", "size": size}
    if size := placed.added_shared_bytes(portable):
        yield {"kind": "shared_memory", "text": f"a block may have {size:,} bytes of shared memory", "bytes": size}
    if placed.reads_multiprocessors:
        yield {"kind": "multiprocessors", "text": "the host knows the number of multiprocessors"}


def _reads_an_address(condition: ir.Expr) -> bool:
    parts = walk.subexpressions(condition)
    return any(isinstance(part, ir.Measure) and part.quantity is Quantity.MISALIGNMENT for part in parts)


def _tensor_map(described: ir.TensorMap, tensor: str) -> Json:
    return {
        "kind": "tensor_map",
        "text": f"{tensor} has a tensor map with a box of {' x '.join(map(str, described.box))}",
        "tensor": tensor,
        "box": list(described.box),
        "swizzle": described.swizzle,
    }


def _compiler_options(file: OutputFile) -> list[str]:
    """A host compiles a file once for all of its entries, so it does that for the architecture that any needs."""
    architectures = {each.fast.architecture for each in file.entry_points if each.fast and each.fast.architecture}
    return [*file.options, *(f"--gpu-architecture={name}" for name in sorted(architectures))]


def _constant(constant: ir.Const) -> bool | int | float | str:
    """A string where a JSON number would not survive: not finite, or too wide for a double."""
    value = constant.value
    is_exact = math.isfinite(value) if isinstance(value, float) else abs(value) <= 1 << 53
    return value if is_exact else str(value)
