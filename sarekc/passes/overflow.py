"""Marks index arithmetic as `plain`. The language makes its overflow a fault, so the generated code need not wrap.

Index arithmetic is the sum that spells out the global id, and any signed `+`, `-` or `*` whose result reaches a
subscript, a tile's corner or a `for` bound through variables and those three operators alone. A result that may also
reach stored data, a call or a bitwise operation must still wrap. Comparing it makes no difference. Below, `!` marks an
operation that wraps:

    let j = a *! b                 let j = a *! b
    v[j +! 1] <- 0         =>      v[j + 1] <- 0
    w[a *! 2] <- j                 w[a * 2] <- j
"""

from sarekc.analysis import flow
from sarekc.analysis.affine import AffineAnalysis
from sarekc.analysis.flow import FlowBuilder, Node, Value, blend, leaves
from sarekc.analysis.ranges import Proofs
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import CHOICES, COMPARISONS, RING, BinaryOp, Place, UnaryOp
from sarekc.ir.target import BoundsMode
from sarekc.passes.rewriting import FunctionCache, mark_plain, transform


def mark_index_arithmetic(kernel: ir.Kernel, cache: FunctionCache | None = None) -> ir.Kernel:
    return transform(kernel, _mark, cache)


def _mark(body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
    if owner.modes.bounds is BoundsMode.ALL:
        return body
    uses = _IndexFlow()
    uses.block(body)
    indices = flow.ancestors(uses.subscripts, lambda node: node not in uses.indirect)
    must_wrap = flow.ancestors(uses.escapes)
    global_ids = _global_id_parts(owner, uses.sums_of_ids) if isinstance(owner, ir.Kernel) else set()
    proofs = Proofs()
    for expr, node in uses.operations:
        proofs.record(expr, id(expr) in global_ids or (node in indices and node not in must_wrap))
    return mark_plain(body, proofs)


def _global_id_parts(kernel: ir.Kernel, sums: list[ir.Binary]) -> set[int]:
    """Returns the `id` of the sum and of the product in each `thread_idx_x + block_dim_x * block_idx_x`."""
    if not sums:
        return set()
    affine = AffineAnalysis(kernel)
    parts = set()
    for total in filter(affine.counts_as_global_id, sums):
        for thread, start in ((total.left, total.right), (total.right, total.left)):
            if affine.positional(thread) == affine.position(Place.THREAD, 0):
                parts.add(id(total))
                if isinstance(start, ir.Binary) and start.op is BinaryOp.MULTIPLY:
                    parts.add(id(start))
    return parts


class _IndexFlow(FlowBuilder):
    """The data-flow graph of a body's signed arithmetic. Only such arithmetic and thread positions start a node.

    `subscripts` are the values used as a subscript or a loop bound, and `escapes` those used where wrapping can be
    seen. An `indirect` node, such as a division or a `min`, passes its operands on to an escape, but does not make them
    index arithmetic.
    """

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[tuple[ir.Expr, Node]] = []
        self.subscripts: list[Node] = []
        self.escapes: list[Node] = []
        self.indirect: set[Node] = set()
        self.sums_of_ids: list[ir.Binary] = []
        self._thread_ids: set[Value] = set()

    def counter(self, loop: ir.For, bounds: Node | None) -> Value:
        self.subscripts.extend(leaves(bounds))
        return None

    def expression(self, expr: ir.Expr) -> Value:
        if isinstance(expr, ir.Read):
            return self.values.current.get(expr.var)
        if isinstance(expr, ir.Position) and expr.place is Place.THREAD:
            self._thread_ids.add(node := Node())
            return node
        parts = tuple([self.expression(operand) for operand in walk.operands(expr)])
        match expr:
            case ir.Binary() | ir.Unary() if expr.type.is_signed and (expr.op in RING or expr.op is UnaryOp.NEGATE):
                self.operations.append((expr, node := Node(leaves(parts))))
                if isinstance(expr, ir.Binary) and expr.op is BinaryOp.ADD and not self._thread_ids.isdisjoint(parts):
                    self.sums_of_ids.append(expr)
                return node
            case ir.Load():
                self.subscripts.extend(leaves(parts))
            case ir.Address():
                return blend(*parts)
            case ir.Within():
                return parts[0]
            case ir.Binary() if expr.op in COMPARISONS:
                pass
            case ir.Binary(op=BinaryOp.DIVIDE | BinaryOp.REMAINDER) | ir.Select() | ir.Assume():
                return self._indirect_use(parts)
            case ir.Intrinsic() if expr.primitive.is_builtin and expr.primitive.name in CHOICES:
                return self._indirect_use(parts)
            case _:
                self.escapes.extend(leaves(parts))
        return None

    def _indirect_use(self, parts: Value) -> Node | None:
        if not (inputs := list(leaves(parts))):
            return None
        self.indirect.add(node := Node(inputs))
        return node

    def effect(self, statement: ir.Stmt) -> None:
        if isinstance(statement, (ir.MmaMap, ir.Native, ir.TileMap, ir.TileReduce)):
            self.either(statement, None, *walk.blocks(statement), ())
        parts = tuple([self.expression(expr) for expr in walk.expressions(statement)])
        match statement:
            case ir.Let() | ir.Assign(path=()):
                self.values.set(statement.var, blend(*parts))
            case ir.Store() | ir.Atomic():
                self._use(parts, subscripts=1)
            case ir.Copy() | ir.MmaLoad() | ir.MmaStore():
                self._use(parts, subscripts=2)
            case ir.TileLoad() | ir.TileStore():
                self._use(parts, subscripts=len(parts) - 1)
            case ir.Check() if statement.code != "assertion":
                pass
            case _:
                self._use(parts, subscripts=0)
        if not isinstance(statement, ir.Let) and (result := walk.declared(statement)) is not None:
            self.values.set(result, None)

    def _use(self, parts: tuple[Value, ...], subscripts: int) -> None:
        self.subscripts.extend(leaves(parts[:subscripts]))
        self.escapes.extend(leaves(parts[subscripts:]))
