"""Finds a pipeline's temporaries by their names in the source, and what a call does with them.

A *site* is one `let` of a temporary, as reached through one chain of calls. It makes a temporary in each round of a
loop that is unrolled. If several sites have one name, `t@7` is the one that has line 7 in its chain.
"""

from collections.abc import Sequence
from math import prod

from sarekc.diagnostics.span import Call, LibraryCall, Span
from sarekc.diagnostics.trace import links_of
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.runtime.device import Dispatch, Tensor
from sarekc.runtime.loops import Steps, unrolled


@frozen
class Site:
    """`chain` starts at the temporary, and `places` are the positions of its temporaries among the pipeline's."""

    name: str
    chain: tuple[Span, ...]
    places: tuple[int, ...]

    def answers_to(self, label: str) -> bool:
        name, *marks = label.split("@")
        own = {mark for span in self.chain for mark in (f"{span.line}", f"{span.line}:{span.column}")}
        return name == self.name and own.issuperset(marks)


def sites_of(item: ir.Kernel | ir.Pipeline) -> list[Site]:
    """The workspace of the library's calls is left out."""
    found: dict[tuple[str, tuple[Span, ...]], list[int]] = {}
    for place, temporary in enumerate(item.temporaries if isinstance(item, ir.Pipeline) else ()):
        if not isinstance(span := temporary.memory.span, LibraryCall):
            calls = (link.span for link in links_of(span) if isinstance(link, Call) and link.span is not None)
            found.setdefault((temporary.memory.name, (span, *calls)), []).append(place)
    return [Site(name, chain, tuple(places)) for (name, chain), places in found.items()]


def label_of(site: Site, sites: Sequence[Site], parameters: Sequence[str]) -> str:
    """A short label that only this site answers to."""
    rivals = [other for other in sites if other.name == site.name and other is not site]
    lines, exact = [f"@{span.line}" for span in site.chain], [f"@{span.line}:{span.column}" for span in site.chain]
    labels = [site.name + mark for mark in ("", *lines, *exact, "".join(lines), "".join(exact))]
    free = (label for label in labels if label not in parameters)
    return next((label for label in free if not any(other.answers_to(label) for other in rivals)), labels[-1])


@frozen
class Use:
    """How a call uses a temporary. `shapes` has each shape in which a launch takes it, and a part counts as flat."""

    length: int
    shapes: set[tuple[int, ...]]


def uses_of(
    temporaries: Sequence[ir.Memory], lengths: Sequence[int], steps: Steps[Dispatch | ir.Memory]
) -> dict[int, Use]:
    """The temporaries that are used after they are last made, under their positions, from the oldest to the newest."""
    places = {memory: place for place, memory in enumerate(temporaries)}
    uses: dict[int, Use] = {}
    for step in unrolled(steps):
        if isinstance(step, ir.Memory):
            uses.pop(places[step], None)
            continue
        assert isinstance(step, Dispatch)
        for argument in step.arguments:
            if not isinstance(argument, bytes) and isinstance(argument.handle, ir.Memory) and argument.handle in places:
                length = lengths[places[argument.handle]]
                is_whole = isinstance(argument, Tensor) and prod(argument.shape) == length
                shape = argument.shape if isinstance(argument, Tensor) and is_whole else (length,)
                uses.setdefault(places[argument.handle], Use(length, set())).shapes.add(shape)
    return uses
