"""`return_unit ()`. Random kernels are judged by Python's own `return`; `SAREKC_RANDOM_RETURNS` sets their number."""

import contextlib
import os
import random

import numpy as np
import pytest

import sarekc
from sarekc.diagnostics.diagnostic import CompileError
from tests.lower.lowering import analysed
from tests.support.fast_entries import device_for_fast_entries, widening_eagerly

LENGTH = 70


class Ended(Exception):
    pass


def end():
    raise Ended


def random_block(rng, depth):
    """Statements in Sarek, and a function that does the same to one element, given its `i`, `x` and `k`."""
    parts = [random_statement(rng, depth) for _ in range(rng.randint(1, 3))]
    return f"begin {'; '.join(text for text, _ in parts)} end", lambda *state: [run(*state) for _, run in parts]


def random_condition(rng):
    n, m = rng.randint(0, LENGTH), rng.randint(2, 5)
    return rng.choice(
        [
            (f"i >= {n}", lambda v, i, x, k: i >= n),
            (f"(x + k) mod {m} = 0", lambda v, i, x, k: (x + k) % m == 0),
            (f"v.(i) mod {m} = 1", lambda v, i, x, k: v[i] % m == 1),
            (f"k = {m - 1}", lambda v, i, x, k: k == m - 1),
        ]
    )


def random_statement(rng, depth):
    kind = rng.choice(["store", "store", "exit", *(["if", "if", "for", "while", "operand"] if depth else [])])
    (condition, holds), n = random_condition(rng), rng.randint(1, 9)
    if kind == "store":
        return f"v.(i) <- ((3 * v.(i)) + k + {n}) mod 1009", lambda v, i, x, k: v.put(i, (3 * v[i] + k + n) % 1009)
    if kind == "exit":
        form = rng.choice(["(if %s then return_unit ())", "stop_if (%s)"])
        return form % condition, lambda *state: holds(*state) and end()
    body, run = random_block(rng, depth - 1)
    if kind == "if":
        other, run_other = rng.choice([random_block(rng, depth - 1), ("return_unit ()", lambda *_: end())])
        tail, finish = rng.choice([("()", lambda: None), ("return_unit ()", end)])
        text = f"(if {condition} then {other} else begin {body}; {tail} end)"
        return text, lambda *state: run_other(*state) if holds(*state) else (run(*state), finish())
    if kind == "operand":
        return f"v.(i) <- ({body}; {n}) + (stop_if ({condition}); x)", lambda v, i, x, k: (
            run(v, i, x, k),
            holds(v, i, x, k) and end(),
            v.put(i, n + x),
        )
    if kind == "while":
        text = f"(let rec go k = if k < x mod 4 then begin {body}; go (k + 1) end in go 0)"
        return text, lambda v, i, x, k: [run(v, i, x, step) for step in range(x % 4)]
    bounds, steps = rng.choice(
        [
            ("0 to 2", lambda x: range(3)),
            ("1 to x mod 4", lambda x: range(1, x % 4 + 1)),
            ("x mod 5 downto 2", lambda x: range(x % 5, 1, -1)),
        ]
    )
    return f"for k = {bounds} do {body} done", lambda v, i, x, k: [run(v, i, x, step) for step in steps(x)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAREKC_RANDOM_RETURNS", "1"))))
def test_it_ends_only_its_own_thread_and_member(executor, seed):
    rng = random.Random(seed)
    blocks = [random_block(rng, depth) for depth in (2, 1, 2)]
    text = "let stop_if c = if c then return_unit ()\n"
    for number, (body, _) in enumerate(blocks):
        text += f"""let%kernel k{number} (xs : int32 vector) (v : int32 vector) =
          let i = global_idx_x in let x = xs.(i) and k = 0 in {body}; v.(i) <- v.(i) + 1 [@@block 32]\n"""
    text += "let%pipeline all (xs : int32 vector) (v : int32 vector) = k0 xs v; k1 xs v; k2 xs v"
    xs = np.array([rng.randrange(100) for _ in range(LENGTH)], np.int32)
    expected = np.arange(LENGTH, dtype=np.int32)
    for _, run in blocks:
        for i, x in enumerate(xs.tolist()):
            with contextlib.suppress(Ended):
                run(expected, i, x, 0)
                expected[i] += 1
    assert len(analysed(text).simplified.pipelines[0].launches) == 1
    for options in ({"fuse": False, "optimise": seed % 2 == 1}, {"optimise": seed % 2 == 0}):
        v = np.arange(LENGTH, dtype=np.int32)
        with widening_eagerly():
            sarekc.load_source(text, device=device_for_fast_entries(executor), **options).all(xs, v)
        assert v.tolist() == expected.tolist(), text


def test_a_search_stops_at_once_also_when_fused(executor):
    v, found = np.array([3, 1, 4, 1, 5], np.int32), np.zeros(4, np.int32)
    executor.load(
        """let%kernel find (v : int32 vector) (found : int32 vector) =
          for k = 0 to max_int do
            if v.(k) > global_idx_x + 1 then begin found.(global_idx_x) <- k; return_unit () end
          done
        [@@cover Vector.length found]
        let%kernel next (found : int32 vector) = found.(global_idx_x) <- found.(global_idx_x) + 10
        let%pipeline p (v : int32 vector) (found : int32 vector) = find v found; next found"""
    ).p(v, found)
    assert found.tolist() == [10, 10, 12, 14]


def test_in_the_functions_of_device(executor):
    v = np.zeros(600, np.int32)
    executor.load(
        """let skip_every n i = if i mod n = 0 then return_unit ()
        let%pipeline p (v : int32 vector) =
          Device.iter (Vector.length v) (fun i -> skip_every 2 i; v.(i) <- 1);
          Device.iter (Vector.length v) (fun i -> skip_every 3 i; v.(i) <- v.(i) + 2);
          Device.launch 1 8 (fun () -> skip_every 4 thread_idx_x; v.(thread_idx_x) <- v.(thread_idx_x) + 4)""",
        optimise=True,
    ).p(v)
    assert v.tolist() == [(i % 2) + 2 * (i % 3 > 0) + 4 * (i < 8 and i % 4 > 0) for i in range(600)]


@pytest.mark.parametrize(
    "value",
    [
        "tick () + (stop (); if b.(j) > 0 then a.(i) else 0)",
        "(stop (); 1) + (if b.(j) > 0 then a.(i) else 0)",
        "tick () + (stop (); 1) + (if b.(j) > 0 then a.(i) else 0)",
        "tick () + (stop (); 1) + (Vector.sub a 0 b.(j)).(i)",
    ],
)
def test_no_guard_runs_what_it_protects(value):
    """The interpreter would fault on `b.(j)`."""
    out = np.zeros(4, np.int32)
    sarekc.load_source(
        f"""let%kernel k (a : int32 vector) (b : int32 vector) (out : int32 vector) (ran : int32 vector) =
          let i = global_idx_x in
          let j = 2 * i in
          let stop () = if j >= Vector.length b then return_unit () and tick () = 0 * Atomic.add ran 0 1 in
          out.(i) <- {value}""",
        device="interp",
    ).k(np.full(4, 9, np.int32), np.full(3, 4, np.int32), out, np.zeros(1, np.int32))
    assert (out >= 9).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("let%kernel k () = return_unit (); barrier ()", "early-return"),
        ("let%kernel k () = ignore (warp_vote_any true); if lane_id = 0 then return_unit ()", "early-return"),
        ("let%kernel k () = Tile.iteri (fun _ _ _ -> return_unit ()) (Tile.make 1 1 0) [@@grid 1]", "tile-function"),
        ("let%kernel k () = return_unit (); ignore (Tile.reduce max (Tile.make 1 1 0)) [@@grid 1]", "early-return"),
        ("let%kernel k () = ignore (Mma.map (fun x -> return_unit (); x) (Mma.zero ()))", "early-return"),
        ("let%pipeline p () = Device.launch 1 32 (fun () -> barrier (); return_unit ())", "early-return"),
        ("let%pipeline p (n : int32) = if n > 0 then return_unit ()", "not-on-host"),
        ("let%kernel k () = () [@@grid (return_unit (); 1)]", "not-on-host"),
        ("let () = return_unit ()", "not-constant"),
    ],
)
def test_refusals(text, code):
    with pytest.raises(CompileError) as failure:
        analysed(text)
    assert [(each.code, each.span.text) for each in failure.value.diagnostics] == [(code, "return_unit ()")]
