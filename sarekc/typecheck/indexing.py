"""Checks the reading of an element, `v.(i)` or `m.{i, j}`, and finds the rank that `Tensor.select` gives."""

from sarekc.ir.types import INTEGERS
from sarekc.syntax import ast
from sarekc.typecheck import typed
from sarekc.typecheck.context import Context, poisoned
from sarekc.typecheck.describe import TypeWriter, kind_of, quoted
from sarekc.typecheck.mismatch import element_syntax
from sarekc.typecheck.types import DATA, Applied, Type
from sarekc.typecheck.unify import KINDS, POISON, arguments_of, is_poison, rank_of, ranks_above


def infer_index(context: Context, written: ast.Index) -> typed.Expr:
    memory, element = _container(context, written, 1, context.fresh(excluded=ranks_above(1)))
    if is_poison(memory.type) and isinstance(written.index, ast.Tuple):
        return poisoned(written.span)
    return typed.Index(memory, context.check(written.index, context.fresh(INTEGERS)), element, written.span)


def infer_tensor_index(context: Context, written: ast.TensorIndex) -> typed.Expr:
    count = len(written.indices)
    tensor, element = _container(context, written, count, KINDS.get(count) if count > 1 else None)
    indices = tuple([context.check(index, context.fresh(INTEGERS)) for index in written.indices])
    return typed.TensorIndex(tensor, indices, element, written.span)


def _container(
    context: Context, written: ast.Index | ast.TensorIndex, count: int, kind: Type | None
) -> tuple[typed.Expr, Type]:
    """The memory that is indexed, and its element. There is no `kind` for a form that fits no memory."""
    container, element = context.infer(written.container), context.fresh(excluded=DATA)
    wanted = Applied("memory", (element, kind or context.fresh()))
    if is_poison(container.type):
        return container, POISON
    if kind and context.fits(container.type, wanted):
        return container, element
    subject, rank = quoted(container.span), rank_of(container.type)
    if arguments_of(container.type, "tile"):
        hint = "work on its elements with `Tile.map` or `Tile.mapi`, or store it with `Tile.store`"
        context.error("type-mismatch", f"{subject} is a tile, so it cannot be indexed", written.span, hint)
    elif rank:
        form = "one index in round brackets" if rank == 1 else f"{rank} indices in braces"
        message = f"{subject} is {kind_of(container.type)}, so it takes {form}"
        context.error("type-mismatch", message, written.span, _right_form(written, count, container.type))
    elif kind:
        context.conform(container, wanted)
    else:
        hint = "a vector is indexed as `v.(i)`, and a matrix as `m.{i, j}`"
        context.error("type-mismatch", f"braces take 2, 3 or 4 indices, not {count}", written.span, hint)
    return poisoned(container.span), POISON


def _right_form(written: ast.Index | ast.TensorIndex, count: int, memory: Type) -> str:
    rank = rank_of(memory)
    name = str(written.container) if isinstance(written.container, ast.Name) else "v" if rank == 1 else "m"
    hint = f"write {element_syntax(memory, name)}"
    if rank == 1:
        return f"{hint}, or view it as a matrix with `Matrix.of_vector {name} rows cols`" if count == 2 else hint
    if count > 1 or (isinstance(written, ast.Index) and isinstance(written.index, ast.Tuple)):
        return hint
    return (
        f"{hint}; `Matrix.row {name} i` is one row" if rank == 2 else f"{hint}; `Tensor.select {name} 0 i` is a slice"
    )


def slice_of(context: Context, tensor: typed.Expr) -> Type:
    """The type of `Tensor.select` on this tensor, whose rank inference must have found by now."""
    memory, rank = arguments_of(tensor.type, "memory"), rank_of(tensor.type)
    if memory is None or is_poison(memory[1]):
        return POISON
    if rank is None:
        hint = "annotate it, as in `(t : 'a tensor3)`"
        context.error("unknown-rank", f"`Tensor.select` must know the rank of {quoted(tensor.span)}", tensor.span, hint)
    elif rank == 1:
        message = f"{quoted(tensor.span)} {TypeWriter().predicate(tensor.type)}, so it has no axis to select along"
        context.error("type-mismatch", message, tensor.span, "to read an element, write `v.(i)`")
    else:
        return Applied("memory", (memory[0], KINDS[rank - 1]))
    return POISON
