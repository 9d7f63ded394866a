"""Each runner passes arguments, moves data and orders launches in the same way."""

import subprocess
import sys

import numpy as np
import pytest

from sarekc import CompileError, LaunchError, ToolchainError
from sarekc.backends.output import Feature
from sarekc.interpreter.dtypes import encode_floats
from sarekc.runtime.devices import list_compilers, list_devices, open_device
from sarekc.runtime.errors import UnsupportedError
from tests.support.executors import executor_named, executor_names

MANY = 40
SOURCE = f"""
type mixed = {{ flag : bool; big : int64; small : int8; x : float32 }}
type shape = Dot | Circle of float32 | Box of int64 * int32

let%kernel axpy (a : float32) (x : float32 vector) (y : float32 vector) =
  y.(global_idx_x) <- a *. x.(global_idx_x) +. y.(global_idx_x)

let%kernel by_value (on : bool) (m : mixed) (out : int64 vector) (s : shape) (t : uint32 * int64) =
  out.(0) <- (if on && m.flag then m.big else 0L);
  out.(1) <- Int64.of_int8 m.small + Int64.of_float32 m.x;
  out.(2) <- (match s with Dot -> 0L | Circle r -> Int64.of_float32 r | Box (w, h) -> w + Int64.of_int32 h);
  out.(3) <- Int64.of_uint32 (fst t) + snd t
[@@block 1] [@@grid 1]

let%kernel many (out : int32 vector) {" ".join(f"(p{i} : int32)" for i in range(MANY))} =
  {"; ".join(f"out.({i}) <- p{i}" for i in range(MANY))}
[@@block 1] [@@grid 1]

let%kernel lengths (a : int32 vector) (b : uint8 vector) (out : int32 vector) =
  out.(0) <- Vector.length a; out.(1) <- Vector.length b
[@@block 1] [@@grid 1]

let%kernel places (out : int32 vector) =
  out.((global_idx_z * global_size_y + global_idx_y) * global_size_x + global_idx_x) <-
    100 * block_idx_z + 10 * thread_idx_y + block_dim_x

let%kernel nothing (n : int32) = ()

let%kernel reverse (src : float32 vector) (dst : float32 vector) =
  let i = global_idx_x in
  if i < Vector.length src then dst.(Vector.length src - 1 - i) <- src.(i)

let%pipeline mirrored (x : float32 vector) (out : float32 vector) (gain : float32) =
  let t = Vector.create Float32 (Vector.length x) in
  axpy (gain +. 1.0) x t;
  reverse t out
"""


@pytest.fixture(scope="module")
def program(executor):
    return executor.load(SOURCE)


def test_arrays_are_written_in_place(program):
    x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
    for block in (None, 64, 7):
        program.axpy(2, x, y, block=block)
    np.testing.assert_array_equal(y, 6 * x + 1)


def test_records_variants_and_tuples_pass_by_value(program):
    out = np.zeros(4, np.int64)
    mixed = {"flag": True, "big": 2**40, "small": -3, "x": 10.0}
    program.by_value(True, mixed, out, {"Box": (2**33, 5)}, (2**32 - 1, -1))
    assert out.tolist() == [2**40, 7, 2**33 + 5, 2**32 - 2]
    program.by_value(False, mixed, out, {"Circle": 4.0}, (0, 0))
    assert out.tolist() == [0, 7, 4, 0]


def test_arguments_may_outgrow_the_push_constants(program):
    out = np.zeros(MANY, np.int32)
    program.many(out, *range(100, 100 + MANY))
    assert out.tolist() == list(range(100, 100 + MANY))


def test_empty_and_odd_vectors_keep_their_lengths(program):
    out = np.full(2, -1, np.int32)
    program.lengths(np.zeros(0, np.int32), np.zeros(3, np.uint8), out)
    assert out.tolist() == [0, 3]


def test_an_empty_grid_launches_nothing(program):
    y = np.ones(4, np.float32)
    program.axpy(1, np.ones(4, np.float32), y, grid=0)
    program.axpy(1, np.zeros(0, np.float32), y[:0])
    program.nothing(1)
    assert y.tolist() == [1] * 4


def test_grids_and_blocks_have_three_axes(program):
    out = np.zeros((4, 6, 10), np.int32)
    program.places(out, grid=(2, 2, 2), block=(5, 3, 2))
    z, y, _ = np.indices(out.shape)
    np.testing.assert_array_equal(out, 100 * (z // 2) + 10 * (y % 3) + 5)


def test_a_pipeline_starts_from_zeroed_temporaries_each_time(program):
    x, out = np.arange(700, dtype=np.float32), np.zeros(700, np.float32)
    for _ in range(2):
        program.mirrored(x, out, 2.0)
        np.testing.assert_array_equal(out, 3 * x[::-1])


def test_buffers_stay_on_the_device_between_launches(program):
    x = np.arange(100, dtype=np.float32)
    with program.device.upload(x) as on_device, program.device.allocate(np.float32, 100) as y:
        program.axpy(1, on_device, y)
        program.axpy(1, x, y)
        np.testing.assert_array_equal(y.read(), 2 * x)
        y.zero()
        assert not y.read().any()
        with pytest.raises(LaunchError, match="must not overlap"):
            program.axpy(1, y, y)
    with pytest.raises(LaunchError, match="released"):
        program.axpy(1, x, y)


def test_a_long_buffer_survives_the_round_trip(executor):
    data = np.arange(9_000_001, dtype=np.int32)
    with executor.device.upload(data) as buffer:
        assert np.array_equal(buffer.read(), data)


def test_timing_runs_on_the_device_and_leaves_arrays_alone(program):
    x, y = np.ones(5000, np.float32), np.zeros(5000, np.float32)
    seconds = program.axpy.time(1, x, y, repeats=3)
    assert len(seconds) == 3
    assert all(0 < each < 5 for each in seconds)
    assert not y.any()
    with program.device.upload(y) as counted:
        program.axpy.time(1, x, counted, repeats=3)
        assert set(counted.read()) == {4}


def test_a_device_refuses_a_warp_size_that_it_lacks():
    program = executor_named("vulkan").load("let%kernel k (a : int32 vector) = a.(0) <- lane_id [@@warp 2]")
    with pytest.raises(UnsupportedError, match="needs warps of 2 lanes, but the vulkan device"):
        program.k(np.zeros(1, np.int32))


def test_every_kind_is_listed_and_a_missing_one_says_how_to_install_it():
    assert [each.name for each in list_devices() if ":" not in each.name] == [
        "interp",
        "cuda",
        "opencl",
        "vulkan",
        "webgpu",
        "cpu",
    ]
    assert [each.name for each in list_compilers()] == ["cuda", "opencl", "vulkan", "metal", "cpu", "hip", "wgsl"]
    assert all(each.is_present or each.install for each in list_devices() + list_compilers())


def test_a_wrong_device_name_is_refused():
    with pytest.raises(LaunchError, match="the choices are interp, cuda, opencl, vulkan"):
        open_device("metal")
    with pytest.raises(ToolchainError, match="this machine has 1"):
        open_device("interp:1")


@pytest.mark.parametrize(
    ("module", "device", "extra"),
    [
        ("numpy", "interp", "run"),
        ("cuda", "cuda", "cuda"),
        ("pyopencl", "opencl", "opencl"),
        ("vulkan", "vulkan", "vulkan"),
        ("wgpu", "webgpu", "webgpu"),
    ],
)
def test_a_missing_library_names_its_extra(module, device, extra):
    script = f"import sys, sarekc; sys.modules[{module!r}] = None; sarekc.load_source('', {device!r})"
    last_line = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False).stderr
    assert last_line.endswith(f"install it with: pip install 'sarekc[{extra}]'\n")


TILES = """
let%kernel product (a : HALF vector) (b : HALF vector) (c : float32 vector) =
  let sum = Mma.mad (Mma.load_a a 0 16) (Mma.load_b_transposed b 0 16) (Mma.load_acc c 0 16) in
  Mma.store c 0 16 (Mma.map (fun x -> x +. 1.0) sum)
[@@block 32] [@@grid 1]
"""


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_matrix_units_are_enabled_where_the_device_has_them(executor, half):
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, 16, 16)).astype(np.float32)
    expected = a @ b.T + c + 1
    a, b = (each.astype(np.float16) if half == "float16" else encode_floats(each) for each in (a, b))
    needs = {Feature.MATRIX_UNITS} | ({Feature.BFLOAT16_MATRIX_UNITS} if half == "bfloat16" else set())
    if executor.target is None or needs <= executor.device.features:
        executor.load(TILES.replace("HALF", half)).product(a, b, c)
        np.testing.assert_array_equal(c, expected)
    else:
        with pytest.raises((CompileError, UnsupportedError), match=r"matrix|Mma"):
            executor.load(TILES.replace("HALF", half)).product(a, b, c)


def test_cuda_gives_more_shared_memory_than_its_static_limit():
    source = """
    let%kernel spread (out : int32 vector) =
      let%shared (s : int32) = 20480 in
      s.(80 * thread_idx_x + 79) <- thread_idx_x;
      barrier ();
      out.(thread_idx_x) <- s.(80 * (255 - thread_idx_x) + 79)
    """
    out = np.zeros(256, np.int32)
    executor_named("cuda" if "cuda" in executor_names() else "cuda_cpu").load(source).spread(out)
    assert out.tolist() == list(range(255, -1, -1))
