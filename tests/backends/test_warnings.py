"""Programs that invite a warning from a target's compiler, which `--validate --werror` would make an error."""

import numpy as np
import pytest

from sarekc.ir.target import target_names
from tests.backends.building import accepted, text_of

PROGRAMS = {
    "loops to the end of a type": """
        let%kernel k (n : uint32) (o : uint32 vector) =
          for i = n downto 0u do o.(0) <- o.(0) + i done;
          for i = Uint64.of_uint32 n downto Uint64.of_int 0 do o.(1) <- o.(1) + 1u done;
          for i = 4294967295u - n to 4294967295u do o.(2) <- o.(2) + 1u done
        [@@block 1] [@@grid 1]""",
    "an unsigned against zero": """
        let magnitude zero x = if x < zero then zero - x else x
        let%kernel k (n : uint32) (o : bool vector) =
          o.(0) <- n >= 0u; o.(1) <- 0u > n; o.(2) <- 0u <= n; o.(3) <- magnitude 0u n = n""",
    "a wide unsigned against zero": "let%kernel k (n : uint64) (o : bool vector) = o.(0) <- n < Uint64.of_int 0",
    "a float over zero": "let%kernel k (x : float32) (o : float32 vector) = o.(0) <- x /. 0.0",
    "a fused argument that is zero": """
        let%kernel over (o : uint32 vector) (d : uint32) = let i = global_idx_x in if o.(i) > 9u then o.(i) <- o.(i) / d
        let%pipeline p (o : uint32 vector) = over o 2u; over o 0u""",
    "a divisor that folds to zero": """
        let%kernel k (x : uint32) (o : uint32 vector) = let z = x land 0u in if x > 9u then o.(0) <- x / z""",
    "an update over zero": "let%kernel k (o : float32 vector) = o.(0) <- o.(0) /. (-0.0)",
    "code after the end of a thread": """
        let%kernel k (v : int32 vector) =
          let x = match v.(0) with 0 -> return_unit (); 1 | 1 -> return_unit (); assert false | n -> n in
          v.(0) <- x; return_unit (); v.(0) <- 7""",
    "atomics on the fields of a padded record": """
        type cell = { tag : uint8; v : float32 Vec2.t; n : int32 }
        let%kernel k (c : cell vector) =
          c.(1).v <- Vec2.(lerp (normalize c.(1).v) zero (sigmoid (Atomic.add_to c.(0).v.x 1.0)));
          ignore (Atomic.min_to c.(0).v.y 2.0);
          ignore (Atomic.logor_to c.(0).n 2)""",
    "names that end in an underscore": """
        type t_ = A_ of int32 | B_
        let t_ = Array.init 100 (fun i -> i)
        let%kernel add_ (v_ : int32 vector) (w_ : t_ vector) (out : float32 vector) =
          let%shared (s_ : uint8) = 64 in
          s_.(thread_idx_x) <- Uint8.of_int t_.(v_.(1));
          barrier ();
          w_.(0) <- A_ (Int32.of_uint8 s_.(0));
          ignore (Atomic.add out 0 1.0)""",
}


@pytest.mark.parametrize("target", target_names())
@pytest.mark.parametrize("case", PROGRAMS)
def test_no_compiler_warns(case, target):
    assert accepted(PROGRAMS[case], target)


def test_a_loop_with_no_condition_stops_at_the_end_of_its_type(executor):
    o = np.zeros(3, np.uint32)
    executor.load(PROGRAMS["loops to the end of a type"]).k(4, o)
    assert o.tolist() == [10, 5, 5]


@pytest.mark.parametrize("case", PROGRAMS)
def test_no_warning_is_silenced(case):
    assert "nv_diag" not in text_of(PROGRAMS[case], "cuda")
