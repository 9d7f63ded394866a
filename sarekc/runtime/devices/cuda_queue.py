"""Queues a call's steps on a CUDA stream, and replays a loop as a graph where that is faster.

A graph holds a chunk of equal rounds, and is launched as often as it fits in the loop. It is built node by node. To
capture it would be simpler, but would make a synchronisation in any other thread fail meanwhile.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any
from weakref import finalize

from sarekc.runtime.device import Clear, Command, Dispatch, Step
from sarekc.runtime.devices.cuda_context import Context, checked
from sarekc.runtime.errors import ToolchainError
from sarekc.runtime.loops import Repeat, Rounds, chunk_of

# On an H200, a node costs the host as much as a launch does, and the rest of a graph as much as ten or twenty more.
_REPLAYS_THAT_PAY = 6
_MOST_REMEMBERED = 32


class _Graph:
    """An executable graph that runs some commands in order. The driver keeps it until its launches have finished."""

    def __init__(self, context: Context, commands: Sequence[Command]) -> None:
        with _beside_captures(context) as driver:
            graph, last = checked(driver.cuGraphCreate(0)), list[Any]()
            try:
                for command in commands:
                    if isinstance(command, Clear):
                        node = driver.cuGraphAddMemsetNode(
                            graph, last, len(last), _memset(driver, command), context.handle
                        )
                    else:
                        node = driver.cuGraphAddKernelNode(graph, last, len(last), _kernel(driver, command))
                    last = [checked(node)]
                self.handle = checked(driver.cuGraphInstantiate(graph, 0))
                finalize(self, _destroy, context, self.handle).atexit = False
            finally:
                driver.cuGraphDestroy(graph)


@contextmanager
def _beside_captures(context: Context) -> Iterator[Any]:
    """By default, to instantiate a graph fails while any other stream is being captured, and spoils that capture."""
    with context as driver:
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = checked(driver.cuThreadExchangeStreamCaptureMode(relaxed))
        try:
            yield driver
        finally:
            driver.cuThreadExchangeStreamCaptureMode(mode)


def _destroy(context: Context, graph: Any) -> None:
    with suppress(ToolchainError), _beside_captures(context) as driver:
        driver.cuGraphExecDestroy(graph)


def _memset(driver: Any, clear: Clear) -> Any:
    node = driver.CUDA_MEMSET_NODE_PARAMS()
    node.dst, node.value, node.elementSize, node.width, node.height = clear.handle, 0, 4, clear.size // 4, 1
    return node


def _kernel(driver: Any, launch: Dispatch) -> Any:
    """The arguments are in the function's own table, so the node must be added before that is used again."""
    node = driver.CUDA_KERNEL_NODE_PARAMS()
    node.func, table, node.sharedMemBytes, _ = launch.function.handle
    node.gridDimX, node.gridDimY, node.gridDimZ = launch.grid
    node.blockDimX, node.blockDimY, node.blockDimZ = launch.block
    table.store(*launch.values)
    node.kernelParams = table.address
    return node


def _key(command: Command) -> Hashable:
    """All that a node holds. The table stands for the function, and unlike that it does not keep the module loaded."""
    if isinstance(command, Clear):
        return command.handle, command.size
    return command.function.handle[1], command.grid, command.block, *command.values


class Queue:
    """Its methods need the context to be current, and the context's lock.

    It remembers the chunks that it has met most recently, with the graphs of those that have one. A graph is used again
    only for the very same addresses and values, so it does not matter what has become of the memory meanwhile.
    """

    def __init__(self, driver: Any, context: Context) -> None:
        self._driver, self._context = driver, context
        self._chunks: dict[Hashable, _Graph | None] = {}
        self.uses_graphs = True

    def forget_graphs(self) -> None:
        self._chunks = {}

    def add(self, steps: Sequence[Step], stream: int) -> None:
        driver = self._driver
        for step in steps:
            if isinstance(step, Dispatch):
                function, table, shared, _ = step.function.handle
                (x, y, z), (width, height, depth), parameters = step.grid, step.block, table.address
                table.store(*step.values)
                result = driver.cuLaunchKernel(function, x, y, z, width, height, depth, shared, stream, parameters, 0)
                if result[0]:
                    checked(result)
            elif isinstance(step, Clear):
                checked(driver.cuMemsetD32Async(step.handle, 0, step.size // 4, stream))
            elif isinstance(step, Repeat):
                self._add_repeated(step.body, step.count, stream)
            else:
                self._add_rounds(step, stream)

    def _add_rounds(self, loop: Rounds[Command], stream: int) -> None:
        """If only a branch reads the counter, as in `if i mod 100 = 0`, there are long runs of equal rounds."""
        for body, run in groupby(loop.rounds()):
            count = 0
            for _ in run:
                count += 1
            if count == 1:
                self.add(body, stream)
            elif body:
                self._add_repeated(body, count, stream)

    def _add_repeated(self, body: Sequence[Step], count: int, stream: int) -> None:
        chunk: tuple[list[Command], int] | None
        chunk = chunk_of(body, count) if self.uses_graphs and count > 1 and not self._is_capturing(stream) else None
        if chunk is not None:
            commands, rounds = chunk
            if (graph := self._graph(commands, rounds, count // rounds)) is not None:
                for _ in range(count // rounds):
                    checked(self._driver.cuGraphLaunch(graph.handle, stream))
                count %= rounds
        for _ in range(count):
            self.add(body, stream)

    def _is_capturing(self, stream: int) -> bool:
        """The caller's graph then gets each launch as a node of its own. If this call fails, a launch will say why."""
        status, capture = self._driver.cuStreamIsCapturing(stream)
        return bool(status or capture)

    def _graph(self, commands: list[Command], rounds: int, replays: int) -> _Graph | None:
        """A chunk gets a graph if that pays in this call, or if the chunk has been met before."""
        chunks, key = self._chunks, (rounds, *map(_key, commands))
        pays = key in chunks or replays >= _REPLAYS_THAT_PAY
        graph = chunks.pop(key, None) or (_Graph(self._context, commands * rounds) if pays else None)
        chunks[key] = graph
        if len(chunks) > _MOST_REMEMBERED:
            del chunks[next(iter(chunks))]
        return graph
