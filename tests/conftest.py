import gc
import os
from pathlib import Path

import pytest

from tests.support.executors import executor_named, executor_names

pytest_plugins = ["tests.support.repeats"]

# Where .ci/run installs a shaderc that has cooperative matrices.
CI_SHADERC = Path("/opt/shaderc")
CI_HIP = Path("/opt/hip")


def pytest_configure():
    os.environ.setdefault("SAREKC_VERIFY", "1")
    # Some drivers have no cache, and would compile everything twice. tests/runtime/test_rehearsals.py turns this on.
    os.environ.setdefault("SAREKC_REHEARSE", "0")
    if CI_SHADERC.is_dir():
        os.environ.setdefault("SAREKC_SHADERC", str(CI_SHADERC))
    if CI_HIP.is_dir():
        os.environ.setdefault("SAREKC_HIP", str(CI_HIP))


def pytest_collection_finish():
    """Python's collector would otherwise take a tenth of the run, mostly to look through the tests' own objects."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 50)


def pytest_generate_tests(metafunc):
    if "executor" in metafunc.fixturenames:
        metafunc.parametrize("executor", executor_names(metafunc.definition.path), indirect=True)


@pytest.fixture(scope="module")
def executor(request):
    """Each executor in turn: see tests/support/executors.py."""
    return executor_named(request.param)
