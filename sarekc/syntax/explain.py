"""Says why the parser stopped, in the words of the source.

The parser stops at the first token that cannot be right, which is often well after the slip. So each function here
looks for one family of slips, the surest first, and the last says only what was expected.
"""

import re
import unicodedata
from collections.abc import Iterator

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.suggest import did_you_mean
from sarekc.syntax import recovery
from sarekc.syntax.lalr import Parse
from sarekc.syntax.lexer import CLOSERS, END, ITEM_STARTS, KEYWORDS, LETS, PHRASE_ENDS, Token, starts_line
from sarekc.syntax.other_languages import LACKED_FEATURES, foreign_name_hint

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

# What may be awaited, the tokens that start the wait, and the whole form.
_AWAITED = (
    ("then", ("if",), "write `if condition then ... else ...`"),
    ("with", ("match",), "write `match value with | pattern -> ...`"),
    ("to", ("for",), _FOR_FORM),
    ("do", ("for", "while"), "a loop's body stands between `do` and `done`"),
)


class _Scene:
    """The place where the parser stopped."""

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
        """The index of the token whose construct `awaited` would continue."""
        unfinished = self.parse.unfinished_before(awaited) or []
        return next((index for index in reversed(unfinished) if self.parse.tokens[index].kind in kinds), None)

    def is_past_item(self) -> bool:
        """Whether the parser ran off the end of the item, so that the slip is before this token and not at it."""
        if self.token.kind == END:
            return True
        return self.token.kind in ITEM_STARTS and self.column(self.position) <= self.column(self.item_start)

    def found(self) -> str:
        if self.token.kind == END:
            return "the end of the text"
        return "a string" if self.token.kind == "STRING" else f"`{self.spelling(self.token)}`"

    def spelling(self, token: Token) -> str:
        return self.parse.span(token).text[:40]

    def error(self, message: str, token: Token, hint: str | None = None, *notes: Note) -> Diagnostic:
        return Diagnostic("syntax", message, self.parse.span(token), hint, notes)

    def note(self, message: str, index: int) -> Note:
        return Note(message, self.parse.span(self.parse.tokens[index]))


def explain(parse: Parse, *, is_file: bool) -> Diagnostic:
    scene = _Scene(parse, is_file)
    families = (_foreign_comment, _bad_token, _keyword_as_name, _c_habit, _lacked_feature, _missing_in)
    for family in (*families, _misplaced, _missing_word):
        if diagnostic := next(family(scene), None):
            return diagnostic
    return _unexpected(scene)


def _foreign_comment(scene: _Scene) -> Iterator[Diagnostic]:
    for token in scene.item_so_far():
        mark = token.text[:2]
        if token.kind == "MULTIPLY" and mark in ("//", "/*"):
            is_users_operator = re.search(rf"\(\s*{re.escape(token.text)}\s*\)", scene.parse.source.text)
            if not is_users_operator:
                yield scene.error(f"`{mark}` does not start a comment", token, foreign_name_hint(mark))
            return


def _bad_token(scene: _Scene) -> Iterator[Diagnostic]:
    token = scene.token
    opening = token._replace(end=token.start + 1)
    if token.kind == "OPEN_COMMENT":
        rest = scene.parse.span(token).text
        if rest.startswith("(*)"):
            hint = "for the multiplication operator, write `( * )` with spaces"
        elif rest.count('"') % 2 and "*)" in rest:
            hint = 'a `"` starts a string even in a comment, and that needs closing too'
        else:
            hint = "end it with `*)`; comments nest, so each `(*` inside needs its own"
        yield scene.error("this comment is never closed", token._replace(end=token.start + 2), hint)
    # A missing quote makes the string run on to the next one, and turns all that follows inside out.
    ends_open = scene.parse.tokens[-2:][0].kind == "OPEN_STRING"
    for earlier in scene.item_so_far():
        runs_on = earlier.kind == "STRING" and earlier.text.startswith('"') and re.search(r"[^\\]\n", earlier.text)
        if earlier.kind == "OPEN_STRING" or (runs_on and ends_open):
            quote = earlier._replace(end=earlier.start + 1)
            yield scene.error(
                "this string is never closed", quote, 'end it with `"`' if earlier.text[0] == '"' else None
            )
    if token.kind == "INVALID":
        yield scene.error(f"{_character_name(token.text)} cannot appear in code", opening, _character_hint(token.text))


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
    if character.isspace():
        return "write a plain space"
    if not character.isprintable():
        return "it is invisible; delete it"
    if (plain := unicodedata.normalize("NFKC", character)).isascii() and not plain.isdigit():
        return f"write a plain `{plain}`"
    return "outside comments and strings, use only ASCII"


def _keyword_as_name(scene: _Scene) -> Iterator[Diagnostic]:
    token, after = scene.token, scene.near(1)
    if token.text in KEYWORDS and scene.accepts("LOWER") and (after.kind in ("=", ":") or scene.previous.kind == "."):
        yield scene.error(f"`{token.text}` is a keyword, so it cannot be a name", token, f"call it `{token.text}_`")
    if token.kind == ":" and scene.previous.text in KEYWORDS and scene.near(-2).kind == "(":
        word = scene.previous.text
        yield scene.error(f"`{word}` is a keyword, so it cannot be a name", scene.previous, f"call it `{word}_`")


def _c_habit(scene: _Scene) -> Iterator[Diagnostic]:
    token, previous = scene.token, scene.previous
    if token.kind == "[" and previous.kind in PHRASE_ENDS and previous.end == token.start and scene.accepts("."):
        yield scene.error("square brackets do not index", token, f"write `{_as_index(scene)}`")
    if token.kind == "[" and previous.kind == ".":
        yield scene.error("`.[ ]` does not index a vector or an array", token, "write `v.(i)`")
    if previous.kind == "(" and scene.near(-2).kind == "for":
        yield scene.error("a `for` loop has no brackets", previous, _FOR_FORM)
    if token.kind == "in" and scene.near(-2).kind == "for":
        yield scene.error("a `for` loop counts from one integer to another", token, _FOR_FORM)
    if token.kind == "." and scene.near(1).kind == "NUMBER" and not scene.accepts("."):
        yield scene.error("a number cannot start with a point", token, f"write `0.{scene.near(1).text}`")
    if token.kind == "NUMBER" and previous.kind == ".":
        if scene.near(-2).end < previous.start:
            yield scene.error("a number cannot start with a point", previous, f"write `0.{token.text}`")
        yield scene.error("a number cannot follow a dot", token, "index with `v.(0)`; unpack a tuple with `let a, b =`")
    for operator in (previous, token):
        if operator.text in ("++", "--", "=>") or (operator.text == "==" and scene.accepts("=")):
            yield scene.error(f"`{operator.text}` cannot stand here", operator, _operator_hint(operator))
    for word in scene.item_so_far():
        if word.text == "elif" and token.kind == "then":
            yield scene.error("`elif` is not a keyword", word, foreign_name_hint(word.text))
    for index in reversed([*scene.parse.firsts, scene.position]):
        if scene.parse.tokens[index].kind == "{" and _is_c_block(scene.parse.tokens, index):
            yield scene.error("braces do not group statements", scene.parse.tokens[index], _C_BLOCK)


def _operator_hint(operator: Token) -> str | None:
    return "a definition takes one `=`" if operator.text == "==" else foreign_name_hint(operator.text)


def _is_c_block(tokens: list[Token], brace: int) -> bool:
    """Whether what follows the brace cannot be a record, in a place where C would have a block."""
    if brace == 0 or tokens[brace - 1].kind not in (")", "then", "else", "do", "NUMBER", "LOWER", "="):
        return False
    kinds = [token.kind for token in tokens[brace + 1 : brace + 40]]
    if kinds[0] in ("let", "if", "for", "while", "match"):
        return True
    telling = next((kind for kind in kinds if kind in ("=", "with", ":", ";", ",", "}", "<-", ":=")), None)
    return telling in ("<-", ":=")


def _as_index(scene: _Scene) -> str:
    """The user's own `v[i]` as `v.(i)`, if it is short and simple."""
    rest = scene.parse.source.text[scene.token.end : scene.token.end + 40]
    subscript = re.match(r"([^\[\]\n,;]+)\]", rest)
    return f"{scene.previous.text}.({subscript[1]})" if subscript and scene.previous.kind == "LOWER" else "v.(i)"


def _lacked_feature(scene: _Scene) -> Iterator[Diagnostic]:
    token, previous = scene.token, scene.previous
    kind = token.kind
    if previous.kind == "UPPER" and scene.near(-2).kind == "module" and kind in ("(", ":"):
        kind = "functor" if kind == "(" else "sig"
    elif previous.kind == "module" and kind == "type":
        kind = "sig"
    elif (
        kind == "(" and previous.kind == "UPPER" and scene.near(-3).kind == "UPPER" and scene.near(-4).kind == "module"
    ):
        kind = "functor"
    if kind in LACKED_FEATURES:
        feature, instead = LACKED_FEATURES[kind]
        yield scene.error(f"Sarek has no {feature}", token, instead)
    if kind in ("EXTENSION", "LET_EXTENSION", "QUOTED_EXTENSION"):
        nearest = did_you_mean(token.text, (*LETS, "[%kernel", "[%native"))
        known = ", ".join(f"`{word}`" for word in sorted(LETS - {"let"}))
        hint = f"did you mean `{nearest}`?" if nearest else f"Sarek has {known}, `[%kernel` and `[%native`"
        yield scene.error(f"unknown extension {scene.found()}", token, hint)
    if previous.kind == "(" and kind == "module":
        yield scene.error("Sarek has no modules as values", token, "pass the functions themselves")
    if (previous.kind, kind) in (("(", "type"), ("TYPE_VARIABLE", ".")):
        yield scene.error("Sarek has no explicit type quantifiers", token, "write `'a`: helpers are generic as it is")
    if (previous.kind, kind) == ("of", "{"):
        yield scene.error("Sarek has no inline records", token, "give the record a type of its own, and name that here")
    if kind == "[|" and scene.accepts("_"):
        yield scene.error("Sarek has no array patterns", token, "match on the elements: `match a.(0), a.(1) with`")
    if previous.kind in ("let", "and") and previous.end == token.start and token.text[:1] in tuple("*+&|@"):
        yield scene.error("Sarek has no binding operators", token, "use a plain `let`, or `match`")


def _missing_in(scene: _Scene) -> Iterator[Diagnostic]:
    """Without its `in`, a `let` swallows the lines after it. The first that is not indented under it shows where."""
    opener = scene.opener("in", LETS)
    if opener is None:
        return
    tokens = scene.parse.tokens
    before = tokens[opener - 1]
    if opener > scene.item_start and scene.column(opener) <= scene.column(scene.item_start) and scene.is_past_item():
        note = scene.note("so this `let` was read as a part of the definition above it", opener)
        if before.kind == ";":
            yield scene.error("a definition cannot end in `;`", before, "remove the `;`", note)
        yield scene.error(f"expected an expression after `{before.text}`", before, None, note)
    last = next(
        (
            index - 1
            for index in range(opener + 1, scene.position + 1)
            if scene.starts_line(index)
            and scene.column(index) <= scene.column(opener)
            and (tokens[index - 1].kind in PHRASE_ENDS or tokens[index - 1].kind == ";")
            and tokens[index].kind not in ("and", "|", "then", "else", "with", "do", "done", "end", ")")
        ),
        None,
    )
    if last is None and scene.token.kind in {*LETS, *CLOSERS.values(), END, "if", "for", "while", "match"}:
        last = scene.position - 1
    if last is not None:
        is_far = scene.parse.span(tokens[last]).line != scene.parse.span(tokens[opener]).line
        notes = [scene.note("the `let` is here", opener)] if is_far else []
        hint = "write `in` in place of the `;`" if tokens[last].kind == ";" else "write `let name = value in ...`"
        yield scene.error("this `let` needs an `in` after its value", tokens[last], hint, *notes)


def _misplaced(scene: _Scene) -> Iterator[Diagnostic]:
    token, previous = scene.token, scene.previous
    is_between_items = scene.accepts("type")
    is_in_heading = any(scene.accepts(word) for word, _, _ in _AWAITED)
    if token.kind == "<-" and previous.kind == "LOWER" and scene.near(-2).kind != ".":
        hint = f"for a `mut` or `ref` variable, write `{previous.text} := ...`"
        yield scene.error("`<-` stores only to an element or a field", token, hint)
    if token.kind == "<-" and scene.accepts("COMPARE") and not is_in_heading:
        line = next(index for index in range(scene.position, -1, -1) if scene.starts_line(index))
        if line and scene.parse.tokens[line - 1].kind in PHRASE_ENDS:
            yield scene.error("expected `;` before the store that follows", scene.parse.tokens[line - 1], "add the `;`")
        hint = "write `v.(i) <- x` or `r.f <- x`; is a `;` missing before this statement?"
        yield scene.error("what is left of `<-` is not an element or a field", token, hint)
    if token.kind == "else" and not scene.accepts("then") and (previous.kind == ";" or scene.accepts("COMPARE")):
        hint = "a `;` ends an `if`: put several statements between `begin` and `end`, and no `;` before `else`"
        yield scene.error("this `else` belongs to no `if`", token, hint)
    if token.kind == "in" and is_between_items:
        hint = "a definition at the top of a file takes no `in`; inside one, each `in` needs its own `let`"
        yield scene.error("this `in` belongs to no `let`", token, hint)
    if token.kind == "[%kernel":
        yield scene.error("a kernel must be defined on its own", token, "write `let name = [%kernel fun ... -> ...]`")
    if token.kind in ("let%shared", "let%superstep") and is_between_items:
        hint = "move it into a kernel or helper; if it is in one, the line before needs a `;` or an `in`"
        yield scene.error(f"`{token.text}` cannot stand outside a function", token, hint)
    if token.kind in CLOSERS.values() and is_between_items and not scene.accepts("end"):
        yield scene.error(f"this `{token.text}` closes nothing", token, "remove it, or add what it should close")
    if token.kind == "UPPER" and scene.accepts("nonrec"):
        yield scene.error("a type's name starts with a small letter", token, f"write `{token.text.lower()}`")
    if token.kind == "LOWER" and scene.accepts("UPPER") and previous.kind in ("module", "open", "|"):
        message = "the name of a module or constructor starts with a capital letter"
        yield scene.error(message, token, f"write `{token.text[0].upper()}{token.text[1:]}`")
    if token.kind == "," and scene.accepts("}"):
        yield scene.error("the fields of a record are separated by `;`", token, "write `;` in place of the `,`")
    starts_expression = token.kind in ("if", "for", "while", "match", "fun", "function", "assert", "PRAGMA")
    if starts_expression and scene.accepts("COMPARE") and not is_in_heading:
        if scene.starts_line(scene.position):
            yield scene.error(f"expected `;` before the `{token.text}` that follows", previous, "add the `;`")
        hint = "as an argument it needs brackets round it; as a new statement, a `;` before it"
        yield scene.error(f"`{token.text}` cannot directly follow a value", token, hint)
    if token.kind == "," and scene.accepts("->") and scene.accepts(")"):
        yield scene.error(
            "expected `)`, but found `,`", token, "each parameter has its own brackets: `(a : t) (b : u)`"
        )


def _missing_word(scene: _Scene) -> Iterator[Diagnostic]:
    if scene.accepts("if") and scene.previous.kind != ";":
        return
    tokens = scene.parse.tokens
    for word, kinds, form in _AWAITED:
        if (opener := scene.opener(word, kinds)) is not None:
            has_brace = any(token.kind == "{" for token in tokens[opener : scene.position])
            hint = _C_BLOCK if has_brace else "write `for i = 0 to n - 1 do ... done`" if word == "to" else form
            yield scene.error(
                f"this `{tokens[opener].text}` has no `{word}`", tokens[opener], hint, *_stop(scene, opener)
            )
    for closer in dict.fromkeys(CLOSERS.values()):
        opener = scene.opener(closer, tuple(kind for kind in CLOSERS if CLOSERS[kind] == closer))
        if opener is not None and (scene.is_past_item() or not _is_closed(scene, opener)):
            message = f"this `{scene.spelling(tokens[opener])}` has no `{closer}`"
            yield scene.error(message, tokens[opener], f"close it with `{closer}`", *_stop(scene, opener))


def _stop(scene: _Scene, opener: int) -> list[Note]:
    """Where the missing word was needed at the latest, unless that is on the line that is shown anyway."""
    index = scene.position - scene.is_past_item()
    lines = {scene.parse.span(scene.parse.tokens[place]).line for place in (opener, index)}
    where = "after" if scene.is_past_item() else "before"
    return [scene.note(f"it is needed {where} this at the latest", index)] if len(lines) > 1 else []


def _is_closed(scene: _Scene, opener: int) -> bool:
    """Whether the bracket has its partner further on, in which case the slip is between them."""
    awaited = [CLOSERS[scene.parse.tokens[opener].kind]]
    closers = set(CLOSERS.values())
    for token in scene.parse.tokens[scene.position :]:
        if token.kind in CLOSERS:
            awaited.append(CLOSERS[token.kind])
        elif token.kind in closers and awaited.pop() != token.kind:
            return False
        if not awaited:
            return True
    return False


def _unexpected(scene: _Scene) -> Diagnostic:
    expected = _expectation(scene)
    if scene.is_past_item() and scene.position > scene.item_start:
        return scene.error(f"expected {expected or 'more'} after `{scene.spelling(scene.previous)}`", scene.previous)
    hint = foreign_name_hint(scene.token.text)
    if expected:
        if scene.accepts("type"):
            hint = did_you_mean(scene.token.text, ITEM_STARTS)
            hint = f"did you mean `{hint}`?" if hint else "a file holds only definitions; statements go in a kernel"
        return scene.error(f"expected {expected}, but found {scene.found()}", scene.token, hint)
    return scene.error(f"{scene.found()} cannot stand here", scene.token, hint)


def _expectation(scene: _Scene) -> str | None:
    accepts = scene.accepts
    if accepts("if"):
        return "an expression"
    if accepts("COMPARE") and scene.previous.kind != "(":
        return "`->`" if accepts("->") else None
    if accepts("nonrec"):
        return "a type's name"
    if accepts("TYPE_VARIABLE"):
        return "a type"
    if accepts("type"):
        return "a definition" if scene.position == 0 or scene.starts_line(scene.position) else None
    marks = [f"`{mark}`" for mark in ("=", "->", "in", "struct", ")", "]", "}", "[", "(", ":") if accepts(mark)]
    if accepts("NUMBER") and scene.previous.kind not in PHRASE_ENDS:
        return "a name or a pattern"
    if accepts("LOWER") and scene.previous.kind not in PHRASE_ENDS:
        return "a name"
    if accepts("STRING") and not accepts("NUMBER"):
        return "a string"
    return marks[0] if marks else "a name that starts with a capital letter" if accepts("UPPER") else None
