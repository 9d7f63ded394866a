"""Plans vertical fusion: chains of launches that one thread can run one after another for its own element."""

from collections import Counter
from collections.abc import Sequence, Set

from sarekc.ir import nodes as ir
from sarekc.passes.fusion.limits import MOST_CHAINS_PASSED
from sarekc.passes.fusion.member import Member, common_obstacle, conflicts, first_conflict, same_value

Chain = tuple[Member, ...]


def chains_of(members: Sequence[Member]) -> list[Chain]:
    """Divides launches into chains. Running the chains in order has the same result as running the launches did."""
    chains: list[Chain] = []
    for member in members:
        chains.append((member,))
        place = len(chains) - 1
        # A chain may move up to the nearest one that it conflicts with. Having grown, it may then move again.
        while (earlier := _nearest_conflict(chains, place)) is not None:
            if vertical_obstacle(chains[earlier], chains[place]) is not None:
                break
            chains[earlier] += chains.pop(place)
            place = earlier
    return chains


def _nearest_conflict(chains: Sequence[Chain], place: int) -> int | None:
    reached = reversed(range(max(place - MOST_CHAINS_PASSED, 0), place))
    return next((index for index in reached if first_conflict(chains[index], chains[place])), None)


def vertical_obstacle(producers: Chain, consumers: Chain) -> str | None:
    """Returns the reason why one thread cannot run both chains in turn for its own element, or None."""
    members = producers + consumers
    if obstacle := common_obstacle(members):
        return obstacle
    for member in members:
        if member.facts.cooperation is not None:
            return f"{member} has {member.facts.cooperation}"
        if member.facts.shape[1:] != (1, 1):
            return f"several threads of {member} have each global id, since its blocks are not one row"
    # With default grids or covers, the fused kernel covers the greatest length, and each member keeps to its blocks.
    if not all(member.lengths for member in members):
        for member in members[1:]:
            if not same_value(member.blocks, members[0].blocks):
                return f"the grids of {members[0]} and {member} are not provably equal"
    for conflict in conflicts(producers, consumers):
        for member in (conflict.first, conflict.second):
            if conflict.vector in member.accessed_elsewhere:
                return f"{member} does not touch `{conflict.vector.name}` only at the thread's global id"
    return None


def register_temporaries(chains: Sequence[Chain], temporaries: Set[ir.Memory]) -> set[ir.Memory]:
    """The temporaries that can become variables: only one chain uses each, and only at the global id."""
    users = Counter(vector for chain in chains for vector in {v for member in chain for v in member.accesses})
    return {
        vector
        for chain in chains
        if len(chain) > 1
        for member in chain
        for vector in member.accesses
        if vector in temporaries
        and users[vector] == 1
        and not any(vector in other.accessed_elsewhere for other in chain)
    }
