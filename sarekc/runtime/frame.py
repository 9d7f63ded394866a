"""Writes the start of a planner, which checks a call's arguments and keeps them in variables: the call's frame."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from sarekc.host.abi import sizes_of
from sarekc.host.evaluation import Input, Script
from sarekc.host.interface import pipeline_formulas
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES, layout_of
from sarekc.ir.operators import Place, Quantity
from sarekc.ir.target import DEFAULT_BLOCK
from sarekc.runtime.device import Device
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.sharing import SharedParts
from sarekc.runtime.values import RANGE_ERRORS, decoding, encode, encoder, number_class
from sarekc.runtime.vectors import (
    END,
    GIVEN_ITEMS,
    HANDLE,
    MISALIGNMENT,
    SIZES,
    SPACE,
    START,
    STREAM_OF,
    Given,
    VectorParameter,
)

_MOST_REMEMBERED = 1024


class _Checks:
    """The checks of a routine's arguments.

    For the classes of a call's arguments, `known` has the function that checks each and gives its bytes or its `Given`.
    Threads share it without a lock: an item never changes, and one that is lost is only made again.
    """

    def __init__(self, parameters: Sequence[ir.Parameter], vectors: Mapping[ir.Memory, VectorParameter]) -> None:
        self._parameters, self._vectors = parameters, vectors
        self.known: dict[tuple[type, ...], list[Callable[[Any], Any]]] = {}
        is_written = {
            place: vectors[each].is_written for place, each in enumerate(parameters) if isinstance(each, ir.Memory)
        }
        self._exclusive = [
            (written, other)
            for written in is_written
            for other in is_written
            if is_written[written] and (other > written or not is_written[other])
        ]

    def add(self, arguments: Sequence[Any]) -> list[Callable[[Any], Any]]:
        if len(self.known) >= _MOST_REMEMBERED:
            self.known.clear()
        self.known[tuple(map(type, arguments))] = checks = [
            encoder(type(value), parameter.type, parameter.name)
            if isinstance(parameter, ir.Var)
            else self._vectors[parameter].acceptor(value)
            for parameter, value in zip(self._parameters, arguments, strict=True)
        ]
        return checks

    def explain_range(self, arguments: Sequence[Any]) -> None:
        """An encoder that only packs does not know its parameter's name, so `encode` words the error."""
        for parameter, value in zip(self._parameters, arguments, strict=True):
            if isinstance(parameter, ir.Var):
                encode(value, parameter.type, parameter.name)

    def refuse_overlaps(self, checked: Sequence[Any]) -> None:
        """This stays a loop, since the number of pairs grows with the square of the number of vectors."""
        for written, other in self._exclusive:
            a, b = checked[written], checked[other]
            if a[START] < b[END] and b[START] < a[END] and a[SPACE] is b[SPACE]:
                self._refuse_overlap(written, other, a, b)

    def _refuse_overlap(self, written: int, other: int, a: Given, b: Given) -> None:
        if a[START] == a[END] or b[START] == b[END]:
            return
        name, other_name = self._parameters[written].name, self._parameters[other].name
        if isinstance(a[SIZES], int) and isinstance(b[SIZES], int):
            problem = f"it must not overlap `{other_name}`; to work in place, use one parameter"
        else:
            problem = (
                f"its span, from its first element to its last, must not overlap that of `{other_name}`; "
                "to work on two parts of one array, pass it once and take views inside the kernel"
            )
        raise LaunchError(f"`{name}` is written, so {problem}")


class _Placed(NamedTuple):
    """The texts that give a vector or a tensor to a launch. `sizes` are those of a `Dispatch`."""

    handle: str
    misalignment: str
    sizes: Sequence[str]


class Frame:
    """Names the variables of a planner, and adds the statements that set them."""

    def __init__(
        self,
        script: Script,
        pipeline: ir.Pipeline,
        vectors: Mapping[ir.Memory, VectorParameter],
        device: Device,
    ) -> None:
        self._script, self._parameters, self._vectors, self._device = script, pipeline.parameters, vectors, device
        self._checked = {parameter: script.variable("checked") for parameter in pipeline.parameters}
        self._items = {vector: [script.variable("item") for _ in GIVEN_ITEMS] for vector in vectors}
        self._placed: dict[ir.Memory, _Placed] = {}
        for vector, items in self._items.items():
            sizes = [script.variable("size") for _ in sizes_of(vector, is_buffer=True)]
            items[SIZES] = f"({', '.join(sizes)})"
            self._placed[vector] = _Placed(items[HANDLE], items[MISALIGNMENT], sizes)
        self._values: dict[ir.Var, str] = {}
        self._shared = SharedParts(pipeline_formulas(pipeline), device.traps_nan)

    def add_checks(self) -> None:
        """Sets `checked`, which lists each argument's bytes or `Given`."""
        script, checks = self._script, _Checks(self._parameters, self._vectors)
        places = range(len(self._parameters))
        classes = "".join(f"type(argument{place}), " for place in places)
        script.add(f"""
            [{", ".join(f"argument{place}" for place in places)}] = arguments
            checks = {script.call(checks.known.get, f"({classes})")} or {script.call(checks.add, "arguments")}
        """)
        for place, parameter in enumerate(self._parameters):
            checking = f"{self._checked[parameter]} = checks[{place}](argument{place})"
            if isinstance(parameter, ir.Memory):
                script.add(f"{', '.join(self._items[parameter])} = {checking}")
                continue
            script.add(f"""
                try:
                    {checking}
                except {script.name(RANGE_ERRORS)}:
                    {script.call(checks.explain_range, "arguments")}
                    raise
            """)
        script.add(f"""
            checked = [{", ".join(self._checked[parameter] for parameter in self._parameters)}]
            {script.call(checks.refuse_overlaps, "checked")}
        """)

    def add_stream(self) -> None:
        """Sets `stream`, and `is_resident`, which says that every vector is a GPU library's."""
        sources = [self._items[vector][STREAM_OF] for vector in self._vectors] or ["None"]
        ordinal = self._script.name(self._device.cuda_ordinal)
        self._script.add(f"""
            library = {sources[0]}
            if library and library is {" is ".join(sources)}:
                stream, is_resident = library({ordinal}), True
            else:
                libraries = [{", ".join(sources)}]
                stream, is_resident = {self._script.call(_common_stream, "libraries", ordinal)}, all(libraries)
        """)

    def add_temporary(self, temporary: ir.Memory, length: str) -> None:
        """It has no memory yet, so it stands in for its own handle. That memory will suit every entry."""
        self._placed[temporary] = _Placed(self._script.name(temporary), "0", [length])

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Encloses the code of a branch or a round, whose variables are not there for the code after it."""
        known = len(self._values)
        with self._shared.scope():
            yield
        while len(self._values) > known:
            self._values.popitem()

    def add_counter(self, counter: ir.Var) -> str:
        """Returns the variable in which a round must have its counter."""
        self._values[counter] = self._script.variable("counter")
        return self._values[counter]

    def add_argument(self, argument: ir.Memory | ir.View | ir.Expr) -> ir.Parameter:
        """Returns what holds an argument of a launch: a parameter, a temporary, or a new variable that is computed."""
        if isinstance(argument, ir.View):
            return self._add_view(argument)
        if isinstance(argument, ir.Memory):
            return argument
        if isinstance(argument, ir.Read) and argument.var in self._checked:
            return argument.var
        script, var = self._script, self._add_value(self._shared.shortened(argument, self._add_value))
        self._checked[var] = script.variable("computed")
        to_bytes = encoder(number_class(var.type), var.type, argument.span.text)
        script.add(f"{self._checked[var]} = {script.call(to_bytes, self._values[var])}")
        return var

    def _add_view(self, view: ir.View) -> ir.Memory:
        """Python's integers do not overflow, so a view may start anywhere in a tensor.

        An empty view has no first element, so neither its offset nor its alignment can be wrong.
        """
        script, source, whole = self._script, view.memory, self._placed[view.memory]
        sizes = [self.add_formula(each) for each in (*view.dimensions, *view.strides)]
        steps = [*whole.sizes[source.rank : -1], "1"]
        terms = [f"{self.add_formula(at)} * {step}" for at, step in zip(view.start, steps, strict=True)]
        skipped, offset, misalignment = map(script.variable, ("skipped", "offset", "misalignment"))
        first, refusal = whole.sizes[-1] if source.rank > 1 else 0, partial(_offset_refusal, source.name, self._device)
        script.add(f"""
            {offset} = {misalignment} = 0
            if {" and ".join(sizes[: len(view.dimensions)])}:
                {skipped} = {" + ".join(terms)}
                {misalignment} = {whole.misalignment} + {layout_of(source.element).size} * {skipped}
                if ({offset} := {first} + {skipped}) > {self._device.limits.tensor_offset}:
                    raise {script.call(refusal, offset)}
        """)
        holder = ir.Memory(source.name, source.space, source.element, source.span, rank=len(view.dimensions))
        self._placed[holder] = _Placed(whole.handle, misalignment, [*sizes, offset])
        return holder

    def add_formula(self, formula: ir.Expr) -> str:
        """Computes one of the pipeline's formulas, and returns the variable that has it."""
        return self._values[self._add_value(self._shared.shortened(formula, self._add_value))]

    def text(self, formula: ir.Expr) -> str:
        """Translates one of the pipeline's formulas, which the next statement must evaluate."""
        return self._script.text(self._shared.shortened(formula, self._add_value), self.read)

    def _add_value(self, expr: ir.Expr) -> ir.Var:
        script, var = self._script, ir.Var("value", expr.type, expr.span)
        text = script.text(expr, self.read)
        self._values[var] = text if text.isidentifier() else script.variable("value")
        if not text.isidentifier():
            script.add(f"{self._values[var]} = {text}")
        return var

    def read(self, source: Input) -> str:
        """Reads for the pipeline's own expressions. One that fusion took from a grid may read a position.

        The first read of a value adds the statement that decodes it, so a read under a condition needs a `scope`.
        """
        script = self._script
        if isinstance(source, ir.Memory):
            return self._placed[source].sizes[0]
        if isinstance(source, ir.Measure):
            return self.measure(source.memory, source)
        if isinstance(source, ir.Position):
            is_warp_size = source.place is Place.WARP_SIZE
            return f"{script.name(self._device)}.warp_size" if is_warp_size else str(DEFAULT_BLOCK[source.axis])
        if source not in self._values:
            self._values[source] = script.variable("value")
            script.add(f"{self._values[source]} = {decoding(script, self._checked[source], source.type)}")
        return self._values[source]

    def misalignment(self, vector: ir.Memory) -> str:
        return self._placed[vector].misalignment

    def measure(self, holder: ir.Memory, measure: ir.Measure) -> str:
        """Reads a measure of the parameter that `holder` is given to."""
        if measure.quantity is Quantity.MISALIGNMENT:
            return f"({self.misalignment(holder)} % {WIDEST_ACCESS_BYTES})"
        return self._placed[holder].sizes[sizes_of(measure.memory, is_buffer=True).index(measure)]

    def passed(self, holder: ir.Parameter) -> str:
        """The text of an argument among the `values` of a `Dispatch`."""
        if isinstance(holder, ir.Var):
            return self._checked[holder]
        return ", ".join([self._placed[holder].handle, *self._placed[holder].sizes])


def _offset_refusal(name: str, device: Device, offset: int) -> LaunchError:
    most = device.limits.tensor_offset
    return LaunchError(
        f"a view of `{name}` starts {offset:,} elements into its buffer, but {device.name} allows {most:,}"
    )


def _common_stream(libraries: Sequence[Callable[[Any], int] | None], ordinal: int | None) -> int | None:
    streams = {stream_of(ordinal) for stream_of in libraries if stream_of}
    if len(streams) > 1:
        raise LaunchError("torch and CuPy have different current streams, so the launch has no order on one of them")
    return streams.pop() if streams else None
