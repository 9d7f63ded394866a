"""The state of a server that has been initialised."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from sarekc.editing.answers import Refusal
from sarekc.editing.workspace import Workspace
from sarekc.lsp.analyses import Analyses
from sarekc.lsp.conversions import Converter
from sarekc.lsp.diagnostics import Checker
from sarekc.lsp.documents import Document, Documents
from sarekc.lsp.pool import Urgency
from sarekc.lsp.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")

# A request is still wanted after an edit, as completion is while the user types on, but not for long.
_SECONDS_AFTER_AN_EDIT = 1.0


class Session:
    """The open buffers, their checks and the workers. It must be made while the event loop runs."""

    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self.documents = Documents(server.workspace.position_encoding or "utf-16")
        self.convert = Converter(self.documents, server.client_capabilities)
        self.analyses = Analyses(server, self.documents)
        self.checker = Checker(server, self.documents, self.analyses, self.convert)
        self._deadlines: dict[asyncio.Timeout, Document] = {}
        self._life = asyncio.create_task(self._live())

    async def _live(self) -> None:
        """The event loop cancels this task as it ends, whether the client said so or has died."""
        try:
            self.analyses.pool.add_worker()
            await asyncio.Future()
        finally:
            self.checker.close()
            self.analyses.pool.close()

    def end(self) -> None:
        self._life.cancel()

    def configure(self, settings: Settings) -> None:
        if settings != self.analyses.settings:
            self.analyses.settings = settings
            for document in self.documents.open.values():
                self.checker.check(document)

    def open(self, item: types.TextDocumentItem) -> None:
        self.close(item.uri)
        self.checker.check(self.documents.add(item, self.analyses.base()))

    def change(self, params: types.DidChangeTextDocumentParams) -> None:
        if document := self.documents.open.get(params.text_document.uri):
            self.documents.change(document, params)
            self._hurry(document)
            self.checker.check(document)

    def close(self, uri: str) -> None:
        if document := self.documents.open.pop(uri, None):
            self._hurry(document)
            self.checker.forget(document)

    def _hurry(self, document: Document) -> None:
        for deadline, subject in self._deadlines.items():
            if subject is document and deadline.when() is None:
                deadline.reschedule(asyncio.get_running_loop().time() + _SECONDS_AFTER_AN_EDIT)

    def document(self, uri: str) -> Document:
        if uri not in self.documents.open:
            raise Refusal(f"{uri} is not open")
        return self.documents.open[uri]

    async def ask(
        self,
        document: Document,
        question: Callable[Concatenate[Workspace, P], T],
        *arguments: P.args,
        **named: P.kwargs,
    ) -> T:
        """Asks a question about one buffer, and gives up soon after the buffer has changed."""
        try:
            async with asyncio.timeout(None) as deadline:
                self._deadlines[deadline] = document
                return await self.analyses.ask(document, document.path, Urgency.REQUEST, question, *arguments, **named)
        except TimeoutError:
            raise JsonRpcException("the text has changed", types.LSPErrorCodes.ContentModified) from None
        finally:
            del self._deadlines[deadline]

    async def answering(self, answer: Awaitable[T]) -> T:
        """Turns whatever a handler raises into an error that is fit to show."""
        try:
            return await answer
        except JsonRpcException:
            raise
        except Exception as problem:
            message = str(problem) if isinstance(problem, Refusal) else self.analyses.report_bug(problem)
            raise JsonRpcException(message, types.LSPErrorCodes.RequestFailed) from None
