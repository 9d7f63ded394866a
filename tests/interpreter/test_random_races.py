"""The race check against the definition, applied to every pair of accesses of small random programs."""

import itertools
import random

import numpy as np

from sarekc.interpreter.fault import Fault
from tests.interpreter.launching import ints, kernel_of, run

BLOCKS, BLOCK, WARP, STEPS, CELLS = 2, 4, 2, 6, 2
IDLE, READ, WRITE, ATOMIC_READ, ATOMIC_WRITE = range(5)
NONE, WARP_BARRIER, BARRIER = range(3)

# Each write stores a value of its own, since equal ones do not race.
SCRIPTED = f"""let%kernel k (kinds : int32 vector) (cells : int32 vector) (pauses : int32 vector) (v : int32 vector) =
  let sum = mut 0 in
  for step = 0 to {STEPS - 1} do
    let i = step * global_size_x + global_idx_x in
    (match kinds.(i) with
     | {READ} -> sum := sum + v.(cells.(i))
     | {WRITE} -> v.(cells.(i)) <- 1000 * (i + 1)
     | {ATOMIC_READ} -> sum := sum + Atomic.load v cells.(i)
     | {ATOMIC_WRITE} -> ignore (Atomic.add v cells.(i) 1)
     | _ -> ());
    let pause = pauses.(step * grid_dim_x + block_idx_x) in
    if pause = {WARP_BARRIER} then warp_barrier () else if pause = {BARRIER} then barrier ()
  done"""


def has_race(kinds, cells, pauses):
    for (step, thread), (later, other) in itertools.combinations(np.argwhere(kinds != IDLE).tolist(), 2):
        pair = {kinds[step, thread], kinds[later, other]}
        conflicts = WRITE in pair or pair == {READ, ATOMIC_WRITE}
        between = pauses[step:later, thread // BLOCK]
        is_ordered = (
            thread == other
            or (thread // BLOCK == other // BLOCK and BARRIER in between)
            or (thread // WARP == other // WARP and WARP_BARRIER in between)
        )
        if conflicts and cells[step, thread] == cells[later, other] and not is_ordered:
            return True
    return False


def test_exactly_the_racy_programs_fault():
    kernel, rng, verdicts = kernel_of(SCRIPTED), random.Random(3), []
    for _ in range(600):
        kinds = np.zeros((STEPS, BLOCKS * BLOCK), np.int32)
        threads = [*rng.sample(range(rng.choice([WARP, BLOCK, BLOCKS * BLOCK])), 2), rng.randrange(BLOCK)]
        for _ in range(rng.randint(3, 7)):
            kinds[rng.randrange(STEPS), rng.choice(threads)] = rng.choice(
                [READ, READ, WRITE, ATOMIC_READ, ATOMIC_WRITE]
            )
        cells = np.array(rng.choices(range(CELLS), [4, 1], k=kinds.size), np.int32).reshape(kinds.shape)
        pauses = np.array(rng.choices([NONE, WARP_BARRIER, BARRIER], k=STEPS * BLOCKS), np.int32).reshape(STEPS, BLOCKS)
        try:
            run(
                kernel,
                kinds.ravel(),
                cells.ravel(),
                pauses.ravel(),
                ints(CELLS),
                grid=BLOCKS,
                block=BLOCK,
                warp_size=WARP,
            )
            verdicts.append(None)
        except Fault as fault:
            verdicts.append(fault.diagnostic.code)
        assert verdicts[-1] == ("data-race" if has_race(kinds, cells, pauses) else None), (kinds, cells, pauses)
    assert 150 < verdicts.count(None) < 450
