"""Tensors and tiles in `run`, `verify` and `tune`."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from sarekc.ir.types import Scalar
from sarekc.verification.compare import Tolerance, compare
from tests.cli.calling import write
from tests.support.tools import require

COPY = """let%kernel copy (a : 'a matrix) (b : 'a matrix) =
  b.{global_idx_y, global_idx_x} <- a.{global_idx_y, global_idx_x}
[@@block 8, 4] [@@cover Matrix.cols b, Matrix.rows b]
"""
NOTHING = "let%kernel k (t : int32 tensor3) = if false then t.{0, 0, 0} <- 0 [@@grid 1]"
MATMUL = """let depth = 8 [@@tune 8, 16]
let%kernel matmul (a : float32 matrix) (b : float32 matrix) (c : float32 matrix) =
  let top = 32 * block_idx_y and left = 32 * block_idx_x in
  let sum = mut (Tile.make 32 32 0.0) in
  for k = 0 to ceil_div (Matrix.cols a) depth - 1 do
    sum := Tile.mad (Tile.load a top (depth * k) 32 depth) (Tile.load b (depth * k) left depth 32) sum
  done;
  Tile.store c top left sum
[@@grid ceil_div (Matrix.cols c) 32, ceil_div (Matrix.rows c) 32]
[@@requires Matrix.cols a = Matrix.rows b]
"""


def copying(element="int32", more=""):
    return write("copy.sarek", COPY.replace("'a", element) + more)


def test_nested_lists_sizes_and_files_give_shapes(sarekc):
    np.save("a.npy", np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
    for a in ("[[0,1,2],[3,4,5]]", "iota:2x3", "a.npy"):
        printed = sarekc("run", copying(), f"a={a}", "b=zeros:2x3", "--json", "--save", "b=b.npy").out
        assert json.loads(printed)["b"] == np.load("b.npy").tolist() == [[0, 1, 2], [3, 4, 5]]


def test_lists_below_the_last_axis_are_elements(sarekc):
    printed = sarekc("run", copying("(int32 * bool)"), "a=[[[1,true],[2,false]]]", "b=zeros:1x2").out
    assert printed == "b : (int32 * bool) matrix, 1 x 2\n  [0]  (1, true)   (2, false)\n"


@pytest.mark.parametrize(("given", "shape"), [("[]", "0 x 0"), ("[[],[]]", "2 x 0"), ("random:0x3", "0 x 3")])
def test_an_empty_tensor(sarekc, given, shape):
    assert sarekc("run", copying(), "a=[]", f"b={given}").out == f"b : int32 matrix, {shape}\n"
    printed = json.loads(sarekc("run", copying(), "a=[]", f"b={given}", "--json").out)
    assert printed["b"] == [[]] * int(shape[0])


def test_each_row_has_its_index_and_a_large_tensor_shows_its_corners(sarekc, monkeypatch):
    bump = write("k.sarek", "let%kernel k (t : int32 tensor3) = t.{0, 0, 0} <- 7 [@@grid 1] [@@block 1]")
    assert sarekc("run", bump, "t=iota:2x1x2").out == "t : int32 tensor3, 2 x 1 x 2\n  [0, 0]  7  1\n  [1, 0]  2  3\n"
    monkeypatch.setenv("COLUMNS", "50")
    assert sarekc("run", bump, "t=iota:3x10x100").out.splitlines() == [
        "t : int32 tensor3, 3 x 10 x 100",
        "  [0, 0]     7     1     2  ...    97    98    99",
        "  [0, 1]   100   101   102  ...   197   198   199",
        "  [0, 2]   200   201   202  ...   297   298   299",
        "  [0, 3]   300   301   302  ...   397   398   399",
        "     ...",
        "  [2, 8]  2800  2801  2802  ...  2897  2898  2899",
        "  [2, 9]  2900  2901  2902  ...  2997  2998  2999",
        "  min 1, max 2999, mean 1499.5; --json shows all",
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("zeros:6", "the size of a matrix is 2 whole numbers from 0 to 2147483647, as in zeros:2x3"),
        ("random:2x-1", "the size of a matrix"),
        ("zeros:2000000000x2000000000", "no memory can hold"),
        ("[1,2]", "`a` is a matrix, so `a[0]` must be a list"),
        ("[[1,2],[3]]", "`a[1]` has a length of 1, but `a[0]` has one of 2"),
        ("[[1,2.5]]", "`a[0][1]` must be an int32"),
        ("7", "takes nested JSON lists such as [[1,2],[3,4]]"),
        ("flat.npy", "`a` is a matrix, with 2 axes, but flat.npy has the shape (4,)"),
    ],
)
def test_a_wrong_value_is_refused(sarekc, given, message):
    np.save("flat.npy", np.zeros(4, np.int32))
    assert message in sarekc("run", copying(), f"a={given}", "b=zeros:1x2", status=2).err


def test_a_missing_tensor_gets_an_example(sarekc):
    assert "t (int32 tensor3); for example t=zeros:2x3x4" in sarekc("run", write("k.sarek", NOTHING), status=2).err


def test_a_difference_is_shown_with_its_index_along_each_axis(sarekc):
    require("opencl")
    odd = 'let%sarek_intrinsic (odd : int32 -> int32) = { opencl = "(%s & 5)"; default = (fun x -> x) }\n'
    path = write("k.sarek", odd + COPY.replace("'a", "int32").replace("<- a", "<- odd a"))
    report = sarekc("verify", path, "a=[[0,1],[4,2]]", "b=zeros:2x2", "-d", "opencl", "--no-optimise", status=1).out
    assert "wrote b (2 x 2)" in report
    assert re.findall(r"(\[.*\]) +(\d+) +(\d+)", report) == [("[1, 1]", "2", "0")]


@pytest.mark.parametrize(
    ("requires", "given", "chosen"),
    [
        ("true", [], "a=random:264x264 b=random:264x264"),
        ("true", ["b=zeros:3x5"], "a=random:3x5"),
        ("Matrix.cols a = Matrix.cols b && Matrix.cols b <= 32", [], "a=random:150x32 b=random:150x32"),
        ("Matrix.rows a = 2 * Matrix.cols b", ["b=zeros:3x5"], "a=random:10x5"),
    ],
)
def test_generated_shapes_meet_the_conditions(sarekc, requires, given, chosen):
    require("opencl")
    path = copying(more=f"[@@requires {requires}]")
    assert sarekc("verify", path, *given, "--generate", "-d", "opencl").out.startswith(f"with {chosen}\n")


def test_a_free_sum_may_differ_by_a_little_of_a_typical_element():
    expected = np.float32([-1e30, -1e30, -1e30, 10, 20, 1e-3, 30, 0, np.inf])

    def differing(error, **options):
        actual = expected + np.float32([0, 0, 0, 0, 0, error, 0, 0, 0])
        return compare(expected, actual, Scalar.FLOAT32, Tolerance(**options), is_ordered=True).differing.tolist()

    assert differing(1e-4, may_regroup=True) == []
    assert (
        differing(1e-4) == differing(1e-4, may_regroup=True, absolute=1e-6) == differing(0.01, may_regroup=True) == [5]
    )


def test_a_product_whose_terms_cancel_is_verified_in_strict_mode(sarekc):
    require("opencl")
    generator = np.random.default_rng(0)
    a, b = (100 * generator.standard_normal(shape, np.float32) for shape in [(40, 70), (70, 50)])
    np.save("a.npy", a)
    np.save("b.npy", b)
    call = write("k.sarek", MATMUL), "a=a.npy", "b=b.npy", "c=zeros:40x50", "-d", "opencl", "--fp", "strict"
    assert "opencl  agrees" in sarekc("verify", *call).out
    sarekc("run", *call, "--block", "3", "--save", "c=c.npy")
    np.testing.assert_allclose(np.load("c.npy"), a.astype(np.float64) @ b, atol=0.2)


def test_tiles_are_tuned(sarekc):
    values = "a=random:20x40", "b=random:40x9", "c=zeros:20x9"
    progress = sarekc("tune", write("k.sarek", MATMUL), *values, "-d", "interp", "-o", "out.toml").err
    assert "disagrees" not in progress
    assert tomllib.loads(Path("out.toml").read_text())["depth"] in (8, 16)


def test_a_kernel_that_is_launched_on_a_view_is_no_second_choice(sarekc):
    source = """let%kernel bump (v : int32 vector) = v.(global_idx_x) <- v.(global_idx_x) + 1
    let%pipeline second (m : int32 matrix) = bump (Matrix.row m 1)
    """
    assert json.loads(sarekc("run", write("k.sarek", source), "m=zeros:3x1", "--json").out) == {"m": [[0], [1], [0]]}
    assert sarekc("run", write("k.sarek", source + NOTHING), status=2).err.endswith("--kernel: second, bump, k\n")
