"""An index that advances by a stride and wraps round. PoCL 3.1 would load such elements as if it never wrapped."""

import numpy as np
import pytest

from sarekc.ir.target import Target
from tests.backends.building import text_of

WRAPPING = {
    "(3 * t) land 63": lambda t: 3 * t % 64,
    "t * 5 mod 64": lambda t: 5 * t % 64,
    "(t + t + t) land 31": lambda t: 3 * t % 32,
    "((t lsl 3) - t) land 127": lambda t: 7 * t % 128,
    "((3 * t) lsl 26) lsr 26": lambda t: 3 * t % 64,
    "3 * t - 3 * t / 64 * 64": lambda t: 3 * t % 64,
    "Int32.of_uint8 (Uint8.of_int32 (7 * t))": lambda t: 7 * t % 256,
    "Int64.of_int32 t * 3L land 63L": lambda t: 3 * t % 64,
    "ring (triple t)": lambda t: 3 * t % 64,
    "fst (halves (3 * t))": lambda t: 3 * t % 64,
}
HELPERS = "let triple i = 3 * i\nlet ring i = i land 63\nlet halves i = (i land 63, i lsr 6)\n"
SIGNATURE = "(a : int64 vector) (o : int32 vector)"


def store(index):
    """The conversions make the loop heavy enough for the vectoriser to take an interest."""
    return f"o.(t) <- Int32.of_int16 (Float32.to_int16 (Float32.of_int64 a.({index})))"


@pytest.mark.parametrize(
    "frame",
    ["let t = thread_idx_x in {} [@@block 64]", "for t = 0 to 63 do {} done [@@block 1]"],
    ids=["threads", "loop"],
)
def test_every_element_comes_from_the_wrapped_place(executor, frame):
    kernels = (f"let%kernel k{n} {SIGNATURE} = {frame.format(store(index))}" for n, index in enumerate(WRAPPING))
    program = executor.load(HELPERS + "\n".join(kernels))
    for n, (index, wrapped) in enumerate(WRAPPING.items()):
        o = np.zeros(64, np.int32)
        program[f"k{n}"](np.arange(512), o, grid=1)
        assert o.tolist() == [wrapped(t) for t in range(64)], index


@pytest.mark.parametrize("index", ["3 * t + 1", "(t + 1) land 63", "(4 * t) mod 64", "3 * o.(0) land 63"])
def test_other_indices_are_printed_bare(index):
    text = f"let%kernel k {SIGNATURE} = let t = thread_idx_x in {store(index)}"
    assert "sarek_wrapped" not in text_of(text, Target.OPENCL)
