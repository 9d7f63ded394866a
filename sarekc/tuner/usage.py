"""Finds the tunable constants that a kernel or pipeline refers to."""

from dataclasses import fields, is_dataclass

from sarekc.driver import Analysed
from sarekc.frontend import Tunable
from sarekc.registry.registry import Registry
from sarekc.typecheck import typed
from sarekc.typecheck.program import check_partial_program


def tunables_used(analysed: Analysed, name: str) -> list[Tunable]:
    """The IR cannot tell, since it lacks whatever the present values of other constants switch off."""
    options = analysed.options
    checked = check_partial_program(
        analysed.source,
        registry=options.registry or Registry(),
        include_dirs=options.include_dirs,
        defines=options.defines,
    )
    # A pipeline may launch a kernel of another file, which is then not an entry point of this one.
    nodes = _reachable(list(checked.entry_points))
    roots = [each for each in nodes if isinstance(each, (typed.Kernel, typed.Pipeline)) and each.name == name]
    used = {each.span for each in _reachable(list(roots)) if isinstance(each, typed.Binding)}
    return [each for each in checked.tunables if each.span in used or not roots]


def _reachable(pending: list[object]) -> set[object]:
    """The nodes of the typed tree under these, and under the definition of each name that they use."""
    seen: set[object] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, tuple):
            pending += node
        elif type(node).__module__ == typed.__name__ and node not in seen:
            seen.add(node)
            if isinstance(node, typed.Binding):
                pending.append(node.definition)
            elif is_dataclass(node):
                pending += [getattr(node, part.name) for part in fields(node)]
    return seen
