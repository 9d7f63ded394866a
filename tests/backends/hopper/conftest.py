import pytest

from tests.support.executors import executor_named, executor_names


@pytest.fixture(scope="module")
def hopper():
    if "cuda" not in executor_names() or executor_named("cuda").device.architecture != "sm_90a":
        pytest.skip("needs an H100 or an H200, and SAREKC_TEST_DEVICES=cuda")
    return executor_named("cuda")
