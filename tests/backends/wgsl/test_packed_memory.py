"""Memory whose elements are not WGSL's own: narrow numbers that share a word, and atomics beside plain accesses."""

import numpy as np
import pytest

from tests.backends.wgsl.comparing import BOTH_COMPILERS, assert_agrees

pytestmark = pytest.mark.parametrize("name", BOTH_COMPILERS)


def test_neighbours_store_into_one_word(name):
    text = """type rgb = { r : uint8; g : int8; b : uint8 }
    let%kernel k (a : int8 vector) (b : uint16 vector) (c : rgb vector) (h : float16 vector) =
      let%shared (s : int8) = 33 in
      let t = thread_idx_x and i = global_idx_x in
      s.(t) <- Int8.of_int (Int32.of_int8 a.(i) * 7);
      barrier ();
      a.(i) <- s.(32 - t);
      b.(i) <- Uint16.of_int (Int32.of_int8 s.(t) * 300);
      if i mod 3 = 0 then c.(i).g <- s.(t) else c.(i) <- { r = Uint8.of_int i; g = s.(t); b = c.(i).r };
      h.(i) <- Float16.of_float32 (float (i * i) *. 7.5)
    [@@block 33]"""
    rgb = np.arange(3 * 99).astype(np.uint8).view([("r", "u1"), ("g", "i1"), ("b", "u1")])
    vectors = np.arange(99, dtype=np.int8), np.zeros(99, np.uint16), rgb, np.zeros(99, np.float16)
    assert_agrees(name, text, *vectors, grid=3)


def test_atomics_share_a_vector_with_plain_accesses(name):
    text = """type cell = { tag : uint8; low : int32; sum : float32; wide : int64 }
    let%kernel k (n : int32 vector) (f : float32 vector) (c : cell vector) =
      let t = thread_idx_x in
      ignore (Atomic.add n 0 t); ignore (Atomic.add f 0 (float t)); ignore (Atomic.max f 1 (float (0 - t)));
      ignore (Atomic.min_to c.(0).low (5 - t)); ignore (Atomic.add_to c.(0).sum 0.5);
      n.(t + 1) <- n.(t + 1) + 1; f.(t + 2) <- 2.0 *. f.(t + 2);
      c.(t + 1) <- { tag = Uint8.of_int t; low = t; sum = 1.0; wide = Int64.of_int (0 - t) lsl 33 }
    [@@block 32]"""
    cells = np.zeros(33, np.dtype([("tag", "u1"), ("low", "i4"), ("sum", "f4"), ("wide", "i8")], align=True))
    assert_agrees(name, text, np.arange(33, dtype=np.int32), np.arange(34, dtype=np.float32) - 9, cells)


def test_arguments_of_every_size_keep_their_offsets(name):
    text = """type mixed = { a : int8; b : int64; c : bool; d : float16 }
    type small = { u : uint8; v : int16; w : int8 }
    let%kernel k (x : float32) (p : small) (m : mixed) (r : bool) (o : int64 vector) (w : uint64) =
      o.(0) <- Int64.of_float32 ((x +. 1.0) -. x) + Int64.of_float32 (Float32.of_float16 m.d);
      o.(1) <- Int64.of_int (Int32.of_uint8 p.u + Int32.of_int16 p.v + Int32.of_int8 p.w + Int32.of_int8 m.a);
      o.(2) <- (if m.c && r then m.b else 0L);
      o.(3) <- Int64.of_uint64 (min w 7U + max w 7U) + min m.b 7L"""
    mixed = {"a": -3, "b": -(2**40), "c": True, "d": 12.0}
    assert_agrees(
        name, text, -2.0, {"u": 200, "v": -300, "w": -5}, mixed, True, np.zeros(4, np.int64), 2**63 + 1, block=1
    )
