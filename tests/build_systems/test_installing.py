"""Installs libraries with their generated headers, and uses them from a project that has no sarekc."""

import shutil

import pytest

from tests.build_systems.test_example_projects import APIS, HAS_GPU
from tests.build_systems.test_rebuilding import HEAD, kernel
from tests.support.tools import require

KINDS = ("STATIC", "SHARED", "INTERFACE")
EXPORT = """
    install(TARGETS {} EXPORT kernels PUBLIC_HEADER DESTINATION include/kernels INCLUDES DESTINATION include/kernels)
    install(EXPORT kernels FILE KernelsConfig.cmake NAMESPACE Kernels:: DESTINATION lib/cmake/Kernels)
"""
CONSUMER = """
    cmake_minimum_required(VERSION 3.20)
    project(consumer C)
    find_package(Kernels REQUIRED)
    foreach(kind {kinds})
      add_executable(${{kind}} ${{kind}}.c)
      target_link_libraries(${{kind}} Kernels::${{kind}})
    endforeach()
"""


def install_and_move(project, configuration=""):
    """Leaves only the installed files, in another place than where they were installed. Returns the headers' names."""
    project.run(f"cmake --build build -j2 {configuration}; cmake --install build --prefix first {configuration}")
    (project.root / "first").rename(project.root / "moved here")
    shutil.rmtree(project.root / "build")
    project.compiler.write_text("#!/bin/sh\nexit 1\n")
    return sorted(project.times("moved here/include/kernels/*"))


def build_consumer(project):
    project.run('cmake -S consumer -B used -G Ninja -DCMAKE_PREFIX_PATH="$PWD/moved here"; ninja -C used')


def test_each_kind_of_library_is_exported_with_the_headers_of_its_configuration(project):
    require("cmake", "ninja", "cc")
    lists = """
        add_library(STATIC STATIC library.c)
        add_library(SHARED SHARED library.c)
        add_library(INTERFACE INTERFACE)
        set_target_properties(STATIC PROPERTIES PUBLIC_HEADER own.h)
        foreach(kind STATIC SHARED INTERFACE)
          sarekc_add_kernels(${kind} SOURCES k_${kind}.sarek TARGETS opencl PUBLIC_HEADERS
            DEFINES $<$<CONFIG:Release>:n=4200>)
        endforeach()
    """
    main = """
        #include <stdio.h>
        #include "k_{0}.h"
        #include "k_{0}_opencl.h"
        int main(void) {{
            const fill_args args = fill_pack(1000);
            return printf("%d blocks\\n%s", (int)fill_grid(&args).x, k_{0}_opencl_source) < 0;
        }}
    """
    project.write({"CMakeLists.txt": HEAD.format("C") + lists + EXPORT.format(" ".join(KINDS)), "own.h": ""})
    project.write({"library.c": "int library(void) { return 0; }\n"})
    project.write({"consumer/CMakeLists.txt": CONSUMER.format(kinds=" ".join(KINDS))})
    for kind in KINDS:
        project.write({f"k_{kind}.sarek": "let n = 1\n" + kernel("fill", "n"), f"consumer/{kind}.c": main.format(kind)})
    project.configure("-G 'Ninja Multi-Config'")

    headers = [f"k_{kind}{suffix}.h" for kind in KINDS for suffix in ("", "_opencl")]
    assert install_and_move(project, "--config Release") == sorted([*headers, "own.h"])
    build_consumer(project)
    for kind in KINDS:
        printed = project.run(f"used/{kind}")
        assert printed.startswith("4 blocks\n") and "4200" in printed


def test_only_the_targets_that_ask_install_their_headers(project):
    require("cmake", "make")
    lists = """
        add_library(silent INTERFACE)
        add_library(public INTERFACE)
        sarekc_add_kernels(silent SOURCES a.sarek TARGETS cuda)
        sarekc_add_kernels(public SOURCES b.sarek TARGETS cuda EMIT source header manifest PUBLIC_HEADERS)
    """
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists + EXPORT.format("silent public")})
    project.write(dict.fromkeys(("a.sarek", "b.sarek"), kernel("fill", "7")))
    project.configure()
    # Nothing compiles b.cu, so its users must.
    assert install_and_move(project) == ["b.cu", "b.h"]


@pytest.mark.skipif("cuda" not in APIS, reason="SAREKC_TEST_DEVICES leaves out CUDA")
def test_a_shared_library_exports_its_cuda_kernels(project):
    require("cmake", "ninja", "cc", "nvcc")
    lists = """
        add_library(SHARED SHARED)
        set_target_properties(SHARED PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
        sarekc_add_kernels(SHARED SOURCES k.sarek TARGETS cuda PUBLIC_HEADERS)
    """
    runtime = "find_package(CUDAToolkit REQUIRED)\ntarget_link_libraries(SHARED CUDA::cudart)\n"
    main = """
        #include <cuda_runtime.h>
        #include "k.h"
        int main(void) {
            int32_t *x, found = 0;
            return cudaMalloc((void**)&x, sizeof found) || fill_launch(NULL, x, 1)
                || cudaMemcpy(&found, x, sizeof found, cudaMemcpyDeviceToHost) || found != 7;
        }
    """
    project.write({"CMakeLists.txt": HEAD.format("CUDA") + lists + EXPORT.format("SHARED")})
    project.write({"consumer/CMakeLists.txt": CONSUMER.format(kinds="SHARED") + runtime, "consumer/SHARED.c": main})
    project.write({"k.sarek": kernel("fill", "7")})
    project.configure("-G Ninja" + " -DCMAKE_CUDA_ARCHITECTURES=native" * HAS_GPU)
    assert install_and_move(project) == ["k.h", "k_cuda.h"]
    build_consumer(project)
    if HAS_GPU:
        project.run("used/SHARED")
