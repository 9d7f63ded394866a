"""Examples for the passes that rewrite accesses to memory: copies, packed arrays, atomics and variants."""

from functools import partial

import numpy as np

from sarekc.interpreter.dtypes import dtype_of, payload_view
from sarekc.ir.types import Record, Scalar, Variant
from tests.passes.helpers import kernel_of
from tests.passes.lowering import Example

TYPES = """
type rgb = { r : uint8; g : uint8; b : uint8 }
type point = { x : float32; y : float32; z : float32 }
type flagged = { half : float16; small : int8; flag : bool }
type padded = { first : int8; wide : int64; last : float32 }
type colour = Red | Green | Blue
type shape = Dot | Circle of float32 | Box of int16 * float32 * bool
type nested = Nothing | Plain of shape | Both of int64 * shape option | Tagged of colour * rgb
type holder = { count : int16; held : shape }
"""
COPIED = {
    "int8": (2, 4, 8, 32),
    "uint16": (2, 8),
    "float16": (4,),
    "bfloat16": (16,),
    "bool": (4,),
    "int32": (1, 2, 128),
    "float32": (4, 512),
    "uint64": (2,),
    "float64": (1, 4),
    "rgb": (2, 4, 16),
    "point": (2, 4),
    "flagged": (1, 2),
    "padded": (2,),
    "colour": (4,),
    "shape": (1,),
    "nested": (2,),
    "holder": (4,),
}


def _fill(array, type_, random):
    if isinstance(type_, Record):
        for name, member in zip(array.dtype.names, type_.members, strict=True):
            _fill(array[name], member.type, random)
    elif isinstance(type_, Variant):
        array["tag"] = random.permutation(len(array)) % len(type_.cases)
        for tag, case in enumerate(type_.cases):
            if case.payload is not None:
                payloads, chosen = np.zeros(len(array), dtype_of(case.payload)), array["tag"] == tag
                _fill(payloads, case.payload, random)
                payload_view(array, type_, tag)[chosen] = payloads[chosen]
    elif type_ is Scalar.BOOL:
        array[...] = random.integers(0, 2, len(array))
    else:
        array[...] = np.frombuffer(random.bytes(array.nbytes), array.dtype)


def noise(type_name, count):
    """Elements whose numbers have random bits, so that every sign bit and some NaNs occur."""
    type_ = kernel_of(f"{TYPES}let%kernel k (v : {type_name} vector) = ()").parameters[0].element
    array = np.zeros(count, dtype_of(type_))
    _fill(array, type_, np.random.default_rng(count))
    return array


def _without_metal(type_):
    return ("metal",) if type_ == "float64" else ()


def copies(type_, n):
    """All nine pairs of a vector, a shared array and a private array."""
    text = f"""
let%kernel k (a : {type_} vector) (direct : {type_} vector) (staged : {type_} vector) (kept : {type_} vector) =
  let%shared (s : {type_}) = {2 * n} in
  let%shared (t : {type_}) = {2 * n} in
  let p : {type_} array = create_array {n} Local in
  let q : {type_} array = create_array {n} Local in
  let base = block_idx_x * {2 * n} and own = thread_idx_x * {n} and other = (1 - thread_idx_x) * {n} in
  Array.blit_aligned a (base + own) direct (base + other) {n};
  Array.blit_aligned a (base + own) s own {n};
  barrier ();
  Array.blit_aligned s other p 0 {n};
  Array.blit_aligned p 0 q 0 {n};
  Array.blit_aligned q 0 t own {n};
  barrier ();
  Array.blit_aligned t other s own {n};
  barrier ();
  Array.blit_aligned s other staged (base + own) {n};
  Array.blit_aligned a (base + other) p 0 {n};
  Array.blit_aligned p 0 kept (base + own) {n}
[@@block 2]"""
    a = noise(type_, 4 * n)
    swapped = a.reshape(2, 2, n)[:, ::-1]
    wanted = {"direct": swapped, "staged": swapped, "kept": swapped}
    return Example(TYPES + text, {"a": a}, wanted, (2, 1, 1), refused_by=_without_metal(type_))


def async_copies(type_, n):
    text = f"""
let%kernel k (a : {type_} vector) (out : {type_} vector) =
  let%shared (s : {type_}) = {2 * n} in
  Array.blit_async a (global_idx_x * {n}) s (thread_idx_x * {n}) {n};
  async_commit ();
  async_wait 0;
  barrier ();
  for i = 0 to {n - 1} do out.(global_idx_x * {n} + i) <- s.((1 - thread_idx_x) * {n} + i) done
[@@block 2]"""
    a = noise(type_, 4 * n)
    return Example(TYPES + text, {"a": a}, {"out": a.reshape(2, 2, n)[:, ::-1]}, (2, 1, 1))


def copy_from_a_table():
    text = """
let squares = Array.init 16 (fun i -> i * i)
let%kernel k (out : int32 vector) = Array.blit_aligned squares (12 - 4 * thread_idx_x) out (4 * thread_idx_x) 4
[@@block 4]"""
    return Example(text, {}, {"out": (np.arange(16) ** 2).reshape(4, 4)[::-1]})


def packed(type_, n, narrow):
    """Copies of `n` elements pack the array, which is then used by element, and by copies of `narrow` elements."""
    size = 8 * n
    text = f"""
let%kernel k (a : {type_} vector) (order : int32 vector) (out : {type_} vector) (picked : {type_} vector)
    (runs : {type_} vector) =
  let%shared (s : {type_}) = {size + 1} in
  let t = thread_idx_x and base = block_idx_x * {size} in
  Array.blit_aligned a (base + t * {n}) s (t * {n}) {n};
  if t = 0 then s.({size}) <- a.(1);
  barrier ();
  if t <> 2 then s.(Int64.of_int32 (order.(t) land 7)) <- a.(20 - t);
  barrier ();
  if t >= 5 then Array.blit_aligned a (t * {narrow}) s ({size} - (order.(t) land 7 + 1) * {narrow}) {narrow};
  barrier ();
  let at = mut 0 in
  while at < 3 && (s.(order.(at) land 7) = s.(order.(at) land 7) || t >= 0) do at := at + 1 done;
  picked.(global_idx_x) <- (if t < 6 then s.(order.(t + 2) * 3 mod {size}) else s.({size - 3} + at));
  Array.blit_aligned s (order.(t) * {narrow}) runs (global_idx_x * {narrow}) {narrow};
  Array.blit_aligned s (t * {n}) out (base + t * {n}) {n}
[@@block 8]"""
    a, order = noise(type_, 2 * size), np.array([3, 6, 1, 4, 7, 2, 5, 0])
    s = a.reshape(2, size).copy()
    for t in (0, 1, 3, 4, 5, 6, 7):
        s[:, order[t]] = a[20 - t]
    for t in (5, 6, 7):
        s.reshape(2, -1, narrow)[:, -1 - order[t]] = a.reshape(-1, narrow)[t]
    picked = np.concatenate([s[:, order[2:] * 3 % size], np.full((2, 2), a[1])], axis=1)
    wanted = {"out": s, "picked": picked, "runs": s.reshape(2, -1, narrow)[:, order]}
    return Example(text, {"a": a, "order": order}, wanted, (2, 1, 1), refused_by=_without_metal(type_))


def indices_that_are_overwritten(type_):
    """Each index is loaded from a cell that its own statement writes, so it has to be evaluated only once."""
    text = f"""
let%kernel k (a : {type_} vector) (out : {type_} vector) =
  let%shared (s : {type_}) = 64 in
  let at x = Int32.of_{type_} x in
  Array.blit_aligned a 0 s 0 64;
  s.(at s.(5)) <- s.(9);
  Array.blit_aligned a 32 s (at s.(16)) 16;
  Array.blit_aligned a 56 s (at s.(8)) 8;
  Array.blit_aligned a 40 s (at s.(2)) 2;
  Array.blit_aligned s 0 out 0 64
[@@block 1]"""
    out = np.arange(64)
    out[5], out[16:32], out[8:16], out[2:4] = 9, range(32, 48), range(56, 64), (40, 41)
    return Example(text, {"a": np.arange(64)}, {"out": out})


def packed_branch_chain():
    links = " else ".join(f"if s.((t + {n}) * 3 mod 32) = 7 then out.(t) <- {n}" for n in range(30))
    text = f"""
let%kernel k (a : int32 vector) (out : int32 vector) =
  let%shared (s : int32) = 32 in
  let t = thread_idx_x in
  if t < 8 then Array.blit_aligned a (4 * t) s (4 * t) 4;
  barrier ();
  {links} else out.(t) <- -1
[@@block 32]"""
    links_passed = (13 - np.arange(32)) % 32
    return Example(text, {"a": np.arange(32)}, {"out": np.where(links_passed < 30, links_passed, -1)})


def async_copies_in_a_loop():
    """The indices advance with the loop through arithmetic that may wrap."""
    text = """
let%kernel k (a : int32 vector) (out : int32 vector) =
  let%shared (s : int32) = 16 in
  let from = mut 0 in
  for i = 0 to 3 do
    Array.blit_async a (from lxor 4) s (4 * i) 4;
    async_commit ();
    from := from + 4
  done;
  async_wait 0;
  Array.blit_aligned s 0 out 0 16
[@@block 1]"""
    return Example(text, {"a": np.arange(16)}, {"out": np.arange(16) ^ 4})


def packed_tiles():
    text = """
let%kernel k (a : float16 vector) (c : float32 vector) =
  let%shared (s : float16) = 512 in
  let%shared (sums : float32) = 256 in
  Array.blit_aligned a (16 * thread_idx_x) s (16 * thread_idx_x) 16;
  barrier ();
  let product = Mma.mad (Mma.load_a s 0 32) (Mma.load_b_transposed s (16 * block_idx_x + 16) 32) (Mma.zero ()) in
  Mma.store sums 0 16 (Mma.map (fun x -> x *. 2.0 +. 1.0) product);
  barrier ();
  Array.blit_aligned sums (8 * thread_idx_x) c (8 * thread_idx_x) 8
[@@block 32] [@@warp 32]"""
    a = np.random.default_rng(0).integers(-4, 5, (16, 32))
    return Example(text, {"a": a}, {"c": a[:, :16] @ a[:, 16:].T * 2 + 1}, refused_by=("opencl",))


_ON_ANY_NUMBER = {"add": np.add, "sub": np.subtract, "min": np.fmin, "max": np.fmax}
_ON_INTEGERS = {"logand": np.bitwise_and, "logor": np.bitwise_or, "logxor": np.bitwise_xor}


def atomics_on_fields():
    """Four threads update fields of one record in a vector and one in a shared array, and a fifth uses other fields."""
    text = """
        type body = { alive : bool; force : float32 Vec2.t; hits : int32 }
        let%kernel k (v : body vector) (old : float32 vector) =
          let%shared (s : body) = 1 in
          let t = thread_idx_x in
          if t = 0 then s.(0) <- v.(1);
          barrier ();
          let update m =
            if t = 4 then m.(0).force.x <- m.(0).force.x +. 1.0
            else begin
              ignore (Atomic.add_to m.(0).force.y (float t));
              ignore (Atomic.sub_to m.(0).hits 1)
            end
          in
          update v;
          update s;
          barrier ();
          if t = 0 then begin
            old.(0) <- Atomic.add_to v.(0).force.y s.(0).force.y;
            s.(0).force <- Vec2.scale 2.0 s.(0).force;
            old.(1) <- Atomic.exchange_to s.(0).force.y 0.5;
            v.(1) <- s.(0)
          end
        [@@block 5]"""
    body = np.dtype([("alive", "i4"), ("force", [("x", "f4"), ("y", "f4")]), ("hits", "i4")])
    before = np.array([(1, (1, 2), 10), (1, (3, 4), 20)], body)
    after = np.array([(1, (2, 18), 6), (1, (8, 0.5), 16)], body)
    return Example(text, {"v": before}, {"v": after, "old": np.array([8, 20], np.float32)})


def atomics(type_, memory):
    """Each operation has a row of 8 cells, one for each thread, and a row in which four threads share each of two.

    Only the first row gives old values, because those of the second depend on the order of the threads.
    """
    is_float = "float" in type_
    if is_float:
        start = np.array([1.5, -2, np.nan, 4, np.nan, -np.inf, 8, 0.25], type_)
        x = np.array([0.5, -3, 1, np.nan, np.nan, 2, 8, -1], type_)
    else:
        start, x = noise(type_, 16).reshape(2, 8)
        x[:2] = np.iinfo(type_).min, start[1]
    shared = np.arange(8) * 5 % 2
    lines, given, cells, old = [], [], [], []

    def row(call, before, after, operand=x):
        lines.append(call.format(at=f"({8 * len(cells)} + t)", x=f"x.({8 * len(cells)} + t)", old=8 * len(old)))
        given.append((before, operand))
        cells.append(after)
        if "{old}" in call:
            old.append(before)

    for name, function in (_ON_ANY_NUMBER if is_float else _ON_ANY_NUMBER | _ON_INTEGERS).items():
        # The sign of a sum that is a NaN is not defined.
        has_no_nan = is_float and name in ("add", "sub")
        before, operand = (np.nan_to_num(each, nan=3, neginf=-5) if has_no_nan else each for each in (start, x))
        row(f"old.({{old}} + t) <- Atomic.{name} m {{at}} {{x}}", before, function(before, operand), operand)
        before = np.roll(before, -1)
        after = before.copy()
        with np.errstate(invalid="ignore"):
            function.at(after, shared, operand)
        row(f"ignore (Atomic.{name} m ({8 * len(cells)} + t * 5 mod 2) {{x}})", before, after, operand)
    row("old.({old} + t) <- Atomic.exchange m {at} {x}", start, x)
    row("ignore (Atomic.exchange m {at} {x})", start, x)
    row("old.({old} + t) <- Atomic.load m {at}", start, start)
    row("ignore (Atomic.load m {at})", start, start)
    row("Atomic.store m {at} {x}", start, x)
    row("old.({old} + t) <- Atomic.load x {at}", x, x)
    if not is_float:
        row("old.({old} + t) <- Atomic.compare_exchange m {at} {x} 9", start, np.where(start == x, 9, start))

    size = 8 * len(cells)
    enter, leave = {
        "vector": ("let m = v in", "()"),
        "shared": (
            f"let%shared (m : {type_}) = {size} in each_row (fun i -> m.(i + t) <- v.(i + t));",
            "each_row (fun i -> v.(i + t) <- m.(i + t))",
        ),
        "packed": (
            f"let%shared (m : {type_}) = {size} in if t < 2 then copy v m t;",
            "if t < 2 then copy m v t",
        ),
    }[memory]
    text = f"""
let each_row f = for i = 0 to {len(cells) - 1} do f (8 * i) done
let copy a b t = each_row (fun i -> Array.blit_aligned a (i + 4 * t) b (i + 4 * t) 4)
let%kernel k (v : {type_} vector) (x : {type_} vector) (old : {type_} vector) =
  let t = thread_idx_x in
  {enter}
  barrier ();
  {"; ".join(lines)};
  barrier ();
  {leave}
[@@block 8]"""
    v, operands = (np.concatenate(each) for each in zip(*given, strict=True))
    wanted = {"v": np.concatenate(cells), "old": np.concatenate(old)}
    return Example(text, {"v": v, "x": operands}, wanted, refused_by=("metal",) if "64" in type_ else ())


def variants():
    text = """
let make n =
  let shape = match n mod 3 with 0 -> Dot | 1 -> Circle (float n) | _ -> Box (Int16.of_int32 (-n), 0.5, n > 11) in
  match n mod 4 with
  | 0 -> Nothing
  | 1 -> Plain shape
  | 2 -> Both (Int64.of_int32 (-n) lsl 33, if n > 2 then Some shape else None)
  | _ -> Tagged ((if n > 11 then Blue else Green), Uint8.{ r = of_int32 n; g = of_int32 255; b = of_int32 7 })
let size = function
  | Dot -> 1
  | Circle r -> int_of_float r
  | Box (w, h, big) -> Int32.of_int16 w * int_of_float (h *. 4.0) + (if big then 1000 else 0)
let score = function
  | Nothing -> -1
  | Plain shape -> size shape
  | Both (wide, shape) -> Int32.of_int64 (wide asr 32) + (match shape with Some shape -> size shape | None -> 500)
  | Tagged (colour, c) -> Int32.(of_uint8 c.r + of_uint8 c.g * of_uint8 c.b) + (if colour = Blue then 1 else 0)
let%kernel k (scores : int32 vector) (given : nested vector) (same : bool vector) =
  let%shared (s : nested) = 24 in
  let t = thread_idx_x in
  s.(t) <- make t;
  barrier ();
  scores.(t) <- score s.(23 - t);
  same.(t) <- (match given.(t) with Both (_, Some (Box (_, _, big))) -> big | Tagged (Blue, _) -> true | _ -> false)
[@@block 24]"""

    def score(n):
        size = (1, n, -2 * n + 1000 * (n > 11))[n % 3]
        return (-1, size, -2 * n + (size if n > 2 else 500), n + 255 * 7 + (n > 11))[n % 4]

    given = noise("nested", 24)
    # The words of a `nested` are its tag, padding, and then its payload. A `Both` has two words before its option.
    words = given.view(np.int32).reshape(24, -1)
    words[:2, 0], words[:2, 4:9] = 2, [[1, 2, 0, 0, 1], [1, 2, 0, 0, 0]]
    is_big_box = (words[:, 0] == 2) & (words[:, 4] == 1) & (words[:, 5] == 2) & (words[:, 8] == 1)
    same = is_big_box | (words[:, 0] == 3) & (words[:, 2] == 2)
    return Example(TYPES + text, {"given": given}, {"scores": [score(23 - t) for t in range(24)], "same": same})


def zeros():
    """A load that is out of range gives a zero, of a type that is small enough to write out, and of one that is not."""
    text = """
type 'a four = { a : 'a; b : 'a; c : 'a; d : 'a }
let%kernel k (small : holder vector) (large : padded four four vector) (few : holder vector)
    (many : padded four four vector) =
  few.(thread_idx_x) <- small.(thread_idx_x + 2);
  many.(thread_idx_x) <- large.(thread_idx_x + 2)
[@@block 4] [@@bounds all]"""
    text = TYPES + text
    given, wanted = {}, {}
    for source, name in zip(kernel_of(text).parameters, ("few", "many"), strict=False):
        given[source.name], wanted[name] = np.zeros((2, 4), dtype_of(source.element))
        _fill(given[source.name], source.element, np.random.default_rng(0))
        wanted[name][:2] = given[source.name][2:]
    return Example(text, given, wanted)


def tensors():
    text = """
        let%kernel k (t : int32 tensor3) (m : int32 matrix) =
          let i = thread_idx_y and j = thread_idx_x in
          let row = Matrix.row m i in
          ignore (Atomic.add row j (t.{1, j, i} - t.{0, j, Int64.of_int32 (i + 1)}))
        [@@block 3, 2] [@@grid 1]"""
    t, m = np.arange(24).reshape(2, 3, 4) ** 2, np.arange(6).reshape(2, 3)
    return Example(text, {"t": t, "m": m}, {"m": m + (t[1, :, :2] - t[0, :, 1:3]).T})


def tiles():
    text = """
        let%kernel k (a : float32 matrix) (out : float32 matrix) =
          let t = Tile.load a 0 0 4 8 in
          let start = Tile.map2 ( +. ) (Tile.make 4 4 1.0) (Tile.reduce_rows max t) in
          Tile.store out 0 0 (Tile.mad t (Tile.transpose t) start)
        [@@grid 1]"""
    a = np.arange(24.0).reshape(3, 8)
    return Example(text, {"a": a, "out": np.zeros((3, 3))}, {"out": a @ a.T + 1 + a.max(1, keepdims=True)})


EXAMPLES = {
    **{f"copy {n} {type_}": partial(copies, type_, n) for type_, counts in COPIED.items() for n in counts},
    **{
        f"async {n} {type_}": partial(async_copies, type_, n)
        for type_, n in (("int8", 2), ("uint16", 2), ("float32", 8), ("int32", 128), ("point", 4), ("shape", 2))
    },
    "copy from a table": copy_from_a_table,
    **{
        f"packed {type_} by {n} and {narrow}": partial(packed, type_, n, narrow)
        for type_, n, narrow in (
            ("int8", 16, 8),
            ("uint8", 8, 4),
            ("int16", 8, 2),
            ("float16", 8, 4),
            ("float32", 4, 2),
            ("int32", 2, 1),
            ("float64", 2, 1),
        )
    },
    **{f"overwritten {type_} indices": partial(indices_that_are_overwritten, type_) for type_ in ("int8", "int32")},
    "packed branch chain": packed_branch_chain,
    "async in a loop": async_copies_in_a_loop,
    "packed tiles": packed_tiles,
    **{
        f"atomics {type_} {memory}": partial(atomics, type_, memory)
        for type_ in ("int32", "uint32", "int64", "uint64", "float32", "float64")
        for memory in ("vector", "shared", "packed")
    },
    "atomics on fields": atomics_on_fields,
    "tensors": tensors,
    "tiles": tiles,
    "variants": variants,
    "zeros": zeros,
}
