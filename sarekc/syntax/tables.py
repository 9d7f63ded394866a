"""Has Lark make the LALR tables from `grammar/sarek.lark`, and keeps them in the cache as plain data.

Loading them takes about a millisecond and does not import Lark.
"""

import functools
import marshal
import typing

from sarekc import cache
from sarekc.resources import resource_folder

Start: typing.TypeAlias = typing.Literal["file", "lone_expression", "lone_type"]

Rule: typing.TypeAlias = tuple[str, int, str | None, tuple[int, ...]]
"""What it makes, how many parts it has, the name of its function in `build`, and which parts that is given."""

_FORMAT = 1


class Tables(typing.NamedTuple):
    """`states[state][symbol]` is the state to shift to, or else `~n` to reduce by `rules[n]`."""

    states: list[dict[str, int]]
    rules: list[Rule]
    first_states: dict[str, int]
    last_states: dict[str, int]


def grammar_text() -> str:
    return (resource_folder("grammar") / "sarek.lark").read_text(encoding="utf-8")


@functools.cache
def load_tables() -> Tables:
    grammar = grammar_text()
    key = f"{_FORMAT} {grammar}"
    if data := cache.load("grammar", key):
        return Tables(*marshal.loads(data))
    tables = make_tables(grammar)
    cache.store("grammar", key, marshal.dumps(tuple(tables)))
    return tables


def make_tables(grammar: str) -> Tables:
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    lark = Lark(grammar, parser="lalr", lexer="basic", start=list(typing.get_args(Start)))
    table = lark.parser.parser.parser.parse_table
    spellings = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    numbers = {rule: number for number, rule in enumerate(lark.rules)}
    states = [
        {
            spellings.get(symbol, str(symbol)): target if action is Shift else ~numbers[target]
            for symbol, (action, target) in table.states[state].items()
        }
        for state in range(len(table.states))
    ]
    rules = [
        (
            str(rule.origin.name),
            len(rule.expansion),
            rule.alias and str(rule.alias),
            tuple(
                position
                for position, symbol in enumerate(rule.expansion)
                if rule.options.keep_all_tokens or symbol.name not in spellings
            ),
        )
        for rule in lark.rules
    ]
    return Tables(states, rules, table.start_states, table.end_states)
