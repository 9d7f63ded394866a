"""Checks a pattern against the type of what it matches, and collects the names that it binds."""

from typing import assert_never

from sarekc.diagnostics.diagnostic import Note
from sarekc.diagnostics.span import Span
from sarekc.syntax import ast
from sarekc.typecheck import labels, names, typed
from sarekc.typecheck.annotations import annotation
from sarekc.typecheck.constants import constant
from sarekc.typecheck.context import Context
from sarekc.typecheck.declarations import reject_repeats
from sarekc.typecheck.describe import TypeWriter
from sarekc.typecheck.scope import Module, Role
from sarekc.typecheck.types import Applied, Type
from sarekc.typecheck.unify import POISON

ANYTHING = typed.Bind(None)


class PatternGroup:
    """Patterns that bind their names together, so that no name may repeat among them.

    The names are not in scope until `bind` is called.
    """

    def __init__(self, context: Context) -> None:
        self.bindings: dict[str, typed.Binding] = {}
        self._context = context
        self._of_first_alternative: dict[str, typed.Binding] = {}

    def bind(self, role: Role) -> None:
        for binding in self.bindings.values():
            self._context.bind(binding, role)

    def check(self, pattern: ast.Pattern, matched: Type) -> typed.Pattern:
        context = self._context
        match pattern:
            case ast.Variable():
                context.observer.on_pattern(context, pattern, matched)
                return typed.Bind(self._variable(pattern, matched))
            case ast.AliasPattern():
                inner = self.check(pattern.pattern, matched)
                return typed.Bind(self._variable(pattern.variable, matched), inner)
            case ast.AnnotatedPattern():
                type_ = annotation(context, pattern.type)
                self._agree(type_, matched, pattern.span)
                return self.check(pattern.pattern, type_)
            case ast.Literal():
                value = context.conform(constant(context, pattern), matched)
                return value if isinstance(value, typed.Constant) else typed.ProductPattern(())
            case ast.TuplePattern():
                types: tuple[Type, ...] = tuple(context.fresh() for _ in pattern.elements)
                if not self._agree(Applied("*", types), matched, pattern.span):
                    types = (POISON,) * len(types)
                members = [self.check(*pair) for pair in zip(pattern.elements, types, strict=True)]
                return typed.ProductPattern(tuple(enumerate(members)))
            case ast.RecordPattern():
                return self._record(pattern, matched)
            case ast.ConstructPattern():
                return self._construct(pattern, matched)
            case ast.OrPattern():
                return self._alternatives(pattern, matched)
            case ast.OpenPattern():
                return self._opened(pattern, matched)
            case _:
                assert_never(pattern)

    def _opened(self, pattern: ast.OpenPattern, matched: Type) -> typed.Pattern:
        scope, path = self._context.scope, pattern.module
        mark = scope.mark()
        scope.open(names.find_module(self._context, (*path.modules, path.name), path.span) or Module(is_broken=True))
        inner = self.check(pattern.pattern, matched)
        scope.leave(mark)
        return inner

    def _agree(self, type_: Type, matched: Type, span: Span) -> bool:
        if self._context.fits(type_, matched):
            return True
        writer = TypeWriter()
        message = f"this pattern is for {writer.noun(type_)}, but the value {writer.predicate(matched)}"
        self._context.error("type-mismatch", message, span)
        return False

    def _variable(self, variable: ast.Variable, type_: Type) -> typed.Binding | None:
        name = variable.name
        if name == "_":
            return None
        if name in self.bindings:
            first = Note("the first is here", self.bindings[name].span)
            self._context.error("duplicate", f"the name `{name}` is bound twice", variable.span, None, first)
        elif earlier := self._of_first_alternative.get(name):
            if not self._context.fits(type_, earlier.type):
                writer = TypeWriter()
                message = (
                    f"`{name}` {writer.predicate(type_)} here, but {writer.predicate(earlier.type)} before the `|`"
                )
                self._context.error("type-mismatch", message, variable.span)
            self._context.observer.on_definition("value", name, variable.span, earlier)
            self.bindings[name] = earlier
        else:
            self.bindings[name] = typed.Binding(name, type_, variable.span)
        return self.bindings[name]

    def _record(self, pattern: ast.RecordPattern, matched: Type) -> typed.Pattern:
        context = self._context
        reject_repeats(context, "field", ((name.name, name.span) for name, _ in pattern.fields))
        record = labels.find_record(context, [name for name, _ in pattern.fields], matched)
        if record is None:
            context.fits(POISON, matched)
        else:
            self._agree(record, matched, pattern.span)
        members = []
        for name, inner in pattern.fields:
            position, type_ = (record and labels.find_field(context, record, name)) or (0, POISON)
            members.append((position, self.check(inner, type_)))
        return typed.ProductPattern(tuple(members))

    def _construct(self, pattern: ast.ConstructPattern, matched: Type) -> typed.Pattern:
        argument = pattern.argument
        if found := labels.find_constructor(self._context, pattern.name, matched):
            variant, tag, payload = found
            if payload is None and isinstance(argument, ast.Variable) and argument.name == "_":
                argument = None
            self._agree(variant, matched, pattern.span)
            if labels.has_right_arity(self._context, pattern.name, payload, argument is not None):
                return typed.ConstructPattern(tag, self.check(argument, payload) if argument and payload else None)
        if argument:
            self.check(argument, POISON)
        # A constructor of a type that did not parse gets no error here, but the match must not be judged.
        self._context.failures += 1
        return ANYTHING

    def _alternatives(self, pattern: ast.OrPattern, matched: Type) -> typed.Pattern:
        before, outer = self.bindings, self._of_first_alternative
        alternatives = []
        bound = []
        every = dict(before)
        for alternative in pattern.alternatives:
            self.bindings, self._of_first_alternative = dict(before), outer | every
            alternatives.append(self.check(alternative, matched))
            bound.append(self.bindings)
            every |= self.bindings
        for name in every:
            lacking = (each for each, own in zip(pattern.alternatives, bound, strict=True) if name not in own)
            if without := next(lacking, None):
                message = f"this alternative does not bind `{name}`"
                self._context.error("bad-pattern", message, without.span, "both sides of `|` must bind the same names")
        self.bindings, self._of_first_alternative = every, outer
        return typed.OrPattern(tuple(alternatives))
