"""The grammar as a whole: its conflicts, its link to `build`, and the cache of its parser."""

import logging
import os
import re
import subprocess
import sys
import typing
from concurrent.futures import ThreadPoolExecutor

import pytest
from lark import Lark, logger

from sarekc.syntax import build, lalr

# By rule: the tokens that could either go on with it, or end it and an open `let`, `if` or `match`. Going on wins.
CONFLICTS = {
    "atom": ".",
    "concatenation": "+ +. - -. ADD CONCATENATE",
    "conjunction": "= COMPARE CONJUNCTION",
    "disjunction": "DISJUNCTION",
    "expression": ":=",
    "operand": "else |",
    "power": "POWER",
    "sequence": ";",
    "sum": "* MULTIPLY",
    "tuple": ",",
}


def test_every_shift_reduce_conflict_is_an_intended_one(caplog):
    with caplog.at_level(logging.WARNING, logger=logger.name):
        lark = Lark(
            lalr.grammar_text(), parser="lalr", lexer="basic", debug=True, start=list(typing.get_args(lalr.Start))
        )
    spellings = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    found = {}
    for terminal, rule in re.findall(r"conflict for terminal (\w+):.*\n.*? \* <(\w+) :", caplog.text):
        found.setdefault(rule, set()).add(spellings.get(terminal, terminal))
    assert {rule: " ".join(sorted(kinds)) for rule, kinds in found.items()} == CONFLICTS


def test_every_rule_can_be_built():
    """An alternative with no alias must not reach a function by its rule's name, and must have one part to pass on."""
    parser = lalr.load_parser()
    quoted = {terminal.name for terminal in parser.terminals}
    for rule in parser.rules:
        if rule.alias:
            assert callable(getattr(build, rule.alias))
        else:
            assert not hasattr(build, rule.origin.name), rule
            assert len(rule.expansion) == 1 or sum(part.name not in quoted for part in rule.expansion) == 1, rule


SCRIPT = """
import lark
from sarekc.diagnostics.span import Source
from sarekc.syntax.parser import parse_file

saves, save = [], lark.Lark.save
lark.Lark.save = lambda *arguments: saves.append(save(*arguments))
assert len(parse_file(Source("k.sarek", "let a = 1 let b = a + 2")).items) == 2
print(len(saves))
"""


def analyses_the_grammar(cache):
    environment = {**os.environ, "SAREKC_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, text=True, capture_output=True, check=True)
    assert result.stderr == ""
    return result.stdout == "1\n"


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:-999] + b"\xff" + data[-998:]])
def test_the_grammar_is_analysed_only_when_the_cache_is_cold_or_damaged(tmp_path, damage):
    assert analyses_the_grammar(tmp_path)
    assert not analyses_the_grammar(tmp_path)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert analyses_the_grammar(tmp_path)
    assert not analyses_the_grammar(tmp_path)


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert analyses_the_grammar(tmp_path / "file" / "cache")


def test_concurrent_builds_leave_one_whole_entry(tmp_path):
    with ThreadPoolExecutor(3) as pool:
        assert any(list(pool.map(analyses_the_grammar, [tmp_path] * 3)))
    assert len(list(tmp_path.iterdir())) == 1
    assert not analyses_the_grammar(tmp_path)
