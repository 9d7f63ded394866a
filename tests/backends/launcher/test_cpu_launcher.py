"""Builds hosts in C and C++ on `STEM_cpu_launcher.h`. tests/backends/header/test_steps.py runs its loops too."""

from pathlib import Path

import pytest

from sarekc.outputs.artifacts import Compilation, Kind
from tests.backends.header.test_header import CXX, C, analyse, run
from tests.backends.header.test_header import HERE as HEADER_TESTS

HERE = Path(__file__).parent


def write_code(analysed, folder):
    """Returns the file that has the kernels."""
    code = Compilation(analysed, ["cpu"])
    for artifact in (each for kind in (Kind.SOURCE, Kind.HEADER, Kind.LAUNCHER) for each in code.artifacts(kind)):
        (folder / artifact.name).write_bytes(artifact.content())
    return code.files["cpu"][0]


@pytest.mark.parametrize(("compiler", "optimise"), [(C, True), (CXX, False)], ids=["c-optimised", "c++"])
def test_a_host_runs_kernels_and_is_told_why_a_call_is_refused(compiler, optimise, tmp_path):
    analysed = analyse((HERE / "cpu.sarek").read_text(), "cpu", targets=("cpu",), warp_size=8, optimise=optimise)
    file = write_code(analysed, tmp_path)
    run("gcc", "-std=c11", "-O1", *file.options, "-c", file.name, "-o", "kernels.o", cwd=tmp_path)
    sanitiser = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
    run(*compiler, *sanitiser, "-I.", f"-I{HEADER_TESTS}", "-c", HERE / "cpu_host.c", cwd=tmp_path)
    run(compiler[0], "cpu_host.o", "kernels.o", "-o", "host", "-lm", cwd=tmp_path)
    assert run("./host", cwd=tmp_path) == "done\n"


def test_the_launchers_of_several_files_share_a_unit(tmp_path):
    texts = {
        "first": "let%kernel k (m : int32 matrix) = m.{0, 0} <- 1",
        "second": "let%pipeline p (v : int32 vector) = Device.iter (Vector.length v) (fun i -> v.(i) <- i)",
        "third": "let%pipeline nothing () = ()",
    }
    for stem, text in texts.items():
        write_code(analyse(text, stem, targets=("cpu",)), tmp_path)
    (tmp_path / "all.c").write_text("".join(f'#include "{stem}_cpu_launcher.h"\n' for stem in texts))
    for compiler in (C, CXX):
        assert run(*compiler, "-fsyntax-only", "all.c", cwd=tmp_path) == ""


def test_a_device_type_is_never_passed_as_bytes(tmp_path):
    text = """
    type ticks [@@sarek.device { size = 8; cpu = "double"; cuda = "double" }]
    let%kernel by_value (v : ticks vector) (t : ticks * int32) = v.(0) <- fst t
    let%kernel in_memory (v : ticks vector) = v.(0) <- v.(1)
    let%pipeline p (v : ticks vector) (t : ticks * int32) = by_value v t
    """
    write_code(analyse(text, "k", targets=("cpu",)), tmp_path)
    launcher = (tmp_path / "k_cpu_launcher.h").read_text()
    assert [f" {name}_run(" in launcher for name in ("by_value", "in_memory", "p")] == [False, True, False]
    assert "There is no launcher of by_value" in launcher
    assert run(*C, "-fsyntax-only", "-x", "c", "k_cpu_launcher.h", cwd=tmp_path) == ""
