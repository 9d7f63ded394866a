"""What a user is told about a tool that is missing or too old."""

import sys

import pytest

from sarekc import ToolchainError
from sarekc.runtime import installing
from sarekc.runtime.compilers.clang import find_clang
from sarekc.runtime.devices.cuda import check_support
from sarekc.runtime.errors import UnsupportedError
from tests.support.tools import require


@pytest.mark.parametrize(
    ("platform", "is_debian", "start"),
    [
        ("linux", True, "apt "),
        ("linux", False, "conda "),
        ("darwin", False, "xcode-select "),
        ("win32", False, "winget "),
    ],
)
def test_a_hint_suits_the_system(platform, is_debian, start, monkeypatch):
    monkeypatch.setattr("sarekc.runtime.compilers.clang.first_program", lambda _: None)
    monkeypatch.setattr(installing, "_is_debian", lambda: is_debian)
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(ToolchainError) as raised:
        find_clang()
    assert raised.value.install.startswith(start)


def test_a_mac_is_not_told_to_install_cuda(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert (installing.NVRTC.here(), installing.NVIDIA_DRIVER.here()) == (None, None)


def test_the_oldest_gpu_and_driver_that_the_manual_names():
    require("nvrtc")
    check_support(75, 13000)
    with pytest.raises(UnsupportedError, match=r"the GPU is sm_70, but NVRTC 13\.0 needs sm_75 or later"):
        check_support(70, 13000)
    with pytest.raises(
        UnsupportedError, match=r"runs CUDA 12\.9, but the code of NVRTC 13\.0 needs driver 580 or later"
    ):
        check_support(90, 12090)
