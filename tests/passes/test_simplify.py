import numpy as np
import pytest

from sarekc.interpreter.run import run_kernel
from sarekc.interpreter.settings import Settings
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.verify import verify
from sarekc.passes.simplify import simplify
from tests.passes.helpers import body_text, expected, kernel_of, run

PRELUDE = "let%kernel k (v : int32 vector) (n : int32) =\n  "


def simplified(body, bounds="none"):
    return simplify(kernel_of(PRELUDE + body, bounds))


def wrapping(body):
    """The operations on int32 that still need code for their edge cases."""
    exprs = walk.all_expressions(simplified(body).body)
    return [
        expr.op.value
        for expr in exprs
        if isinstance(expr, ir.Binary) and expr.type.is_signed and not expr.plain and expr.op.value != "land"
    ]


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("v.(0) <- thread_idx_x * 4 + 1", []),
        ("v.(0) <- global_idx_x + 1", ["+"]),
        ("let i = global_idx_x in if i < n then v.(0) <- i + 1", []),
        ("let i = global_idx_x in let ok = i < n in v.(0) <- (if ok then i + 1 else i + 2)", ["+"]),
        ("v.(0) <- global_idx_x / 3 + Vector.length v mod 5", []),
        ("v.(0) <- n / 3", ["/"]),
        ("if n >= 0 then v.(0) <- n / 3 else v.(0) <- n mod 3", ["mod"]),
        ("v.(0) <- (n land 255) * (n land 255)", []),
        ("v.(0) <- clamp n 0 9 * 100 + min (max n 0) 5", []),
        ("for k = 0 to 31 do v.(k) <- n lsl k done", []),
        ("for k = 0 to 32 do v.(k) <- n lsl k done", ["lsl"]),
        ("let s = mut block_dim_x in while s > 1 do v.(0) <- s * 2; s := s / 2 done", []),
        ("let e = mut thread_idx_x in while e < n do v.(e) <- v.(e / 3); e := e + 64 done", []),
        ("let x = mut 0 in for _k = 0 to n do x := x + 1; v.(0) <- x / 2 done", ["+", "/"]),
        ("let x = mut 0 in if n > 0 then x := n; v.(0) <- x - 1; v.(1) <- x + 1", ["+"]),
        ("let x = mut n in let ok = x < 9 in x := v.(0); if ok then v.(0) <- x + 1", ["+"]),
        ("let x = mut n in if x < 9 then while v.(1) > 0 do v.(0) <- x + 1; x := v.(2) done", ["+"]),
        ('let x = mut 0 in [%native { cuda = "${x} = f();"; default = () }]; v.(0) <- x + 1', ["+"]),
    ],
)
def test_ranges_prove_operations_plain(body, left):
    assert wrapping(body) == left


def test_a_loop_is_plain_unless_it_may_reach_the_last_integer():
    kernel = simplified("for i = 0 to n - 1 do v.(i) <- 0 done; for i = 0 to n do v.(i) <- 0 done")
    assert [loop.plain for loop in kernel.body] == [True, False]


def test_dead_code_goes_and_effects_stay():
    kernel = simplified("""let%shared (s : int32) = 4 in
      let _unread = v.(1) and xs = Array.make 2 0 and count = mut 0 in
      for k = 0 to 3 do count := count + 1; s.(k) <- 1; xs.(0) <- warp_shuffle k 0 done;
      let _old = Atomic.add v 0 1 in
      if n > 0 then count := 0 else v.(2) <- 1""")
    assert body_text(kernel) == expected("""
        Atomic(add, v, 0, [1])
        if (n <= 0)
          v[2] <- 1
    """)


def test_edge_guards_with_only_definitions_between_them_become_one():
    text = """
        let%kernel k (a : int32 vector) (b : int32 vector) (c : int32 vector) =
          let i = global_idx_x in
          let x = a.(i) in
          b.(i) <- x;
          c.(i) <- x
    """
    assert body_text(simplify(kernel_of(text))) == expected("""
        let i: int32 = global_idx_x
        if ((i >= Length(a)) || (i >= Length(b)))
          return
        let x: int32 = a[i]
        b[i] <- x
        if (i >= Length(c))
          return
        c[i] <- x
    """)


def test_a_loop_that_starts_by_testing_gets_a_condition():
    kernel = simplified(
        "let rec f i = if v.(i) = 0 then i else (v.(i) <- 0; if i > n then -1 else f (i + 1)) in ignore (f 0)"
    )
    assert body_text(kernel) == expected("""
        let i: int32 = 0
        while (v[i] <> 0)
          v[i] <- 0
          if (i > n)
            break
          else
            i := (i + 1)
    """)


def test_there_is_nothing_to_do_a_second_time():
    kernel = simplified("for k = 0 to n - 1 do ignore (Atomic.add v k (max k 1)) done", "edge")
    assert simplify(kernel) is kernel


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("v.(1) <- v.(0) + (v.(0) <- 9; v.(0))", [9, 10, 3]),
        ("v.(1) <- v.(0) + Atomic.add v 0 5 + v.(0)", [6, 8, 3]),
        ("let x = mut 1 in v.(0) <- x + (x := 10; x) + (x := 100; x)", [111, 2, 3]),
        ("let x = mut n in v.(0) <- x * (for _k = 1 to 2 do x := x + 1 done; x)", [24, 2, 3]),
        ("let x = mut n in for _k = 1 to x do x := x - 1; v.(0) <- v.(0) + 1 done", [5, 2, 3]),
        ("let rec g a b k = if k = 0 then a else g b (a + b) (k - 1) in v.(0) <- g 0 1 (n + 6)", [55, 2, 3]),
        ("let rec g a b k = if k = 0 then a - b else g b a (k - 1) in v.(0) <- g 7 1 (n + 1)", [-6, 2, 3]),
        ("let rec f i = if i > 2 then 0 else if v.(i) = 2 then 7 else f (i + 1) in v.(0) <- f 0", [7, 2, 3]),
        ("let p = mut (1, n) in p := (snd p, fst p); v.(0) <- fst p; v.(1) <- snd p", [4, 1, 3]),
        ("v.(0) <- (match n with 1 -> 5 | 2 -> 6 | 3 -> 7 | 4 -> 8 | _ -> 9)", [8, 2, 3]),
    ],
)
def test_values_are_the_same_afterwards(body, result):
    kernel = kernel_of(PRELUDE + body)
    assert run(kernel, [1, 2, 3], 4, threads=1) == run(simplify(kernel), [1, 2, 3], 4, threads=1) == [result]


def test_the_result_of_a_library_function_takes_the_users_name():
    kernel = simplified("let total = Array.fold_left ( + ) 0 v in v.(0) <- total; v.(1) <- total")
    assert [each.var.name for each in walk.statements(kernel.body) if isinstance(each, ir.Let)] == ["total"]
    assert run(kernel, [1, 2, 3], 0, threads=1) == [[6, 6, 3]]


def test_a_variable_is_not_merged_with_a_copy_that_outlives_its_next_round():
    body = "let x = mut n in for k = 0 to 2 do v.(k) <- Array.fold_left ( + ) x [| 1; k |] done"
    assert run(simplified(body), [0, 0, 0], 10, threads=1) == [[11, 12, 13]]


def test_a_result_is_not_built_in_a_variable_that_its_branches_still_read():
    body = """let x = mut n in
      x := (let rec go i = if i > x then i else if i = 7 then x else go (i + 2) in go 1); v.(0) <- x"""
    assert [run(simplified(body), [0], n, threads=1) for n in (4, 20)] == [[[5]], [[20]]]


def test_a_variable_does_not_stand_in_for_one_that_was_made_before_it():
    kernel = simplified(
        """let use r = let x = mut 0 in x := r; while x < 10 do x := x + 3 done; v.(1) <- x in
        use (if n > 0 then (v.(0) <- 1; 5) else 3)"""
    )
    verify(ir.Program((kernel,)), "simplify")
    assert [run(kernel, [0, 0], n, threads=1) for n in (0, 1)] == [[[0, 12]], [[1, 11]]]


def test_a_result_that_has_taken_over_one_variable_is_declared_once():
    kernel = simplified(
        """v.(1) <- (if n > 0 then 5
                     else Array.fold_left (fun (_total : int32) _ -> 7) (Atomic.exchange v 0 3) [| 0; 0 |])"""
    )
    verify(ir.Program((kernel,)), "simplify")
    assert [run(kernel, [1, 1], n, threads=1) for n in (0, 1)] == [[[3, 7]], [[1, 5]]]


@pytest.mark.parametrize(("op", "selects", "results"), [("+", 0, [8, 8]), ("*", 0, [15, 15]), ("-", 2, [2, -2])])
def test_the_order_of_operands_is_chosen_only_where_it_matters(op, selects, results):
    kernel = simplified(
        f"let a = v.(0) and b = v.(1) and c = n > 0 in v.(0) <- (if c then a else b) {op} (if c then b else a)"
    )
    assert len(kernel.inventory.of(ir.Select)) == selects
    assert [run(kernel, [3, 5], n, threads=1)[0][0] for n in (0, 1)] == results


def test_a_float_reduction_keeps_the_choice_that_stops_its_lanes_from_fusing_differently():
    kernel = simplified("v.(0) <- int_of_float (Warp.reduce ( +. ) (float v.(thread_idx_x) *. 0.1))")
    assert sum(each.type.is_float for each in kernel.inventory.of(ir.Select)) == 2


def test_a_variable_is_not_merged_with_one_that_read_it_under_an_earlier_name():
    body = "let x = mut v.(0) and s = mut v.(1) in s := s + x; let t = mut s in t := t * 2; x := t; v.(2) <- x"
    assert run(simplified(body), [1, 10, 0], 0, threads=1) == [[1, 10, 22]]


def test_what_a_tile_is_mapped_to_is_read_after_the_body():
    kernel = kernel_of(
        """let%kernel k (out : float32 vector) =
          let tile = Mma.zero () in
          Mma.store out 0 16 (Mma.map (fun x -> (fun y -> let z = mut y in z := z +. 1.0; z +. y) (x +. 1.0)) tile)"""
    )
    out = np.zeros(256, np.float32)
    run_kernel(simplify(kernel), [out], (1, 1, 1), (32, 1, 1), Settings())
    assert set(out.tolist()) == {3.0}
