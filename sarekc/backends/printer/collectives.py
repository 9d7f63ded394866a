"""Prints the statements by which threads work together: atomics, barriers, warp operations, `Mma` and async copies."""

from sarekc.analysis.access import chunk_type
from sarekc.backends.output import Feature
from sarekc.backends.printer.precedence import Code, call, fill
from sarekc.backends.printer.writer import Writer
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import AtomicOp, Scope, ShuffleOp, Space, VoteOp
from sarekc.ir.types import Fragment, Scalar


class Collectives(Writer):
    """Each statement here is one that the target has, as an entry of its tables or a macro of its templates."""

    def atomic(self, atomic: ir.Atomic) -> None:
        memory, op = atomic.memory, atomic.op
        type_ = atomic.as_type or atomic.cell_type
        if type_ not in self.target.atomic_types:
            raise self.file.refusal(f"{self.target.title} has no atomics on {atomic.cell_type}", "use a 32-bit type")
        if type_.bits == 64:
            self.file.features.add(Feature.INT64_ATOMICS)
            self.file.needs.add("int64_atomics")
        self.file.needs.add("float32_atomic_add" if op is AtomicOp.ADD and type_.is_float else f"atomic_{op.value}")
        function = self.target.atomic(op, type_) or self.scalars.support(
            "atomics",
            op.value,
            f"atomic_{op.value}_{type_}{self.pointer_kind(memory)}",
            type=type_,
            space=self.expressions.address_space(memory),
        )
        self.conclude(atomic.result, fill(function, [self.cell(atomic, type_), *map(self.code, atomic.operands)]))

    def cell(self, atomic: ir.Atomic, type_: Scalar) -> Code:
        """What the target's atomics take as their first argument."""
        pointer = f"{self.expressions.address_space(atomic.memory)}{self.scalars.name(type_)}*"
        return self.expressions.address(atomic.memory, atomic.index, pointer if atomic.as_type else None, atomic.path)

    def pointer_kind(self, memory: ir.Memory) -> str:
        """What tells apart the support functions that differ only in the memory that they point into."""
        return f"_{memory.space.value}" if memory.space in self.target.address_spaces else ""

    def barrier(self, barrier: ir.Barrier) -> None:
        vectors = bool(self.routine.facts.exchanged)
        if barrier.scope is Scope.WARP:
            self.warp_barrier(vectors)
            return
        if vectors:
            self.file.needs.add("vector_barriers")
        self.emit("statements", "barrier", vectors=vectors)

    def warp_barrier(self, vectors: bool) -> None:
        self.emit("warps", "barrier", vectors=vectors)

    def fence(self, fence: ir.Fence) -> None:
        self.file.needs.add("fences")
        self.emit("statements", "device_fence" if fence.scope is Scope.DEVICE else "block_fence")

    def shuffle(self, shuffle: ir.Shuffle) -> Code:
        self.file.needs.add("shuffles")
        if shuffle.op not in self.target.shuffles:
            raise self.file.lack("shuffles")
        type_, function = build.scalar_type(shuffle.value), self.target.shuffles[shuffle.op]
        if type_ not in self.target.shuffled_types:
            assert shuffle.op is ShuffleOp.INDEX
            function = self.scalars.support("warps", "shuffle_words", f"shuffle_{type_}", type=type_, word=function)
        return fill(function, [self.code(shuffle.value), self.code(shuffle.operand)])

    def vote(self, vote: ir.Vote) -> Code:
        if vote.op is VoteOp.MATCH_BYTE:
            self.file.needs.add("ballots")
            return call(self.scalars.support("warps", "match_byte", "match_byte"), self.code(vote.condition))
        if vote.op not in self.target.votes:
            raise self.file.lack("this vote")
        self.file.needs.add("ballots" if vote.op is VoteOp.BALLOT else "votes")
        return fill(self.target.votes[vote.op], [self.code(vote.condition)])

    def async_copy(self, copy: ir.Copy) -> None:
        assert copy.is_async, "`widen_copies` leaves no other"
        chunk = chunk_type(copy)
        type_, size = self.types.name(chunk), layout_of(chunk).size
        function = self.scalars.support("memory", "copy_async", f"copy_async_{chunk}", type=type_, size=size)
        sides = ((copy.destination, copy.destination_index), (copy.source, copy.source_index))
        pointers = [
            self.expressions.address(side, at, self.expressions.pointer_type(side, type_)) for side, at in sides
        ]
        for number in range(copy.count * layout_of(copy.source.element).size // size):
            self.perform(call(function, *(Code(f"{each} + {number}") if number else each for each in pointers)))

    def async_group(self, statement: ir.AsyncCommit | ir.AsyncWait) -> None:
        pending = statement.pending if isinstance(statement, ir.AsyncWait) else None
        stem = "commit_copies" if pending is None else f"wait_for_copies_but_{pending}"
        self.perform(call(self.scalars.support("memory", "copy_group", stem, pending=pending)))

    def instruction(self, instruction: ir.Instruction) -> None:
        settings = dict(instruction.settings)
        function = self.scalars.support(instruction.topic, instruction.macro, instruction.name, **settings)
        places = zip(instruction.places, instruction.indices, strict=True)
        pointers = [self.expressions.address(memory, index) for memory, index in places]
        self.conclude(instruction.result, call(function, *pointers, *map(self.code, instruction.arguments)))

    def mma_load(self, load: ir.MmaLoad) -> None:
        self.types.name(load.result.type)
        place = self.mma_place(load, load.result.type)
        self.emit("mma", "load", result=self.declare(load.result, None), **place)

    def mma_store(self, store: ir.MmaStore) -> None:
        self.emit("mma", "store", value=self.code(store.value).text, **self.mma_place(store, store.value.type))

    def mma_place(self, access: ir.MmaLoad | ir.MmaStore, tile: object) -> dict[str, object]:
        assert isinstance(tile, Fragment)
        if access.memory.space not in (Space.VECTOR, Space.SHARED):
            raise self.file.refusal("a tile is loaded from, and stored to, a vector or a shared array only")
        return {
            "tile": tile,
            "array": self.expressions.memory(access.memory).text,
            "offset": self.code(access.offset).text,
            "stride": self.code(access.stride).text,
            "transposed": access.transposed,
        }

    def mma_mad(self, mad: ir.MmaMad) -> None:
        a, b, accumulator = (self.code(operand).text for operand in (mad.a, mad.b, mad.accumulator))
        type_ = self.qualifiers(mad.result) + self.types.name(mad.result.type)
        self.emit("mma", "mad", type=type_, result=self.bind(mad.result), a=a, b=b, accumulator=accumulator)
