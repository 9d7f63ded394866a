"""Barriers under conditions that are uniform, though Tint cannot see that. naga does not look."""

import numpy as np
import pytest

from tests.backends.building import text_of
from tests.backends.wgsl.comparing import CHOSEN, assert_agrees

HEAD = """type pair = { same : int32; own : int32 }
let few = [| 3; 1; 4; 1 |]
let many = Array.init 64 (fun i -> i land 3)
let look i = many.(i) + 1
let%kernel k (given : int32 vector) (o : int32 vector) (bytes : uint8 vector) (n : int32) (x : float32) =
  let%shared (s : int32) = 64 in
  let%shared (common : int32) = 1 in
  let t = thread_idx_x and mine = mut thread_idx_x in
  let swap () = s.(t) <- mine; barrier (); mine := 3 * s.((t + 1) land 63) + 1; barrier () in
  if t = 0 then common.(0) <- n;
  barrier ();
"""
TAIL = "; swap (); o.(t + 1) <- mine; bytes.(t + 1) <- Uint8.of_int mine [@@block 64]"

DOUBTED = {
    "a written vector": "if assume_uniform o.(0) = 2 then swap ()",
    "packed bytes": "for _ = 1 to assume_uniform (Int32.of_uint8 bytes.(0)) do swap () done",
    "shared memory": "for _ = assume_uniform common.(0) downto assume_uniform (common.(0) - 1) do swap () done",
    "a field": "let p = { same = n; own = t } in if assume_uniform p.same = 2 then swap (); mine := mine + p.own",
    "a private array": "let a = Array.make 2 n in a.(n - 1) <- t; if assume_uniform a.(n - 2) = 2 then swap ()",
    "a table": "for _ = 1 to few.(n) + look n do swap () done",
    "a reduction": "while Block.reduce min mine < 100 do swap () done",
    "a claim": "if assume_uniform (t / 64) = 0 then swap () else (swap (); swap ())",
    "a recursion": "let rec go i = if i < assume_uniform common.(0) then (swap (); go (i + 1)) in go 0",
    "a pair of words": "for _ = 1L to Int64.of_int (assume_uniform common.(0)) do swap () done",
    "a match": "(match assume_uniform common.(0) with 0 -> () | 1 -> swap () | 2 -> swap (); swap () | _ -> ())",
    "rounded floats": "if (x +. 1.0) -. x > 0.5 then swap ()",
    "a shuffle": "if assume_uniform common.(0) = 2 then mine := warp_shuffle_xor mine 1",
    "a variable that is reset": "let v = mut t in mine := mine + v; v := n; if assume_uniform v = 2 then swap ()",
    "a loop before it": "let v = mut 0 in while v < t do v := v + 1 done; if assume_uniform (v - t) = 0 then swap ()",
}
SEEN = {
    "an argument": "for _ = 1 to n do swap () done",
    "a read vector": "if given.(0) = 2 then swap ()",
    "the block": "if block_idx_x < grid_dim_x && Vector.length o > 2 then swap ()",
}


@pytest.mark.parametrize("name", CHOSEN or ["chromium_emulated"])
@pytest.mark.parametrize("case", DOUBTED | SEEN)
def test_the_barriers_are_accepted_and_reached(name, case):
    twos = np.full(65, 2, np.int32)
    assert_agrees(name, f"{HEAD}({(DOUBTED | SEEN)[case]}){TAIL}", twos, twos, twos.astype(np.uint8), 2, 3.0)


@pytest.mark.parametrize("case", SEEN)
def test_a_condition_that_wgsl_sees_through_costs_nothing(case):
    assert "workgroupUniformLoad" not in text_of(f"{HEAD}({SEEN[case]}){TAIL}", "wgsl")
