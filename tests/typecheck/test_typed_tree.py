"""What lowering relies on in the typed tree."""

import pytest

from sarekc.ir.operators import Space
from sarekc.ir.target import BoundsMode, FloatMode
from sarekc.ir.types import Scalar
from sarekc.registry.entry import Form
from sarekc.typecheck import typed
from sarekc.typecheck.describe import show
from sarekc.typecheck.program import BadDefine
from sarekc.typecheck.types import resolve
from tests.typecheck.checking import check, value_of


def body(text, before=""):
    program = check(f"{before} let%kernel k (v : int vector) = {text}")
    assert program.warnings == ()
    return program.kernels[0].body


def test_literals_are_exact():
    members = value_of("let it = (-2147483648, 0xFFFF0000l, -0.1, -0.0)").definition.members
    seen = [(each.value, each.denominator, each.is_negative, each.is_bit_pattern) for _, each in members]
    assert seen == [
        (-(2**31), 1, False, False),
        (0xFFFF0000, 1, False, True),
        (1, 10, True, False),
        (0, 1, True, False),
    ]


def test_a_use_gives_the_types_of_its_generics():
    use = body("ignore (square 2L)", "let square x = x * x").arguments[0].function
    assert len(use.binding.generics) == 1
    assert [resolve(type_) for type_ in use.types] == [Scalar.INT64]


def test_a_recursive_group_shares_its_generics():
    f = value_of("let rec it x = other x and other y = it y")
    call = f.definition.body.function
    assert (f.is_recursive, call.types, call.binding.generics) == (True, (), f.generics)


def test_only_mutables_and_stored_records_are_variables():
    block = body("let a = mut 0 and b = { x = 1 } and c = { x = 2 } in b.x <- c.x; a := 1", "type p = { x : int }")
    assert [step.pattern.binding.is_variable for step in block.steps[:3]] == [True, True, False]
    assert isinstance(block.result, typed.Assign)


def test_alternatives_bind_the_same_name():
    match = value_of("type t = A of int | B of int let it t = match t with A n | B n -> n").definition.body
    first, second = match.arms[0].pattern.alternatives
    assert first.payload.binding is second.payload.binding is match.arms[0].body.binding


@pytest.mark.parametrize(
    ("binding", "space", "has_length"),
    [
        ("let%shared (s : float32) = 8", Space.SHARED, True),
        ("let%shared (s : float32) = ()", Space.SHARED, False),
        ("let%shared s = Array.create Float32 8", Space.SHARED, True),
        ("let s = create_array 8 Shared", Space.SHARED, True),
        ("let s = create_array 8 Local", Space.PRIVATE, True),
        ("let s = Array.create Float 8", Space.PRIVATE, True),
    ],
)
def test_new_memory(binding, space, has_length):
    memory = body(f"{binding} in s.(0) <- Float32.zero").steps[0].value
    assert (memory.space, memory.length is not None, show(memory.type)) == (space, has_length, "float32 array")


def test_a_superstep_ends_in_a_barrier():
    store, barrier = body("let%superstep[@divergent] load = v.(0) <- 1 in ()").steps
    assert isinstance(store.value, typed.Assign)
    assert barrier.value.function.entry.meaning is Form.BARRIER


@pytest.mark.parametrize(
    ("loop", "factor"),
    [
        ("for[@unroll] i = 0 to 1 do () done", 0),
        ("for[@unroll 4] i = 0 to 1 do () done", 4),
        ('pragma ["unroll"] (for i = 1 downto 0 do () done)', 0),
        ('pragma ["unroll 2"] (while false do () done)', 2),
        ("while[@unroll 3] false do () done", 3),
    ],
)
def test_unrolling(loop, factor):
    assert body(loop).unroll.value == factor


def test_printf_is_split_at_its_values():
    call = body(r'Printf.printf "%-4s|%i%% %08.3f %Lx %b\n%!" "ab" 1 2.0 3 true')
    assert call.texts == ("ab  |", "% ", " ", " ", "\n")
    assert call.formats == ("%d", "%08.3f", "%x", "%d")


def test_attributes_and_the_prelude():
    (kernel,) = check(
        """
        let k = [%kernel
          let module M = struct let side = 4 end in
          let twice x = 2 * x in
          fun (v : int vector) -> v.(0) <- twice M.side]
        [@@block side, 2] [@@grid Vector.length v] [@@warp 32] [@@min_blocks 2] [@@fp strict] [@@bounds none]
        """
    ).kernels
    assert (len(kernel.block), len(kernel.grid), kernel.warp.value, kernel.min_blocks.value) == (2, 1, 32, 2)
    assert (kernel.fp, kernel.bounds) == (FloatMode.STRICT, BoundsMode.NONE)
    assert kernel.block[0].binding.definition.value == 4
    assert isinstance(kernel.body.value.function.binding.definition, typed.Lambda)


def test_a_kernel_hides_a_built_in_only_in_a_pipeline():
    program = check(
        """
        let%kernel exp (v : float32 vector) = v.(0) <- exp v.(0)
        let%kernel twice (v : float32 vector) = v.(0) <- exp (exp v.(0))
        let%pipeline p (v : float32 vector) = let t = Vector.create Float32 (Vector.length v) in exp t; twice v
        """
    )
    block = program.pipelines[0].body
    assert block.steps[0].value.space is Space.VECTOR
    assert (*block.steps[1].value.kernels, *block.result.kernels) == program.kernels


def test_a_define_replaces_a_constant_and_keeps_its_type():
    binding = value_of("let base = 3 let it : int64 = 16 module M = struct let it = 0.5 end", defines={"it": "32"})
    assert (binding.definition.value, show(binding.type)) == (32, "int64")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tiel", "1", "-D tiel: test.sarek has no top-level constant `tiel`; did you mean `tile`?"),
        ("f", "1", "-D f: test.sarek has no top-level constant `f`"),
        ("gain", "2", "-D gain=2: `2` is an integer, but a float is expected; write `2.0`"),
        ("tile", "1.5", "-D tile=1.5: `1.5` is a float, but an integer is expected"),
        ("tile", "big", "-D tile=big: unknown name `big`"),
        ("tile", "1 +", "-D tile=1 +: "),
    ],
)
def test_a_bad_define(name, value, message):
    with pytest.raises(BadDefine) as failure:
        check("let tile = 16 let gain = 0.5 let f x = x", defines={name: value})
    assert str(failure.value).startswith(message)
    assert "16" not in str(failure.value)
