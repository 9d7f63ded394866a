"""Finds where parsing can go on after a syntax error. Indentation is the guide, since brackets may be the error."""

from sarekc.syntax.lexer import LETS, Token
from sarekc.syntax.machine import Machine

ITEM_STARTS = LETS - {"let%shared", "let%superstep"} | {"type", "module", "open"}


def column(machine: Machine, token: Token) -> int:
    return machine.span(token).column


def starts_line(machine: Machine, index: int) -> bool:
    tokens = machine.tokens
    return index == 0 or "\n" in machine.source.text[tokens[index - 1].end : tokens[index].start]


def open_items(machine: Machine) -> list[tuple[int, int]]:
    """The unfinished item of the file and of each open `struct`, outermost first: its stack height and first token."""
    firsts = [*machine.firsts, machine.position]
    table = machine.tables.states
    return [(entry + 1, firsts[entry + 1]) for entry, state in enumerate(machine.states) if "item" in table[state]]


def skip_to_next_item(machine: Machine) -> bool:
    """Drops the broken item, and moves to the next line that starts an item beside or outside it, if there is one."""
    levels = open_items(machine)
    if not levels:
        return False
    columns = [column(machine, machine.tokens[first]) for _, first in levels]
    for index in range(max(machine.position, levels[-1][1] + 1), len(machine.tokens)):
        token = machine.tokens[index]
        if not (token.kind in ITEM_STARTS or token.kind == "end") or not starts_line(machine, index):
            continue
        here = column(machine, token)
        if token.kind == "end":
            level = len(levels) - 1 if len(levels) > 1 and here < columns[-1] else None
        else:
            level = 0 if here <= columns[0] else len(levels) - 1 if here == columns[-1] else None
        if level is not None:
            machine.unwind(levels[level][0])
            machine.position = index
            return True
    return False


def is_aftershock(machine: Machine) -> bool:
    """Whether the parser stopped only because it went on in the middle of a body that is not indented."""
    token = machine.tokens[machine.position]
    return token.kind in ("in", "end") and machine.accepts("type")
