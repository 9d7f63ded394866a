"""Checks that every thread of a block reaches each barrier, and every lane of a warp each warp operation."""

from collections import deque
from collections.abc import Iterable

from sarekc.analysis import facts, flow
from sarekc.analysis.dependence import dependence_of
from sarekc.analysis.flow import Node
from sarekc.analysis.positions import Positions
from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Span
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Uniformity

_MOST_NOTES = 8


class _Levels:
    """The uniformity of some nodes, each with the shortest reason."""

    def __init__(self, wanted: Iterable[Node | None]) -> None:
        users = flow.users_of(node for node in wanted if node is not None)
        self._levels: dict[Node | None, Uniformity] = {}
        self._causes: dict[Node, Node] = {}
        capped: list[Node] = []
        for level in (Uniformity.VARYING, Uniformity.WARP):
            sources = [node for node in users if node.floor is level]
            sources += [node for node in capped if node.ceiling is level]
            pending = deque(node for node in dict.fromkeys(sources) if node not in self._levels)
            self._levels.update(dict.fromkeys(pending, level))
            while pending:
                node = pending.popleft()
                for user in users[node]:
                    if user.ceiling < level:
                        capped.append(user)
                    elif user not in self._levels:
                        self._levels[user] = level
                        self._causes[user] = node
                        pending.append(user)

    def of(self, node: Node | None) -> Uniformity:
        return self._levels.get(node, Uniformity.BLOCK)

    def chain(self, node: Node) -> list[Node]:
        """From a node that is not uniform back to where the difference starts."""
        chain = [node]
        while chain[-1] in self._causes:
            chain.append(self._causes[chain[-1]])
        return chain


def control_levels(kernel: ir.Kernel) -> dict[ir.Stmt, Uniformity]:
    """For every statement, among which threads it is sure to run together. Edge guards do not count."""
    controls = dependence_of(kernel, Positions(kernel)).controls
    levels = _Levels(controls.values())
    return {statement: levels.of(control) for statement, control in controls.items()}


def check_convergence(kernel: ir.Kernel) -> list[Diagnostic]:
    """One error for each condition that is to blame, at the first operation under it."""
    if not facts.is_cooperative(kernel):
        return []
    graph = dependence_of(kernel, Positions(kernel))
    controls = {statement: node for statement, node in graph.controls.items() if facts.is_collective(statement)}
    tiles = {statement: graph.operands[statement] for statement in controls if _is_tile_operation(statement)}
    levels = _Levels([*controls.values(), *tiles.values()])
    errors: dict[Span, Diagnostic] = {}
    for statement, control in controls.items():
        allowed = Uniformity.WARP if facts.is_warp_operation(statement) else Uniformity.BLOCK
        if control is not None and levels.of(control) > allowed:
            error = _divergence(statement, levels.chain(control), levels.of(control))
            errors.setdefault(error.notes[0].span if error.notes else error.span, error)
        elif (operands := tiles.get(statement)) is not None and levels.of(operands) is Uniformity.VARYING:
            errors.setdefault(statement.span, _varying_tile(statement, levels.chain(operands)))
    return list(errors.values())


def _divergence(statement: ir.Stmt, chain: list[Node], level: Uniformity) -> Diagnostic:
    notes = _notes(chain, level)
    if facts.is_warp_operation(statement):
        code, message = "divergent-warp", "only some lanes of a warp may reach this warp operation"
        cure, claim = "the whole warp", "assume_warp_uniform"
    else:
        code, message = "divergent-barrier", "only some threads of a block may reach this barrier"
        cure, claim = "the whole block", "assume_uniform"
    hint = f"move it to where {cure} runs it; if the condition is in fact the same in {cure}, say so with `{claim}`"
    if not statement.span.source.is_library or not notes:
        return Diagnostic(code, message, statement.span, hint, tuple(notes))
    inside = Note("the library does it here", statement.span)
    return Diagnostic(code, message.replace(" this ", " a ") + " under this", notes[0].span, hint, (*notes[1:], inside))


def _varying_tile(statement: ir.Stmt, chain: list[Node]) -> Diagnostic:
    message = "a whole warp holds a tile, but the operands of this tile operation differ between its lanes"
    hint = "work from `warp_id`; if the value is in fact the same in the whole warp, say so with `assume_warp_uniform`"
    return Diagnostic("divergent-tile", message, statement.span, hint, tuple(_notes(chain, Uniformity.VARYING)))


def _is_tile_operation(statement: ir.Stmt) -> bool:
    return isinstance(statement, (ir.TileLoad, ir.TileStore, ir.TileMad, ir.TileMap))


def _is_control(node: Node) -> bool:
    return isinstance(node.origin, (ir.If, ir.For, ir.While, ir.Break))


def _notes(chain: list[Node], level: Uniformity) -> list[Note]:
    differs = "differs between " + ("threads" if level is Uniformity.VARYING else "warps")
    notes: dict[Span, Note] = {}
    for node, cause in zip(chain, [*chain[1:], None], strict=True):
        note = _start(node, differs) if cause is None else _step(node, cause, differs)
        if note is not None and not note.span.source.is_library:
            notes[note.span] = note
    shown = list(notes.values())
    return shown if len(shown) <= _MOST_NOTES else shown[: _MOST_NOTES // 2] + shown[-_MOST_NOTES // 2 :]


def _step(node: Node, cause: Node, differs: str) -> Note | None:
    origin = node.origin
    # Of the conditions around a statement, only the one that lets the difference in is to blame.
    if _is_control(node) and _is_control(cause):
        return None
    match origin:
        case ir.If():
            return Note(f"this condition {differs}", origin.condition.span)
        case ir.While():
            return Note(f"this loop's condition {differs}", origin.condition.span)
        case ir.For():
            return Note(f"the range of `{origin.var.name}` {differs}", origin.var.span)
        case ir.Let() if not origin.var.is_temporary:
            return Note(f"`{origin.var.name}` gets its value here", origin.var.span)
        case ir.Assign() if not origin.var.is_temporary:
            return Note(f"`{origin.var.name}` is assigned here", origin.span)
        case ir.Store():
            return Note(f"`{origin.memory.name}` is written here", origin.span)
        case _:
            return None


def _start(node: Node, differs: str) -> Note | None:
    origin = node.origin
    match origin:
        case None:
            return None
        case ir.Position():
            subject = f"`{origin.span.text}`"
        case ir.Atomic():
            subject = "the result of an atomic operation"
        case ir.Shuffle():
            subject = "the result of this shuffle"
        case ir.Vote():
            subject = "the result of a vote"
        case ir.Native():
            return Note("native code may give each thread another value, unless it is marked `[@@pure]`", origin.span)
        case _:
            subject = "this value"
    return Note(f"{subject} {differs}", origin.span)
