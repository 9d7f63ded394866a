"""Defines what the type checker tells a tool about names, as it resolves them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sarekc.diagnostics.span import Span
from sarekc.syntax import ast
from sarekc.typecheck import typed
from sarekc.typecheck.scope import Meaning, Namespace
from sarekc.typecheck.types import Type

if TYPE_CHECKING:
    from sarekc.typecheck.context import Context


class Observer:
    """A listener that ignores all that it hears, as a build does.

    The checker is the only implementation of the scope rules, so a tool that needs them listens to it. A name may be
    reported several times, as it is in each instance of a generic kernel.
    """

    def on_definition(self, namespace: Namespace, name: str, span: Span, meaning: Meaning) -> None:
        """`span` holds the name, and perhaps more."""

    def on_lookup(self, context: Context, namespace: Namespace, name: ast.Name, known: Type | None = None) -> None:
        """Comes before a lookup. For a field or a constructor, `known` is the type that it should belong to."""

    def on_use(self, namespace: Namespace, name: ast.Name, meaning: Meaning) -> None:
        """Comes after a lookup that has found something."""

    def on_instance(self, use: typed.Use | typed.Builtin) -> None:
        """Gives a use of a value. Inference may go on to make its type more precise."""

    def on_pattern(self, context: Context, variable: ast.Variable, matched: Type) -> None:
        """Comes before a pattern binds a name to a value of the `matched` type."""

    def on_unchecked(self, context: Context, arguments: Sequence[ast.Expression]) -> None:
        """Gives the arguments that the checker leaves alone, because a call has the wrong number of them."""

    def on_skipped(self, context: Context, skipped: ast.Skipped) -> None:
        """Comes before an item that has a syntax error."""
