"""Lowers mutable variables: `mut`, `ref`, and local records whose fields are assigned."""

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.ir import build
from sarekc.ir import nodes as ir
from sarekc.lower.branches import of_type
from sarekc.lower.context import Context
from sarekc.lower.emitter import Emitter, NeedsRunTime
from sarekc.lower.values import UNIT, Bundle, Cell, Site, Value, holds_tile


def new_cell(cx: Context, value: Value, site: Site, is_temporary: bool = False) -> Cell:
    if isinstance(value, Bundle) and holds_tile(value):
        return Cell(None, UNIT, cx.out, tuple([new_cell(cx, member, site, is_temporary) for member in value.members]))
    contents = cx.data(value, site.span)
    if contents is None:
        return Cell(None, UNIT, cx.out)
    if not cx.out.has_statements:
        cell = Cell(None, cx.out.pin(contents), cx.out)
        cell.birth = cx.out.birth()
        return cell
    var = ir.Var(site.name or "cell", contents.type, site.span, is_temporary)
    cx.out.mutable.add(var)
    cx.out.emit(ir.Let(var, contents, site.span))
    return Cell(var, UNIT, cx.out)


def read_cell(cx: Context, cell: Value, span: Span) -> Value:
    assert isinstance(cell, Cell)
    if cell.members:
        return cx.charge_copy(Bundle(tuple([read_cell(cx, member, span) for member in cell.members])), span)
    if cell.var is None:
        return cx.charge_copy(cell.value, span)
    if cell.owner is not cx.out:
        raise NeedsRunTime(span)
    return build.read(cell.var, span)


def write_cell(cx: Context, cell: Value, path: tuple[int, ...], value: Value, span: Span) -> None:
    assert isinstance(cell, Cell)
    if cell.members:
        # The new members may read the old ones.
        whole = cx.out.pin(value, "next")
        for position, member in enumerate(cell.members):
            write_cell(cx, member, (), cx.member(whole, position, span), span)
        return
    contents = cx.data(value, span)
    if contents is None:
        return
    if cell.var is not None:
        cx.out.tile_assignments += holds_tile(contents)
        cx.out.emit(ir.Assign(cell.var, path, contents if path else of_type(contents, cell.var.type), span))
    elif cell.owner is not cx.out and isinstance(cell.owner, Emitter) and cell.owner.is_on_host:
        hint = "the kernel has only a copy of its value; keep what changes in a vector"
        raise error("immutable", "a kernel cannot assign a variable of its pipeline", span, hint)
    elif cell.owner is not cx.out:
        hint = "make the reference inside the kernel, and pass it to the helpers that change it"
        raise error("immutable", "a reference made at the top level is a constant", span, hint)
    elif cell.birth is not None and cx.out.try_to_change(cell.birth):
        cell.value = updated(cx.expr(cell.value, span), path, cx.out.pin_expr(contents))
    elif cx.out is cx.pipeline_body:
        message = "a pipeline cannot assign a variable from inside a loop or a branch that is decided at run time"
        raise error("not-on-host", message, span, "compute the value from the loop's counter, or keep it in a vector")
    else:
        raise NeedsRunTime(span)


def updated(whole: ir.Expr | None, path: tuple[int, ...], part: ir.Expr) -> ir.Expr:
    """Returns a copy of a compile-time record, with the member at `path` replaced."""
    if not path:
        return part
    if not isinstance(whole, ir.MakeRecord):
        raise NeedsRunTime(part.span)
    members = list(whole.members)
    members[path[0]] = updated(members[path[0]], path[1:], part)
    return ir.MakeRecord(tuple(members), whole.type, whole.span)
