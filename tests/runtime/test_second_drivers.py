"""tests/second-drivers really puts Intel's OpenCL, a current lavapipe and the validation layer in use."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sarekc.backends.output import Feature
from sarekc.runtime.devices import list_devices, open_device
from tests.support.tools import require

SCRIPT = Path(__file__).parents[1] / "second-drivers"

pytestmark = pytest.mark.skipif(
    "SAREKC_TEST_SECOND_DRIVERS" not in os.environ, reason="run this under tests/second-drivers"
)


def test_each_api_has_only_its_second_driver():
    require("opencl", "vulkan")
    assert [each.name for each in list_devices() if each.name.startswith(("opencl", "vulkan"))] == ["opencl", "vulkan"]
    opencl, adapter = open_device("opencl"), open_device("vulkan")._adapter
    assert opencl.description.endswith("Intel(R) OpenCL")
    assert Feature.NATIVE_WARPS in opencl.features
    assert adapter.is_lavapipe
    assert not adapter.may_limit_loops


def test_the_layer_is_loaded_in_this_process():
    require("vulkan")
    assert "libVkLayer_khronos_validation" in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        ("device.reserve(0, None)", "VUID-VkBufferCreateInfo-size-00912"),
        (
            "device._commands.barrier = lambda _: None; device.run([Clear(device.reserve(16, None), 16)] * 2)",
            "WRITE-AFTER-WRITE",
        ),
    ],
    ids=["validity", "synchronisation"],
)
def test_a_validation_message_fails_the_run_even_if_the_command_succeeds(misuse, message):
    """The inner script has its own log, so the message does not fail the run that this test is part of."""
    program = (
        "from sarekc.runtime.device import Clear; from sarekc.runtime.devices import open_device; "
        f"device = open_device('vulkan'); {misuse}"
    )
    command = [SCRIPT, "sh", "-c", 'ulimit -c 0; "$@"; true', "sh", sys.executable, "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert message in result.stderr
