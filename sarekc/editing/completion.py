"""Lists the names that fit at the cursor.

The word at the cursor is replaced by a marker, and the file is type-checked until the checker looks the marker up. At
that moment it knows the scope, and for a field or a constructor the type that it should belong to.
"""

import re
import string
from collections.abc import Iterable, Iterator

from sarekc.diagnostics.span import Source, Span
from sarekc.driver import Options
from sarekc.editing import meanings
from sarekc.editing.answers import Completion, Completions, Kind
from sarekc.editing.checked import check
from sarekc.editing.files import source_of
from sarekc.editing.repair import repaired, skipped_at
from sarekc.ir.types import Scalar
from sarekc.registry.modules import ALIASES, INTERNAL, WRAPPERS
from sarekc.syntax import ast
from sarekc.syntax.lexer import LETS, Token, is_word, lex
from sarekc.typecheck import names, typed
from sarekc.typecheck.attributes import ATTRIBUTES
from sarekc.typecheck.context import Context, Inside
from sarekc.typecheck.mentions import Mentions
from sarekc.typecheck.modules import is_library_part
from sarekc.typecheck.scope import Label, Meaning, Namespace
from sarekc.typecheck.types import Type, resolve
from sarekc.typecheck.unify import declaration_of

_MARKER = "cursor'"
_EXPRESSION_WORDS = (
    "let in if then else match with fun function for to downto do done while begin end assert true false"
)
_ITEM_WORDS = "let%kernel let%pipeline let type module open"
_WORD_CHARACTERS = string.ascii_letters + string.digits + "_'"
_BEFORE_CASES = ("|", "with", "function")
_UNUSUAL_MODULES = (*WRAPPERS, *ALIASES, INTERNAL, "Gpu")
_QUOTED = ("STRING", "OPEN_STRING", "OPEN_COMMENT", "NUMBER", "CHARACTER", "TYPE_VARIABLE")


class _Reached(Exception):
    """Ends the check, since nothing after the cursor can change what is in scope there."""

    def __init__(self, items: Iterable[Completion]) -> None:
        self.items = tuple(items)


def completions(source: Source, offset: int, options: Options) -> Completions:
    text = source.text
    line_start = text.rfind("\n", 0, offset) + 1
    typed = re.search(r"(?:(?<![\w'])[A-Za-z_][\w']*)?\Z", text[max(line_start, offset - 200) : offset], re.ASCII)
    assert typed
    word = Span(source, offset - len(typed[0]), offset)
    # If the cursor is in a comment or a string, the last token here is that one, left open.
    before = lex(text[:offset]).tokens[:-1]
    last = before[-1] if before and offset == before[-1].end else None
    if last and last.kind in _QUOTED:
        items: Iterable[Completion] = ()
    elif last and last.kind.endswith("ATTRIBUTE"):
        items = (Completion(name, Kind.KEYWORD, f"on {home}") for name, home in ATTRIBUTES.items())
    elif text.endswith("let%", 0, word.start):
        items = _keywords(sorted(each.removeprefix("let%") for each in LETS - {"let"}))
    else:
        items = _names(word, [token for token in before[-40:] if token.end <= word.start], options)
    return Completions(word, tuple(items))


def _names(word: Span, before: list[Token], options: Options) -> Iterable[Completion]:
    source, start, end = word
    marker = _MARKER.capitalize() if _needs_module(before) else _MARKER
    after = source.text[end:].lstrip(_WORD_CHARACTERS)
    # The check stops at the marker, so the text from the next kernel on need not be parsed.
    after = after if source.name.endswith(".ml") else after.partition("\nlet%kernel ")[0]
    marked = source_of(source.name, source.text[:start] + marker + after, source.is_library)
    file, cursor = options.files.parse(marked), start + len(marker)
    if skipped := skipped_at(file.items, start):
        # Only what closes a module is needed of the text after the cursor.
        rest = marked.text[skipped.span.end :] if file.is_host or skipped not in file.items else ""
        text = repaired(marked.text[:cursor] + rest, skipped.span.start, cursor, cursor)
        marked = source_of(source.name, text, source.is_library) if text else marked
    if word.column == 1 and not skipped_at(options.files.parse(source).items, start - 1):
        return _keywords(_ITEM_WORDS.split())
    try:
        check(marked, options, lambda: _Finder(Span(marked, start, start + len(marker)), before))
    except _Reached as reached:
        return reached.items
    return ()


def _needs_module(before: list[Token]) -> bool:
    """Whether the cursor is in the path of an `open` or of a module alias."""
    kinds = [token.kind for token in before]
    while kinds[-2:] == ["UPPER", "."]:
        del kinds[-2:]
    return kinds[-1:] == ["open"] or kinds[-3:] == ["module", "UPPER", "="]


class _Finder(Mentions):
    """Waits for the lookup of the marker. The mentions before it say where each name is defined."""

    def __init__(self, marker: Span, before: list[Token]) -> None:
        super().__init__()
        self._marker = marker
        self._before = before

    def on_lookup(self, context: Context, namespace: Namespace, name: ast.Name, known: Type | None = None) -> None:
        if name.name.lower() == _MARKER and name.span.end == self._marker.end:
            raise _Reached(self._fitting(context, namespace, name, known))

    def on_pattern(self, context: Context, variable: ast.Variable, matched: Type) -> None:
        """In a case of a `match`, a word may be the start of a constructor. Elsewhere the user is making up a name."""
        if variable.span == self._marker:
            kinds = (token.kind for token in reversed(self._before))
            is_case = (
                next((kind for kind in kinds if kind in (*_BEFORE_CASES, *LETS, "fun", "and")), "") in _BEFORE_CASES
            )
            name = ast.Name((), _MARKER, variable.span)
            raise _Reached(self._fitting(context, "constructor", name, matched) if is_case else ())

    def on_skipped(self, context: Context, skipped: ast.Skipped) -> None:
        """No repair has worked, so the names of the broken definition are only guessed."""
        source, start, end = skipped.span
        if source is self._marker.source and start <= self._marker.start <= end:
            path = re.search(
                r"(?:[A-Z][\w']*\.)*\Z", source.text[max(self._marker.start - 200, 0) : self._marker.start]
            )
            modules = tuple(path[0].split(".")[:-1]) if path else ()
            found = list(self._fitting(context, "value", ast.Name(modules, _MARKER, self._marker), None))
            words = {
                token.text for token in lex(source.text[start : self._marker.start]).tokens if token.kind == "LOWER"
            }
            guesses = () if modules else sorted(words - {each.name for each in found})
            raise _Reached([*(Completion(word, Kind.VARIABLE) for word in guesses), *found])

    def _fitting(
        self, context: Context, namespace: Namespace, name: ast.Name, known: Type | None
    ) -> Iterator[Completion]:
        declaration = declaration_of(known) if known and not name.modules else None
        # The first word in braces may also be the record that `{ r with` copies.
        may_be_copied = namespace == "field" and [token.kind for token in self._before[-1:]] == ["{"]
        namespaces: list[Namespace] = [namespace, "value"] if may_be_copied else [namespace]
        seen: set[str] = set()
        if declaration and (labels := declaration.fields if namespace == "field" else declaration.constructors):
            yield from (self._item(label, Label(declaration, position)) for position, (label, _) in enumerate(labels))
            if not may_be_copied:
                return
            namespaces, seen = ["value"], {label for label, _ in labels}
        if namespace == "value":
            namespaces += ["constructor"] if context.inside is Inside.KERNEL else ["constructor", "kernel"]
        for each in dict.fromkeys([*namespaces, "module"]):
            for word, meaning in _visible(context, each, name):
                if may_be_copied and each == "value" and not _may_hold_record(meaning):
                    continue
                if word not in seen and is_word(word) and word != "function":
                    seen.add(word)
                    yield self._item(word, meaning)
        if not name.modules:
            outer = context.session.finder.known_names(context.source)
            usual = (each for each in outer if "." not in each and each not in (*_UNUSUAL_MODULES, *seen))
            yield from (Completion(each, Kind.MODULE) for each in sorted(set(usual)) if not is_library_part(each))
        if namespace == "value" and not name.modules:
            yield from _keywords([*_EXPRESSION_WORDS.split(), "let%shared"])

    def _item(self, name: str, meaning: Meaning) -> Completion:
        documentation = meanings.documentation(meaning, self.definition_of(meaning, name))
        return Completion(name, meanings.kind_of(meaning), meanings.detail_of(meaning), documentation)


def _may_hold_record(meaning: Meaning) -> bool:
    return isinstance(meaning, typed.Binding) and not isinstance(resolve(meaning.type), Scalar)


def _visible(context: Context, namespace: Namespace, name: ast.Name) -> list[tuple[str, Meaning]]:
    """The names of one namespace that could stand in place of `name`, each with what it would mean.

    The fields or constructors of one type stand together, in the order of its declaration.
    """
    if name.modules:
        module = names.find_module(context, name.modules, name.span, is_lenient=True)
        words = sorted(module.names(namespace)) if module else []
    else:
        words = context.scope.names_innermost_first(namespace)
    groups: dict[object, list[tuple[str, Meaning]]] = {}
    for word in words:
        if meaning := next(names.meanings(context, namespace, ast.Name(name.modules, word, name.span)), None):
            groups.setdefault(meaning.declaration if isinstance(meaning, Label) else word, []).append((word, meaning))
    return [each for group in groups.values() for each in sorted(group, key=_position)]


def _position(named: tuple[str, Meaning]) -> int:
    return named[1].position if isinstance(named[1], Label) else 0


def _keywords(words: Iterable[str]) -> list[Completion]:
    return [Completion(word, Kind.KEYWORD) for word in words]
