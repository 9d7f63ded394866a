"""Runs generated C in this process. The system's compiler builds it, and OpenMP shares the blocks among the cores."""

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from itertools import accumulate

from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.host.abi import sizes_of
from sarekc.interpreter.dtypes import Array
from sarekc.ir import nodes as ir
from sarekc.ir.operators import SIMULATED_WARP_SIZES
from sarekc.runtime.compilers import cc
from sarekc.runtime.device import CompiledDevice, Device, Dispatch, Function, Limits
from sarekc.runtime.devices.cuda_arguments import ParameterTable
from sarekc.runtime.devices.host_memory import HostDevice

_FROM_TABLE = "__from_table"
_SHAPES = struct.Struct("6i")
_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


def find_devices() -> list["CpuDevice"]:
    return [CpuDevice(cc.find_compiler())]


def with_table_entries(file: OutputFile) -> OutputFile:
    """Adds for each entry a function that takes a table of pointers, since ctypes cannot pass a union by value."""
    text = file.text
    for entry in file.entry_points:
        values = "".join(f", *({type_}*)at[{place}]" for place, type_ in enumerate(entry.parameter_types))
        text += (
            f"void {entry.name}{_FROM_TABLE}(const sarek_shape* grid, const sarek_shape* block, void** at) "
            f"{{ (void)at; {entry.name}(*grid, *block{values}); }}\n"
        )
    return replace(file, text=text)


class _Arguments:
    """The memory that one launch reads its grid, block and arguments from. `addresses` has those three."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.shapes, self.table = ctypes.create_string_buffer(_SHAPES.size), ParameterTable(kernel)
        grid = ctypes.addressof(self.shapes)
        self.addresses = grid, grid + _SHAPES.size // 2, self.table.address


class _Caller:
    """Launches one entry. Other threads run meanwhile, so each launch in progress has `_Arguments` of its own."""

    def __init__(self, function: Callable[[int, int, int], None], kernel: ir.Kernel) -> None:
        self._function, self._kernel = function, kernel
        self._idle: list[_Arguments] = []
        counts = [
            len(sizes_of(each, is_buffer=True)) if isinstance(each, ir.Memory) else 0 for each in kernel.parameters
        ]
        starts = accumulate((1 + count for count in counts), initial=0)
        self._handles = [start for start, count in zip(starts, counts, strict=False) if count]

    def launch(self, step: Dispatch) -> None:
        values = list(step.values)
        for place in self._handles:
            if type(values[place]) is not int:
                values[place] = values[place].ctypes.data
        try:
            arguments = self._idle.pop()
        except IndexError:
            arguments = _Arguments(self._kernel)
        _SHAPES.pack_into(arguments.shapes, 0, *step.grid, *step.block)
        arguments.table.store(*values)
        self._function(*arguments.addresses)
        self._idle.append(arguments)


class CpuDevice(HostDevice, CompiledDevice):
    """This machine's processor. The handle of a caller's own array is its address."""

    name = "cpu"
    target = "cpu"
    warp_size = 32
    limits = Limits()
    features = frozenset(Feature)
    simulates_warps = True
    shares_host_memory = True

    def __init__(self, compiler: cc.CCompiler) -> None:
        self._compiler = compiler
        self._widths = {self.warp_size: self}
        threads = compiler.threads
        self.multiprocessors = threads or 1
        parallelism = "one thread, without OpenMP" if threads is None else f"OpenMP with {threads} thread"
        self.description = f"{compiler.version}; {parallelism}{'s' * (self.multiprocessors > 1)}"

    @property
    def is_inherited(self) -> bool:
        """There is no driver, so a forked child can go on with the same programs."""
        return False

    def with_warp_size(self, width: int) -> "CpuDevice":
        if width not in self._widths:
            (other := copy(self)).warp_size = width
            self._widths.setdefault(width, other)
        return self._widths[width]

    def shares_buffers_with(self, other: Device) -> bool:
        return other in self._widths.values()

    def warp_sizes(self) -> Sequence[int]:
        return SIMULATED_WARP_SIZES

    def borrow(self, data: Array) -> Array | None:
        return data

    def compile(self, file: OutputFile) -> ctypes.CDLL:
        return cc.load_library(self._compiler.library(with_table_entries(file)), file.name)

    def function(self, module: ctypes.CDLL, entry: EntryPoint) -> Function:
        function = self.entry_function(module, entry)
        caller = _Caller(_in_order_of_output(function) if Feature.PRINTF in entry.features else function, entry.kernel)
        return Function(caller, entry.kernel.warp or self.warp_size, self.limits.threads)

    def entry_function(self, module: ctypes.CDLL, entry: EntryPoint) -> Callable[[int, int, int], None]:
        return _ENTRY((f"{entry.name}{_FROM_TABLE}", module))

    def dispatch(self, step: Dispatch) -> None:
        step.function.handle.launch(step)


def _in_order_of_output(function: Callable[[int, int, int], None]) -> Callable[[int, int, int], None]:
    """Python and C each have a buffer for standard output."""
    flush = ctypes.CDLL(None if os.name == "posix" else "ucrtbase").fflush

    def call(*addresses: int) -> None:
        if sys.stdout is not None:
            sys.stdout.flush()
        function(*addresses)
        flush(None)

    return call
