"""Checks the open buffers as they change, and publishes their diagnostics.

A check has two rounds. The type check follows each edit at once, and lowering and the lint follow when the typing
pauses. In between, the diagnostics of the last second round stay and move with the text, so that they do not flicker.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Source, Span
from sarekc.editing.answers import Refusal
from sarekc.editing.changes import changed_part
from sarekc.editing.files import Version, real_path, real_path_of, version_of
from sarekc.editing.workspace import sources_in
from sarekc.lsp import jobs
from sarekc.lsp.analyses import Analyses, Failure
from sarekc.lsp.conversions import Converter
from sarekc.lsp.documents import Document, Documents
from sarekc.lsp.pool import Urgency

# Most keystrokes follow the last sooner than this.
_PAUSE_SECONDS = 0.4
_POLL_SECONDS = 1.0
# A request that comes with an edit, as completion does, gets this long to arrive and go first.
_HEAD_START_SECONDS = 0.005


@dataclass(eq=False)
class _Check:
    """What is known of one buffer. `lowered` are the diagnostics that only the second round finds.

    `versions` has the other paths that the check depends on, each as it was then.
    """

    checked: tuple[Diagnostic, ...] = ()
    lowered: tuple[Diagnostic, ...] = ()
    versions: Mapping[Path, Version] = field(default_factory=dict)
    task: asyncio.Task[None] | None = None


class Checker:
    """The diagnostics of all open buffers. A file also shows those that the checks of its importers found in it."""

    def __init__(self, server: LanguageServer, documents: Documents, analyses: Analyses, convert: Converter) -> None:
        self._server, self._documents, self._analyses, self._convert = server, documents, analyses, convert
        self._checks: dict[Document, _Check] = {}
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._may_have_changed = asyncio.Event()
        self._watcher = asyncio.create_task(self._watch())

    def check(self, document: Document) -> None:
        """Starts again, and drops the work on an earlier text."""
        check = self._checks.setdefault(document, _Check())
        if check.task:
            check.task.cancel()
        check.task = asyncio.create_task(self._run(document, check))
        self.look_for_changes()

    def forget(self, document: Document) -> None:
        if (check := self._checks.pop(document, None)) and check.task:
            check.task.cancel()
        self._publish(document)
        self.look_for_changes()

    def look_for_changes(self) -> None:
        self._may_have_changed.set()

    def close(self) -> None:
        for task in filter(None, (self._watcher, *(check.task for check in self._checks.values()))):
            task.cancel()

    async def _run(self, document: Document, check: _Check) -> None:
        ask, path, lints = self._analyses.ask, document.path, self._analyses.settings.lint
        await asyncio.sleep(_HEAD_START_SECONDS)
        try:
            findings = await ask(document, path, Urgency.CHECK, jobs.check, path, lints=False, lowered=False)
        except Refusal as refusal:
            check.checked, check.lowered = (_unfinished("not checked", refusal, document),), ()
            check.versions = {**check.versions, **_versions(self._named_by(document), self._documents.buffers())}
            self._publish(document)
            return
        check.checked = findings.diagnostics
        check.lowered = tuple(_moved(check.lowered, document))
        # The second round reads every file again, so it sees a change that came before these versions were taken.
        check.versions = _versions(findings.depends_on - {document.real_path}, self._documents.buffers())
        self._publish(document)
        await asyncio.sleep(_PAUSE_SECONDS)
        lane = (path, "lowering")
        try:
            findings = await ask(document, lane, Urgency.LOWERING, jobs.check, path, lints=lints, lowered=True)
        except Refusal as refusal:
            findings = replace(
                findings, diagnostics=(*check.checked, _unfinished("only type-checked", refusal, document))
            )
        known = set(map(_identity, check.checked))
        check.checked = tuple(each for each in findings.diagnostics if _identity(each) in known)
        check.lowered = tuple(each for each in findings.diagnostics if _identity(each) not in known)
        self._publish()

    def _named_by(self, document: Document) -> set[Path]:
        """A check that failed tells nothing of its imports, and yet a change to one may mend it."""
        folders = (document.path.parent, *self._analyses.settings.include_paths(self._analyses.base()))
        text = document.source.text.lower()
        paths = (path for folder in folders for path in sources_in(folder) if path.stem.lower() in text)
        return set(map(real_path, paths)) - {document.real_path}

    async def _watch(self) -> None:
        """Checks a buffer again when a file that it needs has changed, in another buffer or on the disk.

        The disk is polled, because not every client can watch files, and none watches the include directories.
        """
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._may_have_changed.wait(), _POLL_SECONDS)
                await asyncio.sleep(_PAUSE_SECONDS)
            self._may_have_changed.clear()
            watched = [(document, check, check.versions) for document, check in self._checks.items()]
            paths = {path for _, _, versions in watched for path in versions}
            now = await asyncio.to_thread(_versions, paths, self._documents.buffers())
            for document, check, versions in watched:
                is_current = self._checks.get(document) is check and check.versions is versions
                if is_current and any(now[path] != version for path, version in versions.items()):
                    check.versions = {path: now[path] for path in versions}
                    self.check(document)

    def _publish(self, always: Document | None = None) -> None:
        """Publishes the files whose diagnostics have changed. One whose buffer has been edited waits for its check."""
        found: dict[str, dict[object, Diagnostic]] = {}
        waiting = set()
        for owner, check in self._checks.items():
            for diagnostic in (*check.checked, *check.lowered):
                source = diagnostic.span.source
                document = self._documents.showing(source)
                if document and document.source.text != source.text:
                    waiting |= {owner.uri} if document is owner else set()
                elif (document or not source.is_library) and (uri := self._documents.uri(source)):
                    found.setdefault(uri, {}).setdefault(_identity(diagnostic)[1:], diagnostic)
        uris = {*found, *self._published, *([always.uri] if always else [])} - waiting
        # Clearing comes first, because the client's spelling of a file's URI may differ from the one used until now.
        for uri in sorted(uris, key=lambda uri: (uri in found, uri)):
            diagnostics = [self._convert.diagnostic(each) for each in found.get(uri, {}).values()]
            if diagnostics != self._published.pop(uri, []) or (always and uri == always.uri):
                version = self._documents.open[uri].version if uri in self._documents.open else None
                self._server.text_document_publish_diagnostics(
                    types.PublishDiagnosticsParams(uri, diagnostics, version)
                )
            if diagnostics:
                self._published[uri] = diagnostics


def _versions(paths: Iterable[Path], buffers: Mapping[Path, str]) -> dict[Path, Version]:
    return {path: version_of(path, buffers) for path in paths}


def _identity(diagnostic: Diagnostic) -> tuple[object, ...]:
    """Each answer of a worker has its own `Source` objects, so diagnostics from two answers are never equal."""
    span = diagnostic.span
    return span.source.name, span.start, span.end, diagnostic.code, diagnostic.message


def _unfinished(state: str, refusal: Refusal, document: Document) -> Diagnostic:
    code = refusal.code if isinstance(refusal, Failure) else "limit"
    span = Span(document.source, 0, len(document.source.lines[0]))
    return Diagnostic(code, f"this file is {state}: {refusal}", span, severity="warning")


def _moved(diagnostics: Iterable[Diagnostic], document: Document) -> Iterator[Diagnostic]:
    """Moves diagnostics from an earlier text of a buffer to the present one. One whose text was replaced is dropped."""
    new = document.source
    changes: dict[Source, tuple[int, int]] = {}

    def move(span: Span) -> Span | None:
        old = span.source
        if real_path_of(old) != document.real_path:
            return span
        if old not in changes:
            changes[old] = changed_part(old.text, new.text)
        (start, end), growth = changes[old], len(new.text) - len(old.text)
        if span.start >= end:
            return Span(new, span.start + growth, span.end + growth)
        if span.end <= start:
            return Span(new, span.start, span.end)
        return Span(new, span.start, span.end + growth) if span.start <= start and end <= span.end else None

    for diagnostic in diagnostics:
        if span := move(diagnostic.span):
            notes = tuple(replace(note, span=place) for note in diagnostic.notes if (place := move(note.span)))
            yield replace(diagnostic, span=span, notes=notes, fix=None)
