"""The top of the IR: functions, kernels, pipelines, and the program that holds them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import field, replace
from typing import TYPE_CHECKING, Literal

from sarekc.diagnostics.span import Span
from sarekc.frozen import frozen, unique
from sarekc.ir.expressions import Expr
from sarekc.ir.origins import Origins
from sarekc.ir.statements import Block
from sarekc.ir.symbols import Memory, Parameter, Var
from sarekc.ir.target import Modes
from sarekc.ir.types import Type

if TYPE_CHECKING:
    from sarekc.ir.inventory import Inventory


class Routine:
    """A function or a kernel. Its body never changes, so the inventory of that body is taken once."""

    __slots__ = ("_inventory",)
    body: Block
    _inventory: "Inventory"

    @property
    def inventory(self) -> "Inventory":
        try:
            return self._inventory
        except AttributeError:
            from sarekc.ir.inventory import Inventory

            object.__setattr__(self, "_inventory", Inventory(self.body))
            return self._inventory


@unique
class Function(Routine):
    """A pure function of values, never recursive.

    It may use private arrays and tables, and `Check` anything but an assertion. It reads no position and has no other
    effect: lowering inlines every helper that does, so an analysis of threads or memory never looks inside a call.
    """

    name: str
    parameters: tuple[Var, ...]
    result: Type
    body: Block
    modes: Modes
    span: Span


Shape = tuple[int, int, int]


@frozen
class CallSite:
    """One of a pipeline's launches as written. `index` counts from 0, and `kernel` is the name in the source."""

    index: int
    kernel: str
    span: Span


@frozen
class Requirement:
    """A `[@@requires]` attribute: a bool that the host computes from the parameters. `span` is its text.

    If a pipeline has it from a `call`, the text is about that kernel's parameters, and `condition` the pipeline's.
    """

    condition: Expr
    span: Span
    call: CallSite | None = None


@frozen
class TensorMap:
    """An extra argument of a fast entry for CUDA: the `CUtensorMap` of a whole tensor parameter, passed by value.

    `box` is the shape of one bulk copy, with a side for each axis in the tensor's own order. `swizzle` is 0, 32, 64 or
    128 bytes. What lies outside the tensor reads as zero. In the kernel, the map is the variable `var`.
    """

    var: Var
    memory: Memory
    box: tuple[int, ...]
    swizzle: int


@unique
class Kernel(Routine):
    """An entry point, whose body every thread of a launch runs.

    `block` is the only shape that it runs with, if there is one, and `default_block` is what launchers use otherwise.
    `grid` is the `[@@grid]` attribute: one to three int32 expressions over parameters, lengths, block dimensions and
    the warp size. `origins` is for the guards, which empty it. A target that may emulate warps sets
    `divergent_warp_operation` to the first one that only some warps reach.

    `members` names the kernels that fusion made this one from, and `chains` has their launches, for faults. The code of
    each follows a `Comment` that has its launch's span.

    Launchers test `requires` in order, before the grid. `family` names the generic kernel that this is an instance of.
    If independent threads have a `[@@cover]`, lowering has made it into `grid` and guards, and `cover` tells fusion the
    extents that they came from. A private copy that takes views has the name of its `original`, for messages. A
    kernel that a pipeline made on the spot `is_anonymous`: only that pipeline launches it, so it needs no launchers.

    A kernel that has tiles and no `[@@block]` `is_one_thread`: its block is 1 by 1 by 1, until a target's pass lowers
    its tiles and chooses another. A host takes the block from the target's `EntryPoint`. `tensor_maps` are passed after
    all the parameters, and only a kernel for sm_90a has any. Its blocks run in clusters of `cluster` along x.

    The body of a kernel that `is_serial` is that of a whole block, and runs once for each. Only a target's passes make
    one. They also say whether it `has_even_blocks`, which all take about as long.

    `host_needs_warp_size` says that the kernel as it was written uses warps, or has `warp_size` in its grid or its
    preconditions. The pass `note_warps` sets it.
    """

    name: str
    parameters: tuple[Parameter, ...]
    shared: tuple[Memory, ...]
    body: Block
    modes: Modes
    span: Span
    block: Shape | None
    default_block: Shape
    grid: tuple[Expr, ...] | None = None
    warp: int | None = None
    min_blocks: int | None = None
    max_threads: int | None = None
    members: tuple[str, ...] = ()
    origins: Origins = field(default_factory=Origins)
    divergent_warp_operation: Span | None = None
    requires: tuple[Requirement, ...] = ()
    family: str | None = None
    cover: tuple[Expr, ...] | None = None
    is_one_thread: bool = False
    tensor_maps: tuple[TensorMap, ...] = ()
    cluster: int = 1
    original: str | None = None
    is_anonymous: bool = False
    is_serial: bool = False
    has_even_blocks: bool = False
    host_needs_warp_size: bool = False
    chains: tuple[tuple["Launch", ...], ...] = ()


@unique
class FastEntry:
    """A kernel that a launcher may run in place of the one called `portable`, with the same arguments.

    It stands for a launch of `portable` on its own grid and default block, if that grid is not empty. `kernel` has a
    fixed block, and a grid of its own. That grid and the `conditions` are for the host. In them, `grid_dim_*` is the
    portable kernel's grid, and the only other position is the device's number of multiprocessors. The entry applies if
    the device has its features, its warp size and the `architecture`, such as `sm_90a`; if each vector is aligned as
    `kernel` needs; and if the conditions hold, tested in order. `summary` says what it does: "4 elements a thread".
    """

    portable: str
    kernel: Kernel
    conditions: tuple[Expr, ...]
    summary: str
    architecture: str | None = None


@frozen
class Temporary:
    """A vector that the host provides. Unless it `is_zeroed`, its elements start unwritten, and may hold anything.

    `length` reads no loop's counter, and is 0 where the host can tell beforehand that the temporary is never made.
    """

    memory: Memory
    length: Expr
    is_zeroed: bool = True


@frozen
class SizeCheck:
    """The length of a temporary, or the grid of a kernel, that fusion has merged away. It must not be negative."""

    kind: Literal["length", "grid"]
    name: str
    size: Expr


@frozen
class View:
    """What a pipeline gives to a tensor parameter: a part of one of its own vectors, tensors or temporaries, or all.

    `start` has the index of the first element along each axis of `memory`. `strides` leaves out the last axis. The
    pipeline's `requires` keep the view inside its memory.
    """

    memory: Memory
    start: tuple[Expr, ...]
    dimensions: tuple[Expr, ...]
    strides: tuple[Expr, ...]


@unique
class Launch:
    kernel: Kernel
    arguments: tuple[Expr | Memory | View, ...]
    span: Span

    @property
    def sources(self) -> dict[Memory, Memory]:
        """For each vector or tensor parameter of the kernel, the pipeline's memory that it is given, or a view of."""
        return {
            parameter: argument.memory if isinstance(argument, View) else argument
            for parameter, argument in zip(self.kernel.parameters, self.arguments, strict=True)
            if isinstance(parameter, Memory) and isinstance(argument, (Memory, View))
        }


@unique
class Loop:
    """A `for` that the host runs: `body` once for each `counter` from `first` to `last`, inclusive, without wrapping.

    Each round has new temporaries in `fresh`: at its start, those that are zeroed are cleared again, and the others are
    unwritten again. `requires` and `checks` are as the pipeline's, but may read this counter and those of outer loops.
    They belong to every round, whichever branches of `body` that round takes.
    """

    counter: Var
    first: Expr
    last: Expr
    descending: bool
    body: tuple["Step", ...]
    span: Span
    fresh: tuple[Memory, ...] = ()
    requires: tuple[Requirement, ...] = ()
    checks: tuple[SizeCheck, ...] = ()


@unique
class Branch:
    """An `if` that the host decides."""

    condition: Expr
    then: tuple["Step", ...]
    otherwise: tuple["Step", ...]
    span: Span


Step = Launch | Loop | Branch


def every_step(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps and all those inside them, in source order."""
    pending = [*steps][::-1]
    while pending:
        yield (step := pending.pop())
        if not isinstance(step, Launch):
            pending += (step.body if isinstance(step, Loop) else step.then + step.otherwise)[::-1]


def map_launches(steps: Iterable[Step], change: Callable[[Launch], Launch]) -> tuple[Step, ...]:
    def changed(step: Step) -> Step:
        match step:
            case Launch():
                return change(step)
            case Loop():
                return replace(step, body=map_launches(step.body, change))
            case Branch():
                then, otherwise = map_launches(step.then, change), map_launches(step.otherwise, change)
                return replace(step, then=then, otherwise=otherwise)

    return tuple([changed(step) for step in steps])


@unique
class Pipeline:
    """Launches, in loops and branches. Its expressions are for the host, and read its parameters, their sizes, the
    lengths of its temporaries, and the counters of the loops around them.

    `requires` has its own conditions and then those of its launches as written, each in terms of its parameters. A
    launcher refuses a call before anything runs, so it first tests these and every step that the call will reach. It
    evaluates nothing in a step that the call will not reach. `family` is as in `Kernel`. `callees` has the span of
    each pipeline that it calls, and whose steps it therefore contains.
    """

    name: str
    parameters: tuple[Parameter, ...]
    temporaries: tuple[Temporary, ...]
    steps: tuple[Step, ...]
    span: Span
    checks: tuple[SizeCheck, ...] = ()
    requires: tuple[Requirement, ...] = ()
    family: str | None = None
    callees: frozenset[Span] = frozenset()

    @property
    def launches(self) -> tuple[Launch, ...]:
        """Each launch once, in source order, however often it runs."""
        return tuple([step for step in every_step(self.steps) if isinstance(step, Launch)])

    @property
    def loops(self) -> tuple[Loop, ...]:
        """Each loop at any depth, in source order."""
        return tuple([step for step in every_step(self.steps) if isinstance(step, Loop)])

    @property
    def has_control_flow(self) -> bool:
        return not all(isinstance(step, Launch) for step in self.steps)


@unique
class Program:
    """The kernels and pipelines of one file. Functions, tables and types are found by walking the kernels.

    `kernels` includes every kernel that a pipeline launches.
    """

    kernels: tuple[Kernel, ...]
    pipelines: tuple[Pipeline, ...] = ()
