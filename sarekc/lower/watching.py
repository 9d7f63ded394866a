"""Lowers a program so that the values of one name can be found in the IR, for an editor to ask about them.

Lowering leaves no variable for a helper's parameter, for example. So each time that it evaluates the watched name, it
also copies the value into a new variable. The IR that results is only ever analysed.
"""

from collections.abc import Iterable

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir import nodes as ir
from sarekc.lower import budget
from sarekc.lower.context import LowerOptions
from sarekc.lower.emitter import NeedsRunTime, Purpose
from sarekc.lower.pipelines import PipelineLowering
from sarekc.lower.values import Bundle, Cell, Frame, Outcome
from sarekc.typecheck import typed


@unique
class Watched:
    """The values of a name: the `variables` that hold them in `kernels`, and those that are `constants`.

    A `Cell` among the constants is a variable that lives only at compile time.
    """

    kernels: tuple[ir.Kernel, ...]
    variables: frozenset[ir.Var]
    constants: tuple[ir.Expr | Cell, ...]


def watch(
    program: typed.Program,
    options: LowerOptions,
    roots: Iterable[typed.Kernel | typed.Pipeline | typed.Use],
    name: Span,
    definition: Span | None,
) -> Watched:
    """Watches the name at a span while some entry points, or some uses of a top-level constant, are lowered.

    Where the name is not read, as in its `definition`, the result has the values at all its uses. The definition is a
    span because each instance of a generic kernel has its own binding there. Nothing is found unless all is data.
    """
    lowering = _Watcher(program, options, name, definition)
    kernels: list[ir.Kernel | None] = []
    for root in roots:
        if isinstance(root, typed.Use):
            lowering.run_statement(root)
        elif isinstance(root, typed.Kernel):
            kernels.append(lowering.kernel_of(root))
        else:
            pipeline = lowering.pipeline_of(root)
            kernels += [launch.kernel for launch in pipeline.launches] if pipeline else [None]
    samples = lowering.here or lowering.elsewhere
    if None in samples or None in kernels or any(each.code == "limit" for each in lowering.diagnostics):
        return Watched((), frozenset(), ())
    variables = frozenset(each for each in samples if isinstance(each, ir.Var))
    constants = tuple(each for each in samples if isinstance(each, ir.Expr | Cell))
    return Watched(tuple(dict.fromkeys(filter(None, kernels))), variables, constants)


_Sample = ir.Var | ir.Expr | Cell | None
"""None stands for a function or a memory, whose contents may differ between threads."""


class _Watcher(PipelineLowering):
    def __init__(self, program: typed.Program, options: LowerOptions, name: Span, definition: Span | None) -> None:
        super().__init__(program.library, options, budget.Budget(len(name.source.text)))
        self._watched_name = name
        self._definition = definition
        self.here: list[_Sample] = []
        self.elsewhere: list[_Sample] = []

    def outcome(self, expr: typed.Expr, frame: Frame, name: str | None = None) -> Outcome:
        outcome = super().outcome(expr, frame, name)
        if isinstance(expr, typed.Use | typed.Builtin) and expr.span == self._watched_name:
            self._sample(outcome, self.here)
        elif isinstance(expr, typed.Use) and expr.binding.span == self._definition:
            self._sample(outcome, self.elsewhere)
        return outcome

    def _step(self, step: typed.Let | typed.LetRec, frame: Frame) -> None:
        """A name that has just been written has no uses yet."""
        super()._step(step, frame)
        if self._definition and step.span.encloses(self._definition):
            for binding, value in list(frame.values.items()):
                if binding.span == self._definition:
                    self._sample(value, self.elsewhere)

    def _sample(self, value: Outcome, samples: list[_Sample]) -> None:
        span = self._watched_name
        if isinstance(value, Bundle) or (isinstance(value, Cell) and value.members):
            for member in value.members:
                self._sample(member, samples)
        elif isinstance(value, Cell):
            if value.var and self.out.purpose is Purpose.FUNCTION:
                raise NeedsRunTime(span)
            # The variable itself is watched, since whoever holds the cell may assign it.
            samples.append(value.var or value)
        elif not isinstance(value, ir.Expr):
            samples.append(None)
        elif ir.is_constant(value):
            samples.append(value)
        elif self.out.purpose is Purpose.FUNCTION:
            # This has the function inlined, so that each call is judged by its own arguments.
            raise NeedsRunTime(span)
        else:
            samples.append(copy := ir.Var("watched", value.type, span, is_temporary=True))
            if self.out.purpose is Purpose.KERNEL:
                self.out.emit(ir.Let(copy, value, span))
