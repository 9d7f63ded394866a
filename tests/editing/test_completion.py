import pytest

from sarekc.editing.answers import Kind
from tests.editing.asking import at_cursor

PRELUDE = """type point = { across : float32; down : float32 }
type other = { apart : int32 }
type shape = Dot | Circle of float32
type colour = Red | Green
let helper x = x
"""
KERNEL = PRELUDE + "let%kernel k (points : point vector) (s : shape) =\n  let gain = 2.0 in\n  "


def offered(folder, text, **others):
    workspace, path, offset = at_cursor(folder, text, **others)
    return [item.name for item in workspace.completions(path, offset).items]


@pytest.mark.parametrize(
    "line",
    [
        "‸",
        "ga‸",
        "let x = ‸",
        "if (‸",
        "for i = 0 to ‸",
        "points.(‸",
        "let p = { across = ‸",
        "ga‸in\nlet later = 1",
        'Printf.printf "%f %f" ‸',
        "helper 1 ‸",
        "let y = in\n  ‸",
        "let y = in ) let z = ‸",
        "begin match s with Dot -> ‸",
    ],
)
def test_names_in_scope_whatever_the_state_of_the_line(tmp_path, line):
    names = offered(tmp_path, KERNEL + line)
    assert {"gain", "points", "helper", "Circle", "Tile", "sqrt", "thread_idx_x", "then"} <= set(names)
    assert names.index("gain") < names.index("helper") < names.index("sqrt")
    assert not {"later", "across", "+", "Device_sort", "Sarek_raw"} & set(names)
    assert len(names) == len(set(names))


def test_a_name_that_has_left_its_scope_is_not_offered(tmp_path):
    assert "inner" not in offered(tmp_path, KERNEL + "(let inner = 1 in ignore inner); ‸")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("points.(0).‸", ["across", "down"]),
        ("let p = points.(0) in\n  ignore (p.d‸\n", ["across", "down"]),
        ("points.(0) <- { across = 1.0; ‸", ["across", "down"]),
        ("match s with\n  | ‸", ["Dot", "Circle"]),
        ("match (s, s) with\n  | Dot, Ci‸", ["Dot", "Circle"]),
        ("let na‸", []),
        ("for ‸", []),
        ("gain.‸", []),
        ("1.‸", []),
        ("(* ga‸ *) ()", []),
        ('Printf.printf "ga‸', []),
    ],
)
def test_exact_lists(tmp_path, line, expected):
    assert offered(tmp_path, KERNEL + line) == expected


def test_the_first_word_in_braces_is_a_field_or_a_record_to_copy(tmp_path):
    line = "let p = points.(0) in "
    assert offered(tmp_path, KERNEL + line + "points.(1) <- { ‸")[:3] == ["across", "down", "p"]
    names = offered(tmp_path, KERNEL + line + "let q = { ‸")
    assert names[:4] == ["apart", "across", "down", "p"]
    assert not {"sqrt", "Std", "Sarek_vector"} & set(names)


def test_members_of_modules(tmp_path):
    assert {"reduce", "scan"} <= set(block := offered(tmp_path, KERNEL + "Block.‸"))
    assert not {"warps", "gain"} & set(block)
    assert "load" in offered(tmp_path, KERNEL + "let t = Tile.lo‸")
    tools = "let a = 1\nlet[@sarek.module_private] b = 2\nmodule Inner = struct let c = 3 end\ntype t = T"
    assert offered(tmp_path, "let x = Tools.‸", tools=tools) == ["a", "T", "Inner"]
    assert offered(tmp_path, "let x = Tools.Inner.‸", tools=tools) == ["c"]
    assert offered(tmp_path, "open Tools.‸", tools=tools) == ["Inner"]
    assert "c" in offered(tmp_path, "let x = Tools.Inner.(‸", tools=tools)


def test_modules_types_attributes_and_keywords(tmp_path):
    assert {"Tools", "Block"} <= set(modules := offered(tmp_path, "open T‸", tools=""))
    assert "sqrt" not in modules
    assert {"point", "float32", "vector", "matrix", "Vec3"} <= set(types := offered(tmp_path, PRELUDE + "let f (p : ‸"))
    assert "helper" not in types
    assert {"block", "requires"} <= set(offered(tmp_path, KERNEL + "()\n[@@‸"))
    assert "points" in offered(tmp_path, KERNEL + "()\n[@@grid Vector.length po‸")
    assert "kernel" in offered(tmp_path, "let%k‸")
    assert "let%kernel" in offered(tmp_path, PRELUDE + "le‸")


def test_only_a_pipeline_is_offered_kernels(tmp_path):
    text = "let%kernel first (v : int32 vector) = ()\nlet%KIND second (w : int32 vector) =\n  ‸"
    assert "first" in offered(tmp_path, text.replace("KIND", "pipeline"))
    assert "first" not in offered(tmp_path, text.replace("KIND", "kernel"))


def test_an_item_has_its_type_and_documentation(tmp_path):
    workspace, path, offset = at_cursor(tmp_path, "(* Halves it. *)\nlet half x = x /. 2.0G\nlet f y = ha‸")
    answer = workspace.completions(path, offset)
    (item,) = (item for item in answer.items if item.name == "half")
    assert (item.kind, item.detail, item.documentation) == (Kind.FUNCTION, "float64 -> float64", "Halves it.")
    assert answer.span.text == "ha"


def test_inside_a_module_and_a_host_file(tmp_path):
    assert "a" in offered(tmp_path, "module M = struct\n  let a = 1\n  let b = (‸\nend\nlet c = 2")
    assert "a" in offered(tmp_path, "module M = struct\nlet a = 1\nlet b = ‸\nlet%kernel k () = ()\nend")
    assert "a" in offered(tmp_path, "let a = 1\nlet b = ‸ (*\nlet%kernel k () = () *)")
    host = "let () = print_string x\nlet k = [%kernel fun (values : int32 vector) -> values.(0) <- va‸]"
    assert "values" in offered(tmp_path, host, name="host.ml")
    assert offered(tmp_path, host.replace("‸", "").replace("string x", "string x‸"), name="host.ml") == []
