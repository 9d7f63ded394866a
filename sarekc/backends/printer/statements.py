"""Prints statements, and the functions that are made of them."""

import re
from typing import assert_never

from sarekc.backends.output import Feature
from sarekc.backends.printer.collectives import Collectives
from sarekc.backends.printer.lines import at_margin, comment_text, file_name, string_literal
from sarekc.backends.printer.precedence import Code, Level, fill, infix, level_of, rows
from sarekc.backends.printer.routine import Routine
from sarekc.backends.printer.types import Types
from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_BLOCK_DEPTH
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp
from sarekc.ir.types import Scalar

_ROW_WIDTH = 80
_LOOKAHEAD = 4
_HOLE = re.compile(r"\$\{(\d+)\}")


def printer_for(types: Types, code: ir.Kernel | ir.Function) -> "Statements":
    target, routine = types.file.target, Routine(code, types.file.namer.scope())
    return target.statement_printer(target.expression_printer(types, routine, lambda callee: _name_of(types, callee)))


def _name_of(types: Types, function: ir.Function) -> str:
    """Defines the function on its first call, so that it comes before all its callers."""
    file = types.file

    def define() -> str:
        caller = file.origin
        file.origin = origin = caller if function.span.source.is_library else function.span
        printer, name = printer_for(types, function), file.namer.fresh(function.name)
        text = file.render(
            "definitions",
            "function",
            qualifiers=printer.function_qualifiers(),
            type=types.name(function.result),
            name=name,
            parameters=[printer.parameter(var) for var in function.parameters],
            body=printer.body(function.body),
        )
        file.define_code(text, function.modes.fp, origin)
        file.origin = caller
        return name

    return file.once(function, define)


class Statements(Collectives):
    """Prints the statements of one routine, for the C family."""

    _depth = 0

    def body(self, block: ir.Block) -> str:
        """The placeholder for a nested block."""
        self._depth += 1
        if self._depth > MAX_BLOCK_DEPTH:
            message = f"branches and loops nest more than {MAX_BLOCK_DEPTH} deep here, which target compilers refuse"
            raise error("limit", message, self.file.origin, "move the inner part into a function of values")
        placeholder = self.nested(lambda: self._block(block))
        self._depth -= 1
        return placeholder

    def _block(self, block: ir.Block) -> None:
        """A result that is only assigned to a variable goes straight there, and is not declared."""
        handovers: set[ir.Stmt] = set()
        for position, statement in enumerate(block, 1):
            result = statement.result if isinstance(statement, (ir.Atomic, ir.Shuffle, ir.Vote)) else None
            if result and (handover := self._handover(result, block[position : position + _LOOKAHEAD])):
                self.destinations[result] = handover.var
                handovers.add(handover)
            if statement not in handovers:
                self._enter(statement)
                self._statement(statement)

    def _handover(self, result: ir.Var, following: ir.Block) -> ir.Assign | None:
        """The assignment that is the result's only use, if nothing before it could notice its being made early."""
        if self.routine.reads[result] != 1 or result in self.routine.code.inventory.assigned:
            return None
        touched: set[ir.Var | None] = set()
        for statement in following:
            match statement:
                case ir.Assign(var, (), ir.Read(source)) if source is result:
                    return None if var in touched else statement
                case ir.Let() | ir.Assign() | ir.Shuffle() | ir.Vote():
                    touched.update(walk.mentions(statement), [walk.declared(statement)])
                case _:
                    return None
        return None

    def _enter(self, statement: ir.Stmt) -> None:
        if not statement.span.source.is_library:
            self.file.origin = statement.span

    def _statement(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.Let():
                self.declare(statement.var, None if statement.value is None else self.code(statement.value))
            case ir.Assign():
                place = Code(self.routine.names[statement.var])
                self.assign(build.read(statement.var, statement.span), place, statement.path, statement.value)
            case ir.Store():
                self._store(statement)
            case ir.If():
                self._if(statement)
            case ir.IfDefined():
                self._if_defined(statement)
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
                self.array(statement)
            case ir.Copy():
                self.async_copy(statement)
            case ir.AsyncCommit() | ir.AsyncWait():
                self.async_group(statement)
            case ir.Atomic():
                self.atomic(statement)
            case ir.Barrier():
                self.barrier(statement)
            case ir.Fence():
                self.fence(statement)
            case ir.Shuffle():
                self.conclude(statement.result, self.shuffle(statement))
            case ir.Vote():
                self.conclude(statement.result, self.vote(statement))
            case ir.MmaLoad():
                self.mma_load(statement)
            case ir.MmaStore():
                self.mma_store(statement)
            case ir.MmaMad():
                self.mma_mad(statement)
            case ir.MmaMap():
                self._mma_map(statement)
            case ir.Instruction():
                self.instruction(statement)
            case ir.Native():
                self._native(statement)
            case ir.Check():
                self._assertion(statement)
            case ir.Print():
                self._print(statement)
            case ir.Comment():
                self.emit("statements", "comment", text=comment_text(statement.text))
            case (
                ir.TileLoad() | ir.TileStore() | ir.TileMap() | ir.TileReduce() | ir.TileTranspose() | ir.TileMad()
                | ir.Yield()
            ):  # fmt: skip
                raise self.file.lack("tiles")
            case _:
                assert_never(statement)

    def _store(self, store: ir.Store) -> None:
        memory, index, value = store.memory, store.index, store.value
        if store.chunk is not None:
            self.put(self.expressions.chunk(memory, index, value.type, store.chunk), self.code(value))
        elif store.lane is not None:
            self.put(self.expressions.element(memory, index, store.lane), self.code(value))
        else:
            self.assign(
                build.load(memory, index, index.span), self.expressions.element(memory, index), store.path, value
            )

    def array(self, declaration: ir.Declare) -> None:
        array, values = declaration.memory, declaration.values
        type_ = self.qualifiers(array) + self.types.stored_name(array.element)
        filled = rows([self.expressions.stored(value).text for value in values], _ROW_WIDTH) if values else []
        self.emit("statements", "array", type=type_, name=self.bind(array), length=array.length or 1, rows=filled)

    def _jump(self, statement: ir.Break | ir.Return) -> Code:
        if isinstance(statement, ir.Break):
            return Code("break")
        return Code("return" if statement.value is None else f"return {self.code(statement.value)}")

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
            if (following := walk.else_if(statement)) is None:
                break
            statement, template = following, "else_if_branch"
            self._enter(statement)
        self.emit("statements", "end_of_branches", otherwise=statement.otherwise and self.body(statement.otherwise))

    def _if_defined(self, statement: ir.IfDefined) -> None:
        """Its blocks open no scope in the target, so their names stay taken."""
        self.line(at_margin(f"#ifdef {statement.macro}"))
        self._block(statement.then)
        self.line(at_margin("#else"))
        self._block(statement.otherwise)
        self.line(at_margin("#endif"))

    def _for(self, loop: ir.For) -> None:
        first = self.code(loop.first).assigned
        with self.routine.scope.block():
            name = self.bind(loop.var)
            relation, bound, is_safe = _exit_test(loop)
            limit = self.code(bound)
            self.emit(
                "statements",
                "counted_loop",
                unroll=self.counted_unroll(loop),
                type=self.qualifiers(loop.var) + self.types.name(loop.var.type),
                name=name,
                first=first,
                condition=relation and infix(Code(name), relation, limit).text,
                step=name + ("--" if loop.descending else "++"),
                body=self.body(loop.body),
                last=None if is_safe else limit.within(Level.SUM),
            )

    def counted_unroll(self, loop: ir.For) -> str:
        return self.unroll(loop.unroll)

    def _mma_map(self, statement: ir.MmaMap) -> None:
        tile = self.declare(statement.result, self.code(statement.tile))
        with self.routine.scope.block():
            counter = self.routine.scope.fresh("slot")
            element = Code(self.file.render("mma", "element", tile=tile, slot=counter))

            def write_body() -> None:
                self.declare(statement.element, element)
                self._block(statement.body[:-1])
                self.put(element, self.code(*walk.expressions(statement.body[-1])))

            body = self.nested(write_body)
        self.emit(
            "statements",
            "counted_loop",
            unroll=self.unroll(0),
            type=self.scalars.name(Scalar.INT32),
            name=counter,
            first=0,
            condition=f"{counter} < {self.file.render('mma', 'element_count', tile=tile)}",
            step=f"{counter}++",
            body=body,
            last=None,
        )

    def _native(self, native: ir.Native) -> None:
        """The user's code is an expression, unless it has no result and looks like statements."""
        expressions, given = self.expressions, self.expressions.implementation(native.primitive).strip()
        arguments = [
            expressions.memory(each) if isinstance(each, ir.Memory) else expressions.argument(each)
            for each in native.arguments
        ]
        if native.result is None and not (arguments or native.is_inline) and given.isidentifier():
            given += "()"

        def filled(code: str) -> Code:
            if not native.is_inline:
                return fill(code, arguments)
            text = _HOLE.sub(lambda hole: arguments[int(hole[1])].within(Level.POSTFIX), code)
            return Code(text, level_of(_HOLE.sub("x", code)))

        bare = given.rstrip("; \n")
        if native.result is None and re.search(r"[;={\n]|//", _HOLE.sub("x", bare)):
            is_closed = _HOLE.sub("x", given).endswith((";", "}")) or "#" in given
            lines = f"{filled(given)}{'' if is_closed else ';'}".split("\n")
            self.emit("statements", "native_block", lines=[line.strip() for line in lines])
        elif bare:
            self.conclude(native.result, filled(bare))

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
            length = self.target.long_format if type_.is_integer and type_.bits == 64 else ""
            text += conversion[:-1] + length + conversion[-1] + after.replace("%", "%%")
            values.append(self.printed(value))
        if text:
            self.emit("statements", "print", arguments=[string_literal(text), *values])

    def printed(self, value: ir.Expr) -> str:
        """An argument of `printf`."""
        return self.expressions.stored(value).text

    def _use_printf(self) -> None:
        self.file.features.add(Feature.PRINTF)
        self.file.needs.add("printf")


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
