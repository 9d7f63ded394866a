import json
import re

import numpy as np
import pytest

from sarekc.cli import verify
from sarekc.interpreter.dtypes import dtype_of
from sarekc.ir.types import Case, Member, Record, Scalar, Variant
from sarekc.runtime.devices import Finding
from sarekc.verification.compare import Tolerance, compare
from tests.cli.calling import ADD_VALUES, LAYER, write
from tests.support.tools import require

# Only a pure intrinsic is widened. These tests break that promise, to tell the entries apart.
PURE = "[@@pure]"


def disagreeing(type_, here, there, attribute=""):
    """A kernel whose result is `here` on the interpreter, and `there` on OpenCL."""
    return write(
        "k.sarek",
        f'let%sarek_intrinsic (odd : {type_} -> {type_}) = {{ opencl = "{there}"; default = (fun x -> {here}) }}\n'
        f"{attribute}\n"
        f"let%kernel k (v : {type_} vector) = v.(global_idx_x) <- odd v.(global_idx_x)\n",
    )


def test_every_device_agrees(sarekc):
    require("opencl")
    require("vulkan")
    out = sarekc("verify", write("layer.sarek", LAYER), "x=random:300", "y=zeros:300").out
    assert re.match(r"interp +ran +wrote y \(300 elements\)\n", out)
    assert re.search(r"\nopencl +agrees +exactly .*\n(.*\n)*vulkan +agrees +exactly ", out)


def test_a_difference_shows_both_values(sarekc):
    require("opencl")
    call = ("verify", disagreeing("int32", "x", "7 - %s"), "v=iota:8", "--device", "opencl")
    lines = [" ".join(line.split()) for line in sarekc(*call, status=1).out.splitlines()]
    assert lines[1].startswith("opencl differs")
    assert lines[2:6] == ["v: 8 of 8 elements", "interp opencl", "[0] 0 7", "[1] 1 6"]
    assert "agrees" in sarekc(*call, "--unordered", "v").out


def test_the_entry_that_differs_is_named(sarekc):
    require("opencl")
    # A thread of the widened entry serves several elements, so its own id is not their index.
    call = ("verify", disagreeing("int32", "x", "0 * %s + (int)get_global_id(0)", PURE), "v=iota:4096", "-d", "opencl")
    lines = [line.strip() for line in sarekc(*call, status=1).out.splitlines()]
    assert lines[1].startswith("opencl  differs")
    assert lines[2:4] == ["portable entry: agrees exactly", "fast entry k_widened: differs"]
    for portable in (["--no-optimise"], ["--block", "64"]):
        assert "entry" not in sarekc(*call, *portable).out


def test_the_portable_entry_is_checked_when_a_fast_one_applies(sarekc):
    require("opencl")
    only_portable_is_wrong = disagreeing("int32", "x", "%s + (get_global_size(0) >= 4096)", PURE)
    out = sarekc("verify", only_portable_is_wrong, "v=iota:4096", "-d", "opencl", status=1).out
    assert re.search(r"portable entry: differs\n(.*\n)+ *fast entry k_widened: agrees exactly\n", out)


def test_run_takes_the_fast_entry_unless_told_not_to(sarekc):
    require("opencl")
    call = (
        "run",
        disagreeing("int32", "x", "%s + (int)get_global_size(0)", PURE),
        "v=zeros:4096",
        "-d",
        "opencl",
        "--json",
    )
    fast, portable = (json.loads(sarekc(*call, *more).out)["v"][0] for more in ([], ["--no-optimise"]))
    assert fast < portable == 4096


def test_tolerances(sarekc):
    require("opencl")
    call = ("verify", disagreeing("float32", "x", "%s + 0.5f"), "v=[100]", "--device", "opencl")
    sarekc(*call, status=1)
    assert "to within 5.0e-01" in sarekc(*call, "--rtol", "0.01").out
    sarekc(*call, "--rtol", "0", "--atol", "0.5")
    sarekc(*call, "--rtol", "nan", status=2)


def test_a_device_is_judged_at_its_own_warp_size(sarekc):
    require("vulkan")
    write("k.sarek", "let%kernel k (v : int32 vector) = v.(global_idx_x) <- warp_size")
    call = ("verify", "k.sarek", "v=zeros:4", "--device", "vulkan")
    assert "agrees" in sarekc(*call).out
    assert "differs" in sarekc(*call, "--warp-size", "1", status=1).out


def test_comparing_nothing_is_not_a_success(sarekc, monkeypatch):
    monkeypatch.setattr(verify, "list_devices", lambda: [Finding("cuda", False, "no GPU")])
    result = sarekc("verify", "add.sarek", *ADD_VALUES, status=3)
    assert re.search(r"cuda +skipped +no GPU", result.out)
    assert "nothing was compared" in result.err


def test_a_fault_ends_it(sarekc):
    write("k.sarek", "let%kernel k (v : int32 vector) = v.(9) <- 1")
    assert sarekc("verify", "k.sarek", "v=zeros:1", status=1).err.startswith("k.sarek:1:35: error[")


def differing(expected, actual, type_, is_ordered=True):
    arrays = (np.array(each, dtype_of(type_)) for each in (expected, actual))
    return compare(*arrays, type_, Tolerance(), is_ordered=is_ordered).differing.tolist()


@pytest.mark.parametrize(
    ("type_", "expected", "actual", "indices"),
    [
        (Scalar.FLOAT32, [np.nan, np.inf, np.inf, 1, 1, 0], [np.nan, np.inf, 3e38, np.nan, 1.00001, -0.0], [2, 3]),
        (Scalar.FLOAT64, [1.0], [1.00001], [0]),
        (Scalar.INT64, [2**62], [2**62 + 1], [0]),
        (Scalar.BFLOAT16, [0x3F80, 0x3F80], [0x3F81, 0x3FC0], [1]),
    ],
)
def test_numbers_are_compared_in_their_own_type(type_, expected, actual, indices):
    assert differing(expected, actual, type_) == indices


def test_unused_payload_bytes_do_not_count():
    option = Variant("option", "int32 option", (Case("None", None), Case("Some", Scalar.INT32)))
    expected, actual = [(0, b"junk"), (1, b"\1"), (1, b"\1"), (0, b"")], [(0, b""), (1, b"\1"), (1, b"\2"), (1, b"")]
    assert differing(expected, actual, option) == [2, 3]


def test_records_in_any_order_stay_whole():
    pair = Record("pair", "pair", (Member("x", Scalar.FLOAT32), Member("id", Scalar.INT32)))
    assert differing([(1, 1), (1.00001, 2)], [(1, 2), (1.00001, 1)], pair, is_ordered=False) == []
    assert differing([(1, 1), (2, 2)], [(1, 2), (2, 1)], pair, is_ordered=False) == [0, 1]
