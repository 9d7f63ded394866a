"""torch and CuPy arrays on CUDA. These need an NVIDIA GPU, so they run only where SAREKC_TEST_DEVICES names `cuda`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sarekc
from sarekc import LaunchError
from tests.support.executors import executor_named, executor_names

pytestmark = pytest.mark.skipif("cuda" not in executor_names(), reason="needs a GPU: set SAREKC_TEST_DEVICES=cuda")

SOURCE = """
let%kernel add (a : float32 vector) (b : float32 vector) (out : float32 vector) =
  out.(global_idx_x) <- a.(global_idx_x) +. b.(global_idx_x)

let%kernel wide (a : float32 vector) (out : float32 vector) = Array.blit_aligned a 0 out 0 4 [@@block 1] [@@grid 1]

let%kernel widen (a : bfloat16 vector) (out : float32 vector) =
  out.(global_idx_x) <- Float32.of_bfloat16 a.(global_idx_x)

let%kernel scale (v : 'a vector) (out : 'a vector) (a : float32) =
  out.(global_idx_x) <- cast (a *. Float32.cast v.(global_idx_x))
[@@types float32, bfloat16] [@@requires Vector.length v = Vector.length out]

let%kernel rows (a : 'a matrix) (b : 'a matrix) = b.{global_idx_y, global_idx_x} <- a.{global_idx_y, global_idx_x}
[@@types float32, uint8] [@@cover Matrix.cols b, Matrix.rows b]

let%pipeline last_row (a : uint8 matrix) (b : uint8 matrix) = rows (Tensor.narrow a 0 (Matrix.rows a - 1) 1) b

let%pipeline four_times (a : float32 vector) (out : float32 vector) =
  let t = Vector.create Float32 (Vector.length a) in
  add a a t;
  add t t out
"""
BUSY_CYCLES = 500_000_000


@pytest.fixture(scope="module")
def program():
    return executor_named("cuda").load(SOURCE, fuse=False, optimise=True)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def operators(program):
    pytest.importorskip("torch")
    return [sarekc.custom_op(f"gpu_tests::{name}", program[name]) for name in ("scale", "four_times")]


def test_autograd_notices_a_write_to_a_tensor_that_it_saved(program, torch):
    weight = torch.ones(8, device="cuda", requires_grad=True)
    a, out = (torch.ones(8, device="cuda") for _ in range(2))
    from_read, from_written = (weight * a).sum(), (weight * out).sum()
    program.add(a, a, out)
    from_read.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        from_written.backward()
    with torch.inference_mode():
        without_version = torch.empty_like(a)
        program.add(a, a, without_version)
    assert without_version.tolist() == [2] * 8


def test_torch_work_is_queued_on_the_current_stream(program, torch):
    a, twice, four_times = (torch.zeros(1000, device="cuda") for _ in range(3))
    program.four_times(a, four_times)
    a.fill_(1)
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        a.fill_(3)
        program.add(a, a, twice)
        program.four_times(a, four_times)
        assert not stream.query()
    stream.synchronize()
    assert twice.tolist() == [6] * 1000
    assert four_times.tolist() == [12] * 1000


def test_torch_and_numpy_arrays_mix(program, torch):
    out = np.zeros(5, np.float32)
    with torch.cuda.stream(torch.cuda.Stream()):
        program.widen(torch.arange(5, dtype=torch.bfloat16, device="cuda"), out)
    assert out.tolist() == [0, 1, 2, 3, 4]


def test_wrong_tensors_are_refused(program, torch):
    a, out = torch.zeros(16, device="cuda"), torch.zeros(16, device="cuda")
    wrong = {"float64": a.double(), "contiguous": a[::2], "aligned to 16": a[1:], "overlap": out[4:]}
    for message, tensor in wrong.items():
        with pytest.raises(LaunchError, match=message):
            program.wide(tensor, out)


def test_cupy_arrays_are_used_in_place(program):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        a, out = cupy.arange(1000, dtype=cupy.float32), cupy.zeros(1000, cupy.float32)
        program.four_times(a, out)
        np.testing.assert_array_equal(out.get(), 4 * np.arange(1000))
    with pytest.raises(LaunchError, match="contiguous"):
        program.wide(a[::2], out)


def test_cpu_and_cuda_tensors_mix(program, torch):
    a, out = torch.arange(5.0), torch.zeros(5)
    program.add(a, a.cuda(), out)
    assert out.tolist() == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_misaligned_tensor_views_take_the_portable_entry(program, torch, dtype):
    whole = torch.arange(128, dtype=getattr(torch, dtype), device="cuda")
    for read, written in [(0, 0), (1, 0), (0, 3), (8, 16), (5, 5), (0, 0)]:
        padded = torch.full_like(whole, -1)
        v, out = whole[read : read + 64], padded[written : written + 64]
        (entry,) = program.scale.entries(v, out, 2.0)
        assert (entry == f"scale_{dtype}") == bool(read % 8 or written % 8)
        program.scale(v, out, 2.0)
        assert padded.tolist() == [-1] * written + list(range(2 * read, 2 * read + 128, 2)) + [-1] * (64 - written)


def test_misaligned_cupy_views_take_the_portable_entry(program):
    cupy = pytest.importorskip("cupy")
    whole, out = cupy.arange(128, dtype=cupy.float32), cupy.zeros(64, cupy.float32)
    for start in (0, 1, 4):
        assert (program.scale.entries(whole[start : start + 64], out, 2.0) == ["scale_float32"]) == (start == 1)
        program.scale(whole[start : start + 64], out, 2.0)
        np.testing.assert_array_equal(out.get(), 2 * np.arange(start, start + 64))


def test_threads_launch_on_their_own_streams(program, torch):
    ones = torch.ones(256, device="cuda")
    results = torch.zeros(4, 200, 256, device="cuda")
    torch.cuda.synchronize()

    def work(thread):
        # The first call is made before torch has given this thread a context.
        program.scale(ones, results[thread, 0], 1000.0 * thread)
        with torch.cuda.stream(torch.cuda.Stream()):
            for call in range(1, 200):
                program.scale(ones, results[thread, call], 1000.0 * thread + call)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    torch.cuda.synchronize()
    expected = 1000.0 * torch.arange(4).view(4, 1, 1) + torch.arange(200).view(1, 200, 1)
    assert torch.equal(results.cpu(), expected.expand(4, 200, 256))


def test_operators_pass_opcheck(operators, torch):
    scale, four_times = operators
    a = torch.randn(100, device="cuda")
    torch.library.opcheck(scale, (a.bfloat16(), torch.zeros_like(a).bfloat16(), 2.0))
    torch.library.opcheck(four_times, (a, torch.zeros_like(a)))


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_operators_run_under_torch_compile(operators, torch, mode):
    scale, four_times = operators

    def model(x):
        scaled, out = torch.empty_like(x), torch.empty_like(x)
        scale(x + 1, scaled, 0.5)
        four_times(scaled, out)
        return out - 2

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, mode=mode)
    for length in (1024, 1024, 1024, 1024, 77, 77, 77):
        x = torch.arange(length, dtype=torch.float32, device="cuda") + torch.randint(100, ()).item()
        assert torch.equal(compiled(x), 2 * x)


@pytest.mark.parametrize("through_operators", [False, True])
def test_a_graph_replays_what_it_captured_after_one_warm_up(torch, through_operators):
    fresh = executor_named("cuda").load(SOURCE, fuse=False, optimise=True)
    scale, four_times = (
        sarekc.custom_op(f"gpu_tests::captured_{name}", fresh[name]) if through_operators else fresh[name]
        for name in ("scale", "four_times")
    )
    x, scaled, out = (torch.zeros(1000, device="cuda") for _ in range(3))
    # The warm-up takes the portable entries, and the capture takes fast ones.
    scale(x[1:], scaled[1:], 1.0)
    four_times(scaled[1:], out[1:])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        scale(x, scaled, 0.5)
        four_times(scaled, out)
    for value in (1, 5):
        x.fill_(value)
        scale(torch.ones_like(x), scaled, 7.0)
        graph.replay()
        assert out.tolist() == [2 * value] * 1000


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_slices_are_used_where_they_lie(program, library):
    module = pytest.importorskip(library)
    on_gpu = module.asarray if library == "cupy" else lambda array: module.from_numpy(array).cuda()
    for part in (np.s_[:, :], np.s_[1::2, 3:500], np.s_[:, 256:], np.s_[:0, :]):
        a, b = np.arange(9 * 1024, dtype=np.float32).reshape(9, -1), np.zeros((9, 1024), np.float32)
        program.rows(on_gpu(a)[part], (result := on_gpu(b))[part])
        b[part] = a[part]
        assert result.tolist() == b.tolist()


def test_a_tensor_may_have_more_elements_than_an_int32_counts(program, torch):
    a = torch.zeros(5, 2**30, dtype=torch.uint8, device="cuda")[:, :100]
    a.copy_(torch.arange(500).reshape(5, 100) % 251)
    program.rows(a, whole := torch.empty(5, 100, dtype=torch.uint8, device="cuda"))
    program.last_row(a, last := torch.empty_like(whole[:1]))
    assert torch.equal(whole, a)
    assert torch.equal(last, a[4:])


def test_a_graph_captures_a_product_of_tiles_on_new_tensors(torch):
    """On a GPU that has tensor maps, the capture encodes them."""
    source = """let%kernel matmul (a : float16 matrix) (b : float16 matrix) (c : float32 matrix) =
      let top = 128 * block_idx_y and left = 128 * block_idx_x in
      let sum = mut (Tile.make 128 128 0.0) in
      for k = 0 to ceil_div (Matrix.cols a) 64 - 1 do
        sum := Tile.mad (Tile.load a top (64 * k) 128 64) (Tile.load b (64 * k) left 64 128) sum
      done;
      Tile.store c top left sum
    [@@grid ceil_div (Matrix.cols c) 128, ceil_div (Matrix.rows c) 128]"""
    matmul = sarekc.custom_op("gpu_tests::matmul", executor_named("cuda").load(source, optimise=True).matmul)
    a, b = (torch.zeros(256, 256, dtype=torch.float16, device="cuda") for _ in range(2))
    c = torch.zeros(256, 256, device="cuda")
    matmul(a[:, 1:], b[1:], c)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        matmul(a, b, c)
    for _ in range(2):
        a.random_(8), b.random_(8)
        graph.replay()
        assert torch.equal(c.double(), a.double() @ b.double())


LOOPS = """
let%kernel mix (a : int32 vector) (b : int32 vector) (k : int32) =
  b.(global_idx_x) <- (31 * b.(global_idx_x)) + a.(global_idx_x) + k

let%pipeline rounds (v : int32 vector) (n : int32) (k : int32) =
  let kept = Vector.create Int32 (Vector.length v) in
  for _ = 1 to n do
    let fresh = Vector.create Int32 (Vector.length v) in
    mix v fresh k;
    mix fresh kept 1;
    mix kept v 2
  done

let%pipeline in_place (a : int32 vector) (b : int32 vector) (n : int32) (k : int32) = for _ = 1 to n do mix a b k done
"""


def after_rounds(v, n, k):
    kept = 0
    for _ in range(n):
        kept = (31 * kept + v + k + 1) % 2**32
        v = (31 * v + kept + 2) % 2**32
    return v - (v >> 31 << 32)


@pytest.fixture
def looping():
    return executor_named("cuda").load(LOOPS, fuse=False, optimise=True)


def test_loops_that_are_graphs_keep_their_order_on_the_current_stream(looping, torch):
    """The GPU is still busy with the first graph when that is destroyed, to make room for later ones."""
    calls = [(n, k) for k in range(20) for n in (1001, 9, 9, 9)]
    results = torch.zeros(len(calls), 1000, dtype=torch.int32, device="cuda")
    looping.rounds(results[0], 1, 0)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        v = torch.empty_like(results[0])
        for place, (n, k) in enumerate(calls):
            v.fill_(place)
            looping.rounds(v, n, k)
            results[place] = v
    stream.synchronize()
    assert results.tolist() == [[after_rounds(place, n, k)] * 1000 for place, (n, k) in enumerate(calls)]


def test_loops_that_are_graphs_run_on_cupy_arrays(looping):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        for k in (1, 2, 2):
            looping.rounds(v := cupy.full(77, 5, cupy.int32), 500, k)
            assert v.tolist() == [after_rounds(5, 500, k)] * 77


@pytest.mark.parametrize("warm_up_rounds", [0, 300])
def test_a_caller_s_graph_captures_a_long_loop(looping, torch, warm_up_rounds):
    v = torch.zeros(1000, dtype=torch.int32, device="cuda")
    looping.rounds(v, warm_up_rounds, 3)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        looping.rounds(v, 300, 3)
    for value in (1, 5):
        v.fill_(value)
        graph.replay()
        assert v.tolist() == [after_rounds(value, 300, 3)] * 1000


def test_building_a_graph_does_not_spoil_a_capture_on_another_stream(looping, torch):
    zeros, v, other = (torch.zeros(1000, dtype=torch.int32, device="cuda") for _ in range(3))
    looping.in_place(zeros, other, 1, 0)
    side, expected = torch.cuda.Stream(), 0
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        other += 1
        with torch.cuda.stream(side):
            for k in range(40):
                looping.in_place(zeros, v, 200, k)
    graph.replay()
    torch.cuda.synchronize()
    for k in np.arange(40).repeat(200).tolist():
        expected = (31 * expected + k) % 2**32
    assert ((v.long() % 2**32).tolist(), other.tolist()) == ([expected] * 1000, [1] * 1000)
