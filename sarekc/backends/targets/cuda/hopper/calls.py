"""Calls the functions of `templates/cuda/hopper.jinja`."""

from collections.abc import Sequence

from sarekc.backends.targets.cuda.hopper.panels import PATTERN_BYTES
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Scope
from sarekc.ir.types import Scalar
from sarekc.passes.tiles.code import Code, Index

Pointer = tuple[ir.Memory, Index]


def call(
    code: Code,
    macro: str,
    pointers: Sequence[Pointer] = (),
    arguments: Sequence[Index] = (),
    *,
    writes: Sequence[ir.Memory] = (),
    synchronises: Scope | None = None,
    **settings: object,
) -> None:
    """The function's name has each of its settings, or the key of one that is true, so that no two are confused."""
    words = [key if value is True else str(value) for key, value in settings.items() if value is not False]
    memories = tuple([memory for memory, _ in pointers])
    has_panels = any(memory.element is not Scalar.UINT64 for memory in memories)
    code.emit(
        ir.Instruction(
            None, "hopper", macro, "_".join([macro, *words]), tuple(settings.items()),
            memories, tuple([code.index(index) for _, index in pointers]), tuple(map(code.index, arguments)), code.span,
            tuple(writes), synchronises, PATTERN_BYTES if has_panels else 1,
        )
    )  # fmt: skip
