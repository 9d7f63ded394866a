import pytest

import sarekc
from sarekc.runtime.errors import UnsupportedError
from tests.examples.cases import CASES, EXAMPLES, MODULES, PLAIN, TILED
from tests.support.capabilities import has
from tests.support.executors import executor_names

# Fast entries with tiles are slow to build for a CPU, and gain nothing there, so one example stands for all.
OPTIMISED = PLAIN + (TILED if "cuda" in executor_names() else ("transpose",))


def test_every_example_has_cases():
    assert {path.stem for path in EXAMPLES.glob("*.sarek")} == CASES.keys() | MODULES


def options_that_fit(executor, name, defines):
    """SwiftShader has only 256 threads in a block, and 10 buffers."""
    is_small = executor.name.startswith("chromium")
    threads = {"threads": 256} if is_small and name in ("histogram", "matvec", "scan", "sum") else {}
    return {"defines": threads | defines, "fuse": not (is_small and name == "fused_batch")}


def run_cases(executor, name, optimise):
    programs = {}
    for case in CASES[name]():
        key = tuple(case.defines.items())
        if key not in programs:
            options = options_that_fit(executor, name, case.defines)
            programs[key] = executor.load_file(EXAMPLES / f"{name}.sarek", optimise=optimise, **options)
        programs[key][case.entry or name](*case.arguments)
        case.check()


@pytest.mark.parametrize(
    ("name", "optimise"), [*((name, False) for name in sorted(CASES)), *((name, True) for name in OPTIMISED)]
)
def test_example_matches_numpy(executor, name, optimise):
    if name == "matmul_mma" and not has(executor.target, "Mma"):
        with pytest.raises(sarekc.CompileError, match="matrix"):
            run_cases(executor, name, optimise)
    elif name == "matmul_mma" and executor.name == "vulkan" and not executor.device.is_gpu:
        with pytest.raises(UnsupportedError, match="matrix_units"):
            run_cases(executor, name, optimise)
    else:
        run_cases(executor, name, optimise)
