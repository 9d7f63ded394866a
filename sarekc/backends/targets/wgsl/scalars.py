"""Prints WGSL's scalars. A narrow integer is held extended to a word, and a 16-bit float as its bits."""

from sarekc.backends.printer.precedence import Code, call, infix, member
from sarekc.backends.printer.scalars import Scalars
from sarekc.backends.printer.source_file import Section
from sarekc.ir import arithmetic
from sarekc.ir import nodes as ir
from sarekc.ir.types import Number, Scalar
from sarekc.passes.legalise.word_memory import has_literal
from sarekc.passes.specialise import missing_scalar

_I32, _U32, _F32 = Scalar.INT32, Scalar.UINT32, Scalar.FLOAT32
_GREATEST_FLOAT = arithmetic.from_bits(0x7F7FFFFF, _F32)


def is_pair(type_: object) -> bool:
    return type_ is Scalar.INT64 or type_ is Scalar.UINT64


def _word_of(type_: Scalar) -> Scalar:
    return _I32 if type_.is_signed else _U32


class WgslScalars(Scalars):
    def name(self, type_: Scalar) -> str:
        """A type that WGSL lacks has its Sarek name, as an alias. None needs a feature."""
        if type_ not in self.target.scalars:
            raise missing_scalar(type_, self.target, self.file.origin)
        if type_.bits != 32:
            file = self.file
            file.once(type_, lambda: file.define(Section.TYPES, file.render("definitions", "alias", type=type_)))
        return self.target.scalars[type_]

    def literal(self, value: Number, type_: Scalar, hexadecimal: bool = False) -> Code:
        if is_pair(type_):
            halves = reversed(divmod(arithmetic.to_bits(value, type_), 1 << 32))
            return call(self.name(type_), *(self.literal(half, _U32, hexadecimal) for half in halves))
        if type_.is_storage:
            held = arithmetic.to_bits(value, type_) if type_.is_float else value
            return self.literal(held, _word_of(type_), hexadecimal or type_.is_float)
        if type_ is _F32 and not has_literal(ir.Const(value, type_, self.file.origin)):
            bits = self.literal(arithmetic.to_bits(value, type_), _U32, hexadecimal=True)
            return call(self.support("numbers", "float_of_bits", "float_of_bits"), bits)
        # The shortest digits of the greatest float are a little greater, which is an error.
        code = super().literal(value, type_, hexadecimal)
        is_greatest = type_ is _F32 and abs(value) == _GREATEST_FLOAT
        return code._replace(text=f"{'-' * (value < 0)}0x1.fffffep127") if is_greatest else code

    def cast(self, operand: Code, type_: Scalar) -> Code:
        """Only between the 32-bit types, and to the word of a narrow type that the value fits."""
        return operand if is_pair(type_) else call(self.name(_word_of(type_) if type_.is_storage else type_), operand)

    def recast(self, operand: Code, type_: Scalar) -> Code:
        return self.cast(operand, type_)

    def is_nan(self, name: Code, type_: Scalar) -> str:
        return f"({self.bitcast(name, type_, _U32)} & 0x7FFFFFFFu) > 0x7F800000u"

    def bitcast(self, operand: Code, source: Scalar, result: Scalar) -> Code:
        self.name(source)
        self.name(result)
        if not source.is_storage:
            return super().bitcast(operand, source, result)
        return self.convert(operand, *(type_.unsigned if type_.is_float else type_ for type_ in (source, result)))

    def convert(self, operand: Code, source: Scalar, result: Scalar) -> Code:
        self.name(source)
        self.name(result)
        if source.is_integer and result.is_integer:
            return self._integer_of(operand, source, result)
        if source.is_integer and result is Scalar.FLOAT16:
            return self.convert(self.convert(operand, source, _F32), _F32, result)
        if source is _U32 and result is _F32:
            return call(self.support("numbers", "float_of_unsigned", "float32_of_uint32"), operand)
        if is_pair(source) and result is _F32:
            return call(self.support("pairs", "to_float", f"float32_of_{source}", type=source), operand)
        if source.is_integer and not source.is_storage and result is Scalar.BFLOAT16:
            pair = Scalar.INT64 if source.is_signed else Scalar.UINT64
            odd = self.support("pairs", "to_float", f"odd_of_{pair}", type=pair, to_odd=True)
            return self.convert(call(odd, self.convert(operand, source, pair)), _F32, result)
        if source is _F32 and is_pair(result):
            return call(self.support("pairs", "of_float", f"{result}_of_float32", type=result), operand)
        return super().convert(operand, source, result)

    def _integer_of(self, operand: Code, source: Scalar, result: Scalar) -> Code:
        if is_pair(source):
            return operand if is_pair(result) else self._integer_of(member(operand, "x"), _U32, result)
        if is_pair(result) and source.is_signed:
            return call(self.support("pairs", "sign_extend", "sign_extend"), operand)
        if is_pair(result):
            return call(self.name(result), operand, Code("0u"))
        word = operand if source.is_signed == result.is_signed else self.cast(operand, result)
        if not result.is_storage or result.lowest <= source.lowest <= source.highest <= result.highest:
            return word
        if result.is_signed:
            return call("extractBits", word, Code("0"), Code(str(result.bits)))
        return infix(word, "&", self.literal(result.highest, _U32, hexadecimal=True))
