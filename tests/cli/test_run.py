import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.cli.calling import ADD_VALUES, LAYER, tree, write
from tests.support.tools import require

TYPES = """type point = { x : float32; weight : int64 }
type shape = Dot | Circle of float32 | Box of point * bool
"""
POINT = np.dtype([("x", "f4"), ("weight", "i8")], align=True)
OPTION = np.dtype([("tag", "i4"), ("payload", "V4")])


@pytest.fixture
def copy(sarekc):
    """Runs a kernel that copies `v` to `w`, and gives what it printed."""

    def call(element, value, *options, length=None, status=0):
        write("copy.sarek", f"{TYPES}let%kernel copy (v : ({element}) vector) (w : ({element}) vector) =\n"
              "  w.(global_idx_x) <- v.(global_idx_x)")  # fmt: skip
        room = len(json.loads(value)) if length is None and status == 0 else length or 0
        return sarekc("run", "copy.sarek", f"v={value}", f"w=zeros:{room}", *options, status=status)

    return call


@pytest.fixture
def scalar(sarekc):
    def call(type_, value, status=0):
        write("set.sarek", f"{TYPES}let%kernel set (s : {type_}) (w : ({type_}) vector) = w.(global_idx_x) <- s")
        result = sarekc("run", "set.sarek", f"s={value}", "w=zeros:1", "--json", status=status)
        return result.err if status else json.loads(result.out)["w"][0]

    return call


@pytest.mark.parametrize(
    ("element", "value", "shown"),
    [
        ("float32", '[0.1, -0.0, "nan", "inf", "-inf", 1e-45]', "0.1 -0.0 nan inf -inf 1e-45"),
        ("float64", "[0.30000000000000004]", "0.30000000000000004"),
        ("float16", "[0.1, 2.0]", "0.1 2.0"),
        ("bfloat16", "[1.5, -2.0]", "1.5 -2.0"),
        ("uint64", "[18446744073709551615]", "18446744073709551615"),
        ("int8", "[-128, 127]", "-128 127"),
        ("bool", "[true, false]", "true false"),
        ("int32 * float32", '[[1, "nan"]]', "(1, nan)"),
        ("point", '[{"x": "inf", "weight": -2}]', "{ x = inf; weight = -2 }"),
        ("int32 option option", '["None", {"Some": {"Some": -1}}]', "None Some (Some (-1))"),
        ("shape", '["Dot", {"Box": [{"x": 1.0, "weight": 2}, true]}]', "Dot Box ({ x = 1.0; weight = 2 }, true)"),
        ("shape", "[]", ""),
    ],
)
def test_values_come_back_as_they_were_given(copy, element, value, shown):
    assert copy(element, value, "--json").out == f'{{"v": {value}, "w": {value}}}\n'
    assert re.sub(r"\[\d+\]", "", copy(element, value).out.partition("\n")[2]).split() == shown.split()
    copy(element, value, "--save", "w=w.npy")
    assert json.loads(copy(element, "w.npy", "--json", length=len(json.loads(value))).out)["w"] == json.loads(value)


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        ("int32", "-7", -7),
        ("uint32", "0xFF", 255),
        ("int32", "1_000", 1000),
        ("int32", "007", 7),
        ("float32", ".5", 0.5),
        ("float32", "2", 2.0),
        ("float32", "-Infinity", "-inf"),
        ("float32", "NaN", "nan"),
        ("bool", "1", True),
        ("shape", "Dot", "Dot"),
        ("shape", '"Dot"', "Dot"),
        ("shape", '{"Circle": 2}', {"Circle": 2.0}),
    ],
)
def test_scalars_as_people_type_them(scalar, type_, text, value):
    assert scalar(type_, text) == value


@pytest.mark.parametrize(
    ("type_", "text", "message"),
    [
        ("int32", "2147483648", "cannot hold"),
        ("uint32", "-1", "cannot hold"),
        ("int32", "1.5", "must be an int32"),
        ("float32", "1e39", "cannot hold"),
        ("float64", "1e999", "too large"),
        ("float32", "1,5", "must be a float32"),
        ("float32", "zeros:4", "must be a float32"),
        ("bool", "2", "must be a bool"),
        ("point", '{"x": 1}', "fields x, weight"),
        ("point", "{x: 1}", "not valid JSON"),
        ("shape", "Circle", "takes float32"),
        ("shape", "Oval", '"Dot" or {"Circle": ...}'),
        pytest.param("int32", "[" * 200_000, "`s`", id="deep"),
        pytest.param("int32", "9" * 5000, "`s`", id="long"),
    ],
)
def test_a_wrong_scalar_is_a_wrong_call(scalar, type_, text, message):
    assert message in scalar(type_, text, status=2)


@pytest.mark.parametrize(
    ("element", "value", "message"),
    [
        ("int32", "3", "is a vector, so it takes"),
        ("int32", "ones:3", "zeros:N"),
        ("int32", "zeros:-1", "whole number"),
        ("int32", "iota:99999999999", "whole number"),
        ("uint8", "iota:257", "counts past 255"),
        ("bfloat16", "[1e39]", "cannot hold"),
        ("shape", "iota:2", "cannot count"),
        ("uint8", "[1, 256]", "`v[1]`"),
        ("int32", "[1, 2", "not valid JSON"),
        ("int32", "absent.npy", "cannot read absent.npy"),
    ],
)
def test_a_wrong_vector_is_a_wrong_call(copy, element, value, message):
    assert message in copy(element, value, status=2).err


def test_patterns(copy, sarekc):
    def made(element, pattern, *options):
        return json.loads(copy(element, pattern, "--json", *options, length=0).out)["v"]

    assert made("bfloat16", "iota:3") == [0, 1, 2]
    assert made("point", "iota:2") == [{"x": 0, "weight": 0}, {"x": 1, "weight": 1}]
    assert made("shape", "zeros:1") == ["Dot"]
    floats = made("float16", "random:5000")
    assert 0 <= min(floats) < 0.01 < 0.99 < max(floats) < 1
    assert floats == made("float16", "random:5000") != made("float16", "random:5000", "--seed", "1")
    assert set(made("int8", "random:5000")) == set(range(100))
    shapes = made("shape", "random:50")
    assert {shape if shape == "Dot" else next(iter(shape)) for shape in shapes} == {"Dot", "Circle", "Box"}
    assert any(shape["Circle"] > 0 for shape in shapes if "Circle" in shape)
    vectors = json.loads(sarekc("run", "add.sarek", "a=random:4", "b=random:4", "c=zeros:4", "--json").out)
    assert vectors["a"] != vectors["b"]


@pytest.mark.parametrize(
    ("element", "array", "values"),
    [
        ("int32", np.arange(3, dtype=">i4"), [0, 1, 2]),
        ("float32", np.asfortranarray(np.arange(6, dtype="f4").reshape(2, 3)), [0, 1, 2, 3, 4, 5]),
        ("float32", np.zeros((0, 3), "f4"), []),
        ("int64", np.array(7), [7]),
        ("bool", np.array([True, False]), [True, False]),
        ("bfloat16", np.array([0x3FC0], "u2"), [1.5]),
        ("point", np.array([(1.5, 2)], POINT.newbyteorder(">")), [{"x": 1.5, "weight": 2}]),
        ("int32 option", np.array([(0, b"junk"), (1, b"\3\0\0\0")], OPTION), ["None", {"Some": 3}]),
    ],
)
def test_npy_files_as_people_save_them(copy, element, array, values):
    np.save("my données.npy", array)
    assert json.loads(copy(element, "my données.npy", "--json", length=len(values)).out)["w"] == values


class Tripwire:
    def __reduce__(self):
        return Path("unpickled").touch, ()


@pytest.mark.parametrize(
    ("element", "array", "message"),
    [
        ("float32", np.zeros(2), "takes float32, but v.npy holds float64"),
        ("int32", np.array(["a"]), "takes int32"),
        ("bfloat16", np.zeros(2, "f2"), "which in NumPy is uint16"),
        ("point", np.zeros(2, [("x", "f4"), ("weight", "i8")]), "'offsets': [0, 8]"),
        ("int32 option", np.array([(2, b"")], OPTION), "2 is not a tag"),
        ("int32 option", np.zeros(1, OPTION.newbyteorder(">")), "big-endian"),
        ("int32", np.array([Tripwire()]), "pickled"),
    ],
)
def test_npy_files_of_the_wrong_type(copy, element, array, message):
    np.save("v.npy", array)
    assert message in copy(element, "v.npy", status=2).err
    assert not Path("unpickled").exists()


def test_damaged_npy_files(copy):
    np.save("v.npy", np.arange(4, dtype="i4"))
    whole = Path("v.npy").read_bytes()
    cases = {b"": "empty", b"1,2\n": "not a .npy", whole[:-1]: "damaged", whole.replace(b"}", b"("): "damaged"}
    for data, message in cases.items():
        Path("v.npy").write_bytes(data)
        assert f"v.npy is {message}" in copy("int32", "v.npy", status=2).err


def test_a_scalar_from_a_file(scalar):
    np.save("s.npy", np.array((1.5, 2), POINT))
    assert scalar("point", "s.npy") == {"x": 1.5, "weight": 2}
    np.save("s.npy", np.array([1, 2], "i4"))
    assert "holds 2" in scalar("int32", "s.npy", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add.sarek a=iota:4", "needs a value for b (float32 vector), c (float32 vector); for example b=zeros:1024"),
        ("add.sarek a=iota:4 a=iota:4", "given twice"),
        ("add.sarek zzz=1", "no parameter `zzz`; it takes a, b, c"),
        ("add.sarek iota:4", "NAME=VALUE"),
        ("two.sarek v=iota:4", "--kernel: up, down"),
        ("two.sarek -k up v=iota:4 --save w=w.npy", "no such vector; it has v"),
        ("two.sarek -k up v=iota:4 --save v=two.sarek", "would overwrite"),
        ("two.sarek -k up v=iota:4 --save v=v.npy --save v=nowhere/v.npy", "cannot write"),
        ("two.sarek -k up v=iota:4 --device metal", "no device `metal`"),
        ("two.sarek -k up v=iota:4 --device opencl --profile", "for the interpreter"),
        ("two.sarek -k up v=iota:4 --warp-size 3", "power of two"),
    ],
)
def test_wrong_calls(sarekc, arguments, message):
    before = tree()
    assert message in sarekc("run", *arguments.split(), status=2).err
    assert tree() == before


def test_a_long_vector_shows_its_ends(copy):
    lines = copy("int32", "iota:1000", length=1000).out.splitlines()
    assert lines[0] == "w : int32 vector, 1,000 elements"
    assert [line.split()[0] for line in lines[1:-1]] == ["[0]", "[16]", "[32]", "[48]", "...", "[976]", "[992]"]
    assert lines[-2].endswith("998  999")
    assert lines[-1] == "  min 0, max 999, mean 499.5; --json shows all"


def test_the_launch_shape(sarekc):
    write(
        "k.sarek",
        "let%kernel k (v : int32 vector) = v.(global_idx_x) <- 100 * warp_size + 10 * grid_dim_x + block_dim_x",
    )
    out = sarekc("run", "k.sarek", "v=zeros:7", "--grid", "2", "--block", "3", "--warp-size", "1", "--json").out
    assert json.loads(out) == {"v": [123] * 6 + [0]}


def test_a_fault_is_located_and_saves_nothing(sarekc):
    write("k.sarek", "let%kernel k (v : int32 vector) =\n  v.(0) <- global_idx_x\n")
    assert sarekc("run", "k.sarek", "v=zeros:4", "--save", "v=v.npy", status=1).err.startswith("k.sarek:2:3: error[")
    assert not Path("v.npy").exists()
    sarekc("run", "k.sarek", "v=zeros:4", "--no-race-check")
    write("k.sarek", "let%kernel k (v : int32 vector) = while v.(0) = 0 do () done")
    assert "1,000 steps" in sarekc("run", "k.sarek", "v=zeros:1", "--max-steps", "1000", status=1).err


def test_json_is_alone_on_standard_output(sarekc):
    write("k.sarek", 'let%kernel k (v : int32 vector) = Printf.printf "v is %d\\n" v.(global_idx_x)')
    assert sarekc("run", "k.sarek", "v=[5]").out == "v is 5\nNo vector was written.\n"
    result = sarekc("run", "k.sarek", "v=[5]", "--json", "--time", "--profile")
    assert json.loads(result.out) == {"v": [5]}
    assert re.match(r"v is 5\nprofile of k\n(.*\n)+time: [\d.]+ [mu]?s, on the reference interpreter\n", result.err)


def test_the_profile_is_beside_the_source(sarekc):
    out = sarekc("run", "add.sarek", "a=iota:1024", "b=iota:1024", "c=zeros:1024", "--profile").out
    assert re.search(r"loads +stores +arithmetic +divergent +uncoalesced +conflicts +line\n", out)
    assert re.search(r"\n +2,048 +1,024 +[\d,]+ +3 +\|   c\.\(i\) <- a", out)


@pytest.mark.parametrize("device", ["interp", "opencl", "vulkan"])
def test_a_pipeline_on_each_device(sarekc, device):
    if device != "interp":
        require(device)
    write("layer.sarek", LAYER)
    result = sarekc("run", "layer.sarek", "x=[-1,3]", "y=zeros:2", "--device", device, "--json", "--time")
    assert json.loads(result.out)["y"] == [0, 3]
    assert ("the median of 20 runs" in result.err) == (device != "interp")


def test_a_missing_device_is_status_3(sarekc):
    assert sarekc("run", "add.sarek", *ADD_VALUES, "--device", "opencl:99", status=3).out == ""
