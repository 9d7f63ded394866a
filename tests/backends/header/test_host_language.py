"""Lowering, the manifest, the evaluator, the header and the manual all know every operation of a host."""

import json
import re
from typing import get_args

import pytest

from sarekc import driver
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.host import evaluation
from sarekc.host.formulas import formula_of
from sarekc.host.manifest import SCHEMA_PATH
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.host_language import GRID_PLACES, HostExpr, as_host_expr
from sarekc.ir.operators import COMPARISONS, SHORT_CIRCUITS, BinaryOp, Place, UnaryOp
from tests.backends.header.test_header import HERE, analyse
from tests.backends.header.test_host_calls import printed_by

TYPES = "type both = { first : int32; second : int32 option }\n"


def applied(op):
    if op in SHORT_CIRCUITS:
        return f"if a > 0 {op.value} b > 0 then 1 else 2"
    return f"if a {op.value} b then 1 else 2" if op in COMPARISONS else f"a {op.value} b"


GRIDS = [
    *map(applied, BinaryOp),
    "- a",
    "lnot a",
    "if not (float_of_int a < 2.5) then 1 else 2",
    "Int32.bits_of_float (float_of_int a)",
    "max a (Vector.length v)",
    "Matrix.rows m + 10 * Matrix.cols m",
    "block_dim_y + 10 * warp_size",
    "(if a > 0 then { first = a; second = Some b } else { first = b; second = None }).first",
    "match (if a > 0 then Some b else None) with Some n -> n | None -> 9",
]


def kernel(name, grid):
    parameters = "(v : int32 vector) (a : int32) (b : int32) (m : int32 matrix)"
    return f"let%kernel {name} {parameters} = () [@@grid ({grid}) land 0xFFFF]\n"


@pytest.fixture(scope="module")
def analysed():
    text = "".join(kernel(f"k{number}", grid) for number, grid in enumerate(GRIDS))
    return analyse(f"{TYPES}{text}let%kernel covered (v : int32 vector) (a : int32) (b : int32) = ()")


def test_the_samples_use_the_whole_language(analysed):
    parts = [part for each in analysed.program.kernels[:-1] for part in walk.subexpressions(each.grid[0])]
    assert set(map(type, parts)) == set(get_args(HostExpr))
    assert {part.op for part in parts if isinstance(part, ir.Unary | ir.Binary)} == {*UnaryOp, *BinaryOp}
    assert {part.place for part in parts if isinstance(part, ir.Position)} == GRID_PLACES


def test_the_manifest_its_schema_and_the_manual_name_the_same_operations(analysed):
    def names(node):
        return {node["op"]}.union(*map(names, node.get("args", ())))

    in_manifest = set().union(*(names(each["grid"][0]) for each in driver.manifest(analysed)["kernels"]))
    in_schema = json.loads(SCHEMA_PATH.read_bytes())["$defs"]["formula"]["properties"]["op"]["enum"]
    section = (HERE.parents[2] / "docs" / "embedding.md").read_text().split("### Formulas")[1].split("\n#")[0]
    _, *rows = re.findall(r"(?m)^\| (`.*?`) \|", section)
    in_manual = re.sub(r"[`,\\]", "", " ".join(rows)).split()
    # No grid that a user writes has these. test_tensors.py and test_device_entries.py evaluate the last three.
    elsewhere = {"grid_dim", "stride", "misalignment", "multiprocessors", "counter"}
    assert in_manifest | elsewhere == set(in_schema) == set(in_manual)


def test_the_header_and_the_evaluator_agree_on_every_operation(analysed, tmp_path):
    lines, expected = ["sarek_shape block = {8, 3, 1};"], []
    for each in analysed.program.kernels[:-1]:
        for values in ((5, 7, 2), (0, -7, 33), (9, 3, 3), (1, 0, -1)):
            grid = f"{each.name}_grid_for(&own, block, 32).x"
            packed = (*values, 3, 4, 6, 0)
            lines.append(f'{{ {each.name}_args own = {each.name}_pack{packed}; printf("%d ", (int){grid}); }}')
            given = dict(zip(each.parameters, (*values, (3, 4, 6)), strict=True))
            expected.append(evaluation.evaluate(each.grid[0], given, (8, 3, 1), 32))
    # The test program declares a plan of a pipeline `p`.
    text = analysed.source.text + "\nlet%pipeline p (v : int32 vector) = covered v 0 0"
    printed = printed_by(analyse(text), ["(void)args; (void)plan;", *lines], tmp_path)
    assert list(map(int, printed)) == expected


def test_the_zero_of_a_record_is_spelt_out():
    (each,) = analyse(f"{TYPES}let%kernel k (x : both) = ()").program.kernels
    zero = build.zero(each.parameters[0].type, each.span)
    assert evaluation.evaluate_value(zero, {}, (1, 1, 1), 32) == (0, evaluation.Tagged(0, None))
    assert [formula.op for formula in (formula_of(zero), *formula_of(zero).arguments)] == ["record", "const", "variant"]


@pytest.mark.parametrize("grid", ["assume_uniform a", "v.(0)", "[| 1; 2 |].(a)", "thread_idx_x", "grid_dim_x"])
def test_lowering_refuses_what_is_outside_the_language(grid):
    with pytest.raises(CompileError, match="not-on-host"):
        analyse(kernel("k", grid))


def test_the_manifest_and_the_evaluator_refuse_it_too(analysed):
    position = build.position(Place.THREAD, 0, analysed.program.kernels[0].span)
    assert as_host_expr(position) is None
    with pytest.raises(CompileError, match="a host cannot compute this"):
        formula_of(position)
    with pytest.raises(ValueError, match="a host cannot evaluate"):
        evaluation.evaluate(position, {}, (1, 1, 1), 32)
