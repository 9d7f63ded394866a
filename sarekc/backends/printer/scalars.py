"""Prints scalar types, literals, casts and conversions."""

import math

from sarekc.backends.output import Feature
from sarekc.backends.printer.precedence import Code, Level, call, fill, prefix
from sarekc.backends.printer.source_file import SourceFile, Support
from sarekc.ir import arithmetic
from sarekc.ir.types import Number, Scalar
from sarekc.passes.specialise import missing_scalar

_FEATURES = {
    Scalar.FLOAT64: Feature.FLOAT64,
    Scalar.INT64: Feature.INT64,
    Scalar.UINT64: Feature.INT64,
    Scalar.INT8: Feature.STORAGE_8BIT,
    Scalar.UINT8: Feature.STORAGE_8BIT,
    **{scalar: Feature.STORAGE_16BIT for scalar in Scalar if scalar.bits == 16},
}
_LARGEST_DECIMAL_UNSIGNED = 1 << 24


class Scalars:
    """Prints the scalars of one file, for the C family."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.target = file.target

    def name(self, type_: Scalar) -> str:
        """Every use of a type passes here, so this is where its feature is noted or it is refused."""
        if type_ not in self.target.scalars:
            raise missing_scalar(type_, self.target, self.file.origin)
        if feature := _FEATURES.get(type_):
            self.file.features.add(feature)
            self.file.needs.add(type_.value)
        return self.target.scalars[type_]

    def support(self, topic: str, template: str, stem: str, /, **values: object) -> str:
        return self.file.support(topic, template, stem, c=TemplateContext(self), **values)

    def literal(self, value: Number, type_: Scalar, hexadecimal: bool = False) -> Code:
        self.name(type_)
        if type_ is Scalar.BOOL:
            return Code("true" if value else "false")
        if type_.is_integer:
            return self._integer(int(value), type_, hexadecimal)
        if not type_.is_storage and math.isfinite(value):
            digits = shortest_decimal(abs(float(value)), type_) + self.target.literal_suffixes.get(type_, "")
            return _number(digits, math.copysign(1.0, value) < 0)
        if type_ is Scalar.FLOAT32 and math.isinf(value):
            self.file.needs.add("infinity")
            return _number("INFINITY", value < 0)
        bits = type_.unsigned
        return self.bitcast(self._integer(arithmetic.to_bits(value, type_), bits, hexadecimal=True), bits, type_)

    def constant(self, value: Number, type_: Scalar) -> str:
        """A literal that is legal in the initialiser of a table, where no function may be called."""
        name = self.name(type_)
        if type_ is Scalar.BOOL:
            return str(int(value))
        if type_.is_float and type_.is_storage:
            if not self.target.constant_half or self._is_held_as_bits(type_):
                return self.literal(value, type_).text
            bits = f"0x{arithmetic.to_bits(value, type_):04X}"
            return self.target.constant_half.format(type=name, bits=bits, value=self.constant(value, Scalar.FLOAT32))
        if math.isfinite(value):
            return self.literal(value, type_).text
        return f"({0.0 if math.isnan(value) else math.copysign(1.0, value)}f / 0.0f)"

    def _integer(self, value: int, type_: Scalar, hexadecimal: bool) -> Code:
        if type_.is_storage:
            return self.cast(self._integer(value, Scalar.INT32, hexadecimal), type_)
        suffix = self.target.literal_suffixes.get(type_, "")
        if value == type_.lowest and type_.is_signed:
            return Code(f"({value + 1}{suffix} - 1)")
        if value > 9 and (hexadecimal or (not type_.is_signed and value > _LARGEST_DECIMAL_UNSIGNED)):
            return Code(f"0x{value:X}{suffix}")
        return _number(f"{abs(value)}{suffix}", value < 0)

    def cast(self, operand: Code, type_: Scalar) -> Code:
        """The target's own conversion, whatever that does."""
        return Code(f"({self.name(type_)}){operand.within(Level.PREFIX)}", Level.PREFIX)

    def recast(self, operand: Code, type_: Scalar) -> Code:
        """Changes an integer's signedness. An assignment in C needs no cast for that."""
        if type_.is_storage:
            return self.cast(operand, type_)
        operand = operand.uncast or operand
        return self.cast(operand, type_)._replace(uncast=operand)

    def is_nan(self, name: Code, type_: Scalar) -> str:
        return f"{name} != {name}"

    def bitcast(self, operand: Code, source: Scalar, result: Scalar) -> Code:
        if self.name(source) == self.name(result):
            return operand
        if function := self.target.bitcasts.get((source, result)):
            return fill(function, [operand])
        for between in (source.unsigned, source.signed):
            if (source, between) in self.target.bitcasts or (between, result) in self.target.bitcasts:
                return self.bitcast(self.bitcast(operand, source, between), between, result)
        return self.recast(operand, result)

    def convert(self, operand: Code, source: Scalar, result: Scalar) -> Code:
        """With the language's rounding and saturation."""
        self.name(source)
        self.name(result)
        single = Scalar.FLOAT32
        if source is result:
            return operand
        if isinstance(own := self.target.conversions.get((source, result)), Support):
            return call(self.support(*own, f"{result}_of_{source}", result=result), operand)
        if own is not None:
            self.file.needs.add(f"{result}_of_{source}")
            return fill(own, [operand])
        if source.is_float and source.is_storage:
            if result is not single:
                return self.convert(self.convert(operand, source, single), single, result)
            return call(self.support("numbers", f"widen_{source}", f"widen_{source}"), operand)
        if result.is_float and result.is_storage:
            if source is not single:
                return self.convert(self._round_to_odd(operand, source, result), single, result)
            return call(self.support("numbers", f"narrow_{result}", f"narrow_{result}"), operand)
        if source.is_float and result.is_integer:
            stem = f"{result}_of_{source}"
            return call(self.support("numbers", "saturate", stem, source=source, result=result), operand)
        if source.is_integer and result.is_integer and source.bits == result.bits:
            return self.recast(operand, result)
        return self.cast(operand, result)

    def _round_to_odd(self, operand: Code, source: Scalar, result: Scalar) -> Code:
        """A float32 that rounds to `result` as the operand would. The nearest one could land on a false tie."""
        # An integer that float32 cannot hold is far past the greatest float16.
        if source.is_integer and (source.is_storage or result is Scalar.FLOAT16):
            return self.cast(operand, Scalar.FLOAT32)
        template = "odd_of_float64" if source.is_float else "odd_of_integer"
        return call(self.support("numbers", template, f"odd_of_{source}", source=source), operand)

    def _is_held_as_bits(self, type_: Scalar) -> bool:
        return self.target.scalars[type_] == self.target.scalars[Scalar.UINT16]


class TemplateContext:
    """What the macro of a support function may ask for, as `c`. A type is a `Scalar` or its Sarek name.

    An operand is the result of another of these methods, or the macro's own text.
    """

    def __init__(self, scalars: Scalars) -> None:
        self._scalars = scalars
        self.static = scalars.target.function_prefix

    def type(self, type_: Scalar | str) -> str:
        return self._scalars.name(_scalar(type_))

    def number(self, value: Number, type_: Scalar | str) -> Code:
        return self._scalars.literal(arithmetic.convert(value, _scalar(type_)), _scalar(type_))

    def cast(self, operand: Code | str, type_: Scalar | str) -> Code:
        return self._scalars.cast(_operand(operand), _scalar(type_))

    def convert(self, operand: Code | str, source: Scalar | str, result: Scalar | str) -> Code:
        return self._scalars.convert(_operand(operand), _scalar(source), _scalar(result))

    def bitcast(self, operand: Code | str, source: Scalar | str, result: Scalar | str) -> Code:
        code = self._scalars.bitcast(_operand(operand), _scalar(source), _scalar(result))
        return code if code.level <= Level.PREFIX else Code(f"({code})")

    def support(self, topic: str, template: str, stem: str, /, **values: object) -> str:
        """The name of another support function."""
        return self._scalars.support(topic, template, stem, **values)

    def call(self, function: str, *arguments: Code | str) -> Code:
        return fill(function, [_operand(argument) for argument in arguments])

    def magnitude(self, name: str, type_: Scalar) -> str:
        """The absolute value of a signed variable, as an unsigned."""
        bits = self._scalars.cast(Code(name), type_.unsigned)
        return f"{name} < 0 ? {prefix('-', bits)} : {bits}"

    def is_nan(self, name: str, type_: Scalar | str) -> str:
        return self._scalars.is_nan(Code(name), _scalar(type_))


def _scalar(type_: Scalar | str) -> Scalar:
    return Scalar(type_) if isinstance(type_, str) else type_


def _operand(given: Code | str) -> Code:
    return given if isinstance(given, Code) else Code(given, Level.POSTFIX if given.isidentifier() else Level.LOOSEST)


def _number(magnitude: str, is_negative: bool) -> Code:
    return prefix("-", Code(magnitude)) if is_negative else Code(magnitude)


def shortest_decimal(value: float, type_: Scalar) -> str:
    """Digits that give the value back whether a compiler rounds them once, or to a double first as glslang does."""
    if type_ is Scalar.FLOAT64 or (value.is_integer() and abs(value) <= 1 << 32):
        return repr(value)
    for places in range(8):
        text = f"{value:.{places}e}"
        digits, _, exponent = text.replace(".", "").partition("e")
        power = int(exponent) - places
        direct = arithmetic.round_ratio(int(digits) * 10 ** max(power, 0), 10 ** max(-power, 0), type_)
        if direct == value == arithmetic.round_float(float(text), type_):
            return repr(float(text))
    return repr(float(f"{value:.8e}"))
