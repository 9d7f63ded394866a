"""A quick, seeded run of random launches. `python -m tests.random_programs --kind launches` is the long one."""

from functools import cache

import pytest

from tests.random_programs.launches.running import first_failure, numbered_program
from tests.random_programs.running import BATCH
from tests.support.executors import executor_named

SEED = 0


@cache
def batch(first):
    return [numbered_program(SEED, number) for number in range(first, first + BATCH)]


def check(executor, first):
    assert executor.device is not None
    failure = first_failure(batch(first), [executor], first)
    command = f"python -m tests.random_programs --kind launches --seed {SEED} --first {first} --count {BATCH}"
    assert failure is None, f"{failure}\nShrink it with `{command}`."


@pytest.mark.parametrize("first", range(3 * BATCH, 5 * BATCH, BATCH))
def test_an_executor_leaves_what_the_model_leaves(executor, first):
    check(executor, first)


def test_the_guards_follow_the_model():
    """All executors share the guards, and the interpreter is by far the cheapest."""
    for first in range(5 * BATCH, 25 * BATCH, BATCH):
        check(executor_named("interp"), first)
