"""Warns of what looks like a kernel in a `.ml` file, but is left to OCaml.

An extension that Sarek does not know is not an error there, since it may be meant for another tool.
"""

from bisect import bisect_right
from collections.abc import Iterator

from sarekc.diagnostics.diagnostic import Diagnostic, Hint
from sarekc.diagnostics.span import Source, Span
from sarekc.diagnostics.suggest import did_you_mean, suggest
from sarekc.syntax import ast
from sarekc.syntax.lexer import KEYWORDS, Token, lex

_FORMS = {"kernel": ("[%kernel", "let%kernel"), "pipeline": ("let%pipeline",)}
_OPENERS = frozenset(form for forms in _FORMS.values() for form in forms)
_HOW_TO_WRITE = {
    "kernel": "a kernel is written `[%kernel fun ... -> ...]` or `let%kernel`",
    "pipeline": "a pipeline is written `let%pipeline`",
}


def skipped_kernels(file: ast.File, source: Source) -> Iterator[Diagnostic]:
    if not file.is_host:
        return
    tokens = lex(source.text).tokens
    for span, noun, hint in _lookalikes(source, tokens):
        yield _warning(f"`{' '.join(span.text.split())}` does not start a {noun}, so this is skipped", span, hint)
    # A kernel with a syntax error is missing from the tree too, and has been reported already.
    if not file.errors:
        for token in _unread_openers(file, tokens):
            noun = token.text.partition("%")[2]
            hint = "attributes, signatures and module types are not searched; move it to a `let` of its own"
            yield _warning(f"this {noun} is in a place that is skipped", Span(source, token.start, token.end), hint)


def no_kernel_note(source: Source) -> Diagnostic:
    """The note for a host file without kernels, which points at the first thing that looks like one."""
    nothing = (Span(source, 0, 0), "kernel", _HOW_TO_WRITE["kernel"])
    span, _, hint = next(_lookalikes(source, lex(source.text).tokens), nothing)
    return Diagnostic("no-kernel", "no kernel was found in this file", span, severity="note").hinting(hint)


def _warning(message: str, span: Span, hint: Hint) -> Diagnostic:
    return Diagnostic("skipped-kernel", message, span, severity="warning").hinting(hint)


def _lookalikes(source: Source, tokens: list[Token]) -> Iterator[tuple[Span, str, Hint]]:
    """The place of each marker that is nearly a kernel's or a pipeline's, which of the two, and a hint."""
    for opener, name, start, end in _markers(tokens):
        word = name.removeprefix("sarek.").removeprefix("sarek_")
        if noun := word if word in _FORMS else did_you_mean(word, _FORMS):
            meant, span = opener + noun, Span(source, start, end)
            yield span, noun, suggest(meant, span) if meant in _FORMS[noun] else _HOW_TO_WRITE[noun]


def _markers(tokens: list[Token]) -> Iterator[tuple[str, str, int, int]]:
    """Each extension and attribute that the scanner passes over: its opener, its name, its start and its end."""
    for index, token in enumerate(tokens):
        if token.kind in ("EXTENSION", "LET_EXTENSION"):
            opener, percent, name = token.text.rpartition("%")
            yield opener + percent, name, token.start, token.end
        elif token.kind == "QUOTED_EXTENSION":
            yield "{%", token.text.lstrip("{%").rstrip("|").split()[0], token.start, token.start + len(token.text)
        elif token.kind in ("ATTRIBUTE", "ITEM_ATTRIBUTE"):
            yield "[@", token.text, token.start, token.end
        elif token.text == "%" and index > 0:
            # This is `fun%kernel`, or a `let%kernel` that a comment or a line break has split.
            before, after = tokens[index - 1], tokens[index + 1]
            if before.kind in KEYWORDS - {"end", "done", "true", "false"} or before.kind == "[":
                yield f"{before.text}%", after.text, before.start, after.end


def _unread_openers(file: ast.File, tokens: list[Token]) -> list[Token]:
    """Kernels do not nest, so each one in the tree came from the last opener before its parameters."""
    openers = [token for token in tokens if token.kind in _OPENERS]
    read = {
        bisect_right(openers, node.parameters[0].span.start, key=lambda token: token.start) - 1
        for node in ast.walk(file.items)
        if isinstance(node, ast.Kernel)
    }
    return [token for index, token in enumerate(openers) if index not in read]
