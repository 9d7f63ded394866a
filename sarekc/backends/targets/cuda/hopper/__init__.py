"""The fast entries for sm_90a, in which tensor maps bring the factors of products and warp groups multiply them.

A block is split in two. The *consumers*, one or two groups of 128 threads, run the kernel. The *producer*, one more
warp, runs only what decides which factors are loaded, and so gets ahead of them, whatever the kernel's loops are like:

    producer                                            consumers
    for each block of the portable grid:                for each block of the portable grid:
        for k = ... do                                      for k = ... do
            wait for a free slot; start to copy A               wait for A and B
            wait for a free slot; start to copy B               sum += A B; free both slots
                                                            store sum

The parts:

    entry       puts an entry together                    streams     the loads that the producer makes, and their rings
    schedule    which blocks each block stands for        slicing     the code that some loads depend on
    producer    writes the producer's code                windows     when a bulk copy does what a load or a store says
    consumers   writes the consumers' code                panels      how a tile lies in shared memory
    calls       the functions of `templates/cuda/hopper.jinja`
"""

from collections.abc import Callable

from sarekc.ir import nodes as ir

ARCHITECTURE = "sm_90a"


class DeclinedError(Exception):
    """The kernel gets no entry. The message says why, as a clause that starts with "it"."""


def hopper_entries(kernel: ir.Kernel, name: Callable[[str], str], shared_bytes: int) -> list[ir.FastEntry] | str:
    """The entries of a simplified kernel, the best first, or why it has none. `name` names an entry from a suffix."""
    if not kernel.inventory.has(ir.TileMad):
        return "it multiplies no tiles"
    from sarekc.backends.targets.cuda.hopper.entry import entries

    try:
        return entries(kernel, name, shared_bytes)
    except DeclinedError as reason:
        return str(reason)
