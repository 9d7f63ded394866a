"""Multiplies tiles with `mma.sync`, the tensor cores' instruction from sm_80 on.

PTX says which lane holds which element of its operands, so the sums are ordinary registers with a known layout. A row
is reduced or masked where it lies, and a tile that is computed from the sums is already laid out as the next A.
"""

from sarekc.ir import nodes as ir
from sarekc.ir.operators import Scope
from sarekc.ir.types import Scalar
from sarekc.passes.tiles.code import Index
from sarekc.passes.tiles.layouts import COL, LANE_BITS, ROW, Bit, Layout, bits_of, padded
from sarekc.passes.tiles.units import (
    PATCH_SIDE,
    InRegisters,
    Multiplier,
    Product,
    Slab,
    Staged,
    squares_along,
    warp_corner,
    warp_patches,
)
from sarekc.passes.tiles.workspace import Held, Workspace

SQUARE = Layout(
    (Bit(COL, 1), Bit(ROW, 8), Bit(COL, 8)), (Bit(COL, 2), Bit(COL, 4), Bit(ROW, 1), Bit(ROW, 2), Bit(ROW, 4))
)
"""16 by 16 elements in a warp: the A of one instruction, or the sums of two."""

_WORDS_IN_A_SQUARE = 4
_LINE_BYTES = 16
_MOST_FACTOR_ELEMENTS = 128


def warp_unit(product: Product) -> Multiplier | None:
    patches = warp_patches(product)
    if patches is None or product.factor not in (Scalar.FLOAT16, Scalar.BFLOAT16):
        return None
    squares, warps = patches
    threads = padded((*SQUARE.threads, *warps), product.threads)
    down = [bit for bit in squares if bit.axis == ROW]
    factor = Layout((*SQUARE.registers, *bits_of(COL, product.depth, PATCH_SIDE), *down), threads)
    can_hold_a = all(bit.axis == ROW for bit in warps) and factor.count <= _MOST_FACTOR_ELEMENTS
    return _WarpUnit(product, Layout((*SQUARE.registers, *squares), threads), factor if can_hold_a else None)


class _WarpUnit(InRegisters):
    shallowest, deepest = PATCH_SIDE, 64
    copies_asynchronously = True

    def slab(self, side: int, depth: int, is_along_depth: bool) -> Slab:
        """The padding puts the eight lines that `ldmatrix` reads at once in different banks."""
        return Slab(self.product.factor, side, depth, is_along_depth, _LINE_BYTES * 8 // self.product.factor.bits)

    def step(self, space: Workspace, sums: Held, a: Staged | Held, b: Staged, first: ir.Expr) -> None:
        down, across = squares_along(self.layout, ROW), squares_along(self.layout, COL)
        factor = self.product.factor
        a, b = self._for_lane(space, a, ROW) if isinstance(a, Staged) else a, self._for_lane(space, b, COL)
        with space.loop("step", b.slab.depth // PATCH_SIDE) as step:
            a_words = space.array("a_words", Scalar.UINT32, down * _WORDS_IN_A_SQUARE)
            with space.loop("i", down) as i:
                words = (a_words, space.times(_WORDS_IN_A_SQUARE, i))
                if isinstance(a, Staged):
                    self._load(space, words, a, i, step)
                else:
                    square = space.padded_index(
                        i, step, self.product.depth // PATCH_SIDE, space.op(first, "/", PATCH_SIDE)
                    )
                    self._call(
                        space, "pack_square", f"pack_{factor}", words, (a.array, space.times(SQUARE.count, square))
                    )
            b_words = space.array("b_words", Scalar.UINT32, across * _WORDS_IN_A_SQUARE)
            with space.loop("j", across) as j:
                self._load(space, (b_words, space.times(_WORDS_IN_A_SQUARE, j)), b, j, step)
            self.consume(space, sums, a_words, b_words)

    def nothing(self, space: Workspace) -> list[tuple[ir.Const, int]]:
        zero = ir.Const(0, Scalar.UINT32, space.span)
        return [(zero, _WORDS_IN_A_SQUARE * squares_along(self.layout, axis)) for axis in (ROW, COL)]

    def accumulate(self, space: Workspace, sums: Held, a: ir.Memory, b: ir.Memory) -> None:
        down, across = squares_along(self.layout, ROW), squares_along(self.layout, COL)
        with space.loop("j", across) as j, space.loop("i", down) as i:
            square = (sums.array, space.times(SQUARE.count, space.padded_index(i, j, across)))
            operands = ((words, space.times(_WORDS_IN_A_SQUARE, at)) for words, at in ((a, i), (b, j)))
            self._call(space, "multiply_squares", f"multiply_{self.product.factor}", square, *operands)

    def _for_lane(self, space: Workspace, staged: Staged, axis: int) -> Staged:
        """Each eight lanes name the lines of one quarter of a square. A's quarters go down first, and B's go deep."""
        line, quarters = [1, 2, 4], ([8, 0], [0, 8])
        outer, deep = quarters if axis == ROW else quarters[::-1]
        outer = (line if staged.slab.is_along_depth else [0] * len(line)) + outer
        deep = ([0] * len(line) if staged.slab.is_along_depth else line) + deep
        assert len(outer) == LANE_BITS
        corner = space.add(warp_corner(space, self.layout, axis), space.from_thread("lane_line", outer))
        return staged.moved(space, f"{'ab'[axis]}_at", corner, space.from_thread("lane_depth", deep))

    def _load(
        self, space: Workspace, words: tuple[ir.Memory, Index], staged: Staged, square: ir.Expr, step: ir.Expr
    ) -> None:
        at = staged.at(space, space.times(PATCH_SIDE, square), space.times(PATCH_SIDE, step))
        is_turned = not staged.slab.is_along_depth
        name = f"load_{self.product.factor}_square{'_transposed' * is_turned}"
        self._call(space, "load_square", name, words, (staged.array, at), transposed=is_turned)

    def _call(self, space: Workspace, macro: str, name: str, *places: tuple[ir.Memory, Index], **more: object) -> None:
        """The instruction writes its first place."""
        memories, indices = tuple([memory for memory, _ in places]), tuple([space.index(at) for _, at in places])
        settings = (("element", self.product.factor), *more.items())
        space.emit(
            ir.Instruction(
                None, "warp_units", macro, name, settings, memories, indices, (), space.span,
                writes=memories[:1], synchronises=Scope.WARP, alignment=_LINE_BYTES,
            )
        )  # fmt: skip
