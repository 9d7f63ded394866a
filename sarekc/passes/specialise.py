"""Leaves only the intrinsics and types that one target has. Any other runs its Sarek default, or is an error."""

from dataclasses import replace
from typing import Protocol

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, error
from sarekc.diagnostics.span import Span
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Opaque, Scalar, Type, parts_of
from sarekc.passes.rewriting import FunctionCache, transform


class Implementations(Protocol):
    """The part of a target's description that this pass reads."""

    @property
    def name(self) -> str: ...

    @property
    def title(self) -> str: ...

    def has_scalar(self, type_: Scalar) -> bool: ...

    def implementation(self, primitive: ir.Primitive, mode: FloatMode) -> object | None: ...


def specialise(kernel: ir.Kernel, cache: FunctionCache | None = None, *, target: Implementations) -> ir.Kernel:
    specialiser = _Specialiser(target)
    for symbol in (*kernel.parameters, *kernel.shared):
        specialiser.check_type(symbol.element if isinstance(symbol, ir.Memory) else symbol.type, symbol.span)
    kernel = transform(kernel, specialiser.body, cache)
    if specialiser.errors:
        raise CompileError(specialiser.errors.values())
    return kernel


def missing_scalar(type_: Scalar, target: Implementations, span: Span) -> CompileError:
    hint = f"use float32, or leave out --target {target.name}"
    return error("unsupported", f"{target.title} has no {type_}", span, hint)


class _Specialiser:
    def __init__(self, target: Implementations) -> None:
        self.errors: dict[str, Diagnostic] = {}
        self._target = target
        self._mode = FloatMode.CONTRACT
        self._checked_types: set[Type] = set()

    def body(self, body: ir.Block, owner: ir.Kernel | ir.Function) -> ir.Block:
        self._mode, inventory = owner.modes.fp, owner.inventory
        # Every value of a device type comes from one of these, or from a parameter.
        sources = inventory.of(ir.Intrinsic, ir.Zero, ir.MakeVariant)
        if inventory.has(ir.Native) or not all(map(self._stays, sources)):
            return self._block(body)
        return body

    def _stays(self, expr: ir.Expr) -> bool:
        self.check_type(expr.type, expr.span)
        return not isinstance(expr, ir.Intrinsic) or self._is_implemented(expr.primitive)

    def check_type(self, type_: Type, span: Span) -> None:
        if isinstance(type_, Scalar) or type_ in self._checked_types:
            return
        self._checked_types.add(type_)
        for part in parts_of(type_):
            self.check_type(part, span)
        if isinstance(type_, Opaque) and (name := self._target.name) not in dict(type_.implementations):
            message = f"the type `{type_.name}` has no implementation for {name}"
            self._report(message, span, f'add `{name} = "..."` to its `[@@sarek.device]` attribute')

    def _block(self, block: ir.Block) -> ir.Block:
        kept: list[ir.Stmt] = []
        for statement in block:
            if (var := walk.declared(statement)) is not None:
                self.check_type(var.type, statement.span)
            if isinstance(statement, ir.Native):
                kept += self._native(statement)
            else:
                kept.append(walk.map_blocks(walk.map_expressions(statement, self._expression), self._block))
        return tuple(kept)

    def _native(self, native: ir.Native) -> list[ir.Stmt]:
        if self._is_implemented(native.primitive):
            return [native if native.default is None else replace(native, default=None)]
        if native.default is None:
            self._report_missing("this native code" if native.is_inline else None, native.primitive, native.span)
            return [native]
        declarations = [] if native.result is None else [ir.Let(native.result, None, native.span)]
        return [*declarations, *self._block(native.default)]

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        expr = walk.map_operands(expr, self._expression)
        if self._stays(expr) or not isinstance(expr, ir.Intrinsic):
            return expr
        types = (part.type for part in (expr, *expr.arguments) if isinstance(part.type, Scalar))
        if missing := next((type_ for type_ in types if not self._target.has_scalar(type_)), None):
            # The printer would say the same, but only after an error for each built-in that the default is made of.
            (refusal,) = missing_scalar(missing, self._target, expr.span).diagnostics
            self.errors.setdefault(refusal.message, refusal)
        elif expr.primitive.default is not None:
            return ir.Call(expr.primitive.default(), expr.arguments, expr.type, expr.span)
        else:
            self._report_missing(None, expr.primitive, expr.span)
        return expr

    def _is_implemented(self, primitive: ir.Primitive) -> bool:
        return self._target.implementation(primitive, self._mode) is not None

    def _report_missing(self, subject: str | None, primitive: ir.Primitive, span: Span) -> None:
        subject, name = subject or f"the intrinsic `{primitive.name}`", self._target.name
        hint = f'add `{name} = "..."` to it, or a `default` written in Sarek'
        if primitive.is_builtin:
            subject, hint = f"the built-in `{primitive.name}`", f"leave out --target {name}"
        self._report(f"{subject} has no implementation for {name}, and no default", span, hint)

    def _report(self, message: str, span: Span, hint: str) -> None:
        self.errors.setdefault(message, Diagnostic("no-spelling", message, span, hint))
