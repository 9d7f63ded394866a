"""Collects the lines of a body, and has the few statements from which the others are built."""

from collections.abc import Callable

from sarekc.backends.printer.expressions import SYMBOLS, Expressions
from sarekc.backends.printer.lines import Piece
from sarekc.backends.printer.precedence import Code
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING
from sarekc.ir.types import Record, Scalar


class Writer:
    """The lines of one routine. `destinations` has the variable to assign a result to, in place of declaring it."""

    def __init__(self, expressions: Expressions) -> None:
        self.expressions = expressions
        self.code = expressions.code
        self.routine = expressions.routine
        self.types = expressions.types
        self.scalars = expressions.scalars
        self.file = expressions.file
        self.target = expressions.target
        self.destinations: dict[ir.Var, ir.Var] = {}
        self._pieces: list[Piece] = []

    def emit(self, topic: str, template: str, /, **values: object) -> None:
        if text := self.file.render(topic, template, **values):
            self.line(text)

    def line(self, text: str) -> None:
        self._pieces.append(Piece(text, self.file.origin))

    def perform(self, code: Code) -> None:
        self.emit("statements", "perform", code=code.text)

    def nested(self, write: Callable[[], None]) -> str:
        """The placeholder for what `write` emits, which is a block of its own."""
        outer, origin = self._pieces, self.file.origin
        inner: list[Piece] = []
        self._pieces = inner
        with self.routine.scope.block():
            write()
        self._pieces, self.file.origin = outer, origin
        return self.file.bodies.placeholder(inner)

    def unroll(self, factor: int | None) -> str:
        """The line that goes before a loop with this hint, if any."""
        if factor is None:
            return ""
        self.file.needs.add("unroll")
        return self.file.render("statements", "unroll", factor=factor)

    def bind(self, symbol: ir.Symbol) -> str:
        self.routine.names[symbol] = self.routine.scope.fresh(symbol.name)
        return self.routine.names[symbol]

    def qualifiers(self, symbol: ir.Symbol) -> str:
        """What goes before the type in a symbol's declaration."""
        return self.target.unused_attribute * (symbol in self.routine.unread)

    def function_qualifiers(self) -> str:
        return self.target.function_prefix

    def parameter(self, var: ir.Var) -> str:
        return f"{self.types.name(var.type)} {self.bind(var)}"

    def declare(self, var: ir.Var, value: Code | None) -> str:
        type_ = self.qualifiers(var) + self.types.name(var.type)
        name = self.bind(var)
        self.emit("statements", "variable", type=type_, name=name, value=value and value.assigned)
        return name

    def conclude(self, result: ir.Var | None, code: Code) -> None:
        """Runs code that has an effect, and keeps its result if there is one."""
        if result is None:
            self.perform(code)
        elif result in self.destinations:
            self.put(Code(self.routine.names[self.destinations[result]]), code)
        else:
            self.declare(result, code)

    def put(self, place: Code, value: Code) -> None:
        self.emit("statements", "assignment", place=place.text, operator="=", value=value.assigned)

    def assign(self, whole: ir.Expr, place: Code, path: tuple[int, ...], value: ir.Expr) -> None:
        """`whole` is what reading `place` would be in the IR, by which `x = x + e` is known."""
        for index in path:
            assert isinstance(whole.type, Record)
            place = self.expressions.member(place, whole.type, index)
            whole = ir.Field(whole, index, whole.type.members[index].type, whole.span)
        if update := self._update(whole, value):
            self.emit("statements", "assignment", place=place.text, operator=f"{update[0]}=", value=update[1].text)
        else:
            self.put(place, self.code(value) if isinstance(whole, ir.Read) else self.expressions.stored(value))

    def _update(self, whole: ir.Expr, value: ir.Expr) -> tuple[str, Code] | None:
        """The operator and the right side with which to print `x = x op e` as `x op= e`, if that means the same."""
        match value:
            case ir.Binary(op, left, right) if left == whole and value.type is not Scalar.BOOL:
                is_infix = self.expressions.operator_function(value) is None
                return (SYMBOLS[op], self.expressions.operand(right, op)) if is_infix else None
            case ir.Convert(ir.Binary(op, ir.Convert(left) as unsigned, right)) if op in RING and left == whole:
                is_implied = unsigned.type is value.type.unsigned and self.expressions.is_promoted(unsigned)
                return (SYMBOLS[op], self.code(right)) if is_implied else None
        return None
