"""Says how a tile lies in shared memory, which is how the copy engine puts it there and how `wgmma` reads it.

The tile is cut into *panels* at most 128 bytes wide, which follow one another. Within a panel the rows do. The pieces
of 16 bytes in each row are then *swizzled*: their order depends on the row, which spreads a column over the banks.
"""

from typing import NamedTuple

from sarekc.ir import nodes as ir
from sarekc.passes.tiles.code import Code

PIECE_BYTES = 16
LINE_BYTES = 128
PATTERN_BYTES = 1024
"""The swizzle is a function of the address, and repeats after this."""

_TALLEST_BOX = 256


class Panels(NamedTuple):
    """A tile whose elements have `size` bytes."""

    rows: int
    cols: int
    size: int = 2

    def __str__(self) -> str:
        return f"{self.rows}x{self.cols}x{self.size}"

    @property
    def elements(self) -> int:
        return self.rows * self.cols

    @property
    def bytes(self) -> int:
        return self.elements * self.size

    @property
    def swizzle(self) -> int:
        """The bytes in a row of a panel."""
        return min(self.cols * self.size, LINE_BYTES)

    @property
    def width(self) -> int:
        """The columns in a panel."""
        return self.swizzle // self.size

    def box_rows(self, copiers: int) -> int:
        """The rows of a panel that one bulk copy moves, if so many blocks are each to make as many copies."""
        return min(self.rows, _TALLEST_BOX, self.elements // self.width // copiers)

    def position(self, code: Code, row: ir.Expr, col: ir.Expr) -> ir.Expr:
        panel = code.times(self.rows * self.width, code.op(col, "/", self.width))
        plain = code.let("at", code.add(panel, code.times(self.width, row), code.op(col, "mod", self.width)))
        line = code.op(code.op(plain, "/", LINE_BYTES // self.size), "mod", self.swizzle // PIECE_BYTES)
        return code.op(plain, "lxor", code.times(PIECE_BYTES // self.size, line))


class Operand(NamedTuple):
    """A factor in shared memory. If it `is_along_depth`, its columns there are the depth of the product."""

    panels: Panels
    is_along_depth: bool

    def __str__(self) -> str:
        return f"{self.panels.rows}x{self.panels.cols}{'k' if self.is_along_depth else ''}"

    @property
    def side_step(self) -> int:
        """The elements from one row of A to the next, taken over a whole panel if the rows lie across the panels."""
        return self.panels.width if self.is_along_depth else self.panels.rows
