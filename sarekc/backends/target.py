"""What the printer must know about a target, beside its templates. `dialects/` has one subclass for each."""

from collections.abc import Mapping, Set
from typing import ClassVar

from sarekc.backends.output import Feature
from sarekc.ir.operators import AtomicOp, BinaryOp, Place, ShuffleOp, Space, VoteOp
from sarekc.ir.target import FloatMode
from sarekc.ir.types import Scalar

Spellings = Mapping[tuple[Scalar, Scalar], str]
"""By the operand's type and the result's. A spelling is as in `nodes.Primitive`."""


class Dialect:
    """The defaults are those of the C family."""

    target: ClassVar[str]
    title: ClassVar[str]
    extension: ClassVar[str]

    scalars: ClassVar[Mapping[Scalar, str]]
    """A 16-bit float that is spelled as uint16 is held as its bits."""
    literal_suffixes: ClassVar[Mapping[Scalar, str]]
    vector_stems: ClassVar[Mapping[Scalar, str]]
    """With a count of lanes after it, the built-in vector type."""
    constant_half: ClassVar[str | None] = None
    """In a table, a 16-bit float that has a type of its own: from its `{type}` and its `{bits}` or `{value}`."""

    record_form: ClassVar[str] = "{type}{{{items}}}"
    vector_form: ClassVar[str] = "{type}({items})"
    function_prefix: ClassVar[str]
    unused_attribute: ClassVar[str] = "__attribute__((unused)) "
    address_spaces: ClassVar[Mapping[Space, str]] = {}
    coherent_qualifier: ClassVar[str] = ""
    arguments_prefix: ClassVar[str] = ""

    bitcasts: ClassVar[Spellings]
    conversions: ClassVar[Spellings] = {}
    """Those that the target has a function for, with this language's rounding and saturation."""
    guarded_conversions: ClassVar[Mapping[tuple[Scalar, Scalar], str]] = {}
    """Those whose cast a driver miscompiles, each with the macro of `numbers.jinja` that works round it."""
    float_operators: ClassVar[Mapping[tuple[FloatMode, BinaryOp, Scalar], str]] = {}
    places: ClassVar[Mapping[Place, str]]
    """Unsigned, with `{letter}` or `{number}` for the axis. A place that is missing is computed from the others."""
    atomics: ClassVar[Mapping[AtomicOp, str]]
    """The first hole takes the cell. One that is missing is in `atomics.jinja`."""
    shuffles: ClassVar[Mapping[ShuffleOp, str]] = {}
    """Besides the one by index, only those that keep a lane's own value at the edge of the warp."""
    shuffled_types: ClassVar[frozenset[Scalar]] = frozenset()
    votes: ClassVar[Mapping[VoteOp, str]] = {}
    """One that is missing is in `warps.jinja`."""

    has_pointers: ClassVar[bool] = True
    """Also unions, C's casts and its implicit conversions, and memory that is declared inside the kernel."""
    separates_address_spaces: ClassVar[bool] = False
    """A struct in a buffer and one in a variable have different types, so `?:` cannot choose between them."""
    has_strict_aliasing: ClassVar[bool] = False
    """Its compilers take pointers to different scalar types never to meet. The built-in vector types are exempt."""
    has_printf: ClassVar[bool] = True
    has_tiles: ClassVar[bool] = True
    splits_tiles: ClassVar[bool] = False
    """A tile is several of the target's own, and support functions deal with them in turn."""
    has_async_copies: ClassVar[bool] = False
    widens_shared_offsets: ClassVar[bool] = False
    """In a wide access to `s[base + offset]`, add in 64 bits. Once a loop is unrolled, NVRTC then folds each offset
    into its load; in 32 bits it spends two instructions on each, which is a twentieth of a tuned matrix product."""
    has_64_bit_atomics: ClassVar[bool] = True
    long_format: ClassVar[str] = "l"
    signed_overflow_wraps: ClassVar[bool] = False
    has_wide_positions: ClassVar[bool] = False
    """They are `size_t` rather than uint32."""
    masks_shift_counts: ClassVar[bool] = False
    has_signed_remainder: ClassVar[bool] = True
    needs_precise: ClassVar[bool] = False
    """Float arithmetic may be rearranged unless it is assigned to something `precise`, which also stops fusing."""
    emulates_warps: ClassVar[bool] = False
    flattens_warp_blocks: ClassVar[bool] = False
    """Warps are promised to be whole only along x. So a fixed block that uses them is declared as one row, and the host
    may launch any other as one row."""
    hides_wrapped_indices: ClassVar[bool] = False
    """See `strides.py`."""
    marks_phases: ClassVar[bool] = False
    """See `phases.py`."""
    guards_wrapping_counters: ClassVar[bool] = False
    """See `wrapping_counters.py`."""
    copies_private_indices: ClassVar[bool] = False
    """See `private_indices.py`."""
    kernel_per_file: ClassVar[bool] = False

    warp_size: ClassVar[int | None] = None
    warp_sizes: ClassVar[tuple[int, ...]]
    longest_chain: ClassVar[int] = 100
    """The links of one `else if` chain. A compiler sees each as nested in the one before."""
    max_shared_bytes: ClassVar[int]
    max_static_shared_bytes: ClassVar[int | None] = None
    max_block: ClassVar[tuple[int, int, int]] = (1024, 1024, 1024)
    max_threads: ClassVar[int] = 1024
    max_parameter_bytes: ClassVar[int | None] = None
    max_buffers: ClassVar[int | None] = None

    def atomic_carrier(self, op: AtomicOp, type_: Scalar) -> Scalar:
        """The type that the target's own atomic works on, to carry out `op` on `type_`."""
        return unsigned_of(type_) if type_.is_float else type_

    def needs_of(self, spelling: str) -> set[str]:
        """What a file must declare before the user's own target code can mean anything: see `Unit.needs`."""
        return set()

    def atomic_spelling(self, op: AtomicOp, carrier: Scalar) -> str | None:
        return self.atomics.get(op)

    def atomic_cell_type(self, name: str) -> str:
        return name

    def options(self, features: frozenset[Feature], needs: Set[str]) -> tuple[str, ...]:
        """For the target's compiler."""
        return ()


def unsigned_of(type_: Scalar) -> Scalar:
    return Scalar(f"uint{type_.bits}")


def signed_of(type_: Scalar) -> Scalar:
    return Scalar(f"int{type_.bits}")
