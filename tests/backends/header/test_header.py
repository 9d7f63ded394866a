"""The host header compiles without a warning as C and as C++, and its launchers do what they say."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

from sarekc import driver
from sarekc.host import evaluation
from sarekc.host.header.embed import embedded
from sarekc.runtime.compilers import to_spirv
from sarekc.runtime.compilers.nvrtc import include_folders
from sarekc.syntax.decode import source_from_text
from tests.support.tools import require

HERE = Path(__file__).parent
LAYER = (HERE / "layer.sarek").read_text()
LARGE = """
let%kernel large (x : float32 vector) =
  let%shared (s : float32) = 16384 in
  s.(thread_idx_x) <- x.(thread_idx_x);
  barrier ();
  x.(thread_idx_x) <- s.(255 - thread_idx_x)
"""
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-Wshadow"]
C, CXX = ["gcc", "-std=c99", *STRICT], ["g++", "-x", "c++", "-std=c++11", *STRICT]


def analyse(text, stem="layer", **options):
    return driver.analyse(source_from_text(f"{stem}.sarek", text), driver.Options(**options))


def run(*command, cwd):
    if not command[0].startswith("./"):
        require(command[0])
    finished = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def build_and_run(compiler, source, folder, *flags):
    run(*compiler, "-I.", f"-I{HERE}", source, "-o", "host", *flags, cwd=folder)
    return run("./host", cwd=folder)


@pytest.fixture(scope="module", params=[False, True], ids=["portable", "optimised"])
def folder(tmp_path_factory, request):
    """The same hosts must work with `-O`, and beside headers that were built without it."""
    path = tmp_path_factory.mktemp("header")
    layer = analyse(LAYER, optimise=request.param)
    (path / "other").mkdir()
    (path / "layer.h").write_text(driver.header(layer))
    (path / "other" / "layer.h").write_text(driver.header(analyse(LAYER, prefix="b_", block=(128, 1, 1))))
    (path / "large.h").write_text(driver.header(analyse(LARGE, "large")))
    (path / "layer.cu").write_text(driver.generate(layer, "cuda")[0].text)
    name, text = embedded(driver.generate(layer, "opencl"), "opencl", "layer", "", to_spirv)
    (path / name).write_text(text)
    return path


@pytest.mark.parametrize("compiler", [C, CXX], ids=["c", "c++"])
def test_types_grids_and_plans_need_no_sdk(folder, compiler):
    assert build_and_run(compiler, HERE / "plain_host.c", folder) == ""


def test_opencl_launchers_run(folder):
    require("opencl", "CL/cl.h")
    run(*CXX, "-I.", "-fsyntax-only", HERE / "opencl_host.c", cwd=folder)
    assert build_and_run(C, HERE / "opencl_host.c", folder, "-lOpenCL") == ""


@pytest.mark.parametrize("folder", [False], ids=["portable"], indirect=True)
def test_cuda_launchers_check_before_they_launch(folder):
    """This host defines the kernels itself, so it has no fast entries. test_fast_entries.py has the one for those."""
    require("nvrtc")
    flags = [f"-isystem{directory}" for directory in include_folders()]
    run(*CXX, *flags, "-include", "cuda_runtime.h", "-fsyntax-only", "layer.h", cwd=folder)
    assert build_and_run(C, HERE / "cuda_host.c", folder, *flags) == ""


@pytest.mark.parametrize("same_unit", [False, True], ids=["separate", "same-unit"])
def test_cuda_launchers_link_with_what_nvcc_compiles(folder, same_unit):
    require("nvcc")
    call = "int main() { return layer_launch(0, 0, 0, 0, 0, 1, 0, 0) == cudaErrorInvalidValue ? 0 : 1; }"
    first = '#include "layer.cu"' if same_unit else "#include <cuda_runtime.h>"
    main = folder / ("main.cu" if same_unit else "main.cpp")
    main.write_text(f'{first}\n#include "layer.h"\n{call}\n')
    run("nvcc", "-Werror", "all-warnings", main, *["layer.cu"] * (not same_unit), "-o", "linked", cwd=folder)
    assert run("./linked", cwd=folder) == ""


ARITHMETIC = {
    "int32": [
        "a + b", "a - b", "a * b", "a / b", "a mod b", "- a", "abs a", "a lsl b", "a lsr b", "a asr b", "lnot a",
        "clamp a 0 b", "(a land b) lor (a lxor 5)", "if a < b && not (f > 1.0) || a = 3 then 1 else min_int",
        "int_of_float f", "Int32.bits_of_float f", "Int64.to_int (Int64.of_int a * 4294967297L / 7L)",
        "Uint32.to_int (Uint32.of_int a / 3u + Uint32.of_float f)",
        "(if a > 0 then { first = a; second = Some b } else { first = b; second = None }).first",
        "match (if a > 0 then Some b else None) with Some n -> n | None -> 9",
    ],
    "float32": [
        "f *. f +. 0.1", "-. f /. 3.0", "min f nan", "max f neg_infinity", "abs f", "float_of_int a",
        "Int32.float_of_bits (b land 0x3fffffff)", "Float64.to_float32 (Float64.of_float32 f *. 0.1)",
    ],
}  # fmt: skip
OPERANDS = [(7, -2, 3e9), (-(2**31), -1, -1.5), (2**31 - 1, 33, 4097.0), (-7, 2, -3e9)]


def test_the_host_computes_arguments_as_the_interpreter_does(tmp_path):
    text = "type both = { first : int32; second : int32 option }\n"
    text += "".join(f"let%kernel take_{type_} (value : {type_}) = ()\n" for type_ in ARITHMETIC)
    text += "let%pipeline p (a : int32) (b : int32) (f : float32) =\n"
    text += ";\n".join(f"take_{type_} ({each})" for type_, formulas in ARITHMETIC.items() for each in formulas)
    analysed = analyse(text, fuse=False)
    (pipeline,) = analysed.program.pipelines
    (tmp_path / "p.h").write_text(driver.header(analysed))
    lines, expected = [], []
    for operands in OPERANDS:
        lines.append("args = p_pack((int32_t){}ll, {}, {}f); CHECK(p_make_plan(&args, 32, &plan));".format(*operands))
        values = dict(zip(pipeline.parameters, operands, strict=True))
        for index, launch in enumerate(pipeline.launches):
            lines.append(f'memcpy(&bits, &plan.args_{index}.value, 4); printf("%d\\n", bits);')
            value = evaluation.evaluate(launch.arguments[0], values, (1, 1, 1), 32)
            expected.append(struct.unpack("i", struct.pack("f" if isinstance(value, float) else "i", value))[0])
    body = "\n".join(["p_args args; p_plan plan; int32_t bits;", *lines])
    (tmp_path / "main.c").write_text(f'#include "check.h"\n#include "p.h"\nint main(void) {{\n{body}\nreturn 0; }}\n')
    run(*CXX, f"-I{HERE}", "-fsyntax-only", "main.c", cwd=tmp_path)
    printed = build_and_run(C, "main.c", tmp_path, "-O2", "-fsanitize=undefined", "-fno-sanitize-recover=all")
    assert list(map(int, printed.split())) == expected


def test_any_file_name_gives_a_header_that_compiles(tmp_path):
    require("CL/cl.h")
    text = "type t = { a : int32 }\nlet%kernel k (x : t vector) = ()\nlet%kernel k_launch (x : t vector) = ()"
    for number, stem in enumerate(["size", "2 café *", "cl"]):
        (tmp_path / "k.h").write_text(driver.header(analyse(text, stem)))
        (tmp_path / f"{number}.c").write_text('#include <CL/cl.h>\n#include "k.h"\nint main(void) { return 0; }\n')
        assert build_and_run(C, f"{number}.c", tmp_path, "-DCL_TARGET_OPENCL_VERSION=120") == ""


def test_embedded_spirv_is_the_compiled_module(tmp_path):
    require("shaderc")
    files = driver.generate(analyse(LAYER, kernel="scale"), "vulkan")
    name, text = embedded(files, "vulkan", "layer", "b_", to_spirv)
    (tmp_path / name).write_text(text)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "layer_vulkan.h"\n'
        'int main(void) { FILE* f = fopen("out", "wb"); fwrite(b_scale_spirv, sizeof b_scale_spirv, 1, f); fclose(f); }'
    )
    build_and_run(C, "main.c", tmp_path)
    assert (tmp_path / "out").read_bytes() == to_spirv(files[0])


def test_the_examples_of_the_manual_compile(tmp_path):
    require("nvrtc", "CL/cl.h")
    manual = (HERE.parents[2] / "docs" / "embedding.md").read_text()
    analysed = analyse("".join(re.findall(r"```ocaml\n(.*?)```", manual, re.DOTALL)), "k", optimise=True)
    (tmp_path / "k.h").write_text(driver.header(analysed))
    name, text = embedded(driver.generate(analysed, "opencl"), "opencl", "k", "", to_spirv)
    (tmp_path / name).write_text(text)
    flags = ["-DCL_TARGET_OPENCL_VERSION=120", *(f"-isystem{folder}" for folder in include_folders())]
    cuda, opencl, tensors, steps = re.findall(r"```c\n(.*?)```", manual, re.DOTALL)
    for example in (cuda, opencl, tensors, steps):
        (tmp_path / "example.c").write_text(example)
        assert run(*C, *flags, "-fsyntax-only", "example.c", cwd=tmp_path) == ""
