"""Layout, wide copies and atomics."""

import re

import numpy as np
import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir.target import target_names
from sarekc.runtime import compilers
from tests.backends.building import accepted, files_of, text_of
from tests.support.capabilities import has, skip_without
from tests.support.tools import require

LAYOUT = """
type small = { a : int8; b : float16; c : uint8; flag : bool }
type inner = Nothing | Pair of int16 * int64 | Small of small
type colour = Red | Green
type outer = Bare | Flag of bool | Nested of inner * float32 | Colour of colour
type whole = { first : uint8; outer : outer; length : int32; small : small }

let small n = { a = Int8.of_int (-n); b = Float16.of_int n; c = Uint8.of_int (200 + n); flag = n mod 2 = 1 }
let known =
  [| Bare; Flag true; Nested (Pair (Int16.of_int (-3), -5L), 1.5); Nested (Small (small 3), 2.0); Colour Green |]

let of_small s = Int32.of_int8 s.a + 10 * Int32.of_float16 s.b + Int32.of_uint8 s.c + (if s.flag then 1000 else 0)
let score = function
  | Bare -> 1
  | Flag f -> if f then 2 else 3
  | Nested (Nothing, _) -> 4
  | Nested (Pair (a, b), x) -> Int32.of_int16 a * Int32.of_int64 b + int_of_float (2.0 *. x)
  | Nested (Small s, _) -> of_small s
  | Colour c -> if c = Green then 5 else 6

let%kernel fill (ws : whole vector) (on : bool) (seed : small) =
  let i = thread_idx_x in
  let%shared (s : whole) = 8 in
  let outer = if i < 5 then known.(i) else if i = 5 then Flag (not on) else Nested (Small (small i), 0.0) in
  s.(i) <- { first = Uint8.of_int i; outer; length = 77; small = if i = 0 then seed else small i };
  barrier ();
  ws.(i) <- s.(7 - i)
[@@block 8] [@@grid 1]

let%kernel scores (ws : whole vector) (out : int32 vector) =
  let i = thread_idx_x in
  out.(i) <- score ws.(i).outer
[@@block 8] [@@grid 1]

let%kernel neighbours (bytes : uint8 vector) (halves : int16 vector) =
  let i = global_idx_x in
  bytes.(i) <- Uint8.of_int (i + 1);
  halves.(i) <- Int16.of_int (-i)
"""
SMALL = np.dtype([("a", "i1"), ("b", "f2"), ("c", "u1"), ("flag", "i4")], align=True)
OUTER = np.dtype({"names": ["tag", "payload"], "formats": ["i4", "V32"], "offsets": [0, 8], "itemsize": 40})
WHOLE = np.dtype(
    {"names": ["first", "outer", "length", "small"], "formats": ["u1", OUTER, "i4", SMALL], "offsets": [0, 8, 48, 52]}
)


def test_one_layout(executor):
    program, wholes, out = executor.load(LAYOUT), np.zeros(8, WHOLE), np.zeros(8, np.int32)
    program.fill(wholes, True, {"a": -9, "b": 0.5, "c": 9, "flag": True})
    wholes = wholes[::-1].copy()
    assert wholes["first"].tolist() == list(range(8))
    assert wholes["length"].tolist() == [77] * 8
    assert wholes["outer"]["tag"].tolist() == [0, 1, 2, 2, 3, 1, 2, 2]
    assert wholes["small"].tolist() == [(-9, 0.5, 9, 1), *((-n, n, 200 + n, n % 2) for n in range(1, 8))]
    payload = wholes["outer"]["payload"][2].tobytes()
    fields = [np.frombuffer(payload, kind, 1, at)[0] for kind, at in (("i4", 0), ("i2", 8), ("i8", 16), ("f4", 24))]
    assert fields == [1, -3, -5, 1.5]
    program.scores(wholes, out)
    assert out.tolist() == [1, 2, 18, 1230, 5, 3, 260, 1270]

    small, halves = np.zeros(301, np.uint8), np.zeros(301, np.int16)
    program.neighbours(small, halves)
    assert (small.tolist(), halves.tolist()) == ([(i + 1) % 256 for i in range(301)], [-i for i in range(301)])


ELEMENTS = {
    "float32": np.dtype("f4"),
    "int64": np.dtype("i8"),
    "int8": np.dtype("i1"),
    "float16": np.dtype("f2"),
    "triple": np.dtype([("x", "f4"), ("y", "i4"), ("z", "i4")]),
    "mixed": np.dtype([("big", "i8"), ("low", "i2"), ("high", "u2"), ("real", "f4")]),
    "choice": np.dtype([("tag", "i4"), ("payload", "V4")]),
}
COPIES = """
type triple = { x : float32; y : int32; z : bool }
type mixed = { big : int64; low : int16; high : uint16; real : float32 }
type choice = Left of int32 | Right of float32
""" + "".join(
    f"""
let%kernel copy_{name} (src : {name} vector) (dst : {name} vector) =
  let%shared (s : {name}) = 256 in
  let%shared (far : {name}) = 512 in
  let t = thread_idx_x and mine = Array.make 16 src.(0) in
  let at = 64 * t and last = Vector.length src / 16 - 1 in
  Array.blit_async src at s at 16;
  async_commit ();
  Array.blit_aligned src (at + 16) mine 0 16;
  Array.blit_aligned mine 0 s (at + 16) 16;
  Array.blit_aligned src (at + 32) s (at + 32) 4;
  Array.blit_aligned src (at + 36) s (at + 36) 2;
  Array.blit_aligned src (at + 38) s (at + 38) 1;
  for j = 39 to last do s.(at + j) <- src.(at + j) done;
  if t = 0 then Array.blit_aligned src 512 far 0 512;
  async_wait 0;
  barrier ();
  let at = 64 * (3 - t) in
  Array.blit_aligned s at dst at 32;
  Array.blit_aligned s (at + 32) mine 0 16;
  Array.blit_aligned mine 0 dst (at + 32) 8;
  Array.blit_aligned mine 8 dst (at + 40) 4;
  Array.blit_aligned s (at + 44) mine 0 2;
  Array.blit_aligned mine 0 dst (at + 44) 2;
  Array.blit_aligned s (at + 46) dst (at + 46) 2;
  for j = 48 to last do dst.(at + j) <- s.(at + j) done;
  if t = 1 then (Array.blit_aligned src 256 dst 256 256; Array.blit_aligned far 0 dst 512 512)
[@@block 4] [@@grid 1]
"""
    for name in ELEMENTS
)


def test_copies_between_all_memories(executor):
    program, random = executor.load(COPIES), np.random.default_rng(1)
    for name, dtype in ELEMENTS.items():
        source = np.frombuffer(random.bytes(1024 * dtype.itemsize), np.uint8) & 0xBF
        source = source.view(dtype)
        for flag in {"z", "tag"}.intersection(dtype.names or ()):
            source[flag] &= 1
        destination = np.zeros(1024, dtype)
        program[f"copy_{name}"](source, destination)
        assert destination.tobytes() == source.tobytes(), name


def test_wide_copies_stay_wide_and_in_registers():
    require("nvrtc")
    text = """let%kernel k (a : float32 vector) (b : float32 vector) =
      let%shared (s : float32) = 2048 in
      let x = Array.create Float32 8 and at = 8 * thread_idx_x in
      Array.blit_async a at s at 8; async_commit (); async_wait 0; barrier ();
      Array.blit_aligned s (2040 - at) x 0 8;
      x.(1) <- x.(0) +. x.(7);
      Array.blit_aligned x 0 b at 8"""
    ptx = compilers.to_ptx(*files_of(text, "cuda"), "sm_80")
    accesses = re.findall(r"cp\.async\.cg|(?:ld|st)\.(?:shared|global|local)(?:\.v4)?", ptx)
    assert accesses == ["cp.async.cg"] * 2 + ["ld.shared.v4"] * 2 + ["st.global.v4"] * 2
    assert "shared vec4 s[512];" in text_of(text, "vulkan")


def atomic_kernel(type_):
    """Cell n of both the shared array and the vector takes operation n from each thread."""
    ops = ["add", "sub", "min", "max", *(() if "float" in type_ else ("logand", "logor", "logxor"))]
    updates = "; ".join(f"ignore (Atomic.{op} v {number} x)" for number, op in enumerate(ops))
    swap = "" if "float" in type_ else "olds.(at + 2) <- Atomic.compare_exchange v 7 xs.(2) xs.(3);"
    return f"""
let%kernel on_{type_} (xs : {type_} vector) (value : {type_} vector) (copy : {type_} vector) (olds : {type_} vector) =
  let%shared (s : {type_}) = 8 in
  let t = thread_idx_x in
  let x = xs.(t) in
  let update v at =
    {updates};
    if t = 0 then begin
      Atomic.store v 7 xs.(1);
      olds.(at) <- Atomic.load v 7;
      olds.(at + 1) <- Atomic.exchange v 7 xs.(2);
      {swap}
      olds.(at + 3) <- Atomic.add v 7 x
    end in
  if t = 0 then Array.blit_aligned value 0 s 0 8;
  barrier ();
  update s 0; update value 4;
  barrier ();
  if t < 8 then copy.(t) <- s.(t)
[@@block 64] [@@grid 1]
"""


def atomic_types(target):
    return ["int32", "uint32", "float32", *["int64", "uint64", "float64"] * has(target, "64-bit atomics")]


def test_atomics(executor):
    types = atomic_types(executor.target)
    program = executor.load("".join(map(atomic_kernel, types)))
    for type_ in types:
        xs = ((np.arange(64) * 37 % 101 - 40) * (2**33 + 1 if "64" in type_ else 1)).astype(type_)
        value, copy, olds = np.full(8, 5, type_), np.zeros(8, type_), np.zeros(8, type_)
        is_float = "float" in type_
        value[2:4] = np.nan if is_float else 5
        program[f"on_{type_}"](xs, value, copy, olds)
        every, five = np.append(xs, value.dtype.type(5)), np.full(1, 5, type_)
        expected = [*(five + xs.sum(dtype=type_)), *(five - xs.sum(dtype=type_)), xs.min(), xs.max()]
        bitwise = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
        expected += [5] * 3 if is_float else [op.reduce(every) for op in bitwise]
        last = xs[2:3] if is_float else xs[3:4]
        assert value.tolist() == copy.tolist() == [*expected, *(last + xs[:1])], type_
        assert olds.tolist() == [xs[1], xs[1], 0 if is_float else xs[2], *last] * 2, type_


@pytest.mark.parametrize("target", target_names())
def test_compilers_do_not_warn(target):
    accepted(LAYOUT + COPIES + "".join(map(atomic_kernel, atomic_types(target))), target)


CHOICES = """
type point = { x : int32; y : int32 }
type pair
[@@sarek.device { size = 8; cuda = "int2"; opencl = "int2"; vulkan = "ivec2"; metal = "int2";
  hip = "int2"; wgsl = "vec2i"; cpu = "int64_t" }]
let table = [| { x = 1; y = 2 }; { x = 3; y = 4 } |]
let swap p = { x = p.y; y = p.x }

let%kernel k (given : point) (points : point vector) (out : point vector) (pairs : pair vector) =
  let i = thread_idx_x in
  let mine = { x = i; y = i } in
  out.(i) <- (if i = 0 then given else if i = 1 then table.(i) else if i = 2 then swap mine else points.(i - 3));
  out.(i + 5) <- (if i = 0 then swap given else if i = 1 then mine else { x = 9; y = i });
  if i = 0 then (pairs.(0) <- pairs.(1); pairs.(1) <- pairs.(2))
[@@block 5] [@@grid 1] [@@bounds all]
"""


def test_choices_between_structs_in_different_memories(executor):
    point = np.dtype([("x", "i4"), ("y", "i4")])
    out, pairs = np.zeros(10, point), np.array([7, 8], np.int64)
    executor.load(CHOICES).k({"x": 5, "y": 6}, np.array([(7, 8)], point), out, pairs.view("V8"))
    assert out.tolist() == [(5, 6), (3, 4), (2, 2), (7, 8), (0, 0), (6, 5), (1, 1), (9, 2), (9, 3), (9, 4)]
    assert pairs.tolist() == [8, 0]
    if executor.target:
        accepted(CHOICES, executor.target)


def test_glsl_copies_a_struct_out_of_its_buffer_before_choosing_it():
    assert "? sarek_copy_Point(points[i - 3]) :" in text_of(CHOICES, "vulkan")


HANDOVER = """
let%kernel k (data : int32 vector) (flag : int32 vector) (given : int32 vector) (out : int32 vector) =
  if thread_idx_x = 0 then begin
    data.(block_idx_x) <- given.(block_idx_x);
    memory_fence_device ();
    if Atomic.add flag 0 1 = grid_dim_x - 1 then begin
      memory_fence_device ();
      for i = 0 to grid_dim_x - 1 do out.(0) <- out.(0) + data.(i) done
    end
  end;
  memory_fence_block ()
[@@block 32] [@@grid Vector.length data]
"""


def test_the_last_block_sees_what_the_others_wrote(executor):
    skip_without(executor.target, "device fences")
    out = np.zeros(1, np.int32)
    executor.load(HANDOVER).k(np.zeros(50, np.int32), np.zeros(1, np.int32), np.arange(50, dtype=np.int32), out)
    assert out[0] == 1225


@pytest.mark.parametrize(
    ("target", "phrases"),
    [
        ("cuda", ["int* data,", "int* flag,"]),
        ("opencl", ["__global int* data,", "membar.gl"]),
        ("vulkan", ["coherent buffer sarek_data_buffer", "restrict readonly buffer sarek_given_buffer"]),
        ("metal", ["coherent(device) device int* data"]),
    ],
)
def test_a_vector_that_threads_share_is_not_cached(target, phrases):
    (file,) = accepted(HANDOVER, target)
    assert [phrase for phrase in phrases if phrase not in file.text] == []


def test_metal_atomics_keep_a_vector_coherent():
    kernel = """let%kernel {} (n : int32 vector) (x : float32 vector) =
      ignore (Atomic.compare_exchange n 0 0 1); ignore (Atomic.max x 0 1.0); {}
    """
    (file,) = accepted(kernel.format("fenced", "memory_fence_device ()") + kernel.format("plain", "()"), "metal")
    fenced, plain = (re.search(rf"(?s)void {name}\(.*?\n}}", file.text)[0] for name in ("fenced", "plain"))
    assert fenced.count("device atomic_") == fenced.count("(coherent(device) device atomic_") == 3, "the max is two"
    assert "coherent" not in plain
    assert file.text.count("(coherent(device) device atomic_") == 3 + 2, "and the two functions that they call"


@pytest.mark.parametrize(
    ("body", "is_fenced"),
    [
        ("v.(t) <- 1; barrier (); out.(t) <- v.(63 - t)", True),
        ("v.(t) <- 1; barrier (); v.(63 - t) <- 2", True),
        ("if block_idx_x = 0 then (barrier (); v.(t) <- 1) else (barrier (); v.(t) <- 2)", False),
        ("if block_idx_x = 0 then v.(t) <- 1 else barrier (); barrier (); out.(t) <- v.(63 - t)", True),
        ("for i = 0 to 3 do v.((t + i) land 63) <- i; barrier () done", True),
        ("let x = v.(t) in barrier (); out.(t) <- x + v.(63 - t)", False),
    ],
)
def test_a_barrier_fences_vectors_only_where_that_orders_something(body, is_fenced):
    text = f"let%kernel k (v : int32 vector) (out : int32 vector) = let t = thread_idx_x in {body}"
    fences = {
        "opencl": "CLK_GLOBAL_MEM_FENCE",
        "vulkan": "gl_StorageSemanticsBuffer",
        "metal": "mem_device",
    }
    assert [fence in text_of(text, target) for target, fence in fences.items()] == [is_fenced] * 3
    assert ("coherent" in text_of(text, "vulkan")) == is_fenced


def reversal(name, element, length):
    return f"""
let%kernel {name} (v : {element} vector) =
  let%shared (s : {element}) = {length} in
  s.({length - 1} - thread_idx_x) <- v.(thread_idx_x);
  barrier ();
  v.(thread_idx_x) <- s.({length - 32} + thread_idx_x)
[@@block 32] [@@grid 1]
"""


def test_cuda_takes_large_shared_memory_at_launch():
    (file,) = accepted(reversal("small", "int32", 12288) + reversal("large", "int32", 20000), "cuda")
    assert [(each.shared_bytes, each.dynamic_shared_bytes) for each in file.entry_points] == [
        (49152, 0),
        (80000, 80000),
    ]


OVERLAID = (
    reversal("one", "int32", 1024)
    + reversal("two", "int32", 2048)
    + reversal("three", "float32", 512)
    + "let%pipeline all (a : int32 vector) (b : int32 vector) (c : float32 vector) = one a; two b; three c"
)


def test_members_of_a_fused_kernel_share_their_shared_memory(executor):
    vectors = [np.arange(32, dtype=dtype) + 100 * number for number, dtype in enumerate(("i4", "i4", "f4"))]
    expected = [vector[::-1].tolist() for vector in vectors]
    executor.load(OVERLAID).all(*vectors)
    assert [vector.tolist() for vector in vectors] == expected
    if executor.target:
        entries = [entry for file in accepted(OVERLAID, executor.target) for entry in file.entry_points]
        sizes = [entry.shared_bytes for entry in entries if entry.kernel.members]
        assert sizes == [8192 + 2048 * (executor.target in ("vulkan", "wgsl"))]


TWO_TYPES = """
let%kernel word (v : int16 vector) (w : int16 vector) (out : int32 vector) (i : int32) (j : int32) =
  v.(i) <- Int16.of_int 1;
  Array.blit_aligned w 0 v j 2;
  out.(0) <- Int16.to_int v.(i)
[@@block 1] [@@grid 1]

let%kernel atomic (v : float32 vector) (out : float32 vector) =
  v.(0) <- 1.0;
  out.(0) <- Atomic.load v 0;
  v.(0) <- 2.0;
  Atomic.store v 0 3.0;
  out.(1) <- v.(0)
[@@block 1] [@@grid 1]
"""


def test_accesses_of_different_types_to_one_cell_stay_in_order(executor):
    program, integers, floats = executor.load(TWO_TYPES), np.zeros(1, np.int32), np.zeros(2, np.float32)
    program.word(np.zeros(2, np.int16), np.array([7, 8], np.int16), integers, 0, 0)
    program.atomic(np.zeros(1, np.float32), floats)
    assert (integers.tolist(), floats.tolist()) == ([7], [1.0, 3.0])
    if executor.target:
        accepted(TWO_TYPES, executor.target)


def test_no_pointer_is_cast_to_a_type_that_clang_would_take_for_other_memory():
    assert "uint*)&v[" not in text_of(TWO_TYPES, "opencl").replace("aliasing_uint32", "")
    assert "*(device sarek_aliasing_uint32*)&v[args.j] =" in text_of(TWO_TYPES, "metal")


def test_vulkan_refuses_native_code_on_an_array_that_it_holds_as_bits():
    text = """let%kernel k (v : float32 vector) =
      let%shared (s : float32) = 1 in
      ignore (Atomic.exchange s 0 1.5);
      let x = mut 0.0 in [%native { vulkan = "${x} = ${s}[0];"; default = (x := s.(0)) }]; v.(0) <- x"""
    with pytest.raises(CompileError, match="`s` is held as integers for its atomics"):
        text_of(text, "vulkan")


def test_an_atomic_subtraction_of_the_least_integer_wraps(executor):
    text = "let%kernel k (o : int32 vector) (a : int32 vector) = ignore (Atomic.sub o 0 (min_int * a.(0)))"
    o = np.array([33], np.int32)
    executor.load(text).k(o, np.array([7], np.int32), grid=1, block=1)
    assert o[0] == 33 - 2**31
