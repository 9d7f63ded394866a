"""Lays out the frame of a call: one flat list with all that its formulas and its launches read.

In order, it has an item for each parameter, which is a value's bytes or a vector's `Given`; the items of each `Given`;
a handle and a length for each temporary; and the bytes of each value that the host computes for a launch. So one
`itemgetter` takes a launch's arguments from it, and another the key of its plan.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from sarekc.host.evaluation import Formula, Reader, prepare
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.target import DEFAULT_BLOCK
from sarekc.runtime.device import Device
from sarekc.runtime.values import decoding, encoder, number_class
from sarekc.runtime.vectors import GIVEN_ITEMS, HANDLE, LENGTH

Picker = Callable[[Sequence[Any]], Sequence[Any]]


def picker(places: Sequence[int]) -> Picker:
    """Like `itemgetter`, but the result is a sequence for any number of places."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


class FrameLayout:
    """The places in the frame of a pipeline.

    `vectors` has the place of the first item of each vector parameter, and `temporaries` that of each temporary.
    `computed` has a formula and an encoder for each computed value.
    """

    def __init__(self, pipeline: ir.Pipeline, device: Device) -> None:
        self._device = device
        self._parameters = {parameter: place for place, parameter in enumerate(pipeline.parameters)}
        self._size = len(pipeline.parameters)
        vectors = (each for each in pipeline.parameters if isinstance(each, ir.Memory))
        self.vectors = {vector: self._reserve(len(GIVEN_ITEMS)) for vector in vectors}
        self.temporaries = {each.memory: self._reserve(len((HANDLE, LENGTH))) for each in pipeline.temporaries}
        self.computed: list[tuple[Formula, Callable[[Any], bytes]]] = []

    def place_of(self, value: ir.Var) -> int:
        return self._parameters[value]

    def read(self, parameter: ir.Parameter) -> int | Formula:
        if isinstance(parameter, ir.Memory):
            return self._first_item(parameter) + LENGTH
        return decoding(self._parameters[parameter], parameter.type)

    def prepare(self, expr: ir.Expr, read: Reader) -> Formula:
        """Makes the formula of a pipeline's own expression. One that fusion took from a grid may read the warp size."""
        formula = prepare(expr, read)
        if any(isinstance(part, ir.Position) for part in walk.subexpressions(expr)):
            return lambda frame: formula([*frame, self._device.warp_size, DEFAULT_BLOCK, None])
        return formula

    def add_launch(self, launch: ir.Launch) -> Picker:
        """Returns a function that takes the `values` of the launch's `Dispatch` from the frame."""
        places = []
        for argument in launch.arguments:
            if isinstance(argument, ir.Memory):
                places += [self._first_item(argument) + HANDLE, self._first_item(argument) + LENGTH]
            elif isinstance(argument, ir.Read):
                places.append(self._parameters[argument.var])
            else:
                encode = encoder(number_class(argument.type), argument.type, argument.span.text)
                self.computed.append((self.prepare(argument, self.read), encode))
                places.append(self._reserve(1))
        return picker(places)

    def _first_item(self, vector: ir.Memory) -> int:
        return self.vectors[vector] if vector in self.vectors else self.temporaries[vector]

    def _reserve(self, items: int) -> int:
        self._size += items
        return self._size - items
