import pytest

from sarekc.editing.answers import Refusal
from tests.editing import sweeps
from tests.editing.asking import ROOT, at_cursor, edited

GENERIC = "let%kernel NAME (v : 'a vector) = v.(0) <- v.(1) [@@types int32, float32]\n"


def renamed(folder, text, new, **others):
    workspace, path, offset = at_cursor(folder, text, **others)
    return {file.stem: text for file, text in edited(workspace.rename(path, offset, new)).items()}


@pytest.mark.parametrize(
    "template",
    [
        "let f NAME = let g old = old in g NAME (* old *)",
        "let rec NAME n = if n = 0 then 0 else NAME (n - 1)",
        "let f () = let NAME = mut 0 in NAME := NAME + 1; NAME",
        "type t = A of int32 | B of int32\nlet f (A NAME | B NAME) = NAME",
        "type NAME = { x : int32 }\nlet f (v : NAME vector) : NAME = v.(0)",
        "type t = { NAME : int32 }\ntype u = { old : bool }\nlet f (r : t) = { r with NAME = r.NAME }",
        'let f NAME : int32 = [%native { cuda = "${NAME} + ${NAME}"; opencl = "old(${ NAME })" }]',
        "let%kernel k (NAME : int32 vector) = () [@@grid Vector.length NAME] [@@requires Vector.length NAME > 0]",
        GENERIC + "let%pipeline p (v : int32 vector) = NAME v; NAME_int32 v",
        "let f NAME = NAME\nlet broken old = (",
        "let%kernel k (v : int32 vector) = let%shared (NAME : int32) = 8 in NAME.(0) <- 1",
        'let%sarek_intrinsic (NAME : int32 -> int32) = { cuda = "old" }\nlet f = NAME',
    ],
)
def test_exactly_the_mentions_change(tmp_path, template):
    first, *rest = template.split("NAME")
    for cursor in range(len(rest)):
        text = first + "".join("‸" * (cursor == place) + "old" + part for place, part in enumerate(rest))
        assert renamed(tmp_path, text, "young") == {"main": template.replace("NAME", "young")}


def test_constructors_and_modules(tmp_path):
    text = "module M = struct type t = { x : int32; y : int32 } type u = A end\n"
    text += "let r = { M.x = 1; M.y = 2 }\nlet f M.A = M.(A)"
    assert renamed(tmp_path, text.replace("M", "‸M", 1), "N")["main"] == text.replace("M", "N")
    assert renamed(tmp_path, text.replace("A", "‸A", 1), "B")["main"] == text.replace("A", "B")


def test_a_shorthand_field_is_written_out(tmp_path):
    text = "type t = { x : int32 }\nlet make x = { x }\nlet get { x } = x"
    assert renamed(tmp_path, text.replace("x :", "‸x :"), "y")["main"].splitlines()[1:] == [
        "let make x = { y = x }",
        "let get { y = x } = x",
    ]
    assert "let make y = { x = y }\n" in renamed(tmp_path, text.replace("make x", "make ‸x"), "y")["main"]
    assert renamed(tmp_path, text + "‸", "y")["main"].endswith("let get { x = y } = y")
    annotated = "type t = { x : int32 }\nlet f { x : int32 } = { x : int32 ; }"
    assert renamed(tmp_path, annotated.replace("x", "‸x", 1), "y")["main"].endswith(
        "{ y : int32 = x } = { y : int32 = x ; }"
    )


def test_other_files_change_too(tmp_path):
    others = {"tools": "let old = 1\nlet b = old", "user": "open Tools\nlet c = old", "stranger": "let old = 2"}
    assert renamed(tmp_path, "let a = Tools.‸old", "young", **others) == {
        "main": "let a = Tools.young",
        "tools": "let young = 1\nlet b = young",
        "user": "open Tools\nlet c = young",
    }


@pytest.mark.parametrize(
    ("text", "new", "why"),
    [
        ("let f ‸a = let b = 1 in a + b", "b", "would change what `a` means on line 1"),
        ("let b = 1\nlet f ‸a = a + b", "b", "would change what `b` means on line 2"),
        ("let ‸f x = x\nlet g y = exp y", "exp", "would change what `exp` means"),
        ("let f ‸a b = 0", "b", "would cause an error"),
        ("type a = { x : int32 }\ntype b = { ‸y : int32 }\nlet f r = r.x", "x", "would change what `x` means"),
        ("let ‸a = 1\nlet b = (a", "c", "an error hides the meaning of `a` on line 2"),
        ("let ‸a = 1\nlet b = (c", "c", "an error hides the meaning of `c` on line 2"),
        ('let ‸a = 1\nlet b = "open\nlet d = a', "c", "an error hides the meaning of `a` on line 3"),
        ('let ‸a = 1\nlet b = [%native { cuda = "${a}" }] + (', "c", "an error hides the meaning of `a` on line 2"),
        (GENERIC.replace("NAME", "‸k") + "let%pipeline p (v : int32 vector) = (k_int32 v", "j", "of `k_int32`"),
        ("module M = struct type t = int32 type ‸u = int64 end\nlet f () = Array.create M 4", "t", "what `M` means"),
        ("let f ‸a = (a", "c", "syntax error"),
        ("let ‸a = 1", "B", "starts with a small letter"),
        ("let ‸a = 1", "then", "no keyword"),
        ("let ‸a = 1", "mod", "no keyword"),
        ("let ‸a = 1", "", "one word"),
        ("let ‸a = 1", "b (* c *)", "one word"),
        ("type t = ‸A", "b", "starts with a capital"),
        ("let a = ‸sqrt", "b", "a part of Sarek"),
        ("let a = Block.‸reduce", "b", "a part of Sarek"),
        ("let a = ‸Tools.b", "B", "named after its file, tools.sarek"),
        ("let ( ‸+| ) a b = a", "c", "an operator"),
        ("let a = ‸1", "b", "no name here"),
    ],
)
def test_refusals(tmp_path, text, new, why):
    with pytest.raises(Refusal, match=why):
        renamed(tmp_path, text, new, tools="let b = 1")


def test_a_capture_in_a_file_that_never_mentions_the_old_name_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"would change what `young` means on line 3 of user\.sarek"):
        renamed(tmp_path, "let ‸old = 1", "young", user="let young = 2\nopen Main\nlet a = young")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("user.sarek", "let b = (Main.old"),
        ("user.sarek", "let b = (Relay.Inner.old"),
        ("user.sarek", "(* open\nlet b = Main.old"),
        ("needs_a_flag/user.sarek", "let b = Main.old"),
        ("user.ml", "let () = print_int Main.old"),
    ],
)
def test_a_file_whose_import_was_not_followed_stops_a_rename(tmp_path, name, text):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    own = {"name": "main.ml", "relay": "module Inner = Main", "stranger": "let c = (Block.old"}
    with pytest.raises(Refusal, match=r"`old` on line \d of user"):
        renamed(tmp_path, "let[@sarek.module] ‸old = 1", "young", **own)
    (tmp_path / name).unlink()
    assert set(renamed(tmp_path, "let[@sarek.module] ‸old = 1", "young", **own)) == {"main"}


def test_a_linked_file_must_stay_right_in_each_of_its_folders(tmp_path):
    for folder in ("a", "z"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "user.sarek").symlink_to(tmp_path / "user.sarek")
    (tmp_path / "user.sarek").write_text("let b = Main.old")
    (tmp_path / "z/main.sarek").write_text("let old = 2")
    with pytest.raises(Refusal, match=r"user\.sarek"):
        renamed(tmp_path, "let ‸old = 1", "young")
    for folder in ("a", "z"):
        (tmp_path / folder / "main.sarek").unlink(missing_ok=True)
        (tmp_path / folder / "main.sarek").symlink_to(tmp_path / "main.sarek")
    (tmp_path / "main.sarek").touch()
    assert renamed(tmp_path, "let ‸old = 1", "young") == {"main": "let young = 1", "user": "let b = Main.young"}


def test_ocaml_cannot_use_the_names_of_a_sarek_file(tmp_path):
    host = "let k = [%kernel fun (v : int32 vector) -> v.(0) <- Main.old]\nlet id old = old"
    (tmp_path / "host.ml").write_text(host)
    assert renamed(tmp_path, "let ‸old = 1", "young")["host"] == host.replace("Main.old", "Main.young")


def test_a_name_that_the_host_may_use_is_refused(tmp_path):
    text = "let clear = [%kernel fun (v : int32 vector) -> v.(0) <- 0]\nlet () = run clear v"
    with pytest.raises(Refusal, match="the OCaml around the kernels may use `clear` on line 2"):
        renamed(tmp_path, text.replace("clear", "‸clear", 1), "wipe", name="host.ml")
    with pytest.raises(Refusal, match="the OCaml around the kernels may use `run` on line 2"):
        renamed(tmp_path, text.replace("clear v", "v").replace("clear", "‸clear"), "run", name="host.ml")
    assert (
        "fun (w : int32 vector) -> w.(0)" in renamed(tmp_path, text.replace("(v", "(‸v"), "w", name="host.ml")["host"]
    )


@pytest.mark.parametrize("name", ["examples/shapes", "examples/fused_chain", "tests/programs/segmented_scan"])
def test_a_share_of_the_sweeps(name):
    path = ROOT / f"{name}.sarek"
    assert sweeps.renamings(path, 20) >= 8
    assert list(sweeps.missed_completions(path, 20)) == []
    assert sweeps.ask_about_damage(path, 10) >= 10


def test_a_file_that_has_become_a_link_is_renamed_where_it_now_is(tmp_path):
    workspace, path, offset = at_cursor(tmp_path, "let a = Tools.‸old", tools="let old = 1")
    assert workspace.rename(path, offset, "young")
    (tmp_path / "lib").mkdir()
    (tmp_path / "tools.sarek").symlink_to((tmp_path / "tools.sarek").rename(tmp_path / "lib" / "tools.sarek"))
    texts = edited(workspace.rename(path, offset, "young"))
    assert sorted(texts.values()) == ["let a = Tools.young", "let young = 1"]
