"""A module's tests share one server. Each has its own folder, and leaves no buffer or setting behind."""

from pathlib import Path
from tempfile import mkdtemp

import pytest
import pytest_asyncio

from tests.lsp.editor import running


@pytest_asyncio.fixture(scope="module")
async def server(tmp_path_factory):
    async with running(tmp_path_factory.mktemp("project"), "visual-studio-code") as editor:
        yield editor


@pytest_asyncio.fixture
async def editor(server):
    yield server
    messages = list(server.messages)
    server.reset()
    assert messages == []


@pytest.fixture
def folder(editor):
    return Path(mkdtemp(prefix="a földer #", dir=editor.root))
