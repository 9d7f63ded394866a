"""`[@@types]` and `cast`, from the source to their results."""

import numpy as np
import pytest

import sarekc
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.frontend import OptionError
from tests.lower.lowering import analysed

FAMILIES = """
let%kernel scale (v : 'a vector) (gain : 'a) = v.(global_idx_x) <- gain * v.(global_idx_x)
[@@types float32, int32, int64]
let%kernel convert (src : 'b vector) (dst : 'a vector) = dst.(global_idx_x) <- cast src.(global_idx_x)
[@@types (float16, float32), (int32, float32), (float32, uint8)]
"""


def names(text, **options):
    program = analysed(text, **options).program
    return [(each.family, each.name) for each in (*program.kernels, *program.pipelines)]


def launched(body, parameters="(f : float32 vector) (i : int32 vector) (l : int64 vector)", extra=""):
    (pipeline,) = analysed(f"{FAMILIES}{extra}\nlet%pipeline p {parameters} = {body}").program.pipelines
    return [launch.kernel.name for launch in pipeline.launches]


def test_each_instance_computes_in_its_own_types(executor):
    program = executor.load(FAMILIES)
    big, small, wide = np.array([2**40, -3], np.int64), np.array([1.5, -0.25], np.float16), np.zeros(2, np.float32)
    program.scale_int64(big, 3)
    program.convert_float16_float32(small, wide)
    program.scale_float32(wide, 200.0)
    assert (big.tolist(), wide.tolist()) == ([3 * 2**40, -9], [300.0, -50.0])
    program.convert_float32_uint8(wide, saturated := np.ones(2, np.uint8))
    assert saturated.tolist() == [255, 0]


def test_a_generic_pipeline_launches_the_instances_that_fit(executor):
    pipeline = """
        let%pipeline p (src : 'a vector) (out : uint8 vector) (gain : int32) =
          let t = Vector.create Float32 (Vector.length src) in
          convert src t; scale t (cast gain); convert t out
        [@@types float16, int32]"""
    program, out = executor.load(FAMILIES + pipeline), np.zeros(2, np.uint8)
    program.p_float16(np.array([0.5, 2.25], np.float16), out, 4)
    assert out.tolist() == [2, 9]
    program.p_int32(np.array([3, 100], np.int32), out, 4)
    assert out.tolist() == [12, 255]


def test_the_body_and_its_helpers_see_the_variables(executor):
    text = """
        let total (zero : 's) v = Array.fold_left (fun sum x -> sum + cast x) zero v
        let%kernel k (v : 'a vector) (out : int64 vector) =
          let%shared (s : 'a) = 2 in
          Array.blit v 0 s 0 2;
          out.(0) <- cast (total (0 : 'sum) s)
        [@@types (uint32, uint32), (uint32, int64)] [@@cover 1]"""
    program, v, out = executor.load(text), np.array([2**32 - 1, 2], np.uint32), np.zeros(1, np.int64)
    program.k_uint32_uint32(v, out)
    assert out[0] == 1
    program.k_uint32_int64(v, out)
    assert out[0] == 2**32 + 1


@pytest.mark.parametrize(
    ("items", "stems"),
    [
        ("float, real, point", ["float", "real", "point"]),
        ("Shape.t, Float16.t, Shape.size", ["shape", "float16", "size"]),
        ("int32 option, (bool option) option", ["int32_option", "bool_option_option"]),
    ],
)
def test_an_instance_is_named_after_its_item(items, stems):
    text = f"""
        type real = float32 type point = {{ x : real; y : real }}
        module Shape = struct type t = Dot | Line type size = int32 * int32 end
        let%kernel k (v : 'a vector) = v.(0) <- v.(1) [@@types {items}]"""
    assert names(text) == [("k", f"k_{stem}") for stem in stems]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.sarek", "let%kernel[@types (int32, bool)] k (v : 'a vector) (b : 'b) = v.(0) <- 1"),
        (
            "a.sarek",
            "let k = [%kernel let one = 1 in fun (v : 'a vector) (b : 'b) -> v.(0) <- one] [@@types (int32, bool)]",
        ),
        ("a.ml", "let k = [%kernel fun (v : 'a vector) (b : 'b) -> v.(0) <- 1] [@@types (int32, bool)]"),
        ("a.ml", "let f () = let k = [%kernel fun (v : 'a vector) (b : 'b) -> ()] [@@types (int32, bool)] in run k"),
    ],
)
def test_every_way_to_write_a_kernel(file, text):
    assert names(text, name=file) == [("k", "k_int32_bool")]


def test_a_family_or_one_instance_can_be_selected():
    assert names(FAMILIES, kernel="scale") == [("scale", f"scale_{type_}") for type_ in ("float32", "int32", "int64")]
    assert names(FAMILIES, kernel="scale_int32") == [("scale", "scale_int32")]
    with pytest.raises(OptionError, match="did you mean `scale`"):
        names(FAMILIES, kernel="scael")


def test_a_helper_in_a_pipeline_chooses_at_each_use():
    body = "let double v = scale v 2 in double l; double i; scale_float32 f 2.0"
    assert launched(body) == ["scale_int64", "scale_int32", "scale_float32"]


def put_for(types):
    return f"let%kernel put (i : int32 vector) (x : 'a) = i.(0) <- cast x [@@types {types}]"


@pytest.mark.parametrize(
    ("types", "number", "chosen"),
    [
        ("int64, int32", 7, "int64"),
        ("int64, uint32", 1, "int64"),
        ("uint32, int64", 1, "uint32"),
        ("uint32, int64", -1, "int64"),
        ("int32, uint32, int64", 3000000000, "uint32"),
        ("float32, int64", 7, "int64"),
        ("float64, float32", 0.1, "float64"),
        ("int32, float32, float64", 0.1, "float32"),
        ("float32, float64", 1e300, "float64"),
    ],
)
def test_a_number_takes_the_first_instance_that_holds_it_as_in_python(types, number, chosen):
    assert launched(f"put i ({number})", extra=put_for(types)) == [f"put_{chosen}"]
    assert sarekc.load_source(put_for(types)).put.entries(np.zeros(1, np.int32), number) == [f"put_{chosen}"]


@pytest.mark.parametrize(
    ("body", "chosen"),
    [
        ("let go x = put i x in go 1; go 2l; go (1 + 2)", ["put_uint64", "put_int32", "put_uint64"]),
        ("let x = 1 in put i x; put i (x + 1)", ["put_uint64", "put_uint64"]),
        ("let x = 1 in put i x; scale l x", ["put_int64", "scale_int64"]),
    ],
)
def test_the_first_instance_is_only_a_default(body, chosen):
    assert launched(body, extra=put_for("uint64, int64, int32")) == chosen


def test_a_literal_that_no_instance_holds():
    with pytest.raises(CompileError, match="this does not fit in uint32"):
        launched("put i (-1)", extra=put_for("uint32, uint64"))


COPY = "let%kernel k (v : 'a vector) (w : 'b vector) = v.(0) <- cast w.(0)"


@pytest.mark.parametrize("item", ["(float32, float16 (* x *))", "((* ( *) float32, float16)", "((float32), (float16))"])
def test_a_tuple_in_brackets_is_one_item(item):
    assert names(f"{COPY} [@@types {item}]") == [("k", "k_float32_float16")]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (f"{COPY} [@@types float32, float16]", "bad-attribute"),
        (f"{COPY} [@@types (float32), (float16) (* ) *)]", "bad-attribute"),
        (f"{COPY} [@@types (float32, half_float)]", "unknown-type"),
        ("let broken = missing\nlet%kernel k (v : int32 vector) = v.(0) <- cast broken", "unknown-name"),
    ],
)
def test_another_error_does_not_make_a_cast_ambiguous(text, code):
    with pytest.raises(CompileError) as caught:
        analysed(text)
    assert {each.code for each in caught.value.diagnostics} == {code}


@pytest.mark.parametrize("body", ["v.(cast f) <- 1", "for i = 0 to cast f do v.(i) <- 1 done"])
def test_the_hint_for_an_ambiguous_integer(body):
    with pytest.raises(CompileError) as caught:
        analysed(f"let%kernel k (v : int32 vector) (f : float32) = {body}")
    assert "`Int32.cast`" in caught.value.diagnostics[0].hint


def test_an_imported_family_gives_only_the_instances_that_are_launched(tmp_path):
    (tmp_path / "steps.sarek").write_text(FAMILIES)
    text = "let%pipeline p (v : int32 vector) = Steps.scale v 2"
    assert names(text, name=str(tmp_path / "main.sarek")) == [("scale", "scale_int32"), (None, "p")]
    text += "\nlet%kernel scale (v : 'a vector) = () [@@types bool]"
    assert names(text, name=str(tmp_path / "main.sarek"))[:2] == [("scale", "scale_bool"), (None, "scale_int32")]


def test_cast_in_constants_and_on_the_host(executor):
    text = """
        let widen x = cast x
        let limit = cast 300.7
        let%kernel k (v : uint8 vector) (n : float32) = v.(global_idx_x) <- cast (Int32.cast (limit : int64))
        [@@cover widen n] [@@requires Int64.cast n < limit]"""
    v = np.zeros(4, np.uint8)
    executor.load(text).k(v, 2.9)
    assert v.tolist() == [300 - 256, 300 - 256, 0, 0]
