"""Prints expressions, and defines the tables, functions and variant accessors that they turn out to need."""

from collections.abc import Callable
from typing import assert_never

from sarekc.backends import words
from sarekc.backends.positions import Positions
from sarekc.backends.printer.lines import without_marks
from sarekc.backends.printer.names import identifier
from sarekc.backends.printer.operators import Operators
from sarekc.backends.printer.precedence import Code, Level, call, choice, infix, listed, member, spell, subscript
from sarekc.backends.printer.routine import Frame, KernelFrame
from sarekc.backends.printer.source_file import Section
from sarekc.backends.printer.tables import table_name
from sarekc.backends.printer.types import Structs
from sarekc.backends.storage import Packing
from sarekc.backends.target import unsigned_of
from sarekc.diagnostics.limits import MAX_ARRAY_BYTES
from sarekc.diagnostics.span import Span
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of
from sarekc.ir.operators import BinaryOp, Space
from sarekc.ir.target import FloatMode, Modes
from sarekc.ir.types import Opaque, Record, Scalar, Tile, Type, Variant

FunctionNames = Callable[[ir.Function], str]
_CHEAP_NODES = 5
_MOST_ZERO_BYTES_IN_LINE = 256


def is_cheap(expr: ir.Expr) -> bool:
    """Whether it may be printed twice, even with a store in between."""
    for count, part in enumerate(walk.subexpressions(expr)):
        if count == _CHEAP_NODES or not isinstance(part, (ir.Read, ir.Const, ir.Position, ir.Binary)):
            return False
    return True


def _zero_function(type_: Record | Variant, span: Span) -> ir.Function:
    """A large zero is written out once, and not at every guarded load."""
    body = (ir.Return(build.spelt_out_zero(type_, span), span),)
    return ir.Function(f"zero_{type_.name}", (), type_, body, Modes(), span)


class Expressions:
    def __init__(self, structs: Structs, frame: Frame, function_name: FunctionNames) -> None:
        self.structs = structs
        self.scalars = structs.scalars
        self.unit = structs.unit
        self.dialect = structs.dialect
        self.frame = frame
        self.operators = Operators(self.scalars, frame.mode, self.code)
        self._function_name = function_name
        self._aliases: dict[ir.Var, Code] = {}
        self._positions = Positions(self.scalars, frame) if isinstance(frame, KernelFrame) else None

    @property
    def kernel(self) -> KernelFrame:
        assert isinstance(self.frame, KernelFrame), "a function is pure"
        return self.frame

    @property
    def positions(self) -> Positions:
        assert self._positions, "a function reads no position"
        return self._positions

    def code(self, expr: ir.Expr) -> Code:
        match expr:
            case ir.Read():
                if alias := self._aliases.get(expr.var):
                    return alias
                name = Code(self.frame.names[expr.var])
                return self._loaded(name, expr.type) if expr.var in self.frame.stored else name
            case ir.Const():
                return self.scalars.literal(expr.value, expr.type)
            case ir.Binary():
                return self.operators.binary(expr)
            case ir.Load():
                return self._loaded(self._load(expr.memory, expr.index), expr.type)
            case ir.Unary():
                return self.operators.unary(expr)
            case ir.Position():
                return self.positions.read(expr.place, expr.axis)
            case ir.Length():
                return Code(self.kernel.lengths[expr.memory])
            case ir.Select():
                return self._select(expr)
            case ir.Convert():
                return self._convert(expr)
            case ir.Bitcast():
                return self.scalars.bitcast(self.code(expr.operand), build.scalar_type(expr.operand), expr.type)
            case ir.MakeRecord():
                return self._aggregate(expr.type, [self.stored(value) for value in expr.members])
            case ir.Field():
                return self._loaded(self.member(self.code(expr.record), expr.record.type, expr.index), expr.type)
            case ir.MakeVariant():
                payload = () if expr.payload is None else (self.code(expr.payload),)
                return call(self._constructor(expr.type, expr.tag), *payload)
            case ir.HasTag():
                assert isinstance(expr.variant.type, Variant)
                tag = self.structs.struct(expr.variant.type).tags[expr.tag]
                return infix(member(self.code(expr.variant), "tag"), "==", Code(tag))
            case ir.Payload():
                return self._payload(expr)
            case ir.Zero():
                return self._zero(expr)
            case ir.Call():
                return call(self._function_name(expr.function), *map(self.code, expr.arguments))
            case ir.Intrinsic():
                self.structs.name(expr.type)
                return spell(self.spelling(expr.primitive), [self.code(argument) for argument in expr.arguments])
            case ir.Assume():
                return self.code(expr.operand)
            case _:
                assert_never(expr)

    def spelling(self, primitive: ir.Primitive) -> str:
        fast = primitive.fast_spellings.get(self.dialect.target) if self.frame.mode is FloatMode.FAST else None
        return without_marks(fast or primitive.spellings[self.dialect.target])

    def stored(self, expr: ir.Expr) -> Code:
        """The value as a member or an element holds it."""
        if expr.type is not Scalar.BOOL:
            return self.code(expr)
        if isinstance(expr, ir.Const):
            return Code(str(int(expr.value)))
        return self.code(expr) if self.dialect.has_pointers else self.scalars.cast(self.code(expr), Scalar.INT32)

    def alias(self, code: Code, type_: Type) -> ir.Expr:
        """An expression that prints as this code, so that more IR can be built round it."""
        var = ir.Var("alias", type_, self.unit.origin)
        self._aliases[var] = code
        return build.read(var, var.span)

    def member(self, whole: Code, type_: Type, index: int) -> Code:
        assert isinstance(type_, (Record, Variant))
        return member(whole, self.structs.struct(type_).members[index])

    def memory(self, memory: ir.Memory) -> Code:
        return Code(table_name(self.structs, memory) if memory.space is Space.TABLE else self.frame.names[memory])

    def packing(self, memory: ir.Memory) -> Packing | None:
        return self.kernel.storage.packings.get(memory) if memory.space is Space.SHARED else None

    def index(self, memory: ir.Memory, index: ir.Expr) -> Code:
        if isinstance(index, ir.Const):
            # Out of range is a fault if it is reached, but GLSL would refuse it even where it is not.
            is_in_range = 0 <= index.value < (memory.length or Scalar.INT32.highest)
            return Code(str(index.value if is_in_range else 0))
        is_unsigned = memory.space is Space.VECTOR and self._is_wrapping_counter(index)
        code = self.operators.unsigned(index) if is_unsigned else self.code(index)
        may_need_copy = self.dialect.copies_private_indices and memory.space is Space.PRIVATE
        if may_need_copy and self.frame.private_indices.needs_own_register(index):
            number = code if index.type is Scalar.INT32 else self.scalars.cast(code, Scalar.INT32)
            return call(self.scalars.support("memory", "own_index", "own_index", bound=MAX_ARRAY_BYTES), number)
        if self.frame.strides and self.frame.strides.may_wrap(index):
            stem, type_ = ("index64", Scalar.INT64) if build.scalar_type(index).bits == 64 else ("index", Scalar.INT32)
            return call(self.scalars.support("numbers", "wrapped_index", stem, type=type_), code)
        if isinstance(index, ir.Position):
            return code.uncast or code
        if not self.dialect.has_pointers and build.scalar_type(index).bits == 64:
            return self.scalars.cast(code, Scalar.INT32)
        return code

    def _is_wrapping_counter(self, expr: ir.Expr) -> bool:
        return self.frame.counters is not None and self.frame.counters.may_wrap(expr)

    def cell(self, memory: ir.Memory, index: ir.Expr) -> Code:
        """The place of an element. In a packed array that is the lane which holds it, and `index` must be cheap."""
        array, at = self.memory(memory), self.index(memory, index)
        if (packing := self.packing(memory)) is None:
            return subscript(array, at)
        assert isinstance(memory.element, Scalar)
        word = _quotient(at, packing.lane.bits // memory.element.bits)
        if packing.lanes == 1:
            return subscript(array, word)
        item = subscript(array, _quotient(at, packing.size * 8 // memory.element.bits))
        mask = packing.lanes - 1
        return subscript(
            item, Code(str(int(word.text) & mask)) if word.text.isdigit() else infix(word, "&", Code(str(mask)))
        )

    def packed_access(self, template: str, memory: ir.Memory) -> str:
        """The support function that loads or stores one element of a packed array."""
        array, packing = self.memory(memory).text, self.packing(memory)
        assert packing
        assert isinstance(memory.element, Scalar)
        cell = self.cell(memory, self.alias(Code("index"), Scalar.INT32)).text
        stem = f"{template}_{array}_{memory.element}"
        return self.scalars.support("memory", template, stem, cell=cell, type=memory.element, lane=packing.lane)

    def _load(self, memory: ir.Memory, index: ir.Expr) -> Code:
        if (packing := self.packing(memory)) is None:
            return self.cell(memory, index)
        assert isinstance(memory.element, Scalar)
        if is_cheap(index) and not memory.element.is_storage:
            return self.scalars.bitcast(self.cell(memory, index), packing.lane, memory.element)
        return call(self.packed_access("load", memory), self.code(build.convert(index, Scalar.INT32, index.span)))

    def _select(self, select: ir.Select) -> Code:
        is_plain = isinstance(select.type, Scalar) or _is_result(select)
        sides = (self.code(side) if is_plain else self._chosen_struct(side) for side in (select.then, select.otherwise))
        return choice(self.code(select.condition), *sides)

    def _chosen_struct(self, side: ir.Expr) -> Code:
        """One side of a `?:`, copied where its place would give it another type than the other side's."""
        code, whole = self.code(side), _whole_of(side)
        space = whole.memory.space if isinstance(whole, ir.Load) else Space.PRIVATE
        is_parameter = isinstance(whole, ir.Read) and whole.var in self.frame.stored
        if self.dialect.separates_address_spaces and (is_parameter or space is not Space.PRIVATE or _is_result(whole)):
            return self._aggregate(side.type, [code])
        if not self.dialect.has_pointers and (is_parameter or space in (Space.VECTOR, Space.TABLE)):
            name = self.structs.name(side.type)
            return call(self.scalars.support("memory", "copy", f"copy_{identifier(name)}", type=name), code)
        return code

    def _loaded(self, place: Code, type_: Type) -> Code:
        return infix(place, "!=", Code("0")) if type_ is Scalar.BOOL else place

    def _convert(self, expr: ir.Convert) -> Code:
        source = build.scalar_type(expr.operand)
        if source.is_signed and not source.is_storage and expr.type is unsigned_of(source):
            return self.operators.unsigned(expr.operand)
        if expr.type.is_integer and expr.type.bits == 64 and self._is_wrapping_counter(expr.operand):
            wide = call(self.scalars.support("numbers", "sign_extend", "sign_extend"), self.code(expr.operand))
            return self.scalars.convert(wide, Scalar.INT64, expr.type)
        return self.scalars.convert(self.code(expr.operand), source, expr.type)

    def _aggregate(self, type_: Type, items: list[Code]) -> Code:
        form = self.dialect.vector_form if self.structs.is_vector(type_) else self.dialect.record_form
        text = form.format(type=self.structs.name(type_), items=listed(items))
        return Code(text, Level.PREFIX if text.startswith("(") else Level.POSTFIX)

    def _zero(self, expr: ir.Zero) -> Code:
        type_, span = expr.type, expr.span
        match type_:
            case Scalar():
                return self.code(build.zero(type_, span))
            case Record() | Variant() if layout_of(type_).size > _MOST_ZERO_BYTES_IN_LINE:
                function = self.unit.once((type_, "zero"), lambda: _zero_function(type_, span))
                return self.code(ir.Call(function, (), type_, span))
            case Record() | Variant():
                return self.code(build.spelt_out_zero(type_, span))
            case Opaque() | Tile():
                name = self.structs.name(type_)
                topic = "tiles" if isinstance(type_, Tile) else "numbers"
                return call(self.scalars.support(topic, "zero", f"zero_{identifier(name)}", type=name))
            case _:
                assert_never(type_)

    def _payload(self, expr: ir.Payload) -> Code:
        variant = expr.variant.type
        assert isinstance(variant, Variant)
        if self.dialect.has_pointers:
            name = self.structs.struct(variant).payloads[expr.tag]
            return self._loaded(member(member(self.code(expr.variant), "payload"), name), expr.type)
        reader = self.unit.once(
            (variant, expr.tag, "reader"), lambda: self._define_reader(variant, expr.tag, expr.type)
        )
        return call(reader, self.code(expr.variant))

    def _define_reader(self, variant: Variant, tag: int, payload: Type) -> str:
        self._require_words(payload)
        struct, word = self.structs.struct(variant), words.word_type(variant)
        held = [self.alias(member(Code("value"), name), word) for name in struct.members[1:]]
        value = self.code(words.unpack(payload, 0, held, self.unit.origin)).text
        name = self.unit.namer.fresh(f"as_{variant.cases[tag].name}")
        type_ = self.structs.name(payload)
        text = self.unit.render("definitions", "reader", name=name, variant=struct.name, type=type_, value=value)
        self.unit.define(Section.SUPPORT, text)
        return name

    def _constructor(self, variant: Variant, tag: int) -> str:
        return self.unit.once((variant, tag, "constructor"), lambda: self._define_constructor(variant, tag))

    def _define_constructor(self, variant: Variant, tag: int) -> str:
        struct, case = self.structs.struct(variant), variant.cases[tag]
        held: list[str] = []
        if not self.dialect.has_pointers:
            values = [] if case.payload is None else [self.alias(Code("payload"), self._require_words(case.payload))]
            packed = words.pack(values, words.word_type(variant), len(struct.members) - 1, self.unit.origin)
            held = [self.code(word).text for word in packed]
        name = self.unit.namer.fresh(f"make_{case.name}")
        text = self.unit.render(
            "definitions",
            "constructor",
            static=self.dialect.function_prefix,
            name=name,
            variant=struct.name,
            tag=struct.tags[tag],
            type=case.payload and self.structs.name(case.payload),
            member=struct.payloads[tag],
            has_union=len(struct.members) > 1,
            words=held,
        )
        self.unit.define(Section.SUPPORT, text)
        return name

    def _require_words(self, payload: Type) -> Type:
        if words.holds(payload, Opaque):
            raise self.unit.refusal(
                f"{self.dialect.title} has no unions, so a constructor cannot hold a [@@sarek.device] type",
                "keep the value in a record beside the variant",
            )
        return payload


def _whole_of(expr: ir.Expr) -> ir.Expr:
    while isinstance(expr, (ir.Field, ir.Payload, ir.Assume)):
        (expr,) = walk.operands(expr)
    return expr


def _is_result(expr: ir.Expr) -> bool:
    """Whether a struct is printed as a function's result, which is in no address space."""
    whole = _whole_of(expr)
    if isinstance(whole, ir.Select):
        return _is_result(whole.then) and _is_result(whole.otherwise)
    if isinstance(whole, ir.Zero):
        return not isinstance(whole.type, Record)
    return isinstance(whole, (ir.Call, ir.Intrinsic, ir.MakeVariant))


def _quotient(index: Code, divisor: int) -> Code:
    """By a power of two."""
    if index.text.isdigit():
        return Code(str(int(index.text) // divisor))
    return index if divisor == 1 else infix(index, ">>", Code(str(divisor.bit_length() - 1)))


def shifted_down(index: ir.Expr, divisor: int) -> ir.Expr:
    """An int32 that is not negative, over a power of two."""
    count = build.int32(divisor.bit_length() - 1, index.span)
    return build.binary(BinaryOp.SHIFT_RIGHT_ARITHMETIC, index, count, index.span, plain=True)
