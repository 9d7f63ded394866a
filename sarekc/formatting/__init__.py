"""Formats Sarek source in the one style of docs/formatting.md.

`style` turns the concrete syntax tree into a `document` of tokens, boxes and possible line breaks. It never sees a
comment: `gaps` collects what lies between the tokens, and `printer` puts that back as it chooses the breaks.
"""

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Source, Span
from sarekc.formatting.gaps import Tokens, read_tokens
from sarekc.formatting.printer import print_document
from sarekc.formatting.style import file_document
from sarekc.stack import on_deep_stack
from sarekc.syntax.concrete import parse_concrete


@on_deep_stack
def format_source(source: Source) -> str:
    """Returns the formatted text, with LF line ends. Raises `CompileError` for syntax errors, and for a `.ml` file."""
    if source.name.endswith(".ml"):
        hint = "format an OCaml file with ocamlformat"
        raise error("unsupported", "only Sarek files can be formatted, and this is OCaml", Span(source, 0, 0), hint)
    before = read_tokens(source.text)
    while True:
        text = print_document(file_document(parse_concrete(source, before.all, before.optional)), before)
        after = before if text == source.text else read_tokens(text)
        _check_nothing_lost(source, before, after)
        # A comment that was followed by code may now end its line, and then no longer counts towards the line's width.
        # Another round gives what formatting the result would. No comment ever changes back, so the rounds end.
        if after.suffix_count == before.suffix_count:
            return text
        source, before = Source(source.name, text), after


def _check_nothing_lost(source: Source, before: Tokens, after: Tokens) -> None:
    """The last defence of the user's file against a bug in this package."""
    if before.content() != after.content():
        raise AssertionError(f"formatting would change the tokens or comments of {source.name}, so it is left alone")
