"""The parser's entry points. Each gives a tree, or raises `CompileError` with every independent syntax error."""

from typing import cast

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, error
from sarekc.diagnostics.limits import MAX_BRACKET_DEPTH, MAX_SYNTAX_ERRORS
from sarekc.diagnostics.span import Source, Span
from sarekc.syntax import ast
from sarekc.syntax.lexer import CLOSERS, Token, tokenise
from sarekc.syntax.machine import Machine
from sarekc.syntax.tables import Start


def parse_file(source: Source) -> ast.File:
    """A source whose name ends in `.ml` is an OCaml host file, of which only Sarek's parts are parsed."""
    tokens = _tokens(source)
    if source.name.endswith(".ml"):
        from sarekc.syntax.ocaml_files import scan_host_file

        return scan_host_file(source, tokens, lambda part: _parse_items(source, part))
    return ast.File(tuple(_parse_items(source, tokens)))


def parse_expression(source: Source) -> ast.Expression:
    return cast(ast.Expression, _parse(source, _tokens(source), "lone_expression"))


def parse_type(source: Source) -> ast.Type:
    return cast(ast.Type, _parse(source, _tokens(source), "lone_type"))


def _parse_items(source: Source, tokens: list[Token]) -> list[ast.Item]:
    return cast(list[ast.Item], _parse(source, tokens, "file"))


def _tokens(source: Source) -> list[Token]:
    tokens = tokenise(source.text)
    awaited: list[str] = []
    for token in tokens:
        if token.kind in CLOSERS:
            awaited.append(CLOSERS[token.kind])
            if len(awaited) > MAX_BRACKET_DEPTH:
                message = f"brackets are nested deeper than the limit of {MAX_BRACKET_DEPTH:,}"
                raise error("limit", message, Span(source, token.start, token.end), "name parts of it with `let`")
        elif awaited and token.kind == awaited[-1]:
            awaited.pop()
    return tokens


def _parse(source: Source, tokens: list[Token], start: Start) -> object:
    machine = Machine(source, tokens, start)
    errors: list[Diagnostic] = []
    while len(errors) < MAX_SYNTAX_ERRORS:
        refusal = None
        try:
            if machine.run():
                break
        except CompileError as refused:
            refusal = refused
        # A correct program never loads the code that explains and recovers.
        from sarekc.syntax import explain, recovery

        if refusal:
            errors += refusal.diagnostics
        elif not (errors and recovery.is_aftershock(machine)):
            errors.append(explain.explain(machine))
        if not recovery.skip_to_next_item(machine):
            break
    if errors:
        raise CompileError(dict.fromkeys(errors))
    return machine.values[-1]
