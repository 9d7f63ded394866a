"""The affine analysis: each integer expression of a kernel as a polynomial, with its strides and its divisor.

The terms of the polynomial are thread positions, parameters, sizes of vectors and tensors, and loop counters. Any other
value that cannot change is an opaque term. The analysis looks through immutable variables, fields and small functions.

    let row = n / 4 in                       row is an opaque term
    for k = 0 to 7 do
      v.(2 * (row * k + global_idx_x))       2*row*k + 2*block_dim_x*block_idx_x + 2*thread_idx_x
    done                                     stride 2 along the global id, stride 2*row along k, divisor 2

Integer arithmetic wraps, so a polynomial gives the value modulo 2^32 or 2^64, and so does a stride. A conversion to a
type that is no wider keeps that congruence. One to a wider type keeps it only if the value is known not to have
wrapped; otherwise the converted value is a new opaque term.
"""

from math import gcd
from typing import NamedTuple

from sarekc.analysis.definitions import Definitions
from sarekc.analysis.polynomial import Polynomial, Term
from sarekc.analysis.variation import Variation, coordinates_of
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.ir.operators import RING, BinaryOp, Place, UnaryOp
from sarekc.ir.types import INTEGERS, Scalar

# A larger polynomial becomes one opaque term, so that each operation takes a bounded time.
_MOST_PRODUCTS = 12
_HIGHEST_DEGREE = 4
# How many definitions of variables are followed by recursion.
_LONGEST_CHAIN = 16

_ZERO = Polynomial.of_constant(0)


class Form(NamedTuple):
    """What is known of an integer expression: it is `polynomial` plus some multiple of `unknown`, modulo 2^bits.

    `unknown` is 0 unless the expression reads memory or a mutable variable. Those get no term, since two reads may give
    different values. `is_exact` says that nothing wrapped, so that the sum is the value itself.

    `is_positional` says that the expression is written with positions, constants, `+ - *` and `lsl` by a literal, has
    no coefficient of 2^31 or more, and converts only a single position or a part of a global id. The language's rules
    for edge guards, overflow and uniformity apply to those expressions alone. That keeps the meaning of a program
    independent of how much more this analysis can prove.
    """

    polynomial: Polynomial
    unknown: int = 0
    is_exact: bool = True
    is_positional: bool = False


class Progression(NamedTuple):
    """A value as `start + stride * x`, modulo 2^bits, where neither `start` nor `stride` varies with `x`."""

    start: Polynomial
    stride: Polynomial


class AffineAnalysis:
    """The forms of the integer expressions of one kernel.

    `block` is the block shape to assume, which by default is the kernel's fixed shape, if it has one. Polynomials from
    different analyses cannot be compared, because each numbers its own terms.
    """

    def __init__(self, kernel: ir.Kernel, block: ir.Shape | None = None) -> None:
        self.definitions = Definitions(kernel.body)
        self._block = block or kernel.block
        self._span = kernel.span
        self._variation = Variation(kernel, self.definitions)
        self._sources: list[ir.Expr] = []
        self._named_terms: dict[ir.Expr, Term] = {}
        # The key is the `id` of an expression. Holding the expression keeps any other from taking its address.
        self._forms: dict[int, tuple[ir.Expr, Form]] = {}
        self._positions: dict[tuple[Place, int], Polynomial] = {}
        self._variables: dict[ir.Var, Form] = {}
        self._in_order = iter(self.definitions.values)
        self._depth = 0
        self._global_id = self.position(Place.GLOBAL, 0)

    def form(self, expr: ir.Expr) -> Form:
        """The form of an expression of one of the four integer types."""
        if isinstance(expr, ir.Read) and expr.var in self.definitions.values:
            return self._variable(expr.var)
        if isinstance(expr, ir.Const):
            return Form(Polynomial.of_constant(int(expr.value)), is_positional=True)
        expr = self.definitions.resolve(expr)
        if id(expr) not in self._forms:
            self._forms[id(expr)] = (expr, self._new_form(expr))
        return self._forms[id(expr)][1]

    def positional(self, expr: ir.Expr) -> Polynomial | None:
        """The polynomial of an expression of any type, if it is an integer whose form is positional."""
        if expr.type not in INTEGERS:
            return None
        form = self.form(expr)
        return form.polynomial if form.is_positional else None

    def position(self, place: Place, axis: int) -> Polynomial:
        if (place, axis) not in self._positions:
            self._positions[place, axis] = self._new_position(place, axis)
        return self._positions[place, axis]

    def _new_position(self, place: Place, axis: int) -> Polynomial:
        if place is Place.GLOBAL:
            start = self.position(Place.BLOCK, axis) * self.position(Place.BLOCK_DIM, axis)
            return start + self.position(Place.THREAD, axis)
        if self._block is not None and place is Place.BLOCK_DIM:
            return Polynomial.of_constant(self._block[axis])
        if self._block is not None and place is Place.THREAD and self._block[axis] == 1:
            return _ZERO
        return Polynomial.of_term(self.position_term(place, axis))

    def position_term(self, place: Place, axis: int) -> Term:
        return self._named_term(build.position(place, axis, self._span))

    def source(self, term: Term) -> ir.Expr:
        """The expression that a term was made for. An opaque term may stand for only a part of its value."""
        return self._sources[term]

    def progression(self, expr: ir.Expr, along: ir.Position | ir.Var) -> Progression | None:
        """Contiguity: how an integer changes along a thread, block or global position, or along a loop counter.

        A stride of 1 means contiguous and a stride of 0 constant. None means that no fixed stride is known. Along a
        global position the stride also holds from the last thread of one block to the first thread of the next.
        """
        form = self.form(expr)
        if form.unknown:
            return None
        if isinstance(along, ir.Var):
            leader = self._named_term(build.read(along, self._span))
            step, is_unaffected = Polynomial.of_term(leader), {along}.isdisjoint
        else:
            assert along.place in (Place.THREAD, Place.BLOCK, Place.GLOBAL), f"{along.place} has no neighbours"
            step, is_unaffected = self.position(along.place, along.axis), coordinates_of(along).isdisjoint
            leader = self._leading_term(along)
        stride, _ = form.polynomial.divided_by(leader)
        start = (form.polynomial - stride * step).wrapped(build.scalar_type(expr).bits)
        is_fixed = all(is_unaffected(self._variation.of(self._sources[term])) for term in start.terms | stride.terms)
        return Progression(start, stride) if is_fixed else None

    def divisor(self, expr: ir.Expr) -> int:
        """Divisibility: the greatest number that is known to divide an integer, or 0 if the integer is always zero."""
        return self._divisor(self.form(expr), build.scalar_type(expr))

    def equals_global_id(self, expr: ir.Expr) -> bool:
        """Whether an expression of any type is known to have the value of `global_idx_x`."""
        if expr.type not in INTEGERS:
            return False
        form = self.form(expr)
        return not form.unknown and form.polynomial == self._global_id

    def counts_as_global_id(self, expr: ir.Expr) -> bool:
        """Whether the language's rules count an expression as the global id. Each such expression equals it."""
        return self.positional(expr) == self._global_id

    def _leading_term(self, along: ir.Position) -> Term:
        """The term that has the coefficient 1 in a position. In a block of side 1 only the block's position moves."""
        if along.place is not Place.GLOBAL:
            return self.position_term(along.place, along.axis)
        is_single = self._block is not None and self._block[along.axis] == 1
        return self.position_term(Place.BLOCK if is_single else Place.THREAD, along.axis)

    def _variable(self, var: ir.Var) -> Form:
        """A variable gets its form on demand. A long chain is worked off in the order of the text, not by recursion."""
        if self._depth >= _LONGEST_CHAIN:
            while var not in self._variables:
                self._define(next(self._in_order))
        elif var not in self._variables:
            self._define(var)
        return self._variables[var]

    def _define(self, var: ir.Var) -> None:
        if var in self._variables or var.type not in INTEGERS:
            return
        self._depth += 1
        form = self.form(self.definitions.values[var])
        self._depth -= 1
        if form.unknown:
            # The variable keeps whatever was read, so from here on that part can be a term.
            held = Polynomial({(self._new_term(build.read(var, var.span)),): form.unknown})
            form = Form(form.polynomial + held, 0, form.is_exact)
        self._variables[var] = form

    def _new_form(self, expr: ir.Expr) -> Form:
        match expr:
            case ir.Binary() if expr.op in RING:
                return self._arithmetic(expr, expr.op, self.form(expr.left), self.form(expr.right), expr.plain)
            case ir.Binary(op=BinaryOp.SHIFT_LEFT):
                count = self.form(expr.right) if expr.right.type in INTEGERS else None
                if count is not None and not count.unknown and (bits := count.polynomial.constant) is not None:
                    factor = Polynomial.of_constant(1 << bits % expr.type.bits)
                    scale = Form(factor, is_positional=isinstance(expr.right, ir.Const))
                    return self._arithmetic(expr, BinaryOp.MULTIPLY, self.form(expr.left), scale, is_plain=False)
            case ir.Unary(op=UnaryOp.NEGATE):
                return self._arithmetic(expr, BinaryOp.SUBTRACT, Form(_ZERO), self.form(expr.operand), expr.plain)
            case ir.Const():
                return self.form(expr)
            case ir.Position():
                return Form(self.position(expr.place, expr.axis), is_positional=True)
            case ir.Convert() if expr.operand.type in INTEGERS:
                return self._conversion(expr)
        return self._opaque(expr)

    def _arithmetic(self, expr: ir.Binary | ir.Unary, op: BinaryOp, left: Form, right: Form, is_plain: bool) -> Form:
        type_ = expr.type
        if op is BinaryOp.MULTIPLY:
            polynomial = left.polynomial * right.polynomial
            left_divisor = gcd(left.polynomial.divisor, left.unknown)
            unknown = gcd(left_divisor * right.unknown, left.unknown * right.polynomial.divisor)
        else:
            is_sum = op is BinaryOp.ADD
            polynomial = left.polynomial + right.polynomial if is_sum else left.polynomial - right.polynomial
            unknown = gcd(left.unknown, right.unknown)
        is_exact = is_plain and type_.is_signed and self._is_exact(left, type_) and self._is_exact(right, type_)
        form = _reduced(Form(polynomial, unknown, is_exact, left.is_positional and right.is_positional), type_)
        products = form.polynomial.coefficients
        if len(products) > _MOST_PRODUCTS or max(map(len, products), default=0) > _HIGHEST_DEGREE:
            return self._opaque(expr, self._divisor(form, type_))
        return form

    def _conversion(self, expr: ir.Convert) -> Form:
        form, before, after = self.form(expr.operand), build.scalar_type(expr.operand), expr.type
        if self._fits_every_integer(form):
            return form._replace(is_exact=True)
        if after.bits <= before.bits:
            return _reduced(Form(form.polynomial, form.unknown, is_exact=False), after)
        if self._is_exact(form, before):
            return Form(form.polynomial, form.unknown, is_exact=after.is_signed or not before.is_signed)
        return self._opaque(expr, self._divisor(form, before))

    def _opaque(self, expr: ir.Expr, divisor: int = 1) -> Form:
        """The form of a value of which only a divisor, other than 0, is known."""
        if not self._variation.is_stable(expr):
            return Form(_ZERO, unknown=divisor)
        named = expr
        while isinstance(named, ir.Field):
            named = named.record
        term = self._named_term(expr) if isinstance(named, (ir.Read, ir.Length, ir.Measure)) else self._new_term(expr)
        return Form(Polynomial({(term,): divisor}))

    def _named_term(self, expr: ir.Expr) -> Term:
        """All mentions of one position, size, variable or field of a variable share a term."""
        if expr not in self._named_terms:
            self._named_terms[expr] = self._new_term(expr)
        return self._named_terms[expr]

    def _new_term(self, source: ir.Expr) -> Term:
        self._sources.append(source)
        return len(self._sources) - 1

    def _divisor(self, form: Form, type_: Scalar) -> int:
        """Wrapping subtracts a multiple of 2^bits, which only a power of two is sure to divide."""
        divisor = gcd(form.polynomial.divisor, form.unknown)
        return divisor if self._is_exact(form, type_) else gcd(divisor, 1 << type_.bits)

    def _is_exact(self, form: Form, type_: Scalar) -> bool:
        """A value that is congruent to a number in its type's range is that number, whatever wrapped on the way."""
        if form.is_exact or self._fits_every_integer(form):
            return True
        constant = form.polynomial.constant
        return not form.unknown and constant is not None and type_.lowest <= constant <= type_.highest

    def _fits_every_integer(self, form: Form) -> bool:
        """Whether it is one position or a part of a global id's sum, all of which are from 0 to 2^31 - 1."""
        if form.unknown:
            return False
        match list(form.polynomial.coefficients.items()):
            case [((term,), 1)] if isinstance(self._sources[term], ir.Position):
                return True
            case products:
                ids = (self.position(Place.GLOBAL, axis).coefficients for axis in range(3))
                return any(all(sum_.get(product) == value for product, value in products) for sum_ in ids)


def _reduced(form: Form, type_: Scalar) -> Form:
    """Keeps the numbers of a form within its type, so that they cannot grow along a chain of products."""
    if form.unknown < 1 << 31 and max(map(abs, form.polynomial.coefficients.values()), default=0) < 1 << 31:
        return form
    polynomial = form.polynomial.wrapped(type_.bits)
    unknown = form.unknown if form.unknown <= type_.highest else gcd(form.unknown, 1 << type_.bits)
    return Form(polynomial, unknown, form.is_exact and (polynomial, unknown) == (form.polynomial, form.unknown))
