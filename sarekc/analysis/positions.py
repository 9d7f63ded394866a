"""Recognises expressions over thread positions however they are spelt: the global id, and the number of a warp.

An integer is put in the form of a polynomial over positions, through immutable variables and small functions.
"""

from functools import cached_property

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import RING, WIDEST_WARP, BinaryOp, Place, Uniformity
from sarekc.ir.types import INTEGERS, Scalar

Factor = tuple[str, int]
Form = dict[tuple[Factor, ...], int]
"""The coefficient of each product of positions. A product is sorted, and no coefficient is zero."""

_MOST_TERMS = 6
_MOST_FACTORS = 3
_LARGEST_EXPANSION = 200
_WARP_SIZE = (Place.WARP_SIZE.value, 0)
_BLOCK_WIDTH = (Place.BLOCK_DIM.value, 0)
_RIGHT_SHIFTS = (BinaryOp.SHIFT_RIGHT_LOGICAL, BinaryOp.SHIFT_RIGHT_ARITHMETIC)


def _constant(value: int) -> Form:
    return {(): value} if value else {}


def _add(left: Form, right: Form, sign: int = 1) -> Form:
    total = dict(left)
    for product, coefficient in right.items():
        total[product] = total.get(product, 0) + sign * coefficient
    return {product: coefficient for product, coefficient in total.items() if coefficient}


def _multiply(left: Form, right: Form) -> Form:
    total: Form = {}
    for product, coefficient in left.items():
        total = _add(total, {tuple(sorted(product + other)): coefficient * scale for other, scale in right.items()})
    return total


def _is_small(form: Form) -> bool:
    return len(form) <= _MOST_TERMS and all(
        len(product) <= _MOST_FACTORS and abs(coefficient) < 2**31 for product, coefficient in form.items()
    )


class Positions:
    """The answers hold for the expressions of one kernel."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._definitions: dict[ir.Var, ir.Expr] = {}
        self._sizes: dict[ir.Function, int] = {}
        # These two are keyed by `id`, and hold each expression so that no other can take its address.
        self._expansions: dict[int, tuple[ir.Expr, ir.Expr]] = {}
        self._forms: dict[int, tuple[ir.Expr, Form | None]] = {}
        self._global_id = self._position(Place.GLOBAL, 0)
        mutable = walk.assigned(kernel.body)
        for statement in walk.statements(kernel.body):
            if isinstance(statement, ir.Let) and statement.value is not None and statement.var not in mutable:
                self._definitions[statement.var] = self.resolve(statement.value)
                # In order, so that a long chain of variables is never followed by recursion.
                self._form(statement.value)

    def resolve(self, expr: ir.Expr) -> ir.Expr:
        """What a variable, a field or a call stands for. A mutable variable in the answer may have changed since."""
        if isinstance(expr, ir.Read):
            return self._definitions.get(expr.var, expr)
        if isinstance(expr, ir.Field) and isinstance(record := self.resolve(expr.record), ir.MakeRecord):
            return self.resolve(record.members[expr.index])
        if isinstance(expr, ir.Call) and self._size(expr.function) <= _LARGEST_EXPANSION:
            if id(expr) not in self._expansions:
                self._expansions[id(expr)] = (expr, self.resolve(_expand(expr)))
            return self._expansions[id(expr)][1]
        return expr

    def is_global_id(self, expr: ir.Expr) -> bool:
        return self._form(expr) == self._global_id

    def follows_global_id(self, expr: ir.Expr) -> bool:
        """Whether it is the global id plus a constant."""
        form = self._form(expr)
        return form is not None and set(_add(form, self._global_id, -1)) <= {()}

    def is_thread_id(self, expr: ir.Expr) -> bool:
        return self._form(expr) == self._position(Place.THREAD, 0)

    def level(self, position: ir.Position) -> Uniformity:
        if position.place is Place.WARP:
            return Uniformity.WARP
        if position.place is Place.LANE:
            return Uniformity.VARYING
        if position.place is not Place.THREAD and position.place is not Place.GLOBAL:
            return Uniformity.BLOCK
        block = self._kernel.block
        if block is not None and block[position.axis] == 1:
            return Uniformity.BLOCK
        stride = 1 if block is None else (1, block[0], block[0] * block[1])[position.axis]
        return Uniformity.WARP if stride > 1 and stride % self._widest_warp == 0 else Uniformity.VARYING

    def is_same_in_warp(self, expr: ir.Expr) -> bool:
        """Whether it divides or compares a thread's number in a way that cannot tell the lanes of a warp apart."""
        expr = self.resolve(expr)
        if not isinstance(expr, ir.Binary):
            return False
        number, step = expr.left, expr.right
        if expr.op is BinaryOp.GREATER or expr.op is BinaryOp.LESS_EQUAL:
            number, step = step, number
        elif expr.op not in (BinaryOp.LESS, BinaryOp.GREATER_EQUAL, BinaryOp.DIVIDE, *_RIGHT_SHIFTS):
            return False
        if (number_form := self._form(number)) is None or (step_form := self._form(step)) is None:
            return False
        if expr.op in _RIGHT_SHIFTS:
            if set(step_form) != {()}:
                return False
            step_form = _constant(1 << step_form[()] % expr.type.bits)
        return self._is_whole_warps(step_form) and self._counts_lanes(number_form)

    @cached_property
    def _widest_warp(self) -> int:
        """A multiple of every warp size that the kernel can run with, given that a block is whole warps."""
        if self._kernel.warp is not None:
            return self._kernel.warp
        if self._kernel.block is None:
            return WIDEST_WARP
        threads = self._kernel.block[0] * self._kernel.block[1] * self._kernel.block[2]
        return min(threads & -threads, WIDEST_WARP)

    @cached_property
    def _rows_are_whole_warps(self) -> bool:
        """Only a fixed shape proves it: any other kernel may be launched with rows that end inside a warp."""
        return self._kernel.block is not None and self._kernel.block[0] % self._widest_warp == 0

    def _counts_lanes(self, form: Form) -> bool:
        """Whether it is `lane_id` plus whole warps, or stays within one such run."""
        x, y, z = (self._position(Place.THREAD, axis) for axis in range(3))
        width, height = self._position(Place.BLOCK_DIM, 0), self._position(Place.BLOCK_DIM, 1)
        linear = _add(x, _multiply(width, _add(y, _multiply(height, z))))
        starts = [linear, self._position(Place.LANE, 0), *([x] if self._rows_are_whole_warps else [])]
        if any(self._is_whole_warps(_add(form, start, -1)) for start in starts):
            return True
        # A row whose length is a power of two is either whole warps or a part of one.
        return form == x and self._kernel.block is not None and self._kernel.block[0].bit_count() == 1

    def _is_whole_warps(self, form: Form) -> bool:
        """Whether it is a multiple of the warp size, not negative, and the same in all lanes."""
        for product, coefficient in form.items():
            is_multiple = (
                coefficient % self._widest_warp == 0
                or _WARP_SIZE in product
                or (_BLOCK_WIDTH in product and self._rows_are_whole_warps)
            )
            if coefficient < 0 or not is_multiple or any(map(self._varies_in_warp, product)):
                return False
        return True

    def _varies_in_warp(self, factor: Factor) -> bool:
        position = ir.Position(Place(factor[0]), factor[1], Scalar.INT32, self._kernel.span)
        return self.level(position) is Uniformity.VARYING

    def _position(self, place: Place, axis: int) -> Form:
        block = self._kernel.block
        if place is Place.GLOBAL:
            start = _multiply(self._position(Place.BLOCK, axis), self._position(Place.BLOCK_DIM, axis))
            return _add(start, self._position(Place.THREAD, axis))
        if block is not None and place is Place.BLOCK_DIM:
            return _constant(block[axis])
        if block is not None and place is Place.THREAD and block[axis] == 1:
            return {}
        return {((place.value, axis),): 1}

    def _form(self, expr: ir.Expr) -> Form | None:
        if expr.type not in INTEGERS:
            return None
        expr = self.resolve(expr)
        if id(expr) not in self._forms:
            self._forms[id(expr)] = (expr, self._new_form(expr))
        return self._forms[id(expr)][1]

    def _new_form(self, expr: ir.Expr) -> Form | None:
        if isinstance(expr, ir.Binary):
            if expr.op is BinaryOp.SHIFT_LEFT and isinstance(expr.right, ir.Const):
                right: Form | None = _constant(1 << int(expr.right.value) % expr.type.bits)
            else:
                right = self._form(expr.right) if expr.op in RING else None
            if right is None or (left := self._form(expr.left)) is None:
                return None
            is_sum = expr.op is BinaryOp.ADD or expr.op is BinaryOp.SUBTRACT
            form = _add(left, right, 1 if expr.op is BinaryOp.ADD else -1) if is_sum else _multiply(left, right)
            return form if _is_small(form) else None
        if isinstance(expr, ir.Const):
            return _constant(int(expr.value))
        if isinstance(expr, ir.Position):
            return self._position(expr.place, expr.axis)
        if isinstance(expr, ir.Convert) and (converted := self._form(expr.operand)) is not None:
            return converted if self._fits_every_integer(converted) else None
        return None

    def _fits_every_integer(self, form: Form) -> bool:
        """Whether it is one position, or a part of the global id's sum, so that no conversion changes it."""
        is_position = [(len(product), coefficient) for product, coefficient in form.items()] == [(1, 1)]
        return is_position or form.items() <= self._global_id.items()

    def _size(self, function: ir.Function) -> int:
        """The nodes in a function that only names values and returns one, with those of its calls. Others are huge."""
        if function not in self._sizes:
            *names, last = function.body
            size = _LARGEST_EXPANSION + 1
            if isinstance(last, ir.Return) and all(isinstance(s, ir.Let) and s.value is not None for s in names):
                size = sum(
                    1 + self._size(expr.function) if isinstance(expr, ir.Call) else 1
                    for expr in walk.all_expressions(function.body)
                )
            self._sizes[function] = size
        return self._sizes[function]


def _expand(call: ir.Call) -> ir.Expr:
    known = dict(zip(call.function.parameters, call.arguments, strict=True))

    def substitute(expr: ir.Expr) -> ir.Expr:
        return known[expr.var] if isinstance(expr, ir.Read) else walk.map_operands(expr, substitute)

    result: ir.Expr = call
    for statement in call.function.body:
        result = substitute(walk.expressions(statement)[0])
        if isinstance(statement, ir.Let):
            known[statement.var] = result
    return result
