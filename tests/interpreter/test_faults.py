"""Each fault names its line, its thread and its values, and its near miss is no fault."""

import numpy as np
import pytest

from tests.interpreter.launching import fault, ints, kernel_of, on_vector, run

FAULTS = [
    ("v.(t + 3) <- 1", "out-of-range", "index 64 is out of range for `v`, whose length is 64, in thread 61 of block 0"),
    ("v.(t) <- v.(t - 1)", "out-of-range", "index -1 is out of range for `v`, whose length is 64, in thread 0"),
    ("v.(Uint64.of_int (t - 1)) <- 1", "out-of-range", "index 18446744073709551615 is out"),
    ("let a = Array.make 4 0 in v.(t) <- a.(t)", "out-of-range", "index 4 is out of range for `a`, whose length is 4"),
    ("let%shared (s : int32) = 63 in s.(t) <- 0", "out-of-range", "index 63 is out of range for `s`"),
    ("v.(t) <- 7 / (t - 5)", "division-by-zero", "division by zero: 7 / 0, in thread 5 of block 0"),
    ("v.(t) <- t mod (t - 5)", "division-by-zero", "division by zero: 5 mod 0, in thread 5 of block 0"),
    (
        "let%shared (s : int32) = 64 in if t <> 9 then s.(t) <- 1; v.(t) <- s.(t)",
        "unwritten-read",
        "`s.(9)` is read before it is written, in thread 9 of block 0",
    ),
    (
        "for i = 0 to 1 do let a = Array.create Int32 2 in if i = 0 then a.(t land 1) <- 1; v.(t) <- a.(t land 1) done",
        "unwritten-read",
        "`a.(0)` is read before",
    ),
    ("let%shared (s : int32) = 1 in ignore (Atomic.add s 0 1)", "unwritten-read", "`s.(0)` is read before"),
    (
        "let a = Array.create Int32 4 in Array.blit_aligned v (t land 2) a 0 4",
        "misaligned",
        "index 2 of `v` is not a multiple of the 4 copied, in thread 2",
    ),
    ("let a = Array.create Int32 4 in Array.blit_aligned v (4 * t) a 0 4", "out-of-range", "elements 64 to 67 are out"),
    ("Array.blit_aligned v (t land 0) v (t land 0) 2", "overlap", "this copies `v` at index 0 onto itself"),
    ("v.(t * 1073741824 * 4) <- 1", "index-overflow", "2 * 1073741824 overflows int32, in thread 2 of block 0"),
    ("v.(t) <- assume_uniform (t / 32)", "not-uniform", "it is 0, in thread 31 of block 0, but 1, in thread 32"),
    ("v.(t) <- assume_warp_uniform (t / 16)", "not-uniform", "not the same across the warp: it is 0, in thread 15"),
    ("assert (t <> 11)", "assertion", ", in thread 11 of block 0"),
    ("while t = 4 do () done", "step-limit", "after the limit of 3,000 steps, in thread 4 of block 0"),
    ("for i = 0 to max_int do v.(t) <- i done", "step-limit", "after the limit of 3,000 steps"),
    ("while Atomic.load v 0 = 0 do () done", "step-limit", "after the limit of 3,000 steps"),
]


@pytest.mark.parametrize(("body", "code", "message"), FAULTS)
def test_fault(body, code, message):
    found = fault("\n\n" + on_vector(body), ints(64), max_steps=3000)
    assert (found.code, found.span.line) == (code, 3)
    assert message in found.message


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v.(t) <- if t = 0 then -1 else 6 / t", [-1, 6, 3, 2]),
        ("v.(t) <- if t > 0 && 6 / t > 2 then 1 else 0", [0, 1, 1, 0]),
        ("v.(t) <- if t = 0 || 6 / t > 2 then 1 else 0", [1, 1, 1, 0]),
        ("v.(t) <- max_int + t", [2**31 - 1, -(2**31), 1 - 2**31, 2 - 2**31]),
        ("for i = max_int - t to max_int do v.(t) <- v.(t) + 1 done", [1, 2, 3, 4]),
        ("v.(t) <- assume_warp_uniform (t / 2) + assume_uniform b", [0, 0, 1, 1]),
    ],
)
def test_near_miss(body, expected):
    v = ints(4)
    run(on_vector(body), v, block=4, warp_size=2)
    assert v.tolist() == expected


def test_a_thread_is_named_by_its_coordinates():
    body = "assert (not (t = 1 && thread_idx_y = 2 && b = 0 && block_idx_z = 3))"
    found = fault(on_vector(body), ints(1), grid=(2, 1, 4), block=(4, 4))
    assert found.message.endswith("in thread (1, 2) of block (0, 0, 3)")


def test_fields_are_written_one_by_one():
    text = """type p = { x : int32; y : int64 }
      let%kernel k (v : int32 vector) =
        let%shared (s : p) = 4 in
        s.(thread_idx_x).x <- 3;
        v.(thread_idx_x) <- READ"""
    v = ints(4)
    run(text.replace("READ", "s.(thread_idx_x).x"), v, block=4)
    assert v.tolist() == [3] * 4
    assert "`s.(0).y`" in fault(text.replace("READ", "Int32.of_int64 s.(thread_idx_x).y"), v, block=4).message


def test_an_invalid_tag_may_be_copied_but_not_matched():
    source = np.zeros(2, [("tag", "i4"), ("payload", "V4")])
    source["tag"][1] = 7
    text = "let%kernel k (a : int32 option vector) (b : int32 option vector) = let i = thread_idx_x in b.(i) <- "
    copied = np.zeros_like(source)
    run(text + "a.(i)", source, copied, block=2)
    assert copied["tag"].tolist() == [0, 7]
    found = fault(text + "match a.(i) with Some _ -> None | None -> Some 1", source, copied, block=2)
    assert found.code == "invalid-tag"
    assert found.message.endswith("has the tag 7, but its tags end at 1, in thread 1 of block 0")


ASYNC = """
let%kernel k (v : int32 vector) (out : int32 vector) =
  let%shared (s : int32) = 32 in
  let t = thread_idx_x in
  Array.blit_async v (4 * t) s (4 * t) 4;
  async_commit ();
  Array.blit_async v (16 + 4 * t) s (16 + 4 * t) 4;
  async_commit ();
  {};
  out.(t) <- s.({})"""


@pytest.mark.parametrize(
    ("steps", "index", "outcome"),
    [
        ("async_wait 1", "4 * t", [0, 4, 8, 12]),
        ("async_wait 0; barrier ()", "31 - t", [31, 30, 29, 28]),
        ("async_wait 2", "4 * t", "pending-copy"),
        ("async_wait 1; barrier ()", "16 + 4 * t", "pending-copy"),
        ("barrier (); async_wait 0", "31 - t", "data-race"),
    ],
)
def test_asynchronous_copies(steps, index, outcome):
    text, v, out = ASYNC.format(steps, index), np.arange(32, dtype=np.int32), ints(4)
    if isinstance(outcome, str):
        assert fault(text, v, out, block=4).code == outcome
    else:
        run(text, v, out, block=4)
        assert out.tolist() == outcome


def test_an_intrinsic_with_no_default_is_named():
    text = 'let%sarek_intrinsic (clock : int32 -> int32) = { cuda = "clock" }\n' + on_vector("v.(t) <- clock t")
    found = fault(text, ints(64))
    assert (found.code, found.span.line) == ("no-spelling", 2)
    assert "`clock`" in found.message


def test_a_launch_that_no_device_could_run():
    kernel = kernel_of(on_vector("v.(t) <- lane_id"))
    assert "needs whole warps of 32, but a block has 48" in fault(kernel, ints(64), block=48).message
    assert fault(kernel, ints(64), grid=8388609, block=256).code == "index-overflow"
    assert fault(on_vector("ignore (warp_ballot true)"), ints(1), block=128, warp_size=128).code == "bad-launch"
    with pytest.raises(TypeError, match="`v` must be"):
        run(kernel, np.zeros(64, np.float32))


def test_a_claim_that_lanes_agree_on_a_tile_is_checked():
    text = """let%kernel k (v : float32 vector) (n : int32) =
      let ones = Mma.map (fun _ -> 1.0) (Mma.zero ()) in
      Mma.store v 0 16 (assume_warp_uniform (if lane_id < n then ones else Mma.zero ()))"""
    v = np.zeros(256, np.float32)
    run(text, v, np.int32(32), block=32)
    assert v.tolist() == [1] * 256
    found = fault(text, v, np.int32(5), block=32)
    assert found.message == "this fragment is not the same across the warp, in thread 5 of block 0"
