"""The IR as text, for `--emit ir` and for tests. It is for reading, and may change between releases."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from enum import Enum

from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import WARP_PLACES, Space
from sarekc.ir.types import Record, Scalar, Type, Variant

_Symbol = ir.Var | ir.Memory | ir.Function


def program_text(program: ir.Program) -> str:
    printer = _Printer()
    parts = [printer.function(function) for function in walk.called_functions(k.body for k in program.kernels)]
    parts += [printer.kernel(kernel) for kernel in program.kernels]
    parts += [printer.pipeline(pipeline) for pipeline in program.pipelines]
    texts = ["\n".join(part) + "\n" for part in parts]
    tables = [symbol for symbol in list(printer.names) if isinstance(symbol, ir.Memory) and symbol.space is Space.TABLE]
    return "\n".join([f"{printer.symbol(table)} = [{printer.listed(table.contents)}]\n" for table in tables] + texts)


class _Printer:
    """Prints one program.

    Symbols that share a name are told apart as `x`, `x.1` and `x.2`. A `!` marks an operation that is not plain.
    """

    def __init__(self) -> None:
        self.names: dict[_Symbol, str] = {}
        self._taken: Counter[str] = Counter()

    def name(self, symbol: _Symbol) -> str:
        if symbol not in self.names:
            count = self._taken[symbol.name]
            self._taken[symbol.name] += 1
            self.names[symbol] = f"{symbol.name}.{count}" if count else symbol.name
        return self.names[symbol]

    def symbol(self, symbol: ir.Parameter) -> str:
        if isinstance(symbol, ir.Var):
            return f"{self.name(symbol)}: {symbol.type}"
        return f"{symbol.space.value} {self.name(symbol)}: {symbol.element}[{symbol.length or ''}]"

    def listed(self, items: Iterable[object]) -> str:
        return ", ".join(map(self.item, items))

    def item(self, item: object) -> str:
        if isinstance(item, ir.Expr):
            return self.expr(item)
        if isinstance(item, _Symbol):
            return self.name(item)
        if isinstance(item, tuple):
            return f"[{self.listed(item)}]"
        if isinstance(item, ir.View):
            return f"View({self.listed((item.memory, item.start, item.dimensions, item.strides))})"
        if isinstance(item, ir.Primitive):
            return item.name
        return item.name.lower() if isinstance(item, Enum) else repr(item)

    def _generic(self, node: ir.Expr | ir.Stmt, *hidden: str) -> str:
        parts = [
            (getattr(node, part.name), part) for part in fields(node) if part.name not in ("span", "type", *hidden)
        ]
        shown = [value for value, part in parts if value != part.default]
        return f"{type(node).__name__}({self.listed(shown)})"

    def _element(self, access: ir.Load | ir.Store, type_: Type) -> str:
        element = f"{self.name(access.memory)}[{self.expr(access.index)}]"
        return element if access.chunk is None else f"({element} as {type_})[{access.chunk}]"

    def expr(self, expr: ir.Expr) -> str:
        match expr:
            case ir.Const():
                is_default = expr.type in (Scalar.INT32, Scalar.FLOAT32, Scalar.BOOL)
                return str(expr.value).lower() + ("" if is_default else f":{expr.type}")
            case ir.Read():
                return self.name(expr.var)
            case ir.Position():
                return expr.place.value + ("" if expr.place in WARP_PLACES else f"_{'xyz'[expr.axis]}")
            case ir.Load():
                return self._element(expr, expr.type)
            case ir.Lane():
                return f"{self.expr(expr.vector)}<{self.expr(expr.index)}>"
            case ir.MakeVector():
                return f"<{self.listed(expr.lanes)}>"
            case ir.Unary():
                return f"({expr.op.value} {self.expr(expr.operand)})"
            case ir.Binary():
                wraps = expr.type.is_signed and not expr.plain and not expr.op.name.startswith("BIT")
                return f"({self.expr(expr.left)} {expr.op.value}{'!' * wraps} {self.expr(expr.right)})"
            case ir.Field():
                return self.expr(expr.record) + _path(expr.record.type, (expr.index,))
            case ir.Call(function=callee) | ir.Intrinsic(primitive=callee):
                return f"{self.item(callee)}({self.listed(expr.arguments)})"
            case ir.MakeRecord():
                return f"{{{self.listed(expr.members)}}}"
            case ir.MakeVariant():
                return expr.type.cases[expr.tag].name + (f"({self.expr(expr.payload)})" if expr.payload else "")
            case ir.HasTag() | ir.Payload():
                assert isinstance(expr.variant.type, Variant)
                word = "is" if isinstance(expr, ir.HasTag) else "as"
                return f"({self.expr(expr.variant)} {word} {expr.variant.type.cases[expr.tag].name})"
            case ir.Convert() | ir.Bitcast() | ir.Reinterpret() | ir.Zero():
                return f"{self._generic(expr)}:{expr.type}"
            case _:
                return self._generic(expr)

    def _head(self, statement: ir.Stmt) -> str:
        match statement:
            case ir.Let():
                value = "" if statement.value is None else f" = {self.expr(statement.value)}"
                return f"let {self.symbol(statement.var)}{value}"
            case ir.Assign(var=var):
                return f"{self.name(var)}{_path(var.type, statement.path)} := {self.expr(statement.value)}"
            case ir.Store(memory=memory):
                place = self._element(statement, statement.value.type) + _path(memory.element, statement.path)
                place += "" if statement.lane is None else f"<{self.expr(statement.lane)}>"
                return f"{place} <- {self.expr(statement.value)}"
            case ir.Declare():
                values = f" = [{self.listed(statement.values)}]" if statement.values else ""
                return self.symbol(statement.memory) + values
            case ir.IfDefined():
                return f"ifdef {statement.macro}"
            case ir.If() | ir.While():
                return f"{type(statement).__name__.lower()} {self.expr(statement.condition)}"
            case ir.For():
                bounds = f" {'downto' if statement.descending else 'to'} ".join(
                    map(self.expr, walk.expressions(statement))
                )
                unroll = "" if statement.unroll is None else f" unroll {statement.unroll or 'all'}"
                return f"for {self.symbol(statement.var)} = {bounds}{unroll}"
            case ir.Return():
                return "return" + ("" if statement.value is None else f" {self.expr(statement.value)}")
            case ir.Break():
                return "break"
            case _:
                result = walk.declared(statement)
                call = self._generic(statement, "result", "body", "default")
                return call if result is None else f"let {self.symbol(result)} = {call}"

    def block(self, block: ir.Block) -> Iterator[str]:
        for statement in block:
            yield f"  {self._head(statement)}"
            for position, inner in enumerate(walk.blocks(statement)):
                if position and inner:
                    yield "  else"
                yield from (f"  {line}" for line in self.block(inner))

    def _signature(self, parameters: Iterable[ir.Parameter]) -> str:
        return f"({', '.join(map(self.symbol, parameters))})"

    def _requirements(self, requires: Iterable[ir.Requirement]) -> Iterator[str]:
        return (f"  @requires {self.expr(each.condition)}" for each in requires)

    def function(self, function: ir.Function) -> Iterator[str]:
        yield f"function {self.name(function)}{self._signature(function.parameters)}: {function.result}"
        yield from self.block(function.body)

    def kernel(self, kernel: ir.Kernel) -> Iterator[str]:
        yield f"kernel {kernel.name}{self._signature(kernel.parameters)}"
        for name in ("block", "grid", "warp", "min_blocks", "max_threads"):
            if (setting := getattr(kernel, name)) is not None:
                yield f"  @{name} {self.item(setting)}"
        yield from self._requirements(kernel.requires)
        yield from (f"  {self.symbol(array)}" for array in kernel.shared)
        yield from self.block(kernel.body)

    def pipeline(self, pipeline: ir.Pipeline) -> Iterator[str]:
        yield f"pipeline {pipeline.name}{self._signature(pipeline.parameters)}"
        yield from self._requirements(pipeline.requires)
        for item in pipeline.temporaries:
            yield f"  {self.symbol(item.memory)} of {self.expr(item.length)}{'' if item.is_zeroed else ', unwritten'}"
        yield from self._steps(pipeline.steps)

    def _steps(self, steps: Iterable[ir.Step]) -> Iterator[str]:
        return (f"  {line}" for step in steps for line in self._step(step))

    def _step(self, step: ir.Step) -> Iterator[str]:
        match step:
            case ir.Launch():
                yield f"launch {step.kernel.name}({self.listed(step.arguments)})"
            case ir.Loop():
                direction = "downto" if step.descending else "to"
                yield f"for {self.symbol(step.counter)} = {self.expr(step.first)} {direction} {self.expr(step.last)}"
                yield from self._requirements(step.requires)
                if step.fresh:
                    yield f"  @fresh {self.listed(step.fresh)}"
                yield from self._steps(step.body)
            case ir.Branch():
                yield f"if {self.expr(step.condition)}"
                yield from self._steps(step.then)
                if step.otherwise:
                    yield "else"
                    yield from self._steps(step.otherwise)


def _path(type_: Type, path: tuple[int, ...]) -> str:
    text = ""
    for index in path:
        assert isinstance(type_, Record)
        text, type_ = f"{text}.{type_.members[index].name}", type_.members[index].type
    return text
