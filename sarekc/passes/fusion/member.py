"""Restates what is known about a launch's kernel in terms of the pipeline's own vectors and parameters."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set

from sarekc.analysis.access import Access, access_sets
from sarekc.analysis.affine import AffineAnalysis
from sarekc.analysis.facts import is_warp_operation, uses_warps
from sarekc.frozen import unique
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.grids import default_grid, has_tensors
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import Place
from sarekc.ir.types import Scalar
from sarekc.passes.fusion import limits
from sarekc.passes.fusion.copy_budget import CopyBudget
from sarekc.passes.fusion.ownership import accessed_elsewhere, global_id_variables
from sarekc.passes.fusion.verdict import fusion_refusal

TOO_MUCH_COPIED = f"fusion copies at most {limits.MOST_COPIED_NODES:,} expressions in one file"


@unique
class FusionFacts:
    """What fusion needs to know of a kernel, whichever launch it is in.

    `refusal` says why the kernel is never fused, if that is so. `affine` assumes blocks of `shape`, which a fused
    kernel always has. `accessed_elsewhere` has the memories that are accessed other than by a load or a store at the
    global id. `cooperation` names the means by which the threads cooperate, if they do. A kernel that has tensors is
    never fused, and has no `grid` here.
    """

    refusal: str | None
    shape: ir.Shape
    grid: tuple[ir.Expr, ...] | None
    accesses: Mapping[ir.Memory, Access]
    affine: AffineAnalysis
    id_variables: Sequence[ir.Var]
    accessed_elsewhere: Set[ir.Memory]
    uses_warps: bool
    cooperation: str | None


def facts_of(kernel: ir.Kernel) -> FusionFacts:
    shape = kernel.block or kernel.default_block
    affine = AffineAnalysis(kernel, shape)
    return FusionFacts(
        fusion_refusal(kernel),
        shape,
        None if has_tensors(kernel) else default_grid(kernel),
        access_sets(kernel),
        affine,
        global_id_variables(affine),
        accessed_elsewhere(kernel.body, affine),
        uses_warps(kernel),
        _cooperation(kernel),
    )


def _cooperation(kernel: ir.Kernel) -> str | None:
    for statement in walk.statements(kernel.body):
        if is_warp_operation(statement):
            return "warp operations"
        if isinstance(statement, ir.Barrier):
            return "a barrier"
        if isinstance(statement, (ir.Atomic, ir.Fence)):
            return "atomics" if isinstance(statement, ir.Atomic) else "a fence"
    return "shared memory" if kernel.shared else None


@unique
class Member:
    """One launch of a pipeline, described in terms of the pipeline's own vectors and expressions.

    `index` is its position in the pipeline, and `blocks` is its grid along x. `lengths` are those that its default grid
    covers, or the extent of its `[@@cover]`, and are empty for any other grid. In both, a temporary's length is
    replaced by what `temporary_lengths` gives for it. `is_repeated` says that the pipeline launches the same kernel
    more than once. A launch that is not `is_within_budget` would have cost too much to copy, and is never fused.
    """

    index: int
    launch: ir.Launch
    facts: FusionFacts
    accesses: Mapping[ir.Memory, Access]
    written: frozenset[ir.Memory]
    accessed_elsewhere: Set[ir.Memory]
    blocks: ir.Expr
    lengths: tuple[ir.Expr, ...]
    is_repeated: bool
    is_within_budget: bool

    @property
    def kernel(self) -> ir.Kernel:
        return self.launch.kernel

    def __str__(self) -> str:
        return f"`{self.kernel.name}`" + (f" (call {self.index + 1})" if self.is_repeated else "")


class Lengths(dict[ir.Memory, ir.Expr]):
    """The expression to use for each temporary's length."""

    def __init__(self) -> None:
        super().__init__()
        # This holds each original too, so that its id is not reused.
        self._results: dict[int, tuple[ir.Expr, ir.Expr]] = {}

    def put_into(self, expr: ir.Expr) -> ir.Expr:
        """Replaces the temporaries' lengths in a formula. A shared node is visited once, and stays shared."""
        if isinstance(expr, ir.Length):
            return self.get(expr.memory, expr)
        if id(expr) not in self._results:
            self._results[id(expr)] = expr, walk.map_operands(expr, self.put_into)
        return self._results[id(expr)][1]

    def put_into_argument(self, argument: ir.Expr | ir.Memory | ir.View) -> ir.Expr | ir.Memory | ir.View:
        if isinstance(argument, ir.View):
            formulas = (argument.start, argument.dimensions, argument.strides)
            return ir.View(argument.memory, *(tuple(map(self.put_into, each)) for each in formulas))
        return argument if isinstance(argument, ir.Memory) else self.put_into(argument)


def temporary_lengths(pipeline: ir.Pipeline, budget: CopyBudget) -> Lengths:
    """Returns the expression to use for each temporary's length.

    That is its formula, if the formula is cheap to copy. Otherwise it is the length of the first temporary that has the
    same formula.
    """
    arguments = [part for launch in pipeline.launches for argument in launch.arguments for part in _parts(argument)]
    uses = Counter(argument for argument in arguments if isinstance(argument, ir.Memory))
    formulas = [argument for argument in arguments if not isinstance(argument, ir.Memory)]
    uses += _length_uses([*formulas, *(temporary.length for temporary in pipeline.temporaries)])
    lengths = Lengths()
    named: dict[ir.Expr, ir.Expr] = {}
    cleared: dict[int, ir.Expr] = {}
    for temporary in pipeline.temporaries:
        memory, length = temporary.memory, lengths.put_into(temporary.length)
        size = walk.nodes_in(length, limits.MOST_LENGTH_NODES)
        if size > limits.MOST_LENGTH_NODES or not budget.take((size - 1) * uses[memory]):
            own = build.length(memory, memory.span)
            length = own if has_float_zero(length, cleared) else named.setdefault(length, own)
        lengths[memory] = length
    return lengths


def _parts(argument: ir.Expr | ir.Memory | ir.View) -> tuple[ir.Expr | ir.Memory, ...]:
    if isinstance(argument, ir.View):
        return (argument.memory, *argument.start, *argument.dimensions, *argument.strides)
    return (argument,)


def _length_uses(formulas: Sequence[ir.Expr]) -> Counter[ir.Memory]:
    """Counts each vector's length in the formulas as trees, but visits a shared node only once."""
    operands_first: dict[int, ir.Expr] = {}

    def visit(part: ir.Expr) -> None:
        if id(part) not in operands_first:
            for operand in walk.operands(part):
                visit(operand)
            operands_first[id(part)] = part

    for formula in formulas:
        visit(formula)
    copies, uses = Counter(map(id, formulas)), Counter[ir.Memory]()
    for part in reversed(operands_first.values()):
        if isinstance(part, ir.Length):
            uses[part.memory] += copies[id(part)]
        for operand in walk.operands(part):
            copies[id(operand)] += copies[id(part)]
    return uses


def member_of(
    index: int,
    launch: ir.Launch,
    facts: FusionFacts,
    lengths: Lengths,
    is_repeated: bool,
    budget: CopyBudget,
) -> Member:
    kernel = launch.kernel
    vectors, given = split_arguments(launch)
    values = {var: lengths.put_into(value) for var, value in given.items()}

    def restate(expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Read():
                return values[expr.var]
            case ir.Length():
                return lengths.put_into(build.length(vectors[expr.memory], expr.span))
            case _:
                return fixed_position(expr, facts.shape, kernel.warp)

    has_default_grid = kernel.grid is None and facts.grid is not None
    covered = [restate(build.length(parameter, launch.span)) for parameter in vectors if has_default_grid]
    blocks: ir.Expr = build.int32(0, launch.span)
    is_within_budget = budget.left >= 0
    if facts.grid is not None and is_within_budget and len(set(vectors.values())) <= limits.MOST_VECTORS:
        blocks = walk.rewrite(facts.grid[0], restate)
        is_within_budget = kernel.grid is None or budget.take_formula(blocks)
        if kernel.cover is not None and is_within_budget:
            extent = walk.rewrite(kernel.cover[0], restate)
            # The grid of a chain compares each of its lengths with every other.
            is_small = walk.nodes_in(extent, limits.MOST_LENGTH_NODES) <= limits.MOST_LENGTH_NODES
            covered = [extent] if is_small and not has_float_zero(extent) else []
    accesses: dict[ir.Memory, Access] = {}
    for parameter, vector in vectors.items():
        accesses[vector] = accesses.get(vector, Access.NONE).plus(facts.accesses[parameter])
    return Member(
        index,
        launch,
        facts,
        accesses,
        frozenset(vector for vector, access in accesses.items() if access.writes),
        {vector for parameter, vector in vectors.items() if parameter in facts.accessed_elsewhere},
        blocks,
        tuple(dict.fromkeys(covered)),
        is_repeated,
        is_within_budget,
    )


def split_arguments(launch: ir.Launch) -> tuple[dict[ir.Memory, ir.Memory], dict[ir.Var, ir.Expr]]:
    """Returns a launch's arguments by parameter: first those of the vectors, and then those of the values.

    A view counts as all of its source, so that launches on views of one source conflict.
    """
    pairs = zip(launch.kernel.parameters, launch.arguments, strict=True)
    values = {var: value for var, value in pairs if isinstance(var, ir.Var) and isinstance(value, ir.Expr)}
    return launch.sources, values


def fixed_position(expr: ir.Expr, shape: ir.Shape, warp: int | None) -> ir.Expr:
    """Replaces a block dimension, or a known warp size, by its constant. Any other expression is unchanged."""
    if isinstance(expr, ir.Position):
        if expr.place is Place.BLOCK_DIM:
            return build.int32(shape[expr.axis], expr.span)
        if expr.place is Place.WARP_SIZE and warp is not None:
            return build.int32(warp, expr.span)
    return expr


def same_value(left: ir.Expr, right: ir.Expr) -> bool:
    return left == right and not has_float_zero(left)


def has_float_zero(expr: ir.Expr, cleared: dict[int, ir.Expr] | None = None) -> bool:
    """Whether it contains a float zero. Two such trees can be equal and yet differ in the sign of that zero.

    `cleared` collects, by `id`, the parts that have none, so that a later formula which shares them is quick to test.
    """
    cleared = {} if cleared is None else cleared
    seen, pending = {}, [expr]
    while pending:
        part = pending.pop()
        if isinstance(part, ir.Const) and part.type.is_float and part.value == 0:
            return True
        if id(part) not in cleared and id(part) not in seen:
            seen[id(part)] = part
            pending += walk.operands(part)
    cleared.update(seen)
    return False


@unique
class Conflict:
    """A dependence between two launches: both use `vector`, and `writer` is one of them that writes it."""

    first: Member
    second: Member
    vector: ir.Memory
    writer: Member

    def __str__(self) -> str:
        other = self.second if self.writer is self.first else self.first
        return f"{self.writer} writes `{self.vector.name}`, which {other} also uses"


def conflicts(earlier: Iterable[Member], later: Sequence[Member]) -> Iterable[Conflict]:
    for first in earlier:
        for second in later:
            if first.written.isdisjoint(second.accesses) and second.written.isdisjoint(first.accesses):
                continue
            for vector, access in second.accesses.items():
                other = first.accesses.get(vector, Access.NONE)
                if Access.NONE not in (access, other) and (access.writes or other.writes):
                    yield Conflict(first, second, vector, first if other.writes else second)


def first_conflict(earlier: Iterable[Member], later: Sequence[Member]) -> Conflict | None:
    return next(iter(conflicts(earlier, later)), None)


def common_obstacle(members: Sequence[Member]) -> str | None:
    """Returns the reason why some launches can be fused neither vertically nor horizontally, or None."""
    for member in members:
        if member.facts.refusal is not None:
            return f"{member} is not fusable: {member.facts.refusal}"
        if not member.is_within_budget:
            return TOO_MUCH_COPIED
    first = members[0]
    for member in members[1:]:
        if member.facts.shape != first.facts.shape:
            return f"{first} has blocks of {_shape(first)} threads, and {member} of {_shape(member)}"
        if member.kernel.modes != first.kernel.modes:
            return f"{first} and {member} have different fp or bounds modes"
    warped = [member for member in members if member.facts.uses_warps or member.kernel.warp is not None]
    for member in warped[1:]:
        if member.kernel.warp != warped[0].kernel.warp:
            return f"{warped[0]} and {member} do not ask for the same warp size"
    return _size_obstacle(members)


def _shape(member: Member) -> str:
    return "x".join(map(str, member.facts.shape)).removesuffix("x1").removesuffix("x1")


def _size_obstacle(members: Sequence[Member]) -> str | None:
    if len(members) > limits.MOST_MEMBERS:
        return f"a fused kernel has at most {limits.MOST_MEMBERS} members"
    if len({vector for member in members for vector in member.accesses}) > limits.MOST_VECTORS:
        return f"a fused kernel takes at most {limits.MOST_VECTORS} vectors"
    # Each member may add two block counts, and the padding before a value is less than its alignment.
    layouts = [layout_of(Scalar.INT32)] * 2 * len(members)
    layouts += [layout_of(value.type) for member in members for value in split_arguments(member.launch)[1].values()]
    if sum(layout.size + max(layout.alignment - 4, 0) for layout in layouts) > limits.MOST_VALUE_BYTES:
        return f"a fused kernel takes at most {limits.MOST_VALUE_BYTES} bytes of values"
    return None
