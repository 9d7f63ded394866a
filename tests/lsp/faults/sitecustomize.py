"""Makes a worker's analysis go wrong when the text says how. A test puts this folder on the server's `PYTHONPATH`."""

import os
import sys
import threading
import time
from pathlib import Path


def misbehave(method, moment):
    def call(workspace, path, *arguments, **named):
        text, now = workspace.source(path).text, "lowering" if named.get("lowered") else moment
        if f"(* {now} prints *)" in text:
            print("Content-Length: 1\r\n\r\n?", flush=True)
        if f"(* {now} raises *)" in text:
            raise ZeroDivisionError("planted")
        if f"(* {now} raises once *)" in text and not Path(f"{path}.raised").exists():
            Path(f"{path}.raised").touch()
            raise ZeroDivisionError("planted once")
        if f"(* {now} crashes *)" in text:
            os._exit(9)
        if f"(* {now} hangs *)" in text:
            Path(f"{path}.{os.getpid()}.hanging").touch()
            threading.Event().wait()
        result = method(workspace, path, *arguments, **named)
        if f"(* {now} waits *)" in text:
            mark = Path(f"{path}.{os.getpid()}.waiting")
            mark.touch()
            while mark.exists():
                time.sleep(0.01)
        return result

    return call


if any(argument.endswith("serve()") for argument in sys.orig_argv):
    from functools import wraps

    from sarekc.editing.workspace import Workspace
    from sarekc.lsp import jobs

    for owner, name in ((Workspace, "check"), (Workspace, "hover"), (Workspace, "rename"), (jobs, "formatted")):
        setattr(owner, name, wraps(getattr(owner, name))(misbehave(getattr(owner, name), name)))
    Path(os.environ["WORKERS"], str(os.getpid())).touch()
