"""Finds the chain of calls that led to a fault in a kernel.

An inlined call is recorded in the spans of its code. A pure function has one body for all its callers, so the spans in
it lead only to its entry, and the interpreter's own stack of calls goes on from there.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Call, Link, Span
from sarekc.diagnostics.trace import links_of, notes_for
from sarekc.interpreter.fault import Fault
from sarekc.ir import nodes as ir


def in_user_code(span: Span, stack: Sequence[Span]) -> list[Span]:
    """A place and then its callers, without those in the library. `stack` starts with the outermost call."""
    return [place for place in (span, *reversed(stack)) if not place.source.is_library] or [span]


def chain_to(span: Span, stack: Sequence[Span]) -> tuple[Span, list[Link]]:
    """The user's own code that is running, and the calls around it."""
    own, *callers = in_user_code(span, stack)
    links = list(links_of(own))
    for caller in callers:
        entry = links.pop() if links and links[-1].span is None else None
        links += [Call(entry.callee if isinstance(entry, Call) else None, caller), *links_of(caller)]
    return own, links


def with_chains(fault: Fault, stack: Sequence[Span], kernel: ir.Kernel) -> Diagnostic:
    """Only inlined code accesses memory, so an earlier access needs no stack."""
    span, own = chain_to(fault.diagnostic.span, stack)
    own, notes = _in_kernel(span, own, kernel), list(fault.notes)
    if fault.parties is None:
        return replace(fault.diagnostic, span=span, notes=(*notes, *notes_for(own)))
    other = _in_kernel(notes[0].span, list(links_of(notes[0].span)), kernel)
    common: list[Link] = []
    while own and other and own[-1] == other[-1]:
        common.insert(0, own.pop())
        other.pop()
    later, earlier = fault.parties
    notes += [*notes_for(other, f"{earlier} was"), *notes_for(own, f"{later} is"), *notes_for(common, "both are")]
    return replace(fault.diagnostic, span=span, notes=tuple(notes))


def _in_kernel(span: Span, links: list[Link], kernel: ir.Kernel) -> list[Link]:
    """Several launches may share a kernel that was made on the spot, and its spans lead on to only the first."""
    return [] if span == kernel.span else list(takewhile(lambda link: link.span != kernel.span, links))
