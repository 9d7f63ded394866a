"""A driver's known fault never passes in silence: the result is right, or `run` and `verify` name the fault."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from sarekc.cli.main import main
from sarekc.runtime.devices import known_faults
from sarekc.runtime.errors import UnsupportedError
from tests.support.executors import executor_named
from tests.support.tools import require

COUNT = "let count n = let s = mut 0 in for i = 1 to n do s := (s lxor i) + 1 done; s\n"
LOOPS = {
    "alone": "o.(t) <- count n.(t)",
    "after short ones": "for _ = 1 to 9 do o.(t) <- count (o.(t) land 7) done; o.(t) <- count n.(t)",
    "between barriers": "barrier (); let c = count n.(t) in barrier (); o.(t) <- c",
}


def looping(body):
    return f"{COUNT}let%kernel k (n : int32 vector) (o : int32 vector) = let t = thread_idx_x in {body} [@@block 4]"


def counted(n):
    total = 0
    for i in range(1, n + 1):
        total = (total ^ i) + 1
    return total


def nested(depth):
    tests = "".join(f"if n.({level}) < {depth - 1} then begin o.({level}) <- 1;\n" for level in range(depth))
    return f"let%kernel k (n : int32 vector) (o : int32 vector) =\n{tests}(){' end' * depth} [@@block 1] [@@grid 1]"


@pytest.fixture
def vulkan(tmp_path, capfd):
    """Runs a command on a source text, and gives its status and all that it printed."""
    require("vulkan")

    def call(command, text, *values):
        (tmp_path / "k.sarek").write_text(text)
        return main([command, str(tmp_path / "k.sarek"), *values, "--device", "vulkan"]), "".join(capfd.readouterr())

    return call


@pytest.fixture
def adapter():
    return executor_named("vulkan").device._adapter


@pytest.mark.parametrize("case", LOOPS)
def test_a_long_loop_is_right_or_refused(adapter, case):
    kernel, o = executor_named("vulkan").load(looping(LOOPS[case])).k, np.zeros(4, np.int32)
    long, short = (np.array([3, rounds, 0, 5], np.int32) for rounds in (70_000, 20_000))
    try:
        kernel(long, o, grid=1)
        outcome = o.tolist()
    except UnsupportedError as refusal:
        outcome = str(refusal).rpartition(": ")[2]
    assert outcome in ([counted(n) for n in long.tolist()], adapter.may_limit_loops and known_faults.LOOP_LIMIT)
    kernel(short, o, grid=1)
    assert o.tolist() == [counted(n) for n in short.tolist()]


SHORT_LOOPS = {
    "while": "let b = mut 0 in while b < 4 do s := (s lxor j) + a.(b); b := b + 1 done",
    "downwards": "let b = mut 0 in while b > -4 do s := (s lxor j) + a.(-b); b := b - 1 done",
    "recursion": "let rec f b x = if b >= 4 then x else f (b + 1) ((x lxor j) + a.(b)) in s := f 0 s",
    "reversed": "let b = mut 0u in while 4u > b do s := (s lxor j) + a.(b); b := 1u + b done",
}


@pytest.mark.parametrize("case", SHORT_LOOPS)
def test_a_short_counted_loop_does_not_use_up_rounds(case):
    text = f"""let%kernel k (a : int32 vector) (o : int32 vector) (n : int32) =
      let s = mut 0 in for j = 0 to n - 1 do {SHORT_LOOPS[case]} done; o.(0) <- s"""
    a, o, total = np.array([1, 2, 3, 4], np.int32), np.zeros(1, np.int32), 0
    executor_named("vulkan").load(text).k(a, o, 30_000, grid=1, block=1)
    for j, term in product(range(30_000), a.tolist()):
        total = (total ^ j) + term
    assert o[0] == total


@pytest.mark.parametrize("command", ["run", "verify"])
def test_the_commands_name_the_limit_on_loops(vulkan, adapter, command):
    status, said = vulkan(command, looping(LOOPS["alone"]), "n=[70000,0,0,0]", "o=zeros:4")
    if status == 0:
        assert (str(counted(70_000)) if command == "run" else "agrees") in said
    else:
        assert (status, adapter.is_lavapipe) == (3, True)
        assert known_faults.LOOP_LIMIT in said


def crowded(vectors, scalars):
    """A kernel with a loop and a large table, and its values. Above 128 bytes, lengths and scalars take a buffer."""
    inputs, numbers = [f"v{n}" for n in range(vectors - 1)], [f"n{n}" for n in range(scalars)]
    parameters = [f"({name} : int32 vector)" for name in ("o", *inputs)] + [f"({name} : int32)" for name in numbers]
    terms = " + ".join([f"{name}.(0)" for name in inputs] + numbers)
    text = (
        f"{COUNT}let squares = Array.init 100 (fun i -> i * i)\nlet%kernel k {' '.join(parameters)} =\n"
        f"o.(0) <- count n0 + squares.(v0.(0)) + {terms} [@@block 1] [@@grid 1]"
    )
    return text, "o=zeros:1", *(f"{name}=[1]" for name in inputs), *(f"{name}=1" for name in numbers[1:])


@pytest.mark.parametrize(("vectors", "scalars"), [(30, 1), (31, 1), (31, 2), (32, 1)])
def test_a_kernel_at_the_limit_on_buffers_is_right_or_refused(vulkan, vectors, scalars):
    status, said = vulkan("run", *crowded(vectors, scalars), "n0=5")
    if vectors + (vectors + scalars > 32) > executor_named("vulkan").device.limits.vectors:
        assert status == 3
        assert f"takes {vectors} vectors and one more buffer" in said
    else:
        assert status == 0
        assert f"[0]  {counted(5) + 1 + (vectors - 1) + 5 + (scalars - 1)}\n" in said


@pytest.mark.parametrize("command", ["run", "verify"])
@pytest.mark.parametrize("scalars", [1, 2], ids=["one buffer free", "none free"])
def test_the_limit_on_loops_is_named_when_buffers_are_short(vulkan, adapter, command, scalars):
    _, said = vulkan(command, *crowded(31, scalars), "n0=70000")
    right = f"[0]  {counted(70_000) + 1 + 30 + 70_000 + (scalars - 1)}\n" if command == "run" else "agrees"
    assert right in said or (adapter.may_limit_loops and known_faults.LOOP_LIMIT in said)


def test_the_commands_name_the_limit_on_nesting(vulkan, adapter):
    values = "n=iota:90", "o=zeros:90"
    assert (known_faults.NESTING_LIMIT in vulkan("run", nested(90), *values)[1]) == adapter.is_lavapipe
    status, said = vulkan("verify", nested(90), *values)
    assert (status, known_faults.NESTING_LIMIT in said) == ((1, True) if "differs" in said else (0, False))


def test_a_long_chain_of_conditions_is_not_suspected(vulkan):
    chain = "".join(f"if n.(0) = {case} then o.({case}) <- 1 else " for case in range(200))
    text = f"let%kernel k (n : int32 vector) (o : int32 vector) = {chain}() [@@block 1] [@@grid 1]"
    status, said = vulkan("run", text, "n=[150]", "o=zeros:200")
    assert (status, "known fault" in said) == (0, False)


def test_the_commands_name_a_loop_in_native_code(vulkan, adapter):
    text = """let%kernel k (a : int32 vector) (o : int32 vector) =
      let i = mut thread_idx_x and x = mut 0 in
      [%native { vulkan = "do { ${x} = ${a}[${i}++]; } while (${x} <= 0);";
                 default = (while a.(i) <= 0 do i := i + 1 done; x := a.(i)) }];
      o.(thread_idx_x) <- x [@@block 4] [@@grid 1]"""
    values = "a=[0,7,0,9]", "o=zeros:4"
    assert (known_faults.LOST_VALUES in vulkan("run", text, *values)[1]) == adapter.may_limit_loops
    status, said = vulkan("verify", text, *values)
    assert (status, known_faults.LOST_VALUES in said) == ((1, True) if "differs" in said else (0, False))


def test_a_comment_in_native_code_is_no_loop(vulkan):
    text = """let%kernel k (o : int32 vector) =
      [%native { vulkan = "${o}[0] = 1; // Set it for a while."; default = () }] [@@block 1] [@@grid 1]"""
    status, said = vulkan("run", text, "o=[0]")
    assert (status, "known fault" in said) == (0, False)


def test_a_long_loop_in_native_code_is_right_or_refused(vulkan, adapter):
    text = """let%kernel k (o : int32 vector) = let s = mut 0 in
      [%native { vulkan = "for (int j = 1; j <= ${o}[0]; j++) ${s} = (${s} ^ j) + 1;"; default = () }];
      o.(0) <- s [@@block 1] [@@grid 1]"""
    status, said = vulkan("run", text, "o=[70000]")
    if status == 0:
        assert f"[0]  {counted(70_000)}\n" in said
    else:
        assert (status, adapter.may_limit_loops, known_faults.LOOP_LIMIT in said) == (3, True, True)


def test_second_exits_leave_strings_and_comments_as_they_are():
    shader = 'for (int j = 0; j < 2; j++) debugPrintfEXT("for (;; while ("); // while (j) for (;;)\n'
    assert known_faults.with_second_exits(shader) == shader


def test_a_loop_gets_its_second_exit_although_a_line_directive_splits_its_condition():
    protected = known_faults.with_second_exits('while (a\n#line 3 "k(1).sarek"\n+ b < 0) {')
    assert (
        protected == 'while (gl_NumWorkGroups.x != 2147483648u) if (!(a\n#line 3 "k(1).sarek"\n+ b < 0)) break; else  {'
    )


def test_the_manual_lists_each_fault():
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text().lower()
    assert known_faults.LOOP_LIMIT.lower() in manual
    assert known_faults.NESTING_LIMIT.lower() in manual
    assert known_faults.LOST_VALUES.lower() in manual
    assert known_faults.BRANCHING_LOOPS.lower() in manual


@pytest.mark.parametrize("threads", [1, 3, 12])
def test_spare_lanes_do_not_use_up_the_rounds_of_a_short_row(executor, threads):
    text = """let%kernel k (v : int32 vector) = let t = thread_idx_x in
      while v.(t) < 20 do v.(t) <- v.(t) + 1 done;
      barrier ();
      for _k = 1 to v.(t) do v.(t) <- v.(t) + 1 done"""
    v = np.zeros(threads, np.int32)
    executor.load(text).k(v, grid=1, block=threads)
    assert v.tolist() == [40] * threads
