"""Whole random kernels, with the launches that test them and the results that the model gives."""

import random as random_module
import re
from dataclasses import dataclass, replace

from tests.random_programs import model, patterns
from tests.random_programs.launches import accesses, collectives, flow
from tests.random_programs.launches import operations as op
from tests.random_programs.launches.facts import Facts
from tests.random_programs.launches.maker import DECLARED, KernelMaker, Scope
from tests.random_programs.launches.operations import GRID
from tests.random_programs.launches.threads import Launch, outcome_of
from tests.random_programs.model import Unportable, first_portable
from tests.random_programs.programs import STEPS
from tests.random_programs.trees import Node, node

LAUNCHES = 3
_ATTEMPTS = 6
_FOCUSED = {"change": flow.changed, "action": flow.acting_first, "protected": flow.protected}
_PRELUDE = {
    **{type_.name: type_.declaration() for type_ in DECLARED},
    "own_id": "let own_id () = global_idx_x",
    "spell_id": "let spell_id block size thread = (block * size) + thread",
    "slot": "let slot () = ((global_idx_y * global_size_x) + global_idx_x) lxor 1",
    "lane": "let lane () = (thread_idx_y * block_dim_x) + thread_idx_x",
    "choose": "let choose c x y = if c then x else y",
    "gcd": "let rec gcd (a : int32) b = if b = 0 then a else gcd b (a mod b)",
    "count_digits": (
        "let count_digits (x : int32) =\n  let rest = mut (x land 4095) in\n  let digits = mut 1 in\n"
        "  while rest >= 10 do rest := rest / 10; digits := digits + 1 done;\n  digits"
    ),
}


@dataclass(frozen=True)
class Program:
    """A kernel. `trials` pairs each launch with its outcome. The block is an attribute if it `is_fixed`."""

    tree: Node
    bounds: str
    is_fixed: bool
    trials: tuple

    def with_tree(self, tree):
        """Raises `Unportable`."""
        facts = Facts(tree)
        trials = tuple((launch, outcome_of(facts, self.bounds, launch)) for launch, _ in self.trials)
        return replace(self, tree=tree, trials=trials)

    @property
    def vectors(self):
        """Those that the kernel uses, which are its parameters before `n`."""
        return list(dict.fromkeys(_vectors_in(self.tree)))


def _vectors_in(tree):
    yield from op.vectors_of(tree.meaning)
    for child in tree.children:
        yield from _vectors_in(child)


def _mentions(text, name):
    return re.search(rf"\b{name}\b", text) is not None


def _indented(text):
    """Indents each line by the brackets that are open at its start."""
    lines, depth = [], 1
    for line in text.splitlines():
        lines.append("  " * depth + line)
        depth += line.count("(") - line.count(")")
    return "\n".join(lines)


def _text(tree, helpers):
    """Adds the definition of each helper that the tree calls to `helpers`."""
    parts, what = [_text(child, helpers) for child in tree.children], tree.meaning
    if not isinstance(what, op.Call) or what.is_closure:
        return str(replace(tree, children=parts))
    body, name = parts.pop(), f"helper{len(helpers)}"
    vectors = dict.fromkeys(_vectors_in(tree.children[-1]))
    others = [each for each in ("n", *what.references) if _mentions(body, each)]
    typed = [*((each.name, f"{each.element} vector") for each in vectors), *what.parameters]
    parameters = " ".join([*others, *(f"({each} : {type_})" for each, type_ in typed)])
    helpers.append(f"let {name} {parameters} =\n{_indented(body)}\n")
    return f"({' '.join([name, *others, *(each.name for each in vectors), *parts])})"


def file_text(programs):
    """The kernel of the program at position `p` is named `kp`."""
    items = []
    for at, program in enumerate(programs):
        body = _indented(_text(program.tree, items))
        parameters = "".join(f"({each.name} : {each.element} vector) " for each in program.vectors)
        block = "[@@block {}, {}] ".format(*program.trials[0][0].block) * program.is_fixed
        items.append(
            f"let%kernel k{at} {parameters}(n : int32) =\n{body}\n{block}[@@fp strict] [@@bounds {program.bounds}]\n"
        )
    text = "\n".join(items)
    has_types = re.search(r"\b(point|px|py|item|key|shape|Blank|Dot|Line)\b", text)
    types = [type_.name for type_ in DECLARED]
    used = [item for name, item in _PRELUDE.items() if (has_types if name in types else _mentions(text, name))]
    return "\n".join([*used, "", text])


def _then(statement, rest):
    return node(STEPS, "$;\n$", op.Step(patterns.ANYTHING), statement, rest)


def _shown(make, scope):
    """Stores some of what the kernel's names hold, so that a wrong value or a wrong validity shows."""
    tree = node(STEPS, "()", lambda _: ())
    for name in sorted(scope.names, key=lambda name: name.kind == "let")[:3]:
        fields = list(op.fields_of(name.type))
        for field in make.random.sample(fields, 2 if len(fields) > 1 and name.kind != "let" else 1):
            value = accesses.selected(flow.whole(make, scope.but(names=()), name, 0), *field)
            if store := accesses.edge_store(make, scope, "unit", 0, value):
                tree = _then(store, tree)
    return tree


def _steps(make, scope, size, kinds):
    if not kinds:
        return _shown(make, scope)
    if kinds[0] in ("let", "variable"):
        options = {"kinds": flow.VARIABLES} if kinds[0] == "variable" else {}
        text, meaning, value, inner = flow.binder(make, scope, size // 2 if kinds[0] == "let" else 3, **options)
        return node(STEPS, f"{text}$", meaning, value, _steps(make, inner, size, kinds[1:]))
    if kinds[0] == "statement":
        statement = make.any(scope, "unit", size)
    elif kinds[0] in _FOCUSED:
        statement = _FOCUSED[kinds[0]](make, scope, "unit", size) or make.any(scope, "unit", size)
    elif make.random.randrange(6) < (5 if make.has_warps else 2):
        name, type_ = make.unique("x"), make.pick(("int32", make.data_type(scope)))
        value = collectives.exchanged(make, scope, type_, size // 3)
        rest = _steps(make, make.clean(scope).with_names({name: type_}).but(is_clean=False), size, kinds[1:])
        return node(STEPS, f"let {name} = $ in\n$", op.Step(patterns.named(name), (name,)), value, rest)
    else:
        statement = collectives.barrier("warp_barrier" if make.has_warps else "barrier")
    return _then(statement, _steps(make, scope, size, kinds[1:]))


def _random_tree(make):
    random = make.random
    kinds = ["let"] * random.randint(make.cooperates, 2) + ["statement"] * random.randint(1, 3)
    if make.may_miss and not make.one_in(3):
        kinds = [*kinds[:1], "variable", *["change"] * random.randint(1, 2), *["statement"] * random.randrange(2)]
    elif not make.cooperates and make.one_in(2):
        kinds[-1] = "action"
    if make.bounds == "edge" and make.one_in(5):
        kinds.insert(random.randint(0, len(kinds)), "protected")
    if make.cooperates:
        kinds.insert(random.randrange(len(kinds)), "together")
    id_, type_ = accesses.spelt_id(make)
    rest = _steps(make, Scope(ids=(("i", type_),)), make.pick((6, 8, 10, 14)), kinds)
    return node(STEPS, "let i = $ in\n$", op.Step(patterns.ANYTHING), id_, rest)


def _ragged_length(random, size):
    """Half are long enough, so that most threads get past the first few statements."""
    kind = random.randrange(20)
    if kind < 9:
        return size + random.choice((0, 0, 0, 1, 3))
    return random.randint(size // 2, size - 1) if kind < 17 else random.randrange(size) if kind < 19 else 0


def _element(random, vector):
    if vector.role in ("next", "tickets"):
        return 0
    value = model.random_value(random, vector.element)
    return value or 3 if vector.role == "divisors" else value


def _random_launch(make):
    random = make.random
    grid = (make.pick((1, 1, 2) if make.block[0] == 32 else (1, 2, 2, 3)), make.pick((1, 1 + make.has_rows)))
    size = grid[0] * make.block[0]
    lengths = {GRID: size * make.block[1] * grid[1], "n": _ragged_length(random, size)}
    for vector in make.vectors:
        if vector.role in ("table", "totals", "next"):
            lengths[vector.name] = accesses.TABLE_LENGTH if vector.role != "next" else 1
        elif vector.covers is not None:
            lengths[vector.name] = lengths[vector.covers] * vector.scale
        else:
            is_by_slot = vector.role in ("own", "pairs")
            lengths[vector.name] = _ragged_length(random, lengths[GRID] * vector.scale if is_by_slot else size)
    vectors = {each.name: [_element(random, each) for _ in range(lengths[each.name])] for each in make.vectors}
    return Launch(grid, make.block, lengths["n"], vectors)


def random_program(random, has_float64):
    """Raises `Unportable` unless it finds a launch that does not fault. At most one launch does."""
    make = KernelMaker(random, has_float64)
    tree = _random_tree(make)
    facts, sound, faulty = Facts(tree), [], []
    for _ in range(_ATTEMPTS):
        launch = _random_launch(make)
        try:
            outcome = outcome_of(facts, make.bounds, launch)
        except Unportable:
            continue
        (faulty if outcome.vectors is None else sound).append((launch, outcome))
        if len(sound) == (1 if make.has_warps else LAUNCHES):
            break
    if not sound or not any(_vectors_in(tree)):
        raise Unportable
    return Program(tree, make.bounds, make.has_warps or make.one_in(2), (*sound, *faulty[:1]))


def seeded_program(seed, has_float64):
    return first_portable(random_program, random_module.Random(seed), has_float64)
