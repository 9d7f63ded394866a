"""Adapts the interpreter to the `Device` interface."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sarekc.backends.output import OutputFile
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.interpreter.profile import Profile
from sarekc.interpreter.run import run_kernel
from sarekc.interpreter.settings import Settings
from sarekc.ir import nodes as ir
from sarekc.runtime.device import Argument, Dispatch, Function, Limits, Linker, Tensor
from sarekc.runtime.devices.host_memory import HostDevice
from sarekc.runtime.strides import strided


def find_devices() -> list["InterpreterDevice"]:
    return [InterpreterDevice()]


class InterpreterDevice(HostDevice):
    """The interpreter as a device. If profiling is on, each launch appends a kernel name and profile to `profiles`."""

    name = "interp"
    target = None
    limits = Limits()

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.warp_size = self.settings.warp_size
        self.description = "the reference interpreter"
        self.profiles: list[tuple[str, Profile]] = []

    def load(self, files: Sequence[OutputFile]) -> Linker:
        return lambda kernel: Function(kernel, kernel.warp or self.warp_size, self.limits.threads)

    def borrow(self, data: Array) -> Array:
        return data

    def dispatch(self, step: Dispatch) -> None:
        kernel: ir.Kernel = step.function.handle
        arguments = [_view(*pair) for pair in zip(kernel.parameters, step.arguments, strict=True)]
        settings = replace(self.settings, warp_size=step.function.warp_size)
        if (profile := run_kernel(kernel, arguments, step.grid, step.block, settings)) is not None:
            self.profiles.append((kernel.name, profile))


def _view(parameter: ir.Parameter, argument: Argument) -> Array:
    dtype = dtype_of(parameter.element if isinstance(parameter, ir.Memory) else parameter.type)
    if isinstance(argument, bytes):
        return np.frombuffer(argument, dtype).reshape(())
    if isinstance(argument, Tensor):
        return strided(argument.handle, dtype, argument.shape, argument.strides, argument.offset)
    return np.ndarray(argument.length, dtype, argument.handle)
