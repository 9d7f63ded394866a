import json

from tests.cli.calling import write

MISLEADING = "let%kernel k (v : int32 vector) (n : int32) =\n  if n > 0 then\n    v.(0) <- 1;\n    v.(1) <- 2\n"


def codes(result):
    return ["{severity}[{code}]".format(**json.loads(line)) for line in result.err.splitlines()]


def test_only_the_flag_gives_the_warnings(sarekc):
    write("k.sarek", MISLEADING)
    assert sarekc("check", "k.sarek", "--werror").err == ""
    assert sarekc("check", "k.sarek", "--lint").err.startswith("k.sarek:4:5: warning[misleading-indentation]")
    assert "error[misleading-indentation]" in sarekc("check", "k.sarek", "--lint", "--werror", status=1).err


def test_a_file_with_errors_is_linted_too(sarekc):
    text = MISLEADING + "let broken = (\n"
    result = sarekc("check", "-", "--lint", "--diagnostics", "json", stdin=text, status=1)
    assert codes(result) == ["warning[misleading-indentation]", "error[syntax]"]
