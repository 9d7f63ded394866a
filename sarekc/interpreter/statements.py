"""Executes the IR statements that do not branch. `flow.py` has already turned the others into segments."""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.interpreter import primitives, values, warps
from sarekc.interpreter.expressions import Evaluator
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.flow import Flow, flatten
from sarekc.interpreter.mma import FRAGMENT_CELLS, Fragments
from sarekc.interpreter.printing import format_number
from sarekc.interpreter.scheduler import Scheduler
from sarekc.interpreter.state import State
from sarekc.interpreter.threads import ElementBatch, Threads
from sarekc.interpreter.tiles import Tiles
from sarekc.interpreter.values import Value, widen
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Scope, VoteOp
from sarekc.ir.tiles import TILE_STATEMENTS, TileStatement
from sarekc.ir.types import Tile


class Executor(Evaluator):
    def execute(self, statement: ir.Stmt, threads: Threads) -> None:
        EXECUTORS[type(statement)](self, statement, threads)

    def call(self, function: ir.Function, arguments: list[Value], threads: Threads) -> Value:
        flows = self.state.launch.flows
        if function not in flows:
            result = ir.Var("result", function.result, function.span)
            flows[function] = flatten((ir.Let(result, None, function.span), *function.body), result), result
        return self.run_body(*flows[function], dict(zip(function.parameters, arguments, strict=True)), threads)

    def run_body(self, flow: Flow, result: ir.Var | None, inputs: dict[ir.Var, Value], threads: Threads) -> Value:
        """Runs the body of a function to completion. No other threads are inside it, so it starts in lockstep."""
        was_interleaved, self.variables.is_interleaved = self.variables.is_interleaved, False
        for var, value in inputs.items():
            self.variables.declare(var, value, threads)
        Scheduler(flow, self).run(threads)
        self.variables.is_interleaved = was_interleaved
        return () if result is None else self.variables.read(result, threads)

    @contextmanager
    def nested(self, elements: ElementBatch) -> Iterator["Executor"]:
        """Gives an executor for the elements of a tile, whose steps count as those of the running threads."""
        state = State(self.state.launch, elements)
        state.follow(self.state)
        yield Executor(state, self.memories)
        self.state.follow(state)

    @cached_property
    def _tiles(self) -> Tiles:
        # A cycle would keep the arrays of finished batches until the collector next ran.
        return Tiles(weakref.proxy(self))

    def _tile(self, statement: TileStatement | ir.Let | ir.Assign, threads: Threads) -> None:
        self._tiles.execute(statement, threads)

    def _let(self, let: ir.Let, threads: Threads) -> None:
        if isinstance(let.var.type, Tile):
            self._tile(let, threads)
            return
        value = values.zero(let.var.type) if let.value is None else self.evaluate(let.value, threads)
        self.variables.declare(let.var, value, threads)

    def _assign(self, assign: ir.Assign, threads: Threads) -> None:
        if isinstance(assign.var.type, Tile):
            self._tile(assign, threads)
            return
        value = self.evaluate(assign.value, threads)
        if assign.path:
            value = values.with_member(self.variables.read(assign.var, threads), assign.path, value)
        self.variables.assign(assign.var, value, threads)

    def _declare(self, declare: ir.Declare, threads: Threads) -> None:
        memory = declare.memory
        self.memories.declare(memory, threads)
        for index, value in enumerate(declare.values):
            access = self.locate(memory, np.array([index]), threads, declare.span)
            self.memories.store(memory, (), access, self.evaluate(value, threads))

    def _store(self, store: ir.Store, threads: Threads) -> None:
        index, value = self.array(store.index, threads), self.evaluate(store.value, threads)
        if store.chunk is not None:
            self.chunks(store, index, threads).store(values.as_array(value))
            return
        access = self.locate(store.memory, index, threads, store.span)
        if store.lane is None:
            self.memories.store(store.memory, store.path, access, value)
        else:
            lane = self.array(store.lane, threads)
            self.memories.store_lane(store.memory, store.value.type, access, lane, values.as_array(value))

    def _copy(self, copy: ir.Copy, threads: Threads) -> None:
        self.prepare(copy.source, threads)
        source, destination = self.array(copy.source_index, threads), self.array(copy.destination_index, threads)
        self.memories.copy(copy, source, destination, threads)

    def _commit(self, commit: ir.AsyncCommit, threads: Threads) -> None:
        self.state.commits[threads.ids] += 1

    def _wait(self, wait: ir.AsyncWait, threads: Threads) -> None:
        self.memories.await_copies(wait, threads)

    def _atomic(self, atomic: ir.Atomic, threads: Threads) -> None:
        index = self.array(atomic.index, threads)
        operands = [self.array(operand, threads) for operand in atomic.operands]
        lane = None if atomic.lane is None else self.array(atomic.lane, threads)
        found = self.memories.atomic(atomic, self.locate(atomic.memory, index, threads, atomic.span), operands, lane)
        if atomic.result is not None:
            self.variables.declare(atomic.result, found, threads)

    def _barrier(self, barrier: ir.Barrier, threads: Threads) -> None:
        if (ordering := self.state.launch.ordering) is not None:
            ordering.barrier(barrier.scope, threads, barrier.span)
            if barrier.scope is Scope.BLOCK and threads is self.batch.everyone:
                self.memories.forget_shared_accesses()

    def _fence(self, fence: ir.Fence, threads: Threads) -> None:
        if (ordering := self.state.launch.ordering) is not None:
            ordering.fence(fence.scope, threads, fence.span)

    def _shuffle(self, shuffle: ir.Shuffle, threads: Threads) -> None:
        value, operand = self.array(shuffle.value, threads), self.array(shuffle.operand, threads)
        result = warps.shuffle(shuffle.op, value, operand, self.batch.geometry.warp_size)
        self.variables.declare(shuffle.result, result, threads)

    def _vote(self, vote: ir.Vote, threads: Threads) -> None:
        width = self.batch.geometry.warp_size
        if vote.op is VoteOp.BALLOT and width > warps.WIDEST_BALLOT:
            message = f"a ballot holds {warps.WIDEST_BALLOT} lanes, but a warp has {width}"
            raise Fault(Diagnostic("bad-launch", message, vote.span))
        conditions = widen(self.array(vote.condition, threads), threads.count)
        self.variables.declare(vote.result, warps.vote(vote.op, conditions, width), threads)

    def _mma_load(self, load: ir.MmaLoad, threads: Threads) -> None:
        self.prepare(load.memory, threads)
        offset, stride = self.array(load.offset, threads), self.array(load.stride, threads)
        fragments = Fragments(self.batch, self.memories, threads).load(load, offset, stride)
        self.variables.declare(load.result, fragments, threads)

    def _mma_store(self, store: ir.MmaStore, threads: Threads) -> None:
        offset, stride, fragments = (self.array(expr, threads) for expr in (store.offset, store.stride, store.value))
        Fragments(self.batch, self.memories, threads).store(store, offset, stride, fragments)

    def _mma_mad(self, mad: ir.MmaMad, threads: Threads) -> None:
        a, b, accumulator = (self.array(expr, threads) for expr in (mad.a, mad.b, mad.accumulator))
        fragments = Fragments(self.batch, self.memories, threads).multiply_add(mad, a, b, accumulator, self.nan_trap)
        self.variables.declare(mad.result, fragments, threads)

    def _mma_map(self, mapping: ir.MmaMap, threads: Threads) -> None:
        """Maps a fragment, one element for each lane at a time. A warp with more lanes than elements repeats work."""
        flows = self.state.launch.flows
        if mapping not in flows:
            result = ir.Var("result", mapping.element.type, mapping.span)
            flows[mapping] = flatten(mapping.body, result), result
        fragments, width = Fragments(self.batch, self.memories, threads), self.batch.geometry.warp_size
        elements = fragments.matrices(self.array(mapping.tile, threads)).reshape(-1, FRAGMENT_CELLS)
        for start in range(0, FRAGMENT_CELLS, width):
            chosen = (start + np.arange(width)) % FRAGMENT_CELLS
            mapped = self.run_body(*flows[mapping], {mapping.element: elements[:, chosen].ravel()}, threads)
            elements[:, chosen] = widen(values.as_array(mapped), threads.count).reshape(-1, width)
        self.variables.declare(mapping.result, fragments.value(elements), threads)

    def _native(self, native: ir.Native, threads: Threads) -> None:
        """Runs native code that has no Sarek default, by calling its Python function once for each thread, in order."""
        lists = []
        for argument in native.arguments:
            if isinstance(argument, ir.Memory):
                self.prepare(argument, threads)
                lists.append([self.memories.expose(argument, thread) for thread in threads.ids.tolist()])
            else:
                lists.append(primitives.to_python(self.evaluate(argument, threads), argument.type, threads.count))
        results = primitives.call_each(native.primitive, lists, threads.count, native.span)
        if native.result is not None:
            self.variables.declare(native.result, primitives.from_python(results, native.result.type), threads)

    def _check(self, check: ir.Check, threads: Threads) -> None:
        _, failed = threads.split(self.array(check.condition, threads))
        if failed is not None:
            culprit = Threads(failed.ids[:1])
            shown = [values.show(self.evaluate(value, culprit), value.type, 0) for value in check.values]
            texts = check.message.split("{}", len(shown))
            message = "".join(text + value for text, value in zip(texts, [*shown, ""], strict=False))
            raise self.batch.fault(check.code, message, check.span, culprit.ids[0])

    def _comment(self, comment: ir.Comment, threads: Threads) -> None:
        first_block = self.batch.first_block + int(self.batch.block_of[threads.ids[0]])
        self.state.launch.enter_section(comment, first_block)

    def _print(self, statement: ir.Print, threads: Threads) -> None:
        lines = [statement.texts[0]] * threads.count
        for conversion, expr, text in zip(statement.formats, statement.values, statement.texts[1:], strict=True):
            type_ = build.scalar_type(expr)
            numbers = primitives.to_python(self.array(expr, threads), type_, threads.count)
            lines = [line + format_number(conversion, n, type_) + text for line, n in zip(lines, numbers, strict=True)]
        self.state.steps += min(threads.count, self.batch.geometry.block_size)
        (self.state.launch.settings.on_print or sys.stdout.write)("".join(lines))


EXECUTORS: dict[type, Callable[[Executor, Any, Threads], None]] = {
    ir.Let: Executor._let,
    ir.Assign: Executor._assign,
    ir.Declare: Executor._declare,
    ir.Store: Executor._store,
    ir.Copy: Executor._copy,
    ir.AsyncCommit: Executor._commit,
    ir.AsyncWait: Executor._wait,
    ir.Atomic: Executor._atomic,
    ir.Barrier: Executor._barrier,
    ir.Fence: Executor._fence,
    ir.Shuffle: Executor._shuffle,
    ir.Vote: Executor._vote,
    ir.MmaLoad: Executor._mma_load,
    ir.MmaStore: Executor._mma_store,
    ir.MmaMad: Executor._mma_mad,
    ir.MmaMap: Executor._mma_map,
    **dict.fromkeys(TILE_STATEMENTS, Executor._tile),
    ir.Native: Executor._native,
    ir.Check: Executor._check,
    ir.Print: Executor._print,
    ir.Comment: Executor._comment,
}
