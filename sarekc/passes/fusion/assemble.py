"""Builds the kernel that runs a planned group, and the launch of that kernel.

Here a chain of two members and a lone member share one grid, and the temporary `t` becomes a variable:

    scale x t;                  let fill_start = scale_blocks
    relu t out;         =>      if (block_idx_x < fill_start)
    fill z                        let i = global_idx_x
                                  let t = 0.0
                                  if (i < Length(x))
                                    t := 2.0 * x[i]
                                  ...
                                else
                                  let block = block_idx_x - fill_start
                                  let i = block * 256 + thread_idx_x
                                  ...
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.grids import covering_blocks
from sarekc.ir.operators import COMPARISONS, BinaryOp, Place
from sarekc.ir.types import Scalar
from sarekc.passes.exits import only_if, without_returns
from sarekc.passes.fusion.horizontal import Group, members_of
from sarekc.passes.fusion.member import Lengths, Member, fixed_position, split_arguments
from sarekc.passes.fusion.pooling import pool_shared
from sarekc.passes.fusion.signature import Signature
from sarekc.passes.fusion.vertical import Chain
from sarekc.passes.renaming import Renaming


def assemble(name: str, group: Group, lengths: Lengths, in_registers: Set[ir.Memory]) -> ir.Launch:
    """`lengths` has the length of each temporary, and `in_registers` has the temporaries that become variables."""
    members = members_of(group)
    kernels = [member.kernel for member in members]
    span, shape = members[0].launch.span, members[0].facts.shape
    vectors = dict.fromkeys(vector for member in members for vector in member.accesses if vector not in in_registers)
    signature = Signature(vectors, lengths)
    pool = pool_shared(kernels)
    shared = dict(zip(members, pool.places, strict=True))
    sections = [_Section(chain, signature, _labels(members), shared, in_registers) for chain in group]
    if len(sections) == 1:
        body = sections[0].body(build.int32(0, span))
        grid = signature.formula(sections[0].host_blocks)
    else:
        body, grid = _side_by_side(sections, span)
    hints = [kernel.min_blocks or 0 for kernel in kernels]
    kernel = ir.Kernel(
        name,
        tuple(signature.parameters),
        pool.arrays,
        body,
        kernels[0].modes,
        span,
        block=shape,
        default_block=shape,
        grid=(grid,),
        warp=next((kernel.warp for kernel in kernels if kernel.warp is not None), None),
        min_blocks=min(hints) or None,
        members=tuple(kernel.name for kernel in kernels),
        is_anonymous=any(kernel.is_anonymous for kernel in kernels),
        chains=tuple(tuple(member.launch for member in chain) for chain in group),
    )
    return ir.Launch(kernel, tuple(signature.arguments), span)


def _labels(members: Sequence[Member]) -> dict[Member, str]:
    """The prefix of each member's parameter names: its kernel's name, with a number if the kernel occurs twice."""
    labels = {}
    for member in members:
        alike = [other for other in members if other.kernel is member.kernel]
        labels[member] = member.kernel.name + (f"_{alike.index(member) + 1}" if len(alike) > 1 else "")
    return labels


def _comment(member: Member) -> ir.Comment:
    vectors = ", ".join(vector.name for vector in member.accesses)
    return ir.Comment(f"{member.kernel.name} on {vectors}" if vectors else member.kernel.name, member.launch.span)


def _side_by_side(sections: list["_Section"], span: Span) -> tuple[ir.Block, ir.Expr]:
    """Returns the body that sends each block to its section, and the total number of blocks."""
    counts = [section.blocks() for section in sections]
    starts: list[ir.Expr] = [build.int32(0, span)]
    prologue: list[ir.Stmt] = []
    total = counts[0]
    for section, before, count in zip(sections[1:], counts, counts[1:], strict=False):
        start = ir.Var(f"{section.name}_start", Scalar.INT32, span)
        prologue.append(ir.Let(start, build.binary(BinaryOp.ADD, starts[-1], before, span, plain=True), span))
        starts.append(build.read(start, span))
        total = build.binary(BinaryOp.ADD, total, count, span)
    bodies = [section.body(start) for section, start in zip(sections, starts, strict=True)]
    branches = bodies[-1]
    for body, end in zip(reversed(bodies[:-1]), reversed(starts[1:]), strict=True):
        is_before_end = build.binary(BinaryOp.LESS, build.position(Place.BLOCK, 0, span), end, span)
        branches = (ir.If(is_before_end, body, branches, span),)
    return (*prologue, *branches), total


class _Section:
    """The part of a fused kernel that runs one chain, with positions as if the chain had been launched alone."""

    def __init__(
        self,
        chain: Chain,
        signature: Signature,
        labels: Mapping[Member, str],
        shared: Mapping[Member, Mapping[ir.Memory, ir.Memory]],
        in_registers: Set[ir.Memory],
    ) -> None:
        first = chain[0]
        self.labels = labels
        self.name = labels[first]
        self.signature = signature
        self.width = first.facts.shape[0]
        self.registers = {
            vector: ir.Var(vector.name, vector.element, vector.span)
            for member in chain
            for vector in member.accesses
            if vector in in_registers
        }
        self._chain = chain
        self._shared = shared
        self._span = span = first.launch.span
        self._lengths = list(dict.fromkeys(length for member in chain for length in member.lengths))
        self._covers_lengths = all(member.lengths for member in chain)
        self.host_blocks = first.blocks
        if self._covers_lengths:
            self.host_blocks = covering_blocks(self._lengths, build.int32(self.width, span), span)
        names = (var.name for var in first.facts.id_variables if not var.is_temporary)
        self.global_id = build.read(ir.Var(next(names, "i"), Scalar.INT32, span), span)
        self.block_id: ir.Expr = build.position(Place.BLOCK, 0, span)

    def blocks(self) -> ir.Expr:
        blocks, zero = self.host_blocks, build.int32(0, self._span)
        if not self._covers_lengths:
            # A negative count would shift the blocks of the sections after this one.
            blocks = build.select(build.binary(BinaryOp.GREATER, blocks, zero, self._span), blocks, zero, self._span)
        return self.signature.size(blocks, f"{self.name}_blocks")

    def own_blocks(self, member: Member) -> ir.Expr:
        """The size of the grid that the member would have had."""
        if self._has_all_blocks(member):
            return self.blocks()
        return self.signature.size(member.blocks, f"{self.labels[member]}_blocks")

    def body(self, start: ir.Expr) -> ir.Block:
        """`start` is the first block of the fused grid that runs this section."""
        span = self._span
        ids: list[ir.Let] = []
        global_id: ir.Expr = build.position(Place.GLOBAL, 0, span)
        if start != build.int32(0, span):
            block = ir.Var("block", Scalar.INT32, span)
            ids.append(ir.Let(block, build.binary(BinaryOp.SUBTRACT, self.block_id, start, span, plain=True), span))
            self.block_id = build.read(block, span)
            first = build.binary(BinaryOp.MULTIPLY, self.block_id, build.int32(self.width, span), span, plain=True)
            global_id = build.binary(BinaryOp.ADD, first, build.position(Place.THREAD, 0, span), span, plain=True)
        ids.append(ir.Let(self.global_id.var, global_id, span))
        body: ir.Block = tuple(
            ir.Let(register, build.zero(register.type, register.span), register.span)
            for register in self.registers.values()
        )
        comments = [_comment(member) for member in self._chain]
        # A lone member's name heads its whole section; in a chain the ids and registers belong to no one member.
        heading = (comments.pop(),) if len(self._chain) == 1 else ()
        for index, member in enumerate(self._chain):
            body += (*comments[index : index + 1], *self._member_body(member))
        for declaration in reversed(ids):
            if any(declaration.var in walk.mentions(statement) for statement in walk.statements(body)):
                body = (declaration, *body)
        return (*heading, *body)

    def _has_all_blocks(self, member: Member) -> bool:
        return not self._covers_lengths or len(member.lengths) == len(self._lengths)

    def _member_body(self, member: Member) -> ir.Block:
        copy = _MemberCopy(member, self, self._shared[member])
        body = without_returns(copy.block(member.kernel.body))
        # A member with a cover starts with a guard that keeps it within its own blocks.
        if self._has_all_blocks(member) or member.kernel.cover or self._stays_within(body, copy.lengths()):
            return body
        span = member.launch.span
        return only_if(build.binary(BinaryOp.LESS, self.block_id, self.own_blocks(member), span), body, span)

    def _stays_within(self, body: ir.Block, lengths: list[ir.Expr]) -> bool:
        """Whether the body does nothing in a thread that is past all these lengths.

        Every thread beyond the member's default grid is such a thread, so the body then needs no test of the block.
        """
        if len(body) != 1 or not isinstance(body[0], ir.If) or body[0].otherwise:
            return False
        test = walk.chained(BinaryOp.AND, body[0].condition)[0]
        return any(test == build.binary(BinaryOp.LESS, self.global_id, length, self._span) for length in lengths)


class _MemberCopy(Renaming):
    """Copies a member's body into its section, with the section's symbols and positions in place of its own.

    Every expression that equals the global id becomes the section's variable for it. An access to a temporary that
    became a variable loses its index, which planning has proved to be the global id.
    """

    def __init__(self, member: Member, section: _Section, shared: Mapping[ir.Memory, ir.Memory]) -> None:
        self._member = member
        self._section = section
        self._vectors, arguments = split_arguments(member.launch)
        signature = section.signature
        passed = {
            own: signature.vectors[vector] for own, vector in self._vectors.items() if vector in signature.vectors
        }
        self._registers = {own: section.registers[vector] for own, vector in self._vectors.items() if own not in passed}
        values = {
            var: signature.value(value, f"{section.labels[member]}_{var.name}") for var, value in arguments.items()
        }
        values.update({var: self._global_id(build.read(var, var.span)) for var in member.facts.id_variables})
        self._lengths = {own: signature.length(vector) for own, vector in self._vectors.items()}
        super().__init__({**passed, **shared}, values)

    def lengths(self) -> list[ir.Expr]:
        return list(self._lengths.values())

    def _global_id(self, replaced: ir.Expr) -> ir.Expr:
        """The section's global id, with the type and the span of the expression that it replaces."""
        span = replaced.span
        return build.convert(replace(self._section.global_id, span=span), build.scalar_type(replaced), span)

    def statement(self, statement: ir.Stmt) -> ir.Stmt:
        if isinstance(statement, ir.Store) and statement.memory in self._registers:
            value = self.expression(statement.value)
            return ir.Assign(self._registers[statement.memory], statement.path, value, statement.span)
        return super().statement(statement)

    def expression(self, expr: ir.Expr) -> ir.Expr:
        span, section, affine = expr.span, self._section, self._member.facts.affine
        if affine.equals_global_id(expr):
            return self._global_id(expr)
        match expr:
            case ir.Binary(right=ir.Convert(operand=ir.Length() as length)) if (
                expr.op in COMPARISONS and affine.equals_global_id(expr.left)
            ):
                # Both sides fit an int32. Compared in that type, the guards of all members can be merged.
                return build.binary(expr.op, replace(section.global_id, span=span), self.expression(length), span)
            case ir.Load() if expr.memory in self._registers:
                return build.read(self._registers[expr.memory], span)
            case ir.Length() if expr.memory in self._lengths:
                return replace(self._lengths[expr.memory], span=span)
            case ir.Position(place=Place.BLOCK, axis=0):
                return replace(section.block_id, span=span)
            case ir.Position(place=Place.GRID_DIM, axis=0):
                return section.own_blocks(self._member)
            case ir.Position(place=Place.GLOBAL_SIZE, axis=0):
                blocks = section.own_blocks(self._member)
                return build.binary(BinaryOp.MULTIPLY, blocks, build.int32(section.width, span), span, plain=True)
            case ir.Position(place=Place.GLOBAL) if expr.axis > 0 and self._member.facts.shape[expr.axis] == 1:
                return build.int32(0, span)
            case ir.Position():
                return fixed_position(expr, self._member.facts.shape, self._member.kernel.warp)
            case _:
                return super().expression(expr)
