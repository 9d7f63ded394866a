"""CI's full run leaves out only what the bare run has done in full."""

import subprocess
import sys

import pytest

from tests.cli.calling import environment

TESTS = """
import os, subprocess, pytest
from sarekc.runtime.errors import ToolchainError

IS_BARE = "BARE" in os.environ

@pytest.fixture
def failing_teardown():
    yield
    assert not IS_BARE

def test_passes(): subprocess.run(["echo", "build"])
def test_skips(): IS_BARE and pytest.skip()
def test_fails(): assert not IS_BARE
def test_fails_late(failing_teardown): pass
def test_does_without(): ToolchainError("no device")
def test_has_a_child_that_does_without(): subprocess.run("echo verify", shell=True)
def test_passes_too(): pass
"""


@pytest.mark.parametrize("workers", ["0", "1"])
def test_the_second_run_has_all_that_the_first_left_undone(tmp_path, workers):
    (tmp_path / "test_all.py").write_text(TESTS)

    def run(option, **variables):
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.repeats", "-rp", "-n", workers, option]
        env = environment(**variables)
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False).stdout

    run("--record-done=done", BARE="1")
    lines = run("--leave-out-done=done").splitlines()
    repeated = [line.partition("::test_")[2] for line in lines if line.startswith("PASSED")]
    assert repeated == ["skips", "fails", "fails_late", "does_without", "has_a_child_that_does_without"]
