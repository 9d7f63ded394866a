"""Rules for what touches a vector. They have the shape of those in `values`, and give None where they do not apply.

No program races, and none depends on the order of its threads, because each vector has one role:

| Role      | Use                                                                                              |
|-----------|--------------------------------------------------------------------------------------------------|
| `in`      | It is only read. `divisors` is the same, and holds no zero.                                      |
| `out`     | A thread reads and writes the element at its id. Where rows share an id, one row writes.         |
| `cells`   | Atomics at the id. Where rows share an id, they only add, and ignore the result.                 |
| `own`     | Stores, copies and atomics at a thread's slot, which is not its id.                              |
| `totals`  | Every thread may add to any element, and ignores the result.                                     |
| `tickets` | A thread stores at an index that it draws from `next`, so the elements are compared as a bag.    |
"""

from dataclasses import replace

from tests.random_programs import model, patterns
from tests.random_programs.effects import ATOMICS
from tests.random_programs.launches import operations as op
from tests.random_programs.launches.operations import GRID
from tests.random_programs.trees import constant, node, strict

TABLE_LENGTH = 8
TRUE = patterns.Pattern("true", lambda value, _: value)
FALSE = patterns.Pattern("false", lambda value, _: not value)
_ID_SPELLINGS = (
    "{global_idx_x}",
    "{global_thread_id}",
    "{(get_global_id 0)}",
    "{(own_id ())}",
    "{(block_idx_x * block_dim_x + thread_idx_x)}",
    "({block_idx_x} * {block_dim_x} + {thread_idx_x})",
    "({thread_idx_x} + {block_dim_x} * {block_idx_x})",
    "(spell_id {block_idx_x} {block_dim_x} {thread_idx_x})",
)
_OWN_ATOMICS = ATOMICS | {"sub": model.RING["-"], "logor": model.BITWISE["lor"], "exchange": lambda _, new: new}


def fixed(tree):
    """The shrinker leaves such a node in place, though it may shrink its children."""
    return replace(tree, type=None)


def conversion(type_):
    return "$" if type_ == "int32" else f"({type_.capitalize()}.of_int32 $)"


def converted(tree, type_):
    return tree if type_ == "int32" else strict(type_, conversion(type_), lambda x: model.convert(x, type_), tree)


def spelt_id(make):
    """A spelling of the global id, and its type. Braces in a spelling mark what is converted to that type."""
    type_ = make.pick(("int32", "int32", *model.INTEGERS))
    before, after = conversion(type_).split("$")
    return node(None, make.pick(_ID_SPELLINGS).replace("{", before).replace("}", after), op.GlobalId()), type_


def typed_id(make, scope):
    if not scope.ids or make.one_in(8):
        return spelt_id(make)
    name, type_ = make.pick_recent(scope.ids)
    return node(None, name, op.GlobalId()), type_


def _id(make, scope):
    return typed_id(make, scope)[0]


def selected(tree, type_, path, text):
    """A field of a record."""

    def select(value):
        for at in path:
            value = value[at]
        return value

    return node(type_, f"${text}", op.Rearrange(select), tree) if path else tree


def _holder(make, role, type_):
    """The type of a vector's elements, and the path and text of a field in it that has the wanted type."""
    elements = [each.element for each in make.vectors if each.role == role] if make.one_in(2) else []
    found = [(each, *field[1:]) for each in elements for field in op.fields_of(each) if field[0] == type_]
    return make.pick(found) if found else (type_, (), "")


def _load(vector, index):
    return node(vector.element, f"{vector.name}.($)", op.Load(vector), index)


def edge_load(make, scope, type_, size):
    role = "out" if make.one_in(5) and not make.has_rows else "in"
    element, path, text = _holder(make, role, type_)
    if (vector := make.edge_vector(scope, role, element, is_guarded=not scope.is_clean)) is None:
        return None
    load = _load(vector, _id(make, scope))
    return selected(fixed(load), type_, path, text) if path else load


def partner_load(make, scope, type_, size):
    """A load that strays in just the threads where the store around it does, so the store's guard must come first."""
    if scope.stored is None or (vector := make.vector("in", type_, scope.stored.name, 2, reuse=0)) is None:
        return None
    return _load(vector, strict(None, "2 * $ + 1", lambda id_: 2 * id_ + 1, _id(make, scope)))


def index_below(make, scope, size, length):
    """An index of any integer type. Where every access is guarded, it often strays, and its low 32 bits may not."""
    type_ = make.pick(("int32", *model.INTEGERS))
    mask = length - 1
    if make.bounds == "all" and make.one_in(2):
        mask = model.wrap(make.pick((2 * length - 1, mask + (1 << 31), mask + (1 << model.width(type_) // 2))), type_)
    salt = node(None, "thread_idx_x", op.Position(lambda place: place.x))
    form = f"(($ lxor {conversion(type_)}) land {model.literal(mask, type_)})"
    return strict(None, form, lambda index, x: (index ^ x) & mask, make.any(scope, type_, size), salt)


def gather(make, scope, type_, size):
    vector = make.vector("table", type_, reuse=0)
    return vector and _load(vector, index_below(make, scope, size, TABLE_LENGTH))


def divided(make, scope, type_, size):
    """A division by an element, which is zero only if a guard has put a zero in its place."""
    if type_ not in model.INTEGERS or not (vector := make.edge_vector(scope, "divisors", type_, not scope.is_clean)):
        return None
    name, divisor = make.pick(model.DIVISIONS), fixed(_load(vector, _id(make, scope)))
    return node(type_, f"($ {name} $)", op.Divide(model.DIVISIONS[name]), make.any(scope, type_, size), divisor)


def edge_store(make, scope, type_, size, value=None):
    if scope.is_pure:
        return None
    stored = value.type if value else make.data_type(scope)
    element, path, text = (stored, (), "") if value else _holder(make, "out", stored)
    if (vector := make.edge_vector(scope, "out", element)) is None:
        return None
    is_pure = make.may_miss and make.one_in(2)
    inner = scope.but(
        stored=vector if make.bounds == "edge" and (is_pure or not make.may_miss) else None,
        is_pure=is_pure,
        is_uniform=scope.is_uniform and not make.has_rows,
    )
    value = value or make.any(inner, stored, size)
    store = node("unit", f"({vector.name}.($){text} <- $)", op.Store(vector, path), _id(make, scope), value)
    if not make.has_rows:
        return store
    row = make.vectors.index(vector) % make.block[1]
    is_writer = node(None, f"global_idx_y = {row}", op.Position(lambda place: place.row == row))
    nothing = fixed(constant((), "unit"))
    return node("unit", "(if $ then $)", op.Branch((TRUE, FALSE), "unit"), is_writer, fixed(store), nothing)


def _own(make, element, scale=1):
    return make.vector("own" if scale == 1 else "pairs", element, None if make.bounds == "all" else GRID, scale, 4)


def _slot(make, scale=1):
    """Where every access is guarded, it may be far out of range in some threads."""
    factor = f"{scale} * " * (scale > 1)
    if make.bounds == "all" and make.one_in(3):
        form = f"(Int64.of_int32 ({factor}slot ()) + (Int64.of_int32 (thread_idx_x land 1) lsl 32))"
        return node(None, form, op.Position(lambda place: scale * place.slot + ((place.x & 1) << 32)))
    form = conversion(make.pick(("int32", *model.INTEGERS))).replace("$", f"({factor}slot ())")
    return node(None, form, op.Position(lambda place: scale * place.slot))


def slot_store(make, scope, type_, size):
    element = make.data_type(scope)
    if not make.may_sink(scope) or (vector := _own(make, element)) is None:
        return None
    value = make.any(make.clean(scope), element, size)
    return node("unit", f"({vector.name}.($) <- $)", op.Store(vector), _slot(make), value)


def _atomic(name, vector, index, operand):
    return node(
        vector.element, f"(Atomic.{name} {vector.name} $ $)", op.Atomic(vector, _OWN_ATOMICS[name]), index, operand
    )


def atomic(make, scope, type_, size):
    """An atomic whose result is used, on an element that no other thread touches."""
    if type_ not in ("int32", "uint32") or not make.may_sink(scope):
        return None
    is_edge = make.one_in(3) and not make.has_rows
    vector = make.edge_vector(scope, "cells", type_, not make.cooperates) if is_edge else _own(make, type_)
    if vector is None:
        return None
    index = _id(make, scope) if is_edge else _slot(make)
    return _atomic(make.pick(("add", "add", *_OWN_ATOMICS)), vector, index, make.any(make.clean(scope), type_, size))


def counted(make, scope, type_, size):
    """A sum that several threads add to."""
    is_edge = make.one_in(4)
    if not make.may_sink(scope):
        return None
    vector = (
        make.edge_vector(scope, "cells", "int32", not make.cooperates)
        if is_edge
        else make.vector("totals", "int32", reuse=0)
    )
    if vector is None:
        return None
    index = _id(make, scope) if is_edge else index_below(make, make.clean(scope), 1, TABLE_LENGTH)
    update = _atomic("add", vector, index, make.any(make.clean(scope), "int32", size))
    return node("unit", "(ignore $)", op.Rearrange(lambda _: ()), fixed(update))


def ticketed(make, scope, type_, size):
    if not make.may_sink(scope):
        return None
    counter, vector = make.vector("next", "int32", reuse=0), make.vector("tickets", "int32", GRID, 4, reuse=0)
    if not (counter and vector):
        return None
    ticket = fixed(_atomic("add", counter, fixed(constant(0, "int32")), fixed(constant(1, "int32"))))
    if make.one_in(2):
        ticket = node(None, "(helper $)", op.Call(()), ticket)
    value = make.any(make.clean(scope), "int32", size)
    return node("unit", f"({vector.name}.($) <- $)", op.Store(vector), ticket, value)


def copied(make, scope, type_, size):
    element = make.pick(("int32", "float32", "int64"))
    if not make.may_sink(scope):
        return None
    if make.one_in(2) and not make.has_rows:
        source, target = (make.edge_vector(scope, role, element, not make.cooperates) for role in ("in", "out"))
        name, count, indices = "blit_aligned", 1, [_id(make, scope)] * 2
    else:
        source, target = make.vector("table", element, reuse=0), _own(make, element, 2)
        start = strict(
            None, "($ land (lnot 1))", lambda x: x & ~1, index_below(make, make.clean(scope), size, TABLE_LENGTH)
        )
        name, count, indices = make.pick(("blit", "blit_aligned")), 2, [start, _slot(make, 2)]
    if not (source and target):
        return None
    form = f"(Array.{name} {source.name} $ {target.name} $ {count})"
    return node("unit", form, op.Copy(target, source, count), *indices)


def asserted(make, scope, type_, size):
    if not (make.may_sink(scope) and make.one_in(2)):
        return None
    form = "(assert (($ lxor thread_idx_x) lor 1 <> 0))"
    return node("unit", form, op.Assertion(), make.any(make.clean(scope), "int32", size))
