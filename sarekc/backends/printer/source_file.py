"""One output file while it is being printed: its names, the definitions that it has needed so far, and its features."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from sarekc.backends.output import Feature, PlacedTable
from sarekc.backends.printer.lines import Bodies, Piece
from sarekc.backends.printer.names import Namer
from sarekc.backends.templates import macro
from sarekc.diagnostics.diagnostic import CompileError, error
from sarekc.diagnostics.span import Span
from sarekc.ir.target import FloatMode

if TYPE_CHECKING:
    from sarekc.backends.target import Target

T = TypeVar("T")


class Support(NamedTuple):
    """A support function, which a macro of `TOPIC.jinja` defines in each file that calls it."""

    topic: str
    macro: str


class Section(Enum):
    TYPES = auto()
    INTERFACE = auto()
    """What a kernel declares outside itself."""
    TABLES = auto()
    SUPPORT = auto()
    CODE = auto()


class SourceFile:
    """What all the printers of one file share.

    `origin` is the part of the user's program that is being printed, and `features` are the current kernel's. `needs`
    are words that the file's template looks for, to choose its headers and extensions.
    """

    def __init__(self, target: Target, namer: Namer, origin: Span) -> None:
        self.target = target
        self.namer = namer
        self.origin = origin
        self.features: set[Feature] = set()
        self.needs: set[str] = set()
        self.small_table_bytes = 0
        self.large_tables: list[PlacedTable] = []
        self.table_binding = 0
        self.bodies = Bodies()
        self.sections: dict[Section, list[str]] = {section: [] for section in Section}
        self._made: dict[Hashable, tuple[Any, set[Feature]]] = {}
        self._is_strict = False

    def render(self, topic: str, name: str, /, **values: object) -> str:
        if (found := macro(self.target.template_folders, topic, name)) is None:
            raise self.lack(f"the macro `{name}` of {topic}.jinja")
        return found(**values).strip("\n")

    def define(self, section: Section, text: str, origin: Span | None = None) -> None:
        if text:
            self.sections[section].append(self.bodies.placeholder([Piece(text, origin)]))

    def define_code(self, text: str, mode: FloatMode, origin: Span) -> None:
        """Adds a function or a kernel, after the pragma that its float mode calls for."""
        if self._is_strict != (mode is FloatMode.STRICT):
            self._is_strict = not self._is_strict
            self.define(Section.CODE, self.render("definitions", "contraction", allowed=not self._is_strict))
        self.define(Section.CODE, text, origin)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave the first time. Each kernel that comes to use it takes on the features that it needed."""
        if key not in self._made:
            outer, self.features = self.features, set()
            try:
                self._made[key] = (make(), self.features)
            finally:
                self.features = outer
        made, features = self._made[key]
        self.features |= features
        return cast(T, made)

    def support(self, topic: str, template: str, stem: str, /, **values: object) -> str:
        """The name of a support function, which is defined on first use. `stem` tells it from every other."""

        def make() -> str:
            name = self.namer.generated(stem)
            self.define(Section.SUPPORT, self.render(topic, template, name=name, **values))
            return name

        return self.once((topic, stem), make)

    def lack(self, what: str) -> CompileError:
        """For a gap in the target's tables or templates."""
        return self.refusal(f"{self.target.title} cannot do this: it lacks {what}")

    def refusal(self, message: str, hint: str | None = None) -> CompileError:
        return error("unsupported", message, self.origin, hint)
