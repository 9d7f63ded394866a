"""glslang follows `precise` through struct constructors by position, and crashes on one that is too short."""

import numpy as np
import pytest

from tests.backends.building import accepted, text_of

PRELUDE = """type one = { only : float32 }
type point = { x : float32; y : float32; z : float32 }
type nest = { n : int32; m : int32; inner : point }
let spread o = let z = mut o.only in for _ = 1 to 2 do z := -. z done; { x = 0.0; y = 0.0; z }
let truncated o = let n = mut (int_of_float o.only) in for _ = 1 to 2 do n := 0 - n done; n
let at_height n z = let x = mut 0.0 in for _ = 1 to n do x := z done; { x; y = x; z }
let in_a_function p q i = let ends = [| p; q |] in (ends.(i land 1).z *. p.z) -. 1.0
let corners = Array.init 20 (fun i -> { x = float i; y = 0.0; z = 1.000244140625 })
let%kernel k (a : point vector) (b : point vector) (o : float32 vector) =
  let i = thread_idx_x in
  let z = a.(0).z in
"""
# Each body stores z * z - 1, where z is the last field of both points.
BODIES = {
    "array": "let ends = [| a.(0); a.(1) |] in o.(i) <- (ends.(i land 1).z *. z) -. 1.0",
    "array of one": "let ends = [| a.(i) |] in o.(i) <- (ends.(i / 2).z *. z) -. 1.0",
    "nested": "let ns = [| { n = i; m = i; inner = a.(i) } |] in o.(i) <- (ns.(i / 2).inner.z *. z) -. 1.0",
    "array in a function": "o.(i) <- in_a_function a.(0) a.(1) i",
    "argument": "let p = spread { only = z } in o.(i) <- (p.z *. p.z) -. 1.0",
    "named argument": "let w = { only = z } in o.(i) <- ((spread w).z *. (spread w).z) -. 1.0",
    "scalar between": "let n = truncated { only = z } in let p = at_height n z in o.(i) <- (p.z *. p.z) -. 1.0",
    "counter": "for n = truncated { only = z } to 1 do let p = at_height n z in o.(i) <- (p.z *. p.z) -. 1.0 done",
    "table": "o.(i) <- (corners.(i).z *. z) -. 1.0",
    "vector": "b.(i) <- spread { only = z }; o.(i) <- (b.(i).z *. z) -. 1.0",
    "shared": "let%shared (s : point) = 2 in s.(i) <- spread { only = z }; o.(i) <- (s.(i).z *. z) -. 1.0",
}


@pytest.mark.parametrize("case", BODIES)
def test_it_compiles_and_stays_unfused(case, executor):
    if executor.name not in ("interp", "vulkan"):
        pytest.skip("only GLSL has `precise`")
    source = f"{PRELUDE}{BODIES[case]}\n[@@block 2] [@@grid 1]"
    accepted(source, "vulkan")
    z = np.float32(1 + 2**-12)
    points = np.array([(0, 0, z)] * 2, [(name, np.float32) for name in "xyz"])
    out = np.zeros(2, np.float32)
    executor.load(source, fp="strict").k(points, points.copy(), out)
    # A fused multiply-add would keep the last term of 1 + 2^-11 + 2^-24.
    assert out.tolist() == [2**-11] * 2


@pytest.mark.parametrize("value", ["if o.(0) > 0 then ps.(0) else ps.(1)", "either o.(0) ps.(0) ps.(1)"])
def test_a_struct_that_feeds_its_own_condition_does_not_hang_glslang(value):
    text = f"""type point = {{ x : int32; y : float32 }}
    let either n (a : point) b = if n > 0 then a else b
    let%kernel k (o : int32 vector) (ps : point vector) (f : float32 vector) =
      let p = {value} in
      f.(0) <- p.y *. 3.0;
      o.(0) <- p.x"""
    assert "precise Point p " in text_of(text, "vulkan")
    assert accepted(text, "vulkan")
