"""Checks that every thread of a block reaches each barrier, and every lane of a warp each warp operation.

A tile belongs to a whole block, and an `Mma` fragment to a whole warp. So everything that goes into an operation on one
must also be uniform across those threads.
"""

import re
from collections import deque
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise

from sarekc.analysis import facts, flow
from sarekc.analysis.affine import AffineAnalysis
from sarekc.analysis.dependence import Dependence, dependence_of
from sarekc.analysis.flow import Node
from sarekc.analysis.positions import PositionUniformity
from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Span
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.operators import Uniformity
from sarekc.ir.types import Tile

_MOST_NOTES = 8


class _UniformityLevels:
    """The uniformity of some nodes of a dependence graph, and of all that they depend on.

    The search is breadth-first, so the cause that is recorded for a node lies on a shortest path to a source of
    divergence.
    """

    def __init__(self, wanted: Iterable[Node | None]) -> None:
        users = flow.users_of(node for node in wanted if node is not None)
        self._levels: dict[Node | None, Uniformity] = {}
        self._causes: dict[Node, Node] = {}
        capped: list[Node] = []
        for level in (Uniformity.VARYING, Uniformity.WARP):
            sources = [node for node in users if node.best_level is level]
            sources += [node for node in capped if node.worst_level is level]
            pending = deque(node for node in dict.fromkeys(sources) if node not in self._levels)
            self._levels.update(dict.fromkeys(pending, level))
            while pending:
                node = pending.popleft()
                for user in users[node]:
                    if user.worst_level < level:
                        capped.append(user)
                    elif user not in self._levels:
                        self._levels[user] = level
                        self._causes[user] = node
                        pending.append(user)

    def of(self, node: Node | None) -> Uniformity:
        return self._levels.get(node, Uniformity.BLOCK)

    def chain(self, node: Node) -> list[Node]:
        """Returns the path from a node that is not uniform back to the source of its divergence."""
        chain = [node]
        while chain[-1] in self._causes:
            chain.append(self._causes[chain[-1]])
        return chain


class _MapDependence(Dependence):
    """A kernel's dependence graph, with a node in `mapped` for the result of each function given to `Mma.map`.

    It also follows a pure intrinsic's result into its default, which may read the thread's position. Elsewhere the mark
    `[@@pure]` is trusted, because the interpreter checks the uniformity of conditions, offsets and strides as it runs.
    So what the function of a tile statement captures is also judged by this graph.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(PositionUniformity(kernel, AffineAnalysis(kernel)))
        self.mapped: dict[ir.Stmt, Node | None] = {}
        self._last_assigned: dict[ir.Var, flow.Value] = {}
        self.block(kernel.body)

    def effect(self, statement: ir.Stmt) -> None:
        super().effect(statement)
        current = self.values.current
        match statement:
            case ir.Assign():
                self._last_assigned[statement.var] = current[statement.var]
            case ir.Native(result=ir.Var() as result):
                self.values.set(result, flow.join(current[result], self._last_assigned.get(result)))
            case ir.MmaMap():
                # An element has the same value whichever lane holds it, so the function may depend on its argument.
                for element in flow.leaves(current[statement.element]):
                    element.best_level = Uniformity.WARP
                self.mapped[statement] = flow.blend(self.operands[statement.body[-1]])


def control_levels(kernel: ir.Kernel) -> dict[ir.Stmt, Uniformity]:
    """Returns the uniformity of the control flow at each statement. Edge guards do not count as divergence."""
    controls = dependence_of(kernel, AffineAnalysis(kernel)).controls
    levels = _UniformityLevels(controls.values())
    return {statement: levels.of(control) for statement, control in controls.items()}


class _ElementDependence(Dependence):
    """A kernel's dependence graph in which the arguments of a tile statement's function vary, as elements do.

    The values of some `variables` are kept in `watched`, each time that one is bound or assigned.
    """

    def __init__(self, kernel: ir.Kernel, variables: Container[ir.Var]) -> None:
        super().__init__(PositionUniformity(kernel, AffineAnalysis(kernel)))
        self.watched: list[Node | None] = []
        self._variables = variables
        self.block(kernel.body)

    def effect(self, statement: ir.Stmt) -> None:
        if isinstance(statement, (ir.TileMap, ir.TileReduce)):
            for var in statement.effects().binds:
                self.values.set(var, Node((), statement, Uniformity.VARYING))
        super().effect(statement)
        if isinstance(statement, (ir.Let, ir.Assign)) and statement.var in self._variables:
            self.watched.append(flow.blend(self.values.current[statement.var]))


def uniformity_of(kernel: ir.Kernel, variables: Container[ir.Var]) -> Iterator[tuple[Uniformity, Span | None]]:
    """The uniformity of each value that a kernel gives to some variables, and the source of its divergence if any."""
    nodes = _ElementDependence(kernel, variables).watched
    levels = _UniformityLevels(nodes)
    for node in nodes:
        level = levels.of(node)
        origin = levels.chain(node)[-1].origin if node and level is not Uniformity.BLOCK else None
        yield level, origin.span if origin else None


def check_convergence(kernel: ir.Kernel) -> list[Diagnostic]:
    """Reports one error for each divergent condition: at its first block operation, or else its first warp one."""
    if early_ends := _early_ends(kernel):
        return early_ends
    if kernel.is_one_thread:
        return []
    outermost = set(kernel.body)
    collectives = filter(facts.is_collective, walk.statements(kernel.body))
    if all(statement in outermost and not _needs_uniform_operands(statement) for statement in collectives):
        return []
    graph = dependence_of(kernel, AffineAnalysis(kernel))
    controls = {each: node for each, node in graph.controls.items() if facts.is_collective(each) or _copies_tile(each)}
    operands = {statement: graph.operands[statement] for statement in controls if _needs_uniform_operands(statement)}
    functions: dict[ir.Stmt, Node | None] = {}
    if any(statement.nests for statement in operands):
        strict = _MapDependence(kernel)
        functions = strict.mapped | strict.captures
    levels = _UniformityLevels([*controls.values(), *operands.values(), *functions.values()])

    def why_not_uniform(node: Node | None, statement: ir.Stmt) -> tuple[Note, ...] | None:
        allowed = Uniformity.WARP if facts.is_warp_operation(statement) else Uniformity.BLOCK
        return None if node is None or levels.of(node) <= allowed else _notes(levels.chain(node), levels.of(node))

    errors: dict[Span, Diagnostic] = {}
    # A copy of a tile comes after the calls, since the user may not have written it.
    for statement in sorted(controls, key=lambda each: (facts.is_warp_operation(each), _copies_tile(each))):
        if (notes := why_not_uniform(controls[statement], statement)) is not None:
            errors.setdefault(notes[0].span if notes else statement.span, _divergence(statement, notes))
            operands.pop(statement, None)
    conditions = set(errors)
    for statement, node in operands.items():
        in_operands, in_function = (why_not_uniform(each, statement) for each in (node, functions.get(statement)))
        if not isinstance(statement, ir.TILE_STATEMENTS):
            if in_operands is not None:
                errors.setdefault(statement.span, _varying_fragment(statement, in_operands))
            elif in_function is not None:
                errors.setdefault(statement.span, _varying_map(statement, in_function))
        elif in_function is not None:
            errors.setdefault(statement.span, _varying_capture(statement, in_function))
        elif in_operands is not None and not any(note.span in conditions for note in in_operands):
            errors.setdefault(statement.span, _varying_operand(statement, in_operands))
    return sorted(errors.values(), key=lambda error: (error.span.source.name, error.span.start))


def _early_ends(kernel: ir.Kernel) -> list[Diagnostic]:
    """A thread that has ended would leave the others waiting for it."""
    if not facts.is_cooperative(kernel):
        return []
    message = "a thread cannot end early in a kernel whose threads cooperate"
    hint = "put the work that it should skip under an `if`, and keep barriers, warp operations and tiles outside"
    notes = (Note("they cooperate here", kernel.inventory.synchronising[0].span),)
    spans = dict.fromkeys(each.span for each in kernel.inventory.of(ir.Return) if each.is_explicit)
    return [Diagnostic("early-return", message, span, hint, notes) for span in spans]


def _divergence(statement: ir.Stmt, notes: tuple[Note, ...]) -> Diagnostic:
    if facts.is_warp_operation(statement):
        code, message = "divergent-warp", "only some lanes of a warp may reach this warp operation"
        group, claim = "warp", "assume_warp_uniform"
    elif isinstance(statement, ir.TILE_STATEMENTS) or _copies_tile(statement):
        action = "choice of a tile" if _copies_tile(statement) else "tile call"
        code, message = "divergent-tile", f"only some threads of a block may reach this {action}"
        group, claim = "block", "assume_uniform"
    else:
        # Code from the library has the span of the call that the user wrote.
        barrier = "this barrier" if statement.span.text.startswith(("barrier", "block_barrier")) else "the barrier here"
        code, message = "divergent-barrier", f"only some threads of a block may reach {barrier}"
        group, claim = "block", "assume_uniform"
    hint = f"move it to where the whole {group} runs it; if the {group} never splits here, say so with `{claim}`"
    if group == "warp" and notes and notes[-1].span.text.startswith(("thread_id", "global_", "get_")):
        hint = f"move it to where the whole warp runs it; to pick whole warps, test `warp_id`, or use `{claim}`"
    return Diagnostic(code, message, statement.span, hint, notes)


def _varying_operand(statement: ir.Stmt, notes: tuple[Note, ...]) -> Diagnostic:
    message = "the threads of a block may disagree on the arguments of this tile call"
    hint = (
        "a tile belongs to the whole block, so work from `block_idx_x`; if the threads do agree, use `assume_uniform`"
    )
    return Diagnostic("divergent-tile", message, statement.span, hint, notes)


def _varying_capture(statement: ir.Stmt, notes: tuple[Note, ...]) -> Diagnostic:
    message = "the function of this tile call captures a value that may differ by thread"
    hint = (
        "any thread may run it for any element, so pass such values through a shared array\n"
        "if the threads do agree, say so with `assume_uniform`"
    )
    return Diagnostic("divergent-tile", message, statement.span, hint, notes)


def _varying_fragment(statement: ir.Stmt, notes: tuple[Note, ...]) -> Diagnostic:
    message = "the lanes of a warp may disagree on the operands of this `Mma` operation"
    hint = "work from `warp_id`; if the lanes do agree, say so with `assume_warp_uniform`"
    return Diagnostic("divergent-tile", message, statement.span, hint, notes)


def _varying_map(statement: ir.Stmt, notes: tuple[Note, ...]) -> Diagnostic:
    message = "the function given to `Mma.map` depends on a value that may differ between lanes"
    hint = (
        "which lane holds which element differs between devices, so store the fragment and work on it in memory\n"
        "if the lanes do agree, say so with `assume_warp_uniform`"
    )
    return Diagnostic("divergent-tile", message, statement.span, hint, notes)


def _copies_tile(statement: ir.Stmt) -> bool:
    """Whether it gives a tile to a variable. That may move elements between threads, so the whole block takes part."""
    return isinstance(statement, (ir.Let, ir.Assign)) and isinstance(statement.var.type, Tile) and bool(statement.value)


def _needs_uniform_operands(statement: ir.Stmt) -> bool:
    return isinstance(statement, (ir.MmaLoad, ir.MmaStore, ir.MmaMad, ir.MmaMap, *ir.TILE_STATEMENTS))


def _is_control(node: Node) -> bool:
    return isinstance(node.origin, (ir.If, ir.For, ir.While, ir.Break))


def _notes(chain: list[Node], level: Uniformity) -> tuple[Note, ...]:
    """Explains a chain of dependences, with one note for each place in the source.

    All the nodes of a library call have the same place, and the last of their notes is the one that is shown.
    """
    differs = "may differ between " + ("threads" if level is Uniformity.VARYING else "warps")
    steps = [_step_note(node, cause, differs) for node, cause in pairwise(chain)]
    notes = {note.span: note for note in (*steps, _origin_note(chain[-1], differs)) if note}
    shown = [note for note in notes.values() if not note.span.source.is_library]
    return tuple(shown if len(shown) <= _MOST_NOTES else shown[: _MOST_NOTES // 2] + shown[-_MOST_NOTES // 2 :])


def _step_note(node: Node, cause: Node, differs: str) -> Note | None:
    # Of the conditions around a statement, only the one that is itself divergent gets a note.
    if _is_control(node) and _is_control(cause):
        return None
    match origin := node.origin:
        case ir.If():
            return Note(f"this condition {differs}", origin.condition.span)
        case ir.While():
            return Note(f"this loop's condition {differs}", origin.condition.span)
        case ir.For():
            return Note(f"this loop's range {differs}", origin.span)
        case ir.Let() if _is_user_variable(origin.var):
            return Note(f"`{origin.var.name}` gets its value here", origin.var.span)
        case ir.Assign() if _is_user_variable(origin.var):
            return Note(f"`{origin.var.name}` is assigned here", origin.span)
        case ir.Store() if origin.memory.name in origin.span.text:
            return Note(f"`{origin.memory.name}` is written here", origin.span)
        case _:
            return None


def _is_user_variable(var: ir.Var) -> bool:
    """A variable of the library has the span of the user's call, where its name would mean nothing."""
    return not var.is_temporary and var.name in re.findall(r"[\w']+", var.span.text)


def _origin_note(node: Node, differs: str) -> Note | None:
    if node.origin is None:
        return None
    span = node.origin.span
    if isinstance(node.origin, ir.Native):
        return Note(f"what native code gives {differs}, unless it is marked `[@@pure]`", span)
    is_name = span.text.isidentifier()
    return Note(f"`{span.text}` {differs}" if is_name else f"the result of this {differs}", span)
