"""Rules for binding, branching, calling and recursion, which give a value of any type.

`result(scope, size)` makes what stands in tail position.
"""

from tests.random_programs import model, patterns, values
from tests.random_programs.model import Array, Function, Product, Reference, Variant
from tests.random_programs.trees import bound, node, strict, variable

_KINDS = ("let", "let", "pattern", "mut", "mut", "ref", "array", "function", "function")


def branch(make, scope, type_, size, result):
    parts = make.any(scope, "bool", size // 3), result(scope, size // 3), result(scope, size // 3)
    return node(type_, "(if $\nthen $\nelse $)", lambda env, c, a, b: a(env) if c(env) else b(env), *parts)


def sequence(make, scope, type_, size, result):
    return strict(type_, "($;\n$)", lambda _, last: last, make.any(scope, "unit", size // 2), result(scope, size // 2))


def _final_result(type_):
    return _final_result(type_.result) if isinstance(type_, Function) else type_


def binder(make, scope, size, wanted="unit", kinds=_KINDS):
    """A random `let`: its text, its value, the scope after it, and a function that extends an environment.

    What it binds is mostly made of the `wanted` type, so that it is likely to be used.
    """
    kind, wanted = make.pick(kinds), _final_result(wanted)
    is_useful = model.is_data(wanted) and wanted not in ("unit", model.GENERIC) and not make.one_in(4)
    type_ = wanted if is_useful else make.stored_type(scope) if kind == "array" else make.data_type(scope)
    if kind == "pattern":
        pattern, inner = make.total_pattern(scope, type_)
    else:
        if kind == "function":
            type_ = make.function_type(scope, type_)
        elif kind in ("ref", "array"):
            type_ = Reference(type_) if kind == "ref" else Array(type_, make.pick((1, 2, 4, 4, 16)))
        pattern = patterns.named(name := make.name())
        inner = make.extended(scope, {name: type_}, kind)

    def extend(env, value):
        pattern.match(value, found := {})
        return bound(env, **found)

    return f"let {pattern.text} = {'mut ' * (kind == 'mut')}$ in\n", make.any(scope, type_, size), inner, extend


def let(make, scope, type_, size, result, kinds=_KINDS):
    text, value, inner, extend = binder(make, scope, size // 3, type_, kinds)
    return node(
        type_, f"({text}$)", lambda env, e, rest: rest(extend(env, e(env))), value, result(inner, size * 2 // 3)
    )


def match(make, scope, type_, size, result):
    subject = make.pick((make.data_type(scope), make.compound_type(scope), make.compound_type(scope)))
    arms, children, texts = [], [make.any(scope, subject, size // 3)], []

    def add(build, may_guard):
        maker = make.pattern_maker()
        pattern = build(maker)
        inner, is_guarded = make.extended(scope, maker.names), may_guard and make.one_in(3)
        if is_guarded:
            children.append(make.any(inner, "bool", size // 5))
        children.append(result(inner, size // 4))
        arms.append((pattern, is_guarded))
        texts.append(f"\n| {pattern.text}{' when $' * is_guarded} -> $")

    for _ in range(make.random.randint(not isinstance(subject, Variant), 2)):
        add(lambda maker: maker.partial(subject), True)
    if isinstance(subject, Variant) and make.one_in(2):
        for tag, (_, payload) in enumerate(subject.cases):
            add(
                lambda maker, t=tag, p=payload: patterns.constructor(
                    subject, t, maker.total(p) if p else patterns.ANYTHING
                ),
                False,
            )
    else:
        add(lambda maker: maker.total(subject), False)

    def meaning(env, first, *rest):
        value, parts = first(env), iter(rest)
        for pattern, is_guarded in arms:
            guard, body = next(parts) if is_guarded else None, next(parts)
            if pattern.match(value, found := {}):
                inner = bound(env, **found)
                if guard is None or guard(inner):
                    return body(inner)
        raise AssertionError("the arms are exhaustive")

    return node(type_, f"(match ($ : {subject}) with{''.join(texts)})", meaning, *children)


TRANSPARENT = (let, let, branch, branch, sequence, sequence, match)


def stateful(make, scope, type_, size):
    """A fresh variable, and an operation whose operands may read it and change it."""
    if not (model.is_data(type_) and (rules := values.rules_for(type_))):
        return None

    def operation(inner, _):
        return make.pick(rules[:3])(make, inner, type_, 6) or make.any(inner, type_, 6)

    return let(make, scope, type_, size, operation, ("mut", "mut", "ref", "array"))


def chosen(make, scope, type_, size):
    """A call of a closure that a branch made out of its own locals."""
    if not model.is_data(type_):
        return None
    function = Function(make.data_type(scope), type_)

    def closure(inner, _):
        return let(make, inner, function, 6, lambda own, _: values.abstracted(make, own, function, 3))

    choice = make.pick((branch, branch, match))(make, scope, function, 3, closure)
    return strict(type_, "($ $)", _call, choice, make.any(scope, function.parameter, size // 2))


def _call(function, *arguments):
    for argument in arguments:
        function = function(argument)
    return function


def called(make, scope, type_, size):
    """A call of a function in scope, with as many arguments as give the type."""
    found = []
    for name, entry in scope.items():
        parameters, rest = [], entry.type
        while isinstance(rest, Function):
            parameters, rest = [*parameters, rest.parameter], rest.result
            if rest == type_:
                found.append((variable(name, entry.type), parameters))
        if entry.kind == "generic" and type_ in make.numbers:
            found.append((node(None, name, lambda env, n=name: env[n][0](type_)), [type_, type_]))
    if not found:
        return None
    function, parameters = make.pick_recent(found)
    return call(function, type_, make.all(scope, size, *parameters))


def call(function, type_, arguments):
    form = f"({function}{' $' * len(arguments)})"
    return node(type_, form, lambda env, *parts: _call(function(env), *[part(env) for part in parts]), *arguments)


def applied(make, scope, type_, size):
    first, second = make.data_type(scope), make.data_type(scope)
    function = Function(first, type_)
    form, meaning, types = make.pick(
        (
            ("($ $)", _call, (function, first)),
            ("($ $ $)", _call, (Function(second, function), second, first)),
            ("($ |> $)", lambda x, f: f(x), (first, function)),
            ("($ @@ $)", _call, (function, first)),
            ("(twice $ $)", lambda f, x: f(f(x)), (Function(type_, type_), type_)),
            ("(choose $ $ $)", lambda c, x, y: x if c else y, ("bool", type_, type_)),
            ("(fst ($, $))", lambda x, _: x, (type_, first)),
        )
    )
    if "twice" in form and not model.is_data(type_):
        return None
    return strict(type_, form, meaning, *make.all(scope, size, *types))


def projected(make, scope, type_, size):
    if not model.is_data(type_) or type_ == model.GENERIC:
        return None
    records = [record for record in make.declared if isinstance(record, Product) and type_ in record.members]
    if records and make.one_in(2):
        record = make.pick(records)
        at = record.members.index(type_)
        return strict(type_, f"($).{record.labels[at]}", lambda value: value[at], make.any(scope, record, size))
    pair = Product((type_, make.data_type(scope)))
    form, meaning, types = make.pick(
        (
            (
                "(match ($, $) with (Some e, _) | (None, e) -> e)",
                lambda maybe, other: maybe[1] if maybe[0] else other,
                (model.option(type_), type_),
            ),
            ("(snd (swap $))", lambda both: both[0], (pair,)),
            ("(or_else $ $)", lambda maybe, other: maybe[1] if maybe[0] else other, (model.option(type_), type_)),
        )
    )
    return strict(type_, form, meaning, *make.all(scope, size, *types))


def _recursion(make, scope, type_, size, step, depth, wrapper="$"):
    """`let rec go n x y = if n <= 0 then ... else STEP in go DEPTH ...`. Only `again` mentions `go` and `n`."""
    types = [make.data_type(scope) for _ in range(make.pick((1, 2, 2, 3)))]
    types = [other if make.one_in(4) or type_ == model.GENERIC else type_ for other in types]
    names = make.names(len(types))
    inner = make.extended(scope, dict(zip(names, types, strict=True)))
    go, left = make.unique("go"), make.unique("left")

    def again(scope, size):
        form = f"({go} ({left} - 1){' $' * len(types)})"
        arguments = make.all(scope, size, *types)
        for at, other in enumerate(make.random.sample(names, len(names))):
            if scope[other].type == types[at] and make.one_in(2):
                arguments[at] = variable(other, types[at])
        return node(type_, form, lambda env, *parts: env[go][0](env[left][0] - 1, *[e(env) for e in parts]), *arguments)

    def meaning(env, last, more, count, *first):
        def function(rounds, *state):
            env["fuel"].burn()
            own = bound(env, **{go: function, left: rounds}, **dict(zip(names, state, strict=True)))
            return last(own) if rounds <= 0 else more(own)

        return function(count(env) & 3, *[part(env) for part in first])

    parameters = " ".join(f"({name} : {parameter})" for name, parameter in zip(names, types, strict=True))
    body = wrapper.replace("$", f"if {left} <= 0 then $\nelse $")
    form = f"(let rec {go} {left} {parameters} : {type_} =\n{body} in\n{go} ($ land 3){' $' * len(types)})"
    parts = make.any(inner, type_, size // 5), step(inner, size // 2, again), depth
    return node(type_, form, meaning, *parts, *make.all(scope, size // 4, *types))


def _rounds(make, scope):
    return variable("tid", "int32") if "tid" in scope and make.one_in(2) else make.any(scope, "int32", 2)


def looped(make, scope, type_, size):
    def step(scope, size, again):
        def tail(scope, size):
            if size < 4 or make.one_in(4):
                return make.any(scope, type_, size) if make.one_in(4) else again(scope, size + 2)
            if type_ == "bool" and make.one_in(2):
                return values.short_circuit(make, make.any(scope, type_, size // 2), tail(scope, size // 2))
            return make.pick(TRANSPARENT)(make, scope, type_, size, tail)

        return tail(scope, size)

    return _recursion(make, scope, type_, size, step, _rounds(make, scope)) if model.is_data(type_) else None


def unfolded(make, scope, type_, size):
    def step(scope, size, again):
        name = make.name()
        rest = make.any(make.extended(scope, {name: type_}), type_, size // 2)
        form = f"(let {name} = $ in $)"
        return node(type_, form, lambda env, e, rest: rest(bound(env, **{name: e(env)})), again(scope, size // 2), rest)

    if not model.is_data(type_):
        return None
    size = min(size, 16)
    if make.one_in(2):
        return _recursion(make, scope, type_, size, step, _rounds(make, scope), 'pragma ["sarek.inline 3"] ($)')
    depth = make.random.randrange(3)
    return _recursion(make, scope, type_, size, step, node("int32", str(depth), lambda _: depth))
