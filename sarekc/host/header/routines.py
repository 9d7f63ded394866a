"""What the header's templates know of a kernel, and of the signature that kernels and pipelines both have."""

from collections.abc import Mapping

from sarekc.frozen import unique
from sarekc.host.header.entries import Chooser
from sarekc.host.header.expressions import Symbols
from sarekc.host.header.parameters import Parameter
from sarekc.host.header.types import Member
from sarekc.ir import nodes as ir


@unique
class Routine:
    """What kernels and pipelines have in common. `names` has the identifier for each thing that it declares.

    Each of `requires` is a precondition in C, and as it was written. `vectors` includes the tensors.
    """

    title: str
    names: Mapping[str, str]
    parameters: tuple[Parameter, ...]
    members: tuple[Member, ...]
    size: int
    symbols: Symbols
    requires: tuple[tuple[str, str], ...]

    @property
    def vectors(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.use is not None]

    @property
    def tensors(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.rank > 1]

    def binding(self, vector: Parameter) -> int:
        return self.vectors.index(vector)


@unique
class Kernel:
    """A kernel's launchers. `grid` is None if it has no default. `field` names it in the struct of OpenCL kernels.

    Under `-O`, one with a default grid has a chooser for each target that takes the program. If the compiler chose its
    block, `chosen_blocks` has the function that gives it, and its shape, for each such target. `tested` has the value
    parameters that its grid, its preconditions or the choice of an entry read.
    """

    routine: Routine
    source: ir.Kernel
    entry: str
    field: str
    bindings: tuple[str, ...]
    push_constants: bool
    grid: tuple[str, ...] | None
    grid_needs_warp_size: bool
    requires_need_warp_size: bool
    whole_warps: bool
    choosers: Mapping[str, Chooser]
    chosen_blocks: Mapping[str, tuple[str, ir.Shape | None]]
    tested: frozenset[ir.Parameter]

    def block(self, target: str | None = None) -> str:
        """The default block in C. A chosen block is one thread wherever the target is not known."""
        if not self.source.is_one_thread:
            return f"{self.routine.names['block']}()"
        return f"{self.chosen_blocks[target][0]}()" if target else "sarek_make_shape(1, 1, 1)"

    def has_fast_entries(self, target: str) -> bool:
        return target in self.choosers and bool(self.choosers[target].fast)

    @property
    def index(self) -> str:
        return self.routine.names["INDEX"]

    @property
    def fast_targets(self) -> list[str]:
        return [target for target in self.choosers if self.has_fast_entries(target)]

    @property
    def needs_cuda_device(self) -> bool:
        return "cuda" in self.choosers and self.choosers["cuda"].needs_device

    @property
    def most_tensor_maps(self) -> int:
        return self.choosers["cuda"].most_tensor_maps if "cuda" in self.choosers else 0


def quoted(requirement: ir.Requirement) -> str:
    """The text of a launch's condition is about its kernel's parameters, which a pipeline's may be mistaken for."""
    call, text = requirement.call, requirement.span.text
    return f"{call.kernel} (call {call.index + 1}) requires {text}" if call else text
