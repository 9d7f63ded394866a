"""A device that runs generated HIP on an NVIDIA GPU, through a shim. It tests the logic for 32 lanes, and not AMD's."""

import re
from dataclasses import replace

import numpy as np

from sarekc.runtime.devices import open_device
from sarekc.runtime.devices.cuda import CudaDevice
from tests.support.cpu import HEADERS

SHIM = HEADERS / "hip" / "nvidia_shim.h"
# NVIDIA's compilers ignore clang's pragma. Their optimisers have faults that only the CUDA target works round, so they
# are turned off, and the registers are then limited so that a block may still have 1,024 threads.
OPTIONS = ("--fmad=false", "--device-debug", "--maxrregcount=64")


def shimmed(file):
    """A table of CUDA's `__half` can be filled only from bits."""

    def as_bits(number):
        dividend, _, divisor = number[1].strip("()").partition(" / ")
        with np.errstate(all="ignore"):
            value = np.float16(dividend.removesuffix("f")) / np.float16(divisor.removesuffix("f") or 1)
        return f"__half_raw{{{value.view(np.uint16)}}}"

    def table(definition):
        return re.sub(r"\(_Float16\)(\(.*?\)|[-+.\w]+)", as_bits, definition[0])

    text = re.sub(r"(?ms)^static __\w+__ const [^\n]* = \{$.*?^\};", table, file.text)
    return replace(file, text=f"{SHIM.read_text().replace('#pragma once', '')}#line 1\n{text}", options=OPTIONS)


class HipOnCuda(CudaDevice):
    name = "hip_cuda"
    target = "hip"

    def __init__(self):
        from cuda.bindings import driver

        super().__init__(driver, open_device("cuda").cuda_ordinal)
        self.architecture = None

    def compile(self, file):
        return super().compile(shimmed(file))
