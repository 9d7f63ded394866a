"""Multiplies tiles that one thread holds whole, in the shape that a C compiler turns into vector instructions."""

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.passes.tiles.layouts import COL, ROW, Layout, bits_of
from sarekc.passes.tiles.units import Multiplier, Product, Slab, Staged
from sarekc.passes.tiles.workspace import Held, Workspace

# Each load of a sum or of B then serves four products.
_PATCH = 4


def patch_unit(product: Product) -> Multiplier | None:
    return _Patches(product) if product.threads == 1 else None


class _Patches(Multiplier):
    """The sums are in rows. A small patch of A stays in registers while the innermost loop runs along those rows."""

    shallowest, deepest = 1, 64
    needs_padding = False

    def __init__(self, product: Product) -> None:
        super().__init__(product, Layout((*bits_of(COL, product.cols), *bits_of(ROW, product.rows)), ()))

    def slab(self, side: int, depth: int, is_along_depth: bool) -> Slab:
        return Slab(self.product.sum, side, depth, False, 0)

    def slab_for_a(self, side: int, depth: int, is_along_depth: bool) -> Slab:
        return Slab(self.product.sum, side, depth, is_along_depth, 0)

    def step(self, space: Workspace, sums: Held, a: Staged | Held, b: Staged, first: ir.Expr) -> None:
        assert isinstance(a, Staged)
        rows, cols, span = self.product.rows, self.product.cols, space.span
        height, depth = min(rows, _PATCH), min(b.slab.depth, _PATCH)
        with (
            space.loop("down", rows // height, is_unrolled=False) as down,
            space.loop("along", b.slab.depth // depth, is_unrolled=False) as along,
        ):
            row, start = space.let("row", space.times(height, down)), space.let("start", space.times(depth, along))
            patch = space.array("patch", self.product.sum, height * depth)
            with space.loop("i", height) as i, space.loop("k", depth) as k:
                factor = space.load(a.array, a.at(space, space.add(row, i), space.add(start, k)))
                space.store(patch, space.padded_index(i, k, depth), factor)
            with space.loop("j", cols, is_unrolled=False) as j, space.loop("i", height) as i:
                place = space.padded_index(space.add(row, i), j, cols)
                total = space.variable("total", space.load(sums.array, place))
                with space.loop("k", depth) as k:
                    factors = (
                        space.load(patch, space.padded_index(i, k, depth)),
                        space.load(b.array, b.at(space, j, space.add(start, k))),
                    )
                    term = build.binary(BinaryOp.MULTIPLY, *factors, span, plain=True)
                    space.assign(total, build.binary(BinaryOp.ADD, space.read(total), term, span))
                space.store(sums.array, place, space.read(total))
