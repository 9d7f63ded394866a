import numpy as np
import pytest

import sarekc
from sarekc.runtime.errors import UnsupportedError
from tests.examples.cases import CASES, EXAMPLES, MODULES


def test_every_example_has_cases():
    assert {path.stem for path in EXAMPLES.glob("*.sarek")} == CASES.keys() | MODULES


def run_cases(executor, name):
    programs = {}
    for case in CASES[name]():
        key = tuple(case.defines.items())
        if key not in programs:
            programs[key] = executor.load_file(EXAMPLES / f"{name}.sarek", defines=case.defines)
        programs[key][case.entry or name](*case.arguments)
        for actual, expected in case.expected:
            atol = case.tolerance * np.abs(expected).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, equal_nan=False)


@pytest.mark.parametrize("name", sorted(CASES))
def test_example_matches_numpy(executor, name):
    if name == "matmul_f16" and executor.name == "opencl":
        with pytest.raises(sarekc.CompileError, match="matrix"):
            run_cases(executor, name)
    elif name == "matmul_f16" and executor.name == "vulkan" and not executor.device.is_gpu:
        with pytest.raises(UnsupportedError, match="matrix_units"):
            run_cases(executor, name)
    else:
        run_cases(executor, name)
