"""Builds copies of examples/projects, and runs each host that has a device. CUDA's is only built if it has none."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import sarekc
from sarekc.interpreter.dtypes import dtype_of
from sarekc.runtime.errors import RequirementError
from tests.build_systems.oracles import enhanced, simulated
from tests.support.executors import executor_names
from tests.support.tools import require

PROJECTS = Path(__file__).parents[2] / "examples" / "projects"
NEEDS = {"cpu": [], "opencl": ["opencl", "CL/cl.h"], "vulkan": ["vulkan", "vulkan/vulkan.h"], "cuda": ["nvcc"]}
STRICT = "-Wall -Wextra -Werror"
# Code for the GPU itself also runs under a driver that is older than nvcc.
HAS_GPU = "cuda" in executor_names()
# Only the devices under test count, so that a machine with only CUDA needs no other SDK.
APIS = [host for host in NEEDS if host != "cpu" and host in {name.removesuffix("_cpu") for name in executor_names()}]
RUN = {"cpu", *executor_names()}
DT = 0.005

# The CPU's host is built apart, so that a machine with no GPU's SDK tests it too.
each_group = pytest.mark.parametrize("hosts", [group for group in (["cpu"], APIS) if group], ids="-".join)


def copy(project, name, hosts):
    require(*(tool for host in hosts for tool in NEEDS[host]))
    shutil.copytree(PROJECTS / name, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))


def build(project, command, hosts):
    project.run(command)
    assert all((project.root / "build" / host).is_file() for host in hosts)
    assert project.rebuilt_by(command) == []


def read_picture(path):
    magic, sides, top, pixels = path.read_bytes().split(b"\n", 3)
    assert (magic, top) == (b"P6", b"255")
    cols, rows = map(int, sides.split())
    return np.frombuffer(pixels, np.uint8).reshape(rows, cols, 3)


def assert_enhanced(found, photo, rounds, amount):
    np.testing.assert_allclose(found, enhanced(photo, rounds, amount), rtol=0, atol=0.501)


def assert_simulated(found, start, side, steps):
    """A state has a row for each particle, with its position and then its velocity. Returns the right energies."""
    position, velocity, energies = simulated(start[:, :3], start[:, 3:], side, DT, steps)
    np.testing.assert_allclose((found[:, :3] - position + 1) % side, 1, rtol=0, atol=1e-4)
    np.testing.assert_allclose(found[:, 3:], velocity, rtol=0, atol=1e-3)
    np.testing.assert_allclose(found[:, 3:].sum(0), start[:, 3:].sum(0), rtol=0, atol=1e-3)
    return energies


BAD_PICTURES = {
    b"": "not a binary PPM file",
    b"P3\n1 1\n255\n0 0 0\n": "not a binary PPM file",
    b"P6\n1 -1\n255\nabc": "the header must give a width",
    b"P6\n1 1 # and no more": "the header must give a width",
    b"P6\n0 1\n255\n": "the picture is empty",
    b"P6\n18446744073709551617 1\n255\nabc": "a side has more than 25000 pixels",
    b"P6\n1 1\n65535\nabcdef": "the largest level must be 255",
    b"P6\n2 1\n255\nabcde": "some pixels are missing",
}


@each_group
def test_the_image_filter_under_make(project, hosts):
    require("make", "cc")
    copy(project, "make", hosts)
    make = f"make -j2 CFLAGS='-std=c11 {STRICT}' {'NVCCFLAGS=-arch=native ' * HAS_GPU}build/hazy.ppm "
    build(project, make + " ".join(f"build/{host}" for host in hosts), hosts)

    hazy = read_picture(project.root / "build/hazy.ppm")
    noise = np.random.default_rng(1).integers(256, size=(37, 53, 3), dtype=np.uint8)
    # The first pixel looks like more of the header.
    noise[0, 0] = list(b"\n# ")
    (project.root / "my noise.ppm").write_bytes(b"P6 # A comment.\r\n 53\t37\n255\n" + noise.tobytes())
    for host in RUN.intersection(hosts):
        project.run(f"build/{host} build/hazy.ppm {host}.ppm; build/{host} 'my noise.ppm' {host}-noise.ppm 3 0.5")
        assert_enhanced(read_picture(project.root / f"{host}.ppm"), hazy, 8, 1)
        assert_enhanced(read_picture(project.root / f"{host}-noise.ppm"), noise, 3, 0.5)
    if "vulkan" in hosts:
        # Its temporaries are larger than lavapipe can bind, though most GPUs can.
        (project.root / "large.ppm").write_bytes(b"P6\n4000 3000\n255\n" + bytes(4000 * 3000 * 3))
        assert re.search("maxStorageBufferRange|done", project.run("build/vulkan large.ppm large.ppm && echo done; :"))

    # A host reads its arguments before it looks for a device.
    program = f"build/{hosts[0]}"
    for contents, problem in BAD_PICTURES.items():
        (project.root / "bad.ppm").write_bytes(contents)
        assert project.run(f"{program} bad.ppm out.ppm", fails=True).startswith(f"bad.ppm: {problem}")
    assert project.run(f"{program} none.ppm out.ppm", fails=True) == "none.ppm: No such file or directory\n"
    assert project.run(f"{program} build/hazy.ppm out.ppm 1.5", fails=True).startswith("arguments: ")
    assert not (project.root / "out.ppm").exists()


@each_group
def test_the_particle_simulation_under_cmake(project, hosts):
    require("cmake", "ninja", "c++")
    copy(project, "cmake", hosts)
    cuda = "-DCMAKE_CUDA_ARCHITECTURES=native" * HAS_GPU if "cuda" in hosts else "-DCMAKE_CUDA_COMPILER=NOTFOUND"
    project.configure(f"-G Ninja -DCMAKE_C_FLAGS='{STRICT}' -DCMAKE_CXX_FLAGS='{STRICT}' {cuda}")
    build(project, "cmake --build build -j2 --target " + " ".join(hosts), hosts)

    def run(host, side, steps):
        printed = project.run(f"build/{host} {side} {steps} gas.xyz")
        state = np.loadtxt(project.root / "gas.xyz", skiprows=2, usecols=range(1, 7))
        return state, np.array(re.findall(r"^ +(\d+) +(\S+) +(\S+) +\S+$", printed, re.MULTILINE), float)

    side, steps = 7, 60
    for host in RUN.intersection(hosts):
        (start, _), (end, table) = run(host, side, 0), run(host, side, steps)
        energies = assert_simulated(end, start, side, steps)
        assert len(start) == side**3 and table[-1, 0] == steps - 1 and table[-1, 1] > table[-1, 2]
        np.testing.assert_allclose(table[:, 1:3], energies[table[:, 0].astype(int)], rtol=1e-4, atol=1e-3)
        if HAS_GPU:
            # This is too many particles for the oracle, but a missed neighbour would not conserve momentum or energy.
            end, _ = run(host, 40, 200)
            np.testing.assert_allclose(end[:, 3:].sum(0), 0, atol=0.01)
    assert project.run(f"build/{hosts[0]} 2", fails=True).startswith("arguments: ")


def test_the_filter_on_the_interpreter_which_finds_races():
    enhance = sarekc.load(PROJECTS / "make/kernels/enhance.sarek").enhance
    for rows, cols in ((1, 1), (5, 7)):
        photo = np.random.default_rng(2).integers(256, size=(rows, cols, 3), dtype=np.uint8)
        found = photo.copy()
        enhance(found.view(dtype_of(enhance.parameters[0].element))[..., 0], 2, 1.5)
        assert_enhanced(found, photo, 2, 1.5)


def test_the_simulation_on_the_interpreter_which_finds_races():
    simulate = sarekc.load(PROJECTS / "cmake/kernels/gas.sarek").simulate
    particle, energy = (dtype_of(parameter.element) for parameter in simulate.parameters[:2])
    # Some cells are crowded and others are empty, and some particles are fast enough to cross a wall.
    start = np.random.default_rng(3).uniform([0] * 3 + [-40] * 3, [3] * 3 + [40] * 3, (30, 6)).astype(np.float32)
    state, energies = start.copy(), np.zeros((2, 2), np.float32)
    arguments = state.view(particle)[:, 0], energies.view(energy)[:, 0]
    with pytest.raises(RequirementError, match="3 <= side"):
        simulate(*arguments, 2, DT)
    simulate(*arguments, 3, DT)
    np.testing.assert_allclose(energies, assert_simulated(state, start.astype(float), 3, 2), rtol=1e-4)
