"""A fault says which calls, which launch and which rounds led to it. Each expected chain is read off the source."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import sarekc as api
from tests.cli.calling import write

AT = "let at v i = v.(i)\n"
RATIO = "let ratio a b = a / b\n"
INVERT = "let%kernel invert (x : int32 vector) (y : int32 vector) = y.(global_idx_x) <- 100 / x.(global_idx_x)\n"
LESSEN = "let%kernel lessen (x : int32 vector) = x.(global_idx_x) <- x.(global_idx_x) - 1\n"
KERNEL = ("in the kernel `k`", "k")
PIPELINE = ("in the pipeline `p`", "p")


def marked(place):
    line = Path(place["file"]).read_text(encoding="utf-8").split("\n")[place["line"] - 1]
    return line[place["column"] - 1 : place["end_column"] - 1 if place["end_line"] == place["line"] else None]


@pytest.fixture
def fault(sarekc):
    """Runs a program that must fault, and returns the message and each note with the text that it points at."""

    def run(source, arguments, status=1):
        write("k.sarek", source)
        found = json.loads(sarekc("run", "k.sarek", *arguments.split(), "--diagnostics", "json", status=status).err)
        first = (found["message"], found["file"] and marked(found))
        return [first, *((note["message"], marked(note)) for note in found["notes"])]

    return run


def call(name, text):
    return f"in this call of `{name}`", text


@pytest.mark.parametrize(
    ("helpers", "body", "place", "chain"),
    [
        (
            AT + "let pair v = at v 0 + at v 9",
            "v.(0) <- pair v",
            "v.(i)",
            [call("at", "at v 9"), call("pair", "pair v")],
        ),
        (
            RATIO + "let both x = ratio 6 (x + 1) + ratio 7 x\nlet outer x = 1 + both x",
            "v.(1) <- outer v.(2) + outer v.(0)",
            "a / b",
            [call("ratio", "ratio 7 x"), call("both", "both x"), call("outer", "outer v.(0)")],
        ),
        (RATIO, "let tenth = ratio 10 in v.(1) <- tenth v.(0)", "a / b", [call("ratio", "tenth v.(0)")]),
        (RATIO, "v.(1) <- v.(0) |> ratio 10", "a / b", [call("ratio", "v.(0) |> ratio 10")]),
        (RATIO + AT, "v.(1) <- ratio (at v 9) 1", "v.(i)", [call("at", "at v 9")]),
        (AT + "let twice x = x + x", "v.(1) <- twice (1 / at v 0)", "1 / at v 0", []),
        (
            AT + "let rec sum v i total = if i > 9 then total else sum v (i + 1) (total + at v i)",
            "v.(0) <- sum v v.(0) 0",
            "v.(i)",
            [call("at", "at v i"), call("sum", "sum v v.(0) 0")],
        ),
        (
            "let rec down v n = if n = 0 then v.(9) else 1 + down v (n - 1)",
            "v.(0) <- down v 40",
            "v.(9)",
            [("in this call of `down`, nested 40 deep", "down v (n - 1)"), call("down", "down v 40")],
        ),
        ("let small x = assert (x < 2)", "small v.(1); small v.(2)", "assert (x < 2)", [call("small", "small v.(2)")]),
        (AT, "let a = create_array 2 Local in v.(0) <- at a v.(1)", "v.(i)", [call("at", "at a v.(1)")]),
        (
            "let cell v i = v.(i * i)",
            "v.(0) <- cell v (v.(1) lsl 20)",
            "i * i",
            [call("cell", "cell v (v.(1) lsl 20)")],
        ),
        (
            "let spin x = while x = 0 do () done",
            "spin v.(0)",
            "while x = 0 do () done",
            [call("spin", "spin v.(0)")],
        ),
        (
            "let rec spin x = if x = 0 then spin x else x",
            "v.(1) <- spin v.(0)",
            "spin x = if x = 0 then spin x else x",
            [call("spin", "spin v.(0)")],
        ),
        (AT, "v.(0) <- at (Vector.sub v 1 1) v.(2)", "v.(i)", [call("at", "at (Vector.sub v 1 1) v.(2)")]),
        (
            AT,
            "Grid.iter 9 (fun i -> assert (at v i < 9))",
            "v.(i)",
            [
                call("at", "at v i"),
                ("in the function that this `Grid.iter` calls", "Grid.iter 9 (fun i -> assert (at v i < 9))"),
            ],
        ),
        (
            RATIO + "let total x = Block.reduce ratio x",
            "v.(0) <- total 0",
            "a / b",
            [("in `ratio`, which this `Block.reduce` calls", "Block.reduce ratio x"), call("total", "total 0")],
        ),
        (
            RATIO + "let scaled v = Tile.init 2 2 (fun i _ -> ratio 1 v.(i))",
            "ignore (scaled v)",
            "a / b",
            [
                call("ratio", "ratio 1 v.(i)"),
                ("in the function that this calls", "Tile.init 2 2 (fun i _ -> ratio 1 v.(i))"),
                call("scaled", "scaled v"),
            ],
        ),
    ],
)
def test_calls_in_a_kernel(fault, helpers, body, place, chain):
    source = f"{helpers}\nlet%kernel k (v : int32 vector) = {body}\n[@@block 32] [@@grid 1]\n"
    (_, text), *notes = fault(source, "v=iota:3 --no-race-check --max-steps 9999")
    assert (text, notes) == (place, [*chain, KERNEL])


@pytest.mark.parametrize("bounds", ["edge", "none"])
def test_each_bounds_mode_keeps_the_chain(fault, bounds):
    source = AT + "let%kernel k (v : int32 vector) = v.(0) <- at v 9"
    assert fault(source, f"v=iota:3 --block 1 --bounds {bounds}")[1:] == [call("at", "at v 9"), KERNEL]


def test_a_barrier_that_only_some_threads_reach(fault):
    source = """let wait seen = if seen = 0 then barrier ()
    let%kernel k (flag : int32 vector) =
      if thread_idx_x > 0 then (while Atomic.load flag 0 = 0 do () done; flag.(1) <- 1);
      let seen = flag.(1) in
      if thread_idx_x = 0 then Atomic.store flag 0 1;
      wait seen"""
    assert fault(source, "flag=zeros:2 --no-race-check")[1:] == [call("wait", "wait seen"), KERNEL]


def test_the_whole_message(sarekc):
    write("stencil.sarek", AT + "let left v i = at v (i - 1)\n")
    write("k.sarek", "let%kernel k (a : 'a vector) (b : 'a vector) =\n  b.(0) <- Stencil.left a 0\n[@@types int32]\n")
    assert sarekc("run", "k.sarek", "a=iota:2", "b=zeros:2", status=1).err == (
        """stencil.sarek:1:14: error[out-of-range]: index -1 is out of range for `a`, whose length is 2, in thread 0 of block 0
   1 | let at v i = v.(i)
     |              ^^^^^
stencil.sarek:2:16: note: in this call of `at`
   2 | let left v i = at v (i - 1)
     |                ^^^^^^^^^^^^
k.sarek:2:12: note: in this call of `left`
   2 |   b.(0) <- Stencil.left a 0
     |            ^^^^^^^^^^^^^^^^
k.sarek:1:12: note: in the kernel `k_int32`, an instance of `k`
   1 | let%kernel k (a : 'a vector) (b : 'a vector) =
     |            ^
"""  # noqa: E501
    )


def test_a_long_chain_loses_its_middle(fault):
    helpers = "let f0 v = v.(9)\n" + "".join(f"let f{n} v = 1 + f{n - 1} v\n" for n in range(1, 30))
    notes = fault(helpers + "let%kernel k (v : int32 vector) = v.(0) <- f29 v", "v=iota:3")[1:]
    assert [text for _, text in notes] == [*(f"f{n} v" for n in (0, 1, 2, 3, 4, 27, 28, 29)), "k"]
    assert notes[4][0] == "in this call of `f4`, inside 22 calls that are not shown"


def test_a_race_has_the_chains_of_both_accesses(fault):
    source = (
        AT
        + """let put v x = v.(thread_idx_x) <- x
    let shift v = put v (at v 0 + 1)
    let%kernel k (v : int32 vector) = shift v"""
    )
    assert fault(source, "v=iota:2 --block 2")[1:] == [
        ("thread 1 of block 0 reads `v.(0)` here", "v.(i)"),
        ("thread 1 of block 0 was in this call of `at`", "at v 0"),
        ("thread 0 of block 0 is in this call of `put`", "put v (at v 0 + 1)"),
        ("both are in this call of `shift`", "shift v"),
        KERNEL,
    ]


NESTED = (
    LESSEN
    + INVERT
    + """let%pipeline inner (a : int32 vector) (b : int32 vector) = lessen a; invert a b
let step a b = inner a b
let%pipeline p (a : int32 vector) (b : int32 vector) (n : int32) =
  for i = n downto 1 do
    for j = 5 to 7 do
      for _ = 1 to n do step a b done
    done
  done
"""
)


@pytest.mark.parametrize("fusion", ["", "--no-fuse"])
def test_the_rounds_of_nested_loops(fault, fusion):
    # Each step takes 1 from 9, and a round of `i` has 3 * 2 steps.
    assert fault(NESTED, f"a=[99,9] b=zeros:2 n=2 {fusion}") == [
        ("division by zero: 100 / 0, in thread 1 of block 0", "100 / x.(global_idx_x)"),
        ("in this launch of `invert`", "invert a b"),
        call("inner", "inner a b"),
        call("step", "step a b"),
        ("in round 1 of this loop", "for _ = 1 to n do step a b done"),
        ("in round 2 of this loop, where `j` is 6", "for j = 5 to 7 do"),
        ("in round 2 of this loop, where `i` is 1", "for i = n downto 1 do"),
        PIPELINE,
    ]


@pytest.mark.parametrize(
    ("body", "launch"),
    [
        ("invert a b; invert c d", "invert c d"),
        ("invert c d; invert a b", "invert c d"),
        ("invert a b; lessen d; lessen d; invert c d; invert a b", "invert c d"),
        ("invert a b; invert b d; invert c b", "invert c b"),
    ],
)
def test_a_fused_launch_is_reported_as_it_was_written(fault, body, launch):
    vectors = " ".join(f"({name} : int32 vector)" for name in "abcd")
    np.save("ones.npy", np.ones(600, np.int32))
    np.save("c.npy", (np.arange(600) != 300).astype(np.int32))
    source = f"{LESSEN}{INVERT}let%pipeline p {vectors} = {body}"
    assert fault(source, "-k p a=ones.npy b=zeros:600 c=c.npy d=zeros:600") == [
        ("division by zero: 100 / 0, in thread 44 of block 1", "100 / x.(global_idx_x)"),
        ("in this launch of `invert`", launch),
        PIPELINE,
    ]
    assert len(api.load("k.sarek").p.entries(*np.zeros((4, 600), np.int32))) == 1


@pytest.mark.parametrize(
    ("launch", "note"),
    [
        ("Device.iter 3 (fun i -> put v i)", "in a kernel that this `Device.iter` launches"),
        ("Device.launch 1 3 (fun () -> put v thread_idx_x)", "in the kernel that this launches"),
    ],
)
def test_launches_that_share_a_kernel_made_on_the_spot(fault, launch, note):
    source = f"""let put v i = v.(2 - i) <- 1
    let fill v = {launch}
    let%pipeline p (a : int32 vector) (b : int32 vector) = fill a; fill b"""
    (_, first), *rest = fault(source, "a=zeros:3 b=zeros:2")[1:]
    assert first.startswith("put v ")
    assert rest == [(note, launch), call("fill", "fill b"), PIPELINE]


def test_a_fault_in_the_librarys_own_code(fault):
    source = """let sums v = Device.scan ( + ) 0 9 (fun i -> i) v
    let%pipeline p (v : int32 vector) = sums v"""
    scan = "Device.scan ( + ) 0 9 (fun i -> i) v"
    (_, place), *notes = fault(source, "v=zeros:2")
    assert [place, *notes] == [
        scan,
        ("in a kernel that this `Device.scan` launches", scan),
        call("sums", "sums v"),
        PIPELINE,
    ]


def test_a_division_on_the_host_is_still_a_refusal(fault):
    source = """let share n = 6 / n
    let%pipeline p (v : int32 vector) (n : int32) =
      for i = n downto 0 do Device.iter (share i) (fun j -> v.(j) <- 1) done"""
    assert fault(source, "v=zeros:6 n=2", status=2) == [
        ("with these arguments, a grid, length or argument of `p` divides by zero", None),
        ("this is 6 / 0", "6 / n"),
        call("share", "share i"),
        (
            "in round 3 of this loop, where `i` is 0",
            "for i = n downto 0 do Device.iter (share i) (fun j -> v.(j) <- 1) done",
        ),
    ]


def test_a_broken_requirement_names_the_helper_that_launches(fault):
    source = """let%kernel k (n : int32) = () [@@requires n > 0] [@@grid 1]
    let go n = k n
    let%pipeline p (n : int32) = go n; go (n - 1)"""
    assert fault(source, "n=1", status=2)[1:] == [call("go", "go (n - 1)")]


def test_a_compile_error_in_a_helper_has_the_same_notes(fault):
    source = AT + "let%kernel k (v : int32 vector) = v.(0) <- at (Array.make 2 v.(0)) 5"
    assert fault(source, "v=iota:3")[1:] == [call("at", "at (Array.make 2 v.(0)) 5")]


def test_python_has_the_same_facts(sarekc):
    write("k.sarek", NESTED)
    command = ("run", "k.sarek", "a=[9]", "b=[0]", "n=2")
    with pytest.raises(api.Fault) as caught:
        api.load("k.sarek").p(np.array([9], np.int32), np.zeros(1, np.int32), 2)
    assert f"{pickle.loads(pickle.dumps(caught.value))}\n" == sarekc(*command, status=1).err
    facts = [("launch", "invert", None), ("call", "inner", None), ("call", "step", None)]
    facts += [("round", None, 1), ("round", "j", 2), ("round", "i", 2), ("pipeline", "p", None)]
    assert [(note.kind, note.name, note.round) for note in caught.value.diagnostic.notes] == facts
    notes = json.loads(sarekc(*command, "--diagnostics", "json", status=1).err)["notes"]
    assert [(note["kind"], note["name"], note["round"]) for note in notes] == facts
