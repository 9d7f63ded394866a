"""The targets, and the modes that change what generated code computes."""

from enum import StrEnum

from sarekc.frozen import frozen


class Target(StrEnum):
    CUDA = "cuda"
    OPENCL = "opencl"
    VULKAN = "vulkan"
    METAL = "metal"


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
