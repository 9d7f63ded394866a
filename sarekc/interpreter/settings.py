"""The interpreter's configuration."""

from collections.abc import Callable

from sarekc.frozen import frozen
from sarekc.ir.operators import check_warp_size

DEFAULT_MAX_STEPS = 5_000_000


@frozen
class Settings:
    """The options for a run of the interpreter.

    `warp_size` is a power of two up to 1024, and a kernel's `warp` attribute overrides it.

    `max_steps` limits the work of each thread, which stops a kernel that never ends. An operation costs one step, and
    an access to a vector or a shared array costs 25. Operations that are slow to simulate cost more: a barrier, a
    `printf`, a tile call, and an iteration of a loop with an atomic. A thread that waits for others is charged for
    their steps.

    `later_blocks_first` imitates a device that gives no guarantee of progress: it never runs an earlier block while a
    later one waits. A kernel that needs such progress then reaches the step limit.

    With `trap_nan`, the first operation that makes a NaN from numbers is a fault.

    `on_print` receives the text of `printf`, which otherwise goes to standard output. `on_progress` is called
    periodically with the number of finished blocks and the total number of blocks.
    """

    warp_size: int = 32
    check_races: bool = True
    max_steps: int = DEFAULT_MAX_STEPS
    profile: bool = False
    on_print: Callable[[str], object] | None = None
    on_progress: Callable[[int, int], object] | None = None
    later_blocks_first: bool = False
    trap_nan: bool = False

    def __post_init__(self) -> None:
        check_warp_size(self.warp_size)
