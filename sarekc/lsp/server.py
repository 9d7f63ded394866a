"""The life of a server: its start, the notifications that change its state, and its end."""

import logging
import os
import sys
from collections.abc import Generator
from typing import Any

from lsprotocol import types
from pygls.exceptions import FeatureRequestError, JsonRpcException, JsonRpcInvalidParams, PyglsError
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from sarekc import __version__
from sarekc.ir.target import target_names
from sarekc.lsp import requests, targets
from sarekc.lsp.session import Session
from sarekc.lsp.settings import BadSetting, read_settings


class _Protocol(LanguageServerProtocol):
    """Replaces the parts of pygls that keep documents, for the reason in `positions`, and that run commands."""

    session: Session | None = None

    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls drops a request that it cannot read, and the client would wait for its answer."""
        try:
            return super().structure_message(data)
        except JsonRpcException as problem:
            if "id" in data and "method" in data:
                self._send_response(data["id"], error=problem.to_response_error())
            raise

    @lsp_method(types.INITIALIZE)
    def lsp_initialize(self, params: types.InitializeParams) -> Generator[Any, Any, types.InitializeResult]:
        result = yield from super().lsp_initialize(params)
        result.capabilities.experimental = {"sarekTargets": target_names()}
        self.session = Session(self._server)
        _configure(self.session, params.initialization_options)
        return result

    @lsp_method(types.TEXT_DOCUMENT_DID_OPEN)
    def lsp_text_document__did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        if self.session:
            self.session.open(params.text_document)

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        if self.session:
            self.session.change(params)

    @lsp_method(types.TEXT_DOCUMENT_DID_CLOSE)
    def lsp_text_document__did_close(self, params: types.DidCloseTextDocumentParams) -> None:
        if self.session:
            self.session.close(params.text_document.uri)

    @lsp_method(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def change_settings(self, params: types.DidChangeConfigurationParams) -> None:
        if self.session and isinstance(params.settings, dict) and "sarek" in params.settings:
            _configure(self.session, params.settings["sarek"])

    @lsp_method(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def change_files(self, _: types.DidChangeWatchedFilesParams) -> None:
        if self.session:
            self.session.checker.look_for_changes()

    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(self, params: types.ExecuteCommandParams) -> Any:  # type: ignore[override]
        """In pygls's own, cancelling the request does not cancel the command."""
        if params.command not in self.fm.commands:
            raise JsonRpcInvalidParams(f"there is no command `{params.command}`")
        return await self.fm.commands[params.command](params.arguments or ())


class _Server(LanguageServer):
    protocol: _Protocol

    def __init__(self) -> None:
        super().__init__("sarekc", __version__, protocol_cls=_Protocol)
        self.is_shut_down = False
        for method, (handler, options) in requests.HANDLERS.items():
            self.feature(method, options)(self._in_session(handler))
        for name, command in targets.COMMANDS.items():
            self.command(name)(self._in_session(command))
        self.feature(types.SHUTDOWN)(lambda _: self._shut_down())

    def _in_session(self, handler: requests.Handler) -> Any:
        async def handle(params: Any) -> Any:
            if (session := self.protocol.session) is None:
                raise JsonRpcException("the server is not initialised", types.ErrorCodes.ServerNotInitialized)
            return await session.answering(handler(session, params))

        return handle

    def _shut_down(self) -> None:
        self.is_shut_down = True
        if self.protocol.session:
            self.protocol.session.end()

    def report_server_error(self, error: Exception, source: type[PyglsError | JsonRpcException]) -> None:
        """A request's error is in its response. Any other is a message that could not be read or handled."""
        if source is not FeatureRequestError:
            self.window_log_message(types.LogMessageParams(types.MessageType.Error, f"a message was ignored: {error}"))


def _configure(session: Session, given: object) -> None:
    try:
        session.configure(read_settings(given))
    except BadSetting as problem:
        session.analyses.tell(f"{problem}, so the settings are unchanged")


def serve() -> int:
    """Serves one client on standard input and output. The status is 0 only if it asked for the shutdown."""
    # pygls logs a traceback for each refused or cancelled request, and editors show standard error as a failure.
    logging.getLogger("pygls").setLevel(logging.CRITICAL)
    # The protocol gets a descriptor of its own, and whatever else is printed goes to standard error.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    server = _Server()
    server.start_io(sys.stdin.buffer, output)
    return 0 if server.is_shut_down else 1
