"""Plans a call: checks its arguments and requirements, sizes its temporaries, and chooses each launch's entry and grid.

Every call is planned afresh, since lengths and scalars may never repeat. To make that cheap, each routine gets a Python
function of its own, its planner, in which its expressions are written out. The planner's text comes
from the templates in `frame.py`, `requirements.py` and this file.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from sarekc.host.evaluation import DivisionByZero, Input, Script
from sarekc.host.interface import pipeline_formulas
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place
from sarekc.runtime.device import Device, Dispatch
from sarekc.runtime.entries import Entries, Entry
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.frame import Frame
from sarekc.runtime.host_nans import TrappingScript
from sarekc.runtime.loops import LoopPlanner, Steps
from sarekc.runtime.requirements import add_requirements
from sarekc.runtime.shapes import ShapeLike, shape_of, show
from sarekc.runtime.vectors import VectorParameter

Plan = tuple[list[Any], int | None, bool, list[int], Steps[Dispatch | ir.Memory]]
"""A call's checked arguments, its stream, whether it may need staging, its temporaries' lengths, and its steps.

A checked argument is a value's bytes or a vector's `Given`. Empty launches are left out. In the others, the `ir.Memory`
of a vector that is not yet on the device stands in for its handle. At the start of a round, that of a fresh temporary
stands in for its `Clear`.
"""

Planner = Callable[[Sequence[Any], ShapeLike | None, ShapeLike | None], Plan]
"""A function of a call's arguments, grid and block."""


def planner(
    item: ir.Kernel | ir.Pipeline,
    pipeline: ir.Pipeline,
    vectors: Mapping[ir.Memory, VectorParameter],
    device: Device,
    entries_of: Callable[[ir.Kernel], Entries],
) -> Planner:
    script = TrappingScript() if device.traps_nan else Script()
    frame = Frame(script, pipeline, vectors, device)
    script.add(script.call(device.check_process))
    frame.add_checks()
    script.add(f"""
        if wanted_grid is not None or wanted_block is not None:
            wanted_grid, wanted_block = {script.call(partial(_shapes, item), "wanted_grid", "wanted_block")}
    """)
    frame.add_stream()
    with script.under("try:"):
        lengths = _Steps(script, frame, item, pipeline, device, entries_of).add_all()
    script.add(f"""
        except ZeroDivisionError as problem:
            raise {script.call(partial(_division_refusal, item.name), "problem")} from None
        return checked, stream, {bool(lengths)} or not is_resident, [{", ".join(lengths)}], steps
    """)
    return script.function("arguments", "wanted_grid", "wanted_block")


class _Steps:
    """Writes the code that appends a routine's steps to `steps`.

    A loop's body is a local function of its counter. So Python's limit of 20 nested loops does not apply, and
    `MAX_PIPELINE_DEPTH` is within its limit of 100 levels of indentation.
    """

    def __init__(
        self,
        script: Script,
        frame: Frame,
        item: ir.Kernel | ir.Pipeline,
        pipeline: ir.Pipeline,
        device: Device,
        entries_of: Callable[[ir.Kernel], Entries],
    ) -> None:
        self._script, self._frame, self._item, self._pipeline = script, frame, item, pipeline
        self._entries_of, self._renewed = entries_of, renewed_temporaries(pipeline, device)
        self._read = _variables_read(pipeline)

    def add_all(self) -> list[str]:
        """Returns the variables that have the temporaries' lengths."""
        script, pipeline = self._script, self._pipeline
        script.add("steps = []")
        if pipeline.has_control_flow:
            script.add(f"loops = {script.call(LoopPlanner)}")
        add_requirements(script, self._item, pipeline.requires, self._frame.read)
        lengths = []
        for temporary in pipeline.temporaries:
            lengths.append(self._add_size(ir.SizeCheck("length", temporary.memory.name, temporary.length)))
            self._frame.add_temporary(temporary.memory, lengths[-1])
        for check in pipeline.checks:
            self._add_size(check)
        self._add_steps(pipeline.steps)
        return lengths

    def _add_size(self, check: ir.SizeCheck) -> str:
        script, size = self._script, self._script.variable("size")
        script.add(f"""
            if ({size} := {self._frame.text(check.size)}) < 0:
                raise {script.call(partial(_size_refusal, self._item.name, check), size)}
        """)
        return size

    def _add_steps(self, steps: Sequence[ir.Step]) -> None:
        for step in steps:
            match step:
                case ir.Launch():
                    self._add_launch(step)
                case ir.Loop():
                    self._add_loop(step)
                case ir.Branch():
                    self._add_arm(f"if {self._frame.text(step.condition)}:", step.then)
                    self._add_arm("else:", step.otherwise)

    def _add_arm(self, heading: str, steps: Sequence[ir.Step]) -> None:
        with self._frame.scope(), self._script.under(heading):
            self._script.add("pass")
            self._add_steps(steps)

    def _add_loop(self, loop: ir.Loop) -> None:
        script, frame, plan = self._script, self._frame, self._script.variable("plan")
        first, last, step = frame.add_formula(loop.first), frame.add_formula(loop.last), -1 if loop.descending else 1
        with frame.scope(), script.under(f"def {plan}({frame.add_counter(loop.counter)}):"):
            add_requirements(script, self._item, loop.requires, frame.read)
            for check in loop.checks:
                self._add_size(check)
            script.add("steps = []")
            self._add_steps(loop.body)
            fresh = [each for each in loop.fresh if each in self._renewed]
            script.add(f"return steps and {script.name(fresh)} + steps" if fresh else "return steps")
        method = "each_round" if loop.counter in self._read else "same_rounds"
        script.add(f"steps += loops.{method}({script.name(loop)}, range({first}, {last} + {step}, {step}), {plan})")

    def _add_launch(self, source: ir.Launch) -> None:
        item = self._item
        is_kernel = isinstance(item, ir.Kernel)
        launch = _Launch(self._script, self._frame, source, self._entries_of(source.kernel), is_kernel)
        launch.add_alignments()
        launch.add_block()
        if is_kernel:
            # A kernel's requirements may read its block.
            add_requirements(self._script, item, item.requires, launch.read)
        launch.add_choice()


def renewed_temporaries(pipeline: ir.Pipeline, device: Device) -> set[ir.Memory]:
    """The temporaries that need a `Clear` each time that they are made."""
    return {each.memory for each in pipeline.temporaries if each.is_zeroed or device.finds_unwritten_reads}


def _variables_read(pipeline: ir.Pipeline) -> set[ir.Var]:
    pending, parts = list(pipeline_formulas(pipeline)), dict[int, ir.Expr]()
    while pending:
        if id(part := pending.pop()) not in parts:
            parts[id(part)] = part
            pending += walk.operands(part)
    return {part.var for part in parts.values() if isinstance(part, ir.Read)}


class _Launch:
    """Writes one launch. Its `block`, `warp_size` and `grid` are those of the portable entry."""

    def __init__(self, script: Script, frame: Frame, launch: ir.Launch, entries: Entries, is_alone: bool) -> None:
        self._script, self._frame, self._entries = script, frame, entries
        self._arguments, self._source = launch.arguments, [] if is_alone else [script.name(launch)]
        self._holders = [frame.add_argument(each) for each in launch.arguments]
        self._holder_of = {
            parameter: holder
            for entry in (entries.portable, *entries.fast)
            for parameter, holder in zip(entry.kernel.parameters, self._holders, strict=True)
        }

    def read(self, source: Input) -> str:
        if isinstance(source, ir.Measure):
            holder = self._holder_of[source.memory]
            assert isinstance(holder, ir.Memory)
            return self._frame.measure(holder, source)
        if not isinstance(source, ir.Position):
            return self._frame.read(self._holder_of[source])
        if source.place is Place.MULTIPROCESSORS:
            return str(self._entries.multiprocessors)
        if source.place is Place.WARP_SIZE:
            return "warp_size"
        return f"{'grid' if source.place is Place.GRID_DIM else 'block'}[{source.axis}]"

    def add_alignments(self) -> None:
        """Any other argument has been checked for all its launches already."""
        script, portable = self._script, self._entries.portable
        for argument, holder, needed in zip(self._arguments, self._holders, portable.alignments, strict=True):
            if isinstance(argument, ir.View) and isinstance(holder, ir.Memory):
                name = portable.kernel.original or portable.kernel.name
                message = f"`{name}` needs its view of `{holder.name}` to be aligned to {needed} bytes"
                script.add(f"""
                    if {self._frame.misalignment(holder)} % {needed}:
                        raise {script.call(partial(LaunchError, message))}
                """)

    def add_block(self) -> None:
        portable = self._entries.portable
        self._script.add(f"""
            block = {"" if portable.kernel.is_one_thread else "wanted_block or "}{portable.block}
            warp_size, most_x, most_y, most_z = {self._script.call(self._entries.limits_for, "block")}
        """)

    def add_choice(self) -> None:
        """`is_pending` says that the grid is not empty, and that no entry has been chosen."""
        script, portable = self._script, self._entries.portable
        own_grid = script.call(portable.refuse_default_grid) if portable.grid is None else _shape(self._sides(portable))
        script.add(f"""
            x, y, z = grid = wanted_grid or {own_grid}
            fits = 0 < x <= most_x and 0 < y <= most_y and 0 < z <= most_z
            is_pending = fits or {script.call(portable.has_work, "grid", "block")}
        """)
        for entry in self._entries.fast:
            self._add_fast_entry(entry)
        script.add(f"""
            if is_pending:
                if not fits:
                    raise {script.call(portable.device_refusal, "grid")}
                steps.append({self._dispatch(portable, "grid", "block")})
        """)

    def _add_fast_entry(self, entry: Entry) -> None:
        """The last test compiles the entry, so that happens only if all else holds."""
        script = self._script
        sides = dict(zip("xyz", self._sides(entry), strict=False))
        largest = dict(zip("xyz", entry.largest_grid(entry.block), strict=True))
        tests = [
            *(
                f"not {self._frame.misalignment(holder)} % {alignment}"
                for holder, alignment in zip(self._holders, entry.alignments, strict=True)
                if isinstance(holder, ir.Memory)
            ),
            script.text(build.all_of(entry.conditions, entry.kernel.span), self.read),
            *(f"0 < ({axis} := {side}) <= {largest[axis]}" for axis, side in sides.items()),
            script.call(entry.is_supported),
        ]
        script.add(f"""
            try:
                if is_pending and not wanted_grid and not wanted_block and {" and ".join(tests)}:
                    steps.append({self._dispatch(entry, _shape(list(sides)), str(entry.block))})
                    is_pending = False
            except ZeroDivisionError:
                pass
        """)

    def _sides(self, entry: Entry) -> list[str]:
        assert entry.grid is not None
        return [self._script.text(side, self.read) for side in entry.grid]

    def _dispatch(self, entry: Entry, grid: str, block: str) -> str:
        script, values = self._script, ", ".join(map(self._frame.passed, self._holders))
        kernel, function = script.name(entry.kernel), script.call(entry.function)
        return script.call(Dispatch, kernel, function, grid, block, f"[{values}]", *self._source)


def _shape(sides: Sequence[str]) -> str:
    x, y, z, *_ = *sides, "1", "1"
    return f"({x}, {y}, {z})"


def _shapes(
    item: ir.Kernel | ir.Pipeline, grid: ShapeLike | None, block: ShapeLike | None
) -> tuple[ir.Shape | None, ir.Shape | None]:
    shapes = None if grid is None else shape_of(grid, "grid"), None if block is None else shape_of(block, "block")
    if isinstance(item, ir.Pipeline):
        raise LaunchError(f"`{item.name}` is a pipeline: each of its launches has its kernel's own grid and block")
    return shapes


def _division_refusal(routine: str, problem: ZeroDivisionError) -> LaunchError:
    refusal = LaunchError(f"with these arguments, a grid, length or argument of `{routine}` divides by zero")
    refusal.notes = problem.notes if isinstance(problem, DivisionByZero) else ()
    return refusal


def _size_refusal(routine: str, check: ir.SizeCheck, size: int) -> LaunchError:
    if check.kind == "grid":
        return LaunchError(f"`{check.name}` cannot run on a grid of {show((size, 1, 1))}: a size is negative")
    return LaunchError(f"the temporary `{check.name}` of `{routine}` would have length {size}")
