"""Loops and branches run alike through the launchers, a generic host of the header's steps, and the manifest."""

import ctypes
import runpy

import jsonschema
import numpy as np
import pytest

from sarekc import driver
from sarekc.runtime.compilers.clang import find_clang
from sarekc.runtime.compilers.nvrtc import include_folders
from tests.backends.header.calls import HAS_GPU
from tests.backends.header.library import HIP_DEVICES, Library
from tests.backends.header.test_header import CXX, HERE, STRICT, analyse, run
from tests.backends.header.test_requires import printed
from tests.backends.manifest_reader import INT32_MAX, Clear, OpenCLHost, Reader, RefusedError, Tensor
from tests.backends.test_manifest import SCHEMA
from tests.support.executors import executor_named
from tests.support.tools import require

STEPS = (HERE / "steps.sarek").read_text()
APPLICATIONS = [HERE.parents[1] / "programs" / f"{name}.sarek" for name in ("heat_steps", "cg_solve")]
INT64_MAX = 2**63 - 1


@pytest.fixture(scope="module")
def analysed():
    return analyse("\n".join([STEPS, *(path.read_text() for path in APPLICATIONS)]), "program", optimise=True)


@pytest.fixture(scope="module")
def manifest(analysed):
    return driver.manifest(analysed)


@pytest.fixture(scope="module", params=["cpu", "metal_cpu", "cuda_cpu", "opencl", *["cuda"] * HAS_GPU, *HIP_DEVICES])
def library(request, analysed, tmp_path_factory):
    if (target := executor_named(request.param).target) in ("cpu", "hip"):
        analysed = analyse(analysed.source.text, "program", optimise=True, targets=(target,))
    return Library(analysed, request.param, tmp_path_factory.mktemp(request.param))


def nested(n, m):
    for i in range(1, n + 1):
        yield from (-j if (i + j) % 2 else 10 * i + j for j in range(i, m - 1, -1))
        yield from [*[100 * i] * m, 7]


def long_body(n):
    for i in range(1, n + 1):
        yield from (-i if j == 9 else 10 * j + k for j in range(10) for k in range(7))


# Each call has what it appends to the log, or None if it is refused for a division by zero.
LOGS = {
    **{("nested", n, m): list(nested(n, m)) for n, m in [(4, 2), (3, 0), (0, 3), (-1, 0), (1, 1)]},
    ("ends", INT32_MAX - 1, 1, INT64_MAX - 1): [
        *(INT32_MAX - 1, INT32_MAX, 1 - INT32_MAX, -INT32_MAX, -INT32_MAX - 1),
        *(1, 0, 2**32 - 2, 2**32 - 1, INT64_MAX - 1, INT64_MAX),
    ],
    ("long_body", 2): list(long_body(2)),
    ("divides", 5, 4, 2): [0, 20, 30, 60, -60, 1, 2],
    ("divides", 0, 0, 0): [0],
    ("divides", 3, 0, 3): [0, 20, 30, 60],
    ("divides", 4, 0, 2): None,
    ("divides", 1, 0, 0): None,
    ("divides", 1, 0, 1): None,
}


def test_launches_come_in_order_with_their_counters(library):
    for (name, *values), expected in LOGS.items():
        log = np.zeros(200, np.int64)
        outcome = library.call(name, log, *values)
        assert outcome.status == ("shape" if expected is None else "done"), (name, values)
        assert log[1 : log[0] + 1].tolist() == (expected or []), (name, values)


def test_a_reader_of_the_manifest_makes_the_same_launches(manifest):
    jsonschema.validate({**manifest, "kernels": []}, SCHEMA)
    reader = Reader(manifest, "metal")
    for (name, *values), expected in LOGS.items():
        given = dict(zip((each["name"] for each in reader.pipelines[name]["params"]), (200, *values), strict=True))
        try:
            found = [launch.arguments[1] for launch in reader.plan(name, given, {})]
        except RefusedError:
            found = None
        assert found == expected, (name, values)
    values = {"x": Tensor((3, 20), (20,)), "y": Tensor((3, 4), (4,)), "n": 7}
    with pytest.raises(RefusedError, match="k <> 7"):
        reader.plan("windows", values, {})


def tallied(n):
    """What `temporaries` adds to each element."""
    reports = [100 * i + i * (i + 1) // 2 for i in range(n + 1)]
    return sum(reports) + 10000 * n + reports[-1]


@pytest.mark.parametrize(("length", "n"), [(300, 3), (300, 0), (0, 2)])
def test_only_zeroed_temporaries_are_cleared_and_a_loop_s_own_in_each_round(library, length, n):
    out = np.arange(length, dtype=np.int32)
    noted = library.call("temporaries", out, n).noted
    assert out.tolist() == [each + tallied(n) for each in range(length)]
    # The 3,600 bytes of the records, padded to a multiple of 1,024, and one vector of integers go in one call.
    assert (noted.clears, noted.cleared_bytes) == ((1 + n, 4096 + 1200 * (1 + n)) if length else (0, 0))


def test_a_reader_of_the_manifest_runs_a_loop_with_temporaries(analysed, manifest):
    require("opencl")
    host = OpenCLHost(manifest, {file.name: file.text for file in driver.generate(analysed, "opencl")})
    out = np.arange(300, dtype=np.int32)
    steps = host.run("temporaries", out=out, n=3)
    assert out.tolist() == [each + tallied(3) for each in range(300)]
    assert [step for step in steps if isinstance(step, Clear)] == [Clear("marks")] * 3
    assert [each["zeroed"] for each in host.pipelines["temporaries"]["temporaries"]] == [True, False, True, True]


def matrices(rows, cols, extra):
    x = np.arange(rows * (cols + extra), dtype=np.int32).reshape(rows, -1) ** 2 % 97
    return x, np.ones((rows, cols), np.int32)


def test_each_round_has_its_own_view_and_entry(library):
    x, y = matrices(64, 1024, 8)
    outcome = library.call("windows", x, y, 6)
    assert np.array_equal(y, 1 + sum((i + 1) * x[:, i : i + 1024] for i in range(6)))
    # The host for a GPU does not know the entries' names, and the CPU has no fast entries.
    if not library.device.endswith("cuda") and library.device != "cpu":
        assert [name == "add_widened" for name in outcome.entries] == [i % 4 == 0 for i in range(6)]


@pytest.mark.parametrize(("extra", "text"), [(8, "add (call 1) requires "), (3, "lies inside")])
def test_a_condition_that_breaks_in_a_late_round_refuses_the_whole_call(library, extra, text):
    x, y = matrices(3, 5, extra)
    outcome = library.call("windows", x, y, 7)
    assert (outcome.status, outcome.noted.launches) == ("value", 0)
    assert text in outcome.unmet


def test_a_loop_with_no_rounds_refuses_nothing(library):
    x, y = matrices(3, 5, 1)
    assert library.call("repeats", x, y, 0)[:2] == ("done", None)
    assert library.call("repeats", x, y, 1).status == "value"


def test_rounds_that_are_alike_are_planned_once(library):
    x, y = matrices(2, 8, 0)
    once, often = (library.call("repeats", x, y, n).noted for n in (1, 300))
    assert np.array_equal(y, 1 + 602 * x)
    assert (often.launches, often.prepared) == (300, once.prepared)


def test_a_counter_that_a_grid_reads_gives_each_round_its_own(library):
    out = np.zeros(6, np.int32)
    assert library.call("widening", out, 4).noted.launches == 8
    assert out.tolist() == [12, 9, 6, 3, 0, 0]


def test_a_launch_has_the_block_that_the_compiler_chose(library):
    x, y = matrices(9, 3, 2)
    assert library.call("prefixes", x, y).status == "done"
    assert np.array_equal(y, x.cumsum(axis=1)[:, :3])


@pytest.mark.parametrize("path", APPLICATIONS, ids=lambda path: path.stem)
def test_applications_give_their_results(library, path):
    case = runpy.run_path(str(path.with_suffix(".py")))["case"]()
    assert library.call(path.stem, *case["args"].values()).status == "done"
    for name, expected in case["expect"].items():
        np.testing.assert_allclose(case["args"][name], expected, case["rtol"], case["atol"])


def test_a_host_may_turn_down_a_fast_entry(library):
    if library.device != "metal_cpu":
        pytest.skip("only a host of the steps has a say")
    (x, y), switch = matrices(64, 1024, 0), ctypes.c_int.in_dll(library.host, "lacks_fast_entries")
    taken = []
    for switch.value in (1, 0):
        taken += library.call("repeats", x, y, 1).entries
    assert taken == ["add", "add_widened"] and np.array_equal(y, 1 + 4 * x)


def test_a_cursor_needs_no_time_or_room_for_its_rounds_and_a_kernel_is_one_step(analysed, tmp_path):
    lines = """
        const sarek_host host = sarek_make_host(SAREK_TARGET_VULKAN, 32);
        const nested_args endless = nested_pack(9, 1, INT32_MAX);
        const add_args args = add_pack(2, 3, 5, 1, 2, 3, 3, 0, 1), broken = add_pack(2, 3, 5, 1, 2, 3, 3, 0, 7);
        const add_args far = add_pack(2, 3, INT32_MAX, 1, 2, 3, 3, 0, 1);
        nested_cursor pipeline;
        add_cursor kernel;
        sarek_cursor* cursor = nested_begin(&pipeline, &endless, &host);
        CHECK(sarek_next(cursor)->launch == 2 && sarek_next(cursor)->launch == 2 && sizeof pipeline < 1024);

        cursor = add_begin_on(&kernel, &args, &host, sarek_make_shape(4, 5, 1), sarek_make_shape(8, 2, 1));
        for (int walk = 0; walk < 2; walk++, sarek_rewind(cursor)) {
            for (const sarek_step* step; (step = sarek_next(cursor)) != NULL;) {
                CHECK(step->kernel == add_INDEX && memcmp(step->args, &args, step->args_size) == 0);
                printf("%s %d %d", step->name, step->grid.y, step->block.y);
                for (const sarek_binding* b = step->bindings; b != step->bindings + step->binding_count; b++)
                    printf(", %d %d %d", b->source, (int)b->size, b->is_written);
                puts("");
            }
        }
        CHECK(sarek_next(add_begin(&kernel, &args, &host))->grid.x == add_grid(&args).x);
        CHECK(!sarek_next(add_begin(&kernel, &far, &host)) && kernel.cursor.refusal == SAREK_BAD_ARGUMENTS);
        CHECK(!sarek_next(add_begin(&kernel, &broken, &host)) && strstr(kernel.cursor.unmet, "k <> 7"));
    """
    assert printed(analysed, [lines], tmp_path).splitlines() == ["add 5 2, 0 36 0, 1 24 1"] * 2


def test_a_kernel_that_a_pipeline_makes_has_no_launchers(analysed):
    header = driver.header(analysed)
    assert {kernel.is_anonymous for kernel in analysed.launched.kernels} == {False, True}
    for kernel in analysed.launched.kernels:
        declared = [f" {kernel.name}_{word}(" in header for word in ("launch", "enqueue", "begin_on")]
        assert declared == [not kernel.is_anonymous] * 3, kernel.name


BARE = """
let%kernel idle () = ()
let%pipeline nothing (n : int32) = ()
let%pipeline no_launches (n : int32) = for _ = 1 to n do ignore (Vector.create Int32 n) done
let%pipeline clashes (state : int32) (cursor : int32) (call : int32) (host : int32) (layout : int32) =
  for last_i = state to cursor do for i = call to host do if i = layout + last_i then idle () done done
"""


def test_no_compiler_warns_of_the_header(analysed, tmp_path):
    require("nvcc", "nvrtc", "clang", "CL/cl.h")
    (tmp_path / "program.h").write_text(driver.header(analysed))
    (tmp_path / "bare.h").write_text(driver.header(analyse(BARE, "bare")))
    (tmp_path / "none.h").write_text(driver.header(analyse("let%pipeline p () = ()", "none")))
    names = ("cuda_runtime.h", "CL/cl.h", "program.h", "bare.h", "none.h")
    (tmp_path / "all.cu").write_text("".join(f'#include "{name}"\n' for name in names))
    flags = ["-DCL_TARGET_OPENCL_VERSION=120", *(f"-isystem{each}" for each in include_folders()), "-fsyntax-only"]
    for compiler in (CXX, [find_clang(), "-x", "c", "-std=c99", *STRICT]):
        assert run(*compiler, *flags, "all.cu", cwd=tmp_path) == ""
    assert run("nvcc", flags[0], "-Werror", "all-warnings", "--cuda", "all.cu", cwd=tmp_path) == ""


@pytest.mark.parametrize(
    ("body", "version"),
    [
        ("for _ = 1 to n do k v done", 2),
        ("if n > 0 then k v", 2),
        ("for _ = 1 to 2 do k v done", 1),
        ("let t = Vector.unwritten n 0 in k t; k v", 1),
    ],
)
def test_the_manifest_has_version_2_only_for_control_flow(body, version):
    text = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- 1\nlet%pipeline p (v : int32 vector) (n : int32) = "
    assert driver.manifest(analyse(text + body))["version"] == version
