import os
from pathlib import Path

import pytest

# Where .ci/run installs Node, Neovim and VS Code.
CI_EDITORS = Path("/opt/editors/bin")


@pytest.fixture(scope="module", autouse=True)
def _editors_on_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(CI_EDITORS), prepend=os.pathsep)
        yield
