"""`[@@types]` and `cast`, from the source to their results."""

import numpy as np
import pytest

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


@pytest.mark.parametrize(("types", "chosen"), [("int64, int32", "int32"), ("float32, int64", "int64")])
def test_a_literal_takes_the_only_type_that_fits_or_else_its_default(types, chosen):
    extra = f"let%kernel put (i : int32 vector) (x : 'a) = i.(0) <- cast x [@@types {types}]"
    assert launched("put i 7", extra=extra) == [f"put_{chosen}"]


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
