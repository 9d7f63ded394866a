"""Prints statements, and the functions that are made of them."""

import re
from typing import assert_never

from sarekc.backends.atomics import write_atomic
from sarekc.backends.copies import write_copy
from sarekc.backends.legalise import else_if, is_unfit_for_braces, legalise
from sarekc.backends.output import Feature
from sarekc.backends.printer import tiles, warps
from sarekc.backends.printer.expressions import Expressions
from sarekc.backends.printer.lines import comment_text, file_name, string_literal
from sarekc.backends.printer.precedence import Code, Level, infix, rows, spell, verbatim
from sarekc.backends.printer.routine import Frame
from sarekc.backends.printer.types import Structs
from sarekc.backends.printer.writer import Writer
from sarekc.backends.targets.opencl import phases
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_BLOCK_DEPTH
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar

_ROW_WIDTH = 80


def writer_for(structs: Structs, frame: Frame) -> "Statements":
    return Statements(Expressions(structs, frame, lambda function: _function_name(structs, function)))


def _function_name(structs: Structs, function: ir.Function) -> str:
    """Defines the function on its first call, so that it comes before all its callers."""
    unit = structs.unit

    def define() -> str:
        caller = unit.origin
        unit.origin = origin = caller if function.span.source.is_library else function.span
        body = legalise(function.body, unit.dialect)
        writer = writer_for(structs, Frame(unit, body, function.modes.fp))
        name = unit.namer.fresh(function.name)
        text = unit.render(
            "definitions",
            "function",
            qualifiers=unit.dialect.function_prefix + "precise " * writer.frame.returns_arithmetic,
            type=structs.name(function.result),
            name=name,
            parameters=[
                f"{writer.precision(var)}{structs.name(var.type)} {writer.bind(var)}" for var in function.parameters
            ],
            body=writer.body(body),
        )
        unit.define_code(text, function.modes.fp, origin)
        unit.origin = caller
        return name

    return unit.once(function, define)


class Statements(Writer):
    _depth = 0
    _is_in_phase = False

    def body(self, block: ir.Block) -> str:
        """The placeholder for a nested block."""
        self._depth += 1
        if self._depth > MAX_BLOCK_DEPTH:
            message = f"branches and loops nest more than {MAX_BLOCK_DEPTH} deep here, which target compilers refuse"
            raise error("limit", message, self.unit.origin, "move the inner part into a function of values")
        placeholder = self.nested(lambda: self._in_phases(block))
        self._depth -= 1
        return placeholder

    def _in_phases(self, block: ir.Block) -> None:
        if self.frame.phases is None or self._is_in_phase:
            self._block(block)
            return
        for run, is_phase in phases.split(block):
            self._is_in_phase = is_phase
            if number := is_phase and self.frame.phases.number(run, self._depth > 1 and run[-1] is block[-1]):
                self.unit.needs.add("phases")
                self.perform(Code(f"SAREK_BEGIN_PHASE({number})"))
                self._block(run)
                self.perform(Code(f"SAREK_END_PHASE({number})"))
            else:
                self._block(run)
        self._is_in_phase = False

    def _starts_a_phase(self, statement: ir.Stmt) -> bool:
        return self.frame.phases is not None and not self._is_in_phase and not phases.ends_a_phase(statement)

    def _block(self, block: ir.Block) -> None:
        position = 0
        while position < len(block):
            statement = block[position]
            position += 1
            self._enter(statement)
            if isinstance(statement, ir.Declare) and (values := _first_values(statement.memory, block, position)):
                self._array(statement.memory, values)
                position += len(values)
            else:
                self._statement(statement)
            if isinstance(statement, (ir.Let, ir.Assign)) and statement.value is not None:
                self.expressions.operators.contraction.latest[statement.var] = statement.value

    def _array(self, array: ir.Memory, values: list[ir.Expr]) -> None:
        type_ = self.qualifiers(array) + self.structs.stored_name(array.element)
        filled = rows([self.expressions.stored(value).text for value in values], _ROW_WIDTH) if values else []
        self.emit("statements", "array", type=type_, name=self.bind(array), length=array.length or 1, rows=filled)

    def _enter(self, statement: ir.Stmt) -> None:
        if not statement.span.source.is_library:
            self.unit.origin = statement.span

    def _statement(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.Let():
                self.declare(statement.var, None if statement.value is None else self.code(statement.value))
            case ir.Assign(value=ir.Assume(operand=ir.Read(var=same))) if same is statement.var:
                pass
            case ir.Assign():
                place = Code(self.frame.names[statement.var])
                self.assign(build.read(statement.var, statement.span), place, statement.path, statement.value)
            case ir.Store():
                self.store(statement.memory, statement.index, statement.path, statement.value)
            case ir.If():
                self._if(statement)
            case ir.For():
                self._for(statement)
            case ir.While():
                condition, unroll = self.code(statement.condition).text, self.unroll(statement.unroll)
                self.emit(
                    "statements", "while_loop", unroll=unroll, condition=condition, body=self.body(statement.body)
                )
            case ir.Break() | ir.Return():
                self.perform(self._jump(statement))
            case ir.Declare():
                self._array(statement.memory, [])
            case ir.Copy():
                write_copy(self, statement)
            case ir.AsyncCommit() | ir.AsyncWait():
                self._async_group(statement)
            case ir.Atomic():
                write_atomic(self, statement)
            case ir.Barrier():
                warps.write_barrier(self, statement)
            case ir.Fence():
                warps.write_fence(self, statement)
            case ir.Shuffle():
                warps.write_shuffle(self, statement)
            case ir.Vote():
                warps.write_vote(self, statement)
            case ir.TileLoad():
                tiles.write_tile_load(self, statement)
            case ir.TileStore():
                tiles.write_tile_store(self, statement)
            case ir.TileMad():
                tiles.write_tile_mad(self, statement)
            case ir.TileMap():
                tiles.write_tile_map(self, statement, self._block)
            case ir.Native():
                self._native(statement)
            case ir.Check():
                self._assertion(statement)
            case ir.Print():
                self._print(statement)
            case ir.Comment():
                self.emit("statements", "comment", text=comment_text(statement.text))
            case _:
                assert_never(statement)

    def _jump(self, statement: ir.Break | ir.Return) -> Code:
        if isinstance(statement, ir.Break):
            return Code("break")
        return Code("return" if statement.value is None else f"return {self.code(statement.value).text}")

    def _if(self, statement: ir.If) -> None:
        only = statement.then[0] if len(statement.then) == 1 and not statement.otherwise else None
        if isinstance(only, (ir.Break, ir.Return)):
            condition = self.code(statement.condition).text
            self.emit("statements", "jump_if", condition=condition, jump=self._jump(only).text)
            return
        template = "if_branch"
        while True:
            self.emit(
                "statements", template, condition=self.code(statement.condition).text, body=self.body(statement.then)
            )
            if (following := else_if(statement)) is None or self._starts_a_phase(following):
                break
            statement, template = following, "else_if_branch"
            self._enter(statement)
        self.emit("statements", "end_of_branches", otherwise=statement.otherwise and self.body(statement.otherwise))

    def _for(self, loop: ir.For) -> None:
        first = self.code(loop.first).assigned
        with self.frame.scope.block():
            name = self.bind(loop.var)
            relation, bound, is_safe = _exit_test(loop)
            limit = self.code(bound)
            self.emit(
                "statements",
                "counted_loop",
                unroll=self.unroll(loop.unroll),
                type=self.precision(loop.var) + self.structs.name(loop.var.type),
                name=name,
                first=first,
                condition=relation and infix(Code(name), relation, limit).text,
                step=self._step(loop, name, runs_to_end_of_type=relation is None),
                body=self.body(loop.body),
                last=None if is_safe else limit.within(Level.SUM),
            )

    def _step(self, loop: ir.For, name: str, runs_to_end_of_type: bool) -> str:
        if not (runs_to_end_of_type and self.dialect.guards_wrapping_counters):
            return name + ("--" if loop.descending else "++")
        # As it unrolls, NVVM 7.0 makes a signed step past the end of the type early, and then drops the loop's exit.
        counter, one = build.read(loop.var, loop.span), ir.Const(1, build.scalar_type(loop.last), loop.span)
        wrapping = ir.Binary(BinaryOp.SUBTRACT if loop.descending else BinaryOp.ADD, counter, one, one.type, loop.span)
        return f"{name} = {self.code(wrapping).assigned}"

    def _async_group(self, statement: ir.AsyncCommit | ir.AsyncWait) -> None:
        if self.dialect.has_async_copies:
            pending = statement.pending if isinstance(statement, ir.AsyncWait) else None
            stem = "commit_copies" if pending is None else f"wait_for_copies_but_{pending}"
            self.perform(Code(self.scalars.support("memory", "copy_group", stem, pending=pending) + "()"))

    def _native(self, native: ir.Native) -> None:
        expressions = self.expressions
        arguments = [expressions.memory(a) if isinstance(a, ir.Memory) else self.code(a) for a in native.arguments]
        spelling = expressions.spelling(native.primitive).strip()
        if native.is_inline:
            text = re.sub(r"\$\{(\d+)\}", lambda hole: arguments[int(hole[1])].within(Level.POSTFIX), spelling)
        elif native.result is None and not arguments and spelling.isidentifier():
            text = f"{spelling}()"
        else:
            text = spell(spelling, arguments).text
        bare = text.rstrip("; \n")
        if native.result is None and re.search(r"[;={\n]|//", bare):
            lines = text if text.endswith((";", "}")) or "#" in text else f"{text};"
            self.emit("statements", "native_block", lines=[line.strip() for line in lines.split("\n")])
        elif bare:
            self.conclude(native.result, verbatim(bare))

    def _assertion(self, check: ir.Check) -> None:
        self._use_printf()
        message = f"{file_name(check.span)}:{check.span.line}: assertion failed\n".replace("%", "%%")
        failed = self.code(build.negation(check.condition)).text
        self.emit("statements", "assertion", failed=failed, message=string_literal(message))

    def _print(self, statement: ir.Print) -> None:
        self._use_printf()
        text, values = statement.texts[0].replace("%", "%%"), []
        for conversion, value, after in zip(statement.formats, statement.values, statement.texts[1:], strict=True):
            type_ = build.scalar_type(value)
            if type_.is_storage:
                value = build.convert(value, Scalar.FLOAT32 if type_.is_float else Scalar.INT32, value.span)
            length = self.dialect.long_format if type_.is_integer and type_.bits == 64 else ""
            text += conversion[:-1] + length + conversion[-1] + after.replace("%", "%%")
            values.append(self.expressions.stored(value).text)
        if text:
            self.emit("statements", "print", arguments=[string_literal(text), *values])

    def _use_printf(self) -> None:
        self.unit.features.add(Feature.PRINTF)
        self.unit.needs.add("printf")


def _first_values(array: ir.Memory, block: ir.Block, start: int) -> list[ir.Expr]:
    """The values of the stores from `start` on, if they fill the array in order and so can be its initialiser."""
    values: list[ir.Expr] = []
    for position in range(start, min(len(block), start + (array.length or 0))):
        store = block[position]
        if not isinstance(store, ir.Store) or store.memory is not array or store.path:
            return []
        is_in_order = isinstance(store.index, ir.Const) and store.index.value == len(values)
        parts = walk.subexpressions(store.value)
        if not is_in_order or is_unfit_for_braces(store.value):
            return []
        if any(isinstance(part, ir.Load) and part.memory is array for part in parts):
            return []
        values.append(store.value)
    return values if len(values) == array.length else []


def _exit_test(loop: ir.For) -> tuple[str | None, ir.Expr, bool]:
    """The relation and bound of the loop's condition, and whether the step after the last round cannot overflow.

    A loop that runs to the end of its type has no condition, since every value would pass.
    """
    last, type_ = loop.last, build.scalar_type(loop.last)
    if isinstance(last, ir.Const):
        if last.value == (type_.lowest if loop.descending else type_.highest):
            return None, last, False
        return (">=", last, True) if loop.descending else ("<", ir.Const(last.value + 1, type_, last.span), True)
    if loop.descending:
        return ">=", last, loop.plain
    match last:
        case ir.Binary(BinaryOp.SUBTRACT, count, ir.Const(1)) if loop.plain or (last.plain and type_.is_signed):
            return "<", count, True
    return "<=", last, loop.plain
