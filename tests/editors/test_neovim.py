import os
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import ROOT
from tests.support.tools import require


def test_a_session(tmp_path):
    require("nvim")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment |= {f"XDG_{kind}_HOME": str(tmp_path / "home") for kind in ("STATE", "CACHE", "DATA")}
    (tmp_path / "init.lua").write_text(f"vim.opt.runtimepath:append([[{ROOT / 'editors/neovim'}]])", encoding="utf-8")
    command = ["nvim", "--clean", "--headless", "-u", "init.lua", "-l", Path(__file__).with_name("neovim.lua")]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-1] == "show"
