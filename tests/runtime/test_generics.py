"""A call of a generic kernel or pipeline goes to the instance that fits its arguments."""

import numpy as np
import pytest

import sarekc
from sarekc import LaunchError

SOURCE = """
let%kernel fill (v : 'a vector) (x : 'a) = v.(global_idx_x) <- x [@@types uint32, float32, int64]
let%kernel halves (v : 'a vector) = v.(0) <- v.(1) [@@types bfloat16, float32]
let%kernel shorts (v : 'a vector) = v.(0) <- v.(1) [@@types bfloat16, uint16]
let%kernel flags (v : 'a vector) = v.(0) <- v.(1) [@@types bool, int32]
let%kernel convert (a : 'a vector) (b : 'b vector) = b.(global_idx_x) <- cast a.(global_idx_x)
[@@types (int32, float32), (int32, float64), (float32, int32)]
let%kernel store (v : float64 vector) (x : 'a) = v.(0) <- cast x [@@types float64, float32, int64, int32]
let%pipeline fill_both (a : 'a vector) (b : 'a vector) (x : 'a) = fill a x; fill b x [@@types uint32, int64]
"""


@pytest.fixture(scope="module")
def interpreted():
    return sarekc.load_source(SOURCE)


def test_each_dtype_runs_its_own_instance(executor):
    program = executor.load(SOURCE, kernel="fill", optimise=True)
    for dtype, value in [(np.uint32, 7), (np.int64, 2**40), (np.float32, 3), (np.float32, -2.5)]:
        program.fill(x=value, v=(v := np.zeros(9, dtype)))
        assert v.tolist() == [value] * 9
        with program.device.allocate(dtype, 9) as buffer:
            program.fill(buffer, value)
            assert buffer.read().tolist() == [value] * 9


def test_a_pipeline_and_its_instances_are_callable(interpreted):
    a, b = np.zeros(2, np.int64), np.zeros(2, np.int64)
    interpreted.fill_both(a, b, 4)
    interpreted.fill_int64(a, 5)
    assert (a.tolist(), b.tolist()) == ([5, 5], [4, 4])
    assert {"fill", "fill_int64", "fill_both", "fill_both_uint32"} <= set(interpreted)


@pytest.mark.parametrize(
    ("name", "dtypes", "instance"),
    [
        ("halves", [np.uint16], "halves_bfloat16"),
        ("shorts", [np.uint16], "shorts_uint16"),
        ("flags", [np.bool_], "flags_bool"),
        ("flags", [np.int32], "flags_int32"),
        ("convert", [np.int32, np.float64], "convert_int32_float64"),
        ("convert", [np.float32, np.int32], "convert_float32_int32"),
    ],
)
def test_vectors_choose(interpreted, name, dtypes, instance):
    assert interpreted[name].entries(*(np.zeros(2, dtype) for dtype in dtypes)) == [instance]


def test_records_of_one_layout_are_told_apart_only_by_their_fields_names():
    source = (
        "type p = { x : int32 }\ntype q = { y : int32 }\nlet%kernel k (v : 'a vector) = v.(0) <- v.(1) [@@types p, q]"
    )
    k = sarekc.load_source(source).k
    assert k.entries(np.zeros(2, [("y", "i4")])) == ["k_q"]
    with pytest.raises(LaunchError, match=r"more than one instance of `k` takes .*; call k_p or k_q"):
        k(np.zeros(2, [("z", "i4")]))


def test_numbers_choose_where_vectors_do_not(interpreted):
    chosen = [(0.1, "float64"), (np.float32(0.1), "float32"), (1, "int64"), (np.int32(1), "int32"), (2**70, "float64")]
    for value, type_ in chosen:
        assert interpreted.store.entries(np.zeros(1), value) == [f"store_{type_}"]


NESTED = """
type 'a pair = { a : 'a; b : 'a }
let%kernel record (o : float64 vector) (x : 'a pair) = o.(0) <- Float64.cast x.a [@@types float32, int32, float64]
let%kernel option (o : float64 vector) (x : ('a * bool) option) =
  match x with Some (a, _) -> o.(0) <- Float64.cast a | None -> ()
[@@types float32, int32, float64]
"""


@pytest.mark.parametrize(
    ("name", "value", "type_", "stored"),
    [
        ("record", (16777217, 1), "int32", 16777217),
        ("record", {"b": 1, "a": 16777217}, "int32", 16777217),
        ("record", (1, 0.5), "float32", 1),
        ("record", (1e300, 0.5), "float64", 1e300),
        ("record", (np.float64(0.1), 0.5), "float64", 0.1),
        ("record", np.array([0.1, 0.5]), "float64", 0.1),
        ("record", np.array((0.1, 0.5), [("a", "f8"), ("b", "f8")]), "float64", 0.1),
        ("option", {"Some": (16777217, True)}, "int32", 16777217),
        ("option", {"Some": (np.float64(0.1), True)}, "float64", 0.1),
        ("option", "None", "float32", 0),
    ],
)
def test_numbers_inside_a_value_choose(name, value, type_, stored):
    generic, out = sarekc.load_source(NESTED)[name], np.zeros(1)
    generic(out, value)
    assert (generic.entries(out, value), out[0]) == ([f"{name}_{type_}"], stored)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            (np.zeros(2), 1),
            "no instance of `fill` takes `v` of float64, `x` of int; it has fill_uint32, fill_float32, f",
        ),
        (([0.0], 1), "takes `v` of list"),
        ((np.zeros(2, np.int64), 1.5), "`x` must be an int64, but it is 1.5"),
        ((np.zeros(2, np.uint32), -1), "`x` has the type uint32, which cannot hold"),
        ((np.zeros(2, np.uint32),), r"`fill` takes \(v, x\), but was not given `x`"),
    ],
)
def test_a_call_that_fits_no_instance_is_refused(interpreted, arguments, message):
    with pytest.raises(LaunchError, match=message):
        interpreted.fill(*arguments)


@pytest.mark.parametrize(("element", "attribute"), [("int32", ""), ("'a", "[@@types int32]")])
def test_an_imported_kernel_hides_no_name_of_the_main_file(tmp_path, element, attribute):
    (tmp_path / "other.sarek").write_text("let%kernel k (v : int32 vector) = v.(global_idx_x) <- 7")
    text = f"""
        let%kernel k (v : {element} vector) = v.(global_idx_x) <- v.(global_idx_x) + 1 {attribute}
        let%pipeline p (v : int32 vector) = Other.k v; k v"""
    program = sarekc.load_source(text, name=str(tmp_path / "main.sarek"))
    program.k(v := np.zeros(1, np.int32))
    assert v[0] == 1
    program.p(v)
    assert v[0] == 8
