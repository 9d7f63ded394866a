"""The grammar as a whole: its conflicts, its link to `build`, and the cache of its tables."""

import logging
import os
import re
import subprocess
import sys
import typing

from lark import Lark, logger

from sarekc.syntax import build, tables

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
            tables.grammar_text(), parser="lalr", lexer="basic", debug=True, start=list(typing.get_args(tables.Start))
        )
    spellings = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    found = {}
    for terminal, rule in re.findall(r"conflict for terminal (\w+):.*\n.*? \* <(\w+) :", caplog.text):
        found.setdefault(rule, set()).add(spellings.get(terminal, terminal))
    assert {rule: " ".join(sorted(kinds)) for rule, kinds in found.items()} == CONFLICTS


def test_every_rule_can_be_built():
    for made, _, function, kept in tables.load_tables().rules:
        assert callable(getattr(build, function)) if function else len(kept) == 1, made


def test_no_rule_is_spelt_like_a_token():
    spellings = set(re.findall(r'"([^"]+)"', tables.grammar_text()))
    assert not spellings & {made for made, *_ in tables.load_tables().rules}


def test_lark_runs_only_when_the_cache_is_cold_or_damaged(tmp_path):
    def loads_lark():
        script = "import sys; from sarekc.syntax import tables; tables.load_tables(); print('lark' in sys.modules)"
        environment = {**os.environ, "SAREKC_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "True\n"

    assert loads_lark()
    assert not loads_lark()
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert loads_lark()
