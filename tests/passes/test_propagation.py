"""Each rule of the simplifier, with the case that it must leave alone. Both are also run against the original."""

import numpy as np
import pytest

from sarekc import driver
from sarekc.passes.simplify import simplify
from tests.passes.helpers import analyse, body_text, expected, kernel_of, run

PRELUDE = """let square x = x * x + 1
let%kernel k (v : int32 vector) (n : int32) (m : int32) =
  """
ARGUMENTS = [(0, 0), (1, 2), (-9, 3), (40, -1), (7, 7), (-(2**31), 2**31 - 1)]

CASES = {
    "a loop of one trip": ("for i = 2 to 2 do v.(i) <- i * n done", "v[2] <- (2 *! n)"),
    "a loop of no trip": ("for i = 0 to (n land 3) - 4 do v.(0) <- 1 done; v.(1) <- 2", "v[1] <- 2"),
    "zeros": ("v.(0) <- (n land 0) + (m * 0) + (n - n) + (m lxor m)", "v[0] <- 0"),
    "a mask that changes nothing": ("v.(0) <- (n land 7) land 15", "v[0] <- (n land 7)"),
    "a mask with a gap": ("v.(0) <- (n land 7) land 13", "v[0] <- ((n land 7) land 13)"),
    "an exact quotient": (
        "for i = 0 to 3 do let k = i * 4 in v.(k / 4) <- k mod 4 done",
        "for i: int32 = 0 to 3\n  v[i] <- 0",
    ),
    "a product that may wrap": ("v.(0) <- (n * 4) / 4", "v[0] <- ((n *! 4) /! 4)"),
    "a division that may be negative": ("v.(0) <- n / 8", "v[0] <- (n /! 8)"),
    "a division that is not": ("v.(0) <- (n land 255) / 8", "v[0] <- ((n land 255) asr 3)"),
    "a decided choice": ("v.(0) <- max (n land 7) (-1) + min (m land 7) 9", "v[0] <- ((n land 7) + (m land 7))"),
    "a clamp that is half decided": ("v.(0) <- clamp (n land 7) 0 m", "v[0] <- min((n land 7), m)"),
    "a decided guard": ("if n land 7 < 8 then v.(0) <- 1 else v.(0) <- 2", "v[0] <- 1"),
    "a cast there and back": ("v.(0) <- Int32.of_int64 (Int64.of_int32 n)", "v[0] <- n"),
    "a nested condition": ("if n < m then if n < m then v.(0) <- 1 else v.(0) <- 2", "if (n < m)\n  v[0] <- 1"),
    "its opposite": (
        "if n < m then v.(0) <- 1 else if n >= m then v.(1) <- 2",
        "if (n < m)\n  v[0] <- 1\nelse\n  v[1] <- 2",
    ),
    "a term twice": ("if n < m && v.(1) > 0 && n < m then v.(0) <- 1", "if ((n < m) && (v[1] > 0))\n  v[0] <- 1"),
    "a condition twice in a row": (
        "if n < m then v.(0) <- 1; if n < m then v.(1) <- 2",
        "if (n < m)\n  v[0] <- 1\n  v[1] <- 2",
    ),
    "a condition on memory that changes": (
        "if v.(0) > 0 then v.(0) <- 0; if v.(0) > 0 then v.(1) <- 2",
        "if (v[0] > 0)\n  v[0] <- 0\nif (v[0] > 0)\n  v[1] <- 2",
    ),
    "a condition on a variable that changes": (
        "let x = mut n in if x > m then x := x / 2; if x > m then v.(1) <- x",
        "let x: int32 = n\nif (x > m)\n  x := (x /! 2)\nif (x > m)\n  v[1] <- x",
    ),
    "a chain of copies": (
        "let a = v.(0) in let b = a in let c = b in v.(1) <- c * c",
        "let a: int32 = v[0]\nv[1] <- (a *! a)",
    ),
    "a copy of a variable that changes": (
        "let x = mut n in let y = x in x := x + 1; v.(0) <- x * y",
        "let x: int32 = n\nlet y: int32 = x\nx := (x +! 1)\nv[0] <- (x *! y)",
    ),
    "a value that has a name": (
        "let a = n lxor m in v.(0) <- a; v.(1) <- (n lxor m) lor 1",
        "let a: int32 = (n lxor m)\nv[0] <- a\nv[1] <- (a lor 1)",
    ),
    "a repeated call": (
        "v.(0) <- square n; v.(1) <- square n",
        "let square_result: int32 = square(n)\nv[0] <- square_result\nv[1] <- square_result",
    ),
    "a division that is first made under a condition": (
        "v.(0) <- (if m > 0 then n / m else 0); if m > 0 then v.(1) <- n / m",
        "v[0] <- Select((m > 0), (n /! m), 0)\nif (m > 0)\n  v[1] <- (n /! m)",
    ),
    "a value from the round before": (
        "let x = mut n in let a = x lxor m in for i = 0 to 2 do v.(i) <- (x lxor m) lor a; x := x + 1 done",
        """
        let x: int32 = n
        let a: int32 = (x lxor m)
        for i: int32 = 0 to 2
          v[i] <- ((x lxor m) lor a)
          x := (x +! 1)""",
    ),
}


@pytest.mark.parametrize(("body", "result"), CASES.values(), ids=CASES)
def test_a_rule(body, result):
    kernel = kernel_of(PRELUDE + body, "none")
    simple = simplify(kernel)
    assert body_text(simple) == expected(result)
    for n, m in ARGUMENTS:
        assert run(simple, [1] * 8, n, m, threads=1) == run(kernel, [1] * 8, n, m, threads=1)


def test_floats_keep_their_special_values(executor):
    program = executor.load("""
        let%kernel k (x : float32 vector) (out : float32 vector) =
          let a = x.(0) and b = x.(1) in
          for i = 0 to 0 do
            let zero = float i in
            out.(0) <- (if a = a then 1.0 else 2.0);
            out.(1) <- (if b > 0.0 then -. zero else zero);
            out.(2) <- b /. zero
          done
        [@@block 1] [@@grid 1]""")
    out = np.zeros(3, np.float32)
    program.k(np.array([np.nan, 1], np.float32), out)
    assert out.tobytes() == np.array([2.0, -0.0, np.inf], np.float32).tobytes()


def test_a_divisor_that_folds_to_zero_still_builds(executor):
    program = executor.load("""
        let%kernel k (v : uint32 vector) =
          for i = 0 to 0 do v.(0) <- (if v.(1) > 5 then v.(1) / Uint32.of_int32 i else 9) done
        [@@block 1] [@@grid 1]""")
    v = np.array([0, 1], np.uint32)
    program.k(v)
    assert v.tolist() == [9, 1]


def test_a_long_library_call_is_named_once():
    text = """
        let total x = Block.reduce ( + ) x
        let%kernel k (v : int32 vector) = v.(0) <- total v.(1) + total v.(2) + Warp.broadcast 1 0 + max 1 v.(3)
        [@@block 64]"""
    (file,) = driver.generate(analyse(text), "cuda")
    comments = [line.strip() for line in file.text.splitlines()[1:] if "//" in line]
    assert comments == ["// Block.reduce", "// Block.reduce", "// Warp.broadcast"]
