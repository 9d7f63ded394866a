"""For a language that cannot cast a pointer: makes each atomic on the bits of a float field an ordinary one.

The record gets a second type, with the same layout, in which those fields are unsigned integers. A vector gets a view
with elements of that type. A shared array cannot be declared twice, so it is declared with that type alone, and its
loads and stores convert.

    Atomic.load v[i].mass, as uint32     =>      Atomic.load v_as_body_bits[i].mass
    s[i].mass                            =>      float s[i].mass
    s[i] <- b                            =>      s[i] <- body_to_bits(b)
"""

from dataclasses import replace

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space
from sarekc.ir.target import Modes
from sarekc.ir.types import Member, Record, Scalar, Type, member_at
from sarekc.passes.legalise.packed_storage import refuse_native_use
from sarekc.passes.rewriting import GENERATED, FunctionCache

_Paths = frozenset[tuple[int, ...]]


def hold_fields_as_bits(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    paths: dict[ir.Memory, _Paths] = {}
    for atomic in kernel.inventory.of(ir.Atomic):
        if atomic.path and atomic.as_type is not None:
            paths[atomic.memory] = paths.get(atomic.memory, frozenset()) | {atomic.path}
    if not paths:
        return kernel
    refuse_native_use(kernel, paths)
    holder = _Holder(paths)
    body = walk.expand_statements(walk.rewrite_block(kernel.body, holder.expression), holder.statement)
    return replace(kernel, body=body, shared=tuple([holder.arrays.get(array, array) for array in kernel.shared]))


class _Holder:
    """Rewrites the accesses to some memories, given the paths of the fields that each must hold as bits."""

    def __init__(self, paths: dict[ir.Memory, _Paths]) -> None:
        self._types: dict[tuple[Type, _Paths], Record] = {}
        self._conversions: dict[tuple[Type, Type], ir.Function] = {}
        self.arrays: dict[ir.Memory, ir.Memory] = {}
        self._views: dict[ir.Memory, ir.Memory] = {}
        for memory, fields in paths.items():
            element = self._with_bits(memory.element, fields)
            if memory.space is Space.SHARED:
                self.arrays[memory] = replace(memory, element=element)
            else:
                self._views[memory] = replace(memory, name=f"{memory.name}_as_bits", element=element, view_of=memory)

    def _with_bits(self, type_: Type, paths: _Paths) -> Type:
        if not paths:
            return type_
        if isinstance(type_, Scalar):
            return type_.unsigned
        assert isinstance(type_, Record)
        if (type_, paths) not in self._types:
            members = [
                Member(member.name, self._with_bits(member.type, frozenset(p[1:] for p in paths if p[0] == index)))
                for index, member in enumerate(type_.members)
            ]
            self._types[type_, paths] = Record(f"{type_.name}_bits", f"{type_} as bits", tuple(members))
        return self._types[type_, paths]

    def _converted(self, value: ir.Expr, type_: Type) -> ir.Expr:
        if value.type is type_:
            return value
        if isinstance(type_, Scalar):
            return build.bitcast(value, type_, value.span)
        assert isinstance(value.type, Record) and isinstance(type_, Record)
        if (value.type, type_) not in self._conversions:
            whole = ir.Var("value", value.type, GENERATED)
            members = [
                self._converted(build.field(build.read(whole, GENERATED), index, GENERATED), member.type)
                for index, member in enumerate(type_.members)
            ]
            name = f"{value.type.name}_to_bits" if type_ in self._types.values() else f"{type_.name}_of_bits"
            body = (ir.Return(ir.MakeRecord(tuple(members), type_, GENERATED), GENERATED),)
            self._conversions[value.type, type_] = ir.Function(name, (whole,), type_, body, Modes(), GENERATED)
        return ir.Call(self._conversions[value.type, type_], (value,), type_, value.span)

    def expression(self, expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Load() if expr.memory in self.arrays:
                return self._converted(build.load(self.arrays[expr.memory], expr.index, expr.span), expr.type)
            case ir.Field(record=ir.Call(function=function, arguments=(held,))):
                # Other threads may be updating the other fields, so only this one is read.
                if function in self._conversions.values():
                    return self._converted(build.field(held, expr.index, expr.span), expr.type)
        return expr

    def statement(self, statement: ir.Stmt) -> ir.Block:
        match statement:
            case ir.Store() if array := self.arrays.get(statement.memory):
                value = self._converted(statement.value, member_at(array.element, statement.path))
                return (replace(statement, memory=array, value=value),)
            case ir.Atomic() if array := self.arrays.get(statement.memory):
                return (replace(statement, memory=array, as_type=None),)
            case ir.Atomic() if statement.path and statement.as_type is not None:
                return (replace(statement, memory=self._views[statement.memory], as_type=None),)
        return (statement,)
