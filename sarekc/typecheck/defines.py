"""Reads the `-D name=value` options. An error in one is a usage error, and not an error in the program."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source, Span
from sarekc.diagnostics.suggest import did_you_mean
from sarekc.frozen import frozen, unique
from sarekc.syntax import ast
from sarekc.syntax.decode import source_from_text
from sarekc.syntax.parser import parse_expression, parse_type

_Phrase = TypeVar("_Phrase")


class BadDefine(ValueError):
    """A `-D` option that names no constant or type alias, or has an unsuitable value.

    The message is one line. `detail` is that line without its `-D`, for a value that came from elsewhere.
    """

    def __init__(self, name: str, rest: str) -> None:
        super().__init__(f"-D {name}{rest}")
        self.name, self.detail = name, name + rest


@frozen
class Tunable:
    """A constant with a `[@@tune]` attribute. `name` is as `-D` takes it, and each value is Sarek text.

    `default` is the value in effect, which is that of `-D` if there is one.
    """

    name: str
    default: str
    choices: tuple[str, ...]
    span: Span


@unique
class Replacements:
    """What `-D` gives for the definitions of one file or `struct`, by their bare names.

    An option names one of those definitions with `prefix` before it.
    """

    prefix: str
    values: Mapping[str, ast.Expression]
    types: Mapping[str, ast.Type]


class Defines:
    """The options of one program. A file is read only when it is needed, so each option waits for its module."""

    def __init__(self, texts: Mapping[str, str], file_name: str) -> None:
        self._texts = texts
        self._file_name = file_name
        self._names: dict[str, list[str]] = {}
        self._with_aliases: set[str] = set()

    def replacements(self, path: Sequence[str], items: Sequence[ast.Item]) -> Replacements:
        """Where a constant and a type alias have one name, the option means the constant."""
        prefix = "".join(f"{module}." for module in path)
        if not self._texts:
            return Replacements(prefix, {}, {})
        constants, aliases = list(_constants(items)), list(_aliases(items))
        self._names.setdefault(prefix, []).extend(constants + aliases)
        if aliases:
            self._with_aliases.add(prefix)
        given = [name.removeprefix(prefix) for name in self._texts if _prefix_of(name) == prefix]
        values = {name: self._parsed(prefix + name, parse_expression) for name in given if name in constants}
        rest = (name for name in given if name in aliases and name not in values)
        return Replacements(prefix, values, {name: self._parsed(prefix + name, parse_type) for name in rest})

    def reject_unused(self, *, has_read_all: bool) -> None:
        """Until the program has been read in full, only the names of the main file can be judged."""
        for name in self._texts:
            prefix = _prefix_of(name)
            bare = name.removeprefix(prefix)
            if bare in self._names.get(prefix, ()) or (prefix and not has_read_all):
                continue
            known = [module + each for module, names in self._names.items() for each in names]
            nearest = did_you_mean(name, known) or next((each for each in known if each.endswith(f".{bare}")), None)
            problem = f"{prefix[:-1] or self._file_name} has no top-level constant `{bare}`"
            if prefix in self._with_aliases:
                problem += ", and no such type alias"
            if prefix not in self._names:
                problem = f"{self._file_name} uses no file or `struct` of yours called `{prefix[:-1]}`"
            raise BadDefine(name, f": {problem}" + (f"; did you mean `{nearest}`?" if nearest else ""))

    def _parsed(self, name: str, parse: Callable[[Source], _Phrase]) -> _Phrase:
        try:
            return parse(source_from_text(f"<-D {name}>", self._texts[name]))
        except CompileError as failure:
            raise _bad_value(name, self._texts[name], failure.diagnostics[0]) from None


@contextmanager
def blaming_option(name: str, value: Source, diagnostics: Sequence[Diagnostic]) -> Iterator[None]:
    """Encloses the checking of an option's value, and raises `BadDefine` for an error that is reported inside it."""
    start = len(diagnostics)
    yield
    for diagnostic in diagnostics[start:]:
        if diagnostic.span.source is value and diagnostic.severity == "error":
            raise _bad_value(name, value.text, diagnostic)


def _prefix_of(name: str) -> str:
    """An operator's name may hold dots, and only a module's starts with a capital."""
    module, dot, rest = name.partition(".")
    return module + dot + _prefix_of(rest) if dot and module[:1].isupper() else ""


def _constants(items: Iterable[ast.Item]) -> Iterator[str]:
    for item in items:
        if isinstance(item, ast.Let):
            yield from (variable.name for binding in item.bindings if (variable := constant_of(binding)))
        elif isinstance(item, ast.Skipped):
            yield from (name for _, name in item.names)


def _aliases(items: Iterable[ast.Item]) -> Iterator[str]:
    return (each.name for item in items if isinstance(item, ast.Types) for each in item.declarations if each.alias)


def constant_of(binding: ast.Binding) -> ast.Variable | None:
    """The name that a binding defines, if it defines one name and that is not a function."""
    return None if ast.is_function(binding.value) else ast.variable_of(binding.pattern)


def _bad_value(name: str, text: str, cause: Diagnostic) -> BadDefine:
    # A hint that comes with notes is about a place in the file, and not about this value.
    advice = f"; {cause.hint}" if cause.hint and not cause.notes else ""
    return BadDefine(name, f"={text}: {cause.message}{advice}")
