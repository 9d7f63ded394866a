"""Files as people save them."""

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.limits import MAX_FILE_BYTES
from sarekc.syntax.decode import decode_source, read_source
from sarekc.syntax.parser import parse_file

TEXT = "(* café *)\nlet a =\n\t1"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_every_way_of_saving_gives_the_same_text(encoding, line_end):
    mark = "\ufeff" if encoding.endswith("e") else ""
    source = decode_source("k.sarek", (mark + TEXT.replace("\n", line_end)).encode(encoding))
    assert source.text == TEXT
    assert len(parse_file(source).items) == 1


def test_one_latin_1_line_does_not_spoil_the_others():
    assert decode_source("k.sarek", "(* 核 *)\n".encode() + b"(* \xe9 *)").text == "(* 核 *)\n(* é *)"


def test_utf_16_with_no_mark_is_named():
    with pytest.raises(CompileError, match="UTF-16"):
        parse_file(decode_source("k.sarek", "let a = 1".encode("utf-16-be")))
    with pytest.raises(CompileError, match="UTF-16"):
        parse_file(decode_source("k.sarek", "let a = 1".encode("utf-16-le")))


def test_a_file_past_the_limit_is_refused(tmp_path):
    path = tmp_path / "big é.sarek"
    path.write_bytes(b" " * (MAX_FILE_BYTES + 1))
    with pytest.raises(CompileError, match=r"big é.sarek:1:1: error\[limit\]"):
        read_source(path)
