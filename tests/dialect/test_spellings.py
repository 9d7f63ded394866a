"""Module aliases, names such as `Int32.add_int32`, and `int_of_float` on a float64."""

import numpy as np
import pytest

from tests.support.capabilities import skip_without
from tests.typecheck.checking import check, messages, type_of


def test_an_alias_works_wherever_its_module_does(executor, tmp_path):
    (tmp_path / "config.sarek").write_text("module Count = Sarek.Int64")
    out = np.zeros(4, np.float32)
    executor.load(
        """module Real = Float32
        module Again = Real
        module A = Array
        module V = Vector
        module Atom = Atomic
        let%kernel fill (t : Real.t V.t) =
          let%shared s = A.create Again 4 in
          let module Word = Uint32 in
          let a = A.create Config.Count 1 and b = Array.create Word 1 in
          a.(0) <- 1L lsl 40;
          b.(0) <- Word.max_int;
          s.(thread_idx_x) <- Real.(sqrt (of_int64 a.(0)) +. of_int (popcount b.(0)));
          ignore (Atom.add_to t.(thread_idx_x) s.(thread_idx_x))
        [@@block 4]
        let%kernel copy (t : 'a vector) (out : 'a vector) = out.(global_idx_x) <- t.(global_idx_x) [@@types Real.t]
        let%pipeline p (out : Again.t vector) = let t = V.create Real 4 in fill t; copy t out""",
        include_dirs=[tmp_path],
    ).p(out)
    assert out.tolist() == [2**20 + 32] * 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("module Real = Float64 let it () = Array.create Real 1", "unit -> float64 array"),
        ("module Half = struct type t = float16 end let it () = Array.create Half 1", "unit -> float16 array"),
        # Release 0.1.0 went by the name alone.
        ("module Float = Float64 let it () = Array.create Float 1", "unit -> float32 array"),
        ("let it = Int32.add_int32, Int64.clz_int64", "(int32 -> int32 -> int32) * (int64 -> int32)"),
        ("let it = Float.div_float32 1.0, Float64.sqrt_f64", "(float32 -> float32) * (float64 -> float64)"),
        ("let it = int_of_float", "float32 -> int32"),
        ("let it x = int_of_float x", "float32 -> int32"),
        ("let it x = x |> int_of_float", "float32 -> int32"),
        ("let it (x : int64) = int_of_float (cast x)", "int64 -> int32"),
        ("let it = Vec2.map int_of_float", "float32 Vec2.t -> int32 Vec2.t"),
        ("let it x = Std.int_of_float (x *. 2.0G)", "float64 -> int32"),
        ("let it (x : float64) = x |> int_of_float", "float64 -> int32"),
        ("let it (x : float64) = int_of_float @@ x", "float64 -> int32"),
        ("let it (v : float64 Vec2.t) = Vec2.map int_of_float v", "float64 Vec2.t -> int32 Vec2.t"),
    ],
)
def test_types(text, expected):
    assert type_of(text) == expected


@pytest.mark.parametrize("module", ["Vec3", "Array", "Nowhere", "(1 + 1)"])
def test_only_the_module_of_a_scalar_can_be_an_element(module):
    assert messages(f"let it () = Array.create {module} 1") == ["the module of a scalar type is expected here"]


def test_an_alias_in_a_host_file():
    text = "module Real = Sarek.Float64\nlet[@sarek.module] it () = Array.create Real 1"
    text += "\nlet k = [%kernel fun (v : Real.t vector) -> let a = it () in a.(0) <- 1.0; v.(0) <- a.(0)]"
    assert [kernel.name for kernel in check(text, "host.ml").kernels] == ["k"]


def test_int_of_float_keeps_the_digits_of_a_float64_and_rounds_a_literal_to_float32(executor):
    skip_without(executor.target, "float64")
    out = np.zeros(2, np.int32)
    executor.load(
        """let%kernel k (x : float64) (out : int32 vector) =
          out.(0) <- int_of_float x; out.(1) <- int_of_float 16777217.5 [@@block 1] [@@grid 1]"""
    ).k(16777217.5, out)
    assert out.tolist() == [16777217, 16777218]
