"""A stretch: consecutive statements whose accesses can all move to its two ends.

Its loads move to the start and its stores to the end, so the only order to keep is that between an access and an
earlier store of the same member to the same vector. Different members never conflict, since that would be a race, and
neither do different vectors, since one that is written overlaps no other. An access may follow a store if the two
indices differ by a constant other than zero, if both go through the same window, or if neither moves.
"""

from collections.abc import Iterable, Set
from typing import NamedTuple

from sarekc.analysis.polynomial import Polynomial
from sarekc.ir import nodes as ir
from sarekc.passes.widen.accesses import Access, all_accesses, own_accesses
from sarekc.passes.widen.neighbours import Neighbours
from sarekc.passes.widen.windows import Window, window_at


class Placement(NamedTuple):
    """The window that an access goes through, and how far its index is from the anchor."""

    window: Window
    distance: int


class Stretch:
    """`once` has the statements that run first, for the whole group, and `each` those that every member then runs.

    `placements` has, by the `id` of a load or a store, its place in one of the `windows`. `inside` has the vectors
    that every member's global id is known to index, and `visible` the variables that `once` may read.
    """

    def __init__(
        self, neighbours: Neighbours, written: Set[ir.Memory], inside: Set[ir.Memory], visible: Set[ir.Parameter]
    ) -> None:
        self.once: list[ir.Stmt] = []
        self.each: list[ir.Stmt] = []
        self.windows: list[Window] = []
        self.placements: dict[int, Placement] = {}
        self._neighbours, self._written, self._inside, self._visible = neighbours, written, inside, visible
        self._stores: list[Access] = []

    def may_move_up(self, load: ir.Load) -> bool:
        """Whether a load can go ahead of all that the members do."""
        return all(self._are_apart(load, store.node) for store in self._stores)

    def add_once(self, statement: ir.Stmt) -> bool:
        """Returns False, and adds nothing, if the statement cannot go ahead of all that the members do."""
        assigns = isinstance(statement, ir.Assign) and bool(self.each)
        if assigns or not all(self.may_move_up(a.node) for a in own_accesses(statement) if isinstance(a.node, ir.Load)):
            return False
        self.once.append(statement)
        return True

    def add_each(self, statement: ir.Stmt) -> bool:
        """Returns False, and adds nothing, if an access of the statement has to wait for this stretch's stores."""
        accesses, certain = all_accesses(statement), self._certain((statement,))
        windows, placed, own = list(self.windows), {}, len(own_accesses(statement))
        for number, access in enumerate(accesses):
            if placement := self._place(access, self._key(access) in certain, number >= own, windows):
                placed[id(access.node)] = placement
        stores = [access for access in accesses[own:] if access.is_store]
        tangled = {access.node.memory for access in accesses[own:] if not self._may_follow(access, stores, placed)}
        placed = {key: placement for key, placement in placed.items() if placement.window.memory not in tangled}
        if not all(self._may_follow(access, self._stores, self.placements | placed) for access in accesses):
            return False
        # A load in a branch may run before a store in the same statement, so the loads are recorded first.
        for access in sorted(accesses, key=lambda access: access.is_store):
            if id(access.node) in placed:
                window, distance = self.placements[id(access.node)] = placed[id(access.node)]
                self.windows += [] if window in self.windows else [window]
                cells = window.cells(distance)
                (window.stored if access.is_store else window.loaded).update(cells - window.stored)
        self._stores += [access for access in accesses if access.is_store]
        self.each.append(statement)
        return True

    def _key(self, access: Access) -> tuple[bool, ir.Memory, Polynomial] | None:
        polynomial = self._neighbours.polynomial(access.node.index)
        is_usable = access.is_whole or access.node.memory not in self._written
        return (access.is_store, access.node.memory, polynomial) if polynomial is not None and is_usable else None

    def _certain(self, block: ir.Block) -> set[tuple[bool, ir.Memory, Polynomial]]:
        """The accesses that a block makes on every path through it."""
        found = set()
        for statement in block:
            found |= {key for access in own_accesses(statement) if (key := self._key(access))}
            if isinstance(statement, ir.If):
                found |= self._certain(statement.then) & self._certain(statement.otherwise)
        return found

    def _place(self, access: Access, is_certain: bool, is_nested: bool, windows: list[Window]) -> Placement | None:
        """A window takes an access that some members may skip only if it holds those cells anyway, or safely can."""
        neighbours, memory, index = self._neighbours, access.node.memory, access.node.index
        is_spare = memory in self._inside and memory not in self._written
        is_spare = is_spare and neighbours.distance_from_global_id(index) == 0
        for window in windows:
            distance = neighbours.distance(index, window.anchor) if window.memory is memory else None
            if distance is not None and window.is_near(distance):
                held = window.stored if access.is_store else window.stored | window.loaded
                fits = is_certain or is_spare or window.cells(distance) <= held
                return Placement(window, distance) if fits else None
        anchor = neighbours.hoisted(index, self._visible) if is_nested else index
        if not (is_certain or is_spare) or anchor is None or neighbours.distance(index, anchor) != 0:
            return None
        if (new := window_at(memory, anchor, neighbours)) is None:
            return None
        windows.append(new)
        return Placement(new, 0)

    def _may_follow(self, access: Access, stores: Iterable[Access], placements: dict[int, Placement]) -> bool:
        own = placements.get(id(access.node))
        return all(
            own == placements.get(id(store.node)) or self._are_apart(access.node, store.node) for store in stores
        )

    def _are_apart(self, one: ir.Load | ir.Store, other: ir.Load | ir.Store) -> bool:
        return one.memory is not other.memory or bool(self._neighbours.distance(one.index, other.index))
