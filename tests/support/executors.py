"""The things that run a program in the tests, each behind the same two calls.

By default they are those of `EVERYWHERE`, which need no GPU, those of `SPECIALISTS` too in `SPECIALISTS_TESTS`, and
those of `SAMPLED` in their own tests.
`SAREKC_TEST_DEVICES=cuda,opencl,vulkan` names others to use instead, in every test; `opencl` and `vulkan` take a GPU
wherever there is one.
"""

import os
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import sarekc
from sarekc.runtime.devices import open_device, webgpu
from tests.support.chromium import Chromium
from tests.support.cpu import CudaOnCpu, HipOnCpu, MetalOnCpu
from tests.support.hip_bitcode import HipBitcode
from tests.support.hip_on_cuda import HipOnCuda
from tests.support.native_cpu import SanitisedCpu, StrictCpu
from tests.support.tools import require


class Row(NamedTuple):
    """An executor's target, the `tools` to `require`, and what makes its device if `open_device` does not know it."""

    target: str | None
    tools: tuple[str, ...] = ()
    stand_in: Callable | None = None


EVERYWHERE = {
    "interp": Row(None),
    "opencl": Row("opencl"),
    "vulkan": Row("vulkan"),
    "cuda_cpu": Row("cuda", ("clang",), CudaOnCpu),
    "metal_cpu": Row("metal", ("clang",), MetalOnCpu),
}
# Running the whole suite on these too would take too long. Their tests are those that tell targets apart best.
SPECIALISTS = {
    "cpu": Row("cpu", ("cc",), StrictCpu),
    "hip64_cpu": Row("hip", ("clang",), partial(HipOnCpu, 64)),
}
SPECIALISTS_TESTS = (
    "traps",
    "programs",
    "examples",
    "random_programs",
    "registry/test_scalar_builtins.py",
    "registry/test_warp_table.py",
)
# WGSL is slow to compile, so it has fewer still. These two cover both of its compilers and both kinds of warp.
_SAMPLES = (
    "traps",
    "registry/test_scalar_builtins.py",
    "registry/test_warp_table.py",
    "random_programs/launches",
    "random_programs/test_agreement.py",
)
SAMPLED = {"chromium": (*_SAMPLES, "programs"), "webgpu_emulated": _SAMPLES}
# Apart from `SAMPLED`, these run only in the tests that name them, or by `SAREKC_TEST_DEVICES`.
ON_REQUEST = {
    "hip32_cpu": Row("hip", ("clang",), partial(HipOnCpu, 32)),
    "hip32_bitcode": Row("hip", ("hiprtc", "clang-19", "llvm-dis-19"), partial(HipBitcode, 32)),
    "hip64_bitcode": Row("hip", ("hiprtc", "clang-19", "llvm-dis-19"), partial(HipBitcode, 64)),
    "hip_cuda": Row("hip", ("cuda",), HipOnCuda),
    "cpu_ubsan": Row("cpu", ("clang",), SanitisedCpu),
    "webgpu": Row("wgsl"),
    "webgpu_emulated": Row("wgsl", ("webgpu",), lambda: webgpu.find_devices(emulates_warps=True)[0]),
    "chromium": Row("wgsl", ("chromium",), Chromium),
    "chromium_emulated": Row("wgsl", ("chromium",), lambda: Chromium(emulates_warps=True)),
}
ROWS = {**EVERYWHERE, **SPECIALISTS, **ON_REQUEST, "cuda": Row("cuda")}
_TESTS = Path(__file__).resolve().parents[1]
_DEFAULTS = {"optimise": os.environ.get("SAREKC_TEST_OPTIMISE") == "1"}


class Executor:
    """`load` and `load_file` take the options of `sarekc.load`, and give what it gives.

    They run the portable entries, unless a test asks for `optimise=True` or `SAREKC_TEST_OPTIMISE=1` is set.
    """

    def __init__(self, name):
        self.name = name
        self._row = ROWS[name.partition(":")[0]]
        self.target = self._row.target
        self.is_stand_in = self._row.stand_in is not None

    def __repr__(self):
        return self.name

    @cached_property
    def device(self):
        if self.is_stand_in:
            require(*self._row.tools)
            return self._row.stand_in()
        require(self.name.partition(":")[0], *self._row.tools)
        return open_device(self.name)

    @property
    def warp_size(self):
        return self.device.warp_size

    def load(self, text, **options):
        return sarekc.load_source(text, device=self.device, **_DEFAULTS | options)

    def load_file(self, path, **options):
        return sarekc.load(path, device=self.device, **_DEFAULTS | options)


def executor_names(file=None):
    """Those for the tests of a file. Without a file, the specialists are left out."""
    if chosen := os.environ.get("SAREKC_TEST_DEVICES"):
        return tuple(name.strip() for name in chosen.split(","))
    path = Path(file).resolve() if file else _TESTS
    places = dict.fromkeys(SPECIALISTS, SPECIALISTS_TESTS) | SAMPLED
    return (*EVERYWHERE, *(name for name in places if any(path.is_relative_to(_TESTS / each) for each in places[name])))


@cache
def executor_named(name):
    return Executor(name)


def all_executors():
    """With the specialists and the sampled ones, for the long runs."""
    return [executor_named(name) for name in executor_names(_TESTS / _SAMPLES[0])]
