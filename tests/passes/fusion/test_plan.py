"""What is fused, what is left alone, and the reasons given."""

from pathlib import Path

import pytest

from sarekc import driver
from sarekc.analysis.facts import shared_bytes
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.fusion import limits
from sarekc.passes.fusion.verdict import fusion_refusal
from sarekc.syntax.decode import read_source, source_from_text

STAGES = Path(__file__).with_name("stages.sarek").read_text()
EXAMPLES = Path(__file__).parents[3] / "examples"


def analyse(text, **options):
    return driver.analyse(source_from_text("test.sarek", text), driver.Options(**options))


def plan_of(body, extra="", vectors="abcdef", **options):
    signature = " ".join(f"({name} : int32 vector)" for name in vectors)
    temporaries = "let t = Vector.create Int32 (Vector.length a) in"
    text = f"{STAGES}\n{extra}\nlet%pipeline p {signature} (n : int32) (m : int32) = {temporaries} {body}"
    return analyse(text, kernel="p", **options).fused.plans[0]


def shape_of(plan):
    """Launches are parted by `|`, the chains of one launch by spaces, and the members of a chain by `>`."""
    return " | ".join(" ".join(">".join(map(str, chain)) for chain in launch.chains) for launch in plan.launches)


@pytest.mark.parametrize(
    ("body", "shape", "reason"),
    [
        ("copy a b; add b c d", "0>1", "its own element"),
        ("copy a b; add b b c; bump c 2", "0>1>2", "its own element"),
        ("copy a b; copy c a", "0>1", "its own element"),
        ("copy a b; copy a c", "0 1", "neither writes"),
        ("copy a b; copy c d; copy b e", "0>2 1", "neither writes"),
        ("copy a b; copy a c; add b c d", "0>1>2", "its own element"),
        ("copy a b; gather b c d", "0>1", "its own element"),
        ("copy a b; sizes b c", "0 1", "neither writes"),
        ("first_blocks a b n; first_blocks b c n", "0>1", "its own element"),
        ("covered_copy a t; covered_prefix t b n; copy b c; covered_prefix c d m", "0>1>2>3", "its own element"),
        ("covered_prefix a b n; first_blocks b c n", "0 | 1", "not provably equal"),
        ("covered_counts a n; covered_with_barrier b m; copy c d", "0 1 2", "neither writes"),
        ("reverse a b; swap_pairs a c; histogram a d; strided e n", "0 1 2 3", "neither writes"),
        ("copy a b; neighbour b c", "0 | 1", "`neighbour` does not touch `b` only at the thread's global id"),
        ("neighbour a b; bump a 1", "0 | 1", "`bump` writes `a`, which `neighbour` also uses"),
        ("copy a b; gather c b d", "0 | 1", "`gather` does not touch `b` only"),
        ("neighbour a b; copy b c; copy c a", "0>1 | 2", "its own element"),
        ("copy a b; reverse b c", "0 | 1", "`reverse` has a barrier"),
        ("copy a b; histogram b c", "0 | 1", "`histogram` has atomics"),
        ("copy a b; swap_pairs b c", "0 | 1", "`swap_pairs` has warp operations"),
        ("histogram a b; histogram c b", "0 | 1", "`histogram` (call 1) writes `b`, which `histogram` (call 2)"),
        ("first_blocks a b n; first_blocks b c m", "0 | 1", "are not provably equal"),
        ("copy a b; first_blocks b c n", "0 | 1", "are not provably equal"),
        ("copy a b; narrow c", "0 | 1", "`copy` has blocks of 256 threads, and `narrow` of 64"),
        ("copy a b; narrow c; copy d e", "0 2 | 1", "blocks of 256"),
        ("copy a b; narrow c; copy c d", "0 | 1 | 2", "blocks of 256"),
        ("copy a b; narrow b; copy b c", "0 | 1 | 2", "blocks of 256"),
    ],
)
def test_launches_merge_only_where_no_result_can_change(body, shape, reason):
    plan = plan_of(body)
    assert shape_of(plan) == shape
    assert reason in plan.neighbours[0].reason


def test_a_launch_waits_for_what_an_earlier_group_writes():
    plan = plan_of("copy a b; bump c 1; neighbour b e")
    assert shape_of(plan) == "0 1 | 2"
    assert plan.neighbours[1].reason == "`copy` writes `b`, which `neighbour` also uses, so `neighbour` has to wait"


@pytest.mark.parametrize(
    ("body", "is_removed"),
    [
        ("copy a t; copy t b", True),
        ("copy a b", True),
        ("copy a t; copy t b; neighbour t c", False),
        ("histogram a t; copy t b; copy b c", False),
        ("neighbour t b; copy b c", False),
    ],
)
def test_a_temporary_goes_only_if_each_element_stays_in_its_thread(body, is_removed):
    plan = plan_of(body)
    assert [memory.name for memory in plan.removed] == ["t"] * is_removed
    assert len(plan.fused.temporaries) == (not is_removed)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ("[@@fp strict]", "", "different fp or bounds modes"),
        ("[@@warp 32]", "[@@warp 16]", "do not ask for the same warp size"),
        ("[@@block 16, 16]", "[@@block 16, 16]", "its blocks are not one row"),
    ],
)
def test_attributes_must_agree(first, second, reason):
    kernel = "let%kernel {} (x : int32 vector) = x.(global_idx_x) <- 1 {}\n"
    plan = plan_of("one a; two a", kernel.format("one", first) + kernel.format("two", second))
    assert shape_of(plan) == "0 | 1"
    assert reason in plan.neighbours[0].reason


def test_verdicts_say_why():
    program = analyse("""
        let%sarek_intrinsic (quick : float32 -> float32) = { cuda = "__expf(%s)"; default = (fun x -> exp x) } [@@pure]
        let twice x = quick (quick x)
        let%kernel plain (x : int32 vector) = x.(global_idx_x) <- grid_dim_x
        let%kernel native (x : int32 vector) = [%native { cuda = "__nanosleep(1);"; default = () }]
        let%kernel intrinsic (x : float32 vector) = x.(global_idx_x) <- twice x.(global_idx_x)
        let%kernel prints (x : int32 vector) = Printf.printf "%d" global_idx_x
        let%kernel rows (x : int32 vector) = x.(block_idx_y) <- 1 [@@grid 1, 4]
        let%kernel gridless (x : int32 vector) = x.(block_idx_y) <- 1
    """).program
    assert {kernel.name: fusion_refusal(kernel) for kernel in program.kernels} == {
        "plain": None,
        "native": "it has native code",
        "intrinsic": "it uses the user intrinsic `quick`",
        "prints": "it prints, and fusion would change the order of the lines",
        "rows": "its grid has more than one dimension",
        "gridless": "it reads a y or z position and has no grid attribute",
    }


def test_shared_arrays_cost_the_largest_and_not_the_sum():
    same = plan_of("reverse a b; reverse a c").fused.launches[0].kernel
    assert [(array.length, array.overlay) for array in same.shared] == [(256, 0)]
    mixed = plan_of("reverse a b; rotate a c; reverse a d").fused.launches[0].kernel
    assert len({array.overlay for array in mixed.shared} - {0}) == len(mixed.shared) == 2
    assert shared_bytes(mixed) == 2048


def test_a_group_keeps_within_its_limits():
    many = [f"v{index}" for index in range(48)]
    triples = "; ".join(f"add {' '.join(many[start : start + 3])}" for start in range(0, 48, 3))
    plan = plan_of(triples, vectors=["a", *many])
    assert [len(launch.chains) for launch in plan.launches] == [10, 6]
    assert f"at most {limits.MOST_VECTORS} vectors" in plan.neighbours[9].reason

    plan = plan_of("; ".join(["bump a 1"] * 20))
    assert [len(launch.chains[0]) for launch in plan.launches] == [limits.MOST_MEMBERS, 4]

    large = "let%kernel {0} (x : int32 vector) = let%shared (s : {0}) = 3000 in s.(0) <- {1}; barrier ()\n"
    plan = plan_of("int32 a; float32 b", large.format("int32", "1") + large.format("float32", "1.0"))
    assert "this would need 24000" in plan.neighbours[0].reason


def test_fused_kernels_have_free_names_and_name_their_members():
    text = f"""{STAGES}
        let%kernel p_0 (x : int32 vector) = x.(global_idx_x) <- 0
        let%pipeline p (a : int32 vector) (b : int32 vector) = copy a b; bump b 1"""
    kernel = analyse(text).fused.program.kernels[-1]
    assert (kernel.name, kernel.members) == ("p_1", ("copy", "bump"))
    comments = [statement.text for statement in walk.statements(kernel.body) if isinstance(statement, ir.Comment)]
    assert comments == ["copy on a, b", "bump on b"]


def test_turned_off_it_changes_nothing():
    plan = plan_of("copy a t; copy t b", fuse=False)
    assert plan.fused is plan.source
    assert (shape_of(plan), plan.neighbours[0].reason) == ("0 | 1", "fusion is turned off")


@pytest.mark.parametrize(("name", "shape"), [("fused_chain", "0>1>2>3"), ("fused_batch", "0 1 2 3 4 5 6 7")])
def test_each_example_is_one_launch_with_no_temporary(name, shape):
    (plan,) = driver.analyse(read_source(EXAMPLES / f"{name}.sarek"), driver.Options()).fused.plans
    assert (shape_of(plan), plan.fused.temporaries) == (shape, ())


def test_the_example_of_the_manual_is_one_launch():
    manual = (EXAMPLES.parent / "docs" / "pipelines.md").read_text()
    (plan,) = analyse(manual.split("```ocaml")[1].split("```")[0]).fused.plans
    assert (shape_of(plan), plan.fused.launches[0].kernel.name, plan.fused.temporaries) == ("0>1 2", "layer_0", ())
