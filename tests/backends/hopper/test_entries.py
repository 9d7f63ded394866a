"""What can be seen of the entries for sm_90a without a GPU: which kernels get them, and what ptxas makes of them."""

import re
import subprocess
from pathlib import Path

import pytest

from sarekc.analysis.shared_layout import SharedLayout
from sarekc.backends.generate import BackendOptions, generate
from sarekc.backends.target import target_named
from sarekc.ir import nodes as ir
from sarekc.passes.manager import PassManager
from sarekc.runtime import compilers
from sarekc.stack import on_deep_stack
from tests.backends.building import files_of
from tests.backends.hopper.cases import CASES, entries_of
from tests.support.tools import require

EXAMPLES = Path(__file__).parents[3] / "examples"
WIDE = {"tile_m": "128", "tile_n": "256", "tile_k": "64"}


def example(name):
    return (EXAMPLES / f"{name}.sarek").read_text()


@on_deep_stack
def file_of(entry):
    (file,) = generate(ir.Program(()), target_named("cuda", "sm_90a"), BackendOptions("k"), PassManager(), [entry])
    return file


def assembled(entry, folder):
    """The PTX, once ptxas has taken it without spilling registers or giving up on anything."""
    require("nvrtc", "ptxas")
    (folder / "k.ptx").write_text(ptx := compilers.to_ptx(file_of(entry), "sm_90a"))
    command = ["ptxas", "-v", "-arch=sm_90a", "k.ptx"]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert report.returncode == 0, report.stderr
    assert " 0 bytes stack frame, 0 bytes spill stores" in report.stderr
    assert not re.search("warning|Performance Loss", report.stderr)
    # The consumers wait for ever if the block has fewer registers than the two roles ask for.
    given = int(re.search(r"Used (\d+) registers", report.stderr)[1])
    asked = {change: int(count) for change, count in re.findall(r"setmaxnreg\.(\w+)\.sync\.aligned\.u32 (\d+)", ptx)}
    groups = entry.kernel.block[0] // 128
    assert not asked or asked["dec"] + (groups - 1) * asked["inc"] <= groups * given
    return ptx


@pytest.mark.parametrize(
    ("name", "number", "defines", "instructions"),
    [
        ("matmul", 0, WIDE, ["m64n256k16.f32.f16.f16", "multicast"]),
        ("matmul", 0, {}, ["m64n128k16"]),
        ("matmul_transposed", 1, WIDE, ["m64n256k16.f32.bf16.bf16", "multicast"]),
        ("linear", 0, WIDE, ["m64n256k16", "stmatrix"]),
        ("attention", 0, {"queries": "128", "keys": "128"}, ["m64n128k16", "cp.async.bulk.tensor.4d.shared"]),
    ],
)
def test_an_example_multiplies_in_warp_groups_and_stores_in_bulk(name, number, defines, instructions, tmp_path):
    ptx = assembled(entries_of(example(name), number, defines=defines)[0], tmp_path)
    assert all(each in ptx for each in [*instructions, "wgmma.mma_async", "global.shared::cta.bulk_group"])
    # Reductions, masks and the step from one product to the next all stay in registers.
    assert "ld.shared" not in ptx


@pytest.mark.parametrize(
    "name", ["matmul-64x256x32-nn", "narrowed-32", "chained-64", "sparse", "split", "heads_between"]
)
def test_other_shapes_of_kernel_compile(name, tmp_path):
    assert "wgmma.mma_async" in assembled(entries_of(CASES[name].text)[0], tmp_path)


def slots_of(entry):
    return {array.name: array.length for array in entry.kernel.shared if array.name.endswith("_slots")}


def test_the_rings_take_what_shared_memory_there_is():
    paired, single = entries_of(example("matmul"), defines=WIDE)
    assert (paired.kernel.cluster, single.kernel.cluster) == (2, 1)
    assert slots_of(paired) == slots_of(single) == {"a_slots": 4 * 128 * 64, "b_slots": 4 * 64 * 256}
    smaller = entries_of(example("matmul"), shared_bytes=100_000, defines=WIDE)[0]
    assert slots_of(smaller) == {"a_slots": 2 * 128 * 64, "b_slots": 2 * 64 * 256}
    assert SharedLayout(smaller.kernel).size <= 100_000


def test_a_small_product_has_one_group_and_two_blocks_on_a_multiprocessor():
    kernel = entries_of(example("matmul"), defines={"tile_m": "128", "tile_n": "128", "tile_k": "32"})[0].kernel
    assert (kernel.block, kernel.min_blocks) == ((256, 1, 1), 2)
    assert 2 * (SharedLayout(kernel).size + 1024) <= 228 * 1024


def test_loads_that_follow_one_another_share_a_ring():
    (entry,) = entries_of(example("attention"), defines={"queries": "128", "keys": "128"})
    assert slots_of(entry) == {f"{name}_slots": 2 * 128 * 128 for name in "qkv"}


def test_a_tensor_that_is_read_again_is_not_stored_in_bulk():
    maps = entries_of(CASES["heads_between"].text)[1].kernel.tensor_maps
    assert {each.memory.name: each.box for each in maps} == {"a": (1, 256, 1, 32), "b": (32, 32), "c": (1, 16, 1, 32)}


def test_a_kernel_with_atomics_keeps_its_grid():
    (entry,) = entries_of(CASES["split"].text)
    assert [size.place.value for size in entry.kernel.grid[:2]] == ["grid_dim"] * 2


def test_only_sm_90a_gets_the_entries_and_its_file_compiles_for_any_architecture():
    require("nvrtc")
    text = CASES["matmul-64x16x16-nn"].text
    (file,) = files_of(text, "cuda", optimise=True, arch="sm_90a")
    found = {each.kernel.name: each.fast.architecture for each in file.entry_points if each.kernel.tensor_maps}
    assert found == {"k_paired_groups": "sm_90a", "k_groups": "sm_90a"}
    ptx, warnings = compilers.nvrtc.compile_cuda(file, "sm_80")
    assert (warnings, ptx.count(b".maxntid 1, 1, 1"), b"wgmma" in ptx) == ("", 2, False)
    assert "wgmma" not in files_of(text, "cuda", optimise=True, arch="sm_90")[0].text


def kernel_with(a="Tile.load a 0 0 64 16", b="Tile.load b 0 0 16 16", before="", after="", sides="64 16", element="16"):
    return f"""
        let%kernel k (a : float{element} matrix) (b : float{element} matrix) (v : float16 vector) (c : float32 matrix)
            (at : int32 vector) =
          {before}
          Tile.store c 0 0 (Tile.mad ({a}) ({b}) (Tile.make {sides} 0.0))
        [@@grid 1] {after}
    """


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"after": "[@@block 128]"}, "has a block of its own"),
        ({"before": 'Printf.printf "hello\\n";'}, "prints"),
        ({"element": "32"}, "multiplies float32"),
        ({"a": "Tile.load a 0 0 32 16", "sides": "32 16"}, "smaller than 64 by 16"),
        ({"b": "Tile.load b 0 0 16 512", "sides": "64 512"}, "too large for the registers"),
        ({"a": "Tile.load a 0 0 64 2048", "b": "Tile.load b 0 0 2048 16"}, "do not fit in shared memory"),
        ({"a": "Tile.load (Matrix.of_vector v 64 16) 0 0 64 16"}, "`v`, which is not a tensor"),
        ({"a": "Tile.load_or (Float16.cast 1.0) a 0 0 64 16"}, "something other than zero"),
        ({"a": "Tile.load_or (Float16.cast (-0.0)) a 0 0 64 16"}, "something other than zero"),
        ({"a": "Tile.load a 0 4 64 16"}, "may not be a multiple of 8"),
        ({"a": "Tile.load a 0 (12 * at.(0)) 64 16"}, "may not be a multiple of 8"),
        ({"a": "Tile.load a at.(0) 0 64 16", "before": "at.(1) <- 1;"}, "memory that the kernel writes"),
        ({"a": "Tile.load a (Tile.reduce max (Tile.load at 0 0 1 8)) 0 64 16"}, "depends on `Tile.reduce"),
        ({"a": "Tile.load a (int_of_float ((float at.(0) *. 0.1) +. 0.5)) 0 64 16"}, "is rounded"),
        (
            {"a": "Tile.load a (int_of_float (p +. 0.5)) 0 64 16", "before": "let p = float at.(0) *. 0.1 in"},
            "is rounded",
        ),
        ({"a": "Tile.load a (Int32.cast (sin (Float64.cast at.(0)))) 0 64 16"}, "how `sin"),
        ({"before": "a.{0, 0} <- v.(0); b.{0, 0} <- v.(0);"}, "no factor that comes straight from a tensor"),
    ],
)
def test_a_kernel_that_is_declined_has_a_reason(changes, reason):
    found = entries_of(kernel_with(**changes), debug=True)
    assert isinstance(found, str)
    assert reason in found


def test_the_entry_that_stands_in_gives_the_reason():
    (file,) = files_of(example("matmul"), "cuda", optimise=True, arch="sm_90a", kernel="matmul_float32")
    assert any("no warp groups, because it multiplies float32" in each.fast.summary for each in file.entry_points[1:])
