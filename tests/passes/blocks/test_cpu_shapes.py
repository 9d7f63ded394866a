"""The shapes that C compilers vectorise. tests/examples checks the values of these kernels."""

import re

import pytest

from tests.backends.building import text_of
from tests.examples.cases import EXAMPLES


def block_function(text):
    """The code of a block, on one line."""
    return " ".join(re.search(r"(?s)static void \w+_block\(.*?\n}", text_of(text, "cpu"))[0].split())


def example(name):
    return block_function((EXAMPLES / f"{name}.sarek").read_text())


def test_a_guard_is_the_end_of_the_loop():
    code = example("vector_add")
    assert "thread_x < end_x; thread_x++) { int32_t i = first_x + thread_x; c[i] = a[i] + b[i]; }" in code
    assert "if" not in code.split()


def test_each_axis_has_a_loop_and_x_is_innermost():
    code = example("matmul_threads")
    assert re.search(r"thread_y\+\+\) \{ for \(int32_t thread_x", code)
    assert not re.search(r"thread (&|>>|/|%) ", code)


def test_interior_blocks_have_no_clamps():
    interior, edge = example("stencil").split("} else {")
    assert "(x - 1)]" in interior
    assert "clamp" not in interior
    assert "clamp" in edge


def test_a_uniform_loop_goes_outside_and_records_are_split_by_field():
    code = example("nbody")
    assert "float each_pull_x[128];" in code
    assert "Vec each_" not in code
    assert "j < count; j++) { for (int32_t thread_x = 0; thread_x < 128; thread_x++) {" in code


def test_a_divergent_loop_runs_under_a_mask():
    assert "while (left != 0) { left = 0; for (int32_t lane = 0; lane < 64; lane++) {" in example("mandelbrot")


def test_a_masked_loop_passes_no_records():
    assert "step(" not in example("mandelbrot")


@pytest.mark.parametrize(("index", "is_outside"), [("(k * 64) + i", True), ("(i * n) + k", False)])
def test_a_thread_that_walks_along_its_own_row_keeps_its_loop(index, is_outside):
    code = block_function(f"""
        let%kernel k (a : float32 vector) (sums : float32 vector) (n : int32) =
          let i = thread_idx_x and sum = mut 0.0 in
          for k = 0 to n - 1 do sum := sum +. a.({index}) done;
          sums.(i) <- sum
        [@@block 64] [@@bounds none]""")
    assert bool(re.search(r"k\w*\+\+\) \{ for \(int32_t thread_x", code)) == is_outside


def test_only_the_inner_loops_of_a_large_nest_are_unrolled():
    code = block_function("""
        let%kernel k (v : int32 vector) =
          let x = mut v.(thread_idx_x) in
          for[@unroll] a = 0 to 15 do for[@unroll] b = 0 to 14 do for[@unroll] c = 0 to 13 do
            x := (x * 3) lxor (a + (b * c))
          done done done;
          v.(thread_idx_x) <- x""")
    assert re.findall(r"unroll (\d+)", code) == ["15", "14"]
