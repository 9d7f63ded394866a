"""Describes what a name means: its kind, its type and its documentation."""

from collections.abc import Iterable

from sarekc.diagnostics.span import Source, Span
from sarekc.editing.answers import Kind
from sarekc.editing.files import comments_of
from sarekc.registry.entry import Entry
from sarekc.syntax import ast
from sarekc.syntax.documentation import documentation_of, documentation_of_file
from sarekc.typecheck import typed
from sarekc.typecheck.describe import TypeWriter
from sarekc.typecheck.memory import USAGES
from sarekc.typecheck.modules import BuiltinModule
from sarekc.typecheck.scope import Label, LaunchableKernel, Meaning, Module, SpecialForm, TypeName
from sarekc.typecheck.types import Applied, Type, TypeVar, resolve
from sarekc.typecheck.unify import POISON, arguments_of, parts

_LONGEST_LINE = 80
_KEYWORDS = {Kind.KERNEL: "let%kernel", Kind.PIPELINE: "let%pipeline"}


def kind_of(meaning: Meaning) -> Kind:
    match meaning:
        case typed.Binding() if arguments_of(meaning.type, "->"):
            return Kind.FUNCTION
        case typed.Binding():
            return Kind.CONSTANT if meaning.definition else Kind.VARIABLE
        case Entry():
            return Kind.FUNCTION if "->" in meaning.signature else Kind.CONSTANT
        case SpecialForm():
            return Kind.FUNCTION
        case TypeName():
            return Kind.TYPE
        case Label():
            return Kind.FIELD if meaning.declaration.fields else Kind.CONSTRUCTOR
        case LaunchableKernel():
            return Kind.KERNEL if isinstance(meaning.instances[0], typed.Kernel) else Kind.PIPELINE
        case Module():
            return Kind.MODULE
        case ast.Skipped():
            return Kind.VARIABLE


def written(type_: Type, generics: Iterable[TypeVar] | None = None) -> str:
    """With `generics`, a number whose type nothing has decided is written as the type that it will get."""
    writer = TypeWriter(either="memory")
    if generics is not None:
        open_ones = {part for part in parts(type_) if isinstance(part, TypeVar)}.difference(generics)
        writer.call({variable: str(variable.choices[0]) for variable in open_ones if variable.choices})
    return writer.write(type_)


def detail_of(meaning: Meaning, generics: Iterable[TypeVar] | None = None) -> str:
    """The type of a value or a field, the payload of a constructor, or the parameters of a kernel."""
    match meaning:
        case typed.Binding():
            return written(meaning.type, generics)
        case Entry():
            return meaning.signature
        case Label(declaration, position):
            _, type_ = (declaration.fields or declaration.constructors)[position]
            return written(type_) if type_ else ""
        case LaunchableKernel():
            return " ".join(_parameters(meaning.instances[0]))
        case _:
            return ""


def declaration_of(name: str, meaning: Meaning, generics: Iterable[TypeVar]) -> str:
    """The meaning as a declaration in Sarek."""
    match meaning:
        case typed.Binding() | Entry():
            is_mutable = isinstance(meaning, typed.Binding) and meaning.is_variable
            return f"{'mutable ' * is_mutable}{name} : {detail_of(meaning, generics)}"
        case SpecialForm():
            return name
        case TypeName():
            return _type_definition(name, meaning.parameters, meaning.body)
        case Label(declaration):
            whole = Applied(declaration, declaration.parameters)
            return _type_definition(declaration.name, declaration.parameters, whole)
        case LaunchableKernel():
            keyword = _KEYWORDS[kind_of(meaning)]
            return "\n".join(_fitted(f"{keyword} {each.name} ", " ", _parameters(each)) for each in meaning.instances)
        case Module():
            return f"module {name}"
        case ast.Skipped():
            return name


def documentation(meaning: Meaning, definition: Span | None) -> str:
    """A line for each paragraph."""
    if isinstance(meaning, Entry):
        return meaning.summary
    if isinstance(meaning, SpecialForm):
        return f"A special form. Write it as in `{USAGES[meaning]}`."
    if isinstance(meaning, ast.Skipped):
        return "Its definition has a syntax error."
    own = documentation_of(definition, comments_of(definition.source)) if definition else ""
    file = None if definition else file_of(meaning)
    return documentation_of_file(comments_of(file)) if file else own


def file_of(meaning: Meaning) -> Source | None:
    """The file that a module is written in."""
    if isinstance(meaning, BuiltinModule):
        return meaning.library_file
    return meaning.source if isinstance(meaning, Module) else None


def _parameters(entry: typed.Kernel | typed.Pipeline) -> list[str]:
    return [f"({each.name} : {written(each.type)})" for each in entry.parameters] or ["()"]


def _type_definition(name: str, parameters: tuple[TypeVar, ...], body: Type | None) -> str:
    writer = TypeWriter()
    heading = f"type {writer.write(Applied(name, parameters))}"
    body = resolve(body or POISON)
    head = body.head if isinstance(body, Applied) else ""
    if isinstance(head, str) or head.name != name.rpartition(".")[2] or head.opaque:
        meaning = writer.write(body)
        return heading if f"type {meaning}" == heading or body is POISON else f"{heading} = {meaning}"
    if head.fields:
        fields = [f"{label} : {writer.write(type_)};" for label, type_ in head.fields]
        text = _fitted(f"{heading} = {{ ", " ", fields)
        return f"{text}\n}}" if "\n" in text else f"{text[:-1]} }}"
    cases = [f"{label} of {writer.write(payload)}" if payload else label for label, payload in head.constructors]
    return _fitted(f"{heading} = ", " | ", cases)


def _fitted(heading: str, separator: str, members: list[str]) -> str:
    """One line if that is short, and otherwise a line for each member."""
    line = heading + separator.join(members)
    if len(line) <= _LONGEST_LINE:
        return line
    return heading.rstrip() + "".join(f"\n {separator}{member}" for member in members)
