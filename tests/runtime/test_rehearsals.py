"""A driver's compiler is tried in a worker first, also where it works only at the launch."""

import os
import sys
from collections import Counter
from unittest.mock import MagicMock

import numpy as np
import pytest

from sarekc import ToolchainError, load_source
from sarekc.runtime import worker
from sarekc.runtime.compilers import nvrtc
from sarekc.runtime.devices import cuda, open_device, opencl
from tests.backends.building import files_of
from tests.runtime.test_crashes import check_survival, kernel_with, python, sabotage
from tests.support.tools import require

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these use Linux's signals")

# PoCL's compiler is clang, which has a pragma for this.
CRASHES_CLANG = "#pragma clang __debug crash"
# LLVM aborts on another processor's instruction, but not until it makes machine code.
CRASHES_LLVM = r"{ void foreign(void) __asm__(\"llvm.amdgcn.s.barrier\"); foreign(); }"


@pytest.fixture(autouse=True)
def _rehearsing(monkeypatch):
    monkeypatch.setenv("SAREKC_REHEARSE", "1")
    worker.stop_workers()


def require_driver(device, name):
    require(device)
    if name not in open_device(device).description:
        pytest.skip(f"this is about {name}")


def require_pocl():
    require_driver("opencl", "Portable Computing Language")


@pytest.mark.parametrize(
    ("device", "module", "name", "where"),
    [
        ("opencl", "opencl", "OpenClDevice._program", ""),
        ("vulkan", "vulkan_pipeline", "Pipelines._create_pipeline", " on `k`, with a block of 1"),
        ("webgpu", "webgpu", "WgpuDevice._build", " on `k`, with a block of 1"),
    ],
)
def test_a_drivers_compiler_is_tried_in_the_worker_first(device, module, name, where):
    require(device)
    is_pocl = "Portable Computing Language" in open_device(device).description
    sabotage(f"sarekc.runtime.devices.{module}", name, opencl._pocl_worker_variables() if is_pocl else ())
    check_survival(device, "", rf"compiler of .* crashed{where} \(Aborted\)")


def test_a_rehearsal_leaves_a_refusal_to_the_real_build():
    require("opencl")
    check_survival("opencl", "absent = 1;", "(?s)OpenCL failed.*absent")


def test_pocl_crashes_in_the_build():
    require_pocl()
    check_survival("opencl", CRASHES_CLANG, "the OpenCL compiler of .* crashed")


def test_pocl_crashes_at_the_launch():
    require_pocl()
    check_survival("opencl", CRASHES_LLVM, r"crashed on `k`, with a block of 1 \(Aborted\):\nLLVM ERROR")


def test_a_pipeline_whose_last_kernel_crashes_runs_none_and_crashes_again():
    require_pocl()
    text = f"""{kernel_with("opencl", CRASHES_LLVM)}
let%kernel first (v : float32 vector) = v.(0) <- 7.0
let%pipeline both (v : float32 vector) = first v; k v"""
    module = load_source(text, "opencl")
    with open_device("opencl").allocate(np.float32, 1) as v:
        for _ in range(2):
            with pytest.raises(ToolchainError, match="crashed on `k`"):
                module.both(v)
        assert v.read().tolist() == [0]
        module.first(v)
        assert v.read().tolist() == [7]


def test_the_worker_makes_all_the_machine_code_that_pocl_makes_and_runs_none(tmp_path, monkeypatch):
    """The worker has no buffers, so a kernel that ran there would crash."""
    require_pocl()
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("POCL_KERNEL_CACHE", "1")
    script = """
import numpy as np, sarekc
k = sarekc.load_source("let%kernel k (v : int32 vector) = barrier (); ignore (atomic_add_int32 v 0 1)", "opencl").k
for grid, block in [(1, 2), (32767, 2), (1, 3), (21845, 3), ((1, 70000), 4), (1, (1, 5))]:
    k(v := np.zeros(1, np.int32), grid=grid, block=block)
    print(v[0])
"""
    assert python(script, tmp_path) == ["2", "65534", "3", "65535", "280000", "5"]
    # Each device has a folder of its own, with one inside it for each kind of launch.
    kinds = Counter(library.parent.name for library in tmp_path.glob("cache/**/k.so"))
    assert list(kinds.values()) == [2] * 5


def test_with_pocls_cache_off_the_worker_leaves_no_files(tmp_path, monkeypatch):
    require_pocl()
    monkeypatch.setenv("POCL_KERNEL_CACHE", "0")
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = """
import atexit, glob, os, numpy as np, sarekc
sarekc.load_source("let%kernel k (v : int32 vector) = v.(0) <- 7", "opencl").k(v := np.zeros(1, np.int32), block=1)
if os.fork() == 0:
    atexit._run_exitfuncs()
    os._exit(0)
os.wait()
print(v[0], len(glob.glob("sarekc-*")))
"""
    assert python(script, tmp_path) == ["7 1"]
    assert [*tmp_path.glob("**/*.so"), *tmp_path.glob("sarekc-*")] == []


def test_a_worker_holds_only_so_many_launches():
    require_pocl()
    k = load_source("let%kernel k (v : int32 vector) = v.(global_thread_id) <- 1", "opencl").k

    def worker_id():
        return worker.call_in_worker("", os.getpid, variables=opencl._pocl_worker_variables())

    first, code = worker_id(), "from sarekc.runtime.devices import opencl; opencl._MOST_HELD_LAUNCHES = 2"
    worker.call_in_worker("", exec, code, variables=opencl._pocl_worker_variables())
    for block, is_first in [(1, True), (1, True), (2, False)]:
        k(np.zeros(4, np.int32), block=block)
        assert (worker_id() == first) == is_first


def test_the_worker_makes_lavapipes_machine_code(tmp_path, monkeypatch):
    require_driver("vulkan", "llvmpipe")
    monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("MESA_SHADER_CACHE_DISABLE", "false")
    script = """
import time, pathlib, numpy as np, sarekc
from sarekc.runtime.devices import vulkan

def rehearse_and_stop(*arguments):
    rehearse(*arguments)
    # The driver writes its cache on another thread.
    for _ in range(3000):
        if any(pathlib.Path("cache").glob("*/??/*")):
            print("compiled")
            break
        time.sleep(0.01)
    raise SystemExit

rehearse, vulkan.rehearse = vulkan.rehearse, rehearse_and_stop
sarekc.load_source("let%kernel k (v : int32 vector) = v.(0) <- 7", "vulkan").k(np.zeros(1, np.int32))
"""
    assert "compiled" in python(script, tmp_path)


class _AgreeableDriver:
    """Every call succeeds, and every attribute of the GPU is `answer`."""

    CUdevice_attribute = MagicMock()

    def __init__(self, answer):
        self._answer = answer

    def __getattr__(self, name):
        return lambda *_: (0, b"GPU" if name == "cuDeviceGetName" else self._answer)


def test_ptx_for_a_gpu_that_nvrtc_does_not_know_is_loaded_in_the_worker_first(monkeypatch):
    require("nvrtc")
    monkeypatch.setattr(cuda, "check_support", lambda *_: None)
    (file,) = files_of(kernel_with("cuda", ""), "cuda")
    device = cuda.CudaDevice(_AgreeableDriver(99), 0)
    sabotage("sarekc.runtime.devices.cuda", "find_devices", device._numbering)
    with pytest.raises(ToolchainError, match=r"the CUDA driver's compiler crashed on k\.cu \(Aborted\)"):
        device.compile(file)
    device.capability = max(nvrtc.architectures())
    sabotage("sarekc.runtime.devices.cuda", "find_devices", device._numbering)
    assert device.compile(file).handle == 99
