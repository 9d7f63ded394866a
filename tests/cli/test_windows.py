"""Builds with Python for Windows, under Wine, from a copy of the compiler whose files have Windows line ends."""

import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks import programs
from sarekc.ir.target import target_names
from tests.cli.calling import ADD, ROOT, TWO, WRONG, finish, tree, write
from tests.support.tools import missing, require

PYTHON = Path("/opt/windows-python/python.exe")
INSTALL = f"micromamba create --channel conda-forge --prefix {PYTHON.parent} --platform win-64 python=3.12"


def copy_with_crlf(source, destination):
    """As Git for Windows checks a folder out."""

    def convert(file, copy):
        Path(copy).write_bytes(Path(file).read_bytes().replace(b"\n", b"\r\n"))

    shutil.copytree(source, destination, copy_function=convert, ignore=shutil.ignore_patterns("__pycache__", "build"))


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    """Calls the command, and requires the exit status `status`. Drive `Z:` is this machine's root."""
    require("wine")
    if not PYTHON.is_file():
        missing(f"Python for Windows is missing; install it with: {INSTALL}")
    site, prefix = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("wine")
    for name in ("sarekc", "grammar", "templates"):
        copy_with_crlf(ROOT / name, site / name)
    for name in ("click", "lark", "jinja2", "markupsafe"):
        (site / name).symlink_to(Path(find_spec(name).origin).parent)
    env = {"PATH": os.environ["PATH"], "HOME": str(prefix), "LC_ALL": "C.UTF-8", "WINEPREFIX": str(prefix)}
    env |= {"WINEDEBUG": "-all", "PYTHONPATH": f"Z:{site}", "PYTHONPYCACHEPREFIX": "C:\\bytecode"}
    # Wine's services would otherwise start with each call, and keep its pipes open until they end.
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run(["wineserver", "--persistent=60"], env=env, check=True, **quiet)
    subprocess.run(["wine", "wineboot"], env=env, check=True, timeout=300, **quiet)

    def call(*arguments, status=0, stdin=b""):
        pipes = dict.fromkeys(quiet, subprocess.PIPE)
        result = finish(subprocess.Popen(["wine", PYTHON, "-m", "sarekc", *arguments], env=env, **pipes), stdin)
        assert result.status == status, result.err
        return result

    yield call
    subprocess.run(["wineserver", "--kill"], env=env, check=False)
    shutil.rmtree(prefix, ignore_errors=True)


def differing(files, expected):
    """Only the names, since pytest takes minutes to show how so much text differs."""
    return sorted(name for name in {*files, *expected} if files.get(name) != expected.get(name))


def test_the_examples_match_their_goldens(windows):
    copy_with_crlf(ROOT / "examples", "examples")
    goldens = {path.name: path.read_bytes() for path in ROOT.glob("golden/*/*") if "-O" not in path.parent.name}
    builds = {}
    for example in sorted(path.name for path in ROOT.glob("golden/[!.]*") if "-O" not in path.name):
        refusing = [target for target in target_names() if f"{example}.{target}.txt" in goldens]
        others = ",".join(target for target in target_names() if target not in refusing)
        builds.setdefault(others, []).append(f"examples\\{example}.sarek")
        for target in refusing:
            refusal = windows("build", f"examples\\{example}.sarek", "-t", target, status=1).err
            write(f"gen/{example}.{target}.txt", refusal.replace("examples\\", "").replace("\r\n", "\n"))
    for targets, files in builds.items():
        windows("build", *files, "-t", targets, "--out-dir", "gen")
    assert differing(tree("gen"), goldens) == []
    windows("build", "examples\\stencil.sarek", "-O", "-t", ",".join(target_names()), "--out-dir", "fast")
    assert differing(tree("fast"), tree(ROOT / "golden/stencil-O")) == []


def test_every_kind_of_output_is_as_on_this_system(windows, sarekc):
    write("my café/k.sarek", "let%kernel k (v : float32 vector) = v.(0) <- Near.half (Block.reduce ( +. ) (exp 0.3))")
    write("lib/near.sarek", "(* ½ → *)\nlet half x = x /. 2.0\n")
    options = ["-t", "all", "--emit", "source,header,manifest,ir,ast", "--line-directives", "--out-dir", "gen"]
    options += ["-I", "lib", "--depfile", "gen/k.d"]
    windows("build", "my café\\k.sarek", *options)
    built = tree("gen")
    shutil.rmtree("gen")
    sarekc("build", "my café/k.sarek", *options)
    assert built == tree("gen")
    assert windows("build", "my café\\k.sarek", *options, "--check").out == ""


def test_standard_streams_carry_the_bytes_unchanged(windows, sarekc):
    call = ["build", "-", "-t", "cuda", "-o", "-"]
    # PowerShell writes UTF-16, and the comment holds the byte that ends a text file on Windows.
    assert windows(*call, stdin=f"(* \u011a *)\r\n{ADD}".encode("utf-16")).out == sarekc(*call, stdin=ADD).out


def test_paths_for_build_systems_have_forward_slashes_and_plain_drives(windows):
    here = f"Z:{Path.cwd()}"
    call = [
        "build",
        f"{here}/add.sarek".replace("/", "\\"),
        "-t",
        "cuda",
        "--out-dir",
        f"{here}/a b".replace("/", "\\"),
    ]
    assert windows(*call, "--list-outputs").out == f"{here}/a b/add.cu\n"
    windows(*call, "--depfile", "add.d")
    assert Path("add.d").read_bytes().decode() == f"{here}/a\\ b/add.cu: {here}/add.sarek\n"
    assert windows("cmake-dir").out.endswith("/sarekc/cmake\n")


def test_line_directives_leave_out_a_folder_that_starts_at_the_root(windows):
    text = windows("build", str(Path("add.sarek").absolute()), "-t", "cuda", "--line-directives", "-o", "-").out
    assert '#line 1 "add.sarek"' in text


def test_wildcards_are_expanded(windows):
    write("[old]/a.sarek", ADD)
    listed = windows("build", "*.sarek", "[old]\\?.sarek", "-t", "cuda", "--list-outputs").out
    assert listed.split() == ["add.cu", "two.cu", "a.cu"]
    assert "cannot read *.ml" in windows("check", "*.ml", status=2).err


def test_names_that_differ_only_in_case_are_one_file(windows):
    write("cases.sarek", TWO.replace("down", "uP"))
    before = tree()
    assert "two outputs would both be written" in windows("build", "cases.sarek", "-t", "vulkan", status=2).err
    assert "would overwrite the input" in windows("build", "add.sarek", "-t", "cuda", "-o", "ADD.sarek", status=2).err
    windows("build", "add.sarek", "-t", "cuda", "-o", "NUL", "--depfile", "nul")
    assert tree() == before


def test_a_diagnostic_survives_the_code_page(windows):
    write("wrong.sarek", f"(* → *) {WRONG}")
    assert windows("check", "wrong.sarek", status=1).err.startswith("wrong.sarek:1:54: error[unknown-name]")


def test_the_deepest_sum_fits_on_the_stack(windows, sarekc):
    write("deep.sarek", programs.terms(9_900)["main.sarek"])
    call = ["build", "deep.sarek", "-t", "cuda", "-o", "-"]
    assert windows(*call).out == sarekc(*call).out
