"""What the runtime needs of torch tensors. It never imports torch, since a caller who has a tensor has done so."""

import sys
from typing import Any

import numpy as np

from sarekc.interpreter.dtypes import Array
from sarekc.ir.types import Scalar, Type
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.strides import addresses_only

# NumPy documents any number here, but its stubs allow only two.
_MOST_OVERLAP_WORK: Any = 100_000


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def dtype_name(element: Type) -> str:
    """The name of the torch dtype that holds a vector's elements. Whatever is not a scalar is held as bytes."""
    if not isinstance(element, Scalar):
        return "uint8"
    return "int32" if element is Scalar.BOOL else element.value


def dtype_name_of(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def is_bfloat16(tensor: Any) -> bool:
    return tensor.dtype is sys.modules["torch"].bfloat16


def host_array(tensor: Any, subject: str) -> Array:
    """Returns an array that shares a CPU tensor's memory. NumPy has no bfloat16, so those become uint16."""
    if not tensor.is_cpu:
        raise LaunchError(f"{subject} cannot take a tensor on {tensor.device}; pass `tensor.cpu()` instead")
    try:
        plain = tensor.detach().view(sys.modules["torch"].int16) if is_bfloat16(tensor) else tensor.detach()
        array: Array = plain.numpy()
    except (TypeError, RuntimeError) as problem:
        raise LaunchError(f"{subject} takes a plain, dense tensor: {problem}") from None
    last = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    if not is_within_storage(tensor, array.size and last + array.itemsize):
        raise LaunchError(f"{subject} was given a tensor whose storage has been resized, and no longer holds it")
    return array.view(np.uint16) if is_bfloat16(tensor) else array


def is_within_storage(tensor: Any, spanned_bytes: int) -> bool:
    """A tensor keeps its shape when its storage is shrunk, which is how sharded training frees a parameter."""
    end = tensor.storage_offset() * tensor.element_size() + spanned_bytes
    return not spanned_bytes or bool(end <= tensor.untyped_storage().nbytes())


def may_overlap(first: Any, second: Any) -> bool:
    """The answer is exact, even for interleaved views, unless their strides make it very hard to find."""
    if first.device != second.device or first.is_meta:
        return False
    try:
        return np.shares_memory(_addresses(first), _addresses(second), max_work=_MOST_OVERLAP_WORK)
    except np.exceptions.TooHardError:
        return True


def _addresses(tensor: Any) -> Array:
    size = tensor.element_size()
    return addresses_only(tensor.data_ptr() or size, tensor.shape, [size * stride for stride in tensor.stride()], size)
