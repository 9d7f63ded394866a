"""Turns the compiler's answers into the protocol's, in the forms that the client says it understands."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lsprotocol import types
from pygls.capabilities import get_capability  # type: ignore[attr-defined]

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.editing.answers import Completions, Edit, Hover, Kind, Symbol
from sarekc.lsp.documents import Documents
from sarekc.lsp.positions import line_end

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
_KINDS = {
    Kind.MODULE: (types.SymbolKind.Module, types.CompletionItemKind.Module),
    Kind.KERNEL: (types.SymbolKind.Function, types.CompletionItemKind.Function),
    Kind.PIPELINE: (types.SymbolKind.Function, types.CompletionItemKind.Function),
    Kind.FUNCTION: (types.SymbolKind.Function, types.CompletionItemKind.Function),
    Kind.CONSTANT: (types.SymbolKind.Constant, types.CompletionItemKind.Constant),
    Kind.VARIABLE: (types.SymbolKind.Variable, types.CompletionItemKind.Variable),
    Kind.TYPE: (types.SymbolKind.Struct, types.CompletionItemKind.Struct),
    Kind.FIELD: (types.SymbolKind.Field, types.CompletionItemKind.Field),
    Kind.CONSTRUCTOR: (types.SymbolKind.EnumMember, types.CompletionItemKind.EnumMember),
    Kind.KEYWORD: (types.SymbolKind.Key, types.CompletionItemKind.Keyword),
}
# Code in backticks stays as it is, and any other character that means something in Markdown is escaped.
_CODE_OR_MARK = re.compile(r"(?<!`)`[^`\n]+`(?!`)|(?P<mark>[\\`*_\[\]<>&~|$#]|^[-+=]|(?<=\d)[.)](?= ))", re.M)


class Converter:
    """The conversions for one client."""

    def __init__(self, documents: Documents, capabilities: types.ClientCapabilities) -> None:
        self._documents, self._capabilities = documents, capabilities

    def supports(self, capability: str) -> Any:
        return get_capability(self._capabilities, capability, None)

    def diagnostic(self, diagnostic: Diagnostic) -> types.Diagnostic:
        lines = [diagnostic.message, *([f"hint: {diagnostic.hint}"] if diagnostic.hint else [])]
        related = []
        for note in diagnostic.notes:
            location = self._documents.location(note.span)
            if location and self.supports("text_document.publish_diagnostics.related_information"):
                related.append(types.DiagnosticRelatedInformation(location, note.message))
            else:
                lines.append(f"{note.span!r}: {note.message}")
        return types.Diagnostic(
            self._documents.range(diagnostic.span),
            "\n".join(lines),
            _SEVERITIES[diagnostic.severity],
            code=diagnostic.code,
            source="sarekc",
            tags=[types.DiagnosticTag.Unnecessary] if diagnostic.code.startswith("unused") else None,
            related_information=related or None,
        )

    def hover(self, hover: Hover) -> types.Hover:
        contents = types.MarkupContent(types.MarkupKind.PlainText, "\n\n".join((hover.code, *hover.paragraphs)))
        if self._has_markdown("text_document.hover.content_format"):
            contents = _markdown(hover.code, hover.paragraphs)
        return types.Hover(contents, self._documents.range(hover.span))

    def _has_markdown(self, capability: str) -> bool:
        return types.MarkupKind.Markdown in (self.supports(capability) or ())

    def completions(self, completions: Completions) -> types.CompletionList:
        place = self._documents.range(completions.span)
        has_defaults = "editRange" in (self.supports("text_document.completion.completion_list.item_defaults") or ())
        has_markdown = self._has_markdown("text_document.completion.completion_item.documentation_format")

        def documentation(text: str) -> types.MarkupContent | str:
            return _markdown("", text.split("\n")) if has_markdown else text

        items = [
            types.CompletionItem(
                item.name,
                kind=_KINDS[item.kind][1],
                detail=item.detail or None,
                documentation=documentation(item.documentation) if item.documentation else None,
                sort_text=f"{rank:05}",
                text_edit=None if has_defaults else types.TextEdit(place, item.name),
            )
            for rank, item in enumerate(completions.items)
        ]
        defaults = types.CompletionItemDefaults(edit_range=place) if has_defaults else None
        return types.CompletionList(is_incomplete=False, items=items, item_defaults=defaults)

    def outline(self, symbols: Iterable[Symbol]) -> list[types.DocumentSymbol]:
        return [
            types.DocumentSymbol(
                symbol.name,
                _KINDS[symbol.kind][0],
                self._documents.range(symbol.span),
                self._documents.range(symbol.name_span),
                detail=symbol.detail or None,
                children=self.outline(symbol.children) or None,
            )
            for symbol in symbols
        ]

    def flat_symbols(self, symbols: Iterable[tuple[Symbol, str]]) -> Iterator[types.SymbolInformation]:
        """Each symbol comes with the name of what holds it."""
        for symbol, container in symbols:
            if location := self._documents.location(symbol.name_span):
                kind = _KINDS[symbol.kind][0]
                yield types.SymbolInformation(location, symbol.name, kind, container_name=container or None)

    def text_edits(self, edits: Sequence[Edit]) -> list[types.TextEdit]:
        """The edits are of one file. Raises `Refusal` unless they fit the text that the editor would apply them to."""
        if not edits:
            return []
        ending = line_end(self._documents.text_to_edit(edits[0].span.source))
        return [types.TextEdit(self._documents.range(edit.span), edit.text.replace("\n", ending)) for edit in edits]

    def workspace_edit(self, edits: Iterable[Edit]) -> types.WorkspaceEdit:
        """Raises `Refusal` as `text_edits` does. The versions let the client refuse after a later change."""
        by_file: dict[str, list[Edit]] = {}
        for edit in edits:
            if uri := self._documents.uri(edit.span.source):
                by_file.setdefault(uri, []).append(edit)
        changes = {uri: self.text_edits(each) for uri, each in by_file.items()}
        versions = {uri: document.version for uri, document in self._documents.open.items()}
        if not self.supports("workspace.workspace_edit.document_changes"):
            return types.WorkspaceEdit(changes=changes)
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri, versions.get(uri)), each)
                for uri, each in changes.items()
            ]
        )


def _markdown(code: str, paragraphs: Sequence[str]) -> types.MarkupContent:
    fence = "``" + max(re.findall("`+", code), key=len, default="`")
    parts = [f"{fence}sarek\n{code}\n{fence}"] if code else []
    parts += [_CODE_OR_MARK.sub(lambda found: "\\" * bool(found["mark"]) + found[0], each) for each in paragraphs]
    return types.MarkupContent(types.MarkupKind.Markdown, "\n\n".join(parts))
