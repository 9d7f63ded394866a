"""How the commands treat a pipeline that has run-time loops and branches."""

import json

import pytest

from sarekc import driver
from sarekc.syntax.decode import source_from_text
from sarekc.verification.compare import Tolerance
from sarekc.verification.generation import missing_words
from tests.cli.calling import write
from tests.support.tools import require

KERNELS = """let%kernel add (v : int32 vector) (k : int32) = v.(global_idx_x) <- v.(global_idx_x) + k
let%kernel below (v : int32 vector) (k : int32) = v.(k) <- k [@@cover 1] [@@requires k < Vector.length v]
"""
ROUNDS = f"""{KERNELS}let%pipeline once (v : int32 vector) = Device.launch 1 1 (fun () -> v.(0) <- 2 * v.(0))
let%pipeline rounds (v : int32 vector) (n : int32) =
  for i = 1 to n do
    if i mod 3 = 0 then once v else if i = 1 then below v i else add v i
  done
"""


def pipeline_of(body):
    text = f"{KERNELS}let%pipeline p (v : int32 vector) (n : int32) = {body}"
    return driver.analyse(source_from_text("k.sarek", text), driver.Options()).program.pipelines[0]


def test_run_takes_the_pipeline_that_no_other_calls(sarekc):
    assert json.loads(sarekc("run", write("k.sarek", ROUNDS), "v=zeros:2", "n=4", "--json").out)["v"] == [8, 7]


def test_a_kernel_without_a_name_is_not_offered(sarekc):
    write("k.sarek", ROUNDS + "let%kernel other (v : int32 vector) = ()")
    assert sarekc("run", "k.sarek", status=2).err.endswith("--kernel: once, rounds, add, below, other\n")


def test_verify_runs_a_few_rounds(sarekc):
    require("opencl")
    out = sarekc("verify", write("k.sarek", ROUNDS), "--generate", "-d", "opencl").out
    assert out.startswith("with v=random:1003 n=5\n")


def test_inspect_shows_the_loops_and_branches(sarekc):
    body = "for i = n downto 1 do let t = Vector.unwritten 4 0 in below t i; if i > 2 then add v i else add t 1 done"
    write("k.sarek", f"{KERNELS}let%pipeline p (v : int32 vector) (n : int32) = {body}")
    out = sarekc("inspect", "k.sarek", "--no-fuse").out
    assert out[out.index("  temporaries") : out.index("  neighbours")].splitlines() == [
        "  temporaries  t  int32 vector of if n >= 1 then 4 else 0, unwritten",
        "  plan         3 calls in 3 launches",
        "               for i = n downto 1",
        "                 makes t anew",
        "                 requires i < 4, since below (call 1) requires k < Vector.length v",
        "                 1.  below",
        "                 if i > 2",
        "                   2.  add",
        "                 else",
        "                   3.  add",
    ]


@pytest.mark.parametrize(
    ("body", "given", "holds"),
    [
        ("for _ = 1 to 1 lsl n do add v 1 done", {}, lambda v, n: v > 1000 and 1 < n < 9),
        ("for _ = 1 to n * n * n * n do add v 1 done", {}, lambda v, n: 1 < n < 5),
        ("for _ = 1 to Vector.length v do for _ = 1 to Vector.length v do add v n done done", {}, lambda v, n: v < 20),
        (
            "let t = Vector.create Int32 (n * n * n * n) in for i = 1 to Vector.length t do add t i done",
            {},
            lambda v, n: 1 < n < 5,
        ),
        ("for i = 1 to n do below v (500 * i) done", {}, lambda v, n: v > 500 * n > 0),
        ("for i = 1 to n do below v i done", {"v": "zeros:4"}, lambda v, n: 0 < n < 4),
        ("for i = 1 to n do below v (i mod 7) done", {"n": "100000"}, lambda v, n: v > 1000),
        ("for _ = 1 to n do add v 1 done [@@requires n > 5000]", {}, lambda v, n: n > 5000),
    ],
)
def test_generated_values_keep_the_rounds_few_and_meet_their_requirements(body, given, holds):
    chosen = given | dict(missing_words(pipeline_of(body), list(given.items()), 0, 32))
    assert holds(int(chosen["v"].partition(":")[2]), int(chosen["n"])), chosen


@pytest.mark.parametrize(
    ("body", "is_wider"),
    [
        ("for _ = 1 to n do add v 1 done", True),
        ("Device.scan ( + ) 0 n (fun i -> i) v", True),
        ("if n > 0 then Device.iter n (fun i -> v.(i) <- i)", False),
    ],
)
def test_errors_may_build_up_in_a_loop_or_a_scan(body, is_wider):
    assert Tolerance().for_item(pipeline_of(body)).may_regroup == is_wider


def test_inspect_gives_only_the_inputs_of_a_long_formula(sarekc):
    bound = " + ".join(f"(n / {k}) * Vector.length v" for k in range(2, 12))
    write("k.sarek", f"{KERNELS}let%pipeline p (v : int32 vector) (n : int32) = for i = 1 to {bound} do add v i done")
    assert "for i = 1 to (a long formula of n, length(v))\n" in sarekc("inspect", "k.sarek").out
