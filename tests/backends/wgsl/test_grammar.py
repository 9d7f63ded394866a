"""Programs that a plain translation would turn into an error of WGSL: by their constants, names or depth."""

import numpy as np
import pytest

from sarekc.backends.target import target_named
from sarekc.syntax.lexer import KEYWORDS
from tests.backends.building import accepted
from tests.backends.wgsl.comparing import BOTH_COMPILERS, assert_agrees
from tests.random_programs.running import first_failure, numbered_program
from tests.support.executors import executor_named

each_compiler = pytest.mark.parametrize("name", BOTH_COMPILERS)
NUMBERS = np.array([3, -7, 2**31 - 1, -(2**31), 0, 1, 40, 5], np.int32)

# `never` is false, `x` is 3, and only the simplifier sees that `zero` is 0.
EXPRESSIONS = """
min_int + x
max_int + 1 + x + zero
(1 lsl (31 + zero)) + x
x lsl (32 + zero) + (x asr (63 + zero)) + (1 lsl x)
if never then x / zero + x mod zero else 1
if never then few.(7 + zero) + (Array.make 2 x).(5 + zero) else 1
if never then few.(zero) / (few.(1 + zero) - 1) else 1
clamp x 5 2 + Int32.of_uint32 (clamp (Uint32.of_int x) 5u 2u)
Int32.of_uint32 (Uint32.of_int zero - 1u - Uint32.of_int x)
int_of_float ((1e38 +. float zero) *. 10.0 +. float x)
int_of_float (sqrt (float (zero - 1)) +. float x)
int_of_float (float x /. 0.0)
int_of_float (float x *. 1e20) + Int32.of_uint32 (Uint32.of_float32 (float x *. 1e20))
Int32.bits_of_float (if never then 3.4028235e38 else neg_infinity)
Int32.bits_of_float (if never then 0.0 else -0.0)
let y = Int32.float_of_bits (x lor 0x7FC00000) in if y <> y then 1 else 0
both (x < v.(1)) (v.(5) > x) + both (x < v.(6)) (v.(6) asr 1 > x)
if x < v.(1) && never || x > 2 then 1 else 0
(x land v.(6) + 1) - (-1) + (lnot x lxor (x lor 8) land 12)
if (x < 4) = (x > 2) && (x, 1.0) = (3, float v.(5)) then 1 else 0
fst (if never then (1, 2L) else (x, 3L))
if never then (1 lsl (warp_size + zero)) + x / (warp_size - 32 + zero) else 1
if never then (x lsl (block_dim_x + zero)) + x / (block_dim_y - 1 + zero) else 1
Int64.to_int32 (Int64.of_int x lsl (64 + zero) + (1L lsl x))
let sum = mut 0 in for i = 0 to x do let a = Array.make 2 0 in a.(i land 1) <- i; sum := sum + a.(1) done; sum
""".strip().splitlines()


@each_compiler
@pytest.mark.parametrize("attribute", ["", "[@@block 32]"])
def test_no_expression_is_an_error_as_it_is_compiled(name, attribute):
    stores = "; ".join(f"o.({number}) <- ({text})" for number, text in enumerate(EXPRESSIONS))
    text = f"""let few = [| 3; 1; 4 |]
    let both a b = (if a then 1 else 0) + (if b then 2 else 0)
    let%kernel k (v : int32 vector) (o : int32 vector) =
      let x = v.(0) and never = v.(4) = 1 and zero = v.(0) land 0 in
      if thread_idx_x = 0 then ({stores}) {attribute}"""
    assert_agrees(name, text, NUMBERS, np.zeros(len(EXPRESSIONS), np.int32), block=32, fp="strict")


def test_naga_does_not_crash_on_an_index_that_it_could_evaluate_early():
    """With `let` in place of `var` for their constants, these programs together end the process."""
    executor, numbers = executor_named("webgpu"), range(20, 30)
    assert executor.device is not None
    assert first_failure([numbered_program(1, number) for number in numbers], [executor]) is None


WORDS = sorted(word for word in target_named("wgsl").reserved_words if word[0].islower() and word not in KEYWORDS)
BUSY = """
  let%shared (s : float32) = 32 in
  s.(lane_id) <- sqrt (float (popcount v'.(0) + ctz v'.(0))) +. rsqrt (ceil (trunc 4.0 +. float v'.(4)));
  barrier ();
  if assume_uniform s.(0) > 0.0 then barrier ();
  let w = Uint64.to_int32 (warp_ballot (warp_vote_any (lane_id = 1))) + warp_shuffle lane_id 1 in
  if thread_idx_x = 0 then v'.(1) <- w + int_of_float ((s.(1) +. 1.0) -. s.(1))
"""


@pytest.mark.parametrize("word", ["loop", "target", "shuffle", "any", "ballot", "thread", "sarek_zero", "countOneBits"])
def test_a_kernel_may_have_any_name(word):
    accepted(f"let%kernel {word} (v' : int32 vector) = {BUSY}", "wgsl")


def test_vectors_and_functions_may_have_any_name():
    functions = "".join(f"let {word} x' = x' * {number} + 1\n" for number, word in enumerate(WORDS))
    calls = " + ".join(f"{word} v'.(2)" for word in WORDS)
    accepted(f"{functions}let%kernel k (v' : int32 vector) = v'.(3) <- {calls}; {BUSY}", "wgsl")
    vectors = " ".join(f"({word} : int32 vector)" for word in WORDS)
    accepted(f"let%kernel k (v' : int32 vector) {vectors} = {BUSY}", "wgsl")


@each_compiler
def test_branches_nest_sixty_deep(name):
    body = "".join(f"if v.({level % 8}) <> {level + 50} then (o.(0) <- o.(0) + 1; " for level in range(60))
    text = f"let%kernel k (v : int32 vector) (o : int32 vector) = {body} (){')' * 60}"
    assert_agrees(name, text, NUMBERS, np.zeros(1, np.int32), block=1)


@each_compiler
def test_a_long_match_is_not_nested(name):
    arms = " ".join(f"| {number} -> o.({number % 4}) <- {number} + t" for number in range(140))
    text = f"""let%kernel k (o : int32 vector) =
      let t = thread_idx_x in match 47 * t with {arms} | _ -> ()"""
    assert_agrees(name, text, np.zeros(4, np.int32), block=4)
