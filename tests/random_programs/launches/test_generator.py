"""The generator of launches reaches what it is meant to, and its harness notices a wrong result."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest

from tests.random_programs.launches.programs import file_text
from tests.random_programs.launches.running import first_failure, numbered_program
from tests.random_programs.launches.threads import Outcome
from tests.random_programs.shrinking import shrink
from tests.support.executors import executor_named

COUNT = 400
SPELLINGS = {
    "bounds edge": r"@@bounds edge",
    "bounds all": r"@@bounds all",
    "bounds none": r"@@bounds none",
    "helper in an edge store": r"out\d+\.\(i\) <- \(helper",
    "match in an edge store": r"out\d+\.\(i\) <- \(match",
    "atomic in an edge store": r"out\d+\.\(i\) <- .*Atomic",
    "atomic at the id": r"Atomic\.\w+ cells\d+ i ",
    "ticket": r"tickets\d+\.\(\(Atomic",
    "barrier": r"barrier \(\)",
    "shared array": r"let%shared",
    "shared atomic": r"Atomic\.\w+ bins",
    "shuffle": r"warp_shuffle",
    "block sum": r"Block\.(reduce|scan)",
    "warp barrier": r"warp_barrier",
    "ballot": r"warp_ballot",
    "warps in a block with rows": r"(?s)warp_.*@@block \d+, [48]",
    "block with rows": r"@@block 4, 2",
    "block chosen at the launch": r"\n\[@@fp",
    "vector of records": r": (point|item) vector",
    "vector of variants": r": shape vector",
    "private array of records": r"\[\|.*\{ px",
    "store to a field": r"\.\(i\)\.\w+ <-",
    "float formula": r"\) -\. \(.* \*\. ",
    "float64": r": float64",
    "id in int64": r"Int64\.of_int32 block_dim_x",
    "id in uint32": r"Uint32\.of_int32 block_dim_x",
    "id in uint64": r"Uint64\.of_int32 block_dim_x",
    "id through a helper": r"\(spell_id ",
    "upper bound on the id": r"\(i < ",
    "aligned copy at the id": r"blit_aligned in\d+ i ",
    "while": r"while k",
    "tail recursion": r"let rec go",
}
CASES = (
    "fault",
    "ends before a statement",
    "ends before an inner statement",
    "ends before a late branch",
    "ends before a round",
    "ending prevents a store",
    "ending prevents an atomic",
    "ending prevents a fault",
    "store is dropped past the end",
    "store of a missing value is dropped",
    "store of a missing value is dropped, in part",
    "store happens after a missing load",
    "dropped store has effects in its value",
    "dropping a store prevents a fault",
    "missing operand",
    "missing operand of a division",
    "missing index of a vector",
    "missing index of a private array",
    "missing condition",
    "missing bound of a loop",
    "store at a missing index",
    "skipped assignment",
    "variable is valid again",
    "valid tag with a missing payload",
    "helper leaves a missing argument out",
    "stray load gives zero",
    "stray: a store does nothing",
    "stray: an atomic does nothing",
    "stray: a copy does nothing",
)


@cache
def programs():
    return [numbered_program(0, number) for number in range(COUNT)]


@cache
def texts():
    return [file_text([program]) for program in programs()]


@pytest.mark.parametrize("feature", SPELLINGS)
def test_some_kernel_has(feature):
    assert any(re.search(SPELLINGS[feature], text) for text in texts())


def test_threads_meet_every_case_of_the_bounds_rule():
    met = Counter(case for program in programs() for _, outcome in program.trials for case in outcome.cases)
    assert [case for case in CASES if met[case] < 2] == []


def test_vectors_are_unequal_ragged_and_sometimes_empty():
    launches = [launch for program in programs() for launch, _ in program.trials]
    lengths = [{len(each) for name, each in launch.vectors.items() if name.startswith("out")} for launch in launches]
    is_ragged = [any(n % launch.block[0] for n in found) for launch, found in zip(launches, lengths, strict=True)]
    assert sum(len(found) > 1 for found in lengths) > len(launches) / 4
    assert sum(is_ragged) > len(launches) / 2
    assert any(0 in found for found in lengths)


def test_a_seed_and_a_number_decide_a_program():
    assert numbered_program(0, 7).trials == programs()[7].trials
    assert file_text([numbered_program(0, 7)]) == texts()[7] != file_text([numbered_program(1, 7)])


def unguarded_program():
    """One that changes a vector, with a single launch."""
    found = (replace(each, trials=each.trials[:1]) for each in programs() if each.bounds == "none")
    return next(each for each in found if each.trials[0][0].vectors != each.trials[0][1].vectors)


def test_a_wrong_value_and_an_absent_fault_are_noticed():
    program, interpreter = unguarded_program(), [executor_named("interp")]
    launch = program.trials[0][0]
    assert first_failure([program], interpreter) is None
    for vectors, kind in ((launch.vectors, "wrong value"), (None, "no fault")):
        wrong = replace(program, trials=((launch, Outcome(vectors, Counter())),))
        assert first_failure([wrong], interpreter).kind == kind


def test_shrinking_keeps_only_what_matters():
    def prevents_an_atomic(program):
        return any("ending prevents an atomic" in outcome.cases for _, outcome in program.trials)

    program = max(filter(prevents_an_atomic, programs()[:40]), key=lambda each: len(str(each.tree)))
    smallest = shrink(program, prevents_an_atomic, seconds=60)
    assert prevents_an_atomic(smallest)
    assert len(str(smallest.tree)) < len(str(program.tree)) / 2
