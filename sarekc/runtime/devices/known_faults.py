"""The faults of drivers that generated code cannot work round, and how to tell that a kernel meets one.

docs/architecture.md lists the same faults, and tests/runtime/test_known_faults.py meets those of lavapipe.
"""

from collections.abc import Iterable

from sarekc.backends.dialects.vulkan import Vulkan
from sarekc.backends.legalise import legalise
from sarekc.backends.templates import environment
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.stack import on_deep_stack

LOOP_LIMIT = "lavapipe 22.3 ends a thread's loops after 65,535 rounds in all"
NESTING_LIMIT = "lavapipe ignores a condition that is nested more than 80 deep"
BRANCHING_LOOPS = "PoCL 7 gets a few loops with branches in them wrong"

# The library's functions and the operators `&&`, `||` and `?:` add a few levels that the IR does not show.
_SAFE_DEPTH = 72


@on_deep_stack
def may_loop(kernel: ir.Kernel) -> bool:
    """An atomic may be a loop that retries."""
    bodies = [kernel.body, *(function.body for function in walk.called_functions([kernel.body]))]
    return any(isinstance(each, (ir.For, ir.While, ir.Atomic)) for body in bodies for each in walk.statements(body))


def with_loop_watch(shader: str, binding: int, lanes: int) -> str:
    """The shader, made to report a thread that has met `LOOP_LIMIT`, in the buffer at `binding`."""
    before, _, after = shader.rpartition("\nvoid main() {")
    watch = environment().get_template("vulkan/loop_watch.jinja").render(binding=binding, lanes=lanes)
    return f"{before}\nvoid sarek_watched_main() {{{after}{watch}"


@on_deep_stack
def nesting_suspicions(kernels: Iterable[ir.Kernel]) -> list[str]:
    """A sentence for each kernel that may meet `NESTING_LIMIT`."""
    suspicions = []
    for kernel in dict.fromkeys(kernels):
        depths: dict[ir.Function, int] = {}
        for function in walk.called_functions([kernel.body]):
            depths[function] = _depth(legalise(function.body, Vulkan()), depths)
        if (depth := _depth(legalise(kernel.body, Vulkan()), depths)) > _SAFE_DEPTH:
            suspicions.append(f"`{kernel.name}` nests about {depth} conditions, and {NESTING_LIMIT}, a known fault")
    return suspicions


def _depth(block: ir.Block, functions: dict[ir.Function, int]) -> int:
    """The driver inlines every call, and puts all that follows an early return under its condition."""
    deepest = returns = 0
    for statement in block:
        parts = (part for whole in walk.expressions(statement) for part in walk.subexpressions(whole))
        called = [functions[part.function] for part in parts if isinstance(part, ir.Call)]
        nested = [isinstance(statement, ir.If) + _depth(inner, functions) for inner in walk.blocks(statement)]
        deepest = max(deepest, returns + max([0, *called, *nested]))
        returns += walk.is_edge_guard(statement)
    return deepest
