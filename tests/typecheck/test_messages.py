"""Each file in errors/ is checked, and all that is said about it is compared with a snapshot."""

from pathlib import Path

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.render import render
from tests.typecheck.checking import check


@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "errors").iterdir()), ids=lambda path: path.name)
def test_rendered(path, snapshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        diagnostics = check(path.read_text(encoding="utf-8"), path.name).warnings
    except CompileError as failure:
        diagnostics = failure.diagnostics
    assert "\n".join(map(render, diagnostics)) == snapshot
