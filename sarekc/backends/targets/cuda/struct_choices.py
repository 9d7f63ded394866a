"""Works round NVRTC and nvcc 13.0, which crash on some choices between structs that are an item of an initialiser.

{if c then p else q, 1}      =>      let value = if c then p else q
                                     {value, 1}
"""

from sarekc.ir import nodes as ir
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.operands import with_operands_named
from sarekc.passes.rewriting import FunctionCache, transform


def name_struct_choices(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    def change(body: ir.Block, owner: ir.Routine) -> ir.Block:
        has_work = any(map(_is_struct_choice, owner.inventory.of(ir.Select)))
        return with_operands_named(body, _needs_name) if has_work else body

    return transform(kernel, change, cache)


def _is_struct_choice(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Select) and not isinstance(expr.type, Scalar)


def _needs_name(operand: ir.Expr, parent: ir.Expr | ir.Stmt) -> bool:
    return isinstance(parent, (ir.MakeRecord, ir.Declare)) and _is_struct_choice(operand)
