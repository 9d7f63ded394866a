"""`--trap-nan`, and the counts of results that are not finite. IEEE 754 says which operations are invalid."""

import json

import numpy as np
import pytest

import sarekc as api
from sarekc.interpreter.settings import Settings
from sarekc.runtime.interp import InterpreterDevice
from tests.cli.calling import write
from tests.support.tools import require

VECTORS = "(a : float32 vector) (b : float32 vector)"
MATRICES = "(a : float32 matrix) (b : float32 matrix)"


@pytest.fixture
def trapped(sarekc):
    """Returns the text that the fault points at, what it says of the operation, and the names in its notes."""

    def run(source, arguments):
        write("k.sarek", source)
        err = sarekc("run", "k.sarek", *arguments.split(), "--trap-nan", "--diagnostics", "json", status=1).err
        fault = json.loads(err)
        assert fault["code"] == "nan", err
        text = source.split("\n")[fault["line"] - 1][fault["column"] - 1 : fault["end_column"] - 1]
        return text, fault["message"].partition(": ")[2], [note["name"] for note in fault["notes"]]

    return run


@pytest.fixture
def quiet(sarekc):
    """Requires the same results with the trap as without it, and returns them."""

    def run(source, arguments):
        write("k.sarek", source)
        plain, watched = (
            sarekc("run", "k.sarek", *arguments.split(), "--json", *flag).out for flag in ([], ["--trap-nan"])
        )
        assert plain == watched
        return json.loads(plain)

    return run


@pytest.mark.parametrize("element", ["float32", "float64"])
@pytest.mark.parametrize(
    ("expression", "x", "text"),
    [
        ("x /. x", "0", "0.0 /. 0.0"),
        ("x -. x", '"inf"', "inf -. inf"),
        ("x *. 0.0", '"-inf"', "-inf *. 0.0"),
        ("sqrt x", "-2", "sqrt (-2.0)"),
        ("log x", "-2", "log (-2.0)"),
        ("asin x", "2", "asin 2.0"),
        ("sin x", '"inf"', "sin inf"),
        ("rsqrt x", "-1", "rsqrt (-1.0)"),
        ("pow x 0.5", "-1", "pow (-1.0) 0.5"),
        ("fmod 1.0 x", "0", "fmod 1.0 0.0"),
        ("fma x 0.0 1.0", '"inf"', "fma inf 0.0 1.0"),
        ("lerp x x 0.5", '"inf"', "inf -. inf"),
    ],
)
def test_invalid_operations(trapped, element, expression, x, text):
    source = f"let f x = {expression}\nlet%kernel k (v : {element} vector) = v.(global_idx_x) <- f v.(global_idx_x)"
    assert trapped(source, f'v=[1,"nan",{x},{x}]') == (expression, f"{text}, in thread 2 of block 0", ["f", "k"])


@pytest.mark.parametrize("element", ["float16", "bfloat16"])
def test_narrow_floats(trapped, element):
    source = f"""let%kernel k (v : {element} vector) =
      let x : float32 = cast v.(global_idx_x) in v.(global_idx_x) <- cast (sqrt x)"""
    assert trapped(source, 'v=["nan",-1]')[:2] == ("sqrt x", "sqrt (-1.0), in thread 1 of block 0")


@pytest.mark.parametrize(
    ("body", "a", "place", "text"),
    [
        ("b.(0) <- max (sqrt a.(0)) 0.0", "[-1]", "sqrt a.(0)", "sqrt (-1.0), in thread 0"),
        ("b.(0) <- -.(0.0 /. 0.0) +. 1.0", "[0]", "0.0 /. 0.0", "0.0 /. 0.0, in thread 0"),
        ("if thread_idx_x = 3 then b.(0) <- log (-1.0)", "[0]", "log (-1.0)", "log (-1.0), in thread 3"),
        ("let f x = x -. x in b.(0) <- f infinity", "[0]", "x -. x", "inf -. inf, in thread 0"),
        ("ignore (Atomic.add b 0 a.(global_idx_x mod 3))", '[1,"inf","-inf"]', None, "inf +. -inf, in thread 2"),
        ("b.(0) <- Warp.reduce ( +. ) a.(lane_id mod 2)", '["inf","-inf"]', None, "inf +. -inf, in thread 0"),
        ("b.(0) <- Block.reduce ( +. ) a.(warp_id mod 2)", '["inf","-inf"]', None, "inf +. -inf, in thread 0"),
        ("b.(0) <- max 0.0 (Block.reduce ( *. ) a.(warp_id mod 2))", '["inf",0]', None, "inf *. 0.0, in thread 0"),
        ("b.(0) <- Block.reduce (fun x y -> max (sqrt x) y) a.(0)", "[-1]", "sqrt x", "sqrt (-1.0), in thread 0"),
        (
            "b.(0) <- (Vec3.normalize (Vec3.splat a.(0))).x",
            "[0]",
            "Vec3.normalize (Vec3.splat a.(0))",
            "inf *. 0.0, in thread 0",
        ),
    ],
)
def test_other_sources(trapped, body, a, place, text):
    found, what, _ = trapped(f"let%kernel k {VECTORS} = {body}", f"a={a} b=zeros:1")
    assert what == f"{text} of block 0"
    assert found == place or (place is None and found.startswith(("Atomic.add", "Warp.reduce", "Block.reduce")))


@pytest.mark.parametrize(
    ("body", "a", "b"),
    [
        ("b.(i) <- if a.(i) > 0.0 then sqrt a.(i) else 0.0", "[4,-1]", [2, 0, 0]),
        ("if a.(i) > 0.0 && log a.(i) > 1.0 then b.(i) <- 1.0", "[4,-1]", [1, 0, 0]),
        ("b.(i) <- sqrt a.(i) *. 0.0", '["nan",1]', ["nan", 0, 0]),
        ("b.(i) <- (nan *. 2.0) +. a.(i)", "[1]", ["nan", 0, 0]),
        ("b.(i) <- if a.(i) > 9.0 then 0.0 /. 0.0 else 1.0", "[1]", [1, 0, 0]),
        ("b.(i) <- sigmoid a.(i) +. (1.0 /. a.(i))", '["inf","-inf",0]', [1, 0, "inf"]),
        # Threads past the end of `a` carry on to the barrier.
        ("let x = a.(i) in let y = x /. x in barrier (); b.(i) <- y", "[4,2]", [1, 1, 0]),
        ("let f x = x /. x in let y = f a.(i) in barrier (); b.(i) <- y", "[4,2]", [1, 1, 0]),
        ("let x = a.(i) in let y = mut 0.0 in if x < 9.0 then y := x /. x; barrier (); b.(i) <- y", "[4]", [1, 0, 0]),
        ("let x = a.(i) in let p = (x /. x, 1.0) in barrier (); b.(i) <- fst p", "[4]", [1, 0, 0]),
        # The total of all is NaN, but no thread's prefix is.
        (
            "b.(i) <- Block.exclusive_scan ( +. ) 0.0 (if i = 0 then a.(0) else if i = 255 then -.a.(0) else 0.0)",
            '["inf"]',
            [0, "inf", "inf"],
        ),
    ],
)
def test_no_false_alarm(quiet, body, a, b):
    assert quiet(f"let%kernel k {VECTORS} = let i = global_idx_x in {body}", f"a={a} b=zeros:3")["b"] == b


ENDING = """let scaled a i n w = if n > 0 then w *. w *. a.(i) else w
let twice a i = let s = mut 0.0 in for _ = 1 to 2 do s := s +. a.(i) done; s
let root x = sqrt x
let%kernel k (a : float32 vector) (b : float32 vector) (ran : int32 vector) (n : int32) =
  let i = global_idx_x in
  let left = float (n - i) and tick () = float (Atomic.add ran 0 1 * 0) in
  let y = VALUE in
  b.(i) <- y"""


@pytest.mark.parametrize(
    ("value", "b", "ran"),
    [
        ("scaled a i n (sqrt left)", [3, 0], 0),
        ("(fun w -> scaled a i n w +. (if w > 0.0 then b.(i) else 0.0)) (root left)", [4, 0], 0),
        ("tick () +. twice a i +. (if sqrt left > 0.0 then b.(i) else 0.0)", [7, 8], 256),
        ("tick () +. twice a i +. (if root left <> 9.0 then b.(i) else 0.0)", [7, 9], 2),
    ],
)
def test_a_statement_before_which_a_thread_ends_makes_nothing(quiet, trapped, value, b, ran):
    source = ENDING.replace("VALUE", value)
    found = quiet(source, "a=[3,4] b=[1,1] ran=[0] n=1")
    assert (found["b"], found["ran"]) == (b, [ran])
    assert trapped(source, "a=[3,4,5] b=[1,1,1] ran=[0] n=1")[1] == "sqrt (-1.0), in thread 2 of block 0"


def test_the_spare_lanes_of_a_reduction(quiet):
    """They multiply the last warp's total by itself, which overflows, and then by the earlier warps' 0."""
    value = "if thread_idx_x = 0 then 0.0 else if thread_idx_x = 511 then a.(0) else 1.0"
    source = f"let%kernel k {VECTORS} = b.(0) <- Block.reduce ( *. ) ({value}) [@@block 512]"
    assert quiet(source, "a=[1e30] b=[1]")["b"] == [0]


SOFTMAX = f"""let%kernel k {MATRICES} =
  let x = Tile.load_or neg_infinity a 0 0 4 4 in
  let e = Tile.map2 (fun x m -> exp (x -. m)) x (Tile.reduce_rows max x) in
  let p = Tile.map2 (fun e s -> e /. s) e (Tile.reduce_rows ( +. ) e) in
  Tile.store b 0 0 (Tile.map (fun p -> THROUGH p) p)
[@@grid 1]"""


@pytest.mark.parametrize("through", ["", "Float16.to_float32 @@ Float16.of_float32"])
def test_the_padding_of_a_tile_may_be_nan(quiet, through):
    assert quiet(SOFTMAX.replace("THROUGH", through), "a=[[1,1],[0,0]] b=zeros:2x2")["b"] == [[0.5, 0.5]] * 2


def test_a_tile_is_blamed_for_its_real_elements(trapped):
    found = trapped(SOFTMAX.replace("THROUGH", ""), 'a=[[1,1],[0,"inf"]] b=zeros:2x2')
    assert found[:2] == ("x -. m", "inf -. inf, in element (1, 1) of a tile of block 0")


@pytest.mark.parametrize(
    ("body", "a", "text"),
    [
        (
            "Tile.store b 0 0 (Tile.map (fun x -> max 0.0 (sqrt x)) t)",
            "[[1,1],[1,-1]]",
            "sqrt (-1.0), in element (1, 1)",
        ),
        (
            "b.{0, 0} <- Tile.reduce ( +. ) (Tile.map (fun x -> x /. x) t)",
            "[[1,1],[0,1]]",
            "0.0 /. 0.0, in element (1, 0)",
        ),
        ("Tile.store b 0 0 (Tile.reduce_rows ( +. ) t)", '[["inf","-inf"]]', "inf +. -inf, in element (0, 0)"),
        ("Tile.iteri (fun i j x -> b.{i, j} <- x) (Tile.map log t)", "[[1,-1]]", "log (-1.0), in element (0, 1)"),
    ],
)
def test_tiles(trapped, body, a, text):
    source = f"let%kernel k {MATRICES} = let t = Tile.load a 0 0 2 2 in {body} [@@grid 1]"
    assert trapped(source, f"a={a} b=zeros:2x2")[1] == f"{text} of a tile of block 0"


def test_a_nan_that_was_narrowed_keeps_its_place(trapped):
    narrowed = SOFTMAX.replace("THROUGH", "Float16.to_float32 @@ Float16.of_float32")
    place, what, _ = trapped(narrowed, 'a=[[1,1],[0,"inf"]] b=zeros:2x2')
    assert (place, what) == ("x -. m", "for example inf -. inf, in element (1, 1) of a tile of block 0")


def test_a_nan_that_was_narrowed_keeps_its_calls(sarekc):
    source = """let f t = Tile.map (fun x -> Float16.of_float32 (x /. x)) t
    let%kernel k (a : float32 matrix) (b : float16 matrix) (c : float16 matrix) =
      Tile.store b 0 0 (f (Tile.load a 0 0 4 4));
      Tile.store c 0 0 (f (Tile.load a 0 1 4 4)) [@@grid 1]"""
    values = ("a=[[1,0]]", "b=zeros:1x1", "c=zeros:1x1")
    err = sarekc("run", write("k.sarek", source), *values, "--trap-nan", "--diagnostics", "json", status=1).err
    assert [note["line"] for note in json.loads(err)["notes"] if note["name"] == "f"] == [4]


@pytest.mark.parametrize("look", ["copysign 1.0", "float @@ Int32.bits_of_float"])
def test_a_held_nan_looks_like_any_other(quiet, look):
    tile = f"Tile.map (fun x -> {look} (x /. x)) (Tile.load a 0 0 4 4)"
    quiet(f"let%kernel k {MATRICES} = Tile.store b 0 0 ({tile}) [@@grid 1]", "a=[[0]] b=[[0]]")


def test_a_held_nan_that_is_stored_in_a_variant(trapped):
    source = """let%kernel k (a : float32 vector) (b : (int32 * float32) option vector) =
      b.(global_idx_x) <- Some (1, Block.scan ( +. ) a.(thread_idx_x mod 2))"""
    assert trapped(source, 'a=["inf","-inf"] b=["None","None"]')[1] == "inf +. -inf, in thread 1 of block 0"


def test_a_top_level_constant(trapped):
    source = f"let ratio a b = a /. b\nlet odd = ratio 0.0 0.0\nlet%kernel k {VECTORS} = b.(0) <- a.(0) +. odd"
    assert trapped(source, "a=[1] b=[1]") == ("a /. b", "0.0 /. 0.0, in thread 0 of block 0", ["k"])


def test_a_product_of_tiles(trapped, quiet):
    source = f"""let%kernel k {MATRICES} =
      let t = Tile.load a 0 0 16 16 in Tile.store b 0 0 (Tile.mad t t (Tile.make 16 16 0.0)) [@@grid 1]"""
    assert quiet(source, 'a=[["inf"]] b=zeros:1x1')["b"] == [["inf"]]
    text = "element (0, 1) of the product has the term inf *. 0, in block 0"
    assert trapped(source, 'a=[["inf",0],[1,1]] b=zeros:2x2')[1] == text


def test_a_product_of_fragments(trapped):
    a = np.ones((16, 16), np.float16)
    a[3, :2] = np.inf, -np.inf
    np.save("a.npy", a)
    np.save("b.npy", np.ones((16, 16), np.float16))
    source = """let%kernel k (a : float16 vector) (b : float16 vector) (c : float32 vector) =
      Mma.store c 0 16 (Mma.mad (Mma.load_a a 0 16) (Mma.load_b b 0 16) (Mma.zero ())) [@@block 32] [@@grid 1]"""
    text = "element (3, 0) of the product adds inf and -inf, in warp 0 of block 0"
    assert trapped(source, "a=a.npy b=b.npy c=zeros:256")[1] == text


def test_device_wide_calls(trapped, quiet):
    source = f"let%pipeline p {VECTORS} = Device.CALL ( +. ) 0.0 2 (Vector.get a) b"
    values = 'a=["inf","-inf"] b=zeros:2'
    assert quiet(source.replace("CALL", "exclusive_scan"), values)["b"] == [0, "inf"]
    assert trapped(source.replace("CALL", "scan"), values)[1] == "inf +. -inf, in thread 0 of block 0"


def test_the_host(trapped, quiet):
    source = """let%kernel put (v : float32 vector) (x : float32) = v.(0) <- x
    let root x = sqrt x
    let%pipeline p (v : float32 vector) (x : float32) (n : int32) =
      let y = root x in
      put v (if x > 0.0 then y *. y else 0.0);
      for i = 1 to n do put v (root (2.0 -. float i)) done"""
    assert quiet(source, "v=[1] x=-1 n=2")["v"] == [0]
    assert trapped(source, "v=[1] x=1 n=4") == ("sqrt x", "sqrt (-1.0), on the host", ["root", "i", "p"])


def test_python():
    source = f"let%kernel k {VECTORS} = let x = a.(global_idx_x) in let y = x /. x in barrier (); b.(global_idx_x) <- y"
    program, b = api.load_source(source, InterpreterDevice(Settings(trap_nan=True))), np.zeros(1, np.float32)
    program.k(np.ones(1, np.float32), b)
    assert b[0] == 1
    with pytest.raises(api.Fault, match=r"error\[nan\]: this makes a NaN from numbers: 0.0 /. 0.0"):
        program.k(np.zeros(1, np.float32), b)


def test_only_the_interpreter_traps(sarekc):
    err = sarekc("run", "add.sarek", "--trap-nan", "-d", "cpu", status=2).err
    assert "--trap-nan is for the interpreter, not for cpu" in err


ODD = ('a=["inf","inf",1,"nan"]', 'b=["-inf",1,1,1]', "c=zeros:4")


def test_run_counts(sarekc):
    assert "".join(sarekc("run", "add.sarek", *ODD)[1:]).splitlines() == [
        "c : float32 vector, 4 elements, with 2 NaN and 1 infinite",
        "  [0]  nan  inf  2.0  nan",
        "sarekc: note: `c` has 2 NaN and 1 infinite",
        "  hint: with --trap-nan, the interpreter stops at the operation that makes the first NaN",
    ]
    _, out, err = sarekc("run", "add.sarek", *ODD, "--json", "--diagnostics", "json")
    assert list(json.loads(out)) == ["a", "b", "c"]
    assert (json.loads(err)["code"], json.loads(err)["message"]) == ("not-finite", "`c` has 2 NaN and 1 infinite")
    assert "look at the input" in sarekc("run", "add.sarek", 'a=["nan"]', "b=[1]", "c=[0]", "--trap-nan").err


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("bfloat16 matrix", '[["nan",1],["-inf","nan"]]'),
        ("(int32 * float16 * float64) vector", '[[1,"nan","nan"],[2,1,"inf"]]'),
        ("float32 option vector", '[{"Some":"nan"},"None",{"Some":"nan"},{"Some":"inf"}]'),
    ],
)
def test_counts_reach_into_every_type(sarekc, type_, value):
    cell = "v.{0, 0}" if "matrix" in type_ else "v.(0)"
    write("k.sarek", f"let%kernel k (v : {type_}) = {cell} <- {cell} [@@grid 1] [@@block 1]")
    assert sarekc("run", "k.sarek", f"v={value}").out.splitlines()[0].endswith(", with 2 NaN and 1 infinite")


def test_verify_counts_and_traps(sarekc):
    require("cpu")
    _, out, hint = sarekc("verify", "add.sarek", *ODD, "-d", "cpu")
    first, second = out.splitlines()
    assert first.endswith("wrote c (4 elements, with 2 NaN and 1 infinite)")
    assert second.startswith("cpu     agrees   exactly, but with 2 NaN and 1 infinite")
    assert "--trap-nan" in hint
    assert "inf +. -inf, in thread 0" in sarekc("verify", "add.sarek", *ODD, "-d", "cpu", "--trap-nan", status=1).err
