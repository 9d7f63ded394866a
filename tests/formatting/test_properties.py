"""The same tree, the same comments and a fixed point: on random programs, large ones, and all that we have written.

SAREKC_TEST_SENTENCES sets the number of random files that are derived from the grammar.
"""

import os
import random
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks import programs
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.limits import MAX_BRACKET_DEPTH, MAX_TREE_DEPTH
from sarekc.diagnostics.span import Source
from sarekc.formatting import format_source, layouts
from sarekc.formatting.document import Box
from sarekc.stack import on_deep_stack
from sarekc.syntax.parser import parse_partial_file
from tests.formatting.judging import formatted, judged
from tests.formatting.sentences import grammar, sentence, spaced
from tests.random_programs.batches import KINDS
from tests.support.own_files import own_sources
from tests.support.tools import require

# Reads texts that each end in a zero byte, and prints each one's tree in OCaml's canonical form, or `refused`.
READER = r"""
#directory "+compiler-libs";;
#load "ocamlcommon.cma";;
while not (Scanf.Scanning.end_of_input Scanf.Scanning.stdin) do
  let text = Lexing.from_string (Scanf.scanf "%s@\000" Fun.id) in
  print_string (try Pprintast.string_of_structure (Parse.implementation text) with _ -> "refused");
  print_char '\000'
done
"""


@pytest.fixture(scope="module")
def derived():
    rng, coverage = random.Random(1), Counter()
    return [sentence(rng, coverage) for _ in range(int(os.environ.get("SAREKC_TEST_SENTENCES", "700")))], coverage


def test_the_random_files_use_every_rule(derived):
    assert [rule for rules in grammar()[0].values() for rule, _, _ in rules if not derived[1][rule]] == []


def test_random_files_with_comments_between_any_two_tokens(derived):
    rng = random.Random(2)
    for tokens in derived[0]:
        text, comments = spaced(rng, tokens, (" ", " ", " ", "\n", "\n\n\n\t"), rng.choice((0.03, 0.1, 0.4)))
        result = judged(text)
        places = [result.index(comment.partition("\n")[0]) for comment in comments]
        assert places == sorted(places)
        for comment, place in zip(comments, places, strict=True):
            before = text[: text.index(comment)].rpartition("\n")[2].split()
            # A comment after a mark that may be dropped or moved has nothing to stay with.
            if before and before[-1][-1] not in "|;," and text.partition(comment)[2].startswith("\n"):
                assert result[:place].rpartition("\n")[2].strip(), f"{comment} left its line in:\n{result}"


def test_line_breaks_have_no_effect(derived):
    rng = random.Random(3)
    for tokens in derived[0][::3]:
        assert formatted(spaced(rng, tokens)[0]) == formatted(" ".join(tokens))


def test_ocaml_reads_the_same_tree(derived, tmp_path):
    require("ocaml")
    before = [" ".join(tokens) for tokens in derived[0]]
    (tmp_path / "reader.ml").write_text(READER)
    given = "".join(f"{text}\0" for text in (*before, *map(formatted, before)))
    command = ["ocaml", "-w", "-a", "reader.ml"]
    trees = subprocess.run(command, cwd=tmp_path, input=given, text=True, capture_output=True, check=True).stdout
    *trees, _ = trees.split("\0")
    read = [each for each in zip(before, trees, trees[len(before) :], strict=False) if each[1] != "refused"]
    assert len(read) > len(before) // 2
    assert [(text, old, new) for text, old, new in read if old != new] == []


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_the_random_programs_of_the_compilers_tests(kind):
    judged(kind.text([kind.program(1, number) for number in range(2)], number=0))


def test_every_file_and_example_that_we_have():
    texts = {source.text for source in own_sources() if not source.name.endswith(".ml")}
    assert len(texts) > 200
    for text in texts:
        if errors := parse_partial_file(Source("k.sarek", text)).errors:
            with pytest.raises(CompileError) as refusal:
                formatted(text)
            assert [each.message for each in refusal.value.diagnostics] == [each.message for each in errors]
        else:
            judged(text)


GROWING = {
    **{each.__name__: lambda n, each=each: each(n)["main.sarek"] for each in programs.GROWING},
    "brackets": lambda n: "let a = " + "f (fun x -> " * n + "1" + " (* b *))" * n,
    "branches": lambda n: "let a = " + "if b then " * n + "c" + " else d" * n,
    "chain": lambda n: "let a = " + "if b then c else " * n + "d",
    "matches": lambda n: "let a = " + "match b with C -> " * n + "d",
    "values": lambda n: "let a = " + "let b = " * n + "c" + " in d" * n,
    "comments": lambda n: "let a = " + "fun b -> " * n + "c" + " (* d *)\n;" * n,
}


def work(text):
    """The number of calls that formatting takes, which unlike its time is the same in every run."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        format_source.__wrapped__(Source("k.sarek", text))
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("program", GROWING.values(), ids=GROWING)
def test_the_work_is_linear(program):
    formatted(program(1))
    small, large = (on_deep_stack(work)(program(count)) for count in (30, 120))
    assert large < 4.2 * small


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("lines", 10_000),
        ("terms", MAX_TREE_DEPTH - 10),
        ("branches", MAX_TREE_DEPTH - 10),
        ("brackets", MAX_BRACKET_DEPTH),
    ],
)
def test_the_largest_programs_overflow_nothing(name, count):
    text = GROWING[name](count)
    result = formatted(text)
    assert "".join(result.split()) == "".join(text.split())
    assert len(result) < 20 * len(text)


def test_a_bug_that_loses_a_token_is_caught(monkeypatch):
    monkeypatch.setitem(layouts._LAYOUTS, "negation", lambda _, operand: Box(operand.parts))
    with pytest.raises(AssertionError, match="would change the tokens"):
        formatted("let a = -b")
