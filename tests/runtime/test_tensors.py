"""What reaches a CUDA device from torch tensors, with a mock for each, so that it is tested without a GPU."""

import sys
from types import SimpleNamespace

import pytest

import sarekc
from sarekc.runtime.interp import InterpreterDevice

SOURCE = "let%kernel copy (a : int32 vector) (b : int32 vector) (n : int32) = b.(global_idx_x) <- a.(global_idx_x) + n"


class Tensor(SimpleNamespace):
    is_cuda, dtype, nbytes, ordinal, version = True, "int32", 64, 0, 0

    def increment_version(self):
        self.version += 1

    def data_ptr(self):
        return self.address

    def get_device(self):
        return self.ordinal

    def is_contiguous(self):
        return True


class Recorder(InterpreterDevice):
    cuda_ordinal = 0

    def run(self, steps, stream=None):
        ((a, b, n),) = (step.arguments for step in steps)
        self.last = a.handle, b.handle, b.length, n[0], steps[0].block[0], stream


@pytest.fixture
def current(monkeypatch):
    """The current stream of a mock torch."""
    current = SimpleNamespace(cuda_stream=0)
    cuda = SimpleNamespace(current_stream=lambda ordinal: current)
    autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=Tensor.increment_version))
    torch = SimpleNamespace(Tensor=Tensor, int32="int32", cuda=cuda, autograd=autograd, _C=None)
    monkeypatch.setitem(sys.modules, "torch", torch)
    return current


def test_each_launch_increments_the_version_of_what_it_writes(current):
    copy, a, b = sarekc.load_source(SOURCE, Recorder()).copy, Tensor(address=256), Tensor(address=512)
    for _ in range(2):
        copy(a, b, 1)
    with pytest.raises(sarekc.LaunchError):
        copy(a, b, 1, block=0)
    assert (a.version, b.version) == (0, 2)


def test_each_call_launches_with_its_own_arguments_and_stream(current):
    device = Recorder()
    copy = sarekc.load_source(SOURCE, device).copy
    first = (256, 512, 16, 1, 32, 0)
    changed = [(*first[:index], value + 64, *first[index + 1 :]) for index, value in enumerate(first)]
    for call in [first, first, *changed, first]:
        a, b, length, n, block, current.cuda_stream = call
        copy(Tensor(address=a), Tensor(address=b, nbytes=4 * length), n, block=block)
        assert device.last == call
    wrong = {"overlap `a`": {"address": 260}, "not float32": {"dtype": "float32"}, "cuda:1": {"ordinal": 1}}
    for message, difference in wrong.items():
        with pytest.raises(sarekc.LaunchError, match=message):
            copy(Tensor(address=256), Tensor(**{"address": 512, **difference}), 1, block=32)
