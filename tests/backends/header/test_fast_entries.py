"""The header, a reader of the manifest and Python take the same entry for a call, and it gives the right values."""

import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from sarekc import driver
from sarekc.backends.output import Feature
from sarekc.ir import build
from sarekc.ir.operators import BinaryOp
from sarekc.ir.target import RELEASED_TARGETS
from sarekc.outputs.artifacts import Compilation, Kind
from sarekc.runtime.compilers.nvrtc import include_folders
from sarekc.runtime.program import Program
from tests.backends.header.calls import HAS_GPU, Call, Host
from tests.backends.header.test_header import CXX, LAYER, C, analyse, run
from tests.backends.header.test_requires import printed
from tests.backends.manifest_reader import ANY_GRID, INT32_MAX, OpenCLHost, Reader, RefusedError
from tests.support.executors import executor_named, executor_names
from tests.support.tools import require

PROGRAM = """
let%kernel shift (x : int32 vector) (y : int32 vector) (n : int32) = y.(global_idx_x) <- x.(global_idx_x) + n

let%kernel picky (x : int32 vector) (y : int32 vector) (n : int32) = y.(global_idx_x) <- x.(global_idx_x) + n

let%kernel flip (x : int32 vector) (y : int32 vector) (n : int32) =
  y.(global_idx_x) <- x.(Vector.length x - 1 - global_idx_x)

let%kernel rows (x : int32 vector) (y : int32 vector) (n : int32) =
  let i = global_idx_x and row = global_idx_y in
  if i < n && row < Vector.length y / n then y.(row * n + i) <- x.(row * n + i) + row
[@@block 32] [@@grid ceil_div n 32, Vector.length y / n] [@@requires n > 0 && Vector.length x = Vector.length y]

let%kernel count (x : int32 vector) (y : int32 vector) (n : int32) = ignore (Atomic.add y 0 1)
[@@block 1] [@@grid 1, n]

let%pipeline turn (x : int32 vector) (y : int32 vector) (n : int32) =
  let t = Vector.create Int32 (Vector.length x) in
  shift x t n;
  flip t y n

let%pipeline tall (x : int32 vector) (y : int32 vector) (n : int32) = flip x y n; rows x y n

let%pipeline too_tall (x : int32 vector) (y : int32 vector) (n : int32) = flip x y n; count x y n
"""
# The entries for a device that takes any grid. A skew of 1024 makes a sub-buffer on OpenCL.
ENTRIES = {
    Call("shift", 4096, 4096, 5): ["shift_widened"],
    Call("shift", 4099, 4099, 5): ["shift_widened"],
    Call("shift", 1001, 2050, 5): ["shift_widened"],
    Call("shift", 2050, 1001, 5): ["shift_widened"],
    Call("shift", 1, 1, 5): ["shift_widened"],
    Call("shift", 0, 0, 5): [],
    Call("shift", 0, 9, 5, x_skew=4): ["shift_widened"],
    Call("shift", 4099, 4099, 5, x_skew=16, y_skew=48): ["shift_widened"],
    Call("shift", 4099, 4099, 5, x_skew=4): ["shift"],
    Call("shift", 4099, 4099, 5, y_skew=8): ["shift"],
    Call("shift", 4099, 4099, 5, x_skew=1024, y_skew=1024): ["shift_widened"],
    Call("shift", 4099, 4099, 5, y_skew=1024 + 12): ["shift"],
    Call("picky", 700, 700, 5): ["picky_widened"],
    Call("picky", 700, 700, -5): ["picky"],
    Call("picky", 700, 700, 0): ["picky"],
    Call("flip", 1000, 1000, 0): ["flip_widened"],
    Call("flip", 1001, 1001, 0): ["flip_widened_2"],
    Call("flip", 1000, 1000, 0, x_skew=4): ["flip_widened_2"],
    Call("flip", 1000, 1000, 0, y_skew=4): ["flip"],
    Call("rows", 360, 360, 36): ["rows_widened"],
    Call("rows", 370, 370, 37): ["rows"],
    Call("count", 0, 1, 77): ["count"],
    Call("turn", 1000, 1000, 5): ["shift_widened", "flip_widened"],
    Call("turn", 1003, 1003, 5): ["shift_widened", "flip_widened_2"],
    Call("turn", 1000, 1000, 5, x_skew=4): ["shift", "flip_widened"],
    Call("turn", 1000, 1000, 5, y_skew=4): ["shift_widened", "flip"],
    Call("turn", 1000, 1000, 5, workspace_skew=4): ["shift", "flip_widened_2"],
    Call("rows", 70000, 70000, 1): ["rows"],
    Call("tall", 70000, 70000, 1): ["flip_widened", "rows"],
}
MAX_GRIDS = {"cuda": (INT32_MAX, 65535, 65535), "opencl": ANY_GRID, "vulkan": (65535,) * 3, "metal": ANY_GRID}


def entries_of(call, target):
    is_folded = call.y_len == 70000 and MAX_GRIDS[target][1] < 70000
    return ["rows_folded" if is_folded and name == "rows" else name for name in ENTRIES[call]]


def values_of(call):
    x, y = call.x, np.full(call.y_len, -1)
    match call.name:
        case "shift" | "picky":
            y[: call.x_len] = x[: call.y_len] + call.n
        case "flip" | "turn":
            y[:] = x[::-1] + call.n
        case "rows" | "tall":
            y[:] = x + np.arange(call.y_len) // call.n
        case "count":
            y[0] += call.n
    return y.tolist()


@pytest.fixture(scope="module")
def analysed():
    """The fast entry of `picky` gains the condition `100 / n >= 0`. C's helper gives 0 for a division by zero."""

    def picky(point):
        if point.kernel.name != "picky_widened":
            return point
        span, n = point.kernel.span, point.fast.kernel.parameters[2]
        quotient = build.binary(BinaryOp.DIVIDE, build.int32(100, span), build.read(n, span), span)
        condition = build.binary(BinaryOp.GREATER_EQUAL, quotient, build.int32(0, span), span)
        return replace(point, fast=replace(point.fast, conditions=(condition, *point.fast.conditions)))

    analysed = analyse(PROGRAM, "program", optimise=True)
    for target, files in driver.generate_all(analysed).items():
        analysed.outputs[target] = tuple(replace(f, entry_points=tuple(map(picky, f.entry_points))) for f in files)
    return analysed


def planned(reader, call):
    offsets = {"x": call.x_skew, "y": call.y_skew, "t": call.workspace_skew}
    return [launch[:3] for launch in reader.plan(call.name, call.values, offsets)]


@pytest.fixture(scope="module", params=["opencl", "cuda"])
def host(request, analysed, tmp_path_factory):
    return Host(analysed, request.param, tmp_path_factory.mktemp(request.param))


def test_launchers_take_the_first_entry_that_applies(analysed, host):
    reader = Reader(driver.manifest(analysed), host.target, MAX_GRIDS[host.target])
    for call, outcome in host.outcomes(ENTRIES).items():
        assert (outcome.status, outcome.entries) == ("done", entries_of(call, host.target)), call
        assert outcome.launches == planned(reader, call), call
        assert outcome.y == (values_of(call) if host.target == "opencl" or HAS_GPU else None), call


def test_a_given_grid_means_the_portable_entry(host):
    (outcome,) = host.outcomes([Call("shift", 4096, 4096, 5, blocks=2)]).values()
    assert outcome.launches == [("shift", (2, 1, 1), (64, 1, 1))]
    assert outcome.y in (None, [*range(6, 390, 3), *[-1] * 3968])


@pytest.mark.parametrize("host", ["cuda"], indirect=True)
def test_a_grid_that_no_entry_can_fold_is_refused_before_any_launch(host):
    for outcome in host.outcomes([Call("too_tall", 8, 8, 65536), Call("tall", 8, 9, 1)]).values():
        assert outcome.status != "done" and outcome.launches == []
    assert [each.entries for each in host.outcomes([Call("too_tall", 8, 8, 65535)]).values()] == [
        ["flip_widened", "count"]
    ]


def test_a_vulkan_host_launches_what_the_helper_chooses(analysed, tmp_path):
    """Few devices bind a buffer at an offset that is less aligned than a fast entry needs."""
    kernels = [kernel.name for kernel in analysed.program.kernels]
    calls = [call for call in ENTRIES if call.name in kernels and call.x_skew % 256 == call.y_skew % 256 == 0]
    for call, outcome in Host(analysed, "vulkan", tmp_path).outcomes(calls).items():
        assert (outcome.status, outcome.entries, outcome.y) == ("done", entries_of(call, "vulkan"), values_of(call))


@pytest.mark.parametrize("target", RELEASED_TARGETS)
def test_the_helpers_need_no_sdk_and_agree_with_the_manifest(analysed, target, tmp_path):
    reader, lines, expected = Reader(driver.manifest(analysed), target, MAX_GRIDS[target]), [], []
    long = [Call("shift", length, 0, 0, y_skew=4, x_skew=skew) for length in (2**25, INT32_MAX) for skew in (0, 4)]
    refused = [Call("rows", 8, 9, 1), Call("count", 0, 1, 65536), Call("count", 0, 1, -1)]
    for call in (*(each for each in ENTRIES if each.name in reader.kernels), *long, *refused):
        name, max_grid = f"{call.name}_{target}", "&most" if MAX_GRIDS[target] != ANY_GRID else "NULL"
        lines.append(f"""{{
            const {call.name}_args args = {call.name}_pack({call.x_len}, {call.y_len}, {call.n});
            const uint64_t offsets[] = {{{call.x_skew}, {call.y_skew}}};
            const sarek_choice c = {name}_choose(&args, offsets, {max_grid}, 32, 0);
            if (c.grid.x < 0 || sarek_is_empty(c.grid)) puts(c.grid.x < 0 ? "refused" : "empty");
            else printf("%s %d %d %d\\n", {name}_entry(c.entry).name, c.grid.x, c.grid.y, c.block.x);
        }}""")
        try:
            launches = planned(reader, call)
            stem = "program." if target == "vulkan" else ""
            expected += [f"{stem}{own} {grid[0]} {grid[1]} {block[0]}" for own, grid, block in launches] or ["empty"]
        except RefusedError:
            expected.append("refused")
    lines.append("const flip_args whole = flip_pack(8, 8, 0);")
    for missing, entry in ((0, 1), (1 << 1, 2), (1 << 2, 1), (1 << 1 | 1 << 2, 0)):
        lines.append(f"CHECK(flip_{target}_choose(&whole, NULL, &most, 32, {missing}).entry == {entry});")
    most = "const sarek_shape most = {{{}, {}, {}}};".format(*MAX_GRIDS[target])
    assert printed(analysed, [most, *lines], tmp_path).splitlines() == expected


class ArrayAt:
    """Stands for a CuPy array, so that Python can be asked what it would launch for any address."""

    dtype, flags = np.dtype(np.int32), SimpleNamespace(c_contiguous=True)

    def __init__(self, device, address, length):
        self.device, self.shape, self.nbytes = SimpleNamespace(id=device.cuda_ordinal), (length,), 4 * length
        self.data = SimpleNamespace(ptr=address if length else 0)


@pytest.mark.parametrize("name", [name for name in executor_names() if executor_named(name).target in MAX_GRIDS])
def test_python_takes_the_same_entries(analysed, name, monkeypatch):
    executor = executor_named(name)
    device, streams = executor.device, SimpleNamespace(get_current_stream=lambda _: SimpleNamespace(ptr=0))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=ArrayAt, cuda=streams))
    monkeypatch.setattr(device, "limits", replace(device.limits, grid=MAX_GRIDS[executor.target]))
    program = Program(analysed.launched, analysed.outputs[executor.target], device)
    # Python's own temporaries are always aligned.
    for call in (each for each in ENTRIES if not each.workspace_skew):
        x, y = ArrayAt(device, 2**30 + call.x_skew, call.x_len), ArrayAt(device, 2**31 + call.y_skew, call.y_len)
        assert program[call.name].entries(x, y, call.n) == entries_of(call, executor.target), call


def test_a_reader_of_the_manifest_launches_them(analysed):
    require("opencl")

    def skewed(cells, skew):
        room = np.zeros(len(cells) + 2048, np.int32)
        start = (-room.ctypes.data % 1024 + skew) // 4
        room[start : start + len(cells)] = cells
        return room[start : start + len(cells)]

    reader = OpenCLHost(driver.manifest(analysed), {file.name: file.text for file in analysed.outputs["opencl"]})
    for call in (each for each in ENTRIES if not each.workspace_skew):
        y = skewed([-1] * call.y_len, call.y_skew)
        launches = reader.run(call.name, x=skewed(call.x, call.x_skew), y=y, n=call.n)
        assert ([launch.name for launch in launches], y.tolist()) == (ENTRIES[call], values_of(call)), call


def test_opencl_skips_a_block_that_is_too_large_for_the_device(tmp_path):
    require("opencl")
    import pyopencl

    if pyopencl.get_platforms()[0].name != "Portable Computing Language":
        pytest.skip("only PoCL can be told to take smaller blocks")
    host = Host(analyse(PROGRAM, "program", optimise=True, block=(32, 1, 1)), "opencl", tmp_path)
    call = Call("turn", 1000, 1000, 5)
    for most, entries in (("32", ["shift", "flip"]), ("1024", ["shift_widened", "flip_widened"])):
        (outcome,) = host.outcomes([call], POCL_MAX_WORK_GROUP_SIZE=most).values()
        assert (outcome.entries, outcome.y) == (entries, values_of(call))


def test_opencl_does_without_fast_entries_that_the_program_lacks(analysed, tmp_path):
    call = Call("turn", 1000, 1000, 5)
    (outcome,) = Host(analysed, "opencl", tmp_path, source=analyse(PROGRAM, "program")).outcomes([call]).values()
    assert (outcome.entries, outcome.y) == (["shift", "flip"], values_of(call))


def test_an_opencl_pipeline_checks_its_warps_before_any_launch(tmp_path):
    text = """
        let%kernel flip (x : int32 vector) (y : int32 vector) (n : int32) = y.(global_idx_x) <- n
        let%kernel swap (x : int32 vector) (y : int32 vector) (n : int32) =
          if warp_id = 0 then y.(lane_id) <- warp_shuffle_xor lane_id 1
        [@@block 8, 8] [@@grid 1]
        let%pipeline both (x : int32 vector) (y : int32 vector) (n : int32) = flip x y n; swap x y n
    """
    analysed = analyse(text, "program")
    assert Feature.NATIVE_WARPS in driver.generate(analysed, "opencl")[0].entry_points[1].features
    # The refusal comes from the header alone, so any code will do, and the device needs no sub-groups.
    host = Host(
        analysed, "opencl", tmp_path, source=analyse(text.replace("warp_shuffle_xor lane_id 1", "1"), "program")
    )
    (outcome,) = host.outcomes([Call("both", 0, 32, 5)]).values()
    assert (outcome.status, outcome.entries) in (("shape", []), ("done", ["flip", "swap"]))


CLASHES = """
type cuda_choose = { a : int32 }
type vulkan_entry = { b : int32 }
let%kernel program (entry : int32 vector) (offsets : cuda_choose) (choice : vulkan_entry) (missing : int32)
    (entries : int32) (max_grid : int32) (is_fast : bool) = entry.(global_idx_x) <- offsets.a
let%kernel program_widened (x : int32 vector) = x.(global_idx_x) <- 1
let%kernel program_fast_2_opencl (x : int32 vector) = x.(global_idx_x) <- 2
let%kernel program_spirv (x : int32 vector) = x.(global_idx_x) <- 3
let%kernel no_vectors (n : int32) = () [@@grid 1, n]
let%kernel no_parameters () = () [@@requires block_dim_y = 1]
let%kernel no_grid (x : int32 vector) = x.(global_idx_y) <- 4 [@@requires Vector.length x > 0]
let%kernel swap (x : int32 vector) (n : int32) = x.(global_idx_x) <- warp_shuffle_xor n 1
[@@grid 1, n] [@@requires n >= warp_size]
let%pipeline steps (offsets : int32 vector) (n : int32) = no_vectors n; no_parameters (); program_widened offsets
"""


@pytest.mark.parametrize("text", [LAYER, CLASHES], ids=["layer", "clashes"])
def test_optimising_takes_no_name_from_a_host(text, tmp_path):
    require("shaderc", "nvrtc", "CL/cl.h")

    def declarations(optimise):
        """Of each name at file scope, the text up to it. Of the structs and the portable modules, all the text."""
        compilation = Compilation(analyse(text, "program", optimise=optimise), ["vulkan"] * (text is CLASHES))
        artifacts = (*compilation.artifacts(Kind.HEADER), *compilation.artifacts(Kind.EMBED))
        whole = "".join(artifact.content().decode() for artifact in artifacts)
        pattern = r"static inline [^(]*|#define \w+|typedef struct \{\n(?!    cl_kernel)[^}]*\} \w+|static const u[^;]*"
        return whole, set(re.findall(pattern + r"|    cl_kernel \w+;", whole))

    (_, before), (whole, after) = declarations(False), declarations(True)
    assert before < after
    (tmp_path / "all.c").write_text(f"#include <cuda_runtime.h>\n#include <CL/cl.h>\n{whole}")
    flags = [
        "-DCL_TARGET_OPENCL_VERSION=120",
        "-Wno-unused-const-variable",
        *(f"-isystem{each}" for each in include_folders()),
    ]
    for compiler in (C, CXX):
        run(*compiler, *flags, "-fsyntax-only", "all.c", cwd=tmp_path)
