"""The Vulkan runner keeps to what the specification allows on each device."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from sarekc.backends.output import Feature
from sarekc.runtime.errors import LaunchError, UnsupportedError
from tests.support.executors import executor_named
from tests.support.tools import missing, require

DEBIAN_LAVAPIPE = Path("/usr/share/vulkan/icd.d/lvp_icd.x86_64.json")
COUNTING = """let%kernel k (o : int64 vector) =
  let%shared (s : int64) = 1 in
  if thread_idx_x = 0 then s.(0) <- 0L;
  barrier ();
  ignore (Atomic.add s 0 4294967296L);
  barrier ();
  if thread_idx_x = 0 then o.(0) <- s.(0)"""


@pytest.fixture
def vulkan():
    return executor_named("vulkan")


def test_a_portability_driver_is_found(tmp_path):
    """The loader knows such a driver, MoltenVK for one, by a key of its manifest."""
    require("vulkan")
    if not DEBIAN_LAVAPIPE.exists():
        missing(f"{DEBIAN_LAVAPIPE} is missing; install it with: apt install mesa-vulkan-drivers")
    manifest = json.loads(DEBIAN_LAVAPIPE.read_text())
    manifest["file_format_version"], manifest["ICD"]["is_portability_driver"] = "1.0.1", True
    (tmp_path / "portable.json").write_text(json.dumps(manifest))
    program = "from sarekc.runtime.devices import open_device; print(open_device('vulkan').description)"
    environment = {**os.environ, "VK_DRIVER_FILES": str(tmp_path / "portable.json")}
    found = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    assert "llvmpipe" in found.stdout


def test_shared_64_bit_atomics_need_their_own_feature(vulkan, monkeypatch):
    adapter, o = vulkan.device._adapter, np.zeros(1, np.int64)
    if "sharedInt64Atomics" in adapter.supported:
        vulkan.load(COUNTING).k(o, block=8)
        assert o.tolist() == [8 << 32]
    monkeypatch.setattr(adapter, "supported", adapter.supported - {"sharedInt64Atomics"})
    monkeypatch.setattr(vulkan.device, "features", vulkan.device.features | {Feature.INT64_ATOMICS})
    with pytest.raises(UnsupportedError, match="shaderSharedInt64Atomics"):
        vulkan.load(COUNTING).k(o, block=8)


def test_a_requested_warp_size_limits_the_block(vulkan, monkeypatch):
    """The device is made to seem one whose default width is another, and that takes requests for 2 subgroups."""
    adapter, width = vulkan.device._adapter, vulkan.warp_size
    monkeypatch.setattr(adapter, "warp_size", 2 * width)
    monkeypatch.setattr(adapter, "_most_sized_subgroups", 2)
    kernel = vulkan.load(f"let%kernel k (o : int32 vector) = o.(thread_idx_x) <- lane_id [@@warp {width}]").k
    with pytest.raises(LaunchError, match=f"at most {2 * width} threads"):
        kernel(np.zeros(3 * width, np.int32), block=3 * width)


def test_matrices_of_other_shapes_do_not_count(vulkan):
    adapter = vulkan.device._adapter
    if not (adapter.is_lavapipe and "cooperativeMatrix" in adapter.supported):
        pytest.skip("this needs a lavapipe with cooperative matrices, as under tests/second-drivers")
    assert Feature.MATRIX_UNITS not in vulkan.device.features
