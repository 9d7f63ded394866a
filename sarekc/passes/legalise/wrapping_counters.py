"""Works round NVIDIA's compilers, which widen an int32 wrongly if it advances with a loop and wraps round.

For `(long long)(int)((unsigned)i + c)` in a loop over `i`, NVVM 7.0 keeps a 64-bit counter, as if the sum never
wrapped. It does the same with the hidden widening of a signed index. That is so in CUDA 13.0 and in the OpenCL of
driver 580. The test is tests/traps/test_wrapping_counters.py.

    int64 (i + c)      =>      sign_extend(i + c)         which the target implements in PTX
    v[i + c]           =>      v[uint32 (i + c)]
"""

from enum import IntEnum

from sarekc.analysis.access import changed_by
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, BinaryOp, Space, UnaryOp
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.indices import hidden, with_indices
from sarekc.passes.rewriting import FunctionCache, replace_statements, transform

# With the right constant, a compiler can read `lor` and `lxor` as sums.
_LINEAR = frozenset({*RING, BinaryOp.SHIFT_LEFT, BinaryOp.BIT_OR, BinaryOp.BIT_XOR, *UnaryOp})
# Each pass follows one more assignment backwards. After the last, every variable is taken to wrap.
_MOST_PASSES = 4


def guard_wrapping_counters(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    return transform(kernel, _guarded, cache)


def _guarded(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
    is_kernel = isinstance(owner, ir.Kernel)
    if not (owner.inventory.has(ir.For, ir.While) if is_kernel else owner.inventory.has(ir.Convert)):
        return body
    counters = _WrappingCounters(body, owner if isinstance(owner, ir.Kernel) else None)

    def is_suspect(expr: ir.Expr) -> bool:
        is_widening = isinstance(expr, ir.Convert) and expr.type.is_integer and expr.type.bits == 64
        return is_widening and counters.may_wrap(walk.operands(expr)[0])

    def widened(old: ir.Expr) -> ir.Expr:
        new = walk.map_operands(old, widened)
        if not is_suspect(old):
            return new
        wide = hidden(walk.operands(new)[0], "sign_extend", Scalar.INT64)
        return build.convert(wide, build.scalar_type(old), old.span)

    body = with_indices(
        owner,
        lambda memory, index: memory.space is Space.VECTOR and counters.may_wrap(index),
        lambda index: build.convert(index, Scalar.UINT32, index.span),
    )
    return walk.map_roots(body, widened) if any(map(is_suspect, owner.inventory.of(ir.Convert))) else body


def wrap_final_steps(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    """Makes a loop that runs to the end of its counter's type a `While`, whose step wraps.

    As it unrolls, NVVM 7.0 makes a signed step past the end of the type early, and then drops the loop's exit.
    """

    def rule(loop: ir.For) -> ir.Block:
        type_, span = build.scalar_type(loop.last), loop.span
        if not (
            isinstance(loop.last, ir.Const) and loop.last.value == (type_.lowest if loop.descending else type_.highest)
        ):
            return (loop,)
        counter, one = build.read(loop.var, span), ir.Const(1, type_, span)
        leave = ir.If(build.binary(BinaryOp.EQUAL, counter, loop.last, span), (ir.Break(span),), (), span)
        step = ir.Assign(
            loop.var,
            (),
            ir.Binary(BinaryOp.SUBTRACT if loop.descending else BinaryOp.ADD, counter, one, type_, span),
            span,
        )
        rounds = ir.While(build.boolean(True, span), (*loop.body, leave, step), span, loop.unroll)
        return (ir.Let(loop.var, loop.first, span), rounds)

    return replace_statements(kernel, cache, (ir.For,), rule)


class _Motion(IntEnum):
    """What a compiler can see a value do from one round of a loop to the next."""

    NONE = 0
    ADVANCES = 1
    WRAPS = 2


class _WrappingCounters:
    """The motion of each value of one body.

    A function is inlined into loops that are not seen here, so its parameters may wrap.
    """

    def __init__(self, body: ir.Block, kernel: ir.Kernel | None) -> None:
        self._motions: dict[ir.Symbol, _Motion] = dict.fromkeys(kernel.parameters if kernel else (), _Motion.NONE)
        self._unknown = _Motion.NONE if kernel else _Motion.WRAPS
        self._bounded = _bounded_counters(body)
        for _ in range(_MOST_PASSES):
            before = dict(self._motions)
            self._learn(body, in_loop=False)
            if self._motions == before:
                return
        self._motions.update(dict.fromkeys(self._motions, _Motion.WRAPS))

    def may_wrap(self, expr: ir.Expr) -> bool:
        return expr.type is Scalar.INT32 and self._of(expr) is _Motion.WRAPS

    def _learn(self, block: ir.Block, in_loop: bool) -> None:
        for statement in block:
            if isinstance(statement, ir.For):
                self._raise(statement.var, max(self._of(statement.first), _Motion.ADVANCES))
            elif isinstance(statement, (ir.Let, ir.Assign)):
                motion = _Motion.NONE if statement.value is None else self._of(statement.value)
                is_carried = in_loop and isinstance(statement, ir.Assign)
                self._raise(statement.var, max(motion, _Motion.ADVANCES) if is_carried else motion)
            elif in_loop:
                # A compiler may keep a cell that a loop updates in a register.
                self._motions.update(dict.fromkeys(changed_by(statement), _Motion.WRAPS))
            for inner in walk.blocks(statement):
                self._learn(inner, in_loop or isinstance(statement, (ir.For, ir.While)))

    def _raise(self, var: ir.Var, motion: _Motion) -> None:
        self._motions[var] = max(self._motions.get(var, _Motion.NONE), motion)

    def _of(self, expr: ir.Expr) -> _Motion:
        match expr:
            case ir.Convert(operand=ir.Read(var=var)) if var in self._bounded:
                return _Motion.ADVANCES
            case ir.Read():
                return self._motions.get(expr.var, self._unknown)
            case ir.Load():
                return self._motions.get(expr.memory, _Motion.NONE)
            case ir.Binary() | ir.Unary() if expr.op not in _LINEAR:
                return _Motion.NONE
            case ir.Intrinsic():
                return _Motion.NONE
        motion = max(map(self._of, walk.operands(expr)), default=_Motion.NONE)
        if isinstance(expr, (ir.Binary, ir.Unary)):
            can_wrap = not (expr.plain and expr.op is not BinaryOp.SHIFT_LEFT)
        else:
            can_wrap = isinstance(expr, (ir.Call, ir.Convert))
        return _Motion.WRAPS if motion and can_wrap else motion


def _bounded_counters(body: ir.Block) -> set[ir.Var]:
    """The uint32 counters of loops such as `Grid.iter`'s, which end before the counter passes an int32 length."""
    lengths, counters = set(), set()
    for statement in walk.statements(body):
        match statement:
            case ir.Let(var=var, value=ir.Convert(operand=operand)) if operand.type is Scalar.INT32:
                lengths.add(var)
            case ir.While(ir.Binary(BinaryOp.LESS, ir.Read(counter, Scalar.UINT32), ir.Read(stop)), (*steps, _)):
                if stop in lengths and counter not in walk.assigned(tuple(steps)):
                    counters.add(counter)
    return counters
