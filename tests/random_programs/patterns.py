"""Random patterns."""

from dataclasses import dataclass

from tests.random_programs import model


@dataclass(frozen=True)
class Pattern:
    """`match(value, found)` says whether it matches, and puts what it binds in `found`."""

    text: str
    match: object


ANYTHING = Pattern("_", lambda value, found: True)


def named(name, inner=ANYTHING):
    def match(value, found):
        found[name] = value
        return inner.match(value, found)

    return Pattern(name if inner is ANYTHING else f"({inner.text} as {name})", match)


def product(type_, members):
    def match(value, found):
        return all(member.match(part, found) for member, part in zip(members, value, strict=True))

    return Pattern(type_.written([member.text for member in members]), match)


def constructor(type_, tag, inner):
    name, payload = type_.cases[tag]
    text = name if payload is None else f"({name} {inner.text})"
    return Pattern(text, lambda value, found: value[0] == tag and inner.match(value[1], found))


def either(first, second):
    return Pattern(f"({first.text} | {second.text})", lambda *both: first.match(*both) or second.match(*both))


def _parts(type_):
    if isinstance(type_, model.Variant):
        return [payload for _, payload in type_.cases]
    return type_.members if isinstance(type_, model.Product) else ()


def _inside(type_):
    return [type_, *(inner for part in _parts(type_) if part is not None for inner in _inside(part))]


class PatternMaker:
    """Makes one pattern. It takes its names from `unused`, and lists them with their types in `names`."""

    def __init__(self, random, unused):
        self.random = random
        self.unused = unused
        self.names = {}

    def _name(self, type_):
        name = self.unused.pop(self.random.randrange(len(self.unused)))
        self.names[name] = type_
        return name

    def total(self, type_):
        """One that cannot fail."""
        if isinstance(type_, model.Product) and self.random.randrange(3):
            return product(type_, [self.total(member) for member in type_.members])
        return named(self._name(type_)) if self.unused and self.random.randrange(5) else ANYTHING

    def partial(self, type_):
        kind = self.random.randrange(6) if self.unused else 0
        if kind == 5:
            wanted = self.random.choice(_inside(type_))
            name = self._name(wanted)
            return either(self._holding(type_, name, wanted), self._holding(type_, name, wanted))
        if kind == 4:
            return named(self._name(type_), self._test(type_, self.partial))
        return self._test(type_, self.total if kind == 3 else self.partial)

    def _closed(self, type_):
        kind = self.random.randrange(4)
        if kind == 3:
            return either(self._test(type_, self._closed), self._test(type_, self._closed))
        return self._test(type_, self._closed) if kind == 2 else ANYTHING

    def _test(self, type_, inner):
        if isinstance(type_, model.Product):
            return product(type_, [inner(member) for member in type_.members])
        if isinstance(type_, model.Variant):
            tag = self.random.randrange(len(type_.cases))
            payload = type_.cases[tag][1]
            return constructor(type_, tag, ANYTHING if payload is None else inner(payload))
        if type_ in (*model.INTEGERS, "bool", "unit") and self.random.randrange(3):
            wanted = model.random_value(self.random, type_)
            return Pattern(model.literal(wanted, type_), lambda value, found: value == wanted)
        return self.total(type_) if inner != self._closed else ANYTHING

    def _holding(self, type_, name, wanted):
        """One that binds just `name`, at some place of the `wanted` type."""
        if type_ == wanted:
            return named(name, self._closed(type_))
        parts = _parts(type_)
        at = self.random.choice([at for at, part in enumerate(parts) if part is not None and wanted in _inside(part)])
        inner = self._holding(parts[at], name, wanted)
        if isinstance(type_, model.Variant):
            return constructor(type_, at, inner)
        return product(type_, [inner if other == at else self._closed(part) for other, part in enumerate(parts)])
