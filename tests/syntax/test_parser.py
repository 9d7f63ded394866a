"""What correct programs parse to."""

from fractions import Fraction

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.limits import MAX_BRACKET_DEPTH, MAX_LITERAL_LENGTH, MAX_TREE_DEPTH
from sarekc.diagnostics.span import Source
from sarekc.syntax import ast
from sarekc.syntax.literals import exact_value
from sarekc.syntax.parser import parse_type
from tests.syntax.printing import expression, items, show


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("1 + 2 lsl 3", "(1 + (2 lsl 3))"),
        ("6 land 3 = 2", "((6 land 3) = 2)"),
        ("f x -1", "((f x) - 1)"),
        ("x:=!x", "(x := (! (x)))"),
        ("v.%[i]", "(v).(i)"),
        ("f m.{i + 1, j}.x", "(f ((m).{(i + 1), j}).x)"),
        ("M.t.{i, j, k} <- !r.{0, 1}", "((M.t).{i, j, k} <- ((! (r))).{0, 1})"),
        ("{ M.x; y : int = 1; }", "{ M.x = x; y = (1 : int) }"),
        ("M.N.(a + b)", "(let open M.N in (a + b))"),
        ("function 0 -> a | _ -> b", "(fun subject -> (match subject with 0 -> a | _ -> b))"),
        ("let f x : int = x in f", "(let f = (fun x -> (x : int)) in f)"),
        ("let ( +| ) a b = a in 1 +| 2", "(let ( +| ) = (fun a b -> a) in (1 +| 2))"),
        ("let { x; y = _; _ } : t = r in x", "(let ({ x = x; y = _ } : t) = r in x)"),
        ("(let x = 1 in a); x", "((let x = 1 in a); x)"),
        ("let pragma = 1 in pragma", "(let pragma = 1 in pragma)"),
        ("a (* (* \"*)\" '\"' *) don't {|*)|} *) + b", "(a + b)"),
    ],
)
def test_expression(text, tree):
    assert show(expression(text)) == tree


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("010l", ("int", 10, "l", True)),
        ("1_000U", ("int", 1000, "U", True)),
        ("0xFFFF0000l", ("int", 0xFFFF0000, "l", False)),
        ("0x1e5", ("int", 0x1E5, "", False)),
        ("0b101u", ("int", 5, "u", False)),
        ("0o17L", ("int", 15, "L", False)),
        ("-2147483648l", ("int", -(2**31), "l", True)),
        ("-.0.", ("float", "-0.", "", True)),
        ("1_0.5e-3G", ("float", "10.5e-3", "G", True)),
        ("1e5", ("float", "1e5", "", True)),
        ("0x1.8p3", ("float", "0x1.8p3", "", False)),
        ('"a\\n\\065\\x41\\o101\\u{e9}\\195\\169\\"\\\n   b"', ("string", 'a\nAAA\xe9\xe9"b', "", True)),
        ('{c|"|}\\n|c}', ("string", '"|}\\n', "", True)),
    ],
)
def test_literal(text, expected):
    literal = expression(text)
    assert (literal.kind, literal.value, literal.suffix, literal.is_decimal) == expected


def test_a_minus_that_must_wrap_stays_an_operation():
    assert [show(expression(text)) for text in ("-1u", "- -1")] == ["(- (1u))", "(- ((-1)))"]


def test_floats_are_read_exactly():
    values = [exact_value(text) for text in ("0.1", "-2.5e-3", "0x1.8p3", "-0x1.p-1", "7.")]
    assert values == [Fraction(1, 10), Fraction(-1, 400), 12, Fraction(-1, 2), 7]
    assert exact_value("1e99999999999") > 2**1024


def test_a_span_takes_in_the_brackets_of_its_parts():
    product = expression("  (a + b) * v.(i) ")
    assert [node.span.text for node in (product, product.function, *product.arguments)] == [
        "(a + b) * v.(i)",
        "*",
        "a + b",
        "v.(i)",
    ]


def test_type():
    assert show(parse_type(Source("t", "'v vector -> int * _ -> ('a, b) M.t"))) == (
        "(('v) vector -> ((int * _) -> ('a, b) M.t))"
    )


def test_kernel():
    (kernel,) = items("""
        let%kernel[@block 16, tile] k (v : float32 vector) (n : int32) =
          let%shared (s : float32) = 256 in
          let%superstep[@divergent] load = s.(0) <- v.(0) in
          for[@unroll 4] i = 0 to 3 do () done;
          pragma ["unroll"] (while true do () done);
          [%native { cuda = "x"; default = () }]
        [@@fp strict]""")
    assert (kernel.name, kernel.span.text, len(kernel.parameters)) == ("k", "k", 2)
    assert [(each.name, [*map(show, each.arguments)]) for each in kernel.attributes] == [
        ("block", ["16", "tile"]),
        ("fp", ["strict"]),
    ]
    shared, superstep, loop, pragma = kernel.body.steps
    assert (shared.variable.name, show(shared.element), shared.value.value) == ("s", "float32", 256)
    assert (superstep.name, superstep.attributes[0].name) == ("load", "divergent")
    assert loop.attributes[0].arguments[0].value == 4
    assert pragma.options[0].value == "unroll"
    assert [name.name for name, _ in kernel.body.result.fields] == ["cuda", "default"]


def test_embedded_kernel():
    (kernel,) = items("""
        let k = [%kernel
          let open Std in
          let module T = struct type t = { x : int } end in
          let twice x = x + x in
          fun (a : int vector) -> fun (n : int) -> a.(0) <- twice n] [@@block 8]""")
    assert [type(step) for step in kernel.prelude] == [ast.Open, ast.Module, ast.Open, ast.Let]
    assert (kernel.name, len(kernel.parameters), type(kernel.body)) == ("k", 2, ast.Store)
    assert kernel.attributes[0].name == "block"


def test_items():
    warning, include, types, device, intrinsic, alias, opening, pipeline = items("""
        [@@@warning "-27"]
        let%sarek_include _ = "defs.sarek";;
        type 'a r = { mutable x : 'a } [@@sarek.type] and v = | A | B of int * float and n = M.t
        type half2 [@@sarek.device { size = 4 }]
        let%sarek_intrinsic (f : float32 -> float32) = { cuda = "__expf(%s)" } [@@pure]
        module S = Sarek_stdlib.Std
        open! S
        let%pipeline p (x : int vector) = a x; b x""")
    assert (warning.name, include.path, device.declarations[0].attributes[0].name) == (
        "warning",
        "defs.sarek",
        "sarek.device",
    )
    record, variant, synonym = types.declarations
    assert (record.parameters[0].name, record.fields[0].name, show(synonym.alias)) == ("a", "x", "M.t")
    assert [(each.name, each.payload and show(each.payload)) for each in variant.constructors] == [
        ("A", None),
        ("B", "(int * float)"),
    ]
    assert (intrinsic.name, intrinsic.attributes[0].name) == ("f", "pure")
    assert (str(alias.body), str(opening.module), pipeline.is_pipeline) == ("Sarek_stdlib.Std", "S", True)


def test_a_chain_is_flat_however_long():
    assert len(expression("let x = 1 in f x; " * MAX_TREE_DEPTH + "x").steps) == 2 * MAX_TREE_DEPTH


def test_what_people_generate_is_within_the_limits():
    assert isinstance(expression("1" + " + 1" * 3000), ast.Apply)
    assert isinstance(expression("if a then 1 else " * 1000 + "0"), ast.If)
    assert len(expression("match x with " + "| 1 -> 2 " * 1000).cases) == 1000


@pytest.mark.parametrize(
    "text",
    ["(" * (MAX_BRACKET_DEPTH + 1), "a" + "+a" * MAX_TREE_DEPTH, "1" * (MAX_LITERAL_LENGTH + 1)],
    ids=["brackets", "depth", "number"],
)
def test_past_a_limit_the_refusal_is_short(text):
    with pytest.raises(CompileError) as caught:
        expression(text)
    assert [diagnostic.code for diagnostic in caught.value.diagnostics] == ["limit"]
    assert len(str(caught.value)) < 500
