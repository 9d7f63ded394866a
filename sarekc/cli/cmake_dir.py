"""Implements `sarekc cmake-dir`."""

import os
from pathlib import Path

import click

from sarekc.cli.console import say_bytes


@click.command("cmake-dir")
def cmake_dir() -> None:
    """Print where the CMake package is.

    \b
    Example:
      cmake -B build -DSarekc_DIR="$(sarekc cmake-dir)"
    """
    say_bytes(os.fsencode((Path(__file__).resolve().parent.parent / "cmake").as_posix()) + b"\n")
