"""Validates a vector argument: a NumPy array, a device's `Buffer`, or a torch or CuPy array on CUDA."""

import sys
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sarekc.frozen import unique
from sarekc.interpreter.dtypes import Array, dtype_of
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.types import Scalar, Type
from sarekc.runtime.device import INT32_MAX, MASK_COMPLAINT, Buffer, Device, has_masked_elements
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.values import has_layout

_TORCH_NAMES = {scalar: scalar.value for scalar in Scalar} | {Scalar.BOOL: "int32"}


@unique
class VectorParameter:
    name: str
    element: Type
    element_bytes: int
    alignment: int
    is_written: bool


class Given(NamedTuple):
    """A vector argument that has been checked against its parameter.

    Its data is in `array` on the host, or else at `handle` on the device. It occupies the addresses from `start` to
    `end` of the address space `space`. `stream` is the stream on which its library enqueues work.
    """

    parameter: VectorParameter
    length: int
    space: object
    start: int
    end: int
    array: Array | None = None
    handle: Any = None
    stream: int | None = None


def accept(value: Any, parameter: VectorParameter, device: Device) -> Given:
    if isinstance(value, np.ndarray):
        given = _host_array(value, parameter)
    elif isinstance(value, Buffer):
        given = _buffer(value, parameter, device)
    elif (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        given = _tensor(torch, value, parameter, device)
    elif (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        given = _cupy_array(cupy, value, parameter, device)
    else:
        _refuse(parameter, f"takes an array, such as NumPy's, not a value of the type {type(value).__name__}")
    if given.length > INT32_MAX:
        _refuse(parameter, f"holds at most {INT32_MAX:,} elements, not {given.length:,}")
    return given


def finish_write(value: Any, given: Given) -> None:
    """Makes a launch's writes to `given` visible in the caller's `value`, where sharing memory does not already."""
    if given.array is not None:
        if value.dtype == np.bool_:
            np.not_equal(given.array, 0, out=np.asarray(value))
    elif (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        # Autograd compares versions to detect that a saved tensor has been overwritten.
        torch.autograd.graph.increment_version(value)


def check_overlaps(vectors: Sequence[Given]) -> None:
    for written in vectors:
        if written.parameter.is_written:
            for other in vectors:
                overlaps = max(written.start, other.start) < min(written.end, other.end)
                if overlaps and other.space is written.space and other is not written:
                    name, other_name = written.parameter.name, other.parameter.name
                    raise LaunchError(
                        f"`{name}` is written, so it must not overlap `{other_name}`; "
                        "to work in place, use one parameter"
                    )


def common_stream(vectors: Sequence[Given]) -> int | None:
    streams = {vector.stream for vector in vectors if vector.stream is not None}
    if len(streams) > 1:
        raise LaunchError("torch and CuPy have different current streams, so the launch has no order on one of them")
    return streams.pop() if streams else None


def _host_array(array: Array, parameter: VectorParameter) -> Given:
    if has_masked_elements(array):
        _refuse(parameter, MASK_COMPLAINT)
    # A subclass, such as a masked array or a matrix, may not allow a flat view of its bytes.
    array = np.asarray(array)
    # A bool has one byte in NumPy and four in Sarek, so the kernel works on a copy.
    is_widened = parameter.element is Scalar.BOOL and array.dtype == np.bool_
    elements = array.astype(dtype_of(Scalar.BOOL)) if is_widened else array
    _check_dtype(elements.dtype, parameter)
    if parameter.is_written and not array.flags.writeable:
        _refuse(parameter, "is written, but the array is read-only")
    # NumPy guarantees no more alignment than this, and a device that needs more works on a copy.
    alignment = min(parameter.alignment, WIDEST_ACCESS_BYTES)
    start = array.ctypes.data
    _check_placement(parameter, array.flags.c_contiguous, elements.ctypes.data if array.size else 0, alignment)
    return Given(parameter, array.size, None, start, start + array.nbytes, elements)


def _buffer(buffer: Buffer, parameter: VectorParameter, device: Device) -> Given:
    if buffer.device is not device:
        _refuse(parameter, f"must be on this program's device, but the buffer is on another ({buffer.device.name})")
    _check_dtype(buffer.dtype, parameter)
    return Given(parameter, buffer.length, buffer, 0, buffer.nbytes, None, buffer.handle)


def _tensor(torch: Any, tensor: Any, parameter: VectorParameter, device: Device) -> Given:
    if not tensor.is_cuda:
        _refuse(parameter, f"takes a tensor on a CUDA device, not on {tensor.device}; pass `tensor.numpy()` instead")
    ordinal, start, size = tensor.get_device(), tensor.data_ptr(), tensor.nbytes
    _check_ordinal(ordinal, parameter, device)
    if isinstance(parameter.element, Scalar):
        if tensor.dtype is not getattr(torch, name := _TORCH_NAMES[parameter.element], None):
            _refuse(parameter, f"takes torch.{name}, not {tensor.dtype}")
    elif tensor.dtype is not torch.uint8 or size % parameter.element_bytes:
        _refuse(parameter, f"takes a torch.uint8 tensor with {parameter.element_bytes} bytes for each element")
    _check_placement(parameter, tensor.is_contiguous(), start, parameter.alignment)
    # The public `current_stream` builds a Python object, which costs as much as the launch.
    raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    stream = raw_stream(ordinal) if raw_stream else torch.cuda.current_stream(ordinal).cuda_stream
    return Given(parameter, size // parameter.element_bytes, device, start, start + size, None, start, stream)


def _cupy_array(cupy: Any, array: Any, parameter: VectorParameter, device: Device) -> Given:
    start, length = array.data.ptr, prod(array.shape)
    _check_ordinal(array.device.id, parameter, device)
    _check_dtype(array.dtype, parameter)
    _check_placement(parameter, array.flags.c_contiguous, start, parameter.alignment)
    stream = cupy.cuda.get_current_stream(array.device.id).ptr
    return Given(parameter, length, device, start, start + array.nbytes, None, start, stream)


def _check_dtype(dtype: np.dtype[Any], parameter: VectorParameter) -> None:
    if not has_layout(dtype, parameter.element):
        _refuse(parameter, f"takes an array of {dtype_of(parameter.element)}, not of {dtype}")


def _check_ordinal(ordinal: int, parameter: VectorParameter, device: Device) -> None:
    if ordinal != device.cuda_ordinal:
        _refuse(parameter, f'was given an array on GPU {ordinal}; load the program with device="cuda:{ordinal}"')


def _check_placement(parameter: VectorParameter, is_contiguous: bool, start: int, alignment: int) -> None:
    if not is_contiguous:
        _refuse(parameter, "takes a contiguous array in C order, not a strided one")
    if start % alignment:
        _refuse(parameter, f"must be aligned to {alignment} bytes, but the array is misaligned by {start % alignment}")


def _refuse(parameter: VectorParameter, complaint: str) -> NoReturn:
    raise LaunchError(f"`{parameter.name} : {parameter.element} vector` {complaint}")
