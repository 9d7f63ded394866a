"""Exposes the kernels and pipelines of a compiled program as Python functions that run on a device."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, TypeVar, cast

from sarekc.analysis.access import access_sets, alignments
from sarekc.backends.output import OutputFile
from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.runtime import launch
from sarekc.runtime.device import Buffer, Clear, Device, Dispatch, Step, Vector, bytes_of
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.launch import LinkedKernel, Plan
from sarekc.runtime.shapes import ShapeLike, shape_of
from sarekc.runtime.values import encode
from sarekc.runtime.vectors import Given, VectorParameter, accept, check_overlaps, common_stream, finish_write
from sarekc.stack import on_deep_stack

T = TypeVar("T")
_PLANS_KEPT = 64


class Routine:
    """A callable kernel or pipeline. A kernel is treated as a pipeline with one launch.

    `parameters` is its signature, and `written` names the vectors that it may write.
    """

    def __init__(
        self, item: ir.Kernel | ir.Pipeline, device: Device, link: Callable[[ir.Kernel], LinkedKernel]
    ) -> None:
        self.name, self.parameters = item.name, item.parameters
        self._is_kernel = isinstance(item, ir.Kernel)
        self._pipeline = _as_pipeline(item) if isinstance(item, ir.Kernel) else item
        self._device, self._link = device, link
        self._vectors = _vector_parameters(self._pipeline)
        # Python overhead dominates calls on torch and CuPy arrays, so a repeated call reuses its steps.
        self._queued: dict[Hashable, tuple[Sequence[Step], int | None]] = {}
        written = [memory for memory, vector in self._vectors.items() if vector.is_written]
        self.written = tuple(memory.name for memory in written)
        self._written_places = [place for place, each in enumerate(self.parameters) if each in written]

    def __call__(
        self, /, *arguments: Any, grid: ShapeLike | None = None, block: ShapeLike | None = None, **named: Any
    ) -> None:
        """Runs the routine. NumPy arrays have their results on return; on torch or CuPy arrays it is asynchronous."""
        self._perform(self._device.run, True, *self._bind(arguments, named, grid, block))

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

        Copies to and from the host are not counted, and NumPy arrays are not modified.
        """

        if any(parameter.name == "repeats" for parameter in self.parameters[len(arguments) :]):
            raise LaunchError(f"`time` has a `repeats` of its own, so give that parameter of `{self.name}` by position")

        def measure(steps: Sequence[Step], stream: int | None) -> list[float]:
            return self._device.time(steps, repeats + 1, stream)[1:]

        return self._perform(measure, False, *self._bind(arguments, named, grid, block))

    def _bind(
        self, arguments: Sequence[Any], named: dict[str, Any], grid: ShapeLike | None, block: ShapeLike | None
    ) -> tuple[Sequence[Any], ShapeLike | None, ShapeLike | None]:
        """Returns the arguments in order, the grid and the block.

        If a parameter named `grid` or `block` has no positional argument, the keyword of that name goes to the
        parameter.
        """
        if not named and len(arguments) == len(self.parameters):
            return arguments, grid, block
        names = [parameter.name for parameter in self.parameters]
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
            return (*arguments, *(named[name] for name in rest)), grid, block
        raise LaunchError(f"`{self.name}` takes ({', '.join(names)}), but {problem}")

    def _perform(
        self,
        action: Callable[[Sequence[Step], int | None], T],
        keeps_results: bool,
        arguments: Sequence[Any],
        grid: ShapeLike | None,
        block: ShapeLike | None,
    ) -> T:
        device = self._device
        device.check_process()
        checked = tuple(
            [
                encode(value, parameter.type, parameter.name)
                if isinstance(parameter, ir.Var)
                else accept(value, self._vectors[parameter], device)
                for parameter, value in zip(self.parameters, arguments, strict=True)
            ]
        )
        shapes = None if grid is None else shape_of(grid, "grid"), None if block is None else shape_of(block, "block")
        outcome = self._launch(action, keeps_results, checked, shapes)
        for place in self._written_places:
            finish_write(arguments[place], cast(Given, checked[place]))
        return outcome

    def _launch(
        self,
        action: Callable[[Sequence[Step], int | None], T],
        keeps_results: bool,
        checked: tuple[bytes | Given, ...],
        shapes: tuple[ir.Shape | None, ir.Shape | None],
    ) -> T:
        device = self._device
        is_in_place = all(isinstance(item, bytes) or item.stream is not None for item in checked)
        if is_in_place and (queued := self._queued.get((checked, shapes))):
            return action(*queued)
        vectors = [item for item in checked if isinstance(item, Given)]
        check_overlaps(vectors)
        stream = common_stream(vectors)
        plan = self._plan(tuple([item if isinstance(item, bytes) else item.length for item in checked]), *shapes)
        owned: list[Buffer] = []
        results: list[tuple[Buffer, Array]] = []

        def place(vector: Given) -> Any:
            if vector.array is None:
                return vector.handle
            if keeps_results and (borrowed := device.borrow(bytes_of(vector.array))) is not None:
                return borrowed
            owned.append(device.upload(vector.array))
            if keeps_results and vector.parameter.is_written and vector.length:
                results.append((owned[-1], vector.array))
            return owned[-1].handle

        try:
            slots = [item if isinstance(item, bytes) else Vector(place(item), item.length) for item in checked]
            has_copies = bool(owned)
            steps: list[Step] = []
            for temporary, length in zip(self._pipeline.temporaries, plan.temporary_lengths, strict=True):
                owned.append(Buffer(device, dtype_of(temporary.memory.element), length, stream))
                slots.append(Vector(owned[-1].handle, length))
                steps.append(Clear(owned[-1].handle, owned[-1].capacity))
            for each in plan.launches:
                passed = tuple([slots[source] if isinstance(source, int) else source for source in each.arguments])
                steps.append(Dispatch(each.function, each.grid, each.block, passed))
            if is_in_place and not owned:
                if len(self._queued) >= _PLANS_KEPT:
                    self._queued.clear()
                self._queued[checked, shapes] = steps, stream
            outcome = action(steps, stream)
            if has_copies and stream is not None:
                device.wait(stream)
            for buffer, array in results:
                device.copy_out(buffer.handle, bytes_of(array))
            return outcome
        finally:
            for buffer in owned:
                buffer.release()

    @cached_property
    def _plan(self) -> Callable[[tuple[int | bytes, ...], ir.Shape | None, ir.Shape | None], Plan]:
        """The planning function. It caches recent plans, because a loop of calls repeats the same arguments."""
        name, pipeline, is_kernel, warp_size = self.name, self._pipeline, self._is_kernel, self._device.warp_size
        kernels = [self._link(each.kernel) for each in pipeline.launches]

        def planned(*given: Any) -> Plan:
            try:
                return launch.plan(pipeline, kernels, *given)
            except RecursionError:
                # Starting a thread costs more than most plans do, so only a deep formula pays for one.
                return on_deep_stack(launch.plan)(pipeline, kernels, *given)

        @lru_cache(maxsize=_PLANS_KEPT)
        def plan(arguments: tuple[int | bytes, ...], grid: ir.Shape | None, block: ir.Shape | None) -> Plan:
            if not is_kernel and (grid or block):
                raise LaunchError(f"`{name}` is a pipeline: each of its launches has its kernel's own grid and block")
            try:
                return planned(arguments, grid, block, warp_size)
            except ZeroDivisionError:
                raise LaunchError(
                    f"with these arguments, a grid, length or argument of `{name}` divides by zero"
                ) from None

        return plan


class Program:
    """A compiled program on a device, with an attribute for each kernel and pipeline.

    `program["k'"]` works for any name, including one that clashes with the attributes `device`, `files` (the generated
    code) and `warnings` (the compiler's warnings).
    """

    def __init__(
        self, program: ir.Program, files: Sequence[OutputFile], device: Device, warnings: Sequence[Diagnostic] = ()
    ) -> None:
        self._items: dict[str, ir.Kernel | ir.Pipeline] = {kernel.name: kernel for kernel in program.kernels}
        self._items |= {pipeline.name: pipeline for pipeline in program.pipelines}
        self.device, self.warnings = device, tuple(warnings)
        self.files = {file.name: file.text for file in files}
        find, items = device.load(files), self._items
        link = cache(lambda kernel: on_deep_stack(LinkedKernel)(kernel, find(kernel), device))
        self._routine = cache(lambda name: Routine(items[name], device, link))

    def __getitem__(self, name: str) -> Routine:
        if name not in self._items:
            raise KeyError(self._absence(name))
        return self._routine(name)

    def __getattr__(self, name: str) -> Routine:
        if name not in vars(self).get("_items", ()):
            raise AttributeError(self._absence(name))
        return vars(self).setdefault(name, self._routine(name))  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._items]

    def _absence(self, name: str) -> str:
        return f"there is no kernel or pipeline `{name}`; the program has: {', '.join(vars(self).get('_items', ()))}"


def _as_pipeline(kernel: ir.Kernel) -> ir.Pipeline:
    arguments = (p if isinstance(p, ir.Memory) else ir.Read(p, p.type, p.span) for p in kernel.parameters)
    return ir.Pipeline(
        kernel.name, kernel.parameters, (), (ir.Launch(kernel, tuple(arguments), kernel.span),), kernel.span
    )


@on_deep_stack
def _vector_parameters(pipeline: ir.Pipeline) -> dict[ir.Memory, VectorParameter]:
    written: set[ir.Memory] = set()
    alignment: dict[ir.Memory, int] = {}
    for each in pipeline.launches:
        accesses, needs = access_sets(each.kernel), alignments(each.kernel)
        for parameter, argument in zip(each.kernel.parameters, each.arguments, strict=True):
            if isinstance(parameter, ir.Memory) and isinstance(argument, ir.Memory):
                alignment[argument] = max(alignment.get(argument, 1), needs[parameter])
                if accesses[parameter].writes:
                    written.add(argument)
    return {
        vector: VectorParameter(
            vector.name, vector.element, layout_of(vector.element).size, alignment.get(vector, 1), vector in written
        )
        for vector in pipeline.parameters
        if isinstance(vector, ir.Memory)
    }
