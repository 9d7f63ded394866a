"""Lowers a program's statements, kernels and pipelines, for as long as its budget lasts."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TypeVar

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.ir import nodes as ir
from sarekc.lower import budget
from sarekc.lower.context import LowerOptions
from sarekc.lower.pipelines import PipelineLowering
from sarekc.typecheck import typed

T = TypeVar("T")


def lower_program(program: typed.Program, options: LowerOptions) -> tuple[ir.Program, list[Diagnostic]]:
    """Returns the IR and the diagnostics. If there are errors, the IR holds only the kernels that have none."""
    routines: list[typed.Kernel | typed.Pipeline] = [*program.kernels, *program.pipelines]
    sources = {routine.span.source for routine in routines}
    lowering = PipelineLowering(program.library, options, budget.Budget(sum(len(source.text) for source in sources)))
    lowering.owners_of_names = {name: routine.span for routine in routines for name in typed.names_of(routine)}

    def within_budget(items: Iterable[T]) -> Iterator[T]:
        return takewhile(lambda _: lowering.has_budget_left(), items)

    for statement in within_budget(program.statements):
        lowering.run_statement(statement)
    chosen = [routine for routine in routines if options.only in (None, *typed.names_of(routine))]
    kernels = [lowering.kernel_of(item) for item in within_budget(chosen) if isinstance(item, typed.Kernel)]
    pipelines = [lowering.pipeline_of(item) for item in within_budget(chosen) if isinstance(item, typed.Pipeline)]
    # The library's implementations of built-ins are lowered later, as targets ask for them, and must not run short.
    lowering.budget.left = lowering.budget.allowance
    launched = (launch.kernel for pipeline in pipelines if pipeline for launch in pipeline.launches)
    every = dict.fromkeys([*filter(None, kernels), *launched])
    return ir.Program(tuple(every), tuple(filter(None, pipelines))), [*lowering.diagnostics, *lowering.families]
