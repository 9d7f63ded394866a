"""nvcc makes a host function for each kernel. It must not replace the C library's, and hosts must still find it."""

import subprocess

import pytest

from sarekc import driver
from sarekc.syntax.decode import source_from_text
from tests.support.tools import require

KERNELS = "\n".join(
    f"let%kernel {name} (o : int32 vector) = o.(global_idx_x) <- 1" for name in ("write", "read", "sync", "fill")
)
# The launchers refuse a length of 2^40 before they ask for a GPU.
WITH_THE_HEADER = """
#include <cuda_runtime.h>
#include <unistd.h>
#include "k.h"
int main(void) {
    void (*volatile stub)(void) = write_symbol;
    if (stub == (void (*)(void))write || write_launch(0, 0, (size_t)1 << 40) != cudaErrorInvalidValue) return 1;
    return write(1, "printed", 7) != 7;
}
"""
WITH_THE_SOURCE = """
#include "k.cu"
#include "k.h"
extern "C" long c_library_write(int, const void*, size_t) __asm__("write");
int main(int count, char**) {
    if (count > 1) write<<<1, 1>>>(nullptr, 0);
    void* volatile stub = (void*)write_symbol;
    return stub != (void*)write || c_library_write(1, "printed", 7) != 7;
}
"""
WITH_ITS_OWN_DECLARATIONS = """
#include <stdio.h>
#pragma redefine_extname read sarek_stub_read
extern "C" __global__ void fill(int*, int);
extern "C" __global__ void read(int*, int);
int main(int count, char**) {
    if (count > 1) fill<<<1, 1>>>(nullptr, 0), read<<<1, 1>>>(nullptr, 0);
    printf("printed");
}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("nvcc")
    path = tmp_path_factory.mktemp("stubs")
    analysed = driver.analyse(source_from_text("k.sarek", KERNELS), driver.Options())
    (path / "k.h").write_text(driver.header(analysed))
    (path / "k.cu").write_text(driver.generate(analysed, "cuda")[0].text)
    subprocess.run(["nvcc", "-Werror", "all-warnings", "-c", "k.cu"], cwd=path, check=True)
    return path


@pytest.mark.parametrize(
    ("text", "files"),
    [
        pytest.param(WITH_THE_HEADER, ["main.c", "k.o"], id="header"),
        pytest.param(WITH_THE_SOURCE, ["main.cu"], id="source"),
        pytest.param(WITH_ITS_OWN_DECLARATIONS, ["main.cu", "k.o"], id="declarations"),
    ],
)
def test_a_host_links_and_keeps_the_c_library(folder, text, files):
    (folder / files[0]).write_text(text)
    subprocess.run(["nvcc", "-Werror", "all-warnings", *files, "-o", "host"], cwd=folder, check=True)
    assert subprocess.run(["./host"], cwd=folder, capture_output=True, check=True).stdout == b"printed"


def test_the_entry_point_keeps_its_name(folder):
    subprocess.run(["nvcc", "-ptx", "k.cu"], cwd=folder, check=True)
    assert ".entry write(" in (folder / "k.ptx").read_text()
