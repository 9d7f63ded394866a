"""Rules for names, branches, loops and helpers, which give a value of any type.

The rule leaves effects under constant conditions open, so a condition that may have one under it is mixed with a
thread's position.
"""

from tests.random_programs import model, patterns
from tests.random_programs.launches import accesses
from tests.random_programs.launches import operations as op
from tests.random_programs.launches.accesses import FALSE, TRUE, fixed
from tests.random_programs.model import Product, Variant
from tests.random_programs.trees import constant, node, strict

ARRAY_LENGTH = 4
VARIABLES = ("mut", "mut", "ref", "array", "array")
_KINDS = ("let", "let", "let", "id", *VARIABLES)
_SALTS = (
    ("thread_idx_x", lambda place: place.x),
    ("(thread_idx_x lsr 1)", lambda place: place.x >> 1),
    ("(global_idx_x lxor 5)", lambda place: place.id ^ 5),
    ("(thread_idx_x + block_idx_x)", lambda place: place.x + place.block),
)


def salt(make):
    """A number that differs between threads, and is the same in the rows of a block."""
    text, compute = make.pick(_SALTS)
    return node("int32", text, op.Position(compute))


def _salted(make, operand, mask):
    return strict(None, f"(($ lxor $) land {mask})", lambda x, y: (x ^ y) & mask, operand, fixed(salt(make)))


def _visible(scope):
    return [name for name in scope.names if name.is_clean or not scope.is_clean]


def _element(make, scope, size):
    if make.one_in(3):
        return fixed(constant(make.random.randrange(ARRAY_LENGTH), "int32"))
    return accesses.index_below(make, scope, size, ARRAY_LENGTH)


def whole(make, scope, name, size):
    """All that a name holds, or an element of an array."""
    if name.kind == "array":
        return node(name.type, f"{name.text}.($)", op.Read(name.text), _element(make, scope, size))
    return node(name.type, f"(!{name.text})" if name.kind == "ref" else name.text, op.Read(name.text))


def read(make, scope, type_, size):
    found = [(name, field) for name in _visible(scope) for field in op.fields_of(name.type) if field[0] == type_]
    if not found:
        return None
    name, field = make.pick_recent(found)
    tree = whole(make, scope.but(names=()) if size <= 0 else scope, name, size)
    return accesses.selected(tree, *field)


def assigned(make, scope, type_, size, name=None):
    found = [each for each in scope.names if each.kind != "let" and not (each.is_clean and scope.is_in_doubt)]
    found = [each for each in found if name in (None, each)]
    if scope.is_pure or not found:
        return None
    name = make.pick_recent(found)
    field, path, text = make.pick(op.fields_of(name.type))
    inner = scope.but(is_clean=scope.is_clean or name.is_clean)
    index = [_element(make, inner, size // 3)] if name.kind == "array" else []
    place = {"array": f"{name.text}.($)", "ref": f"(!{name.text})"}.get(name.kind, name.text)
    form = f"({place}{text} <- $)" if path or index else f"({name.text} := $)"
    return node("unit", form, op.Assign(name.text, path, field), *index, make.any(inner, field, size))


def binder(make, scope, size, wanted="unit", kinds=_KINDS):
    """A random `let`: its text, its meaning, its value, and the scope after it."""
    kind = make.pick(kinds)
    name = make.unique({"id": "i", "array": "row"}.get(kind, "x"))
    if kind == "id":
        value, type_ = accesses.typed_id(make, scope)
        return f"let {name} = $ in\n", op.Step(patterns.ANYTHING), value, scope.but(ids=(*scope.ids, (name, type_)))
    type_ = wanted if wanted != "unit" and make.one_in(2) else make.data_type(scope)
    if kinds is VARIABLES and make.one_in(3):
        type_ = make.pick(make.records)
    inner = make.clean(scope) if make.one_in(5) else scope
    pattern, types = patterns.named(name), {name: type_}
    if kind == "array":
        parts = make.all(inner, size, type_, type_)
        form, build = make.pick(
            (
                ("(let (p, q) = ($, $) in [| p; q; q; p |])", lambda p, q: (p, q, q, p)),
                (f"[| $; $; {' ; '.join([model.literal(model.zero(type_), type_)] * 2)} |]", None),
            )
        )
        value = node(None, form, op.Rearrange(build or (lambda p, q: (p, q, *[model.zero(type_)] * 2))), *parts)
    else:
        value = make.any(inner, type_, size)
    if kind == "let" and isinstance(type_, Product) and make.one_in(2):
        types = {make.unique("x"): member for member in type_.members}
        pattern = patterns.product(type_, [patterns.named(each) for each in types])
    text = f"let {pattern.text} = {f'{kind} ' * (kind in ('mut', 'ref'))}$ in\n"
    return text, op.Step(pattern, tuple(types)), value, inner.with_names(types, kind).but(is_clean=scope.is_clean)


def sequence(first, rest):
    return node(rest.type, "($;\n$)", op.Step(patterns.ANYTHING), first, rest)


def chained(make, scope, type_, size):
    if not scope.is_pure and make.one_in(2):
        return sequence(*make.all(scope, size, "unit", type_))
    text, meaning, value, inner = binder(make, scope, size // 3, type_)
    return node(type_, f"({text}$)", meaning, value, make.any(inner, type_, size * 2 // 3))


def _divided_scopes(make, scope):
    """The scope of a condition that differs between threads, and that of the code under it."""
    test = make.clean(scope) if make.one_in(3) else scope
    return test, scope.but(is_uniform=False, is_in_doubt=scope.is_in_doubt or (make.may_miss and not test.is_clean))


def _test(make, scope, size, operand=None):
    """True for half or three quarters of the threads."""
    salted = _salted(make, operand or make.any(scope, "int32", size), make.pick((1, 3)))
    return strict(None, "($ <> 0)", lambda x: x != 0, salted)


def _if(make, scope, type_, size, test, bounded=(), scopes=None):
    first, second = scopes or (scope, scope)
    meaning, then = op.Branch((TRUE, FALSE), type_, bounded=bounded), make.any(first, type_, size // 2)
    if type_ == "unit" and bounded != (1,) and make.one_in(2):
        return node(type_, "(if $ then\n$)", meaning, test, then, fixed(constant((), "unit")))
    return node(type_, "(if $\nthen $\nelse $)", meaning, test, then, make.any(second, type_, size // 2))


def _lazy(operator, left, right, bounded=()):
    order = (TRUE, FALSE) if operator == "&&" else (FALSE, TRUE)
    decided = fixed(constant(operator == "||", "bool"))
    return node("bool", f"($ {operator} $)", op.Branch(order, "bool", bounded=bounded), left, right, decided)


def short_circuit(make, scope, type_, size):
    test, under = _divided_scopes(make, scope)
    return _lazy(make.pick(("&&", "||")), _test(make, test, size // 2), make.any(under, "bool", size // 2))


def conditional(make, scope, type_, size):
    test, under = _divided_scopes(make, scope)
    if type_ != "unit" and make.one_in(4):
        return _if(make, under.but(is_pure=True), type_, size * 2 // 3, make.any(test, "bool", size // 3))
    condition = _test(make, test, size // 3)
    if make.one_in(4):
        right = _test(make, under.but(is_clean=test.is_clean), size // 4)
        condition = fixed(_lazy(make.pick(("&&", "||")), condition, right))
    return _if(make, under, type_, size * 2 // 3, condition)


def awaited(make, scope, type_, size):
    """A branch on something that its own statement has to do first."""
    if make.may_miss or scope.is_pure:
        return None
    under = scope.but(is_uniform=False)
    variables = [name for name in scope.names if name.kind in ("mut", "ref") and name.type == "int32"]
    if variables and make.one_in(2):
        name = make.pick(variables)
        change = assigned(make, under, "unit", size // 3, name)
        change = looped(make, under, "unit", 2, change) if make.one_in(2) else change
        operand = sequence(change, whole(make, scope, name, 0))
    else:
        operand = accesses.atomic(make, scope, "int32", 1)
    return operand and _if(make, under, type_, size, _test(make, scope, 0, operand))


def bounded(make, scope, type_, size):
    """A test of the id. Most put an upper bound on it, under which nothing is guarded."""
    (id_, integer), under = accesses.typed_id(make, scope), scope.but(is_uniform=False)
    vectors = [each for each in make.vectors if each.role in ("in", "out") and each.covers is None]
    if vectors and not make.one_in(3):
        vector = make.pick(vectors)
        name, limit = vector.name, node("int32", f"(Vector.length {vector.name})", op.Length(vector))
    else:
        name, limit = "n", node("int32", "n", op.Position(lambda place: place.n))
    limit, inside = fixed(accesses.converted(fixed(limit), integer)), under.but(limits=(*scope.limits, name))
    form, holds, arm = make.pick(
        (
            *[("($ < $)", lambda i, n: i < n, 0)] * 3,
            ("($ >= $)", lambda i, n: i >= n, 1),
            ("(not ($ < $))", lambda i, n: i >= n, 1),
            ("($ = $)", lambda i, n: i == n, None),
            ("($ <> $)", lambda i, n: i != n, None),
        )
    )
    test = strict(None, form, holds, id_, limit)
    if arm == 0 and make.one_in(4):
        test = strict(None, "($ > $)", lambda n, i: n > i, limit, id_)
    if arm == 0 and integer[0] == "i" and make.one_in(4):
        test = strict(None, "($ <= $ - 1)", holds, id_, limit)
    if arm is None and make.one_in(3):
        test = strict(None, "($ < ($ lxor 1))", lambda i, same: i < same ^ 1, id_, id_)
    if arm is None:
        return _if(make, under, type_, size, test)
    if make.one_in(4):
        test = fixed(_lazy(("&&", "||")[arm], test, _test(make, make.clean(inside), size // 4), bounded=(0,)))
    elif make.one_in(5):
        test = fixed(_lazy(("&&", "||")[arm], _test(make, make.clean(scope), size // 4), test))
    return _if(make, under, type_, size, test, (arm,), (inside, under) if arm == 0 else (under, inside))


def _variant_subject(make, scope, size):
    """A variant, and whether its tag is certain not to be a constant."""
    known = [name.type for name in _visible(scope) if isinstance(name.type, Variant)]
    type_ = make.pick(known) if known and not make.one_in(3) else make.pick(make.variants)
    if make.one_in(4) and (load := accesses.edge_load(make, scope, type_, 0)):
        return fixed(load), type_, True
    if make.one_in(2):
        return make.any(scope, type_, size), type_, False
    tag, under = make.random.randrange(1, len(type_.cases)), scope.but(is_uniform=False, is_pure=True)
    payload = make.any(under, type_.cases[tag][1], size)
    some = node(None, f"{type_.cases[tag][0]} $", op.Rearrange(lambda value: (tag, value)), payload)
    parts = _test(make, make.clean(scope) if make.one_in(2) else scope, 1), some, fixed(constant((0, ()), type_))
    return node(None, "(if $ then $ else $)", op.Branch((TRUE, FALSE), type_), *parts), type_, True


def matched(make, scope, type_, size):
    test, under = _divided_scopes(make, scope)
    if make.one_in(4):
        subject = _salted(make, make.any(test, "int32", size // 4), 3)
        numbers = [patterns.Pattern(str(at), lambda value, _, at=at: value == at) for at in range(make.pick((2, 3)))]
        arms = [(pattern, {}) for pattern in (*numbers, patterns.ANYTHING)]
    else:
        subject, variant, is_dynamic = _variant_subject(make, test, size // 3)
        if type_ == "unit" and not is_dynamic:
            return matched(make, scope, type_, size)
        under, arms = under.but(is_pure=under.is_pure or not is_dynamic), []
        for tag, (_, payload) in enumerate(variant.cases):
            name = make.unique("x")
            arms.append((patterns.constructor(variant, tag, patterns.named(name)), {name: payload} if payload else {}))

    def inside(types):
        return under.but(is_clean=test.is_clean).with_names(types).but(is_clean=under.is_clean)

    if arms[-1][1] and make.one_in(4):
        (pattern, types), other = arms[-1], fixed(constant(model.random_value(make.random, type_), type_))
        guard = _test(make, inside(types).but(is_clean=test.is_clean), size // 4)
        parts = guard, make.any(inside(types), type_, size // 2), other
        arms = [(pattern, types), (patterns.ANYTHING, {})]
        bodies = [node(None, "when $ -> $", op.Branch((TRUE, FALSE), type_), *parts), other]
        texts = f"\n| {pattern.text} $\n| _ -> $"
    else:
        bodies = [make.any(inside(types), type_, size * 2 // 3 // len(arms) + 1) for _, types in arms]
        texts = "".join(f"\n| {pattern.text} -> $" for pattern, _ in arms)
    names = tuple(name for _, types in arms for name in types)
    return node(
        type_, f"(match $ with{texts})", op.Branch(tuple(arm[0] for arm in arms), type_, names), subject, *bodies
    )


def looped(make, scope, type_, size, body=None):
    counter, is_while = make.unique("k"), make.one_in(3) and make.may_sink(scope)
    test, under = _divided_scopes(make, scope)
    if is_while:
        test, under = make.clean(scope).but(is_pure=True), scope.but(is_uniform=False)
        form = f"(let {counter} = mut 0 in while {counter} < $ do\n{counter} := {counter} + 1;\n$ done)"
    else:
        form = f"(for {counter} = 1 to $ do\n$ done)"
        under = under.but(is_clean=test.is_clean).with_names({counter: "int32"}).but(is_clean=under.is_clean)
    rounds = _salted(make, make.any(test, "int32", size // 4), 3)
    return node("unit", form, op.Loop(counter, is_while), rounds, body or make.any(under, "unit", size * 3 // 4))


def changed(make, scope, type_, size):
    """Control over little but assignments, whose condition is likely to be an element that may be missing."""
    rule = make.pick((conditional, conditional, matched, matched, looped, assigned, assigned))
    return rule(make, scope.but(favourite=assigned), type_, min(size, 8))


def protected(make, scope, type_, size):
    """An edge store whose value takes several steps, and strays wherever the store does."""
    return accesses.edge_store(make, scope.but(favourite=accesses.partner_load), type_, 5)


def acting_first(make, scope, type_, size):
    """A statement that has an effect in one operand, and in the next one something that may start afresh."""
    if not make.may_sink(scope) or (effect := accesses.atomic(make, scope, "int32", 1)) is None:
        return None
    inner = "int32" if type_ == "unit" else type_
    rule = make.pick((*[chained, called, folded, _after_loop] * 2, awaited, matched, conditional, bounded))
    if (value := rule(make, scope, inner, size)) is None:
        return None
    if inner == "int32" and make.one_in(2):
        both = strict(inner, "($ lxor $)", lambda x, y: x ^ y, *make.pick(((effect, value),) * 2 + ((value, effect),)))
    else:
        both = node(inner, "(snd ($, $))", op.Rearrange(lambda _, second: second), effect, value)
    return both if type_ != "unit" else accesses.edge_store(make, scope, type_, 0, both) if not make.has_rows else None


def _after_loop(make, scope, type_, size):
    """A variable that a loop has changed, and then perhaps a branch on it."""
    name = make.unique("x")
    inner = scope.with_names({name: "int32"}, "mut")
    variable, under = inner.names[-1], inner.but(is_uniform=False)
    loop = looped(make, make.clean(inner), "unit", 2, assigned(make, under, "unit", size // 2, variable))
    rest = _if(make, under.but(is_pure=True), type_, size // 2, _test(make, inner, 0, whole(make, inner, variable, 0)))
    step = op.Step(patterns.named(name), (name,))
    return node(type_, f"(let {name} = mut $ in\n$)", step, make.any(scope, "int32", 1), sequence(loop, rest))


def folded(make, scope, type_, size):
    if scope.is_in_doubt:
        return None
    total, under = make.unique("total"), scope.but(is_uniform=False)
    parts = make.any(under.with_names({total: type_}), type_, size * 2 // 3), make.any(scope, type_, size // 4)
    if make.one_in(2):
        form, rounds = f"(Array.fold_left (fun ({total} : {type_}) _ ->\n$) $ [| 0; 0 |])", fixed(constant(2, "int32"))
    else:
        form = f"(let rec go ({total} : {type_}) left = if left <= 0 then {total} else go\n$ (left - 1) in\ngo $ $)"
        rounds = _salted(make, make.any(make.clean(scope), "int32", 1), 3)
    return node(type_, form, op.Fold(total), *parts, rounds)


def called(make, scope, type_, size):
    """A closure, or a helper that is given the id, some values, and the references that it uses."""
    types = {make.unique("p"): make.data_type(scope) for _ in range(make.pick((1, 1, 2)))}
    if type_ != "unit" and make.one_in(2):
        types[make.unique("p")] = type_
    arguments = make.all(scope, size // 2, *types.values())
    if len(types) == 1 and make.one_in(2):
        ((name, parameter),) = types.items()
        body, meaning = make.any(scope.with_names(types), type_, size), op.Call(((name, parameter),), is_closure=True)
        return node(type_, f"($ |> (fun ({name} : {parameter}) ->\n$))", meaning, *arguments, body)
    (id_, integer), own = accesses.typed_id(make, scope), make.unique("i")
    is_pure = type_ != "unit" and make.one_in(2)
    references = tuple(name for name in scope.names if name.kind in ("ref", "array") and not is_pure)
    inner = scope.but(names=references, ids=((own, integer),), is_pure=scope.is_pure or is_pure).with_names(types)
    meaning = op.Call(((own, integer), *types.items()), tuple(name.text for name in references))
    form = f"(helper{' $' * (len(types) + 2)})"
    return node(type_, form, meaning, id_, *arguments, make.any(inner, type_, max(size * 2 // 3, 4)))


def projected(make, scope, type_, size):
    """A value that has another beside it for a while, which may be missing when it is not."""
    other = make.data_type(scope)
    kind = make.random.randrange(3)
    if kind == 0:
        test, _ = _divided_scopes(make, scope)
        meaning = op.Rearrange(lambda c, x, y: op.missing(type_) if c is op.MISSING else x if c else y)
        return node(type_, "(choose $ $ $)", meaning, _test(make, test, 1), *make.all(scope, size, type_, type_))
    pair = Product((type_, other) if kind == 1 else (other, type_))
    found = [name.type for name in _visible(scope) if isinstance(name.type, Product) and not name.type.labels]
    pair = make.pick([each for each in found if each.members[kind - 1] == type_] or [pair])
    whole_pair = read(make, scope, pair, 0) or node(
        pair, "($, $)", op.Rearrange(lambda *both: both), *make.all(scope, size, *pair.members)
    )
    return node(type_, f"({('fst', 'snd')[kind - 1]} $)", op.Rearrange(lambda both: both[kind - 1]), whole_pair)
