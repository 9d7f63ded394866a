"""Makes a random expression of a wanted type, by choosing among the rules."""

from dataclasses import dataclass

from tests.random_programs import control, effects, model, values
from tests.random_programs.model import Array, Function, Product, Reference, Variant
from tests.random_programs.patterns import PatternMaker
from tests.random_programs.trees import constant, plainest, variable

# Few, so that they often hide each other; most mean something to some target.
_NAMES = ("a", "b", "c", "x", "x'", "x_", "i", "input", "half", "float4", "gl_x", "value", "result", "kernel", "x_1")
_OTHERS = (
    *(control.called,) * 4,
    *(control.stateful,) * 3,
    *(control.chosen,) * 2,
    effects.read,
    *(control.applied,) * 2,
    *(control.projected,) * 2,
    *(control.looped,) * 3,
    control.unfolded,
    effects.folded,
)


@dataclass(frozen=True)
class Entry:
    """`kind` is how the name was bound, which decides what may be stored to."""

    type: object
    kind: str


class Maker:
    def __init__(self, random, has_float64):
        self.random = random
        self.numbers = (*model.INTEGERS, "float32", *["float64"] * has_float64)
        self.declared = []
        self._serial = 0

    def pick(self, choices):
        choices = list(choices)
        return choices[self.random.randrange(len(choices))]

    def pick_recent(self, choices):
        return self.pick(choices[-self.pick((1, 3, len(choices))) :])

    def one_in(self, count):
        return self.random.randrange(count) == count - 1

    def name(self):
        return self.pick(_NAMES)

    def names(self, count):
        return self.random.sample(_NAMES, count)

    def unique(self, stem):
        self._serial += 1
        return f"{stem}{self._serial}"

    def extended(self, scope, types, kind="fixed"):
        kept = {name: entry for name, entry in scope.items() if name not in types}
        return kept | {name: Entry(type_, kind) for name, type_ in types.items()}

    def pattern_maker(self):
        return PatternMaker(self.random, list(_NAMES))

    def total_pattern(self, scope, type_):
        maker = self.pattern_maker()
        return maker.total(type_), self.extended(scope, maker.names)

    def scalar_type(self):
        if self.one_in(10):
            return self.pick(model.NARROW)
        return self.pick(("int32", "int32", "int32", "bool", *self.numbers))

    def compound_type(self, scope):
        kind = self.random.randrange(4)
        if kind < 2 and self.declared:
            return self.pick(self.declared)
        if kind == 2:
            return model.option(self.stored_type(scope))
        return Product((self.stored_type(scope), *(self.data_type(scope) for _ in range(1 + self.one_in(4)))))

    def stored_type(self, scope):
        """One with some data in it. Types that are already in use are likelier, so that names get used."""
        known = [entry.type for entry in scope.values() if model.is_data(entry.type)]
        known = [type_ for type_ in known if type_ not in ("unit", model.GENERIC) and len(str(type_)) < 30]
        if known and self.one_in(2):
            return self.pick_recent(known)
        return self.compound_type(scope) if self.one_in(5) else self.scalar_type()

    def data_type(self, scope):
        return "unit" if self.one_in(25) else self.stored_type(scope)

    def function_type(self, scope, result):
        type_ = "unit" if self.one_in(6) else result
        for _ in range(1 + self.one_in(2)):
            parameter = self.data_type(scope)
            if self.one_in(5):
                parameter = self.pick((Reference(parameter), Array("int32", 4), Function(parameter, parameter)))
            type_ = Function(parameter, type_)
        return type_

    def declare_type(self):
        name, count = self.unique("t"), self.random.randint(1, 3)
        parts = [self.stored_type({}), *(self.data_type({}) for _ in range(count))]
        if self.one_in(2):
            labels = tuple(self.unique(self.pick(("length", "x", "tag"))) for _ in parts)
            self.declared.append(Product(tuple(parts), name, labels))
        else:
            cases = tuple((self.unique("Case"), None if self.one_in(3) else part) for part in parts[:3])
            self.declared.append(Variant(name, cases))
        return self.declared[-1]

    def all(self, scope, size, *types):
        return [self.any(scope, type_, size // len(types)) for type_ in types]

    def any(self, scope, type_, size):
        if isinstance(type_, (Array, Reference)):
            return self._memory(scope, type_, size)
        if 0 < size <= 3 and self.one_in(4) and (made := effects.disturbed(self, scope, type_, 0)):
            return made
        if size <= 1 or (size <= 3 and self.one_in(3)):
            return self._leaf(scope, type_)
        own = effects.STATEMENTS if type_ == "unit" else values.rules_for(type_)
        for _ in range(5):
            kind = self.random.randrange(10)
            if kind in (4, 5, 6) and size > 3:
                rule = self.pick(control.TRANSPARENT)
                return rule(self, scope, type_, size, lambda inner, rest: self.any(inner, type_, rest))
            rule = self.pick(own if kind < 7 else _OTHERS)
            if size < 5 and rule in (control.looped, control.unfolded, control.stateful, control.chosen):
                continue
            if (made := rule(self, scope, type_, size - 1)) is not None:
                return made
        return self._leaf(scope, type_)

    def function(self, scope, type_, size):
        """A `fun`, since a closure that is computed at the top level cannot change what it has captured."""
        return values.abstracted(self, scope, type_, size)

    def _memory(self, scope, type_, size):
        found = [name for name, entry in scope.items() if entry.type == type_ and entry.kind != "table"]
        if found and not self.one_in(4):
            return variable(self.pick(found), type_)
        return values.allocated(self, scope, type_, size - 1) if size > 0 else plainest(type_)

    def _leaf(self, scope, type_):
        if isinstance(type_, Function):
            found = [name for name, entry in scope.items() if entry.type == type_]
            return variable(self.pick(found), type_) if found else values.abstracted(self, scope, type_, 1)
        if type_ == "unit":
            return (not self.one_in(3) and effects.written(self, scope, type_, 0)) or plainest(type_)
        if (type_ == model.GENERIC or not self.one_in(4)) and (made := effects.read(self, scope, type_, 0)):
            return made
        if type_ in self.numbers and self.one_in(2) and (made := values.loaded(self, scope, type_, 0)):
            return made
        if type_ == "bool" and not self.one_in(4):
            return values.tested(self, scope, type_, 0)
        if isinstance(type_, (Product, Variant)) and not self.one_in(3):
            return values.rules_for(type_)[0](self, scope, type_, 0)
        return constant(model.random_value(self.random, type_), type_)
