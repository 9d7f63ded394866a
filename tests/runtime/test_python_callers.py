"""What Python programs do that the command line cannot: array subclasses, keywords, and `fork`."""

import os
import subprocess
import sys

import numpy as np
import pytest

import sarekc
from sarekc import LaunchError
from tests.cli.calling import environment

SOURCE = """
type point = { x : float32; y : float32 }

let%kernel bump (v : int32 vector) = v.(global_idx_x) <- v.(global_idx_x) + 1
let%kernel lift (ps : point vector) = ps.(global_idx_x).y <- 1.0
let%kernel negate (a : bool vector) (b : bool vector) = b.(global_idx_x) <- not a.(global_idx_x)
let%kernel named (v : int32 vector) (self : int32) (grid : int32) (block : int32) =
  if thread_idx_x = 0 then (v.(0) <- self; v.(1) <- grid; v.(2) <- block; v.(3) <- block_dim_x)
[@@grid 1]
let%kernel rounds (repeats : int32) = () [@@grid 1]
"""
POINT = np.dtype([("x", "f4"), ("y", "f4")])


@pytest.fixture(scope="module")
def program(executor):
    return executor.load(SOURCE)


@pytest.fixture(scope="module")
def interpreted():
    return sarekc.load_source(SOURCE)


def test_a_subclass_of_array_is_written_in_place(program):
    values = np.arange(4, dtype=np.int32).reshape(2, 2)
    for view in (np.ma.array(values), np.ma.array(values, mask=False), values.view(np.matrix)):
        program.bump(view)
        assert program.device.upload(view).read().tolist() == values.ravel().tolist()
    assert values.tolist() == [[3, 4], [5, 6]]


def test_masked_elements_are_refused(interpreted):
    numbers = np.ma.array([1, 2], np.int32, mask=[False, True])
    points = np.ma.array(np.zeros(2, POINT), mask=[(False, False), (False, True)])
    for call, array in ((interpreted.bump, numbers), (interpreted.lift, points), (interpreted.device.upload, numbers)):
        with pytest.raises(LaunchError, match=r"masked elements; pass `array.filled\(value\)`"):
            call(array)


def test_numpy_bools_are_read_and_written(program):
    flags = np.array([True, True, False, True, False, False, False, True])
    program.negate.time(flags[1:4], flags[4:], repeats=1)
    assert flags[4:].tolist() == [False, False, False, True]
    program.negate(flags[1:4], flags[4:])
    assert flags.tolist() == [True, True, False, True, False, True, False, True]


def test_numpy_bools_are_checked_as_other_arrays_are(interpreted):
    flags = np.zeros(8, np.bool_)
    read_only = np.frombuffer(bytes(8), np.bool_)
    for written, message in ((flags[2:], "overlap"), (flags[4::2], "contiguous"), (read_only, "read-only")):
        with pytest.raises(LaunchError, match=message):
            interpreted.negate(flags[:4], written)
    with pytest.raises(LaunchError, match="int32, not of bool"):
        interpreted.bump(flags)


def test_a_parameter_may_have_the_name_of_a_keyword(interpreted):
    v = np.zeros(4, np.int32)
    interpreted.named(v, self=1, grid=0, block=3)
    assert v.tolist() == [1, 0, 3, 256]
    interpreted.named(v, 4, 5, 6, block=32)
    assert v.tolist() == [4, 5, 6, 32]
    assert len(interpreted.named.time(v, self=1, grid=2, block=3, repeats=2)) == 2
    with pytest.raises(LaunchError, match="was not given `block`"):
        interpreted.named(v, self=1, grid=2)
    with pytest.raises(LaunchError, match="by position"):
        interpreted.rounds.time(repeats=3)


# The alarm ends a child that hangs. Like a worker of `multiprocessing`, the child leaves without running exit handlers.
FORKING = """
import gc, os, signal, sys, threading
import numpy as np
import sarekc
from sarekc.stack import on_deep_stack

source, device = sys.argv[1:]
program, values = sarekc.load_source(source, device), np.zeros(2, np.int32)
program.bump(values)
buffer = program.device.upload(values)
busy, done = threading.Event(), threading.Event()
threading.Thread(target=on_deep_stack(lambda: (busy.set(), done.wait()))).start()
busy.wait()
if os.fork() == 0:
    signal.alarm(120)
    for use in (
        lambda: program.bump(values),
        lambda: sarekc.load_source(source, device).bump(values),
        lambda: program.device.allocate(np.int32, 1),
        lambda: buffer.read(),
    ):
        try:
            use()
            print("works")
        except sarekc.LaunchError as refusal:
            print("refused" if '"spawn"' in str(refusal) else refusal)
    del program, buffer
    gc.collect()
    os._exit(0)
done.set()
assert os.wait()[1] == 0
program.bump(buffer)
print(*buffer.read())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_after_a_fork_only_the_parent_may_use_a_driver(executor):
    if executor.is_stand_in:
        pytest.skip("a stub device has no driver")
    command = [sys.executable, "-u", "-c", FORKING, SOURCE, executor.device.name]
    in_child = "works" if executor.name == "interp" else "refused"
    assert subprocess.check_output(command, env=environment(), text=True).split() == [*[in_child] * 4, "2", "2"]


LOADING_BEFORE_A_FORK = """
import os, signal, sys
import numpy as np
import sarekc

program, values = sarekc.load_source(*sys.argv[1:]), np.zeros(2, np.int32)
if os.fork() == 0:
    signal.alarm(120)
    try:
        program.bump(values)
        print(*values)
    except sarekc.LaunchError as refusal:
        print("refused" if '"spawn"' in str(refusal) else refusal)
    os._exit(0)
assert os.wait()[1] == 0
program.bump(values)
print(*values)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_program_that_was_only_loaded_before_a_fork(executor):
    if executor.is_stand_in:
        pytest.skip("a stub device has no driver")
    command = [sys.executable, "-u", "-c", LOADING_BEFORE_A_FORK, SOURCE, executor.device.name]
    can_start = executor.device.name in ("interp", "vulkan", "webgpu") and "NVIDIA" not in executor.device.description
    in_child = "1 1" if can_start else "refused"
    assert subprocess.check_output(command, env=environment(), text=True).splitlines() == [in_child, "1 1"]


def test_a_grid_formula_may_be_deeper_than_the_callers_stack():
    grid = " + ".join(["n"] * 900)
    text = f"let%kernel k (v : int32 vector) (n : int32) = if global_idx_x = 0 then v.(0) <- grid_dim_x [@@grid {grid}]"
    v = np.zeros(1, np.int32)
    sarekc.load_source(text).k(v, 1, block=1)
    assert v[0] == 900
