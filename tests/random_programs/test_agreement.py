"""A quick, seeded run of random programs. `python -m tests.random_programs` is the long one."""

from functools import cache

import pytest
from hypothesis import HealthCheck, given, note, settings

from tests.random_programs import loops
from tests.random_programs.programs import file_text, programs
from tests.random_programs.running import BATCH, bounds_of, first_failure, has_float64, numbered_program
from tests.random_programs.shrinking import shrink
from tests.support.executors import executor_named

SEED = 0


@cache
def batch(first):
    return [numbered_program(SEED, number) for number in range(first, first + BATCH)]


@pytest.mark.parametrize("first", range(0, 5 * BATCH, BATCH))
def test_an_executor_gives_what_the_trees_compute(executor, first):
    assert executor.device is not None
    failure = first_failure(batch(first), [executor], has_float64(first), bounds_of(first))
    command = f"python -m tests.random_programs --kind expressions --seed {SEED} --first {first} --count {BATCH}"
    assert failure is None, f"{failure}\nShrink it with `{command}`."


@pytest.mark.parametrize("first", range(0, 4 * BATCH, BATCH))
def test_an_executor_carries_values_out_of_nested_loops(executor, first):
    nests = [loops.numbered_program(SEED, number) for number in range(first, first + BATCH)]
    failure = loops.KIND.first_failure(nests, [executor], first)
    command = f"python -m tests.random_programs --kind loops --seed {SEED} --first {first} --count {BATCH}"
    assert failure is None, f"{failure}\nShrink it with `{command}`."


@settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(programs(has_float64=True))
def test_the_interpreter_gives_what_the_trees_compute(program):
    note(file_text([program]))
    assert first_failure([program], [executor_named("interp")]) is None


def test_a_wrong_value_is_noticed():
    program = batch(0)[0]
    wrong = type(program)(program.types, program.tree, [program.out[0] ^ 1, *program.out[1:]], program.counters)
    assert first_failure([wrong], [executor_named("interp")]).kind == "wrong value"


def test_shrinking_keeps_only_what_matters():
    program = next(each for each in batch(0) if " lsl " in str(each.tree))
    smallest = shrink(program, lambda candidate: " lsl " in str(candidate.tree), seconds=20)
    assert " lsl " in str(smallest.tree)
    assert len(str(smallest.tree)) < min(600, len(str(program.tree)) / 2)
