"""Every built-in that is not a function of scalars. The last test keeps a new one from going untested."""

import itertools
import operator
import re

import numpy as np

from sarekc.ir.operators import WARP_PLACES, AtomicOp, ShuffleOp, VoteOp
from sarekc.registry.entry import AtomicUpdate, Form, ThreadPosition
from sarekc.registry.registry import Registry
from tests.registry.cases import is_scalar_function
from tests.support.capabilities import has
from tests.support.executors import executor_named

ENTRIES = list(Registry().entries())
POSITIONS = [e for e in ENTRIES if isinstance(e.meaning, ThreadPosition) and e.meaning.place not in WARP_PLACES]
ATOMICS = [
    entry
    for entry in ENTRIES
    if isinstance(entry.meaning, AtomicOp | AtomicUpdate)
    or entry.meaning in (Form.ATOMIC_INCREMENT, Form.ATOMIC_DECREMENT)
]

# Each is run by one block of 64 threads. `v` holds 10, 11, ..., 17, `t` is the thread, `s` is a shared array, and
# `ones` is a tile of 2 by 4.
SNIPPETS = {
    "v.(1) |> ( * ) 2": 22,
    "( * ) 2 @@ v.(1)": 22,
    "let r = ref 1 in ignore (r := v.(0); 0); incr r; incr r; decr r; !r": 11,
    "fst (v.(0), 1) - snd (1, v.(3))": -3,
    "int_of_float (lerp 2.0 (float v.(0)) 0.25 +. Float32.lerp 0.0 100.0 0.5)": 54,
    "Vector.length v + Array.length s": 8 + 64,
    "let a = Array.make 3 7 in Array.set a 0 v.(0); Vector.set a 1 (Array.get v 1); Vector.get a 0 + a.(1) + a.(2)": 28,
    "let a = Array.init 4 (fun i -> v.(i)) and n = mut 0 in Array.for_range a 1 2 (fun i -> n := n + a.(i)); n": 23,
    "let n = mut 0 in Array.for_range v 2 (v.(0) - 7) (fun i -> n := n + v.(i)); n": 39,
    "let a = Array.make 4 0 in Array.blit v 3 a 1 2; (a.(1) * 100) + a.(2) + a.(3)": 1314,
    "let a = Array.make 4 0 in Array.blit_aligned v 4 a 0 4; a.(3)": 17,
    "if t = 0 then Array.blit_async v 4 s 4 4; async_commit (); async_wait 0; barrier (); s.(5)": 15,
    "Array.element_bytes v + Array.element_bytes (Array.make 1 (1L, true))": 4 + 16,
    "s.(t) <- t; memory_fence_block (); memory_fence_device (); block_barrier (); s.(63 - t) + t": 63,
    "s.(t) <- t; warp_barrier (); s.(t lxor 1) lxor t": 1,
    "if assume_uniform (t / 64) = 0 then barrier (); assume_warp_uniform (t / warp_size) - warp_id": 0,
    "if max_warps * warp_size >= 64 then (warp_id * warp_size) + lane_id - t else -1": 0,
    "let m = Matrix.of_vector v 2 4 in (Matrix.rows m * Matrix.cols m * 100) + (Matrix.row m 1).(2)": 816,
    "let m = Tensor.narrow (Matrix.of_vector v 4 2) 0 1 3 in (Tensor.dim m 0 * 100) + (Tensor.select m 0 1).(1)": 315,
    "Tile.reduce ( + ) (Tile.load (Vector.sub v 1 3) 0 0 1 8) + Tile.reduce min (Tile.load_or 3 v 0 4 1 8)": 36 + 3,
    "Tile.store s 0 0 (Tile.transpose (Tile.reduce_rows ( + ) (Tile.init 2 4 (fun i j -> v.(4 * i + j))))); s.(1)": 62,
    "Tile.iteri (fun _ j x -> s.(j) <- x) (Tile.reduce_cols max (Tile.mapi (fun i j x -> x + (i * j)) ones)); s.(3)": 4,
    "Tile.reduce ( + ) (Tile.map3 (fun a b c -> a + b - c) (Tile.map2 ( + ) ones ones) (Tile.make 1 1 v.(0)) ones)": 88,
    "let a = Tile.map Int8.cast ones in Tile.reduce max (Tile.mad a (Tile.transpose a) (Tile.make 2 2 v.(0)))": 14,
}


def test_forms(executor):
    steps = "".join(f"  out.({64 * k} + t) <- ({snippet});\n  barrier ();\n" for k, snippet in enumerate(SNIPPETS))
    if not has(executor.target, "device fences"):
        steps = steps.replace("memory_fence_device ();", "")
    out = np.full((len(SNIPPETS), 64), -99, np.int32)
    executor.load(
        "let%kernel k (v : int32 vector) (out : int32 vector) =\n"
        "  let%shared (s : int32) = 64 in\n  let t = thread_idx_x and ones = Tile.make 2 4 1 in\n"
        f"{steps}  ()\n[@@block 64]"
    ).k(np.arange(10, 18, dtype=np.int32), out.ravel(), grid=1)
    assert dict(zip(SNIPPETS, map(set, out.tolist()), strict=True)) == {text: {n} for text, n in SNIPPETS.items()}


def test_positions(executor):
    grid, block = np.array([2, 3, 4]), np.array([5, 6, 7])
    place = np.indices((grid * block)[::-1]).reshape(3, -1)[::-1].T
    by_name = {
        "thread_id|local_id": place % block,
        "block_id|group_id": place // block,
        "block_dim|local_size": np.broadcast_to(block, place.shape),
        "grid_dim|num_groups": np.broadcast_to(grid, place.shape),
        "global_id|global_thread_id": place,
        "global_size": np.broadcast_to(grid * block, place.shape),
    }
    expected = {}
    for entry in POSITIONS:
        values = [values for pattern, values in by_name.items() if re.search(pattern, entry.name)][-1]
        if entry.name.startswith("get_"):
            expected |= {f"{entry.name} {axis}": values[:, axis].tolist() for axis in range(3)}
        else:
            expected[entry.name] = values[:, {"_y": 1, "_z": 2}.get(entry.name[-2:], 0)].tolist()
    out = np.zeros((len(expected), len(place)), np.int32)
    executor.load(
        "let%kernel k (out : int32 vector) =\n  let i = global_idx_x + (10 * (global_idx_y + (18 * global_idx_z))) in\n"
        + ";\n".join(f"  out.({k * len(place)} + i) <- {name}" for k, name in enumerate(expected))
    ).k(out.ravel(), grid=(2, 3, 4), block=(5, 6, 7))
    assert dict(zip(expected, out.tolist(), strict=True)) == expected


# The operands after the index, and what they make of a cell.
UPDATES = {
    "add": ((10,), operator.add),
    "sub": ((10,), operator.sub),
    "min": ((10,), min),
    "max": ((14,), max),
    "and": ((10,), operator.and_),
    "xor": ((10,), operator.xor),
    "or": ((10,), operator.or_),
    "compare_exchange|cas": ((12, 5), lambda old, expected, desired: desired if old == expected else old),
    "exch|store": ((10,), lambda _, new: new),
    "load": ((), lambda old: old),
    "inc": ((), lambda old: old + 1),
    "dec": ((), lambda old: old - 1),
}


def test_atomics(executor):
    types = ["int32", "uint32", "float32"] + ["int64", "uint64", "float64"] * has(executor.target, "64-bit atomics")
    lines, expected = [], {type_: [] for type_ in types}
    for entry, type_ in itertools.product(ATOMICS, types):
        element = entry.signature.split()[0]
        if element in ("'atomic", type_) or (element == "'int1" and "int" in type_):
            name = entry.name.replace("Atomic.log", "_").replace(".", "_")
            operands, update = next(row for key, row in UPDATES.items() if re.search(f"_({key})", name))
            cell, point = len(expected[type_]), ".0" if "float" in type_ else ""
            place = f"v_{type_}.({cell})" if isinstance(entry.meaning, AtomicUpdate) else f"v_{type_} {cell}"
            call = " ".join([entry.name, place, *(f"{x}{point}" for x in operands)])
            lines.append(call if entry.signature.endswith("unit") else f"old_{type_}.({cell}) <- {call}")
            expected[type_].append((update(12, *operands), 0 if entry.signature.endswith("unit") else 12))
    arrays = {t: (np.full(len(cells), 12, t), np.zeros(len(cells), t)) for t, cells in expected.items()}
    parameters = " ".join(f"(v_{t} : {t} vector) (old_{t} : {t} vector)" for t in types)
    program = executor.load(f"let%kernel k {parameters} =\n" + ";\n".join(lines))
    program.k(*itertools.chain(*arrays.values()), grid=1, block=1)
    assert {t: list(zip(*(array.tolist() for array in pair), strict=True)) for t, pair in arrays.items()} == expected


MMA_KERNEL = """
let%kernel k (a : float16 vector) (b : float16 vector) (c : float32 vector) (out : float32 vector) =
  Mma.store out 0 16 (Mma.mad (Mma.load_a a 0 16) (Mma.load_b b 0 16) (Mma.load_acc c 0 16));
  Mma.mad (Mma.load_a_transposed a 0 16) (Mma.load_b_transposed b 0 16) (Mma.load_acc_transposed c 0 16)
  |> Mma.store_transposed out 256 16;
  Mma.store out 512 16 (Mma.map (fun x -> x +. 3.0) (Mma.zero ()))
[@@block 32]
"""


def test_mma():
    a, b, c = np.random.default_rng(1).integers(-4, 5, (3, 16, 16)).astype(np.float32)
    out = np.zeros((3, 16, 16), np.float32)
    halves = (a.astype(np.float16).ravel(), b.astype(np.float16).ravel())
    executor_named("interp").load(MMA_KERNEL).k(*halves, c.ravel(), out.ravel(), grid=1)
    np.testing.assert_array_equal(out, [a @ b + c, b @ a + c, np.full((16, 16), 3)])


PIPELINE = """
let%pipeline p (out : float64 vector) =
  let made = Vector.make 2 8.0 and unwritten = Vector.unwritten 2 0.0 in
  Device.launch 1 2 (fun () -> unwritten.(thread_idx_x) <- Float64.lerp 0.0 made.(thread_idx_x) 0.5);
  Device.launch 1 2 (fun () ->
      if thread_idx_x = 0 then return_unit ();
      out.(thread_idx_x) <- lerp_f64 unwritten.(0) (Float64.lerp_f64 made.(1) 0.0 0.25) 0.5)
"""


def test_pipeline():
    out = np.zeros(2)
    executor_named("interp").load(PIPELINE).p(out)
    assert out.tolist() == [0, 5]


def test_no_entry_is_left_out():
    """The shuffles and votes are in test_warp_table.py, which walks them too."""
    words = set(re.findall(r"[A-Za-z][\w.]*\w|\|>|@@|:=|!", " ".join([*SNIPPETS, MMA_KERNEL, PIPELINE])))
    walked = [entry for entry in ENTRIES if is_scalar_function(entry) or isinstance(entry.meaning, ShuffleOp | VoteOp)]
    assert {entry.name for entry in {*ENTRIES} - {*walked, *POSITIONS, *ATOMICS}} - words == set()
