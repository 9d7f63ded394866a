"""The files in benchmarks/tuning/ are ones that `sarekc tune` could write, and the examples are right under them."""

import re

import pytest

import sarekc
from sarekc import driver
from sarekc.runtime.devices import DEVICE_NAMES
from sarekc.syntax.decode import read_source
from sarekc.tuning import read_tuning
from tests.examples.cases import CASES, EXAMPLES

TUNINGS = sorted((EXAMPLES.parent / "benchmarks" / "tuning").iterdir())


@pytest.mark.parametrize("path", TUNINGS, ids=lambda path: path.stem)
def test_a_tuning_has_listed_values_and_gives_right_results(path):
    kernel, device = path.stem.split(".")
    example = re.sub(r"_b?float\d+$", "", kernel)
    assert device in DEVICE_NAMES
    source, values = EXAMPLES / f"{example}.sarek", read_tuning(path)
    choices = {each.name: each.choices for each in driver.analyse(read_source(source), driver.Options()).tunables}
    assert values.keys() == choices.keys()
    assert [name for name, value in values.items() if value not in choices[name]] == []
    program = sarekc.load(source, tuning=path)
    assert kernel in list(program)
    for case in CASES[example]():
        if not case.defines:
            program[example](*case.arguments)
            case.check()
