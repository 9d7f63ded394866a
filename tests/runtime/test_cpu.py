"""The `cpu` device: its compiler and cache, arrays in place, and life in a process that has threads, forks or torch."""

import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sarekc
from sarekc import driver
from sarekc.runtime.compilers import cc, validate
from sarekc.runtime.devices.cpu import CpuDevice
from sarekc.runtime.errors import LaunchError, ToolchainError
from sarekc.runtime.program import Program
from sarekc.syntax.decode import source_from_text
from tests.runtime.torch_or_skip import import_torch
from tests.support.cpu import StubError
from tests.support.executors import executor_named
from tests.support.tools import require

SOURCE = """
let%kernel add (a : float32 vector) (b : float32 vector) (k : float32) = b.(global_idx_x) <- a.(global_idx_x) +. k

let%kernel shift (a : float32 matrix) (b : float32 matrix) =
  b.{global_idx_y, global_idx_x} <- a.{global_idx_y, global_idx_x} +. 1.0
[@@cover Matrix.cols b, Matrix.rows b]

let%kernel negate (v : bool vector) = v.(global_idx_x) <- not v.(global_idx_x)

let%pipeline twice (a : float32 vector) (b : float32 vector) =
  let t = Vector.create Float32 (Vector.length a) in
  add a t 1.0; add t b 1.0
"""
FILL = "let%kernel fill (v : int32 vector) = v.(global_idx_x) <- 7"


@pytest.fixture(scope="module")
def program():
    require("cpu")
    return sarekc.load_source(SOURCE, "cpu", fuse=False)


@pytest.fixture
def launches(program, monkeypatch):
    """The handles of each launch's vectors."""
    seen, dispatch = [], program.device.dispatch

    def noting(step):
        seen.append([each.handle for each in step.arguments if not isinstance(each, bytes)])
        dispatch(step)

    monkeypatch.setattr(program.device, "dispatch", noting)
    return seen


def test_arrays_are_used_where_they_lie(program, launches):
    a, b = np.arange(1003, dtype=np.float32), np.zeros(1003, np.float32)
    a.flags.writeable = False
    for skew in range(3):
        program.add(a[skew:][:1000], b[1:1001], 2)
        assert b.tolist() == [0, *(a[skew:][:1000] + 2), 0, 0]
        assert launches.pop() == [a.ctypes.data + 4 * skew, b.ctypes.data + 4]
    board, row = np.zeros((400, 300), np.float32), np.broadcast_to(np.float32([1, 2]), (2, 2))
    program.shift(row, board[::399, 1:3])
    assert board[[0, 399], :4].tolist() == [[0, 2, 3, 0]] * 2 and board.sum() == 10
    assert launches.pop() == [row.ctypes.data, board.ctypes.data + 4]


def test_what_the_abi_cannot_express_is_copied(program):
    flags = np.array([True, False])
    program.negate(flags)
    assert flags.tolist() == [False, True]
    rows = np.zeros(2, [("cells", "f4", 2), ("tag", "u1")])
    program.shift(np.ones((2, 2), np.float32), rows["cells"])
    assert rows["cells"].tolist() == [[2, 2]] * 2 and not rows["tag"].any()


def test_an_array_that_cannot_be_used_is_refused_before_anything_runs(program, launches):
    a, board = np.zeros(8, np.float32), np.zeros((4, 4), np.float32)
    refused = {
        "read-only": (program.add, a, np.frombuffer(bytes(32), np.float32), 1),
        "must not overlap": (program.add, a[:5], a[4:], 1),
        "misaligned by 1": (program.add, np.zeros(33, np.uint8)[1:].view(np.float32), a, 1),
        "contiguous array": (program.add, a[::2], np.zeros(4, np.float32), 1),
        "not of >f4": (program.add, a.astype(">f4"), a, 1),
        "last axis is contiguous": (program.shift, board.T, board.copy()),
        "runs backwards": (program.shift, board[::-1], board.copy()),
        "must not share memory": (program.shift, board, np.lib.stride_tricks.as_strided(a, (4, 4), (0, 4))),
        "2 axes": (program.shift, a, board),
    }
    for complaint, (routine, *arguments) in refused.items():
        with pytest.raises(LaunchError, match=complaint):
            routine(*arguments)
    assert not launches


def test_buffers_arrays_and_temporaries_mix_and_timing_leaves_arrays_as_they_were(program):
    a, b = np.arange(5, dtype=np.float32), np.zeros(5, np.float32)
    with program.device.upload(a) as buffer:
        assert len(program.twice.time(buffer, b, repeats=2)) == 2 and not b.any()
        program.twice(buffer, b)
    assert b.tolist() == (a + 2).tolist()


def test_torch_tensors_are_used_where_they_lie(program, launches):
    torch = import_torch()
    a, b = torch.arange(12.0).reshape(3, 4), torch.zeros(6, 5)
    version = b._version
    program.shift(a, b[::2, 1:])
    assert launches.pop() == [a.data_ptr(), b.data_ptr() + 4]
    assert torch.equal(b[::2, 1:], a + 1) and b.sum() == 78 and b._version > version
    program.twice(torch.nn.Parameter(a), flat := torch.zeros(12))
    assert torch.equal(flat, a.flatten() + 2)
    for wrong in (a.to_sparse(), a.to("meta"), torch.ones(12, dtype=torch.complex64).conj().imag[:1], a.double()):
        with pytest.raises(LaunchError):
            program.add(wrong, flat, 1)


@pytest.mark.parametrize("device", ["cpu", "interp"])
@pytest.mark.parametrize(("first", "bytes_left"), [(0, 0), (4, 0), (0, 44), (4, 44)])
def test_a_torch_tensor_whose_storage_has_shrunk_is_refused(program, device, first, bytes_left):
    torch = import_torch()
    program = program if device == "cpu" else sarekc.load_source(SOURCE)
    vector = torch.zeros(12)[first:]
    matrix = vector.reshape(-1, 4)
    vector.untyped_storage().resize_(bytes_left)
    with pytest.raises(LaunchError, match="`b : float32 vector` was given a tensor whose storage has been resized"):
        program.add(torch.zeros(12), vector, 1)
    with pytest.raises(LaunchError, match="`a : float32 matrix` was given a tensor whose storage has been resized"):
        program.shift(matrix, torch.zeros(matrix.shape))


def test_an_operator_runs_under_torch_compile(program):
    torch = import_torch()
    add = sarekc.custom_op("cpu_test::add", program.add)

    @torch.compile(fullgraph=True, backend="aot_eager")
    def model(x):
        add(2 * x, y := torch.empty_like(x), 1.0)
        return y.sum()

    assert model(torch.arange(4.0)) == 16


def test_threads_launch_one_kernel_at_once(program):
    def work(k):
        a, b = np.zeros(3000 + k, np.float32), np.zeros(3000 + k, np.float32)
        for _ in range(100):
            program.add(a, b, k)
            a, b = b, a
        return set(a.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{100 * k} for k in range(4)]


def test_a_program_has_the_warp_size_that_it_asks_for_and_takes_the_buffers_of_any(program):
    buffer = program.device.allocate(np.int32, 64)
    for width in (4, 32):
        loaded = sarekc.load_source(
            "let%kernel k (v : int32 vector) = v.(global_idx_x) <- lane_id", "cpu", warp_size=width
        )
        loaded.k(buffer, block=32)
        assert loaded.device.warp_size == width and buffer.read().tolist() == [each % width for each in range(64)]


@pytest.mark.parametrize("width", [0, 3, 2048])
def test_no_code_is_generated_for_an_impossible_warp_size(width):
    with pytest.raises(ValueError, match="a warp size is a power of two"):
        sarekc.compile_source(FILL, "cpu", warp_size=width)


def python(script, **variables):
    require("cpu")
    environment = {**os.environ, "PYTHONPATH": str(Path(sarekc.__file__).parents[1]), **variables}
    command = [sys.executable, "-c", f"import os, numpy as np, sarekc\nFILL = {FILL!r}\n{textwrap.dedent(script)}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=True).stdout


def test_a_forked_child_launches_after_its_parent_has_used_threads():
    script = """
        import signal
        fill = sarekc.load_source(FILL, "cpu").fill
        fill(np.zeros(1 << 20, np.int32))
        if os.fork() == 0:
            signal.alarm(60)
            fill(v := np.zeros(1 << 20, np.int32))
            os._exit(v.min())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(script, OMP_NUM_THREADS="2") == "7\n"


def test_output_keeps_its_order_and_fast_floats_leave_the_process_alone():
    script = r"""
        k = sarekc.load_source('let%kernel k (n : int32) = Printf.printf "%d\\n" n', "cpu", debug=True, fp="fast").k
        print(1)
        k(2, grid=1, block=1)
        print(np.float32(1e-40) * 2 > 0)
    """
    assert python(script) == "1\n2\nTrue\n"


@pytest.fixture
def wrapper(tmp_path, monkeypatch):
    """Makes compilers that run `cc` after some lines of shell, and note each library that they are asked for."""
    require("cc")
    monkeypatch.setenv("SAREKC_CACHE_DIR", str(tmp_path / "cache"))
    script, log = tmp_path / "my cc", tmp_path / "log"

    def make(lines=""):
        script.write_text(f'#!/bin/sh\ncase "$*" in *-shared*) echo >> {log};; esac\n{lines}\nexec cc "$@"\n')
        script.chmod(0o755)
        return script

    def builds_of(text=FILL, *arguments, **options):
        log.write_text("")
        device = CpuDevice(cc.CCompiler([str(script), *arguments]))
        sarekc.load_source(text, device, **options).fill(v := np.zeros(3, np.int32))
        assert v.tolist() == [7] * 3
        return len(log.read_text()), device

    return make, builds_of


def test_a_library_is_built_once_for_each_text_flags_and_processor(wrapper, tmp_path):
    make, builds_of = wrapper
    make()
    assert [builds_of()[0], builds_of()[0]] == [2, 0], "the other library is the test of OpenMP"
    assert builds_of(FILL.replace("7", "7 + thread_idx_x - global_idx_x"))[0] == builds_of(fp="strict")[0] == 1
    for entry in (tmp_path / "cache").glob("cpu-*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert builds_of()[0] == 2
    make('set -- -D__ANOTHER_INSTRUCTION_SET__ "$@"')
    assert builds_of()[0] == 2


def test_a_compiler_may_lack_openmp_and_native_code_and_the_cache_may_be_unusable(wrapper, tmp_path):
    make, builds_of = wrapper
    (tmp_path / "cache").touch()
    make('case "$*" in *-fopenmp*|*=native*) exit 1;; esac')
    assert "without OpenMP" in builds_of()[1].description


def test_a_processor_that_the_command_names_is_not_overridden(wrapper, tmp_path):
    make, builds_of = wrapper
    make(f'case "$*" in *=native*) touch {tmp_path}/overridden;; esac; shift')
    builds_of(FILL, "-march=mine")
    assert not (tmp_path / "overridden").exists()


def test_cc_names_the_compiler(wrapper, monkeypatch):
    script = wrapper[0]()
    monkeypatch.setenv("CC", f"{shlex.quote(str(script))} -g")
    assert cc.find_compiler().command == (str(script), "-g")
    for variable, complaint in {"no-such-cc": "CC names `no-such-cc`", "'cc": "not a command"}.items():
        monkeypatch.setenv("CC", variable)
        with pytest.raises(ToolchainError, match=complaint):
            cc.find_compiler()
    monkeypatch.delenv("CC")
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(ToolchainError, match="a C compiler is missing; install it with"):
        cc.find_compiler()


def with_body(body):
    """A program whose C is written here, so that it can be wrong."""
    analysed = driver.analyse(source_from_text("k.sarek", FILL), driver.Options())
    (file,) = driver.generate(analysed, "cpu")
    heading = "void sarek_cpu_fill(sarek_shape grid, sarek_shape block, int32_t* v, int32_t length)"
    types = "typedef int int32_t; typedef struct { int32_t x, y, z; } sarek_shape;"
    text = f"{types} {heading} {{ (void)grid, (void)block, (void)length; {body} }}\n"
    return analysed.launched, replace(file, text=text)


def test_validation_gives_the_compiler_s_warnings_and_errors():
    require("cpu")
    assert "k_cpu.c:1:" in validate(with_body("int unused; v[0] = 1;")[1])
    with pytest.raises(ToolchainError, match=r"refused k_cpu.c:\n(?s:.*)k_cpu.c:1:"):
        validate(with_body("v[0] = unknown;")[1])


@pytest.mark.parametrize(
    ("name", "body", "complaint"),
    [
        ("cpu", "int unused; v[0] = 1;", "unused"),
        ("cpu_ubsan", "int unused; v[0] = 1;", "unused"),
        ("cpu_ubsan", "v[0] += 2147483647;", "a signed sum overflowed"),
        ("cpu_ubsan", "v[4] = 1;", "a store outside `v`"),
    ],
)
def test_the_executors_notice_wrong_c(name, body, complaint):
    program, file = with_body(body)
    with pytest.raises((ToolchainError, StubError), match=complaint):
        Program(program, [file], executor_named(name).device).fill(np.ones(4, np.int32))
