import pytest

from sarekc.diagnostics.span import Source
from sarekc.lint.skipped_kernels import skipped_kernels
from sarekc.syntax.parser import parse_partial_file

FUN = "fun (v : int32 vector) -> v.(0) <- 1"
REST = "k (v : int32 vector) = v.(0) <- 1"
GOOD = f"let%kernel {REST}\nlet e = [%kernel {FUN}]\n"


def warnings(text, name="host.ml"):
    source = Source(name, text)
    return list(skipped_kernels(parse_partial_file(source), source))


@pytest.mark.parametrize(
    ("text", "blamed", "hint"),
    [
        (f"let%kernal {REST}", "let%kernal", "did you mean `let%kernel`?"),
        (f"let%Kernel {REST}", "let%Kernel", "did you mean `let%kernel`?"),
        (f"let%sarek.kernel {REST}", "let%sarek.kernel", "did you mean `let%kernel`?"),
        (f"let%pipline {REST}", "let%pipline", "did you mean `let%pipeline`?"),
        (f"let k = [%kernell {FUN}]", "[%kernell", "did you mean `[%kernel`?"),
        (f"let k = [%\n  kernel {FUN}]", "[%\n  kernel", "did you mean `[%kernel`?"),
        (f"let k = [%pipeline {FUN}]", "[%pipeline", "a pipeline is written"),
        (f"[%%kernel let {REST}]", "[%%kernel", "a kernel is written"),
        (f"let k = {{%kernel|{FUN}|}}", "{%kernel|", "a kernel is written"),
        ("let k = fun%kernel (v : int32 vector) -> ()", "fun%kernel", "a kernel is written"),
        (f"let[@kernel] {REST}", "[@kernel", "a kernel is written"),
        (f"let {REST} [@@kernel]", "[@@kernel", "a kernel is written"),
        (f"let x = 1 [@@test [%kernel {FUN}]]", "[%kernel", "attributes"),
        (f"[@@@test let%kernel {REST}]", "let%kernel", "attributes"),
        (f"module type S = sig let%pipeline {REST} end", "let%pipeline", "signatures"),
    ],
)
def test_skipped(text, blamed, hint):
    [warning] = warnings(f"{GOOD}{text}\n{GOOD}")
    assert (warning.span.start, warning.span.text) == (len(GOOD) + text.index(blamed), blamed)
    assert hint in warning.hint
    if "did you mean" in hint:
        assert warnings(text.replace(warning.fix.span.text, warning.fix.replacement)) == []


@pytest.mark.parametrize(
    "text",
    [
        "let%test _ = [%sexp 1] [@@deriving show]",
        '(* let%kernal *) let s = "[%kernal"',
        "let r = size % kernel + (size) % kernel",
        "let r = if %",
        f"let () = run (List.map f [ [%kernel {FUN}]; [%kernel let n = 1 in {FUN}] ])",
        f"module F (X : S) = struct let%kernel {REST} end",
        f"let f () = let%kernel {REST} in k",
        "let%kernel broken (v : int32 vector) = if",
    ],
)
def test_not_skipped(text):
    assert warnings(GOOD + text) == []


def test_in_a_sarek_file_it_is_a_syntax_error_instead():
    assert warnings(f"let%kernal {REST}", "k.sarek") == []
