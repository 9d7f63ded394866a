import io
import sys

import pytest

from sarekc.cli.main import main
from tests.cli.calling import ADD, TWO, Result, write


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    write(folder / "add.sarek", ADD)
    write(folder / "two.sarek", TWO)
    monkeypatch.chdir(folder)
    for name in ("NO_COLOR", "FORCE_COLOR", "SAREKC_TRACEBACK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("TERM", "xterm")
    return folder


@pytest.fixture
def sarekc(capfd, monkeypatch):
    """Calls the command in this process, and requires the exit status `status`."""

    def call(*arguments, status=0, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        result = Result(main([str(argument) for argument in arguments]), *capfd.readouterr())
        assert result.status == status, result.err
        return result

    return call
