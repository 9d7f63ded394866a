"""What each target refuses, as the manual says. The compiler's own tables are not read, since they are under test."""

import pytest

CAPABILITIES = {"float64", "64-bit atomics", "device fences", "Mma", "fast entries"}
LACKED = {
    "cpu": {"fast entries"},
    "opencl": {"Mma"},
    "metal": {"float64", "64-bit atomics"},
    "wgsl": {"float64", "64-bit atomics", "device fences", "Mma"},
}


def has(target, capability):
    """`target` is None for the interpreter, which has everything."""
    assert capability in CAPABILITIES, capability
    return capability not in LACKED.get(target, ())


def skip_without(target, capability):
    if not has(target, capability):
        pytest.skip(f"{target} has no {capability}")


def lacks_buffers(executor, count):
    """WebGPU promises only 8 storage buffers, and Chromium has 10."""
    return executor.target == "wgsl" and executor.device.limits.vectors < count


def skip_without_buffers(executor, count):
    if lacks_buffers(executor, count):
        pytest.skip(f"{executor.name} cannot bind {count} buffers")
