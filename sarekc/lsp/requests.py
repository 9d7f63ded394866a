"""The handlers of the protocol's requests."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar

from lsprotocol import types

from sarekc.editing.answers import Edit, Refusal
from sarekc.editing.workspace import Workspace
from sarekc.lsp import jobs, targets
from sarekc.lsp.documents import Document
from sarekc.lsp.pool import Urgency
from sarekc.lsp.session import Session

Handler = Callable[[Session, Any], Awaitable[Any]]
H = TypeVar("H", bound=Handler)

HANDLERS: dict[str, tuple[Handler, object]] = {}
"""For each method, its handler and the options that the server announces for it."""

# A question that may read every file has this lane, so that it holds up no single file's questions.
_WHOLE_PROJECT = "project"


def _handles(method: str, options: object = None, *, is_quiet: bool = True) -> Callable[[H], H]:
    """Editors send most requests unasked, and show each error. So a quiet one that is refused has an empty answer."""

    def register(handler: H) -> H:
        @wraps(handler)
        async def quietly(session: Session, params: Any) -> Any:
            with suppress(Refusal):
                return await handler(session, params)
            return None

        HANDLERS[method] = quietly if is_quiet else handler, options
        return handler

    return register


def _cursor(session: Session, params: Any) -> tuple[Document, int]:
    document = session.document(params.text_document.uri)
    return document, session.documents.offset(document, params.position)


@_handles(types.TEXT_DOCUMENT_HOVER)
async def hover(session: Session, params: types.HoverParams) -> types.Hover | None:
    document, offset = _cursor(session, params)
    found = await session.ask(document, Workspace.hover, document.path, offset)
    return session.convert.hover(found) if found else None


@_handles(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
async def completion(session: Session, params: types.CompletionParams) -> types.CompletionList:
    document, offset = _cursor(session, params)
    return session.convert.completions(await session.ask(document, Workspace.completions, document.path, offset))


@_handles(types.TEXT_DOCUMENT_DEFINITION)
async def definition(session: Session, params: types.DefinitionParams) -> types.Location | None:
    document, offset = _cursor(session, params)
    span = await session.ask(document, Workspace.definition, document.path, offset)
    return span and session.documents.location(span)


@_handles(types.TEXT_DOCUMENT_REFERENCES, is_quiet=False)
async def references(session: Session, params: types.ReferenceParams) -> list[types.Location]:
    document, offset = _cursor(session, params)
    ask = session.analyses.ask
    found = await ask(document, _WHOLE_PROJECT, Urgency.REQUEST, Workspace.references, document.path, offset)
    spans = (each.span for each in found if params.context.include_declaration or not each.is_definition)
    return list(filter(None, map(session.documents.location, spans)))


@_handles(types.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT)
async def highlights(session: Session, params: types.DocumentHighlightParams) -> list[types.DocumentHighlight]:
    document, offset = _cursor(session, params)
    found = await session.ask(document, Workspace.references, document.path, offset, in_file_only=True)
    kinds = {True: types.DocumentHighlightKind.Write, False: types.DocumentHighlightKind.Read}
    return [
        types.DocumentHighlight(session.documents.range(each.span), kinds[each.is_definition])
        for each in found
        if session.documents.showing(each.span.source) is document
    ]


@_handles(types.TEXT_DOCUMENT_PREPARE_RENAME, is_quiet=False)
async def prepare_rename(session: Session, params: types.PrepareRenameParams) -> types.Range:
    document, offset = _cursor(session, params)
    return session.documents.range(await session.ask(document, Workspace.renamable, document.path, offset))


@_handles(types.TEXT_DOCUMENT_RENAME, is_quiet=False)
async def rename(session: Session, params: types.RenameParams) -> types.WorkspaceEdit:
    document, offset = _cursor(session, params)
    ask, name = session.analyses.ask, params.new_name
    edits = await ask(document, _WHOLE_PROJECT, Urgency.REQUEST, Workspace.rename, document.path, offset, name)
    return session.convert.workspace_edit(edits)


@_handles(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
async def outline(
    session: Session, params: types.DocumentSymbolParams
) -> list[types.DocumentSymbol] | list[types.SymbolInformation]:
    document = session.document(params.text_document.uri)
    symbols = await session.ask(document, Workspace.symbols, document.path)
    if session.convert.supports("text_document.document_symbol.hierarchical_document_symbol_support"):
        return session.convert.outline(symbols)
    return list(session.convert.flat_symbols(jobs.flattened(symbols)))


@_handles(types.WORKSPACE_SYMBOL, is_quiet=False)
async def find_symbols(session: Session, params: types.WorkspaceSymbolParams) -> list[types.SymbolInformation]:
    found = await session.analyses.ask(None, _WHOLE_PROJECT, Urgency.REQUEST, jobs.find_symbols, params.query)
    return list(session.convert.flat_symbols(found))


@_handles(types.TEXT_DOCUMENT_FORMATTING)
async def formatting(session: Session, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    document = session.document(params.text_document.uri)
    return session.convert.text_edits(await session.ask(document, jobs.formatted, document.path))


@_handles(
    types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix, targets.ACTION_KIND])
)
async def code_actions(session: Session, params: types.CodeActionParams) -> list[types.CodeAction]:
    document = session.document(params.text_document.uri)
    start, end = (session.documents.offset(document, each) for each in (params.range.start, params.range.end))
    lints = session.analyses.settings.lint
    fixable, entry_point = await session.ask(document, jobs.actions, document.path, start, end, lints=lints)
    actions = [
        types.CodeAction(
            f"Change `{fix.span.text}` to `{fix.replacement}`",
            types.CodeActionKind.QuickFix,
            [session.convert.diagnostic(diagnostic)],
            is_preferred=True,
            edit=session.convert.workspace_edit([Edit(fix.span, fix.replacement)]),
        )
        for diagnostic in fixable
        if (fix := diagnostic.fix)
    ]
    actions += targets.actions(document, entry_point) if entry_point else []
    kinds = tuple(f"{getattr(kind, 'value', kind)}." for kind in params.context.only or ())
    return [each for each in actions if not kinds or f"{getattr(each.kind, 'value', each.kind)}.".startswith(kinds)]
