"""One table of the ways to write the global id, which the edge guards and fusion must both recognise."""

import numpy as np
import pytest

from sarekc import driver
from sarekc.interpreter.fault import Fault
from sarekc.passes.fusion.plan import Merge
from tests.passes.helpers import analyse, body_text, kernel_of, run

HELPERS = """
type place = { first : int32; offset : int32 }
let index t b d = (d * b) + t
let of_place p = p.first + p.offset
let shifted (b : int32) bits = b lsl bits
let own_id () = thread_idx_x + block_dim_x * block_idx_x
"""
FIXED = "[@@block 4]"


def spelt_in(module):
    thread, block, width = (f"{module}.of_int {name}" for name in ("thread_idx_x", "block_idx_x", "block_dim_x"))
    return f"{block} * {width} + {thread}"


IN_ANY_BLOCK = [
    "i",
    "get_global_id 0",
    "thread_idx_x + (block_dim_x * block_idx_x)",
    "(block_idx_x * block_dim_x) + thread_idx_x",
    "let base = block_idx_x * block_dim_x in base + thread_idx_x",
    "(block_idx_x + 1) * block_dim_x + thread_idx_x - block_dim_x",
    "2 * thread_idx_x + block_idx_x * block_dim_x - thread_idx_x",
    "(i lsl 1) - i",
    "index thread_idx_x block_idx_x block_dim_x",
    "own_id ()",
    "fst (i, n)",
    "let p = { first = block_idx_x * block_dim_x; offset = thread_idx_x } in p.offset + p.first",
    "of_place { first = block_idx_x * block_dim_x; offset = thread_idx_x }",
    *(f"{module}.of_int i" for module in ("Uint32", "Int64", "Uint64")),
    *map(spelt_in, ("Uint32", "Int64", "Uint64")),
    "Int64.of_int (block_idx_x * block_dim_x) + Int64.of_int thread_idx_x",
    f"Int64.to_int ({spelt_in('Int64')})",
]
IN_A_FIXED_BLOCK = [
    "4 * block_idx_x + thread_idx_x",
    "(block_idx_x lsl 2) + thread_idx_x",
    "shifted block_idx_x 2 + thread_idx_x",
    "4L * Int64.of_int block_idx_x + Int64.of_int thread_idx_x",
    "i * block_dim_y",
]
SPELLINGS = [
    *((index, attributes) for index in IN_ANY_BLOCK for attributes in ("", FIXED)),
    *((index, FIXED) for index in IN_A_FIXED_BLOCK),
]
# These equal the global id, so fusion may use them, but the language gives them no edge guard.
UNGUARDED = ["i + n - n", "-(-i)", "Int64.to_int (Int64.of_int i + 4294967296L)", "i + 65536 * (65536 * n)"]
LOOK_ALIKES = [
    "i + 1",
    "thread_idx_x",
    "8 * block_idx_x + thread_idx_x",
    "i + n",
    "Int64.of_int i + 4294967296L",
    "Int64.of_int (i + max_int) - Int64.of_int max_int",
    "Int8.to_int (Int8.of_int i)",
    "let m = mut n in let before = m in m := m + 1; i + m - before",
    "let m = mut i in m := m + n; m",
    "let first = a.(0) in out.(0) <- 1; i + first - a.(1)",
]


def step(index, attributes="", body="out.(j) <- 3 * a.(j) + n", name="step"):
    return (
        f"let%kernel {name} (a : int32 vector) (out : int32 vector) (n : int32) =\n"
        f"  let i = global_idx_x in ignore i;\n  let j = ({index}) in {body}\n{attributes}\n"
    )


def pipeline(kernel="step", name="p"):
    """Two chains side by side. The second has a temporary, and starts at a block other than 0."""
    return (
        f"let%pipeline {name} (a : int32 vector) (b : int32 vector) (c : int32 vector) (d : int32 vector) =\n"
        "  let t = Vector.create Int32 (Vector.length a + 2) in\n"
        f"  {kernel} a b 1; {kernel} b c 2; {kernel} a t 3; {kernel} t d 4\n"
    )


def assert_two_chains(text):
    (plan,) = analyse(HELPERS + text + pipeline()).fused.plans
    assert [launch.chains for launch in plan.launches] == [((0, 1), (2, 3))]
    assert [temporary.name for temporary in plan.removed] == ["t"]


@pytest.mark.parametrize(("index", "attributes"), SPELLINGS)
def test_every_spelling_is_guarded(index, attributes):
    kernel = kernel_of(HELPERS + step(index, attributes))
    assert run(kernel, [1, 2, 3], [0] * 5, 1, blocks=2, threads=4)[1] == [4, 7, 10, 0, 0]


@pytest.mark.parametrize(("index", "attributes"), SPELLINGS)
def test_every_spelling_is_fused(index, attributes):
    assert_two_chains(step(index, attributes))


@pytest.mark.parametrize("index", UNGUARDED)
def test_what_only_equals_the_id_is_fused_but_gets_no_guard(index):
    assert_two_chains(step(index))
    with pytest.raises(Fault):
        run(kernel_of(HELPERS + step(index)), [1, 2, 3], [0] * 5, 1, blocks=2, threads=4)


@pytest.mark.parametrize("bound", ["i + n - n < n", "Int64.of_int (i + 1) <= Int64.of_int n", "i + n < n + n"])
def test_a_bound_on_what_only_equals_the_id_leaves_the_guard(bound):
    kernel = kernel_of(step("i", body=f"if {bound} then out.(j) <- a.(j)"))
    assert run(kernel, [1, 2, 3], [0] * 5, 8, blocks=2, threads=4)[1] == [1, 2, 3, 0, 0]


@pytest.mark.parametrize("index", LOOK_ALIKES)
def test_what_may_differ_from_the_id_is_neither_guarded_nor_chained(index):
    analysed = analyse(HELPERS + step(index, FIXED) + pipeline())
    assert "return" not in body_text(analysed.program.kernels[0])
    assert {pair.merge for pair in analysed.fused.plans[0].neighbours} <= {Merge.NONE, Merge.HORIZONTAL}


def test_members_with_ids_of_different_types_share_their_guards():
    kernels = step("i", name="narrow") + step(spelt_in("Uint64"), name="wide")
    text = kernels + "let%pipeline p (a : int32 vector) (b : int32 vector) = narrow a b 1; wide b a 2"
    guards = [line for line in body_text(analyse(text).fused.program.kernels[-1]).splitlines() if "if" in line]
    assert guards == ["if ((i < Length(a)) && (i < Length(b)))", "if ((i < Length(b)) && (i < Length(a)))"]


def test_chaining_wide_ids_leaves_the_launchers_of_a_pipeline_as_they_are():
    def launchers(fuse):
        source = analyse(step(spelt_in("Int64")) + pipeline()).source
        header = driver.header(driver.analyse(source, driver.Options(fuse=fuse)))
        names = ("p_launch(", "p_enqueue(", "p_workspace_size(", "p_pack(")
        return [header.split(f" {name}")[1].split("{")[0] for name in names]

    assert launchers(fuse=True) == launchers(fuse=False)


def unfused_results(lengths):
    """What the four launches give when each covers the elements that both of its vectors have."""
    a, b, c, d = (np.arange(length, dtype=np.int32) + 10 * place for place, length in enumerate(lengths))
    t = np.zeros(len(a) + 2, np.int32)
    for source, out, n in ((a, b, 1), (b, c, 2), (a, t, 3), (t, d, 4)):
        count = min(len(source), len(out))
        out[:count] = 3 * source[:count] + np.arange(count) + n
    return [vector.tolist() for vector in (a, b, c, d)]


@pytest.mark.parametrize(("bounds", "cases"), [("edge", SPELLINGS), ("all", SPELLINGS[-12:])], ids=["edge", "all"])
def test_fused_results_equal_unfused_ones_on_ragged_lengths(executor, bounds, cases):
    """The id is also stored, so that a wrong id shows even where the access became a variable."""
    body = "out.(j) <- 3 * a.(j) + [| 0; 1; 2; 3; 4; 5; 6; 7; 8; 9; 10; 11; 12; 13; 14; 15 |].(j) + n"
    # A compiled executor takes every third spelling, since each costs it a kernel.
    cases = cases if executor.name == "interp" else cases[::3]
    text = HELPERS + "".join(
        step(index, f"{attributes} [@@bounds {bounds}]", body, f"step{n}") + pipeline(f"step{n}", f"p{n}")
        for n, (index, attributes) in enumerate(cases)
    )
    programs = [executor.load(text, fuse=fuse, block=(4, 1, 1)) for fuse in (True, False)]
    for number, case in enumerate(cases):
        assert f"p{number}_0" in programs[0]
        for lengths in ((9, 5, 14, 13), (3, 10, 7, 2), (6, 0, 4, 11)):
            for program in programs:
                vectors = [np.arange(length, dtype=np.int32) + 10 * place for place, length in enumerate(lengths)]
                program[f"p{number}"](*vectors)
                assert [vector.tolist() for vector in vectors] == unfused_results(lengths), (case, lengths)
