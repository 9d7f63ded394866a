"""Writes the code of the warp that copies the factors to shared memory."""

from collections.abc import Callable, Sequence

from sarekc.backends.targets.cuda.hopper import windows
from sarekc.backends.targets.cuda.hopper.calls import call
from sarekc.backends.targets.cuda.hopper.streams import Ring, Turn
from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.passes.renaming import Renaming
from sarekc.passes.tiles.code import Code


def produce(
    code: Code, body: ir.Block, rings: Sequence[Ring], maps: windows.TensorMaps, run: Callable[[ir.Block], None]
) -> None:
    """`body` is the slice that has the streams. `run` writes it for each block that this one stands for."""
    turns = [Turn(code, ring) for ring in rings]
    by_load = {stream.load: turn for turn in turns for stream in turn.ring.streams}

    def lowered(statement: ir.Stmt) -> Sequence[ir.Stmt]:
        if not isinstance(statement, ir.TileLoad):
            return (statement,)
        code.span = statement.span
        with code.apart() as statements:
            _copy(code, statement, by_load[statement], maps)
        return statements

    run(Renaming({}, {}).block(walk.expand_statements(body, lowered)))
    for turn in turns:
        if turn.ring.blocks > 1:
            code.comment("The block must stay until the other one of its pair has freed its slots.")
            with code.loop("slot", turn.ring.slots, is_unrolled=False):
                _wait_until_free(code, turn)
                turn.advance()


def _wait_until_free(code: Code, turn: Turn) -> None:
    """A new barrier counts as having ended the phase before its first, so the first lap does not wait."""
    call(code, "wait_for", [turn.free], [code.op(turn.lap, "lxor", 1)])


def _copy(code: Code, load: ir.TileLoad, turn: Turn, maps: windows.TensorMaps) -> None:
    ring, memory = turn.ring, load.memory
    panels, writes = ring.panels, (ring.array, ring.barriers)

    def in_bulk() -> None:
        box_rows = panels.box_rows(ring.blocks)
        arguments = [maps.of(load, panels, box_rows), *windows.corner(code, load)]
        call(
            code, "bulk_load", [turn.slot, turn.full], arguments, writes=writes,
            panels=panels, rank=memory.rank, row_axis=load.row_axis, paired=ring.blocks > 1,
        )  # fmt: skip

    def by_pieces() -> None:
        window = (memory, build.address(memory, load.start, code.span))
        arguments = [build.stride(memory, load.row_axis, code.span), load.rows, load.cols, load.top, load.left]
        call(code, "edge_load", [turn.slot, turn.full, window], arguments, writes=writes, panels=panels)

    _wait_until_free(code, turn)
    code.either(windows.has_only_the_tensors_edges(code, load, panels.rows, panels.cols), in_bulk, by_pieces)
    turn.advance()
