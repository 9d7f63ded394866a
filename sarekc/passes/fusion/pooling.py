"""Lets the members of a group use the same shared memory, since no block runs two of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sarekc.frozen import unique
from sarekc.ir import nodes as ir
from sarekc.ir.types import Type

# The element type, and the rank by length among one kernel's arrays of that type.
_Slot = tuple[Type, int]


@unique
class Pool:
    """The shared arrays of a fused kernel. For each member, `places` maps its own arrays to those in `arrays`."""

    arrays: tuple[ir.Memory, ...]
    places: tuple[Mapping[ir.Memory, ir.Memory], ...]


def pool_shared(kernels: Sequence[ir.Kernel], overlaid: bool = True) -> Pool:
    """Members reuse each other's arrays of the same element type. Arrays of different types become overlays."""
    slots = [_slots(kernel) for kernel in kernels]
    longest: dict[_Slot, ir.Memory] = {}
    for own in slots:
        for array, slot in own.items():
            if slot not in longest or (array.length or 0) > (longest[slot].length or 0):
                longest[slot] = array
    overlays = _overlays([set(own.values()) for own in slots if own]) if overlaid else {}
    arrays = {slot: replace(array, overlay=overlays.get(slot, 0)) for slot, array in longest.items()}
    return Pool(tuple(arrays.values()), tuple({array: arrays[slot] for array, slot in own.items()} for own in slots))


def _slots(kernel: ir.Kernel) -> dict[ir.Memory, _Slot]:
    taken: Counter[Type] = Counter()
    slots = {}
    for array in sorted(kernel.shared, key=lambda array: -(array.length or 0)):
        slots[array] = (array.element, taken[array.element])
        taken[array.element] += 1
    return slots


def _overlays(used_together: Sequence[set[_Slot]]) -> dict[_Slot, int]:
    """Numbers the overlays. Slots that any member uses together get one number, so a block uses only one overlay."""
    families: list[set[_Slot]] = []
    for slots in used_together:
        merged = slots.union(*(family for family in families if family & slots))
        families = [family for family in families if not family & slots] + [merged]
    if len(families) < 2:
        return {}
    return {slot: number for number, family in enumerate(families, 1) for slot in family}
