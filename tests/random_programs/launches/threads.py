"""The model of a launch: it runs a kernel's tree by the bounds rule of docs/language.md.

An independent thread must end *before* a statement that would go past the end. The model finds that out by running the
statement with a missing value for the access, and then undoing what it did. A cooperating thread is a generator, which
yields wherever it waits for its block.

A fault also gives a missing value, since a compiler may drop an operation whose result is not used. The fault becomes
certain when that value reaches memory.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import product

from tests.random_programs import model
from tests.random_programs.effects import replaced
from tests.random_programs.launches import operations as op
from tests.random_programs.launches.facts import at_id
from tests.random_programs.launches.operations import MISSING, has_missing, missing
from tests.random_programs.model import Unportable
from tests.random_programs.programs import STEPS


@dataclass(frozen=True)
class Launch:
    """`vectors` maps names to lists of elements. Shapes have an x and a y."""

    grid: tuple
    block: tuple
    n: int
    vectors: dict


@dataclass(frozen=True)
class Outcome:
    """`vectors` is None if the launch must fault. `cases` counts the cases of the rule that its threads met."""

    vectors: dict | None
    cases: Counter


@dataclass(frozen=True)
class Place:
    """Where a thread is.

    `id` and `row` are its place in the grid, and `x` and `lane` in the block. `slot` is its own.
    """

    id: int
    row: int
    x: int
    block: int
    lane: int
    slot: int
    n: int


@dataclass(frozen=True)
class _Statement:
    """Where in the log a statement starts: between `earliest` and `latest`. `kind` says why it starts afresh."""

    earliest: int
    latest: int
    kind: str


@dataclass(frozen=True)
class _Write:
    elements: list
    index: int
    old: object
    kind: str


@dataclass
class _Fault:
    """A fault `is_open` if the rule does not say whether ending the thread prevents it."""

    is_certain: bool
    is_open: bool = False


class _Faulted(Exception):
    """The launch must fault."""


class _Thread:
    def __init__(self, facts, bounds, memory, place, cases):
        self.facts, self.bounds, self.memory, self.place, self.cases = facts, bounds, memory, place, cases
        self.may_end = bounds != "none" and not facts.cooperates
        self.may_miss = bounds == "edge" and facts.cooperates
        self.variables, self.log = {}, []
        self.statement, self.endings, self.has_missed = None, [], False

    def run(self):
        node = self.facts.tree
        while node is not None:
            self.statement = _Statement(len(self.log), len(self.log), "a statement")
            is_step = node.type == STEPS and isinstance(node.meaning, op.Step)
            first = node.children[0] if is_step else node
            value = yield from self.value(first)
            if self.endings:
                self._end(first)
            if any(fault.is_certain for fault in self.faults()):
                raise _Faulted
            if self.endings or not is_step:
                return
            node.meaning.pattern.match(value, self.variables)
            node = node.children[1]

    def faults(self, start=0):
        return [entry for entry in self.log[start:] if isinstance(entry, _Fault)]

    def _end(self, root):
        """Undoes the outermost statement that went past the end, and all that followed it."""
        first = min(self.endings, key=lambda statement: statement.latest)
        if min(statement.earliest for statement in self.endings) != first.latest:
            raise Unportable
        is_stray_store = isinstance(root.meaning, op.Store) and self._is_past_end(root)
        for entry in reversed(self.log[first.latest :]):
            if isinstance(entry, _Write):
                entry.elements[entry.index] = entry.old
                self.cases[f"ending prevents {entry.kind}"] += 1
            elif entry.is_open and not (is_stray_store and entry.is_open == "step"):
                raise Unportable
            elif not entry.is_certain:
                self.cases["ending prevents a fault"] += 1
        del self.log[first.latest :]
        if first.latest > self.statement.latest or first.kind == self.statement.kind:
            self.cases[f"ends before {first.kind}"] += 1

    def _is_past_end(self, node):
        vectors = op.vectors_of(node.meaning)
        return node in self.facts.edges and any(self.place.id >= len(self.memory[each.name]) for each in vectors)

    def _fault(self, type_=None, is_certain=False):
        self.log.append(_Fault(is_certain))
        if is_certain and self.facts.cooperates:
            raise _Faulted
        return missing(type_)

    def _sink(self, *values):
        """Whether the values are whole. If not, they come from a fault, or from a load that is not guarded.

        Under `--bounds all` that proves no fault, since a stray access need not compute its operands.
        """
        if has_missing(values) and self.bounds != "all":
            self._fault(is_certain=True)
        return not has_missing(values)

    def _afresh(self, node, kind, is_sure=True):
        outer = self.statement
        self.statement = _Statement(len(self.log) if is_sure else outer.earliest, len(self.log), kind)
        value = yield from self.value(node)
        self.statement = outer
        return value

    def _values(self, nodes):
        values = []
        for node in nodes:
            values.append((yield from self.value(node)))
        return values

    def value(self, node):
        return getattr(self, _METHODS.get(type(node.meaning), "_arithmetic"))(node, node.meaning, node.children)

    def _arithmetic(self, node, what, children):
        start = len(self.log)
        values = yield from self._values(children)
        if "(let " in node.form:
            self._leave_open(start, "step")
        match what:
            case op.GlobalId():
                return self.place.id
            case op.Position(compute):
                return compute(self.place)
            case op.Length(vector):
                return len(self.memory[vector.name])
            case op.Rearrange(build):
                return build(*values)
            case op.Assertion():
                return self._sink(*values)
            case op.Collective(combine):
                if not self._sink(*values):
                    raise Unportable
                return combine(self.place.lane, (yield values))
        if has_missing(tuple(values)):
            # An equality may stop at the first difference, before it comes to the missing part.
            if not any(map(op.is_all_missing, values)):
                raise Unportable
            self._note("missing operand of a division" if isinstance(what, op.Divide) else "missing operand")
            return MISSING
        match what:
            case op.Divide(divide):
                return self._fault() if values[1] == 0 else model.wrap(divide(*values), node.type)
            case op.PureLoop(compute):
                return compute(*values)
        return what({}, *[lambda _, value=value: value for value in values])

    def _note(self, case):
        if self.may_miss and self.has_missed:
            self.cases[case] += 1

    def _leave_open(self, start, why):
        for fault in self.faults(start):
            fault.is_open = "path" if fault.is_open == "path" else why

    def _in_array(self, name, index):
        is_inside = 0 <= index < len(self.variables[name])
        if not is_inside and self.bounds != "all":
            raise Unportable
        return is_inside

    def _read(self, node, what, children):
        if not children:
            return self.variables[what.name]
        index = yield from self.value(children[0])
        if index is MISSING:
            self._note("missing index of a private array")
            return missing(node.type)
        return self.variables[what.name][index] if self._in_array(what.name, index) else model.zero(node.type)

    def _assign(self, node, what, children):
        *index, value = yield from self._values(children)
        if index == [MISSING]:
            self._note("store at a missing index")
            self._lose(what, is_indexed=True)
        elif not index or self._in_array(what.name, *index):
            old = self.variables[what.name]
            self.variables[what.name] = replaced(old, (*index, *what.path), value)
            if has_missing(old) and not has_missing(self.variables[what.name]):
                self._note("variable is valid again")
        return ()

    def _lose(self, assign, is_indexed):
        old, lost = self.variables[assign.name], missing(assign.type)
        self.variables[assign.name] = (
            tuple(replaced(each, assign.path, lost) for each in old) if is_indexed else replaced(old, assign.path, lost)
        )

    def _skip(self, nodes):
        """For code whose condition is missing."""
        for contents in (self.facts.contents[node] for node in nodes):
            for assign in contents.assigns:
                self._note("skipped assignment")
                self._lose(*assign)
            if contents.has_sink and self.has_missed:
                self._fault(is_certain=True)

    def _step(self, node, what, children):
        start = len(self.log)
        what.pattern.match((yield from self.value(children[0])), self.variables)
        self._leave_open(start, "step")
        if self.facts.contents[children[0]].has_effect:
            return (yield from self._afresh(children[1], "an inner statement"))
        return (yield from self.value(children[1]))

    def _call(self, node, what, children):
        values = yield from self._values(children[:-1])
        self.variables |= {name: value for (name, _), value in zip(what.parameters, values, strict=True)}
        result = yield from self.value(children[-1])
        if has_missing(tuple(values)) and node.type != "unit" and not has_missing(result):
            self._note("helper leaves a missing argument out")
        return result

    def _branch(self, node, what, children):
        subject = yield from self.value(children[0])
        if subject is MISSING:
            if self.facts.contents[node].has_edge:
                self._leave_open(0, "path")
            self._note("missing condition")
            self._skip(children[1:])
            return missing(what.result)
        at = next(at for at, pattern in enumerate(what.patterns) if pattern.match(subject, self.variables))
        if has_missing(subject):
            self._note("valid tag with a missing payload")
        if late := self.facts.late.get(node):
            return (yield from self._afresh(children[at + 1], "a late branch", is_sure=late == "surely"))
        return (yield from self.value(children[at + 1]))

    def _loop(self, node, what, children):
        done = 0
        rounds = yield from (self._afresh(children[0], "a round") if what.is_while else self.value(children[0]))
        while rounds is not MISSING and done < rounds:
            self.variables[what.counter] = done = done + 1
            yield from self._afresh(children[1], "a round")
            if what.is_while:
                rounds = yield from self._afresh(children[0], "a round")
        if rounds is MISSING:
            self._leave_open(0, "path")
            self._note("missing bound of a loop")
            if what.is_while and self.has_missed:
                self._fault()
            self._skip(children[1:])
        return ()

    def _fold(self, node, what, children):
        total, rounds = yield from self._values(children[1:])
        if rounds is MISSING:
            self._leave_open(0, "path")
            self._skip(children[:1])
            return missing(node.type)
        for _ in range(rounds):
            self.variables[what.total] = total
            total = yield from self._afresh(children[0], "a round")
        return total

    def _is_ending(self, node):
        if is_ending := self.may_end and self._is_past_end(node):
            self.endings.append(self.statement)
        return is_ending

    def _fetch(self, vector, index):
        if 0 <= index < len(self.memory[vector.name]):
            return self.memory[vector.name][index]
        if self.bounds != "all":
            return self._fault(vector.element)
        self.cases["stray load gives zero"] += 1
        return model.zero(vector.element)

    def _put(self, vector, index, path, value, kind):
        elements = self.memory[vector.name]
        if 0 <= index < len(elements):
            self.log.append(_Write(elements, index, elements[index], kind))
            elements[index] = replaced(elements[index], path, value)
        elif vector.role == "tickets":
            raise Unportable  # Which values fit would depend on the order of the threads.
        elif self.bounds == "all":
            self.cases[f"stray: {kind} does nothing"] += 1
        else:
            self._fault(is_certain=True)

    def _load(self, node, what, children):
        index = yield from self.value(children[0])
        if index is MISSING:
            self._note("missing index of a vector")
        elif self.may_miss and self._is_past_end(node):
            self.has_missed = True
            if node in self.facts.exposed:
                self._fault()
        elif not self._is_ending(node):
            return self._fetch(what.vector, index)
        return missing(what.vector.element)

    def _store(self, node, what, children):
        index = yield from self.value(children[0])
        start = len(self.log)
        value = yield from self.value(children[1])
        if self.may_miss and self._is_past_end(node):
            inside = self.facts.contents[children[1]]
            if inside.has_effect or inside.has_collective or inside.assigns:
                self.cases["dropped store has effects in its value"] += 1
            elif self.faults(start):
                self.cases["dropping a store prevents a fault"] += 1
                del self.log[start:]
            self.cases["store is dropped past the end"] += 1
        elif self.may_miss and at_id(node) and self.has_missed and has_missing(value):
            self.cases["store of a missing value is dropped" + ("" if op.is_all_missing(value) else ", in part")] += 1
        elif not self._is_ending(node) and self._sink(index, value):
            self._note("store happens after a missing load")
            self._put(what.vector, index, what.path, value, "a store")
        return ()

    def _atomic(self, node, what, children):
        index, operand = yield from self._values(children)
        if self._is_ending(node) or not self._sink(index, operand):
            return MISSING
        elements = self.memory[what.vector.name]
        old = elements[index] if 0 <= index < len(elements) else 0
        self._put(what.vector, index, (), model.wrap(what.combine(old, operand), what.vector.element), "an atomic")
        return old

    def _copy(self, node, what, children):
        source, target = yield from self._values(children)
        if not self._is_ending(node) and self._sink(source, target):
            for at in range(what.count):
                if self._sink(value := self._fetch(what.source, source + at)):
                    self._put(what.vector, target + at, (), value, "a copy")
        return ()


_METHODS = {
    kind: f"_{kind.__name__.lower()}"
    for kind in (
        op.Read,
        op.Assign,
        op.Step,
        op.Call,
        op.Branch,
        op.Loop,
        op.Fold,
        op.Load,
        op.Store,
        op.Atomic,
        op.Copy,
    )
}


def _places(launch, block_x, block_y):
    (width, height), size = launch.block, launch.grid[0] * launch.block[0]
    for y, x in product(range(height), range(width)):
        id_, row = block_x * width + x, block_y * height + y
        yield Place(id_, row, x, block_x, y * width + x, (row * size + id_) ^ 1, launch.n)


def _run_block(threads):
    """All of a block wait at the same collective, so they also all finish in the same round."""
    running, operands = [thread.run() for thread in threads], None
    while operands != []:
        given, operands = operands, []
        for each in running:
            try:
                operands.append(each.send(given))
            except StopIteration:
                continue


def outcome_of(facts, bounds, launch):
    """Raises `Unportable` where the rule leaves the result open."""
    memory, cases, may_fault = {name: list(values) for name, values in launch.vectors.items()}, Counter(), False
    for block in product(*map(range, launch.grid)):
        threads = [_Thread(facts, bounds, memory, place, cases) for place in _places(launch, *block)]
        try:
            _run_block(threads)
        except _Faulted:
            return Outcome(None, Counter(["fault"]))
        may_fault = may_fault or any(thread.faults() for thread in threads)
    if may_fault:
        raise Unportable
    return Outcome(memory, cases)
