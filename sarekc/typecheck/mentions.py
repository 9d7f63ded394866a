"""Records what each name in a program's text means, for editors and for the lint of unused names."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from sarekc.diagnostics.span import Source, Span
from sarekc.diagnostics.suggest import place_of
from sarekc.registry.entry import Entry
from sarekc.syntax import ast
from sarekc.syntax.lexer import is_word, lex
from sarekc.typecheck import names, typed
from sarekc.typecheck.context import Context
from sarekc.typecheck.observer import Observer
from sarekc.typecheck.scope import Meaning, Module, Namespace
from sarekc.typecheck.types import Type

_WORD = re.compile(r"(?<![\w'])[A-Za-z_][\w']*")
_ANNOTATION = re.compile(r"\s*:[^;}]*[^;}\s]")
_QUOTED = ("STRING", "OPEN_STRING", "OPEN_COMMENT")


class Mention(NamedTuple):
    """One word that defines or uses a name. In `M.x`, the module and the value are a mention each.

    `definition` is the word that defines the name. A built-in has none, and nor has a module that is a file. `written`
    is the whole name as the parser read it. In `{ x }`, one word mentions both a field and a value.
    """

    word: Span
    namespace: Namespace
    meaning: Meaning
    definition: Span | None
    is_definition: bool
    written: ast.Name

    @property
    def is_local(self) -> bool:
        """Whether it names a variable that only one top-level item can see."""
        return isinstance(self.meaning, typed.Binding) and self.meaning.definition is None


class _Report(NamedTuple):
    namespace: Namespace
    written: ast.Name
    meaning: Meaning
    definition: ast.Name | None
    is_definition: bool


class Mentions(Observer):
    """The mentions of one program. They are only noted during the check, and located when a file's are first needed."""

    def __init__(self) -> None:
        self.instances: defaultdict[Span, list[typed.Use | typed.Builtin]] = defaultdict(list)
        self._reports: defaultdict[Source, list[_Report]] = defaultdict(list)
        self._definitions: dict[Hashable, ast.Name] = {}
        self._located: dict[Source, list[Mention]] = {}
        self._words: dict[ast.Name, Span | None] = {}

    def on_definition(self, namespace: Namespace, name: str, span: Span, meaning: Meaning) -> None:
        written = self._definitions[_key(meaning, name)] = ast.Name((), name, span)
        self._reports[span.source].append(_Report(namespace, written, meaning, self._definition(meaning, name), True))

    def on_lookup(self, context: Context, namespace: Namespace, name: ast.Name, known: Type | None = None) -> None:
        # One qualified field decides a record's type, so the checker does not look up the modules of the others.
        if namespace == "field" and name.modules:
            names.find_module(context, name.modules, name.span, is_lenient=True)

    def on_use(self, namespace: Namespace, name: ast.Name, meaning: Meaning) -> None:
        report = _Report(namespace, name, meaning, self._definition(meaning, name.name), False)
        self._reports[name.span.source].append(report)

    def on_instance(self, use: typed.Use | typed.Builtin) -> None:
        self.instances[use.span].append(use)

    def on_unchecked(self, context: Context, arguments: Sequence[ast.Expression]) -> None:
        """A call lacks arguments all the while it is being typed. Their errors are dropped, as a build has none."""
        diagnostics = context.session.diagnostics
        start = len(diagnostics)
        for argument in arguments:
            context.infer(argument)
        diagnostics[start:] = [each for each in diagnostics[start:] if each.span.source is not context.source]

    @property
    def sources(self) -> list[Source]:
        return list(self._reports)

    def in_file(self, source: Source) -> list[Mention]:
        """A file's mentions in the order of its text. Of a generic kernel, they are those of the first instance."""
        if source not in self._located:
            found: dict[tuple[int, bool], Mention] = {}
            for namespace, written, meaning, definition, is_definition in self._reports.get(source, ()):
                if word := self._word(written):
                    key = (word.start, namespace != "field")
                    if key not in found or (namespace == "kernel" and not is_definition):
                        found[key] = Mention(word, namespace, meaning, self._word(definition), is_definition, written)
            self._located[source] = [found[key] for key in sorted(found)]
        return self._located[source]

    def at(self, source: Source, offset: int) -> Mention | None:
        """The mention at a cursor, which may be just after the word. Of the two in `{ x }`, this is the value."""
        mentions = self.in_file(source)
        after = bisect_right(mentions, offset, key=lambda mention: mention.word.start)
        touching = [each for each in mentions[max(after - 3, 0) : after] if offset <= each.word.end]
        # In `a+b`, a cursor before the `+` is taken to be on the `a`.
        return max(reversed(touching), key=lambda each: is_word(each.word.text), default=None)

    def definition_of(self, meaning: Meaning, name: str) -> Span | None:
        return self._word(self._definition(meaning, name))

    def uses_of_values(self, source: Source) -> Iterator[tuple[typed.Binding, Span]]:
        """These include the uses that have no word of their own, such as one in native code that has escapes in it."""
        for report in self._reports.get(source, ()):
            if isinstance(report.meaning, typed.Binding) and not report.is_definition:
                yield report.meaning, report.written.span

    def implied(self, source: Source) -> Iterator[Mention]:
        """The uses that have no word of their own. For example, `Array.create M 4` uses the type `M.t`."""
        for namespace, written, meaning, definition, is_definition in self._reports.get(source, ()):
            if not is_definition and not self._word(written):
                yield Mention(written.span, namespace, meaning, self._word(definition), False, written)

    def shorthands(self, source: Source) -> dict[Span, Span]:
        """For each word that is both a field and a value, as in `{ x }` and `{ x : t }`, all that stands before `=`."""
        mentions = self.in_file(source)
        fields = {each.word for each in mentions if each.namespace == "field"}
        words = [each.word for each in mentions if each.namespace == "value" and each.word in fields]
        annotations = (_ANNOTATION.match(source.text, word.end) for word in words)
        return {
            word: Span(source, word.start, annotation.end()) if annotation else word
            for word, annotation in zip(words, annotations, strict=True)
        }

    def unresolved(self, source: Source) -> Iterator[Span]:
        """The names in a file that the checker did not resolve: in text with an error, or in a host file's OCaml.

        Quoted text counts if it has a hole for a variable, or if it has swallowed lines, as an unclosed quote does.
        """
        known = {each.word.start for each in self.in_file(source) if not isinstance(each.meaning, ast.Skipped)}
        for token in lex(source.text).tokens:
            whole = Span(source, token.start, token.end)
            words = [] if token.kind in (*_QUOTED, "NUMBER") else [whole]
            if token.kind in _QUOTED and ("${" in whole.text or "\n" in whole.text):
                words = [Span(source, *word.span()) for word in _WORD.finditer(source.text, token.start, token.end)]
            yield from (word for word in words if word.start not in known)

    def _definition(self, meaning: Meaning, name: str) -> ast.Name | None:
        if isinstance(meaning, typed.Binding | ast.Skipped):
            return ast.Name((), name, meaning.span)
        return None if isinstance(meaning, Entry) else self._definitions.get(_key(meaning, name))

    def _word(self, name: ast.Name | None) -> Span | None:
        """Finds a name within its span, after its modules. A name that the parser made up is not there."""
        if name is None:
            return None
        if name.span.text == name.name:
            return None if name.name == "function" else name.span
        if name not in self._words:
            self._words[name] = place_of(name.name, name.span, name.modules.count(name.name))
        return self._words[name]


def _key(meaning: Meaning, name: str) -> Hashable:
    """An alias is the same module under another name, and each name has its own definition."""
    return (meaning, name) if isinstance(meaning, Module) else meaning
