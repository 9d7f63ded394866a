"""OCaml is the oracle for what a sparsely bracketed expression evaluates to.

Both read the same text. In OCaml the operators are redefined on Int32, which leaves their precedence alone.
"""

import random
import re
import subprocess

import numpy as np
import pytest

from tests.support.tools import require

COUNT = 150
OPERANDS = [(7, -3, 2), (-2147483648, 5, -1), (100, 33, -64)]
FORMS = {
    "I": (
        *(f"I {operator} I" for operator in ("+", "-", "*", "land", "lor", "lxor", "lsl", "lsr", "asr") * 2),
        *(
            "I / D",
            "I mod D",
            "- I",
            "(I)",
            "abs S",
            "lnot S",
            "min S S",
            "(if B then I else I)",
            "I + (let a = I in I)",
        ),
        *("(I - if B then I else I)", "(I * match B with true -> I | false -> I)", "(I |> fun b -> I)", "(abs @@ I)"),
    ),
    "B": (
        *(f"I {operator} I" for operator in ("<", "<=", "=", "<>", ">")),
        "B && B",
        "B || B",
        "not (B)",
        "I < I = (B)",
    ),
}
LEAVES = {"I": ("a", "b", "c", "1l", "3l", "-5l", "12l"), "B": ("a < b", "true", "c <> 2l"), "S": ("a", "b", "7l")}
PRELUDE = """
let ( + ) = Int32.add and ( - ) = Int32.sub and ( * ) = Int32.mul and ( ~- ) = Int32.neg
let ( / ) = Int32.div and ( mod ) = Int32.rem and abs = Int32.abs and lnot = Int32.lognot
let ( land ) = Int32.logand and ( lor ) = Int32.logor and ( lxor ) = Int32.logxor
let by shift x n = shift x (Int32.to_int (n land 31l))
let ( lsl ) = by Int32.shift_left and ( lsr ) = by Int32.shift_right_logical and ( asr ) = by Int32.shift_right
let show f = try Printf.printf "%ld " (f ()) with Division_by_zero -> print_string "none "
"""


def expression(rng, symbol, depth):
    if symbol == "D":
        return rng.choice(("b", "c", "3l", "-2l"))
    if depth == 0:
        return rng.choice(LEAVES[symbol])
    form = "(I)" if symbol == "S" else rng.choice(FORMS[symbol])
    return re.sub(r"\b[IBSD]\b", lambda hole: expression(rng, hole[0], rng.randrange(depth // 2, depth)), form)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """Each expression that never divides by zero, with its value for each set of operands."""
    require("ocaml")
    rng = random.Random(1)
    texts = [
        expression(rng, "I", 4) if at % 3 else f"if {expression(rng, 'B', 4)} then 1l else 0l" for at in range(COUNT)
    ]
    operands = "; ".join("({}l, {}l, {}l)".format(*three) for three in OPERANDS)
    lines = (
        f"let () = List.iter (fun (a, b, c) -> show (fun () -> {text})) [{operands}]; print_newline ()"
        for text in texts
    )
    script = tmp_path_factory.mktemp("ocaml") / "oracle.ml"
    script.write_text(PRELUDE + "\n".join(lines))
    answers = subprocess.run(["ocaml", "-w", "-a", script], capture_output=True, text=True, check=True).stdout
    pairs = zip(texts, answers.splitlines(), strict=True)
    return [(text, [int(word) for word in line.split()]) for text, line in pairs if "none" not in line]


def test_values_are_ocamls(executor, judged):
    assert len(judged) > COUNT * 0.8
    stores = (f"out.({len(OPERANDS) * at} + i) <- ({text})" for at, (text, _) in enumerate(judged))
    program = executor.load(
        "let%kernel k (given : int32 vector) (out : int32 vector) =\n"
        "let i = thread_idx_x in let a = given.(3 * i) and b = given.(3 * i + 1) and c = given.(3 * i + 2) in\n"
        + ";\n".join(stores)
    )
    out = np.zeros((len(judged), len(OPERANDS)), np.int32)
    program.k(np.array(OPERANDS, np.int32).ravel(), out.ravel(), grid=1, block=len(OPERANDS))
    assert [(text, row) for (text, _), row in zip(judged, out.tolist(), strict=True)] == judged
