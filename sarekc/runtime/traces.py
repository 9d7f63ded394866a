"""Says where in a pipeline a fault or a refusal happened: in which launch, which helpers and which routine."""

from sarekc.diagnostics.diagnostic import Note
from sarekc.diagnostics.span import LibraryCall, Span
from sarekc.diagnostics.trace import TraceNote, links_of, notes_for
from sarekc.ir import nodes as ir


def launch_notes(launch: ir.Launch) -> tuple[Note, ...]:
    kernel, span = launch.kernel, launch.span
    name = kernel.original or kernel.name
    if not kernel.is_anonymous:
        note = TraceNote(f"in this launch of {_titled(name, kernel.family)}", span, "launch", name)
    elif isinstance(span, LibraryCall):
        note = TraceNote(f"in a kernel that this `{span.callee}` launches", span, "launch", name)
    else:
        note = TraceNote("in the kernel that this launches", span, "launch", name)
    return note, *host_notes(span)


def host_notes(span: Span) -> tuple[Note, ...]:
    return tuple(notes_for(links_of(span)))


def routine_note(item: ir.Kernel | ir.Pipeline) -> Note:
    title = _titled(item.name, item.family)
    if isinstance(item, ir.Kernel):
        return TraceNote(f"in the kernel {title}", item.span, "kernel", item.name)
    return TraceNote(f"in the pipeline {title}", item.span, "pipeline", item.name)


def _titled(name: str, family: str | None) -> str:
    return f"`{name}`" if family is None else f"`{name}`, an instance of `{family}`"
