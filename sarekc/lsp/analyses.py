"""Sends a question to a worker with the state that it needs, and deals with an analysis that fails."""

from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from sarekc.editing.answers import Refusal
from sarekc.editing.workspace import Workspace
from sarekc.lsp import jobs
from sarekc.lsp.documents import Document, Documents
from sarekc.lsp.pool import Pool, TooSlow, Urgency
from sarekc.lsp.settings import Settings
from sarekc.runtime.errors import ToolchainError

P = ParamSpec("P")
T = TypeVar("T")


class Failure(Refusal):
    """An analysis gave no answer, because it took too long or because of a bug. `code` is for its diagnostic."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Analyses:
    """The link between a server and its workers."""

    def __init__(self, server: LanguageServer, documents: Documents) -> None:
        self.settings = Settings()
        self.pool = Pool(jobs.prepare)
        self._server, self._documents = server, documents
        self._reported: set[str] = set()

    def roots(self) -> tuple[Path, ...]:
        workspace = self._server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]
        return tuple(Path(path) for uri in uris if (path := to_fs_path(uri)))

    def base(self) -> Path:
        """The folder that relative paths start from."""
        return next(iter(self.roots()), None) or Path.cwd()

    async def ask(
        self,
        subject: Document | None,
        lane: Hashable,
        urgency: Urgency,
        question: Callable[Concatenate[Workspace, P], T],
        *arguments: P.args,
        **named: P.kwargs,
    ) -> T:
        """Calls `question` on a worker's workspace, with the buffers as they are now. Raises only `Refusal`."""
        settings = self.settings
        project = jobs.Project(self.roots(), settings.include_paths(self.base()), settings.defines)
        job = partial(jobs.answer, project, self._documents.buffers(subject), question, *arguments, **named)
        try:
            return await self.pool.run(job, lane, urgency, settings.time_limit)
        except Refusal:
            raise
        except TooSlow:
            message = f"the analysis was stopped after {settings.time_limit:g} s, which is the setting `timeLimit`"
            raise Failure("limit", message) from None
        except Exception as problem:
            raise Failure("bug", self.report_bug(problem)) from None

    def report_bug(self, problem: Exception) -> str:
        """Shows a message, unless the same bug has been seen before, and returns its text."""
        if isinstance(problem, ToolchainError):
            problem = jobs.Bug(str(problem).partition("\n")[0].removesuffix(":"), "a worker", str(problem))
        summary, place, details = (problem if isinstance(problem, jobs.Bug) else jobs.Bug.of(problem)).args
        message = f"a bug in sarekc ({summary})"
        if place not in self._reported:
            self._reported.add(place)
            self._server.window_log_message(types.LogMessageParams(types.MessageType.Error, details))
            self.tell(f"{message}; the server's log shows where, for your report")
        return message

    def tell(self, message: str) -> None:
        self._server.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"Sarek: {message}"))
