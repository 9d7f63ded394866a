"""Which entry a launch takes, and when that entry is compiled."""

from dataclasses import replace

import numpy as np
import pytest

import sarekc
from sarekc import LaunchError, driver
from sarekc.backends.output import Feature
from sarekc.ir import build
from sarekc.ir.operators import BinaryOp, Place, Quantity
from sarekc.runtime.errors import UnsupportedError
from sarekc.runtime.program import Program
from sarekc.syntax.decode import source_from_text
from tests.support.cpu import CudaOnCpu
from tests.support.executors import executor_named
from tests.support.fast_entries import widening_eagerly
from tests.support.tools import require

SOURCE = """
let%kernel bump (a : int32 vector) (b : int32 vector) = b.(global_idx_x) <- a.(global_idx_x) + 1

let%pipeline twice (a : int32 vector) (b : int32 vector) =
  let t = Vector.create Int32 (Vector.length a) in
  bump a t;
  bump t b
"""


def run(routine, length=64, **shape):
    """Checks the results of a call on views that are only as aligned as their elements, and returns its entries."""
    a, padded = np.arange(length + 1, dtype=np.int32)[1:], np.zeros(length + 2, np.int32)
    entries = routine.entries(a, padded[1:-1], **shape)
    assert not padded.any()
    routine(a, padded[1:-1], **shape)
    assert padded.tolist() == [0, *(a + (2 if routine.name == "twice" else 1)), 0]
    return entries


@pytest.fixture
def stub():
    require("clang")
    return CudaOnCpu()


def test_a_loaded_program_takes_fast_entries_unless_the_caller_gives_a_shape(executor):
    program = sarekc.load_source(SOURCE, executor.device, fuse=False)
    fast = "bump" if executor.target in (None, "cpu") else "bump_widened"
    assert run(program.bump) == [fast]
    assert run(program.twice) == [fast, fast]
    assert run(program.bump, grid=1) == run(program.bump, block=256) == ["bump"]
    assert run(program.bump, 0) == []
    with program.device.allocate(np.int32, 64) as a, program.device.allocate(np.int32, 64) as b:
        assert program.bump.entries(a, b) == [fast]


def test_optimise_is_the_default_only_for_loading(stub):
    assert run(sarekc.load_source(SOURCE, stub, optimise=False).bump) == ["bump"]
    assert "bump_widened" not in sarekc.compile_source(SOURCE, "cuda").files["kernel.cu"]
    assert "bump_widened" in sarekc.compile_source(SOURCE, "cuda", optimise=True).files["kernel.cu"]


def test_an_entry_that_the_device_cannot_run_is_passed_over(stub, monkeypatch):
    def function(module, entry):
        if entry.name == "bump_widened":
            raise UnsupportedError("it lacks a feature")
        found = CudaOnCpu.function(stub, module, entry)
        return replace(found, max_threads=1) if entry.fast else found

    monkeypatch.setattr(stub, "function", function)
    assert run(sarekc.load_source(SOURCE, stub).bump) == ["bump"]


def test_a_grid_beyond_the_device_is_an_error_only_if_no_fast_entry_fits(stub):
    stub.limits = replace(stub.limits, grid=(2, 1, 1))
    bump = sarekc.load_source(SOURCE, stub).bump
    assert run(bump, 1024) == ["bump_widened"]
    with pytest.raises(LaunchError, match="`bump` cannot run on a grid of 4: the largest that cuda_cpu allows is 2"):
        run(bump, 1024, block=256)


def test_memory_is_borrowed_only_if_it_suits_every_entry(stub, monkeypatch):
    offered = []
    monkeypatch.setattr(stub, "borrow", lambda data: offered.append(data.ctypes.data))
    whole = stub.reserve(1024, None).view(np.int32)
    sarekc.load_source(SOURCE, stub).bump(whole[:64], whole[65:129])
    assert offered == [whole.ctypes.data]


def test_an_entry_with_a_file_of_its_own_is_compiled_when_it_is_first_taken(monkeypatch):
    device, compiled = executor_named("vulkan").device, []
    compile_file = device.compile
    monkeypatch.setattr(device, "compile", lambda file: compiled.append(file.name) or compile_file(file))
    bump = sarekc.load_source(SOURCE, device, kernel="bump").bump
    run(bump, grid=1)
    assert len(compiled) == 1
    for _ in range(2):
        run(bump)
        assert compiled[1:] == ["kernel.bump_widened.comp"]


def with_fast_entries_changed(device, change, source=SOURCE):
    analysed = driver.analyse(source_from_text("k.sarek", source), driver.Options(optimise=True))
    files = [
        replace(file, entry_points=tuple(change(point) if point.fast else point for point in file.entry_points))
        for file in driver.generate(analysed, device.target)
    ]
    return Program(analysed.launched, files, device)


@pytest.mark.parametrize(
    "change",
    [
        lambda point: replace(point, fast=replace(point.fast, architecture="sm_90a")),
        lambda point: replace(point, features=frozenset({Feature.MATRIX_UNITS})),
        lambda point: replace(point, kernel=replace(point.kernel, warp=1024)),
        lambda point: replace(point, shared_bytes=1 << 30),
    ],
)
def test_an_entry_for_another_device_is_never_compiled(change, monkeypatch):
    device, compiled = executor_named("vulkan").device, []
    compile_file = device.compile
    monkeypatch.setattr(device, "features", device.features - {Feature.MATRIX_UNITS})
    monkeypatch.setattr(device, "compile", lambda file: compiled.append(file.name) or compile_file(file))
    assert run(with_fast_entries_changed(device, change).bump) == ["bump"]
    assert compiled == ["k.bump.comp"]


def test_conditions_read_measures_and_the_number_of_multiprocessors(stub):
    source = """let%kernel k (m : uint8 matrix) = m.{global_idx_y, global_idx_x} <- m.{global_idx_y, global_idx_x}
    [@@cover Matrix.cols m, Matrix.rows m]"""

    def change(point):
        (m,), span = point.fast.kernel.parameters, point.kernel.span
        pairs = [
            (build.measure(m, Quantity.STRIDE, 0, span), build.position(Place.MULTIPROCESSORS, 0, span)),
            (build.measure(m, Quantity.MISALIGNMENT, 0, span), build.int32(0, span)),
        ]
        conditions = tuple(build.binary(BinaryOp.EQUAL, *pair, span) for pair in pairs)
        return replace(point, fast=replace(point.fast, conditions=conditions))

    stub.multiprocessors, memory = 64, stub.reserve(512, None)
    with widening_eagerly():
        k = with_fast_entries_changed(stub, change, source).k
    slices = memory.reshape(-1, 64)[:, :32], memory.reshape(-1, 32), memory.reshape(-1, 64)[:, 1:33]
    assert [k.entries(each) for each in slices] == [["k_widened"], ["k"], ["k"]]


def test_a_block_that_the_compiler_chose_is_kept_under_any_grid(executor):
    source = """let%kernel fill (v : int32 vector) =
      Tile.store v 0 (64 * block_idx_x) (Tile.init 1 64 (fun _ j -> j + 1))
    [@@grid ceil_div (Vector.length v) 64]"""
    fill, expected = executor.load(source).fill, [j % 64 + 1 for j in range(150)]
    for shape, filled in [({}, 150), ({"block": 3}, 150), ({"grid": 1, "block": (2000, 2)}, 64)]:
        fill(v := np.zeros(150, np.int32), **shape)
        assert v.tolist() == expected[:filled] + [0] * (150 - filled)
