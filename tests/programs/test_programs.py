"""Kernels as a demanding user writes them. `NAME.py` has the launch, the arguments, and NumPy's results."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from sarekc.backends.output import Feature
from sarekc.runtime.errors import UnsupportedError
from tests.support.executors import executor_named

PROGRAMS = sorted(Path(__file__).parent.glob("*.sarek"))
NEED_NATIVE_WARPS = {"q4_matvec"}

each_program = pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)


def check(program, path):
    case = runpy.run_path(str(path.with_suffix(".py")))["case"]()
    program[path.stem](*case["args"].values(), grid=case.get("grid"), block=case.get("block"))
    rtol, atol = case.get("rtol", 0), case.get("atol", 0)
    for vector, expected in case["expect"].items():
        found = case["args"][vector]
        if vector in case.get("bfloat16", ()):
            found = (found.astype(np.uint32) << 16).view(np.float32)
        if vector in case.get("sort", ()):
            found, expected = np.sort(found), np.sort(expected)
        for field in found.dtype.names or [...]:
            np.testing.assert_allclose(found[field], expected[field], rtol, atol, err_msg=vector)


@each_program
def test_gives_the_expected_result(executor, path):
    program = executor.load_file(path)
    if path.stem in NEED_NATIVE_WARPS and executor.target and Feature.NATIVE_WARPS not in executor.device.features:
        with pytest.raises(UnsupportedError, match="no shuffles of its own"):
            check(program, path)
    else:
        check(program, path)


@each_program
@pytest.mark.parametrize("warp_size", [4, 64])
def test_does_not_depend_on_the_width_of_a_warp(path, warp_size):
    check(executor_named("interp").load_file(path, warp_size=warp_size), path)
