"""`Vec2`, `Vec3` and `Vec4`."""

import json

import numpy as np
import pytest
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from sarekc.cli.main import main
from tests.support.capabilities import has, skip_without_buffers
from tests.typecheck.checking import messages, type_of

ON_NUMBERS = {
    "V.zero": lambda a, b, k: 0 * a,
    "V.add a b": lambda a, b, k: a + b,
    "V.sub a b": lambda a, b, k: a - b,
    "V.neg a": lambda a, b, k: -a,
    "V.scale k a": lambda a, b, k: k * a,
    "V.mul a b": lambda a, b, k: a * b,
    "V.min a b": lambda a, b, k: np.minimum(a, b),
    "V.max a b": lambda a, b, k: np.maximum(a, b),
    "V.splat (V.dot a b)": lambda a, b, k: 0 * a + (a * b).sum(1, keepdims=True, dtype=a.dtype),
}
ON_FLOATS = {
    "V.splat (V.length a)": lambda a, b, k: 0 * a + np.linalg.norm(a, axis=1, keepdims=True),
    "V.normalize a": lambda a, b, k: a / np.linalg.norm(a, axis=1, keepdims=True),
    "V.lerp a b 0.25": lambda a, b, k: 0.75 * a + 0.25 * b,
}
CROSS = {"V.cross a b": lambda a, b, k: a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]}


def vectors(rows):
    return unstructured_to_structured(rows, names=list("xyzw"[: rows.shape[1]]))


def calls_for(size, type_):
    return ON_NUMBERS | (ON_FLOATS if "float" in type_ else {}) | (CROSS if size == 3 else {})


def test_arithmetic(executor):
    skip_without_buffers(executor, 15)
    kinds = [(2, "float32"), (4, "float32"), (2, "uint64"), (3, "int32")]
    kinds.append((3, "float64" if has(executor.target, "float64") else "float32"))
    text, arguments, expected = "", [], []
    rng = np.random.default_rng(1)
    for number, (size, type_) in enumerate(kinds):
        calls = calls_for(size, type_)
        stores = "; ".join(f"out.(({len(calls)} * i) + {at}) <- {call}" for at, call in enumerate(calls))
        text += f"module V = Vec{size}\nlet run{number} (a, b) (out : {type_} V.t vector) k i = {stores}\n"
        a, b = (rng.integers(1, 20, (5, size)) * rng.choice([-1, 1], (5, size)) for _ in range(2))
        a, b = a.astype(type_), b.astype(type_)
        arguments += [vectors(a), vectors(b), vectors(np.ones((5 * len(calls), size), type_))]
        expected.append(np.stack([model(a, b, a[:, :1]) for model in calls.values()], 1).reshape(-1, size))
    parameters = [f"({v}{n} : {t} Vec{size}.t vector)" for n, (size, t) in enumerate(kinds) for v in "abc"]
    body = "; ".join(f"run{n} (a{n}.(i), b{n}.(i)) c{n} a{n}.(i).x i" for n in range(len(kinds)))
    executor.load(f"{text}let%kernel k {' '.join(parameters)} = let i = global_idx_x in {body}").k(*arguments)
    for out, wanted in zip(arguments[2::3], expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(structured_to_unstructured(out), wanted, rtol=6 * np.finfo(wanted.dtype).eps)
        else:
            assert structured_to_unstructured(out).tolist() == wanted.tolist()


def test_any_data_has_the_layout_of_c(executor):
    def vector_of(type_, fields):
        return np.dtype([(field, type_) for field in fields], align=True)

    sample = np.dtype(
        [("colour", vector_of("u1", "xyz")), ("at", vector_of("f4", "xyz")), ("size", vector_of("f2", "xy"))],
        align=True,
    )
    assert (sample.itemsize, sample["at"].itemsize) == (20, 12)
    samples, nested = np.zeros(3, sample), np.zeros(3, vector_of(vector_of("i4", "xyz"), "xy"))
    samples["at"] = [(1, 2, 3), (4, 5, 6), (7, 8, 9)]
    executor.load(
        """type sample = { colour : uint8 Vec3.t; at : float32 Vec3.t; size : float16 Vec2.t }
        let%kernel k (s : sample vector) (nested : int32 Vec3.t Vec2.t vector) (shift : float32 Vec3.t) =
          let i = global_idx_x in
          let { x; y; _ } = s.(i).at in
          let order = mut 0 in
          let numbered = Vec3.map (fun _ -> order := order + 1; order) s.(i).at in
          let is_large = Vec3.map2 ( > ) s.(i).at shift in
          s.(i).colour <- Vec3.map Uint8.cast (Vec3.add s.(i).at shift);
          s.(i).size <- { x = cast y; y = cast x };
          s.(i).at <- { (s.(i).at) with z = shift.z };
          nested.(i) <- Vec2.make numbered (Vec3.map (fun holds -> if holds then 1 else 0) is_large)"""
    ).k(samples, nested, {"x": 5, "y": 4, "z": 10})
    assert samples.tolist() == [
        ((6, 6, 13), (1, 2, 10), (2, 1)),
        ((9, 9, 16), (4, 5, 10), (5, 4)),
        ((12, 12, 19), (7, 8, 10), (8, 7)),
    ]
    assert nested.tolist() == [((1, 2, 3), (0, 0, 0)), ((1, 2, 3), (0, 1, 0)), ((1, 2, 3), (1, 1, 0))]


def test_the_header_and_the_manifest_name_each_type(tmp_path):
    """A user's own `Vec3` may stand beside the library's."""
    (tmp_path / "vec3.sarek").write_text("type 'a t = { x : 'a; pad : int64 }")
    (tmp_path / "k.sarek").write_text("let%kernel k (a : float32 Sarek.Vec3.t vector) (b : float32 Vec3.t vector) = ()")
    assert main(["build", str(tmp_path / "k.sarek"), "--emit", "header,manifest", "--out-dir", str(tmp_path)]) == 0
    manifest = json.loads((tmp_path / "k.json").read_text())
    parameters = manifest["kernels"][0]["params"]
    assert [manifest["types"][each["element"]]["size"] for each in parameters] == [12, 16]
    assert "sizeof(k_vec3_float32) == 12" in (tmp_path / "k.h").read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let it v = v.Vec4.w && true", "bool Vec4.t -> bool"),
        ("let it = { Vec2.x = true; y = false }", "bool Vec2.t"),
        ("let it = Vec3.{ x = 1L; y = 2L; z = 3L }", "int64 Vec3.t"),
        (
            "open Vec2 open Vec3 let it = ({ x = 1l; y = 2l }, { x = 1u; y = 2u; z = 3u })",
            "int32 Vec2.t * uint32 Vec3.t",
        ),
        ("type p = { x : bool } let it (v : int64 Vec2.t) = v.x", "int64 Vec2.t -> int64"),
        ("let it = Vec2.(lerp zero (splat 1.0G) 0.5)", "float64 Vec2.t"),
    ],
)
def test_fields_and_literals(text, expected):
    assert type_of(text) == expected


def test_each_function_takes_only_its_kind_of_element():
    for call in ("Vec2.length (Vec2.splat 1l)", "Vec2.neg (Vec2.splat true)", "Vec2.cross", "(Vec2.splat 1l).z"):
        assert len(messages(f"let it = {call}")) == 1
