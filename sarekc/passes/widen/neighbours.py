"""Finds how the values of a kernel differ between the members of a group.

A group is `width` threads that are neighbours along x, of which the first has a global id that `width` divides. The
*offsets* of an integer are what each member's value is ahead of the first member's, modulo 2^bits. With a width of 4:

    let i = global_idx_x           0, 1, 2, 3
    let d = i mod 64               0, 1, 2, 3        The group cannot straddle a multiple of 64.
    let row = i / cols             0, 0, 0, 0        If 4 divides `cols`, which becomes a condition for the host.
    let at = 2 * (row * 128 + d)   0, 2, 4, 6
    let x = v[at]                  none

An address has the offsets of its last index, if the members share all the others.

A value of any type is *shared* if all members have the same. `Assume` marks an expression that is known to be shared.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from math import gcd
from typing import NamedTuple

from sarekc.analysis.affine import AffineAnalysis
from sarekc.analysis.polynomial import Polynomial, Term
from sarekc.analysis.ranges import Ranges
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import CHOICES, DIVISIONS, MIRRORED, RIGHT_SHIFTS, RING, BinaryOp, Place, Space, UnaryOp
from sarekc.ir.types import INTEGERS, Scalar
from sarekc.passes.rewriting import size_within

Offsets = tuple[int, ...]
Multiples = tuple[tuple[ir.Expr, int], ...]
"""Integers that the host can compute, each with a power of two that must divide it."""

_FARTHEST = 1 << 12
_LARGEST_HOISTED = 60


class Division(NamedTuple):
    """A quotient or a remainder, however it is written. One that `rounds_down` does so for a negative dividend too."""

    dividend: ir.Expr
    divisor: ir.Expr
    is_remainder: bool
    rounds_down: bool


class Comparison(NamedTuple):
    """`moving op bound`, where the bound is shared and the other side has these offsets."""

    moving: ir.Expr
    op: BinaryOp
    bound: ir.Expr
    offsets: Offsets


class Assumptions:
    """What widening takes for granted about the arguments, and the host must therefore test."""

    def __init__(self) -> None:
        self._least: dict[ir.Expr, int] = {}
        self._factors: dict[ir.Expr, int] = {}

    def add(self, multiples: Multiples) -> None:
        for number, factor in multiples:
            self._factors[number] = max(factor, self._factors.get(number, 1))

    def add_least(self, number: ir.Expr, least: int) -> None:
        self._least[number] = max(least, self._least.get(number, least))

    def conditions(self) -> tuple[ir.Expr, ...]:
        def applied(op: BinaryOp, number: ir.Expr, constant: int) -> ir.Expr:
            return build.binary(op, number, ir.Const(constant, build.scalar_type(number), number.span), number.span)

        return (
            *(applied(BinaryOp.GREATER_EQUAL, *pair) for pair in self._least.items()),
            *(applied(BinaryOp.EQUAL, applied(BinaryOp.REMAINDER, *pair), 0) for pair in self._factors.items()),
        )


def as_division(expr: ir.Expr) -> Division | None:
    if not isinstance(expr, ir.Binary) or expr.type not in INTEGERS:
        return None
    if expr.op in DIVISIONS:
        return Division(expr.left, expr.right, expr.op is BinaryOp.REMAINDER, not expr.type.is_signed)
    if not isinstance(expr.right, ir.Const) or (number := int(expr.right.value)) < 0:
        return None
    if expr.op in RIGHT_SHIFTS and number < 31:
        return Division(expr.left, ir.Const(1 << number, expr.type, expr.span), False, True)
    if expr.op is BinaryOp.BIT_AND and (number + 1).bit_count() == 1 and number < 1 << 30:
        return Division(expr.left, ir.Const(number + 1, expr.type, expr.span), True, True)
    return None


def span_of(offsets: Offsets) -> int:
    """The least power of two that is as long as the run from the lowest offset to the highest."""
    return 1 << (max(offsets) - min(offsets)).bit_length()


class Neighbours:
    """The offsets of the values of a kernel that `prepare` has made.

    An answer is for a place that all members reach together. For an expression that stands elsewhere, ask about what
    `hoisted` makes of it. The answers hold under the `assumptions`, which it adds to. Without any, it makes none.
    """

    def __init__(self, kernel: ir.Kernel, width: int, assumptions: Assumptions | None) -> None:
        self.width, self._assumptions = width, assumptions
        self.shared: Offsets = (0,) * width
        self.parameters = frozenset(kernel.parameters)
        self._affine = AffineAnalysis(kernel)
        self.definitions = self._affine.definitions
        self._ranges = Ranges(kernel.body, kernel)
        self._terms: dict[ir.Expr, Term] = {}
        self._varying: set[ir.Var] = set()
        self._variables: dict[ir.Var, Offsets] = {}
        self._divergent_loops: set[ir.Stmt] = set()
        # The key is the `id` of an expression. Holding the expression keeps any other from taking its address.
        self._offsets: dict[int, tuple[ir.Expr, Offsets | None]] = {}
        self._polynomials: dict[int, tuple[ir.Expr, Polynomial | None]] = {}
        self._divisibility = cache(self._new_divisibility)
        known = -1
        while known != (known := len(self._varying) + len(self._divergent_loops)):
            self._offsets.clear()
            self._classify(kernel.body, True, None)

    def _classify(self, block: ir.Block, is_together: bool, loop: ir.Stmt | None) -> None:
        for statement in block:
            match statement:
                case ir.Let(var=var) | ir.Assign(var=var):
                    offsets = self.shared if statement.value is None else self.offsets(statement.value)
                    if not is_together or not offsets or (var in self.definitions.mutable and any(offsets)):
                        self._varying.add(var)
                    else:
                        self._variables[var] = offsets
                case ir.Break() if loop is not None and not is_together:
                    self._divergent_loops.add(loop)
                case ir.If() | ir.For() | ir.While():
                    stays_together = is_together and self.runs_together(statement)
                    if isinstance(statement, ir.For) and not stays_together:
                        self._varying.add(statement.var)
                    for inner in walk.blocks(statement):
                        self._classify(inner, stays_together, loop if isinstance(statement, ir.If) else statement)

    def runs_together(self, statement: ir.Stmt) -> bool:
        """Whether members that enter a branch or a loop together take the same path through it."""
        return statement not in self._divergent_loops and all(map(self.is_shared, walk.expressions(statement)))

    def is_shared(self, expr: ir.Expr) -> bool:
        return self.offsets(expr) == self.shared

    def offsets_of(self, var: ir.Var) -> Offsets | None:
        return None if var in self._varying else self._variables.get(var, self.shared)

    def offsets(self, expr: ir.Expr) -> Offsets | None:
        """An expression has offsets only if all its parts do, so the first member's value needs no other's."""
        if isinstance(expr, ir.Read):
            return self.offsets_of(expr.var)
        if id(expr) not in self._offsets:
            found = self._new_offsets(expr)
            self._offsets[id(expr)] = (expr, found if found and max(map(abs, found)) <= _FARTHEST else None)
        return self._offsets[id(expr)][1]

    def _new_offsets(self, expr: ir.Expr) -> Offsets | None:
        if isinstance(expr, ir.Position) and expr.axis == 0:
            return tuple(range(self.width))
        if isinstance(expr, ir.Assume):
            return self.shared
        if isinstance(expr, ir.Load) and expr.memory.space is Space.PRIVATE:
            return None
        found = [self.offsets(operand) for operand in walk.operands(expr)]
        if len(parts := [each for each in found if each]) < len(found):
            return None
        if not any(map(any, parts)):
            return self.shared
        if (division := as_division(expr)) and not any(parts[1]):
            return self._division(division, parts[0])
        if comparison := self.comparison(expr):
            return self.shared if self._is_decided_together(comparison) else None
        if expr.type not in INTEGERS:
            return None
        match expr:
            case ir.Address() if not any(map(any, parts[:-1])):
                return parts[-1]
            case ir.Binary(op=BinaryOp.ADD | BinaryOp.SUBTRACT):
                sign = 1 if expr.op is BinaryOp.ADD else -1
                return tuple([left + sign * right for left, right in zip(*parts, strict=True)])
            case ir.Binary(op=BinaryOp.MULTIPLY, right=ir.Const(value=factor)):
                return _scaled(parts[0], int(factor))
            case ir.Binary(op=BinaryOp.MULTIPLY, left=ir.Const(value=factor)):
                return _scaled(parts[1], int(factor))
            case ir.Binary(op=BinaryOp.SHIFT_LEFT, right=ir.Const(value=count)):
                return _scaled(parts[0], 1 << int(count) % expr.type.bits)
            case ir.Unary(op=UnaryOp.NEGATE):
                return _scaled(parts[0], -1)
            case ir.Convert(operand=operand) if expr.type.bits <= build.scalar_type(operand).bits:
                return parts[0]
            case ir.Convert(operand=operand) if self._has_exact_offsets(operand):
                return parts[0]
        return None

    def _division(self, division: Division, offsets: Offsets) -> Offsets | None:
        """A group that lies in one aligned run, whose length divides the divisor, has one quotient."""
        dividend, divisor, is_remainder, rounds_down = division
        is_natural, run = self.is_natural(dividend), span_of(offsets)
        if not (rounds_down or is_natural):
            return None
        is_short = isinstance(divisor, ir.Const) and 0 < divisor.value < run and run % int(divisor.value) == 0
        if isinstance(divisor, ir.Const) and is_short:
            run = int(divisor.value)
        first, other = self.residue(dividend, run), self.residue(divisor, run)
        if first is None or other is None or other[0] != 0:
            return None
        places = [divmod(first[0] + offset, run) for offset in offsets]
        if any(quotient for quotient, _ in places) and not (is_short and (is_natural or is_remainder)):
            return None
        self.assume((*first[1], *other[1]))
        return tuple([remainder - first[0] if is_remainder else quotient for quotient, remainder in places])

    def comparison(self, expr: ir.Expr) -> Comparison | None:
        """The expression, if it compares an integer that has offsets with one that is shared."""
        if not isinstance(expr, ir.Binary) or expr.op not in MIRRORED:
            return None
        for moving, op, bound in (expr.left, expr.op, expr.right), (expr.right, MIRRORED[expr.op], expr.left):
            if (offsets := self.offsets(moving)) and any(offsets) and self.is_shared(bound):
                return Comparison(moving, op, bound, offsets)
        return None

    def _is_decided_together(self, comparison: Comparison) -> bool:
        """Whether the group lies in one aligned run, and the outcome changes only from one such run to the next."""
        moving, op, bound, offsets = comparison
        run = span_of(offsets)
        edges = {BinaryOp.LESS: 0, BinaryOp.GREATER_EQUAL: 0, BinaryOp.LESS_EQUAL: run - 1, BinaryOp.GREATER: run - 1}
        first, edge = self.residue(moving, run), self.residue(bound, run)
        # A bound is assumed to be a multiple only within rows that are, so that a vector may have any length.
        if first is None or edge is None or edge[0] != edges.get(op) or (edge[1] and not first[1]):
            return False
        if not all(0 <= first[0] + offset < run for offset in offsets):
            return False
        self.assume((*first[1], *edge[1]))
        return True

    def _has_exact_offsets(self, expr: ir.Expr) -> bool:
        """Whether the members' values differ by their offsets, and not only modulo 2^bits."""
        pending, seen = [expr], set()
        while pending:
            part = pending.pop()
            if id(part) in seen or self.is_shared(part) or self.is_natural(part):
                continue
            seen.add(id(part))
            if isinstance(part, ir.Read):
                pending.append(self.definitions.values[part.var])
            elif isinstance(part, ir.Binary) and part.op in RING and part.plain and part.type.is_signed:
                pending += walk.operands(part)
            else:
                return False
        return True

    def is_natural(self, expr: ir.Expr) -> bool:
        """Whether an integer is in the non-negative half of a signed type, so that its offsets did not wrap."""
        if isinstance(expr, ir.Read) and expr.var in self.definitions.values:
            return self.is_natural(self.definitions.values[expr.var])
        if isinstance(expr, ir.Position):
            return True
        interval = self._ranges.intervals.get(id(expr))
        return interval is not None and interval.low >= 0 and interval.high <= build.scalar_type(expr).signed.highest

    def assume(self, multiples: Multiples) -> None:
        if self._assumptions is not None:
            self._assumptions.add(multiples)

    def polynomial(self, expr: ir.Expr) -> Polynomial | None:
        """An integer modulo 2^32. Unlike in the affine analysis, opaque terms that are written alike are one term."""
        if id(expr) not in self._polynomials:
            self._polynomials[id(expr)] = (expr, self._new_polynomial(expr))
        return self._polynomials[id(expr)][1]

    def _new_polynomial(self, expr: ir.Expr) -> Polynomial | None:
        if isinstance(expr, ir.Address):
            return self._address_polynomial(expr)
        if expr.type not in INTEGERS or (form := self._affine.form(expr)).unknown:
            return None
        total = Polynomial.of_constant(0)
        for product, coefficient in form.polynomial.coefficients.items():
            total += Polynomial({tuple(sorted(map(self._first_like, product))): coefficient})
        return total.wrapped(32)

    def _address_polynomial(self, address: ir.Address) -> Polynomial | None:
        """Each stride is a term of its own, so two addresses are a constant apart only if they are in one row."""
        total = Polynomial.of_constant(0)
        for axis, index in enumerate(address.indices):
            steps, stride = self.polynomial(index), self.polynomial(build.stride(address.memory, axis, address.span))
            if steps is None or stride is None:
                return None
            total += steps * stride
        return total

    def distance(self, expr: ir.Expr, origin: ir.Expr) -> int | None:
        """The constant that one integer is ahead of another in the same thread, modulo 2^32, if there is one."""
        end, start = self.polynomial(expr), self.polynomial(origin)
        return None if end is None or start is None else (end - start).wrapped(32).constant

    def distance_from_global_id(self, expr: ir.Expr) -> int | None:
        return self.distance(expr, build.position(Place.GLOBAL, 0, expr.span))

    def sources(self, polynomial: Polynomial) -> list[ir.Expr]:
        return [self._affine.source(term) for term in polynomial.terms]

    def _first_like(self, term: Term) -> Term:
        source = self._whole_source(term)
        # The expansion of a call shares its parts, and can be exponentially large as a tree.
        if source is None or not size_within(source, _LARGEST_HOISTED):
            return term
        if not all(each.type in INTEGERS for each in walk.subexpressions(source)):
            return term
        return self._terms.setdefault(walk.rewrite(source, _wrapping), term)

    def _whole_source(self, term: Term) -> ir.Expr | None:
        """The expression whose value a term is, if it is not only a part of one."""
        source = self._affine.source(term)
        return source if self._affine.form(source).polynomial == Polynomial.of_term(term) else None

    def residue(self, expr: ir.Expr, modulus: int) -> tuple[int, Multiples] | None:
        """The first member's value modulo a power of two, and what must be assumed for that."""
        if isinstance(expr, ir.Address):
            return self._address_residue(expr, modulus)
        if self._affine.divisor(expr) % modulus == 0:
            return 0, ()
        if (polynomial := self.polynomial(expr)) is None:
            return None
        multiples: Multiples = ()
        for product, coefficient in polynomial.coefficients.items():
            if product and coefficient % modulus:
                ways = (self._divisibility(term, modulus // gcd(coefficient, modulus)) for term in product)
                if (cheapest := min((way for way in ways if way is not None), key=len, default=None)) is None:
                    return None
                multiples += cheapest
        return polynomial.coefficients.get((), 0) % modulus, multiples

    def _address_residue(self, address: ir.Address, modulus: int) -> tuple[int, Multiples] | None:
        """The row must start at a multiple, so that no aligned chunk lies in two rows."""
        *rows, column = address.indices
        axes = (axis for axis, index in enumerate(rows) if self._affine.divisor(index) % modulus)
        strides = self._multiples(modulus, *(build.stride(address.memory, axis, address.span) for axis in axes))
        found = self.residue(column, modulus)
        return None if strides is None or found is None else (found[0], strides + found[1])

    def _new_divisibility(self, term: Term, factor: int) -> Multiples | None:
        """What must be assumed for a power of two to divide the first member's value of a term."""
        source = self._whole_source(term)
        if source is None:
            return None
        if isinstance(source, ir.Position):
            return () if source.axis == 0 and factor <= self.width else None
        if self._assumptions is not None and (for_host := self._for_host(source)):
            return ((for_host, factor),)
        if (division := as_division(source)) is None:
            return None
        dividend, divisor = division.dividend, division.divisor
        power = int(divisor.value) if isinstance(divisor, ir.Const) and int(divisor.value).bit_count() == 1 else 0
        if not division.is_remainder:
            return self._multiples(factor * power, dividend) if 0 < factor * power <= _FARTHEST else None
        return (
            self._multiples(min(factor, power), dividend) if power > 0 else self._multiples(factor, dividend, divisor)
        )

    def _multiples(self, factor: int, *exprs: ir.Expr) -> Multiples | None:
        residues = [each for expr in exprs if (each := self.residue(expr, factor)) and each[0] == 0]
        return sum((multiples for _, multiples in residues), ()) if len(residues) == len(exprs) else None

    def _for_host(self, expr: ir.Expr) -> ir.Expr | None:
        """An integer in terms of the parameters, if it is the same in every thread."""
        hoisted = self._hoisted(expr, self.parameters, lambda _: True)
        is_invariant = hoisted and not any(isinstance(part, ir.Position) for part in walk.subexpressions(hoisted))
        return hoisted if is_invariant else None

    def hoisted(self, expr: ir.Expr, visible: Collection[ir.Parameter]) -> ir.Expr | None:
        """The same value, written so that any thread can compute it safely where only `visible` are in scope.

        Every node of the result is new, so nothing that was learnt from the conditions around `expr` applies to it.
        """
        return self._hoisted(expr, visible, lambda divisor: self.assume_at_least(divisor, 1))

    def assume_at_least(self, number: ir.Expr, least: int) -> bool:
        """Returns whether the host can be asked to test that."""
        if self._assumptions is None or (for_host := self._for_host(number)) is None:
            return False
        self._assumptions.add_least(for_host, least)
        return True

    def _hoisted(
        self, expr: ir.Expr, visible: Collection[ir.Parameter], is_safe_divisor: Callable[[ir.Expr], bool]
    ) -> ir.Expr | None:
        budget, divisors = _LARGEST_HOISTED, []

        def visit(part: ir.Expr) -> ir.Expr:
            nonlocal budget
            budget -= 1
            if isinstance(part, ir.Read) and part.var not in visible and part.var in self.definitions.values:
                return visit(self.definitions.values[part.var]) if budget >= 0 else part
            if not self._can_hoist(part, visible):
                budget = -1
            if budget < 0:
                return part
            if isinstance(part, ir.Binary) and part.op in DIVISIONS and not _is_nonzero(part.right):
                divisors.append(part.right)
            return _wrapping(walk.map_operands(part, visit))

        result = visit(expr) if size_within(expr, budget) else None
        return result if budget >= 0 and all(map(is_safe_divisor, divisors)) else None

    def _can_hoist(self, part: ir.Expr, visible: Collection[ir.Parameter]) -> bool:
        """Float arithmetic is left out, because a copy of it may round differently."""
        match part:
            case ir.Read():
                return part.var in visible and part.var not in self.definitions.mutable
            case ir.Const() | ir.Position() | ir.Length() | ir.Measure() | ir.Address() | ir.Field() | ir.HasTag():
                return True
            case ir.Intrinsic() if not (part.primitive.is_builtin and part.primitive.name in CHOICES):
                return False
            case ir.Binary() | ir.Unary() | ir.Convert() | ir.Select() | ir.Intrinsic():
                return part.type in INTEGERS or part.type is Scalar.BOOL
        return False


def _wrapping(expr: ir.Expr) -> ir.Expr:
    """A copy of one node that claims nothing about its operands."""
    return replace(expr, plain=False) if isinstance(expr, (ir.Binary, ir.Unary)) else replace(expr)


def _scaled(offsets: Offsets, factor: int) -> Offsets:
    return tuple([offset * factor for offset in offsets])


def _is_nonzero(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Const) and expr.value != 0
