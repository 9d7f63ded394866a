"""What the registry knows about one name."""

from collections.abc import Callable, Mapping
from dataclasses import field
from enum import Enum, auto

from sarekc.frozen import frozen, unique
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, ShuffleOp, UnaryOp, VoteOp
from sarekc.ir.types import Number, Scalar


class Form(Enum):
    """A built-in that lowering carries out itself."""

    IDENTITY = auto()
    PIPE = auto()
    APPLY = auto()
    IGNORE = auto()
    FST = auto()
    SND = auto()
    REF = auto()
    DEREF = auto()
    SET = auto()
    INCR = auto()
    DECR = auto()
    CEIL_DIV = auto()
    CONVERT = auto()
    CAST = auto()
    BITCAST = auto()
    LENGTH = auto()
    GET = auto()
    PUT = auto()
    MAKE = auto()
    INIT = auto()
    UNROLLED = auto()
    BLIT = auto()
    BLIT_ALIGNED = auto()
    BLIT_ASYNC = auto()
    ASYNC_COMMIT = auto()
    ASYNC_WAIT = auto()
    ELEMENT_BYTES = auto()
    BLANK = auto()
    PACK = auto()
    UNPACK = auto()
    MOST_WARPS = auto()
    ATOMIC_INCREMENT = auto()
    ATOMIC_DECREMENT = auto()
    RETURN = auto()
    BARRIER = auto()
    WARP_BARRIER = auto()
    FENCE_BLOCK = auto()
    FENCE_DEVICE = auto()
    ASSUME_UNIFORM = auto()
    ASSUME_WARP_UNIFORM = auto()
    MMA_ZERO = auto()
    MMA_LOAD = auto()
    MMA_LOAD_TRANSPOSED = auto()
    MMA_STORE = auto()
    MMA_STORE_TRANSPOSED = auto()
    MMA_MAD = auto()
    MMA_MAP = auto()
    MATRIX_ROWS = auto()
    MATRIX_COLS = auto()
    MATRIX_ROW = auto()
    MATRIX_OF_VECTOR = auto()
    VECTOR_SUB = auto()
    TENSOR_DIM = auto()
    TENSOR_SELECT = auto()
    TENSOR_NARROW = auto()
    TILE_MAKE = auto()
    TILE_INIT = auto()
    TILE_LOAD = auto()
    TILE_LOAD_OR = auto()
    TILE_STORE = auto()
    TILE_MAP = auto()
    TILE_MAPI = auto()
    TILE_ITERI = auto()
    TILE_REDUCE_ROWS = auto()
    TILE_REDUCE_COLS = auto()
    TILE_REDUCE = auto()
    TILE_TRANSPOSE = auto()
    TILE_MAD = auto()
    VECTOR_MAKE = auto()
    VECTOR_UNWRITTEN = auto()
    DEVICE_LAUNCH = auto()
    STRICT_LAUNCH = auto()
    ONLY_READS = auto()


_YIELDING_MODULES = ("Matrix", "Tensor", "Tile", "Device", "Vec2", "Vec3", "Vec4", "Portable_curves")


def is_yielding_module(path: str) -> bool:
    """Whether a built-in module came after release 0.1.0, as did its parts, such as `Device_sort`.

    All its names give way, and a user's file of the same name hides it whole.
    """
    return path in _YIELDING_MODULES or path.partition("_")[0] in _YIELDING_MODULES


@frozen
class ThreadPosition:
    """A position of the thread. With no `axis`, it is a function that takes a constant axis."""

    place: Place
    axis: int | None


@unique
class Constant:
    """A named constant, with a value for each type that it can have."""

    values: Mapping[Scalar, Number]


@unique
class Overload:
    """A primitive at one type. `ir.Primitive` explains the fields.

    `default` is the path of a function in the standard library, such as `Portable.hypot`. It is compiled under
    `--fp strict` whatever its caller's mode, so that compensated arithmetic survives.
    """

    evaluate: Callable[..., Number | None] | None
    default: str | None = None
    ufunc: str | None = None
    implementations: Mapping[str, str] = field(default_factory=dict)


@unique
class Overloads:
    """A function that targets implement. `at` takes the type of its first parameter, or else of its result.

    The key is None where that type is not a scalar. `name` is shared by all the entries that mean this function.
    """

    name: str
    at: Callable[[Scalar | None], Overload]
    is_builtin: bool = True
    is_pure: bool = True


@frozen
class InLibrary:
    """A function that the standard library defines at `path`. It is compiled like a user's helper."""

    path: str


@frozen
class AtomicUpdate:
    """An atomic whose first argument is not a value but a place: an element, or a field of one."""

    op: AtomicOp


Meaning = (
    Form | BinaryOp | UnaryOp | AtomicOp | AtomicUpdate | ShuffleOp | VoteOp | ThreadPosition | Constant | Overloads
    | InLibrary
)  # fmt: skip


@unique
class Entry:
    """A name such as `sin`, `+.` or `Float32.of_int`, with its Sarek type.

    In `signature`, a type variable's name (less any final digits) limits what it stands for: `'int`, `'float`,
    `'number`, `'atomic` (a number), `'half` (float16 or bfloat16), `'ordered` (a number or a bool), `'scalar` (a number
    or a storage type), `'value` (data: no function, reference, memory or tile inside), and `'held` (data or tiles).
    Any other is free. `'value memory` is a vector or an array, and `'value vector_or_matrix` may also be a matrix.
    `'value tensor` has any rank, which is the same throughout the signature, and `'value slice` has one axis fewer.

    An entry that `gives_way` hides nothing of the user's, even when its module is opened. Every name that came after
    release 0.1.0 does, since an earlier program may have a definition with that name.
    """

    name: str
    signature: str
    meaning: Meaning
    summary: str = ""
    gives_way: bool = False
