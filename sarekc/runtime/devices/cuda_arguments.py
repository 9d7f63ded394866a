"""Lays out the arguments of `cuLaunchKernel`, and encodes the tensor maps among them."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

from sarekc.host.abi import sizes_of
from sarekc.host.evaluation import Script
from sarekc.ir import nodes as ir
from sarekc.ir.layout import TENSOR_MAP_BYTES, layout_of
from sarekc.runtime.errors import ToolchainError

# A model gives one kernel the weights and the activations of each of its layers.
_MOST_REMEMBERED_MAPS = 1024


class ParameterTable:
    """The `void**` parameter array of `cuLaunchKernel`, with storage for the values, which the driver copies.

    `address` is that of the array, and `store` takes the `values` of a `Dispatch`. Only a kernel with tensor maps needs
    the `driver`, and its context must then be current.
    """

    def __init__(self, kernel: ir.Kernel, driver: Any = None) -> None:
        fields: list[str] = []
        for parameter in kernel.parameters:
            if isinstance(parameter, ir.Memory):
                fields += ["Q", *("i" for _ in sizes_of(parameter, is_buffer=False))]
            else:
                fields.append(f"{layout_of(parameter.type).size}s")
        fields += [f"{TENSOR_MAP_BYTES}s" for _ in kernel.tensor_maps]
        fields = [f"{field}{-struct.calcsize(field) % 16}x" for field in fields]
        layout = struct.Struct("<" + "".join(fields))
        values = ctypes.create_string_buffer(layout.size)
        starts = accumulate(map(struct.calcsize, fields), initial=ctypes.addressof(values))
        self._pointers = (ctypes.c_void_p * (len(fields) + 1))(*starts)
        self.address = ctypes.addressof(self._pointers)
        self.store: Callable[..., None] = partial(layout.pack_into, values, 0)
        if any(isinstance(parameter, ir.Memory) and parameter.rank > 1 for parameter in kernel.parameters):
            self.store = _with_tensors(self.store, kernel, driver)


def _with_tensors(store: Callable[..., None], kernel: ir.Kernel, driver: Any) -> Callable[..., None]:
    """CUDA passes no offset, so this adds each to its pointer. It also appends the tensor maps."""
    script, given = Script(), list[str]()
    passed: dict[ir.Parameter, list[str]] = {}
    for parameter in kernel.parameters:
        sizes = sizes_of(parameter, is_buffer=True) if isinstance(parameter, ir.Memory) else ()
        names = [script.variable("value") for _ in range(1 + len(sizes))]
        given += names
        if isinstance(parameter, ir.Memory) and parameter.rank > 1:
            script.add(f"{names[0]} += {layout_of(parameter.element).size} * {names.pop()}")
        passed[parameter] = names
    maps = [
        script.call(lru_cache(_MOST_REMEMBERED_MAPS)(partial(_tensor_map, driver, each)), *passed[each.memory])
        for each in kernel.tensor_maps
    ]
    script.add(script.call(store, *(name for names in passed.values() for name in names), *maps))
    return script.function(*given)


def _tensor_map(driver: Any, wanted: ir.TensorMap, address: int, *sizes: int) -> bytes:
    """A map is a function of these numbers alone, and encoding one enqueues nothing, so a graph can capture it."""
    rank, element_bytes = wanted.memory.rank, layout_of(wanted.memory.element).size
    shape, strides = sizes[:rank], sizes[rank:]

    def innermost_first(integer: Callable[[int], Any], numbers: Sequence[int]) -> list[Any]:
        return [integer(number) for number in reversed(numbers)]

    status, encoded = driver.cuTensorMapEncodeTiled(
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * element_bytes}"),
        rank,
        address,
        innermost_first(driver.cuuint64_t, shape),
        innermost_first(driver.cuuint64_t, [element_bytes * stride for stride in strides]),
        innermost_first(driver.cuuint32_t, wanted.box),
        innermost_first(driver.cuuint32_t, [1] * rank),
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(
            driver.CUtensorMapSwizzle, "CU_TENSOR_MAP_SWIZZLE_" + (f"{wanted.swizzle}B" if wanted.swizzle else "NONE")
        ),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status:
        raise ToolchainError(
            f"CUDA made no tensor map of `{wanted.memory.name}`, with the shape {shape} and the strides "
            f"{strides}: {getattr(status, 'name', status)}"
        )
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)
