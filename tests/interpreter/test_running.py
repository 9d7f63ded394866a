"""What kernels compute, however their threads are scheduled."""

import tracemalloc

import numpy as np
import pytest

from sarekc.interpreter.dtypes import decode_floats, dtype_of, encode_floats, payload_view
from sarekc.interpreter.settings import Settings
from sarekc.registry.registry import Registry
from tests.interpreter.launching import fault, ints, kernel_of, on_vector, run


def test_positions_in_three_dimensions():
    text = """let%kernel k (v : int32 vector) =
      let i = global_idx_x + global_size_x * (global_idx_y + global_size_y * global_idx_z) in
      v.(i) <- 1000 * (block_idx_x + 2 * block_idx_y + 6 * block_idx_z) + 100 * warp_id + lane_id"""
    v = ints(8 * 6 * 4)
    run(text, v, grid=(2, 3, 2), block=(4, 2, 2), warp_size=8)
    z, y, x = np.indices((4, 6, 8))
    thread = x % 4 + 4 * (y % 2) + 8 * (z % 2)
    assert (v == (1000 * (x // 4 + 2 * (y // 2) + 6 * (z // 2)) + 100 * (thread // 8) + thread % 8).ravel()).all()


def test_threads_leave_loops_at_different_times():
    text = """let rec collatz n steps =
        if n = 1 then steps else collatz (if n mod 2 = 0 then n / 2 else 3 * n + 1) (steps + 1)
      let%kernel k (v : int32 vector) =
        let total = mut 0 in
        for j = global_idx_x mod 5 downto 1 do total := total + collatz (global_idx_x + j) 0 done;
        v.(global_idx_x) <- total"""

    def collatz(n):
        return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)

    v = ints(150)
    run(text, v, grid=3)
    assert v.tolist() == [sum(collatz(i + j) for j in range(1, i % 5 + 1)) for i in range(150)]


def test_records_variants_and_tables():
    text = """type p = { on : bool; weight : bfloat16; pair : int8 * float64 }
      type shape = Empty | Point of p | Size of int32
      let sizes = [| Size 10; Empty; Size 30 |]
      let%kernel k (shapes : shape vector) (out : p vector) (seed : p) =
        let t = thread_idx_x in
        let mine = mut seed in
        if t = 4 then mine.weight <- Bfloat16.of_float32 1.5;
        shapes.(t) <- if t < 3 then sizes.(t) else Point mine;
        out.(t) <- match shapes.(t) with Point p -> p | Size n -> { seed with on = n > 20 } | Empty -> seed"""
    kernel = kernel_of(text)
    shape, point = kernel.parameters[0].element, kernel.parameters[1].element
    assert [dtype_of(point).fields[name][1] for name in ("on", "weight", "pair")] == [0, 4, 8]
    assert (dtype_of(point).itemsize, dtype_of(shape).itemsize) == (24, 32)
    shapes, out = np.zeros(5, dtype_of(shape)), np.zeros(5, dtype_of(point))
    run(kernel, shapes, out, np.array((5, 0x4000, (-3, 0.1)), dtype_of(point))[()], block=5)
    assert shapes["tag"].tolist() == [2, 0, 2, 1, 1]
    assert payload_view(shapes, shape, 2)[[0, 2]].tolist() == [10, 30]
    assert out["on"].tolist() == [0, 1, 1, 1, 1]
    assert decode_floats(out["weight"]).tolist() == [2, 2, 2, 2, 1.5]
    assert out["pair"].tolist() == [(-3, 0.1)] * 5


SHUFFLES = """let%kernel k (operand : int32) (v : int32 vector) (votes : int32 vector) =
  let t = thread_idx_x in
  v.(4 * t) <- warp_shuffle t operand;
  v.(4 * t + 1) <- warp_shuffle_down t operand;
  v.(4 * t + 2) <- warp_shuffle_up t operand;
  v.(4 * t + 3) <- warp_shuffle_xor t operand;
  votes.(t) <- (if warp_vote_any (t = 0) then 1 else 0) + if warp_vote_all (t > 0) then 2 else 0"""


@pytest.mark.parametrize("width", [1, 2, 8, 32, 64, 1024])
def test_shuffles_and_votes(width):
    kernel = kernel_of(SHUFFLES)
    for d in (0, 1, width - 1, width, width + 1, -1, 2 * width + 1, 2**31 - 1, -(2**31)):
        v, votes, expected = ints(8 * width), ints(2 * width), []
        run(kernel, np.int32(d), v, votes, block=2 * width, warp_size=width)
        for base in (0, width):
            for i in range(width):
                sources = [lane if d >= 0 and 0 <= lane < width else i for lane in (i + d, i - d, i ^ d)]
                expected += [base + lane for lane in (d % width, *sources)]
        assert v.tolist() == expected
        assert votes.tolist() == [1] * width + [2] * width


def test_a_kernel_may_fix_its_warp_size():
    v = np.zeros(128, np.uint64)
    text = "let%kernel k (v : uint64 vector) = v.(thread_idx_x) <- warp_ballot (thread_idx_x mod 63 = 0) [@@warp 64]"
    run(text, v, block=128, warp_size=4)
    assert v.tolist() == [1 + 2**63] * 64 + [2**62] * 64


TILES = """let%kernel k (a : {0} vector) (b : {0} vector) (c : float32 vector) (offset : int32) (stride : int32) =
  let sums = Array.make 2 (Mma.zero ()) in
  for step = 0 to 1 do
    let x = Mma.load_a a (offset + warp_id * 512 + 16 * step) stride in
    sums.(warp_id) <- Mma.mad x (Mma.load_b_transposed b (16 * step) 32) sums.(warp_id)
  done;
  Mma.store c (warp_id * 256) 16 (Mma.map (fun x -> if x < 0.0 then 0.0 else x + 1.0) sums.(warp_id))"""


@pytest.mark.parametrize(("element", "width"), [("float16", 32), ("bfloat16", 8), ("float16", 512)])
def test_tiles(element, width):
    rng = np.random.default_rng(2)
    a, b = (rng.integers(-4, 5, (rows, 32)).astype(np.float32) for rows in (32, 16))
    encode = encode_floats if element == "bfloat16" else np.float16
    kernel, launch = kernel_of(TILES.format(element)), {"block": 2 * width, "warp_size": width}
    vectors = [encode(a.ravel()), encode(b.ravel()), np.zeros(512, np.float32)]
    run(kernel, *vectors, np.int32(0), np.int32(32), **launch)
    assert (vectors[2] == np.where(a @ b.T < 0, 0, a @ b.T + 1).ravel()).all()
    for offset, stride, message in (
        (8, 32, "offset must be a multiple of 16"),
        (0, 20, "stride must be a multiple of 8"),
    ):
        assert message in fault(kernel, *vectors, np.int32(offset), np.int32(stride), **launch).message


def test_intrinsics_run_their_defaults():
    text = """let%sarek_intrinsic (twice : int32 -> int32) = { cuda = "f"; default = (fun x -> 2 * x) } [@@pure]
      let%sarek_intrinsic (lane : unit -> int32) = { cuda = "g"; default = (fun () -> lane_id) }
    """
    v = ints(4)
    run(
        text + on_vector('v.(t) <- twice t + lane () + [%native { cuda = "h()"; default = 100 }]'),
        v,
        block=4,
        warp_size=2,
    )
    assert v.tolist() == [100, 103, 104, 107]


def test_printf_goes_in_thread_order():
    printed = []
    body = 'if t > 0 then Printf.printf "%d: %.1f%%\\n" t (float t /. 2.0)'
    run(on_vector(body), ints(1), block=3, on_print=printed.append)
    assert "".join(printed) == "1: 0.5%\n2: 1.0%\n"


CHAIN = """let%kernel k (v : int32 vector) (flags : int32 vector) (ticket : int32 vector) =
  let%shared (s : int32) = 1 in
  if thread_idx_x = 0 then s.(0) <- {};
  barrier ();
  let turn = s.(0) in
  for round = 1 to 2 do
    if turn > 0 && thread_idx_x {} then while Atomic.load flags (turn - 1) < round do () done;
    memory_fence_device ();
    barrier ();
    let cell = (2 * turn + assume_uniform round - 1) * block_dim_x + thread_idx_x in
    v.(cell) <- warp_shuffle_xor (if turn = 0 then round else v.(cell - 2 * block_dim_x) + 1) 1;
    barrier ();
    if thread_idx_x = 0 then (memory_fence_device (); Atomic.store flags turn round)
  done"""


@pytest.mark.parametrize("turn", ["block_idx_x", "Atomic.add ticket 0 1"])
@pytest.mark.parametrize("spinners", ["= 3", ">= 0"])
def test_blocks_wait_for_earlier_ones(turn, spinners):
    v = ints(20 * 2 * 8)
    run(CHAIN.format(turn, spinners), v, ints(20), ints(1), grid=20, block=8, warp_size=4)
    assert (v.reshape(20, 2, 8) == np.arange(20)[:, None, None] + np.array([[1], [2]])).all()


def test_later_blocks_can_run_first():
    body = "if t = 0 then (v.(2 + b) <- Atomic.add v 0 1; for _ = 1 to 3 do v.(6 + b) <- Atomic.add v 1 1 done)"
    run(on_vector(body + "; barrier ()"), v := ints(10), grid=4, block=8, later_blocks_first=True)
    assert v[2:].tolist() == [0, 1, 2, 3, 11, 8, 5, 2]


@pytest.mark.parametrize("turn", ["block_idx_x", "Atomic.add ticket 0 1"])
def test_waiting_for_an_earlier_block_never_ends_if_later_ones_run_first(turn):
    launch = {"grid": 3, "block": 8, "warp_size": 4, "max_steps": 20_000, "later_blocks_first": True}
    assert fault(CHAIN.format(turn, "= 3"), ints(48), ints(3), ints(1), **launch).code == "step-limit"


def test_a_warp_waits_for_another_of_its_block():
    body = """if warp_id = 1 then while Atomic.load v 0 = 0 do ignore (Atomic.add v 1 1) done;
      if t = 0 then Atomic.store v 0 5;
      barrier ();
      v.(2 + t) <- warp_shuffle v.(0) 0"""
    v = ints(10)
    run(on_vector(body), v, block=8, warp_size=4)
    assert v[2:].tolist() == [5] * 8


def test_a_long_loop_keeps_each_blocks_variables():
    text = """let sum n first = let total = mut first in for i = 1 to n do total := total + i done; total
      let%kernel k (v : int32 vector) =
        let total = mut global_idx_x in
        for round = 1 to 2 do
          for i = 1 to 6000 + block_idx_x do total := total + round done;
          barrier ()
        done;
        v.(global_idx_x) <- sum 25000 total"""
    v = ints(3072)
    run(text, v, grid=3, block=1024)
    assert v.tolist() == [i + 3 * (6000 + i // 1024) + 25000 * 25001 // 2 for i in range(3072)]


def test_a_long_sum_needs_no_deep_stack():
    v = ints(2)
    run(on_vector("v.(t) <- " + " + ".join(["t"] * 3000)), v, block=2)
    assert v.tolist() == [0, 3000]


def test_a_big_grid_reports_progress_in_bounded_memory():
    kernel = kernel_of(on_vector("let%shared (s : int32) = 256 in s.(t) <- 1; ignore (Atomic.add v 0 s.(t))"))
    v, reports = ints(1), []
    tracemalloc.start()
    try:
        run(kernel, v, grid=8192, block=256, on_progress=lambda *report: reports.append(report))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert v[0] == 2**21
    assert peak < 12 * 2**20
    assert len(reports) > 10
    assert reports == sorted(reports)
    assert reports[-1] == (8192, 8192)


def test_an_empty_grid_runs_nothing():
    v = ints(1)
    run(on_vector("v.(0) <- 1"), v, grid=0)
    assert v[0] == 0


def test_a_warp_size_is_a_power_of_two():
    with pytest.raises(ValueError, match="power of two"):
        Settings(warp_size=24)


def test_the_profile_counts_by_line():
    text = """let%kernel k (v : float32 vector) (out : float32 vector) =
      let%shared (s : float32) = 2048 in
      let t = thread_idx_x in
      let near = v.(t + 1) in
      let far = v.(t * 32) in
      s.(t * 32) <- near;
      if t < 40 then
        out.(t) <- far *. far;
      barrier ();
      out.(t) <- s.(0)"""
    profile = run(text, np.zeros(2048, np.float32), np.zeros(64, np.float32), profile=True)
    counts = {
        p.span.line: (p.loads, p.stores, p.arithmetic, p.divergent_branches, p.uncoalesced, p.bank_conflicts)
        for p in profile.lines
    }
    assert counts == {
        4: (64, 0, 64, 0, 0, 0),
        5: (64, 0, 64, 0, 2, 0),
        6: (0, 64, 64, 0, 0, 62),
        7: (0, 0, 64, 1, 0, 0),
        8: (0, 40, 40, 0, 0, 0),
        10: (64, 64, 0, 0, 0, 0),
    }
    # There are two warps, and 40 threads reach into both.
    occasions = {p.span.line: (p.branches, p.vector_accesses, p.shared_accesses) for p in profile.lines}
    assert occasions == {4: (0, 2, 0), 5: (0, 2, 0), 6: (0, 0, 2), 7: (2, 0, 0), 8: (0, 2, 0), 10: (0, 2, 2)}


def test_the_profile_counts_a_library_function_where_it_is_called():
    text = """let draw bits =
      Random.uniform bits
    let%kernel k (bits : uint32 vector) (out : float32 vector) =
      out.(thread_idx_x) <- draw bits.(thread_idx_x);
      out.(thread_idx_x) <- Random.uniform bits.(thread_idx_x)"""
    profile = run(text, np.zeros(64, np.uint32), np.zeros(64, np.float32), profile=True)
    # `Random.uniform` is a shift, a conversion and a product.
    assert [(p.span.line, p.arithmetic) for p in profile.lines] == [(2, 3 * 64), (4, 0), (5, 3 * 64)]


def test_a_python_function_stands_for_an_intrinsic():
    registry, calls = Registry(), []
    registry.add_intrinsic("spread", "int32 -> int32", host=lambda x: x << 31, pure=True)
    registry.add_intrinsic("log_thread", "int32 -> float32 -> unit", host=lambda *arguments: calls.append(arguments))
    v = ints(3)
    run(kernel_of(on_vector("v.(t) <- spread t; log_thread t 0.5"), registry=registry), v, block=3)
    assert v.tolist() == [0, -(2**31), 0]
    assert calls == [(0, 0.5), (1, 0.5), (2, 0.5)]


def test_an_opaque_value_is_its_bytes():
    text = """type half2 [@@sarek.device { size = 4; cuda = "__half2" }]
      let%kernel k (a : half2 vector) (b : half2 vector) =
        let t = thread_idx_x in
        b.(t) <- if t = 0 then a.(1) else a.(0)"""
    a, b = np.frombuffer(b"abcdefgh", "V4"), np.zeros(2, "V4")
    run(text, a, b, block=2)
    assert b.tobytes() == b"efghabcd"
