"""Chooses the installation hint for a missing tool: for Debian-based Linux, other Linux, macOS or Windows."""

import sys
from pathlib import Path
from typing import NamedTuple

_CONDA = "conda install -c conda-forge"
NEWER_NVIDIA_DRIVER = "the driver from https://www.nvidia.com/drivers"
_SHADERC = f"{_CONDA} shaderc, then set SAREKC_SHADERC to that environment's folder"


class Commands(NamedTuple):
    """The commands that install one tool on each system. None means that the tool is not available there."""

    debian: str
    other_linux: str
    macos: str | None
    windows: str

    def here(self) -> str | None:
        by_platform = {"darwin": self.macos, "win32": self.windows}
        return by_platform.get(sys.platform, self.debian if _is_debian() else self.other_linux)


def _is_debian() -> bool:
    return Path("/etc/debian_version").exists()


def extra(name: str) -> Commands:
    """Returns the commands that install one of this package's extras. Windows' `cmd` needs double quotes."""
    command = f"pip install 'sarekc[{name}]'"
    return Commands(command, command, command, command.replace("'", '"'))


CLANG = Commands("apt install clang-19", f"{_CONDA} clang", "xcode-select --install", "winget install LLVM.LLVM")
C_COMPILER = CLANG._replace(debian="apt install gcc", other_linux="your distribution's package of gcc")
SHADERC = Commands(
    f"apt install glslc (for Mma: {_CONDA} shaderc)",
    _SHADERC,
    "brew install shaderc",
    "winget install KhronosGroup.VulkanSDK",
)
NVRTC = extra("cuda")._replace(macos=None)
_HIPRTC = f"{_CONDA} hip-runtime-amd, then set SAREKC_HIP to that environment's folder; or install AMD's ROCm"
HIPRTC = Commands(_HIPRTC, _HIPRTC, None, "AMD's HIP SDK")
NVIDIA_DRIVER = Commands("apt install nvidia-driver", NEWER_NVIDIA_DRIVER, None, NEWER_NVIDIA_DRIVER)
OPENCL_DRIVER = Commands("apt install pocl-opencl-icd", f"{_CONDA} pocl", f"{_CONDA} pocl", "your GPU maker's driver")
VULKAN_DRIVER = Commands(
    "apt install libvulkan1 mesa-vulkan-drivers",
    "your distribution's packages of the Vulkan loader and Mesa's Vulkan drivers",
    "brew install vulkan-loader molten-vk",
    "your GPU maker's driver",
)
WEBGPU_DRIVER = VULKAN_DRIVER._replace(macos=None)
CHROMIUM = Commands(
    "apt install chromium",
    "your distribution's package of Chromium",
    "brew install --cask google-chrome",
    "winget install Google.Chrome",
)
