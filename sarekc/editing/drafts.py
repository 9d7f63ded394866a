"""Checks an edited file without the kernels that the edit cannot affect, which are most of a long file.

A *draft* is compared with the last whole check of its file, the *base*. A kernel is left out if it was correct, its
text is the same, it uses nothing that was edited, directly or not, and nothing that stays uses it. Then it is still
correct, provided that the edit has not added or removed a name that the text after it contains.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path

from sarekc.diagnostics.span import Source
from sarekc.driver import Options
from sarekc.editing.changes import changed_part
from sarekc.editing.checked import CheckedFile
from sarekc.editing.files import EditedFiles, Omitted, version_of
from sarekc.editing.symbols import item_start
from sarekc.syntax import ast
from sarekc.syntax.lexer import lex

# A draft that would leave out fewer characters saves little, while a whole check makes a newer base.
_LEAST_SAVING = 2000

_Defined = tuple[str, str]
"""A namespace and a name."""


class Base:
    """The top-level items of a whole check. Each reaches to the next, and `_uses` has those that it uses."""

    def __init__(self, file: CheckedFile) -> None:
        self.file = file
        source, self._items = file.source, file.program.file.items
        self.others = {path: each for path, each in file.files.seen.items() if path != file.path}
        tokens = lex(source.text).tokens[:-1]
        self._starts = [item_start(item, tokens) for item in self._items]
        self._texts = [source.text[start:end] for start, end in pairwise([*self._starts, len(source.text)])]
        self._uses: list[set[int]] = [set() for _ in self._items]
        for mention in file.mentions.in_file(source):
            if mention.definition and mention.definition.source is source:
                self._uses[self._item_at(mention.word.start)].add(self._item_at(mention.definition.start))

    def _item_at(self, offset: int) -> int:
        return max(bisect_right(self._starts, offset) - 1, 0)

    def plan(self, source: Source, buffers: Mapping[Path, str]) -> "Plan | None":
        """Returns None if the new text needs a whole check."""
        old, diagnostics = self.file.source, self.file.program.diagnostics
        if (
            not self._items
            or self.file.program.file.is_host
            or any(each.span.source is not old for each in diagnostics)
        ):
            return None
        if any(version_of(path, buffers) != version for path, version in self.others.items()):
            return None
        start, end = changed_part(old.text, source.text)
        # What is typed at the start of an item may continue the one before.
        edited = range(self._item_at(start - 1), self._item_at(end) + 1)
        if not all(isinstance(self._items[index], ast.Kernel | ast.Let | ast.Skipped) for index in edited):
            return None
        after = sum(map(len, self._texts[edited.stop :]))
        extent = range(min(start, self._starts[edited.start]), len(source.text) - after)
        left_out = self._unaffected_kernels(edited, source.text[extent.start : extent.stop])
        if sum(len(self._texts[index]) for index in left_out) < _LEAST_SAVING:
            return None
        outline = _outline(item for index, item in enumerate(self._items) if index not in left_out)
        return Plan(
            self, Omitted(source.name, tuple(self._texts[index] for index in sorted(left_out))), extent, outline
        )

    def _unaffected_kernels(self, edited: range, new_text: str) -> set[int]:
        needed = set(edited)
        for index in range(edited.stop, len(self._items)):
            if not needed.isdisjoint(self._uses[index]):
                needed.add(index)
        needed.update(self._item_at(each.span.start) for each in self.file.program.diagnostics)
        # A syntax error may show only at the next kernel, which therefore stays.
        is_after_error = False
        for index, item in enumerate(self._items):
            if isinstance(item, ast.Kernel) and is_after_error:
                needed.add(index)
            is_after_error &= not isinstance(item, ast.Kernel)
            is_after_error |= index in edited or isinstance(item, ast.Skipped)
        program = self.file.program
        sound = {*program.program.kernels, *program.program.pipelines}
        needed.update(self._item_at(each.span.start) for each in program.entry_points if each not in sound)
        left_out = set()
        for index, item in reversed(list(enumerate(self._items))):
            # The edit may have added a launch of this kernel, or another kernel of the same name.
            if isinstance(item, ast.Kernel) and index not in needed and item.name not in new_text:
                left_out.add(index)
            else:
                needed |= self._uses[index]
        return left_out


class Plan:
    """What a draft leaves out. `edited` has the offsets of the edited items, and `outline` what should remain."""

    def __init__(self, base: Base, omitted: Omitted, edited: range, outline: list[_Defined]) -> None:
        self._base, self.omitted, self.edited, self._outline = base, omitted, edited, outline

    def draft(self, path: Path, options: Options, buffers: Mapping[Path, str]) -> CheckedFile | None:
        """Returns None if the edit has changed what the rest of the file can see."""
        files = EditedFiles(buffers, self.omitted)
        source = files.open(path)
        later_words = set(re.findall(r"[\w']+", source.text[self.edited.stop :]))
        before, after = (
            [each for each in outline if _may_be_seen(each, later_words)]
            for outline in (self._outline, _outline(files.parse(source).items))
        )
        if before != after:
            return None
        file = CheckedFile(path, options, buffers, self.omitted)
        # It also depends on the files that only the omitted kernels use.
        file.files.seen |= self._base.others
        return file

    def omitted_at(self, source: Source, offset: int) -> Omitted:
        """For completion. Outside a kernel, the earlier kernels are names that could be meant."""
        unindented = re.findall(r"(?m)^\S+", source.text[:offset])
        if unindented[-1:] == ["let%kernel"]:
            return self.omitted
        return Omitted(source.name, tuple(text for text in self.omitted.texts if source.text.find(text) > offset))


def _may_be_seen(defined: _Defined, words: set[str]) -> bool:
    """Only a plain value or kernel is known to need its name. A generic kernel's instances start with its name."""
    namespace, name = defined
    if namespace not in ("value", "kernel") or not name.isidentifier():
        return True
    return name in words or (namespace == "kernel" and any(word.startswith(f"{name}_") for word in words))


def _outline(items: Iterable[ast.Item]) -> list[_Defined]:
    """What some items define, in a form that stays the same while they have syntax errors."""
    found: list[_Defined] = []
    for item in items:
        match item:
            case ast.Kernel():
                found.append(("kernel", item.name))
            case ast.Let():
                found += [("value", binding.pattern.span.text) for binding in item.bindings]
            case ast.Skipped():
                found += item.names
            case _:
                found.append(("item", type(item).__name__))
    return found
