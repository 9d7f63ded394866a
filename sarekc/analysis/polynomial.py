"""Polynomials with integer coefficients, in which the affine analysis states its answers."""

from collections.abc import Mapping
from math import gcd

from sarekc.ir import arithmetic
from sarekc.ir.types import Scalar

Term = int
"""An unknown integer, identified by a number. The analysis that made the polynomial knows what it stands for."""

Product = tuple[Term, ...]
"""A product of terms, in sorted order. The empty product is 1."""


class Polynomial:
    """An immutable sum of products of terms, each with a coefficient.

    No coefficient is zero, so two polynomials are equal exactly when they are the same function of their terms.
    """

    __slots__ = ("coefficients",)

    def __init__(self, coefficients: Mapping[Product, int]) -> None:
        self.coefficients = coefficients

    @staticmethod
    def of_constant(value: int) -> "Polynomial":
        return Polynomial({(): value} if value else {})

    @staticmethod
    def of_term(term: Term) -> "Polynomial":
        return Polynomial({(term,): 1})

    def __repr__(self) -> str:
        return f"Polynomial({self.coefficients})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.coefficients == other.coefficients

    def __hash__(self) -> int:
        return hash(frozenset(self.coefficients.items()))

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return self._plus(other, 1)

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self._plus(other, -1)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        total: dict[Product, int] = {}
        for left, scale in self.coefficients.items():
            for right, coefficient in other.coefficients.items():
                _accumulate(total, tuple(sorted(left + right)), scale * coefficient)
        return Polynomial(total)

    def _plus(self, other: "Polynomial", sign: int) -> "Polynomial":
        total = dict(self.coefficients)
        for product, coefficient in other.coefficients.items():
            _accumulate(total, product, sign * coefficient)
        return Polynomial(total)

    @property
    def constant(self) -> int | None:
        """The polynomial's value, or None if it has any term."""
        return self.coefficients.get((), 0) if self.coefficients.keys() <= {()} else None

    @property
    def terms(self) -> set[Term]:
        return {term for product in self.coefficients for term in product}

    @property
    def divisor(self) -> int:
        """The greatest common divisor of the coefficients. It is 0 for the zero polynomial."""
        return gcd(*self.coefficients.values())

    def divided_by(self, term: Term) -> tuple["Polynomial", "Polynomial"]:
        """The quotient and the remainder: `x*x + 3*x*y + y` divided by `x` gives `x + 3*y` and `y`."""
        quotient: dict[Product, int] = {}
        remainder: dict[Product, int] = {}
        for product, coefficient in self.coefficients.items():
            if term in product:
                place = product.index(term)
                quotient[product[:place] + product[place + 1 :]] = coefficient
            else:
                remainder[product] = coefficient
        return Polynomial(quotient), Polynomial(remainder)

    def wrapped(self, bits: int) -> "Polynomial":
        """The same polynomial modulo 2^32 or 2^64, with each coefficient in the range of a signed integer."""
        type_ = Scalar.INT32 if bits == 32 else Scalar.INT64
        reduced = ((product, arithmetic.wrap(value, type_)) for product, value in self.coefficients.items())
        return Polynomial({product: value for product, value in reduced if value})


def _accumulate(total: dict[Product, int], product: Product, amount: int) -> None:
    if coefficient := total.get(product, 0) + amount:
        total[product] = coefficient
    else:
        del total[product]
