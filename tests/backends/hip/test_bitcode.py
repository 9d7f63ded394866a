"""What AMD's header, maths library and optimiser make of generated HIP has the right values. See hip_bitcode.py.

These are the tests that depend most on them. `SAREKC_TEST_DEVICES=hip32_bitcode,hip64_bitcode` runs any other.
"""

from pathlib import Path

import numpy as np
import pytest

from tests.backends import test_memory
from tests.cases.expectations import cases_in, check
from tests.registry import test_scalar_builtins, test_warp_table
from tests.support.executors import executor_named


@pytest.fixture
def amd():
    return executor_named("hip64_bitcode")


@pytest.mark.parametrize("case", cases_in(Path(__file__).parents[2] / "traps"), ids=str)
def test_a_trap(amd, case):
    check(amd, case)


@pytest.mark.parametrize(
    "test",
    [
        test_scalar_builtins.test_every_name_at_every_type,
        test_scalar_builtins.test_results_that_are_floats_come_out_exactly,
        test_scalar_builtins.test_fast_approximations_are_close,
        test_warp_table.test_votes,
        test_warp_table.test_every_value_type_is_shuffled,
        test_memory.test_accesses_of_different_types_to_one_cell_stay_in_order,
        test_memory.test_an_atomic_subtraction_of_the_least_integer_wraps,
    ],
)
def test_as_on_the_other_executors(amd, test):
    test(amd)


def test_a_wide_store_is_seen_by_a_narrow_load(amd):
    text = """let%kernel k (v : int16 vector) (w : int16 vector) (out : int32 vector) (i : int32) (j : int32) =
      v.(i) <- Int16.of_int 1;
      Array.blit_aligned w 0 v j 8;
      out.(0) <- Int16.to_int v.(i)"""
    out = np.zeros(1, np.int32)
    amd.load(text).k(np.zeros(8, np.int16), np.arange(7, 15, dtype=np.int16), out, 2, 0, grid=1, block=1)
    assert out[0] == 9
