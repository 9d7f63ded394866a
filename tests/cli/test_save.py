"""`run --save`: temporaries, sizes and pictures. A PNG is read back by the standard library, and not by Pillow."""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.cli.calling import LAYER, tree, write
from tests.support.executors import executor_names
from tests.support.tools import require

DEVICES = [name for name in ("interp", "vulkan", "cuda") if name in executor_names()]
STEPS = """let set v n x = Device.iter n (fun i -> v.(i) <- x + i)
let scratch x = let t = Vector.create Int32 2 in set t 2 x; t
let%pipeline p (v : int32 vector) (n : int32) =
  let part = Vector.unwritten 3 0 in
  set part 2 70;
  for i = 1 to 3 do let unrolled = Vector.create Int32 2 in set unrolled 1 (10 * i) done;
  for i = 1 to n do let fresh = Vector.unwritten 3 0 in set fresh (4 - i) (10 * i) done;
  for i = 1 to n do set v 1 0; if i = 1 then (let early = Vector.create Int32 2 in set early 2 5) done;
  if n > 9 then (let never = Vector.create Int32 2 in set never 2 5);
  let first = scratch 100 in
  let second = scratch 200 in
  let v = Vector.make 2 8 in
  let m = Matrix.of_vector (Vector.create Int32 6) 2 3 in
  number m;
  Device.iter 2 (fun i -> v.(i) <- v.(i) + first.(i) + second.(i))
"""
NUMBER = """let%kernel number (m : int32 matrix) = m.{global_idx_y, global_idx_x} <- (10 * global_idx_y) + global_idx_x
[@@cover Matrix.cols m, Matrix.rows m] """


@pytest.mark.parametrize("device", DEVICES)
def test_temporaries_that_fusion_removes(sarekc, device):
    require(device)
    saves = ("--save", "t=t.npy", "--save", "u=u.npy", "--save", "y=y.npy")
    sarekc("run", write("k.sarek", LAYER), "x=[-1,3]", "y=zeros:2", "-d", device, *saves)
    assert [np.load(f"{name}.npy").tolist() for name in "tuy"] == [[-2, 6], [0, 6], [0, 3]]


@pytest.mark.parametrize("options", [("--trap-nan",), *(("-d", device) for device in DEVICES if device != "interp")])
def test_a_temporary_is_the_last_that_its_line_made(sarekc, options):
    require(*options[1:])
    write("k.sarek", NUMBER + STEPS)
    expected = {
        "part": [70, 71, 0],
        "unrolled": [30, 0],
        "fresh": [20, 21, 0],
        "t@11": [100, 101],
        "t@12": [200, 201],
        "v": [0],
        "v@13": [308, 310],
        "m": [[0, 1, 2], [10, 11, 12]],
        "m:3x2": [[0, 1], [2, 10], [11, 12]],
    }
    saves = [word for at, name in enumerate(expected) for word in ("--save", f"{name}={at}.npy")]
    sarekc("run", "k.sarek", "v=zeros:1", "n=2", *saves, *options)
    assert {name: np.load(f"{at}.npy").tolist() for at, name in enumerate(expected)} == expected


@pytest.mark.parametrize("last", ["3", "n + 1"])
def test_a_temporary_is_that_of_the_last_round_that_uses_it(sarekc, last):
    source = f"""let%pipeline p (n : int32) = for r = 1 to {last} do
      let t = Vector.create Int32 1 in if r <= n then Device.iter 1 (fun i -> t.(i) <- r) done"""
    sarekc("run", write("k.sarek", source), "n=2", "--save", "t=t.npy")
    assert np.load("t.npy").tolist() == [2]


def test_saving_does_not_hide_an_unwritten_read(sarekc):
    write(
        "k.sarek",
        "let%pipeline p (v : int32 vector) = let t = Vector.unwritten 1 0 in Device.iter 1 (fun i -> v.(i) <- t.(0))",
    )
    assert "unwritten-read" in sarekc("run", "k.sarek", "v=[1]", "--save", "t=t.npy", status=1).err


@pytest.mark.parametrize(
    ("save", "problem"),
    [
        ("t=t.npy", "has 2 of that name; choose by line: t@11, t@12"),
        ("x=t.npy", "it has v, and the temporaries part, unrolled, fresh, early, never, t@11, t@12, v@13, m"),
        ("early=t.npy", "no launch uses `early` (k.sarek:9), or none in the last round"),
        ("never=t.npy", "no launch uses `never`"),
        ("part=t.png", "give this vector a size, as in part:ROWSxCOLS=FILE.png"),
        ("m:2x2=t.png", "that size has 4 elements, but there are 6"),
        ("m:1x3x2=t.png", "but this is 1 x 3 x 2"),
        ("m:0x999999999x999999999x999999999=t.npy", "a size is up to four whole numbers"),
        ("m:two=t.npy", "a size is up to four whole numbers"),
        ("m=nowhere/t.npy", "cannot write"),
        ("m=.", "cannot write"),
        ("m=v.npy", "two outputs"),
    ],
)
def test_a_refusal_comes_before_anything_runs(sarekc, save, problem):
    write("k.sarek", NUMBER.replace(" = m.", ' = Printf.printf "ran"; m.') + STEPS)
    before = tree()
    _, out, err = sarekc("run", "k.sarek", "v=zeros:1", "n=2", "--save", "v=v.npy", "--save", save, status=2)
    assert problem in err
    assert (out, tree()) == ("", before)


def test_the_librarys_workspace_is_not_offered(sarekc):
    write("k.sarek", "let%pipeline p (v : int32 vector) = Device.reduce ( + ) 0 1 (fun i -> i) v")
    assert sarekc("run", "k.sarek", "v=[1]", "--save", "totals=t.npy", status=2).err.endswith("it has v\n")


def pixels(path):
    """Decodes a PNG of 8 bits a channel, as its specification says."""
    data, chunks, at = Path(path).read_bytes(), {}, 8
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    while at < len(data):
        length, kind = struct.unpack(">I4s", data[at : at + 8])
        chunks[kind] = chunks.get(kind, b"") + data[at + 8 : at + 8 + length]
        at += length + 12
    width, height, _, colour = struct.unpack(">IIBB", chunks[b"IHDR"][:10])
    step = {0: 1, 2: 3, 6: 4}[colour]
    lines = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1).tolist()
    rows = np.zeros((height + 1, (width + 1) * step), int)
    for y, (method, *line) in enumerate(lines, 1):
        for x, byte in enumerate(line, step):
            near = left, up, corner = rows[y, x - step], rows[y - 1, x], rows[y - 1, x - step]
            paeth = near[np.argmin(np.abs(np.array(near) - (left + up - corner)))]
            rows[y, x] = (byte + (0, left, up, (left + up) // 2, paeth)[method]) % 256
    return rows[1:, step:].reshape((height, width, step)[: 2 + (step > 1)]).tolist()


def idle(type_):
    return write("k.sarek", f"let%kernel k (v : {type_}) = () [@@grid 1]")


@pytest.mark.parametrize(
    ("type_", "value", "size", "expected"),
    [
        ("float32 matrix", "[[-1,0,4],[1,2,3]]", "", [[0, 51, 255], [102, 153, 204]]),
        ("float64 matrix", "[[-1.7e308,1.7e308]]", "", [[0, 255]]),
        ("bfloat16 matrix", "[[0,5,1]]", "", [[0, 255, 51]]),
        ("int32 vector", "[10,11,15,12]", ":2x2", [[0, 51], [255, 102]]),
        ("uint8 matrix", "[[7,9]]", "", [[7, 9]]),
        ("bool matrix", "[[true],[false]]", "", [[255], [0]]),
        ("int32 matrix", "[[0,0]]", "", [[0, 0]]),
        ("int32 matrix", "[[3,3]]", "", [[255, 255]]),
        ("float32 vector", "[0.2,0.4,0.6]", ":1x1x3", [[[51, 102, 153]]]),
        ("uint8 vector", "[1,2,3,4]", ":1x1x4", [[[1, 2, 3, 4]]]),
        (
            "float32 Vec3.t matrix",
            '[[{"x":0,"y":1,"z":5},{"x":0,"y":"nan","z":0}]]',
            "",
            [[[0, 51, 255], [255, 0, 255]]],
        ),
        (
            "float32 matrix",
            '[["nan","inf","-inf",1,2]]',
            "",
            [[[255, 0, 255], [255, 255, 0], [0, 0, 255], [0] * 3, [255] * 3]],
        ),
    ],
)
def test_pictures(sarekc, type_, value, size, expected):
    sarekc("run", idle(type_), f"v={value}", "--save", f"v{size}=v.PNG")
    assert pixels("v.PNG") == expected


def test_a_picture_has_a_legend(sarekc):
    out = sarekc("run", idle("float32 matrix"), 'v=[[0.1,"nan",2]]', "--save", "v=v.png").out
    assert out.endswith("v.png shows v: 1 x 3, black is 0.1, white is 2.0, NaN is magenta.\n")


@pytest.mark.parametrize(
    ("type_", "value", "problem"),
    [("int32 option matrix", "zeros:1x1", "a PNG shows numbers"), ("int32 matrix", "zeros:0x3", "cannot be empty")],
)
def test_what_is_no_picture(sarekc, type_, value, problem):
    assert problem in sarekc("run", idle(type_), f"v={value}", "--save", "v=v.png", status=2).err


def test_without_pillow(sarekc, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "sarekc[png]" in sarekc("run", idle("int32 matrix"), "v=[[1]]", "--save", "v=v.png", status=3).err
