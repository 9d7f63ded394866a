import os
import re
from pathlib import Path

import pytest

from sarekc import ToolchainError
from sarekc.backends.output import OutputFile
from sarekc.ir.target import target_names
from sarekc.runtime import compilers, installing
from sarekc.runtime.compilers import shaderc
from tests.support.tools import require, require_compiler

SPIRV_MAGIC = b"\x03\x02\x23\x07"
KERNELS = {
    "cuda": '#include <cuda_fp16.h>\nextern "C" __global__ void k(float* a) { BODY }',
    "hip": 'extern "C" __global__ void k(float* a) { BODY }',
    "cpu": "void k(float* a) { BODY }",
    "opencl": "__kernel void k(__global float* a) { BODY }",
    "vulkan": "#version 450\nlayout(binding = 0) buffer A { float a[]; };\nvoid main() { BODY }",
    "wgsl": "var<private> a: array<f32, 1>;\n@compute @workgroup_size(1) fn k() { BODY }",
    "metal": "#include <metal_stdlib>\nkernel void k(device float* a [[buffer(0)]]) { BODY }",
}


def file_for(target, body="a[0] = 1.0f;", options=()):
    require_compiler(target)
    return OutputFile("sample", target, KERNELS[target].replace("BODY", body) + "\n", (), options, ())


@pytest.mark.parametrize("target", target_names())
def test_right_code_passes_in_silence(target):
    assert compilers.validate(file_for(target)) == ""


@pytest.mark.parametrize("target", target_names())
def test_wrong_code_is_refused_in_the_compilers_words(target):
    with pytest.raises(ToolchainError, match=r"(?s)refused sample:\nsample.*absent"):
        compilers.validate(file_for(target, "a[0] = absent;"))


@pytest.mark.parametrize("target", ["cuda", "opencl", "metal"])
def test_warnings_are_returned(target):
    assert "warning" in compilers.validate(file_for(target, "a[0] == 1.0f;"))


@pytest.mark.parametrize("body", ["double x = 1;", "threadgroup float* p = a;"])
def test_the_metal_check_knows_its_types_and_address_spaces(body):
    with pytest.raises(ToolchainError):
        compilers.validate(file_for("metal", body))


def test_ptx_and_cubin_are_for_the_architecture_asked_for():
    file = file_for("cuda")
    assert ".target sm_75" in compilers.to_ptx(file)
    assert ".target sm_90" in compilers.to_ptx(file, "sm_90")
    assert compilers.to_cubin(file, "sm_90").startswith(b"\x7fELF")
    with pytest.raises(ToolchainError, match="architecture"):
        compilers.to_ptx(file, "sm_1")


def test_glslc_serves_where_the_library_is_missing(tmp_path, monkeypatch):
    file = file_for("vulkan", "a[0] = ONE;", ("-DONE=1.0",))
    assert compilers.to_spirv(file).startswith(SPIRV_MAGIC)
    prefix = os.environ.get(shaderc.PREFIX_VARIABLE, "/usr")
    require(str(Path(prefix, "bin", "glslc")))
    (tmp_path / "bin").symlink_to(Path(prefix, "bin"))
    monkeypatch.setenv(shaderc.PREFIX_VARIABLE, str(tmp_path))
    assert compilers.describe_compiler("vulkan").startswith("glslc")
    assert compilers.to_spirv(file).startswith(SPIRV_MAGIC)


@pytest.mark.parametrize(
    ("target", "command"), [("vulkan", installing.SHADERC.here()), ("opencl", installing.CLANG.here())]
)
def test_a_missing_compiler_says_how_to_install_it(target, command, tmp_path, monkeypatch):
    file = file_for(target)
    monkeypatch.setenv(shaderc.PREFIX_VARIABLE, str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolchainError, match=re.escape(f"install it with: {command}")):
        compilers.validate(file)
