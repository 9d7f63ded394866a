"""Plans horizontal fusion: groups of independent chains whose blocks can lie end to end in one grid."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from sarekc.analysis.facts import shared_bytes
from sarekc.ir import nodes as ir
from sarekc.passes.fusion.limits import MOST_GROUPS_PASSED, MOST_MEMBERS, MOST_SHARED_BYTES
from sarekc.passes.fusion.member import Member, common_obstacle, first_conflict
from sarekc.passes.fusion.pooling import pool_shared
from sarekc.passes.fusion.vertical import Chain
from sarekc.passes.renaming import Renaming

Group = tuple[Chain, ...]


def members_of(group: Group) -> list[Member]:
    return [member for chain in group for member in chain]


def groups_of(chains: Sequence[Chain]) -> list[Group]:
    """Puts each chain in the earliest group that accepts it, among those after the last one that it conflicts with."""
    groups: list[Group] = []
    for chain in chains:
        start, furthest = len(groups), max(len(groups) - MOST_GROUPS_PASSED, 0)
        while start > furthest and first_conflict(members_of(groups[start - 1]), chain) is None:
            start -= 1
        for index in range(start, len(groups)):
            if len(groups[index]) < MOST_MEMBERS and horizontal_obstacle((*groups[index], chain)) is None:
                groups[index] += (chain,)
                break
        else:
            groups.append((chain,))
    return groups


def horizontal_obstacle(group: Group) -> str | None:
    """Returns the reason why some chains cannot share a kernel, or None. The caller checks for conflicts."""
    members = members_of(group)
    if obstacle := common_obstacle(members):
        return obstacle
    needed = _shared_bytes(tuple(member.kernel for member in members if member.kernel.shared))
    if needed > MOST_SHARED_BYTES:
        return f"a fused kernel has at most {MOST_SHARED_BYTES} bytes of shared memory, and this would need {needed}"
    return None


@lru_cache(maxsize=256)
def _shared_bytes(kernels: tuple[ir.Kernel, ...]) -> int:
    """The shared memory that the kernels need together on a target that cannot overlay arrays of different types."""
    if not kernels:
        return 0
    pool = pool_shared(kernels, overlaid=False)
    # The alignment of an array depends on how the bodies use it.
    body = tuple(
        statement
        for kernel, places in zip(kernels, pool.places, strict=True)
        for statement in Renaming(places, {}).block(kernel.body)
    )
    return shared_bytes(replace(kernels[0], shared=pool.arrays, body=body))
