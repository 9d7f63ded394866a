"""The names of the targets, and the modes that change what generated code computes."""

from collections.abc import Collection
from enum import StrEnum
from functools import cache
from pathlib import Path

from sarekc.frozen import frozen

RELEASED_TARGETS = ("cuda", "opencl", "vulkan", "metal")
"""The targets of release 0.1.0, in the order in which every listing shows them.

They are what `all` means, and entry names depend on these alone. No other target is loaded unless it is asked for.
"""


@cache
def target_names() -> tuple[str, ...]:
    """Each package in `backends/targets/` is a target. Early stages need only the names, so none is imported."""
    found = {path.parent.name for path in (Path(__file__).parents[1] / "backends" / "targets").glob("*/__init__.py")}
    return (*RELEASED_TARGETS, *sorted(found.difference(RELEASED_TARGETS)))


def target_words() -> dict[str, tuple[str, ...]]:
    """The targets that each word of `--target` stands for."""
    return {**{target: (target,) for target in target_names()}, "glsl": ("vulkan",), "all": RELEASED_TARGETS}


def described_targets(asked: Collection[str]) -> tuple[str, ...]:
    """Those that a manifest, a header and the Inspector describe: the released ones, and those asked for."""
    return tuple([target for target in target_names() if target in RELEASED_TARGETS or target in asked])


class FloatMode(StrEnum):
    STRICT = "strict"
    CONTRACT = "contract"
    FAST = "fast"


class BoundsMode(StrEnum):
    NONE = "none"
    EDGE = "edge"
    ALL = "all"


@frozen
class Modes:
    fp: FloatMode = FloatMode.CONTRACT
    bounds: BoundsMode = BoundsMode.EDGE


DEFAULT_BLOCK = (256, 1, 1)
