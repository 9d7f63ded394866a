"""A target is one package and one template folder. These tests add two to a copy of the compiler, and touch no file."""

import ctypes
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sarekc.backends.generate import BackendOptions, generate
from sarekc.backends.targets.cuda import Cuda
from sarekc.backends.targets.metal import Metal
from sarekc.passes.legalise.wrapping import mask_shift_counts
from sarekc.passes.manager import PassManager
from sarekc.runtime.compilers.clang import find_clang
from tests.cli.calling import ROOT, environment
from tests.lower.lowering import analysed
from tests.support.tools import require

TOY = Path(__file__).with_name("toy_target")
HEIR = '''"""A target that inherits all but its name and its first lines."""
from sarekc.backends.targets.cuda import Cuda
class Heir(Cuda):
    name, title, extension = "heir", "Heir", "heir"
TARGET = Heir
'''
HEIR_FILE = '{% extends "cuda/file.jinja" %}{% block prologue %}#include <heir.h>\n{{ super() }}{% endblock %}'
SOURCE = """
type shape = Dot | Square of float32
let primes = [| 2; 3; 5; 7 |]
let area = function Dot -> 0.0 | Square side -> side *. side
let%sarek_intrinsic (twice : int32 -> int32) = { toy = "2 * %s"; default = (fun x -> x + x) } [@@pure]
let%kernel at (x : float32 vector) (n : int32 vector) (at : int32) =
  let i = global_idx_x in
  x.(i) <- sqrt (area (if i land 1 = 0 then Dot else Square x.(i)));
  n.(i) <- (n.(i) * 1000000007) + twice primes.(i land 3) + (at lsr i)
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    root = tmp_path_factory.mktemp("compiler")
    for folder in ("sarekc", "templates", "grammar"):
        shutil.copytree(ROOT / folder, root / folder)
    shutil.copytree(TOY / "package", root / "sarekc/backends/targets/toy")
    shutil.copytree(TOY / "templates", root / "templates/toy")
    for path, text in (("sarekc/backends/targets/heir/__init__.py", HEIR), ("templates/heir/file.jinja", HEIR_FILE)):
        (root / path).parent.mkdir()
        (root / path).write_text(text)

    def run(*arguments, status=0, command="build"):
        words = [sys.executable, "-m", "sarekc", command, *map(str, arguments)]
        result = subprocess.run(words, cwd=root, env=environment(), capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return result

    return run


def test_the_toy_is_under_150_lines():
    files = [path for path in TOY.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert sum(len(path.read_text().splitlines()) for path in files) < 150


def compiled(folder):
    require("clang")
    options = ["-x", "c++", "-std=c++17", "-Wall", "-Werror", "-shared", "-fPIC", "-lm"]
    subprocess.run([find_clang(), *options, folder / "k.toy", "-o", folder / "k.so"], check=True)
    return ctypes.CDLL(folder / "k.so")


def test_the_toy_computes_the_right_values(build, tmp_path):
    (tmp_path / "k.sarek").write_text(SOURCE)
    build(tmp_path / "k.sarek", "--target", "toy", "--emit", "source,manifest", "--out-dir", tmp_path)
    (kernel,) = json.loads((tmp_path / "k.json").read_text())["kernels"]
    # `at` is a word of the toy alone, so only the toy's entry is escaped.
    assert [kernel["targets"][target]["entry"] for target in ("cuda", "toy")] == ["at", "sarek_at"]
    library = compiled(tmp_path)

    x, n = np.linspace(1, 6, 6, dtype=np.float32), np.arange(6, dtype=np.int32)
    vectors = [each for array in (x, n) for each in (ctypes.c_void_p(array.ctypes.data), len(array))]
    for block in range(2):
        for thread in range(4):
            place = np.array([[thread, 0, 0], [block, 0, 0], [4, 1, 1], [2, 1, 1]], np.uint32)
            library.sarek_at(ctypes.c_void_p(place.ctypes.data), *vectors, -1)
    i = np.arange(6)
    assert x.tolist() == [0, 2, 0, 4, 0, 6]
    assert (
        n.tolist() == (i * 1000000007 + 2 * np.array([2, 3, 5, 7, 2, 3]) + (0xFFFFFFFF >> i)).astype(np.int32).tolist()
    )


def test_the_toy_takes_tensors(build, tmp_path):
    (tmp_path / "k.sarek").write_text("let%kernel k (m : int32 matrix) = m.{2, 1} <- Matrix.cols m")
    build(tmp_path / "k.sarek", "--target", "toy", "--out-dir", tmp_path)
    whole = np.zeros((3, 5), np.int32)
    compiled(tmp_path).k(None, ctypes.c_void_p(whole.ctypes.data), 3, 4, 5)
    assert whole.tolist() == [[0] * 5, [0] * 5, [0, 4, 0, 0, 0]]


@pytest.mark.parametrize(
    "body",
    [
        "barrier ()",
        "memory_fence_block ()",
        "ignore (Atomic.add v 0 1)",
        "v.(0) <- warp_shuffle v.(1) 0",
        "if warp_vote_any (v.(1) > 0) then v.(0) <- 1",
        "v.(0) <- lane_id",
    ],
)
def test_the_toy_refuses_what_it_lacks_and_other_targets_still_build(build, tmp_path, body):
    (tmp_path / "k.sarek").write_text(f"let%kernel k (v : int32 vector) = {body}")
    refusal = build(tmp_path / "k.sarek", "-t", "toy", "-o", "-", status=1).stderr
    assert "error[unsupported]: Toy cannot do this: it lacks" in refusal
    build(tmp_path / "k.sarek", "-t", "cuda", "--emit", "source,manifest", "--out-dir", tmp_path)
    (kernel,) = json.loads(build(tmp_path / "k.sarek", "-t", "toy", "--json", command="inspect").stdout)["kernels"]
    assert [name for name, entry in kernel["targets"].items() if entry["refusal"]] == ["toy"]


def test_a_list_that_forgets_an_essential_pass_is_rejected():
    class Forgetful(Metal):
        def passes(self):
            return [step for step in super().passes() if step is not mask_shift_counts]

    with pytest.raises(NotImplementedError, match="needs the passes mask_shift_counts"):
        Forgetful().checked_passes()


def test_an_heir_of_cuda_has_its_own_warp_width():
    class Wide(Cuda):
        default_architecture = replace(Cuda.default_architecture, warp_sizes=(64,))

    program = analysed("let%kernel k (v : int32 vector) = v.(0) <- warp_size").simplified
    (file,) = generate(program, Wide(), BackendOptions("k"), PassManager())
    assert "v[0] = 64;" in file.text


def test_an_heir_has_its_parents_compiled_form(build):
    listed = build(ROOT / "examples/vector_add.sarek", "-t", "heir", "--emit", "ptx", "--list-outputs").stdout
    assert Path(listed.strip()).name == "vector_add.ptx"


def test_a_target_inherits_tables_passes_and_templates(build):
    heir = build(ROOT / "examples/softmax.sarek", "-t", "heir", "-o", "-").stdout
    cuda = (ROOT / "golden/softmax/softmax.cu").read_text()
    assert heir.splitlines()[1:] == ["#include <heir.h>", *cuda.splitlines()[1:]]


@pytest.mark.parametrize("name", ["vector_add", "transpose", "shapes", "scan", "fused_chain"])
def test_the_other_targets_do_not_change(build, name):
    targets = ("--target", "cuda,opencl,vulkan,metal")
    build(ROOT / f"examples/{name}.sarek", *targets, "--out-dir", ROOT / "golden" / name, "--check")
