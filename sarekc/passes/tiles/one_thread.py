"""Multiplies tiles that one thread holds whole, in the shape that a C compiler turns into vector instructions."""

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import BinaryOp
from sarekc.passes.tiles.layouts import COL, ROW, Layout, bits_of
from sarekc.passes.tiles.units import Multiplier, Product, Slab, Staged
from sarekc.passes.tiles.workspace import Held, Workspace

# A patch takes eight 256-bit registers, which leaves AVX2's other eight for the factors.
_PATCH_ROWS = 4
_PATCH_ROW_BYTES = 64


def patch_unit(product: Product) -> Multiplier | None:
    return _Patches(product) if product.threads == 1 else None


class _Patches(Multiplier):
    """The sums are in rows. A small patch of them at a time stays in registers for the whole depth of a slice."""

    shallowest, deepest = 1, 64
    needs_padding = False

    def __init__(self, product: Product) -> None:
        super().__init__(product, Layout((*bits_of(COL, product.cols), *bits_of(ROW, product.rows)), ()))

    def slab(self, side: int, depth: int, is_along_depth: bool) -> Slab:
        return Slab(self.product.sum, side, depth, False, 0)

    def step(self, space: Workspace, sums: Held, a: Staged | Held, b: Staged, first: ir.Expr) -> None:
        assert isinstance(a, Staged)
        rows, cols, type_ = self.product.rows, self.product.cols, self.product.sum
        height, width = min(rows, _PATCH_ROWS), min(cols, _PATCH_ROW_BYTES // layout_of(type_).size)
        with (
            space.loop("across", cols // width, is_unrolled=False) as across,
            space.loop("down", rows // height, is_unrolled=False) as down,
        ):
            top, left = space.let("top", space.times(height, down)), space.let("left", space.times(width, across))
            patch = space.array("patch", type_, height * width)

            def places(i: ir.Expr, j: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
                return space.padded_index(i, j, width), space.padded_index(space.add(top, i), space.add(left, j), cols)

            with space.loop("i", height) as i, space.loop("j", width) as j:
                own, outer = places(i, j)
                space.store(patch, own, space.load(sums.array, outer))
            with (
                space.loop("step", b.slab.depth, is_unrolled=False) as depth,
                space.loop("i", height) as i,
                space.loop("j", width) as j,
            ):
                factors = (
                    space.load(a.array, a.at(space, space.add(top, i), depth)),
                    space.load(b.array, b.at(space, space.add(left, j), depth)),
                )
                term, own = build.binary(BinaryOp.MULTIPLY, *factors, space.span, plain=True), places(i, j)[0]
                space.store(patch, own, build.binary(BinaryOp.ADD, space.load(patch, own), term, space.span))
            with space.loop("i", height) as i, space.loop("j", width) as j:
                own, outer = places(i, j)
                space.store(sums.array, outer, space.load(patch, own))
