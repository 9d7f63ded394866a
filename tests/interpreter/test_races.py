"""What is a data race, and what is not."""

import numpy as np
import pytest

from tests.interpreter.launching import fault, ints, kernel_of, on_vector, run

SHARED = "let%shared (s : int32) = 64 in "

RACES = {
    "different values to one cell": "v.(0) <- t",
    "a neighbour's cell is read": "v.(t) <- 1; v.(64 + t) <- v.((t + 1) mod 64)",
    "a neighbour's cell is overwritten": "v.(t) <- v.(t + 1)",
    "a lost update": "v.(0) <- v.(0) + 1",
    "shared memory without a barrier": SHARED + "s.(t) <- t; v.(t) <- s.(63 - t)",
    "a loop without its second barrier": SHARED + "for i = 0 to 1 do s.(t) <- i; barrier (); v.(t) <- s.(63 - t) done",
    "a warp barrier between warps": SHARED + "s.(t) <- t; warp_barrier (); v.(t) <- s.(63 - t)",
    "the last of many readers writes": "let x = v.(0) in if t = 63 then v.(0) <- x + 1",
    "the first of many readers writes": "let x = v.(0) in if t = 0 then v.(0) <- x + 1",
    "a reader hidden by a later one": "if t = 5 then v.(1) <- v.(0); if t = 6 then v.(0) <- v.(0) + 1",
    "a reader hidden by a later warp": (
        "if t = 40 then v.(1) <- v.(0); if t = 1 then v.(2) <- v.(0); if t = 2 then v.(3) <- v.(0);"
        " warp_barrier (); if t = 0 then v.(0) <- 1"
    ),
    "an equal value after a different one": "if t = 0 then (v.(0) <- 1; v.(0) <- 2); if t = 1 then v.(0) <- 2",
    "a different value after an equal one": "v.(0) <- 1; if t = 63 then v.(0) <- 2",
    "a read of an atomic's cell": "ignore (Atomic.add v 0 1); v.(1 + t) <- v.(0)",
    "an atomic on a written cell": "if t = 0 then v.(0) <- 1; ignore (Atomic.add v 0 1)",
    "an atomic on a read cell": "ignore (Atomic.add v 0 v.(0))",
    "a store to an atomically read cell": "let x = Atomic.load v 0 in if t = 0 then v.(0) <- x + 1",
    "fences alone": "v.(t) <- 1; memory_fence_device (); v.(64 + t) <- v.(63 - t)",
    "a wide copy": SHARED + "if t < 16 then Array.blit_aligned v (4 * t) s (4 * t) 4; v.(64 + t) <- s.(t)",
}
NOT_RACES = {
    "one value from all": "v.(0) <- 7; if t > 3 then v.(0) <- 7",
    "a thread's own cell": "v.(t) <- 1; v.(t) <- v.(t) + t",
    "readers": "v.(1 + t) <- v.(0)",
    "a barrier, for a vector": "v.(t) <- t; barrier (); v.(64 + t) <- v.(63 - t); barrier (); v.(t) <- 0",
    "a warp barrier within warps": SHARED + "s.(t) <- t; warp_barrier (); v.(t) <- s.(t lxor 31)",
    "atomics": "ignore (Atomic.add v 0 1); Atomic.store v 0 (Atomic.load v 0 + t)",
    "atomic and plain reads": "v.(1 + t) <- v.(0) + Atomic.load v 0",
    "atomics between barriers": "if t = 0 then v.(0) <- 0; barrier (); ignore (Atomic.add v 0 1); barrier ();"
    " v.(1 + t) <- v.(0)",
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_is_a_fault(name):
    assert fault(on_vector(RACES[name]), ints(128)).code == "data-race"


@pytest.mark.parametrize("name", NOT_RACES)
def test_ordered_accesses_are_no_race(name):
    kernel, checked, unchecked = kernel_of(on_vector(NOT_RACES[name])), ints(128), ints(128)
    run(kernel, checked)
    run(kernel, unchecked, check_races=False)
    assert checked.tolist() == unchecked.tolist()


def test_a_race_shows_both_accesses_and_both_threads():
    text = """let%kernel k (v : int32 vector) =
      if thread_idx_x = 3 && block_idx_x = 0 then v.(9) <- 1;
      barrier ();
      if thread_idx_x = 5 && block_idx_x = 1 then v.(0) <- v.(9)"""
    found = fault(text, ints(10), grid=2)
    assert found.message == "data race: thread 5 of block 1 reads `v.(9)`, which thread 3 of block 0 writes"
    assert (found.span.line, found.span.text) == (4, "v.(9)")
    assert [(note.span.line, note.message) for note in found.notes] == [(2, "thread 3 of block 0 writes `v.(9)` here")]


def test_simultaneous_writes_show_both_values():
    found = fault(on_vector("v.(0) <- t / 40"), ints(1))
    assert found.message.startswith("data race: thread 40 of block 0 writes 1 to `v.(0)`")
    assert found.notes[0].message == "thread 39 of block 0 writes 0 to `v.(0)` here"


def test_blocks_that_run_far_apart_race():
    assert fault(on_vector("if t = 0 && b mod 999 = 0 then v.(0) <- b"), ints(1), grid=1000).code == "data-race"


def test_a_barrier_does_not_hide_another_blocks_read():
    body = "if b = 0 && t = 0 then v.(1) <- v.(0); if b = 1 then v.(2 + t) <- v.(0); barrier ();"
    assert fault(on_vector(body + " if b = 1 && t = 0 then v.(0) <- 1"), ints(66), grid=2).code == "data-race"


def test_fields_are_separate_cells():
    text = """type p = { x : int32; y : int32 }
      let%kernel k (v : p vector) = if thread_idx_x = 0 then v.(0).x <- 1 else v.(0).{} <- 2"""
    points = np.zeros(1, [("x", "i4"), ("y", "i4")])
    run(text.replace("{}", "y"), points)
    assert points.tolist() == [(1, 2)]
    assert "`v.(0).x`" in fault(text.replace("{}", "x"), points).message


def test_zeros_of_different_sign_are_different_values():
    text = "let%kernel k (v : float32 vector) = v.(0) <- if thread_idx_x = 0 then 0.0 else -0.0"
    assert fault(text, np.zeros(1, np.float32)).code == "data-race"


def with_fences(text, **fences):
    for name in ("RELEASE_TOTAL", "RELEASE", "ACQUIRE"):
        text = text.replace(name, fences.get(name, "memory_fence_device ()"))
    return text


# One thread publishes what its whole block wrote, and one acquires for the whole of the last block.
LAST_BLOCK = """
let%kernel k (partial : int32 vector) (counter : int32 vector) (total : int32 vector) =
  let%shared (is_last : bool) = 1 in
  partial.(global_idx_x) <- global_idx_x;
  barrier ();
  if thread_idx_x = 0 then begin
    RELEASE;
    is_last.(0) <- Atomic.add counter 0 1 = grid_dim_x - 1;
    ACQUIRE
  end;
  barrier ();
  if is_last.(0) then begin
    for b = 0 to grid_dim_x - 1 do
      ignore (Atomic.add total 0 partial.(b * block_dim_x + thread_idx_x))
    done;
    if thread_idx_x = 0 then counter.(0) <- 0
  end"""

LOOK_BACK = """
let%kernel k (v : int32 vector) (ticket : int32 vector) (flags : int32 vector) (sums : int32 vector)
    (totals : int32 vector) =
  let%shared (s : int32) = 2 in
  if thread_idx_x = 0 then s.(0) <- Atomic.add ticket 0 1;
  barrier ();
  let tile = s.(0) in
  let i = tile * block_dim_x + thread_idx_x in
  let before, sum = Block.scan_with_total ( + ) 0 v.(i) in
  if thread_idx_x = 0 then begin
    sums.(tile) <- sum;
    RELEASE;
    Atomic.store flags tile 1;
    let prefix = mut 0 and j = mut (tile - 1) in
    while j >= 0 do
      let flag = Atomic.load flags j in
      if flag > 0 then begin
        ACQUIRE;
        if flag = 2 then (prefix := prefix + totals.(j); j := -1) else (prefix := prefix + sums.(j); j := j - 1)
      end
    done;
    totals.(tile) <- prefix + sum;
    RELEASE_TOTAL;
    Atomic.store flags tile 2;
    s.(1) <- prefix
  end;
  barrier ();
  v.(i) <- s.(1) + before"""

LOCK = """
let%kernel k (v : int32 vector) =
  while Atomic.compare_exchange v 0 0 1 <> 0 do () done;
  ACQUIRE;
  v.(1) <- v.(1) + 1;
  RELEASE;
  Atomic.store v 0 0"""


@pytest.mark.parametrize("blocks", [3, 40])
def test_the_last_block_may_read_what_all_published(blocks):
    counter, total = ints(1), ints(1)
    run(with_fences(LAST_BLOCK), ints(blocks * 1024), counter, total, grid=blocks, block=1024)
    assert (counter[0], total[0]) == (0, sum(range(blocks * 1024)))


@pytest.mark.parametrize("fence", ["RELEASE", "ACQUIRE"])
@pytest.mark.parametrize("replacement", ["()", "memory_fence_block ()"])
def test_the_last_block_needs_both_device_fences(fence, replacement):
    text = with_fences(LAST_BLOCK, **{fence: replacement})
    assert fault(text, ints(256), ints(1), ints(1), grid=4).code == "data-race"


@pytest.mark.parametrize(("blocks", "block"), [(9, 64), (70, 1024)])
def test_a_look_back_scan(blocks, block):
    v = np.arange(blocks * block, dtype=np.int32) % 7
    expected = np.cumsum(v) - v
    run(with_fences(LOOK_BACK), v, ints(1), ints(blocks), ints(blocks), ints(blocks), grid=blocks, block=block)
    assert (v == expected).all()


@pytest.mark.parametrize("fence", ["RELEASE", "ACQUIRE", "RELEASE_TOTAL"])
def test_a_look_back_scan_needs_every_fence(fence):
    text = with_fences(LOOK_BACK, **{fence: "()"})
    assert fault(text, ints(9 * 64), ints(1), ints(9), ints(9), ints(9), grid=9).code == "data-race"


def test_a_lock_orders_its_holders():
    v = ints(2)
    run(with_fences(LOCK), v, grid=3, block=16)
    assert v.tolist() == [0, 48]
    assert fault(with_fences(LOCK, RELEASE="()"), ints(2), grid=3, block=16).code == "data-race"


def test_block_fences_order_only_their_block():
    kernel = kernel_of(with_fences(LOCK, RELEASE="memory_fence_block ()", ACQUIRE="memory_fence_block ()"))
    v = ints(2)
    run(kernel, v, block=16)
    assert v.tolist() == [0, 16]
    assert fault(kernel, ints(2), grid=2, block=16).code == "data-race"


def test_a_write_after_the_fence_is_not_published():
    body = """if b = 0 then (memory_fence_device (); v.(1) <- 5; Atomic.store v 0 1)
      else (while Atomic.load v 0 = 0 do () done; memory_fence_device (); v.(2) <- v.(1))"""
    assert fault(on_vector(body), ints(3), grid=2, block=1).code == "data-race"


def test_a_spin_on_a_plain_load_is_a_race():
    body = "if b = 1 then (while v.(0) = 0 do () done); if b = 0 then v.(0) <- 1"
    assert fault(on_vector(body), ints(1), grid=2, block=1).code == "data-race"


# Every block but the last touches `x.(0)`, and all but one then say so. The last block waits for those, and goes on.
ONE_IS_SILENT = """
let%kernel k (x : int32 vector) (seen : int32 vector) (flag : int32 vector) (silent : int32) (waits_for : int32) =
  if block_idx_x < grid_dim_x - 1 then begin
    {};
    if global_idx_x <> silent then (memory_fence_device (); ignore (Atomic.add flag 0 1))
  end else if thread_idx_x = 0 then begin
    while Atomic.load flag 0 < waits_for do () done;
    memory_fence_device ();
    {}
  end"""
EARLY_AND_LATE = [
    ("seen.(global_idx_x) <- x.(0)", "x.(0) <- 9"),
    ("seen.(global_idx_x) <- x.(0)", "ignore (Atomic.add x 0 1)"),
    ("seen.(global_idx_x) <- Atomic.load x 0", "x.(0) <- 9"),
    ("seen.(global_idx_x) <- Atomic.load x 0", "x.(0) <- Atomic.load x 0 + (memory_fence_device (); 1)"),
    ("x.(0) <- 7", "seen.(0) <- x.(0)"),
    ("x.(0) <- 7", "x.(0) <- 9"),
    ("ignore (Atomic.add x 0 1)", "seen.(0) <- x.(0)"),
    ("Atomic.store x 0 global_idx_x", "x.(0) <- Atomic.load x 0 + (memory_fence_device (); 1)"),
]


def one_is_silent(launch, early, late, silent, blocks, block):
    threads = (blocks - 1) * block
    arguments = ints(1), ints(threads + block), ints(1), np.int32(silent), np.int32(threads - (silent >= 0))
    return launch(ONE_IS_SILENT.format(early, late), *arguments, grid=blocks, block=block)


@pytest.mark.parametrize(("early", "late"), EARLY_AND_LATE)
@pytest.mark.parametrize(("blocks", "block", "silent"), [(4, 1, 1), (6, 96, 200)])
def test_one_accessor_among_many_that_sends_no_message_races(early, late, blocks, block, silent):
    one_is_silent(run, early, late, -1, blocks, block)
    found = one_is_silent(fault, early, late, silent, blocks, block)
    assert found.code == "data-race"
    assert f"which thread {silent % block} of block {silent // block} " in found.message


def test_a_silent_reader_is_remembered_from_an_earlier_batch():
    found = one_is_silent(fault, *EARLY_AND_LATE[0], 1500, blocks=11, block=1024)
    assert found.message.endswith("which thread 476 of block 1 reads")


def test_an_atomic_whose_result_is_ignored_receives_nothing():
    body = """if b = 0 then (v.(1) <- 5; memory_fence_device (); Atomic.store v 0 1)
      else (ignore (Atomic.add v 0 0); memory_fence_device (); v.(2) <- v.(1))"""
    assert fault(on_vector(body), ints(3), grid=2, block=1).code == "data-race"


def test_a_store_of_the_value_that_a_cell_holds_races_with_readers_of_the_old_one():
    body = """if b = 0 then (v.(2) <- v.(1); memory_fence_device (); Atomic.store v 0 1);
      if b = 1 then (while Atomic.load v 0 = 0 do () done; memory_fence_device (); v.(1) <- 5);
      if b = 2 then v.(1) <- 5"""
    assert fault(on_vector(body), ints(3), grid=3, block=1).message.endswith("which thread 0 of block 0 reads")


def test_the_last_thread_of_a_block_may_reset_its_counter_after_a_block_fence():
    v = ints(2)
    run(on_vector("if Atomic.add v 0 1 = 63 then (memory_fence_block (); v.(1) <- v.(0); v.(0) <- 0)"), v)
    assert v.tolist() == [0, 64]


TILE = "let%shared (s : float32) = 256 in let t = 8 * lane_id in "
FILL, DRAIN = "for i = t to t + 7 do s.(i) <- 1.0 done", "for i = t to t + 7 do v.(i) <- s.(i) done"
LOAD, STORE = "Mma.store v 0 16 (Mma.load_acc s 0 16)", "Mma.store s 0 16 (Mma.map (fun _ -> 1.0) (Mma.zero ()))"


@pytest.mark.parametrize(("first", "second"), [(FILL, LOAD), (STORE, DRAIN)])
def test_any_lane_may_touch_any_element_of_a_tile(first, second):
    text, v = f"let%kernel k (v : float32 vector) = {TILE} {first}; {{}}; {second}", np.zeros(256, np.float32)
    found = fault(text.format("()"), v, block=32)
    assert found.code == "data-race"
    assert "warp 0 of block 0" in found.message
    run(text.format("warp_barrier ()"), v, block=32)
    assert v.tolist() == [1] * 256


def test_a_warp_may_store_a_tile_where_it_loaded_one():
    v = np.ones(256, np.float32)
    text = "let%kernel k (v : float32 vector) = Mma.store v 0 16 (Mma.map (fun x -> x +. 1.0) (Mma.load_acc v 0 16))"
    run(text, v, block=32)
    assert v.tolist() == [2] * 256
