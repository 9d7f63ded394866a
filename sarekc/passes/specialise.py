"""Leaves only what one target can spell: the rest runs its default, or is an error. Checks go, unless asked for."""

from dataclasses import replace

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Span
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Opaque, Record, Scalar, Type, Variant
from sarekc.passes.rewriting import FunctionCache, transform


def specialise(
    kernel: ir.Kernel, target: str | None, debug: bool = False, cache: FunctionCache | None = None
) -> ir.Kernel:
    """With no target it is for the interpreter, which keeps every check. A cache is for one target and one `debug`."""
    specialiser = _Specialiser(target, debug)
    for symbol in (*kernel.parameters, *kernel.shared):
        specialiser.check_type(symbol.element if isinstance(symbol, ir.Memory) else symbol.type, symbol.span)
    kernel = transform(kernel, specialiser.body, cache)
    if specialiser.errors:
        raise CompileError(specialiser.errors.values())
    return kernel


class _Specialiser:
    def __init__(self, target: str | None, debug: bool) -> None:
        self.errors: dict[str, Diagnostic] = {}
        self._target = target
        self._debug = debug
        self._is_fast = False
        self._checked_types: set[Type] = set()

    def body(self, body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        self._is_fast = owner.modes.fp is FloatMode.FAST
        return self._block(body)

    def check_type(self, type_: Type | None, span: Span) -> None:
        if type_ is None or isinstance(type_, Scalar) or self._target is None or type_ in self._checked_types:
            return
        self._checked_types.add(type_)
        if isinstance(type_, Record):
            for member in type_.members:
                self.check_type(member.type, span)
        elif isinstance(type_, Variant):
            for case in type_.cases:
                self.check_type(case.payload, span)
        elif isinstance(type_, Opaque) and self._target not in dict(type_.spellings):
            message = f"the type `{type_.name}` has no spelling for {self._target}"
            self._report(message, span, f'add `{self._target} = "..."` to its `[@@sarek.device]` attribute')

    def _block(self, block: ir.Block) -> ir.Block:
        kept: list[ir.Stmt] = []
        for statement in block:
            if self._is_dropped(statement):
                continue
            if (var := walk.declared(statement)) is not None:
                self.check_type(var.type, statement.span)
            if isinstance(statement, ir.Native):
                kept += self._native(statement)
            else:
                kept.append(walk.map_blocks(walk.map_expressions(statement, self._expression), self._block))
        return tuple(kept)

    def _is_dropped(self, statement: ir.Stmt) -> bool:
        if self._target is None or not isinstance(statement, (ir.Check, ir.Print)):
            return False
        return not self._debug or (isinstance(statement, ir.Check) and statement.code != "assertion")

    def _native(self, native: ir.Native) -> list[ir.Stmt]:
        if self._is_spelt(native.primitive):
            return [native if native.default is None else replace(native, default=None)]
        if native.default is None:
            self._report_missing("this native code" if native.is_inline else None, native.primitive, native.span)
            return [native]
        declarations = [] if native.result is None else [ir.Let(native.result, None, native.span)]
        return [*declarations, *self._block(native.default)]

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, (ir.Read, ir.Const)):
            return expr
        self.check_type(expr.type, expr.span)
        expr = walk.map_operands(expr, self._expression)
        if isinstance(expr, ir.Intrinsic) and not self._is_spelt(expr.primitive):
            if self._target == "metal" and any(part.type is Scalar.FLOAT64 for part in (expr, *expr.arguments)):
                # The printer would say the same, but only if the default had been made of things that Metal spells.
                message, hint = "Metal has no float64", "use float32, or leave out --target metal"
                self.errors.setdefault(message, Diagnostic("unsupported", message, expr.span, hint))
                return expr
            if expr.primitive.default is not None:
                return ir.Call(expr.primitive.default(), expr.arguments, expr.type, expr.span)
            self._report_missing(None, expr.primitive, expr.span)
        return expr

    def _is_spelt(self, primitive: ir.Primitive) -> bool:
        if self._target is None:
            return primitive.evaluate is not None
        return self._target in primitive.spellings or (self._is_fast and self._target in primitive.fast_spellings)

    def _report_missing(self, subject: str | None, primitive: ir.Primitive, span: Span) -> None:
        subject = subject or f"the intrinsic `{primitive.name}`"
        if self._target is None:
            self._report(f"{subject} has no `default` for the interpreter to run", span, "add `default = ...` to it")
        else:
            hint = f'add `{self._target} = "..."` to it, or a `default` written in Sarek'
            self._report(f"{subject} has no spelling for {self._target}, and no default", span, hint)

    def _report(self, message: str, span: Span, hint: str) -> None:
        self.errors.setdefault(message, Diagnostic("no-spelling", message, span, hint))
