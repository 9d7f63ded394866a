"""Makes the random expressions of one kernel, and the vectors that they use."""

import math
from dataclasses import dataclass, replace

from tests.random_programs import model, values
from tests.random_programs.launches import accesses, collectives, flow
from tests.random_programs.launches import operations as op
from tests.random_programs.launches.operations import GRID, Vector
from tests.random_programs.maker import Maker
from tests.random_programs.model import Product, Variant
from tests.random_programs.trees import constant, node, strict

POINT = Product(("int32", "float32"), "point", ("px", "py"))
ITEM = Product(("int64", POINT, "uint8", "bool"), "item", ("key", "at", "small", "is_on"))
SHAPE = Variant("shape", (("Blank", None), ("Dot", "int32"), ("Line", Product(("uint32", "float32")))))
DECLARED = (POINT, ITEM, SHAPE)
VARIANTS = (SHAPE, model.option("int32"), model.option(POINT))
COMPOUNDS = (POINT, POINT, ITEM, *VARIANTS, Product(("int32", "int32")), Product(("uint64", model.option("int32"))))
_MOST_VECTORS = 12


@dataclass(frozen=True)
class Name:
    """`kind` is let, mut, ref or array. An array has four elements of the type. A clean name is never missing."""

    text: str
    type: object
    kind: str
    is_clean: bool


@dataclass(frozen=True)
class Scope:
    """What may stand at a place in the kernel.

    - `ids` pairs each name of the global id with its type.
    - `limits` names the lengths that a condition has shown the id to be below.
    - `stored` is the vector of an enclosing edge store, whose guard protects what stands here.
    - `is_clean`: the value must not be missing. `is_in_doubt`: the condition of this code may be missing.
    - `is_uniform`: the whole block comes here. `is_pure`: there may be no effect and no assignment.
    - `favourite` is a rule to choose far more often than usual.
    """

    names: tuple = ()
    ids: tuple = ()
    limits: tuple = ()
    stored: Vector | None = None
    is_clean: bool = False
    is_in_doubt: bool = False
    is_uniform: bool = True
    is_pure: bool = False
    favourite: object = None

    def but(self, **changes):
        return replace(self, **changes)

    def with_names(self, types, kind="let"):
        return self.but(names=(*self.names, *(Name(text, type_, kind, self.is_clean) for text, type_ in types.items())))


class KernelMaker(Maker):
    """Threads `cooperate` if the kernel is to have a barrier. A careless maker now and then writes what faults."""

    def __init__(self, random, has_float64):
        super().__init__(random, has_float64)
        self.bounds = self.pick((*["edge"] * 7, "all", "all", "none"))
        self.cooperates = self.one_in(2)
        self.has_warps = self.cooperates and self.one_in(3)
        shapes = (
            ((32, 1), (32, 1), (32, 1), (8, 4), (4, 8)) if self.has_warps else (*[(4, 1), (6, 1), (8, 1)] * 2, (4, 2))
        )
        self.block = self.pick(shapes)
        self.has_rows = self.block[1] > 1
        self.is_careless = self.one_in(8)
        self.may_miss = self.cooperates and self.bounds == "edge"
        self.vectors, self.records, self.variants = [], (POINT, POINT, ITEM), VARIANTS

    def slips(self):
        return self.is_careless and self.one_in(5)

    def clean(self, scope):
        """The scope for a value that goes to a sink."""
        return scope.but(is_clean=True) if self.may_miss and not self.slips() else scope

    def may_sink(self, scope):
        return not scope.is_pure and (not scope.is_in_doubt or self.slips())

    def vector(self, role, element, covers=None, scale=1, reuse=2):
        """One with these properties, which is new one time in `reuse`. None if the kernel has too many already."""
        wanted = Vector("", element, role, covers, scale)
        found = [each for each in self.vectors if replace(each, name="") == wanted]
        if len(self.vectors) < _MOST_VECTORS and (not found or (reuse and self.one_in(reuse))):
            self.vectors.append(replace(wanted, name=self.unique(role)))
            return self.vectors[-1]
        return self.pick(found) if found else None

    def edge_vector(self, scope, role, element, is_guarded=True):
        """One to access at the id. Where nothing guards the access, it is long enough."""
        if self.bounds == "all" or self.slips() or (is_guarded and self.bounds == "edge" and not scope.limits):
            return self.vector(role, element)
        found = [each for each in self.vectors if each.name in scope.limits and each.role == role]
        found = [each for each in found if each.element == element]
        return self.pick(found) if found else self.vector(role, element, self.pick(scope.limits or (GRID,)), reuse=4)

    def data_type(self, scope):
        known = [name.type for name in scope.names]
        if known and self.one_in(2):
            return self.pick_recent(known)
        return self.pick(COMPOUNDS) if self.one_in(3) else self.pick(("int32",) * 5 + self.numbers + ("float32",))

    def any(self, scope, type_, size):
        if type_ == "unit":
            rules = _STATEMENTS if size > 3 else _SMALL_STATEMENTS
        elif size <= 1 or (size <= 3 and self.one_in(3)):
            rules = _LEAVES
        else:
            rules = _EXPRESSIONS if size > 3 else _SMALL_EXPRESSIONS
        if scope.favourite is flow.assigned and type_ == "unit":
            rules = (*[flow.assigned] * 2 * len(rules), *rules)
        elif scope.favourite is accesses.partner_load and type_ != "unit":
            rules = (*[accesses.partner_load] * len(rules), *rules) if size <= 3 else (flow.called, *_CONTROL)
        for _ in range(8):
            if (made := self.pick(rules)(self, scope, type_, size - 1)) is not None:
                return made
        return constant(model.random_value(self.random, type_), type_)


def _plain(make, scope, type_, size):
    """A constant, a position, or a compound made of leaves."""
    if not isinstance(type_, str):
        return _computed(make, scope, type_, 0)
    if type_ in make.numbers and make.one_in(2):
        return accesses.converted(flow.salt(make), type_)
    return constant(model.random_value(make.random, type_), type_)


def _compared(make, scope, type_, size):
    operand = make.data_type(scope) if make.one_in(3) else make.pick(make.numbers)
    tests = model.ORDERINGS | model.EQUALITIES if operand in make.numbers else model.EQUALITIES
    name = make.pick(tests)
    return strict(type_, f"($ {name} $)", tests[name], *make.all(scope, size, operand, operand))


def _computed(make, scope, type_, size):
    """Arithmetic and constructors come from the rules of the other random programs."""
    if type_ == "bool":
        return make.pick((_compared, _compared, values.tested, flow.short_circuit))(make, scope, type_, size)
    made = make.pick([rule for rule in values.rules_for(type_) if rule is not values.loaded])(make, scope, type_, size)
    if isinstance(type_, str):
        return made
    meaning = op.Rearrange(lambda *parts: made.meaning({}, *[lambda _, part=part: part for part in parts]))
    return replace(made, meaning=meaning)


def _formula(make, scope, type_, size):
    """A sum of products, whose value changes if a target rounds two operations as one."""
    if type_ not in ("float32", "float64"):
        return None

    def formula(a, b, c, d):
        return model.fit(model.fit(a * b, type_) - model.fit(c * d, type_), type_)

    return strict(type_, "(($ *. $) -. ($ *. $))", formula, *make.all(scope, size, *[type_] * 4))


def _pure_loop(make, scope, type_, size):
    if type_ != "int32":
        return None
    if make.one_in(2):
        meaning = op.PureLoop(lambda a, b: math.gcd(a & 255, b & 255))
        return node(type_, "(gcd ($ land 255) ($ land 255))", meaning, *make.all(scope, size, type_, type_))
    meaning = op.PureLoop(lambda number: len(str(number & 0xFFF)))
    return node(type_, "(count_digits $)", meaning, make.any(scope, type_, size))


_LEAVES = (*[flow.read] * 6, *[accesses.edge_load] * 4, *[accesses.partner_load] * 3, accesses.atomic, _plain, _plain)
_SMALL_EXPRESSIONS = (
    *[_computed] * 4,
    *[flow.read] * 2,
    flow.projected,
    _formula,
    accesses.gather,
    accesses.divided,
    accesses.atomic,
    accesses.partner_load,
)
_CONTROL = (*[flow.conditional] * 2, *[flow.matched] * 2, *[flow.chained] * 3, *[flow.called] * 2, flow.bounded)
_EXPRESSIONS = (
    *_SMALL_EXPRESSIONS,
    *_CONTROL,
    flow.folded,
    flow.awaited,
    flow.acting_first,
    collectives.exchanged,
    _pure_loop,
)
_SMALL_STATEMENTS = (*[accesses.edge_store] * 3, *[flow.assigned] * 4, accesses.counted, accesses.slot_store)
_STATEMENTS = (
    *_SMALL_STATEMENTS,
    *[accesses.edge_store] * 5,
    *_CONTROL,
    *[flow.looped] * 3,
    *[accesses.ticketed] * 2,
    accesses.copied,
    accesses.asserted,
    flow.awaited,
    *[flow.acting_first] * 3,
    collectives.repeated,
)
