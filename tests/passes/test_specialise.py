import pytest

from sarekc.backends.target import target_named
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir import nodes as ir
from sarekc.ir import walk
from sarekc.passes.checks import drop_checks
from sarekc.passes.specialise import specialise
from tests.passes.helpers import analyse, body_text, expected, kernel_of, run

INTRINSICS = """
let%sarek_intrinsic (inner : int32 -> int32) = { cuda = "inner"; opencl = "inner"; default = (fun x -> x + 1) } [@@pure]
let%sarek_intrinsic (outer : int32 -> int32) = { cuda = "outer"; default = (fun x -> 2 * inner x) } [@@pure]
let%sarek_intrinsic (effect : int32 -> int32) = { cuda = "effect"; default = (fun x -> outer x + 100) }
let helper (x : int32) = outer x + 10
let%kernel first (v : int32 vector) = v.(0) <- helper v.(0)
let%kernel second (v : int32 vector) = v.(0) <- effect (helper v.(0))
"""


def specialised(kernel, target, cache=None):
    return specialise(kernel, cache, target=target_named(target))


def primitives(kernel):
    bodies = [kernel.body, *(function.body for function in walk.called_functions([kernel.body]))]
    nodes = [node for body in bodies for node in (*walk.statements(body), *walk.all_expressions(body))]
    return {node.primitive.name for node in nodes if isinstance(node, ir.Intrinsic | ir.Native)}


def refusal(text, target):
    with pytest.raises(CompileError) as raised:
        specialised(kernel_of(text), target)
    return str(raised.value)


def test_a_target_keeps_what_it_implements_and_runs_the_defaults_of_the_rest():
    kernel = kernel_of(INTRINSICS)
    assert primitives(specialised(kernel, "cuda")) == {"effect", "outer"}
    assert primitives(specialised(kernel, "opencl")) == {"inner"}
    assert primitives(specialised(kernel, "metal")) == set()
    assert run(specialised(kernel, "metal"), [1], threads=1) == run(kernel, [1], threads=1) == [[130]]


def test_kernels_go_on_sharing_a_function():
    cache = {}
    kernels = [specialised(kernel, "metal", cache) for kernel in analyse(INTRINSICS).program.kernels]
    names = [function.name for function in walk.called_functions(kernel.body for kernel in kernels)]
    assert sorted(names) == ["helper", "inner", "outer"]


def test_a_kernel_with_nothing_to_change_is_the_same_object():
    kernel = kernel_of("let%kernel k (v : int32 vector) = if v.(0) > 0 then ignore (Atomic.add v 0 (max 1 v.(1)))")
    assert specialised(kernel, "cuda") is kernel


def test_only_debug_keeps_assertions_and_printing():
    kernel = kernel_of('let%kernel k (n : int32) = assert (n > 0); Printf.printf "%d" n')
    assert body_text(drop_checks(kernel)) == ""
    assert [type(statement) for statement in drop_checks(kernel, debug=True).body] == [ir.Check, ir.Print]


def test_a_missing_implementation_names_the_intrinsic_and_the_target():
    text = """
        let%sarek_intrinsic (fast : int32 -> int32) = { cuda = "fast" } [@@pure]
        let%kernel k (v : int32 vector) = v.(0) <- fast 1 + fast 2
    """
    assert refusal(text, "vulkan") == expected("""
        k.sarek:2:44: error[no-spelling]: the intrinsic `fast` has no implementation for vulkan, and no default
           2 | let%kernel k (v : int32 vector) = v.(0) <- fast 1 + fast 2
             |                                            ^^^^^^
          hint: add `vulkan = "..."` to it, or a `default` written in Sarek
    """)


def test_a_missing_implementation_of_a_type():
    text = """
        type half2 [@@sarek.device { size = 4; cuda = "__half2" }]
        type cell = { value : half2 }
        let%kernel k (v : cell vector) = v.(0) <- v.(1)
    """
    assert refusal(text, "metal") == expected("""
        k.sarek:3:15: error[no-spelling]: the type `half2` has no implementation for metal
           3 | let%kernel k (v : cell vector) = v.(0) <- v.(1)
             |               ^
          hint: add `metal = "..."` to its `[@@sarek.device]` attribute
    """)
