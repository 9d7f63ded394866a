"""Records which statement of the source each IR statement and each load came from.

Lowering turns one source statement into many IR statements: it inlines helpers, makes a `match` into branches, and
saves operands. The edge guards are defined on source statements, so they need to see those again.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sarekc.frozen import unique

if TYPE_CHECKING:
    from sarekc.ir import nodes as ir


@unique
class Chain:
    """A sequence of `let` and `;`, or the body of a loop, as it was lowered inside the statement `outer`."""

    outer: "SourceStatement"


class SourceStatement:
    """A statement of the source, which is one step of a chain. Each inlining of a helper has its own.

    `whole` is the outermost statement that this one counts as a part of. A statement is its own `whole` where something
    has to run before it: in the body of a kernel or a loop, and after a step of its chain that has an effect.
    """

    __slots__ = ("chain", "whole")

    def __init__(self, chain: Chain | None = None, stands_alone: bool = True) -> None:
        self.chain = chain
        self.whole: SourceStatement = self if chain is None or stands_alone else chain.outer.whole

    def outwards(self) -> Iterator["SourceStatement | Chain"]:
        """This statement, its chain, the statement around that, and so on."""
        statement = self
        yield statement
        while statement.chain is not None:
            yield statement.chain
            statement = statement.chain.outer
            yield statement


class Origins:
    """Maps the statements and loads of one kernel to their source statements, until a pass rebuilds those nodes."""

    def __init__(self) -> None:
        # Equal loads may come from different statements, so the key is `id`. Holding a node keeps its address.
        self._found: dict[int, tuple[object, SourceStatement]] = {}

    def record(self, node: "ir.Stmt | ir.Load", statement: SourceStatement) -> None:
        self._found[id(node)] = (node, statement)

    def inherit(self, new: "ir.Stmt", old: "ir.Stmt") -> None:
        if (statement := self.of(old)) is not None:
            self.record(new, statement)

    def of(self, node: "ir.Stmt | ir.Load") -> SourceStatement | None:
        """Returns None for what lowering adds to the end of a branch, such as the assignment of its result."""
        found = self._found.get(id(node))
        return found and found[1]
