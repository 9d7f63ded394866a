"""Lark's LALR parser for `grammar/sarek.lark`, with callbacks that make our syntax tree as it parses."""

from __future__ import annotations

import functools
import io
import typing
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import compress

import lark
from lark.parsers.lalr_interactive_parser import InteractiveParser

from sarekc import cache
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_TREE_DEPTH
from sarekc.diagnostics.span import Source, Span
from sarekc.resources import resource_folder
from sarekc.syntax import build
from sarekc.syntax.lexer import Token

Start: typing.TypeAlias = typing.Literal["file", "lone_expression", "lone_type"]
Constructor: typing.TypeAlias = Callable[..., object]

# The cached parser holds its options and refers to `_Callbacks` by name, so a change to either needs a new number.
_CACHE_FORMAT = 2
# A copy of the parser costs as much as its stack is high, so a `struct` above this height gets none.
_HIGHEST_RESTART = 1_000

# One Lark parser serves all threads, so its callbacks find the parse that they belong to here.
_current: ContextVar[Parse] = ContextVar("parse")


class Parse:
    """One run of the parser over a list of tokens, which can be copied and continued.

    Lark does not publish its stack, and error messages need it, so the semantic values are kept here. Entry `n` is
    `values[n]`, the index `firsts[n]` of its first token, and its depth `depths[n]` as a tree. `position` is the index
    of the next token. `restarts` has a copy of the parse from just after each `struct` that is still open.
    """

    def __init__(self, source: Source, tokens: list[Token], parser: InteractiveParser) -> None:
        self.source = source
        self.tokens = tokens
        self.position = 0
        self.values: list[object] = []
        self.firsts: list[int] = []
        self.depths: list[int] = []
        self.restarts: dict[int, Parse] = {}
        self._parser = parser
        self._builds = True

    @classmethod
    def start(cls, source: Source, tokens: list[Token], start: Start) -> typing.Self:
        return cls(source, tokens, load_parser().parse_interactive(start=start))

    def copy(self, *, builds: bool = True) -> Parse:
        """A copy that does not build only follows the grammar, so it cannot change the values that the two share."""
        parser = self._parser.copy(deepcopy_values=False)  # type: ignore[no-untyped-call]
        other = Parse(self.source, self.tokens, parser)
        other.position, other._builds = self.position, builds
        other.values, other.firsts, other.depths = self.values.copy(), self.firsts.copy(), self.depths.copy()
        return other

    def read_up_to(self, stop: int) -> bool:
        """Returns False at a token that does not fit, and raises `CompileError` for what `build` refuses.

        After the `END` token the whole tree is `values[0]`.
        """
        while self.position < stop:
            token = self.tokens[self.position]
            if not self.feed(token.kind, token):
                return False
            self.position += 1
            if token.kind == "struct" and self._builds and len(self.values) <= _HIGHEST_RESTART:
                self.restarts[len(self.values)] = self.copy()
        return True

    def feed(self, kind: str, value: object, depth: int = 0) -> bool:
        """Gives the parser one token. If it does not fit, LALR may still have finished some constructs before it."""
        outer = _current.set(self)
        try:
            self._parser.feed_token(_terminal(kind))
        except lark.UnexpectedToken:
            return False
        finally:
            _current.reset(outer)
        self.values.append(value)
        self.firsts.append(self.position)
        self.depths.append(depth)
        return True

    def acceptor(self) -> Callable[[str], bool]:
        """A test of whether a kind of token could come next."""
        accepted = self._parser.accepts()  # type: ignore[no-untyped-call]
        return lambda kind: _terminal(kind).type in accepted

    def unfinished_before(self, kind: str) -> list[int] | None:
        """The index of each token that would still be on the stack if this kind came next, or None if it cannot."""
        trial = self.copy(builds=False)
        if not trial.feed(kind, None):
            return None
        return [first for first, value in zip(trial.firsts, trial.values, strict=True) if isinstance(value, Token)]

    def span(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def reduce(self, rule: str, constructor: Constructor | None, children: Sequence[object]) -> None:
        """Replaces the parts of a rule with its value. Of the `children`, only the quoted tokens are false."""
        base = len(self.values) - len(children)
        first = self.firsts[base] if children else self.position
        depth = max(self.depths[base:]) if children else 0
        if not self._builds:
            value = None
        elif constructor is None:
            (value,) = compress(self.values[base:], children)
        else:
            span = Span(self.source, self.tokens[first].start, self.tokens[self.position - 1].end)
            value = constructor(span, *compress(self.values[base:], children))
            depth += not isinstance(value, list)
            if depth > MAX_TREE_DEPTH:
                message = f"this is nested deeper than the limit of {MAX_TREE_DEPTH:,} levels"
                raise error("limit", message, span, "name parts of it with `let`")
        self.values[base:], self.firsts[base:], self.depths[base:] = (value,), (first,), (depth,)


class _Callbacks:
    """Lark's inline transformer. Lark asks it for a callback by each rule's alias, or else by the rule's name."""

    def __getattr__(self, name: str) -> Callable[[Sequence[object]], bool]:
        if not name[0].islower():
            raise AttributeError(name)
        constructor = getattr(build, name, None)

        def reduce(children: Sequence[object]) -> bool:
            if constructor is not None or len(children) > 1:
                _current.get().reduce(name, constructor, children)
            return True

        return reduce


@functools.cache
def _terminal(kind: str) -> lark.Token:
    """Lark's token for a kind of ours. It is empty, and so false, if the grammar writes that kind in quotes."""
    for terminal in load_parser().terminals:
        if terminal.pattern.value == kind:
            return lark.Token(terminal.name, "")
    # A keyword that Sarek lacks must not be taken for the rule of the same name.
    return lark.Token(kind if kind.isupper() else "UNKNOWN", kind)


def grammar_text() -> str:
    return (resource_folder("grammar") / "sarek.lark").read_text(encoding="utf-8")


@functools.cache
def load_parser() -> lark.Lark:
    """Analysing the grammar takes far longer than a small build, so the result is cached.

    Lark's `cache=` option saves and loads the same data, but it writes the file in place and has no checksum, so
    concurrent builds could leave a damaged parser behind. `sarekc.cache` does not have that fault.
    """
    grammar = grammar_text()
    key = f"{_CACHE_FORMAT} {lark.__version__} {grammar}"
    if data := cache.load("grammar", key):
        return lark.Lark.load(io.BytesIO(data))
    parser = lark.Lark(
        grammar,
        parser="lalr",
        lexer="basic",
        start=list(typing.get_args(Start)),
        keep_all_tokens=True,
        transformer=_Callbacks(),
    )
    saved = io.BytesIO()
    parser.save(saved)
    cache.store("grammar", key, saved.getvalue())
    return parser
