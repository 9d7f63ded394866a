"""What `sarekc fmt` does to files. The style is tested in tests/formatting."""

import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from sarekc.formatting import saved
from tests.cli.calling import ADD, WRONG, environment, finish, start, tree, write

UNTIDY = "(* é *)\nlet a=f {|b\n c|}  ( 1 )\nlet d=2"
TIDY = "(* é *)\nlet a =\n  f\n    {|b\n c|}\n    (1)\nlet d = 2\n"
BROKEN = "let a  = (1 +\nlet b = 2\n"


def test_files_are_formatted_in_place_and_a_formatted_one_is_not_written(sarekc):
    untidy, before = write("untidy.sarek", UNTIDY), Path("add.sarek").stat()
    assert sarekc("fmt", "add.sarek", untidy, untidy) == (0, "", "")
    assert untidy.read_text(encoding="utf-8") == TIDY
    after = Path("add.sarek").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_check_prints_a_diff_and_writes_nothing(sarekc):
    write("untidy.sarek", "let a = 1\nlet b=2")
    before = tree()
    assert sarekc("fmt", "--check", "add.sarek") == (0, "", "")
    result = sarekc("fmt", "--check", "add.sarek", "untidy.sarek", status=1)
    assert result.out == (
        "--- untidy.sarek\n+++ untidy.sarek\n@@ -1,2 +1,2 @@\n"
        " let a = 1\n-let b=2\n\\ No newline at end of file\n+let b = 2\n"
    )
    assert result.err == "sarekc: error: untidy.sarek is not formatted; run again without --check\n"
    assert tree() == before


def test_a_diff_cannot_control_a_terminal(sarekc, monkeypatch):
    monkeypatch.setattr("sarekc.cli.console.is_terminal", lambda _: True)
    monkeypatch.setenv("NO_COLOR", "1")
    assert "+let a = 1 (* \\x1b[2J *)\n" in sarekc("fmt", "--check", "-", stdin="let a=1 (* \x1b[2J *)", status=1).out


def test_a_dash_is_a_filter(sarekc):
    assert sarekc("fmt", "-", stdin=UNTIDY).out == TIDY
    assert sarekc("fmt", "-", stdin=ADD).out == ADD
    assert sarekc("fmt", "-", "--check", stdin=ADD).out == ""
    assert sarekc("fmt", "-", "--check", stdin=UNTIDY, status=1).out.startswith("--- <stdin>\n")
    assert sarekc("fmt", "-", stdin=BROKEN, status=1).out == ""


@pytest.mark.parametrize(
    "content",
    [BROKEN.encode(), b"let%kernel k  = 1", b"let a  = 1x", b"let a  = \xe9", b"\x89PNG\0\0\xff", b"let a  = (* b"],
)
def test_a_file_with_syntax_errors_is_untouched_and_the_others_are_formatted(sarekc, content):
    Path("broken.sarek").write_bytes(content)
    untidy = write("untidy.sarek", UNTIDY)
    assert sarekc("fmt", "broken.sarek", untidy, status=1).err == sarekc("check", "broken.sarek", status=1).err
    assert Path("broken.sarek").read_bytes() == content
    assert untidy.read_text(encoding="utf-8") == TIDY


def test_a_file_with_only_type_errors_is_formatted(sarekc):
    assert sarekc("fmt", "-", stdin=WRONG).out == WRONG.replace(" = ", " =\n  ")


def test_a_host_file_is_refused(sarekc):
    host = write("host.ml", "let a=1")
    refusal = json.loads(sarekc("fmt", host, "--diagnostics", "json", status=1).err)
    assert (refusal["file"], refusal["code"]) == ("host.ml", "unsupported")
    assert host.read_text() == "let a=1"


@pytest.mark.parametrize("other", ["missing.sarek", "."])
def test_no_file_changes_if_one_cannot_be_read(sarekc, other):
    write("untidy.sarek", UNTIDY)
    before = tree()
    assert f"cannot read {other}" in sarekc("fmt", "untidy.sarek", other, status=2).err
    assert tree() == before


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        ("", "latin-1"),
        *(
            (mark, each)
            for mark in ("", "\ufeff")
            for each in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
        ),
    ],
)
def test_a_file_is_saved_as_it_was(sarekc, mark, encoding, line_end):
    path = Path("saved.sarek")
    path.write_bytes((mark + UNTIDY.replace("\n", line_end)).encode(encoding))
    sarekc("fmt", path)
    assert path.read_bytes() == (mark + TIDY.replace("\n", line_end)).encode(encoding)
    sarekc("fmt", "--check", path)


def test_mixed_line_ends_change_only_with_something_else():
    assert (
        saved.format_bytes("k.sarek", b"let a=1\nlet b=2\r\nlet c=3\r\n") == b"let a = 1\r\nlet b = 2\r\nlet c = 3\r\n"
    )
    assert saved.format_bytes("k.sarek", b"let a = 1\nlet b = 2\r\n") == b"let a = 1\nlet b = 2\r\n"


def test_damaged_characters_are_kept_or_refused(sarekc):
    assert saved.format_bytes("k.sarek", b'let a="\xff\xe2\x82"') == b'let a = "\xff\xe2\x82"\n'
    path, content = Path("wide.sarek"), "let a=1 (* ".encode("utf-32") + b"\xff" * 4 + " *)".encode("utf-32")[4:]
    path.write_bytes(content)
    assert "wide.sarek:1:12: error[syntax]: this is not UTF-32" in sarekc("fmt", path, status=1).err
    assert path.read_bytes() == content


def test_a_file_does_not_grow_past_what_the_compiler_reads(sarekc, monkeypatch):
    monkeypatch.setattr(saved, "MAX_FILE_BYTES", len("let a=1"))
    assert "error[limit]" in sarekc("fmt", "-", stdin="let a=1", status=1).err


def test_a_link_is_followed_and_the_mode_is_kept(sarekc):
    real = write("folder/real.sarek", UNTIDY)
    real.chmod(0o640)
    Path("link.sarek").symlink_to(real)
    sarekc("fmt", "link.sarek")
    assert Path("link.sarek").is_symlink()
    assert (real.read_text(encoding="utf-8"), stat.S_IMODE(real.stat().st_mode)) == (TIDY, 0o640)
    assert list(tree("folder")) == ["real.sarek"]


def test_a_pipe_is_not_written_back_to():
    result = finish(start("fmt", "/dev/stdin", stdin=subprocess.PIPE), UNTIDY.encode())
    assert (result.status, result.out) == (2, "")
    assert "not a regular file" in result.err


def test_the_compiler_is_not_loaded():
    script = "import sys; from sarekc.cli.main import main; main(['fmt', 'add.sarek']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True).split()
    assert "sarekc.formatting" in loaded
    assert {"numpy", "jinja2", "sarekc.driver"}.isdisjoint(loaded)
