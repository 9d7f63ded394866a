"""Checks WGSL with Tint, the compiler in Chromium. naga, the one in wgpu, accepts much that browsers refuse."""

import re
from typing import NamedTuple

from sarekc.backends.output import OutputFile
from sarekc.backends.printer.lines import file_name
from sarekc.runtime.compilers.browser import find_chromium, shared_browser
from sarekc.runtime.compilers.tools import version_of
from sarekc.runtime.errors import ToolchainError

ENABLE_SUBGROUPS = "enable subgroups;"

_EMULATED_WARPS = re.compile(r"(?ms)^[ \t]*// BEGIN emulated warps.*?^[ \t]*/\* END emulated warps")
_COMPILE = """async (code) => {
    const open = (adapter) => adapter?.requestDevice({ requiredFeatures: ["subgroups"] });
    globalThis.checker ??= await navigator.gpu?.requestAdapter().then(open);
    if (!checker) throw "this browser has no WebGPU, so its compiler cannot check WGSL";
    checker.pushErrorScope("validation");
    const { messages } = await checker.createShaderModule({ code }).getCompilationInfo();
    await checker.popErrorScope();
    return messages.map((each) => [each.type, each.lineNum, each.linePos, each.length, each.message]);
}"""


class _Message(NamedTuple):
    """Lines and columns count from 1. The line is 0 if the message is about the whole file."""

    kind: str
    line: int
    column: int
    length: int
    text: str


def describe() -> str:
    return f"Tint, in {version_of(find_chromium())}"


def with_subgroups(text: str) -> str:
    """Switches a shader from emulated warps to subgroups, as docs/wgsl.md describes. Each line keeps its number."""
    text = _EMULATED_WARPS.sub(lambda emulation: "\n" * emulation[0].count("\n"), text)
    return text if ENABLE_SUBGROUPS in text.splitlines() else f"{ENABLE_SUBGROUPS} {text}"


def check_wgsl(file: OutputFile) -> str:
    """Checks a file, also as it is with subgroups if it emulates warps, and returns the warnings."""
    texts = [file.text, with_subgroups(file.text)] if _EMULATED_WARPS.search(file.text) else [file.text]
    return "\n".join(dict.fromkeys(filter(None, (check_text(file, text) for text in texts))))


def check_text(file: OutputFile, text: str) -> str:
    """Checks one form of a file's text."""
    messages = [_Message(*each) for each in shared_browser().call(_COMPILE, text)]
    report = "\n".join(_show(file, each) for each in messages)
    if any(each.kind == "error" for each in messages):
        raise ToolchainError(f"Tint refused {file.name}:\n{report}")
    return report


def _show(file: OutputFile, message: _Message) -> str:
    kind, lines = "note" if message.kind == "info" else message.kind, file.text.split("\n")
    if not 0 < message.line <= len(lines):
        return f"{file.name}: {kind}: {message.text}"
    heading = f"{file.name}:{message.line}:{message.column}: {kind}: {message.text}"
    line = lines[message.line - 1]
    marks = (" " * (message.column - 1) + "^" * max(message.length, 1))[: len(line)]
    return "\n".join([heading, line, marks, *origin_note(file, message.line)])


def origin_note(file: OutputFile, line: int) -> list[str]:
    """Names the Sarek source of a generated line, if it has one. WGSL has no `#line` that could do so."""
    origin = file.origins[line - 1] if 0 < line <= len(file.origins) else None
    return [f"{file_name(origin)}:{origin.line}: note: {file.name}:{line} comes from this line"] if origin else []
