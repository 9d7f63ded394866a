"""C hosts record calls through `STEM_vulkan_launcher.h`, on a GPU if there is one, and NumPy checks the results."""

import os
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sarekc import driver
from sarekc.backends.output import Feature
from sarekc.cli.main import main
from sarekc.runtime.devices import open_device
from tests.backends.header.test_header import CXX, C, analyse, run
from tests.backends.launcher.hosting import HERE, NO_BUFFER, Host, build_and_run, write_launcher
from tests.docs.pages import blocks

ROOT = HERE.parents[2]
CALLS, NEEDS = ((HERE / f"{stem}.sarek").read_text() for stem in ("calls", "needs"))
PROGRAMS = sorted((ROOT / "tests" / "programs").glob("*.sarek"))
if not os.environ.get("SAREKC_ALL_LAUNCHERS"):
    PROGRAMS = [path for path in PROGRAMS if path.stem in ("heat_steps", "cg_solve")]

each_optimisation = pytest.mark.parametrize("optimise", [False, True], ids=["portable", "optimised"])


def numbers(count):
    return 3 * np.arange(count, dtype=np.int32) + 1


def zeros(*shape, dtype=np.int32):
    return np.zeros(shape, dtype)


def traces(outcomes):
    assert [each.refusal for each in outcomes if each.refusal] == []
    return [each.trace for each in outcomes]


@each_optimisation
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_whole_programs(tmp_path, path, optimise):
    case = runpy.run_path(str(path.with_suffix(".py")))["case"]()
    if {"bfloat16", "sort"} & set(case) or any(isinstance(each, (dict, tuple)) for each in case["args"].values()):
        pytest.skip("this host takes only arrays and numbers, and compares them as they are")
    host = Host(tmp_path, analyse(path.read_text(), path.stem, optimise=optimise))
    host.call(path.stem, *case["args"].values(), grid=case.get("grid"), block=case.get("block"))
    traces(host.run())
    for name, expected in case["expect"].items():
        found = case["args"][name]
        for field in found.dtype.names or [...]:
            np.testing.assert_allclose(found[field], expected[field], case.get("rtol", 0), case.get("atol", 0))


@each_optimisation
def test_calls_in_one_command_buffer(tmp_path, optimise):
    host = Host(tmp_path, analyse(CALLS, "calls", optimise=optimise, fuse=False))
    x, (y, z, sums, mixed, ends) = numbers(1001), (zeros(1001) for _ in range(5))
    shared, picture, length = numbers(256), zeros(9, 20), numbers(1)
    host.call("apart", x, y, z)
    host.call("add_into", z, y)
    host.call("rounds", x, sums, 3)
    host.call("mixes", mixed, "(calls_many){.p = {.a = 7}}", 500, workspace=NO_BUFFER)
    host.call("prefixes", x, ends, 4)
    host.call("add", shared[:64], shared[64:128], 1)
    host.call("add", shared[:64], shared[192:], 2, grid=2, block=16)
    host.call("mark", picture[1:8, 3:13], 100, grid=(2, 2))
    host.call("count", f"{NO_BUFFER}, 0", length)
    host.call("add", f"{NO_BUFFER}, 0", f"{NO_BUFFER}, 0", 1)
    host.call("nothing")
    outcomes = host.run()

    rounds = "|F|D|D" * 3 + "|"
    assert traces(outcomes) == ["|DD|D|", "|D|", rounds, "|D" * 500 + "|", "|D|D|D|D|", *["|D|"] * 4, "", "|D|"]
    assert [each.sets for each in outcomes[:5]] == [3, 1, 2, 1, 1]
    assert host.unsuited == [""]
    assert (z == 2 * x + 3).all() and (y == 3 * x + 4).all() and (sums == 3 * x).all()
    value = 0
    for i in range(1, 501):
        value = (3 * value + i + 7) % 65536
    assert (mixed == value).all()
    assert ends.tolist() == [0, *(x[:400] * (4 - np.arange(400) // 100)), *[0] * 600]
    start = numbers(256)
    assert shared.tolist() == [*start[:64], *(start[:64] + 1), *start[128:192], *(start[:32] + 2), *start[224:]]
    expected = zeros(9, 20)
    expected[1:8, 3:13] = 100 + np.arange(10)
    assert (picture == expected).all() and length == [0]


def test_a_refused_call_records_nothing(tmp_path):
    """The host checks that no command was recorded. `countdown` and `prefixes` are refused for a late round."""
    limits = "features.limits.maxComputeWorkGroupCount[0] = 3; features.limits.maxStorageBufferRange = 1 << 14;"
    host = Host(tmp_path, analyse(CALLS, "calls", fuse=False), pretence=limits)
    x, y, picture = numbers(5000), numbers(5000), zeros(4, 8)
    few, other = x[:64], y[:64]
    written = re.match(r"part\((\d+)", host.text(y))[1]
    refusals = [
        ("a precondition of `add` does not hold: n >= 0", "add", [few, other, -1], {}),
        ("requires n >= 0", "countdown", [few, other, 4], {}),
        ("`y` overlaps `x`", "add", [x[:128], x[64:192], 1], {}),
        ("`x` is not empty, but has no buffer", "add", [f"{NO_BUFFER}, 1", other, 1], {}),
        ("the offset of `x` in its buffer is not a multiple of", "add", [x[1:65], other, 1], {}),
        ("`x` needs 256 bytes, but its range is 255", "add", ["part(0, 255), 64", other, 1], {}),
        ("`x` has a size above 2^31 - 1", "add", ["sarek_vulkan_whole(buffer), (size_t)1 << 31", other, 1], {}),
        ("elements that coincide", "mark", ["part(0, 4096), 4, 8, 7, 0", 1], {"grid": 1}),
        ("`m` needs 132 bytes", "mark", ["part(0, 128), 4, 8, 8, 1", 1], {"grid": 1}),
        ("more than 2^31 - 1 elements", "mark", ["sarek_vulkan_whole(buffer), 2, 8, 8, INT32_MAX", 1], {"grid": 1}),
        ("cannot run with its block", "mark", [picture, 1], {"grid": 1, "block": 32}),
        ("is negative", "mark", [picture, 1], {"grid": -1}),
        ("a block of 4096 by 1 by 1 is too large", "add", [few, other, 1], {"grid": 1, "block": 4096}),
        ("needs a grid of 4 by 1 by 1, but the device allows 3", "add", [x[:769], other, 1], {}),
        ("needs a grid of 4 by 1 by 1, but the device allows 3", "prefixes", [x[:1000], y[:1000], 8], {}),
        ("has 20000 bytes, but the device's maxStorageBufferRange is 16384", "count", [x, other], {}),
        ("`workspace` is not empty, but has no buffer", "rounds", [few, other, 1], {"workspace": NO_BUFFER}),
        ("`workspace` needs 256 bytes", "rounds", [few, other, 1], {"workspace": "part(0, 252)"}),
        ("`workspace` overlaps `y`", "rounds", [few, other, 1], {"workspace": f"part({written}, 256)"}),
    ]
    for _, name, arguments, options in refusals:
        host.call(name, *arguments, **options)
    host.call("countdown", few, other, 3)
    *refused, accepted = host.run()
    for (reason, *_), outcome in zip(refusals, refused, strict=True):
        assert reason in outcome.refusal and outcome.sets == 0
    assert traces([accepted]) == ["|D|D|D|"]
    assert (x == numbers(5000)).all() and (y == x).all() and not picture.any()


def test_a_fast_entry_is_taken_where_it_applies(tmp_path):
    """Only the widened entry has few enough blocks, and the caller's own grid rules that entry out."""
    text = CALLS[CALLS.index("let%kernel add ") : CALLS.index("let%kernel add_into")]
    host = Host(tmp_path, analyse(text, optimise=True), pretence="features.limits.maxComputeWorkGroupCount[0] = 9;")
    x, y = numbers(4099), zeros(4099)
    host.call("add", x, y, 5)
    host.call("add", x, y, 6, grid=17, block=256)
    fast, portable = host.run()
    assert traces([fast]) == ["|D|"] and "a grid of 17" in portable.refusal
    assert (y == x + 5).all()


def test_features_and_two_launchers_in_one_unit(tmp_path):
    tiles = (ROOT / "examples" / "matmul.sarek").read_text().replace("float16, bfloat16, float32", "float16")
    programs = (
        analyse(NEEDS, "needs"),
        analyse(tiles.replace("= 128", "= 16").replace("tile_k = 32", "tile_k = 16"), prefix="b_", optimise=True),
    )
    host, random = Host(tmp_path, *programs), np.random.default_rng(1)
    indices, narrow, wide = numbers(30), np.arange(-5, 6, dtype=np.int8), zeros(11, dtype=np.float64)
    floats, halves, total = np.float32([1.00048828125, 0.1, 65520, -3]), zeros(4, dtype=np.float16), np.float32([2])
    lanes, width, longs = zeros(64), zeros(1), np.int64([1 << 40, -3])
    sparse, found = np.int32([0, 0, 3, 0, 0, 0, 0, 9]), zeros(8)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((40, 48), (48, 56)))
    c = zeros(40, 56, dtype=np.float32)
    host.call("look_up", indices)
    host.call("widen", narrow, wide)
    host.call("narrow", floats, halves)
    host.call("total", np.ones(1000, np.float32), total)
    host.call("lanes", lanes, width, grid=1, block=(4, 16))
    host.call("next_positive", sparse, found, grid=1, block=8)
    host.call("double_int64", longs)
    host.call("matmul_float16", a, b, c)
    traces(host.run())
    assert host.unsuited == ["", ""]
    assert (indices == numbers(30) ** 2).all() and (wide == narrow / 4).all() and total == [1002]
    assert halves.tolist() == [1, np.float16(0.1), np.inf, -3] and longs.tolist() == [1 << 41, -6]
    assert (lanes == np.arange(64) // width * width).all()
    assert found.tolist() == [3, 3, 3, 9, 9, 9, 9, 9]
    assert (c == a.astype(np.float32) @ b.astype(np.float32)).all()


def test_matrix_units_work_or_are_named_as_lacking(tmp_path):
    host = Host(tmp_path, analyse((ROOT / "examples" / "matmul_mma.sarek").read_text()))
    a, b = np.random.default_rng(2).integers(-3, 4, (2, 32 * 32)).astype(np.float16)
    c = zeros(32 * 32, dtype=np.float32)
    host.call("matmul_mma", a, b, c, 32, 32, 32)
    (outcome,) = host.run()
    if Feature.MATRIX_UNITS in open_device("vulkan").features:
        assert traces([outcome]) == ["|D|"] and (c == (a.reshape(32, 32) @ b.reshape(32, 32)).ravel()).all()
    else:
        assert [outcome.refusal] == host.unsuited and "needs float16Products16x16x16" in outcome.refusal


def test_device_wide_algorithms(tmp_path):
    text = """
    let%pipeline sorted_sums (v : int32 vector) (sums : int32 vector) =
      Device.sort_by (fun x -> x) v;
      Device.scan ( + ) 0 (Vector.length v) (fun i -> v.(i)) sums
    """
    host = Host(tmp_path, analyse(text))
    given = np.random.default_rng(3).integers(-1000, 1000, 20_001, np.int32)
    v, sums = given.copy(), zeros(given.size)
    host.call("sorted_sums", v, sums)
    traces(host.run())
    assert (v == np.sort(given)).all() and (sums == np.cumsum(v)).all()


def test_a_lesser_device_runs_what_it_can(tmp_path):
    odd = "let%kernel odd (x : int32 vector) = x.(global_idx_x) <- lane_id [@@warp 2]"
    lacks = "features.supported &= ~(SAREK_VULKAN_shaderFloat64 | SAREK_VULKAN_shaderSharedFloat32AtomicAdd);"
    host = Host(tmp_path, analyse(NEEDS, "needs"), analyse(odd), pretence=lacks)
    total = np.float32([2])
    host.call("widen", zeros(4, dtype=np.int8), zeros(4, dtype=np.float64))
    host.call("odd", zeros(4))
    host.call("total", np.ones(1000, np.float32), total)
    assert [each.refusal for each in host.run()] == [*host.unsuited, ""]
    assert host.unsuited[0] == "`widen` needs shaderFloat64, which the device lacks"
    assert host.unsuited[1].startswith("`odd` needs warps of 2 lanes, but the device has warps of")
    assert total == [1002]


def test_frames_in_flight_stop_growing(tmp_path):
    write_launcher(analyse(CALLS, "calls"), tmp_path)
    assert build_and_run(HERE / "frames_host.c", tmp_path, "-O2") == ""


def test_the_example_of_the_manual(tmp_path):
    examples = {block.language: block.text for block in blocks((ROOT / "docs" / "vulkan.md").read_text())}
    write_launcher(analyse(examples["ocaml"], "decay", optimise=True), tmp_path)
    (tmp_path / "example.c").write_text(examples["c"])
    refusal, *values = build_and_run(HERE / "manual_host.c", tmp_path).splitlines()
    assert refusal.endswith("requires rate <= 1.0") and values == ["1", "3", "7"]


@pytest.mark.parametrize("compiler", [C, CXX], ids=["c", "c++"])
def test_launchers_compile_beside_the_embedded_code(tmp_path, monkeypatch, compiler):
    monkeypatch.chdir(tmp_path)
    write_launcher(analyse("let%pipeline idle () = ()", "idle"), tmp_path)
    Path("calls.sarek").write_text(CALLS)
    for prefix in ("a_", "b_"):
        options = ["--emit", "header,embed,launcher", "--prefix", prefix, "--out-dir", prefix]
        assert main(["build", "calls.sarek", "-t", "vulkan", *options]) == 0
    files = ["a_/calls_vulkan.h", "a_/calls_vulkan_launcher.h", "b_/calls_vulkan_launcher.h", "idle_vulkan_launcher.h"]
    Path("all.c").write_text("".join(f'#include "{file}"\n' for file in files) + "a_calls_vulkan_kernels a;\n")
    assert run(*compiler, "-fsyntax-only", "all.c", cwd=tmp_path) == ""


def test_only_some_targets_have_a_launcher_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAREKC_SHADERC", str(tmp_path))
    Path("k.sarek").write_text("let%kernel k (x : int32 vector) = x.(global_idx_x) <- 1")

    def listed(*options):
        status = main(["build", "k.sarek", "--list-outputs", *options])
        return status, "".join(capfd.readouterr())

    assert listed("-t", "all", "--emit", "launcher") == (0, "k_vulkan_launcher.h\n")
    assert listed("-t", "cuda", "--emit", "header,launcher") == (0, "k.h\n")
    status, message = listed("-t", "cuda", "--emit", "launcher")
    assert status == 2 and "use --emit header" in message
    status, message = listed("--emit", "launcher")
    assert status == 2 and "--target" in message


def test_a_launcher_compiles_only_beside_a_header_with_its_interface(tmp_path):
    first = "let%kernel k (v : int32 vector) (a : int32) (b : float32) = v.(global_idx_x) <- v.(global_idx_x) + 1\n"
    second = "let%kernel z (v : int32 vector) = v.(global_idx_x) <- 0\n"
    write_launcher(analyse(first + second, "d"), tmp_path)
    (tmp_path / "host.c").write_text('#include "d_vulkan_launcher.h"\n')

    def errors(text, **options):
        (tmp_path / "d.h").write_text(driver.header(analyse(text, "d", **options)))
        finished = subprocess.run([*C, "-fsyntax-only", "host.c"], cwd=tmp_path, capture_output=True, check=False)
        return re.findall(r"error: (.*)", finished.stderr.decode())

    header = (tmp_path / "d.h").read_text()
    assert errors(first.replace("+ 1", "* a - 7") + second) == []
    assert (tmp_path / "d.h").read_text() == header
    for found in (
        errors(first + second, optimise=True),
        errors(first + second, prefix="my_"),
        errors(first + second, block=(64, 1, 1)),
        errors(second + first),
        errors(first.replace("(a : int32) (b : float32)", "(b : float32) (a : int32)") + second),
    ):
        assert len(found) == 1 and "d.h and d_vulkan_launcher.h do not belong together" in found[0]
