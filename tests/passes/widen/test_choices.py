"""Which kernels are widened, how far, and under which conditions."""

import re

import pytest

import sarekc
from sarekc import driver
from sarekc.analysis.access import alignments
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.fast_entries import UNLIMITED
from sarekc.runtime.compilers import nvrtc
from sarekc.syntax.decode import source_from_text
from tests.support.tools import require

SIGNATURE = (
    "(a : float32 vector) (b : float32 vector) (halves : float16 vector) (bytes : uint8 vector) (ids : int32 vector) "
    "(out : float32 vector) (n : int32)"
)


def analysed(body, attributes="", **options):
    text = f"let%kernel k {SIGNATURE} =\n let i = global_idx_x in\n {body}\n{attributes}"
    return driver.analyse(source_from_text("k.sarek", text), driver.Options(optimise=True, **options))


def entries(body, attributes=""):
    return analysed(body, attributes).fast_entries.within((UNLIMITED,) * 3)


def interior(entry):
    """The statements that a group runs unless it is at an edge."""
    edges = {
        each for loop in entry.kernel.inventory.of(ir.For) if loop.unroll == 1 for each in walk.statements((loop,))
    }
    return [each for each in entry.kernel.inventory.statements if each not in edges]


def narrow_accesses(entry):
    statements = interior(entry)
    loads = [part for each in statements for root in walk.expressions(each) for part in walk.subexpressions(root)]
    accesses = [each for each in (*loads, *statements) if isinstance(each, ir.Load | ir.Store)]
    return sorted(each.memory.name for each in accesses if each.memory in entry.kernel.parameters)


@pytest.mark.parametrize(
    ("body", "width", "narrow"),
    [
        ("out.(i) <- a.(i) +. b.(i)", 4, []),
        ("halves.(i) <- cast a.(i)", 8, []),
        ("bytes.(i) <- cast (255 - Int32.cast bytes.(i))", 16, []),
        ("out.(i) <- cast bytes.(i)", 4, []),
        ("let j = thread_idx_x + (block_dim_x * block_idx_x) in out.(j) <- a.(j)", 4, []),
        ("out.(i) <- (if a.(i) > 0.0 then b.(i) else 0.0)", 4, []),
        ("if a.(i) > 0.0 then out.(i) <- 1.0 else out.(i) <- 2.0", 4, []),
        ("if Int32.cast bytes.(i) > 0 then halves.(i) <- cast 0.0", 4, ["halves"]),
        ("if out.(i) < 0.0 then out.(i) <- 0.0", 4, ["out"]),
        ("out.(i) <- a.(clamp (i - 1) 0 511)", 4, ["a", "a"]),
        ("out.(i) <- a.((i + 1) mod n) -. a.((i + n - 1) mod n)", 4, ["a", "a"]),
        ("out.(i) <- (if i mod n < n / 2 then a.(i + (n / 2)) else a.(i - (n / 2)))", 4, []),
        ("out.(i) <- a.(2 * i) *. a.((2 * i) + 1)", 4, []),
        ("out.(i) <- a.(n - 1 - i)", 4, []),
        ("out.(i) <- a.(i) *. b.(i / 64) *. b.(0)", 4, ["b", "b"]),
        ("out.(i) <- a.(i) +. b.(i mod n)", 4, []),
        ("out.(i) <- a.((ids.(i / n) * n) + (i mod n))", 4, ["ids"]),
        ("out.(i) <- a.(ids.(i))", 4, ["a"]),
        ("out.(i) <- a.(max (i - 1) 0) +. a.(i) +. a.(min (i + 1) (n - 1))", 4, ["a", "a"]),
        ("for k = 0 to 2 do out.(i) <- out.(i) +. a.(i + k) done", 4, []),
        ("out.(i) <- (if i mod 128 < 64 then a.(i + 64) else a.(i - 64))", 4, []),
        ("let s = mut 0.0 in for k = 0 to n - 1 do s := s +. (a.(k) *. b.((k * n) + i)) done; out.(i) <- s", 4, ["a"]),
    ],
)
def test_contiguous_accesses_become_wide_and_shared_ones_happen_once(body, width, narrow):
    entry = entries(body)[0]
    assert entry.summary == f"{width} elements a thread"
    assert narrow_accesses(entry) == narrow


def test_a_load_moves_ahead_of_stores_to_other_vectors():
    (entry,) = entries("out.(i) <- a.(i); b.(i) <- b.(i) +. 1.0")
    order = [(copy.source.name, copy.destination.name) for copy in entry.kernel.inventory.of(ir.Copy)]
    assert order == [("a", "a_cells"), ("b", "b_cells"), ("out_cells", "out"), ("b_cells", "b")]


def test_a_load_waits_for_a_store_that_may_touch_its_cell():
    entry = entries("out.(i) <- a.(i); b.(i) <- out.(i + n)")[0]
    order = [(copy.source.name, copy.destination.name) for copy in entry.kernel.inventory.of(ir.Copy)]
    assert order.index(("out_cells", "out")) < order.index(("out", "out_cells"))


def test_only_the_vectors_that_move_in_chunks_need_more_alignment():
    (entry,) = entries("out.(i) <- Float32.cast bytes.(i) *. a.(0)")
    needs = {
        vector.name: size for vector, size in alignments(entry.kernel).items() if vector in entry.kernel.parameters
    }
    assert needs == {"a": 4, "b": 4, "halves": 2, "bytes": 4, "ids": 4, "out": 16}


def test_a_size_has_one_condition_with_its_greatest_factor():
    entry = entries("halves.(i) <- cast a.(i mod n)")[0]
    assert [each.left.right.value for each in entry.conditions[1:]] == [8]


def test_a_test_that_repeats_is_taken_for_a_border_only_if_its_period_is_long():
    first, second = entries("bytes.(i) <- cast (if i mod n = n - 1 then 255 else Int32.cast bytes.(i))")
    assert [each.right.value for each in first.conditions if each.op.value == ">="] == [1024]
    assert second.summary == "16 elements a thread"


def test_a_helper_whose_parts_double_at_each_line_is_not_expanded():
    mixing = "let x = x lxor (x lsr 3) in " * 24
    (entry,) = entries(f"let hash x = {mixing} x land 63 in out.(i) <- b.(i) +. a.(hash i) +. a.(hash (i + 1))")
    assert narrow_accesses(entry) == ["a", "a"]


def test_an_entry_with_a_condition_is_followed_by_one_without():
    first, second = entries("out.(i) <- a.(i) +. b.(i mod n)")
    assert (first.kernel.name, second.kernel.name) == ("k_widened", "k_widened_2")
    assert len(first.conditions) == len(second.conditions) + 1
    assert narrow_accesses(second) == ["b"]


@pytest.mark.parametrize(
    ("body", "attributes", "reason"),
    [
        ("out.(i) <- a.(i); barrier ()", "", "it has a barrier"),
        ("out.(i) <- Warp.reduce ( +. ) 1.0", "", "it uses warps"),
        ("out.(i) <- float_of_int lane_id", "", "it uses warps"),
        ("out.(i) <- a.(i); ignore (Atomic.add ids 0 1)", "", "it has an atomic"),
        ("out.(i) <- a.(i); memory_fence_device ()", "", "it has a fence"),
        ("let%shared (s : float32) = 8 in s.(n) <- 1.0; out.(i) <- s.(0)", "", "it has a shared array"),
        ("Grid.map2 ( +. ) a b out", "", "it makes its own aligned copies"),
        ("Grid.iter n (fun j -> out.(j) <- a.(j))", "", "it has a loop that neighbouring threads may not run in step"),
        ("out.(i * n) <- a.(i * n)", "", "it has no access that is known to be contiguous and aligned along x"),
        ("out.(i) <- a.(i mod 3) +. a.(i mod 5)", "",
         "it has accesses that would stay narrow, such as `a.(i mod 3)`"),
        ("let h = Array.make 256 0.0 in h.(ids.(i)) <- 1.0; if n > 0 then out.(i) <- h.(n) else b.(i) <- h.(0)", "",
         "it has private arrays that are too large"),
        ("for j = 0 to 15 do out.(i) <- a.(i + j) done; " * 5 + "()", "", "it is too large"),
        ("out.(i) <- a.(i)", "[@@block 33]", "its block has an odd number of threads along x"),
        ("out.(i + global_idx_y) <- 1.0", "", "it has no grid of its own"),
        ("out.(i) <- a.(i)", "[@@grid n / warp_size]", "its grid depends on the size of a warp"),
        ("out.(i) <- a.(i)", "[@@grid int_of_float (sqrt (float_of_int n))]", "its grid has float arithmetic"),
    ],
)  # fmt: skip
def test_a_kernel_that_is_not_widened_has_a_reason(body, attributes, reason):
    assert analysed(body, attributes).not_widened["k"].startswith(reason)


def test_printing_and_assertions_prevent_widening_only_where_they_are_generated():
    for body, reason in ('Printf.printf "%d" i', "it prints"), ("assert (n > 0)", "it has an assertion"):
        assert analysed(f"out.(i) <- a.(i); {body}", debug=True).not_widened == {"k": reason}
        assert analysed(f"out.(i) <- a.(i); {body}").not_widened == {}


def test_an_entry_takes_no_name_that_the_program_has():
    kernel = "(v : int32 vector) = v.(global_idx_x) <- 1\n"
    text = f"let%kernel k {kernel}let%kernel k_widened {kernel}let%pipeline k_widened_2 (v : int32 vector) = k v"
    files = sarekc.compile_source(text, "vulkan", optimise=True).files
    assert list(files) == [f"kernel.{name}.comp" for name in ("k", "k_widened", "k_widened_3", "k_widened_widened")]


@pytest.mark.parametrize("target", ["cuda", "opencl", "vulkan", "metal"])
def test_the_portable_entry_keeps_its_file_and_its_text(target):
    text = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- 1"
    ((name, portable),) = sarekc.compile_source(text, target).files.items()
    assert sarekc.compile_source(text, target, optimise=True).files[name].startswith(portable)


def test_cuda_moves_16_bytes_at_a_time_and_keeps_the_cells_in_registers():
    require("nvrtc")
    (file,) = driver.generate(analysed("halves.(i) <- cast (a.(i) *. Float32.cast halves.(i))"), "cuda")
    ptx = nvrtc.compile_cuda(file, "90", machine_code=False)[0].decode().partition(".entry k_widened")[2]
    assert len(re.findall(r"ld\.global(?:\.nc)?\.v4", ptx)) == 3
    assert len(re.findall(r"st\.global\.v4", ptx)) == 1
    assert ".local" not in ptx
