"""The commands that show what a kernel becomes on a target."""

import atexit
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from lsprotocol import types

from sarekc.editing.answers import Refusal
from sarekc.files import FileError, write_files
from sarekc.ir.target import target_names
from sarekc.lsp import jobs
from sarekc.lsp.documents import Document
from sarekc.lsp.pool import Urgency
from sarekc.lsp.session import Session

ACTION_KIND = "source.showTarget"

_OPEN_COMMAND = "sarekc.openTarget"
# A target's title, and the editors' name for its language. The server's own process loads no target.
_LANGUAGES = {
    "cuda": ("CUDA", "cuda-cpp"),
    "opencl": ("OpenCL", "opencl"),
    "vulkan": ("Vulkan GLSL", "glsl"),
    "metal": ("Metal", "metal"),
    "cpu": ("C for the CPU", "c"),
    "hip": ("HIP", "hip"),
    "wgsl": ("WGSL", "wgsl"),
}


def _language(target: str) -> tuple[str, str]:
    return _LANGUAGES.get(target, (target, target))


def actions(document: Document, name: str) -> list[types.CodeAction]:
    titles = {target: f"Show `{name}` as {_language(target)[0]}" for target in target_names()}
    return [
        types.CodeAction(
            title, ACTION_KIND, command=types.Command(title, _OPEN_COMMAND, arguments=[document.uri, target, name])
        )
        for target, title in titles.items()
    ]


async def show_target(session: Session, arguments: Sequence[Any]) -> dict[str, Any]:
    """The arguments are a buffer's URI, a target, and optionally the name of an entry point or a position in one."""
    which: str | int | None
    match [*arguments, None][:3]:
        case [str(uri), str(target), str() | None as which]:
            document = session.document(uri)
        case [str(uri), str(target), {"line": int(line), "character": int(column)}] if min(line, column) >= 0:
            document = session.document(uri)
            which = session.documents.offset(document, types.Position(line, column))
        case _:
            raise Refusal("the arguments are a URI, a target, and optionally a kernel's name or a position")
    if target not in target_names():
        raise Refusal(f"there is no target `{target}`; the targets are {', '.join(target_names())}")
    ask = session.analyses.ask
    code = await ask(document, "target", Urgency.REQUEST, jobs.target_code, document.path, target, which)
    described = {"target": target, "language": _language(target)[1], "fileName": code.file_name}
    return {"text": code.text, "name": code.name, "kernels": code.kernels, **described}


async def open_target(session: Session, arguments: Sequence[Any]) -> dict[str, Any]:
    """For a client that knows nothing of Sarek. The result also has the `uri` of the file."""
    result = await show_target(session, arguments)
    path = _folder() / result["fileName"]
    try:
        write_files({path: result["text"].encode(errors="replace")})
    except FileError as problem:
        raise Refusal(str(problem)) from None
    if session.convert.supports("window.show_document.support"):
        await session.server.window_show_document_async(types.ShowDocumentParams(path.as_uri(), take_focus=True))
    else:
        session.server.window_show_message(types.ShowMessageParams(types.MessageType.Info, f"Sarek: wrote {path}"))
    return {**result, "uri": path.as_uri()}


@cache
def _folder() -> Path:
    folder = mkdtemp(prefix="sarekc-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


COMMANDS = {"sarekc.showTarget": show_target, _OPEN_COMMAND: open_target}
