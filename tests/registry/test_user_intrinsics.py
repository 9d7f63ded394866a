"""Intrinsics and types that users add: in Sarek source, and through `sarekc.Registry`."""

import numpy as np
import pytest

import sarekc
from sarekc.ir.target import target_names
from tests.support.executors import executor_named


def everywhere(spelling):
    return dict.fromkeys(target_names(), spelling)


def record(spelling, **others):
    return "; ".join(f'{target} = "{others.get(target, spelling)}"' for target in target_names())


def results(executor, declarations, expressions, **options):
    """The int32 value of each expression, where `v` holds 0, 1, 2, ..."""
    out = np.zeros(len(expressions), np.int32)
    body = ";\n".join(f"  out.({k}) <- ({text})" for k, text in enumerate(expressions))
    program = executor.load(
        f"{declarations}\nlet%kernel k (v : int32 vector) (out : int32 vector) =\n{body}", **options
    )
    program.k(np.arange(8, dtype=np.int32), out, grid=1, block=1)
    return out.tolist()


def refusal(text, target, **options):
    with pytest.raises(sarekc.CompileError) as caught:
        sarekc.compile_source(text, target=target, **options)
    (diagnostic,) = caught.value.diagnostics
    return diagnostic


def test_each_target_uses_its_own_spelling_or_the_default(executor):
    declarations = """
      let%sarek_intrinsic (which : int32) = { cuda = "1"; opencl = "2"; vulkan = "3"; metal = "4"; default = 5 }
      let%sarek_intrinsic (some : int32 -> int32) = { cuda = "%s + 10"; default = (fun x -> x + 20) } [@@pure]"""
    expected = {"cuda": [1, 11], "opencl": [2, 21], "vulkan": [3, 21], "metal": [4, 21], None: [5, 21]}
    assert results(executor, declarations, ["which", "some v.(1)"]) == expected.get(executor.target, expected[None])


@pytest.mark.parametrize("attribute", ["", "[@@pure]"])
def test_arguments_are_bracketed_and_evaluated_once_in_order(executor, attribute):
    declarations = f"""
      let%sarek_intrinsic (times : int32 -> int32 -> int32) = {{ {record("%s * %s")}; default = ( * ) }} {attribute}
      let%sarek_intrinsic (less : int32 -> int32 -> int32) = {{ {record("%s-%s")}; default = ( - ) }} {attribute}
      let%sarek_intrinsic (least : int32 -> int32 -> int32) = {{ {record("min", cpu="(int32_t)fmin")}; default = min }}
      {attribute}"""
    cases = {
        "times (v.(1) lor v.(2)) (v.(3) lxor v.(6))": 15,
        "less v.(7) v.(2) / v.(2)": 2,
        "less v.(7) (-3)": 10,
        "less (Atomic.add v 0 1) (Atomic.add v 0 1)": -1,
        "v.(0)": 2,
        "least v.(5) v.(4)": 4,
    }
    assert results(executor, declarations, cases) == list(cases.values())


def test_native_code(executor):
    snippet = f"let x = v.(3) and y = mut 1 in [%native {{ {record('${y} = ${x} * 7;')}; default = (y := x * 7) }}]; y"
    assert results(executor, "", [snippet]) == [21]


@pytest.mark.parametrize("target", ["opencl", "vulkan", "metal"])
def test_a_target_never_borrows_a_spelling(target):
    diagnostic = refusal(
        'let%sarek_intrinsic (nap : int32 -> int32) = { cuda = "__brev" }\n'
        "let%kernel k (v : int32 vector) = v.(0) <- nap v.(1)",
        target,
    )
    assert "nap" in diagnostic.message
    assert target in diagnostic.message.lower()
    assert diagnostic.span.line == 2


def test_a_registry_adds_functions_records_and_variants(executor):
    registry = sarekc.Registry()
    registry.add_intrinsic(
        "Mine.Deep.mad", "int32 -> int32 -> int32", host=lambda x, y: 3 * x + y, **everywhere("3 * %s + %s")
    )
    registry.add_intrinsic("Mine.answer", "int32", host=lambda: 42, pure=True, **everywhere("42"))
    registry.add_intrinsic("Int32.twice", "int32 -> int32", host=lambda x: 2 * x, pure=True, **everywhere("%s * 2"))
    registry.add_record("Mine.point", {"x": "int32", "y": "int32"})
    registry.add_variant("mark", {"Nowhere": None, "At": "Mine.point"})
    declarations = "let size = function Nowhere -> 0 | At { Mine.x; y } -> x * y"
    cases = {
        "Mine.Deep.mad v.(2) v.(1) * 2": 14,
        "Mine.(answer + Deep.mad 1 1)": 46,
        "Int32.(twice (add v.(2) 1))": 6,
        "size (At { Mine.x = v.(3); y = v.(4) }) + size Nowhere": 12,
    }
    assert results(executor, declarations, cases, registry=registry) == list(cases.values())


PAIR = {"cuda": "int2", "opencl": "int2", "vulkan": "ivec2", "metal": "int2"}


@pytest.mark.parametrize("in_source", [True, False])
def test_a_device_type_is_stored_and_passed_to_intrinsics(in_source):
    registry, declarations = sarekc.Registry(), ""
    if in_source:
        declarations = f"""
          type pair [@@sarek.device {{ size = 8; {"; ".join(f'{key} = "{text}"' for key, text in PAIR.items())} }}]
          let%sarek_intrinsic (second : pair -> int32) = {{ {record("%s.y")} }} [@@pure]\n"""
    else:
        registry.add_type("pair", size=8, **PAIR)
        registry.add_intrinsic("second", "pair -> int32", pure=True, **everywhere("%s.y"))
    text = (
        declarations
        + "let%kernel k (v : pair vector) (out : int32 vector) = out.(global_idx_x) <- second v.(global_idx_x)"
    )
    for name in ("opencl", "vulkan"):
        out = np.zeros(4, np.int32)
        executor_named(name).load(text, registry=registry).k(np.arange(8, dtype=np.int32).view("V8"), out)
        assert out.tolist() == [1, 3, 5, 7]


def test_an_added_intrinsic_with_no_spelling_for_the_target_is_refused():
    registry = sarekc.Registry()
    registry.add_intrinsic("Fast.exp", "float32 -> float32", cuda="__expf", pure=True)
    text = "let%kernel k (v : float32 vector) = v.(0) <- Fast.exp v.(1)"
    assert "__expf(v[1])" in "".join(sarekc.compile_source(text, target="cuda", registry=registry).files.values())
    message = refusal(text, "metal", registry=registry).message
    assert "Fast.exp" in message
    assert "metal" in message.lower()


@pytest.mark.parametrize("signature", ["flaot32 -> float32", "float32 ->"])
def test_a_wrong_signature_is_a_diagnostic(signature):
    registry = sarekc.Registry()
    registry.add_intrinsic("odd", signature, cuda="odd")
    with pytest.raises(sarekc.CompileError):
        sarekc.compile_source(
            "let%kernel k (v : float32 vector) = v.(0) <- odd v.(1)", target="cuda", registry=registry
        )
