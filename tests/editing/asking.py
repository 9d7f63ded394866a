"""Puts questions to a workspace. In a test's text, `‸` marks the cursor."""

from itertools import groupby
from pathlib import Path

from sarekc.editing.files import path_of
from sarekc.editing.workspace import Workspace

ROOT = Path(__file__).parents[2]


def at_cursor(folder, text, name="main.sarek", options=None, **others):
    """A workspace in which `text` is an unsaved buffer, and `others` are files on the disk."""
    for stem, contents in others.items():
        (folder / f"{stem}.sarek").write_text(contents, encoding="utf-8")
    workspace = Workspace([folder], options)
    workspace.set_buffer(folder / name, text.replace("‸", ""))
    return workspace, folder / name, text.find("‸")


def edited(edits):
    """The new text of each file."""
    texts = {}
    for source, group in groupby(edits, key=lambda edit: edit.span.source):
        text = source.text
        for edit in sorted(group, key=lambda edit: -edit.span.start):
            text = text[: edit.span.start] + edit.text + text[edit.span.end :]
        assert texts.setdefault(path_of(source), text) is text
    return texts


def place(span):
    return f"{path_of(span.source).name}:{span.line}:{span.column}"


def own_programs():
    folders = ("examples", "tests/programs", "tests/cases", "tests/traps", "tests/dialect", "benchmarks/kernels")
    return sorted(path for folder in folders for path in (ROOT / folder).glob("*.sarek"))
