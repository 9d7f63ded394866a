"""What AMD's own compiler makes of generated HIP. `SAREKC_TEST_HIPRTC=1` gives it every program that the stubs run."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from sarekc import driver
from sarekc.backends.target import target_named
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source
from sarekc.ir.target import FloatMode
from sarekc.runtime.compilers import hiprtc, validate
from sarekc.runtime.errors import ToolchainError
from sarekc.syntax.decode import read_source
from tests.examples.test_goldens import BUILDS, outputs_of
from tests.programs.test_programs import each_program
from tests.support.cpu import AMD_ARCHITECTURES
from tests.support.tools import require, require_compiler

ARCHITECTURES = sorted(name for names in AMD_ARCHITECTURES.values() for name in names)


@pytest.fixture(autouse=True)
def compiler():
    require_compiler("hip")


def built(text, target="hip", **options):
    source = text if isinstance(text, Source) else Source("k.sarek", text)
    (file,) = driver.generate(driver.analyse(source, driver.Options(**options)), target)
    return file


def instructions(file, arch, folder):
    require("llvm-objdump-19")
    (path := folder / "k.co").write_bytes(hiprtc.compile_hip(file, arch)[0])
    listing = subprocess.run(["llvm-objdump-19", "-d", path], capture_output=True, text=True, check=True).stdout
    return re.findall(r"(?m)^\t(\w+)", listing)


def starting(names, pattern):
    return [name for name in names if re.match(pattern, name)]


# tests/examples/test_goldens.py compiles them for the default architecture.
@pytest.mark.parametrize("arch", sorted({*ARCHITECTURES} - {hiprtc.DEFAULT_ARCH}))
@pytest.mark.parametrize("example", BUILDS)
def test_every_golden_compiles_without_warnings(example, arch):
    assert [validate(file, arch) for file in outputs_of(example)["hip"]] == [""]


@each_program
def test_every_program_compiles_without_warnings(path):
    file = built(read_source(path))
    assert {arch: validate(file, arch) for arch in ARCHITECTURES} == dict.fromkeys(ARCHITECTURES, "")


FUSABLE = """
let product a b = a * b
let%kernel k (x : float32 vector) (y : float64 vector) =
  x.(0) <- (x.(1) * x.(2)) + x.(3);
  x.(4) <- x.(5) - product x.(6) x.(7);
  y.(0) <- (y.(1) * y.(2)) + y.(3)
"""


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize(("fp", "fused"), [("strict", 0), ("contract", 3)])
def test_only_strict_code_has_no_fused_multiply_add(arch, fp, fused, tmp_path):
    names = instructions(built(FUSABLE, fp=FloatMode(fp)), arch, tmp_path)
    assert len(starting(names, r"v_(pk_|dual_)?(fma|mad|mac)\w*_f(32|64)")) == fused


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_rounding_to_float16_is_not_merged_with_arithmetic(arch, tmp_path):
    text = """let%kernel k (x : float32 vector) (h : float16 vector) =
      h.(0) <- Float16.of_float32 (x.(0) * x.(1));
      h.(1) <- Float16.of_float32 (Float16.to_float32 h.(2) / Float16.to_float32 h.(3))"""
    names = instructions(built(text), arch, tmp_path)
    assert starting(names, "v_(fma_mix|div_fixup_f16)") == []
    assert len(starting(names, "v_cvt_f16_f32")) == 2


def test_fragments_stay_in_registers(tmp_path):
    text = """let%kernel k (a : float16 vector) (c : float32 vector) =
      Mma.store c 0 16 (Mma.mad (Mma.load_a a 0 16) (Mma.load_b a 256 16) (Mma.load_acc c 0 16))"""
    for arch, shuffles in (("gfx942", 16 * 5), ("gfx1100", 16 * 9)):
        names = instructions(built(text), arch, tmp_path)
        assert starting(names, "scratch_|buffer_(load|store)") == []
        assert len(starting(names, "ds_bpermute")) == shuffles


WIDE = "let%kernel k (o : int32 vector) = o.(lane_id) <- warp_shuffle_xor lane_id 32 [@@warp 64]"


def test_warps_of_64_do_not_compile_for_a_gpu_that_has_32():
    assert validate(built(WIDE), "gfx942") == ""
    with pytest.raises(ToolchainError, match=r"k\.hip:\d+:\d+: error: \"k needs warps of 64 lanes"):
        validate(built(WIDE), "gfx1100")
    with pytest.raises(CompileError, match="a warp on gfx1100 has 32"):
        built(WIDE, arch="gfx1100")


def test_the_code_does_not_depend_on_the_architecture():
    source = read_source(Path(__file__).parents[3] / "examples" / "sum.sarek")
    assert len({built(source, arch=arch).text for arch in (None, *ARCHITECTURES)}) == 1


@pytest.mark.parametrize("arch", ["gfx950", "gfx1999", "gfx90a:nonsense+"])
def test_an_unknown_architecture_is_an_error_and_the_next_compilation_works(arch):
    file = built(FUSABLE)
    with pytest.raises(ToolchainError, match=f"cannot compile for the architecture {re.escape(arch)}"):
        validate(file, arch)
    assert validate(file, "gfx90a:xnack-") == ""


def test_each_compiler_gets_only_its_own_architecture():
    require("nvrtc")
    assert validate(built(FUSABLE), "sm_90") == validate(built(FUSABLE, "cuda"), "gfx942") == ""


def test_a_folder_without_hiprtc_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SAREKC_HIP", str(tmp_path))
    with pytest.raises(ToolchainError, match=r"SAREKC_HIP names .*, which has no hiprtc"):
        hiprtc.describe()


def test_the_text_for_cuda_is_never_borrowed():
    intrinsic = 'let%sarek_intrinsic (half : float32 -> float32) = { cuda = "__fdividef(%s, 2.0f)" }'
    with pytest.raises(CompileError, match="no implementation for hip"):
        built(intrinsic + "\nlet%kernel k (x : float32 vector) = x.(0) <- half x.(0)")


def test_no_golden_has_anything_of_nvidia_s():
    texts = [file.text for example in BUILDS for file in outputs_of(example)["hip"]]
    assert [text for text in texts if re.search(r"__CUDA|NVIDIA|_sync\(|wmma|cp\.async", text)] == []


def test_the_names_of_the_runtime_are_escaped():
    text = """let hipMalloc x = x * x * 3
    let%kernel hipFree (uchar : int32 vector) (hipThreadIdx_x : int32) = uchar.(0) <- hipMalloc hipThreadIdx_x
    let%kernel powi (errno : int32 vector) = errno.(0) <- 1"""
    file = built(text)
    assert [entry.name for entry in file.entry_points] == ["sarek_hipFree", "sarek_powi"]
    assert validate(file) == ""


def test_no_word_of_hiprtc_s_header_is_given_to_a_table():
    """The header is text inside a library beside hiprtc. A variable clashes with a name of any kind."""
    folders = [Path(each).parent for each in hiprtc._candidates()]
    if not (library := next((path for each in folders for path in each.glob("libhiprtc-builtins.so*")), None)):
        pytest.skip("hiprtc's header was not found")
    hip = target_named("hip")
    namer = hip.namer(hip.reserved_words)
    words = sorted(set(re.findall(r"\b[A-Za-z]\w+", library.read_bytes().decode("latin-1"), re.ASCII)))
    assert "atomicAdd" in words
    text = "".join(f"__device__ int {namer.fresh(word)};\n" for word in words)
    assert validate(replace(built("let%kernel k () = ()"), text=text)) == ""


def test_all_that_is_rare_in_the_examples_compiles():
    types = ("int32", "uint32", "int64", "uint64", "float32", "float64")
    kernels = [
        f"""let%kernel on_{type_} (v : {type_} vector) (x : {type_}) =
          let%shared (s : {type_}) = 1 in
          let each m =
            Atomic.store m 0 (warp_shuffle_down x 1);
            ignore (Atomic.add m 0 (Atomic.sub m 0 (Atomic.min m 0 (Atomic.max m 0 (Atomic.load m 0)))));
            ignore (Atomic.exchange m 0 x) in
          each v; each s; memory_fence_device (); memory_fence_block (); warp_barrier ()"""
        for type_ in types
    ]
    rest = """let halves = [| Float16.of_float32 1.5; Float16.of_float32 infinity; Float16.of_float32 nan |]
    let%kernel k (h : float16 vector) (i : int32) =
      assert (warp_vote_all (i < 3));
      Printf.printf "%d\\n" i;
      h.(0) <- halves.(i) [@@block 32]"""
    assert validate(built("\n".join([*kernels, rest]), debug=True)) == ""
