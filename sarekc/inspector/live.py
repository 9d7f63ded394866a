"""Keeps a page on the disk such that a browser which shows it follows each change. There is no server.

The page polls a one-line script beside it, which gives the current version, and reloads itself if that is not its own.
`templates/inspector/live.js` is the page's half.
"""

import hashlib
import json
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.parse import quote

from sarekc.files import FileError, write_files
from sarekc.frozen import unique
from sarekc.inspector.page import Contents, page

# The page takes a silence of four beats to mean that the watcher was killed.
_SECONDS_BETWEEN_BEATS = 2.0
# Chromium takes a file's size before it opens the file, and cuts short a longer one that has taken its place.
_SCRIPT_BYTES = 80


@unique
class Live:
    """What a watched page has besides its contents. With `is_outdated`, those are from before the `errors`."""

    script: str
    version: str
    errors: Sequence[str]
    is_outdated: bool


class LivePage:
    """A page and its script. A thread writes the script from the first `show` until `close`, which deletes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.script = path.with_name(f"{path.name}.watch.js")
        self._version = ""
        self._is_updating = False
        self._is_closed = False
        self._has_news = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def show(self, contents: Contents, errors: Sequence[str] = (), *, is_outdated: bool = False) -> None:
        """Raises `FileError` if the page cannot be written."""
        version = hashlib.sha256(ascii((contents.main, errors, is_outdated)).encode()).hexdigest()[:16]
        live = Live(quote(os.fsencode(self.script.name)), version, errors, is_outdated)
        write_files({self.path: page(contents, live)})
        self._version = version
        self._has_news.set()
        if self._heart.ident is None:
            self._heart.start()

    def set_updating(self, is_updating: bool) -> None:
        self._is_updating = is_updating
        self._has_news.set()

    def close(self) -> None:
        self._is_closed = True
        self._has_news.set()
        if self._heart.is_alive():
            self._heart.join()
            with suppress(OSError):
                self.script.unlink()

    def _beat(self) -> None:
        for number in count():
            self._has_news.wait(_SECONDS_BETWEEN_BEATS)
            self._has_news.clear()
            if self._is_closed:
                return
            call = f"watcherSays(...{json.dumps([self._version, self._is_updating, number])});"
            # Windows cannot replace a file that the browser is reading. The next beat tries again.
            with suppress(FileError):
                write_files({self.script: call.encode().ljust(_SCRIPT_BYTES)})
