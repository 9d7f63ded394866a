"""The command as a user installs it: outside the checkout, with nothing but its three dependencies."""

import os
import shutil
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.cli.calling import ADD_VALUES, ROOT, environment, tree, write
from tests.support.tools import require

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
BUILD = ["build", "k.sarek", "-t", "all", "--emit", "source,header,manifest"]
BUILD_LATER = ["build", "k.sarek", "-t", "cpu,hip,wgsl", "--emit", "source,header,embed,launcher"]
WITH_LIBRARY = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- Block.reduce ( + ) thread_idx_x [@@block 64]"


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def from_wheel(folder):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def from_git(folder):
    """A repository of the working tree, so that this tests today's files and needs no history."""
    require("git")
    for name in ("sarekc", "grammar", "templates"):
        shutil.copytree(ROOT / name, folder / name)
    for file in filter(Path.is_file, ROOT.iterdir()):
        if file.name != ".git":
            shutil.copy(file, folder)
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "All"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *step, cwd=folder, env=env)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_an_installed_copy_builds(sarekc, tmp_path, package):
    site = tmp_path / "site"
    call(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, package(tmp_path / "package"))
    (metadata,) = site.glob("sarekc-*.dist-info/METADATA")
    assert (ROOT / "README.md").read_text(encoding="utf-8") in metadata.read_text(encoding="utf-8")
    for name in ("click", "lark", "jinja2", "markupsafe"):
        (site / name).symlink_to(Path(find_spec(name).origin).parent)
    venv.create(tmp_path / "bare", symlinks=True)
    command, env = [tmp_path / "bare/bin/python", site / "bin/sarekc"], environment(PYTHONPATH=str(site))

    write("k.sarek", WITH_LIBRARY)
    for build in (BUILD, BUILD_LATER):
        call(*command, *build, "--out-dir", "installed", env=env)
        sarekc(*build, "--out-dir", "checkout")
        assert tree("installed") == tree("checkout")
    assert tree(site / "sarekc/cmake") == tree(ROOT / "sarekc/cmake")
    assert call(*command, "cmake-dir", env=env) == f"{site.resolve()}/sarekc/cmake\n"
    assert "verify" in call(*command, "--help", env=env)
    assert "install:" in call(*command, "devices", env=env)
    assert "kernel add" in call(*command, "inspect", "add.sarek", env=env)
    for name in ("run", "inspect"):
        run = subprocess.run([*command, name, "add.sarek", *ADD_VALUES], env=env, capture_output=True, check=False)
        assert run.returncode == 3
        assert b"pip install 'sarekc[run]'" in run.stderr


def test_build_loads_neither_numpy_nor_the_runtime():
    write("k.sarek", WITH_LIBRARY)
    script = f"import sys; from sarekc.cli.main import main; assert main({BUILD}) == 0; print(*sys.modules)"
    modules = call(sys.executable, "-c", script, env=environment()).split()
    assert "sarekc.driver" in modules
    heavy = ("numpy", "sarekc.runtime", "sarekc.interpreter", "sarekc.cli.run", "pygments")
    assert [name for name in modules if name.startswith(heavy)] == []
