"""Chooses the line breaks of a document and prints it with its comments, in time that is linear in its size."""

from __future__ import annotations

from functools import lru_cache

from sarekc.formatting.document import Box, Break, Document, When
from sarekc.formatting.gaps import MARGIN, NO_GAP, Gap, LineComment, Tokens, spelling
from sarekc.syntax.lexer import CLOSERS, Token, lex

WIDTH = 120

# Past this, nesting stops moving code to the right, so that the output stays in proportion to the input.
_DEEPEST_INDENT = 100
_TOO_WIDE = WIDTH + 1
_CLOSING_KINDS = frozenset(CLOSERS.values())
_TOUCHING = Break(When.NEVER, 2, "")
_TOUCHING_CLOSER = Break(When.NEVER, 0, "", comment_indent=2)


class _Stretch:
    """A part of the document, as if it were all on one line, up to the first place after it where a line may end.

    A line that must end inside it makes it too wide.
    """

    __slots__ = ("start", "width")

    def __init__(self, start: int) -> None:
        self.start = start
        self.width = 0


class _BoxStart(_Stretch):
    """`last_break` serves while the box is measured, and the other fields while it is printed."""

    __slots__ = ("column", "fits", "last_break", "line")
    column: int
    fits: bool
    line: int

    def __init__(self, start: int) -> None:
        super().__init__(start)
        self.last_break: _PlacedBreak | None = None


class _PlacedBreak(_Stretch):
    """A break in its box. As a stretch, it reaches to the box's next break."""

    __slots__ = ("box", "gap", "is_forced", "style")

    def __init__(self, start: int, style: Break, box: _BoxStart, gap: Gap) -> None:
        super().__init__(start)
        self.style = style
        self.box = box
        self.gap = gap
        self.is_forced = style.when is When.ALWAYS or bool(gap.lines)


def print_document(document: Document, tokens: Tokens) -> str:
    measured = _Measurer(tokens.gaps)
    last = Break(When.ALWAYS, keeps_blank_line=True, ends_definition=bool(document))
    measured.add([document, last, tokens.all[-1]])
    return _Writer().write(measured.stream)


class _Measurer:
    """Flattens a document into a stream of texts, starts of boxes and breaks, and measures the last two."""

    def __init__(self, gaps: dict[Token, Gap]) -> None:
        self._gaps = gaps
        self._position = 0
        self._previous = ""
        self._boxes = [_BoxStart(0)]
        # A box starts at its first token, after the comments on the lines above. So it waits here until that comes.
        self._unstarted = 0
        self._break: Break | None = None
        self._ended: list[_Stretch] = []
        self.stream: list[str | _BoxStart | _PlacedBreak] = [self._boxes[0]]

    def add(self, document: Document) -> None:
        if isinstance(document, Token):
            self._add_token(document)
        elif isinstance(document, Break):
            self._break = document
        elif isinstance(document, list):
            for part in document:
                self.add(part)
        else:
            self._add_box(document)

    def _add_box(self, box: Box) -> None:
        self._unstarted += 1
        for part in box.parts:
            self.add(part)
        started = self._boxes.pop()
        self._ended.append(started)
        if started.last_break:
            self._ended.append(started.last_break)

    def _add_token(self, token: Token) -> None:
        text, gap = spelling(token), self._gaps.get(token, NO_GAP)
        for comment in gap.suffixes:
            self._add_text(f" {comment}")
        style = self._break or (_TOUCHING_CLOSER if token.kind in _CLOSING_KINDS else _TOUCHING)
        if style.when is not When.NEVER or gap.lines:
            self._add_break(style, gap)
        elif style.flat or _would_merge(self._previous, text):
            self._add_text(" ")
        for _ in range(self._unstarted):
            self._boxes.append(_BoxStart(self._position))
            self.stream.append(self._boxes[-1])
        for comment in gap.prefixes:
            self._add_text(f"{comment} ")
        self._add_text(text)
        self._unstarted, self._break, self._previous = 0, None, text

    def _add_text(self, text: str) -> None:
        self.stream.append(text)
        if "\n" in text:
            self._position += text.index("\n")
            self._settle()
            self._position += _TOO_WIDE
        else:
            self._position += len(text)

    def _add_break(self, style: Break, gap: Gap) -> None:
        box = self._boxes[-1]
        if box.last_break:
            self._ended.append(box.last_break)
        self._settle(len(style.ending))
        box.last_break = placed = _PlacedBreak(self._position, style, box, gap)
        self.stream.append(placed)
        self._position += _TOO_WIDE if placed.is_forced else len(style.flat)

    def _settle(self, ending: int = 0) -> None:
        """A line may end here, so every stretch that has ended now has its width."""
        for stretch in self._ended:
            stretch.width = self._position + ending - stretch.start
        self._ended.clear()


@lru_cache(maxsize=4096)
def _would_merge(left: str, right: str) -> bool:
    """Whether two tokens need a space between them, as in `- -1`, `! !r` and `1 .x`."""
    return lex(left + right).tokens[0].end != len(left)


def _moved(comment: LineComment, column: int) -> str:
    """The later lines of a comment move with its first. They all move equally, and none moves left past its start."""
    least = min((len(margin.expandtabs()) for margin in MARGIN.findall(comment.text)), default=0)
    shift = max(min(column, WIDTH) - min(comment.column, WIDTH), min(0, column - least))
    if not shift:
        return comment.text
    return MARGIN.sub(lambda margin: " " * (len(margin[0].expandtabs()) + shift), comment.text)


class _Writer:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._line = 0
        self._column = 0

    def write(self, stream: list[str | _BoxStart | _PlacedBreak]) -> str:
        for entry in stream:
            if isinstance(entry, str):
                self._write(entry)
            elif isinstance(entry, _BoxStart):
                entry.column, entry.line, entry.fits = self._column, self._line, self._fits(entry)
            else:
                if self._is_taken(entry):
                    self._take(entry)
                else:
                    self._write(entry.style.flat)
                entry.box.line = self._line
        text = "".join(self._pieces).strip("\n")
        return text and f"{text}\n"

    def _fits(self, stretch: _Stretch) -> bool:
        return self._column + stretch.width <= WIDTH

    def _is_taken(self, placed: _PlacedBreak) -> bool:
        if placed.is_forced:
            return True
        if placed.style.when is When.TOGETHER:
            return not placed.box.fits
        return placed.box.line != self._line or not self._fits(placed)

    def _take(self, placed: _PlacedBreak) -> None:
        style, column = placed.style, placed.box.column
        comment_indent = style.indent if style.comment_indent is None else style.comment_indent
        # A blank line under a comment makes it a heading, and so is kept wherever that stands.
        keeps_blank_line, is_inside = style.keeps_blank_line, style.ends_definition
        self._write(style.ending)
        for comment in placed.gap.lines:
            if comment.newlines:
                is_inside = is_inside and comment.newlines == 1 and comment.column > placed.gap.margin
                self._start_line(column + comment_indent + 2 * is_inside, keeps_blank_line and comment.newlines > 1)
                keeps_blank_line = True
            else:
                self._write(" ")
            self._write(_moved(comment, self._column))
        self._start_line(column + style.indent, keeps_blank_line and placed.gap.newlines > 1)
        self._write(style.opening)

    def _start_line(self, indent: int, after_blank_line: bool) -> None:
        self._write("\n" * (1 + after_blank_line) + " " * min(indent, _DEEPEST_INDENT))

    def _write(self, text: str) -> None:
        self._pieces.append(text)
        if "\n" in text:
            self._line += 1
            self._column = len(text.rpartition("\n")[2].expandtabs())
        elif "\t" in text:
            past_stop = self._column % 8
            self._column += len((" " * past_stop + text).expandtabs()) - past_stop
        else:
            self._column += len(text)
