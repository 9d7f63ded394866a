"""Runs one kernel launch on the interpreter, one batch of blocks at a time."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from sarekc.analysis.facts import uses_warps
from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.limits import MAX_TREE_DEPTH
from sarekc.interpreter.call_chains import with_chains
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.flow import flatten
from sarekc.interpreter.profile import Profile
from sarekc.interpreter.scheduler import Scheduler
from sarekc.interpreter.settings import Settings
from sarekc.interpreter.state import Launch, State
from sarekc.interpreter.statements import Executor
from sarekc.interpreter.threads import Batch, Geometry
from sarekc.interpreter.tile_plans import most_elements
from sarekc.interpreter.values import Value, unpack
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.layout import layout_of
from sarekc.ir.types import Fragment, Scalar, Tile

_BATCH_THREADS = 1 << 15
"""Large enough to amortise the overhead of a NumPy call, and small enough for the values to stay in the cache."""
_BATCH_THREADS_WITH_MESSAGES = 1 << 13
"""Smaller, because each block of a chain makes all later blocks spin once more, so the work is quadratic in this."""
_BATCH_BYTES = 1 << 27
_SHADOW_BYTES_PER_SHARED_BYTE = 16
_FRAMES_PER_LEVEL = 8


def run_kernel(
    kernel: ir.Kernel,
    arguments: Sequence[Array | np.generic],
    grid: ir.Shape,
    block: ir.Shape,
    settings: Settings | None = None,
    written: Mapping[ir.Memory, Array] | None = None,
) -> Profile | None:
    """Runs a kernel, writing its vectors in place, and returns a profile if the settings ask for one.

    It raises a `Fault` for undefined behaviour. `kernel` must have its guards. Each argument has the dtype that
    `dtype_of` gives: a vector is a one-dimensional array, and a tensor is an array of its rank, whose last axis is
    contiguous. Any other parameter is a scalar or an array of one item.

    If some elements of a vector or tensor may be unwritten, `written` has its flags, which the run updates. They have a
    row for each field, as in `columns_of`, and a place for each position from the first element on.

    A kernel that has been simplified or lowered for a target gives the same values, but may have lost some faults. Its
    vectors must be contiguous.
    """
    settings = settings or Settings()
    geometry = Geometry(grid, block, kernel.warp or settings.warp_size, most_elements(kernel))
    _check_launch(kernel, geometry)
    vectors, scalars = _bind(kernel, arguments)
    with np.errstate(all="ignore"), _deep_recursion():
        launch = Launch(kernel, vectors, geometry, settings)
        for memory, flags in (written or {}).items():
            for column, row in zip(launch.columns[memory], flags, strict=True):
                column.written = row[: len(column.data)]
        flow = flatten(kernel.body)
        blocks_at_once = _blocks_at_once(kernel, launch)
        for first in range(0, geometry.blocks, blocks_at_once):
            batch = Batch(geometry, first, min(blocks_at_once, geometry.blocks - first))
            if launch.ordering is not None:
                launch.ordering.start(batch)
            state = State(launch, batch)
            for var, value in scalars.items():
                state.variables.declare(var, value, batch.everyone)
            executor = Executor(state)
            scheduler = Scheduler(flow, executor, settings.later_blocks_first)
            try:
                scheduler.run(batch.everyone)
                if launch.nan_trap is not None:
                    launch.nan_trap.end_batch()
            except Fault as fault:
                fault.member = member = _member_under(scheduler.segment.heading, kernel)
                fault.diagnostic = with_chains(fault, launch.calls, kernel if member is None else member.kernel)
                raise
            executor.memories.abandon_copies()
            launch.report_progress(first + batch.blocks)
    return None if launch.profiler is None else launch.profiler.result()


def _member_under(heading: ir.Comment | None, kernel: ir.Kernel) -> ir.Launch | None:
    launches = (launch for chain in kernel.chains for launch in chain)
    return next((launch for launch in launches if heading is not None and launch.span is heading.span), None)


def _check_launch(kernel: ir.Kernel, geometry: Geometry) -> None:
    if min(geometry.block) < 1 or min(geometry.grid) < 0:
        raise ValueError(f"a grid of {geometry.grid} blocks of {geometry.block} threads cannot be launched")
    if kernel.block is not None and kernel.block != tuple(geometry.block):
        message = f"`{kernel.name}` runs only with blocks of {kernel.block}, not {geometry.block}"
        raise Fault(Diagnostic("bad-launch", message, kernel.span))
    if geometry.block_size % geometry.warp_size and uses_warps(kernel):
        message = f"`{kernel.name}` needs whole warps of {geometry.warp_size}, but a block has {geometry.block_size}"
        raise Fault(Diagnostic("bad-launch", f"{message} threads", kernel.span))
    for axis, blocks, threads in zip("xyz", geometry.grid, geometry.block, strict=True):
        if blocks * threads - 1 > Scalar.INT32.highest:
            message = f"global_idx_{axis} overflows int32 with {blocks} blocks of {threads} threads"
            raise Fault(Diagnostic("index-overflow", message, kernel.span))


def _bind(
    kernel: ir.Kernel, arguments: Sequence[Array | np.generic]
) -> tuple[dict[ir.Memory, Array], dict[ir.Var, Value]]:
    vectors, scalars = {}, {}
    for parameter, argument in zip(kernel.parameters, arguments, strict=True):
        if isinstance(parameter, ir.Var):
            scalar = np.array(argument, dtype_of(parameter.type)).reshape(1)
            scalars[parameter] = unpack(scalar, parameter.type)
            continue
        dtype, rank = dtype_of(parameter.element), parameter.rank
        if not isinstance(argument, np.ndarray) or argument.ndim != rank or argument.dtype != dtype:
            raise TypeError(f"`{parameter.name}` must be a {'one' if rank == 1 else rank}-dimensional array of {dtype}")
        vectors[parameter] = argument
    return vectors, scalars


def _blocks_at_once(kernel: ir.Kernel, launch: Launch) -> int:
    """Chooses the number of blocks in a batch, so that memory use does not grow with the grid."""
    geometry = launch.geometry
    if geometry.blocks <= 1:
        return 1
    bodies = [kernel.body, *(function.body for function in walk.called_functions([kernel.body]))]
    thread_bytes = tile_bytes = 0
    for statement in (statement for body in bodies for statement in walk.statements(body)):
        if isinstance(statement, ir.Declare):
            thread_bytes += _bytes_of(statement.memory)
        elif (var := walk.declared(statement)) is not None and isinstance(var.type, Tile):
            tile_bytes += layout_of(var.type).size
        elif var is not None and not isinstance(var.type, Fragment):
            thread_bytes += layout_of(var.type).size
    shared_bytes = sum(map(_bytes_of, kernel.shared)) * _SHADOW_BYTES_PER_SHARED_BYTE
    block_bytes = max(1, thread_bytes * geometry.widest + shared_bytes + tile_bytes)
    threads = _BATCH_THREADS_WITH_MESSAGES if launch.passes_messages else _BATCH_THREADS
    return max(1, min(threads // geometry.widest, _BATCH_BYTES // block_bytes))


def _bytes_of(memory: ir.Memory) -> int:
    return layout_of(memory.element).size * (memory.length or 0)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """Raises the recursion limit. This is safe because evaluation makes only Python calls, which use no C stack."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, MAX_TREE_DEPTH * _FRAMES_PER_LEVEL))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
