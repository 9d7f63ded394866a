"""Where WGSL's expressions and statements differ from the C family's."""

from functools import cached_property

from sarekc.backends.entry_names import GENERATED_PREFIX, identifier
from sarekc.backends.output import PlacedTable
from sarekc.backends.printer.expressions import Expressions
from sarekc.backends.printer.names import Namer
from sarekc.backends.printer.precedence import Code, Level, call, infix, prefix, rows
from sarekc.backends.printer.source_file import Section
from sarekc.backends.printer.statements import Statements
from sarekc.backends.printer.tables import is_large
from sarekc.backends.printer.types import Types
from sarekc.backends.targets.wgsl.limits import DEEPEST_TYPE, is_constant, nesting_of
from sarekc.backends.targets.wgsl.scalars import is_pair
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, Space, UnaryOp, VoteOp
from sarekc.ir.types import Scalar, ShortVector, Type

_ROW_WIDTH = 100
_U32 = Scalar.UINT32
_ZEROS = {"i32": "0", "u32": "0u", "f32": "0.0", "bool": "false"}
# The macros of `pairs.jinja`. The bitwise operators of `vec2u` need none.
_ON_PAIRS = {
    BinaryOp.ADD: "add",
    BinaryOp.SUBTRACT: "subtract",
    BinaryOp.MULTIPLY: "multiply",
    BinaryOp.DIVIDE: "divide",
    BinaryOp.REMAINDER: "remainder",
    BinaryOp.SHIFT_LEFT: "shift_left",
    BinaryOp.SHIFT_RIGHT_LOGICAL: "shift_right",
    BinaryOp.SHIFT_RIGHT_ARITHMETIC: "shift_right",
    **dict.fromkeys((BinaryOp.LESS, BinaryOp.GREATER_EQUAL), "less"),
    **dict.fromkeys((BinaryOp.GREATER, BinaryOp.LESS_EQUAL), "greater"),
}


def _is_warp_size(value: ir.Expr) -> bool:
    return isinstance(value, ir.Position) and value.place is Place.WARP_SIZE


class WgslNamer(Namer):
    def stem(self, name: str, at_file_scope: bool) -> str:
        """WGSL has no macros, and lets a name hide a built-in that the generated code does not use."""
        stem = identifier(name)
        if stem.startswith(GENERATED_PREFIX):
            return f"my_{stem}"
        return f"{stem}_" if stem in self._reserved else stem


class WgslTypes(Types):
    def name(self, type_: Type) -> str:
        """The only short vectors are those of words."""
        if nesting_of(type_) > DEEPEST_TYPE:
            raise self.file.refusal(f"this nests records {nesting_of(type_)} deep, and WGSL allows {DEEPEST_TYPE}")
        return f"vec{type_.lanes}u" if isinstance(type_, ShortVector) else super().name(type_)


class WgslExpressions(Expressions):
    @cached_property
    def atomic_memories(self) -> set[ir.Memory]:
        """Those that are declared as atomic cells, which have no plain loads or stores."""
        return {atomic.memory for atomic in self.routine.code.inventory.of(ir.Atomic)}

    def _held(self, expr: ir.Expr) -> Code:
        match expr:
            case ir.Load() if expr.memory in self.atomic_memories:
                return call("atomicLoad", self.address(expr.memory, expr.index))
            case ir.Select():
                return call("select", *map(self.argument, (expr.otherwise, expr.then)), self.code(expr.condition))
            case ir.Call():
                return call(self._function_name(expr.function), *map(self.argument, expr.arguments))
            case ir.Unary(UnaryOp.NEGATE) if is_pair(expr.type) or expr.type is _U32:
                zero = build.zero(expr.type, expr.span)
                return self.binary(ir.Binary(BinaryOp.SUBTRACT, zero, expr.operand, expr.type, expr.span))
            case ir.Zero():
                return call(self.types.name(expr.type))
            case ir.Assume():
                return self._told_by_one_thread(expr.operand)
        return super()._held(expr)

    def _told_by_one_thread(self, value: ir.Expr) -> Code:
        type_ = build.scalar_type(value)
        cell = self.file.once(("told", type_), lambda: self.file.namer.generated(f"told_{type_}"))
        function = self.scalars.support("warps", "uniform", f"uniform_{type_}", type=type_, cell=cell)
        return call(function, self.code(value))

    def argument(self, expr: ir.Expr) -> Code:
        """WGSL would read `a < b, c > d` as a template."""
        code = self.code(expr)
        return Code(f"({code})") if code.level >= Level.COMPARISON and " < " in code.text else code

    def binary(self, expr: ir.Binary) -> Code:
        op, type_ = expr.op, build.scalar_type(expr.left)
        if is_pair(type_) and op in (BinaryOp.EQUAL, BinaryOp.NOT_EQUAL):
            return call("all" if op is BinaryOp.EQUAL else "any", super().binary(expr))
        if type_.is_float and op is BinaryOp.NOT_EQUAL:
            # WGSL's `!=` is false for a NaN.
            return prefix("!", infix(self.code(expr.left), "==", self.code(expr.right)))
        if (function := self.operator_function(expr)) is None:
            return super().binary(expr)
        code = call(function, self.code(expr.left), self.operand(expr.right, op))
        return prefix("!", code) if op in (BinaryOp.LESS_EQUAL, BinaryOp.GREATER_EQUAL) else code

    def operator_function(self, expr: ir.Binary) -> str | None:
        type_ = build.scalar_type(expr.left)
        if not (is_pair(type_) and expr.op in _ON_PAIRS):
            return super().operator_function(expr)
        return self.scalars.support("pairs", macro := _ON_PAIRS[expr.op], f"{macro}_{type_}", type=type_)

    def has_exact_operator(self, division: ir.Binary) -> bool:
        return division.op is BinaryOp.DIVIDE

    def bool_as_int(self, condition: Code) -> Code:
        return self.scalars.cast(condition, Scalar.INT32)

    def is_promoted(self, operand: ir.Expr) -> bool:
        return False

    def memory(self, memory: ir.Memory) -> Code:
        if memory.space is not Space.TABLE:
            return Code(self.routine.names[memory.storage])
        return Code(self.file.once(memory, lambda: self._declare_table(memory)))

    def _declare_table(self, table: ir.Memory) -> str:
        file, name = self.file, self.file.namer.fresh(table.name)
        if is_large(table):
            file.large_tables.append(PlacedTable(table, 0))
        text = file.render(
            "definitions", "table", name=name, is_large=is_large(table), **self.array(table, table.contents)
        )
        file.define(Section.TABLES, text, file.origin if table.span.source.is_library else table.span)
        return name

    def array(self, array: ir.Memory, values: tuple[ir.Expr, ...]) -> dict[str, object]:
        """What a template needs to construct an array."""
        filled = rows([self.stored(value).text for value in values], _ROW_WIDTH)
        return {"type": self.types.stored_name(array.element), "length": array.length or 1, "rows": filled}


class WgslStatements(Statements):
    expressions: WgslExpressions

    def parameter(self, var: ir.Var) -> str:
        return f"{self.bind(var)}: {self.types.name(var.type)}"

    def declare(self, var: ir.Var, value: Code | None) -> str:
        """A variable with no initialiser keeps its value from the last round of a loop, on Tint and on naga."""
        type_, name = self.types.name(var.type), self.bind(var)
        is_mutable = value is None or var in self.routine.code.inventory.assigned or var in self._known_early
        code = value.text if value else _ZEROS.get(type_, f"{type_}()")
        shown = type_ if var in self._native_results else None
        self.emit("statements", "variable", is_mutable=is_mutable, type=shown, name=name, value=code)
        return name

    @cached_property
    def _known_early(self) -> set[ir.Var]:
        """In a shader with an override, the naga of wgpu 0.33 evaluates through a `let`, and refuses an edge case."""
        return {
            let.var
            for let in self.routine.code.inventory.of(ir.Let)
            if let.value is not None and (is_constant(let.value) or _is_warp_size(let.value))
        }

    @cached_property
    def _native_results(self) -> set[ir.Var | None]:
        """A user's code may give a literal that has no type of its own."""
        return {native.result for native in self.routine.code.inventory.of(ir.Native)}

    def body(self, block: ir.Block) -> str:
        """WGSL wants a `return` at the end of a function, even after a loop that only a `return` leaves."""
        code = self.routine.code
        if isinstance(code, ir.Function) and block is code.body and not walk.always_jumps(block):
            block = (*block, ir.Return(build.zero(code.result, code.span), code.span))
        return super().body(block)

    def array(self, declaration: ir.Declare) -> None:
        values = self.expressions.array(declaration.memory, declaration.values)
        self.emit("statements", "array", name=self.bind(declaration.memory), **values)

    def _store(self, store: ir.Store) -> None:
        if store.memory in self.expressions.atomic_memories:
            self.perform(
                call("atomicStore", self.expressions.address(store.memory, store.index), self.code(store.value))
            )
        else:
            super()._store(store)

    def cell(self, atomic: ir.Atomic, type_: Scalar) -> Code:
        return self.expressions.address(atomic.memory, atomic.index)

    def atomic(self, atomic: ir.Atomic) -> None:
        """No function can take a pointer to a buffer, so each memory has its own strong compare-and-swap."""
        type_, memory = atomic.cell_type, atomic.memory
        if atomic.op is not AtomicOp.COMPARE_EXCHANGE or type_ not in self.target.atomic_types:
            super().atomic(atomic)
            return
        array, scope = self.expressions.memory(memory).text, self.file.namer.scope()
        names = {name: scope.fresh(name) for name in ("at", "expected", "desired", "attempt")}
        stem = f"compare_exchange_{array}"
        function = self.scalars.support("atomics", "strong_exchange", stem, type=type_, array=array, **names)
        index = build.convert(atomic.index, Scalar.INT32, atomic.span)
        self.conclude(atomic.result, call(function, *map(self.code, (index, *atomic.operands))))

    def shuffle(self, shuffle: ir.Shuffle) -> Code:
        type_, function = build.scalar_type(shuffle.value), self._warp_function("shuffle")
        if type_ is not _U32:
            function = self.scalars.support("warps", "shuffle_words", f"shuffle_{type_}", type=type_, word=function)
        return call(function, self.code(shuffle.value), self.code(shuffle.operand))

    def vote(self, vote: ir.Vote) -> Code:
        function = self._warp_function({VoteOp.BALLOT: "ballot", VoteOp.MATCH_BYTE: "match_byte"}.get(vote.op, "any"))
        if vote.op is VoteOp.ALL:
            return prefix("!", call(function, self.code(build.negation(vote.condition))))
        return call(function, self.code(vote.condition))

    def _warp_function(self, name: str) -> str:
        """The kernel's template defines these together, since a host may exchange them all for others."""
        self.file.needs.add(name)
        return GENERATED_PREFIX + name
