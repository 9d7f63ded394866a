"""Calls a kernel or pipeline: checks the arguments, finds the plan, puts the vectors on the device, and runs.

Every call takes the same path. What depends only on the arguments' classes, or only on a plan's key, is remembered.
"""

import struct
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter, call
from typing import Any, TypeVar

from sarekc.analysis.access import access_sets
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.runtime import tensors
from sarekc.runtime.device import Buffer, Clear, Device, Dispatch, Step, Vector, bytes_of, capacity_for
from sarekc.runtime.entries import Entries
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.launch import Plan, Planner, picker
from sarekc.runtime.shapes import ShapeLike, shape_of
from sarekc.runtime.values import encode, encoder, quick_encoder
from sarekc.runtime.vectors import Given, VectorParameter
from sarekc.stack import on_deep_stack

T = TypeVar("T")
_Action = Callable[[Sequence[Step], int | None], T]
_MOST_REMEMBERED = 1024
_TRAITS = attrgetter("length", "misalignment", "stream")


class Launcher:
    """The ways to call a kernel or pipeline, generic or not. A subclass says which routine a call goes to."""

    name: str

    def __init__(self, name: str, parameter_names: Sequence[str]) -> None:
        self.name, self._names = name, parameter_names

    def instance_for(self, arguments: Sequence[Any]) -> "Routine":
        """Returns the routine that runs for these arguments, which are all given, in order."""
        raise NotImplementedError

    def __call__(
        self, /, *arguments: Any, grid: ShapeLike | None = None, block: ShapeLike | None = None, **named: Any
    ) -> None:
        """Runs the routine. Arrays on the host have their results on return; on a GPU's arrays it is asynchronous."""
        if named or len(arguments) != len(self._names):
            arguments, grid, block = self.bind(arguments, named, grid, block)
        self.instance_for(arguments)._run(arguments, grid, block)

    def time(
        self,
        /,
        *arguments: Any,
        grid: ShapeLike | None = None,
        block: ShapeLike | None = None,
        repeats: int = 20,
        **named: Any,
    ) -> list[float]:
        """Returns the seconds that each of `repeats` runs takes on the device, after one warm-up run.

        Copies to and from the host are not counted, and arrays on the host are not modified.
        """
        if "repeats" in self._names[len(arguments) :]:
            raise LaunchError(f"`time` has a `repeats` of its own, so give that parameter of `{self.name}` by position")
        arguments, grid, block = self.bind(arguments, named, grid, block)
        return self.instance_for(arguments)._time(arguments, grid, block, repeats)

    def entries(
        self, /, *arguments: Any, grid: ShapeLike | None = None, block: ShapeLike | None = None, **named: Any
    ) -> list[str]:
        """Checks a call without running it, and returns the name of the entry that each of its launches would take."""
        arguments, grid, block = self.bind(arguments, named, grid, block)
        _, plan, _ = self.instance_for(arguments)._prepare(arguments, grid, block)
        return [entry.kernel.name for entry, *_ in plan.launches]

    def bind(
        self, arguments: tuple[Any, ...], named: dict[str, Any], grid: ShapeLike | None, block: ShapeLike | None
    ) -> tuple[tuple[Any, ...], ShapeLike | None, ShapeLike | None]:
        """Returns the arguments in order, the grid and the block.

        If a parameter named `grid` or `block` has no positional argument, the keyword of that name goes to the
        parameter.
        """
        names = self._names
        rest = names[len(arguments) :]
        if "grid" in rest and grid is not None:
            named["grid"], grid = grid, None
        if "block" in rest and block is not None:
            named["block"], block = block, None
        if len(arguments) > len(names):
            problem = f"was given {len(arguments)} arguments"
        elif extra := [name for name in named if name not in rest]:
            problem = f"was given `{extra[0]}`" + (" twice" if extra[0] in names else "")
        elif missing := [name for name in rest if name not in named]:
            problem = f"was not given `{missing[0]}`"
        else:
            return (*arguments, *[named[name] for name in rest]), grid, block
        raise LaunchError(f"`{self.name}` takes ({', '.join(names)}), but {problem}")


class Routine(Launcher):
    """A callable kernel or pipeline. A kernel is treated as a pipeline with one launch.

    `parameters` is its signature, and `written` names the vectors that it may write. It must be made on a deep stack.
    """

    def __init__(
        self, item: ir.Kernel | ir.Pipeline, device: Device, entries_of: Callable[[ir.Kernel], Entries]
    ) -> None:
        super().__init__(item.name, [parameter.name for parameter in item.parameters])
        self.parameters, self.is_kernel, self.device = item.parameters, isinstance(item, ir.Kernel), device
        pipeline = _as_pipeline(item) if isinstance(item, ir.Kernel) else item
        self._temporaries = [temporary.memory.element for temporary in pipeline.temporaries]
        self._planner = Planner(pipeline, entries_of)
        self._vectors = _vector_parameters(pipeline, device, entries_of)
        self._written = [place for place, vector in self._vectors.items() if vector.is_written]
        self.written = tuple(self._names[place] for place in self._written)
        self._exclusive = [
            (written, other)
            for written in self._written
            for other in self._vectors
            if other > written or other not in self._written
        ]
        self._pick_vectors, self._pick_read = picker(list(self._vectors)), picker(self._planner.read_values)
        # Threads share these two without a lock: an item never changes, and one that is lost is only made again.
        self._checks: dict[tuple[type, ...], list[Callable[[Any], Any]]] = {}
        self._plans: dict[Hashable, tuple[Plan, int | None]] = {}

    def instance_for(self, arguments: Sequence[Any]) -> "Routine":
        return self

    def check_requirements(self, *arguments: Any) -> None:
        """Raises `RequirementError` if a call would. Each vector is given as its length, and nothing is compiled."""
        values = [
            given if isinstance(parameter, ir.Memory) else encode(given, parameter.type, parameter.name)
            for parameter, given in zip(self.parameters, arguments, strict=True)
        ]
        _at_any_depth(self._planner.check_requirements, self._pick_vectors(values), self._pick_read(values))

    def _run(self, arguments: Sequence[Any], grid: ShapeLike | None, block: ShapeLike | None) -> None:
        slots, plan, stream = self._prepare(arguments, grid, block)
        self._perform(self.device.run, True, arguments, slots, plan, stream)
        for place in self._written:
            if finish := slots[place].finish:
                finish(arguments[place])

    def _time(
        self, arguments: Sequence[Any], grid: ShapeLike | None, block: ShapeLike | None, repeats: int
    ) -> list[float]:
        def measure(steps: Sequence[Step], stream: int | None) -> list[float]:
            return self.device.time(steps, repeats + 1, stream)[1:]

        slots, plan, stream = self._prepare(arguments, grid, block)
        seconds = self._perform(measure, False, arguments, slots, plan, stream)
        for place in self._written:
            if slots[place].array is None and (finish := slots[place].finish):
                finish(arguments[place])
        return seconds

    def _prepare(
        self, arguments: Sequence[Any], grid: ShapeLike | None, block: ShapeLike | None
    ) -> tuple[list[Any], Plan, int | None]:
        """Makes every check. Returns a `Given` or the bytes of each argument, the plan, and the stream."""
        self.device.check_process()
        classes = tuple(map(type, arguments))
        checks = self._checks.get(classes) or _remember(self._checks, classes, self._checks_for(arguments))
        try:
            slots = [*map(call, checks, arguments)]
        except (struct.error, OverflowError):
            self._explain_range(arguments)
            raise
        if grid is not None:
            grid = shape_of(grid, "grid")
        if block is not None:
            block = shape_of(block, "block")
        for written, other in self._exclusive:
            a, b = slots[written], slots[other]
            if a.start < b.end and b.start < a.end and a.space is b.space and a.length and b.length:
                raise LaunchError(
                    f"`{self._names[written]}` is written, so it must not overlap `{self._names[other]}`; "
                    "to work in place, use one parameter"
                )
        key = (*map(_TRAITS, self._pick_vectors(slots)), *self._pick_read(slots), grid, block)
        plan, stream = self._plans.get(key) or _remember(self._plans, key, self._plan(slots, grid, block))
        return slots, plan, stream

    def _checks_for(self, arguments: Sequence[Any]) -> list[Callable[[Any], Any]]:
        return [
            quick_encoder(type(value), parameter.type) or encoder(parameter.type, parameter.name)
            if isinstance(parameter, ir.Var)
            else self._vectors[place].acceptor(value)
            for place, (parameter, value) in enumerate(zip(self.parameters, arguments, strict=True))
        ]

    def _explain_range(self, arguments: Sequence[Any]) -> None:
        """A quick encoder does not know its parameter's name, so the general one words the error."""
        for parameter, value in zip(self.parameters, arguments, strict=True):
            if isinstance(parameter, ir.Var):
                encode(value, parameter.type, parameter.name)

    def _plan(self, slots: Sequence[Any], grid: Any, block: Any) -> tuple[Plan, int | None]:
        """This may read only what is in the plan's key."""
        lengths, misalignments, common = [], [], None
        for length, misalignment, stream in map(_TRAITS, self._pick_vectors(slots)):
            lengths.append(length)
            misalignments.append(misalignment)
            if common is None:
                common = stream
            elif stream not in (common, None):
                raise LaunchError(
                    "torch and CuPy have different current streams, so the launch has no order on one of them"
                )
        if not self.is_kernel and (grid or block):
            raise LaunchError(f"`{self.name}` is a pipeline: each of its launches has its kernel's own grid and block")
        return _at_any_depth(self._planner.plan, lengths, misalignments, self._pick_read(slots), grid, block), common

    def _perform(
        self,
        action: _Action[T],
        keeps_results: bool,
        arguments: Sequence[Any],
        slots: list[Any],
        plan: Plan,
        stream: int | None,
    ) -> T:
        """Gives device memory to the arrays on the host and to the temporaries, and hands the steps to `action`."""
        device = self.device
        steps: list[Step] = []
        owned: list[Buffer] = []
        results: list[tuple[Buffer, Array]] = []
        try:
            for place in self._vectors:
                if slots[place].array is not None:
                    self._place(self._vectors[place], slots[place], keeps_results, owned, results)
            has_copies = bool(owned)
            if self._temporaries:
                # These tensors must live until the steps are in the stream, and need not live longer.
                _scratch = self._add_temporaries(arguments, slots, plan, stream, owned, steps)
            slots += plan.computed
            for entry, grid, block, pick in plan.launches:
                steps.append(Dispatch(entry.function, grid, block, pick(slots)))
            outcome = action(steps, stream)
            if has_copies:
                if stream is not None:
                    device.wait(stream)
                for buffer, array in results:
                    device.copy_out(buffer.handle, bytes_of(array))
            return outcome
        finally:
            for buffer in owned:
                buffer.release()

    def _place(
        self,
        parameter: VectorParameter,
        given: Given,
        keeps_results: bool,
        owned: list[Buffer],
        results: list[tuple[Buffer, Array]],
    ) -> None:
        """The plan takes an array on the host to be aligned for every entry, so one that is not is never borrowed."""
        array = given.array
        assert array is not None
        if keeps_results and array.ctypes.data % parameter.fast_alignment == 0:
            given.handle = self.device.borrow(bytes_of(array))
        if given.handle is None:
            owned.append(self.device.upload(array))
            given.handle = owned[-1].handle
            if keeps_results and parameter.is_written and given.length:
                results.append((owned[-1], array))

    def _add_temporaries(
        self,
        arguments: Sequence[Any],
        slots: list[Any],
        plan: Plan,
        stream: int | None,
        owned: list[Buffer],
        steps: list[Step],
    ) -> list[Any]:
        """Beside torch's CUDA tensors, the temporaries are tensors too, and those are returned."""
        on_gpu = (arguments[place] for place in self._vectors if slots[place].stream is not None)
        tensor = next(filter(tensors.is_tensor, on_gpu), None)
        scratch = []
        for element, length in zip(self._temporaries, plan.temporary_lengths, strict=True):
            size = capacity_for(length * layout_of(element).size)
            if tensor is None:
                owned.append(Buffer(self.device, dtype_of(element), length, stream))
                handle = owned[-1].handle
            else:
                scratch.append(tensors.scratch_beside(tensor, size))
                handle = scratch[-1].data_ptr()
            slots.append(Vector(handle, length))
            steps.append(Clear(handle, size))
        return scratch


def _remember(known: dict[Any, T], key: Hashable, item: T) -> T:
    if len(known) >= _MOST_REMEMBERED:
        known.clear()
    known[key] = item
    return item


def _at_any_depth(function: Callable[..., T], *arguments: Any) -> T:
    """Starting a thread costs more than most plans do, so only a deep formula pays for one."""
    try:
        return function(*arguments)
    except RecursionError:
        return on_deep_stack(function)(*arguments)


def _as_pipeline(kernel: ir.Kernel) -> ir.Pipeline:
    arguments = (p if isinstance(p, ir.Memory) else ir.Read(p, p.type, p.span) for p in kernel.parameters)
    launch = ir.Launch(kernel, tuple(arguments), kernel.span)
    return ir.Pipeline(kernel.name, kernel.parameters, (), (launch,), kernel.span, requires=kernel.requires)


def _vector_parameters(
    pipeline: ir.Pipeline, device: Device, entries_of: Callable[[ir.Kernel], Entries]
) -> dict[int, VectorParameter]:
    """Describes each vector parameter, under its place among the parameters."""
    written: set[ir.Memory] = set()
    alignment: dict[ir.Memory, int] = {}
    fast_alignment: dict[ir.Memory, int] = {}
    for each in pipeline.launches:
        accesses, entries = access_sets(each.kernel), entries_of(each.kernel)
        for place, (parameter, argument) in enumerate(zip(each.kernel.parameters, each.arguments, strict=True)):
            if isinstance(parameter, ir.Memory) and isinstance(argument, ir.Memory):
                alignment[argument] = max(alignment.get(argument, 1), entries.portable.alignments[place])
                for entry in entries.fast:
                    fast_alignment[argument] = max(fast_alignment.get(argument, 1), entry.alignments[place])
                if accesses[parameter].writes:
                    written.add(argument)
    return {
        place: VectorParameter(each, device, alignment.get(each, 1), fast_alignment.get(each, 1), each in written)
        for place, each in enumerate(pipeline.parameters)
        if isinstance(each, ir.Memory)
    }
