"""What lowering leaves for run time. The values of such programs are tested in tests/cases."""

import numpy as np
import pytest

import sarekc
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from tests.lower.lowering import analysed


def body_of(helpers, expression):
    text = f"{helpers}\nlet%kernel k (v : int32 vector) (f : float32 vector) (x : int32) = v.(0) <- {expression}"
    return analysed(text).program.kernels[0].body


def functions_of(body):
    return [(function.name, str(function.result)) for function in walk.called_functions([body])]


def test_a_pure_helper_is_one_function_for_each_type():
    body = body_of("let square a = a * a", "square x + square (x + 1) + int_of_float (square f.(0))")
    assert functions_of(body) == [("square", "int32"), ("square", "float32")]


@pytest.mark.parametrize(
    ("helper", "call"),
    [
        ("let h a = a.(0)", "h v"),
        ("let h g = g 1", "h (( + ) x)"),
        ("let h a = a + thread_idx_x", "h x"),
        ("let h r = incr r; !r", "h (ref x)"),
        ("let h a = assert (a > 0); a", "h x"),
    ],
)
def test_any_other_helper_is_inlined(helper, call):
    assert functions_of(body_of(helper, call)) == []


def test_a_call_on_constants_is_its_result():
    [store] = body_of("let rec fib n = if n < 2 then n else fib (n - 1) + fib (n - 2)", "fib 10")
    assert store.value.value == 55


def test_a_tail_call_is_one_loop():
    [gcd] = walk.called_functions([body_of("let rec gcd a b = if b = 0 then a else gcd b (a mod b)", "gcd x 12")])
    assert [type(statement) for statement in gcd.body if walk.blocks(statement)] == [ir.While]


def test_functions_as_values_cost_nothing():
    [store] = body_of("let twice g a = g (g a)", "twice (fun a -> a) x")
    assert isinstance(store.value, ir.Read)


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ('let rec f n : int32 = pragma ["sarek.inline 2"] (if n = 0 then 1 else n * f (n - 1)) in f x', "recursion"),
        ("let a = [| 1 |] in if x > 0 then a.(1) else 0", "out-of-range"),
        ("let a = Array.make 8 1 in Array.blit a 0 a 1 x; 0", "overlap"),
        ("Array.blit [| 1 |] 0 v 0 (-x); 0", "out-of-range"),
        ("ignore v.(x); 0", "out-of-range"),
        ("fst (0, 1 / (x - 3))", "division-by-zero"),
        ("if v.(x) > 0 && false then 1 else 0", "out-of-range"),
    ],
)
def test_a_fault_is_not_lost(expression, code):
    program = sarekc.load_source(f"let%kernel k (v : int32 vector) (x : int32) = v.(0) <- ({expression})")
    with pytest.raises(sarekc.Fault) as fault:
        program.k(np.zeros(1, np.int32), 3, grid=1, block=1)
    assert fault.value.diagnostic.code == code


def test_a_grid_sees_each_state_of_an_array():
    grid = "let a = [| 1 |] in let get () = a.(0) in let before = get () in a.(0) <- 4; before + get ()"
    [kernel] = analysed(f"let%kernel k (v : int32 vector) = v.(0) <- 1 [@@grid ({grid})]").program.kernels
    assert kernel.grid[0].value == 5


def test_a_top_level_assertion_sees_the_defines():
    text = "let tile = 16\nlet () = assert (tile mod 4 = 0)\nlet%kernel k (v : int32 vector) = v.(0) <- tile"
    assert len(analysed(text, defines={"tile": "8"}).program.kernels) == 1
    with pytest.raises(sarekc.CompileError, match="assertion failed"):
        analysed(text, defines={"tile": "6"})
