"""What cutting a block into phases could get wrong, on gcc's optimised code and under clang's sanitiser."""

import numpy as np
import pytest

from tests.random_programs import blocks
from tests.random_programs.running import BATCH
from tests.stdlib.test_device_sort import MATCH, check_match
from tests.support.executors import executor_named


@pytest.fixture(params=["cpu", "cpu_ubsan"])
def cpu(request):
    return executor_named(request.param)


@pytest.mark.parametrize(("name", "first"), [("cpu", 0), ("cpu", 3 * BATCH), ("cpu_ubsan", BATCH)])
def test_random_kernels_agree_with_the_interpreter(name, first):
    executor = executor_named(name)
    assert executor.device is not None
    programs = [blocks.numbered_program(0, number) for number in range(first, first + BATCH)]
    failure = blocks.first_failure(programs, [executor], first)
    command = f"python -m tests.random_programs --kind blocks --seed 0 --first {first} --count {BATCH}"
    assert failure is None, f"{failure}\nShrink it with `{command}`."


def test_variables_change_in_the_whole_rounds_of_a_strided_loop(cpu):
    text = """
        let rec halvings x steps = if x = 0 then steps else halvings (x / 2) (steps + 1)
        let%kernel k (out : int32 vector) (n : int32) =
          let sum = mut 0 in
          Grid.iter n (fun i -> sum := sum + halvings i 0);
          out.(global_idx_x) <- sum
        [@@block 32] [@@grid 2]"""
    cpu.load(text).k(out := np.zeros(64, np.int32), 300)
    assert out.tolist() == [sum(i.bit_length() for i in range(first, 300, 64)) for first in range(64)]


@pytest.mark.parametrize("width", [4, 32, 64])
def test_each_lane_has_matches_of_its_own(cpu, width):
    check_match(cpu.load(MATCH, warp_size=width), width)


def test_a_guard_far_from_the_block_does_not_overflow(cpu):
    text = """
        let%kernel k (out : int32 vector) (low : int32) (high : int32) =
          let i = global_idx_x in
          if i >= low && i <= high then out.(i) <- 1
        [@@block 16] [@@grid 3] [@@bounds none]"""
    k, ends = cpu.load(text).k, (-(2**31), -1, 0, 17, 47, 2**31 - 1)
    for low in ends:
        for high in ends:
            k(out := np.zeros(48, np.int32), low, high)
            assert out.tolist() == [low <= i <= high for i in range(48)]


def test_every_thread_of_every_block_takes_a_lock(cpu):
    text = """
        let%kernel k (lock : int32 vector) (total : int32 vector) =
          while Atomic.compare_exchange lock 0 0 1 <> 0 do () done;
          memory_fence_device ();
          for _ = 1 to 20 do total.(0) <- total.(0) + global_idx_x done;
          memory_fence_device ();
          Atomic.store lock 0 0
        [@@block 64] [@@grid 200]"""
    cpu.load(text).k(np.zeros(1, np.int32), total := np.zeros(1, np.int32))
    assert total[0] == 20 * sum(range(64 * 200))


def test_each_block_waits_for_the_one_before(cpu):
    text = """
        let%kernel k (ready : int32 vector) (sums : int32 vector) =
          let%shared (before : int32) = 1 in
          let b = block_idx_x + (grid_dim_x * block_idx_y) in
          if thread_idx_x = 0 then begin
            while b > 0 && Atomic.load ready (b - 1) = 0 do () done;
            memory_fence_device ();
            before.(0) <- (if b > 0 then sums.(b - 1) else 0)
          end;
          barrier ();
          if thread_idx_x = 31 then begin
            sums.(b) <- before.(0) + b;
            memory_fence_device ();
            Atomic.store ready b 1
          end
        [@@block 32] [@@grid 50, 40]"""
    cpu.load(text).k(np.zeros(2000, np.int32), sums := np.zeros(2000, np.int32))
    assert sums.tolist() == np.cumsum(range(2000)).tolist()


def test_private_arrays_that_cross_a_barrier_may_be_larger_than_a_stack(cpu):
    text = """
        let%kernel k (out : int32 vector) =
          let own = Array.create Int32 4096 and t = thread_idx_x in
          for k = 0 to 4095 do own.(k) <- (k * t) + block_idx_x done;
          barrier ();
          out.(global_idx_x) <- own.((7 * t) land 4095)
        [@@block 1024] [@@grid 3]"""
    cpu.load(text).k(out := np.zeros(3072, np.int32))
    assert out.tolist() == [7 * t % 4096 * t + block for block in range(3) for t in range(1024)]


@pytest.mark.parametrize("width", [1, 2, 64, 1024])
def test_shuffles_at_any_width(cpu, width):
    text = """
        let%kernel k (out : int32 matrix) (n : int32) =
          let t = thread_idx_x + (32 * thread_idx_y) in
          out.{0, t} <- warp_shuffle t n;
          out.{1, t} <- warp_shuffle_down t n;
          out.{2, t} <- warp_shuffle_up t n;
          out.{3, t} <- warp_shuffle_xor t n;
          out.{4, t} <- Warp.reduce ( + ) t
        [@@block 32, 32] [@@grid 1]"""
    k, t = cpu.load(text, warp_size=width).k, np.arange(1024)
    lane = t % width
    for n in (-1, 0, 1, 33, width - 1, width, 2**31 - 1):
        k(out := np.zeros((5, 1024), np.int32), n)
        moved = [
            np.where((n >= 0) & (source >= 0) & (source < width), t - lane + source, t)
            for source in (lane + n, lane - n, lane ^ n)
        ]
        sums = np.repeat(t.reshape(-1, width).sum(1), width)
        assert out.tolist() == np.stack([t - lane + n % width, *moved, sums]).tolist()


def test_a_function_may_ignore_a_parameter_and_compare_a_value_with_itself(cpu):
    text = """
        let first a b = if a <= a then a + 1 else 0
        let%kernel k (v : int32 vector) = v.(0) <- first v.(1) v.(2) + first v.(2) v.(1) [@@block 1] [@@grid 1]"""
    cpu.load(text).k(v := np.int32([0, 5, 7]))
    assert v[0] == 14


def test_a_guard_may_depend_on_what_each_warp_has_worked_out(cpu):
    text = """
        let%kernel voted (out : int32 vector) (data : int32 vector) =
          let t = thread_idx_x in
          let count = popcount (warp_ballot (data.(t) > 0)) in
          let other = warp_shuffle_xor t 1 in
          if t < count + 30 then out.(t) <- other + count
        [@@block 64] [@@grid 1] [@@bounds none]

        let%kernel loaded (out : int32 vector) (data : int32 vector) =
          let t = warp_shuffle_xor thread_idx_x 1 in
          let own = data.(warp_id) in
          let j = (own land 31) + thread_idx_x in
          let other = warp_shuffle_xor (t + own + j) 1 in
          if j < 50 then out.(thread_idx_x) <- other + data.(j)
        [@@block 64] [@@grid 1] [@@bounds none]"""
    program, t = cpu.load(text), np.arange(64)
    data = np.int32([20, 3] + [1] * 38 + [0] * 24)
    program.voted(out := np.zeros(64, np.int32), data)
    count, own = np.repeat([32, 8], 32), np.repeat(data[:2], 32)
    assert out.tolist() == np.where(t < count + 30, (t ^ 1) + count, 0).tolist()
    program.loaded(out := np.zeros(64, np.int32), data)
    assert out.tolist() == np.where(own + t < 50, t + 2 * own + (t ^ 1) + data[(own + t) % 64], 0).tolist()


def test_the_interior_of_no_threads_does_not_overflow(cpu):
    text = """
        let%kernel k (out : int32 vector) (data : int32 vector) (low : int32) (high : int32) (n : int32) =
          let t = thread_idx_x and i = global_idx_x in
          if t >= low && t < high then out.(i) <- data.(max (i - 3) 0) + data.(min (i - 2) n + 2)
        [@@block 16] [@@grid 2] [@@bounds none]"""
    k, data = cpu.load(text).k, np.arange(32, dtype=np.int32)
    for low in (-(2**31), 2, 2**31 - 1):
        for high in (-(2**31), 9, 2**31 - 1):
            k(out := np.zeros(32, np.int32), data, low, high, 20)
            assert out.tolist() == [(low <= i % 16 < high) * (max(i - 3, 0) + min(i, 22)) for i in range(32)]


def test_guards_may_nest_deeply_around_a_loop_that_stays_inside(cpu):
    """If each level were planned twice, this would take days."""
    guards = "".join(f"if t < n + {level} then let u{level} = data.({level}) in " for level in range(30))
    text = f"""
        let%kernel k (out : int32 vector) (data : int32 vector) (n : int32) =
          let t = thread_idx_x in
          {guards} for _ = 0 to t do out.(t) <- out.(t) + {" + ".join(f"u{level}" for level in range(30))} done
        [@@block 32] [@@grid 1] [@@bounds none]"""
    cpu.load(text).k(out := np.zeros(32, np.int32), np.arange(30, dtype=np.int32), 20)
    assert out.tolist() == [(t < 20) * (t + 1) * sum(range(30)) for t in range(32)]


def test_a_shared_array_may_be_shorter_than_the_block(cpu):
    text = """
        let%kernel k (v : int32 vector) =
          let%shared (cells : int32) = 4 in
          let t = thread_idx_x in
          if t < 4 then cells.(t) <- 10 * t;
          barrier ();
          if v.(t) > 0 then v.(t) <- cells.(t)
        [@@block 8] [@@grid 1]"""
    cpu.load(text).k(v := np.int32([0, 1, 0, 1, 0, 0, 0, 0]))
    assert v.tolist() == [0, 10, 0, 30, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_strict_products_are_rounded_in_alternating_sums_and_differences(cpu, dtype):
    text = f"""
        let%kernel k (a : {dtype} vector) (b : {dtype} vector) (c : {dtype} vector) =
          let i = 2 * global_idx_x in
          c.(i) <- (a.(i) *. b.(i)) -. (a.(i + 1) *. b.(i + 1));
          c.(i + 1) <- (a.(i) *. b.(i + 1)) +. (a.(i + 1) *. b.(i))
        [@@fp strict] [@@block 64] [@@grid 1]"""
    a, b, c = np.random.default_rng(0).random((3, 128), dtype)
    cpu.load(text).k(a, b, c)
    assert c[::2].tolist() == (a[::2] * b[::2] - a[1::2] * b[1::2]).tolist()
    assert c[1::2].tolist() == (a[::2] * b[1::2] + a[1::2] * b[::2]).tolist()


def test_neighbouring_float64s_are_rounded_to_float32_and_back(cpu):
    text = """
        let%kernel k (x : float64 vector) (rest : float64 vector) =
          let i = 2 * global_idx_x in
          rest.(i) <- x.(i) -. Float64.cast (Float32.cast x.(i));
          rest.(i + 1) <- x.(i + 1) -. Float64.cast (Float32.cast x.(i + 1))
        [@@block 1] [@@grid 8]"""
    x, rest = np.random.default_rng(0).random((2, 16))
    cpu.load(text).k(x, rest)
    assert rest.tolist() == (x - x.astype(np.float32)).tolist()
