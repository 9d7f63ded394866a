"""The uniformity of thread positions, and of the expressions over them that pick whole warps."""

from sarekc.analysis.affine import AffineAnalysis
from sarekc.analysis.polynomial import Polynomial
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RIGHT_SHIFTS, WIDEST_WARP, BinaryOp, Place, Uniformity


class PositionUniformity:
    """The uniformity of positions in one kernel. Each answer holds for every block and warp size that it allows."""

    def __init__(self, kernel: ir.Kernel, affine: AffineAnalysis) -> None:
        self._block = kernel.block
        self._affine = affine
        self._warp_size = affine.position_term(Place.WARP_SIZE, 0)
        self._widest_warp = _widest_warp(kernel)

    def level(self, position: ir.Position) -> Uniformity:
        if position.place is Place.WARP:
            return Uniformity.WARP
        if position.place is Place.LANE:
            return Uniformity.VARYING
        if position.place is not Place.THREAD and position.place is not Place.GLOBAL:
            return Uniformity.BLOCK
        block = self._block
        if block is not None and block[position.axis] == 1:
            return Uniformity.BLOCK
        stride = 1 if block is None else (1, block[0], block[0] * block[1])[position.axis]
        return Uniformity.WARP if stride > 1 and stride % self._widest_warp == 0 else Uniformity.VARYING

    def is_same_in_warp(self, expr: ir.Expr) -> bool:
        """Whether it divides a thread's number by whole warps or compares it with them, as `thread_idx_x < 64` may."""
        expr = self._affine.definitions.resolve(expr)
        if not isinstance(expr, ir.Binary):
            return False
        left, right = expr.left, expr.right
        if expr.op is BinaryOp.GREATER or expr.op is BinaryOp.LESS_EQUAL:
            left, right = right, left
        elif expr.op not in (BinaryOp.LESS, BinaryOp.GREATER_EQUAL, BinaryOp.DIVIDE, *RIGHT_SHIFTS):
            return False
        if (step := self._affine.positional(right)) is None:
            return False
        if expr.op in RIGHT_SHIFTS:
            if not (count := step.constant):
                return False
            step = Polynomial.of_constant(1 << count % expr.type.bits)
        if not self._is_whole_warps(step):
            return False
        number = self._affine.positional(left)
        return number is not None and self._counts_lanes(number)

    def _counts_lanes(self, number: Polynomial) -> bool:
        """Whether it is `lane_id` plus whole warps, or stays within one such run of numbers."""
        position, block = self._affine.position, self._block
        x, y, z = (position(Place.THREAD, axis) for axis in range(3))
        starts = [x + position(Place.BLOCK_DIM, 0) * (y + position(Place.BLOCK_DIM, 1) * z), position(Place.LANE, 0)]
        # Only a fixed shape proves that rows are whole warps. Any other kernel may get rows that end inside a warp.
        if block is not None and block[0] % self._widest_warp == 0:
            starts.append(x)
        if any(self._is_whole_warps(number - start) for start in starts):
            return True
        # A row whose length is a power of two is either whole warps or a part of one.
        return number == x and block is not None and block[0].bit_count() == 1

    def _is_whole_warps(self, number: Polynomial) -> bool:
        """Whether a polynomial over positions is a multiple of the warp size, not negative, and warp-uniform."""
        _, remainder = number.divided_by(self._warp_size)
        positions = map(self._affine.source, number.terms)
        return (
            remainder.divisor % self._widest_warp == 0
            and all(coefficient > 0 for coefficient in number.coefficients.values())
            and all(isinstance(each, ir.Position) and self.level(each) is not Uniformity.VARYING for each in positions)
        )


def _widest_warp(kernel: ir.Kernel) -> int:
    """A multiple of every warp size that the kernel can run with, given that a block is whole warps."""
    if kernel.warp is not None:
        return kernel.warp
    if kernel.block is None:
        return WIDEST_WARP
    threads = kernel.block[0] * kernel.block[1] * kernel.block[2]
    return min(threads & -threads, WIDEST_WARP)
