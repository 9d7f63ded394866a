"""torch and CuPy arrays on CUDA. These need an NVIDIA GPU, so they run only where SAREKC_TEST_DEVICES names `cuda`."""

import numpy as np
import pytest

from sarekc import LaunchError
from tests.support.executors import executor_named, executor_names

pytestmark = pytest.mark.skipif("cuda" not in executor_names(), reason="needs a GPU: set SAREKC_TEST_DEVICES=cuda")

SOURCE = """
let%kernel add (a : float32 vector) (b : float32 vector) (out : float32 vector) =
  out.(global_idx_x) <- a.(global_idx_x) +. b.(global_idx_x)

let%kernel wide (a : float32 vector) (out : float32 vector) = Array.blit_aligned a 0 out 0 4 [@@block 1] [@@grid 1]

let%kernel widen (a : bfloat16 vector) (out : float32 vector) =
  out.(global_idx_x) <- Float32.of_bfloat16 a.(global_idx_x)

let%pipeline four_times (a : float32 vector) (out : float32 vector) =
  let t = Vector.create Float32 (Vector.length a) in
  add a a t;
  add t t out
"""
BUSY_CYCLES = 500_000_000


@pytest.fixture(scope="module")
def program():
    return executor_named("cuda").load(SOURCE, fuse=False)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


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
    wrong = {"float64": a.double(), "contiguous": a[::2], "aligned to 16": a[1:], "overlap": out[4:], "cpu": a.cpu()}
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
