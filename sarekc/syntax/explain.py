"""Turns the place where the parser stopped into an error message.

The parser stops at the first token that cannot be right, which is often well after the mistake. So each function here
looks for one family of common mistakes. `explain` tries the most certain first, and falls back on saying which token
was expected.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from sarekc.diagnostics.diagnostic import Diagnostic, Hint, Note
from sarekc.diagnostics.suggest import did_you_mean, suggest
from sarekc.syntax import recovery
from sarekc.syntax.lalr import Parse
from sarekc.syntax.lexer import CLOSERS, END, ITEM_STARTS, KEYWORDS, LETS, PHRASE_ENDS, Token, starts_line
from sarekc.syntax.other_languages import UNSUPPORTED_FEATURES, other_language_hint

_LOOKALIKES = (
    ("\u201c\u201d\u201e\u00ab\u00bb\u2033", '"'),
    ("\u2018\u2019\u2032\u00b4", "'"),
    ("\u2212\u2010\u2011\u2012\u2013\u2014", "-"),
    ("\u00d7\u2217\u00b7", "*"),
    ("\u00f7", "/"),
    ("\u2192", "->"),
    ("\u2190", "<-"),
    ("\u2264", "<="),
    ("\u2265", ">="),
    ("\u2260", "<>"),
)
_FOR_FORM = "write `for i = first to last do ... done`"
_C_BLOCK = "braces make a record; a block is `if c then begin ... end`, or `while c do ... done`"

# Each keyword that a construct needs, the keywords that begin such a construct, and a hint that shows its form.
_REQUIRED_KEYWORDS = (
    ("then", ("if",), "write `if condition then ... else ...`"),
    ("with", ("match",), "write `match value with | pattern -> ...`"),
    ("to", ("for",), _FOR_FORM),
    ("do", ("for", "while"), "a loop's body stands between `do` and `done`"),
)


class _ErrorSite:
    """The parser's state at a syntax error. `token` did not fit, and `item_start` indexes its item's first token."""

    def __init__(self, parse: Parse, is_file: bool) -> None:
        self.parse = parse
        self.accepts = parse.acceptor()
        self.position = parse.position
        self.token = self.near(0)
        self.previous = self.near(-1)
        levels = [item for item in recovery.open_items(parse) if is_file or item.entry]
        self.item_start = levels[-1].first if levels else 0

    def near(self, distance: int) -> Token:
        index = self.position + distance
        return self.parse.tokens[index] if 0 <= index < len(self.parse.tokens) else Token(END, "", 0, 0)

    def item_so_far(self) -> list[Token]:
        return self.parse.tokens[self.item_start : self.position + 1]

    def column(self, index: int) -> int:
        return recovery.column(self.parse.source, self.parse.tokens[index])

    def starts_line(self, index: int) -> bool:
        return starts_line(self.parse.source.text, self.parse.tokens, index)

    def opener(self, awaited: str, kinds: tuple[str, ...] | frozenset[str]) -> int | None:
        """The index of the token that began the construct which `awaited` would continue."""
        unfinished = self.parse.unfinished_before(awaited) or []
        return next((index for index in reversed(unfinished) if self.parse.tokens[index].kind in kinds), None)

    def is_past_item(self) -> bool:
        """Whether the parser ran off the end of the item, so that the mistake is before this token and not at it."""
        if self.token.kind == END:
            return True
        return self.token.kind in ITEM_STARTS and self.column(self.position) <= self.column(self.item_start)

    def found(self) -> str:
        if self.token.kind == END:
            return "the end of the text"
        return "a string" if self.token.kind == "STRING" else f"`{self.text_of(self.token)}`"

    def text_of(self, token: Token) -> str:
        return self.parse.span(token).text[:40]

    def error(self, message: str, token: Token, hint: Hint = None, *notes: Note) -> Diagnostic:
        return Diagnostic("syntax", message, self.parse.span(token), notes=notes).hinting(hint)

    def suggestion(self, candidates: Iterable[str]) -> Hint:
        nearest = did_you_mean(self.token.text, candidates)
        return nearest and suggest(nearest, self.parse.span(self.token))

    def note(self, message: str, index: int) -> Note:
        return Note(message, self.parse.span(self.parse.tokens[index]))


def explain(parse: Parse, *, is_file: bool) -> Diagnostic:
    site = _ErrorSite(parse, is_file)
    families = (_c_comment, _bad_token, _keyword_as_name, _c_syntax, _unsupported_feature, _missing_in)
    for family in (*families, _misplaced, _missing_word):
        if diagnostic := next(family(site), None):
            return diagnostic
    return _unexpected(site)


def _c_comment(site: _ErrorSite) -> Iterator[Diagnostic]:
    for token in site.item_so_far():
        mark = token.text[:2]
        if token.kind == "MULTIPLY" and mark in ("//", "/*"):
            is_users_operator = re.search(rf"\(\s*{re.escape(token.text)}\s*\)", site.parse.source.text)
            if not is_users_operator:
                yield site.error(f"`{mark}` does not start a comment", token, other_language_hint(mark))
            return


def _bad_token(site: _ErrorSite) -> Iterator[Diagnostic]:
    token = site.token
    opening = token._replace(end=token.start + 1)
    if token.kind == "OPEN_COMMENT":
        rest = site.parse.span(token).text
        if rest.startswith("(*)"):
            hint = "for the multiplication operator, write `( * )` with spaces"
        elif rest.count('"') % 2 and "*)" in rest:
            hint = 'a `"` starts a string even in a comment, and that needs closing too'
        else:
            hint = "end it with `*)`; comments nest, so each `(*` inside needs its own"
        yield site.error("this comment is never closed", token._replace(end=token.start + 2), hint)
    # A missing quote makes the string run on to the next one, and turns all that follows inside out.
    ends_open = site.parse.tokens[-2:][0].kind == "OPEN_STRING"
    for earlier in site.item_so_far():
        runs_on = earlier.kind == "STRING" and earlier.text.startswith('"') and re.search(r"[^\\]\n", earlier.text)
        if earlier.kind == "OPEN_STRING" or (runs_on and ends_open):
            quote = earlier._replace(end=earlier.start + 1)
            yield site.error(
                "this string is never closed", quote, 'end it with `"`' if earlier.text[0] == '"' else None
            )
    if token.kind == "INVALID":
        yield site.error(f"{_character_name(token.text)} cannot appear in code", opening, _character_hint(token.text))


def _character_name(character: str) -> str:
    if character.isascii() and character.isprintable():
        return f"`{character}`"
    return f"the character U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()


def _character_hint(character: str) -> str:
    for lookalikes, plain in _LOOKALIKES:
        if character in lookalikes:
            return f"write a plain `{plain}`"
    if character == "'":
        return 'a string is written `"like this"`'
    if character == "\\":
        return "a line needs no mark to go on, and a function is `fun x -> ...`"
    if character == "\ufffd":
        return "it stands for bytes that are not UTF-8; save the file as UTF-8"
    if character.isspace():
        return "write a plain space"
    if not character.isprintable():
        return "it is invisible; delete it"
    if (plain := unicodedata.normalize("NFKC", character)).isascii() and not plain.isdigit():
        return f"write a plain `{plain}`"
    return "outside comments and strings, use only ASCII"


def _keyword_as_name(site: _ErrorSite) -> Iterator[Diagnostic]:
    token, after = site.token, site.near(1)
    if token.text in KEYWORDS and site.accepts("LOWER") and (after.kind in ("=", ":") or site.previous.kind == "."):
        yield site.error(f"`{token.text}` is a keyword, so it cannot be a name", token, f"call it `{token.text}_`")
    if token.kind == ":" and site.previous.text in KEYWORDS and site.near(-2).kind == "(":
        word = site.previous.text
        yield site.error(f"`{word}` is a keyword, so it cannot be a name", site.previous, f"call it `{word}_`")


def _c_syntax(site: _ErrorSite) -> Iterator[Diagnostic]:
    token, previous = site.token, site.previous
    if token.kind == "[" and previous.kind in PHRASE_ENDS and previous.end == token.start and site.accepts("."):
        yield site.error("square brackets do not index", token, f"write `{_as_index(site)}`")
    if token.kind == "[" and previous.kind == ".":
        yield site.error("`.[ ]` does not index a vector or an array", token, "write `v.(i)`")
    if previous.kind == "(" and site.near(-2).kind == "for":
        yield site.error("a `for` loop has no brackets", previous, _FOR_FORM)
    if token.kind == "in" and site.near(-2).kind == "for":
        yield site.error("a `for` loop counts from one integer to another", token, _FOR_FORM)
    if token.kind == "." and site.near(1).kind == "NUMBER" and not site.accepts("."):
        yield site.error("a number cannot start with a point", token, f"write `0.{site.near(1).text}`")
    if token.kind == "NUMBER" and previous.kind == ".":
        if site.near(-2).end < previous.start:
            yield site.error("a number cannot start with a point", previous, f"write `0.{token.text}`")
        yield site.error("a number cannot follow a dot", token, "index with `v.(0)`; unpack a tuple with `let a, b =`")
    for operator in (previous, token):
        if operator.text in ("++", "--", "=>") or (operator.text == "==" and site.accepts("=")):
            yield site.error(f"`{operator.text}` cannot stand here", operator, _operator_hint(operator))
    for word in site.item_so_far():
        if word.text == "elif" and token.kind == "then":
            yield site.error("`elif` is not a keyword", word, other_language_hint(word.text))
    for index in reversed([*site.parse.firsts, site.position]):
        if site.parse.tokens[index].kind == "{" and _is_c_block(site.parse.tokens, index):
            yield site.error("braces do not group statements", site.parse.tokens[index], _C_BLOCK)


def _operator_hint(operator: Token) -> str | None:
    return "a definition takes one `=`" if operator.text == "==" else other_language_hint(operator.text)


def _is_c_block(tokens: list[Token], brace: int) -> bool:
    """Whether what follows the brace cannot be a record, in a place where C would have a block."""
    if brace == 0 or tokens[brace - 1].kind not in (")", "then", "else", "do", "NUMBER", "LOWER", "="):
        return False
    kinds = [token.kind for token in tokens[brace + 1 : brace + 40]]
    if kinds[0] in ("let", "if", "for", "while", "match"):
        return True
    telling = next((kind for kind in kinds if kind in ("=", "with", ":", ";", ",", "}", "<-", ":=")), None)
    return telling in ("<-", ":=")


def _as_index(site: _ErrorSite) -> str:
    """Rewrites the user's own `v[i]` or `m[i, j]` if it is short and simple, and otherwise gives a general example."""
    rest = site.parse.source.text[site.token.end : site.token.end + 40]
    subscript = re.match(r"([^\[\]\n:;]+)\](?:\[([^\[\]\n,:;]+)\])?", rest)
    if subscript is None or site.previous.kind != "LOWER":
        return "v.(i)"
    indices = ", ".join(filter(None, subscript.groups()))
    return f"{site.previous.text}.{{{indices}}}" if "," in indices else f"{site.previous.text}.({indices})"


def _unsupported_feature(site: _ErrorSite) -> Iterator[Diagnostic]:
    token, previous = site.token, site.previous
    kind = token.kind
    if previous.kind == "UPPER" and site.near(-2).kind == "module" and kind in ("(", ":"):
        kind = "functor" if kind == "(" else "sig"
    elif previous.kind == "module" and kind == "type":
        kind = "sig"
    elif kind == "(" and previous.kind == "UPPER" and site.near(-3).kind == "UPPER" and site.near(-4).kind == "module":
        kind = "functor"
    if kind in UNSUPPORTED_FEATURES:
        feature, instead = UNSUPPORTED_FEATURES[kind]
        yield site.error(f"Sarek has no {feature}", token, instead)
    if kind in ("EXTENSION", "LET_EXTENSION", "QUOTED_EXTENSION"):
        nearest = site.suggestion((*LETS, "[%kernel", "[%native"))
        known = ", ".join(f"`{word}`" for word in sorted(LETS - {"let"}))
        hint = nearest or f"Sarek has {known}, `[%kernel` and `[%native`"
        yield site.error(f"unknown extension {site.found()}", token, hint)
    if previous.kind == "(" and kind == "module":
        yield site.error("Sarek has no modules as values", token, "pass the functions themselves")
    if (previous.kind, kind) in (("(", "type"), ("TYPE_VARIABLE", ".")):
        yield site.error("Sarek has no explicit type quantifiers", token, "write `'a`: helpers are generic as it is")
    if (previous.kind, kind) == ("of", "{"):
        yield site.error("Sarek has no inline records", token, "give the record a type of its own, and name that here")
    if kind == "[|" and site.accepts("_"):
        yield site.error("Sarek has no array patterns", token, "match on the elements: `match a.(0), a.(1) with`")
    if previous.kind in ("let", "and") and previous.end == token.start and token.text[:1] in tuple("*+&|@"):
        yield site.error("Sarek has no binding operators", token, "use a plain `let`, or `match`")


def _missing_in(site: _ErrorSite) -> Iterator[Diagnostic]:
    """Finds a `let` without its `in`.

    Such a `let` swallows the lines after it, so the `in` belongs before the first line that is not indented under it.
    """
    opener = site.opener("in", LETS)
    if opener is None:
        return
    tokens = site.parse.tokens
    before = tokens[opener - 1]
    if opener > site.item_start and site.column(opener) <= site.column(site.item_start) and site.is_past_item():
        note = site.note("so this `let` was read as a part of the definition above it", opener)
        if before.kind == ";":
            yield site.error("a definition cannot end in `;`", before, "remove the `;`", note)
        yield site.error(f"expected an expression after `{before.text}`", before, None, note)
    last = next(
        (
            index - 1
            for index in range(opener + 1, site.position + 1)
            if site.starts_line(index)
            and site.column(index) <= site.column(opener)
            and (tokens[index - 1].kind in PHRASE_ENDS or tokens[index - 1].kind == ";")
            and tokens[index].kind not in ("and", "|", "then", "else", "with", "do", "done", "end", ")")
        ),
        None,
    )
    if last is None and site.token.kind in {*LETS, *CLOSERS.values(), END, "if", "for", "while", "match"}:
        last = site.position - 1
    if last is not None:
        is_far = site.parse.span(tokens[last]).line != site.parse.span(tokens[opener]).line
        notes = [site.note("the `let` is here", opener)] if is_far else []
        hint = "write `in` in place of the `;`" if tokens[last].kind == ";" else "write `let name = value in ...`"
        yield site.error("this `let` needs an `in` after its value", tokens[last], hint, *notes)


def _misplaced(site: _ErrorSite) -> Iterator[Diagnostic]:
    token, previous = site.token, site.previous
    is_between_items = site.accepts("type")
    is_in_heading = any(site.accepts(word) for word, _, _ in _REQUIRED_KEYWORDS)
    if token.kind == "<-" and previous.kind == "LOWER" and site.near(-2).kind != ".":
        hint = f"for a `mut` or `ref` variable, write `{previous.text} := ...`"
        yield site.error("`<-` stores only to an element or a field", token, hint)
    if token.kind == "<-" and site.accepts("COMPARE") and not is_in_heading:
        line = next(index for index in range(site.position, -1, -1) if site.starts_line(index))
        if line and site.parse.tokens[line - 1].kind in PHRASE_ENDS:
            yield site.error("expected `;` before the store that follows", site.parse.tokens[line - 1], "add the `;`")
        hint = "write `v.(i) <- x` or `r.f <- x`; is a `;` missing before this statement?"
        yield site.error("what is left of `<-` is not an element or a field", token, hint)
    if token.kind == "else" and not site.accepts("then") and (previous.kind == ";" or site.accepts("COMPARE")):
        hint = "a `;` ends an `if`: put several statements between `begin` and `end`, and no `;` before `else`"
        yield site.error("this `else` belongs to no `if`", token, hint)
    if token.kind == "in" and is_between_items:
        hint = "a definition at the top of a file takes no `in`; inside one, each `in` needs its own `let`"
        yield site.error("this `in` belongs to no `let`", token, hint)
    if token.kind == "[%kernel":
        yield site.error("a kernel must be defined on its own", token, "write `let name = [%kernel fun ... -> ...]`")
    if token.kind in ("let%shared", "let%superstep") and is_between_items:
        hint = "move it into a kernel or helper; if it is in one, the line before needs a `;` or an `in`"
        yield site.error(f"`{token.text}` cannot stand outside a function", token, hint)
    if token.kind in CLOSERS.values() and is_between_items and not site.accepts("end"):
        yield site.error(f"this `{token.text}` closes nothing", token, "remove it, or add what it should close")
    if token.kind == "UPPER" and site.accepts("nonrec"):
        yield site.error("a type's name starts with a small letter", token, f"write `{token.text.lower()}`")
    if token.kind == "LOWER" and site.accepts("UPPER") and previous.kind in ("module", "open", "|"):
        message = "the name of a module or constructor starts with a capital letter"
        yield site.error(message, token, f"write `{token.text[0].upper()}{token.text[1:]}`")
    if token.kind == "," and site.accepts("}"):
        yield site.error("the fields of a record are separated by `;`", token, "write `;` in place of the `,`")
    starts_expression = token.kind in ("if", "for", "while", "match", "fun", "function", "assert", "PRAGMA")
    if starts_expression and site.accepts("COMPARE") and not is_in_heading:
        if site.starts_line(site.position):
            yield site.error(f"expected `;` before the `{token.text}` that follows", previous, "add the `;`")
        hint = "as an argument it needs brackets round it; as a new statement, a `;` before it"
        yield site.error(f"`{token.text}` cannot directly follow a value", token, hint)
    if token.kind == "," and site.accepts("->") and site.accepts(")"):
        yield site.error("expected `)`, but found `,`", token, "each parameter has its own brackets: `(a : t) (b : u)`")


def _missing_word(site: _ErrorSite) -> Iterator[Diagnostic]:
    if site.accepts("if") and site.previous.kind != ";":
        return
    tokens = site.parse.tokens
    for word, kinds, form in _REQUIRED_KEYWORDS:
        if (opener := site.opener(word, kinds)) is not None:
            has_brace = any(token.kind == "{" for token in tokens[opener : site.position])
            hint = _C_BLOCK if has_brace else "write `for i = 0 to n - 1 do ... done`" if word == "to" else form
            yield site.error(
                f"this `{tokens[opener].text}` has no `{word}`", tokens[opener], hint, *_latest_place_note(site, opener)
            )
    for closer in dict.fromkeys(CLOSERS.values()):
        opener = site.opener(closer, tuple(kind for kind in CLOSERS if CLOSERS[kind] == closer))
        if opener is not None and (site.is_past_item() or not _is_closed(site, opener)):
            message = f"this `{site.text_of(tokens[opener])}` has no `{closer}`"
            yield site.error(message, tokens[opener], f"close it with `{closer}`", *_latest_place_note(site, opener))


def _latest_place_note(site: _ErrorSite, opener: int) -> list[Note]:
    """A note at the last place where the missing keyword could stand, unless that line is shown anyway."""
    index = site.position - site.is_past_item()
    lines = {site.parse.span(site.parse.tokens[place]).line for place in (opener, index)}
    where = "after" if site.is_past_item() else "before"
    return [site.note(f"it is needed {where} this at the latest", index)] if len(lines) > 1 else []


def _is_closed(site: _ErrorSite, opener: int) -> bool:
    """Whether the bracket is closed further on, in which case the mistake is between the two."""
    awaited = [CLOSERS[site.parse.tokens[opener].kind]]
    closers = set(CLOSERS.values())
    for token in site.parse.tokens[site.position :]:
        if token.kind in CLOSERS:
            awaited.append(CLOSERS[token.kind])
        elif token.kind in closers and awaited.pop() != token.kind:
            return False
        if not awaited:
            return True
    return False


def _unexpected(site: _ErrorSite) -> Diagnostic:
    expected = _expectation(site)
    if site.is_past_item() and site.position > site.item_start:
        return site.error(f"expected {expected or 'more'} after `{site.text_of(site.previous)}`", site.previous)
    hint: Hint = other_language_hint(site.token.text)
    if expected:
        if site.accepts("type"):
            hint = site.suggestion(ITEM_STARTS) or "a file holds only definitions; statements go in a kernel"
        return site.error(f"expected {expected}, but found {site.found()}", site.token, hint)
    return site.error(f"{site.found()} cannot stand here", site.token, hint)


def _expectation(site: _ErrorSite) -> str | None:
    accepts = site.accepts
    if accepts("if"):
        return "an expression"
    if accepts("COMPARE") and site.previous.kind != "(":
        return "`->`" if accepts("->") else None
    if accepts("nonrec"):
        return "a type's name"
    if accepts("TYPE_VARIABLE"):
        return "a type"
    if accepts("type"):
        return "a definition" if site.position == 0 or site.starts_line(site.position) else None
    marks = [f"`{mark}`" for mark in ("=", "->", "in", "struct", ")", "]", "}", "[", "(", ":") if accepts(mark)]
    if accepts("NUMBER") and site.previous.kind not in PHRASE_ENDS:
        return "a name or a pattern"
    if accepts("LOWER") and site.previous.kind not in PHRASE_ENDS:
        return "a name"
    if accepts("STRING") and not accepts("NUMBER"):
        return "a string"
    return marks[0] if marks else "a name that starts with a capital letter" if accepts("UPPER") else None
