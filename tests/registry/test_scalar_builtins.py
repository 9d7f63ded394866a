"""Every function of scalars in the registry, at every type, on every executor."""

import dataclasses
import math

import numpy as np
import pytest

from sarekc.backends.target import target_named
from sarekc.interpreter.dtypes import dtype_of
from sarekc.ir.target import target_names
from sarekc.ir.types import Scalar
from sarekc.registry.entry import Overloads
from tests.registry.accuracy import BOUNDS, sample
from tests.registry.cases import all_cases, cases_for, decode, distinct, run
from tests.registry.references import function_of, reference
from tests.support.capabilities import has
from tests.support.executors import executor_named

SAMPLE = sample(200)


def failures(results, target=None, named=lambda case: case):
    found = []
    for case, values in results.items():
        error, arguments, result, expected = SAMPLE.worst(named(case), values, target)
        if error > BOUNDS.get(function_of(named(case)), 0):
            found.append(f"{case} of {arguments} gave {result!r}, not {expected!r} ({error:.1f} ULP)")
    return found


def overload_of(case):
    return case.entry.meaning.at(case.parameters[0]) if isinstance(case.entry.meaning, Overloads) else None


def test_every_name_at_every_type(executor):
    found = failures(run(executor, cases_for(executor), SAMPLE.arguments), executor.target)
    assert not found, "\n".join(found)


def test_the_sarek_versions_hold_where_fma_is_fused():
    """Lavapipe runs them with an unfused `fma`, and a GPU with a fused one, like the interpreter's."""
    originals = {}
    for case in distinct(all_cases()):
        if (overload := overload_of(case)) and overload.default:
            originals[dataclasses.replace(case, entry=dataclasses.replace(case.entry, name=overload.default))] = case
    results = run(
        executor_named("interp"), list(originals), lambda case: SAMPLE.arguments(originals[case]), fp="strict"
    )
    assert failures(results, named=originals.get) == []


def test_the_scalar_functions_that_fold_constants():
    cases = [case for case in distinct(all_cases()) if overload_of(case)]
    assert (
        failures({case: [overload_of(case).evaluate(*row) for row in SAMPLE.arguments(case)] for case in cases}) == []
    )


def literal(value, type_):
    if type_.is_storage:
        wide = Scalar.FLOAT32 if type_.is_float else Scalar.INT32
        return f"({type_.value.capitalize()}.of_{wide} {literal(value, wide)})"
    return f"({str(value).lower().replace('-inf', 'neg_inf').replace('inf', 'infinity')} : {type_})"


def test_constant_arguments_are_folded_to_the_same_values():
    """A top-level table can only be filled at compile time."""
    interpreter, results = executor_named("interp"), {}
    for type_ in Scalar:
        cases = [case for case in distinct(all_cases()) if case.result is type_]
        chosen = [
            (case, index, row)
            for case in cases
            for index, row in list(enumerate(SAMPLE.arguments(case)))[:: len(SAMPLE.arguments(case)) // 5 + 1]
        ]
        calls = (case.applied_to(map(literal, row, case.parameters)) for case, _, row in chosen)
        out = np.zeros(len(chosen), dtype_of(type_))
        interpreter.load(
            f"let table = [| {'; '.join(calls)} |]\n"
            f"let%kernel k (out : {type_} vector) = out.(global_idx_x) <- table.(global_idx_x mod {len(chosen)})"
        ).k(out)
        for (case, index, _), value in zip(chosen, decode(out, type_), strict=True):
            results.setdefault(case, [None] * len(SAMPLE.arguments(case)))[index] = value
    assert failures(results) == []


def key_of(case):
    """How a target's tables of built-ins know the case."""
    return case.entry.meaning.name, case.parameters[0]


def has_a_fast_version(case):
    return any(key_of(case) in target_named(target).fast_built_ins for target in target_names())


def test_fast_approximations_are_close(executor):
    cases = [case for case in distinct(cases_for(executor)) if overload_of(case) and has_a_fast_version(case)]
    rows = [(0.25, 0.5, 0.75), (1.25, 0.125, 1.0), (2.5, 3.0, 4.0)]
    results = run(executor, cases, lambda case: [row[: len(case.parameters)] for row in rows], fp="fast")
    assert len(results) >= 11
    for case, values in results.items():
        expected = [float(reference(case, row[: len(case.parameters)])) for row in rows]
        assert values == pytest.approx(expected, rel=2e-3), case


@pytest.mark.parametrize("target", target_names())
def test_every_cell_has_an_implementation_or_a_default(target):
    for case in distinct(all_cases()):
        if (overload := overload_of(case)) and (has(target, "float64") or not case.has_float64):
            code = target_named(target).built_ins.get(key_of(case))
            assert overload.default if code is None else code.count("%s") in (0, len(case.parameters)), case


def test_results_that_are_floats_come_out_exactly(executor):
    exact = {
        "pow": [(-2, 3, -8), (3, 2, 9), (10, 5, 1e5), (0, 0, 1), (4, 0.5, 2), (2, -3, 0.125), (7, 1, 7)],
        "exp": [(0, 1), (-math.inf, 0)],
        "exp2": [(10, 1024), (-3, 0.125)],
        "log": [(1, 0)],
        "log2": [(1024, 10), (0.125, -3)],
        "cos": [(0, 1)],
        "tanh": [(100, 1)],
        "atan2": [(0, 0, 0)],
    }
    cases = [case for case in cases_for(executor) if case.entry.name in exact]
    results = run(executor, cases, lambda case: [row[:-1] for row in exact[case.entry.name]])
    assert results == {case: [row[-1] for row in exact[case.entry.name]] for case in cases}


def test_vulkan_reduces_the_float64_nearest_to_a_multiple_of_half_pi():
    """The other executors use C libraries, some of which are 8 ULP out here."""
    (case,) = (case for case in all_cases() if case.entry.name == "Float64.cos")
    arguments = (6381956970095103 * 2.0**797,)
    (result,) = run(executor_named("vulkan"), [case], lambda _: [arguments])[case]
    assert result == pytest.approx(float(reference(case, arguments)), rel=4e-16, abs=0)
