"""Large constant tables: their values everywhere, and where each target keeps them."""

import re
import subprocess

import numpy as np
import pytest

import sarekc
from sarekc.ir.target import target_names
from sarekc.runtime import compilers
from sarekc.runtime.devices.vulkan import VulkanDevice
from sarekc.runtime.devices.webgpu_contract import WebGpuDevice
from tests.backends.building import accepted, files_of, text_of
from tests.support.executors import executor_named
from tests.support.tools import require

SQUARES = """let squares = Array.init 5000 (fun i -> i * i mod 1009)
let few = [| 3; 1; 4; 1 |]
let%kernel k (v : int32 vector) =
  let i = v.(global_idx_x) in
  v.(global_idx_x) <- squares.(i) + squares.(4999 - i) + few.(i land 3)"""

# The table of bytes has an odd size, so the one after it needs padding.
EVERY_TYPE = """type cell = { small : int8; wide : int64; odd : bool }
type shape = Empty | Square of float32 | Pair of int32 * int32
let bytes = Array.init 131 (fun i -> Uint8.of_int (255 - i))
let wides = Array.init 17 (fun i -> Int64.of_int (i - 8) * 4294967297L)
let halves = Array.init 65 (fun i -> Float16.of_float32 (float i /. 4.0))
let flags = Array.init 33 (fun i -> i mod 3 = 0)
let cells = Array.init 6 (fun i -> { small = Int8.of_int (0 - i); wide = Int64.of_int i lsl 40; odd = i mod 2 = 1 })
let shapes =
  Array.init 12 (fun i -> if i mod 3 = 0 then Empty else if i mod 3 = 1 then Square (float i) else Pair (i, 2))
let cell_at i = if i < 6 then cells.(i) else { small = Int8.of_int i; wide = 0L; odd = false }
let area i = match shapes.(i mod 12) with Empty -> 0 | Square side -> int_of_float (side *. side) | Pair (a, b) -> a * b

let%kernel k (at : int32 vector) (out : int64 vector) =
  let t = thread_idx_x in
  let i = at.(t) in
  let cell = cell_at i in
  out.(6 * t) <- Int64.of_int (Int32.of_uint8 bytes.(130 - i));
  out.(6 * t + 1) <- wides.(i);
  out.(6 * t + 2) <- Int64.of_int (int_of_float (4.0 *. Float32.of_float16 halves.(64 - i)));
  out.(6 * t + 3) <- (if flags.(32 - i) then 1L else 0L);
  out.(6 * t + 4) <- cell.wide + Int64.of_int (Int32.of_int8 cell.small + if cell.odd then 100 else 0);
  out.(6 * t + 5) <- Int64.of_int (area i)
[@@block 17] [@@grid 1]"""


def check_every_type(program):
    out = np.zeros(17 * 6, np.int64)
    program.k(np.arange(17, dtype=np.int32), out)
    for i, row in enumerate(out.reshape(17, 6).tolist()):
        cell = (i << 40) - i + 100 * (i % 2) if i < 6 else i
        area = [0, (i % 12) ** 2, 2 * (i % 12)][i % 3]
        assert row == [125 + i, (i - 8) * 4294967297, 64 - i, (32 - i) % 3 == 0, cell, area]


def test_a_table_of_thousands(executor):
    at = [0, 1, 2500, 4999]
    v = np.array(at, np.int32)
    executor.load(SQUARES).k(v)
    assert v.tolist() == [i * i % 1009 + (4999 - i) ** 2 % 1009 + [3, 1, 4, 1][i % 4] for i in at]


def test_tables_of_every_type(executor):
    check_every_type(executor.load(EVERY_TYPE))


def test_a_vulkan_host_need_not_bind_the_tables(monkeypatch):
    require("vulkan")
    monkeypatch.setattr(VulkanDevice, "_binds_tables", lambda *_: False)
    check_every_type(sarekc.load_source(EVERY_TYPE, device="vulkan"))


def test_a_webgpu_host_need_not_bind_the_tables(monkeypatch):
    monkeypatch.setattr(WebGpuDevice, "_binds_tables", lambda *_: False)
    check_every_type(executor_named("chromium").load(EVERY_TYPE))


@pytest.mark.parametrize("name", ["webgpu", "chromium"])
def test_the_webgpu_runner_binds_the_tables(name):
    check_every_type(executor_named(name).load(EVERY_TYPE))


@pytest.mark.parametrize("target", target_names())
def test_the_real_compilers_take_every_type(target):
    assert accepted(EVERY_TYPE, target)


def test_spirv_copies_only_the_small_table_at_a_read():
    require("shaderc", "spirv-dis")
    (file,) = files_of(SQUARES, "vulkan")
    listing = subprocess.run(["spirv-dis"], input=compilers.to_spirv(file), capture_output=True, check=True).stdout
    assert re.findall(rb"OpVariable %_ptr_(\w+?)__arr_int_uint_(\d+)", listing) == [
        (b"Private", b"5000"),
        (b"Function", b"4"),
    ]


def test_cuda_keeps_only_small_tables_in_constant_memory():
    declared = re.findall(r"static (\w+) const int (\w+)", text_of(SQUARES, "cuda"))
    assert declared == [("__device__", "squares"), ("__constant__", "few")]
