"""The launchers and a reader of the manifest pass tensors, make a pipeline's views, and use the compiler's blocks."""

import itertools

import jsonschema
import numpy as np
import pytest

from sarekc import driver
from sarekc.ir.target import RELEASED_TARGETS
from sarekc.outputs.artifacts import Compilation, Kind
from tests.backends.header.calls import HAS_GPU
from tests.backends.header.noted import noted
from tests.backends.header.test_header import CXX, HERE, C, analyse, build_and_run, run
from tests.backends.header.test_requires import printed
from tests.backends.manifest_reader import INT32_MAX, OpenCLHost, Reader, RefusedError, Tensor
from tests.backends.test_manifest import SCHEMA
from tests.support.tools import require

PROGRAM = (HERE / "tensors.sarek").read_text()


@pytest.fixture(scope="module")
def plain():
    return analyse(PROGRAM, "tensors")


@pytest.fixture(scope="module")
def optimised():
    return analyse(PROGRAM, "tensors", optimise=True)


def write_code(analysed, target, folder):
    code = Compilation(analysed, [target])
    for artifact in (
        each for kind in (Kind.SOURCE, Kind.HEADER, Kind.EMBED, Kind.MANIFEST) for each in code.artifacts(kind)
    ):
        (folder / artifact.name).write_bytes(artifact.content())


def chosen_threads(analysed, target):
    (kernel,) = (each for each in driver.manifest(analysed)["kernels"] if each["name"] == "row_sums")
    return int(np.prod(kernel["targets"][target]["block"]))


@pytest.mark.parametrize("build", ["plain", "optimised"])
def test_opencl_launchers_run(build, request, tmp_path):
    require("opencl", "CL/cl.h")
    write_code(request.getfixturevalue(build), "opencl", tmp_path)
    run(*CXX, "-I.", "-fsyntax-only", HERE / "tensors_host.c", cwd=tmp_path)
    assert build_and_run(C, HERE / "tensors_host.c", tmp_path, "-lOpenCL") == ""


@pytest.mark.skipif(not HAS_GPU, reason="it needs an NVIDIA GPU, and `cuda` in SAREKC_TEST_DEVICES")
@pytest.mark.parametrize("build", ["plain", "optimised"])
def test_cuda_launchers_run(build, request, tmp_path):
    write_code(request.getfixturevalue(build), "cuda", tmp_path)
    assert build_and_run(["nvcc", "-arch=native", "-DHAS_GPU", "tensors.cu"], HERE / "tensors_host.c", tmp_path) == ""


def test_cuda_launchers_add_a_view_to_its_pointer_in_64_bits(plain, tmp_path):
    y, threads = "AT(0x1000), 5, 2, 3", chosen_threads(plain, "cuda")
    calls = [
        f"plane_sums_launch(0, AT(0x100000), 4, 5, 9, INT32_MAX, 10, {y}, 3, 2, 6, AT(0x8000), 4096)",
        f"plane_sums_launch(0, AT(0x100000), 4, 5, 9, 50, 10, {y}, 3, 4, 6, AT(0x8000), 4096)",
        f"row_sums_launch_on(0, sarek_make_shape(7, 1, 1), sarek_make_shape(3, 1, 1), AT(0x100), 1, 2, 0, {y})",
        "number_launch(0, AT(0x100), INT32_MAX, 1, 1, INT32_MAX, INT32_MAX, 0, 0)",
        f"row_sums_launch(0, NULL, 1, 2, 0, {y})",
        f"row_sums_launch(0, AT(0x102), 1, 2, 0, {y})",
        f"row_sums_launch(0, AT(0x100), INT32_MAX, 1, INT32_MAX, {y})",
    ]
    added = f"add(@{0x100000 + 4 * (3 * INT32_MAX + 2):x} 5 6 10 @8010 5 6 6 1) 1,3,1 of 64 with 0"
    assert noted(plain, calls, tmp_path) == [
        f"clear, {added}, row_sums(@8010 5 6 6 @1004 5 1 3) 2,1,1 of {threads} with 0, done",
        "value",
        f"row_sums(@100 1 2 0 @1000 5 2 3) 7,1,1 of {threads} with 0, done",
        f"number(@100 {INT32_MAX} 1 1 {INT32_MAX} {INT32_MAX} 0 0) {INT32_MAX},1,1 of 1 with 0, done",
        *["value"] * 3,
    ]


def test_a_pipeline_refuses_a_misaligned_view_before_any_launch(tmp_path):
    text = """
        let%kernel mark (m : float32 matrix) = m.{0, 0} <- 1.0 [@@block 1] [@@grid 1]
        let%kernel zero (m : float32 matrix) = Mma.store (Matrix.row m 0) 0 16 (Mma.zero ()) [@@block 32] [@@grid 1]
        let%pipeline p (m : float32 matrix) (left : int32) = mark m; zero (Tensor.narrow m 1 left 256)
    """
    calls = [f"p_launch(0, AT({address}), 1, 300, 300, {left}, NULL, 0)" for address, left in ((64, 1), (60, 1))]
    refused, done = noted(analyse(text, "program"), calls, tmp_path)
    assert refused == "value" and done.endswith("zero(@40 1 256 300) 1,1,1 of 32 with 0, done")


def test_a_plan_for_buffers_has_offsets_that_fit(plain, tmp_path):
    lines, expected, reader = (
        ["plane_sums_args args; plane_sums_plan plan;"],
        [],
        Reader(driver.manifest(plain), "metal"),
    )
    for stride, offset, n in [(50, 7, 6), (INT32_MAX - 9, 7, 6), (INT32_MAX - 8, 7, 6), (INT32_MAX, INT32_MAX, 0)]:
        lines.append(f"args = plane_sums_pack(2, 5, 9, {stride}, 10, {offset}, 5, 2, 3, 20, 1, 2, {n});")
        lines.append('if (!plane_sums_make_plan(&args, 32, &plan)) puts("refused");')
        lines.append('else printf("%d %d\\n", plan.args_1.y_offset, plan.args_0.x_offset);')
        values = {"x": Tensor((2, 5, 9), (stride, 10), offset), "y": Tensor((5, 2), (3,), 20)}
        try:
            *added, summed = reader.plan("plane_sums", values | {"plane": 1, "left": 2, "n": n}, {})
            expected.append(f"{summed.arguments[1].offset} {added[0].arguments[0].offset if added else 0}")
        except RefusedError:
            expected.append("refused")
    assert printed(plain, lines, tmp_path).splitlines() == expected == ["21 59", f"21 {INT32_MAX}", "refused", "21 0"]


def test_a_written_tensor_is_refused_if_two_elements_are_one(plain, tmp_path):
    shapes = list(itertools.product((0, 1, 2), (1, 3), (1, 2), (1, 2), (0, 1, 2, 6, 12), (0, 2, 3, 4), (0, 1, 2, 7)))
    rows = ", ".join("{" + ", ".join(map(str, shape)) + "}" for shape in shapes)
    lines = [
        f"static const size_t s[][7] = {{{rows}}};",
        f"for (int n = 0; n < {len(shapes)}; n++) {{",
        "const number_args args = number_pack(s[n][0], s[n][1], s[n][2], s[n][3], s[n][4], s[n][5], s[n][6], 0);",
        'printf("%d", number_grid(&args).x >= 0); }',
    ]
    for shape, verdict in zip(shapes, printed(plain, lines, tmp_path), strict=True):
        dimensions, strides = shape[:4], (*shape[4:], 1)
        cells = [np.dot(index, strides) for index in np.ndindex(dimensions)]
        axes = sorted((stride, size) for stride, size in zip(strides, dimensions, strict=True) if size > 1)
        is_nested = all(outer >= stride * size for (stride, size), (outer, _) in itertools.pairwise(axes))
        if len(set(cells)) < len(cells):
            assert verdict == "0", shape
        elif is_nested or not cells:
            assert verdict == "1", shape


def test_the_header_and_the_manifest_have_each_target_s_block(optimised, tmp_path):
    manifest = driver.manifest(optimised)
    jsonschema.validate(manifest, SCHEMA)
    kernel, lines, expected = manifest["kernels"][2], ["sarek_shape b;"], []
    assert (kernel["name"], kernel["block"], kernel["default_block"]) == ("row_sums", None, None)
    lines.append("const row_sums_args args = row_sums_pack(9, 9, 9, 0, 9, 1, 1, 0);")
    for target in RELEASED_TARGETS:
        for block in (f"row_sums_{target}_block()", f"row_sums_{target}_choose(&args, NULL, NULL, 32, 0).block"):
            lines.append(f'b = {block}; printf("[%d, %d, %d]\\n", b.x, b.y, b.z);')
            expected.append(str(kernel["targets"][target]["block"]))
        assert chosen_threads(optimised, target) > 1
    assert printed(optimised, lines, tmp_path).splitlines() == expected


@pytest.mark.parametrize("target", ["vulkan", "metal"])
def test_the_choice_of_an_entry_counts_a_tensor_s_offset(optimised, target, tmp_path):
    reader, lines, expected = Reader(driver.manifest(optimised), target), ["add_args args;"], []
    for offset, stride in itertools.product((0, 4, 5), (1024, 1025)):
        lines.append(f"args = add_pack(64, 1024, {stride}, {offset}, 64, 1024, 1024, 0, 1);")
        lines.append(f"puts(add_{target}_entry(add_{target}_choose(&args, NULL, NULL, 32, 0).entry).name);")
        values = {"x": Tensor((64, 1024), (stride,), offset), "y": Tensor((64, 1024), (1024,)), "n": 1}
        expected += (launch.name for launch in reader.plan("add", values, {}))
    lines.append("args = add_pack(2, 4, INT32_MAX, 0, 2, 4, 4, 0, 1);")
    lines.append(f"CHECK((add_{target}_choose(&args, NULL, NULL, 32, 0).grid.x < 0) == {int(target == 'vulkan')});")
    assert printed(optimised, lines, tmp_path).replace("tensors.", "").split() == expected
    assert expected[0] == expected[2] == "add_widened" and "add_widened" not in (expected[1], expected[4])


def test_a_reader_of_the_manifest_launches_views(optimised):
    require("opencl")
    host = OpenCLHost(driver.manifest(optimised), {file.name: file.text for file in optimised.outputs["opencl"]})
    x, y = np.arange(3 * 8 * 50, dtype=np.int32) ** 2 % 101, np.full(24, -1, np.int32)
    expected = y.copy().reshape(8, 3)
    expected[1:, 1] = (x.reshape(3, 8, 50)[2, 1:, 8:41] + 1).sum(axis=1)
    tensors = {"x": (x, Tensor((3, 7, 40), (400, 50), 53)), "y": (y, Tensor((7, 2), (3,), 3))}
    host.run("plane_sums", **tensors, plane=2, left=5, n=33)
    assert y.tolist() == expected.ravel().tolist()


def test_the_argument_block_has_the_manifest_s_offsets(plain, tmp_path):
    (tensor,) = driver.manifest(plain)["kernels"][1]["params"]
    places, lines = tensor["size_offsets"], ["const number_args args = number_pack(2, 3, 4, 5, 60, 20, 6, 7);"]
    for offset in (*places["dimensions"], *places["strides"], places["offset"]):
        lines.append(f'{{ int32_t n; memcpy(&n, (const char*)&args + {offset}, 4); printf("%d ", n); }}')
    assert printed(plain, lines, tmp_path).split() == ["2", "3", "4", "5", "60", "20", "6", "7"]
