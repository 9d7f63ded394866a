"""Makes a file's outline."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sarekc.diagnostics.span import Span
from sarekc.editing import meanings
from sarekc.editing.answers import Kind, Symbol
from sarekc.editing.checked import CheckedFile
from sarekc.syntax import ast
from sarekc.syntax.lexer import ITEM_STARTS, Token, lex
from sarekc.typecheck.mentions import Mention

_SKIPPED_KINDS = {"value": Kind.FUNCTION, "type": Kind.TYPE, "module": Kind.MODULE, "kernel": Kind.KERNEL}


def symbols(file: CheckedFile) -> tuple[Symbol, ...]:
    return tuple(_Outline(file).of(file.program.file.items, len(file.source.text)))


def item_start(item: ast.Item, tokens: Sequence[Token]) -> int:
    """Where an item's first token is. The span of some items is only their name."""
    index = bisect_right(tokens, item.span.start, key=lambda token: token.start) - 1
    if isinstance(item, ast.Kernel | ast.Intrinsic | ast.Include):
        while index > 0 and tokens[index].kind not in ITEM_STARTS:
            index -= 1
    return min(tokens[max(index, 0)].start, item.span.start)


class _Outline:
    def __init__(self, file: CheckedFile) -> None:
        self._source = file.source
        self._tokens = lex(file.source.text).tokens[:-1]
        self._definitions = [each for each in file.mentions.in_file(file.source) if each.is_definition]

    def of(self, items: Sequence[ast.Item], end: int) -> Iterator[Symbol]:
        """The span of a kernel is only its name, so each item is taken to reach to the start of the next."""
        starts = [item_start(item, self._tokens) for item in items]
        for item, (start, stop) in zip(items, pairwise([*starts, end]), strict=False):
            last = self._tokens[bisect_left(self._tokens, stop, key=lambda token: token.start) - 1]
            yield from self._item(item, Span(self._source, start, max(last.end, item.span.end)))

    def _item(self, item: ast.Item, whole: Span) -> Iterator[Symbol]:
        match item:
            case ast.Let():
                for binding in item.bindings:
                    span = binding.span if len(item.bindings) > 1 else item.span
                    yield from (_symbol(each, span) for each in self._defined_in(binding.pattern.span))
            case ast.Kernel() | ast.Intrinsic():
                yield from (_symbol(each, whole) for each in self._defined_in(item.span))
            case ast.Types():
                for each in item.declarations:
                    members = [
                        found for member in each.fields or each.constructors for found in self._defined_in(member.span)
                    ]
                    children = tuple(_symbol(member, member.word) for member in members)
                    own = each.span.to(members[-1].word) if members else each.span
                    span = own if len(item.declarations) > 1 else item.span
                    yield from (_symbol(found, span, children) for found in self._defined_in(each.span))
            case ast.Module():
                children = tuple(self.of(item.body, item.span.end - len("end"))) if isinstance(item.body, tuple) else ()
                named = [each for each in self._defined_in(item.span)[:1] if each.written.span == item.span]
                yield from [_symbol(each, item.span, children) for each in named] or children
            case ast.Skipped():
                # An outline that lost the definition being edited would jump at every keystroke.
                for namespace, name in item.names[:1]:
                    token = next((each for each in lex(item.span.text).tokens if each.text == name), None)
                    if token and namespace in _SKIPPED_KINDS:
                        word = Span(self._source, item.span.start + token.start, item.span.start + token.end)
                        yield Symbol(name, _SKIPPED_KINDS[namespace], "", item.span, word)

    def _defined_in(self, span: Span) -> list[Mention]:
        first, last = (bisect_left(self._definitions, end, key=lambda each: each.word.start) for end in span[1:])
        return self._definitions[first:last]


def _symbol(mention: Mention, span: Span, children: tuple[Symbol, ...] = ()) -> Symbol:
    meaning = mention.meaning
    return Symbol(
        mention.word.text, meanings.kind_of(meaning), meanings.detail_of(meaning), span, mention.word, children
    )
