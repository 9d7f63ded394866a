import pytest

from sarekc.registry.registry import Registry
from tests.typecheck.checking import check, messages, type_of

TWO_RECORDS = "type a = { x : int; y : int } type b = { x : float32; z : int } "
HIDDEN = "module M = struct type t = { x : int64 } type v = A | B of t let v = { x = 1 } end "


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let it x = x * x", "'number -> 'number"),
        ("let it x = x +. 1", "'int -> 'int"),
        ("let it x = -x + 0.5", "'float -> 'float"),
        ("let it a b = a < b", "'ordered -> 'ordered -> bool"),
        ("let it x n = x lsl n", "'int -> 'int2 -> 'int"),
        ("let it = (1l, 1L, 1u, 1U, 1.0G)", "int32 * int64 * uint32 * uint64 * float64"),
        ("let n = 3 let it = (n + 1L, n + 1u)", "int64 * uint32"),
        ("let a, b = (1, 0.5) let it = (a + 1L, b + 1.0G, a + 1u)", "int64 * float64 * uint32"),
        ("let it = let id x = x in (id 1l, id true)", "int32 * bool"),
        ("let it = let f (x : 'a) = x and g (y : 'a) = y + 1l in (f true, g 1)", "bool * int32"),
        ("let it (x : 'a) = let y : 'a = 1L in x", "int64 -> int64"),
        ("let it f g x = f (g x)", "('a -> 'b) -> ('c -> 'a) -> 'c -> 'b"),
        ("let rec even n = n = 0 || odd (n - 1) and odd n = n <> 0 && even (n - 1) let it = odd 3L", "bool"),
        ("let at v = v.(0) let it (v : int vector) = (at v, at [| true |])", "int32 vector -> int32 * bool"),
        ("let it (v : uint8 vector) = v.%[1U]", "uint8 vector -> uint8"),
        ("let it m = m.{0, 1U}", "'a matrix -> 'a"),
        ("type p = { x : int } let it t = t.{0, 1, 2}.x <- 1", "p tensor3 -> unit"),
        ("let it t = Tensor.narrow t 0 1 (Tensor.dim t 0 - 1)", "'a tensor -> 'a tensor"),
        ("let n t = Tensor.dim t 0 let it (t : int tensor4) = n t + n [| true |]", "int32 tensor4 -> int32"),
        ("let it (t : 'a tensor4) = Tensor.select (Tensor.select t 0 1) 1 2", "'a tensor4 -> 'a matrix"),
        ("let it (m : bool matrix) = Tensor.select m 0", "bool matrix -> int32 -> bool vector"),
        ("let it = Matrix.row (Matrix.of_vector (Vector.sub [| 1l; 2l |] 0 2) 1 2) 0", "int32 vector"),
        ("let it m = Tile.load m 0 0 1 8", "'a vector_or_matrix -> 'a tile"),
        ("let it v = ignore (Tile.load v 0 0 1 8); v.(0)", "'a vector -> 'a"),
        (
            "let f m = Tile.load m 0 0 1 8 let it (m : int matrix) = f m, f [| true |]",
            "int32 matrix -> int32 tile * bool tile",
        ),
        ("let it t = let r = ref (t, Tile.map not t) in r := !r; fst !r", "bool tile -> bool tile"),
        ("type 'a m = 'a matrix let it (m : int8 m) = m", "int8 matrix -> int8 matrix"),
        (
            "type p = { x : int } type q = { x : bool } let it (t : p tile) = t |> Tile.map (fun e -> e.x)",
            "p tile -> int32 tile",
        ),
        (TWO_RECORDS + "let it r = r.x", "b -> float32"),
        (TWO_RECORDS + "let it (r : a) = r.x", "a -> int32"),
        (TWO_RECORDS + "let it = { x = 1; y = 2 }", "a"),
        (TWO_RECORDS + "let it (r : a) = { r with x = 1 }", "a -> a"),
        (TWO_RECORDS + "let it { x; y } = x + y", "a -> int32"),
        (TWO_RECORDS + "let each f v = f v.(0) let it (v : a vector) = each (fun r -> r.x) v", "a vector -> int32"),
        ("type a = { x : int } type b = { x : int; y : int } let it = { x = 1 }", "a"),
        (HIDDEN + "let it = M.v |> fun r -> r.x", "int64"),
        (HIDDEN + "let it = let { x } = M.v in x", "int64"),
        (HIDDEN + "let it = ({ M.x = 1 }, M.v.M.x, M.(B v))", "M.t * int64 * M.v"),
        (HIDDEN + "let it : M.v = B { x = 1 }", "M.v"),
        (HIDDEN + "let it (v : M.v) = A = v && match v with A -> false | B { x } -> x > 0", "M.v -> bool"),
        ("type ('a, 'b) e = L of 'a | R of 'b let it = [| L 1l; R true |]", "(int32, bool) e array"),
        ("type 'a op = 'a -> 'a -> 'a let it : float op = ( + )", "float32 -> float32 -> float32"),
        ("type a = { b : b option } and b = int * c and c = bool let it r = r.b", "a -> (int32 * bool) option"),
        ("type t = int type nonrec t = t * t let it (x : t) = x", "int32 * int32 -> int32 * int32"),
        ("let it () = let x = mut 0 in x := x + 1L; x", "unit -> int64"),
        ("type p = { x : int } let it r = (!r).x <- 1", "p ref -> unit"),
        ("let it () = (Array.make 2 (Mma.zero ()), ref (Mma.zero ()))", "unit -> Mma.acc array * Mma.acc ref"),
        ("let it = function Some x -> x + 1l | None -> assert false", "int32 option -> int32"),
        ("let mut x = (x, x) let ( + ) = ( && ) let it = let p = mut (true + true) in p", "bool * bool"),
        ("let pi = true open Std let it = (pi, Gpu.warp_size)", "bool * int32"),
        ("open Sarek open Spoc module F = Sarek_stdlib.Math.Float64 let it = F.sin 1.0", "float64"),
        ("let it = let open Sarek_float64 in Float64.(sqrt (of_int 1))", "float64"),
        ("let it n = let module M = struct let m = n + 1l end in M.m", "int32 -> int32"),
        ('type h [@@sarek.device { size = 4; cuda = "H" }] let%sarek_intrinsic (it : h) = { cuda = "X" }', "h"),
        ("let it (a : int vector) = Array.fold_left ( + ) 0 a |> Block.reduce max", "int32 vector -> int32"),
    ],
)
def test_type(text, expected):
    assert type_of(text) == expected


def test_a_local_value_has_one_type():
    assert messages("let f () = let n = 1 in (n + 1l, n + 1L)") == ["`1L` has type int64, but int32 is expected"]


def test_a_helper_that_stores_its_argument_takes_only_data():
    assert messages("let box x = ref x let f () = box sin") == ["`sin` is a function, but data is expected"]


def test_a_failed_comparison_teaches_nothing():
    text = "let f x = let p : int * int = (let q = (x, true) in q) in x && true"
    assert messages(text) == ["`q` has type 'a * bool, but int32 * int32 is expected"]


def test_a_registry_adds_types_and_functions():
    registry = Registry()
    registry.add_type("Fast.half2", size=4, cuda="__half2")
    registry.add_record("Fast.pair", {"low": "half2", "high": "float32"})
    registry.add_variant("sign", {"Plus": None, "Minus": "int32"})
    registry.add_intrinsic("Fast.pack", "sign -> pair", cuda="pack")
    binding_type = type_of("type sign = int let it = (Fast.pack (Minus 1)).low", registry=registry)
    assert binding_type == "Fast.half2"


def test_native_code_numbers_its_variables():
    text = 'let%kernel k (a : int) (b : int) = [%native { cuda = "f(${b}, ${a}, ${b});"; metal = "g(${a});" }]'
    native = check(text).kernels[0].body
    assert native.implementations == {"cuda": "f(${0}, ${1}, ${0});", "metal": "g(${1});"}
    assert [use.binding.name for use in native.variables] == ["b", "a"]


def test_an_element_that_is_known_only_by_its_class_is_put_in_words():
    text = "let f (v : float32 vector) = Atomic.logand v 0 1"
    assert messages(text) == ["`v` has type float32 vector, but a vector of integers is expected"]
