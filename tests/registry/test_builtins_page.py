"""docs/builtins.md says what the code does."""

import re

import numpy as np

import sarekc
from tests.registry.accuracy import BOUNDS
from tests.registry.manual import PAGE, up_to_date_page


def examples(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGE.read_text())


def test_the_table_is_the_registry():
    assert PAGE.read_text() == up_to_date_page(), "run `python -m tests.registry.manual`"


def test_the_bounds_are_those_that_the_tests_hold():
    assert {name: int(bound) for name, bound in re.findall(r"(?m)^\| `(\S+)` \| (\d+) \|", PAGE.read_text())} == BOUNDS


def test_the_sarek_examples_run():
    program = sarekc.load_source("\n".join(examples("ocaml")))
    values, out, sums = np.arange(30, dtype=np.float32), np.zeros(30, np.float32), np.zeros(3, np.float32)
    program.add(values, values, out)
    program.row_sums(out, sums, 10)
    assert sums.tolist() == [90, 290, 490]
    program.decay(values)
    np.testing.assert_allclose(values, np.exp(-np.arange(30)), rtol=1e-6)


def test_the_python_example_runs():
    (example,) = examples("python")
    names = {}
    exec(example, names)
    assert names["samples"]["weight"].tolist() == [6, 24]
