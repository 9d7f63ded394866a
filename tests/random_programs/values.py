"""Rules that build a value of a given type from smaller ones.

Every rule takes the `Maker`, the scope, the type and a size to share out. It gives None where it does not apply.
"""

from tests.random_programs import model
from tests.random_programs.model import INTEGERS, Array, Function, Product, Reference, Variant, fit
from tests.random_programs.trees import bound, constant, node, strict

INPUT_LENGTH = 64


def _numeric(type_, form, function, *children):
    """In a generic helper, the environment says which type is meant."""

    def meaning(env, *parts):
        return fit(
            function(*[part(env) for part in parts]), env.get(model.GENERIC) if type_ == model.GENERIC else type_
        )

    return node(type_, form, meaning, *children)


def ring(make, scope, type_, size):
    name = make.pick(model.RING)
    return _numeric(
        type_, f"($ {name}{make.pick(('', '.'))} $)", model.RING[name], *make.all(scope, size, type_, type_)
    )


def extreme(make, scope, type_, size):
    form, function, count = make.pick(
        (
            ("(- $)", lambda x: -x, 1),
            ("(abs $)", abs, 1),
            ("(min $ $)", min, 2),
            ("(max $ $)", max, 2),
            ("(let (e, l, h) = ($, $, $) in clamp e (min l h) (max l h))", lambda *three: sorted(three)[1], 3),
        )
    )
    return _numeric(type_, form, function, *make.all(scope, size, *[type_] * count))


def bitwise(make, scope, type_, size):
    if make.one_in(6):
        return _numeric(type_, "(lnot $)", lambda x: ~x, make.any(scope, type_, size))
    if make.one_in(8):
        bits = model.width(type_)
        return _numeric(type_, "(mul_hi $ $)", lambda x, y: x * y >> bits, *make.all(scope, size, type_, type_))
    name = make.pick(model.BITWISE)
    return _numeric(type_, f"($ {name} $)", model.BITWISE[name], *make.all(scope, size, type_, type_))


def shifted(make, scope, type_, size):
    name = make.pick(("lsl", "lsr", "asr"))
    operands = make.all(scope, size, type_, make.pick(INTEGERS))
    return strict(type_, f"($ {name} $)", lambda x, count: model.shift(name, x, count, type_), *operands)


def divided(make, scope, type_, size):
    name = make.pick(model.DIVISIONS)
    divide = model.DIVISIONS[name]
    if make.one_in(3):
        divisor = model.random_value(make.random, type_) or 5
        form = f"($ {name} {model.literal(divisor, type_)})"
        return _numeric(type_, form, lambda x: divide(x, divisor), make.any(scope, type_, size))
    form, function = make.pick(
        (
            (f"($ {name} ($ lor 1))", lambda x, y: divide(x, y | 1)),
            (f"($ {name} (($ land 15) + 1))", lambda x, y: divide(x, (y & 15) + 1)),
            (f"(let (n, d) = ($, $) in if d = 0 then n else n {name} d)", lambda x, y: divide(x, y) if y else x),
        )
    )
    return _numeric(type_, form, function, *make.all(scope, size, type_, type_))


def small(make, scope, type_, size):
    """Narrow ranges are what lets the compiler drop its care for the edge cases."""
    mask, offset = make.pick((3, 7, 31, 63, 255, 0x7FFFFFFF)), make.pick((0, 0, 1, 2, 32))
    return _numeric(type_, f"(($ land {mask}) - {offset})", lambda x: (x & mask) - offset, make.any(scope, type_, size))


def narrowed(make, scope, type_, size):
    """Tests a number against a constant, and in each branch does something to it that has an edge case close by."""
    lowest, highest = model.limits(type_)
    edge = model.wrap(make.pick((0, 0, -1, 1, 31, 32, 64, lowest, lowest + 1, highest, highest - 1)), type_)
    name = make.pick(model.ORDERINGS | model.EQUALITIES)
    holds = (model.ORDERINGS | model.EQUALITIES)[name]
    uses = (
        ("(e + 1) / 2", lambda e: model.quotient(fit(e + 1, type_), 2)),
        ("(e - 1) mod 4", lambda e: model.remainder(fit(e - 1, type_), 4)),
        ("e / 4", lambda e: model.quotient(e, 4)),
        ("e mod 3", lambda e: model.remainder(e, 3)),
        ("(-e) / 2", lambda e: model.quotient(fit(-e, type_), 2)),
        ("abs e mod 8", lambda e: model.remainder(fit(abs(e), type_), 8)),
        (f"{model.literal(5, type_)} lsl (e land 127)", lambda e: model.shift("lsl", 5, e, type_)),
        ("e lsr max e 0", lambda e: model.shift("lsr", e, max(e, 0), type_)),
    )
    (first, then), (second, otherwise) = make.pick(uses), make.pick(uses)
    form = f"(let e = $ in if e {name} {model.literal(edge, type_)} then {first} else {second})"
    return _numeric(type_, form, lambda e: then(e) if holds(e, edge) else otherwise(e), make.any(scope, type_, size))


def counted(make, scope, type_, size):
    if make.one_in(4):
        form = "(Int32.bits_of_float (abs $ + 1.0))"
        return strict(
            type_, form, lambda x: model.float_bits(fit(abs(x) + 1, "float32")), make.any(scope, "float32", size)
        )
    name, source = make.pick(("popcount", "clz", "ctz")), make.pick(INTEGERS)
    return strict(type_, f"({name} $)", lambda x: model.count_bits(name, x, source), make.any(scope, source, size))


def rounded(make, scope, type_, size):
    name = make.pick(model.ROUNDINGS)
    return _numeric(type_, f"({name} $)", lambda x: float(model.ROUNDINGS[name](x)), make.any(scope, type_, size))


def converted(make, scope, type_, size):
    source = make.pick(make.numbers if make.one_in(2) else (*make.numbers, *model.NARROW))
    form = make.pick((f"({type_.capitalize()}.of_{source} $)", f"({source.capitalize()}.to_{type_} $)"))
    operand = make.any(scope, source, size)
    if type_ in ("float16", "bfloat16") and source not in ("float16", "int8", "uint8"):
        if model.is_float(source):
            wide = "float32" if source == "bfloat16" else source
            limited = f"(clamp ({wide.capitalize()}.of_{source} $) (-60000.0) 60000.0)"
            form = f"({type_.capitalize()}.of_{wide} {limited})"
            return strict(type_, form, lambda x: fit(min(max(x, -60000.0), 60000.0), type_), operand)
        form = f"({type_.capitalize()}.of_int16 (Int16.of_{source} $))"
        return strict(type_, form, lambda x: model.convert(model.wrap(x, "int16"), type_), operand)
    return strict(type_, form, lambda x: model.convert(x, type_), operand)


def loaded(make, scope, type_, size):
    """An element of one of the kernel's inputs."""
    if "tid" not in scope:
        return None
    vector, element = ("floats", "float32") if model.is_float(type_) else ("longs", "int64")
    if type_ in ("int32", "uint32"):
        vector, element = "ints", "int32"
    form = f"({type_.capitalize()}.of_{element} {vector}.(($ + tid) land {INPUT_LENGTH - 1}))"

    def meaning(env, index):
        return model.convert(env[vector][(index(env) + env["tid"][0]) % INPUT_LENGTH], type_)

    index = make.any(scope, "int32", size) if size > 1 else constant(make.random.randrange(INPUT_LENGTH), "int32")
    return node(type_, form, meaning, index)


def compared(make, scope, type_, size):
    operand = model.GENERIC if "given" in scope and make.one_in(2) else make.pick((*make.numbers, "int32", "bool"))
    name = make.pick(model.ORDERINGS)
    return strict(type_, f"($ {name} $)", model.ORDERINGS[name], *make.all(scope, size, operand, operand))


def equated(make, scope, type_, size):
    operand, name = make.data_type(scope), make.pick(model.EQUALITIES)
    return strict(type_, f"($ {name} $)", model.EQUALITIES[name], *make.all(scope, size, operand, operand))


def tested(make, scope, type_, size):
    """True for about half of the threads."""
    return strict(type_, "($ land 1 = 0)", lambda x: x % 2 == 0, make.any(scope, make.pick(INTEGERS), size))


def logical(make, scope, type_, size):
    if make.one_in(4):
        return strict(type_, "(not $)", lambda x: not x, make.any(scope, type_, size))
    return short_circuit(make, *make.all(scope, size, type_, type_))


def short_circuit(make, left, right):
    if make.one_in(2):
        return node("bool", "($ && $)", lambda env, x, y: x(env) and y(env), left, right)
    return node("bool", "($ || $)", lambda env, x, y: x(env) or y(env), left, right)


def assembled(make, scope, type_, size):
    """A record's fields run in the order in which they are written."""
    if not type_.labels:
        return strict(
            type_, type_.written(["$"] * len(type_.members)), lambda *all_: all_, *make.all(scope, size, *type_.members)
        )
    order = make.random.sample(range(len(type_.members)), len(type_.members))
    has_base = len(order) > 1 and make.one_in(3)
    order = order[: make.random.randrange(1, len(order))] if has_base else order
    fields = "; ".join(f"{type_.labels[at]} = $" for at in order)

    def build(*values):
        members = dict(enumerate(values[0])) if has_base else {}
        members.update(zip(order, values[has_base:], strict=True))
        return tuple(members[at] for at in range(len(members)))

    parts = make.all(scope, size, *[type_] * has_base, *(type_.members[at] for at in order))
    return strict(type_, f"{{ {'($) with ' * has_base}{fields} }}", build, *parts)


def constructed(make, scope, type_, size):
    tag = make.random.randrange(len(type_.cases))
    name, payload = type_.cases[tag]
    if payload is None:
        return constant((tag, ()), type_)
    return strict(type_, f"({name} $)", lambda value: (tag, value), make.any(scope, payload, size))


def abstracted(make, scope, type_, size):
    pattern, inner = make.total_pattern(scope, type_.parameter)

    def meaning(env, body):
        def function(argument):
            env["fuel"].burn()
            pattern.match(argument, found := {})
            return body(bound(env, **found))

        return function

    return node(type_, f"(fun ({pattern.text} : {type_.parameter}) -> $)", meaning, make.any(inner, type_.result, size))


def section(make, scope, type_, size):
    if type_.parameter != type_.result or type_.result not in make.numbers:
        return None
    name, number = make.pick(model.RING), type_.result
    return strict(
        type_, f"(( {name} ) $)", lambda x: lambda y: fit(model.RING[name](x, y), number), make.any(scope, number, size)
    )


def composed(make, scope, type_, size):
    middle = make.data_type(scope)
    parts = make.all(scope, size, Function(middle, type_.result), Function(type_.parameter, middle))
    return strict(type_, "(compose $ $)", lambda f, g: lambda x: f(g(x)), *parts)


def allocated(make, scope, type_, size):
    if isinstance(type_, Reference):
        return strict(type_, "(ref $)", lambda value: [value], make.any(scope, type_.contents, size))
    length, element = type_.length, type_.element
    if length <= 4 and make.one_in(2):
        return strict(
            type_,
            f"[| {'; '.join('$' * length)} |]",
            lambda *all_: list(all_),
            *make.all(scope, size, *[element] * length),
        )
    if make.one_in(3):
        return strict(type_, f"(Array.make {length} $)", lambda value: [value] * length, make.any(scope, element, size))
    function = make.any(scope, Function("int32", element), size)
    return strict(type_, f"(Array.init {length} $)", lambda f: [f(at) for at in range(length)], function)


def rules_for(type_):
    """A rule that is listed twice is twice as likely."""
    if type_ in INTEGERS:
        shared = (ring, ring, ring, bitwise, shifted, divided, divided, small, narrowed, extreme, converted, loaded)
        return (*shared, counted) if type_ == "int32" else shared
    if type_ in ("float32", "float64"):
        return (ring, ring, ring, extreme, rounded, converted, loaded)
    if type_ in model.NARROW:
        return (converted,)
    by_class = {
        Product: (assembled,),
        Variant: (constructed,),
        Function: (abstracted, abstracted, abstracted, section, composed),
        Reference: (allocated,),
        Array: (allocated,),
    }
    by_name = {"bool": (compared, compared, equated, tested, logical), model.GENERIC: (ring, ring, extreme)}
    return by_class.get(type(type_)) or by_name.get(type_, ())
