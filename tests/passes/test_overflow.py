import pytest

from sarekc.interpreter.fault import Fault
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from tests.passes.helpers import kernel_of, run

PRELUDE = "let double (x : int32) = x lsl 1\nlet%kernel k (v : int32 vector) (a : int32) (b : int32) =\n  "


def plain(body, bounds="none"):
    exprs = walk.all_expressions(kernel_of(PRELUDE + body, bounds).body)
    return sorted(expr.span.text.strip("()") for expr in exprs if isinstance(expr, ir.Binary | ir.Unary) and expr.plain)


@pytest.mark.parametrize(
    ("body", "marked"),
    [
        ("v.(a + b * 2) <- a - b", ["a + b * 2", "b * 2"]),
        ("v.(0) <- v.(-a)", ["-a"]),
        ("for i = a + 1 to b - 1 do v.(i) <- i done", ["a + 1", "b - 1"]),
        ("let i = mut a in while i < b do v.(i) <- 0; i := i + b done", ["i + b"]),
        ("let j = a * b in if j + 1 < b then v.(j) <- v.(j / 2)", ["a * b"]),
        ("ignore (Atomic.add v (a + 1) (b + 1))", ["a + 1"]),
        ("Array.blit_aligned v (a * 4) v (b * 4) 4", ["a * 4", "b * 4"]),
        (
            "v.(0) <- thread_idx_x + block_idx_x * block_dim_x",
            ["block_idx_x * block_dim_x", "thread_idx_x + block_idx_x * block_dim_x"],
        ),
        ("let x = mut (a * b) in if x > 0 then (x := a + 1; v.(x) <- 0)", ["a + 1"]),
        ("let j = a * b in v.(j) <- j", []),
        ("let j = a * b in v.(j) <- j / 2 + 1", []),
        ("let j = a * b in v.(j) <- double j", []),
        ("let j = a * b in v.(j) <- v.(j land 7)", []),
        ("let j = mut 0 in for _i = 0 to b do v.(0) <- j; j := a * b; v.(j) <- 0 done", []),
        ("let j = a * b in let p = mut (0, 0) in p := (j, 0); v.(j) <- fst p", []),
        ("v.(a * b mod 7) <- v.((a + b) land 7)", []),
        ("if a + 1 > a then v.(0) <- 1", []),
        ("v.(Uint32.of_int32 a + 1u) <- 0", []),
    ],
)
def test_only_index_arithmetic_is_plain(body, marked):
    assert plain(body) == marked


def test_overflow_in_an_index_is_a_fault_except_under_bounds_all():
    text = PRELUDE + "v.(a * b) <- 1"
    with pytest.raises(Fault, match="overflow"):
        run(kernel_of(text), [0], 65536, 65536)
    assert run(kernel_of(text, "all"), [0], 65536, 65536) == [[1]]


def test_an_index_that_is_also_stored_wraps():
    assert run(kernel_of(PRELUDE + "let j = a * b in v.(j) <- j + 5"), [0], 65536, 65536) == [[5]]
