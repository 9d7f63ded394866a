"""Finds the range of every integer, to prove that an operation has no edge case or that an access is inside its memory.

It is one walk, in the order of execution. A loop forgets what it assigns, unless that only ever moves one way.
"""

from collections.abc import Iterable

from sarekc.analysis import intervals
from sarekc.analysis.intervals import Interval, whole
from sarekc.analysis.undoable import UndoableMap
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.layout import WIDEST_ACCESS_BYTES
from sarekc.ir.operators import COMPARISONS, DIVISIONS, RING, SHIFTS, WIDEST_WARP, BinaryOp, Place, Quantity, UnaryOp
from sarekc.ir.target import BoundsMode
from sarekc.ir.types import Scalar, Type

_Subject = ir.Var | ir.Memory | ir.Measure | tuple[Place, int]
"""Something that a condition can tell about: a variable, a vector's length, a tensor's size, a position."""

_Facts = list[tuple[_Subject, Interval]]

_INT32_MAX = Scalar.INT32.highest
_MOST_THREADS = 1 << 16  # More than any device has in a block.
_MOST_FACTS = 32
_ANYTHING = Interval(-(1 << 64), 1 << 64)
_SHRINKING = (BinaryOp.DIVIDE, BinaryOp.SHIFT_RIGHT_LOGICAL, BinaryOp.SHIFT_RIGHT_ARITHMETIC)


class Proofs:
    """A verdict on some nodes. One object may stand in several places, and then it has to be proved in them all.

    Nodes are told apart by address, so the verdicts hold only while the body that they are about is alive.
    """

    def __init__(self) -> None:
        self._verdicts: dict[int, bool] = {}

    def record(self, node: ir.Expr | ir.Stmt, is_proved: bool) -> None:
        self._verdicts[id(node)] = is_proved and self._verdicts.get(id(node), True)

    def __contains__(self, node: ir.Expr | ir.Stmt) -> bool:
        return self._verdicts.get(id(node), False)

    def __bool__(self) -> bool:
        return any(self._verdicts.values())


class Ranges:
    """What the ranges prove about one body. As in `Proofs`, each answer holds in every place where its node stands.

    `plain` has the operations, loops and shuffles that may be marked so, and `inside` has the accesses that are inside
    their memory, and each `Within` that holds. By `id`, `intervals` has the range of each integer, and `truths` the
    comparisons that are decided.
    """

    def __init__(self, body: ir.Block, owner: ir.Kernel | ir.Function) -> None:
        self.plain = Proofs()
        self.inside = Proofs()
        self.intervals: dict[int, Interval] = {}
        self.truths: dict[int, bool | None] = {}
        self._owner = owner
        self._known: UndoableMap[_Subject, Interval] = UndoableMap()
        self._mutable = set(_assignments(body))
        self._meanings: dict[ir.Var, tuple[_Facts, _Facts]] = {}
        self._tables: dict[ir.Memory, Interval] = {}
        self._block(body)

    def _block(self, block: ir.Block) -> None:
        for statement in block:
            self._statement(statement)

    def _statement(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.Let() | ir.Assign():
                self._assign(statement.var, statement.value)
            case ir.If():
                self._if(statement)
            case ir.For():
                self._for(statement)
            case ir.While():
                self._while(statement)
            case _ if statement.nests:
                self._forget_assignments((statement,))
                mark = self._known.mark()
                for inner in walk.blocks(statement):
                    self._known.rewind(mark)
                    self._block(inner)
                for expr in walk.expressions(statement):
                    self._range(expr)
                self._known.rewind(mark)
            case _:
                found = [self._range(expr) for expr in walk.expressions(statement)]
                if isinstance(statement, (ir.Store, ir.Atomic)):
                    self.inside.record(statement, found[0].indexes(statement.memory))
                elif isinstance(statement, ir.Shuffle):
                    narrowest = self._position(Place.WARP_SIZE, 0).low
                    self.plain.record(statement, found[1].low >= 0 and found[1].high < narrowest)
                elif isinstance(statement, ir.Copy):
                    ends = zip(found, (statement.source, statement.destination), strict=True)
                    self.inside.record(statement, all(at.indexes(memory, statement.count) for at, memory in ends))
                elif isinstance(statement, (ir.MmaLoad, ir.MmaStore)):
                    last = intervals.exact(BinaryOp.ADD, found[0], Interval(15 * found[1].low, 15 * found[1].high))
                    self.inside.record(statement, found[0].join(last).indexes(statement.memory, 16))

    def _assign(self, var: ir.Var, value: ir.Expr | None) -> None:
        if value is not None and var.type is Scalar.BOOL and var not in self._mutable:
            if_true, if_false = self._condition(value)
            self._meanings[var] = (self._lasting(if_true), self._lasting(if_false))
            return
        found = _whole(var.type) if value is None else self._range(value)
        if _is_integer(var.type):
            self._known.set(var, found)

    def _lasting(self, facts: _Facts) -> _Facts:
        return [fact for fact in facts if fact[0] not in self._mutable]

    def _if(self, statement: ir.If) -> None:
        outcomes = []
        for facts, branch in zip(self._condition(statement.condition), walk.blocks(statement), strict=True):
            mark = self._assume(facts)
            self._block(branch)
            outcome = self._known.rewind(mark)
            if not (branch and isinstance(branch[-1], (ir.Return, ir.Break))):
                outcomes.append(outcome)
        current = self._known.current
        if len(outcomes) == 1:
            for subject, found in outcomes[0].items():
                self._known.set(subject, found)
        elif outcomes:
            then, otherwise = outcomes
            for subject in then | otherwise:
                if subject in self._mutable and (before := current.get(subject)) is not None:
                    self._known.set(subject, then.get(subject, before).join(otherwise.get(subject, before)))

    def _for(self, loop: ir.For) -> None:
        first, last = self._range(loop.first), self._range(loop.last)
        type_ = loop.var.type
        assert isinstance(type_, Scalar)
        if not loop.plain:
            self.plain.record(loop, last.low > type_.lowest if loop.descending else last.high < type_.highest)
        least, most = (last, first) if loop.descending else (first, last)
        self._forget_assignments(loop.body)
        mark = self._assume([(loop.var, whole(type_).meet(most._replace(low=least.low)))])
        self._block(loop.body)
        self._known.rewind(mark)

    def _while(self, loop: ir.While) -> None:
        self._forget_assignments(loop.body)
        mark = self._assume(self._condition(loop.condition)[0])
        self._block(loop.body)
        self._known.rewind(mark)

    def _forget_assignments(self, body: ir.Block) -> None:
        """Leaves only what holds however often any part of a block has run."""
        assignments = {var: values for var, values in _assignments(body).items() if _is_integer(var.type)}
        before = {var: self._known.current.get(var) for var in assignments}
        for var in assignments:
            self._known.set(var, _whole(var.type))
        lasting = {var: self._invariant(var, start, assignments[var]) for var, start in before.items() if start}
        for var, found in lasting.items():
            self._known.set(var, found)

    def _invariant(self, var: ir.Var, start: Interval, values: list[ir.Expr | None]) -> Interval:
        limit, result = _whole(var.type), start
        for value in values:
            if not (isinstance(value, ir.Binary) and isinstance(value.left, ir.Read) and value.left.var is var):
                return limit
            step = self._estimate(value.right)
            if value.op is BinaryOp.ADD and value.plain and step.low >= 0:
                result = result.join(Interval(start.low, limit.high))
            elif value.op is BinaryOp.SUBTRACT and value.plain and step.low >= 0:
                result = result._replace(low=limit.low)
            elif value.op in _SHRINKING and step.low >= 0 and start.low >= 0 and limit.low < 0 and len(values) == 1:
                result = start._replace(low=0)
            else:
                return limit
        return result

    def _estimate(self, expr: ir.Expr) -> Interval:
        """The range of an expression away from its own place, where nothing about it can be proved."""
        proofs = self.plain, self.inside
        self.plain, self.inside = Proofs(), Proofs()
        found = self._range(expr)
        self.plain, self.inside = proofs
        return found

    def _assume(self, facts: _Facts) -> int:
        mark = self._known.mark()
        for subject, found in facts:
            before = self._known.current.get(subject)
            self._known.set(subject, found if before is None else before.meet(found))
        return mark

    def _condition(self, expr: ir.Expr) -> tuple[_Facts, _Facts]:
        """What is learnt if it is true, and if it is false."""
        if isinstance(expr, ir.Read):
            return self._meanings.get(expr.var, ([], []))
        if isinstance(expr, ir.Unary):
            return self._condition(expr.operand)[::-1]
        if not isinstance(expr, ir.Binary):
            self._other(expr)
            return [], []
        if expr.op not in COMPARISONS:
            goes_on = 0 if expr.op is BinaryOp.AND else 1
            left_facts = self._condition(expr.left)[goes_on]
            mark = self._assume(left_facts)
            both = (left_facts + self._condition(expr.right)[goes_on])[-_MOST_FACTS:]
            self._known.rewind(mark)
            return (both, []) if expr.op is BinaryOp.AND else ([], both)
        left, right = (expr.left, self._range(expr.left)), (expr.right, self._range(expr.right))
        if not _is_integer(expr.left.type):
            return [], []
        truth = intervals.compared(expr.op, left[1], right[1])
        self.truths[id(expr)] = truth if self.truths.get(id(expr), truth) == truth else None
        if expr.op is BinaryOp.EQUAL or expr.op is BinaryOp.NOT_EQUAL:
            equal = _ordered(left, right, 0) + _ordered(right, left, 0)
            return (equal, []) if expr.op is BinaryOp.EQUAL else ([], equal)
        if expr.op is BinaryOp.GREATER or expr.op is BinaryOp.GREATER_EQUAL:
            left, right = right, left
        gap = 1 if expr.op is BinaryOp.LESS or expr.op is BinaryOp.GREATER else 0
        return _ordered(left, right, gap), _ordered(right, left, 1 - gap)

    def _range(self, expr: ir.Expr) -> Interval:
        if isinstance(expr, ir.Const):
            return _ANYTHING if isinstance(expr.value, float) else Interval(expr.value, expr.value)
        found = self._compute(expr)
        if _is_integer(expr.type):
            elsewhere = self.intervals.get(id(expr))
            self.intervals[id(expr)] = found if elsewhere is None else found.join(elsewhere)
        return found

    def _compute(self, expr: ir.Expr) -> Interval:
        if isinstance(expr, ir.Read):
            return self._known.current.get(expr.var) or _whole(expr.type)
        if expr.type is Scalar.BOOL:
            self._condition(expr)
            return _ANYTHING
        if not isinstance(expr, ir.Binary):
            return self._other(expr)
        left, right = self._range(expr.left), self._range(expr.right)
        if expr.type.is_float:
            return _ANYTHING
        if expr.op in RING:
            return self._wrapped(expr, intervals.exact(expr.op, left, right))
        if not expr.plain and expr.op in SHIFTS:
            self.plain.record(expr, right.low >= 0 and right.high < expr.type.bits)
        elif not expr.plain and expr.op in DIVISIONS and expr.type.is_signed:
            self.plain.record(expr, left.low >= 0 and right.low >= 0)
        return intervals.bounded(expr.op, left, right, expr.type)

    def _wrapped(self, expr: ir.Binary | ir.Unary, exact: Interval) -> Interval:
        if expr.plain:
            return whole(expr.type).meet(exact)
        fits = exact.fits(expr.type)
        if expr.type.is_signed:
            self.plain.record(expr, fits)
        return exact if fits else whole(expr.type)

    def _other(self, expr: ir.Expr) -> Interval:
        if isinstance(expr, ir.Select):
            sides = []
            for facts, side in zip(self._condition(expr.condition), (expr.then, expr.otherwise), strict=True):
                mark = self._assume(facts)
                sides.append(self._range(side))
                self._known.rewind(mark)
            return sides[0].join(sides[1])
        found = [self._range(operand) for operand in walk.operands(expr)]
        if isinstance(expr, ir.Load):
            self.inside.record(expr, found[0].indexes(expr.memory))
        elif isinstance(expr, ir.Within):
            # Its own range stays unknown, so that no access is taken to be inside a view for being inside its source.
            self.inside.record(expr, found[0].is_below(found[1], _size(expr.extent)))
        type_ = expr.type
        if not isinstance(type_, Scalar) or not type_.is_integer:
            return _ANYTHING
        match expr:
            case ir.Position():
                return self._known.current.get((expr.place, expr.axis)) or self._position(expr.place, expr.axis)
            case ir.Length():
                return self._known.current.get(expr.memory) or Interval(0, _INT32_MAX, ((expr.memory, 0),))
            case ir.Measure(quantity=Quantity.MISALIGNMENT):
                return self._known.current.get(expr) or Interval(0, WIDEST_ACCESS_BYTES - 1)
            case ir.Measure():
                return self._known.current.get(expr) or Interval(0, _INT32_MAX, ((expr, 0),))
            case ir.Unary(op=UnaryOp.NEGATE):
                return self._wrapped(expr, Interval(-found[0].high, -found[0].low))
            case ir.Convert() | ir.Assume() if found[0].fits(type_):
                return found[0]
            case ir.Load() if expr.memory.contents:
                may_give_zero = self._owner.modes.bounds is BoundsMode.ALL and not found[0].indexes(expr.memory)
                return self._table(expr.memory).join(Interval(0, 0)) if may_give_zero else self._table(expr.memory)
            case ir.Intrinsic() if expr.primitive.is_builtin:
                return intervals.built_in(expr.primitive.name, found, type_)
            case _:
                return whole(type_)

    def _table(self, table: ir.Memory) -> Interval:
        if table not in self._tables:
            found = [self._estimate(item) for item in table.contents]
            self._tables[table] = Interval(min(item.low for item in found), max(item.high for item in found))
        return self._tables[table]

    def _position(self, place: Place, axis: int) -> Interval:
        """Launchers refuse more threads along an axis than an int32 can count."""
        assert isinstance(self._owner, ir.Kernel), "a function reads no position"
        block, warp = self._owner.block, self._owner.warp
        width = Interval(1, _MOST_THREADS) if block is None else Interval(block[axis], block[axis])
        threads = _MOST_THREADS if block is None else block[0] * block[1] * block[2]
        match place:
            case Place.THREAD:
                return Interval(0, width.high - 1)
            case Place.BLOCK_DIM:
                return width
            case Place.BLOCK:
                return Interval(0, _INT32_MAX // width.low)
            case Place.GRID_DIM:
                return Interval(1, min(_INT32_MAX // width.low + 1, _INT32_MAX))
            case Place.GLOBAL:
                return Interval(0, _INT32_MAX)
            case Place.GLOBAL_SIZE:
                return Interval(1, _INT32_MAX)
            case Place.WARP_SIZE:
                return Interval(warp or 1, warp or WIDEST_WARP)
            case Place.LANE:
                return Interval(0, min(warp or WIDEST_WARP, threads) - 1)
            case Place.WARP:
                return Interval(0, (threads - 1) // (warp or 1))
            case Place.MULTIPROCESSORS:
                return Interval(1, _INT32_MAX)


def _is_integer(type_: Type) -> bool:
    return isinstance(type_, Scalar) and type_.is_integer


def _whole(type_: Type) -> Interval:
    return whole(type_) if isinstance(type_, Scalar) and type_.is_integer else _ANYTHING


def _ordered(lesser: tuple[ir.Expr, Interval], greater: tuple[ir.Expr, Interval], gap: int) -> _Facts:
    """What follows from `lesser + gap <= greater`."""
    (left, below), (right, above) = lesser, greater
    facts = []
    if (subject := _subject(left)) is not None:
        facts.append((subject, below.meet(above.shifted(-gap)._replace(low=below.low))))
    if (subject := _subject(right)) is not None:
        facts.append((subject, above.meet(Interval(below.low + gap, above.high))))
    return facts


def _subject(expr: ir.Expr) -> _Subject | None:
    if isinstance(expr, ir.Read):
        return expr.var
    if isinstance(expr, ir.Position):
        return (expr.place, expr.axis)
    return _size(expr)


def _size(expr: ir.Expr) -> ir.Memory | ir.Measure | None:
    if isinstance(expr, ir.Length):
        return expr.memory
    return expr if isinstance(expr, ir.Measure) else None


def _assignments(block: Iterable[ir.Stmt]) -> dict[ir.Var, list[ir.Expr | None]]:
    """Each variable's new values. Pasted native code may give any value, None, to a variable that it names."""
    found: dict[ir.Var, list[ir.Expr | None]] = {}
    for statement in walk.statements(tuple(block)):
        if type(statement) is not ir.Let:
            for var in walk.overwritten(statement):
                found.setdefault(var, []).append(statement.value if isinstance(statement, ir.Assign) else None)
    return found
