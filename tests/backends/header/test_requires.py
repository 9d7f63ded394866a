"""Every launcher and helper of the header refuses a broken precondition, as a reader of the manifest does."""

import pytest

from sarekc import driver
from tests.backends.header.calls import Call, Host
from tests.backends.header.test_header import CXX, HERE, C, analyse, build_and_run, run
from tests.backends.manifest_reader import Reader, RefusedError

PROGRAM = """
let%kernel copy (x : int32 vector) (y : int32 vector) (n : int32) = y.(global_idx_x) <- x.(global_idx_x) + n

let%kernel groups (x : int32 vector) (y : int32 vector) (n : int32) =
  let i = global_idx_x in
  if i < Vector.length y then y.(i) <- x.(i * n)
[@@grid (Vector.length x / n + block_dim_x - 1) / block_dim_x]
[@@requires Vector.length x mod n = 0]
[@@requires n > 0]
[@@requires Vector.length y = Vector.length x / n]

let%kernel narrow (x : int32 vector) (y : int32 vector) (n : int32) = y.(global_idx_x) <- n
[@@requires n <= block_dim_x]

let%kernel in_warps (x : int32 vector) (y : int32 vector) (n : int32) = y.(global_idx_x) <- n
[@@requires n mod warp_size = 0]

let%pipeline both (x : int32 vector) (y : int32 vector) (n : int32) =
  let t = Vector.create Int32 (Vector.length x + 1000 / n - 1000 / n) in
  copy x t 0;
  groups t y n
[@@requires n <> 0]

let%kernel alike (x : int32 vector) (y : int32 vector) (n : int32) = y.(global_idx_x) <- x.(global_idx_x) * n
[@@requires Vector.length x = Vector.length y]

let%pipeline fused (x : int32 vector) (y : int32 vector) (n : int32) =
  let t = Vector.create Int32 (Vector.length x) in
  alike x t n;
  alike t y 2
"""
BROKEN = {
    Call("groups", 600, 200, 0): "Vector.length x mod n = 0",
    Call("groups", 601, 200, -3): "Vector.length x mod n = 0",
    # Its grid would be negative.
    Call("groups", 6000, 200, -3): "n > 0",
    Call("groups", 600, 199, 3): "Vector.length y = Vector.length x / n",
    # Its grid would be empty.
    Call("groups", 0, 5, 3): "Vector.length y = Vector.length x / n",
    Call("narrow", 0, 300, 257): "n <= block_dim_x",
    Call("in_warps", 0, 300, 48): "n mod warp_size = 0",
    Call("both", 600, 200, 0): "n <> 0",
    Call("both", 600, 199, 3): "Vector.length y = Vector.length x / n",
    Call("fused", 600, 601, 3): "Vector.length x = Vector.length y",
}
LAUNCHES = {
    Call("both", 600, 199, 3): "groups (call 2) requires ",
    Call("fused", 600, 601, 3): "alike (call 2) requires ",
}
BROKEN_ON_A_GIVEN_GRID = [Call("groups", 600, 199, 3, blocks=4), Call("narrow", 0, 300, 65, blocks=5)]
MET = {
    Call("groups", 600, 200, 3): list(range(1, 1800, 9)),
    Call("groups", 600, 200, 3, blocks=4): list(range(1, 1800, 9)),
    Call("narrow", 0, 300, 256): [256] * 300,
    Call("narrow", 0, 300, 64, blocks=5): [64] * 300,
    Call("in_warps", 0, 300, 96): [96] * 300,
    Call("both", 600, 200, 3): list(range(1, 1800, 9)),
    Call("fused", 600, 600, 3): list(range(6, 10800, 18)),
}


@pytest.mark.parametrize("optimise", [False, True], ids=["portable", "optimised"])
@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_a_launcher_refuses_before_it_runs_or_clears_anything(tmp_path, target, optimise):
    host = Host(analyse(PROGRAM, "program", optimise=optimise), target, tmp_path)
    for call, outcome in host.outcomes([*BROKEN, *BROKEN_ON_A_GIVEN_GRID, *MET]).items():
        if call in MET:
            assert (outcome.status, len(outcome.launches)) == ("done", 2 if call.name == "both" else 1), call
        else:
            assert (outcome.status, outcome.launches, outcome.cleared) == ("value", [], False), call
        assert outcome.y in (None, MET.get(call, [-1] * call.y_len)), call


def test_the_helpers_refuse_and_quote_the_first_broken_condition(tmp_path):
    analysed, lines = analyse(PROGRAM, "program"), []
    for call in (*BROKEN, *MET):
        name, shape = call.name, "" if call.name != "in_warps" else "_for"
        given = f"&args, {name}_block(), 32" if shape else "&args"
        lines += ["{", f"const {name}_args args = {name}_pack({call.x_len}, {call.y_len}, {call.n});"]
        if name in ("both", "fused"):
            lines.append(f"{name}_plan plan; CHECK({name}_make_plan(&args, 32, &plan) == {int(call in MET)});")
        else:
            lines.append(f"CHECK(({name}_grid{shape}({given}).x > 0) == {int(call in MET)});")
            lines.append(f"CHECK(({name}_grid{shape}({given}).x < 0) == {int(call in BROKEN)});")
        lines += [f'const char* text = {name}_unmet{shape}({given}); puts(text ? text : "met");', "}"]
    texts = [LAUNCHES.get(call, "") + text for call, text in BROKEN.items()]
    assert printed(analysed, lines, tmp_path).splitlines() == [*texts, *["met"] * len(MET)]


def test_a_reader_of_the_manifest_refuses_the_same_calls():
    reader = Reader(driver.manifest(analyse(PROGRAM, "program")), "metal")
    for call, text in BROKEN.items():
        with pytest.raises(RefusedError) as refusal:
            reader.plan(call.name, call.values, {})
        assert refusal.value.args == (text,)
    assert all(reader.plan(call.name, call.values, {}) for call in MET)


def printed(analysed, lines, folder):
    (folder / "program.h").write_text(driver.header(analysed))
    body = "\n".join(lines)
    (folder / "main.c").write_text(f'#include "check.h"\n#include "program.h"\nint main(void) {{\n{body}\n}}\n')
    run(*CXX, f"-I{HERE}", "-fsyntax-only", "main.c", cwd=folder)
    return build_and_run(C, "main.c", folder, "-O2", "-lm")


@pytest.mark.parametrize("comment", ['"*/ \\\\" ??/\n\té1 %s \\', "é" * 3000], ids=["marks", "long"])
def test_the_text_of_a_condition_stays_text(tmp_path, comment):
    condition = f"n (* {comment} *) > 0"
    analysed = analyse(f"let%kernel k (n : int32) = () [@@requires {condition}]", "program")
    text = printed(analysed, ["const k_args args = k_pack(0);", "fputs(k_unmet(&args), stdout);"], tmp_path)
    assert text == (condition if len(comment) < 100 else f"n (* {'é' * 1997}...")


def test_conditions_on_records_floats_and_nothing_at_all(tmp_path):
    text = """
        type range = { low : float32; high : float32 option }
        let%kernel k (r : range) (on : bool) = ()
        [@@requires on] [@@requires match r.high with Some h -> sqrt r.low < h | None -> false]
        let%kernel bare () = () [@@requires block_dim_y = 1]
        let%kernel same (a : int32) (b : int32) = () [@@requires a <= b]
        let%pipeline twice (a : int32) = same a a
    """
    lines = [
        "k_args args = k_pack(program_range_make(4.0f, program_option_float32_make_Some(2.5f)), 7);",
        "const bare_args none = bare_pack();",
        "const twice_args one = twice_pack(1);",
        "twice_plan plan;",
        "CHECK(!k_unmet(&args) && !bare_unmet(&none) && twice_make_plan(&one, 32, &plan));",
        "args.r.low = 9.0f; puts(k_unmet(&args));",
        "args.on = 0; puts(k_unmet(&args));",
        "puts(bare_unmet_for(&none, sarek_make_shape(8, 2, 1), 32));",
    ]
    first, *others = printed(analyse(text, "program"), lines, tmp_path).splitlines()
    assert first.startswith("match r.high") and others == ["on", "block_dim_y = 1"]


def test_comparisons_that_types_decide_draw_no_warning(tmp_path):
    text = """
        let%kernel k (n : uint32) (d : uint32) (m : int32) (pair : uint8 * bool) = ()
        [@@requires n >= 0] [@@requires 0 <= n / d] [@@requires Int64.of_int32 m <= 4000000000]
        [@@requires Int32.cast (fst pair) <> 256] [@@requires n < 0 || n > 1] [@@requires Uint32.cast m < 4294967295]
        let%kernel below (n : uint32) (least : uint32) (d : uint32) = () [@@requires n >= least && (n < 9 || n / d > 0)]
        let%pipeline p (n : uint32) = below n 0 0
    """
    lines = ["k_args args; p_args own = p_pack(8);", "args.n = 2, args.d = 1, args.m = 5, args.pair.f0 = 255;"]
    lines += ["CHECK(!k_unmet(&args) && !p_unmet(&own));", "own.n = 9; CHECK(p_unmet(&own) != NULL);"]
    lines += [f"args.{change}; puts(k_unmet(&args));" for change in ("m = -1", "n = 1", "d = 0")]
    broken = ["Uint32.cast m < 4294967295", "n < 0 || n > 1", "0 <= n / d"]
    assert printed(analyse(text, "program"), lines, tmp_path).splitlines() == broken


def test_a_new_name_gives_way_to_a_type(tmp_path):
    text = "type unmet = { a : int32 }\nlet%kernel program (u : unmet) = () [@@requires u.a > 0]"
    lines = ["const program_unmet u = program_unmet_make(0);", "const program_args args = program_pack(u);"]
    assert printed(analyse(text, "program"), [*lines, "puts(program_unmet_2(&args));"], tmp_path) == "u.a > 0\n"
