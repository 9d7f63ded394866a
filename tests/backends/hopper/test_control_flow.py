"""Runs the kernels of `control_flow.py` on a Hopper. Anywhere, it checks their values and that they have entries."""

import pytest

from tests.backends.hopper.cases import SINGLE, entries_of
from tests.backends.hopper.control_flow import CONTROL_FLOW
from tests.backends.hopper.test_values import check_on_the_gpu, check_on_the_interpreter

each_case = pytest.mark.parametrize("case", CONTROL_FLOW.values(), ids=CONTROL_FLOW)


@each_case
def test_an_entry_leaves_what_numpy_does(hopper, case):
    kernel = hopper.load(case.text, optimise=True).k
    for launch in (*case.launches(), *case.large()):
        check_on_the_gpu(kernel, launch)


@each_case
def test_the_interpreter_does_too(case):
    check_on_the_interpreter(case.text, case.launches())


@each_case
def test_a_case_has_the_entries_that_its_launches_take(case):
    taken = {f"k{each}" for each in (next(iter(case.launches())).entry, SINGLE)}
    assert {entry.kernel.name for entry in entries_of(case.text)} == taken
