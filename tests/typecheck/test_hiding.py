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


@pytest.mark.parametrize("name", ["cast", "ceil_div"])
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


@pytest.mark.parametrize("path", ["cast", "Gpu.cast", "Int32.cast"])
def test_an_addition_to_the_registry(path):
    registry = sarekc.Registry()
    registry.add_intrinsic(path, "int32 -> int32", host=lambda x: x + 100, pure=True)
    assert (
        result("open Int32 let%kernel k (v : int32 vector) = v.(0) <- cast v.(0) [@@block 1]", registry=registry) == 107
    )


def test_a_kernel():
    text = "let%kernel cast (v : int32 vector) = v.(0) <- 107 let%pipeline k (v : int32 vector) = cast v"
    assert result(text) == 107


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


@pytest.mark.parametrize(("module", "member"), [("Matrix", "rows"), ("Tensor", "dim"), ("Tile", "make")])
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
