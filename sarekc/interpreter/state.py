"""The interpreter's mutable state, for a whole launch and for one batch of blocks."""

import numpy as np

from sarekc.interpreter.columns import Column, columns_of
from sarekc.interpreter.dtypes import Array
from sarekc.interpreter.flow import Flow
from sarekc.interpreter.ordering import Ordering
from sarekc.interpreter.profile import Profiler
from sarekc.interpreter.races import Shadow
from sarekc.interpreter.reinterpreting import view_as
from sarekc.interpreter.settings import Settings
from sarekc.interpreter.threads import Batch, Geometry
from sarekc.interpreter.variables import Variables
from sarekc.ir import nodes as ir
from sarekc.ir import walk

_FIRST_PATIENCE = 100_000


class Launch:
    """The state that lasts for a whole launch, such as the vectors and the race detector's records of them."""

    def __init__(self, kernel: ir.Kernel, vectors: dict[ir.Memory, Array], geometry: Geometry, settings: Settings):
        self.settings = settings
        self.geometry = geometry
        self.vectors = vectors
        self.tables: dict[ir.Memory, Array] = {}
        self.profiler = Profiler() if settings.profile else None
        self.constants: dict[int, tuple[ir.Const, Array]] = {}
        self.flows: dict[ir.Function | ir.MmaMap, tuple[Flow, ir.Var]] = {}

        self.written: set[ir.Memory] = set()
        kinds: set[type] = set()
        for statement in walk.statements(kernel.body):
            kinds.add(type(statement))
            if isinstance(statement, (ir.Store, ir.Atomic, ir.MmaStore)):
                self.written.add(statement.memory)
            elif isinstance(statement, ir.Copy):
                self.written.add(statement.destination)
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
        for memory, array in vectors.items():
            self.columns[memory] = columns_of(memory.element, array)
            if memory in self.written:
                self.watch(memory, self.columns[memory])

    def watch(self, memory: ir.Memory, columns: list[Column]) -> None:
        """Turns on race detection for these columns."""
        if self.ordering is not None:
            for column in columns:
                column.shadow = Shadow(memory, column.suffix, column.type, len(column.data), self.ordering)

    def open_view(self, view: ir.Memory) -> None:
        """Adds a view to the vectors. Its cells are not its vector's, so race detection ends for both."""
        self.vectors[view] = view_as(self.vectors[view.storage], view.element)
        self.columns[view] = columns_of(view.element, self.vectors[view])
        for column in self.columns[view.storage]:
            column.shadow = None

    def report_progress(self, blocks_done: int) -> None:
        if self.settings.on_progress is not None:
            self.settings.on_progress(blocks_done, self.geometry.blocks)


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
