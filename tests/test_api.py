import subprocess
import sys

import numpy as np
import pytest

import sarekc

SCALE = """
let factor = 2.0
let negate = false

let%kernel scale (a : float32 vector) (out : float32 vector) =
  let i = global_idx_x in
  out.(i) <- (if negate then -. a.(i) else a.(i)) *. factor
"""
WIDE = "let%kernel wide (a : float64 vector) = a.(global_idx_x) <- 1.0G"


def loaded_after(code):
    script = f"import sys, sarekc; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_loads_no_stage():
    assert {name for name in loaded_after("pass") if name.startswith("sarekc")} == {"sarekc"}


def test_compiling_needs_no_numpy():
    assert "numpy" not in loaded_after(f"sarekc.compile_source({SCALE!r})")


def test_every_exported_name_exists():
    assert all(getattr(sarekc, name) for name in sarekc.__all__)
    assert not hasattr(sarekc, "nothing")


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("cuda", ["k.cu"]),
        ("glsl", ["k.comp"]),
        ("metal,opencl", ["k.metal", "k.cl"]),
        (["cuda", "all"], ["k.cu", "k.cl", "k.comp", "k.metal"]),
    ],
)
def test_files_are_named_after_the_source(tmp_path, target, names):
    (tmp_path / "k.sarek").write_text(SCALE)
    files = sarekc.compile_file(tmp_path / "k.sarek", target=target).files
    assert list(files) == names
    assert files == sarekc.compile_source(SCALE, target, name="k.sarek").files


def test_a_wrong_program_raises_with_its_diagnostics():
    with pytest.raises(sarekc.CompileError, match=r"k.sarek:1:\d+: error\[unknown-name\]") as caught:
        sarekc.compile_source("let%kernel k (a : int32 vector) = a.(0) <- absent", name="k.sarek")
    assert len(caught.value.diagnostics) == 1


def test_a_refusal_by_one_target_raises():
    assert sarekc.compile_source(WIDE, "cuda").files
    with pytest.raises(sarekc.CompileError, match="float64"):
        sarekc.compile_source(WIDE, "all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "sycl"}, "no target 'sycl'"),
        ({"define": {}}, "no option `define`"),
        ({"fp": "quick"}, "quick"),
        ({"block": 0}, "at least one thread"),
        ({"kernel": "scales"}, "did you mean `scale`"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sarekc.compile_source(SCALE, **options)


def test_load_runs_in_place_with_defines(tmp_path):
    (tmp_path / "k.sarek").write_text(SCALE)
    program = sarekc.load(str(tmp_path / "k.sarek"), defines={"factor": 0.5, "negate": True})
    a, out = np.arange(300, dtype=np.float32), np.zeros(300, np.float32)
    program.scale(a, out)
    np.testing.assert_array_equal(out, -a / 2)


def test_a_missing_kernel_lists_those_there_are():
    program = sarekc.load_source(SCALE)
    assert list(program) == ["scale"]
    with pytest.raises(AttributeError, match="has: scale"):
        program.other()
    with pytest.raises(KeyError, match="has: scale"):
        program["other"]


def test_a_fault_is_raised_with_its_line():
    program = sarekc.load_source("let%kernel k (a : int32 vector) =\n  a.(7) <- 1")
    with pytest.raises(sarekc.Fault, match=r"kernel.sarek:2:3: error\[out-of-range\]"):
        program.k(np.zeros(4, np.int32))


def test_the_interpreter_takes_a_warp_size():
    out = np.zeros(1, np.int32)
    sarekc.load_source("let%kernel k (a : int32 vector) = a.(0) <- warp_size", warp_size=8).k(out)
    assert out[0] == 8
    with pytest.raises(ValueError, match="power of two"):
        sarekc.load_source(SCALE, warp_size=12)


def test_a_registry_adds_an_intrinsic():
    registry = sarekc.Registry()
    registry.add_intrinsic("twice", "int32 -> int32", host=lambda x: 2 * x, cuda="(2 * %s)")
    source = "let%kernel k (a : int32 vector) = a.(global_idx_x) <- twice global_idx_x"
    out = np.zeros(3, np.int32)
    sarekc.load_source(source, registry=registry).k(out)
    assert out.tolist() == [0, 2, 4]
    assert "2 * " in sarekc.compile_source(source, "cuda", registry=registry).files["kernel.cu"]


def test_a_tuning_file_gives_the_defines_that_the_caller_does_not(tmp_path):
    (path := tmp_path / "tuned.toml").write_text("a = 10\nb = 20\n")
    source = "let a = 1\nlet b = 2\nlet%kernel k (v : int32 vector) = v.(0) <- a + b [@@block 1]"
    sarekc.load_source(source, tuning=path, defines={"b": 5}).k(v := np.zeros(1, np.int32))
    assert v[0] == 15
