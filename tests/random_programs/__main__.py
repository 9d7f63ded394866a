"""Runs many random programs: `python -m tests.random_programs --count 5000 --seed 1`."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click

from tests.random_programs.batches import KINDS
from tests.random_programs.children import run_in_child
from tests.random_programs.running import BATCH


@click.command()
@click.option("--kind", "kinds", multiple=True, default=list(KINDS), type=click.Choice(KINDS), help="Default: all.")
@click.option("--count", default=500, show_default=True, type=click.IntRange(1), help="How many programs of a kind.")
@click.option("--seed", default=1, show_default=True, help="With its number, this decides a program.")
@click.option("--first", default=0, type=click.IntRange(0), help="The number of the first program.")
@click.option("--jobs", default=1, show_default=True, type=click.IntRange(1), help="How many processes.")
@click.option("--shrink", "seconds", default=120, show_default=True, help="Seconds to spend on making a failure small.")
@click.option("--save", "folder", default="build/random_programs", show_default=True, type=Path, help="For failures.")
def main(kinds, count, seed, first, jobs, seconds, folder):
    """Checks random programs on the executors that SAREKC_TEST_DEVICES names, or else on those that need no GPU."""
    os.environ.setdefault("SAREKC_VERIFY", "1")
    # No kernel is built twice, and PoCL would keep about 40 KB on the disk for each.
    os.environ.setdefault("POCL_KERNEL_CACHE", "0")
    with ThreadPoolExecutor(jobs) as pool:
        run = partial(run_in_child, seed=seed, folder=folder, seconds=seconds)
        agreed = [_run_kind(pool, run, kind, range(first, first + count)) for kind in kinds if KINDS[kind].executors()]
    raise SystemExit(not all(agreed))


def _run_kind(pool, run, kind, numbers):
    """Whether all the programs agreed."""
    first, end = numbers.start, numbers.stop
    batches = [range(max(start, first), min(start + BATCH, end)) for start in range(first - first % BATCH, end, BATCH)]
    agreed = 0
    for batch, (good, lines) in zip(batches, pool.map(partial(run, kind), batches), strict=True):
        agreed += good
        for line in lines:
            click.echo(line)
        if batch.stop % 100 == 0 and batch.stop < end:
            click.echo(f"{agreed} of {batch.stop - first} so far", err=True)
    click.echo(
        f"{kind}: {agreed} of {len(numbers)} programs agree on {', '.join(map(str, KINDS[kind].executors()))}; "
        f"{sum(map(KINDS[kind].has_float64, numbers))} may use float64, and skip Metal and WGSL."
    )
    return agreed == len(numbers)


if __name__ == "__main__":
    main()
