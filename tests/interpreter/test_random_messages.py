"""The race check on random programs that pass messages, against a model that keeps each thread's whole past as a set.

A program is a script that one kernel follows. It is grown one safe step at a time, so that long chains of messages
form, and may end with an access that races with only one of the accesses before it.
"""

import random
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

from sarekc.interpreter import access_log, crowds
from sarekc.interpreter.fault import Fault
from tests.interpreter.launching import ints, kernel_of, run

BLOCKS, BLOCK, WARP = 3, 4, 2
THREADS = range(BLOCKS * BLOCK)
DATA, FLAGS = (0, 1), (2, 3)
STEPS = {
    "read": "sum := sum + v.(cell)",
    "write": "v.(cell) <- value",
    "load": "sum := sum + Atomic.load v cell",
    "add": "ignore (Atomic.add v cell 0)",
    "fetch": "sum := sum + Atomic.add v cell 0",
    "store": "Atomic.store v cell value",
    "device fence": "memory_fence_device ()",
    "block fence": "memory_fence_block ()",
    "warp barrier": "if assume_warp_uniform takes_part then warp_barrier ()",
    "barrier": "if assume_uniform takes_part then barrier ()",
}
UPDATES = {"add", "fetch", "store"}
ARMS = "\n".join(
    f"| {number} -> ({code})" if "barrier" in kind else f"| {number} -> (if takes_part then {code})"
    for number, (kind, code) in enumerate(STEPS.items())
)
SCRIPTED = f"""let%kernel k (script : int32 vector) (v : int32 vector) =
  let sum = mut 0 in
  for step = 0 to Vector.length script / 4 - 1 do
    let takes_part = (script.(4 * step + 1) lsr global_idx_x) land 1 = 1 in
    let cell = script.(4 * step + 2) and value = script.(4 * step + 3) in
    match script.(4 * step) with {ARMS} | _ -> ()
  done"""


@dataclass(eq=False)
class Event:
    kind: str
    value: int


def conflict(a, b):
    kinds = {a.kind, b.kind}
    if kinds == {"write"}:
        return a.value != b.value
    return "write" in kinds or ("read" in kinds and bool(kinds & UPDATES))


class Model:
    """Every table holds sets of events. A reach is `"device"`, or the number of a block."""

    def __init__(self):
        self.script = []
        self.events = defaultdict(list)
        self.past = defaultdict(set)
        self.fenced, self.seen, self.on_cell = defaultdict(set), defaultdict(set), defaultdict(set)

    def rivals(self, kind, thread, cell, value):
        new = Event(kind, value)
        return [old for old in self.events[cell] if conflict(old, new) and old not in self.past[thread]]

    def step(self, kind, threads, cell=0, value=0):
        self.script += [list(STEPS).index(kind), sum(1 << thread for thread in threads), cell, value]
        if "barrier" in kind:
            self.pool(threads)
        for thread in sorted(threads):
            if "fence" in kind:
                self.fence(thread, [thread // BLOCK, *(["device"] if kind == "device fence" else [])])
            elif "barrier" not in kind:
                self.access(Event(kind, value), thread, cell)

    def pool(self, threads):
        past = set().union(*(self.past[thread] for thread in threads))
        self.past.update({thread: set(past) for thread in threads})
        for table in (self.fenced, self.seen):
            for reach in ("device", threads[0] // BLOCK):
                pooled = set().union(*(table[thread, reach] for thread in threads))
                table.update({(thread, reach): set(pooled) for thread in threads})

    def fence(self, thread, reaches):
        for reach in reaches:
            self.past[thread] |= self.seen[thread, reach]
        for reach in reaches:
            self.fenced[thread, reach] |= self.past[thread]

    def access(self, event, thread, cell):
        self.events[cell].append(event)
        self.past[thread].add(event)
        if event.kind == "store":
            for reach in ("device", *range(BLOCKS)):
                self.on_cell[cell, reach] = set()
        for reach in ("device", thread // BLOCK):
            if event.kind in ("load", "fetch"):
                self.seen[thread, reach] |= self.on_cell[cell, reach]
            if event.kind in UPDATES:
                self.on_cell[cell, reach] |= self.fenced[thread, reach] | {event}


def some_threads(rng):
    first = rng.choice(THREADS)
    return rng.choice(
        [[first], THREADS[first:][:6], rng.sample(THREADS, 3), [t for t in THREADS if rng.random() < 0.9]]
    )


def some_access(rng):
    kind = rng.choice(["read", "read", "write", "write", "write", "load", "add", "fetch", "store"])
    return kind, rng.choice(DATA), rng.choice([1, 2]) if kind == "write" else 9


def synchronise(model, rng, has_fences):
    if not has_fences or rng.random() < 0.3:
        size, kind = rng.choice([(WARP, "warp barrier"), (BLOCK, "barrier")])
        model.step(kind, rng.choice([THREADS[first : first + size] for first in THREADS[::size]]))
        return
    flag, receivers = rng.choice(FLAGS), some_threads(rng)
    senders = [thread for thread in THREADS if rng.random() < 0.93]
    for kinds, threads in (
        (["device fence"] * 7 + ["block fence"], senders),
        (["add"] * 7 + ["fetch", "store"], senders),
        (["load", "fetch"], receivers),
        (["device fence"] * 7 + ["block fence"], receivers),
    ):
        model.step(rng.choice(kinds), threads, flag)


def random_script(rng, has_fences=True):
    """A script without a race, and an ending that gives it one, if there is any."""
    model = Model()
    for _ in range(rng.randint(2, 12)):
        kind, cell, value = some_access(rng)
        if safe := [thread for thread in some_threads(rng) if not model.rivals(kind, thread, cell, value)]:
            model.step(kind, safe, cell, value)
        if rng.random() < 0.5:
            synchronise(model, rng, has_fences)
    endings = [(kind, thread, *place) for kind, *place in (some_access(rng) for _ in range(6)) for thread in THREADS]
    script, racy = list(model.script), [ending for ending in endings if model.rivals(*ending)]
    if not racy:
        return script, None
    kind, thread, cell, value = min(racy, key=lambda ending: (len(model.rivals(*ending)), rng.random()))
    model.step(kind, [thread], cell, value)
    return script, model.script


def verdict(kernel, script):
    try:
        run(kernel, np.array(script, np.int32), ints(4), grid=BLOCKS, block=BLOCK, warp_size=WARP)
    except Fault as fault:
        return fault.diagnostic.code
    return None


@pytest.mark.parametrize("has_fences", [True, False])
def test_exactly_the_racy_scripts_fault(has_fences, monkeypatch):
    """The interpreter remembers less about a kernel that has no fence. The patches treat small crowds as large ones."""
    monkeypatch.setattr(access_log, "_MOST_UNSORTED", 4)
    monkeypatch.setattr(crowds, "_FEWEST_RUNS_FOR_A_PROOF", 1)
    kernel, racy_scripts = kernel_of(SCRIPTED if has_fences else re.sub(r"memory_fence_\w+ ", "", SCRIPTED)), 0
    for seed in range(150):
        safe, racy = random_script(random.Random(seed), has_fences)
        assert verdict(kernel, safe) is None, seed
        if racy is not None:
            racy_scripts += 1
            assert verdict(kernel, racy) == "data-race", seed
    assert racy_scripts > 100
