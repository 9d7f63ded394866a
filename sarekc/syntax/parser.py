"""The parser's entry points."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, error
from sarekc.diagnostics.limits import MAX_BRACKET_DEPTH, MAX_SYNTAX_ERRORS
from sarekc.diagnostics.span import Source, Span
from sarekc.syntax import ast
from sarekc.syntax.lalr import Parse, Start
from sarekc.syntax.lexer import CLOSERS, Token, lex

# Nearly every binary format has a zero byte within this many characters of its start.
_BINARY_HEADER = 64


def parse_partial_file(source: Source, without: Sequence[range] = ()) -> ast.File:
    """Never raises: the result has every independent syntax error, and an `ast.Skipped` for each broken item.

    A source whose name ends in `.ml` is an OCaml host file, of which only Sarek's parts are parsed. The tokens
    that start in the ranges of `without` are left out.
    """
    tokens, comments = lex(source.text)
    for part in without:
        first, last = (
            bisect_left(tokens, at, hi=len(tokens) - 1, key=lambda token: token.start) for at in (part.start, part.stop)
        )
        del tokens[first:last]
    try:
        check_brackets(source, tokens)
        if source.name.endswith(".ml"):
            from sarekc.syntax.ocaml_files import scan_host_file

            file = scan_host_file(source, tokens, lambda part: _parse_items(source, part))
        else:
            file = _parse_items(source, tokens)
        if file.errors and (zero := source.text.find("\0", 0, _BINARY_HEADER)) >= 0:
            raise error("syntax", "this is not a text file", Span(source, zero, zero + 1), "save it as UTF-8")
    except CompileError as failure:
        from sarekc.syntax.skipped import skipped_text

        file = ast.File((skipped_text(source, 0, len(source.text)),), errors=failure.diagnostics)
    return replace(file, comments=tuple(Span(source, start, end) for start, end in comments))


def parse_file(source: Source) -> ast.File:
    """Raises `CompileError` with every independent syntax error."""
    file = parse_partial_file(source)
    if file.errors:
        raise CompileError(file.errors)
    return file


def parse_expression(source: Source) -> ast.Expression:
    """Raises `CompileError` with the first syntax error."""
    return cast(ast.Expression, _parse_phrase(source, "lone_expression"))


def parse_type(source: Source) -> ast.Type:
    """Raises `CompileError` with the first syntax error."""
    return cast(ast.Type, _parse_phrase(source, "lone_type"))


def check_brackets(source: Source, tokens: list[Token]) -> None:
    awaited: list[str] = []
    for token in tokens:
        if token.kind in CLOSERS:
            awaited.append(CLOSERS[token.kind])
            if len(awaited) > MAX_BRACKET_DEPTH:
                message = f"brackets are nested deeper than the limit of {MAX_BRACKET_DEPTH:,}"
                raise error("limit", message, Span(source, token.start, token.end), "name parts of it with `let`")
        elif awaited and token.kind == awaited[-1]:
            awaited.pop()


def _parse_phrase(source: Source, start: Start) -> object:
    tokens = lex(source.text).tokens
    check_brackets(source, tokens)
    parse = Parse.start(source, tokens, start)
    if stopped := _run(parse):
        from sarekc.syntax.explain import explain

        raise CompileError([explain(stopped, is_file=False)])
    return parse.values[0]


def _parse_items(source: Source, tokens: list[Token]) -> ast.File:
    parse = Parse.start(source, tokens, "file")
    errors: list[Diagnostic] = []
    while True:
        refusal = None
        try:
            stopped = _run(parse)
        except CompileError as refused:
            stopped, refusal = parse, refused
        if stopped is None:
            return ast.File(tuple(cast(list[ast.Item], parse.values[0])), errors=tuple(dict.fromkeys(errors)))
        # A correct program never loads the code that explains and recovers.
        from sarekc.syntax import explain, recovery

        if refusal:
            errors += refusal.diagnostics
        elif not (errors and recovery.is_follow_on_error(stopped)):
            errors.append(explain.explain(stopped, is_file=True))
        parse = recovery.skip_broken_item(parse, stopped, to_the_end=len(errors) >= MAX_SYNTAX_ERRORS)


def _run(parse: Parse) -> Parse | None:
    """Reads to the end, or else returns the parser as it stood before the token that does not fit.

    LALR may finish constructs on sight of a token that it then refuses, so a copy reads again and stops short of it.
    """
    stopped = parse.copy(builds=False)
    if parse.read_up_to(len(parse.tokens)):
        return None
    stopped.read_up_to(parse.position)
    return stopped
