"""Runs passes over a program, verifies and dumps their results, and shares the work that targets have in common.

Two variables of the environment help to debug a pass. `SAREKC_VERIFY=1` checks the IR after each one. `SAREKC_DUMP`
prints the IR to standard error after the passes that it names, with commas between, or after `all`.
"""

import os
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.ir import nodes as ir
from sarekc.passes.rewriting import FunctionCache

Pass = Callable[[ir.Kernel, FunctionCache], ir.Kernel]
"""Rewrites a kernel and the functions that it calls, and gives the same object if there was nothing to do.

A pass that has settings takes them by keyword, through `functools.partial`. It need not run again on its own result.
"""


def name_of(step: Pass) -> str:
    return step.func.__name__ if isinstance(step, partial) else step.__name__


def _identity_of(step: Pass) -> Hashable:
    return (step.func, *step.keywords.items()) if isinstance(step, partial) else step


class _Results:
    """What one pass has made of each kernel and function."""

    def __init__(self) -> None:
        self.kernels: dict[ir.Kernel, ir.Kernel] = {}
        self.functions: FunctionCache = {}


class PassManager:
    """Serves one program and all its targets. No pass runs twice on one kernel, whichever targets ask for it."""

    def __init__(self) -> None:
        self._results: dict[Hashable, _Results] = {}

    def run(self, program: ir.Program, passes: Iterable[Pass], owner: str = "") -> ir.Program:
        """Raises `CompileError` with the errors of every kernel, from the first pass that has any."""
        for step in passes:
            before, program = program, self._run_one(program, step)
            report(program, name_of(step), owner, has_changed=program is not before)
        return program

    def _run_one(self, program: ir.Program, step: Pass) -> ir.Program:
        # A pass that fails has unfinished functions in its cache, so the results go back only after a success.
        key = _identity_of(step)
        results = self._results.pop(key, None) or _Results()
        errors: list[Diagnostic] = []
        for kernel in program.kernels:
            if kernel not in results.kernels:
                try:
                    changed = results.kernels[kernel] = step(kernel, results.functions)
                    results.kernels[changed] = changed
                except CompileError as problem:
                    errors += problem.diagnostics
                except RecursionError:
                    errors.append(_too_deep(kernel))
        if errors:
            raise CompileError(sorted(dict.fromkeys(errors), key=lambda each: (each.span.source.name, each.span.start)))
        results.functions |= {function: function for function in results.functions.values()}
        self._results[key] = results
        return _with_kernels(program, results.kernels)


def report(program: ir.Program, after: str, owner: str = "", has_changed: bool = True) -> None:
    """Dumps and verifies what a stage has made, if the environment asks for that."""
    if {"all", after} & set(os.environ.get("SAREKC_DUMP", "").split(",")):
        from sarekc.ir.text import program_text

        heading = f"== {owner}: {after}" if owner else f"== {after}"
        sys.stderr.write(f"{heading}\n{program_text(program)}" if has_changed else f"{heading} changed nothing\n")
    if has_changed and os.environ.get("SAREKC_VERIFY") == "1":
        from sarekc.ir.verify import verify

        verify(program, after)


def _too_deep(kernel: ir.Kernel) -> Diagnostic:
    """Python 3.12 and 3.13 have a fixed limit on calls that pass through C, however large the stack is."""
    message = f"`{kernel.name}` is nested too deeply for Python's stack"
    return Diagnostic("limit", message, kernel.span, "name parts of its longest expression with `let`")


def _with_kernels(program: ir.Program, changed: dict[ir.Kernel, ir.Kernel]) -> ir.Program:
    kernels = tuple([changed[kernel] for kernel in program.kernels])
    if kernels == program.kernels:
        return program
    pipelines = (
        replace(pipeline, steps=ir.map_launches(pipeline.steps, lambda old: replace(old, kernel=changed[old.kernel])))
        for pipeline in program.pipelines
    )
    return ir.Program(kernels, tuple(pipelines))
