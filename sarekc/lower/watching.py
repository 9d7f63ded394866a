"""Lowers a program so that the values of one name can be found in the IR, for an editor to ask about them.

Lowering leaves no variable for a helper's parameter, for example. So each time that it evaluates the watched name, it
also copies the value into a new variable. The IR that results is only ever analysed.
"""

from collections.abc import Iterable

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir import nodes as ir
from sarekc.lower import budget, cells
from sarekc.lower.context import LowerOptions
from sarekc.lower.emitter import NeedsRunTime, Purpose
from sarekc.lower.pipelines import PipelineLowering
from sarekc.lower.values import Bundle, Cell, Frame, Outcome
from sarekc.typecheck import typed


@unique
class Watched:
    """The values of a name: the `variables` that hold them in `kernels`, and those that are `constants`."""

    kernels: tuple[ir.Kernel, ...]
    variables: frozenset[ir.Var]
    constants: tuple[ir.Expr, ...]


def watch(
    program: typed.Program,
    options: LowerOptions,
    entries: Iterable[typed.Kernel | typed.Pipeline],
    name: Span,
    binding: typed.Binding | None,
) -> Watched:
    """Watches the name at a span while some entry points are lowered. A built-in has no `binding`.

    Where the name is not read, as in its definition, the result has the values of the binding at all its uses.
    """
    lowering = _Watcher(program, options, name, binding)
    kernels: list[ir.Kernel | None] = []
    if binding and binding.definition:
        lowering.run_statement(typed.Use(binding, binding.generics, binding.type, name))
    else:
        for entry in entries:
            if isinstance(entry, typed.Kernel):
                kernels.append(lowering.kernel_of(entry))
            elif pipeline := lowering.pipeline_of(entry):
                kernels += [launch.kernel for launch in pipeline.launches]
    samples = lowering.here or lowering.elsewhere
    variables = frozenset(each for each in samples if isinstance(each, ir.Var))
    constants = tuple(each for each in samples if isinstance(each, ir.Expr))
    is_complete = not any(diagnostic.code == "limit" for diagnostic in lowering.diagnostics) and None not in kernels
    return Watched(tuple(dict.fromkeys(filter(None, kernels))), variables, constants) if is_complete else _NOTHING


_NOTHING = Watched((), frozenset(), ())


class _Watcher(PipelineLowering):
    def __init__(
        self, program: typed.Program, options: LowerOptions, name: Span, binding: typed.Binding | None
    ) -> None:
        super().__init__(program.library, options, budget.Budget(len(name.source.text)))
        self._watched_name = name
        self._binding = binding
        self.here: list[ir.Var | ir.Expr] = []
        self.elsewhere: list[ir.Var | ir.Expr] = []

    def outcome(self, expr: typed.Expr, frame: Frame, name: str | None = None) -> Outcome:
        outcome = super().outcome(expr, frame, name)
        if isinstance(expr, typed.Use | typed.Builtin) and expr.span == self._watched_name:
            self._sample(outcome, self.here)
        elif isinstance(expr, typed.Use) and expr.binding is self._binding:
            self._sample(outcome, self.elsewhere)
        return outcome

    def _step(self, step: typed.Let | typed.LetRec, frame: Frame) -> None:
        """A name that has just been written has no uses yet."""
        super()._step(step, frame)
        if (
            (binding := self._binding)
            and binding in frame.values
            and step.span.start <= binding.span.start < step.span.end
        ):
            self._sample(frame.values[binding], self.elsewhere)

    def _sample(self, value: Outcome, samples: list[ir.Var | ir.Expr]) -> None:
        span = self._watched_name
        if isinstance(value, Bundle):
            for member in value.members:
                self._sample(member, samples)
        elif isinstance(value, Cell):
            self._sample(cells.read_cell(self, value, span), samples)
        elif not isinstance(value, ir.Expr):
            return
        elif ir.is_constant(value):
            samples.append(value)
        elif self.out.purpose is Purpose.FUNCTION:
            # This has the function inlined, so that each call is judged by its own arguments.
            raise NeedsRunTime(span)
        else:
            samples.append(copy := ir.Var("watched", value.type, span, is_temporary=True))
            if self.out.purpose is Purpose.KERNEL:
                self.out.emit(ir.Let(copy, value, span))
