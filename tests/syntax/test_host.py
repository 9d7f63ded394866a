"""Finding Sarek's parts in OCaml host files."""

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source
from sarekc.syntax import ast
from sarekc.syntax.parser import parse_file
from tests.syntax.printing import items

KERNEL = "[%kernel fun (v : int32 vector) -> v.(0) <- 1]"


def outline(found):
    def line(item):
        match item:
            case ast.Module(name, ast.Name() as path):
                return f"{name}={path}"
            case ast.Module(name, body):
                return f"{name}({outline(body)})"
            case ast.Open(module):
                return f"open:{module}"
            case ast.Types(declarations):
                return "type:" + ",".join(declaration.name for declaration in declarations)
            case ast.Let(_, bindings):
                return "let:" + ",".join(binding.pattern.name for binding in bindings)
            case ast.Include(path):
                return path
        return item.name + "".join(f"@{attribute.name}" for attribute in item.attributes)

    return " ".join(map(line, found))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let a = K let b = snd K", "a b"),
        ("let () = run K; run K", "kernel kernel_2"),
        ("let k = K let k = K let k_2 = K", "k k_3 k_2"),
        ("let outer x = let inner = K in let _, y = K in launch K", "inner outer outer_2"),
        ("let rec a () = K and b () = K and () = K", "a b kernel"),
        ("let a = match x with A -> let n = 1 in n | B -> 2 let () = f K", "kernel"),
        ("let a = 1;; run K", "kernel"),
        ("let[@block 8] a = K [@@fp strict] let b = (snd K) [@@warp 32]", "a@block@fp b@warp"),
        ("let () = let%kernel a (v : int vector) = let i = 0 in v.(i) <- 1 in run a", "a"),
        ("let%kernel a (v : int vector) = () [@@block 4] let x = [1]", "a@block"),
        ("type float32 = float type p = { x : float32 } [@@sarek.type] [@@deriving show]", "type:p"),
        ("type a = string list and b = A [@@sarek.type_private]", "type:b"),
        ("let[@sarek.module] f x = x let g x = x let h x = x [@@sarek.module_private]", "let:f let:h"),
        ("open Sarek module Std = Sarek_stdlib.Std module S = Set.Make (Int)", "open:Sarek Std=Sarek_stdlib.Std"),
        ("module A = struct let x = 1 end module B : S = struct let[@sarek.module] f = 1 end", "B(let:f)"),
        ("module F (X : sig type t val x : t end) = struct let k = K end", "F(k)"),
        ("module A = (struct type t = T [@@sarek.type] end : S with type u = int) let k = K", "A(type:t) k"),
        ("include struct let[@sarek.module] n = 1 end", "let:n"),
        ("let a = let open M in K let b = let open N in 1 let c = K", "struct(open:M a) c"),
        ("let a = let[@sarek.module] n = 1 in K", "struct(let:n a)"),
        ("let a = let module M = struct let k = K end in ()", "struct(M(k))"),
        ("class c = object val x = 1 method m = K end let%test _ = f K", "kernel kernel_2"),
        ('let%sarek_include _ = "d.ml" let%sarek_intrinsic (f : int) = { cuda = "1" }', "d.ml f"),
        ("""let s = "K\\"" ^ {x|K|}|x} (* K "*)" *) let c = ['"'; '('; '\\''] let q = {%sql|K|} let k = K""", "k"),
        ("let f ~a ?(b = `A) (type t) (module M : S) = try a#m.{0} with exception E -> a.[1] let k = K", "k"),
    ],
)
def test_what_is_found(text, expected):
    assert outline(items(text.replace("K", KERNEL), "host.ml")) == expected


def test_host_names():
    text = "let n = 1 let f ~a (b : t) = let c, d = e in fun g -> for i = 0 to 1 do () done let[@sarek.module] m = 1"
    file = parse_file(Source("host.ml", text))
    assert (file.is_host, sorted(file.host_names)) == (True, ["a", "b", "c", "d", "f", "g", "i", "n"])


def test_each_broken_kernel_is_reported_where_it_is():
    with pytest.raises(CompileError) as caught:
        items("let a = [%kernel fun v -> v[0]]\nlet x = [1]\nlet b = [%kernel fun v -> if v]", "host.ml")
    assert [repr(diagnostic.span) for diagnostic in caught.value.diagnostics] == ["host.ml:1:28", "host.ml:3:27"]


def test_an_open_comment_does_not_silently_hide_kernels():
    with pytest.raises(CompileError, match="comment is never closed"):
        items(f"let a = 1 (* oops\nlet k = {KERNEL}", "host.ml")


def test_nesting_is_limited():
    with pytest.raises(CompileError, match="nested deeper than the limit"):
        items("let a = " * 5000, "host.ml")
