"""Runs the tools that are among the VS Code extension's npm packages."""

import os
import shutil
import subprocess

from tests.docs.pages import ROOT
from tests.support.tools import missing, require

EXTENSION = ROOT / "editors/vscode"
PACKAGES = EXTENSION / "node_modules"


def run(*command, **options):
    require("node", "npm")
    if not PACKAGES.is_dir():
        missing("the extension's packages are missing; to install them: npm ci --prefix editors/vscode")
    environment = {**os.environ, "NODE_PATH": str(PACKAGES), "npm_config_update_notifier": "false"}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package(folder):
    """Packages a copy, so that tests which run side by side share no output."""
    copy = shutil.copytree(EXTENSION, folder / "vscode", ignore=shutil.ignore_patterns("node_modules", "dist"))
    (copy / "node_modules").symlink_to(PACKAGES)
    run("npm", "run", "package", cwd=copy)
    return copy / "sarek.vsix"
