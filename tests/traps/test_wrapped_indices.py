"""An index that advances by a stride and wraps round. PoCL 3.1 would load such elements as if it never wrapped."""

import numpy as np
import pytest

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
    "((3 * t) lor (-64)) + 64": lambda t: 3 * t % 64,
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


DISGUISED = {
    "remainder_by_length": "if Vector.length a = 64 then o.(t) <- f a.(3 * t mod Vector.length a)",
    "mask_from_length": "o.(t) <- (if Vector.length a = 64 then f a.((3 * t) land (Vector.length a - 1)) else 0)",
    "stride_from_parameter": "o.(t) <- (if n = 3 then f a.((n * t) land 63) else 0)",
    "through_shared": "let%shared (s : int32) = 32 in s.(t) <- (3 * t) land 63; o.(t) <- f a.(s.(t))",
    "through_vector": "o.(t) <- (3 * t) land 63; o.(t) <- f a.(o.(t))",
    "set_bits": "o.(t) <- f a.(((3 * t) lor (-64)) + 64)",
    "branch": "let i = mut (3 * t) in if (3 * t) land 64 <> 0 then i := i - 64; o.(t) <- f a.(i)",
    "loop": "let i = mut (3 * t) in while i >= 64 do i := i - 64 done; o.(t) <- f a.(i)",
    "copy": "let p = Array.make 1 0L in Array.blit_aligned a ((3 * t) land 63) p 0 1; o.(t) <- f p.(0)",
}


@pytest.mark.parametrize("body", DISGUISED.values(), ids=DISGUISED)
def test_a_wrap_that_only_the_optimiser_sees(executor, body):
    program = executor.load(
        "let f x = Int32.of_int8 (Float16.to_int8 (Float16.of_int16 (Int16.of_int64 x)))\n"
        f"let%kernel k {SIGNATURE} (n : int32) = let t = thread_idx_x in {body} [@@block 32]"
    )
    o = np.zeros(32, np.int32)
    program.k(np.arange(64), o, 3, grid=1)
    assert o.tolist() == [3 * t % 64 for t in range(32)]


@pytest.mark.parametrize(
    ("index", "is_hidden"),
    [
        ("3 * t + 1", False),
        ("(t + 1) land 63", False),
        ("t / 8 * 9 + t mod 8", False),
        ("3 * a.(t) land 63L", False),
        ("min (3 * t) 63", False),
        ("(t + t) land 63", True),
        ("o.(t)", True),
        ("lane_id", True),
    ],
)
def test_only_plain_indices_are_printed_bare(index, is_hidden):
    text = f"let%kernel k {SIGNATURE} = let t = thread_idx_x in {store(index)}"
    assert ("sarek_index" in text_of(text, "opencl")) == is_hidden


@pytest.mark.parametrize(("after", "is_hidden"), [("()", False), ("o.(i) <- 0", True)])
def test_the_counter_of_a_while_is_plain_only_inside_it(after, is_hidden):
    loop = "let i = mut thread_idx_x in while i < 64 do o.(i) <- 1; i := i + 3 done"
    assert ("sarek_index" in text_of(f"let%kernel k {SIGNATURE} = {loop}; {after}", "opencl")) == is_hidden
