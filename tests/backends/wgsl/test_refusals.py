"""What WGSL cannot do is a located error."""

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from tests.backends.building import accepted, files_of, text_of

HEAD = "let%kernel k (v : int32 vector) (w : int64 vector) =\n  let t = thread_idx_x in\n"
# Each has its fault on the line after `HEAD`.
REFUSED = {
    "float64": "v.(t) <- Int32.of_float64 (Float64.of_int t *. 1.5G)",
    "64-bit|int64": "ignore (Atomic.add w 0 1L)",
    "device fences": "v.(t) <- 1; memory_fence_device ()",
    "no fences": "v.(t + 1) <- 1; memory_fence_block (); ignore (Atomic.add v 0 1)",
    "barrier for one warp": "if warp_id = 0 then warp_barrier ()",
    "nest too deeply": "".join(f"if v.({level}) > 0 then (v.(t) <- {level}; " for level in range(70)) + "()" + ")" * 70,
    "this array has 65536 elements": "let a = create_array 65536 Local in a.(t) <- t; v.(t) <- a.(v.(t))",
    "this table has 32768 values": "v.(t) <- large.(t)",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_its_line(message):
    text = "let large = Array.init 32768 (fun i -> i) " * ("large" in REFUSED[message]) + HEAD + REFUSED[message]
    with pytest.raises(CompileError, match=message) as caught:
        files_of(text, "wgsl")
    (diagnostic,) = caught.value.diagnostics
    assert diagnostic.span.line == 3


def test_the_longest_private_array_is_valid():
    accepted(HEAD + "let a = create_array 65535 Local in a.(t) <- t; v.(t) <- a.(v.(t))", "wgsl")


def test_debug_output_is_left_out():
    text = HEAD + 'assert (t < 9); Printf.printf "%d" t; v.(t) <- 1'
    assert text_of(text, "wgsl", debug=True) == text_of(text, "wgsl")


def nested_records(depth):
    types = "".join(f"type t{level} = {{ f{level} : t{level - 1} }} " for level in range(1, depth + 1))
    return f"type t0 = int64 {types}\nlet%kernel k (v : t{depth} vector) = v.(0) <- v.(1)"


def test_records_nest_as_deeply_as_tint_allows():
    accepted(nested_records(253), "wgsl")
    with pytest.raises(CompileError, match=r"k.sarek:2:.*nests records 254 deep"):
        files_of(nested_records(254), "wgsl")
