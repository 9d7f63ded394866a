"""CMake with cpu, hip and wgsl."""

import subprocess
from pathlib import Path

import pytest

from tests.build_systems.test_rebuilding import (
    GENERATORS,
    HEAD,
    assert_settled,
    follow_a_deletion,
    follow_an_edit_that_changes_no_output,
    kernel,
)
from tests.support.tools import missing, package, require

BUILD = "cmake --build build -j4"
HIP_LANGUAGE = """
add_library(hip-lang::device INTERFACE IMPORTED)
target_link_libraries(hip-lang::device INTERFACE amdhip64)
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
"""
HOST = """\
#include <stdio.h>
#include "a_cpu_launcher.h"
int main(void) {
    int32_t x[1024] = {0};
    const char* refusal = fill_run(x, 1024);
    return refusal || printf("%d %d\\n", (int)x[0], (int)x[1023]) < 0;
}
"""


@pytest.mark.parametrize("generator", GENERATORS)
def test_one_program_has_all_three(project, generator):
    require("cmake", GENERATORS[generator], "cc")
    lists = """
        add_executable(app main.c)
        target_compile_options(app PRIVATE -Wall -Wextra -Werror)
        sarekc_add_kernels(app SOURCES a.sarek TARGETS cpu hip wgsl OPTIONS --warp-size 8)
    """
    project.write({"CMakeLists.txt": HEAD.format("C") + lists, "main.c": HOST, "near.sarek": "let value = 4100\n"})
    project.write({"a.sarek": kernel("fill", "Near.value + lane_id")})
    project.configure(f"-G '{generator}'")

    def outputs():
        return sorted(project.times("build/app_sarekc/a*"))

    fixed = ["a.h", "a.hip", "a.json", "a_cpu.c", "a_cpu.h", "a_cpu_launcher.h"]
    fixed += ["a_hip.h", "a_hip_launcher.h", "a_wgsl.h"]
    assert project.rebuilt_by(BUILD) == ["a.sarek"]
    assert project.run("build/app") == "4100 4107\n"
    assert outputs() == sorted([*fixed, "a.wgsl"])
    assert_settled(project, BUILD, "build/app")

    project.write({"near.sarek": "let value = 4200\n"})
    log = project.run(BUILD)
    assert "a_cpu.c" in log and "main.c" not in log
    assert project.run("build/app") == "4200 4207\n"
    follow_an_edit_that_changes_no_output(project, BUILD, "build/app")
    follow_a_deletion(project, BUILD, "build/app", "build/app_sarekc/a_cpu.c")

    # The options of the C compiler follow the kernels, without a new configuration.
    project.write({"a.sarek": kernel("fill", "1") + kernel("exact", "2") + "[@@fp strict]\n"})
    assert "Configuring" not in project.run(BUILD)
    (options,) = project.root.glob("build/CMakeFiles/sarekc/*/a.options")
    assert "-ffp-contract=off" in options.read_text()
    assert project.run("build/app") == "1 1\n"
    assert outputs() == sorted([*fixed, "a.exact.wgsl", "a.fill.wgsl"])

    # Once a target is dropped its outputs go, apart from those that the user has replaced.
    own = ["a.fill.wgsl", "a.hip", "a_hip_launcher.h"]
    project.write({f"build/app_sarekc/{name}": "// By hand.\n" for name in own})
    project.write({"CMakeLists.txt": HEAD.format("C") + lists.replace(" hip wgsl", "")})
    project.run(BUILD)
    assert outputs() == sorted([*own, "a.h", "a.json", "a_cpu.c", "a_cpu.h", "a_cpu_launcher.h"])


@pytest.mark.parametrize(
    ("c", "cxx", "fork"), [("gcc", "g++", "GOMP_parallel"), ("clang-19", "clang++-19", "__kmpc_fork_call")]
)
def test_an_installed_library_brings_openmp_and_libm_to_a_user_in_cxx(project, c, cxx, fork):
    require("cmake", "ninja", c, cxx, "nm")
    if subprocess.run([c, "-E", "-"], input=b"#include <omp.h>\n", capture_output=True, check=False).returncode:
        missing(f"OpenMP is missing for {c}: {package('libomp-19-dev')}")
    lists = """
        add_library(kernels STATIC)
        sarekc_add_kernels(kernels SOURCES a.sarek TARGETS cpu EMIT source header launcher PUBLIC_HEADERS)
        install(TARGETS kernels EXPORT A PUBLIC_HEADER DESTINATION include INCLUDES DESTINATION include)
        install(EXPORT A FILE AConfig.cmake DESTINATION lib/cmake/A)
    """
    user = """
        cmake_minimum_required(VERSION 3.20)
        project(user CXX)
        find_package(A REQUIRED)
        add_executable(app main.cpp)
        target_link_libraries(app kernels)
    """
    project.write({"CMakeLists.txt": HEAD.format("C") + lists, "user/CMakeLists.txt": user, "user/main.cpp": HOST})
    project.write({"a.sarek": kernel("fill", "int_of_float (100.0 *. log (float (global_idx_x + 1)))")})
    project.configure(f"-G Ninja -DCMAKE_C_COMPILER={c} -DCMAKE_BUILD_TYPE=Release")
    project.run(f"{BUILD}; cmake --install build --prefix installed; rm -r build")
    assert sorted(project.times("installed/include/*")) == ["a.h", "a_cpu_launcher.h"]
    project.run(
        f'cmake -S user -B build -G Ninja -DCMAKE_CXX_COMPILER={cxx} -DCMAKE_PREFIX_PATH="$PWD/installed"; {BUILD}'
    )
    assert project.run("build/app") == "0 693\n"
    assert fork in project.run("nm build/app")


def test_hip_is_compiled_and_linked_with_amds_headers_and_runtime(project):
    """The call is refused for its overlap, which needs no GPU."""
    require("cmake", "ninja", "clang++-19", "ld.lld-19", "clang-offload-bundler-19", "hip/hip_version.h")
    if not (libraries := next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)):
        missing(f"AMD's device libraries are missing: {package('rocm-device-libs')}")
    lists = "add_executable(app main.c)\nsarekc_add_kernels(app SOURCES a.sarek TARGETS hip OPTIMISE)\n"
    host = """
        #define __HIP_PLATFORM_AMD__
        #include "a_hip_launcher.h"
        int main(void) {
            static int32_t x[4];
            return copy_launch(NULL, x, 4, x, 4) != hipErrorInvalidValue;
        }
    """
    copy = "let%kernel copy (x : int32 vector) (y : int32 vector) = y.(global_idx_x) <- x.(global_idx_x)\n"
    project.write({"CMakeLists.txt": HEAD.format("C HIP") + lists, "main.c": host, "a.sarek": copy})
    # Debian's HIP is not laid out as CMake and clang expect ROCm to be.
    project.write({"rocm/lib/cmake/hip-lang/hip-lang-config.cmake": HIP_LANGUAGE})
    flags = f"-nogpuinc -include __clang_hip_runtime_wrapper.h --hip-device-lib-path={libraries} -O1"
    project.configure(
        '-G Ninja -DCMAKE_HIP_COMPILER=clang++-19 -DCMAKE_HIP_COMPILER_ROCM_ROOT="$PWD/rocm" '
        f"-DCMAKE_HIP_ARCHITECTURES=gfx90a '-DCMAKE_HIP_FLAGS={flags}'"
    )
    project.run(f"{BUILD}; build/app")
    assert b"amdgcn-amd-amdhsa--gfx90a" in (project.root / "build/app").read_bytes()


def test_cpu_needs_the_c_language(project):
    require("cmake", "make")
    lists = "add_library(kernels STATIC)\nsarekc_add_kernels(kernels SOURCES a.sarek TARGETS cpu)\n"
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists, "a.sarek": kernel("fill", "1")})
    assert "add C to the languages" in " ".join(project.configure(fails=True).split())
