"""Prints expressions. Each node becomes the target's own operator, cast or function."""

from collections.abc import Callable
from functools import cache
from typing import assert_never

from sarekc.backends.output import Feature
from sarekc.backends.printer.lines import without_marks
from sarekc.backends.printer.precedence import (
    Code,
    Level,
    as_operand,
    call,
    choice,
    fill,
    infix,
    level_of,
    listed,
    member,
    prefix,
    subscript,
    verbatim,
)
from sarekc.backends.printer.routine import Routine
from sarekc.backends.printer.source_file import Support
from sarekc.backends.printer.tables import table_name
from sarekc.backends.printer.types import Types
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.operators import COMPARISONS, DIVISIONS, RING, WARP_PLACES, BinaryOp, Place, Quantity, Space, UnaryOp
from sarekc.ir.types import Fragment, Record, Scalar, ShortVector, Type, Variant, member_at

SYMBOLS = {
    **{op: op.value for op in BinaryOp},
    BinaryOp.REMAINDER: "%",
    BinaryOp.BIT_AND: "&",
    BinaryOp.BIT_OR: "|",
    BinaryOp.BIT_XOR: "^",
    BinaryOp.SHIFT_LEFT: "<<",
    BinaryOp.SHIFT_RIGHT_LOGICAL: ">>",
    BinaryOp.SHIFT_RIGHT_ARITHMETIC: ">>",
    BinaryOp.EQUAL: "==",
    BinaryOp.NOT_EQUAL: "!=",
}
_UNARY_SYMBOLS = {UnaryOp.NEGATE: "-", UnaryOp.NOT: "!", UnaryOp.BIT_NOT: "~"}
_BITWISE = frozenset({BinaryOp.BIT_AND, BinaryOp.BIT_OR, BinaryOp.BIT_XOR})
_LARGEST_DECIMAL_MASK = 63
_ZERO = Code("0")
_MISALIGNMENT_MASK = Code(str(WIDEST_ACCESS_BYTES - 1))


class Expressions:
    """Prints the expressions of one routine, for the C family.

    A bool is an int32 wherever memory holds it: in a member, an element or a kernel's parameter.
    """

    def __init__(self, types: Types, routine: Routine, function_name: Callable[[ir.Function], str]) -> None:
        self.types = types
        self.scalars = types.scalars
        self.file = types.file
        self.target = types.file.target
        self.routine = routine
        self._function_name = function_name

    def code(self, expr: ir.Expr) -> Code:
        if expr.type is Scalar.BOOL and self._is_stored(expr):
            return infix(self._held(expr), "!=", _ZERO)
        return self._held(expr)

    def stored(self, expr: ir.Expr) -> Code:
        """The value as a member or an element holds it."""
        if expr.type is not Scalar.BOOL:
            return self._held(expr)
        return Code(str(int(expr.value))) if isinstance(expr, ir.Const) else self.bool_as_int(self.code(expr))

    def bool_as_int(self, condition: Code) -> Code:
        return condition

    def _is_stored(self, expr: ir.Expr) -> bool:
        if isinstance(expr, ir.Read):
            return expr.var in self.routine.stored
        return isinstance(expr, (ir.Load, ir.Field, ir.Payload))

    def _held(self, expr: ir.Expr) -> Code:
        """The code of an expression, in which a stored bool is still an int32."""
        match expr:
            case ir.Read():
                return Code(self.routine.names[expr.var])
            case ir.Const():
                return self.scalars.literal(expr.value, expr.type)
            case ir.Binary():
                return self.binary(expr)
            case ir.Convert():
                return self._convert(expr)
            case ir.Load():
                if expr.chunk is None:
                    return self.element(expr.memory, expr.index)
                return self.chunk(expr.memory, expr.index, expr.type, expr.chunk)
            case ir.Select():
                sides = (
                    self.code(side) if isinstance(side.type, Scalar) else self.chosen_struct(side, expr)
                    for side in (expr.then, expr.otherwise)
                )
                return choice(self.code(expr.condition), *sides)
            case ir.Unary():
                if expr.op is UnaryOp.NOT and self._is_stored(expr.operand):
                    return infix(self._held(expr.operand), "==", _ZERO)
                return prefix(_UNARY_SYMBOLS[expr.op], self.code(expr.operand))
            case ir.Position():
                return self._position(expr)
            case ir.Measure(quantity=Quantity.MISALIGNMENT):
                low_bits = infix(Code(f"(size_t){self.memory(expr.memory)}", Level.PREFIX), "&", _MISALIGNMENT_MASK)
                return self.scalars.cast(low_bits, Scalar.INT32)
            case ir.Length() | ir.Measure():
                return Code(self.routine.sizes[expr])
            case ir.Bitcast():
                return self.scalars.bitcast(self.code(expr.operand), build.scalar_type(expr.operand), expr.type)
            case ir.Call():
                return call(self._function_name(expr.function), *map(self.code, expr.arguments))
            case ir.Intrinsic():
                self.types.name(expr.type)
                return self._intrinsic(expr)
            case ir.MakeRecord():
                return self.aggregate(expr.type, [self.stored(value) for value in expr.members])
            case ir.Field():
                return self.member(self.code(expr.record), expr.record.type, expr.index)
            case ir.MakeVariant():
                payload = () if expr.payload is None else (self.code(expr.payload),)
                return call(self.types.constructor(expr.type, expr.tag), *payload)
            case ir.HasTag():
                assert isinstance(expr.variant.type, Variant)
                tag = self.types.struct(expr.variant.type).tags[expr.tag]
                return infix(member(self.code(expr.variant), "tag"), "==", Code(tag))
            case ir.Payload():
                assert isinstance(expr.variant.type, Variant)
                name = self.types.struct(expr.variant.type).payloads[expr.tag]
                return member(member(self.code(expr.variant), "payload"), name)
            case ir.Reinterpret():
                return self._reinterpreted(expr)
            case ir.MakeVector():
                return self.aggregate(expr.type, [self.code(lane) for lane in expr.lanes])
            case ir.Lane(index=ir.Const(value=number)):
                return member(self.code(expr.vector), "xyzw"[int(number)])
            case ir.Lane():
                return subscript(self.code(expr.vector), self.code(expr.index))
            case ir.Zero():
                topic = "mma" if isinstance(expr.type, Fragment) else "numbers"
                stem = f"zero_{self.types.stem(expr.type)}"
                return call(self.scalars.support(topic, "zero", stem, type=self.types.name(expr.type)))
            case ir.Assume():
                return self.code(expr.operand)
            case ir.Within() | ir.Address():
                raise NotImplementedError(f"the passes of {self.target.name} have left this: {type(expr).__name__}")
            case _:
                assert_never(expr)

    def binary(self, expr: ir.Binary) -> Code:
        if (function := self.operator_function(expr)) is not None:
            return fill(function, [self.code(expr.left), self.code(expr.right)])
        if expr.op in RING and self.is_promoted(expr.right):
            return infix(self.code(expr.left), SYMBOLS[expr.op], self._unpromoted(expr.right))
        if expr.op in RING and self.is_promoted(expr.left):
            return infix(self._unpromoted(expr.left), SYMBOLS[expr.op], self.code(expr.right))
        left = self.operand(expr.left, expr.op)
        left = (left.uncast or left) if _compares_as_unsigned(expr) else left
        return infix(left, SYMBOLS[expr.op], self.operand(expr.right, expr.op))

    def operator_function(self, expr: ir.Binary) -> str | None:
        """The function that implements an operator, where the target's own symbol would not do."""
        if expr.type.is_float:
            return self.target.float_operators.get((self.routine.mode, expr.op, expr.type))
        if expr.op not in DIVISIONS or expr.plain or not expr.type.is_signed or self.has_exact_operator(expr):
            return None
        name = "divide" if expr.op is BinaryOp.DIVIDE else "remainder"
        return self.scalars.support("numbers", name, f"{name}_{expr.type}", type=expr.type)

    def has_exact_operator(self, division: ir.Binary) -> bool:
        """C's signed division is right unless the divisor is -1. A compiler may refuse a literal zero."""
        return isinstance(division.right, ir.Const) and division.right.value not in (0, -1)

    def operand(self, operand: ir.Expr, op: BinaryOp) -> Code:
        if op in _BITWISE and isinstance(operand, ir.Const):
            return self.scalars.literal(operand.value, operand.type, operand.value > _LARGEST_DECIMAL_MASK)
        return self.code(operand)

    def is_promoted(self, operand: ir.Expr) -> bool:
        """Whether it is a conversion that C makes by itself, when the other operand has the result's type."""
        if not isinstance(operand, ir.Convert) or not operand.type.is_integer:
            return False
        source, result = build.scalar_type(operand.operand), operand.type
        return source.is_integer and not source.is_storage and (source.bits < result.bits or result is source.unsigned)

    def _unpromoted(self, operand: ir.Expr) -> Code:
        (inner,) = walk.operands(operand)
        return self.code(operand if self._is_bare_position(operand) else inner)

    def _is_bare_position(self, expr: ir.Expr) -> bool:
        """Whether it converts a position back to the type that the target gives it in."""
        if not (isinstance(expr, ir.Convert) and isinstance(position := expr.operand, ir.Position)):
            return False
        return expr.type is self.target.position_type and isinstance(self.target.places.get(position.place), str)

    def _convert(self, expr: ir.Convert) -> Code:
        if self._is_bare_position(expr):
            assert isinstance(expr.operand, ir.Position)
            return self.place(expr.operand)
        return self.scalars.convert(self.code(expr.operand), build.scalar_type(expr.operand), expr.type)

    def _position(self, position: ir.Position) -> Code:
        if position.place not in self.target.places:
            raise self.file.lack(f"`{position.place.value}`")
        if isinstance(function := self.target.places[position.place], Support):
            self.file.features.add(Feature.WARPS)
            return call(self.scalars.support(*function, function.macro))
        place = self.place(position)
        return place if self.target.position_type is Scalar.INT32 else self.scalars.recast(place, Scalar.INT32)

    def place(self, position: ir.Position) -> Code:
        """A position, in the target's own type."""
        self.routine.places.add(position.place)
        if position.place in WARP_PLACES:
            self.file.features.add(Feature.WARPS)
        pattern = self.target.places[position.place]
        assert isinstance(pattern, str)
        return verbatim(pattern.format(letter="xyz"[position.axis], number=position.axis))

    def argument(self, expr: ir.Expr) -> Code:
        """An intrinsic may really be a macro, from which braces do not hide their commas."""
        code = self.code(expr)
        has_braces = "{{" in self.target.record_form and _makes_a_record(expr)
        return Code(f"({code})") if has_braces else code

    def implementation(self, primitive: ir.Primitive) -> str:
        found = self.target.implementation(primitive, self.routine.mode)
        assert found is not None, f"`specialise` leaves no {primitive.name} on {self.target.name}"
        if isinstance(found, Support):
            return self.scalars.support(*found, self.support_stem(primitive), type=primitive.overload)
        return without_marks(found)

    def support_stem(self, primitive: ir.Primitive) -> str:
        """What tells the support function of a built-in from every other."""
        others = (self.target.built_ins.get((primitive.name, each)) for each in {*Scalar} - {primitive.overload})
        is_overloaded = any(isinstance(other, Support) for other in others)
        return f"{primitive.name}_{primitive.overload}" if is_overloaded else primitive.name

    def _intrinsic(self, expr: ir.Intrinsic) -> Code:
        """A user's implementation may give an integer of another type than the declared one, such as a plain int."""
        arguments = [self.argument(argument) for argument in expr.arguments]
        implementation = self.implementation(expr.primitive)
        if expr.primitive.is_builtin:
            return fill(implementation, arguments)
        code = fill(as_operand(implementation, bool(arguments)), arguments)
        return self.scalars.cast(code, expr.type) if isinstance(expr.type, Scalar) and expr.type.is_integer else code

    def chosen_struct(self, side: ir.Expr, select: ir.Select) -> Code:
        """One side of a `?:` that is not a scalar."""
        return self.code(side)

    def aggregate(self, type_: Type, items: list[Code]) -> Code:
        form = self.target.vector_form if isinstance(type_, ShortVector) else self.target.record_form
        return Code(form.format(type=self.types.name(type_), items=listed(items)), _level_of_form(form))

    def member(self, whole: Code, type_: Type, index: int) -> Code:
        assert isinstance(type_, (Record, Variant))
        return member(whole, self.types.struct(type_).members[index])

    def _reinterpreted(self, expr: ir.Reinterpret) -> Code:
        """A target that packs variants declares one struct for a variant and its raw record."""
        match expr:
            case ir.Reinterpret(ir.MakeRecord((tag, *words)), Variant() as variant):
                struct = self.types.struct(variant)
                first = Code(struct.tags[int(tag.value)]) if isinstance(tag, ir.Const) else self.code(tag)
                return self.aggregate(variant, [first, *map(self.code, words)])
        assert isinstance(expr.operand.type, Variant), "a variant is made from its members"
        self.types.share_struct(expr.type, expr.operand.type)
        return self.code(expr.operand)

    def memory(self, memory: ir.Memory) -> Code:
        return Code(table_name(self.types, memory) if memory.space is Space.TABLE else self.routine.names[memory])

    def element(
        self, memory: ir.Memory, index: ir.Expr, lane: ir.Expr | None = None, path: tuple[int, ...] = ()
    ) -> Code:
        """An element, or one lane of it, or the part of it at a path of members."""
        if isinstance(index, ir.Const):
            # Out of range is a fault if it is reached, but a compiler may refuse it even where it is not.
            at = Code(str(index.value if 0 <= index.value < (memory.length or Scalar.INT32.highest) else 0))
        else:
            # An index that is in range is not negative, so it need not be made signed.
            at = self.code(index)
            at = at.uncast if at.uncast and build.scalar_type(index).is_signed else at
        place = subscript(self.memory(memory), at)
        for depth, number in enumerate(path):
            place = self.member(place, member_at(memory.element, path[:depth]), number)
        return place if lane is None else subscript(place, self.code(lane))

    def address_space(self, memory: ir.Memory) -> str:
        """The qualifiers that every cast of a pointer into it must keep."""
        return self.target.address_spaces.get(memory.space, "")

    def pointer_type(self, memory: ir.Memory, pointee: str) -> str:
        return f"{self.address_space(memory)}{'const ' * self.routine.facts.is_read_only(memory)}{pointee}*"

    def address(
        self, memory: ir.Memory, index: ir.Expr, pointer_type: str | None = None, path: tuple[int, ...] = ()
    ) -> Code:
        """A pointer to an element or to a part of it, which is cast if a type is given."""
        cast = f"({pointer_type})" if pointer_type else ""
        return Code(f"{cast}&{self.element(memory, index, path=path)}", Level.PREFIX)

    def chunk(self, memory: ir.Memory, index: ir.Expr, type_: Type, number: int) -> Code:
        """The place of a wide access."""
        pointer = self.address(memory, index, self.pointer_type(memory, self.aliasing_type(type_)))
        return subscript(pointer, Code(str(number))) if number else Code(f"*{pointer}", Level.PREFIX)

    def aliasing_type(self, chunk: Type) -> str:
        """C takes pointers to different scalar types never to meet. The built-in vector types are exempt."""
        name = self.types.name(chunk)
        if isinstance(chunk, ShortVector):
            return name
        return self.scalars.support("memory", "aliasing_type", f"aliasing_{chunk}", type=name)


@cache
def _level_of_form(form: str) -> Level:
    return level_of(form.replace("{{{items}}}", "(items)").format(type="type", items="items"))


def _makes_a_record(expr: ir.Expr) -> bool:
    return any(isinstance(part, ir.MakeRecord) for part in walk.subexpressions(expr))


def _compares_as_unsigned(expr: ir.Binary) -> bool:
    """Whether it compares a position that fits an int32 with a constant, so that the position needs no cast."""
    left, right = expr.left, expr.right
    if expr.op not in COMPARISONS or not isinstance(left, ir.Position) or not isinstance(right, ir.Const):
        return False
    least = 0 if expr.op in (BinaryOp.EQUAL, BinaryOp.NOT_EQUAL) else 1
    return left.place in (Place.THREAD, Place.BLOCK) and right.value >= least


def whole_of(expr: ir.Expr) -> ir.Expr:
    """The value that an expression is a member or a payload of, or else the expression."""
    while isinstance(expr, (ir.Field, ir.Payload)):
        (expr,) = walk.operands(expr)
    return expr
