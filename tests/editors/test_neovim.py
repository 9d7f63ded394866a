import os
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import ROOT, blocks
from tests.support.tools import require


def test_a_session(tmp_path):
    """`neovim.lua` has the steps, and the manual has the set-up."""
    require("nvim")
    environment = os.environ | {f"XDG_{kind}_HOME": str(tmp_path / "home") for kind in ("STATE", "CACHE", "DATA")}
    manual = (ROOT / "docs/editors.md").read_text(encoding="utf-8")
    [set_up] = [block.text for block in blocks(manual) if block.language == "lua"]
    set_up = set_up.replace("/path/to/sarekc", ROOT.as_posix())
    set_up = set_up.replace("/path/to/.venv/bin", Path(sys.executable).parent.as_posix())
    (tmp_path / "init.lua").write_text(set_up, encoding="utf-8")
    (tmp_path / ".git").mkdir()
    command = ["nvim", "--clean", "--headless", "-u", "init.lua", "-l", Path(__file__).with_name("neovim.lua")]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-1] == "show"
