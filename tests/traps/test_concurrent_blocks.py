"""Blocks that run at the same time each have shared memory of their own.

PoCL gives all blocks one copy of an array that a function other than the kernel names. LLVM makes a helper name one
when every call passes it the same array, unless the helper is inlined.
"""

import re

import numpy as np
import pytest

from tests.backends.building import text_of

BLOCKS = 20_000
SHUFFLES = "; ".join(f"x := warp_shuffle_xor !x {mask}" for mask in (1, 2, 3, 1, 2))


def kernel(type_, body):
    return f"""
let%kernel k (v : {type_} vector) =
  let%shared (s : {type_}) = 1 in
  let x = ref v.(global_idx_x) in
  {body};
  v.(global_idx_x) <- !x
[@@block 64]"""


@pytest.mark.parametrize("type_", ["int32", "float32", "int64", "uint64"])
def test_shuffles(executor, type_):
    blocks = BLOCKS if executor.name == "opencl" else 4
    threads = np.arange(64 * blocks)
    values = (threads * (2**33 + 1 if "64" in type_ else 1)).astype(type_)
    executor.load(kernel(type_, SHUFFLES)).k(shuffled := values.copy())
    assert np.count_nonzero(shuffled != values[threads ^ 3]) == 0


@pytest.mark.parametrize("type_", ["float32", "float64"])
def test_every_opencl_helper_that_is_given_shared_memory_is_inlined(type_):
    atomics = "Atomic.store s 0 !x; ignore (Atomic.add s 0 !x); ignore (Atomic.max s 0 !x); x := Atomic.load s 0"
    votes = "if warp_vote_any (lane_id = 1) && warp_ballot (lane_id = 2) > 0U then x := v.(0)"
    text = text_of(kernel(type_, f"{SHUFFLES}; {atomics}; {votes}"), "opencl")
    helpers = re.findall(r"(?m)^\S.*\(.*__local.*\{$", text)
    assert len(helpers) == 7
    assert [helper for helper in helpers if "always_inline" not in helper] == []
