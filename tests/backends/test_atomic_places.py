"""`Atomic.add_to` and its relatives, on elements and on their fields."""

import operator

import numpy as np
import pytest

import sarekc
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.interpreter.fault import Fault
from tests.lower.lowering import analysed
from tests.support.capabilities import skip_without

ON_NUMBERS = {"add": operator.add, "sub": operator.sub, "min": min, "max": max}
ON_INTEGERS = {"logand": operator.and_, "logor": operator.or_, "logxor": operator.xor}
THREADS = 24
START = 0b101101


def record_of(type_, names):
    inner = np.dtype([(name, type_) for name in names], align=True)
    return np.dtype([("mark", "u1"), ("inner", inner), ("plain", "f4")], align=True)


@pytest.mark.parametrize("types", [("int32", "uint32", "float32"), ("int64", "uint64", "float64")], ids=["32", "64"])
def test_every_update_of_a_nested_field(executor, types):
    """Two records, in a vector and in a shared array, each take half of the threads' updates."""
    if "int64" in types:
        skip_without(executor.target, "64-bit atomics")
    text, arguments, expected = "", [], []
    for type_ in types:
        updates = ON_NUMBERS | ({} if "float" in type_ else ON_INTEGERS)
        lines = [f"ignore (Atomic.{name}_to v.(t mod 2).inner.{name} x)" for name in updates]
        lines.append("old.(t) <- Atomic.exchange_to v.(t mod 2).inner.last x")
        text += f"""
            type {type_}_fields = {{ {"; ".join(f"{name} : {type_}" for name in (*updates, "last"))} }}
            type {type_}_item = {{ mark : uint8; nothing : unit; inner : {type_}_fields; plain : float32 }}
            let update_{type_} (v : {type_}_item vector) old t =
              let x = {type_.capitalize()}.cast (37 + (t * 8)) in
              {"; ".join(lines)};
              if t < 2 then v.(t).plain <- v.(t).plain +. 1.0"""
        items = np.zeros(4, record_of(type_, (*updates, "last")))
        items["mark"], items["inner"], items["plain"] = 7, START, 0.5
        wanted = items.copy()
        for name, model in updates.items():
            with np.errstate(over="ignore"):
                for cell, thread in ((2 * half + t % 2, t) for half in range(2) for t in range(THREADS)):
                    column = wanted["inner"][name]
                    column[cell] = model(column[cell], column.dtype.type(37 + 8 * thread))
        wanted["plain"] = 1.5
        arguments += [items, np.zeros(2 * THREADS, type_)]
        expected.append(wanted)
    parameters = " ".join(f"(v_{t} : {t}_item vector) (old_{t} : {t} vector)" for t in types)
    body = "".join(
        f"""let%shared (s : {t}_item) = 2 in
            if t < 2 then s.(t) <- v_{t}.(2 + t);
            barrier ();
            update_{t} v_{t} old_{t} t;
            update_{t} (Vector.sub s 0 2) (Vector.sub old_{t} {THREADS} {THREADS}) t;
            barrier ();
            if t < 2 then v_{t}.(2 + t) <- s.(t);"""
        for t in types
    )
    text += f"\nlet%kernel k {parameters} = let t = thread_idx_x in {body} () [@@block {THREADS}] [@@grid 1]"
    executor.load(text).k(*arguments)
    for items, old, wanted in zip(arguments[::2], arguments[1::2], expected, strict=True):
        for cell, seen in enumerate(old.reshape(2, -1, 2).transpose(0, 2, 1).reshape(4, -1)):
            # Each value that was put there is either taken out once, or is the last.
            written = [START, *range(37 + 8 * (cell % 2), 37 + 8 * THREADS, 16)]
            assert sorted([*seen, items["inner"]["last"][cell]]) == sorted(written)
        wanted["inner"]["last"] = items["inner"]["last"]
        assert items.tolist() == wanted.tolist()


def test_tensors_views_and_the_order_of_the_arguments(executor):
    point = np.dtype([("x", "f4"), ("y", "f4")])
    whole, counts, out = np.zeros((3, 5), point), np.zeros((2, 2, 2), np.int32), np.zeros(4, np.int32)
    executor.load(
        """let%kernel k (m : float32 Vec2.t matrix) (counts : int32 tensor3) (out : int32 vector) =
          let t = thread_idx_x in
          ignore (Atomic.add_to m.{1, t mod 3}.y 0.5);
          ignore (Atomic.max_to (Matrix.row m 0).(2).x (float t));
          ignore (Atomic.sub_to (Tensor.narrow m 1 1 2).{0, 0}.y 1.0);
          if Atomic.compare_exchange_to counts.{1, 0, 1} 0 9 = 0 then begin
            let n = mut 0 in
            let next () = n := n + 1; n in
            out.(0) <- Atomic.add_to counts.{0, next () - 1, next () - 1} (next ());
            out.(1) <- Atomic.add_to counts.{0, 0, 1} 10;
            out.(2) <- Atomic.compare_exchange_to counts.{0, 0, 1} 12 0;
            ignore (Atomic.add_to out.(3) 1)
          end
        [@@block 12] [@@grid 1]"""
    ).k(whole[1:, 1:4], counts, out)
    wanted = np.zeros_like(whole)
    wanted["y"][2, 1:4], wanted["x"][1, 3], wanted["y"][1, 2] = 2, 11, -12
    assert whole.tolist() == wanted.tolist()
    assert (counts.ravel().tolist(), out.tolist()) == ([0, 13, 0, 0, 0, 9, 0, 0], [0, 3, 13, 1])


def test_guards(executor):
    program = executor.load(
        """let%kernel edge (v : float32 Vec2.t vector) (ran : int32 vector) =
          let old = Atomic.add_to v.(global_idx_x).y 1.0 +. float (Atomic.add_to ran.(0) 1) in
          ignore old
        let%kernel every (v : float32 Vec2.t vector) (old : float32 vector) =
          old.(thread_idx_x) <- Atomic.max_to v.(thread_idx_x - 1).x 9.0
        [@@bounds all] [@@block 5] [@@grid 1]"""
    )
    v, ran, old = np.ones(3, [("x", "f4"), ("y", "f4")]), np.zeros(1, np.int32), np.full(5, 7, np.float32)
    program.edge(v, ran)
    program.every(v, old)
    assert (v.tolist(), ran[0], old.tolist()) == ([(9, 2)] * 3, 3, [0, 1, 1, 1, 0])


def run_on_interpreter(body):
    text = f"let%kernel k (v : int32 Vec2.t vector) = let t = thread_idx_x in {body} [@@block 2] [@@grid 1]"
    sarekc.load_source(text, device="interp").k(np.zeros(2, [("x", "i4"), ("y", "i4")]))


@pytest.mark.parametrize(
    ("body", "code", "text"),
    [
        ("if t = 0 then ignore (Atomic.add_to v.(0).y 1) else v.(0).y <- 5", "data-race", "v.(0).y"),
        ("if t = 0 then ignore (Atomic.add_to v.(0).y 1) else v.(1) <- v.(0)", "data-race", "v.(0).y"),
        ("ignore (Atomic.add_to v.(t + 1).x 1)", "out-of-range", "index 2"),
        ("ignore (Atomic.add_to (Vector.sub v 0 1).(1 - t).x 1)", "out-of-range", "index 1"),
        (
            "let%shared (s : int32 Vec2.t) = 2 in s.(t).x <- 0; ignore (Atomic.add_to s.(t).y 1)",
            "unwritten-read",
            "s.(0).y",
        ),
    ],
)
def test_faults(body, code, text):
    with pytest.raises(Fault) as fault:
        run_on_interpreter(body)
    assert code in str(fault.value)
    assert text in str(fault.value)


@pytest.mark.parametrize(
    ("body", "place", "message"),
    [
        ("let p = v.(0) in Atomic.add_to p.x 1", "p.x", "needs an element of a vector"),
        ("Atomic.add_to v 0 1", "v", "needs an element of a vector"),
        ("Atomic.add_to v.(0) 1", "v.(0)", "a number"),
        ("Atomic.logor_to f.(0) 1", "f.(0)", "an integer"),
        ("Atomic.add_to v.(0).x 1.0", "1.0", "int32"),
        ("1 |> Atomic.add_to v.(0).x", "Atomic.add_to v.(0).x", "at once"),
        ("Atomic.compare_exchange_to v.(0).x 1", "Atomic.compare_exchange_to v.(0).x 1", "its 3 arguments"),
        ("Atomic.add_to v.(0).x 1 2", "2", "takes 2 arguments"),
        ("Atomic.add_to", "Atomic.add_to", "not a value"),
        ("let a = [| 1 |] in Atomic.add_to a.(0) 1", "Atomic.add_to a.(0) 1", "private to the thread"),
    ],
)
def test_refusals(body, place, message):
    with pytest.raises(CompileError) as failure:
        analysed(f"let%kernel k (v : int32 Vec2.t vector) (f : float32 vector) = let _ = {body} in ()")
    (diagnostic,) = failure.value.diagnostics
    assert diagnostic.span.text == place
    assert message in diagnostic.message


def test_it_counts_as_an_atomic_write_in_a_pipeline(executor):
    """So the sum is not fused with its reader, and is not widened."""
    x, out = np.arange(600, dtype=np.float32), np.zeros(600, np.float32)
    executor.load(
        """let%pipeline both (x : float32 vector) (out : float32 vector) =
          let n = Vector.length x and total = Vector.make 1 (Vec2.make 0.0 100.0) in
          Device.iter n (fun i -> ignore (Atomic.add_to total.(0).y x.(i)));
          Device.iter n (fun i -> out.(i) <- total.(0).y)""",
        optimise=True,
    ).both(x, out)
    assert set(out) == {x.sum() + 100}
