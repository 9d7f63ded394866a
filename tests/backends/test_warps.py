"""Shuffles, votes, warp positions and matrix units."""

import numpy as np
import pytest

from sarekc.backends.output import Feature
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir.target import target_names
from sarekc.runtime import compilers
from tests.backends.building import accepted, files_of, text_of
from tests.support.capabilities import has
from tests.support.tools import require

SHUFFLES = ("warp_shuffle", "warp_shuffle_down", "warp_shuffle_up", "warp_shuffle_xor")
CONSTANTS = (0, 1, 7, 8, 31, 32, -1)


def source_lane(name, lane, operand, width):
    if name == "warp_shuffle":
        return operand & (width - 1)
    source = {"down": lane + operand, "up": lane - operand, "xor": lane ^ operand}[name.rpartition("_")[2]]
    return source if operand >= 0 and 0 <= source < width else lane


def shuffle_kernel(type_, constants, block):
    """Each block tries one operand from a vector, then the constant ones."""
    operands = ["operands.(block_idx_x)", *(f"({constant})" for constant in constants)]
    calls = [f"{name} xs.(t) {operand}" for operand in operands for name in SHUFFLES]
    stores = "; ".join(f"out.((block_idx_x * {len(calls)} + {n}) * 64 + t) <- {call}" for n, call in enumerate(calls))
    return f"""
let%kernel on_{type_} (xs : {type_} vector) (operands : int32 vector) (out : {type_} vector) =
  let t = thread_idx_x + block_dim_x * (thread_idx_y + block_dim_y * thread_idx_z) in
  {stores}
[@@block {block}] [@@grid Vector.length operands]
"""


def shuffle_cases(target):
    cases = [("int32", CONSTANTS, "64"), ("uint32", (), "4, 16"), ("float32", (), "2, 4, 8")]
    cases += [("int64", (), "64"), ("uint64", (), "32, 2")]
    return [*cases, ("float64", (), "64")] if has(target, "float64") else cases


def test_the_shuffle_table(executor):
    width, cases = executor.warp_size, shuffle_cases(executor.target)
    program = executor.load("".join(shuffle_kernel(*case) for case in cases))
    operands = [0, 1, width - 1, width, width + 1, -1, 2 * width + 1, -(2**31), 2**31 - 1]
    for type_, constants, _ in cases:
        xs = ((np.arange(64) + 10) * (2**33 + 1 if "64" in type_ else 1)).astype(type_)
        expected = [
            xs[t - t % width + source_lane(name, t % width, operand, width)]
            for first in operands
            for operand in (first, *constants)
            for name in SHUFFLES
            for t in range(64)
        ]
        out = np.zeros(len(expected), type_)
        program[f"on_{type_}"](xs, np.array(operands, np.int32), out)
        np.testing.assert_array_equal(out, np.array(expected), type_, strict=True)


def vote_kernel(name, attribute):
    return f"""
let%kernel {name} (out : int32 vector) (ballots : uint64 vector) =
  let%shared (s : int32) = 64 in
  let t = thread_idx_x + block_dim_x * thread_idx_y in
  let at = 6 * (t + 64 * block_idx_y) in
  s.(t) <- t;
  warp_barrier ();
  out.(at) <- lane_id; out.(at + 1) <- warp_id; out.(at + 2) <- s.(t lxor 1);
  out.(at + 3) <- (if warp_vote_all (t <> 5) then 1 else 0);
  out.(at + 4) <- (if warp_vote_any (t = 63) then 1 else 0);
  out.(at + 5) <- global_idx_x + 100 * global_idx_y + 10000 * global_size_y;
  ballots.(t + 64 * block_idx_y) <- warp_ballot (t mod 3 = 0)
{attribute}
"""


VOTES = vote_kernel("fixed", "[@@block 4, 16]") + vote_kernel("free", "")


def test_positions_and_votes(executor):
    program, width = executor.load(VOTES), executor.warp_size
    for kernel, (x, y) in ((program.fixed, (4, 16)), (program.free, (32, 2))):
        out, ballots = np.zeros(768, np.int32), np.zeros(128, np.uint64)
        kernel(out, ballots, grid=(1, 2), block=(x, y))
        assert out.reshape(128, 6).tolist() == [
            [
                t % width,
                t // width,
                t ^ 1,
                t // width != 5 // width,
                t >= 64 - width,
                t % x + 100 * (t // x + y * b) + 20000 * y,
            ]
            for b in (0, 1)
            for t in range(64)
        ]
        expected = [sum(1 << lane for lane in range(width) if (t - t % width + lane) % 3 == 0) for t in range(64)]
        assert ballots.tolist() == expected * 2


@pytest.mark.parametrize("target", target_names())
def test_compilers_do_not_warn(target):
    accepted(VOTES + "".join(shuffle_kernel(*case) for case in shuffle_cases(target)), target)


def test_a_constant_operand_costs_no_guard():
    text = "let%kernel k (v : int32 vector) = v.(lane_id) <- warp_shuffle_xor v.(lane_id) 4 [@@warp 32]"
    assert all("?" not in text_of(text, target) for target in target_names())


def test_cuda_knows_its_warp_size():
    text = """let%kernel k (v : int32 vector) =
      let half = warp_size / 2 in
      if warp_size > 32 then v.(0) <- 77 else v.(lane_id) <- popcount (half - 1)"""
    cuda = text_of(text, "cuda")
    assert "v[lane_id] = 4;" in cuda
    assert "77" not in cuda


def test_opencl_refuses_to_emulate_under_control_that_differs_between_warps():
    text = "let%kernel k (v : int32 vector) = if warp_id = 0 then v.(lane_id) <- warp_shuffle_down lane_id 1"
    (file,) = accepted(text, "opencl")
    assert Feature.NATIVE_WARPS in file.entry_points[0].features
    assert '#error "k needs real warps' in file.text
    assert "k.sarek:1" in file.text


TILES = "".join(
    f"""
let%kernel on_{half} (a : {half} vector) (b : {half} vector) (c : float32 vector) (out : float32 vector) =
  let%shared (s : {half}) = 512 in
  let%shared (r : float32) = 256 in
  Array.blit_aligned b (16 * lane_id) s (16 * lane_id) 16;
  barrier ();
  let sums = Array.make 2 (Mma.zero ()) in
  sums.(0) <- Mma.mad (Mma.load_a a 0 16) (Mma.load_b s 16 32) (Mma.load_acc_transposed c 0 16);
  sums.(1) <- Mma.mad (Mma.load_a_transposed a 0 16) (Mma.load_b_transposed s 0 32) sums.(1);
  Mma.store out 0 16 (Mma.map (fun x -> if x < 0.0 then 0.0 else 2.0 *. x) sums.(0));
  Mma.store_transposed r 0 16 sums.(1);
  barrier ();
  Array.blit_aligned r (8 * lane_id) out (256 + 8 * lane_id) 8
[@@block 32] [@@grid 1] [@@warp 32]
"""
    for half in ("float16", "bfloat16")
)


def test_tiles(executor):
    features = executor.device.features if executor.target else set(Feature)
    if Feature.MATRIX_UNITS not in features:
        pytest.skip(f"{executor.name} has no matrix units")
    program, random = executor.load(TILES), np.random.default_rng(2)
    a, b, c = (random.integers(-4, 5, (16, columns)).astype(np.float32) for columns in (16, 32, 16))
    narrowings = {"float16": lambda x: x.astype(np.float16)}
    if Feature.BFLOAT16_MATRIX_UNITS in features:
        narrowings["bfloat16"] = lambda x: (x.view(np.uint32) >> 16).astype(np.uint16)
    for half, narrow in narrowings.items():
        out = np.zeros(512, np.float32)
        program[f"on_{half}"](narrow(a).ravel(), narrow(b).ravel(), c.ravel(), out)
        assert out.reshape(2, 16, 16).tolist() == [
            (2 * np.maximum(a @ b[:, 16:] + c.T, 0)).tolist(),
            (a.T @ b[:, :16].T).T.tolist(),
        ]


def test_tiles_reach_the_matrix_units():
    require("nvrtc")
    assert compilers.to_ptx(*files_of(TILES, "cuda"), "sm_80").count("wmma.mma.sync") == 4
    accepted(TILES, "metal")
    assert all("coopMatMulAdd" in file.text for file in accepted(TILES, "vulkan"))


WARP_USES = ["Block.reduce ( + ) 1", "Warp.scan ( + ) 1", "warp_shuffle thread_idx_x 0", "lane_id", "warp_size"]


def storing(value, attributes):
    return f"let%kernel k (v : int32 vector) = v.(global_idx_x) <- {value} {attributes}"


@pytest.mark.parametrize("target", ["cuda", "metal"])
@pytest.mark.parametrize("value", WARP_USES)
@pytest.mark.parametrize(("block", "threads"), [("16", 16), ("48", 48), ("4, 2, 3", 24)])
def test_a_fixed_block_must_be_whole_warps_of_the_target(target, value, block, threads):
    with pytest.raises(CompileError) as raised:
        files_of(storing(value, f"[@@block {block}]"), target)
    (error,) = raised.value.diagnostics
    assert (error.code, error.span.text) == ("unsupported", "k")
    assert error.message.endswith(f"but its block has {threads} threads")


def test_the_refusal_of_half_a_warp_shows_what_needs_a_whole_one():
    with pytest.raises(CompileError, match="needs whole warps, of 32 lanes on CUDA") as raised:
        files_of(storing("Warp.reduce ( + ) 1", "[@@block 16]"), "cuda")
    assert [note.span.text for note in raised.value.diagnostics[0].notes] == ["Warp.reduce ( + ) 1"]


@pytest.mark.parametrize(
    ("target", "value", "attributes"),
    [
        ("cuda", "(barrier (); 1)", "[@@block 16]"),
        ("cuda", "Block.reduce ( + ) 1", "[@@block 4, 16]"),
        ("cuda", "Block.reduce ( + ) 1", ""),
        ("opencl", "Block.reduce ( + ) 1", "[@@block 16]"),
        ("vulkan", "Block.reduce ( + ) 1", "[@@block 16]"),
    ],
)
def test_a_block_is_not_refused_if_some_launch_can_give_it_whole_warps(target, value, attributes):
    assert len(files_of(storing(value, attributes), target, block=(16, 1, 1))) == 1
