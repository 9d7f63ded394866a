"""The FILE arguments of the commands, and reading one."""

import sys
from collections.abc import Sequence

import click

from sarekc.diagnostics.limits import MAX_FILE_BYTES
from sarekc.diagnostics.span import Source
from sarekc.files import FileError, accessing
from sarekc.syntax.decode import STANDARD_INPUT, decode_source, read_bytes

FILE = click.Path(allow_dash=True, readable=False)


def _expand_wildcards(_context: click.Context, _argument: click.Parameter, files: Sequence[str]) -> Sequence[str]:
    """The shells of Windows leave `*` and `?` to the program. A `[` is an ordinary character of a name."""
    if sys.platform != "win32":
        return files
    from glob import glob

    return [match for file in files for match in sorted(glob(file.replace("[", "[[]"))) or [file]]  # noqa: PTH207


files_argument = click.argument(
    "files", nargs=-1, required=True, type=FILE, callback=_expand_wildcards, metavar="FILE..."
)


def read_input(file: str) -> tuple[str, bytes]:
    """The name that diagnostics give a FILE, and its bytes."""
    if file != "-":
        with accessing("read", file):
            return file, read_bytes(file)
    if sys.stdin is None:
        raise FileError("cannot read standard input: it is closed")
    with accessing("read", "standard input"):
        return STANDARD_INPUT, sys.stdin.buffer.read(MAX_FILE_BYTES + 1)


def read_file(file: str) -> Source:
    return decode_source(*read_input(file))
