"""`STEM_hip_launcher.h` launches kernels. tests/backends/header/test_steps.py runs its pipelines."""

import subprocess
from pathlib import Path

import pytest

from sarekc.outputs.artifacts import Compilation, Kind
from tests.backends.header.library import HIP_DEVICES, Library, Noted, write_hip_launcher
from tests.backends.header.test_header import CXX, C, analyse, run
from tests.backends.header.test_tensors import write_code
from tests.docs.pages import ROOT, blocks
from tests.support.cpu import HEADERS
from tests.support.tools import require

HERE = Path(__file__).parent
INCLUDES = ("-I.", f"-I{HEADERS / 'hip'}")


@pytest.fixture(scope="module")
def analysed():
    return analyse((HERE / "kernels.sarek").read_text(), "program", optimise=True, fuse=False, targets=("hip",))


@pytest.fixture(scope="module", params=["hip32_cpu", *HIP_DEVICES])
def library(request, analysed, tmp_path_factory):
    return Library(analysed, request.param, tmp_path_factory.mktemp(request.param), HERE / "kernels_host.h")


def test_vectors_are_checked_and_an_entry_is_chosen(library):
    assert library.host.check_vectors() == 0
    if library.device != "hip_cuda":
        assert Noted.in_dll(library.host, "noted").entries.split()[:2] == [b"scale_widened", b"scale"]


def test_a_tensor_and_a_kernel_named_after_a_function_of_libc(library):
    assert library.host.check_tensors() == 0


def test_each_kernel_is_planned_for_the_warps_that_it_runs_with(library):
    assert library.host.check_warps() == 0


@pytest.mark.parametrize("compiler", [C, CXX], ids=["C", "C++"])
def test_two_launchers_and_their_headers_share_a_unit(analysed, compiler, tmp_path):
    require("gcc", "g++")
    for each in (analysed, analyse("let%kernel nothing () = ()", "other", targets=("hip",))):
        write_code(each, "hip", tmp_path)
        write_hip_launcher(each, tmp_path)
    names = ("program.h", "program_hip_launcher.h", "other_hip_launcher.h", "other.h", "program_hip_launcher.h")
    (tmp_path / "host.c").write_text("".join(f'#include "{name}"\n' for name in names))
    run(*compiler, *INCLUDES, "-c", "host.c", cwd=tmp_path)


def test_it_says_so_if_the_cuda_launchers_are_already_there(analysed, tmp_path):
    require("gcc")
    write_code(analysed, "hip", tmp_path)
    write_hip_launcher(analysed, tmp_path)
    command = ["gcc", *INCLUDES, "-DSAREK_program_H_CUDA", "-fsyntax-only", "program_hip_launcher.h"]
    refusal = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "have the same names as these" in refusal.stderr


def test_the_example_in_the_manual_compiles(tmp_path):
    require("gcc")
    found = blocks((ROOT / "docs" / "hip.md").read_text(encoding="utf-8"))
    program, host = (next(each.text for each in found if each.language == language) for language in ("ocaml", "c"))
    analysed = analyse(program, "total", targets=("hip",))
    for kind in (Kind.HEADER, Kind.LAUNCHER):
        for artifact in Compilation(analysed, ["hip"]).artifacts(kind):
            (tmp_path / artifact.name).write_bytes(artifact.content())
    (tmp_path / "host.c").write_text(host)
    run(*C, *INCLUDES, "-c", "host.c", cwd=tmp_path)
