"""What a backend gives: files, and what a host must know to compile and launch them."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from sarekc.diagnostics.span import Span
from sarekc.frozen import unique
from sarekc.ir import nodes as ir


class Feature(StrEnum):
    """Something that not every device has. docs/embedding.md maps each to the targets' own names."""

    FLOAT64 = "float64"
    INT64 = "int64"
    STORAGE_8BIT = "storage_8bit"
    STORAGE_16BIT = "storage_16bit"
    FLOAT16 = "float16"
    INT64_ATOMICS = "int64_atomics"
    FLOAT32_ATOMIC_ADD = "float32_atomic_add"
    WARPS = "warps"
    NATIVE_WARPS = "native_warps"
    MATRIX_UNITS = "matrix_units"
    BFLOAT16_MATRIX_UNITS = "bfloat16_matrix_units"
    PRINTF = "printf"


class PlacedTable(NamedTuple):
    """A large table, and its offset in the buffer that a host may bind in its place."""

    table: ir.Memory
    offset: int


@unique
class EntryPoint:
    """One kernel of a file, as its target's passes left it.

    `shared_bytes` is all that the kernel uses, and the host passes `dynamic_shared_bytes` of that at launch. If
    the kernel is a fast entry, `fast` says when and how to launch it. A host tries those of one kernel in the order of
    the files and their entry points. `limits` are what to ask of a device, under the names that its API gives them.
    `parameter_types` are for an entry that a host calls as a C function.
    """

    kernel: ir.Kernel
    name: str
    features: frozenset[Feature]
    shared_bytes: int
    dynamic_shared_bytes: int = 0
    large_tables: tuple[PlacedTable, ...] = ()
    fast: ir.FastEntry | None = None
    limits: Mapping[str, int] | None = None
    parameter_types: tuple[str, ...] = ()


@unique
class OutputFile:
    """A generated file.

    `options` are for the target's compiler. `origins` has, for each line of `text`, the source that it came from.
    """

    name: str
    target: str
    text: str
    entry_points: tuple[EntryPoint, ...]
    options: tuple[str, ...]
    origins: tuple[Span | None, ...]
