"""A user's own `cast` or `ceil_div` hides the built-in one, however the two come into scope."""

import numpy as np
import pytest

import sarekc
from tests.lower.lowering import analysed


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
