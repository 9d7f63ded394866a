"""Runs a kernel on the interpreter after each pass of each target, and compares what it leaves with NumPy's answer."""

import textwrap
from dataclasses import dataclass, replace

import numpy as np

from sarekc import driver
from sarekc.backends.target import target_named
from sarekc.diagnostics.span import Source
from sarekc.interpreter.dtypes import dtype_of, payload_view
from sarekc.interpreter.run import run_kernel
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import SHIFTS, ShuffleOp
from sarekc.ir.types import Record, Variant
from sarekc.passes.manager import name_of

TARGETS = {name: target_named(name) for name in ("cuda", "opencl", "vulkan", "metal")}
TARGETS["sm_70"] = target_named("cuda", "sm_70")


@dataclass
class Example:
    """One launch of the last kernel of `text`. The two dictionaries are by parameter, and hold NumPy values.

    A vector that is not `given` starts as zeros, and one that is not `wanted` must not change. A tensor is always
    given. `refused_by` names the targets that lack something that the kernel uses.
    """

    text: str
    given: dict
    wanted: dict
    grid: tuple = (1, 1, 1)
    block: tuple | None = None
    refused_by: tuple = ()


def analysed_of(example):
    source = Source("k.sarek", textwrap.dedent(example.text))
    return driver.analyse(source, driver.Options(debug=True))


def stages(analysed, target):
    """The position and the name of each pass that changes the kernel, and the kernel that it leaves."""
    program = analysed.simplified
    for position, step in enumerate(TARGETS[target].passes()):
        before, program = program, analysed.passes.run(program, [step], target)
        if program is not before:
            yield position, name_of(step), program.kernels[-1]


def with_macros_defined(kernel):
    """The interpreter takes the other side of an `IfDefined`."""
    body = walk.expand_statements(kernel.body, lambda each: each.then if isinstance(each, ir.IfDefined) else (each,))
    return replace(kernel, body=body)


def with_plain_edges(kernel, target):
    """Marks as `plain` the shifts and shuffles that a target prints as its own. OpenCL's shifts mask their counts."""

    def expression(expr):
        is_shift = isinstance(expr, ir.Binary) and expr.op in SHIFTS
        return replace(expr, plain=True) if is_shift and target != "opencl" else expr

    def statement(each):
        is_relative = isinstance(each, ir.Shuffle) and each.op is not ShuffleOp.INDEX
        return (replace(each, plain=True) if is_relative else each,)

    return replace(kernel, body=walk.expand_statements(walk.rewrite_block(kernel.body, expression), statement))


def bits(array, type_):
    """The bits of each element, without its padding, or the part of a variant that its case does not use."""
    if isinstance(type_, Record):
        members = zip(array.dtype.names, type_.members, strict=True)
        return list(zip(*(bits(array[name], member.type) for name, member in members), strict=True))
    if isinstance(type_, Variant):
        cases = [(tag, case.payload) for tag, case in enumerate(type_.cases) if case.payload is not None]
        payloads = {tag: bits(payload_view(array, type_, tag), payload) for tag, payload in cases}
        return [(tag, payloads[tag][at] if tag in payloads else ()) for at, tag in enumerate(array["tag"].tolist())]
    return array.view(f"u{array.itemsize}").tolist()


def _as(value, type_, rank=1):
    """A copy that keeps the padding, which NumPy's own would leave undefined."""
    dtype = dtype_of(type_)
    copy = np.frombuffer(bytearray(np.asarray(value, dtype).tobytes()), dtype)
    return copy if rank == 1 else copy.reshape(np.shape(value))


def check(example, kernel, stage):
    arguments = []
    for each in kernel.parameters:
        if isinstance(each, ir.Var):
            arguments.append(_as(example.given[each.name], each.type))
        elif each.name in example.given:
            arguments.append(_as(example.given[each.name], each.element, each.rank))
        else:
            arguments.append(np.zeros(np.size(example.wanted[each.name]), dtype_of(each.element)))
    try:
        run_kernel(kernel, arguments, example.grid, kernel.block or example.block)
    except Exception as problem:
        problem.add_note(f"This is the kernel after {stage}.")
        raise
    for each, found in zip(kernel.parameters, arguments, strict=True):
        if isinstance(each, ir.Memory):
            wanted = _as((example.given | example.wanted)[each.name], each.element)
            assert bits(found.ravel(), each.element) == bits(wanted, each.element), (
                f"`{each.name}` is wrong after {stage}"
            )
