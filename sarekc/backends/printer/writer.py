"""Collects the lines of a body. It has the few statements from which the others are built."""

from collections.abc import Callable

from sarekc.backends.printer.expressions import Expressions, is_cheap
from sarekc.backends.printer.lines import Piece
from sarekc.backends.printer.precedence import Code, Level, call
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.types import Record, Scalar, Type


class Writer:
    def __init__(self, expressions: Expressions) -> None:
        self.expressions = expressions
        self.code = expressions.code
        self.frame = expressions.frame
        self.structs = expressions.structs
        self.scalars = expressions.scalars
        self.unit = expressions.unit
        self.dialect = expressions.dialect
        self._pieces: list[Piece] = []

    def emit(self, topic: str, template: str, /, **values: object) -> None:
        if text := self.unit.render(topic, template, **values):
            self._pieces.append(Piece(text, self.unit.origin))

    def perform(self, code: Code) -> None:
        self.emit("statements", "perform", code=code.text)

    def nested(self, write: Callable[[], None]) -> str:
        """The placeholder for what `write` emits, which is a block of its own."""
        outer, origin = self._pieces, self.unit.origin
        inner: list[Piece] = []
        self._pieces = inner
        with self.frame.scope.block():
            write()
        self._pieces, self.unit.origin = outer, origin
        return self.unit.bodies.placeholder(inner)

    def unroll(self, factor: int | None) -> str:
        """The line that goes before a loop with this hint, if any."""
        if factor is None:
            return ""
        self.unit.needs.add("unroll")
        return self.unit.render("statements", "unroll", factor=factor)

    def bind(self, symbol: ir.Symbol) -> str:
        self.frame.names[symbol] = self.frame.scope.fresh(symbol.name)
        return self.frame.names[symbol]

    def qualifiers(self, symbol: ir.Symbol) -> str:
        return self.dialect.unused_attribute * (symbol in self.frame.unread) + self.precision(symbol)

    def precision(self, symbol: ir.Symbol) -> str:
        return "precise " * (symbol in self.frame.precise)

    def declare(self, var: ir.Var, value: Code | None) -> str:
        type_ = self.qualifiers(var) + self.structs.name(var.type)
        name = self.bind(var)
        self.emit("statements", "variable", type=type_, name=name, value=value and value.assigned)
        return name

    def conclude(self, result: ir.Var | None, code: Code) -> None:
        """Runs code that has an effect, and declares the result if there is one."""
        if result is None:
            self.perform(code)
        else:
            self.declare(result, code)

    def temporary(self, name: str, type_: Type, value: Code) -> ir.Expr:
        var = ir.Var(name, type_, self.unit.origin)
        self.declare(var, value)
        return build.read(var, var.span)

    def repeatable(self, expr: ir.Expr, name: str) -> ir.Expr:
        """The same value, as something that may be printed many times."""
        if is_cheap(expr):
            return expr
        named = self.temporary(name, expr.type, self.code(expr))
        if self.dialect.copies_private_indices:
            self.frame.private_indices.define(next(walk.reads([named])), expr)
        return named

    def put(self, place: Code, value: Code) -> None:
        self.emit("statements", "assignment", place=place.text, operator="=", value=value.assigned)

    def assign(self, whole: ir.Expr, place: Code, path: tuple[int, ...], value: ir.Expr) -> None:
        """`whole` is what reading `place` would be in the IR, by which `x = x + e` is known."""
        for index in path:
            assert isinstance(whole.type, Record)
            place = self.expressions.member(place, whole.type, index)
            whole = ir.Field(whole, index, whole.type.members[index].type, whole.span)
        if (
            isinstance(value, ir.Binary)
            and value.left == whole
            and (update := self.expressions.operators.update(value))
        ):
            self.emit("statements", "assignment", place=place.text, operator=f"{update[0]}=", value=update[1].text)
        else:
            self.put(place, self.code(value) if isinstance(whole, ir.Read) else self.expressions.stored(value))

    def store(self, memory: ir.Memory, index: ir.Expr, path: tuple[int, ...], value: ir.Expr) -> None:
        packing, element = self.expressions.packing(memory), memory.element
        if packing is not None:
            assert isinstance(element, Scalar)
            if element.is_storage:
                self._store_part_of_word(memory, index, value)
                return
            index = self.repeatable(index, "at")
            if packing.lane is not element:
                self.put(
                    self.expressions.cell(memory, index), self.scalars.bitcast(self.code(value), element, packing.lane)
                )
                return
        self.assign(build.load(memory, index, index.span), self.expressions.cell(memory, index), path, value)

    def _store_part_of_word(self, memory: ir.Memory, index: ir.Expr, value: ir.Expr) -> None:
        code = self.code(value)
        if memory in self.frame.precise and not isinstance(value, (ir.Read, ir.Const)):
            var = ir.Var("narrowed", value.type, value.span)
            self.frame.precise.add(var)
            code = Code(self.declare(var, code))
        at = self.code(build.convert(index, Scalar.INT32, index.span))
        self.perform(call(self.expressions.packed_access("store", memory), at, code))

    def is_coherent(self, memory: ir.Memory) -> bool:
        """Whether a pointer into it has the dialect's qualifier for memory that blocks share."""
        storage = self.expressions.kernel.storage
        return bool(self.dialect.coherent_qualifier) and storage.has_device_fence and memory in storage.exchanged

    def address_space(self, memory: ir.Memory) -> str:
        """The qualifiers that every cast of a pointer into it must keep."""
        space = self.dialect.address_spaces.get(memory.space, "")
        return self.dialect.coherent_qualifier * self.is_coherent(memory) + space

    def pointer_type(self, memory: ir.Memory, pointee: str) -> str:
        is_read_only = self.expressions.kernel.storage.is_read_only(memory)
        return f"{self.address_space(memory)}{'const ' * is_read_only}{pointee}*"

    def wide_index(self, memory: ir.Memory, index: ir.Expr) -> ir.Expr:
        """The index of a chunk or a tile: see `Dialect.widens_shared_offsets`."""
        is_sum = isinstance(index, ir.Binary) and index.op is BinaryOp.ADD and index.plain
        if not (is_sum and self.dialect.widens_shared_offsets and memory.space is Space.SHARED):
            return index
        base, offset = (build.convert(term, Scalar.INT64, index.span) for term in walk.operands(index))
        return build.binary(BinaryOp.ADD, base, offset, index.span, plain=True)

    def address(self, memory: ir.Memory, index: ir.Expr, pointer_type: str | None = None) -> Code:
        """A pointer to an element, cast if a type is given."""
        cast = f"({pointer_type})" if pointer_type else ""
        return Code(f"{cast}&{self.expressions.cell(memory, index).text}", Level.PREFIX)

    def view(self, vector: ir.Memory, type_: Record | Scalar) -> Code:
        """The name of a GLSL buffer that is declared again with other elements."""
        assert vector.space is Space.VECTOR
        views = self.expressions.kernel.views.setdefault(vector, {})
        if type_ not in views:
            stem = f"{self.frame.names[vector].rstrip('_')}_as_{self.structs.name(type_)}"
            views[type_] = self.unit.namer.fresh(stem)
        return Code(views[type_])
