"""Runs the examples under checkers that share no code with the interpreter: Oclgrind, and compute-sanitizer on a GPU.

Each is first shown a kernel that has a race, so that its silence means something.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples.cases import EXAMPLES
from tests.support.executors import executor_names
from tests.support.tools import missing, require

RACE = """
import numpy, sarekc, sys
source = '''let%kernel k (v : int32 vector) =
  let%shared (s : int32) = 64 in
  s.(thread_idx_x) <- thread_idx_x;
  v.(thread_idx_x) <- s.(63 - thread_idx_x)'''
sarekc.load_source(source, device=sys.argv[1]).k(numpy.zeros(64, numpy.int32), block=64)
"""
EVERY_EXAMPLE = ["-m", "pytest", "-q", "-p", "no:cacheprovider", str(Path(__file__).with_name("test_examples.py"))]


def python(arguments, under=(), **variables):
    command, environment = [*under, sys.executable, *arguments], {**os.environ, **variables}
    return subprocess.run(command, cwd=EXAMPLES.parent, env=environment, capture_output=True, text=True, check=False)


def test_oclgrind_finds_nothing(tmp_path):
    require("oclgrind", "opencl")
    drivers = sorted(Path("/usr/lib").glob("oclgrind/liboclgrind-rt-icd.so"))
    if not drivers:
        missing("Oclgrind's OpenCL driver is missing: apt install oclgrind")
    (tmp_path / "oclgrind.icd").write_text(str(drivers[0]))
    settings = {"OCL_ICD_VENDORS": f"{tmp_path}/", "OCLGRIND_DATA_RACES": "1", "SAREKC_TEST_DEVICES": "opencl"}
    assert "data race" in python(["-c", RACE, "opencl"], **settings).stderr
    # Oclgrind exits with 0 whatever it finds, and reports on standard error. So does its clang, of loops not unrolled.
    done = python([*EVERY_EXAMPLE, "--capture=no"], **settings)
    findings = re.sub(r"\d+ warnings? generated.\n", "", done.stderr)
    assert (done.returncode, findings) == (0, ""), done.stdout


@pytest.mark.skipif("cuda" not in executor_names(), reason="needs an NVIDIA GPU, and SAREKC_TEST_DEVICES=cuda")
@pytest.mark.parametrize("tool", ["racecheck", "memcheck", "initcheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(tool):
    require("compute-sanitizer")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"]
    if tool == "racecheck":
        assert python(["-c", RACE, "cuda"], sanitizer).returncode == 9
    done = python(EVERY_EXAMPLE, sanitizer, SAREKC_TEST_DEVICES="cuda")
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
    assert "0 errors" in done.stdout.splitlines()[-1]
