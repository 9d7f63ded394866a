"""Records and variants with padding. NVIDIA's OpenCL would lose a member as it copies one through a function."""

from dataclasses import replace

import numpy as np
import pytest

from sarekc.interpreter.dtypes import dtype_of
from sarekc.runtime.devices.opencl import OpenClDevice

THREADS = 8
# The fields after `key`, which include `small`, and the values of the others.
SHAPES = {
    "in the middle": ("at : int32 * float32; small : uint8; is_on : bool", "at = (0, 0.0); is_on = false"),
    "at the end": ("at : int32 * float32; is_on : bool; small : uint8", "at = (0, 0.0); is_on = false"),
    "after a record": (
        "at : int32 * int32; small : uint8; z : int16 * int16; last : int64",
        "at = (0, 0); z = (z, z); last = 0L",
    ),
    "after a tag": ("at : int32 * float32; small : uint8; maybe : int64 option", "at = (0, 0.0); maybe = None"),
}


@pytest.fixture(autouse=True, params=["as the driver wants", "as for NVIDIA"])
def declarations(request, monkeypatch):
    """Gives any OpenCL driver the declarations that are meant for NVIDIA's, to show that they mean the same."""
    if request.param == "as for NVIDIA":
        compile_ = OpenClDevice.compile

        def compile_as_nvidia(device, file):
            return compile_(device, replace(file, text="#define __NV_CL_C_VERSION\n" + file.text))

        monkeypatch.setattr(OpenClDevice, "compile", compile_as_nvidia)


@pytest.mark.parametrize("padding", SHAPES)
def test_a_function_chooses_a_whole_record(executor, padding):
    fields, others = SHAPES[padding]
    kernel = executor.load(f"""
    type item = {{ key : int64; {fields} }}
    let choose c x y = if c then x else y
    let rec reload v i (item : item) left =
      if left <= 0 then item else reload v i {{ (v.(i)) with small = item.small }} (left - 1)
    let%kernel k (out : item vector) (a : item vector) (b : item vector) =
      let i = global_idx_x and z = Int16.of_int32 0 in
      out.(i) <- choose (thread_idx_x land 1 <> 0) (reload a i a.(i) (thread_idx_x land 3))
        {{ key = b.(i).key; small = Uint8.of_int32 0; {others} }}
    [@@bounds all]""").k
    out, a, b = (np.zeros(THREADS, dtype_of(kernel.parameters[0].element)) for _ in range(3))
    a["key"], a["small"], b["key"] = range(10, 18), 5, range(20, 28)
    kernel(out, a, b, grid=1, block=THREADS)
    assert out["key"].tolist() == [20, 11, 22, 13, 24, 15, 26, 17]
    assert out["small"].tolist() == [0, 5] * 4


def test_a_table_gives_each_padded_member_its_value(executor):
    text = """
    type inner = { pair : int32 * int32; third : int32 }
    type outer = { inner : inner; wide : int64; fifth : int32; sixth : int32 option; late : int64 option; last : int32 }
    let table = Array.init 2 (fun k ->
      { inner = { pair = (1 + k, 2); third = 3 }; wide = 4L; fifth = 5; sixth = Some 6; late = Some 7L; last = 8 })
    let held otherwise = function Some x -> x | None -> otherwise
    let%kernel k (out : int32 vector) (n : int32) =
      let { inner = { pair = (first, second); third }; wide; fifth; sixth; late; last } = table.(n) in
      let seventh = Int64.to_int32 (held 0L late) in
      let found = [| first; second; third; Int64.to_int32 wide; fifth; held 0 sixth; seventh; last |] in
      out.(global_idx_x) <- found.(global_idx_x)"""
    out = np.zeros(8, np.int32)
    executor.load(text).k(out, 1)
    assert out.tolist() == [2, 2, 3, 4, 5, 6, 7, 8]
