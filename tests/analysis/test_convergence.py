import pytest

from sarekc.analysis.convergence import control_levels
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Uniformity
from tests.passes.helpers import analyse, expected, kernel_of

BLOCK, WARP, VARYING = Uniformity

PRELUDE = """
type pair = { a : int32; b : int32 }
let first (x : int32) (_y : int32) = x + 1
let swap p = { a = p.b; b = p.a }
let sign x = if x > 0 then 1 else if x < 0 then -1 else if x = 0 then 0 else 2
let rec halve x n = if x <= 1 then n else halve (x / 2) (n + 1)
let by_32 (x : int32) = x / 32
let trusted (x : int32) = assume_warp_uniform (x + 1)
let%sarek_intrinsic (clock : int32 -> int32) = { cuda = "clock() + %s"; default = (fun x -> x) }
let%sarek_intrinsic (twice : int32 -> int32) = { cuda = "2 * %s"; default = (fun x -> 2 * x) } [@@pure]
"""
WARPS_OF_32 = "[@@block 32, 4] [@@warp 32]"

CONDITIONS = [
    ("n > Vector.length v + block_idx_y + block_dim_x + grid_dim_x + global_size_x + warp_size", "", BLOCK),
    ("v.(block_idx_x) > 0", "", BLOCK),
    ("v.(warp_id) > 0", "", WARP),
    ("v.(lane_id) > 0", "", VARYING),
    ("global_idx_x > 0", "", VARYING),
    ("Atomic.add v 0 1 > 0", "", VARYING),
    ("warp_vote_any (tid > 3)", "", WARP),
    ("warp_shuffle tid n > 0", "", WARP),
    ("warp_shuffle n tid > 0", "", VARYING),
    ("warp_shuffle_xor tid 1 > 0", "", VARYING),
    ("Warp.reduce ( + ) tid > 0", "", WARP),
    ("Block.reduce ( + ) tid > 0", "", BLOCK),
    ("Block.broadcast tid 0 > 0", "", BLOCK),
    ("Block.scan ( + ) n > 0", "", VARYING),
    ("assume_uniform (tid > 0)", "", BLOCK),
    ("assume_warp_uniform tid > 0", "", WARP),
    ("assume_warp_uniform n > 0", "", BLOCK),
    ("trusted tid > 0", "", WARP),
    ("clock n > 0", "", VARYING),
    ("twice n > 0", "", BLOCK),
    ("twice tid > 0", "", VARYING),
    ('let x = mut 0 in [%native { cuda = "${x} = clock();"; default = (x := 1) }]; x > 0', "", VARYING),
    ('[%native { cuda = "__nanosleep(${n});"; default = () }]; n > 0', "", BLOCK),
    # Shapes.
    ("tid / warp_size > 0", "[@@block 96]", WARP),
    ("tid / warp_size > 0", "", VARYING),
    ("global_idx_x / warp_size > 0", "[@@block 96]", WARP),
    ("tid / warp_size > thread_idx_y * 0", "", VARYING),
    ("tid / warp_size > 0", "[@@block 48, 2]", VARYING),
    ("tid / warp_size > 0", "[@@block 16, 16]", WARP),
    ("(tid + 1) / warp_size > 0", "[@@block 64]", VARYING),
    ("tid / 32 > 0", "[@@block 64]", VARYING),
    ("tid / 32 > 0", "[@@block 64] [@@warp 32]", WARP),
    ("by_32 tid > 0", "[@@block 64] [@@warp 32]", WARP),
    ("tid lsr 5 > 0", "[@@warp 32] [@@block 96]", WARP),
    ("tid / 16 > 0", "[@@block 64] [@@warp 32]", VARYING),
    ("tid < 32", "[@@block 64] [@@warp 32]", WARP),
    ("tid <= 32", "[@@block 64] [@@warp 32]", VARYING),
    ("warp_size > tid", "[@@block 64]", WARP),
    ("(tid + (16 * thread_idx_y)) / 32 > 0", "[@@block 16, 16] [@@warp 32]", WARP),
    ("thread_idx_y > 0", WARPS_OF_32, WARP),
    ("global_idx_y > 0", WARPS_OF_32, WARP),
    ("thread_idx_y > 0", "[@@block 32, 4]", VARYING),
    ("thread_idx_y > 0", "[@@block 16, 4] [@@warp 32]", VARYING),
    ("thread_idx_z > 0", WARPS_OF_32, BLOCK),
    # Variables, by flow.
    ("let x = mut tid in x := n; x > 0", "", BLOCK),
    ("let x = mut 0 in if tid > 0 then x := 1; x > 0", "", VARYING),
    ("let x = mut 0 in if warp_id > 0 then x := 1; x > 0", "", WARP),
    ("let x = mut tid in if n > 0 then x := 1 else x := 2; x > 0", "", BLOCK),
    ("let x = mut tid in if n > 0 then x := 1; x > 0", "", VARYING),
    ("let x = mut 0 in for _i = 0 to tid do x := x + 1 done; x > 0", "", VARYING),
    ("let x = mut 0 and y = mut 0 in for _i = 0 to n do x := y; y := tid done; x > 0", "", VARYING),
    ("let x = mut 0 in while v.(x + tid) > 0 do x := x + 1 done; x > 0", "", VARYING),
    ("let rec f i = if i > n then i else if v.(tid) = i then 0 else f (i + 1) in f 0 > 0", "", VARYING),
    ("let rec f i s = if i > n then i else if v.(i) = 0 then 0 else f (i + 1) (s + tid) in f 0 0 > 0", "", BLOCK),
    ("(if tid > 0 then 1 else 2) > 0", "", VARYING),
    # Fields, tags and arrays.
    ("let p = { a = n; b = tid } in p.a > 0", "", BLOCK),
    ("let p = mut { a = n; b = n } in p.b <- tid; p.a > 0", "", BLOCK),
    ("let p = mut { a = n; b = n } in for _i = 0 to n do p.a <- p.b; p.b <- tid done; p.a > 0", "", VARYING),
    ("match (if n > 0 then Some tid else None) with Some _ -> true | None -> false", "", BLOCK),
    ("match (if n > 0 then Some tid else None) with Some x -> x > 0 | None -> false", "", VARYING),
    ("let xs = Array.make 4 n in xs.(n) > 0", "", BLOCK),
    ("let xs = Array.make 4 n in xs.(tid) <- 0; xs.(0) > 0", "", VARYING),
    ("let xs = Array.make 4 n in if tid > 0 then xs.(0) <- 0; xs.(0) > 0", "", VARYING),
    ("let xs = Array.make 4 n in Array.blit_aligned v (4 * tid) xs 0 4; xs.(0) > 0", "", VARYING),
    ("let xs = Array.make 4 { a = n; b = tid } in xs.(1).a > 0", "", BLOCK),
    # Helpers, call by call.
    ("first tid n > 0", "", VARYING),
    ("v.(0) <- first tid n; first n tid > 0", "", BLOCK),
    ("(swap { a = tid; b = n }).a > 0", "", BLOCK),
    ("(swap { a = tid; b = n }).b > 0", "", VARYING),
    ("sign tid > 0", "", VARYING),
    ("halve tid 0 > 0", "", VARYING),
]


def program(body, attributes=""):
    return (
        f"{PRELUDE}let%kernel k (v : int32 vector) (n : int32) =\n  let tid = thread_idx_x in\n  {body}\n{attributes}"
    )


def errors(text):
    with pytest.raises(CompileError) as raised:
        analyse(text)
    return raised.value


def codes(text):
    return [found.code for found in errors(text).diagnostics if found.severity == "error"]


@pytest.mark.parametrize(("condition", "attributes", "level"), CONDITIONS)
def test_the_level_of_a_condition(condition, attributes, level):
    kernel = kernel_of(program(f"if ({condition}) then memory_fence_block ()", attributes), bounds="none")
    assert [found for statement, found in control_levels(kernel).items() if isinstance(statement, ir.Fence)] == [level]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("if warp_id = 0 then barrier ()", "divergent-barrier"),
        ("if lane_id = 0 then warp_barrier ()", "divergent-warp"),
        ("if tid > 0 && warp_vote_any true then v.(0) <- 1", "divergent-warp"),
        ("for _i = 0 to tid do barrier () done", "divergent-barrier"),
        ("let x = mut 0 in while x < n do barrier (); x := x + tid done", "divergent-barrier"),
        ("let rec f i = barrier (); if i < tid then f (i + 1) in f 0", "divergent-barrier"),
        ("if tid > 0 then (barrier (); barrier (); warp_barrier ())", "divergent-barrier"),
        ("Grid.iter n (fun _ -> barrier ())", "divergent-barrier"),
    ],
)
def test_a_divergent_operation_is_one_error(body, code):
    assert codes(program(body)) == [code]


def test_operations_under_uniform_control_are_accepted():
    body = """
      if tid > 0 then v.(tid) <- 1;
      let s = mut (block_dim_x / 2) in
      while s > 0 do if tid < s then v.(tid) <- 2; barrier (); s := s / 2 done;
      if warp_id = 0 then v.(tid) <- Warp.scan ( + ) tid;
      Grid.iter_warps n (fun i -> v.(i) <- Warp.reduce ( + ) tid);
      Grid.iter_blocks n (fun i -> v.(i) <- Block.reduce ( + ) tid)"""
    assert analyse(program(body)).warnings == ()


def test_the_error_shows_the_chain_back_to_the_thread_id():
    text = """
        let%kernel k (v : int32 vector) =
          let tid = thread_idx_x in
          let rounds = mut 1 in
          if tid > 16 then rounds := 2;
          if Vector.length v > 0 then
            while rounds > 0 do
              barrier ();
              rounds := rounds - 1
            done
    """
    assert str(errors(text)) == expected("""
        k.sarek:7:7: error[divergent-barrier]: only some threads of a block may reach this barrier
           7 |       barrier ();
             |       ^^^^^^^^^^
          hint: move it to where the whole block runs it; if the block never splits here, say so with `assume_uniform`
        k.sarek:6:11: note: this loop's condition may differ between threads
           6 |     while rounds > 0 do
             |           ^^^^^^^^^^
        k.sarek:4:20: note: `rounds` is assigned here
           4 |   if tid > 16 then rounds := 2;
             |                    ^^^^^^^^^^^
        k.sarek:4:6: note: this condition may differ between threads
           4 |   if tid > 16 then rounds := 2;
             |      ^^^^^^^^
        k.sarek:2:7: note: `tid` gets its value here
           2 |   let tid = thread_idx_x in
             |       ^^^^^^^^^^^^^^^^^^
        k.sarek:2:13: note: `thread_idx_x` may differ between threads
           2 |   let tid = thread_idx_x in
             |             ^^^^^^^^^^^^
    """)


def test_a_barrier_in_the_library_is_shown_at_the_call():
    text = """
        let%kernel k (v : int32 vector) =
          if Warp.reduce max v.(lane_id) > 0 then v.(0) <- Block.reduce ( + ) 1
    """
    assert str(errors(text)) == expected("""
        k.sarek:2:52: error[divergent-barrier]: only some threads of a block may reach the barrier here
           2 |   if Warp.reduce max v.(lane_id) > 0 then v.(0) <- Block.reduce ( + ) 1
             |                                                    ^^^^^^^^^^^^^^^^^^^^
          hint: move it to where the whole block runs it; if the block never splits here, say so with `assume_uniform`
        k.sarek:2:6: note: this condition may differ between warps
           2 |   if Warp.reduce max v.(lane_id) > 0 then v.(0) <- Block.reduce ( + ) 1
             |      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        k.sarek:2:6: note: the result of this may differ between warps
           2 |   if Warp.reduce max v.(lane_id) > 0 then v.(0) <- Block.reduce ( + ) 1
             |      ^^^^^^^^^^^^^^^^^^^^^^^^^^^
    """)


def test_a_tile_needs_one_offset_for_the_whole_warp():
    text = """
        let%kernel k (c : float32 vector) =
          Mma.store c (256 * warp_id) 16 (Mma.map (fun x -> x +. 1.0) (Mma.zero ()));
          Mma.store c (256 * lane_id) 16 (Mma.zero ())
    """
    assert str(errors(text)) == expected("""
        k.sarek:3:3: error[divergent-tile]: the lanes of a warp may disagree on the operands of this `Mma` operation
           3 |   Mma.store c (256 * lane_id) 16 (Mma.zero ())
             |   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
          hint: work from `warp_id`; if the lanes do agree, say so with `assume_warp_uniform`
        k.sarek:3:22: note: `lane_id` may differ between threads
           3 |   Mma.store c (256 * lane_id) 16 (Mma.zero ())
             |                      ^^^^^^^
    """)


MAP = "let%shared (s : float32) = 256 in Mma.store s 0 16 (Mma.map (fun x -> {}) (Mma.zero ()))"


@pytest.mark.parametrize(("condition", "attributes", "level"), CONDITIONS)
def test_the_function_of_a_map_may_capture_only_what_the_warp_agrees_on(condition, attributes, level):
    text = program(f"let c = ({condition}) in " + MAP.format("if c then x else 1.0"), attributes)
    if level is VARYING:
        assert codes(text) == ["divergent-tile"]
    else:
        analyse(text, bounds="none")


@pytest.mark.parametrize(
    "body",
    [
        MAP.format("x +. float lane_id"),
        MAP.format("x +. float v.(tid)"),
        MAP.format("let y = mut x in for _i = 0 to tid do y := y +. 1.0 done; y"),
        MAP.format("let ys = Array.make 2 x in ys.(tid land 1) <- 0.0; ys.(0)"),
        "let f = if tid = 0 then (fun x -> x) else (fun x -> x +. 1.0) in " + MAP.format("f x"),
        "let y = mut 0 in for _i = 0 to n do (" + MAP.format("x +. float y") + "); y := tid done",
        "let y = plus_lane n in " + MAP.format("x +. float y"),
        "let y = own_cell v in " + MAP.format("x +. float y"),
    ],
)
def test_the_function_of_a_map_may_not_depend_on_the_lane(body):
    intrinsics = """
        let%sarek_intrinsic (plus_lane : int32 -> int32) = { cuda = "f"; default = (fun x -> x + lane_id) } [@@pure]
        let%sarek_intrinsic (own_cell : int32 vector -> int32) = { default = (fun v -> v.(lane_id)) } [@@pure]
    """
    assert codes(intrinsics + program(body)) == ["divergent-tile"]


@pytest.mark.parametrize(
    "function",
    [
        "if x > 0.0 then x else float v.(int_of_float x)",
        "let y = mut x in while y > 1.0 do y := y /. 2.0 done; y",
        "let p = { a = n; b = tid } in x +. float p.a",
        "x +. float (first warp_id tid)",
    ],
)
def test_the_function_of_a_map_may_depend_on_its_element(function):
    analyse(program(MAP.format(function)))


def test_a_map_that_depends_on_the_lane_is_traced_back_to_it():
    text = """
        let%kernel k (c : float32 vector) =
          let bias = float lane_id in
          Mma.store c 0 16 (Mma.map (fun x -> x +. bias) (Mma.zero ()))
    """
    (error,) = errors(text).diagnostics
    assert error.message == "the function given to `Mma.map` depends on a value that may differ between lanes"
    assert (error.span.line, error.span.text) == (3, "Mma.map (fun x -> x +. bias) (Mma.zero ())")
    assert [note.message for note in error.notes] == [
        "`bias` gets its value here",
        "`lane_id` may differ between threads",
    ]


def test_the_chain_names_no_variable_of_the_library():
    body = "let xs = Array.make 64 tid in if Array.fold_left ( + ) 0 xs > 0 then barrier ()"
    (error,) = errors(program(body)).diagnostics
    assert [note.message for note in error.notes] == [
        "this condition may differ between threads",
        "`tid` gets its value here",
        "`thread_idx_x` may differ between threads",
    ]


def test_a_warp_picked_by_thread_ids_is_pointed_to_warp_id():
    (error,) = errors("let%kernel k (v : int32 vector) = if thread_idx_x < 32 then warp_barrier ()").diagnostics
    assert "test `warp_id`" in error.hint
