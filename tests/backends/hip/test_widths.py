"""HIP at both widths. `hip64_cpu` is also an executor of the traps, the examples and the programs."""

import numpy as np
import pytest

from tests.backends.test_warps import test_tiles as check_fragments
from tests.examples.cases import CASES
from tests.examples.test_examples import run_cases
from tests.passes.test_fragments import PRODUCTS, check_products
from tests.programs.test_programs import check, each_program
from tests.registry import test_warp_table
from tests.stdlib import test_collectives, test_grid_loops
from tests.stdlib.test_device_sort import MATCH, check_match
from tests.support.executors import executor_named, executor_names

NAMES = sorted({"hip32_cpu", "hip64_cpu", "hip64_bitcode", *(name for name in executor_names() if "hip" in name)})


@pytest.fixture(params=NAMES)
def hip(request):
    return executor_named(request.param)


@each_program
def test_every_program_at_32_lanes(path):
    check(executor_named("hip32_cpu").load_file(path), path)


@pytest.mark.parametrize("name", sorted(CASES))
def test_every_example_at_32_lanes(name):
    run_cases(executor_named("hip32_cpu"), name, optimise=False)


@pytest.mark.parametrize(
    "test",
    [
        test_warp_table.test_shuffles_in_a_fixed_block_whose_rows_are_shorter_than_a_warp,
        test_collectives.test_warp,
        test_grid_loops.test_loops_visit_each_index_once,
    ],
)
def test_warp_operations_and_the_library_on_them(hip, test):
    test(hip)


def test_the_library_s_operations_on_a_block(hip):
    test_collectives.test_block(hip, (16, 20), is_fixed=True)


def test_fragments_in_a_whole_wavefront(hip):
    kernel = hip.load(PRODUCTS).k
    check_products(lambda a, b, c, out: kernel(a, b, c, out, 1, grid=1, block=hip.warp_size))


def test_fragments_in_warps_of_32(hip):
    check_fragments(hip)


def test_matching_bytes(hip):
    check_match(hip.load(MATCH), hip.warp_size)


@pytest.mark.parametrize("attributes", ["[@@block 96]", "[@@block 128] [@@warp 32]"])
def test_the_halves_of_a_wavefront_are_warps_that_may_diverge(hip, attributes):
    text = """let%kernel k (o : int64 vector) =
      let t = thread_idx_x in
      if warp_id <> 2 then begin
        let flag c = if c then 1L else 0L in
        o.(4 * t) <- Int64.of_uint64 (warp_ballot (t mod 3 = 0));
        o.(4 * t + 1) <- flag (warp_vote_all (t < 40)) + 2L * flag (warp_vote_any (t = 40));
        o.(4 * t + 2) <- warp_shuffle_down (Int64.of_int32 t) 5;
        o.(4 * t + 3) <- Int64.of_int32 (warp_size + 100 * lane_id)
      end """
    found = np.zeros((128, 4), np.int64)
    hip.load(text + attributes).k(found.ravel(), grid=1)
    for t, row in enumerate(found[:64].tolist()):
        first = t - t % 32
        ballot = sum(1 << lane for lane in range(32) if (first + lane) % 3 == 0)
        assert row == [ballot, 2 if first else 1, t + 5 if t % 32 < 27 else t, 32 + 100 * (t % 32)], t


def test_a_block_of_32_is_a_warp_even_if_its_warp_operations_do_nothing(hip):
    text = "let%kernel k (o : int32 vector) = let _ = warp_shuffle_xor 0 0 in o.(thread_idx_x) <- 1 [@@block 32]"
    found = np.zeros(32, np.int32)
    hip.load(text).k(found, grid=1)
    assert found.tolist() == [1] * 32
