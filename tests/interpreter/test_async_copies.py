"""What may touch the source and the destination of an asynchronous copy, and when."""

import numpy as np
import pytest

from tests.interpreter.launching import fault, ints, run

KERNEL = """let%kernel k (v : int32 vector) (out : int32 vector) =
  let%shared (s : int32) = 128 in
  let t = 4 * thread_idx_x in
  let copy i j = Array.blit_async v i s j 4; async_commit () in
  {}"""

FAULTS = {
    "a neighbour's source": ("copy t t; barrier (); v.(t lxor 4) <- -1; async_wait 0", "pending-copy"),
    "its own source": ("copy t t; v.(t + 3) <- -1; async_wait 0", "pending-copy"),
    "an atomic on the source": ("copy t t; ignore (Atomic.add v t 1); async_wait 0", "pending-copy"),
    "a copy to the source": ("copy t t; Array.blit_aligned out t v t 4; async_wait 0", "pending-copy"),
    "a copy that was not committed": ("Array.blit_async v t s t 4; async_wait 0; v.(t) <- -1", "pending-copy"),
    "the newest group's source": ("copy t t; async_wait 1; v.(t) <- -1", "pending-copy"),
    "a source that one of many still reads": (
        "copy 0 t; if t <> 40 then async_wait 0; barrier (); if t = 0 then v.(0) <- -1",
        "pending-copy",
    ),
    "a destination that one of many still writes": (
        "copy 0 0; if t <> 40 then async_wait 0; barrier (); if t = 0 then s.(0) <- -1",
        "pending-copy",
    ),
    "a second copy to the destination": ("copy t t; copy (t lxor 4) t; async_wait 0", "pending-copy"),
    "a source, with the barrier before the wait": (
        "copy t t; barrier (); async_wait 0; v.(t lxor 4) <- -1",
        "data-race",
    ),
    "a source that was written without a barrier": ("v.(t lxor 4) <- -1; copy t t; async_wait 0", "data-race"),
}
ALLOWED = {
    "reads of the source": "copy t t; out.(t) <- v.(t lxor 4) + Atomic.load v t; async_wait 0",
    "a comparison that fails": "copy t t; ignore (Atomic.compare_exchange v t (-5) 0); async_wait 0",
    "its own source, after the wait": "copy t t; async_wait 0; v.(t) <- -1",
    "any source, after the wait and a barrier": "copy t t; async_wait 0; barrier (); v.(t lxor 4) <- -1",
    "the source of an older group": "copy t t; async_commit (); async_wait 1; v.(t) <- -1",
    "cells beside the source": "copy t t; v.(128 + t) <- -1; async_wait 0",
}


@pytest.mark.parametrize("name", FAULTS)
def test_touching_a_copy_too_soon_is_a_fault(name):
    steps, code = FAULTS[name]
    assert fault(KERNEL.format(steps), np.arange(256, dtype=np.int32), ints(128), block=32).code == code


@pytest.mark.parametrize("name", ALLOWED)
def test_a_copy_gives_what_its_source_held(name):
    text, out = KERNEL.format(ALLOWED[name] + "; Array.blit s t out t 4"), ints(128)
    run(text, np.arange(256, dtype=np.int32), out, block=32)
    assert out.tolist() == list(range(128))


def test_the_fault_shows_the_store_and_the_copy():
    found = fault(KERNEL.format(FAULTS["a neighbour's source"][0]), ints(128), ints(128), block=32)
    assert found.message.startswith("`v.(4)` is written while an asynchronous copy may still be reading it")
    assert found.span.text == "v.(t lxor 4) <- -1"
    assert [(note.message, note.span.line) for note in found.notes] == [
        ("thread 1 of block 0 starts the copy here", 4),
        ("the copy was in this call of `copy`", 5),
    ]


SIGNAL = "memory_fence_device (); Atomic.store out 0 1"
SIGNALLED = """if block_idx_x = 0 && t = 0 then (copy 0 0; {})
  else if block_idx_x = grid_dim_x - 1 && t = 0 then
    (while Atomic.load out 0 = 0 do () done; memory_fence_device (); v.(0) <- -1)"""


@pytest.mark.parametrize("grid", [2, 20])
def test_a_message_frees_the_source_only_if_it_follows_the_wait(grid):
    """The larger grid does not fit one batch."""
    v = ints(4)
    run(KERNEL.format(SIGNALLED.format(f"async_wait 0; {SIGNAL}")), v, ints(1), grid=grid, block=1024)
    assert v.tolist() == [-1, 0, 0, 0]
    for steps in (f"{SIGNAL}; async_wait 0", SIGNAL):
        found = fault(KERNEL.format(SIGNALLED.format(steps)), v, ints(1), grid=grid, block=1024)
        assert "asynchronous copy" in found.message + found.notes[0].message
