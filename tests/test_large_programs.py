"""The programs that benchmarks/compile_time.py times also give the right values."""

import numpy as np

from benchmarks import programs
from tests.backends.building import accepted


def test_a_sum_of_three_thousand_terms(executor):
    text, out = programs.terms(3000)["main.sarek"], np.zeros(3, np.int32)
    executor.load(text).k(np.array([1, -7, 2**20], np.int32), out)
    assert out.tolist() == [3000, -21000, 3000 * 2**20 - 2**32]
    if executor.target:
        accepted(text, executor.target)


def test_a_thousand_constructors(executor):
    cases = np.array([(0, 5), (499, 1), (999, -1)], [("tag", np.int32), ("payload", np.int32)])
    out = np.zeros(3, np.int32)
    executor.load(programs.constructors(1000)["main.sarek"]).k(cases, out)
    assert out.tolist() == [5, 500, 998]
