"""Keeps the client's open buffers, and says where a span is in the client's terms."""

import codecs
import re
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

from lsprotocol import types
from pygls.uris import to_fs_path, urlparse

from sarekc.diagnostics.span import Source, Span
from sarekc.editing.answers import Refusal
from sarekc.editing.files import path_of, real_path, real_path_of
from sarekc.lsp.positions import Columns, as_latin_1
from sarekc.syntax.decode import read_bytes, source_from_text

_BYTE_ORDER_MARK = "\ufeff"


@dataclass(eq=False)
class Document:
    """An open buffer. `text` is as the client has it, and `source` as the compiler reads it."""

    uri: str
    path: Path
    version: int
    text: str
    source: Source = field(init=False)
    real_path: Path = field(init=False)

    def __post_init__(self) -> None:
        self.real_path = real_path(self.path)
        self.set_text(self.text)

    def set_text(self, text: str) -> None:
        self.text, self.source = text, source_from_text(str(self.path), text)


class Documents:
    """The open buffers, by URI."""

    def __init__(self, encoding: str) -> None:
        self.open: dict[str, Document] = {}
        self._columns = Columns(encoding)

    def add(self, item: types.TextDocumentItem, folder: Path) -> Document:
        """A buffer that has no file is taken to be in `folder`, so that it can use the modules there."""
        self.open.pop(item.uri, None)
        path = to_fs_path(item.uri)
        document = Document(item.uri, Path(path) if path else self._made_up(item.uri, folder), item.version, item.text)
        self.open[item.uri] = document
        return document

    def _made_up(self, uri: str, folder: Path) -> Path:
        """The hyphen keeps it from being the file of any module."""
        name = PurePosixPath(urlparse(uri)[2])
        stem, suffix = re.sub(r"\W", "_", name.stem)[:80], ".ml" if name.suffix == ".ml" else ".sarek"
        taken = {document.path for document in self.open.values()}
        paths = (folder / f"{stem}-buffer{number or ''}{suffix}" for number in count())
        return next(path for path in paths if path not in taken)

    def change(self, document: Document, params: types.DidChangeTextDocumentParams) -> None:
        text = document.text
        for change in params.content_changes:
            if isinstance(change, types.TextDocumentContentChangePartial):
                start, end = sorted(self._columns.offset(text, each) for each in (change.range.start, change.range.end))
                text = text[:start] + change.text + text[end:]
            else:
                text = change.text
        document.version = params.text_document.version
        document.set_text(text)

    def buffers(self, subject: Document | None = None) -> dict[Path, str]:
        """Links can give one file several buffers. The one that a question is about then stands for the file."""
        return {each.real_path: each.source.text for each in (*self.open.values(), subject) if each}

    def text_to_edit(self, source: Source) -> str:
        """The editor's text of a source's file, open or not. Raises `Refusal` if an edit could damage it."""
        document, path = self.showing(source), path_of(source) or Path(source.name)
        text = document.text if document else _as_editors_read(path)
        if source_from_text(source.name, text).text != source.text:
            raise Refusal(f"{path.name} has changed in the meantime")
        # The protocol ends a line there, but Neovim does not, and would apply the edits to the wrong lines.
        if re.search("\r(?!\n)", text) and (document is None or "\n" in text):
            raise Refusal(f"{path.name} has a carriage return without a line feed, so its lines are uncertain")
        return text

    def offset(self, document: Document, position: types.Position) -> int:
        """The offset of a position in the document's `source`."""
        before = document.text[: self._columns.offset(document.text, position)]
        return len(source_from_text("", before).text)

    def showing(self, source: Source) -> Document | None:
        """The buffer that a source was read from. If links give its file several, one of the same name is preferred."""
        path = real_path_of(source)
        documents = [document for document in self.open.values() if document.real_path == path]
        return min(documents, key=lambda document: str(document.path) != source.name, default=None)

    def uri(self, source: Source) -> str | None:
        if document := self.showing(source):
            return document.uri
        path = path_of(source)
        return path.as_uri() if path else None

    def location(self, span: Span) -> types.Location | None:
        uri = self.uri(span.source)
        return types.Location(uri, self.range(span)) if uri else None

    def range(self, span: Span) -> types.Range:
        return types.Range(self._position(span.source, span.start), self._position(span.source, span.end))

    def _position(self, source: Source, offset: int) -> types.Position:
        line, column = (each - 1 for each in source.position(offset))
        before = source.lines[line][:column]
        # Editors hide the byte-order mark of a file that they open. One that a client does send is a character to it.
        if line == 0 and (document := self.showing(source)) and document.text.startswith(_BYTE_ORDER_MARK):
            before = _BYTE_ORDER_MARK + before
        elif not before.isascii() and "\ufffd" in source.text and not self.showing(source):
            before = as_latin_1(path_of(source) or Path(), line, before)
        return types.Position(line, self._columns.of(before))


def _as_editors_read(path: Path) -> str:
    """Editors agree only on UTF-8, and on UTF-16 with its mark. One that misreads a file damages it when it saves."""
    try:
        data = read_bytes(path)
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except OSError as problem:
        raise Refusal(f"cannot read {path.name}: {problem.strerror}") from None
    except UnicodeDecodeError:
        text = None
    # Text of wider units may decode all the same, with a zero for each unit's other bytes.
    if text is None or "\0" in text:
        raise Refusal(f"{path.name} is not UTF-8, so open it in its own encoding first")
    return text
