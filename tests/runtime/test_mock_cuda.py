"""What reaches a CUDA device from torch tensors, with a mock for each, so that it is tested without a GPU."""

import ctypes
import gc
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import local
from types import SimpleNamespace

import numpy as np
import pytest

import sarekc
from sarekc import driver as stages
from sarekc.ir import nodes as ir
from sarekc.ir.types import Scalar
from sarekc.runtime.compilers import nvrtc
from sarekc.runtime.devices.cuda import CudaDevice
from sarekc.runtime.devices.cuda_arguments import ParameterTable
from sarekc.runtime.interp import InterpreterDevice
from sarekc.syntax.decode import source_from_text
from tests.support.tools import require

SOURCE = "let%kernel copy (a : int32 vector) (b : int32 vector) (n : int32) = b.(global_idx_x) <- a.(global_idx_x) + n"

STRIDED = """let%kernel fill (t : int32 tensor3) = t.{0, 0, 0} <- 1 [@@grid 1]
let%pipeline last (t : int32 tensor3) = fill (Tensor.narrow t 0 (Tensor.dim t 0 - 1) 1)
"""


class Tensor(SimpleNamespace):
    is_cuda, dtype, nbytes, ordinal, version = True, "int32", 64, 0, 0

    def increment_version(self):
        self.version += 1

    def data_ptr(self):
        return self.address

    def get_device(self):
        return self.ordinal

    def stride(self):
        return self.strides

    def is_contiguous(self):
        return True


class Recorder(InterpreterDevice):
    cuda_ordinal = 0

    def run(self, steps, stream=None):
        ((a, b, n),) = (step.arguments for step in steps)
        self.last = a.handle, b.handle, b.length, n[0], steps[0].block[0], stream


@pytest.fixture
def current(monkeypatch):
    """The current stream of a mock torch."""
    current = SimpleNamespace(cuda_stream=0)
    cuda = SimpleNamespace(current_stream=lambda ordinal: current)
    autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=Tensor.increment_version))
    torch = SimpleNamespace(Tensor=Tensor, int32="int32", cuda=cuda, autograd=autograd, _C=None)
    monkeypatch.setitem(sys.modules, "torch", torch)
    return current


def test_each_launch_increments_the_version_of_what_it_writes(current):
    copy, a, b = sarekc.load_source(SOURCE, Recorder()).copy, Tensor(address=256), Tensor(address=512)
    for _ in range(2):
        copy(a, b, 1)
    with pytest.raises(sarekc.LaunchError):
        copy(a, b, 1, block=0)
    assert (a.version, b.version) == (0, 2)


def test_each_call_launches_with_its_own_arguments_and_stream(current):
    device = Recorder()
    copy = sarekc.load_source(SOURCE, device).copy
    first = (256, 512, 16, 1, 32, 0)
    changed = [(*first[:index], value + 64, *first[index + 1 :]) for index, value in enumerate(first)]
    for call in [first, first, *changed, first]:
        a, b, length, n, block, current.cuda_stream = call
        copy(Tensor(address=a), Tensor(address=b, nbytes=4 * length), n, block=block)
        assert device.last == call
    wrong = {
        "overlap `a`": {"address": 260},
        "not float32": {"dtype": "float32"},
        "cuda:1": {"ordinal": 1},
        "misaligned by 2": {"address": 514},
        "memory of its own": {"address": 0},
        "contiguous": {"is_contiguous": lambda: False},
        "at most": {"nbytes": 2**33},
    }
    for message, difference in wrong.items():
        with pytest.raises(sarekc.LaunchError, match=message):
            copy(Tensor(address=256), Tensor(**{"address": 512, **difference}), 1, block=32)


def test_each_call_tests_its_own_requirements(current):
    bounded = sarekc.load_source(SOURCE + " [@@requires n < 9]", Recorder()).copy
    bounded(Tensor(address=256), Tensor(address=512), 8)
    with pytest.raises(sarekc.LaunchError, match="n = 9"):
        bounded(Tensor(address=256), Tensor(address=512), 9)


def test_a_call_asks_torch_for_its_stream_once(current):
    asked, device = [], Recorder()
    sys.modules["torch"]._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda ordinal: asked.append(ordinal) or 64)
    sarekc.load_source(SOURCE, device).copy(Tensor(address=256), Tensor(address=512), 1)
    assert (asked, device.last[-1]) == ([0], 64)


class CupyArray:
    data, device, flags = SimpleNamespace(ptr=512), SimpleNamespace(id=0), SimpleNamespace(c_contiguous=True)
    shape, dtype, nbytes = (16,), np.dtype(np.int32), 64


def test_torch_and_cupy_must_agree_on_the_stream(current, monkeypatch):
    cuda = SimpleNamespace(get_current_stream=lambda ordinal: SimpleNamespace(ptr=64))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CupyArray, cuda=cuda))
    device = Recorder()
    copy = sarekc.load_source(SOURCE, device).copy
    with pytest.raises(sarekc.LaunchError, match="different current streams"):
        copy(Tensor(address=256), CupyArray(), 1)
    current.cuda_stream = 64
    copy(Tensor(address=256), CupyArray(), 1)
    assert device.last[-1] == 64


class Names:
    def __getattr__(self, name):
        return name


class Driver:
    """A CUDA driver that records each launch of `copy`, with the context that was current in its thread."""

    CUdevice_attribute = CUfunction_attribute = Names()

    def __init__(self):
        self.launches, self.unloaded, self._thread = [], [], local()

    def contexts(self):
        return vars(self._thread).setdefault("contexts", [None])

    def __getattr__(self, name):
        actions = {
            "cuDeviceGetName": lambda *_: b"GPU",
            "cuDriverGetVersion": lambda: 13000,
            "cuDeviceGetAttribute": lambda key, _: {"MAJOR": 9, "MINOR": 0}.get(key[-5:], 1024),
            "cuDevicePrimaryCtxRetain": lambda _: "primary",
            "cuCtxGetCurrent": lambda: self.contexts()[-1],
            "cuCtxPushCurrent": self.contexts().append,
            "cuCtxPopCurrent": self.contexts().pop,
            "cuModuleGetFunction": lambda _, entry: entry.decode(),
            "cuModuleUnload": self.unloaded.append,
            "cuLaunchKernel": self._launch,
        }
        return lambda *arguments: (0, actions.get(name, lambda *_: 1024)(*arguments))

    def _launch(self, entry, *arguments):
        # Like the real driver, this lets other threads run before it reads the parameters.
        time.sleep(0)
        self.launches.append(self._read(entry, arguments[-2]))

    def _read(self, entry, parameters):
        a, _, b, _, n = (ctypes.c_void_p * 5).from_address(parameters)
        values = ctypes.c_uint64.from_address(a), ctypes.c_uint64.from_address(b), ctypes.c_int32.from_address(n)
        return entry, self.contexts()[-1], *(each.value for each in values)


@pytest.fixture
def driver():
    require("nvrtc")
    return Driver()


def test_only_aligned_tensors_take_the_fast_entry(current, driver):
    copy = sarekc.load_source(SOURCE, CudaDevice(driver, 0)).copy
    addresses = [(256, 512), (260, 512), (256, 520), (272, 528)]
    for a, b in addresses:
        copy(Tensor(address=a), Tensor(address=b), 1)
    assert [entry for entry, *_ in driver.launches] == ["copy_widened", "copy", "copy", "copy_widened"]


def test_a_program_is_unloaded_without_the_garbage_collector(current, driver):
    """Unloading synchronises, which would spoil a graph's capture if a collection happened to do it then."""
    program = sarekc.load_source(SOURCE, CudaDevice(driver, 0))
    gc.disable()
    try:
        program.copy(Tensor(address=256), Tensor(address=512), 1)
        del program
        assert len(driver.unloaded) == 1
    finally:
        gc.enable()


def test_threads_launch_their_own_arguments_in_the_primary_context(current, driver):
    copy = sarekc.load_source(SOURCE, CudaDevice(driver, 0)).copy

    def work(thread):
        driver.contexts()[:] = [before := [None, "primary", "another"][thread % 3]]
        for n in range(100 * thread, 100 * thread + 100):
            copy(Tensor(address=4096 * n + 256), Tensor(address=4096 * n + 512), n)
        assert driver.contexts() == [before]

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    assert sorted(driver.launches) == [
        ("copy_widened", "primary", 4096 * n + 256, 4096 * n + 512, n) for n in range(600)
    ]


def passed_at(address, layout):
    """The values behind a `void**`, with the C type of each."""
    pointers = (ctypes.c_void_p * len(layout)).from_address(address)
    return [
        bytes(each) if isinstance(each, ctypes.Array) else each.value
        for each in (kind.from_address(at) for kind, at in zip(layout, pointers, strict=True))
    ]


TENSOR3 = [ctypes.c_uint64, *[ctypes.c_int32] * 5]


@pytest.fixture
def strided(current, driver):
    driver._launch = lambda _, *arguments: driver.launches.append(passed_at(arguments[-2], TENSOR3))
    return sarekc.load_source(STRIDED, CudaDevice(driver, 0), optimise=False)


def test_a_slice_is_passed_where_it_lies_and_a_view_may_start_past_an_int32(strided, driver):
    huge = Tensor(address=260, shape=(9, 1, 3), strides=(2**30, 2**40, 1))
    strided.fill(huge)
    strided.last(huge)
    assert driver.launches == [[260, 9, 1, 3, 2**30, 0], [260 + 4 * 2**33, 1, 1, 3, 2**30, 0]]
    wrong = {
        "strides of at most 2,147,483,647 elements, but that of axis 0": {"strides": (2**31, 0, 1)},
        "must not share memory": {"strides": (2, 0, 1)},
        "last axis is contiguous": {"strides": (1, 0, 9)},
        "with 3 axes": {"shape": (9, 3), "strides": (3, 1)},
        "misaligned by 2": {"address": 514},
        "memory of its own": {"address": 0},
        "not float32": {"dtype": "float32"},
        "cuda:1": {"ordinal": 1},
    }
    for message, difference in wrong.items():
        with pytest.raises(sarekc.LaunchError, match=message):
            strided.fill(Tensor(**vars(huge) | difference))


def test_cupy_counts_its_strides_in_bytes(strided, driver, monkeypatch):
    cuda = SimpleNamespace(get_current_stream=lambda ordinal: SimpleNamespace(ptr=0))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CupyArray, cuda=cuda))
    array = CupyArray()
    array.shape, array.strides = (2, 3, 4), (16, 64, 4)
    strided.fill(array)
    assert driver.launches == [[512, 2, 3, 4, 4, 16]]
    array.strides = (18, 64, 4)
    with pytest.raises(sarekc.LaunchError, match="axis 0 has a stride of 18 bytes"):
        strided.fill(array)


def test_code_is_generated_and_compiled_for_the_device(current, driver, monkeypatch):
    asked, generate, compile_cuda = [], stages.generate, nvrtc.compile_cuda
    monkeypatch.setattr(stages, "generate", lambda *given: asked.append(given[2]) or generate(*given))
    monkeypatch.setattr(
        nvrtc, "compile_cuda", lambda *given, **how: asked.append(given[1]) or compile_cuda(*given, **how)
    )
    sarekc.load_source(SOURCE, CudaDevice(driver, 0)).copy(Tensor(address=256), Tensor(address=512), 1)
    assert asked == ["sm_90a", "sm_90a"]


def test_a_tensor_map_follows_the_arguments_and_is_encoded_once(driver):
    from cuda.bindings import driver as bindings

    encoded = []

    class Encoder:
        def __getattr__(self, name):
            return getattr(bindings, name)

        def cuTensorMapEncodeTiled(self, kind, rank, address, *rest):  # noqa: N802
            lists, choices = rest[:4], (kind, *rest[4:])
            encoded.append([rank, address, *(list(map(int, each)) for each in lists)])
            assert [each.name.removeprefix("CU_TENSOR_MAP_") for each in choices] == [
                *("DATA_TYPE_UINT32", "INTERLEAVE_NONE", "SWIZZLE_128B", "L2_PROMOTION_L2_128B", "FLOAT_OOB_FILL_NONE")
            ]
            made = bindings.CUtensorMap()
            ctypes.memset(made.getPtr(), len(encoded), 128)
            return int(address == 0), made

    kernel = stages.analyse(source_from_text("k.sarek", STRIDED), stages.Options()).program.kernels[0]
    wanted = ir.TensorMap(ir.Var("map", Scalar.INT32, kernel.span), kernel.parameters[0], (1, 8, 32), 128)
    table = ParameterTable(replace(kernel, tensor_maps=(wanted,)), Encoder())
    for offset, mark in [(0, 1), (4, 2), (0, 1)]:
        table.store(256, 1, 5, 6, 40, 8, offset)
        passed = passed_at(table.address, [*TENSOR3, ctypes.c_ubyte * 128])
        assert passed == [256 + 4 * offset, 1, 5, 6, 40, 8, bytes([mark]) * 128]
    assert encoded == [[3, address, [6, 5, 1], [32, 160], [32, 8, 1], [1, 1, 1]] for address in (256, 272)]
    with pytest.raises(sarekc.ToolchainError, match=r"no tensor map of `t`, with the shape \(1, 5, 6\)"):
        table.store(0, 1, 5, 6, 40, 8, 0)


LOOPS = (
    SOURCE
    + """
let%pipeline steps (a : int32 vector) (b : int32 vector) (n : int32) (k : int32) =
  for _ = 1 to n do copy a b k; copy b a 0 done

let%pipeline counted (a : int32 vector) (b : int32 vector) (n : int32) (every : int32) =
  for i = 1 to n do if i mod every = 0 then copy b a i else copy a b 0 done

let%pipeline cleared (a : int32 vector) (n : int32) =
  for _ = 1 to n do let t = Vector.create Int32 16 in copy t a 1 done
"""
)


class GraphDriver(Driver):
    """Also builds and launches graphs. `launches` has what runs, however it was queued, and `calls` counts the ways."""

    CUDA_KERNEL_NODE_PARAMS = CUDA_MEMSET_NODE_PARAMS = SimpleNamespace
    CUstreamCaptureMode = Names()

    def __init__(self):
        super().__init__()
        self.calls, self.graphs, self.streams, self.capture = Counter(), {}, set(), 0
        self.modes = ["global"]

    def __getattr__(self, name):
        actions = {
            "cuStreamIsCapturing": lambda _: self.capture,
            "cuThreadExchangeStreamCaptureMode": lambda mode: self.modes.append(mode) or self.modes.pop(0),
            "cuGraphCreate": lambda _: self._keep([]),
            "cuGraphAddKernelNode": lambda *given: self._add(given, self._read(given[3].func, given[3].kernelParams)),
            "cuGraphAddMemsetNode": lambda *given: self._add(given, (given[3].dst, given[3].width)),
            "cuGraphInstantiate": lambda graph, _: self._keep(tuple(self.graphs[graph])),
            "cuGraphLaunch": lambda graph, stream: (self.launches.extend(self.graphs[graph]), self.streams.add(stream)),
            "cuGraphDestroy": self.graphs.pop,
            "cuGraphExecDestroy": self.graphs.pop,
            "cuMemsetD32Async": lambda address, _, words, stream: self.launches.append((address, words)),
        }
        self.calls[name] += 1
        return (lambda *given: (0, actions[name](*given))) if name in actions else super().__getattr__(name)

    def _keep(self, nodes):
        assert self.modes == ["CU_STREAM_CAPTURE_MODE_RELAXED"]
        self.graphs[handle := object()] = nodes
        return handle

    def _add(self, given, node):
        graph, after, count, *_ = given
        nodes = self.graphs[graph]
        assert (after, count) == (([len(nodes)], 1) if nodes else ([], 0))
        nodes.append(node)
        return len(nodes)


@pytest.fixture
def graphs(current):
    require("nvrtc")
    return GraphDriver()


@pytest.fixture
def looping(graphs):
    return sarekc.load_source(LOOPS, CudaDevice(graphs, 0), optimise=False, fuse=False)


def run_steps(program, driver, a, b, n, k):
    driver.launches.clear()
    driver.calls.clear()
    program.steps(Tensor(address=a), Tensor(address=b), n, k)
    assert driver.launches == [("copy", "primary", a, b, k), ("copy", "primary", b, a, 0)] * n
    return driver.calls["cuGraphInstantiate"], driver.calls["cuGraphLaunch"], driver.calls["cuLaunchKernel"]


def test_a_long_loop_is_a_graph_with_the_arguments_and_stream_of_each_call(looping, graphs, current):
    for current.cuda_stream, *call in [(0, 256, 512, 5003, 1), (64, 256, 512, 5003, 2), (128, 768, 512, 5003, 2)]:
        built, replays, single = run_steps(looping, graphs, *call)
        assert built == 1
        assert replays + single < 250
    assert (graphs.streams, graphs.modes) == ({0, 64, 128}, ["global"])


def test_a_short_loop_becomes_a_graph_when_the_same_call_is_made_again(looping, graphs):
    assert [run_steps(looping, graphs, 256, 512, 9, 1) for _ in range(3)] == [(0, 0, 18), (1, 2, 2), (0, 2, 2)]
    assert run_steps(looping, graphs, 256, 512, 9, 2) == (0, 0, 18)


def test_no_graph_is_used_in_a_capture_or_against_the_caller_s_wish(looping, graphs):
    graphs.capture = 1
    assert run_steps(looping, graphs, 256, 512, 400, 1) == (0, 0, 800)
    graphs.capture, looping.device.uses_graphs = 0, False
    assert run_steps(looping, graphs, 256, 512, 400, 1) == (0, 0, 800)


def test_runs_of_equal_rounds_are_graphs_where_a_loop_reads_its_counter(looping, graphs):
    for every in (1, 2, 100):
        graphs.launches.clear()
        graphs.calls.clear()
        looping.counted(Tensor(address=256), Tensor(address=512), 1000, every)
        assert [each[2:] for each in graphs.launches] == [
            (256, 512, 0) if i % every else (512, 256, i) for i in range(1, 1001)
        ]
        assert graphs.calls["cuLaunchKernel"] == (10 if every == 100 else 1000)


def test_a_graph_clears_the_temporary_of_each_call(looping, graphs):
    torch = sys.modules["torch"]
    for address in (1024, 2048):
        torch.uint8, torch.empty = None, lambda *_, at=address, **__: Tensor(address=at)
        graphs.launches.clear()
        looping.cleared(Tensor(address=256, device="cuda"), 300)
        assert graphs.launches == [(address, 16), ("copy", "primary", address, 256, 1)] * 300
    assert graphs.calls["cuGraphInstantiate"] == 2


def test_few_graphs_are_kept_and_none_outlives_its_program(graphs):
    program = sarekc.load_source(LOOPS, CudaDevice(graphs, 0), optimise=False, fuse=False)
    gc.disable()
    try:
        for k in range(80):
            run_steps(program, graphs, 256, 512, 5, k // 2)
        assert len(graphs.graphs) == 32
        del program
        assert (graphs.graphs, len(graphs.unloaded)) == ({}, 1)
    finally:
        gc.enable()
