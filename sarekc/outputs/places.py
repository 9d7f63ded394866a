"""Chooses each output's path, and rejects a build that would overwrite an input or another output."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from sarekc.driver import Analysed, OptionError
from sarekc.outputs.artifacts import Artifact
from sarekc.syntax.decode import STANDARD_INPUT

STANDARD_OUTPUT = Path("-")
_NAMES_SHOWN = 6


def inputs_of(analysed: Analysed) -> list[str]:
    """Returns the paths of a program's source file and of its imports."""
    return [name for name in (analysed.source.name, *analysed.imports) if name != STANDARD_INPUT]


def place(artifact: Artifact, output: Path | None, folder: Path | None) -> Path:
    return output or (folder or Path()) / artifact.name


def check_single(artifacts: Sequence[Artifact]) -> None:
    """Checks that the build has exactly one output, as `-o` requires."""
    if not artifacts:
        raise OptionError("-o names one file, but this build makes none: there is no kernel")
    if len(artifacts) > 1:
        names = [artifact.name for artifact in artifacts[:_NAMES_SHOWN]] + ["..."] * (len(artifacts) > _NAMES_SHOWN)
        fix, fast = "use --out-dir", sum(artifact.is_fast for artifact in artifacts)
        if fast == len(artifacts) - 1:
            fix += ", or leave out -O, which gives each fast entry a file of its own"
        elif not fast and all(name.endswith((".comp", ".spv", ".wgsl", "...")) for name in names):
            fix += ", or --kernel"
        raise OptionError(f"-o names one file, but this build makes {len(artifacts)} ({', '.join(names)}); {fix}")


def check_apart(outputs: Iterable[Path], inputs: Iterable[str]) -> None:
    """Checks that no output is the same file as an input or another output, after resolving symbolic links."""
    read = {_identity(name): name for name in inputs}
    written: set[str] = set()
    for path in outputs:
        real = _identity(path)
        if real in read:
            raise OptionError(f"the output {path} would overwrite the input {read[real]}")
        if real in written and real != _identity(os.devnull):
            raise OptionError(f"two outputs would both be written to {path}")
        written.add(real)


def _identity(path: str | Path) -> str:
    """Returns a canonical path. The usual file systems of Windows and macOS are case-insensitive."""
    real = os.path.realpath(path)
    return real.lower() if sys.platform in ("win32", "darwin") else real
