"""Whatever multiplies either shares its work or is refused at its place. `benchmarks/bad_input.py` times these."""

from collections import Counter

import numpy as np
import pytest

import sarekc
from benchmarks import exploding_programs as programs
from sarekc import driver
from sarekc.diagnostics import limits
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.host.manifest import manifest_text
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.ir.target import target_names
from sarekc.lower import statements
from sarekc.lower.budget import Budget
from sarekc.runtime.elements import to_json
from sarekc.stack import on_deep_stack
from sarekc.typecheck import coverage
from sarekc.verification.compare import Tolerance, compare
from sarekc.verification.fills import random
from tests.lower.lowering import analysed

COUNTED = """
tree_recursion inline_pragma deep_inline_pragma doubling_stores doubling_positions doubling_closures
doubling_signatures closure_chain closure_chain_with_stores shuffled_closures many_exploding_kernels
many_endless_constants retried_endless_constant definitions_under_operators unwritten_arrays nested_parameters
growing_instances doubling_instances doubling_constants doubling_tuples large_zeros nested_or_patterns
repeated_patterns nested_arrays nested_loop_retries repeated_formulas many_launches many_temporaries endless_pipeline
constant_closures shuffled_variants constants_in_branches many_unused_tail_calls repeated_requirements
many_own_kernels doubling_pipelines nested_long_loops views_in_deep_branches
""".split()  # noqa: SIM905
WIDE = """
branches_after_loops definitions_under_chosen_closures wide_sum_under_operators wide_sum_under_calls large_loop_state
large_results_of_branches tuples_of_a_large_type rebuilt_tables pragmas_under_a_recursion wide_recursions wide_closures
wide_partial_calls wide_patterns wide_record_updates wide_constant_updates wide_constant_matches
""".split()  # noqa: SIM905


def errors_of(text):
    with pytest.raises(CompileError) as refusal:
        analysed(text)
    return [diagnostic for diagnostic in refusal.value.diagnostics if diagnostic.severity == "error"]


@pytest.mark.parametrize("name", COUNTED)
def test_the_steps_run_out_with_one_located_error(name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DEFINITION_STEPS", 20_000)
    monkeypatch.setattr(limits, "STEPS_PER_CHARACTER", 0)
    (error,) = errors_of(getattr(programs, name)())
    assert (error.code, error.span.source.name) == ("limit", "test.sarek")
    assert error.message == "expanding this at compile time takes more than 20,000 steps"


@pytest.fixture
def charges(monkeypatch):
    steps, charge = [], Budget.charge
    monkeypatch.setattr(
        Budget, "charge", lambda budget, count, span: steps.append(count) or charge(budget, count, span)
    )
    return steps


_SPIN = "let rec spin n = if n < 0 then n else spin (n + 1)\n"


@pytest.mark.parametrize(
    "text",
    [
        programs.many_endless_constants(),
        programs.retried_endless_constant(),
        programs.many_endless_constants(3) + "let%pipeline p (v : int32 vector) = k1 v; k2 v; k3 v",
        _SPIN + "let () = ignore (spin 0)\n" * 3,
    ],
    ids=["kernels", "trials", "pipeline", "statements"],
)
def test_only_one_constant_runs_out_of_steps(text, charges, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONSTANT_STEPS", 5_000)
    (error,) = errors_of(text)
    assert (error.span.line, error.message) == (1, "this takes more than 5,000 steps to compute at compile time")
    assert 5_000 < sum(charges) < 10_000


@pytest.mark.parametrize("program", [programs.definitions_under_operators, programs.definitions_after_loops])
def test_the_operators_around_a_statement_look_at_it_only_once(program, monkeypatch):
    seen, look = [], statements._may_fault_to_define
    monkeypatch.setattr(statements, "_may_fault_to_define", lambda let: seen.append(let) or look(let))
    assert analysed(program(3, 10)).program.kernels
    assert max(Counter(map(id, seen)).values()) == 1


@pytest.mark.parametrize("name", WIDE)
def test_an_expression_that_does_much_work_costs_many_steps(name, monkeypatch):
    """Without its own charge, the work in each of these would take one step, and their expressions would run out."""
    monkeypatch.setattr(limits, "MAX_DEFINITION_STEPS", 300_000)
    monkeypatch.setattr(limits, "STEPS_PER_CHARACTER", 0)
    monkeypatch.setattr(limits, "MAX_KERNEL_STEPS", 100_000)
    monkeypatch.setattr(limits, "MAX_CONSTANT_STEPS", 50_000)
    (error,) = errors_of(getattr(programs, name)())
    assert error.message == "expanding this at compile time takes more than 300,000 steps"


def test_an_endless_constant_that_only_a_trial_meets_is_no_error(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONSTANT_STEPS", 5_000)
    kernels = "".join(f"let%kernel k{n} (v : int32 vector) = v.(0) <- f false v.(0)\n" for n in range(2))
    assert len(analysed(f"{_SPIN}let c = spin 0\nlet f b x = if b then c else x\n{kernels}").program.kernels) == 2


@pytest.mark.parametrize("program", [programs.missing_payloads, programs.missing_payload_in_a_loop])
def test_the_guards_follow_only_so_many_parts_of_a_value(program, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TYPE_SIZE", 100)
    assert analysed(program(3)).program.kernels
    (error,) = errors_of(program())
    assert error.message == "this has more than 100 parts that may come from past the end of a vector"


def test_the_instances_of_a_kernel_share_their_steps(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DEFINITION_STEPS", 20_000)
    monkeypatch.setattr(limits, "STEPS_PER_CHARACTER", 0)
    assert len(analysed(programs.many_instances(2, 7)).program.kernels) == 2
    (error,) = errors_of(programs.many_instances(64, 7))
    assert error.message == "expanding the instances of `k` takes more than 20,000 steps"
    (error,) = errors_of(programs.many_instances(65, 0))
    assert error.message == "this lists more instances than the limit of 64"


def test_a_requirement_is_written_out_only_up_to_the_limit():
    assert analysed(programs.doubling_requirements(5)).program.pipelines[0].requires
    (error,) = errors_of(programs.doubling_requirements())
    assert (error.code, error.span.source.name) == ("limit", "test.sarek")


def test_nested_quotients_grow_in_proportion():
    (grid,) = analysed(programs.nested_quotients(100)).program.kernels[0].grid
    assert walk.nodes_in(grid) < 1000


def test_a_long_file_has_steps_in_proportion(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DEFINITION_STEPS", 0)
    text = "".join(f"let%kernel k{n} (v : int32 vector) = if v.(0) > {n} then v.(1) <- v.(2) * 3\n" for n in range(50))
    assert len(analysed(text).program.kernels) == 50


def test_each_definition_has_steps_of_its_own(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DEFINITION_STEPS", 20_000)
    monkeypatch.setattr(limits, "STEPS_PER_CHARACTER", 0)
    count = "let rec count n = if n = 0 then 0 else count (n - 1)\n"
    constants = "".join(f"let c{n} = count 500\n" for n in range(20))
    total = " + ".join(f"c{n}" for n in range(20))
    body = f"let t = Array.make 8 ({total}) in " + "v.(0) <- Array.fold_left ( + ) 0 t; " * 20
    kernels = "".join(f"let%kernel k{n} (v : int32 vector) = {body}()\n" for n in range(20))
    assert len(analysed(count + constants + kernels).program.kernels) == 20


def test_hard_matches_count_together_and_easy_ones_do_not(monkeypatch):
    monkeypatch.setattr(coverage, "MAX_FILE_MATCH_STEPS", 30_000)
    assert analysed(programs.many_hard_matches(1, 12)).program.kernels
    messages = {error.message for error in errors_of(programs.many_hard_matches(20, 12))}
    assert messages == {"this match and those before it have too many combinations to check"}
    monkeypatch.setattr(coverage, "MAX_FILE_MATCH_STEPS", 0)
    assert analysed(programs.repeated_patterns(1)).program.kernels


@pytest.mark.parametrize(
    ("definition", "argument", "reason"),
    [
        ("f n = 1 + f (n + 1)", "0", "the recursion never ends"),
        ("f g = g 1 + f (fun x -> g x + 1)", "abs", "the recursion never ends"),
        (
            "f n = if n < 0 then 0 else 1 + f (n + 1)",
            "0",
            "the recursion never ends, or goes more than 1,000 calls deep",
        ),
        ("f n = 1 + g (n + 1) and g n = f n * 2", "0", "the recursion never ends, or goes more than 1,000 calls deep"),
        ("f n = 1 + f (n + 1)", "v.(0)", "the recursion never ends"),
        ("f n = if n > 0 then 1 + f n else 0", "1", "the recursion never ends"),
        ("f n = if n > 0 then 1 + f (n - 1) else 0", "v.(0)", "constants do not decide how deep it goes"),
    ],
)
def test_an_endless_recursion_is_found_in_steps_linear_in_the_depth(definition, argument, reason, charges):
    (error,) = errors_of(f"let rec {definition}\nlet%kernel k (v : int32 vector) = v.(0) <- f {argument}")
    assert (error.code, error.span.line, error.message) == ("recursion", 1, f"`f` cannot be unfolded: {reason}")
    assert sum(charges) < 100 * limits.MAX_CALL_DEPTH


@pytest.mark.parametrize(
    "definition",
    [
        "f n : int32 = f (n + 1)",
        'f n = pragma ["sarek.inline 3"] (1 + f (n + 1))',
        "f n = let again () = f (n + 1) in if n > 2 then n else 1 + again ()",
        "f n = if n > 2 || f (n + 1) > 0 then 1 else 0",
    ],
)
def test_a_recursion_that_only_looks_endless_or_is_a_loop_builds(definition):
    assert analysed(f"let rec {definition}\nlet%kernel k (v : int32 vector) = v.(0) <- f 0").program.kernels


def test_a_deep_recursion_that_ends_in_a_load_unfolds():
    text = """let%kernel k (v : int32 vector) =
      let rec f n = if n = 0 then v.(0) else 2 + f (n - 1) in
      v.(1) <- f 900"""
    v = np.array([5, 0], np.int32)
    sarekc.load_source(text).k(v, grid=1, block=1)
    assert v.tolist() == [5, 1805]


def test_calls_that_outgrow_the_stack_give_a_located_error():
    (error,) = errors_of(programs.sums_around_calls())
    assert (error.code, error.span.line) == ("limit", 2)
    assert error.message == "the calls of `k` nest too deeply to be inlined"


@on_deep_stack
def characters_written(text):
    program = analysed(text)
    files = [file.text for files in driver.generate_all(program, target_names()).values() for file in files]
    return sum(map(len, [*files, driver.header(program), manifest_text(driver.manifest(program))]))


@pytest.mark.parametrize(
    "program",
    [programs.nested_equality, programs.mixed_equality, programs.halving_temporaries, programs.doubling_helpers],
)
def test_twice_the_depth_gives_at_most_quadratically_more_output(program):
    assert characters_written(program(32)) < 4 * characters_written(program(16))


def test_a_large_zero_is_written_once():
    assert characters_written(programs.guarded_large_loads(20)) < 100_000


def test_large_types_compare_by_their_live_payloads(executor):
    depth = 5
    types = "type t0 = float32\n" + "".join(
        f"type t{n} = A{n} of t{n - 1} | B{n} of t{n - 1} | C{n} of t{n - 1} * int32 | D{n}\n"
        for n in range(1, depth + 1)
    )
    makers = "let make0 (code : int32) (x : float32) = x\n" + "".join(
        f"let make{n} code x = let inner = make{n - 1} (code / 4) x in match code mod 4 with "
        f"0 -> A{n} inner | 1 -> B{n} inner | 2 -> C{n} (inner, 7) | _ -> D{n}\n"
        for n in range(1, depth + 1)
    )
    kernel = f"""let%kernel k (a : int32 vector) (b : int32 vector) (x : float32 vector) (same : int32 vector) =
      let i = global_idx_x in
      same.(i) <- (if make{depth} a.(i) 0.0 = make{depth} b.(i) x.(i) then 1 else 0)"""
    cases = [
        ("01000", "01000", 0.0, 1),
        ("11111", "11111", -0.0, 1),
        ("01201", "01201", 1.0, 0),
        ("22222", "22222", np.nan, 0),
        ("00000", "10000", 0.0, 0),
        ("01000", "01001", 0.0, 0),
        ("01300", "01311", 1.0, 1),
        ("01300", "01200", 0.0, 0),
    ]
    a, b = (np.array([int(case[side][::-1], 4) for case in cases], np.int32) for side in (0, 1))
    same = np.full(len(cases), -1, np.int32)
    executor.load(types + makers + kernel).k(a, b, np.array([case[2] for case in cases], np.float32), same)
    assert same.tolist() == [case[3] for case in cases]


def test_the_runtime_visits_only_the_cases_that_elements_have():
    (kernel,) = analysed(programs.nested_variants(60)).program.kernels
    type_ = kernel.parameters[0].element
    values = random(type_, 3, np.random.default_rng(1))
    changed = values.copy()
    changed[1] = values[2]
    assert compare(values, changed, type_, Tolerance(), is_ordered=True).differing.tolist() == [1]
    assert [str(item).count("{") for item in to_json(values, type_)] == [60] * 3


@pytest.mark.parametrize("fuse", [True, False])
def test_a_chain_of_halved_temporaries_has_the_right_lengths(fuse):
    v = np.zeros(3, np.int32)
    sarekc.load_source(programs.halving_temporaries(12), fuse=fuse).p(np.arange(5000, dtype=np.int32), v)
    assert v.tolist() == [13, 14, 0]


def test_fusion_stops_at_its_allowance_and_says_so(monkeypatch):
    monkeypatch.setattr("sarekc.passes.fusion.copy_budget.MOST_COPIED_NODES", 1000)
    text = programs.many_launches(40)
    (plan,) = analysed(text).fused.plans
    sizes = [len(launch.chains[0]) for launch in plan.launches]
    assert (sizes[0], sizes[-1], sum(sizes)) == (16, 1, 80)
    assert "fusion copies at most" in plan.neighbours[-1].reason

    t0, v = np.array([0, 5], np.int32), np.zeros(2, np.int32)
    sarekc.load_source(text).p(t0, v)
    assert (t0.tolist(), v.tolist()) == ([80, 85], [79, 84])


@pytest.mark.parametrize(("last", "kept"), [(15, [0, 0, 0]), (99, [None, 0, 0]), (999, [None, None, 0])])
def test_only_as_many_nested_loops_are_unrolled_as_the_limit_allows(last, kept):
    (kernel,) = analysed(programs.nested_unrolling(3).replace("999", str(last))).simplified.kernels
    assert [loop.unroll for loop in walk.statements(kernel.body) if isinstance(loop, ir.For)] == kept


@pytest.mark.parametrize("body", ["f 1 v.(0)", "f 1 2 + f 1 3", "f 1 2u + f 1 3u"])
def test_a_literal_is_checked_in_an_arm_that_a_constant_rules_out(body):
    helper = "let f m x = match (m, x) with (0, 99999999999) -> 1 | _ -> 0\n"
    kernel = f"let%kernel k (v : int32 vector) = v.(1) <- f 1 2L; v.(0) <- {body}"
    assert {error.code for error in errors_of(helper + kernel)} == {"literal-range"}
