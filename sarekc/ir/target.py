"""The names of the targets, and the modes that change what generated code computes."""

from enum import StrEnum
from functools import cache
from pathlib import Path

from sarekc.frozen import frozen

RELEASED_TARGETS = ("cuda", "opencl", "vulkan", "metal")
"""The targets of release 0.1.0, in the order in which every listing shows them. Entry names depend on these alone."""


@cache
def target_names() -> tuple[str, ...]:
    """Each package in `backends/targets/` is a target. Early stages need only the names, so none is imported."""
    found = {path.parent.name for path in (Path(__file__).parents[1] / "backends" / "targets").glob("*/__init__.py")}
    return (*RELEASED_TARGETS, *sorted(found.difference(RELEASED_TARGETS)))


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
