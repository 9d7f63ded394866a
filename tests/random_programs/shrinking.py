"""Makes a failing program smaller, by putting a part of it, or the plainest value, in the place of each node."""

import time
from dataclasses import replace

from tests.random_programs.programs import ITEMS, STEPS
from tests.random_programs.trees import plainest


def _nodes(tree, path=()):
    yield path, tree
    for at, child in enumerate(tree.children):
        yield from _nodes(child, (*path, at))


def _with(tree, path, new):
    if not path:
        return new
    children = list(tree.children)
    children[path[0]] = _with(children[path[0]], path[1:], new)
    return replace(tree, children=tuple(children))


def _smaller(tree):
    inside = [part for path, part in _nodes(tree) if path and part.type == tree.type]
    if tree.type in (STEPS, ITEMS):
        return [*inside[-1:], *inside[1:2][::-1], *inside[:1]]
    options = [plainest(tree.type), *inside[:4]] if tree.type is not None else []
    return [option for option in options if len(str(option)) < len(str(tree))]


def shrink(program, still_fails, seconds):
    deadline = time.monotonic() + seconds
    position, has_shrunk = 0, False
    while time.monotonic() < deadline:
        nodes = list(_nodes(program.tree))
        if position >= len(nodes):
            if not has_shrunk:
                break
            position, has_shrunk = 0, False
        path, tree = nodes[position]
        for option in _smaller(tree):
            try:
                candidate = program.with_tree(_with(program.tree, path, option))
            except Exception:
                continue  # It has lost a name that it needs, or found one of another type.
            if still_fails(candidate):
                program, has_shrunk = candidate, True
                break
        else:
            position += 1
    return program
