"""The verifier notices broken IR, and names the pass that made it."""

from dataclasses import replace

import pytest

from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Scope
from sarekc.ir.types import Scalar
from sarekc.ir.verify import BrokenIR, verify
from tests.lower.lowering import analysed

[KERNEL] = analysed("let%kernel k (v : int32 vector) (n : int32) = v.(0) <- n").program.kernels
V, N = KERNEL.parameters
AT = KERNEL.span
X = ir.Var("x", Scalar.INT32, AT)
ONE, YES, HALF = build.int32(1, AT), build.boolean(True, AT), ir.Const(0.5, Scalar.FLOAT32, AT)
WAITS = ir.Function("waits", (), Scalar.INT32, (ir.Barrier(Scope.BLOCK, AT), ir.Return(ONE, AT)), KERNEL.modes, AT)


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ([ir.Let(X, ONE, AT), ir.Let(X, ONE, AT)], "x is declared twice"),
        ([ir.If(YES, (ir.Let(X, ONE, AT),), (), AT), ir.Store(V, ONE, (), build.read(X, AT), AT)], "x is out of scope"),
        ([ir.Assign(N, (), ONE, AT)], "Assign is malformed"),
        ([ir.Store(V, ONE, (), HALF, AT)], "Store is malformed"),
        ([ir.While(YES, (ir.For(X, ONE, ONE, False, (ir.Break(AT),), AT),), AT)], "Break is malformed"),
        ([ir.Let(X, ir.Binary(BinaryOp.ADD, ONE, HALF, Scalar.INT32, AT), AT)], "Binary is malformed"),
        ([ir.Let(X, build.int32(2**31, AT), AT)], "Const is malformed"),
        ([ir.Let(X, ir.Call(WAITS, (), Scalar.INT32, AT), AT)], "a function has an effect"),
    ],
)
def test_refuses(body, rule):
    with pytest.raises(BrokenIR, match=f"after folding: {rule}"):
        verify(ir.Program((replace(KERNEL, body=tuple(body)),)), "folding")
