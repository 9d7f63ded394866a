"""Runs many random programs: `python -m tests.random_programs --count 5000 --seed 1`."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from tests.random_programs.batches import run_batch
from tests.random_programs.running import BATCH, has_float64
from tests.support.executors import executor_names


@click.command()
@click.option("--count", default=500, show_default=True, type=click.IntRange(1), help="How many programs.")
@click.option("--seed", default=1, show_default=True, help="With its number, this decides a program.")
@click.option("--first", default=0, type=click.IntRange(0), help="The number of the first program.")
@click.option("--jobs", default=1, show_default=True, type=click.IntRange(1), help="How many processes.")
@click.option("--shrink", "seconds", default=120, show_default=True, help="Seconds to spend on making a failure small.")
@click.option("--save", "folder", default="build/random_programs", show_default=True, type=Path, help="For failures.")
def main(count, seed, first, jobs, seconds, folder):
    """Checks random programs on the executors that SAREKC_TEST_DEVICES names, or else on the five that need no GPU."""
    os.environ.setdefault("SAREKC_VERIFY", "1")
    end = first + count
    batches = [range(max(start, first), min(start + BATCH, end)) for start in range(first - first % BATCH, end, BATCH)]
    run = partial(run_batch, seed=seed, folder=folder, seconds=seconds)
    agreed = 0
    # A forked process cannot use its parent's drivers.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for numbers, (good, lines) in zip(batches, pool.map(run, batches), strict=True):
            agreed += good
            for line in lines:
                click.echo(line)
            if numbers.stop % 100 == 0 and numbers.stop < end:
                click.echo(f"{agreed} of {numbers.stop - first} so far", err=True)
    wide = sum(map(has_float64, range(first, end)))
    click.echo(
        f"{agreed} of {count} programs agree on {', '.join(executor_names())}; {wide} may use float64, and skip Metal."
    )
    raise SystemExit(agreed != count)


if __name__ == "__main__":
    main()
