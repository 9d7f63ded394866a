"""Runs the entries for sm_90a, where `SAREKC_TEST_DEVICES` names CUDA and its GPU is a Hopper.

The interpreter runs the same cases anywhere, which shows that they and their expected values are right.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests.backends.hopper.cases import CASES, PORTABLE, SINGLE, Launch, entries_of
from tests.examples.test_independent_checkers import python
from tests.random_programs.tiles.programs import numbered_program
from tests.random_programs.tiles.running import first_failure
from tests.support.executors import executor_named
from tests.support.tools import require

ROOT = Path(__file__).parents[3]
MARGIN = 8
ONE_OF_EACH = ["matmul-64x32x32-tt", "narrowed-128", "chained-64", "sparse", "split", "heads_between"]
WITH_PRODUCTS = (1, 4, 6)
CLOSE = partial(np.testing.assert_allclose, rtol=3e-3, atol=3e-3)


def surrounded(array):
    """A larger array whose rows are aligned, and the index of this one in it. An axis that is broadcast stays so."""
    array = array[tuple(slice(0, 1) if stride == 0 and array.size else slice(None) for stride in array.strides)]
    margins = [(1, 1)] * (array.ndim - 1) + [(MARGIN, MARGIN + -array.shape[-1] % MARGIN)]
    whole = np.pad(array, margins, constant_values=np.nan if array.dtype.kind == "f" else 0x7FFF)
    part = tuple(slice(before, before + side) for (before, _), side in zip(margins, array.shape, strict=True))
    return np.ascontiguousarray(whole), part


def check_on_the_gpu(kernel, launch, compare=np.testing.assert_array_equal):
    """Torch puts the whole arrays there, so that a store outside a slice is seen."""
    torch = pytest.importorskip("torch")
    arguments, placed = dict(launch.arguments), {}
    for name, array in launch.arguments.items():
        if isinstance(array, np.ndarray):
            whole, part = surrounded(array)
            on_device = torch.from_numpy(whole).cuda()
            view = on_device.view(torch.bfloat16) if whole.dtype == np.uint16 else on_device
            arguments[name], placed[name] = view[part].expand(array.shape), (whole, part, on_device)
    (entry,) = kernel.entries(**arguments)
    assert entry.endswith("groups") == (launch.entry != PORTABLE)
    assert launch.entry == PORTABLE or entry == kernel.name + launch.entry
    kernel(**arguments)
    for name, wanted in launch.expected.items():
        whole, part, on_device = placed[name]
        whole[part] = wanted
        compare(on_device.cpu().numpy(), whole, err_msg=f"{name}, from {entry}")


@pytest.mark.parametrize("name", CASES)
def test_an_entry_leaves_what_numpy_does(hopper, name):
    kernel = hopper.load(CASES[name].text, optimise=True).k
    for launch in (*CASES[name].launches(), *CASES[name].large()):
        check_on_the_gpu(kernel, launch)


def check_on_the_interpreter(text, launches):
    kernel = executor_named("interp").load(text).k
    for launch in launches:
        arguments = {key: each.copy() if np.ndim(each) else each for key, each in launch.arguments.items()}
        kernel(**arguments)
        for key, wanted in launch.expected.items():
            np.testing.assert_array_equal(arguments[key], wanted)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_the_interpreter_does_too(name):
    check_on_the_interpreter(CASES[name].text, CASES[name].launches())


def causal_attention(q, k, v):
    scores = np.float32(q) @ np.float32(k).swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    weights = np.tril(np.exp(scores - scores.max(-1, keepdims=True)))
    return weights / weights.sum(-1, keepdims=True) @ np.float32(v)


@pytest.mark.parametrize(("queries", "keys"), [(64, 64), (128, 32), (128, 128)])
def test_the_example_of_attention(hopper, queries, keys):
    defines = {"queries": queries, "keys": keys}
    kernel = hopper.load_file(ROOT / "examples/attention.sarek", optimise=True, defines=defines).attention
    for shape in (1, 1, 5, 8), (1, 2, 130, 100), (3, 17, 700, 104):
        q, k, v = np.random.default_rng(1).standard_normal((3, *shape)).astype(np.float16)
        launch = Launch({"q": q, "k": k, "v": v, "out": np.zeros_like(q)}, {"out": causal_attention(q, k, v)}, SINGLE)
        check_on_the_gpu(kernel, launch, CLOSE)


def test_attention_on_sequences_of_different_lengths(hopper):
    """What lies past the end of a sequence is NaN, and must not be read."""
    path, defines = ROOT / "tests/programs/attention.sarek", {"queries": 128, "keys": 64, "depth": 64}
    q, k, v = np.random.default_rng(1).standard_normal((3, 4, 2, 400, 64)).astype(np.float16)
    lengths, out = np.array([400, 131, 0, 257], np.int32), np.full(q.shape, 7, np.float16)
    wanted = np.float32(out)
    for batch, length in enumerate(lengths):
        q[batch, :, length:] = k[batch, :, length:] = v[batch, :, length:] = np.nan
        if length:
            wanted[batch, :, :length] = causal_attention(*(each[batch, :, :length] for each in (q, k, v)))
    launch = Launch({"q": q, "k": k, "v": v, "lengths": lengths, "out": out}, {"out": wanted}, SINGLE)
    check_on_the_gpu(hopper.load_file(path, optimise=True, defines=defines).attention, launch, CLOSE)


@pytest.mark.parametrize("first", range(0, 1500, 100))
def test_the_random_programs_that_have_an_entry(hopper, first):
    programs = (numbered_program(1, number) for number in range(first, first + 100) if number % 10 in WITH_PRODUCTS)
    chosen = [program for program in programs if not isinstance(entries_of(program.text), str)]
    assert chosen
    assert first_failure(chosen, [hopper]) is None


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(hopper, tool):
    require("compute-sanitizer")
    tests = [f"{__file__}::test_an_entry_leaves_what_numpy_does[{name}]" for name in ONE_OF_EACH]
    tests.append(f"{__file__}::test_attention_on_sequences_of_different_lengths")
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9"]
    # Torch would otherwise cut all its arrays from one allocation.
    done = python(["-m", "pytest", "-q", *tests], sanitizer, PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr
