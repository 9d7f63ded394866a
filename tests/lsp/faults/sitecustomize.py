"""Makes a worker's analysis go wrong when the text says how. A test puts this folder on the server's `PYTHONPATH`."""

import os
import sys
import threading
from pathlib import Path


def misbehave(method, moment):
    def call(workspace, path, *arguments, **named):
        text, now = workspace.source(path).text, "lowering" if named.get("lowered") else moment
        if f"(* {now} prints *)" in text:
            print("Content-Length: 1\r\n\r\n?", flush=True)
        if f"(* {now} raises *)" in text:
            raise ZeroDivisionError("planted")
        if f"(* {now} crashes *)" in text:
            os._exit(9)
        if f"(* {now} hangs *)" in text:
            Path(f"{path}.{os.getpid()}.hanging").touch()
            threading.Event().wait()
        return method(workspace, path, *arguments, **named)

    return call


if any(argument.endswith("serve()") for argument in sys.orig_argv):
    from functools import wraps

    from sarekc.editing.workspace import Workspace

    for name in ("check", "hover"):
        setattr(Workspace, name, wraps(getattr(Workspace, name))(misbehave(getattr(Workspace, name), name)))
    Path(os.environ["WORKERS"], str(os.getpid())).touch()
