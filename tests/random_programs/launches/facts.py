"""The parts of the bounds rule that depend on a kernel's text, and not on the path that a thread takes.

The rule says what the compiler must see, and a compiler may see more. So two of these facts are brackets, and a launch
whose result would depend on where in the bracket the compiler stands is not used.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from operator import or_

from tests.random_programs.launches import operations as op
from tests.random_programs.programs import STEPS

NEVER = -1


@dataclass
class Contents:
    """What a node contains, whether or not it runs.

    `has_sink` means something that a missing value may not reach, and `assigns` lists assignments to outer variables.
    """

    has_effect: bool = False
    has_edge: bool = False
    has_sink: bool = False
    has_collective: bool = False
    assigns: tuple = ()


@dataclass(frozen=True)
class Wait:
    """The time, in the order of the text, of the last action that a value `surely` needs, and that it `maybe` needs."""

    surely: int = NEVER
    maybe: int = NEVER

    def __or__(self, other):
        return Wait(max(self.surely, other.surely), max(self.maybe, other.maybe))

    def in_doubt(self):
        return Wait(NEVER, self.maybe)


def _distinct(tree):
    """A helper's body may stand in two places, and facts belong to a place."""
    return replace(tree, children=tuple(map(_distinct, tree.children)))


def at_id(node):
    return bool(node.children) and isinstance(node.children[0].meaning, op.GlobalId)


class Facts:
    """The facts about `tree`, which is a copy of the tree given.

    - `edges` holds the edge accesses.
    - `exposed` holds every edge load that might reach a sink. It ignores fields and the order of assignments.
    - `late` says of a branch that its condition "surely" or "maybe" waits for an action of its own statement.
    """

    def __init__(self, tree):
        self.tree = _distinct(tree)
        self.contents, self.edges, self.exposed, self.late = {}, set(), set(), {}
        self.cooperates = self._survey(self.tree, is_bounded=False).has_collective
        if self.cooperates:
            self._loads_in, size = defaultdict(set), None
            while size != (size := sum(map(len, self._loads_in.values()))):
                self._flow(self.tree, frozenset())
        else:
            self._clock, self._waits, self._changes, self._births = count(), {}, {}, {}
            self._last_late_edge = NEVER
            self._wait(self.tree, 0, in_helper=False)

    def _survey(self, node, is_bounded):
        what = node.meaning
        bounded = what.bounded if isinstance(what, op.Branch) else ()
        parts = [self._survey(child, is_bounded or at - 1 in bounded) for at, child in enumerate(node.children)]
        if op.vectors_of(what) and at_id(node) and not is_bounded:
            self.edges.add(node)
        is_effect = isinstance(what, (op.Store, op.Atomic, op.Copy, op.Assertion))
        is_collective = isinstance(what, op.Collective)
        is_sink = is_collective or (is_effect and not (isinstance(what, op.Store) and at_id(node)))
        inner = what.names if isinstance(what, op.Step) else ()
        assigns = [each for part in parts for each in part.assigns if each[0].name not in inner]
        self.contents[node] = Contents(
            is_effect or any(part.has_effect for part in parts),
            node in self.edges or any(part.has_edge for part in parts),
            is_sink or any(part.has_sink for part in parts),
            is_collective or any(part.has_collective for part in parts),
            (*assigns, (what, len(node.children) == 2)) if isinstance(what, op.Assign) else tuple(assigns),
        )
        return self.contents[node]

    def _flow(self, node, control):
        """The edge loads that a node's value might come from. `control` holds those that decide whether it runs."""
        what, children = node.meaning, node.children

        def flow(*nodes, under=frozenset()):
            return set().union(*(self._flow(each, control | under) for each in nodes))

        def bind(names, loads):
            for name in names:
                self._loads_in[name] |= loads
            return loads

        match what:
            case op.Read(name):
                return flow(*children) | self._loads_in[name]
            case op.Assign(name):
                bind([name], flow(*children) | control)
                return set()
            case op.Step(_, names):
                bind(names, flow(children[0]))
                return flow(children[1])
            case op.Call(parameters):
                for (name, _), argument in zip(parameters, children, strict=False):
                    bind([name], flow(argument))
                return flow(children[-1])
            case op.Branch(_, _, names):
                subject = bind(names, flow(children[0]))
                return subject | flow(*children[1:], under=subject)
            case op.Loop(counter, is_while):
                rounds = bind([counter], flow(children[0]))
                if is_while:
                    self.exposed |= rounds | control
                return flow(children[1], under=rounds)
            case op.Fold(total):
                rounds = flow(children[2])
                self.exposed |= rounds | control
                return bind([total], flow(*children[:2], under=rounds)) | self._loads_in[total]
            case op.Load():
                return flow(*children) | ({node} & self.edges)
            case op.Store() if at_id(node):
                flow(*children)
                return set()
            case op.Store() | op.Atomic() | op.Copy() | op.Assertion() | op.Collective():
                self.exposed |= flow(*children) | control
                return set()
        return flow(*children)

    def _wait(self, node, start, in_helper):
        """What a node's value waits for, in a statement that began at the time `start`."""
        what, children = node.meaning, node.children

        def wait(*nodes, start=start, in_helper=in_helper):
            found = Wait()
            for each in nodes:
                found |= self._wait(each, start, in_helper)
            return found

        def perhaps(nodes, start):
            """For code that may not run, or may run again: its changes are in doubt afterwards."""
            before, found = dict(self._changes), Wait()
            for each in nodes:
                found |= wait(each, start=start)
                self._changes = {
                    name: before.get(name, Wait()) | change.in_doubt() for name, change in self._changes.items()
                }
            return found.in_doubt()

        def change(name, is_sure):
            now = next(self._clock)
            self._changes[name] = Wait(now if is_sure else NEVER, now)
            return Wait(now, now)

        def could_fault(found):
            """This is not evaluated early if an edge access before it, in an inner statement, might end the thread."""
            return found | Wait(NEVER, self._last_late_edge)

        if node in self.edges:
            # That is before the access's own statement, and within any statement around it.
            self._last_late_edge = max(self._last_late_edge, start - 1)
        match what:
            case op.Read(name):
                found = (could_fault(wait(*children)) if children else Wait()) | self._waits[name]
                if children and self._births[name] >= start:
                    return Wait(NEVER, next(self._clock))
                return found.in_doubt() | self._changes[name] if name in self._changes else found
            case op.Assign(name, path):
                wait(*children)
                change(name, is_sure=not path and len(children) == 1 and self._births[name] < start)
                return Wait()
            case op.Step(_, names):
                value = wait(children[0])
                for name in names:
                    self._waits[name] = value if len(names) == 1 else value.in_doubt()
                    self._births[name] = next(self._clock)
                is_fresh = node.type == STEPS or self.contents[children[0]].has_effect
                start = next(self._clock) if is_fresh else start
                # An edge load that is guarded only after an effect may have to wait for that effect.
                is_deferred = is_fresh and self.contents[children[1]].has_edge
                return wait(children[1], start=start) | Wait(NEVER, start if is_deferred else NEVER)
            case op.Call(parameters):
                values = [wait(argument) for argument in children[:-1]]
                self._waits |= {name: value for (name, _), value in zip(parameters, values, strict=True)}
                return wait(children[-1], in_helper=True) | reduce(or_, values, Wait()).in_doubt()
            case op.Branch(_, _, names):
                subject = wait(children[0])
                self._waits |= dict.fromkeys(names, subject.in_doubt())
                if subject.maybe >= start:
                    self.late[node] = "surely" if subject.surely >= start else "maybe"
                result = subject | perhaps(children[1:], next(self._clock) if subject.surely >= start else start)
                if node in self.late and self.contents[node].has_edge:
                    self._last_late_edge = next(self._clock)
                return result
            case op.Loop(counter):
                self._waits[counter] = Wait()
                wait(children[0])
                perhaps(children[1:], next(self._clock))
                for assign, is_indexed in self.contents[node].assigns:
                    change(assign.name, is_sure=not (in_helper or is_indexed or assign.path))
                return Wait()
            case op.Fold(total):
                self._waits[total] = Wait()
                wait(*children[1:])
                perhaps(children[:1], next(self._clock))
                return Wait(NEVER, next(self._clock))
            case op.Load(vector):
                found = wait(*children) | self._changes.get(vector.name, Wait())
                return found if node in self.edges else could_fault(found)
            case op.Divide():
                return could_fault(wait(*children))
            case op.Store(vector) | op.Atomic(vector) | op.Copy(vector):
                wait(*children)
                return change(vector.name, is_sure=not getattr(what, "path", ()))
            case op.Rearrange():
                return wait(*children).in_doubt()
            case op.PureLoop():
                return wait(*children) | Wait(NEVER, next(self._clock))
        return wait(*children)
