"""A user's project, outside the checkout, with a `sarekc` on PATH that notes each file that it builds."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import sarekc


class Project:
    def __init__(self, base):
        self.root = base / "my project"
        self.root.mkdir()
        self._log = base / "builds"
        self._log.touch()
        # A script, and not the installed one, so that a checkout on PYTHONPATH is enough.
        self.compiler = base / "my tools" / "sarekc"
        self.compiler.parent.mkdir()
        self.compiler.write_text(
            f'#!/bin/sh\n[ "$1" = build ] && basename "$2" >> {shlex.quote(str(self._log))}\n'
            f'exec {shlex.quote(sys.executable)} -m sarekc "$@"\n'
        )
        self.compiler.chmod(0o755)
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        for name, folder in (("PATH", self.compiler.parent), ("PYTHONPATH", Path(sarekc.__file__).parent.parent)):
            self._environment[name] = os.pathsep.join(filter(None, (str(folder), os.environ.get(name))))

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def run(self, command, *, fails=False):
        """All that a shell command prints."""
        done = subprocess.run(
            ["sh", "-ec", command],
            cwd=self.root,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
            check=False,
        )
        assert (done.returncode != 0) == fails, done.stdout
        return done.stdout

    def configure(self, options="", *, fails=False):
        package = Path(sarekc.__file__).parent / "cmake"
        settings = shlex.join([f"-DSarekc_DIR={package}", f"-DSarekc_COMMAND={self.compiler}"])
        return self.run(f"cmake -B build {settings} {options}", fails=fails)

    def rebuilt_by(self, command):
        """The files that the command has sarekc build, once for each time."""
        self._log.write_text("")
        self.run(command)
        return sorted(self._log.read_text().splitlines())

    def times(self, pattern):
        return {path.name: path.stat().st_mtime_ns for path in self.root.glob(pattern)}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
