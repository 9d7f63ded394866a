"""Finds and runs external compiler programs."""

import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from sarekc.runtime.errors import CrashError, ToolchainError


def first_program(names: Iterable[str]) -> str | None:
    return next(filter(None, map(shutil.which, names)), None)


def run_tool(command: Sequence[str], text: str, failure: str) -> tuple[bytes, str]:
    """Runs a program with `text` as input, and returns its stdout and stderr. `failure` starts any error message."""
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    except OSError as problem:
        raise ToolchainError(f"cannot run {command[0]}: {problem.strerror}") from problem
    messages = done.stderr.decode(errors="replace").strip()
    if done.returncode < 0:
        raise CrashError(f"{Path(command[0]).name} crashed", done.returncode, messages and f":\n{messages}")
    if done.returncode != 0:
        raise ToolchainError(f"{failure}:\n{messages or f'exit status {done.returncode}'}")
    return done.stdout, messages


def version_of(*command: str) -> str:
    output, _ = run_tool([*command, "--version"], "", f"{command[0]} does not start")
    return output.decode(errors="replace").partition("\n")[0].strip()
