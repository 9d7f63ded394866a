"""Prints a syntax tree as OCaml with every bracket written, so that a test can see how it was parsed."""

from sarekc.diagnostics.span import Source
from sarekc.syntax import ast
from sarekc.syntax.parser import parse_expression, parse_file


def expression(text):
    return parse_expression(Source("k.sarek", text))


def items(text, name="k.sarek"):
    return parse_file(Source(name, text)).items


def _joined(separator, nodes):
    return separator.join(map(show, nodes))


def _fields(fields):
    return "; ".join(f"{name} = {show(value)}" for name, value in fields)


def _step(step):
    match step:
        case ast.Let(is_recursive, bindings):
            each = " and ".join(f"{show(binding.pattern)} = {show(binding.value)}" for binding in bindings)
            return f"let {'rec ' * is_recursive}{each} in "
        case ast.Open(module):
            return f"let open {module} in "
    return f"{show(step)}; "


def _is_operator(name):
    return not (name[0].isalpha() or name[0] == "_") or name in ("mod", "land", "lor", "lxor", "lsl", "lsr", "asr")


def show(node):
    match node:
        case ast.Name(name="function") | ast.Variable(name="function"):
            return "subject"
        case ast.Name(modules, name):
            return ".".join((*modules, f"( {name} )" if _is_operator(name) else name))
        case ast.Variable(name):
            return f"( {name} )" if _is_operator(name) else name
        case ast.Literal("unit"):
            return "()"
        case ast.Literal("bool", value):
            return str(value).lower()
        case ast.Literal("string", value):
            return f'"{value}"'
        case ast.Literal(_, value, _, suffix):
            return f"({value}{suffix})" if str(value).startswith("-") else f"{value}{suffix}"
        case ast.Apply(ast.Name((), name), (left, right)) if _is_operator(name):
            return f"({show(left)} {name} {show(right)})"
        case ast.Apply(ast.Name((), "~-" | "~-." | "!" as name), (operand,)):
            return f"({name.lstrip('~')} ({show(operand)}))"
        case ast.Apply(function, arguments):
            return f"({show(function)} {_joined(' ', arguments)})"
        case ast.Function(parameters, body):
            return f"(fun {_joined(' ', parameters)} -> {show(body)})"
        case ast.Construct(name, argument) | ast.ConstructPattern(name, argument):
            return f"({name} {show(argument)})" if argument else f"({name})"
        case ast.Tuple(elements) | ast.TuplePattern(elements):
            return f"({_joined(', ', elements)})"
        case ast.Record(base, fields):
            return f"{{ {show(base) + ' with ' if base else ''}{_fields(fields)} }}"
        case ast.RecordPattern(fields):
            return f"{{ {_fields(fields)} }}"
        case ast.ArrayLiteral(elements):
            return f"[| {_joined('; ', elements)} |]"
        case ast.Field(record, name):
            return f"({show(record)}).{name}"
        case ast.Index(container, index):
            return f"({show(container)}).({show(index)})"
        case ast.TensorIndex(container, indices):
            return f"({show(container)}).{{{_joined(', ', indices)}}}"
        case ast.Store(target, value):
            return f"({show(target)} <- {show(value)})"
        case ast.If(condition, then, otherwise):
            return f"(if {show(condition)} then {show(then)}{' else ' + show(otherwise) if otherwise else ''})"
        case ast.Case(pattern, guard, body):
            return f"{show(pattern)}{' when ' + show(guard) if guard else ''} -> {show(body)}"
        case ast.Match(subject, cases):
            return f"(match {show(subject)} with {_joined(' | ', cases)})"
        case ast.For(variable, first, last, is_downward, body):
            direction = "downto" if is_downward else "to"
            return f"(for {show(variable)} = {show(first)} {direction} {show(last)} do {show(body)} done)"
        case ast.While(condition, body):
            return f"(while {show(condition)} do {show(body)} done)"
        case ast.Block(steps, result):
            return f"({''.join(map(_step, steps))}{show(result)})"
        case ast.Annotated(inner, type_) | ast.AnnotatedPattern(inner, type_):
            return f"({show(inner)} : {show(type_)})"
        case ast.Assert(condition):
            return f"(assert {show(condition)})"
        case ast.OrPattern(alternatives):
            return f"({_joined(' | ', alternatives)})"
        case ast.AliasPattern(pattern, variable):
            return f"({show(pattern)} as {show(variable)})"
        case ast.TypeVariable(name):
            return name if name == "_" else f"'{name}"
        case ast.NamedType(name, arguments):
            return f"({_joined(', ', arguments)}) {name}" if arguments else str(name)
        case ast.TupleType(elements):
            return f"({_joined(' * ', elements)})"
        case ast.FunctionType(parameter, result):
            return f"({show(parameter)} -> {show(result)})"
    raise AssertionError(f"no way to print {node}")
