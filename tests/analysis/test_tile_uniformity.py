"""A tile call is a block operation: its control, its scalars and all that its function captures are block-uniform."""

import pytest

from tests.analysis.test_convergence import BLOCK, CONDITIONS, codes, errors, program
from tests.passes.helpers import analyse, expected

TILES = "let t = Tile.load v 0 0 1 64 and u = Tile.make 1 64 0 in "
FIXED = "[@@block 64]"


@pytest.mark.parametrize(
    "use",
    [
        "if c then Tile.store v 0 0 t",
        "Tile.store v 0 0 (if c then t else u)",
        "Tile.store v 0 (if c then 0 else 64) t",
        "Tile.store v 0 0 (Tile.map (fun x -> if c then x else 0) t)",
    ],
)
@pytest.mark.parametrize(("condition", "level"), [(text, level) for text, shape, level in CONDITIONS[:8] if not shape])
def test_only_what_the_block_agrees_on_may_reach_a_tile(use, condition, level):
    text = program(f"let c = ({condition}) in {TILES}{use}", FIXED)
    if level is BLOCK:
        analyse(text)
    else:
        assert codes(text) == ["divergent-tile"]


@pytest.mark.parametrize(
    "body",
    [
        "for _i = 0 to tid do Tile.store v 0 0 t done",
        "let s = mut t in if tid = 0 then s := u; s := t; Tile.store v 0 0 s",
        "Tile.store v 0 0 (Tile.make 1 64 tid)",
        "Tile.store v 0 0 (Tile.load_or tid v 0 0 1 64)",
        "Tile.store (Vector.sub v tid 64) 0 0 t",
        "Tile.store (Vector.sub v 0 tid) 0 0 t",
        "Tile.store (Matrix.row (Matrix.of_vector v 64 64) tid) 0 0 t",
        "let xs = Array.make 64 tid in Tile.store v 0 0 (Tile.load xs 0 0 1 64)",
        "let xs = Array.make 4 n in xs.(1) <- tid; Tile.store v 0 0 (Tile.map (fun x -> xs.(x land 3)) t)",
        "let p = { a = n; b = tid } in Tile.store v 0 0 (Tile.map (fun x -> (swap p).a + x) t)",
        "let f = if tid = 0 then succ else pred in Tile.store v 0 0 (Tile.map f t)",
        "v.(0) <- Tile.reduce (fun x y -> x + y + tid) t",
        "Tile.iteri (fun _ j x -> if j < tid then v.(j) <- x) t",
        "let y = mut 0 in for _i = 0 to n do Tile.iteri (fun _ j _ -> v.(j) <- y) t; y := tid done",
        "let y = plus_lane n in Tile.store v 0 0 (Tile.map (( + ) y) t)",
    ],
)
def test_refused(body):
    definitions = """
        let succ x = x + 1 and pred x = x - 1
        let%sarek_intrinsic (plus_lane : int32 -> int32) = { cuda = "f"; default = (fun x -> x + lane_id) } [@@pure]
    """
    assert codes(definitions + program(TILES + body, FIXED)) == ["divergent-tile"]


@pytest.mark.parametrize(
    "body",
    [
        "if Tile.reduce max t > 0 then (barrier (); Tile.store v 0 0 u)",
        "let s = mut t in while Tile.reduce ( + ) s > 0 do s := Tile.map (fun x -> x / 2) s done; Tile.store v 0 0 s",
        "Tile.store v 0 0 (Tile.mapi (fun i j x -> let s = mut i in for k = j to x do s := s + v.(k) done; s) t)",
        "Tile.iteri (fun _ j x -> if Atomic.add v j 1 > x then ignore (Atomic.add v 0 1)) t; Tile.store v 0 0 u",
        "let xs = Array.make 4 n in Tile.store v 0 0 (Tile.map (fun x -> xs.(x land 3)) t); xs.(0) <- tid",
        "let%shared (s : int32) = 64 in s.(tid) <- tid; Tile.store v 0 0 (Tile.map (fun x -> s.(x land 63)) t)",
        "let y = assume_uniform (tid / 64) in Tile.store v 0 y (Tile.map (( + ) y) t)",
        "let y = Block.reduce ( + ) tid in Tile.store v 0 y (Tile.make 1 64 y)",
    ],
)
def test_accepted(body):
    analyse(program(TILES + body, FIXED))


def test_every_value_is_uniform_without_a_block():
    text = """
        let%kernel k (m : int32 matrix) (next : int32 vector) =
          let row = Atomic.add next 0 1 in
          if row < Matrix.rows m then Tile.store m row 0 (Tile.init 1 64 (fun _ j -> row + j))
        [@@grid 4]"""
    analyse(text)
    assert codes(text + FIXED) == ["divergent-tile"]


def test_a_capture_is_traced_to_its_source():
    text = """
        let%kernel k (m : int32 matrix) =
          let mine = thread_idx_x in
          Tile.store m 0 0 (Tile.init 8 8 (fun _ _ -> mine))
        [@@block 64]
    """
    assert str(errors(text)) == expected("""
        k.sarek:3:21: error[divergent-tile]: the function of this tile call captures a value that may differ by thread
           3 |   Tile.store m 0 0 (Tile.init 8 8 (fun _ _ -> mine))
             |                     ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
          hint: any thread may run it for any element, so pass such values through a shared array
                if the threads do agree, say so with `assume_uniform`
        k.sarek:2:7: note: `mine` gets its value here
           2 |   let mine = thread_idx_x in
             |       ^^^^^^^^^^^^^^^^^^^
        k.sarek:2:14: note: `thread_idx_x` may differ between threads
           2 |   let mine = thread_idx_x in
             |              ^^^^^^^^^^^^
    """)
