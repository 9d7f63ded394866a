import json
import os
import stat
from pathlib import Path

import pytest

from tests.cli.calling import ADD, DOUBLE, TWO, WARNS, WRONG, spawn, tree, write
from tests.support.tools import require


def outputs():
    return sorted(name for name, content in tree().items() if content is not False and not name.endswith(".sarek"))


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ("add.sarek -t all", "add.cl add.comp add.cu add.metal"),
        ("add.sarek -t cuda,glsl --target metal -t vulkan", "add.comp add.cu add.metal"),
        ("add.sarek two.sarek -t glsl --out-dir a/b", "a/b/add.comp a/b/two.down.comp a/b/two.up.comp"),
        ("two.sarek -t vulkan --kernel up", "two.comp"),
        ("add.sarek -t cuda -o kernel.txt", "kernel.txt"),
        ("add.sarek --emit manifest,header --emit ast,ir", "add.ast add.h add.ir add.json"),
        ("add.sarek -t opencl --emit source,embed", "add.cl add_opencl.h"),
        ("- -t cuda", "stdin.cu"),
        ("add.sarek -t all -O", "add.add_widened.comp add.cl add.comp add.cu add.metal"),
        ("two.sarek -t glsl --optimise", "two.down.comp two.down_widened.comp two.up.comp two.up_widened.comp"),
        ("add.sarek -t cuda -O -o kernel.txt", "kernel.txt"),
    ],
)
def test_writes_silently_what_it_lists(sarekc, arguments, names):
    listed = sarekc("build", *arguments.split(), "--list-outputs", stdin=ADD).out
    assert (sorted(listed.split()), outputs()) == (names.split(), [])
    assert sarekc("build", *arguments.split(), stdin=ADD) == (0, "", "")
    assert outputs() == names.split()


def test_standard_output_gets_the_same_bytes_as_a_file(sarekc):
    printed = sarekc("build", "add.sarek", "-t", "cuda", "-o", "-").out
    assert 'extern "C" __global__' in printed
    assert outputs() == []
    sarekc("build", "add.sarek", "-t", "cuda")
    assert Path("add.cu").read_text() == printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add.sarek", "--target"),
        ("-t cuda", "FILE"),
        ("add.sarek -t cude", "did you mean `cuda`?"),
        ("add.sarek -t cuda --emit heder", "did you mean `header`?"),
        ("add.sarek -t cuda --emit spirv", "needs --target vulkan"),
        ("add.sarek -t all -o x", "makes 4 (add.cu, add.cl, add.comp, add.metal)"),
        ("two.sarek -t vulkan -o -", "--kernel"),
        ("add.sarek -t vulkan -O -o -", "(add.comp, add.add_widened.comp); use --out-dir, or leave out -O"),
        ("add.sarek --emit spirv -O -o x", "(add.spv, add.add_widened.spv); use --out-dir, or leave out -O"),
        ("two.sarek -t vulkan -O -o x", "); use --out-dir\n"),
        ("add.sarek -t cuda -o x --out-dir y", "not both"),
        ("add.sarek -t cuda -o - --check", "not -o -"),
        ("add.sarek other/add.sarek -t cuda", "would both write add.*"),
        ("add.sarek -t cuda -o ./add.sarek", "would overwrite the input"),
        ("add.sarek -t cuda --depfile add.sarek", "would overwrite the input"),
        ("add.sarek -t cuda --depfile add.cu", "two outputs"),
        ("add.sarek -t cuda --stamp add.sarek", "would overwrite the input"),
        ("add.sarek -t cuda --stamp add.cu", "two outputs"),
        ("add.sarek -t cuda --stamp nowhere/stamp", "cannot write nowhere/stamp: No such file"),
        ("add.sarek -t cuda --stamp stamp -o -", "not -o -"),
        ("add.sarek -t cuda --stamp -", "needs a file"),
        ("add.sarek -t cuda -o nowhere/add.cu", "cannot write nowhere/add.cu: No such file"),
        ("add.sarek -t cuda -o .", "Is a directory"),
        ("add.sarek -t cuda --out-dir add.sarek/x", "Not a directory"),
        ("add.sarek absent.sarek -t cuda", "cannot read absent.sarek: No such file"),
        (". -t cuda", "cannot read .: Is a directory"),
        ("add.sarek -t cuda --kernel sum", "it has add"),
        ("add.sarek -t cuda -o folder/", "does not name a file"),
        ("two.sarek -t cuda -D gian=3", "did you mean `gain`?"),
        ("two.sarek -t cuda -D gain", "NAME=VALUE"),
        ("add.sarek -t cuda --block 0", "from 1 to 1024"),
        ("add.sarek -t cuda --block 16x16", "16,16"),
        ("add.sarek -t cuda --prefix 1a", "C name"),
        ("add.sarek --emit ptx --arch hopper", "sm_90"),
    ],
)
def test_a_wrong_call_changes_nothing(sarekc, arguments, message):
    before = tree()
    assert message in sarekc("build", *arguments.split(), status=2).err
    assert tree() == before


def test_an_import_is_not_overwritten_even_through_a_link(sarekc):
    write("lib.sarek", "let one = 1\n")
    write("k.sarek", "let%kernel k (v : int32 vector) = v.(global_idx_x) <- Lib.one\n")
    Path("k.cu").symlink_to("lib.sarek")
    assert "would overwrite the input lib.sarek" in sarekc("build", "k.sarek", "-t", "cuda", status=2).err


def test_errors_in_some_files_are_all_reported_and_change_no_file(sarekc):
    write("add.cu", "old")
    write("wrong.sarek", WRONG)
    write("double.sarek", DOUBLE)
    before = tree()
    err = sarekc("build", "add.sarek", "wrong.sarek", "double.sarek", "-t", "all", "--depfile", "d", status=1).err
    assert err.startswith("wrong.sarek:1:46: error[")
    assert "\ndouble.sarek:1:" in err
    assert tree() == before


def test_one_output_that_cannot_be_written_stops_all(sarekc):
    write("add.cu", "old")
    Path("add.metal").mkdir()
    before = tree()
    sarekc("build", "add.sarek", "-t", "all", status=2)
    sarekc("build", "add.sarek", "-t", "cuda", "--out-dir", "new/deep", "--depfile", "nowhere/d", status=2)
    assert tree() == before


def test_links_and_devices_are_written_through(sarekc):
    write("real/add.cu", "old")
    Path("add.cu").symlink_to("real/add.cu")
    Path("add.cl").symlink_to("real/new.cl")
    sarekc("build", "add.sarek", "-t", "cuda,opencl")
    assert Path("add.cu").is_symlink()
    assert "__global__" in Path("real/add.cu").read_text()
    assert "__kernel" in Path("real/new.cl").read_text()
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        sarekc("build", "add.sarek", "-t", "cuda", "-o", "pipe")
        assert pipe.read() == Path("add.cu").read_bytes()
    assert Path("pipe").is_fifo()
    assert sarekc("build", "add.sarek", "-t", "cuda", "-o", os.devnull) == (0, "", "")
    assert Path(os.devnull).is_char_device()


def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(sarekc):
    write("add.cl", "old").chmod(0o604)
    umask = os.umask(0o027)
    try:
        sarekc("build", "add.sarek", "-t", "cuda,opencl")
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in ("add.cu", "add.cl")] == [0o640, 0o604]


def test_the_bytes_depend_on_neither_place_nor_hash_order_nor_other_targets(sarekc, project):
    kinds = ("--emit", "source,manifest,header,ast,ir")
    assert spawn("build", "two.sarek", "-t", "all", *kinds, "--out-dir", "a", env={"PYTHONHASHSEED": "1"}).status == 0
    elsewhere = write("far/two.sarek", TWO).resolve()
    for target in ("metal", "vulkan", "opencl", "cuda"):
        sarekc("build", elsewhere, "-t", target, *kinds, "--out-dir", project / "b")
    assert tree("a") == tree("b")


def test_options_reach_the_generated_code(sarekc):
    def code(*options, file="two.sarek", target="cuda"):
        return sarekc("build", file, "-t", target, "-o", "-", *options).out

    assert "77" in code("-Dgain=77")
    assert "my_up(" in code("--prefix", "my_")
    assert '"two.sarek"' in code("--line-directives")
    assert "#line" not in code()
    assert "__fadd_rn" in code("--fp", "strict", file="add.sarek")
    assert "return" in code()
    assert "return" not in code("--bounds", "none")
    manifest = json.loads(sarekc("build", "add.sarek", "--emit", "manifest", "--block", "16,4", "-o", "-").out)
    assert manifest["kernels"][0]["default_block"] == [16, 4, 1]


def test_warnings_fail_only_with_werror(sarekc):
    write("k.sarek", WARNS)
    assert ": error[" in sarekc("build", "k.sarek", "-t", "cuda", "--werror", status=1).err
    assert outputs() == []
    assert ": warning[" in sarekc("build", "k.sarek", "-t", "cuda").err
    assert outputs() == ["k.cu"]


def test_the_syntax_tree_is_an_outline(sarekc):
    text = sarekc("build", "-", "--emit", "ast", "-o", "-", stdin="let n = 1 + 2").out
    assert [line.split()[:3] for line in text.splitlines()[2:5]] == [
        ["pattern:", "Variable", "name='n'"],
        ["value:", "Apply", "@1:9"],
        ["function:", "Name", "+"],
    ]


def test_spirv(sarekc):
    require("shaderc")
    sarekc("build", "two.sarek", "--emit", "spirv")
    assert outputs() == ["two.down.spv", "two.up.spv"]
    assert Path("two.up.spv").read_bytes()[:4] == b"\x03\x02\x23\x07"
    write("two.sarek", ADD)
    result = sarekc("build", "two.sarek", "--emit", "spirv", "--check", status=1)
    assert "Binary files two.up.spv and /dev/null differ" in result.out


def test_ptx(sarekc):
    require("nvrtc")
    assert ".target sm_90" in sarekc("build", "add.sarek", "--emit", "ptx", "--arch", "sm_90", "-o", "-").out


def test_every_kind_of_output_has_the_fast_entries(sarekc):
    require("nvrtc", "clang", "shaderc")
    build = ("build", "add.sarek", "-t", "all", "--emit", "source,spirv,ptx,embed,header,manifest", "--prefix", "p_")
    sarekc(*build, "--out-dir", "plain")
    assert sarekc(*build, "-O", "--validate", "--out-dir", "fast", "--depfile", "rules") == (0, "", "")
    plain, fast = tree("plain"), tree("fast")
    assert sorted(fast.keys() - plain.keys()) == ["add.add_widened.comp", "add.add_widened.spv"]
    assert (fast["add.comp"], fast["add.spv"]) == (plain["add.comp"], plain["add.spv"])
    assert not any(b"add_widened" in content for content in plain.values())
    for name in ("add.cu", "add.cl", "add.metal", "add.ptx", "add.h", "add.json", "add_vulkan.h"):
        assert b"p_add_widened" in fast[name], name
    assert sorted(Path("rules").read_text().split(":")[0].split()) == sorted(f"fast/{name}" for name in fast)
    sarekc(*build, "-O", "--out-dir", "fast", "--check")
    left = sarekc(*build, "--out-dir", "fast", "--check", status=1).err
    assert all(f"fast/add.add_widened.{suffix} is left over" in left for suffix in ("comp", "spv"))


def test_validate_asks_the_real_compiler(sarekc, monkeypatch):
    require("clang")
    write(
        "k.sarek",
        'let%kernel k (v : int32 vector) = v.(global_idx_x) <- ([%native { opencl = "no_such_thing" }] : int32)\n',
    )
    assert "no_such_thing" in sarekc("build", "k.sarek", "-t", "opencl", "--validate", status=3).err
    assert outputs() == []
    assert sarekc("build", "add.sarek", "-t", "opencl,metal", "--validate") == (0, "", "")
    monkeypatch.setenv("PATH", "")
    assert "install it with" in sarekc("build", "add.sarek", "-t", "opencl", "--validate", status=3).err


def test_check_prints_a_diff_and_writes_nothing(sarekc):
    build = ("build", "two.sarek", "-t", "cuda", "--out-dir", "golden")
    assert sarekc(*build, "--check", status=1).out.startswith("--- /dev/null\n+++ golden/two.cu\n@@ -0,0 ")
    assert not Path("golden").exists()
    sarekc(*build)
    assert sarekc(*build, "--check") == (0, "", "")
    before = tree()
    result = sarekc(*build, "--check", "-D", "gain=77", "--depfile", "d", status=1)
    assert result.out.startswith("--- golden/two.cu\n+++ golden/two.cu\n@@ ")
    added = [line for line in result.out.splitlines()[2:] if line.startswith("+")]
    assert ["77" in line for line in added] == [True, True]
    assert "golden/two.cu is out of date" in result.err
    assert tree() == before
    Path("golden/two.cu").write_bytes(before["golden/two.cu"][:-1])
    assert "\n\\ No newline at end of file\n" in sarekc(*build, "--check", status=1).out


def test_check_notices_what_a_kernel_left_behind(sarekc):
    write("two.other.sarek", ADD)
    write("two.mine.comp", "#version 450\n")
    sarekc("build", "two.sarek", "two.other.sarek", "-t", "vulkan")
    build = ("build", "two.sarek", "-t", "vulkan")
    sarekc(*build, "--check")
    write("two.sarek", TWO.replace("down", "lower"))
    sarekc(*build)
    result = sarekc(*build, "--check", status=1)
    assert result.out.startswith("--- two.down.comp\n+++ /dev/null\n")
    assert result.err == "sarekc: error: two.down.comp is left over from an earlier build; delete it\n"
    Path("two.down.comp").unlink()
    sarekc(*build, "--check")


@pytest.mark.parametrize(
    ("text", "place", "hint"),
    [
        ("let k = [%kernal fun (v : int32 vector) -> ()]", "1:9", "did you mean `[%kernel`?"),
        ("let%test _ = true\nlet%Kernel k (v : int32 vector) = ()", "2:1", "did you mean `let%kernel`?"),
        ("(* [%kernal *) let x = [%sexp 1]", "1:1", "a kernel is written"),
        ("", "1:1", "a kernel is written"),
    ],
)
def test_a_host_file_without_kernels_gets_a_note_that_is_no_warning(sarekc, text, place, hint):
    write("host.ml", text)
    said = sarekc("build", "host.ml", "-t", "all", "--werror").err
    assert said.startswith(f"host.ml:{place}: note[no-kernel]: no kernel was found") and hint in said


def test_a_host_file_with_a_kernel_gets_no_note(sarekc):
    write("host.ml", ADD)
    assert sarekc("build", "host.ml", "-t", "all").err == ""
