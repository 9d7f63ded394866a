"""Prints a host's formulas as C that computes what the interpreter would."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import assert_never

from sarekc.host.abi import Size
from sarekc.host.formulas import Formula, formula_of
from sarekc.host.header.types import Types
from sarekc.ir import arithmetic, build
from sarekc.ir import nodes as ir
from sarekc.ir.host_language import C_LIBRARY_CALLS
from sarekc.ir.operators import COMPARISONS, DIVISIONS, SHIFTS, BinaryOp, Place
from sarekc.ir.types import Scalar

_OPERATORS = {"=": "==", "<>": "!=", "land": "&", "lor": "|", "lxor": "^"}
_HELPERS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "mod": "mod", "lsl": "lsl", "lsr": "lsr", "asr": "asr"}
_USING_MATHS = frozenset({"abs", "rsqrt", "fma", "widen", "narrow", *C_LIBRARY_CALLS})
_PLACES = {
    Place.BLOCK_DIM: "block.{}",
    Place.GRID_DIM: "grid.{}",
    Place.WARP_SIZE: "warp_size",
    Place.MULTIPROCESSORS: "device->multiprocessors",
}
_SUFFIXES = {Scalar.UINT32: "u", Scalar.INT64: "ll", Scalar.UINT64: "ull", Scalar.FLOAT32: "f"}

Symbols = dict[ir.Parameter | Size, str]
"""The C text of each value parameter, and of each `Length` and `Measure`."""
_DataExpr = ir.MakeRecord | ir.MakeVariant | ir.Field | ir.HasTag | ir.Payload


class Expressions:
    """Prints the formulas of one header as C expressions.

    The text may read the locals `grid`, `block`, `warp_size` and `device`, and clears the local `ok` if the formula has
    no value. `helpers` collects the operation and the type of each support function that the text calls. `uses_maths`
    says whether the header must include `math.h`.
    """

    def __init__(self, types: Types) -> None:
        self.helpers: dict[tuple[str, Scalar], None] = {}
        self.uses_maths = False
        self._types = types
        self._symbols: Symbols = {}

    def text(self, expr: ir.Expr, symbols: Symbols) -> str:
        self._symbols = symbols
        return self._print(formula_of(expr))

    def shape(self, sides: Sequence[ir.Expr], symbols: Symbols) -> tuple[str, ...]:
        """The three sides of a grid, of which those that are left out are 1."""
        return (*(self.text(side, symbols) for side in sides), "1", "1")[:3]

    def _print(self, formula: Formula) -> str:
        """The result is bracketed where needed, so that it can be an operand of any operator."""
        source, arguments = formula.source, [self._print(argument) for argument in formula.arguments]
        match source:
            case ir.Const():
                return self._constant(source)
            case ir.Read():
                return self._stored(self._symbols[source.var], source)
            case ir.Length() | ir.Measure():
                return self._symbols[source]
            case ir.Position():
                return _PLACES[source.place].format("xyz"[source.axis])
            case ir.Unary():
                if formula.op == "neg" and source.type.is_integer:
                    return self._helper("sub", source.type, "0", *arguments)
                sign = {"neg": "-", "not": "!", "lnot": "~"}[formula.op]
                return f"({sign}{arguments[0]})"
            case ir.Binary():
                return self._binary(source, *arguments)
            case ir.Select() if formula.op == "cover":
                width, longest, *others = arguments
                for other in others:
                    longest = self._helper("max", Scalar.INT32, longest, other)
                return f"sarek_cover({longest}, {width}, &ok)"
            case ir.Select():
                return "({} ? {} : {})".format(*arguments)
            case ir.Convert():
                return self._convert(source, *arguments)
            case ir.Bitcast() if source.type.is_storage:
                return f"(({self._types.name(source.type)}){arguments[0]})"
            case ir.Bitcast():
                return self._bitcast(source, *arguments)
            case ir.Intrinsic():
                return self._call(source, arguments)
            case _:
                return self._data(source, arguments)

    def _data(self, source: _DataExpr, arguments: list[str]) -> str:
        declarations = self._types.declarations
        match source:
            case ir.MakeRecord():
                return f"{declarations[source.type].maker}({', '.join(arguments)})"
            case ir.MakeVariant():
                return f"{declarations[source.type].members[source.tag].maker}({', '.join(arguments)})"
            case ir.Field():
                member = declarations[source.record.type].members[source.index]
                return self._stored(f"{arguments[0]}.{member.name}", source)
            case ir.HasTag():
                return f"({arguments[0]}.tag == {declarations[source.variant.type].members[source.tag].tag})"
            case ir.Payload():
                case = declarations[source.variant.type].members[source.tag]
                return self._stored(f"{arguments[0]}.as.{case.name}", source)
            case _:
                assert_never(source)

    @staticmethod
    def _stored(text: str, source: ir.Expr) -> str:
        """A stored bool is an int32, and any value but 0 is true."""
        return f"({text} != 0)" if source.type is Scalar.BOOL else text

    def _helper(self, operation: str, type_: Scalar, *arguments: str) -> str:
        self.helpers[operation, type_] = None
        self.uses_maths |= type_.is_float and operation in _USING_MATHS
        return f"sarek_{operation}_{type_}({', '.join(arguments)})"

    def _constant(self, constant: ir.Const) -> str:
        value, type_ = constant.value, constant.type
        suffix = _SUFFIXES.get(type_, "")
        if type_.is_float and type_.is_storage:
            return hex(arithmetic.to_bits(value, type_))
        if not math.isfinite(value):
            self.uses_maths = True
            return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "(-INFINITY)"
        if type_.is_signed and value == type_.lowest:
            return f"({value + 1}{suffix} - 1)"
        text = (repr(float(value)) if type_.is_float else str(int(value))) + suffix
        return f"({text})" if text.startswith("-") else text

    def _binary(self, source: ir.Binary, left: str, right: str) -> str:
        symbol, type_ = source.op.value, build.scalar_type(source.left)
        if source.op in COMPARISONS and left == right and not type_.is_float and not may_fail(left):
            # Compilers warn of a comparison of a value with itself, which a pipeline's arguments can bring about.
            return str(int(symbol in ("=", "<=", ">=")))
        if source.op in COMPARISONS and (outcome := _decided_by_types(source)) is not None:
            # They also warn of one such as `n >= 0u`. Its operand is still evaluated, since it may divide by zero.
            return f"((void){right if isinstance(source.left, ir.Const) else left}, {int(outcome)})"
        if source.op in COMPARISONS or symbol not in _HELPERS:
            return f"({left} {_OPERATORS.get(symbol, symbol)} {right})"
        if source.op in SHIFTS:
            right = f"(uint32_t){right}"
        divides = type_.is_integer and source.op in DIVISIONS
        return self._helper(_HELPERS[symbol], type_, left, right, *["&ok"] * divides)

    def _convert(self, source: ir.Convert, operand: str) -> str:
        before, after = build.scalar_type(source.operand), source.type
        if before.is_float and before.is_storage:
            operand = self._helper("widen", before, operand)
        if after.is_float and after.is_storage:
            return self._helper("narrow", after, f"(double){operand}")
        if before.is_float and after.is_integer:
            return self._helper("truncate", after, operand)
        return f"(({self._types.name(after)}){operand})"

    def _bitcast(self, source: ir.Bitcast, operand: str) -> str:
        if source.type.is_float:
            return self._helper("of_bits", source.type, f"(uint{source.type.bits}_t){operand}")
        return f"(({self._types.name(source.type)}){self._helper('bits', build.scalar_type(source.operand), operand)})"

    def _call(self, source: ir.Intrinsic, arguments: list[str]) -> str:
        name, type_ = source.primitive.name, build.scalar_type(source.arguments[0])
        if name == "clamp":
            return self._helper("min", type_, self._helper("max", type_, *arguments[:2]), arguments[2])
        return self._helper(name, type_, *arguments)


def may_fail(*texts: str) -> bool:
    """Whether any of these printed formulas can clear `ok`."""
    return any("&ok" in text for text in texts)


def unbracketed(text: str) -> str:
    """A printed formula without the brackets around it, of which clang warns in a condition."""
    depths = accumulate((character == "(") - (character == ")") for character in text[:-1])
    return text[1:-1] if text.startswith("(") and all(depths) else text


def _decided_by_types(comparison: ir.Binary) -> bool | None:
    """The outcome of comparing an integer with a constant, if it is the same for every value of the integer's type."""
    type_ = build.scalar_type(comparison.left)
    if not type_.is_integer:
        return None
    lefts, rights = _extremes(comparison.left), _extremes(comparison.right)
    may_be_equal = lefts[0] <= rights[1] and rights[0] <= lefts[1]
    if may_be_equal and comparison.op in (BinaryOp.EQUAL, BinaryOp.NOT_EQUAL):
        return None
    outcomes = {bool(arithmetic.binary(comparison.op, left, right, type_)) for left in lefts for right in rights}
    return outcomes.pop() if len(outcomes) == 1 else None


def _extremes(integer: ir.Expr) -> tuple[int, int]:
    """The least and the greatest value. Like a C compiler, this sees through a conversion that changes no value."""
    type_ = build.scalar_type(integer)
    if isinstance(integer, ir.Const):
        return int(integer.value), int(integer.value)
    if isinstance(integer, ir.Convert) and build.scalar_type(integer.operand).is_integer:
        least, greatest = _extremes(integer.operand)
        if type_.lowest <= least and greatest <= type_.highest:
            return least, greatest
    return type_.lowest, type_.highest
