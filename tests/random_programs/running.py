"""Runs random programs on executors, and compares what they leave with what the programs' own trees computed."""

import traceback
from dataclasses import dataclass

import numpy as np

from sarekc import driver
from sarekc.api import load_analysed
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.interpreter.dtypes import dtype_of
from sarekc.interpreter.fault import Fault
from sarekc.syntax.decode import source_from_text
from tests.random_programs.effects import ATOMICS
from tests.random_programs.programs import ROUNDS, THREADS, file_text, inputs, seeded_program
from tests.support.capabilities import has
from tests.support.executors import all_executors

BATCH = 10


def has_float64(number):
    """Metal refuses float64, so only every fifth batch has it."""
    return number // BATCH % 5 == 4


@dataclass(frozen=True)
class Failure:
    """`executor` is None if the program did not get past the front end. `kind` stays the same while it shrinks."""

    executor: object
    kind: str
    detail: str

    def __str__(self):
        return f"{self.executor or 'the front end'}: {self.kind}\n{self.detail}"


@dataclass(frozen=True)
class Kind:
    """A family of random programs. A `number` is that of any program in the batch, whose programs share their modes.

    - `program(seed, number)` makes one.
    - `first_failure(programs, executors, number)` runs some, and `text(programs, number)` is the file that it runs.
    - `simpler(program)` lists cheaper forms of one, to try before its tree is shrunk.
    - `has_float64(number)` says whether one may use float64.
    - `target` is the only one that runs them, if there is such a one.
    """

    name: str
    program: object
    first_failure: object
    text: object
    simpler: object
    has_float64: object = has_float64
    target: str | None = None

    def executors(self):
        return [each for each in all_executors() if self.target in (None, each.target)]


def bounds_of(number):
    """No program leaves its memory, so guards must change nothing."""
    return "all" if number // BATCH % 7 == 3 else "edge"


def numbered_program(seed, number):
    return seeded_program(f"{seed}/{number}", has_float64(number))


def raised(executor, problem):
    if isinstance(problem, CompileError):
        errors = CompileError(found for found in problem.diagnostics if found.severity == "error")
        return Failure(executor, errors.diagnostics[0].code, str(errors))
    if isinstance(problem, Fault):
        return Failure(executor, problem.diagnostic.code, str(problem))
    return Failure(executor, type(problem).__name__, "".join(traceback.format_exception(problem, limit=-4)))


def _wrong_values(programs, routine):
    expected = {name: [value for each in programs for value in getattr(each, name)] for name in ("out", "counters")}
    lengths = {
        "out": THREADS * len(programs),
        "cells": THREADS * len(programs),
        "counters": len(ATOMICS) * len(programs),
    }
    given = inputs()
    vectors = {
        p.name: np.array(given[p.name], dtype_of(p.element))
        if p.name in given
        else np.zeros(lengths[p.name], dtype_of(p.element))
        for p in routine.parameters[:-1]
    }
    routine(**vectors, uniform=ROUNDS, grid=1)
    for name, values in expected.items():
        for at, (got, wanted) in enumerate(zip(vectors[name].tolist(), values, strict=True)):
            if got != wanted:
                return f"{name}.({at}) is {got}, and should be {wanted}"
    return None


def checked(text, executors, allows_float64, check):
    """The first failure of a file on an executor, or None. A crash of the compiler is a failure like any other.

    `check` takes the loaded file and the executor, and gives None, or a failure's kind and details.
    """
    executor = None
    try:
        analysed = driver.analyse(source_from_text("random.sarek", text), driver.Options())
        for executor in executors:
            if allows_float64 and not has(executor.target, "float64"):
                continue
            if found := check(load_analysed(analysed, executor.device), executor):
                return Failure(executor, *found)
    except Exception as problem:
        return raised(executor, problem)
    return None


def first_failure(programs, executors, allows_float64=False, bounds="edge"):
    """None if every executor gives every program's values."""

    def check(loaded, _):
        wrong = _wrong_values(programs, loaded.all)
        return wrong and ("wrong value", wrong)

    return checked(file_text(programs, bounds), executors, allows_float64, check)


KIND = Kind(
    "expressions",
    numbered_program,
    lambda programs, executors, number: first_failure(programs, executors, has_float64(number), bounds_of(number)),
    lambda programs, number: file_text(programs, bounds_of(number)),
    lambda program: [],
)
