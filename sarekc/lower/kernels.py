"""Lowers kernels, with their parameters and attributes."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, error
from sarekc.diagnostics.instances import FamilyReports, InstanceReport
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space
from sarekc.ir.target import Modes
from sarekc.lower import budget, launch_views
from sarekc.lower.addressing import as_view
from sarekc.lower.context import KernelState, LowerOptions, NeedsFixedBlock
from sarekc.lower.emitter import Emitter, NeedsRunTime, Purpose
from sarekc.lower.expressions import Evaluator
from sarekc.lower.launch_views import PrivateCopy
from sarekc.lower.loops import lower_body
from sarekc.lower.requirements import Requirements
from sarekc.lower.types import ground, source_type
from sarekc.lower.values import Frame, View
from sarekc.typecheck import typed
from sarekc.typecheck.unify import rank_of

_KERNEL_FORMULAS = "{} may use only constants, parameters, lengths, dimensions, block sizes and `warp_size`"


class KernelLowering(Evaluator):
    """The lowering of a program's kernels. Each kernel is lowered once, even if several pipelines launch it."""

    def __init__(self, library: Callable[[str], typed.Binding], options: LowerOptions, steps: budget.Budget) -> None:
        super().__init__(library, options, steps)
        self._kernels: dict[typed.Kernel, ir.Kernel | None] = {}
        self._has_passed_a_limit = False
        self.owners_of_names: dict[str, Span] = {}
        self.families = FamilyReports()
        self._other_diagnostics = self.diagnostics
        self._family_steps: Counter[Span] = Counter()

    def has_budget_left(self) -> bool:
        """Whether to lower further definitions.

        Once one has run out of steps, the others often use the same helper, and each would take as long to fail.
        """
        return self.budget.left >= 0 and not self._has_passed_a_limit

    def _record_failure(self, problem: CompileError) -> None:
        self.diagnostics.update(dict.fromkeys(problem.diagnostics))
        self._has_passed_a_limit |= isinstance(problem, budget.OutOfStepsError)

    @contextmanager
    def _entry_point(self, node: typed.Kernel | typed.Pipeline) -> Iterator[None]:
        """Encloses the lowering of a kernel or a pipeline, and records its errors.

        The errors of a generic one's instances are kept apart, to be merged, and their steps add up.
        """
        outer, allowance = self.diagnostics, self.budget.allowance
        self.diagnostics = {} if node.family else self._other_diagnostics
        if node.family:
            self.families.add(node.span, InstanceReport(node.name, node.family.item, self.diagnostics))
        try:
            with self.budget.definition():
                yield
                self._family_steps[node.span] += allowance - self.budget.left
                if node.family and self._family_steps[node.span] > allowance:
                    message = f"expanding the instances of `{node.family.name}` takes more than {allowance:,} steps"
                    raise budget.OutOfStepsError(message, node.span, "list fewer types, or make the body smaller")
        except CompileError as problem:
            self._record_failure(problem)
        except RecursionError:
            message = f"the calls of `{node.name}` nest too deeply to be inlined"
            self.diagnostics[Diagnostic("limit", message, node.span, "use a loop in place of repeated calls")] = None
        finally:
            self.diagnostics = outer

    def run_statement(self, statement: typed.Expr) -> None:
        """Evaluates a top-level statement.

        Nothing uses its value, but it may assert something, or try to change a constant that is used.
        """
        try:
            with self.budget.definition():
                self.constant_value(statement, Frame(None, {}), "what stands at the top level")
        except CompileError as problem:
            self._record_failure(problem)

    def kernel_of(self, node: typed.Kernel) -> ir.Kernel | None:
        if node not in self._kernels and self.has_budget_left():
            self._kernels[node] = None
            outer = self.kernel
            try:
                with self._entry_point(node):
                    self._kernels[node] = self._attributed_kernel(node)
            finally:
                self.kernel = outer
        return self._kernels.get(node)

    def _attribute(self, expr: typed.Expr | None, what: str, highest: int) -> int | None:
        if expr is None:
            return None
        number = self.constant(self.constant_value(expr, Frame(None, {}), what), what, expr.span)
        if not 1 <= number <= highest:
            raise error("bad-attribute", f"{what} must be from 1 to {highest:,}, and this is {number}", expr.span)
        return number

    def _attributed_kernel(self, node: typed.Kernel, copy: PrivateCopy | None = None) -> ir.Kernel:
        block = None
        if node.block is not None:
            sides = [self._attribute(side, "a block size", limits.MAX_BLOCK_THREADS) or 1 for side in node.block]
            x, y, z = (*sides, 1, 1)[:3]
            block = (x, y, z)
        warp = self._attribute(node.warp, "a warp size", limits.MAX_BLOCK_THREADS)
        if node.warp is not None and warp is not None and warp & (warp - 1):
            raise error("bad-attribute", f"a warp size is a power of two, and this is {warp}", node.warp.span)
        try:
            return self._kernel(node, KernelState(block, warp), copy)
        except NeedsFixedBlock:
            return self._kernel(node, KernelState(self.options.block, warp), copy)

    def _parameters(
        self, bindings: Sequence[typed.Binding], frame: Frame, copy: PrivateCopy | None = None
    ) -> tuple[ir.Parameter, ...]:
        parameters: list[ir.Parameter] = []
        for binding in bindings:
            type_, span = ground(binding.type, {}), binding.span
            if isinstance(type_, tuple) and type_[0] == "memory":
                element, rank = self.element_type(binding.type, frame, span), rank_of(source_type(type_)) or 1
                memory = ir.Memory(binding.name, Space.VECTOR, element, span, rank=rank)
                if copy is not None and binding in copy.passings:
                    parts, frame.values[binding] = launch_views.taken(memory, copy.passings[binding])
                    parameters += parts
                else:
                    parameters.append(memory)
                    frame.values[binding] = memory if rank == 1 else as_view(memory, span)
            elif (lowered := self.types.of(type_, span)) is None:
                frame.values[binding] = self.zero(type_, span)
            else:
                parameters.append(var := ir.Var(binding.name, lowered, span))
                frame.values[binding] = build.read(var, span)
        return tuple(parameters)

    def _kernel(self, node: typed.Kernel, state: KernelState, copy: PrivateCopy | None) -> ir.Kernel:
        self.kernel, frame = state, Frame(None, {})
        modes = Modes(node.fp or self.options.modes.fp, node.bounds or self.options.modes.bounds)
        parameters = self._parameters(node.parameters, frame, copy)
        with self.emitting(Emitter(Purpose.KERNEL, modes, limits.MAX_KERNEL_STEPS)) as out:
            lower_body(self, node.body, frame)
        grid = None if node.grid is None else self._sizes(node.grid, frame, "a grid")
        if copy is not None and node.grid is None and node.cover is None:
            given = [frame.values[binding] for binding in node.parameters]
            memories = [value for value in given if isinstance(value, (ir.Memory, View))]
            grid = launch_views.grid_over_views(copy.original, [as_view(each, node.span).reach for each in memories])
        requires = Requirements(self)
        self._add_own_requirements(requires, node, frame)
        kernel = ir.Kernel(
            node.name if copy is None else copy.name,
            parameters,
            tuple(state.shared),
            tuple(out.statements),
            modes,
            node.span,
            state.block,
            self._default_block(node, state),
            grid,
            state.warp,
            self._attribute(node.min_blocks, "a number of blocks", 32),
            state.max_threads,
            origins=out.origins,
            requires=requires.in_order(),
            family=self._family_name(node) if copy is None else None,
            original=None if copy is None else node.name,
        )
        if node.block is None and kernel.inventory.has(*ir.TILE_STATEMENTS):
            from sarekc.lower.tile_rules import as_one_thread

            return as_one_thread(kernel, node)
        if node.cover is None:
            return kernel
        from sarekc.lower.cover import with_cover

        extents = self._sizes(node.cover, frame, "a cover")
        return with_cover(self, kernel, extents, node.cover[0].span.to(node.cover[-1].span))

    def _family_name(self, node: typed.Kernel) -> str | None:
        """The instances of an imported kernel form no family if something else has its name."""
        if node.family is None or self.owners_of_names.setdefault(node.family.name, node.span) != node.span:
            return None
        return node.family.name

    def _sizes(self, sides: Sequence[typed.Expr], frame: Frame, what: str) -> tuple[ir.Expr, ...]:
        with self._on_host(_KERNEL_FORMULAS.format(what)):
            return tuple(self.host_expr(self.value(side, frame), side.span, has_block=True) for side in sides)

    def _default_block(self, node: typed.Kernel, state: KernelState) -> ir.Shape:
        block = state.block or self.options.block
        threads, most = math.prod(block), min(state.max_threads or limits.MAX_BLOCK_THREADS, limits.MAX_BLOCK_THREADS)
        if state.block is None:
            return block if threads <= most else (most, 1, 1)
        span = node.block[0].span.to(node.block[-1].span) if node.block else node.span
        if threads > most:
            raise error("bad-attribute", f"this block has {threads:,} threads, and at most {most:,} are allowed", span)
        if state.warp is not None and threads % state.warp:
            raise error("bad-attribute", f"a block of {threads} threads is not whole warps of {state.warp}", span)
        return block

    @contextmanager
    def _on_host(self, hint: str) -> Iterator[None]:
        try:
            with self.emitting(Emitter(Purpose.HOST, self.options.modes, limits.MAX_KERNEL_STEPS)):
                yield
        except NeedsRunTime as need:
            raise error("not-on-host", "the host cannot compute this before the launch", need.span, hint) from None

    def _add_own_requirements(self, found: Requirements, node: typed.Kernel | typed.Pipeline, frame: Frame) -> None:
        has_block = isinstance(node, typed.Kernel)
        hint = _KERNEL_FORMULAS.format("a condition")
        if not has_block:
            hint = "a pipeline's condition may use only constants, parameters, lengths and dimensions"
        for requirement in node.requires:
            with self._on_host(hint):
                condition = self.host_expr(self.value(requirement.condition, frame), requirement.span, has_block)
            found.add_own(condition, requirement.span, node.name)
