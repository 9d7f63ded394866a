import pytest

from sarekc.driver import Options
from tests.editing.asking import at_cursor

UNIFORM = "Uniform: the threads of a block agree on it."
KERNEL = "let%kernel k (v : int32 vector) (n : int32) =\n"


def hover(folder, text, **others):
    workspace, path, offset = at_cursor(folder, text, **others)
    found = workspace.hover(path, offset)
    return found and (found.code, *found.paragraphs)


def varying(cause, line):
    return f"Not uniform: it may differ between threads, because of `{cause}` on line {line}."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(* Twice [x]. *)\nlet tw‸ice x = x + x", ("twice : 'number -> 'number", "Twice `x`.")),
        ("(* Apart. *)\n\nlet tw‸ice x = x + x", ("twice : 'number -> 'number",)),
        ("(* Of the function. *)\nlet twice ‸x = x + x", ("x : 'number",)),
        ("(** One\n    line.\n\n    Two. *)\nlet f‸ () = ()", ("f : unit -> unit", "One line.", "Two.")),
        (
            "(* Use:\n - so\n - or {[\n a.[0]\n b ]} *)\nlet ‸f () = ()",
            ("f : unit -> unit", "Use:", "- so", "- or", "`a.[0]`", "`b`"),
        ),
        ("let a = 1 (* Of a. *)\nlet ‸b = true", ("b : bool", "A constant: `true`.")),
        ("let ‸a = 6l * 7l (* Of a. *)", ("a : int32", "Of a.", "A constant: `42`.")),
        ("let ‸a = 0.1 +. 0.0", ("a : 'float", "A constant: `0.1` as float32.")),
        (
            "let a = 1 lsl 40\nlet f () : int64 = ‸a",
            ("a : 'int", "Here it is `int64`.", "A constant: `1099511627776`."),
        ),
        ("let ‸a = (1, 1)", ("a : 'int * 'int2", "It is known at compile time.")),
        ("let ‸a = 1 + missing", ("a : _",)),
        ("let id x = x\nlet f = ‸id true", ("id : 'a -> 'a", "Here it is `bool -> bool`.")),
        ("let ( +| ) a b = a || b\nlet f = true +‸| true", ("( +| ) : bool -> bool -> bool",)),
        ("type 'a p = {\n  x : 'a; (* Across. *)\n}\nlet f p = p.‸x", ("type 'a p = { x : 'a }", "Across.")),
        ("type t = A | B of int32 * bool\nlet f = ‸A", ("type t = A | B of int32 * bool",)),
        ("type real = float32\nlet f (x : ‸real) = x", ("type real = float32",)),
        ("(* Tools. *)\nmodule M = struct let a = 1 end\nlet b = ‸M.a", ("module M", "Tools.")),
        (KERNEL + "  ()\nlet%pipeline p (v : int32 vector) = ‸k v 1", (KERNEL.removesuffix(" =\n"),)),
        ("let broken = )\nlet f () = bro‸ken", ("broken", "Its definition has a syntax error.")),
        ("let a = 1 (* a‸ *)", None),
        ("let f x = mis‸sing", None),
    ],
)
def test_types_and_documentation(tmp_path, text, expected):
    assert hover(tmp_path, text) == expected


def test_the_library_and_other_files_are_documented(tmp_path):
    assert hover(tmp_path, "let f x = Block.re‸duce max x")[2].startswith("Every thread gets")
    assert hover(tmp_path, "let f x = Bl‸ock.reduce max x")[1].startswith("Block-wide collectives")
    assert hover(tmp_path, "let f = ‸barrier")[1].startswith("Waits for the block")
    tools = "(* Tools. *)\n\n(* The answer. *)\nlet answer = 42l"
    assert hover(tmp_path, "let a = Tools.‸answer", tools=tools) == (
        "Tools.answer : int32",
        "The answer.",
        "A constant: `42`.",
    )
    assert hover(tmp_path, "let a = To‸ols.answer", tools=tools) == ("module Tools", "Tools.")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v.(0) <- ‸n", UNIFORM),
        ("let ‸unused = block_idx_x * n in ()", UNIFORM),
        ("let ‸i = thread_idx_x + 1 in v.(i) <- 0", varying("thread_idx_x", 2)),
        ("let ‸x = v.(0) in v.(1) <- x", UNIFORM),
        ("let ‸x = v.(global_idx_x) in v.(1) <- x", varying("global_idx_x", 2)),
        (
            "let ‸w = warp_id in v.(w) <- 0",
            "Uniform within a warp, but it may differ between warps, because of `warp_id` on line 2.",
        ),
        ("let ‸s = Block.reduce ( + ) thread_idx_x in v.(0) <- s", UNIFORM),
        ("let x = mut 0 in v.(0) <- ‸x; if lane_id = 0 then x := 1; v.(1) <- x", UNIFORM),
        ("let x = mut 0 in v.(0) <- x; if lane_id = 0 then x := 1; v.(1) <- ‸x", varying("lane_id", 2)),
        ("let ‸r = ref 0 in r := lane_id; v.(0) <- !r", varying("lane_id", 2)),
        ("let r = ref 0 in (fun s -> s := lane_id; v.(!s) <- 0) ‸r", varying("lane_id", 2)),
        ("let ‸x = mut 0 in x := lane_id", varying("lane_id", 2)),
        ("let ‸pair = (Array.make 2 lane_id, 1) in v.(0) <- (fst pair).(n)", "pair : "),
        ("let ‸pair = (( + ) lane_id, n) in v.(0) <- fst pair 1", "pair : "),
        ("for ‸i = 0 to n do v.(i) <- 0 done", UNIFORM),
        ("for ‸i = thread_idx_x to n do v.(i) <- 0 done", varying("thread_idx_x", 2)),
        ("let ‸pair = (n, lane_id) in v.(fst pair) <- 0", varying("lane_id", 2)),
        ("let ‸side = 4 * 4 in v.(side) <- 0", "A constant: `16`."),
        ("Tile.store v 0 0 (Tile.map (fun ‸x -> x + n) (Tile.load v 0 0 1 32)) [@@grid 1]", "Not uniform"),
        ("Tile.store v 0 0 (Tile.map (fun x -> x + ‸n) (Tile.load v 0 0 1 32)) [@@grid 1]", UNIFORM),
    ],
)
def test_uniformity(tmp_path, body, expected):
    assert hover(tmp_path, KERNEL + body)[-1].startswith(expected)


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("n + 1", (UNIFORM, "That holds for each call that this file's kernels make.")),
        ("lane_id", (varying("lane_id", 4),)),
        ("n)\nlet%kernel unfinished (v : int32 vector) = v.(outer lane_id) <- (", ()),
    ],
)
def test_a_helper_is_judged_by_all_its_calls(tmp_path, argument, expected):
    text = (
        f"let inner ‸a b = (a * a) + b\nlet outer c = inner c thread_idx_x\n{KERNEL}  v.(outer n) <- outer ({argument})"
    )
    assert hover(tmp_path, text)[1:] == expected


def test_a_generic_kernel_is_judged_by_all_its_instances(tmp_path):
    text = "let%kernel k (v : 'a vector) =\n  let size = Array.element_bytes v in\n"
    text += "  let i = if size = 4 then 0 else lane_id in v.(i) <- v.(0)\n[@@types float32, float16]"
    assert hover(tmp_path, text.replace("v.(0)", "‸v.(0)")) == ("v : float32 vector\nv : float16 vector",)
    assert hover(tmp_path, text.replace("let size", "let ‸size")) == ("size : int32", "It is known at compile time.")
    assert hover(tmp_path, text.replace("let i", "let ‸i")) == ("i : int32", varying("lane_id", 3))


def test_a_pipelines_own_kernel_has_uniformity_and_its_host_code_has_none(tmp_path):
    text = "let%pipeline p (v : int32 vector) (n : int32) =\n  let m = n + 1 in\n  Device.iter m (fun i -> v.(i) <- 0)"
    assert hover(tmp_path, text.replace("v.(i)", "v.(‸i)"))[-1].startswith("Not uniform")
    assert hover(tmp_path, text.replace("let m", "let ‸m")) == ("m : int32",)


def test_nothing_is_claimed_of_a_kernel_that_has_an_error(tmp_path):
    assert hover(tmp_path, KERNEL + "let ‸x = mut 0 in x := missing") == ("mutable x : _",)


@pytest.mark.parametrize("rest", ["let y = (", "for j = 0 to", "if x > 0 then begin v.(", "match x with", ") in in"])
def test_a_half_written_kernel(tmp_path, rest):
    assert hover(tmp_path, f"{KERNEL}  let ‸x = n + 1 in\n  {rest}")[0] == "x : int32"


def test_a_name_after_a_broken_line(tmp_path):
    assert hover(tmp_path, f"{KERNEL}  let x = n + 1 in\n  let y = in\n  v.(‸x) <- 0")[0] == "x : int32"


def test_a_define_applies_only_where_it_fits(tmp_path):
    options = Options(defines={"side": "8", "elsewhere": "1"})
    assert hover(tmp_path, "let ‸side = 4", options=options)[-1] == "A constant: `8` as int32."
