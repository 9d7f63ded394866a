"""The state of checking: what a whole program shares, and where the checker is in one file."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, Hint, Note, error
from sarekc.diagnostics.limits import MAX_TYPE_SIZE
from sarekc.diagnostics.span import Source, Span
from sarekc.ir.types import Scalar
from sarekc.syntax import ast
from sarekc.typecheck import typed
from sarekc.typecheck.defines import Defines, Replacements, Tunable
from sarekc.typecheck.mismatch import explain
from sarekc.typecheck.modules import ModuleFinder
from sarekc.typecheck.observer import Observer
from sarekc.typecheck.scope import Meaning, Module, Namespace, Role, Scope
from sarekc.typecheck.types import ANYTHING, Declaration, Heads, Type, TypeVar, resolve
from sarekc.typecheck.unify import POISON, Unifier, generics_of


class Session:
    """The state that all the files of one program share.

    `positions` finds a declaration's field or constructor by name. `sizes` gives the parts of a declaration written
    out in full: those of its own, and how many times each of its parameters appears. `match_steps` is the work that
    has gone into proving matches complete. `cast_generics` are the generic variables that a `cast` converts to.
    `factors` has, for each generic variable that is the sum of a `Tile.mad`, the type that is multiplied into it.

    `broken` holds the `id` of each meaning and entry point whose definition has an error, or uses a meaning that is
    broken. `possible_names` are those that text with a syntax error may have been meant to define.
    """

    def __init__(
        self, finder: ModuleFinder, diagnostics: list[Diagnostic], defines: Defines, observer: Observer
    ) -> None:
        self.finder = finder
        self.observer = observer
        self.defines = defines
        self.tunables: dict[str, Tunable] = {}
        self.diagnostics = diagnostics
        self.unifier = Unifier()
        self.roles: dict[typed.Binding, Role] = {}
        self.signatures: dict[tuple[str, str], tuple[tuple[TypeVar, ...], Type]] = {}
        self.positions: dict[Declaration, dict[str, int]] = {}
        self.sizes: dict[Declaration, tuple[int, ...]] = {}
        self.shared_elements: list[tuple[Type, Span]] = []
        self.match_steps = 0
        self.cast_generics: set[TypeVar] = set()
        self.factors: dict[TypeVar, Type] = {}
        self.statements: list[typed.Expr] = []
        self.broken: dict[int, object] = {}
        self.possible_names: set[str] = set()

    def mark_broken(self, definitions: Iterable[object]) -> None:
        # Keeping the object alive keeps its `id` unique.
        self.broken.update((id(each), each) for each in definitions)

    def is_broken(self, definition: object) -> bool:
        return id(definition) in self.broken


class Inside(Enum):
    """Whose body is being checked. Only lowering can tell whether a helper runs on the host or on the device."""

    HELPER = auto()
    KERNEL = auto()
    PIPELINE = auto()


class Context(ABC):
    """The state of the checker within one file.

    `level` counts the enclosing definitions that will be generalised. `type_variables` has, for each enclosing
    function, its level and what its `'a` stand for. `exports` is the `struct` or file that definitions go into.
    `failures` counts the errors so far, even unreported follow-on ones, and `broken_uses` the uses of what is broken.
    `replacements` is None where `-D` cannot name a definition, as in a kernel's prelude. `casts` has the result of
    each `cast` in the current item, with the name that was used: `cast` itself, or a helper that leaves it open.
    `products` has the types of the factors and the sum of each `Tile.mad` in that item, even through a helper.
    """

    def __init__(self, session: Session, source: Source, file: ast.File, path: tuple[str, ...]) -> None:
        self.session = session
        self.observer = session.observer
        self.source = source
        self.file = file
        self.path = path
        self.is_main = not path
        self.scope = Scope(source, session.finder.outermost)
        self.exports = Module(source)
        self.level = 0
        self.type_variables: list[tuple[int, dict[str, Type]]] = []
        self.inside = Inside.HELPER
        self.enclosing_functions = 0
        self.parameters_out_of_reach: frozenset[str] = frozenset()
        self.entry_points: dict[str, typed.Kernel | typed.Pipeline] = {}
        self.entry_names: dict[str, Span] = {}
        self.replacements: Replacements | None = None
        self.unknown_modules: set[str] = set()
        self.unfinished_functions: list[ast.Variable | None] = []
        self.casts: list[tuple[Type, ast.Name]] = []
        self.products: list[tuple[Type, Type]] = []
        self.failures = 0
        self.broken_uses = 0

    @abstractmethod
    def check(self, expression: ast.Expression, expected: Type) -> typed.Expr:
        """Returns the typed expression.

        If its type is not the expected one, that is reported, and the result has the type `POISON`.
        """

    def infer(self, expression: ast.Expression) -> typed.Expr:
        return self.check(expression, self.fresh())

    def fresh(self, choices: tuple[Scalar, ...] | None = None, *, excluded: Heads = ANYTHING) -> TypeVar:
        return TypeVar(self.level, choices, excluded)

    def fits(self, found: Type, expected: Type) -> bool:
        """Unifies if that is possible, and reports nothing."""
        return self.session.unifier.unify(found, expected) is None

    def conform(self, expression: typed.Expr, expected: Type) -> typed.Expr:
        clash = self.session.unifier.unify(expression.type, expected)
        if clash is None:
            return expression
        unifier = self.session.unifier
        self.report(explain(expression.span, expression.type, expected, clash, unifier.literals))
        # An integer literal that was meant to be a float would otherwise be blamed again at each later use.
        for side in (clash.found, clash.expected):
            if isinstance(side, TypeVar) and side.choices and side in unifier.literals:
                unifier.unify(side, POISON)
        return poisoned(expression.span)

    def give_up(self, span: Span, expected: Type) -> typed.Expr:
        """Returns a placeholder for an expression whose error has been reported."""
        return self.conform(poisoned(span), expected)

    def report(self, diagnostic: Diagnostic) -> None:
        self.failures += diagnostic.severity == "error"
        self.session.diagnostics.append(diagnostic)

    def error(self, code: str, message: str, span: Span, hint: Hint = None, *notes: Note) -> None:
        self.report(Diagnostic(code, message, span, notes=notes).hinting(hint))

    def warn(self, code: str, message: str, span: Span, hint: Hint = None) -> None:
        self.report(Diagnostic(code, message, span, severity="warning").hinting(hint))

    def bind(self, binding: typed.Binding, role: Role) -> None:
        self.session.roles[binding] = role
        self.observer.on_definition("value", binding.name, binding.span, binding)
        self.scope.add("value", binding.name, binding)

    def generalise(self, types: Sequence[Type], casts_before: int) -> tuple[TypeVar, ...]:
        """The generics of a definition. Each of its uses must decide those that a `cast` in it converts to."""
        generics = generics_of(types, self.level)
        results = {resolve(result) for result, _ in self.casts[casts_before:]}
        self.session.cast_generics.update(generic for generic in generics if generic in results)
        if generics and self.products:
            factors = {resolve(total): factor for factor, total in self.products}
            self.session.factors.update((generic, factors[generic]) for generic in generics if generic in factors)
        return generics

    def define(self, namespace: Namespace, name: str, meaning: Meaning, *, is_private: bool = False) -> None:
        self.scope.add(namespace, name, meaning)
        self.exports.add(namespace, name, meaning, is_private)

    @contextmanager
    def definition(self, given: Mapping[str, Type] | None = None) -> Iterator[None]:
        """Encloses the checking of a definition whose type will be generalised. `given` fixes some type variables."""
        self.level += 1
        self.type_variables.append((self.level, dict(given or {})))
        yield
        self.type_variables.pop()
        self.level -= 1


def poisoned(span: Span) -> typed.Expr:
    return typed.Product((), None, POISON, span)


def too_large(span: Span) -> CompileError:
    message = f"this type has more parts than the limit of {MAX_TYPE_SIZE:,}"
    return error("limit", message, span, "a type that holds two copies of another doubles at each step")
