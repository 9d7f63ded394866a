import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.cli.calling import ADD, COMMAND, environment, write
from tests.support.tools import require

FOLDER = "my libs #1 $x é"
KERNEL = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- Outer.n\n"
BUILD = ["build", "k.sarek", "-t", "cuda", "-I", FOLDER, "--depfile", "k.d"]


@pytest.fixture(autouse=True)
def sources(project):
    write("k.sarek", KERNEL)
    write(f"{FOLDER}/outer.sarek", "let n = Inner.n + 1\n")
    write(f"{FOLDER}/inner.sarek", "let n = 1\n")


def test_imports_are_followed_and_escaped(sarekc):
    sarekc(*BUILD, "--emit", "source,header")
    folder = r"my\ libs\ \#1\ $$x\ é"
    assert Path("k.d").read_text(encoding="utf-8").splitlines() == [
        "k.cu k.h: k.sarek \\",
        f"  {folder}/outer.sarek \\",
        f"  {folder}/inner.sarek",
        "",
        f"{folder}/outer.sarek:",
        "",
        f"{folder}/inner.sarek:",
    ]


@pytest.mark.parametrize("name", ["a\nb", "a;b", "a\tb"])
def test_a_name_cannot_break_out(sarekc, name):
    write(f"{name}/x.sarek", ADD)
    result = sarekc("build", f"{name}/x.sarek", "-t", "cuda", "--depfile", "x.d", status=2)
    assert "a depfile cannot name" in result.err
    assert len(result.err.splitlines()) == 1
    assert not Path("x.cu").exists()


@pytest.mark.parametrize("tool", ["make", "ninja"])
def test_build_tools_rebuild_when_needed_and_survive_a_deleted_import(tool):
    require(tool)
    command = shlex.join([*COMMAND, *BUILD]).replace("$", "$$") + " && echo >> builds"
    write("Makefile", f"k.cu: k.sarek\n\t{command}\n-include k.d\n")
    write("build.ninja", f"rule sarekc\n  command = {command}\n  depfile = k.d\nbuild k.cu: sarekc k.sarek\n")

    def builds():
        subprocess.run([tool], env=environment(), check=True, capture_output=True)
        return len(Path("builds").read_text())

    assert (builds(), builds()) == (1, 1)
    write(f"{FOLDER}/inner.sarek", "let n = 76\n")
    assert builds() == 2
    assert "77" in Path("k.cu").read_text()
    Path(FOLDER, "inner.sarek").unlink()
    # Only the deletion can start this build.
    os.utime(write(f"{FOLDER}/outer.sarek", "let n = 55\n"), (1, 1))
    assert (builds(), builds()) == (3, 3)
    assert "55" in Path("k.cu").read_text()
