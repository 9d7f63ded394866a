"""Which entry a launch takes, and when that entry is compiled."""

from dataclasses import replace

import numpy as np
import pytest

import sarekc
from sarekc import LaunchError
from sarekc.runtime.errors import UnsupportedError
from tests.support.cpu import CudaOnCpu
from tests.support.executors import executor_named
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
    fast = "bump" if executor.name == "interp" else "bump_widened"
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
