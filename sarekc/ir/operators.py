"""The operations that IR nodes name."""

from enum import Enum, IntEnum
from operator import index


class UnaryOp(Enum):
    NEGATE = "-"
    NOT = "not"
    BIT_NOT = "lnot"


class BinaryOp(Enum):
    """Both operands have one scalar type, except that a shift count is any integer type.

    `AND` and `OR` evaluate their right side only when it decides. Booleans take only those, `EQUAL` and `NOT_EQUAL`.
    """

    ADD = "+"
    SUBTRACT = "-"
    MULTIPLY = "*"
    DIVIDE = "/"
    REMAINDER = "mod"
    BIT_AND = "land"
    BIT_OR = "lor"
    BIT_XOR = "lxor"
    SHIFT_LEFT = "lsl"
    SHIFT_RIGHT_LOGICAL = "lsr"
    SHIFT_RIGHT_ARITHMETIC = "asr"
    EQUAL = "="
    NOT_EQUAL = "<>"
    LESS = "<"
    LESS_EQUAL = "<="
    GREATER = ">"
    GREATER_EQUAL = ">="
    AND = "&&"
    OR = "||"

    # As for `Scalar`, this is much faster than hashing the name.
    __hash__ = object.__hash__


COMPARISONS = frozenset(BinaryOp(symbol) for symbol in ("=", "<>", "<", "<=", ">", ">="))
MIRRORED = {
    BinaryOp.EQUAL: BinaryOp.EQUAL,
    BinaryOp.NOT_EQUAL: BinaryOp.NOT_EQUAL,
    BinaryOp.LESS: BinaryOp.GREATER,
    BinaryOp.LESS_EQUAL: BinaryOp.GREATER_EQUAL,
    BinaryOp.GREATER: BinaryOp.LESS,
    BinaryOp.GREATER_EQUAL: BinaryOp.LESS_EQUAL,
}
"""What each comparison becomes when its operands change places."""
SHIFTS = frozenset(BinaryOp(symbol) for symbol in ("lsl", "lsr", "asr"))
RIGHT_SHIFTS = SHIFTS - {BinaryOp.SHIFT_LEFT}
SHORT_CIRCUITS = frozenset({BinaryOp.AND, BinaryOp.OR})
DIVISIONS = frozenset({BinaryOp.DIVIDE, BinaryOp.REMAINDER})
RING = frozenset(BinaryOp(symbol) for symbol in "+-*")
CHOICES = frozenset({"min", "max", "clamp"})
"""The built-ins whose result is one of their arguments."""


class Place(Enum):
    """Where a thread is. Those from `WARP_SIZE` on have no axis, and only a host reads `MULTIPROCESSORS`."""

    THREAD = "thread_idx"
    BLOCK = "block_idx"
    BLOCK_DIM = "block_dim"
    GRID_DIM = "grid_dim"
    GLOBAL = "global_idx"
    GLOBAL_SIZE = "global_size"
    WARP_SIZE = "warp_size"
    LANE = "lane_id"
    WARP = "warp_id"
    MULTIPROCESSORS = "multiprocessors"


THREAD_PLACES = frozenset({Place.THREAD, Place.GLOBAL, Place.LANE, Place.WARP})
"""The places that may differ between the threads of a block."""
WARP_PLACES = frozenset({Place.WARP_SIZE, Place.LANE, Place.WARP})
WIDEST_WARP = 1024
SIMULATED_WARP_SIZES = tuple(1 << power for power in range(WIDEST_WARP.bit_length()))


def check_warp_size(width: int) -> None:
    """Raises `ValueError` unless warps of this width can be simulated."""
    if index(width) not in SIMULATED_WARP_SIZES:
        raise ValueError(f"a warp size is a power of two from 1 to {WIDEST_WARP}, not {width}")


class Quantity(Enum):
    """What a `Measure` gives. None is negative.

    The last axis of a tensor has no `STRIDE`, since that is 1. `OFFSET` is where a tensor starts in its buffer, on a
    target that is given buffers. `MISALIGNMENT` is the number of bytes from a multiple of 16 to the first element of a
    vector or a tensor.
    """

    DIMENSION = "dimension"
    STRIDE = "stride"
    OFFSET = "offset"
    MISALIGNMENT = "misalignment"


class AtomicOp(Enum):
    """What an atomic does to its cell.

    `LOAD` has no operand, `COMPARE_EXCHANGE` has the expected and the desired value, and the others have one operand.
    """

    ADD = "add"
    SUBTRACT = "sub"
    MIN = "min"
    MAX = "max"
    AND = "logand"
    OR = "logor"
    XOR = "logxor"
    EXCHANGE = "exchange"
    COMPARE_EXCHANGE = "compare_exchange"
    LOAD = "load"
    STORE = "store"


class ShuffleOp(Enum):
    INDEX = "warp_shuffle"
    DOWN = "warp_shuffle_down"
    UP = "warp_shuffle_up"
    XOR = "warp_shuffle_xor"


class VoteOp(Enum):
    ALL = "warp_vote_all"
    ANY = "warp_vote_any"
    BALLOT = "warp_ballot"
    MATCH_BYTE = "match_byte"


class Scope(Enum):
    WARP = "warp"
    BLOCK = "block"
    DEVICE = "device"


class Space(Enum):
    VECTOR = "vector"
    SHARED = "shared"
    PRIVATE = "private"
    TABLE = "table"


class Uniformity(IntEnum):
    """Among which threads a value is the same. Greater is less uniform, so `max` joins."""

    BLOCK = 0
    WARP = 1
    VARYING = 2
