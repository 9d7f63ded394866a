"""`Array` and `Random`."""

import numpy as np
import pytest

# The known answers that Random123 publishes for Philox4x32-10: counter, key, result.
PHILOX = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


def test_array_functions_work_on_every_kind_of_memory(executor):
    out = np.zeros(13, np.int32)
    executor.load(
        """let table = [| 1; 2; 3 |]
        let digits a = Array.fold_left (fun n digit -> (10 * n) + digit) 0 a

        let%kernel k (v : int32 vector) (out : int32 vector) =
          let%shared (s : int32) = 4 in
          let a = Array.make 5 1 and long = Array.make 300 1 in
          Array.fill a 1 3 v.(1);
          Array.fill s 0 4 7;
          Array.fill long v.(0) 200 2;
          Array.iteri (fun i x -> out.(i) <- x) [| digits v; digits a; digits s; digits table |];
          out.(4) <- digits (Array.map (fun x -> x + v.(0)) table);
          out.(5) <- digits (Array.mapi ( + ) s);
          out.(6) <- Array.fold_left ( + ) 0 long;
          Array.iter (fun x -> out.(7) <- (10 * out.(7)) + x) v;
          Array.fill out 9 (v.(0) - 1) (-1);
          Array.fill out 0 0 (-1)"""
    ).k(np.array([4, 5, 6], np.int32), out, grid=1, block=1)
    assert out.tolist() == [456, 15551, 7777, 123, 567, 7900, 500, 456, 0, -1, -1, -1, 0]


def test_philox_gives_its_known_answers(executor):
    counters, keys, expected = (np.array(column, np.uint32) for column in zip(*PHILOX, strict=True))
    out = np.zeros((len(PHILOX) + 1, 4), np.uint32)
    executor.load(
        """let folded = Random.philox (0, 0) (0, 0, 0, 0)
        let%kernel k (c : uint32 vector) (key : uint32 vector) (out : uint32 vector) =
          let put i (r0, r1, r2, r3) = Array.blit [| r0; r1; r2; r3 |] 0 out (4 * i) 4 in
          let i = thread_idx_x in
          let counter = (c.(4 * i), c.((4 * i) + 1), c.((4 * i) + 2), c.((4 * i) + 3)) in
          put i (Random.philox (key.(2 * i), key.((2 * i) + 1)) counter);
          if i = 0 then put 3 folded"""
    ).k(counters.ravel(), keys.ravel(), out.ravel(), grid=1, block=len(PHILOX))
    np.testing.assert_array_equal(out, [*expected, expected[0]])


def test_distributions(executor):
    uniform, normal = np.zeros(16384, np.float32), np.zeros(16384, np.float32)
    executor.load(
        """let%kernel k (uniform : float32 vector) (normal : float32 vector) =
          let i = global_idx_x in
          let extreme = if i = 0 then 0u else 0xFFFFFFFFu in
          let a, b, c, _ =
            if i < 2 then (extreme, extreme, extreme, 0) else Random.philox (1, 2) (Uint32.of_int i, 0, 0, 0) in
          uniform.(i) <- Random.uniform a;
          normal.(i) <- Random.normal b c"""
    ).k(uniform, normal)
    assert uniform[:2].tolist() == [0, 1 - 2**-24]
    assert np.isfinite(normal).all()
    assert (uniform.mean(), uniform.var()) == pytest.approx((1 / 2, 1 / 12), abs=0.01)
    assert (normal.mean(), normal.var(), np.mean(abs(normal) < 1)) == pytest.approx((0, 1, 0.6827), abs=0.03)
