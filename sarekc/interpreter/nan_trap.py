"""Makes it a fault for an operation to give a NaN when none of its operands is one.

Two kinds of code compute values that are then thrown away: a tile's, in the padding past an edge, and the library's
scans, in spare lanes. A NaN that either makes is *held*. It gets a *tag* as its payload, which says what made it, and
which loads, stores and shuffles keep. It becomes a fault only if it reaches a vector or an operation of ordinary code.

A tag has 22 bits, as the payload of a quiet float32 does. The top six number the *origin*, a place in the source with
the calls that lead there, and even a bfloat16 has room for those. The rest number the NaNs of that origin, and are 0
where that is not known.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from sarekc.diagnostics.span import Inlined, LibraryCall, Link, Span
from sarekc.diagnostics.trace import links_of
from sarekc.interpreter.dtypes import Array, decode_floats, dtype_of, payload_view
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.nan_wording import nan_diagnostic, operation_text, product_text
from sarekc.interpreter.threads import Batch
from sarekc.interpreter.values import Value, as_array, first_true, show, unpack
from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp
from sarekc.ir.types import Record, Scalar, Type, Variant

_TAG_BITS, _NUMBER_BITS = 22, 16
_LAST_NUMBER = (1 << _NUMBER_BITS) - 1
_MOST_ORIGINS = 62
"""The NaNs that programs are given have no bit of their payload set, or all of them."""
_MOST_EVENTS = 256
_PAYLOAD_BITS = {Scalar.FLOAT64: 51, Scalar.FLOAT32: 22, Scalar.FLOAT16: 9, Scalar.BFLOAT16: 6}
_SUMS = {AtomicOp.ADD: ("+.", np.add), AtomicOp.SUBTRACT: ("-.", np.subtract)}
_WITH_SPARE_WORK = frozenset(
    {
        "Block.reduce", "Block.scan", "Block.exclusive_scan", "Block.scan_with_total", "Warp.exclusive_scan",
        "Warp.scan_with_total", "Device.scan", "Device.exclusive_scan",
    }
)  # fmt: skip

Operand = tuple[Value, Type]


@dataclass(slots=True)
class _Event:
    """One run of an operation, which made NaNs at these `positions` of its result. `describe` takes one of them."""

    span: Span
    calls: tuple[Span, ...]
    positions: Array
    describe: Callable[[int], str]


@dataclass(slots=True)
class _Origin:
    """The events at one place. The NaNs of each are numbered from its item of `firsts`."""

    number: int
    events: list[_Event] = field(default_factory=list)
    firsts: list[int] = field(default_factory=lambda: [1])


class NanTrap:
    """The trap for one launch. `calls` is the interpreter's stack, which a fault needs as it was at the operation."""

    def __init__(self, calls: list[Span]) -> None:
        self._calls = calls
        self._origins: dict[tuple[Span | Link, ...], _Origin] = {}
        self._first_in_tile: _Event | None = None
        self.has_padding = False
        """Whether a tile of this batch has reached past an edge."""

    def operation(self, node: ir.Expr, operands: Sequence[Operand], result: Operand, batch: Batch, ids: Array) -> Value:
        """Checks an operation of the threads `ids`, and returns its result with the tags that it should have."""
        (value, type_), inputs = result, [part for operand in operands for part in _floats(*operand)]
        if isinstance(type_, Record):
            members = zip(value, type_.members, strict=True)
            return tuple([self.operation(node, operands, (part, m.type), batch, ids) for part, m in members])
        is_nan = _is_nan(as_array(value), type_)
        if not (self._origins or is_nan.any()):
            return value
        tags = reduce(np.maximum, (self._tags(*each) for each in inputs), np.zeros(1, np.int64))
        in_tile = bool(batch.tile_cols)
        if in_tile and isinstance(node, ir.Bitcast) and tags.any():
            # A tag must not show in an integer.
            return _with_payloads(*inputs[0], tags != 0, np.zeros_like(tags)).view(as_array(value).dtype)
        if not in_tile and not self._is_spare_work(node.span):
            self._use(tags)
        elif not in_tile and not isinstance(node, ir.Bitcast):
            # A comparison or a `max` would lose the NaN, although it may decide a result.
            self._use(np.where(is_nan, 0, tags))
        if isinstance(node, (ir.Binary, ir.Intrinsic)):
            made = reduce(np.logical_and, (~_is_nan(*each) for each in inputs), is_nan)

            def describe(position: int) -> str:
                shown = [show(*operand, position) for operand in operands]
                return f"{operation_text(node, shown)}, in {batch.describe(ids[position])}"

            tags = np.maximum(tags, self._made(made, node.span, describe, in_tile))
        return _tagged(as_array(value), type_, np.where(is_nan, tags, 0))

    def product(
        self,
        span: Span,
        factors: tuple[Array, Array],
        addend: Array,
        result: Array,
        who: Callable[[int], str],
        in_tile: bool,
    ) -> Array:
        """Checks a stack of matrix products, all in doubles. `who` says whose each matrix is."""
        a, b, double = *factors, Scalar.FLOAT64
        if not (is_nan := np.isnan(result)).any():
            return result
        tags = [
            self._tags(a, double).max(2, keepdims=True),
            self._tags(b, double).max(1, keepdims=True),
            self._tags(addend, double),
        ]
        held = reduce(np.maximum, tags)
        if not in_tile:
            self._use(held)
        made = is_nan & ~np.isnan(a).any(2, keepdims=True) & ~np.isnan(b).any(1, keepdims=True) & ~np.isnan(addend)

        def describe(position: int) -> str:
            matrix, i, j = map(int, np.unravel_index(position, result.shape))
            return f"{product_text(a[matrix % len(a), i], b[matrix % len(b), :, j], (i, j))}, in {who(matrix)}"

        return _tagged(result, double, np.maximum(held, self._made(made, span, describe, in_tile)))

    def atomic(self, atomic: ir.Atomic, found: Array, operand: Array, batch: Batch, ids: Array) -> None:
        """Checks an atomic, in which each thread applied its `operand` to the value that it `found`."""
        type_ = atomic.operands[-1].type
        self.stored(operand, type_)
        if atomic.op not in _SUMS or found.dtype.kind != "f":
            return
        sign, add = _SUMS[atomic.op]
        if (made := np.isnan(add(found, operand)) & ~np.isnan(found) & ~np.isnan(operand)).any():
            at = first_true(made)
            text = f"{show(found, type_, at)} {sign} {show(operand, type_, at)}, in {batch.describe(ids[at])}"
            raise Fault(nan_diagnostic(atomic.span, text))

    def stored(self, value: Array, type_: Type) -> None:
        if self._origins:
            for part in _floats(value, type_):
                self._use(self._tags(*part))

    def end_batch(self) -> None:
        """Where no tile had padding, a tile's NaN was made from real data, even if it has gone since."""
        if (event := self._first_in_tile) is not None and not self.has_padding:
            raise self._fault(event, event.describe(int(event.positions[0])))
        self._first_in_tile, self.has_padding = None, False

    def _is_spare_work(self, span: Span) -> bool:
        places = (each for own in (span, *self._calls) for each in (own, *(link.span for link in links_of(own))))
        return any(isinstance(place, LibraryCall) and place.callee in _WITH_SPARE_WORK for place in places)

    def _made(self, made: Array, span: Span, describe: Callable[[int], str], in_tile: bool) -> Array:
        """Raises the fault for the new NaNs of a result, or else holds them, and returns their tags."""
        tags = np.zeros(made.shape, np.int64)
        if not made.any() or any(isinstance(each, Inlined) and each.is_early for each in (span, *self._calls)):
            return tags
        event = _Event(span, tuple(self._calls), np.flatnonzero(made), describe)
        origin = self._origin_of(span) if in_tile or self._is_spare_work(span) else None
        if origin is None:
            raise self._fault(event, describe(int(event.positions[0])))
        if in_tile and self._first_in_tile is None:
            self._first_in_tile = event
        numbers = origin.firsts[-1] + np.arange(len(event.positions))
        if numbers[0] <= _LAST_NUMBER and len(origin.events) < _MOST_EVENTS:
            origin.events.append(event)
            origin.firsts.append(int(numbers[-1]) + 1)
        else:
            numbers[:] = 0
        tags[made] = origin.number << _NUMBER_BITS | np.where(numbers <= _LAST_NUMBER, numbers, 0)
        return tags

    def _origin_of(self, span: Span) -> _Origin | None:
        """The first half of the numbers tell a helper's calls apart. The rest are saved for new places."""
        key = tuple(each for own in (span, *self._calls) for each in (own, *links_of(own)))
        if key not in self._origins and len(self._origins) >= _MOST_ORIGINS // 2:
            key = (span,)
        if len(self._origins) < _MOST_ORIGINS:
            self._origins.setdefault(key, _Origin(len(self._origins) + 1))
        return self._origins.get(key)

    def _tags(self, array: Array, type_: Type) -> Array:
        """The tag of each item, which is 0 unless it is a NaN that is held."""
        if not (isinstance(type_, Scalar) and type_.is_float):
            return np.zeros(1, np.int64)
        width = _PAYLOAD_BITS[type_]
        payloads = (array.view(f"u{array.itemsize}") & ((1 << width) - 1)).astype(np.int64)
        tags = payloads >> (width - _TAG_BITS) if width >= _TAG_BITS else _only_origin(payloads, width)
        origins = tags >> _NUMBER_BITS
        return np.where(_is_nan(array, type_) & (origins > 0) & (origins <= len(self._origins)), tags, 0)

    def _use(self, tags: Array) -> None:
        if not tags.any():
            return
        place, number = divmod(int(tags.flat[first_true(tags != 0)]), 1 << _NUMBER_BITS)
        origin = list(self._origins.values())[place - 1]
        if not 0 < number < origin.firsts[-1]:
            # The operands that are at hand may be those of padding.
            first = origin.events[0]
            raise self._fault(first, f"for example {first.describe(int(first.positions[0]))}")
        index = bisect_right(origin.firsts, number) - 1
        event = origin.events[index]
        raise self._fault(event, event.describe(int(event.positions[number - origin.firsts[index]])))

    def _fault(self, event: _Event, what: str) -> Fault:
        self._calls[:] = event.calls
        return Fault(nan_diagnostic(event.span, what))


def _only_origin(payloads: Array, width: int) -> Array:
    return payloads >> (width - (_TAG_BITS - _NUMBER_BITS)) << _NUMBER_BITS


def _floats(value: Value, type_: Type) -> Iterator[tuple[Array, Scalar]]:
    if isinstance(type_, Record):
        for part, member in zip(value, type_.members, strict=True):
            yield from _floats(part, member.type)
    elif isinstance(type_, Variant):
        for tag, case in enumerate(type_.cases):
            if case.payload is not None:
                own = as_array(value)[as_array(value)["tag"] == tag]
                yield from _floats(unpack(payload_view(own, type_, tag), case.payload), case.payload)
    elif isinstance(type_, Scalar) and type_.is_float:
        yield as_array(value), type_


def _is_nan(array: Array, type_: Type) -> Array:
    if not (isinstance(type_, Scalar) and type_.is_float):
        return np.zeros(1, np.bool_)
    found: Array = np.isnan(decode_floats(array) if type_ is Scalar.BFLOAT16 else array)
    return found


def _tagged(array: Array, type_: Type, tags: Array) -> Array:
    return _with_payloads(array, type_, tags != 0, tags) if tags.any() else array


def _with_payloads(array: Array, type_: Type, chosen: Array, tags: Array) -> Array:
    """Replaces the chosen items by quiet NaNs with these tags. They keep their signs, which `copysign` can see."""
    assert isinstance(type_, Scalar)
    width, word = _PAYLOAD_BITS[type_], np.dtype(f"u{array.itemsize}")
    quiet = (1 << (type_.bits - 1)) - (1 << width)
    payloads = tags << (width - _TAG_BITS) if width >= _TAG_BITS else tags >> (_TAG_BITS - width)
    signs = array.view(word) & word.type(1 << (type_.bits - 1))
    return np.where(chosen, (payloads | quiet).astype(word) | signs, array.view(word)).view(dtype_of(type_))
