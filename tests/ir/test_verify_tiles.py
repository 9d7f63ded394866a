"""The verifier notices broken tiles and indices. Each case spoils one part of a kernel that lowering made."""

from dataclasses import replace

import pytest

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place, Quantity, Scope
from sarekc.ir.types import Scalar, Tile
from sarekc.ir.verify import BrokenIR, verify
from tests.lower.lowering import analysed

[KERNEL] = analysed("""
    let%kernel k (m : float32 matrix) (other : float32 matrix) (v : float32 vector) (n : int32) =
      m.{n, n} <- 1.0;
      let t = Tile.load m 0 0 2 4 in
      let u = Tile.map (fun x -> x *. x) t in
      let s = Tile.reduce_rows ( +. ) (Tile.mad (Tile.transpose t) u (Tile.load m 0 0 4 4)) in
      Tile.store m 0 0 s
    [@@grid 1]""").program.kernels
M, OTHER, V, N = KERNEL.parameters
AT = KERNEL.span
X = ir.Var("x", Scalar.INT32, AT)
ONE, HALF = build.int32(1, AT), ir.Const(0.5, Scalar.FLOAT32, AT)


def first_in_body(statement):
    return lambda mapping: replace(mapping, body=(statement, *mapping.body))


def value_of(expr):
    return lambda store: ir.Let(ir.Var("x", expr.type, AT), expr, AT)


@pytest.mark.parametrize(
    ("kind", "spoil", "rule"),
    [
        (ir.Store, lambda store: ir.Let(X, store.index.indices[0], AT), "an Address or a Within is out of place"),
        (ir.Store, lambda store: replace(store, memory=OTHER), "an Address or a Within is out of place"),
        (ir.Store, lambda store: replace(store, index=build.address(M, [ONE], AT)), "Address is malformed"),
        (ir.Store, value_of(ir.Length(M, Scalar.INT32, AT)), "Length is malformed"),
        (ir.Store, value_of(build.measure(M, Quantity.STRIDE, 1, AT)), "Measure is malformed"),
        (ir.Store, value_of(ir.Zero(Tile(Scalar.INT32, 2, 2), AT)), "Zero is malformed"),
        (ir.Store, lambda store: ir.Yield(ONE, AT), "Yield is malformed"),
        (ir.TileLoad, lambda load: replace(load, padding=ONE), "TileLoad is malformed"),
        (ir.TileLoad, lambda load: replace(load, memory=V), "TileLoad is malformed"),
        (ir.TileStore, lambda store: replace(store, top=HALF), "TileStore is malformed"),
        (ir.TileStore, lambda store: ir.Print(("", ""), ("%d",), (store.tile,), AT), "a tile is used as data"),
        (ir.TileMap, lambda mapping: replace(mapping, cols=8), "TileMap is malformed"),
        (ir.TileMap, lambda mapping: replace(mapping, body=mapping.body[:-1]), "TileMap is malformed"),
        (ir.TileMap, first_in_body(ir.Yield(HALF, AT)), "Yield is malformed"),
        (ir.TileMap, first_in_body(ir.Barrier(Scope.BLOCK, AT)), "a tile's function cooperates"),
        (ir.TileMap, first_in_body(ir.Store(V, ONE, (), HALF, AT)), "a tile's function writes"),
        (ir.TileMap, first_in_body(ir.Let(X, build.position(Place.THREAD, 0, AT), AT)), "a tile's function reads"),
        (ir.TileReduce, first_in_body(ir.Assign(N, (), ONE, AT)), "a tile's function assigns"),
        (ir.TileReduce, lambda reduction: replace(reduction, result=X), "TileReduce is malformed"),
        (ir.TileTranspose, lambda turn: replace(turn, result=replace(turn.tile.var)), "TileTranspose is malformed"),
        (ir.TileMad, lambda mad: replace(mad, b=mad.a), "TileMad is malformed"),
    ],
)
def test_refuses(kind, spoil, rule):
    body = walk.expand_statements(KERNEL.body, lambda each: [spoil(each) if isinstance(each, kind) else each])
    with pytest.raises(BrokenIR, match=f"after folding: {rule}"):
        verify(ir.Program((replace(KERNEL, body=body),)), "folding")
