"""Runs the thread code that tiles are lowered to on the interpreter, which finds its races and stray accesses."""

from dataclasses import replace

from sarekc.analysis.facts import has_tiles
from sarekc.ir.types import Scalar
from sarekc.passes.checks import drop_checks
from sarekc.passes.simplify import simplify
from sarekc.passes.tiles import TileDevice, lower_tiles
from sarekc.passes.tiles.fragments import fragment_unit
from sarekc.passes.tiles.lowering import streamed_entry
from sarekc.runtime.interp import InterpreterDevice


def asynchronous_unit(product):
    """Is fed as CUDA's unit is, whose own instructions the interpreter does not know."""
    if multiplier := fragment_unit(product):
        multiplier.copies_asynchronously = True
    return multiplier


TILE_DEVICES = {
    "plain": TileDevice("a plain device", 16 << 10, 64 << 10),
    "cramped": TileDevice("a cramped device", 1 << 10, 64 << 10, most_threads=64),
    "fragments": TileDevice("a device with fragments", 32 << 10, 64 << 10, lanes=32, units=(fragment_unit,)),
    "overlapping": TileDevice("a device that needs overlap", 32 << 10, 64 << 10, needs_overlap=True),
    "asynchronous": TileDevice("a device that copies", 48 << 10, 64 << 10, lanes=32, units=(asynchronous_unit,)),
}


class LoweredTilesInterpreted(InterpreterDevice):
    """`kind` is one of `TILE_DEVICES`. All but the first two run the simplified streamed entry, if there is one."""

    def __init__(self, kind):
        super().__init__()
        self._device, self._is_streamed = TILE_DEVICES[kind], kind not in ("plain", "cramped")

    def load(self, files):
        link = super().load(files)
        return lambda kernel: link(self._lowered(drop_checks(kernel)))

    def _lowered(self, kernel):
        if self._is_streamed and has_tiles(kernel):
            for entry in streamed_entry(kernel, self._device, lambda: kernel.name, (Scalar.INT32.highest,) * 3):
                return simplify(entry.kernel)
        return lower_tiles(kernel, device=lambda: self._device)

    def dispatch(self, step):
        super().dispatch(replace(step, block=step.function.handle.block or step.block))
