"""After an edit, a workspace leaves some kernels out of its check. Its answers are still those of a new workspace."""

import random

import pytest

from benchmarks.editing import EXAMPLES, program
from sarekc.driver import Options
from sarekc.editing.answers import Kind
from sarekc.editing.workspace import Workspace
from sarekc.syntax.lexer import lex
from sarekc.typecheck import items

FILLER = "".join(f"let%kernel filler{n} (v : int32 vector) =\n  v.(0) <- {' + 1' * 60}\n\n" for n in range(10))
SMALL = f"""\
let twice x = x +. x

let quadruple x = twice (twice x)

{FILLER}let%kernel first (v : float32 vector) = v.(0) <- quadruple v.(1)

let%kernel second (v : float32 vector) = v.(0) <- sqrt (Float32.abs v.(1))

let%pipeline both (v : float32 vector) = second v

let%kernel last (v : int32 vector) = v.(0) <- 7
"""


def opened(path, text):
    workspace = Workspace([], Options(include_dirs=[EXAMPLES]))
    workspace.set_buffer(path, text)
    return workspace


def errors(workspace, path):
    found = workspace.check(path).diagnostics
    return [(each.span.source.name, *each.span[1:], each.message, each.hint) for each in found]


def at_cursor(workspace, path, offset):
    """A kernel cannot launch another, so it does not matter whether a broken one is offered the others."""
    hover, offered = workspace.hover(path, offset), workspace.completions(path, offset).items
    values = [each for each in offered if each.kind not in (Kind.KERNEL, Kind.PIPELINE)]
    return hover and (hover.code, hover.paragraphs), values


@pytest.fixture
def checked_kernels(monkeypatch):
    names, check = [], items.check_kernel
    monkeypatch.setattr(items, "check_kernel", lambda *given: names.append(given[1].name) or check(*given))
    return names


@pytest.mark.parametrize(
    ("old", "new", "checked"),
    [
        ("<- 7", "<- wrong", ["last"]),
        ("<- 7", "<- (7 +", []),
        ("<- 7\n", "<- 7\n[@@blok 2]", ["last"]),
        ("x +. x", "x && x", ["filler0", "first"]),
        ("x +. x", "(x +.", ["filler0", "first"]),
        ("second (v : float32", "second (v : int32", ["second", "both"]),
        ("= second v", "= last v", ["second", "both", "last"]),
        ("<- 7", "<- 7\nlet added = wrong", ["last"]),
        ("let quadruple", "let added = wrong\nlet quadruple", ["filler0", "first"]),
        ("let quadruple", "let sqrt = 1\nlet quadruple", None),
        ("let quadruple", "let ( + ) a b = a && b\nlet quadruple", None),
        ("let quadruple", "let sqrt", None),
        ("let%kernel last", "let%kernel filler3", None),
        ("let quadruple", "module Float32 = struct end\nlet quadruple", None),
        ("x +. x", "(* x +. x", None),
    ],
)
def test_only_what_an_edit_can_affect_is_checked_again(tmp_path, checked_kernels, old, new, checked):
    path, text = tmp_path / "main.sarek", SMALL.replace(old, new)
    expected = errors(opened(path, text), path)
    workspace = opened(path, SMALL)
    assert errors(workspace, path) == []
    workspace.set_buffer(path, text)
    checked_kernels.clear()
    assert errors(workspace, path) == expected != []
    assert checked is None or checked_kernels == checked


def test_a_change_of_an_import_reaches_a_kernel_that_was_left_out(tmp_path):
    path, text = tmp_path / "main.sarek", SMALL.replace("Float32.abs v.(1)", "Helper.one")
    workspace = opened(path, text)
    workspace.set_buffer(tmp_path / "helper.sarek", "let one = 1.0")
    assert errors(workspace, path) == []
    workspace.set_buffer(path, text.replace("<- 7", "<- 8"))
    assert tmp_path / "helper.sarek" in workspace.check(path).depends_on
    workspace.set_buffer(tmp_path / "helper.sarek", "let one = true")
    assert len(errors(workspace, path)) == 1


def test_an_error_that_a_syntax_error_had_hidden_appears(tmp_path):
    path, text = tmp_path / "main.sarek", SMALL.replace("<- 7", "<- hidden")
    workspace = opened(path, text.replace("twice (twice x)", "(twice\nhidden"))
    assert len(errors(workspace, path)) == 1
    workspace.set_buffer(path, text)
    assert [message for *_, message, _ in errors(workspace, path)] == ["unknown name `hidden`"]


def test_a_pipeline_is_offered_every_earlier_kernel(tmp_path):
    path, text = tmp_path / "main.sarek", SMALL.replace("= second v", "= fil v")
    workspace = opened(path, SMALL)
    workspace.check(path)
    workspace.set_buffer(path, text)
    assert "filler7" in [each.name for each in workspace.completions(path, text.index("fil v") + 3).items]


def random_edits(path, seed, count):
    """Makes a few edits near each other, as a person does."""
    rng, text = random.Random(seed), program().replace("@\n", "1.0\n")
    workspace = opened(path, text)
    workspace.check(path)
    centre = rng.randrange(len(lex(text).tokens))
    for _ in range(count):
        tokens = lex(text).tokens[:-1]
        token = tokens[max(0, min(len(tokens) - 1, centre + rng.randrange(-15, 15)))]
        other = rng.choice(tokens).text
        definitions = [f"{token.text}\nlet {name} = true\n" for name in (other, "unheard_of")]
        typed = rng.choice(["", f"{token.text}x", f"{token.text} {token.text}", "1.0", "(", other, *definitions])
        text, cursor = text[: token.start] + typed + text[token.end :], token.start + len(typed)
        workspace.set_buffer(path, text)
        fresh = opened(path, text)
        assert errors(workspace, path) == errors(fresh, path), seed
        assert at_cursor(workspace, path, cursor) == at_cursor(fresh, path, cursor), seed


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_of_the_examples(tmp_path, seed):
    random_edits(tmp_path / "main.sarek", seed, 3)
