"""Files as people save them."""

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.limits import MAX_FILE_BYTES
from sarekc.syntax.decode import decode_source, read_source
from sarekc.syntax.parser import parse_file

TEXT = "(* café *)\nlet a =\n\t1"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_every_way_of_saving_gives_the_same_text(encoding, line_end):
    mark = "\ufeff" if encoding.endswith("e") else ""
    source = decode_source("k.sarek", (mark + TEXT.replace("\n", line_end)).encode(encoding))
    assert source.text == TEXT
    assert len(parse_file(source).items) == 1


def test_a_latin_1_comment_parses_and_does_not_spoil_the_other_lines():
    source = decode_source("k.sarek", "(* 核 *)\n".encode() + b"(* caf\xe9*) let a = 1")
    assert source.text == "(* 核 *)\n(* caf\ufffd*) let a = 1"
    assert len(parse_file(source).items) == 1


def test_latin_1_in_the_ocaml_of_a_host_file_is_skipped():
    source = decode_source("k.ml", b"let c = '\xe9' let caf\xe9 = \"\xe0\" let k = [%kernel fun () -> ()]")
    assert [item.name for item in parse_file(source).items] == ["k"]


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le"])
def test_utf_16_needs_no_mark(encoding):
    assert decode_source("k.sarek", TEXT.encode(encoding)).text == TEXT


def test_a_binary_file_gets_one_error():
    with pytest.raises(CompileError, match="this is not a text file") as caught:
        parse_file(decode_source("k.sarek", b"\x7fELF\2\1\1\0\0\0\nlet )\nlet )"))
    assert len(caught.value.diagnostics) == 1


def test_a_file_past_the_limit_is_refused(tmp_path):
    path = tmp_path / "big é.sarek"
    path.write_bytes(b" " * (MAX_FILE_BYTES + 1))
    with pytest.raises(CompileError, match=r"big é.sarek:1:1: error\[limit\]"):
        read_source(path)


def test_bytes_that_are_not_utf_8_in_code_are_explained():
    with pytest.raises(CompileError, match="save the file as UTF-8"):
        parse_file(decode_source("k.sarek", b"let a = 1 \x96 2"))
