"""A user's own name hides a built-in that was added after release 0.1.0, however the two come into scope."""

import numpy as np
import pytest

import sarekc
from tests.lower.lowering import analysed
from tests.typecheck.checking import check, messages, type_of


def result(text, **options):
    v = np.array([7], np.int32)
    sarekc.load_source(text, device="interp", **options).k(v)
    return v[0]


@pytest.mark.parametrize("name", ["cast", "ceil_div", "lerp", "sigmoid", "return_unit", "add_int32", "sigmoid_f64"])
@pytest.mark.parametrize(
    ("before", "use"),
    [
        ("let NAME x = x + 100", "NAME v.(0)"),
        ("let NAME x = x + 100 open Int32", "NAME v.(0)"),
        ("let NAME x = x + 100", "Int32.(NAME v.(0))"),
        ("", "let NAME x = x + 100 in let open Float32 in let open Int32 in NAME v.(0)"),
        ("open Mine", "NAME v.(0)"),
        ("open Mine open Sarek.Int32 open Stdlib", "NAME v.(0)"),
        ("module I = Int32 open Mine", "I.(NAME v.(0))"),
    ],
)
def test_a_definition(tmp_path, name, before, use):
    (tmp_path / "mine.sarek").write_text(f"let {name} x = x + 100")
    text = f"{before}\nlet%kernel k (v : int32 vector) = v.(0) <- {use} [@@block 1]".replace("NAME", name)
    assert result(text, include_dirs=[tmp_path]) == 107


@pytest.mark.parametrize("name", ["cast", "lerp", "sigmoid", "return_unit", "normalize"])
@pytest.mark.parametrize("module", ["", "Gpu.", "Float32.", "Vec3."])
def test_an_addition_to_the_registry(module, name):
    registry = sarekc.Registry()
    registry.add_intrinsic(module + name, "int32 -> int32", host=lambda x: x + 100, pure=True)
    text = f"open Float32 open Vec3 let%kernel k (v : int32 vector) = v.(0) <- {name} v.(0) [@@block 1]"
    assert result(text, registry=registry) == 107


def test_the_new_library_does_not_see_additions_or_files(tmp_path):
    registry = sarekc.Registry()
    for name in ("lerp", "min", "exp", "ceil_div", "Vec2.map2"):
        registry.add_intrinsic(name, "bool -> bool", host=lambda x: x, pure=True)
    registry.add_record("Vec2.t", {"x": "bool"})
    for stem in ("vec2", "portable_curves", "sarek_raw"):
        (tmp_path / f"{stem}.sarek").write_text("let zero = true let interpolate = true")
    text = """module V = Sarek.Vec2
        let%kernel k (v : int32 vector) =
          let far = V.min (V.splat 400.0) (V.splat (float v.(0) *. 100.0)) in
          v.(0) <- int_of_float (V.lerp V.zero far (sigmoid 0.0)).y
        [@@block 1]"""
    assert result(text, registry=registry, include_dirs=[tmp_path]) == 200


@pytest.mark.parametrize("name", ["cast", "sigmoid", "lerp", "scale"])
def test_a_kernel(name):
    text = f"""let%kernel {name} (v : int32 vector) = v.(0) <- v.(0) + 50 [@@block 1]
        open Vec3
        let helper v = {name} v
        let%pipeline k (v : int32 vector) = {name} v; helper v"""
    assert result(text) == 107


def test_a_kernel_keeps_its_entry_name_beside_the_built_in(executor):
    v = np.array([0, 0], np.float32)
    program = executor.load("let%kernel sigmoid (v : float32 vector) = v.(global_idx_x) <- sigmoid v.(global_idx_x)")
    program.sigmoid(v)
    assert v.tolist() == [0.5, 0.5]


def test_without_one_the_innermost_built_in_is_used():
    assert result("let%kernel k (v : int32 vector) = v.(0) <- Int32.cast Uint8.(cast (v.(0) + 256)) [@@block 1]") == 7


def test_the_attributes_of_other_tools_get_no_warning_in_a_host_file():
    text = """
        let[@sarek.module] double x = 2 * x [@@requires x] [@@tune]
        let k = [%kernel fun (v : int32 vector) -> v.(0) <- double 1] [@@coverage off] [@@type]"""
    assert analysed(text, "host.ml").warnings == ()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let sub a = not a open Vector let it = sub", "bool -> bool"),
        ("open Int64 open Vector let it = sub", "int64 -> int64 -> int64"),
        ("open Vector let it (v : bool vector) = sub v 0 1", "bool vector -> bool vector"),
        ("let it (rows : bool) (m : int matrix) = Matrix.(rows, cols m)", "bool -> int32 matrix -> bool * int32"),
        ("open Array open Tile let it = make 2 true", "bool array"),
        ("module Tile = struct let make = true end let it = Tile.make, Sarek.Tile.make 1 1 true", "bool * bool tile"),
        ("type matrix = bool and 'a tile = 'a * 'a open Sarek let it (m : matrix tile) = fst m", "bool * bool -> bool"),
        ("type tile = bool let it (x : tile) = Tile.make 1 1 x", "bool -> bool tile"),
    ],
)
def test_the_names_of_tensors_and_tiles(text, expected):
    assert type_of(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let dot a = not a open Vec3 let it = dot", "bool -> bool"),
        ("let it (length : bool) = Vec3.(length, make true true true)", "bool -> bool * bool Vec3.t"),
        ("let it = Vec2.(min 1L 2L)", "int64"),
        ("open Int64 open Vec2 let it = add zero", "int64 -> int64"),
        ("open Vec2 open Vec4 let it = splat true", "bool Vec4.t"),
        ("type t = { x : bool; y : bool } open Vec2 let it (a : t) b = (a, b.x, { x = true; y = true })", None),
        ("let add_to = true open Atomic let it = add_to", "bool"),
        ("open Array open Vector let it = make 2 true", "bool array"),
        ("let unwritten = true and launch = true open Vector open Device let it = unwritten && launch", "bool"),
    ],
)
def test_the_names_of_small_vectors_and_pipelines(text, expected):
    assert type_of(text) == (expected or "t -> t -> t * bool * t")


def test_the_definitions_of_device():
    assert type_of("let scan = true open Array open Device let it = iter (fun (_ : bool) -> ignore scan)").startswith(
        "bool "
    )


def test_a_file_hides_the_types_and_fields_of_a_new_module(tmp_path):
    (tmp_path / "vec3.sarek").write_text("let size = true")
    assert messages("let it (v : bool Vec3.t) = v", include_dirs=[tmp_path]) == ["`Vec3` has no type `t`"]
    assert messages("open Vec3 let it v = v.x", include_dirs=[tmp_path]) == ["unknown field `x`"]


def test_a_signature_in_the_registry_keeps_its_type():
    registry = sarekc.Registry()
    registry.add_record("t", {"a": "float32"})
    registry.add_intrinsic("Vec3.pack", "t -> bool", cuda="pack")
    assert type_of("let it = Vec3.pack", registry=registry) == "t -> bool"


@pytest.mark.parametrize(
    ("module", "member"),
    [
        ("Matrix", "rows"),
        ("Tensor", "dim"),
        ("Tile", "make"),
        ("Vec3", "dot"),
        ("Device", "launch"),
        ("Device", "iter"),
    ],
)
def test_a_file_hides_a_new_module_whole(tmp_path, module, member):
    (tmp_path / f"{module.lower()}.sarek").write_text("let size = true")
    assert type_of(f"let it = {module}.size", include_dirs=[tmp_path]) == "bool"
    assert messages(f"let it = {module}.{member}", include_dirs=[tmp_path]) == [f"`{module}` has no `{member}`"]
    assert "->" in type_of(f"let it = Sarek.{module}.{member}", include_dirs=[tmp_path])


def test_the_types_of_a_registry_hide_the_new_ones():
    registry = sarekc.Registry()
    registry.add_record("matrix", {"a": "float32"})
    registry.add_type("tile", size=4, cuda="int")
    registry.add_type("tensor", size=4, cuda="int")
    registry.add_intrinsic("Tile.pack", "matrix -> tensor -> tile", cuda="pack")
    text = (
        "let it (m : matrix) t v : tile = ignore (Tile.make 1 1 (Tensor.dim (Matrix.of_vector v 1 1) 0)); Tile.pack m t"
    )
    assert type_of(text, registry=registry).startswith("matrix -> tensor -> ")


def test_a_host_file_may_use_bigarray_and_modules_of_the_same_names():
    text = """
        open Matrix
        module Tensor = Torch.Tensor
        let fill m = m.{0, 1} <- m.{1, 0}; Tile.show m.{2}
        let[@sarek.module] rows = 4
        let k = [%kernel fun (v : int32 vector) (m : int32 matrix) -> v.(0) <- m.{rows, 0}]"""
    program = check(text, "host.ml")
    assert ([kernel.name for kernel in program.kernels], program.warnings) == (["k"], ())
