"""A hint for a float that is converted as if it were an integer must not lead to dropping its fraction."""

import pytest

import sarekc


@pytest.mark.parametrize(
    ("element", "call", "hint"),
    [
        ("bfloat16", "float v.(0)", "`float` takes an integer; write `Float32.of_bfloat16 v.(0)` in its place"),
        ("float16", "Float64.of_int (v.(0))", "write `Float64.of_float16 "),
        ("float64", "float_of_int v.(0)", "write `Float32.of_float64 v.(0)` in its place"),
        ("float32", "float64_of_int v.(0)", "write `Float64.of_float32 v.(0)` in its place"),
        ("float32", "Float32.of_int64 v.(0)", "`Float32.of_int64` takes an integer; leave it out"),
        ("int8", "float v.(0)", "`Int32.of_int8 v.(0)`"),
        ("float32", "v.(v.(0))", "`Int32.of_float32 v.(0)`"),
    ],
)
def test_the_hint(element, call, hint):
    with pytest.raises(sarekc.CompileError) as wrong:
        sarekc.compile_source(f"let%kernel k (v : {element} vector) = ignore ({call})")
    assert hint in wrong.value.diagnostics[0].hint
