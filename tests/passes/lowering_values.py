"""Examples for the passes that rewrite arithmetic, control flow, shuffles and positions."""

import math
from functools import partial
from itertools import product

import numpy as np

from sarekc.interpreter.dtypes import dtype_of
from tests.passes.helpers import kernel_of
from tests.passes.lowering import Example


def _wrapped(numbers, type_):
    size = np.dtype(type_).itemsize
    return np.array([number % 256**size for number in numbers], f"u{size}").view(type_)


def _remainder(a, b):
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


def integers(type_):
    info = np.iinfo(type_)
    width, modulus = info.bits, 1 << info.bits
    edges = _wrapped([0, 1, -1, 7, -9, width - 1, width, width + 1, modulus // 2, modulus // 2 - 1], type_).tolist()

    def signed(a):
        return (a + modulus // 2) % modulus - modulus // 2

    formulas = {
        "a * b + a - b": lambda a, b: a * b + a - b,
        "- a": lambda a, b: -a,
        "lnot (a + 1) lxor b": lambda a, b: ~(a + 1) ^ b,
        "if a + 1 > a then 1 else 0": lambda a, b: int(a != info.max),
        "a lsl Int32.of_{type} b": lambda a, b: a << b % width,
        "a lsr Int64.of_{type} b": lambda a, b: a % modulus >> b % width,
        "a asr Uint32.of_{type} b": lambda a, b: signed(a) >> b % width,
        "a asr Uint64.of_{type} b": lambda a, b: signed(a) >> b % width,
        "(a lsl 3) asr 2": lambda a, b: signed(a << 3) >> 2,
        "a lsr 67L": lambda a, b: a % modulus >> 3,
        "a lsl (-1)": lambda a, b: a << width - 1,
        "a lsr (b land 7)": lambda a, b: a % modulus >> (b & 7),
        "if b = 0 then 0 else a mod b": lambda a, b: b and _remainder(a, b),
        "if b = 0 then 0 else a / b": lambda a, b: b and (a - _remainder(a, b)) // b,
        "(a land 1023) mod (b land 15 + 1)": lambda a, b: (a & 1023) % ((b & 15) + 1),
        "a mod 8": lambda a, b: _remainder(a, 8),
    }
    stores = (f"out.({100 * row} + t) <- ({each.format(type=type_)})" for row, each in enumerate(formulas))
    text = f"""
let%kernel k (left : {type_} vector) (right : {type_} vector) (out : {type_} vector) =
  let t = thread_idx_x in
  let a = left.(t) and b = right.(t) in
  {"; ".join(stores)}
[@@block 100]"""
    pairs = list(product(edges, edges))
    left, right = zip(*pairs, strict=True)
    out = _wrapped([formula(*pair) for formula in formulas.values() for pair in pairs], type_)
    return Example(text, {"left": left, "right": right}, {"out": out})


def floats(mode):
    """Under `contract` the numbers are small and whole, so that fusing changes no result."""
    text = f"""
let%kernel k (a : float32 vector) (out : float32 vector) =
  let t = thread_idx_x in
  let x = a.(t) and y = a.(t + 8) and z = a.(t + 16) in
  out.(t) <- x *. y +. z;
  out.(t + 8) <- z -. x *. y;
  out.(t + 16) <- y *. z -. x;
  out.(t + 24) <- x *. z +. (x *. x +. y);
  out.(t + 32) <- 3.0 *. (y *. y +. 1.0) +. z;
  if t > 1 && z *. z -. y > 2.0 then out.(t + 40) <- a.(int_of_float (y *. y +. 1.0) land 7);
  let grown = mut (fabs x +. 1.0) in
  while grown *. 2.0 < 50.0 do grown := grown *. 2.0 done;
  out.(t + 48) <- grown
[@@block 8] [@@fp {mode}]"""
    a = np.random.default_rng(1).uniform(1, 9, 24).astype(np.float32) * np.float32([1, -1, 1] * 8)
    x, y, z = (a := a if mode == "strict" else np.round(a)).reshape(3, 8)
    chosen = np.where((np.arange(8) > 1) & (z * z - y > 2), a[(y * y + 1).astype(int) & 7], 0)
    grown = abs(x) + 1
    while (grown < 25).any():
        grown = np.where(grown < 25, grown * 2, grown)
    out = [x * y + z, z - x * y, y * z - x, x * z + (x * x + y), 3 * (y * y + 1) + z, chosen, grown]
    return Example(text, {"a": a}, {"out": np.concatenate(out)})


def defaults():
    """No target has code for the intrinsic, and `ctz` of an int64 is written in Sarek for some."""
    text = """
let%sarek_intrinsic triple : int32 -> int32 = { default = (fun x -> 3 * x) }
let%kernel k (a : int64 vector) (out : int32 vector) (n : int32) =
  assert (n > 0);
  let total = Block.reduce ( + ) (ctz a.(thread_idx_x)) in
  if assume_uniform (total + thread_idx_x * (n - 5)) > 0 then barrier ();
  out.(thread_idx_x) <- triple total + thread_idx_x
[@@block 64]"""
    a = _wrapped([5 << count for count in range(64)], "int64")
    return Example(text, {"a": a, "n": 5}, {"out": 3 * sum(range(64)) + np.arange(64)})


def shuffles(type_, attributes):
    constants = (0, 1, 5, 31, 32, 37, -1, -(2**31))
    lanes = np.arange(64) % 32
    varying = np.resize([0, 1, 2, 31, 32, 33, 64, -1, -31, 2**31 - 1, -(2**31), 17, 5], 64)
    operands = {
        **{f"({each})": np.full(64, each) for each in constants},
        "d": varying,
        "(d land 15)": varying & 15,
        "(if t > 40 && d > 0 then by.(t - 40) else 3)": np.where(
            (np.arange(64) > 40) & (varying > 0), np.roll(varying, 40), 3
        ),
    }
    sources = {
        "warp_shuffle": lambda d: d % 32,
        "warp_shuffle_down": lambda d: np.where(d < 0, lanes, lanes + d),
        "warp_shuffle_up": lambda d: np.where(d < 0, lanes, lanes - d),
        "warp_shuffle_xor": lambda d: lanes ^ d,
    }
    a, lines, out = (np.arange(64) * 0x0101010101 + 1).astype(type_), [], []
    for (name, source), (spelling, operand) in product(sources.items(), operands.items()):
        lines.append(f"out.({64 * len(out)} + t) <- {name} x {spelling}")
        lane = source(operand)
        out.append(a[np.arange(64) - lanes + np.where((lane >= 0) & (lane < 32), lane, lanes)])
    text = f"""
let%kernel k (a : {type_} vector) (by : int32 vector) (out : {type_} vector) =
  let t = thread_idx_x in
  let x = a.(t) and d = by.(t) in
  {"; ".join(lines)}
{attributes}"""
    return Example(text, {"a": a, "by": varying}, {"out": np.concatenate(out)}, block=(64, 1, 1))


def one_warp_of_two():
    text = """
let%kernel k (out : int32 vector) = if warp_id = 1 then out.(lane_id) <- Warp.reduce ( + ) thread_idx_x + lane_id
[@@block 64]"""
    return Example(text, {}, {"out": sum(range(32, 64)) + np.arange(32)})


def positions(block, is_fixed):
    grid = (2, 3, 2)
    names = [
        *(
            f"{place}_{axis}"
            for place in ("thread_idx", "block_idx", "global_idx", "block_dim", "global_size")
            for axis in "xyz"
        ),
        *("lane_id", "warp_id", "warp_size", "warp_shuffle_xor thread_idx_y 9"),
    ]
    text = f"""
let%kernel k (out : int32 vector) =
  let at = ((global_idx_z * global_size_y + global_idx_y) * global_size_x + global_idx_x) * {len(names)} in
  {"; ".join(f"out.(at + {number}) <- {name}" for number, name in enumerate(names))}
{f"[@@block {block[0]}, {block[1]}, {block[2]}]" if is_fixed else ""}"""
    sizes = np.multiply(grid, block)
    ids = np.indices(sizes[::-1]).reshape(3, -1)[::-1]
    blocks, threads = np.divmod(ids, np.array(block)[:, None])
    number = threads[0] + block[0] * (threads[1] + block[1] * threads[2])
    columns = [*threads, *blocks, *ids, *block, *sizes, number % 32, number // 32, 32]
    columns.append((number ^ 9) // block[0] % block[1])
    return Example(text, {}, {"out": np.stack(np.broadcast_arrays(*columns), axis=1)}, grid, block)


def branch_chain():
    """The conditions overlap, and a branch changes what they read, so only the first that holds may run."""
    links = " else ".join(f"if x < {n} then (x := x - 200; out.(t) <- out.(t) + {n * n})" for n in range(1, 106))
    text = f"""
let%kernel k (out : int32 vector) (after : int32 vector) =
  let t = thread_idx_x in
  let x = mut (after.(t)) in
  ({links} else out.(t) <- -1);
  after.(t) <- x
[@@block 12]"""
    x = np.array([0, 1, 22, 23, 24, 47, 48, 99, 100, 104, 105, 300])
    return Example(text, {"after": x}, {"out": np.where(x < 105, (x + 1) ** 2, -1), "after": x - 200 * (x < 105)})


def late_branch_chain():
    """It is a chain only once the shuffles between its links, which move nothing, have gone."""
    links = " else ".join(f"let x = warp_shuffle_up x 0 in if n < {n} then out.(x) <- {n} * x" for n in range(8, 40))
    text = f"""
let%kernel k (out : int32 vector) =
  let x = global_idx_x and n = 8 * block_idx_x + 7 in
  {links} else out.(x) <- -1
[@@block 32] [@@bounds none]"""
    x = np.arange(160)
    return Example(text, {}, {"out": np.where(x < 128, (x // 32 * 8 + 8) * x, -1)}, (5, 1, 1))


def deep_expressions():
    """The front end cuts up a deep expression, but not the test that it makes of a deeply nested record.

    Threads 4 to 7 would load out of range, if a deep operand were moved out from under its condition.
    """
    text = f"""
type 'a box = {{ inner : 'a }}
type deep = (int32 * int32){" box" * 50}
let%kernel k (a : deep vector) (b : deep vector) (out : int32 vector) =
  let t = thread_idx_x in
  let p = a.(t land 3) and q = b.(t land 3) in
  out.(t) <- (if p = q then 1 else 2);
  out.(t + 8) <- 1 + (if t < 4 then (if a.(t) = b.(t) then 3 else 4) else if p = q then 5 else 6);
  out.(t + 16) <- (if t < 4 && (t > 0 && a.(t) = b.(t)) then 1 else 2);
  out.(t + 24) <- (if t >= 4 || a.(t) <> b.(t) then 1 else 2);
  let n = mut t in
  while n < 4 && a.(n) = b.(n) do n := n + 1 done;
  out.(t + 32) <- n
[@@block 8]"""
    a = np.arange(8, dtype=np.int32).reshape(4, 2)
    b, t = a.copy(), np.arange(8)
    b[1, 0] = b[3, 1] = -1
    same = t % 2 == 0
    out = [2 - same, 5 + 2 * (t >= 4) - same, 2 - (t == 2), 1 + (same & (t < 4)), t + (same & (t < 4))]
    deep = dtype_of(kernel_of(text).parameters[0].element)
    return Example(text, {"a": a.view(deep), "b": b.view(deep)}, {"out": out})


def lazy_operands():
    """Vulkan names these operands, and threads 4 to 7 would load out of range if it did so too early."""
    text = """
let%kernel k (a : float32 vector) (out : int32 vector) =
  let t = thread_idx_x in
  let above = t < 4 && (t > 0 && a.(int_of_float (a.(t) *. 0.5)) > 2.0) in
  let below = t >= 4 || (t = 0 || a.(int_of_float (a.(t) *. 0.5)) < 5.0) in
  let picked = if t < 4 then a.(int_of_float (fma a.(t) 0.5 0.25)) else -1.0 in
  out.(t) <- (if above then 100 else 0) + (if below then 10 else 0) + int_of_float picked
[@@block 8]"""
    return Example(text, {"a": [6, 4, 2, 0]}, {"out": [10, 12, 114, 106, 9, 9, 9, 9]})


def loops_to_the_end(type_):
    info, module = np.iinfo(type_), type_.capitalize()
    text = f"""
let%kernel k (steps : {type_} vector) (out : {type_} vector) =
  let t = thread_idx_x in
  for i = {module}.max_int - steps.(t) to {module}.max_int do out.(t) <- out.(t) * 3 + i done;
  for i = {module}.min_int + steps.(t) downto {module}.min_int do out.(t + 4) <- out.(t + 4) * 3 + i + 1 done
[@@block 4]"""
    steps = [0, 1, 2, 5]
    up = [sum((info.max - back) * 3**back for back in range(n + 1)) for n in steps]
    down = [sum((info.min + back + 1) * 3**back for back in range(n + 1)) for n in steps]
    return Example(text, {"steps": steps}, {"out": _wrapped(up + down, type_)})


def absolute_values():
    text = """
let%kernel k (a : int32 vector) (out : int64 vector) =
  let i = global_idx_x in
  let wide = Int64.of_int32 a.(i) lsl 32 in
  out.(i) <- Int64.of_int32 (abs a.(i) + (a.(i) asr 31)) + abs wide + (wide asr 63)
[@@block 4]"""
    out = [2**31 - 1 - 2**63 - 1, 5 - 1 + (5 << 32) - 1, 0, 7 + (7 << 32)]
    return Example(text, {"a": [-(2**31), -5, 0, 7]}, {"out": out})


def clamp_tests():
    text = """
let%kernel k (a : int32 vector) (out : int32 vector) =
  let i = global_idx_x in
  let level = max (min a.(i) 255) 0 in
  out.(i) <- (if level = 255 then 1000 else level)
[@@block 4]"""
    return Example(text, {"a": [-7, 100, 255, 256]}, {"out": [0, 100, 1000, 1000]})


def wrapping_counters():
    text = """
let widened x = Int64.of_int32 (x + 1)
let%kernel k (a : int32 vector) (out : int64 vector) (cells : int32 vector) (start : int32) =
  for i = 0 to 7 do
    out.(i) <- Int64.of_int32 (i + start);
    out.(i + 8) <- widened (start + i);
    out.(Int64.of_int32 i + 16L) <- Int64.of_uint64 (Uint64.of_int32 (start + i));
    cells.(i) <- a.((3 * i + 1) land 7) + a.((3L * Int64.of_int32 i) land 7L);
    cells.(i + 8) <- a.((i lsl 31) lsl 1 lor i)
  done
[@@block 1]"""
    i, a, start = np.arange(8), np.arange(8) ** 2, 2**31 - 4
    out = np.concatenate([i + start, i + start + 1, i + start]).astype(np.int32)
    return Example(text, {"a": a, "start": start}, {"out": out, "cells": [a[(3 * i + 1) & 7] + a[3 * i & 7], a]})


def grid_loop():
    text = """
let%kernel k (out : int64 vector) = Grid.iter (Vector.length out) (fun i -> out.(i) <- Int64.of_int32 (i * 0x30000000))
[@@block 4]"""
    return Example(text, {}, {"out": (np.arange(21) * 0x30000000).astype(np.int32)}, (2, 1, 1))


def private_arrays():
    text = """
type pair = { low : int32; high : int32 }
let%kernel k (a : int32 vector) (ends : pair vector) (out : int32 vector) =
  let t = thread_idx_x in
  let p = ends.(0) and q = ends.(1) in
  let pairs = [| (if t > 1 then p else q); q |] in
  let boxes = Array.make 2 (p, 0) in
  boxes.(t land 1) <- ((if t > 2 then q else p), t);
  let sums = Array.create Int32 3 in
  sums.(0) <- a.(t);
  sums.(1) <- sums.(0) + 1;
  sums.(2) <- sums.(1) * 2;
  for round = 0 to 1 do
    let held = [| round; a.(t); t; 7 |] in
    held.(Int64.of_int32 t) <- -1;
    let box, n = boxes.(round) in
    out.(4 * round + t) <- held.(a.(t) land 3) + 10 * pairs.(t land 1).high + 100 * sums.(t mod 3) + box.low * n
  done
[@@block 4]"""
    a, p, q = [4, 9, 7, 2], (3, 5), (8, 6)
    out = []
    for round_, t in product(range(2), range(4)):
        held = [round_, a[t], t, 7]
        held[t] = -1
        high = (p if t == 2 else q)[1]
        boxed = (q if t > 2 else p)[0] * t * (t & 1 == round_)
        out.append(held[a[t] & 3] + 10 * high + 100 * (a[t], a[t] + 1, 2 * a[t] + 2)[t % 3] + boxed)
    return Example(text, {"a": a, "ends": [p, q]}, {"out": out})


def native_widenings():
    """The interpreter cannot run native code once its default is gone, so tests/traps/ has the cases with that."""
    text = """
let%sarek_intrinsic (widen : int32 -> int64) = { vulkan = "int64_t(%s)"; default = Int64.of_int32 } [@@pure]
let%kernel k (a : int32 vector) (out : int64 vector) = out.(thread_idx_x) <- 3L * widen a.(thread_idx_x)
[@@block 4]"""
    a = [7, -5, 2**31 - 1, -(2**31)]
    return Example(text, {"a": a}, {"out": [3 * x for x in a]})


def phases():
    text = """
let%kernel k (out : int32 vector) (n : int32) =
  let%shared (s : int32) = 8 in
  let t = thread_idx_x in
  let x = mut 0 in
  while x * x < 5 * t do x := x + 1 done;
  s.(t) <- x;
  if n > 0 then (barrier (); if t > 0 && t < 7 then out.(t) <- s.(t - 1) + s.(t + 1))
[@@block 8]"""
    s = [math.ceil(math.sqrt(5 * t)) for t in range(8)]
    return Example(text, {"n": 1}, {"out": [0, *(s[t - 1] + s[t + 1] for t in range(1, 7)), 0]})


_INTEGERS = ("int32", "uint32", "int64", "uint64")
EXAMPLES = {
    **{f"integers {type_}": partial(integers, type_) for type_ in _INTEGERS},
    **{f"floats {mode}": partial(floats, mode) for mode in ("strict", "contract")},
    "defaults": defaults,
    "shuffles in any warp": partial(shuffles, "int32", ""),
    "shuffles in a fixed warp": partial(shuffles, "int64", "[@@block 64] [@@warp 32]"),
    "one warp of two": one_warp_of_two,
    "positions in a 2-D block": partial(positions, (8, 8, 1), True),
    "positions in a 3-D block": partial(positions, (4, 2, 8), True),
    "positions in any block": partial(positions, (4, 8, 2), False),
    "branch chain": branch_chain,
    "late branch chain": late_branch_chain,
    "deep expressions": deep_expressions,
    "lazy operands": lazy_operands,
    "grid loop": grid_loop,
    **{f"loops to the end of {type_}": partial(loops_to_the_end, type_) for type_ in _INTEGERS},
    "absolute values": absolute_values,
    "clamp tests": clamp_tests,
    "wrapping counters": wrapping_counters,
    "private arrays": private_arrays,
    "native widenings": native_widenings,
    "phases": phases,
}
