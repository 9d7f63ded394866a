"""Runs batches in child processes, one for each calling thread, so that a crash costs one program and not the run."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tests.random_programs.batches import run_batch, save_crash

# Drivers never unload a kernel, so a child is replaced before it grows large.
_BATCHES_FOR_A_CHILD = 50
_own = threading.local()


def run_in_child(kind, numbers, seed, folder, seconds):
    """What `run_batch` gives."""
    if getattr(_own, "batches_left", 0) == 0:
        # A forked process cannot use its parent's drivers.
        _own.child = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        _own.batches_left = _BATCHES_FOR_A_CHILD
    _own.batches_left -= 1
    try:
        return _own.child.submit(run_batch, kind, numbers, seed, folder, seconds).result()
    except BrokenProcessPool:
        _own.batches_left = 0
    if len(numbers) == 1:
        return 0, [save_crash(kind, numbers[0], seed, folder)]
    alone = [run_in_child(kind, range(number, number + 1), seed, folder, seconds) for number in numbers]
    if lines := [line for _, found in alone for line in found]:
        return sum(agreed for agreed, _ in alone), lines
    return 0, [f"{kind} {numbers[0]} to {numbers[-1]} crashed the process together, though each agrees alone"]
