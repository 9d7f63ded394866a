"""Fast entries that only some devices can run: those with an architecture, tensor maps, features or a warp size."""

import json
import re
from dataclasses import replace

import jsonschema
import pytest

from sarekc import driver
from sarekc.backends.output import Feature
from sarekc.cli.views.manifest import manifest_lines
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, Quantity
from sarekc.ir.types import Scalar
from tests.backends.header.calls import HAS_GPU
from tests.backends.header.noted import noted
from tests.backends.header.test_header import HERE, analyse, run
from tests.backends.header.test_requires import printed
from tests.backends.header.test_tensors import write_code
from tests.backends.manifest_reader import Device, Reader, Tensor
from tests.backends.test_manifest import SCHEMA
from tests.support.tools import require

PROGRAM = """
let%kernel k (a : float16 tensor3) (c : float32 matrix) = ignore (Atomic.add (Matrix.row c 0) 0 1.0)
[@@block 32] [@@grid Matrix.rows c]
let%pipeline p (a : float16 tensor3) (c : float32 matrix) (left : int32) = k (Tensor.narrow a 2 left 40) c
let%pipeline looped (a : float16 tensor3) (c : float32 matrix) (n : int32) = for _ = 1 to n do k a c done
let%pipeline moving (a : float16 tensor3) (c : float32 matrix) (n : int32) =
  for i = 0 to n do k (Tensor.narrow a 2 (4 * i) 40) c done
"""
MATMUL = (HERE.parents[2] / "examples" / "matmul.sarek").read_text()


@pytest.fixture(scope="module")
def analysed():
    """`k` gains an entry that has all that a host must handle, on CUDA and on Vulkan. Neither has any code."""
    analysed = analyse(PROGRAM, "program", optimise=True)
    (kernel,), outputs = analysed.simplified.kernels, driver.generate_all(analysed)
    (a, c), span = kernel.parameters, kernel.span
    misalignment = build.measure(a, Quantity.MISALIGNMENT, 0, span)
    is_aligned = build.binary(BinaryOp.EQUAL, misalignment, build.int32(0, span), span)
    var = ir.Var("map", Scalar.INT32, span)
    maps = (ir.TensorMap(var, a, (1, 8, 64), 128), ir.TensorMap(var, c, (4, 16), 64))
    persistent = (build.position(Place.MULTIPROCESSORS, 0, span),)

    def add_entry(target, changes, architecture, **needs):
        (file,) = outputs[target]
        fast = ir.FastEntry("k", replace(kernel, name="k_units", **changes), (is_aligned,), "units", architecture)
        point = replace(file.entry_points[0], kernel=fast.kernel, name="k_units", fast=fast, **needs)
        analysed.outputs[target] = (replace(file, entry_points=(*file.entry_points, point)),)

    units = frozenset({Feature.MATRIX_UNITS})
    shared = {"shared_bytes": 200_000, "dynamic_shared_bytes": 200_000}
    add_entry("cuda", {"block": (384, 1, 1), "grid": persistent, "tensor_maps": maps}, "sm_90a", **shared)
    add_entry("vulkan", {"block": (128, 1, 1), "warp": 32}, None, features=units, shared_bytes=40_000)
    return analysed


def test_the_cuda_launcher_encodes_the_maps_or_goes_on(analysed, tmp_path):
    c = "AT(0x9000), 5, 6, 8"
    launch = f"k_launch(0, AT(0x1000), 1, 3, 40, 7, 48, {c})"
    calls = [
        launch,
        f"p_launch(0, AT(0xff0), 1, 3, 48, 7, 48, {c}, 8, NULL, 0)",
        f"(capability = 100, {launch})",
        f"(capability = 90, most_shared_bytes = 199999, {launch})",
        f"(most_shared_bytes = 200000, compiled_threads = 1, {launch})",
        f"(compiled_threads = 384, refuses_maps = 1, {launch})",
        f"(refuses_maps = 0, k_launch_on(0, sarek_make_shape(5, 1, 1), k_block(), AT(0x1000), 1, 3, 40, 7, 48, {c}))",
        launch.replace("0x1000", "0x1008"),
        launch.replace("6, 8", "6, 4"),
    ]
    arguments = "@1000 1 3 40 7 48 @9000 5 6 8"
    maps = "[1000 u16 s128 64/40 8/3*96 1/1*14] [9000 u32 s64 16/6 4/5*32]"
    fast = f"allow 200000, k_units({arguments} {maps}) 132,1,1 of 384 with 200000, done"
    portable = f"k({arguments}) 5,1,1 of 32 with 0, done"
    misaligned = portable.replace("@1000", "@1008")
    assert noted(analysed, calls, tmp_path) == [fast, fast, *[portable] * 5, misaligned, "value"]


def test_a_loop_encodes_a_map_again_only_if_its_view_moves(analysed, tmp_path):
    c = "AT(0x9000), 5, 6, 8"
    calls = [
        f"looped_launch(0, AT(0x1000), 1, 3, 40, 7, 48, {c}, 3, NULL, 0)",
        '(printf("%d ", encoded_maps), cudaSuccess)',
        f"moving_launch(0, AT(0x1000), 1, 3, 48, 7, 48, {c}, 2, NULL, 0)",
        f"(refuses_maps = 1, looped_launch(0, AT(0x1000), 1, 3, 40, 7, 48, {c}, 2, NULL, 0))",
    ]
    looped, encoded, moving, refused = noted(analysed, calls, tmp_path)
    assert (looped.count("allow"), looped.count("k_units("), encoded) == (1, 3, "2 done")
    launches = re.findall(r"(\w+)\(@(\w+)[^[)]*(?:\[(\w+))?", moving)
    assert launches == [("k_units", "1000", "1000"), ("k", "1008", ""), ("k_units", "1010", "1010")]
    assert re.findall(r"(\w+)\(", refused) == ["k", "k"]


def test_a_host_that_launches_by_itself_gets_only_what_it_can_run(analysed, tmp_path):
    lines = """
        const k_args args = k_pack(1, 3, 40, 7, 48, 8, 5, 6, 8, 0), shifted = k_pack(1, 3, 40, 7, 48, 9, 5, 6, 8, 0);
        const uint32_t units = SAREK_FEATURE_MATRIX_UNITS;
        printf("%d ", k_cuda_choose(&args, NULL, NULL, 32, 0).entry);
        printf("%d", k_vulkan_choose(&args, NULL, NULL, 32, 0).entry);
        printf("%d", k_vulkan_choose(&args, NULL, NULL, 64, 0).entry);
        printf("%d ", k_vulkan_choose(&shifted, NULL, NULL, 32, 0).entry);
        const sarek_entry fast = k_vulkan_entry(1);
        printf("%d%d", sarek_suits(k_vulkan_entry(0), 0, 8, 0), sarek_suits(fast, units, 32, 40000));
        printf("%d%d", sarek_suits(fast, ~units, 32, 40000), sarek_suits(fast, units, 64, 40000));
        printf("%d", sarek_suits(fast, units, 32, 32768));
    """
    assert printed(analysed, [lines], tmp_path) == "0 100 11000"


def test_a_reader_of_the_manifest_tests_the_device(analysed):
    manifest = driver.manifest(analysed)
    jsonschema.validate(manifest, SCHEMA)

    def taken(target, device, offset=0):
        values = {"a": Tensor((1, 3, 40), (7, 48), offset), "c": Tensor((5, 6), (8,))}
        (launch,) = Reader(manifest, target, device=device).plan("k", values, {})
        return launch[:3]

    hopper, units, portable = Device([9, 0], 132), Device(features=("matrix_units",)), ("k", (5, 1, 1), (32, 1, 1))
    assert taken("cuda", hopper) == ("k_units", (132, 1, 1), (384, 1, 1))
    assert taken("vulkan", units) == ("k_units", (5, 1, 1), (128, 1, 1))
    for device in (Device([10, 0], 148), Device([9, 0]), hopper._replace(encodes=False)):
        assert taken("cuda", device) == portable
    assert taken("cuda", hopper, 1) == taken("vulkan", hopper) == portable
    for device in (units._replace(warp_size=64), units._replace(shared_bytes=32768)):
        assert taken("vulkan", device) == portable


def test_whatever_an_earlier_reader_does_not_know_has_a_new_kind(analysed):
    targets = driver.manifest(analysed)["kernels"][0]["targets"]
    (cuda,), (vulkan,) = targets["cuda"]["fast_entries"], targets["vulkan"]["fast_entries"]
    kinds = ["architecture", "shared_memory", "multiprocessors", "address", "tensor_map", "tensor_map"]
    assert [each["kind"] for each in cuda["conditions"]] == kinds
    assert [each["kind"] for each in vulkan["conditions"]] == ["feature", "warp", "shared_memory", "address"]
    assert [cuda["conditions"][4][key] for key in ("tensor", "box", "swizzle")] == ["a", [1, 8, 64], 128]
    assert cuda["options"] == targets["cuda"]["options"] == ["--gpu-architecture=sm_90a"]


def test_inspect_says_what_they_need(analysed):
    text = "\n".join(manifest_lines(driver.manifest(analysed)))
    for words in ("compute capability 9.0", "misalignment(a) = 0", "200,000 bytes", "has matrix_units", "32 lanes"):
        assert words in text


@pytest.fixture(scope="module")
def matmul(tmp_path_factory):
    require("nvcc")
    folder = tmp_path_factory.mktemp("matmul")
    write_code(analyse(MATMUL, "matmul", kernel="matmul_float16", optimise=True, arch="sm_90a"), "cuda", folder)
    return folder


@pytest.mark.parametrize("architecture", ["sm_90a", "sm_90"] if HAS_GPU else ["sm_90a"])
def test_a_matmul_links_without_the_driver_and_runs_on_hopper(matmul, architecture):
    """The host checks the values. It prints the compute capability, and the entry that each launch took."""
    run("nvcc", "-O2", f"-arch={architecture}", "-I.", HERE / "matmul_host.cu", "-o", "host", cwd=matmul)
    capability, *taken = run("./host", cwd=matmul).split()
    if capability != "90":
        pytest.skip("it has linked, but to run it needs a GPU of compute capability 9.0")
    (kernel,) = json.loads((matmul / "matmul.json").read_text())["kernels"]
    entries = kernel["targets"]["cuda"]["fast_entries"]
    hoppers = {
        each["entry"] for each in entries if each["conditions"] and each["conditions"][0]["kind"] == "architecture"
    }
    assert [name in hoppers for name in taken] == [architecture == "sm_90a"] * 2 + [False] * 2
