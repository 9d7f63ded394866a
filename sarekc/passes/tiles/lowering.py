"""Lowers the tiles of one kernel: chooses its block, plans, and writes code until that fits in shared memory."""

from collections.abc import Callable
from dataclasses import replace

from sarekc.analysis.shared_layout import SharedLayout, size_of
from sarekc.diagnostics.diagnostic import error
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.grids import default_grid
from sarekc.ir.layout import WORD_BYTES, layout_of
from sarekc.ir.operators import Place, Space
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import replace_statements
from sarekc.passes.tiles import TileDevice
from sarekc.passes.tiles.code import Code
from sarekc.passes.tiles.emitter import Emitter
from sarekc.passes.tiles.interior import with_interior_loops
from sarekc.passes.tiles.ordering import ordered
from sarekc.passes.tiles.plan import Plan, Uses, type_of
from sarekc.passes.tiles.prepare import prepared
from sarekc.passes.tiles.units import PATCH_SIDE, WARP_LANES, Threads
from sarekc.passes.tiles.workspace import Workspace

_ELEMENTS_FOR_A_THREAD = 16
_LARGE_TILE = 4096
_SUMS_FOR_A_THREAD = 32
_SUMS_FOR_TWO_BLOCKS = 64
_MOST_THREADS_WITH_PRODUCTS = 256
_SMALLEST_SHARE = 64


def portable(kernel: ir.Kernel, device: TileDevice) -> ir.Kernel:
    kernel = _with_block(kernel, device)
    plan = _plan(kernel, device)
    lowered, need = _emitted(kernel, plan, device)
    if need > device.most_shared_bytes and _has_units(plan):
        # Threads take thinner slices than matrix units do.
        lowered, need = _emitted(kernel, Plan(kernel, ()), device)
    if need > device.most_shared_bytes:
        message = (
            f"`{kernel.name}` needs {need} bytes of shared memory, even with its tiles in the thinnest slices,"
            f" and {device.title} allows {device.most_shared_bytes}"
        )
        raise error("limit", message, max(lowered.shared, key=size_of).span, "use smaller tiles or shared arrays")
    if device.stream is None or plan.arrangements:
        return lowered
    stream, written = device.stream, plan.uses.written

    def streamed(copy: ir.Copy) -> ir.Block:
        is_a_load = copy.is_tested and copy.source.space is Space.VECTOR
        return stream(copy) if is_a_load and copy.source not in written else (copy,)

    return replace_statements(lowered, None, (ir.Copy,), streamed)


def _with_block(kernel: ir.Kernel, device: TileDevice) -> ir.Kernel:
    """The kernel with its block and its barriers, and with its tiles still whole."""
    kernel = ordered(prepared(kernel))
    if not kernel.is_one_thread:
        return kernel
    uses = Uses(kernel)
    threads = _threads_for(uses, device)
    # With one product of this size, a vendor's compiler may or may not leave registers for a second block.
    is_borderline = len(uses.mads) == 1 and uses.largest() == threads * _SUMS_FOR_TWO_BLOCKS and not uses.keeps_rows
    fits_two = is_borderline and layout_of(type_of(uses.mads[0].result).element).size <= WORD_BYTES
    block = (threads, 1, 1)
    return replace(kernel, block=block, default_block=block, min_blocks=kernel.min_blocks or (2 if fits_two else None))


def _plan(kernel: ir.Kernel, device: TileDevice) -> Plan:
    return Plan(kernel, device.units if kernel.warp in (None, WARP_LANES) else ())


def _has_units(plan: Plan) -> bool:
    return not all(isinstance(each, Threads) for each in plan.arrangements.values())


def _threads_for(uses: Uses, device: TileDevice) -> int:
    if not uses.mads:
        # Without shuffles a reduction costs more for each thread, so each takes more of a large tile.
        largest = uses.largest()
        each = _ELEMENTS_FOR_A_THREAD * (1 if device.lanes or largest < _LARGE_TILE else 2)
        return min(max(largest // each, WARP_LANES), device.most_threads)
    most = min(_MOST_THREADS_WITH_PRODUCTS, device.most_threads)
    if uses.keeps_rows and device.units:
        rows = max(type_of(mad.result).rows for mad in uses.mads)
        most = min(most, max(rows // PATCH_SIDE, 4) * WARP_LANES)
    return min(max(uses.largest() // _SUMS_FOR_A_THREAD, WARP_LANES), most)


def _emitted(kernel: ir.Kernel, plan: Plan, device: TileDevice) -> tuple[ir.Kernel, int]:
    """The code and its bytes of shared memory. Each use is given a smaller share until all fit, or none can shrink."""
    share = device.shared_bytes
    while True:
        space = Workspace(kernel, device.lanes, share, device.needs_overlap, device.is_serial)
        lowered = Emitter(plan, space).kernel(kernel)
        need = SharedLayout(lowered).size
        if need <= device.shared_bytes or share <= _SMALLEST_SHARE:
            warps = [each.warp for each in plan.arrangements.values() if each.warp]
            return replace(lowered, warp=warps[0]) if warps else lowered, need
        share = min(share, need) * 3 // 4


def streamed_entry(
    kernel: ir.Kernel, device: TileDevice, name: Callable[[], str], limits: ir.Shape, needs_units: bool = False
) -> tuple[ir.FastEntry, ...]:
    """A fast entry on the kernel's own grid, if it has a loop of products; or, if it `needs_units`, any use for them.

    `limits` are the most blocks along each axis. A longer grid is left to the folded entry. An entry that
    cannot fit in shared memory is left out.
    """
    general = _with_block(kernel, device)
    versioned = with_interior_loops(general)
    plan = _plan(versioned, device)
    if not (_has_units(plan) if needs_units else versioned is not general):
        return ()
    lowered, need = _emitted(versioned, plan, device)
    if need > device.most_shared_bytes:
        return ()
    summary = "products on matrix units" if needs_units else "loops of products with no tests in interior blocks"
    code, grid = Code(kernel.span), default_grid(kernel) or ()
    conditions = [
        code.op(build.position(Place.GRID_DIM, axis, code.span), "<=", most)
        for axis, most in enumerate(limits[: len(grid)])
        if most < Scalar.INT32.highest
    ]
    entry = replace(lowered, name=name(), grid=grid, requires=(), family=None)
    return (ir.FastEntry(kernel.name, entry, tuple(conditions), summary),)
