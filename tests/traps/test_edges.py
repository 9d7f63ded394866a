"""The rule of the edge guards, case by case, on every executor.

Eight threads run over `a` of three elements, `b` and `out` of five, and `m` of ten. `n` is 1, and a 0 in `out` is a
store that did not happen. `count` says how many threads ran an atomic.
"""

from functools import cache

import numpy as np
import pytest

PRELUDE = """
type point = { x : int32; y : int32 }
type shape = Dot | Line of int32 | Box of int32 * int32
let pair_sum m i = let j = 2 * i in let first = m.(j) in first + m.(j + 1)
let get v i = let item = v.(i) in item
let repeated v i n = let s = mut 0 in for _k = 1 to n do s := s + v.(i) done; s
let tick count = let old = Atomic.add count 0 1 in old
let shape_of n = if n = 0 then Dot else if n = 1 then Line 7 else Box (n, n)
let pick c p q = if c then p else q
let swap (p, q) = (q, p)
let size s = match s with Dot -> 1 | Line l -> l | Box (w, h) -> w * h
let share total parts = total / parts
let rec steps x k = if x = 1 then k else steps (if x mod 2 = 0 then x / 2 else (3 * x) + 1) (k + 1)
let power x e = let p = mut 1 in for _k = 1 to e do p := p * x done; p
let shifted p by = { x = p.x + by; y = 100 / p.y }
"""
HEAD = (
    "(a : int32 vector) (b : int32 vector) (m : int32 vector) (out : int32 vector) (count : int32 vector) (n : int32)"
)
WIDE_ID = "(Int64.of_int block_idx_x * Int64.of_int block_dim_x) + Int64.of_int thread_idx_x"
UNSIGNED_ID = "Uint32.of_int32 thread_idx_x + (Uint32.of_int32 block_dim_x * Uint32.of_int32 block_idx_x)"
FAR = "(Int64.of_int32 n lsl 32)"
A, B, SUMS = [1, 2, 3, 0, 0], [10, 20, 30, 40, 50], [1, 5, 9, 13, 17]
UNTOUCHED = [0] * 5

ENDING = [
    # No operand of the statement runs.
    ("out.(0 * Atomic.add count 0 1 + i) <- a.(i)", A, 3),
    ("out.(i) <- 1 + (0 * tick count)", [1] * 5, 5),
    ("out.(i) <- (0 * tick count) + get a i", A, 3),
    ("let x = (0 * tick count) + a.(i) in out.(i) <- x", A, 3),
    ("if (0 * tick count) + a.(i) > 1 then out.(i) <- 1", [0, 1, 1, 0, 0], 3),
    ("for _k = 0 * tick count to a.(i) do out.(i) <- out.(i) + 1 done", [2, 3, 4, 0, 0], 3),
    ("let t = [| 0 * tick count; a.(i) |] in out.(i) <- t.(n)", A, 3),
    ("(fun x -> out.(i) <- x + 1) (0 * tick count)", [1] * 5, 5),
    ("out.(i) <- pair_sum m i", SUMS, 0),
    ("out.(i) <- (match m.(2 * i) with 0 -> 1 | 2 -> 5 | k -> k)", [1, 5, 4, 6, 8], 0),
    (
        "out.(i) <- (let k = m.(2 * i) in if k = 0 then 1 else if k = 2 then 2 else if k = 4 then 3 else 4)",
        [1, 2, 3, 4, 4],
        0,
    ),
    ("out.(i) <- " + " + ".join(["m.(2 * i)"] * 70), [0, 140, 280, 420, 560], 0),
    ("out.(i) <- (if m.(2 * i) > 0 then a.(i) else 9)", [9, 2, 3, 0, 0], 0),
    # The same where the access is in a branch.
    ("ignore ((0 * tick count) + if n > 0 then a.(i) else 0)", UNTOUCHED, 3),
    ("ignore ((0 * tick count) + if n > 1 then a.(i) else 0)", UNTOUCHED, 8),
    ("ignore (tick count, i / 2 = 3 || a.(i) > 0)", UNTOUCHED, 5),
    ("out.(i) <- (0 * tick count) + (match shape_of n with Line l when l > 5 -> get a i | _ -> 0)", A, 3),
    ("out.(i) <- (0 * tick count) + (match shape_of n with Dot -> get a i | _ -> 9)", [9] * 5, 5),
    ("(fun x -> if n > 0 then out.(i) <- x + 1) (0 * tick count)", [1] * 5, 5),
    ("let x = pair_sum m i + (if n > 0 then get b i else 0) in out.(i) <- x", [11, 25, 39, 53, 67], 0),
    ("out.(i) <- (match (ignore (tick count); m.(i + n)) with 9 -> 0 | _ -> a.(i))", A, 3),
    # What has to come first does run.
    ("let old = tick count in out.(i) <- a.(i) + (0 * old)", A, 8),
    ("out.(i) <- (ignore (tick count); a.(i))", A, 5),
    ("let f () = ignore (tick count); out.(i) <- 1 in f ()", [1] * 5, 8),
    ("out.(i) <- (if tick count >= 0 then a.(i) else 0)", A, 5),
    ("let c = mut 0 in out.(i) <- (c := 1; 0 * tick count) + (if c = 0 then a.(i) else 9)", [9] * 5, 5),
    ("out.(i) <- (b.(i) <- 0; 0) + (if b.(i) > 0 then a.(i) else 9)", [9] * 5, 0),
    ("for k = 0 to 1 do if k = 0 then ignore (tick count) else out.(i) <- 1 done", [1] * 5, 8),
    ("Array.iteri (fun k x -> if k = 0 then ignore (tick count) else out.(i) <- x) [| 0; 1 |]", [1] * 5, 8),
    # A branch that has to wait for its condition is a statement of its own.
    ("if Atomic.add m 0 1 >= 0 then out.(i) <- (0 * tick count) + (if n > 0 then a.(i) else 0)", A, 3),
    ("if Atomic.add m 0 1 < 0 then () else ignore (tick count, if n > 1 then a.(i) else 0)", UNTOUCHED, 8),
    (
        "if Atomic.add m 0 1 >= 0 then ignore (tick count, match shape_of n with Line _ -> get a i | _ -> 0)",
        UNTOUCHED,
        3,
    ),
    (
        "if tick m >= 0 then ignore (tick m, if tick m >= 0 then (tick count + if n > 0 then a.(i) else 0) else 0)",
        UNTOUCHED,
        3,
    ),
    (
        "out.(i) <- (b.(i) <- 1; 0) + (if b.(i) > 0 then (0 * tick count) + (if b.(i) = 1 then a.(i) else 0) else 9)",
        A,
        3,
    ),
    (
        "let c = mut 0 in ignore ((c := 1), if c = 1 then tick count + (if n > 0 then get a i else 0) else 0)",
        UNTOUCHED,
        3,
    ),
    (
        "if tick count >= 0 then out.(i) <- (let x = 6 / (3 - i) in x) + (if n > 0 then a.(i) else 0)",
        [3, 5, 9, 0, 0],
        8,
    ),
    # An access that has to wait in one side of a branch does not delay those in the other.
    ("ignore (tick count + (if n = 0 then (m.(9) <- 1; a.(i)) else if 6 / n > 0 then a.(i) else 0))", UNTOUCHED, 3),
    # Nothing faults in a thread that an earlier operand ends.
    ("out.(i) <- repeated a i n + (if b.(i + 2) > 0 then b.(i) else 0)", [11, 22, 33, 0, 0], 0),
    (
        "out.(i) <- (if tick count >= 0 then a.(i) else 0) + (if 6 / (3 - i) > 0 then b.(i) else 0)",
        [11, 22, 33, 0, 0],
        5,
    ),
    ("out.(i) <- (ignore (tick count); a.(i)) + get b (i + 2)", [31, 42, 53, 0, 0], 5),
    ("out.(i) <- (if tick count >= 0 then a.(i) else 0) + (let x = 6 / (3 - i) in x)", [3, 5, 9, 0, 0], 5),
    # A copy evaluates its operands, and its edge access counts, even if one of its indices is outside every vector.
    (f"Array.blit b a.(i) m {FAR} 1; out.(i) <- 1 [@@bounds all]", [1, 1, 1, 0, 0], 0),
    (f"Array.blit b 0 m {FAR} a.(i); out.(i) <- 1 [@@bounds all]", [1, 1, 1, 0, 0], 0),
    (f"Array.blit_aligned b a.(i) m {FAR} 1; out.(i) <- 1 [@@bounds all]", [1, 1, 1, 0, 0], 0),
    (
        f"Array.blit_aligned a i m ({FAR} * Int64.of_int32 (tick count + 1)) 1; out.(i) <- 1 [@@bounds all]",
        [1, 1, 1, 0, 0],
        3,
    ),
    (f"Array.blit_aligned b {FAR} a i 1; out.(i) <- a.(i) + 1 + (0 * tick count) [@@bounds all]", [1, 1, 1, 0, 0], 3),
    # A bound that depends on the id is none.
    ("let t = [| i + 1 |] in if i < t.(0) then out.(i) <- a.(i)", A, 0),
    ("let last = mut 1 in (if i > 0 then last := 100); if i < last then out.(i) <- a.(i)", A, 0),
    # The id in other types.
    (f"let j = {WIDE_ID} in out.(j) <- a.(j)", A, 0),
    (f"out.({UNSIGNED_ID}) <- 1 + (0 * tick count)", [1] * 5, 5),
    (f"out.(Uint64.of_int64 ({WIDE_ID})) <- get a (Int32.of_uint32 ({UNSIGNED_ID}))", A, 0),
    ("out.((block_idx_x lsl 2) + thread_idx_x) <- 1", [1] * 5, 0),
]

# These follow `let p = a.(i) and q = b.(i) in barrier ()`, so `p` is missing in the last two threads that `out` has.
COOPERATING = [
    ("out.(i) <- q", B, 0),
    ("out.(i) <- q; out.(i) <- p", [1, 2, 3, 40, 50], 0),
    ("let r = q / p in barrier (); out.(i) <- r", [10, 10, 10, 0, 0], 0),
    ("let r = m.(p - 1) in barrier (); out.(i) <- r + 1", A, 0),
    ("let j = (p - 3) * 1000000000 in let r = m.(j - j + 1) in barrier (); out.(i) <- r", [1, 1, 1, 0, 0], 0),
    (f"out.({WIDE_ID}) <- b.({UNSIGNED_ID})", B, 0),
    # A dropped store computes nothing that it need not.
    ("out.(i) <- pair_sum m i", SUMS, 0),
    ("out.(i) <- pair_sum m (i + 2) + get a i", [10, 15, 20, 0, 0], 0),
    ("out.(i) <- (if n > 0 then a.(i) + m.(3 * i + 3) else 8)", [4, 8, 12, 0, 0], 0),
    ("out.(i) <- 1 + (0 * tick count)", [1] * 5, 8),
    ("let c = mut 0 in out.(i) <- (c := 1; p); if c = 1 then ignore (tick count)", A, 8),
    # Only the path that is taken counts.
    ("out.(i) <- (if n > 0 then q else p)", B, 0),
    ("out.(i) <- (if n > 1 then q else p)", A, 0),
    ("out.(i) <- (if n > 0 || p > 1 then 1 else 2)", [1] * 5, 0),
    ("out.(i) <- (if n > 0 && p > 1 then 1 else 2)", [2, 1, 1, 0, 0], 0),
    ("if p > 1 then out.(i) <- 1 else out.(i) <- 2", [2, 1, 1, 0, 0], 0),
    ("let r = match p with 0 -> 10 / p | 1 -> q | 2 -> m.(p) | _ -> 4 in out.(i) <- r", [10, 2, 4, 0, 0], 0),
    # Variables and loops.
    ("let r = mut p in r := q; out.(i) <- r", B, 0),
    ("let r = mut q in if p > 1 then r := 1; out.(i) <- r", [10, 1, 1, 0, 0], 0),
    ("let r = mut q in for _k = 2 to n do r := r + p done; out.(i) <- r", B, 0),
    ("let r = mut q in for _k = 1 to n do r := r + p done; out.(i) <- r", [11, 22, 33, 0, 0], 0),
    ("let r = mut q in for _k = 1 to p do r := r + 1 done; out.(i) <- r", [11, 22, 33, 0, 0], 0),
    ("let r = mut p and s = mut q in for _k = 1 to n do let t = r in r := s; s := t done; out.(i) <- r", B, 0),
    ("let r = mut p and s = mut q in for _k = 0 to n do let t = r in r := s; s := t done; out.(i) <- r", A, 0),
    # Fields, payloads and elements.
    ("let r = { x = p; y = q } in barrier (); out.(i) <- r.y", B, 0),
    (
        "let r = { x = q; y = q } in for _k = 1 to n do r.x <- p done; out.(i) <- r.y; out.(i) <- r.x",
        [1, 2, 3, 40, 50],
        0,
    ),
    ("let r = { x = q; y = q } in if p > 1 then r.x <- 1; out.(i) <- r.y; out.(i) <- r.x", [10, 1, 1, 40, 50], 0),
    ("let s = if n > 0 then Box (p, q) else Dot in out.(i) <- (match s with Box (_, h) -> h | _ -> 1)", B, 0),
    ("let t = [| p; q |] in barrier (); out.(i) <- t.(n); out.(i) <- t.(n - 1)", [1, 2, 3, 40, 50], 0),
    ("let t = [| q; q |] in t.(p land 1) <- 1; out.(i) <- t.(0)", [10, 1, 30, 0, 0], 0),
    (
        "let t = Array.create Int32 2 in if p > 0 then t.(0) <- q; let r = t.(0) in barrier (); out.(i) <- r",
        [10, 20, 30, 0, 0],
        0,
    ),
    ("let t = [| q; q |] in t.(p land 1) <- 1; t.(0) <- q; out.(i) <- t.(0)", B, 0),
    ("let t = Array.make 2 { x = q; y = q } in t.(n).x <- p; out.(i) <- t.(n).y + (0 * t.(0).x)", B, 0),
    (
        "let t = [| p; q |] and u = Array.make 2 0 in Array.blit_aligned t 0 u 0 2; out.(i) <- u.(1); out.(i) <- u.(0)",
        [1, 2, 3, 40, 50],
        0,
    ),
    # Pure helpers.
    ("out.(i) <- snd (p, q)", B, 0),
    ("out.(i) <- fst (swap (p, q))", B, 0),
    ("out.(i) <- pick (n > 0) q p", B, 0),
    ("out.(i) <- pick (n > 1) q p", A, 0),
    ("out.(i) <- size (if n > 0 then Line q else Line p)", B, 0),
    ("let r = share q p in barrier (); out.(i) <- r", [10, 10, 10, 0, 0], 0),
    ("let r = steps p 1 in barrier (); out.(i) <- r", [1, 2, 8, 0, 0], 0),
    ("out.(i) <- power p (n - 1); out.(i) <- power p (n + 1)", [1, 4, 9, 1, 1], 0),
    ("let r = shifted { x = q; y = p } 1 in out.(i) <- r.x; out.(i) <- r.y", [100, 50, 33, 41, 51], 0),
]

COPYING = [
    ("let t = [| 1; 2; 3; 4; 5; 6 |] in Array.blit_aligned t 4 out 0 4", [5, 6, 0, 0, -1]),
    ("let t = Array.make 6 9 in Array.blit_aligned b 0 t 4 4; Array.blit t 1 out 0 5", [9, 9, 9, 10, 20]),
    ("let t = [| 1; 2 |] in Array.blit_aligned t (-4) out 0 4", [0, 0, 0, 0, -1]),
    ("Array.blit a (Int64.of_int32 n lsl 32) out 0 2", [0, 0, -1, -1, -1]),
    ("Array.blit a 4294967296L out 0 2", [0, 0, -1, -1, -1]),
    ("Array.blit a 0 out (Int64.of_int32 n lsl 32) 2", [-1] * 5),
    ("Array.blit a (Int64.of_int32 (-n)) out 0 2", [0, 1, -1, -1, -1]),
    ("Array.blit a (Uint32.of_int32 (-n)) out 0 2", [0, 0, -1, -1, -1]),
    ("Array.blit a (Uint64.of_int32 (-n)) out (Uint64.of_int32 n) 2", [-1, 0, 0, -1, -1]),
    ("Array.blit_aligned a (Int64.of_int32 n lsl 32) out 2 2", [-1, -1, 0, 0, -1]),
]

KERNELS = {
    **{body: f"let i = global_idx_x in {body}" for body, *_ in ENDING},
    **{
        (body,): f"let i = global_idx_x in let p = a.(i) and q = b.(i) in barrier (); {body}"
        for body, *_ in COOPERATING
    },
    **{body: f"if global_idx_x = 0 then ({body}) [@@bounds all]" for body, _ in COPYING},
}
NAMES = {key: f"case_{number}" for number, key in enumerate(KERNELS)}


@cache
def module_on(executor):
    kernels = (f"let%kernel[@block 4] {NAMES[key]} {HEAD} = {text}" for key, text in KERNELS.items())
    return executor.load(PRELUDE + "\n".join(kernels))


def launch(executor, key, out, blocks):
    a, b, m, out, count = (np.array(items, np.int32) for items in (A[:3], B, range(10), out, [0]))
    getattr(module_on(executor), NAMES[key])(a, b, m, out, count, 1, grid=blocks)
    return out.tolist(), count.item()


@pytest.mark.parametrize(("body", "out", "count"), ENDING, ids=lambda value: str(value)[:90])
def test_an_independent_thread_ends_before_the_source_statement(executor, body, out, count):
    assert launch(executor, body, UNTOUCHED, blocks=2) == (out, count)


@pytest.mark.parametrize(("body", "out", "count"), COOPERATING)
def test_a_store_is_dropped_only_if_it_is_past_the_end_or_its_value_is_missing(executor, body, out, count):
    assert launch(executor, (body,), UNTOUCHED, blocks=2) == (out, count)


@pytest.mark.parametrize(("body", "out"), COPYING)
def test_bounds_all_copies_the_elements_that_fit_at_any_index(executor, body, out):
    assert launch(executor, body, [-1] * 5, blocks=1)[0] == out
