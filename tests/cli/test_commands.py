import json
import re
import shlex
from pathlib import Path

import pytest

from sarekc import __version__, driver
from sarekc.cli.group import sarekc as group
from sarekc.runtime import installing
from sarekc.runtime.devices import Finding
from tests.cli.calling import ADD, DOUBLE, LAYER, ROOT, TWO, WRONG, tree, write

COMMANDS = ["build", "check", "run", "verify", "tune", "inspect", "lsp", "intrinsics", "devices", "cmake-dir"]
MANUAL = (ROOT / "docs/cli.md").read_text()


def test_version_and_help(sarekc):
    assert sarekc("--version").out == f"sarekc {__version__}\n"
    overview = sarekc("--help").out
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert re.search(rf"Examples?:\n.*sarekc {command}", sarekc(command, "-h").out)
    assert "Commands:" in sarekc(status=2).err


def test_an_unknown_command_gets_a_suggestion(sarekc):
    assert "did you mean `sarekc build`?" in sarekc("biuld", status=2).err
    assert "did you mean `sarekc build add.sarek`?" in sarekc("add.sarek", status=2).err


@pytest.mark.parametrize(
    ("words", "offer"),
    [("bu", "build"), ("build -t cuda,me", "cuda,metal"), ("build --emit hea", "header"), ("run -d vu", "vulkan")],
)
def test_completion(sarekc, monkeypatch, words, offer):
    monkeypatch.setenv("_SAREKC_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"sarekc {words}")
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    assert sarekc().out == f"plain,{offer}\n"


def test_check_writes_nothing_and_knows_the_targets(sarekc):
    write("double.sarek", DOUBLE)
    before = tree()
    assert sarekc("check", "add.sarek", "double.sarek") == (0, "", "")
    assert "float64" in sarekc("check", "double.sarek", "-t", "metal", status=1).err
    assert sarekc("check", "-", stdin=WRONG, status=1).err.startswith("<stdin>:1:46: error[")
    assert tree() == before


def test_an_error_in_a_shared_import_is_reported_once(sarekc):
    write("lib.sarek", "let n = nothing\n")
    for name in "pq":
        write(f"{name}.sarek", "let m = Lib.n\n")
    assert sarekc("check", "p.sarek", "q.sarek", status=1).err.count("error[") == 1


def test_json_diagnostics_are_one_object_a_line(sarekc):
    write("wrong.sarek", WRONG)
    err = sarekc("check", "wrong.sarek", "absent.sarek", "--diagnostics", "json", status=2).err
    located, unlocated = map(json.loads, err.splitlines())
    assert (located["file"], located["line"], located["column"], located["severity"]) == ("wrong.sarek", 1, 46, "error")
    assert (unlocated["file"], unlocated["code"]) == (None, "file")
    assert located.keys() == unlocated.keys()


def test_a_bug_is_one_line_unless_the_traceback_is_asked_for(sarekc, monkeypatch):
    def analyse(*_):
        raise KeyError("surprise")

    monkeypatch.setattr(driver, "analyse", analyse)
    (line,) = sarekc("check", "add.sarek", status=70).err.splitlines()
    assert "a bug in sarekc (KeyError: 'surprise')" in line
    monkeypatch.setenv("SAREKC_TRACEBACK", "1")
    assert "Traceback (most recent call last)" in sarekc("check", "add.sarek", status=70).err


def test_inspect_a_kernel(sarekc):
    assert sarekc("inspect", "add.sarek").out.splitlines() == [
        "kernel add",
        "  parameters     a  float32 vector  read",
        "                 b  float32 vector  read",
        "                 c  float32 vector  written",
        "  block          256, by default",
        "  grid           a thread for each element of the longest of a, b, c",
        "  shared memory  none",
        "  modes          fp contract, bounds edge",
        "  fusion         fusable",
        "  targets        cuda, opencl, vulkan, metal  no optional features",
    ]
    text = sarekc("inspect", "-", stdin=DOUBLE + "[@@grid Vector.length v / 4 + 1]").out
    assert re.search(r"needs float64\n +metal +refused: ", text)
    assert "(length(v) / 4) + 1" in text


def test_inspect_shows_preconditions_and_families(sarekc):
    text = """
        let%kernel fill (v : 'a vector) (x : 'a) (n : int32) = v.(global_idx_x) <- x
        [@@types int32] [@@requires n > 0] [@@requires Vector.length v (* \x1b[2J *)
            = n]
        let%pipeline p (w : int32 vector) (m : int32) = fill w 1 m [@@requires m < 99]
    """
    kernel, pipeline = sarekc("inspect", "-", stdin=text).out.split("\n\n")
    assert re.search(r"^kernel fill_int32\n  instance of +fill\n", kernel)
    assert re.search(r"requires +n > 0\n +Vector.length v \(\* \\x1b\[2J \*\) = n\n  block", kernel)
    assert re.search(r"requires +m < 99\n +m > 0, since fill \(call 1\) requires n > 0\n +length\(w\) = m, s", pipeline)


def test_inspect_names_the_fields_and_cases_in_a_condition(sarekc):
    text = """
        type size = { rows : int32; cols : int32 }
        let%kernel k (v : int32 vector) (s : size) (o : int32 option) = v.(0) <- 1
        [@@requires s.rows > 0] [@@requires match o with Some x -> x > 2 | None -> false]
        let%pipeline p (v : int32 vector) (n : int32) (t : size) (u : int32 option) =
          k v { rows = n + 1; cols = 1 + n } (Some (n * 2));
          k v t u;
          k v (if n > 5 then t else { rows = n; cols = 2 }) (if n > 5 then u else Some n)
    """
    assert re.findall(r"(?m)^ +(?:requires +)?(.*), since k", sarekc("inspect", "-", stdin=text).out) == [
        "n + 1 > 0",
        "n * 2 > 2",
        "t.rows > 0",
        "u is Some && u.Some > 2",
        "(if n > 5 then t else { rows = n; cols = 2 }).rows > 0",
        "(if n > 5 then u else Some(n)) is Some && (if n > 5 then u else Some(n)).Some > 2",
    ]


def test_inspect_shows_fast_entries_or_why_there_are_none(sarekc):
    flip = "let%kernel flip (x : int32 vector) (y : int32 vector) =\n"
    flip += "y.(global_idx_x) <- x.(Vector.length x - 1 - global_idx_x)\n"
    write("k.sarek", flip + "let%kernel count (v : int32 vector) = ignore (Atomic.add v 0 1)")
    assert "fast" not in sarekc("inspect", "k.sarek").out
    flipped, counted = (each.split("fast entries")[1] for each in sarekc("inspect", "k.sarek", "-O").out.split("\n\n"))
    first, second = ([" ".join(line.split()) for line in each.splitlines()] for each in flipped.split("flip_widened_2"))
    assert first[:2] == ["flip_widened: 4 elements a thread", "for cuda, opencl, vulkan, metal"]
    assert {"if x, y are aligned to 16 bytes", "and length(x) mod 4 = 0"} < set(first)
    assert "if y is aligned to 16 bytes" in second and "and length(x) mod 4 = 0" not in second
    assert any(re.fullmatch(r"and grid_dim_x <= \d+", line) for line in first)
    assert counted.strip() == "not widened: it has an atomic"
    manifest = sarekc("inspect", "k.sarek", "--optimise", "--json").out
    assert manifest == sarekc("build", "k.sarek", "-O", "--emit", "manifest", "-o", "-").out
    flipped, counted = json.loads(manifest)["kernels"]
    assert "length(x) mod 4 = 0" in [
        each["text"] for each in flipped["targets"]["cuda"]["fast_entries"][0]["conditions"]
    ]
    assert (flipped["not_widened"], counted["not_widened"]) == (None, "it has an atomic")


def test_inspect_writes_formulas_with_the_brackets_that_they_need(sarekc):
    grid = "if a + 1 < b * (a - 2) && (b = 0 || not on) then a else (if on then 1 else 2) + b"
    text = sarekc("inspect", "-", stdin=f"let%kernel k (a : int32) (b : int32) (on : bool) = () [@@grid {grid}]").out
    assert grid.replace("not on", "not(on)") in text


def test_inspect_a_pipeline(sarekc):
    write("layer.sarek", LAYER)
    fused, apart = (sarekc("inspect", "layer.sarek", *options).out for options in ((), ("--no-fuse",)))
    assert re.search(r"scale, relu +fused vertically", fused)
    assert "3 calls in 3 launches" in apart
    manifest = sarekc("build", "layer.sarek", "--emit", "manifest", "-o", "-").out
    assert sarekc("inspect", "layer.sarek", "--json").out == manifest


def test_intrinsics(sarekc):
    text = sarekc("intrinsics", "float32.SQRT").out
    assert text.startswith("Float32.sqrt : float32 -> float32\n")
    assert re.search(r"\n  cuda +sqrtf\n", text)
    assert "did you mean `popcount`?" in sarekc("intrinsics", "popcuont", status=2).err
    assert text.splitlines()[0] in sarekc("intrinsics").out


def test_intrinsics_include_the_standard_library_and_special_forms(sarekc):
    assert sarekc("intrinsics", "Block.reduce").out == (
        "Block.reduce : ('a -> 'a -> 'a) -> 'a -> 'a\n  Every thread gets the values of all threads, combined.\n"
    )
    assert "Array.iter : ('a -> unit) -> 'a memory -> unit" in sarekc("intrinsics", "array.iter").out
    assert "`Vector.create Float32 n`" in sarekc("intrinsics", "*.create").out
    assert "did you mean `Warp.scan`?" in sarekc("intrinsics", "Warp.scna", status=2).err
    everything = sarekc("intrinsics").out
    assert all(f"\n{name} : " in everything for name in ("Grid.iter", "Random.philox", "Printf.printf"))
    assert "with_warp_totals" not in everything and "Portable" not in everything


def test_devices_says_how_to_install_what_is_missing(sarekc, monkeypatch):
    monkeypatch.setenv("PATH", "")
    text = sarekc("devices").out
    assert re.search(r"interp +found", text)
    assert re.search(rf"opencl +missing +clang is missing\n +install: {re.escape(installing.CLANG.here())}", text)


def test_devices_shows_a_tool_s_failure_in_one_whole_line():
    assert Finding("cpu", False, "cc does not start:\nexit status 1").headline == "cc does not start"


def test_cmake_dir(sarekc):
    assert Path(sarekc("cmake-dir").out.strip()) == (ROOT / "sarekc/cmake").resolve()


def test_the_manual_has_every_option():
    options = (option for name in COMMANDS for option in group.get_command(None, name).params)
    spellings = {spelling for option in options for spelling in option.opts if spelling.startswith("-")}
    assert {spelling for spelling in spellings if not re.search(rf"[` ]{spelling}\b", MANUAL)} == set()


def test_the_examples_of_the_manual(sarekc):
    assert f"```ocaml\n{ADD}```" in MANUAL
    for text, name in re.findall(r"```ocaml\n(\(\* (\w+\.sarek) \*\)\n.*?)```", MANUAL, re.DOTALL):
        write(name, text)
    examples = re.findall(r"^\$ sarekc (.*)\n((?:[^$`].*\n)*)", MANUAL, re.MULTILINE)
    assert len(examples) == MANUAL.count("$ sarekc")
    for command, output in examples:
        assert sarekc(*shlex.split(command, comments=True)).out == output


def test_the_pre_commit_hooks(sarekc):
    hooks = dict(
        re.findall(r"- id: (.*)\n(?:  .*\n)*?  entry: sarekc (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text())
    )
    assert list(hooks) == re.findall(r"- id: (.*)", MANUAL)
    sarekc(*hooks["sarekc-check"].split(), "add.sarek", "two.sarek")
    sarekc(*hooks["sarekc-check"].split(), write("wrong.sarek", WRONG), status=1)
    sarekc(*hooks["sarekc-fmt"].split(), untidy := write("untidy.sarek", "let a=1"))
    assert untidy.read_text() == "let a = 1\n"
    arguments = re.search(r"args: \[(.*)\]", MANUAL)[1].split(", ")
    sarekc("build", *arguments)
    sarekc(*hooks["sarekc-build-check"].split(), *arguments)
    write("add.sarek", TWO)
    sarekc(*hooks["sarekc-build-check"].split(), *arguments, status=1)
