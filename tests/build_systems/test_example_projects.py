"""Builds copies of examples/projects, and runs each host that has a device. CUDA's is only built if it has none."""

import shutil
from pathlib import Path

import pytest

from tests.support.executors import executor_names
from tests.support.tools import require

PROJECTS = Path(__file__).parents[2] / "examples" / "projects"
TITLES = {"opencl": "OpenCL", "vulkan": "Vulkan", "cuda": "CUDA"}
NEEDS = {"opencl": ["opencl", "CL/cl.h"], "vulkan": ["vulkan", "vulkan/vulkan.h"], "cuda": ["nvcc"]}
STRICT = "-Wall -Wextra -Werror"
# Code for the GPU itself also runs under a driver that is older than nvcc.
HAS_GPU = "cuda" in executor_names()


def hosts():
    """Those for the devices under test, so that a machine with only CUDA needs no other SDK."""
    chosen = {name.removesuffix("_cpu") for name in executor_names()}
    return [host for host in TITLES if host in chosen]


def copy(project, name):
    require(*(tool for host in hosts() for tool in NEEDS[host]))
    shutil.copytree(PROJECTS / name, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))


def build_and_run(project, build, things):
    project.run(build)
    for host in hosts():
        assert (project.root / "build" / host).is_file()
        if host in executor_names():
            assert f"{TITLES[host]}: all 100003 {things} are right" in project.run(f"build/{host}")
    assert project.rebuilt_by(build) == []


pytestmark = pytest.mark.skipif(not hosts(), reason="SAREKC_TEST_DEVICES names no device that has a host")


def test_make_project(project):
    require("make", "cc")
    copy(project, "make")
    build = f"make -j2 CFLAGS='-std=c11 {STRICT}' {'NVCCFLAGS=-arch=native ' * HAS_GPU}"
    build_and_run(project, build + " ".join(f"build/{host}" for host in hosts()), "pixels")


def test_cmake_project(project):
    require("cmake", "ninja", "c++")
    copy(project, "cmake")
    project.configure(f"-G Ninja -DCMAKE_CXX_FLAGS='{STRICT}' {'-DCMAKE_CUDA_ARCHITECTURES=native' * HAS_GPU}")
    build_and_run(project, "cmake --build build -j2 --target " + " ".join(hosts()), "cells")
