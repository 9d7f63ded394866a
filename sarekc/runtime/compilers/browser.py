"""Evaluates JavaScript in a headless Chromium, which is the only way to reach Tint, the browsers' WGSL compiler.

The browser speaks the DevTools protocol over two pipes. So it needs no Python package and opens no port, and it exits
when this process does. If `SAREKC_CHROMIUM` names a program, only that one is used.
"""

import atexit
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from sarekc.runtime import installing
from sarekc.runtime.compilers.tools import first_program
from sarekc.runtime.errors import ToolchainError

PROGRAM_VARIABLE = "SAREKC_CHROMIUM"

FLAGS = (
    # SwiftShader runs on any machine, and gives the same answers on all.
    *("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-gpu-watchdog"),
    *("--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"),
    *("--disable-gpu", "--no-first-run", "--no-proxy-server"),
)
"""What a browser needs to offer WebGPU without a GPU, and to stay off the network."""

_PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "microsoft-edge"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
_OWN_FLAGS = ("--headless", "--remote-debugging-pipe", "--host-resolver-rules=MAP * ^NOTFOUND")
# Chromium reads descriptor 3 and writes descriptor 4, and `subprocess` can place only the first three. The shell also
# removes the browser's folder, which is its `$0`, so that none is left if this process is killed.
_WITH_PIPES = ("/bin/sh", "-c", '"$@" 3<&0 4>&1 </dev/null >&2; rm -rf -- "$0"')
_SECONDS_TO_EXIT = 5
_QUOTED_LINES = 10


def find_chromium() -> str:
    if sys.platform == "win32":
        raise ToolchainError("sarekc cannot start a browser on Windows")
    named = os.environ.get(PROGRAM_VARIABLE)
    if program := first_program([named] if named else _PROGRAMS):
        return program
    what = f"{named}, which {PROGRAM_VARIABLE} names," if named else "Chromium, which has the WGSL compiler Tint,"
    raise ToolchainError(f"{what} is missing", installing.CHROMIUM.here())


class Browser:
    """A browser with one empty page. Any thread may use it."""

    def __init__(self, program: str) -> None:
        self._lock, self._numbers, self._unread = threading.RLock(), count(1), bytearray()
        self._folder = folder = tempfile.mkdtemp(prefix="sarekc-")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # Only a secure context has WebGPU. A file is one, and `about:blank` is not.
        page = Path(folder, "page.html")
        page.write_text("<!doctype html>")
        command = [*_WITH_PIPES, folder, program, *FLAGS, *_OWN_FLAGS, f"--user-data-dir={folder}", "about:blank"]
        if os.geteuid() == 0:
            # Chromium refuses to start as root with its sandbox.
            command.append("--no-sandbox")
        # The drivers and layers that the user chose for Vulkan would keep the browser from its own SwiftShader.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("VK_")}
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Otherwise Chromium would keep its crash reports in the user's own profile.
            env={**inherited, "CHROME_CONFIG_HOME": folder},
            start_new_session=True,
        )
        self._owner, self._session = os.getpid(), dict[str, str]()
        atexit.register(self.close)
        target = self._ask("Target.createTarget", url="about:blank")
        self._session = self._ask("Target.attachToTarget", **target, flatten=True)
        self._ask("Inspector.enable")
        self._ask("Page.navigate", url=page.as_uri())

    @property
    def is_open(self) -> bool:
        return self._owner == os.getpid() and self._child.poll() is None

    def call(self, function: str, *arguments: object) -> Any:
        """Calls a JavaScript function, which may be `async`. The arguments and the result travel as JSON."""
        text = f"({function})(...{json.dumps(arguments)})"
        reply = self._ask("Runtime.evaluate", expression=text, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in reply:
            thrown = reply["result"]
            raise ToolchainError(str(thrown.get("description", thrown.get("value"))).partition("\n    at ")[0])
        return reply["result"].get("value")

    def _ask(self, method: str, **parameters: object) -> Any:
        assert self._child.stdin
        with self._lock:
            request = {"id": next(self._numbers), "method": method, "params": parameters, **self._session}
            # A browser that has gone is reported when its reply is missed.
            with suppress(OSError, ValueError):
                self._child.stdin.write(json.dumps(request).encode() + b"\0")
                self._child.stdin.flush()
            while (reply := self._next_message()).get("id") != request["id"]:
                if reply.get("method") == "Inspector.targetCrashed":
                    raise self._failure("Chromium's page crashed")
        if "error" in reply:
            raise self._failure(f"Chromium failed: {reply['error']['message']}")
        return reply["result"]

    def _next_message(self) -> Any:
        assert self._child.stdout
        searched = 0
        while (end := self._unread.find(0, searched)) < 0:
            searched = len(self._unread)
            if not (piece := os.read(self._child.stdout.fileno(), 1 << 20)):
                raise self._failure("Chromium stopped")
            self._unread += piece
        message = json.loads(self._unread[:end])
        del self._unread[: end + 1]
        return message

    def _failure(self, what: str) -> ToolchainError:
        self.close()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()[-_QUOTED_LINES:]
        return ToolchainError(":\n".join([what, "\n".join(lines)]) if lines else what)

    def close(self) -> None:
        assert self._child.stdin
        if self._owner != os.getpid():
            return
        with suppress(OSError):
            self._child.stdin.close()
        try:
            self._child.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


_starting = threading.Lock()


def shared_browser() -> Browser:
    """Returns this process's browser. It starts on first use, and again if it has stopped."""
    program = find_chromium()
    with _starting:
        if not _browser_of(program).is_open:
            _browser_of.cache_clear()
        return _browser_of(program)


@cache
def _browser_of(program: str) -> Browser:
    return Browser(program)
