"""Exposes the kernels and pipelines of a compiled program as Python functions that run on a device."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from sarekc.backends.output import OutputFile
from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.ir import nodes as ir
from sarekc.runtime.device import Device
from sarekc.runtime.entries import Entries
from sarekc.runtime.generics import Generic
from sarekc.runtime.routine import Routine as Routine
from sarekc.stack import on_deep_stack


def _visible_kernels(program: ir.Program) -> list[ir.Kernel]:
    """A name of the main file hides an imported kernel. Only a pipeline brings one in, and it is in the main file."""
    main = {pipeline.span.source for pipeline in program.pipelines}
    routines: list[ir.Kernel | ir.Pipeline] = [*program.kernels, *program.pipelines]
    own = {name for each in routines if each.span.source in main for name in (each.name, each.family)}
    named = (kernel for kernel in program.kernels if not kernel.is_anonymous)
    return [kernel for kernel in named if kernel.span.source in main or kernel.name not in own]


class Program:
    """A compiled program on a device, with an attribute for each kernel and pipeline: a `Routine` or a `Generic`.

    `program["k'"]` works for any name, including one that clashes with the attributes `device`, `files` (the generated
    code) and `warnings` (the compiler's warnings). Launches take the fast entries of `files` if `optimise` is set.
    """

    def __init__(
        self,
        program: ir.Program,
        files: Sequence[OutputFile],
        device: Device,
        warnings: Sequence[Diagnostic] = (),
        optimise: bool = True,
    ) -> None:
        items: dict[str, ir.Kernel | ir.Pipeline] = {kernel.name: kernel for kernel in _visible_kernels(program)}
        items |= {pipeline.name: pipeline for pipeline in program.pipelines}
        families: dict[str, list[ir.Kernel | ir.Pipeline]] = {}
        for item in items.values():
            if item.family is not None and item.family not in items:
                families.setdefault(item.family, []).append(item)
        self._items = dict.fromkeys([*items, *families])
        self.device, self.warnings = device, tuple(warnings)
        self.files = {file.name: file.text for file in files}
        link = device.load(files)
        entries_of = cache(lambda kernel: Entries(kernel, files, device, link, optimise))
        routine = cache(lambda name: on_deep_stack(Routine)(items[name], device, entries_of))
        self._launcher = cache(lambda name: routine(name) if name in items else Generic(name, families[name], routine))

    def __getitem__(self, name: str) -> Any:
        if name not in self._items:
            raise KeyError(self._absence(name))
        return self._launcher(name)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_items", ()):
            raise AttributeError(self._absence(name))
        return vars(self).setdefault(name, self._launcher(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._items]

    def _absence(self, name: str) -> str:
        return f"there is no kernel or pipeline `{name}`; the program has: {', '.join(vars(self).get('_items', ()))}"
