"""Makes tree nodes: one function for each `-> name` in the grammar, given the rule's span and its parts."""

from dataclasses import replace
from typing import TypeVar

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.span import Span
from sarekc.syntax import ast, literals
from sarekc.syntax.ast import Attribute, Binding, Expression, Name, Pattern, Type
from sarekc.syntax.lexer import Token

T = TypeVar("T")
Attributes = list[Attribute]
Fields = list[tuple[Name, Expression]]

_SCRUTINEE = "function"  # A keyword, so that no program can name it.


def _at(span: Span, token: Token) -> Span:
    return Span(span.source, token.start, token.end)


# Lists and flags


def no_elements(_: Span) -> list[object]:
    return []


def elements(_: Span, *parts: T) -> list[T]:
    return list(parts)


def append(_: Span, parts: list[T], part: T) -> list[T]:
    parts.append(part)
    return parts


def first(_: Span, part: T, *_rest: object) -> T:
    return part


def nothing(_: Span) -> None:
    return None


def yes(_: Span) -> bool:
    return True


def no(_: Span) -> bool:
    return False


# Names, constants and attributes


def name(span: Span, token: Token) -> Name:
    return Name((), token.text, span)


def qualified_name(span: Span, path: Name, token: Token) -> Name:
    return Name((*path.modules, path.name), token.text, span)


def number(span: Span, _: Token) -> ast.Literal:
    return literals.number(span)


def string(span: Span, _: Token) -> ast.Literal:
    return literals.string(span)


def true(span: Span) -> ast.Literal:
    return ast.Literal("bool", True, span)


def false(span: Span) -> ast.Literal:
    return ast.Literal("bool", False, span)


def unit(span: Span, *_: object) -> ast.Literal:
    return ast.Literal("unit", None, span)


def spanned(span: Span, value: Expression) -> tuple[Span, Expression]:
    """Unlike the value's own span, this one includes any brackets around it."""
    return span, value


def attribute(span: Span, token: Token, written: tuple[Span, Expression] | None) -> Attribute:
    if not token.text:
        raise error("syntax", "this attribute has no name", span, "an attribute looks like `[@@block 256]`")
    if written is None:
        return Attribute(token.text, (), span)
    whole, payload = written
    if isinstance(payload, ast.Tuple):
        return Attribute(token.text, payload.elements, span, payload if whole.start < payload.span.start else None)
    return Attribute(token.text, (payload,), span)


# Expressions


def infix(span: Span, left: Expression, operator: Token, right: Expression) -> ast.Apply:
    return ast.Apply(name(_at(span, operator), operator), (left, right), span)


def prefix(span: Span, operator: Token, operand: Expression) -> ast.Apply:
    return ast.Apply(name(_at(span, operator), operator), (operand,), span)


def negation(span: Span, operator: Token, operand: Expression) -> Expression:
    """A minus before a plain number becomes part of the literal, so that `-2147483648l` is in range.

    Any other minus is an operation, which wraps.
    """
    match operand:
        case ast.Literal("float") | ast.Literal("int", suffix="" | "l" | "L", is_decimal=True):
            if not str(operand.value).startswith("-") and (operator.text, operand.kind) != ("-.", "int"):
                return literals.negated(operand, span)
    return ast.Apply(Name((), f"~{operator.text}", _at(span, operator)), (operand,), span)


def positive(span: Span, operator: Token, operand: Expression) -> Expression:
    if isinstance(operand, ast.Literal) and operand.kind in ("int", "float"):
        return operand
    return ast.Apply(Name((), f"~{operator.text}", _at(span, operator)), (operand,), span)


def apply(span: Span, function: Expression, arguments: list[Expression]) -> Expression:
    if not isinstance(function, ast.Construct) or function.argument:
        return ast.Apply(function, tuple(arguments), span)
    if len(arguments) > 1:
        message = f"the constructor `{function.name}` is given {len(arguments)} arguments, and can take only one"
        raise error("syntax", message, span, f"write `{function.name} (a, b)` for several, or `{function.name} (f x)`")
    return ast.Construct(function.name, arguments[0], span)


def construct(span: Span, constructor: Name) -> ast.Construct:
    return ast.Construct(constructor, None, span)


def tuple_expression(span: Span, components: list[Expression]) -> ast.Tuple:
    return ast.Tuple(tuple(components), span)


def record(span: Span, fields: Fields, _: None) -> ast.Record:
    return ast.Record(None, tuple(fields), span)


def record_update(span: Span, base: Expression, fields: Fields, _: None) -> ast.Record:
    return ast.Record(base, tuple(fields), span)


def field_value(_: Span, label: Name, type_: Type | None, value: Expression | None = None) -> tuple[Name, Expression]:
    return label, _with_type(value or Name((), label.name, label.span), type_)


def array(span: Span, values: list[Expression] | None = None, _: None = None) -> ast.ArrayLiteral:
    return ast.ArrayLiteral(tuple(values or ()), span)


def field(span: Span, subject: Expression, label: Name) -> ast.Field:
    return ast.Field(subject, label, span)


def index(span: Span, container: Expression, subscript: Expression) -> ast.Index:
    return ast.Index(container, subscript, span)


def tensor_index(span: Span, container: Expression, subscript: Expression) -> ast.TensorIndex:
    return ast.TensorIndex(container, subscript.elements if isinstance(subscript, ast.Tuple) else (subscript,), span)


def store(span: Span, target: ast.Field | ast.Index | ast.TensorIndex, value: Expression) -> ast.Store:
    return ast.Store(target, value, span)


def if_then(
    span: Span, attributes: Attributes, condition: Expression, then: Expression, otherwise: Expression | None = None
) -> Expression:
    return attributed(span, ast.If(condition, then, otherwise, span), *attributes)


def case(_: Span, pattern: Pattern, guard: Expression | None, body: Expression) -> ast.Case:
    return ast.Case(pattern, guard, body)


def match_with(span: Span, attributes: Attributes, subject: Expression, cases: list[ast.Case]) -> Expression:
    return attributed(span, ast.Match(subject, tuple(cases), span), *attributes)


def function_cases(span: Span, attributes: Attributes, cases: list[ast.Case]) -> Expression:
    keyword = Span(span.source, span.start, span.start + len("function"))
    body = ast.Match(Name((), _SCRUTINEE, keyword), tuple(cases), span)
    return function(span, attributes, [ast.Variable(_SCRUTINEE, keyword)], None, body)


def function(
    span: Span, attributes: Attributes, parameters: list[Pattern], result: Type | None, body: Expression
) -> Expression:
    return attributed(span, ast.Function(tuple(parameters), _with_type(body, result), span), *attributes)


def for_loop(
    span: Span,
    attributes: Attributes,
    counter: ast.Variable,
    start: Expression,
    is_downward: bool,
    last: Expression,
    body: Expression,
) -> ast.For:
    return ast.For(counter, start, last, is_downward, body, tuple(attributes), span)


def while_loop(span: Span, attributes: Attributes, condition: Expression, body: Expression) -> Expression:
    return attributed(span, ast.While(condition, body, span), *attributes)


def begin_end(span: Span, attributes: Attributes, body: Expression) -> Expression:
    return attributed(span, body, *attributes)


def block(span: Span, steps: list[ast.Step], result: Expression) -> ast.Block:
    return ast.Block(tuple(steps), result, span)


def scoped(span: Span, step: ast.Step, body: Expression) -> ast.Block:
    if isinstance(body, ast.Block):
        return ast.Block((step, *body.steps), body.result, span)
    return ast.Block((step,), body, span)


def local_open(span: Span, path: Name, body: Expression) -> ast.Block:
    return scoped(span, ast.Open(path, path.span), body)


def annotated(span: Span, value: Expression, type_: Type) -> ast.Annotated:
    return ast.Annotated(value, type_, span)


def _with_type(value: Expression, type_: Type | None) -> Expression:
    return ast.Annotated(value, type_, value.span) if type_ else value


def attributed(span: Span, value: Expression, *attributes: Attribute) -> Expression:
    if not attributes:
        return value
    if isinstance(value, ast.For | ast.Attributed):
        return replace(value, attributes=value.attributes + attributes)
    return ast.Attributed(value, attributes, span)


def assertion(span: Span, condition: Expression) -> ast.Assert:
    return ast.Assert(condition, span)


def pragma(span: Span, _: Token, options: list[ast.Literal], _semicolon: None, body: Expression) -> ast.Pragma:
    return ast.Pragma(tuple(options), body, span)


def native(span: Span, payload: Expression) -> ast.Native:
    return ast.Native(_target_implementations(payload, "native code"), span)


def _target_implementations(value: Expression, owner: str) -> tuple[tuple[Name, Expression], ...]:
    if not isinstance(value, ast.Record) or value.base:
        hint = 'write `{ cuda = "..."; opencl = "..."; default = ... }`'
        raise error("syntax", f"{owner} needs a record of implementations, one for each target", value.span, hint)
    return value.fields


# Patterns


def variable(span: Span, token: Token) -> ast.Variable:
    return ast.Variable(token.text, span)


def wildcard(span: Span) -> ast.Variable:
    return ast.Variable("_", span)


def negative_pattern(span: Span, literal: ast.Literal) -> ast.Literal:
    return literals.negated(literal, span)


def constructor_pattern(span: Span, constructor: Name, argument: Pattern | None = None) -> ast.ConstructPattern:
    return ast.ConstructPattern(constructor, argument, span)


def tuple_pattern(span: Span, components: list[Pattern]) -> Pattern:
    return ast.TuplePattern(tuple(components), span) if len(components) > 1 else components[0]


def aliased_tuple_pattern(span: Span, head: Pattern, rest: list[Pattern]) -> Pattern:
    return tuple_pattern(span, [head, *rest])


def or_pattern(span: Span, alternatives: list[Pattern]) -> ast.OrPattern:
    return ast.OrPattern(tuple(alternatives), span)


def alias_pattern(span: Span, pattern: Pattern, alias: ast.Variable) -> ast.AliasPattern:
    return ast.AliasPattern(pattern, alias, span)


def bracketed_pattern(span: Span, pattern: Pattern, _: Attributes, type_: Type | None) -> Pattern:
    return ast.AnnotatedPattern(pattern, type_, span) if type_ else pattern


def open_pattern(span: Span, module: Name, pattern: Pattern) -> ast.OpenPattern:
    return ast.OpenPattern(module, pattern, span)


def record_pattern(span: Span, fields: list[tuple[Name, Pattern]], _: None) -> ast.RecordPattern:
    return ast.RecordPattern(tuple(fields), span)


def field_pattern(span: Span, label: Name, type_: Type | None, pattern: Pattern | None = None) -> tuple[Name, Pattern]:
    return label, bracketed_pattern(span, pattern or ast.Variable(label.name, label.span), [], type_)


# Types


def type_variable(span: Span, token: Token | None = None) -> ast.TypeVariable:
    return ast.TypeVariable(token.text[1:] if token else "_", span)


def named_type(span: Span, constructor: Name) -> ast.NamedType:
    return ast.NamedType(constructor, (), span)


def type_application(span: Span, arguments: Type | list[Type], constructor: Name) -> ast.NamedType:
    return ast.NamedType(constructor, tuple(arguments) if isinstance(arguments, list) else (arguments,), span)


def tuple_type(span: Span, factors: list[Type]) -> Type:
    return ast.TupleType(tuple(factors), span) if len(factors) > 1 else factors[0]


def function_type(span: Span, parameter: Type, result: Type) -> ast.FunctionType:
    return ast.FunctionType(parameter, result, span)


def field_declaration(span: Span, label: Token, type_: Type, _: Attributes) -> ast.FieldDeclaration:
    return ast.FieldDeclaration(label.text, type_, _at(span, label))


def constant_constructor(span: Span, label: Token, _: Attributes) -> ast.ConstructorDeclaration:
    return ast.ConstructorDeclaration(label.text, None, _at(span, label))


def constructor_declaration(span: Span, label: Token, payload: Type, _: Attributes) -> ast.ConstructorDeclaration:
    return ast.ConstructorDeclaration(label.text, payload, _at(span, label))


def type_declaration(
    span: Span,
    parameters: list[ast.TypeVariable],
    label: Token,
    representation: Type | list[ast.FieldDeclaration | ast.ConstructorDeclaration] | None,
    attributes: Attributes,
) -> ast.TypeDeclaration:
    alias, members = (None, representation) if isinstance(representation, list) else (representation, [])
    fields = tuple(member for member in members if isinstance(member, ast.FieldDeclaration))
    constructors = tuple(member for member in members if isinstance(member, ast.ConstructorDeclaration))
    where = _at(span, label)
    return ast.TypeDeclaration(label.text, tuple(parameters), alias, fields, constructors, tuple(attributes), where)


def types(span: Span, attributes: Attributes, declarations: list[ast.TypeDeclaration]) -> ast.Types:
    head, *rest = declarations
    return ast.Types((replace(head, attributes=(*attributes, *head.attributes)), *rest), True, span)


def nonrecursive_types(span: Span, attributes: Attributes, declarations: list[ast.TypeDeclaration]) -> ast.Types:
    return replace(types(span, attributes, declarations), is_recursive=False)


# Definitions


def value_binding(
    span: Span, pattern: Pattern, on_name: Attributes, type_: Type | None, value: Expression, after: Attributes
) -> Binding:
    if type_:
        pattern = ast.AnnotatedPattern(pattern, type_, pattern.span.to(type_.span))
    return Binding(pattern, value, (*on_name, *after), span)


def function_binding(
    span: Span, label: ast.Variable, parameters: list[Pattern], result: Type | None, body: Expression, after: Attributes
) -> Binding:
    return Binding(label, function(label.span.to(body.span), [], parameters, result, body), tuple(after), span)


def _marked(binding: Binding, attributes: Attributes) -> Binding:
    return replace(binding, attributes=(*attributes, *binding.attributes)) if attributes else binding


def append_binding(span: Span, bindings: list[Binding], attributes: Attributes, binding: Binding) -> list[Binding]:
    return append(span, bindings, _marked(binding, attributes))


def let(span: Span, attributes: Attributes, is_recursive: bool, bindings: list[Binding]) -> ast.Let:
    return ast.Let(is_recursive, (_marked(bindings[0], attributes), *bindings[1:]), span)


def _named(pattern: Pattern, example: str) -> tuple[ast.Variable, Type | None]:
    match pattern:
        case ast.Variable():
            return pattern, None
        case ast.AnnotatedPattern(ast.Variable() as label, type_):
            return label, type_
    raise error("syntax", "expected a name here", pattern.span, f"write `{example}`")


def shared(span: Span, attributes: Attributes, binding: Binding) -> ast.Shared:
    label, element = _named(binding.pattern, "let%shared (tile : float32) = 256 in")
    return ast.Shared(label, element, binding.value, (*attributes, *binding.attributes), span)


def superstep(span: Span, attributes: Attributes, binding: Binding) -> ast.Superstep:
    example = "let%superstep load = ... in"
    if isinstance(binding.value, ast.Function):
        raise error("syntax", "a superstep takes no parameters", binding.value.parameters[0].span, f"write `{example}`")
    label = "_" if isinstance(binding.pattern, ast.Literal) else _named(binding.pattern, example)[0].name
    return ast.Superstep(label, binding.value, (*attributes, *binding.attributes), span)


def open_module(span: Span, _: None, path: Name, _attributes: Attributes | None = None) -> ast.Open:
    return ast.Open(path, span)


def module(span: Span, label: Token, body: list[ast.Item] | Name, _: Attributes | None = None) -> ast.Module:
    return ast.Module(label.text, tuple(body) if isinstance(body, list) else body, span)


def intrinsic(_: Span, attributes: Attributes, binding: Binding) -> ast.Intrinsic:
    example = 'let%sarek_intrinsic (fast_exp : float32 -> float32) = { cuda = "__expf(%s)" }'
    label, type_ = _named(binding.pattern, example)
    if type_ is None:
        raise error("syntax", f"the intrinsic `{label.name}` needs a type", label.span, f"write `{example}`")
    fields = _target_implementations(binding.value, "an intrinsic")
    return ast.Intrinsic(label.name, type_, fields, (*attributes, *binding.attributes), label.span)


def include(_: Span, binding: Binding) -> ast.Include:
    match binding.value:
        case ast.Literal("string", str(path), where):
            return ast.Include(path, where)
    hint = 'write `let%sarek_include _ = "defs.sarek"`'
    raise error("syntax", "expected the name of a file, in quotes", binding.value.span, hint)


def kernel(_: Span, attributes: Attributes, binding: Binding) -> ast.Kernel:
    return _kernel(_marked(binding, attributes), is_pipeline=False)


def pipeline(_: Span, attributes: Attributes, binding: Binding) -> ast.Kernel:
    return _kernel(_marked(binding, attributes), is_pipeline=True)


def embedded_kernel(
    span: Span,
    attributes: Attributes,
    _is_recursive: bool,
    pattern: Pattern,
    on_name: Attributes,
    _host_type: Type | None,
    payload: Expression,
    on_payload: Attributes,
    after: Attributes,
) -> ast.Kernel:
    return kernel(span, attributes, Binding(pattern, payload, (*on_name, *on_payload, *after), span))


def _kernel(binding: Binding, *, is_pipeline: bool) -> ast.Kernel:
    """Splits a binding's value into the kernel's prelude, the parameters of every `fun`, and the body."""
    noun = "pipeline" if is_pipeline else "kernel"
    example = f"let%{noun} scale (v : float32 vector) (gain : float32) = ..."
    label = _named(binding.pattern, example)[0]
    if not label.name.replace("'", "_").isidentifier():
        raise error("syntax", f"a {noun} cannot be an operator", label.span, f"write `{example}`")
    attributes = binding.attributes
    prelude: list[ast.Let | ast.Open | ast.Module] = []
    parameters: list[Pattern] = []
    body = binding.value
    while True:
        match body:
            case ast.Function():
                parameters += body.parameters
                body = body.body
            case ast.Attributed() if not parameters:
                attributes += body.attributes
                body = body.expression
            case ast.Block() if not parameters:
                for step in body.steps:
                    if not isinstance(step, ast.Let | ast.Open | ast.Module):
                        message = f"only `let`, `let open` and `let module` may come before a {noun}'s parameters"
                        raise error("syntax", message, step.span, f"write `{example}`")
                    prelude.append(step)
                    if isinstance(step, ast.Module) and not isinstance(step.body, Name):
                        prelude.append(ast.Open(Name((), step.name, step.span), step.span))
                body = body.result
            case _:
                break
    if not parameters:
        raise error("syntax", f"the {noun} `{label.name}` has no parameters", label.span, f"write `{example}`")
    entry = "kernel" if label.name == "_" else label.name
    return ast.Kernel(entry, is_pipeline, tuple(prelude), tuple(parameters), body, attributes, label.span)
