"""A client of the real server, with the habits of an editor. Its arithmetic on positions is its own."""

import asyncio
import os
import re
import sys
from contextlib import asynccontextmanager
from itertools import count

from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

COMMAND = [sys.executable, "-m", "sarekc", "lsp", "--stdio"]
# No test waits this long unless it is about to fail.
PATIENCE = 90
_WIDTHS = {
    "utf-8": lambda code: 1 + (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF),
    "utf-16": lambda code: 1 + (code > 0xFFFF),
    "utf-32": lambda code: 1,
}


def position_of(text, offset, encoding):
    *earlier, line = re.split("\r\n|\r|\n", text[:offset])
    return types.Position(len(earlier), sum(_WIDTHS[encoding](ord(each)) for each in line))


def offset_of(text, position, encoding):
    return next(at for at in range(len(text) + 1) if position_of(text, at, encoding) == position)


def edited(text, edits, encoding):
    places = [[offset_of(text, each, encoding) for each in (edit.range.start, edit.range.end)] for edit in edits]
    for (start, end), edit in sorted(zip(places, edits, strict=True), key=lambda pair: pair[0], reverse=True):
        text = text[:start] + edit.new_text + text[end:]
    return text


class Buffer:
    def __init__(self, editor, uri, text):
        self.editor, self.uri, self.text, self.version = editor, uri, text, next(editor.versions)
        self.id = types.TextDocumentIdentifier(uri)

    def range(self, marked):
        """The range of the text in `«...»`, which the text around it makes unique. Without the marks, of it all."""
        before, inside, after = re.fullmatch("(?s)(?:(.*)«)?(.*?)(?:»(.*))?", marked).groups("")
        assert self.text.count(before + inside + after) == 1
        start = self.text.index(before + inside + after) + len(before)
        return types.Range(*(position_of(self.text, at, self.editor.encoding) for at in (start, start + len(inside))))

    def at(self, marked):
        return {"text_document": self.id, "position": self.range(marked).start}

    def replace(self, marked, text):
        edit = types.TextEdit(self.range(marked), text)
        self.text, self.version = edited(self.text, [edit], self.editor.encoding), next(self.editor.versions)
        change = types.TextDocumentContentChangePartial(edit.range, text)
        identifier = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        self.editor.text_document_did_change(types.DidChangeTextDocumentParams(identifier, [change]))

    def close(self):
        self.editor.buffers.remove(self)
        self.editor.text_document_did_close(types.DidCloseTextDocumentParams(self.id))

    async def diagnostics(self, *codes):
        """Waits until the present text has diagnostics with just these codes."""
        return await self.editor.diagnostics_of(self.uri, *codes, version=self.version)

    async def hover(self, marked):
        return await self.editor.text_document_hover_async(types.HoverParams(**self.at(marked)))

    async def completions(self, marked):
        return await self.editor.text_document_completion_async(types.CompletionParams(**self.at(marked)))

    async def definition(self, marked):
        return await self.editor.text_document_definition_async(types.DefinitionParams(**self.at(marked)))

    async def rename(self, marked, name):
        return await self.editor.text_document_rename_async(types.RenameParams(**self.at(marked), new_name=name))

    async def formatting(self):
        params = types.DocumentFormattingParams(self.id, types.FormattingOptions(2, True))
        return await self.editor.text_document_formatting_async(params)

    async def actions(self, marked, only=None):
        params = types.CodeActionParams(self.id, self.range(marked), types.CodeActionContext([], only))
        return await self.editor.text_document_code_action_async(params)


def _converter():
    """lsprotocol takes a code action that has a command for a bare command."""
    converter = default_converter()
    as_action = lambda value, _: converter.structure(value, types.CodeAction)  # noqa: E731
    converter.register_structure_hook(types.Command | types.CodeAction, as_action)
    return converter


class Editor(LanguageClient):
    """`history` has every `publishDiagnostics` so far."""

    def __init__(self):
        super().__init__(converter_factory=_converter)
        self.history, self.buffers, self.versions = [], [], count(1)
        self.encoding, self.root, self.announced = None, None, None
        publish = {types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: lambda params: self.history.append(params)}  # noqa: PLW0108
        register_lsp_features(self, DEFAULT_CLIENT_FEATURES | publish)

    @property
    def process(self):
        return self._server

    def open(self, place, text):
        buffer = Buffer(self, place if isinstance(place, str) else place.as_uri(), text)
        item = types.TextDocumentItem(buffer.uri, "sarek", buffer.version, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.buffers.append(buffer)
        return buffer

    def configure(self, **settings):
        self.workspace_did_change_configuration(types.DidChangeConfigurationParams({"sarek": settings}))

    def reset(self):
        for buffer in list(self.buffers):
            buffer.close()
        self.configure()
        self.messages.clear()

    async def command(self, name, *arguments):
        return await self.workspace_execute_command_async(types.ExecuteCommandParams(name, list(arguments)))

    async def diagnostics_of(self, uri, *codes, version=None):
        def latest():
            return next((each for each in reversed(self.history) if each.uri == uri), None)

        def has_come():
            found = latest()
            is_current = found and version in (None, found.version)
            return is_current and sorted(each.code for each in found.diagnostics) == sorted(codes)

        await until(has_come, latest)
        return list(latest().diagnostics)


async def until(condition, describe=lambda: None):
    deadline = asyncio.get_running_loop().time() + PATIENCE
    while not condition():
        assert asyncio.get_running_loop().time() < deadline, describe()
        await asyncio.sleep(0.02)


@asynccontextmanager
async def running(root, client=None, encoding=None, options=None, **variables):
    """A server for a client of pytest-lsp's collection, or by default for one that announces nothing at all."""
    editor = await ClientServerConfig(COMMAND, Editor, {**os.environ, **variables}).start()
    capabilities = client_capabilities(client) if client else types.ClientCapabilities()
    if encoding:
        capabilities.general = types.GeneralClientCapabilities(position_encodings=[encoding])
    folders = [types.WorkspaceFolder(root.as_uri(), "project")]
    params = types.InitializeParams(capabilities, workspace_folders=folders, initialization_options=options)
    editor.announced = (await editor.initialize_session(params)).capabilities
    editor.root, editor.encoding = root, editor.announced.position_encoding
    assert editor.encoding == (encoding or "utf-16")
    try:
        yield editor
        if editor.process.returncode is None:
            await asyncio.wait_for(editor.shutdown_session(), PATIENCE)
            assert editor.process.returncode == 0
    finally:
        if editor.process.returncode is None:
            editor.process.kill()
        await editor.stop()
