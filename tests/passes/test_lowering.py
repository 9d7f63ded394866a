"""No pass of any target changes what a kernel computes. The interpreter runs the IR that each one leaves."""

from functools import cache

import numpy as np
import pytest

from sarekc.interpreter.expressions import EVALUATORS
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.statements import EXECUTORS
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS, SHIFTS
from sarekc.passes.manager import name_of
from tests.passes import lowering_memory, lowering_values
from tests.passes.lowering import TARGETS, Example, analysed_of, check, stages, with_macros_defined, with_plain_edges

EXAMPLES = lowering_memory.EXAMPLES | lowering_values.EXAMPLES


@cache
def lowered(name):
    example = EXAMPLES[name]()
    analysed = analysed_of(example)
    targets = (target for target in TARGETS if target not in example.refused_by)
    return example, analysed, {target: list(stages(analysed, target)) for target in targets}


@pytest.fixture
def plain_is_checked(monkeypatch):
    """The interpreter handles the edge case of an operation that is marked `plain`, but a target does not."""
    evaluate, execute = EVALUATORS[ir.Binary], EXECUTORS[ir.Shuffle]

    def binary(evaluator, expr, threads):
        if expr.plain and expr.op in SHIFTS:
            count = evaluator.array(expr.right, threads)
            assert 0 <= count.min() <= count.max() < expr.type.bits
        elif expr.plain and expr.op in DIVISIONS and expr.type.is_signed:
            assert min(evaluator.array(side, threads).min() for side in (expr.left, expr.right)) >= 0
        return evaluate(evaluator, expr, threads)

    def shuffle(executor, statement, threads):
        if statement.plain:
            operand = executor.array(statement.operand, threads)
            assert 0 <= operand.min() <= operand.max() < executor.batch.geometry.warp_size
        execute(executor, statement, threads)

    monkeypatch.setitem(EVALUATORS, ir.Binary, binary)
    monkeypatch.setitem(EXECUTORS, ir.Shuffle, shuffle)


@pytest.mark.usefixtures("plain_is_checked")
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_stage_gives_the_same_values(name):
    example, analysed, by_target = lowered(name)
    # Targets share the results of the passes that they have in common, and one run of each is enough.
    kernels = {analysed.program.kernels[-1]: "the guards"}
    kernels.setdefault(analysed.simplified.kernels[-1], "the first simplification")
    for target, found in by_target.items():
        for position, step, kernel in found:
            kernels.setdefault(kernel, f"{step}, pass {position} of {target}")
        last = found[-1][2] if found else analysed.simplified.kernels[-1]
        if last.inventory.has(ir.Shuffle) or any(each.op in SHIFTS for each in last.inventory.of(ir.Binary)):
            kernels[with_plain_edges(last, target)] = f"all the passes of {target}, with no care for edge cases"
    for kernel, stage in kernels.items():
        check(example, kernel, stage)
        if kernel.inventory.has(ir.IfDefined):
            check(example, with_macros_defined(kernel), f"{stage}, with its macros defined")


@pytest.mark.parametrize("target", TARGETS)
def test_every_pass_changes_some_example(target):
    reached = {position for name in EXAMPLES for position, _, _ in lowered(name)[2].get(target, ())}
    passes = enumerate(TARGETS[target].passes())
    assert [(position, name_of(step)) for position, step in passes if position not in reached] == []


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("Array.blit_aligned a (thread_idx_x + 1) s (4 * thread_idx_x) 4", "misaligned"),
        ("Array.blit_aligned a (4 * thread_idx_x + 4) s (4 * thread_idx_x) 4", "out-of-range"),
        ("Array.blit_aligned a (4 * thread_idx_x) s 0 4", "data-race"),
        ("s.(thread_idx_x) <- 1", "unwritten-read"),
    ],
)
def test_a_wide_access_keeps_its_checks(statement, code):
    text = f"""
let%kernel k (a : int32 vector) =
  let%shared (s : int32) = 8 in
  {statement};
  barrier ();
  Array.blit_aligned s (4 * thread_idx_x) a (4 * thread_idx_x) 4
[@@block 2]"""
    example = Example(text, {"a": np.arange(8)}, {})
    *_, (_, step, kernel) = stages(analysed_of(example), "cuda")
    assert not kernel.inventory.has(ir.Copy)
    with pytest.raises(Fault) as raised:
        check(example, kernel, step)
    assert raised.value.diagnostic.code == code
