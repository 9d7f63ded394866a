"""Discovers this machine's devices and compilers. Each API's library is imported only when it is needed."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from sarekc.frozen import frozen
from sarekc.ir.target import target_names
from sarekc.runtime import installing
from sarekc.runtime.compilers import describe_compiler
from sarekc.runtime.errors import LaunchError, ToolchainError

if TYPE_CHECKING:
    from sarekc.runtime.device import Device

DEVICE_NAMES = ("interp", "cuda", "opencl", "vulkan", "webgpu", "cpu")


@frozen
class Finding:
    """The status of one device or compiler. If it is missing, `description` says why and `install` how to get it."""

    name: str
    is_present: bool
    description: str
    install: str | None = None

    @property
    def headline(self) -> str:
        """The description without the output of a tool, which may follow it."""
        return self.description.partition("\n")[0].removesuffix(":")


def open_device(name: str) -> "Device":
    """Opens a device by name. `vulkan` is the first Vulkan device, with GPUs first, and `vulkan:1` is the second.

    The same name always returns the same object, so that programs can share buffers.
    """
    kind, colon, number = name.partition(":")
    if kind not in DEVICE_NAMES or (colon and not number.isdecimal()):
        raise LaunchError(f"there is no device `{name}`; the choices are {', '.join(DEVICE_NAMES)}")
    devices, index = _devices(kind), int(number or 0)
    if index >= len(devices):
        raise ToolchainError(f"there is no device `{name}`: this machine has {len(devices)} of that kind")
    return devices[index]


def list_devices() -> list[Finding]:
    """Lists every device under the name that opens it, with one entry for each kind of device that is missing."""
    findings = []
    for kind in DEVICE_NAMES:
        try:
            for index, device in enumerate(_devices(kind)):
                description = f"{device.description}; warps of {device.warp_size}"
                findings.append(Finding(f"{kind}:{index}" if index else kind, True, description))
        except ToolchainError as absence:
            findings.append(Finding(kind, False, absence.message, absence.install))
    return findings


def list_compilers() -> list[Finding]:
    """Lists the status of each target's compiler."""
    findings = []
    for target in target_names():
        try:
            findings.append(Finding(target, True, describe_compiler(target)))
        except ToolchainError as absence:
            findings.append(Finding(target, False, absence.message, absence.install))
    return findings


def require_numpy(extra: str = "run") -> None:
    try:
        import_module("numpy")
    except ImportError as problem:
        raise ToolchainError("running a kernel needs NumPy", installing.extra(extra).here()) from problem


@cache
def _devices(kind: str) -> Sequence["Device"]:
    require_numpy("run" if kind in ("interp", "cpu") else kind)
    module = "sarekc.runtime.interp" if kind == "interp" else f"{__name__}.{kind}"
    find: Callable[[], Sequence[Device]] = import_module(module).find_devices
    return sorted(find(), key=lambda device: not device.is_gpu)
