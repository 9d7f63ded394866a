"""Writes each shuffle and vote as what the lanes do before it and after it, with a variable or an array in between.

let y = warp_shuffle x source      =>      sent[lane_id] <- x          in one phase
                                           let y = sent[source]        in the next
"""

from typing import NamedTuple

from sarekc.diagnostics.diagnostic import error
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, Space, VoteOp
from sarekc.ir.types import Scalar
from sarekc.passes.rewriting import counted_loop, index_operation

_MATCHED_LANES = 32


class Exchange(NamedTuple):
    """The `declaration` is the whole warp's. Each lane runs `before`, and then each runs `after`."""

    declaration: ir.Let | ir.Declare
    before: ir.Stmt
    after: ir.Block


def exchange_for(operation: ir.Shuffle | ir.Vote, width: int) -> Exchange:
    span, result = operation.span, operation.result
    lane = build.position(Place.LANE, 0, span)
    if isinstance(operation, ir.Vote) and operation.op is not VoteOp.MATCH_BYTE:
        return _vote(operation, lane, width)
    value = operation.value if isinstance(operation, ir.Shuffle) else operation.condition
    sent = ir.Memory("sent", Space.PRIVATE, value.type, span, width)
    if isinstance(operation, ir.Shuffle):
        after: ir.Block = (ir.Let(result, build.load(sent, operation.operand, span), span),)
    else:
        after = _matches(result, sent, lane, width)
    return Exchange(ir.Declare(sent, span), ir.Store(sent, lane, (), value, span), after)


def _vote(vote: ir.Vote, lane: ir.Expr, width: int) -> Exchange:
    """The votes are gathered as integers, which compilers vectorise more readily than bools."""
    span, is_ballot = vote.span, vote.op is VoteOp.BALLOT
    if is_ballot and width > Scalar.UINT64.bits:
        raise error("unsupported", f"a ballot has 64 bits, and a warp here has {width} lanes", span)
    votes = ir.Var("dissent" if vote.op is VoteOp.ALL else "votes", Scalar.UINT64 if is_ballot else Scalar.INT32, span)
    gathered, nothing = build.read(votes, span), build.zero(votes.type, span)
    condition = build.negation(vote.condition) if vote.op is VoteOp.ALL else vote.condition
    adding = ir.Assign(votes, (), _with_bit(gathered, condition, lane if is_ballot else build.int32(0, span)), span)
    test = BinaryOp.EQUAL if vote.op is VoteOp.ALL else BinaryOp.NOT_EQUAL
    outcome = gathered if is_ballot else build.binary(test, gathered, nothing, span)
    return Exchange(ir.Let(votes, nothing, span), adding, (ir.Let(vote.result, outcome, span),))


def _matches(result: ir.Var, sent: ir.Memory, lane: ir.Expr, width: int) -> ir.Block:
    span, count = result.span, min(width, _MATCHED_LANES)
    other, found = ir.Var("other", Scalar.INT32, span), ir.Var("peers", result.type, span)
    part = index_operation(lane, "land", width - count, span) if width > count else build.int32(0, span)
    theirs = build.load(sent, index_operation(part, "+", build.read(other, span), span), span)
    is_same = build.binary(BinaryOp.EQUAL, theirs, build.load(sent, lane, span), span)
    adding = ir.Assign(found, (), _with_bit(build.read(found, span), is_same, build.read(other, span)), span)
    search = counted_loop(other, count, (adding,))
    return (ir.Let(found, build.zero(found.type, span), span), search, ir.Let(result, build.read(found, span), span))


def _with_bit(bits: ir.Expr, condition: ir.Expr, place: ir.Expr) -> ir.Expr:
    span, type_ = condition.span, build.scalar_type(bits)
    bit = build.select(condition, ir.Const(1, type_, span), ir.Const(0, type_, span), span)
    return build.binary(BinaryOp.BIT_OR, bits, build.binary(BinaryOp.SHIFT_LEFT, bit, place, span, plain=True), span)
