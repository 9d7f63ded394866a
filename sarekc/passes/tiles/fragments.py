"""Multiplies on matrix units whose fragments are opaque: Vulkan's cooperative matrices, and Metal's simdgroup matrices.

Which lane holds which element is not known, so the fragments only collect products, from zero. At the end each warp
stores them to shared memory, and its lanes add them to the sums. Where a loop does nothing else with the sums, that
happens once, after the loop.
"""

from sarekc.ir import nodes as ir
from sarekc.ir.operators import Scope
from sarekc.ir.types import Fragment, Scalar
from sarekc.passes.tiles.layouts import COL, LANE_BITS, ROW, Bit, Layout, log2, padded
from sarekc.passes.tiles.transfers import widest_run
from sarekc.passes.tiles.units import (
    PATCH_SIDE,
    WARP_LANES,
    Multiplier,
    Product,
    Slab,
    Staged,
    squares_along,
    warp_corner,
    warp_patches,
)
from sarekc.passes.tiles.workspace import Held, Workspace

_SUMS = Fragment("acc", Scalar.FLOAT32)
_SQUARE = Layout(
    (Bit(COL, 1), Bit(COL, 2), Bit(ROW, 8)), (Bit(COL, 4), Bit(COL, 8), Bit(ROW, 1), Bit(ROW, 2), Bit(ROW, 4))
)


def fragment_unit(product: Product) -> Multiplier | None:
    patches = warp_patches(product)
    if patches is None or product.factor not in (Scalar.FLOAT16, Scalar.BFLOAT16):
        return None
    squares, warps = patches
    threads = padded((*_SQUARE.threads, *warps), product.threads)
    return _Fragments(product, Layout((*_SQUARE.registers, *squares), threads))


class _Fragments(Multiplier):
    shallowest, deepest = PATCH_SIDE, 32
    warp = WARP_LANES
    _products: ir.Memory

    def slab(self, side: int, depth: int, is_along_depth: bool) -> Slab:
        return Slab(self.product.factor, side, depth, is_along_depth, widest_run(self.product.factor))

    def begin(self, space: Workspace, is_long: bool) -> None:
        count = self.layout.count // _SQUARE.count
        self._products = space.array("products", _SUMS, count)
        with space.loop("e", count) as number:
            space.store(self._products, number, ir.Zero(_SUMS, space.span))

    def step(self, space: Workspace, sums: Held, a: Staged | Held, b: Staged, first: ir.Expr) -> None:
        assert isinstance(a, Staged)
        a = a.moved(space, "a_at", warp_corner(space, self.layout, ROW))
        b = b.moved(space, "b_at", warp_corner(space, self.layout, COL))
        down, across = squares_along(self.layout, ROW), squares_along(self.layout, COL)
        a_type = Fragment("a", self.product.factor, not a.slab.is_along_depth)
        b_type = Fragment("b", self.product.factor, b.slab.is_along_depth)
        with space.loop("step", b.slab.depth // PATCH_SIDE) as step:

            def square(name: str, type_: Fragment, staged: Staged, number: ir.Expr) -> ir.Expr:
                var = ir.Var(name, type_, space.span)
                at = staged.at(space, space.times(PATCH_SIDE, number), space.times(PATCH_SIDE, step))
                pitch = space.index(staged.slab.pitch)
                space.emit(ir.MmaLoad(var, staged.array, at, pitch, type_.transposed, space.span))
                return space.read(var)

            row = space.array("b_row", b_type, across)
            with space.loop("j", across) as j:
                space.store(row, j, square("b_square", b_type, b, j))
            with space.loop("i", down) as i:
                left = square("a_square", a_type, a, i)
                with space.loop("j", across) as j:
                    at, total = space.padded_index(i, j, across), ir.Var("total", _SUMS, space.span)
                    space.emit(ir.MmaMad(total, left, space.load(row, j), space.load(self._products, at), space.span))
                    space.store(self._products, at, space.read(total))

    def end(self, space: Workspace, sums: Held) -> None:
        cells, run = PATCH_SIDE * PATCH_SIDE, _SQUARE.run
        # Warps past the last power of two hold copies, but each needs a square of its own to store to.
        warps = space.block_size // WARP_LANES
        own = space.from_thread("square", [0] * LANE_BITS + [cells << power for power in range(log2(2 * warps - 1))])
        with space.scratch("squares", Scalar.FLOAT32, warps * cells) as squares:
            with space.loop("e", self.layout.count // _SQUARE.count) as number:
                fragment = space.load(self._products, number)
                space.emit(ir.MmaStore(squares, own, space.index(PATCH_SIDE), False, fragment, space.span))
                space.barrier(Scope.WARP)
                runs = _SQUARE.runs(run)
                with space.loop("r", runs.count) as part:
                    found = space.array("found", Scalar.FLOAT32, run)
                    space.copy(squares, space.padded_index(*space.place(runs, part), PATCH_SIDE, own), found, 0, run)
                    with space.loop("j", run) as j:
                        at = space.add(space.times(_SQUARE.count, number), space.times(run, part), j)
                        space.store(sums.array, at, space.op(space.load(sums.array, at), "+", space.load(found, j)))
                space.barrier(Scope.WARP)
            space.barrier()
