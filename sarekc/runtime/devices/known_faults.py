"""Describes the driver bugs that generated code cannot work around, and detects kernels that may hit them.

docs/architecture.md lists the same bugs, and tests/runtime/test_known_faults.py reproduces those of lavapipe.
"""

import re
from collections.abc import Iterable
from itertools import count, pairwise

import numpy as np

from sarekc.analysis.facts import routines_of
from sarekc.backends.printer.precedence import COMMENT
from sarekc.backends.targets.vulkan import NESTING_PASSES
from sarekc.backends.templates import environment
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.manager import PassManager
from sarekc.runtime.errors import UnsupportedError
from sarekc.stack import on_deep_stack

LOOP_LIMIT = "lavapipe 22.3 ends a thread's loops after 65,535 rounds in all"
NESTING_LIMIT = "lavapipe ignores a condition that is nested more than 80 deep"
LOST_VALUES = "lavapipe 22.3 can lose a value that a loop in native code has loaded"
BRANCHING_LOOPS = "PoCL 7 gets a few loops with branches in them wrong"

QUIET_WATCH = np.array([2, 0], np.uint32)
"""The initial iteration count and alarm flag of templates/vulkan/loop_watch.jinja."""

# The margin is for library functions and the operators `&&`, `||` and `?:`, which add levels that the IR lacks.
_SAFE_DEPTH = 72
_GAP = rf"(?:\s|{COMMENT.pattern})*+"
_LOOP_KEYWORD = re.compile(r"\b(?:for|while)\b")
# Nothing in a string or a comment counts. A `#line` is harmless, and may split a long condition.
_TOKENS = re.compile(
    rf"""
      "(?:\\.|[^"\\\n])*" | {COMMENT.pattern}
    | (?P<directive> \#(?!line\b) (?:.*\\\n)* .*)
    | (?P<open> (?: (?P<while>\bwhile){_GAP} | (?P<for>\bfor){_GAP} )? \( )
    | (?P<close> \) )
    | (?P<no_test> ; ) (?={_GAP};)
    """,
    re.VERBOSE,
)
_DECLARATION = re.compile(r"\s*\w+\s+\w")
_NEXT_TOKEN = re.compile(rf"{_GAP}(\w+|.?)")


def may_limit_loops(lavapipe_version: int) -> bool:
    """Lavapipe 26.2 has no loop limit, and the versions since 22.3 are untested."""
    return lavapipe_version < 26


def unwatched_loops(kernel: ir.Kernel) -> str:
    return f"`{kernel.name}` leaves no buffer free to check its loops, and {LOOP_LIMIT}, a known fault"


def loop_limit_refusal(kernels: Iterable[str], device: str) -> UnsupportedError:
    """The error for a run in which one of these kernels raised the alarm of the loop watch."""
    suspects = " or ".join(f"`{name}`" for name in dict.fromkeys(kernels))
    return UnsupportedError(
        f"{suspects} met a known limit of the {device} device, and its results are wrong: {LOOP_LIMIT}"
    )


@on_deep_stack
def may_loop(kernel: ir.Kernel, target: str) -> bool:
    """Tests whether a kernel may contain a loop. An atomic counts, because it may compile to a retry loop."""
    loops = (routine.inventory.has(ir.For, ir.While, ir.Atomic) for routine in routines_of([kernel]))
    return any(loops) or has_native_loop(kernel, target)


@on_deep_stack
def has_native_loop(kernel: ir.Kernel, target: str) -> bool:
    """Tests whether the user's code for a target, in an intrinsic or in `[%native]`, may contain a loop."""
    calls = (call for routine in routines_of([kernel]) for call in routine.inventory.of(ir.Native, ir.Intrinsic))
    texts = (call.primitive.implementations.get(target, "") for call in calls)
    return any(_LOOP_KEYWORD.search(COMMENT.sub(" ", text)) for text in texts)


def with_second_exits(shader: str) -> str:
    """Gives loops a test at their top that always passes, but that the driver cannot see through.

        while (c) { ... }          =>      while (always) if (!(c)) break; else { ... }
        for (a;; b) { ... }        =>      for (a; always; b) { ... }

    Lavapipe 22.3 goes on computing in the lanes that have left a loop, with loads that give zero. A value that is used
    after the loop is only kept safe if it merges there with another, which takes a second way out. With `always && c`
    the driver could no longer count a short loop's rounds and unroll it, and they would count towards `LOOP_LIMIT`.

    The compiler's other loops are safe as they are. A loop in native code is covered only if it has one of these forms,
    outside a macro, and `c` neither crosses a directive nor may declare a variable. See `LOST_VALUES`.
    """
    # No grid is so wide. Each loop has its own test, since inside an outer loop the driver knows that its test holds.
    tests = (f"gl_NumWorkGroups.x != {width}u" for width in count(2**31))
    code = COMMENT.sub(" ", shader).replace("\\\n", " ")
    macros = dict(re.findall(r"#\s*define\s+(\w+)(.*)", code))
    # What may follow the `while (c)` that ends a `do` loop, which has no body.
    endings = (name for name, text in macros.items() if _token_at(text, 0) in (";", ""))
    after_do = {*";#),", *endings} if re.search(r"\bdo\b", code) else set()
    opened: list[re.Match[str]] = []
    insertions: dict[int, str] = {}
    for token in _TOKENS.finditer(shader):
        if token["directive"]:
            opened.clear()
        elif token["open"]:
            opened.append(token)
        elif token["no_test"] and opened and opened[-1]["for"]:
            insertions[token.end()] = f" {next(tests)}"
        elif token["close"] and opened and (head := opened.pop())["while"]:
            condition = COMMENT.sub(" ", shader[head.end() : token.start()])
            may_declare = any(map(_DECLARATION.match, (condition, macros.get(_token_at(condition, 0), ""))))
            if not may_declare and _token_at(shader, token.end()) not in after_do:
                insertions |= {head.end(): f"{next(tests)}) if (!(", token.end(): ") break; else "}
    cuts = [0, *sorted(insertions), len(shader)]
    return "".join(shader[start:end] + insertions.get(end, "") for start, end in pairwise(cuts))


def _token_at(text: str, start: int) -> str:
    return next(_NEXT_TOKEN.finditer(text, start))[1]


def with_loop_watch(shader: str, binding: int, lanes: int) -> str:
    """Instruments a shader so that a thread that hits `LOOP_LIMIT` reports it in the buffer at `binding`."""
    before, _, after = shader.rpartition("\nvoid main() {")
    watch = environment().get_template("vulkan/loop_watch.jinja").render(binding=binding, lanes=lanes)
    return f"{before}\nvoid sarek_watched_main() {{{after}{watch}"


@on_deep_stack
def nesting_suspicions(kernels: Iterable[ir.Kernel]) -> list[str]:
    """Returns a message for each kernel that may hit `NESTING_LIMIT`."""
    suspicions = []
    for kernel in dict.fromkeys(kernels):
        (kernel,) = PassManager().run(ir.Program((kernel,)), NESTING_PASSES).kernels
        depths: dict[ir.Function, int] = {}
        for function in walk.called_functions([kernel.body]):
            depths[function] = _depth(function.body, depths)
        if (depth := _depth(kernel.body, depths)) > _SAFE_DEPTH:
            suspicions.append(f"`{kernel.name}` nests about {depth} conditions, and {NESTING_LIMIT}, a known fault")
    return suspicions


def _depth(block: ir.Block, functions: dict[ir.Function, int]) -> int:
    """Estimates the nesting depth that lavapipe sees.

    It inlines every call, and nests the code after an early return under that return's condition.
    """
    deepest = returns = 0
    for statement in block:
        parts = (part for whole in walk.expressions(statement) for part in walk.subexpressions(whole))
        called = [functions[part.function] for part in parts if isinstance(part, ir.Call)]
        nested = [isinstance(statement, ir.If) + _depth(inner, functions) for inner in walk.blocks(statement)]
        deepest = max(deepest, returns + max([0, *called, *nested]))
        returns += walk.is_edge_guard(statement)
    return deepest
