"""`sarekc tune` and `--tuning`. No test depends on which candidate is the fastest: tests/tuner has that logic."""

import json
import re
import signal
import sys
import tomllib
from pathlib import Path

import pytest

from sarekc.runtime.devices import open_device
from tests.cli.calling import ADD_VALUES, finish, interruptible, start, tree, write
from tests.support.tools import require

SCALE = """let threads = 32 [@@tune 16, 32]
let%kernel scale (v : float32 vector) = v.(global_idx_x) <- 2.0 *. v.(global_idx_x) [@@block threads]
"""
# `step` is wrong in another way at each of its other values.
FLAWED = """let step = 1 [@@tune 0, 1, 2, 3, 4, 5, 6]
let%kernel k (v : int32 vector) =
  let one = Array.make step 1 and i = global_idx_x in
  if step = 4 then v.(i + 1000) <- 0;
  v.(i) <- v.(i) + (if step = 2 then 2 else one.(0))
[@@block 8] [@@grid if step = 5 then -(Vector.length v) else 1] [@@requires step <> 3 || Vector.length v > 99]
"""


def tuned(path="out.toml"):
    return tomllib.loads(Path(path).read_text())


def tune(text, *more, device="interp"):
    return "tune", write("k.sarek", text), "-d", device, "-o", "out.toml", *more


def outcomes(progress):
    return dict(re.findall(r"(?m)^\[ *\d+/\d+\] (.*?)  (.*)$", progress))


def natively(code, values):
    """A kernel that runs `code` on OpenCL if `bad` is 1."""
    return f"""let bad = 0 [@@tune {values}]
let%sarek_intrinsic (trouble : int32 -> int32) = {{ opencl = "{code}"; default = (fun x -> x) }}
let%kernel k (v : int32 vector) = v.(global_idx_x) <- (if bad = 1 then trouble v.(global_idx_x) else 7)
[@@block 8 + bad]
"""


SPIN = "({ volatile int forever = 1; while (forever) {} %s; })"


@pytest.mark.parametrize("device", ["interp", "opencl", "vulkan"])
def test_the_winner_of_the_ranking_is_written_and_read_back(sarekc, device):
    if device != "interp":
        require(device)
    result = sarekc(*tune(SCALE, "v=random:1000", device=device))
    assert list(outcomes(result.err)) == ["threads=32", "threads=16"]
    assert "skipped" not in result.err
    assert tuned() == {"threads": int(result.out.splitlines()[1].split()[1])}
    manifest = json.loads(sarekc("inspect", "k.sarek", "--json", "--tuning", "out.toml").out)
    assert manifest["kernels"][0]["block"] == [tuned()["threads"], 1, 1]


def test_each_flaw_is_skipped_with_its_reason(sarekc):
    result = sarekc(*tune(FLAWED, "v=iota:8"))
    said = outcomes(result.err)
    assert said["step=0"].startswith("skipped: does not build: k.sarek:3:")
    assert said["step=2"] == "skipped: disagrees with the defaults: `v` differs in 8 of its 8 elements"
    assert re.match(r"skipped: cannot launch: `k` requires `step <> 3 \|\| Vector.length v > 99`", said["step=3"])
    assert re.match(r"skipped: fails: k.sarek:4:\d+: index 1000 is out of range", said["step=4"])
    assert re.match("skipped: cannot launch: .* negative", said["step=5"])
    assert tuned()["step"] in (1, 6)
    assert "tried 7 of 7 combinations; timed: 2;" in result.out


def test_a_kernel_is_never_run_on_its_own_output(sarekc):
    append = """let threads = 4 [@@tune 2, 4]
let%kernel k (out : int32 vector) (count : int32 vector) = out.(Atomic.add count 0 1) <- global_idx_x
[@@block threads] [@@grid 8 / threads]"""
    result = sarekc(*tune(append, "out=zeros:8", "count=zeros:1", "--unordered", "out"))
    assert "timed: 2" in result.out


def test_floats_are_compared_as_verify_does(sarekc):
    call = tune("let gain = 1.0 [@@tune 1.00001, 1.01]\nlet%kernel k (v : float32 vector) = v.(0) <- gain [@@block 1]")
    said = outcomes(sarekc(*call, "v=zeros:1").err)
    assert ["disagrees" in said[f"gain={gain}"] for gain in ("1.0", "1.00001", "1.01")] == [False, False, True]
    assert "timed: 3" in sarekc(*call, "v=zeros:1", "--rtol", "0.1").out


def test_a_fixed_constant_is_recorded_but_not_tuned(sarekc):
    write("config.sarek", "let blocks = 1 [@@tune 1, 2]")
    text = SCALE.rstrip() + " [@@grid Config.blocks]"
    result = sarekc(*tune(text, "v=iota:8", "-D", "threads=8"))
    assert list(outcomes(result.err)) == ["Config.blocks=1", "Config.blocks=2"]
    assert tuned() in [{"threads": 8, "Config": {"blocks": blocks}} for blocks in (1, 2)]
    sarekc("check", "k.sarek", "--tuning", "out.toml")


def test_the_constants_of_other_kernels_are_left_out(sarekc):
    text = SCALE + "let wide = 8 [@@tune 4]\nlet%kernel other (v : int32 vector) = v.(global_idx_x) <- 1 [@@block wide]"
    assert "--kernel: scale, other" in sarekc(*tune(text, "v=iota:8"), status=2).err
    assert "tried 2 of 2" in sarekc(*tune(text, "v=iota:8", "-k", "scale", "-o", "scale.toml")).out
    sarekc(*tune(text, "v=iota:8", "-k", "other", "--tuning", "scale.toml"))
    assert (list(tuned("scale.toml")), list(tuned())) == (["threads"], ["wide"])


def test_a_constant_is_tuned_however_the_kernel_reaches_it(sarekc):
    write("other.sarek", "let side = 2 [@@tune 4]\nlet%kernel far (v : int32 vector) = () [@@grid 1] [@@block side]")
    text = """let mode = 0 [@@tune 1]
let hidden = 1 [@@tune 2]
let unused = 1 [@@tune 2]
let derived = hidden + 1
let helper x = if mode = 1 then x * derived else x
let%kernel k (v : int32 vector) = let unused = 0 in v.(global_idx_x) <- helper v.(global_idx_x) + unused
let%pipeline p (v : int32 vector) = k v; Other.far v"""
    sarekc(*tune(text, "v=zeros:8", "-k", "p"))
    assert sorted(tuned()) == ["Other", "hidden", "mode"]


def test_a_pipeline_whose_constant_is_only_an_argument(sarekc):
    text = """let unused = 1 [@@tune 2]
let%kernel k (v : int32 vector) (n : int32) = v.(global_idx_x) <- n - n
let%pipeline p (v : int32 vector) = k v unused"""
    assert "timed: 2" in sarekc(*tune(text, "v=iota:8")).out


def test_an_instance_of_a_generic_kernel(sarekc):
    text = SCALE.replace("float32", "'a").replace("2.0 *.", "") + "[@@types int32, float32]"
    sarekc(*tune(text, "v=[0.5]"))
    assert "for scale_float32 on" in Path("out.toml").read_text()


def test_defaults_that_disagree_with_themselves(sarekc):
    require("opencl")
    if "Portable Computing Language" not in open_device("opencl").description:
        pytest.skip("the clock is read as PoCL allows")
    clock = natively("(int)__builtin_readcyclecounter() + %s", "0").replace("bad = 0", "bad = 1")
    assert "two runs with the defaults disagree" in sarekc(*tune(clock, "v=iota:8", device="opencl"), status=1).err
    assert not Path("out.toml").exists()


def test_the_budget_and_standard_output(sarekc):
    result = sarekc(*tune(SCALE, "v=iota:8", "--max-candidates", "1", "-o", "-"))
    assert tomllib.loads(result.out) == {"threads": 32}
    assert "tried 1 of 2" in result.err
    assert "--max-candidates" in result.err


def test_json_diagnostics_leave_out_the_progress(sarekc):
    result = sarekc(*tune(SCALE, "v=iota:8", "--diagnostics", "json"))
    assert [json.loads(line)["severity"] for line in result.err.splitlines()] == ["note"]


@pytest.mark.parametrize(
    ("text", "more", "status", "complaint"),
    [
        ("let%kernel k (v : int32 vector) = ()", (), 2, "has nothing to tune"),
        ("let n = 1 [@@tune 2]\nlet%kernel k (v : int32 vector) = ()", (), 2, "does not use n"),
        (SCALE, ("-D", "threads=8"), 2, "fixes threads"),
        (SCALE, ("w=1",), 2, "has no parameter `w`"),
        (SCALE, ("--unordered", "w"), 2, "no such vector"),
        (SCALE, ("-d", "abacus"), 2, "there is no device"),
        (SCALE, ("-d", "interp:7"), 3, "there is no device"),
        (SCALE, ("-o", "k.sarek"), 2, "would overwrite the input"),
        (SCALE, ("-o", "absent/out.toml"), 2, "cannot write absent/out.toml"),
        (SCALE, ("--timeout", "nan"), 2, "above 0"),
        (SCALE + "let x = y", (), 1, "error[unknown-name]"),
        (FLAWED.replace("step = 1 ", "step = 3 "), (), 2, "requires `step <> 3"),
        (FLAWED.replace("step = 1 ", "step = 4 "), (), 1, "error[out-of-range]"),
    ],
    ids=range(13),
)
def test_a_refusal_comes_first_and_changes_no_file(sarekc, text, more, status, complaint):
    write("out.toml", "old = 1\n")
    call, before = tune(text, "v=iota:8", *more), tree()
    result = sarekc(*call, status=status)
    assert complaint in result.err
    assert (outcomes(result.err), tree()) == ({}, before)


@pytest.mark.parametrize(
    ("code", "reason"),
    [("(__builtin_trap(), %s)", "fails: .* crashed"), ("%s +* /", "does not build"), (SPIN, "takes too long")],
    ids=["crash", "refusal", "hang"],
)
def test_the_search_outlives_a_candidate(sarekc, code, reason):
    require("opencl")
    if "Portable Computing Language" not in open_device("opencl").description:
        pytest.skip("the candidates are written for PoCL, and would hang a GPU")
    limit = ("--timeout", "10") if code == SPIN else ()
    said = outcomes(sarekc(*tune(natively(code, "1, 2"), "v=iota:8", *limit, device="opencl")).err)
    assert re.match(f"skipped: {reason}", said["bad=1"])
    assert "skipped" not in said["bad=2"]
    assert tuned()["bad"] in (0, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_names_the_fastest_so_far_and_writes_nothing():
    endless = """let rounds = 1 [@@tune 2000000000]
let%kernel k (v : int32 vector) = for _ = 1 to rounds do v.(0) <- 1 done [@@block 1]"""
    process = start(
        *map(str, tune(endless, "v=zeros:1", "--max-steps", str(10**15))), bufsize=0, preexec_fn=interruptible
    )
    assert b"rounds=1 " in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.status, result.out, Path("out.toml").exists()) == (130, "", False)
    assert result.err.strip() == "interrupted, so nothing was written; the fastest so far is -Drounds=1"


def test_a_define_wins_over_the_tuning_file(sarekc):
    call = ("run", "two.sarek", "-k", "up", "v=zeros:1", "--json", "--tuning", write("t.toml", "gain = 5"))
    assert json.loads(sarekc(*call).out) == {"v": [5]}
    assert json.loads(sarekc(*call, "-D", "gain=7").out) == {"v": [7]}


def test_tuning_files_are_merged_and_a_later_one_wins(sarekc):
    write("k.sarek", "let a = 0 let b = 0 let%kernel k (v : int32 vector) = v.(global_idx_x) <- 10 * a + b")
    files = ("--tuning", write("1.toml", "a = 1\nb = 1"), "--tuning", write("2.toml", "b = 2"))
    assert json.loads(sarekc("run", "k.sarek", "v=zeros:1", "--json", *files).out) == {"v": [12]}
    sarekc("build", "k.sarek", "-t", "cuda", "--depfile", "k.d", *files)
    assert {"1.toml", "2.toml"} < set(Path("k.d").read_text().split())
    write("1.toml", "a = true")
    assert "1.toml: a=true: " in sarekc("check", "k.sarek", *files, status=2).err
    assert "-D a=0.5: " in sarekc("check", "k.sarek", *files, "-D", "a=0.5", status=2).err


def test_the_tuning_file_is_an_input_of_a_build(sarekc):
    call = ("build", "two.sarek", "-t", "cuda", "--tuning", write("t.toml", "gain = 5"))
    sarekc(*call, "--depfile", "two.d")
    assert Path("two.d").read_text().split() == ["two.cu:", "two.sarek", "\\", "t.toml", "t.toml:"]
    assert "would overwrite the input t.toml" in sarekc(*call, "-o", "t.toml", status=2).err


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "cannot read t.toml"),
        ("gain", "t.toml is not a tuning file"),
        ("gain = 1", "t.toml: gain: add.sarek has"),
    ],
)
def test_a_wrong_tuning_file_is_named(sarekc, text, complaint):
    if text:
        write("t.toml", text)
    assert complaint in sarekc("run", "add.sarek", *ADD_VALUES, "--tuning", "t.toml", status=2).err
