"""A quick, seeded run of random plain kernels. `python -m tests.random_programs --kind plain` is the long one."""

from collections import Counter

import pytest

from tests.random_programs.plain import first_failure, numbered_program
from tests.random_programs.running import BATCH
from tests.support.capabilities import has
from tests.support.executors import executor_named

SEED = 0


def check(executor, first, tally):
    assert executor.device is not None
    programs = [numbered_program(SEED, number) for number in range(first, first + BATCH)]
    failure = first_failure(programs, [executor], first, tally)
    command = f"python -m tests.random_programs --kind plain --seed {SEED} --first {first} --count {BATCH}"
    assert failure is None, f"{failure}\nShrink it with `{command}`."


def test_both_kinds_of_entry_leave_the_same_bits(executor):
    check(executor, 0, tally := Counter())
    assert tally["launches"] // 2 > BATCH
    assert (tally["fast"] > tally["launches"] // 2) == has(executor.target, "fast entries")


@pytest.mark.parametrize("first", range(BATCH, 7 * BATCH, BATCH))
def test_no_fast_entry_faults_or_races(first):
    """All targets share the widening, and only the interpreter checks each access."""
    check(executor_named("interp"), first, tally := Counter())
    assert tally["fast"] > BATCH
