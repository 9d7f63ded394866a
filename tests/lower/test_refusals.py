"""Each file in errors/ is lowered, and all that is said about it is compared with a snapshot."""

from pathlib import Path

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from tests.lower.lowering import analysed


@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "errors").iterdir()), ids=lambda path: path.name)
def test_rendered(path, snapshot):
    with pytest.raises(CompileError) as failure:
        analysed(path.read_text(encoding="utf-8"), path.name)
    assert str(failure.value) == snapshot
