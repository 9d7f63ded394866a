"""cpu, hip and wgsl are there for a build that names them, and cost any other build nothing."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import sarekc as api
from sarekc.host.manifest import SCHEMA_PATH
from sarekc.ir.target import target_names
from tests.cli.calling import ADD, TWO, environment, tree, write
from tests.support.tools import require, require_compiler

RELEASED = ["cuda", "opencl", "vulkan", "metal"]
LATER = target_names()[4:]
FILES = {"cpu": "add_cpu.c", "hip": "add.hip", "wgsl": "add.wgsl"}
FOUR_SPELLINGS = """
let%sarek_intrinsic (one : int32) = { cuda = "1"; opencl = "1"; vulkan = "1"; metal = "1" }
let%kernel k (v : int32 vector) = v.(global_idx_x) <- one
"""
LOADED_TARGETS = """
import sys
from sarekc.cli.main import main
assert main(sys.argv[1:]) == 0
print(*sorted({name.split(".")[3] for name in sys.modules if name.startswith("sarekc.backends.targets.")}))
"""
each_later_target = pytest.mark.parametrize("target", LATER)


def described(path):
    manifest = json.loads(Path(path).read_text())
    jsonschema.validate(manifest, json.loads(SCHEMA_PATH.read_text()))
    return manifest["kernels"][0]["targets"]


def run_c(text):
    require("cc")
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "-I.", write("main.c", text), "-o", "main"], check=True)
    return subprocess.check_output(["./main"], text=True)


def test_all_neither_loads_nor_mentions_them():
    call = ["build", write("k.sarek", FOUR_SPELLINGS), "-O", "--werror", "--arch", "sm_80", "-t", "all"]
    command = [sys.executable, "-c", LOADED_TARGETS, *call, "--emit", "source,manifest,header", "--out-dir", "gen"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    assert (done.stdout.split(), done.stderr) == (sorted(RELEASED), "")
    assert list(described("gen/k.json")) == RELEASED
    header = Path("gen/k.h").read_text().lower()
    assert [target for target in LATER if f"_{target}" in header] == []
    assert {Path(name).suffix for name in api.compile_source(FOUR_SPELLINGS).files} == {".cu", ".cl", ".comp", ".metal"}


@each_later_target
def test_asking_for_one_adds_only_that(sarekc, target):
    sarekc("build", "add.sarek", "-t", "all", "--emit", "source,manifest", "--out-dir", "four")
    sarekc("build", "add.sarek", "-t", f"{target},all", "--emit", "source,manifest", "--out-dir", "five")
    four, five = described("four/add.json"), described("five/add.json")
    assert list(five) == [*RELEASED, target]
    assert five.pop(target)["file"] == FILES[target]
    assert five == four
    assert tree("five").keys() - tree("four").keys() == {FILES[target]}
    assert sarekc("inspect", "add.sarek", "--json", "-t", target).out == Path("five/add.json").read_text()
    assert api.compile_source(ADD, target, name="add.sarek").files == {
        FILES[target]: tree("five")[FILES[target]].decode()
    }


@each_later_target
def test_one_needs_a_spelling_of_its_own(sarekc, target):
    refusal = sarekc("check", write("k.sarek", FOUR_SPELLINGS), "-t", target, status=1).err
    assert f"`one` has no implementation for {target}" in refusal
    write("k.sarek", FOUR_SPELLINGS.replace("{", f'{{ {target} = "4100 + 1";'))
    assert "4100 + 1" in sarekc("build", "k.sarek", "-t", target, "-o", "-").out


def test_headers_that_know_different_targets_share_a_file(sarekc):
    sarekc("build", "two.sarek", "--emit", "header")
    sarekc("build", "add.sarek", "-O", "-t", ",".join(LATER), "--emit", "header")
    numbers = [f'printf("%d ", SAREK_TARGET_{target.upper()});' for target in ("none", *target_names())]
    text = f'#include <stdio.h>\n#include "two.h"\n#include "add.h"\nint main(void) {{ {" ".join(numbers)} }}'
    assert len(set(run_c(text).split())) == len(numbers)


def test_each_wgsl_entry_is_embedded_under_its_kernels_name(sarekc):
    sarekc("build", write("k.sarek", ADD + TWO), "-O", "-t", "wgsl", "--emit", "source,embed")
    text = """#include <stdio.h>
        #include "k_wgsl.h"
        int main(void) { printf("%s%s%s", up_wgsl_source, add_wgsl_sources[0], add_wgsl_sources[1]); }"""
    assert run_c(text) == "".join(Path(f"k.{entry}.wgsl").read_text() for entry in ("up", "add", "add_widened"))


def test_only_generated_files_are_left_over(sarekc):
    call = ["build", "two.sarek", "-t", "wgsl"]
    sarekc(*call)
    for own in ("two.wgsl", "two.own.wgsl", "two_cpu.c", "two.hip"):
        write(own, "// Written by hand.\n")
    sarekc(*call, "--check")
    write("two.sarek", TWO.replace("down", "back"))
    sarekc(*call)
    assert [line.split()[2] for line in sarekc(*call, "--check", status=1).err.splitlines()] == ["two.down.wgsl"]


@each_later_target
def test_its_compiler_accepts_good_code_and_refuses_bad(sarekc, target):
    require_compiler(target)
    native = f'let%kernel k (v : int32 vector) = [%native {{ {target} = "no_such_function();" }}]'
    assert sarekc("build", "add.sarek", "-t", target, "--validate").err == ""
    before = tree(".")
    assert "no_such_function" in sarekc("build", "-", "-t", target, "--validate", stdin=native, status=3).err
    assert tree(".") == before


def test_the_c_is_embedded_as_text(sarekc):
    sarekc("build", "add.sarek", "-t", "cpu", "--emit", "source,embed")
    text = '#include <stdio.h>\n#include "add_cpu.h"\nint main(void) { fputs(add_cpu_source, stdout); }'
    assert run_c(text) == Path("add_cpu.c").read_text()


def test_hip_asks_for_no_width_where_it_means_nothing(sarekc):
    def on_hip(attributes):
        body = "m.{global_idx_y, global_idx_x} <- 1.0"
        write("k.sarek", f"let%kernel k (m : float32 matrix) = {body} {attributes}")
        sarekc("build", "k.sarek", "-t", "hip", "--emit", "manifest", "-O")
        return described("k.json")["hip"]

    cover = "[@@cover Matrix.cols m, Matrix.rows m]"
    widened = on_hip(f"[@@block 64, 3] {cover}")["fast_entries"][0]
    assert widened["block"] == [32, 3, 1]
    assert "warp" not in [condition["kind"] for condition in widened["conditions"]]
    assert "warp" not in on_hip(f"[@@block 96] {cover}")
    assert on_hip("[@@block 96] [@@grid warp_size]")["warp"] == 32
    assert on_hip(f"[@@block 96] {cover} [@@requires Matrix.cols m >= warp_size]")["warp"] == 32


def test_a_width_that_the_compiler_chose_is_in_the_manifest(sarekc):
    def widths(attribute, *options):
        write("k.sarek", f"let%kernel k (v : int32 vector) = v.(global_idx_x) <- lane_id {attribute}")
        sarekc("build", "k.sarek", "-t", ",".join(LATER), "--emit", "manifest", *options)
        return {name: target["warp"] for name, target in described("k.json").items() if "warp" in target}

    assert widths("[@@warp 32]", "--warp-size", "8") == {}
    assert widths("[@@block 96]") == {"cpu": 32, "hip": 32}
    assert widths("", "--warp-size", "8") == {"cpu": 8}
    lines = [
        " ".join(line.split()) for line in sarekc("inspect", "k.sarek", "-t", "cpu", "--warp-size=4").out.split("\n")
    ]
    assert {"cpu needs warps of 4", "sarek_cpu_k on cpu"} <= set(lines)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t all,hip --warp-size 64", "--warp-size needs --target cpu"),
        ("-t cpu --warp-size 48", "a power of two from 1 to 1024 lanes, not 48"),
        ("-t all --arch gfx942", "with --target hip an AMD one"),
        ("-t wgsl -o two.wgsl", "(two.up.wgsl, two.down.wgsl); use --out-dir, or --kernel"),
    ],
)
def test_options_that_do_not_fit_the_targets(sarekc, options, message):
    assert message in sarekc("build", "two.sarek", *options.split(), status=2).err
