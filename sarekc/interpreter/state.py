"""The interpreter's mutable state, for a whole launch and for one batch of blocks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sarekc.diagnostics.span import Span
from sarekc.interpreter.columns import Column, columns_of
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.flow import Flow
from sarekc.interpreter.nan_trap import NanTrap
from sarekc.interpreter.ordering import Ordering
from sarekc.interpreter.profile import Profiler
from sarekc.interpreter.races import Shadow
from sarekc.interpreter.reinterpreting import view_as
from sarekc.interpreter.settings import Settings
from sarekc.interpreter.tensors import Tensor
from sarekc.interpreter.threads import Batch, Geometry
from sarekc.interpreter.tile_plans import Body, ordering_statements
from sarekc.interpreter.variables import Variables
from sarekc.ir import nodes as ir
from sarekc.ir import walk

_FIRST_PATIENCE = 100_000


class Launch:
    """The state that lasts for a whole launch, such as the vectors and the race detector's records of them."""

    def __init__(self, kernel: ir.Kernel, vectors: dict[ir.Memory, Array], geometry: Geometry, settings: Settings):
        self.settings = settings
        self.geometry = geometry
        self.tensors = {memory: Tensor(memory.name, array) for memory, array in vectors.items() if memory.rank > 1}
        self.vectors = vectors | {memory: tensor.span for memory, tensor in self.tensors.items()}
        self.tables: dict[ir.Memory, Array] = {}
        self.constants: dict[int, tuple[ir.Const, Array]] = {}
        self.flows: dict[ir.Function | ir.MmaMap, tuple[Flow, ir.Var]] = {}
        self.tile_bodies: dict[ir.Stmt, Body] = {}
        self.calls: list[Span] = []
        """The calls of pure functions that are in progress. A fault leaves them here."""
        self.profiler = Profiler(self.calls) if settings.profile else None
        self.nan_trap = NanTrap(self.calls) if settings.trap_nan else None
        self._sections_ahead = {id(chain[0].span) for chain in kernel.chains}

        self.written: set[ir.Memory] = set()
        kinds: set[type] = set()
        for statement in walk.statements(kernel.body):
            kinds.add(type(statement))
            if isinstance(statement, (ir.Store, ir.Atomic, ir.MmaStore, ir.TileStore)):
                self.written.add(statement.memory)
            elif isinstance(statement, ir.Copy):
                self.written.add(statement.destination)
        self.ordering_tile_statements = ordering_statements(kernel, self.written)
        self.passes_messages = ir.Fence in kinds and ir.Atomic in kinds
        self.read_variables: set[ir.Var] = set()
        """The variables that are ever read, since an atomic receives a message only if its result is.

        It is filled only if the kernel passes messages.
        """
        if self.passes_messages:
            self.read_variables = {read.var for read in walk.all_expressions(kernel.body) if isinstance(read, ir.Read)}
        self.ordering = Ordering(geometry, self.passes_messages) if settings.check_races else None

        self.columns: dict[ir.Memory, list[Column]] = {}
        """The columns of the vectors and tables."""
        for memory, array in self.vectors.items():
            self.columns[memory] = columns_of(memory.element, array)
            if memory in self.written:
                self.watch(memory, self.columns[memory])

    def watch(self, memory: ir.Memory, columns: list[Column]) -> None:
        """Turns on race detection for these columns."""
        if self.ordering is not None:
            place = self.namer(memory)
            for column in columns:
                column.shadow = Shadow(place, column.suffix, column.type, len(column.data), self.ordering)

    def namer(self, memory: ir.Memory) -> Callable[[int], str]:
        """Returns what names a cell of a memory. It does not refer to the launch, so that no cycle keeps that alive."""
        return partial(_name_element, memory, self.tensors.get(memory))

    def open_view(self, view: ir.Memory) -> None:
        """Adds a view to the vectors. Its cells are not its vector's, so the checks of cells end for both."""
        self.vectors[view] = view_as(self.vectors[view.storage], view.element)
        self.columns[view] = columns_of(view.element, self.vectors[view])
        for column in self.columns[view.storage]:
            column.shadow = None
        self.mark_written(view.storage)

    def mark_written(self, vector: ir.Memory) -> None:
        for column in self.columns[vector]:
            if column.written is not None:
                column.written.fill(True)
                column.written = None

    def enter_section(self, comment: ir.Comment, block: int) -> None:
        """Blocks start in order, so the first that comes to a chain of a fused kernel is that chain's block 0."""
        if id(comment.span) in self._sections_ahead:
            self._sections_ahead.remove(id(comment.span))
            self.geometry.section_starts.append(block)

    def report_progress(self, blocks_done: int) -> None:
        if self.settings.on_progress is not None:
            self.settings.on_progress(blocks_done, self.geometry.blocks)


def _name_element(memory: ir.Memory, tensor: Tensor | None, cell: int) -> str:
    if tensor is not None and (indices := tensor.indices_at(cell)) is not None:
        return f"{memory.name}.{{{', '.join(map(str, indices))}}}"
    return f"{memory.name}.({cell % memory.length if memory.length else cell})"


class State:
    """The state that lasts for one batch of blocks, such as local variables and step counts."""

    def __init__(self, launch: Launch, batch: Batch) -> None:
        self.launch = launch
        self.batch = batch
        self.variables = Variables(batch.everyone)
        self.steps = 0
        """The step count of the threads that are running."""
        self.steps_reported = 0
        self.patience = _FIRST_PATIENCE
        """The step count after which a loop is suspected of being infinite."""
        self.atomic_changes = 0
        self.threads_overtake = False
        """Whether the threads of one block may be in different iterations of a loop."""
        self.commits = np.zeros(batch.everyone.count, np.int64)
        """The number of groups of asynchronous copies that each thread has committed."""

    def follow(self, other: "State") -> None:
        """Carries on from the counts of another state, as the elements of a tile start or finish."""
        self.steps, self.steps_reported, self.patience = other.steps, other.steps_reported, other.patience
        self.atomic_changes = other.atomic_changes
