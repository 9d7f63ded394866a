"""What a caller can choose about a run."""

from collections.abc import Callable

from sarekc.frozen import frozen
from sarekc.ir.operators import WIDEST_WARP

DEFAULT_MAX_STEPS = 5_000_000


@frozen
class Settings:
    """`warp_size` is a power of two up to 1024; a kernel's own `warp` attribute takes its place.

    `max_steps` limits the work of one thread, and so of a kernel that never ends. A step is one operation; an
    access to a vector or a shared array is 25, and what is slow to simulate (a barrier, a `printf`, a turn of a loop
    on an atomic) is more. A thread that waits for others is charged for their steps.

    `on_print` gets the text of `printf`, which otherwise goes to standard output. `on_progress` gets the number of
    blocks that are done and the number in the grid, now and then.
    """

    warp_size: int = 32
    check_races: bool = True
    max_steps: int = DEFAULT_MAX_STEPS
    profile: bool = False
    on_print: Callable[[str], object] | None = None
    on_progress: Callable[[int, int], object] | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.warp_size <= WIDEST_WARP or self.warp_size & (self.warp_size - 1):
            raise ValueError(f"a warp size is a power of two from 1 to {WIDEST_WARP}, not {self.warp_size}")
