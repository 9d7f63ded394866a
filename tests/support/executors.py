"""The things that run a program in the tests, each behind the same two calls.

By default they are the five that need no GPU. `SAREKC_TEST_DEVICES=cuda,opencl,vulkan` names others to use instead;
`opencl` and `vulkan` take a GPU wherever there is one.
"""

import os
from functools import cache, cached_property

import sarekc
from sarekc.runtime.devices import open_device
from tests.support.cpu import CudaOnCpu, MetalOnCpu
from tests.support.tools import require

CPU_EXECUTORS = ("interp", "opencl", "vulkan", "cuda_cpu", "metal_cpu")
STUB_DEVICES = {"cuda_cpu": CudaOnCpu, "metal_cpu": MetalOnCpu}
_DEFAULTS = {"optimise": os.environ.get("SAREKC_TEST_OPTIMISE") == "1"}


class Executor:
    """`load` and `load_file` take the options of `sarekc.load`, and give what it gives.

    They run the portable entries, unless a test asks for `optimise=True` or `SAREKC_TEST_OPTIMISE=1` is set.
    """

    def __init__(self, name):
        self.name = name
        self.target = None if name == "interp" else name.removesuffix("_cpu")

    def __repr__(self):
        return self.name

    @cached_property
    def device(self):
        require("clang" if self.name in STUB_DEVICES else self.name)
        return STUB_DEVICES[self.name]() if self.name in STUB_DEVICES else open_device(self.name)

    @property
    def warp_size(self):
        return self.device.warp_size

    def load(self, text, **options):
        return sarekc.load_source(text, device=self.device, **_DEFAULTS | options)

    def load_file(self, path, **options):
        return sarekc.load(path, device=self.device, **_DEFAULTS | options)


def executor_names():
    chosen = os.environ.get("SAREKC_TEST_DEVICES")
    return tuple(name.strip() for name in chosen.split(",")) if chosen else CPU_EXECUTORS


@cache
def executor_named(name):
    return Executor(name)


def all_executors():
    return [executor_named(name) for name in executor_names()]
