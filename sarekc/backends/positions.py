"""Where a thread is. Targets give this unsigned, so every read is cast to int32."""

import math

from sarekc.backends.output import Feature
from sarekc.backends.printer.precedence import Code, call, infix, verbatim
from sarekc.backends.printer.routine import KernelFrame
from sarekc.backends.printer.scalars import Scalars
from sarekc.ir.operators import WARP_PLACES, Place
from sarekc.ir.types import Scalar

# The positions in the block's own shape, which templates/vulkan/definitions.jinja defines.
_UNFLATTENED = {Place.THREAD: "sarek_thread_idx()", Place.BLOCK_DIM: "sarek_block_dim"}


class Positions:
    def __init__(self, scalars: Scalars, frame: KernelFrame) -> None:
        self._scalars = scalars
        self._frame = frame
        self._spellings = scalars.dialect.places
        self._declared: dict[Place, Code] = {}

    def read(self, place: Place, axis: int = 0) -> Code:
        if place in WARP_PLACES:
            self._scalars.unit.features.add(Feature.WARPS)
            if place is Place.WARP_SIZE and self._frame.warp_size:
                return Code(str(self._frame.warp_size))
            if place not in self._declared:
                self._declared[place] = self._warp_place(place)
            return Code(place.value)
        return self._signed(self._unsigned(place, axis))

    def declarations(self) -> list[tuple[str, str]]:
        """The name and value of each warp position that was read, to be declared at the top of the kernel."""
        return [(place.value, code.assigned) for place, code in self._declared.items()]

    def _signed(self, code: Code) -> Code:
        return code if code.text.isdigit() else self._scalars.recast(code, Scalar.INT32)

    def _builtin(self, place: Place, axis: int) -> Code:
        self._frame.places.add(place)
        return verbatim(self._spellings[place].format(letter="xyz"[axis], number=axis))

    def _unsigned(self, place: Place, axis: int) -> Code:
        block, is_flattened = self._frame.kernel.block, self._frame.is_flattened
        if block and place is Place.BLOCK_DIM:
            return Code(str(block[axis]))
        if block and is_flattened and place is Place.THREAD:
            index, below = self._builtin(place, 0), math.prod(block[:axis])
            index = index if below == 1 else infix(index, "/", Code(str(below)))
            return index if math.prod(block[axis + 1 :]) == 1 else infix(index, "%", Code(str(block[axis])))
        if self._frame.may_be_flattened and place in _UNFLATTENED:
            self._frame.places.add(place)
            return verbatim(f"{_UNFLATTENED[place]}.{'xyz'[axis]}")
        if place is Place.GLOBAL and (is_flattened or self._frame.may_be_flattened or place not in self._spellings):
            start = infix(self._unsigned(Place.BLOCK, axis), "*", self._unsigned(Place.BLOCK_DIM, axis))
            return infix(start, "+", self._unsigned(Place.THREAD, axis))
        if place is Place.GLOBAL_SIZE and place not in self._spellings:
            return infix(self._unsigned(Place.GRID_DIM, axis), "*", self._unsigned(Place.BLOCK_DIM, axis))
        return self._builtin(place, axis)

    def _linear_thread(self) -> Code:
        if self._frame.may_be_flattened:
            return Code("gl_LocalInvocationIndex")
        block = self._frame.kernel.block
        axes = [axis for axis in (2, 1) if not block or (block[axis] > 1 and not self._frame.is_flattened)]
        index = None
        for axis in (*axes, 0):
            own = self._builtin(Place.THREAD, axis)
            index = own if index is None else infix(infix(index, "*", self._unsigned(Place.BLOCK_DIM, axis)), "+", own)
        assert index is not None
        return index

    def _warp_place(self, place: Place) -> Code:
        if place in self._spellings:
            return self._signed(self._builtin(place, 0))
        if place is Place.WARP_SIZE:
            return call(self._scalars.support("warps", "warp_size", "warp_size"))
        width = self.read(Place.WARP_SIZE)
        if place is Place.WARP:
            return self._signed(infix(self._linear_thread(), "/", width))
        mask = Code(str(self._frame.warp_size - 1)) if self._frame.warp_size else infix(width, "-", Code("1"))
        return self._signed(infix(self._linear_thread(), "&", mask))
