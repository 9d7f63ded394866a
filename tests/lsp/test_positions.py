"""Positions in each encoding, through a client that announces nothing else."""

import pytest
import pytest_asyncio
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tests.lsp.editor import Buffer, edited, running

pytestmark = pytest.mark.asyncio

# Two, three and four bytes of UTF-8, and what `str.splitlines` takes for the end of a line.
ODD = "(* é € 😀 \f \v \x1c \x85 \u2028 \u2029 *)"


@pytest_asyncio.fixture(scope="module", params=["utf-8", "utf-16", "utf-32"])
async def server(request, tmp_path_factory):
    async with running(tmp_path_factory.mktemp("project"), encoding=request.param, options={"lint": False}) as editor:
        yield editor


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["", "BOM"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["LF", "CRLF", "CR"])
async def test_edits_and_answers(editor, folder, end, mark):
    text = f"{mark}{ODD} let total = 1{end}{end}{ODD} let next = {ODD} total + 1{end}"
    buffer = editor.open(folder / "odd.sarek", text)
    assert await buffer.definition("«total» + 1") == types.Location(buffer.uri, buffer.range("let «total»"))
    assert (await buffer.hover("let «total»")).range == buffer.range("let «total»")
    buffer.replace("«total» + 1", f"{end}(* 🎉🎉 *) totl")
    buffer.replace("🎉«🎉»", "ß")
    (found,) = await buffer.diagnostics("unknown-name")
    assert found.range == buffer.range("totl")
    (action,) = await buffer.actions("totl")
    (fix,) = action.edit.changes[buffer.uri]
    assert (fix.range, fix.new_text) == (found.range, "total")
    (item,) = [each for each in (await buffer.completions("to«»tl")).items if each.label == "total"]
    assert item.text_edit.range.start == found.range.start
    buffer.replace("totl", "total")
    renaming = (await buffer.rename("let «total»", "sum")).changes[buffer.uri]
    assert edited(buffer.text, renaming, editor.encoding) == buffer.text.replace("total", "sum")


async def test_formatting_keeps_the_line_ends(editor, folder):
    buffer = editor.open(folder / "f.sarek", "\ufeff(* 😀 *)\r\nlet a=1 type t=A\r\n")
    formatted = edited(buffer.text, await buffer.formatting(), editor.encoding)
    assert formatted.replace("\r\n\r\n", "\r\n") == "\ufeff(* 😀 *)\r\nlet a = 1\r\ntype t = A\r\n"


async def test_a_position_past_an_end_means_that_end(editor, folder):
    buffer = editor.open(folder / "f.sarek", "let a = 1 (* 😀 *) + x\r\nlet b = y")
    places = [types.Position(0, 999), types.Position(7, 0)]
    changes = [types.TextDocumentContentChangePartial(types.Range(each, each), "z") for each in places]
    buffer.text, buffer.version = "let a = 1 (* 😀 *) + xz\r\nlet b = yz", buffer.version + 1
    identifier = types.VersionedTextDocumentIdentifier(buffer.version, buffer.uri)
    editor.text_document_did_change(types.DidChangeTextDocumentParams(identifier, changes))
    found = await buffer.diagnostics("unknown-name", "unknown-name")
    assert [each.range for each in found] == [buffer.range("xz"), buffer.range("yz")]


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "latin-1"])
async def test_a_file_that_is_not_open(editor, folder, codec):
    comment = "(* déjà vu é© Ã© *)" if codec == "latin-1" else ODD
    text = f"{comment} let one = 1\r\n{comment} let two = one + one\r\n"
    (folder / "numbers.sarek").write_bytes(text.encode(codec))
    buffer = editor.open(folder / "main.sarek", "let x = Numbers.one")
    closed = Buffer(editor, (folder / "numbers.sarek").as_uri(), text)
    assert await buffer.definition("one") == types.Location(closed.uri, closed.range("let «one»"))
    if codec in ("utf-16-le", "utf-32", "latin-1"):
        with pytest.raises(JsonRpcException, match=r"numbers\.sarek is not UTF-8, so open it"):
            await buffer.rename("one", "unit_")
        editor.open(closed.uri, text)
    renaming = (await buffer.rename("one", "unit_")).changes[closed.uri]
    assert edited(text, renaming, editor.encoding) == text.replace("one", "unit_")


@pytest.mark.parametrize("is_open", [False, True])
async def test_a_file_with_a_stray_carriage_return_is_not_edited(editor, folder, is_open):
    path, text = folder / "numbers.sarek", "(* x\ry *)\nlet one=1\n"
    path.write_bytes(text.encode())
    if is_open:
        assert await editor.open(path, text).formatting() is None
    with pytest.raises(JsonRpcException, match=r"numbers\.sarek has a carriage return"):
        await editor.open(folder / "main.sarek", "let x = Numbers.one").rename("one", "unit_")


async def test_a_plain_client_gets_plain_forms(editor, folder):
    text = "(* Twice *x*. *)\nlet twice x = x + x\nlet%kernel k () = if thread_idx_x < twice 2 then barrier ()\n"
    buffer = editor.open(folder / "k.sarek", text)
    contents = (await buffer.hover("let «twice»")).contents
    assert (contents.kind, contents.value.split("\n\n")[1]) == ("plaintext", "Twice *x*.")
    symbols = await editor.text_document_document_symbol_async(types.DocumentSymbolParams(buffer.id))
    assert [each.location.range for each in symbols] == [buffer.range("let «twice»"), buffer.range("«k» ()")]
    opened = await editor.command("sarekc.openTarget", editor.open("untitled:1", "let%kernel k () = ()").uri, "cpu")
    assert opened["fileName"] in editor.messages.pop().message
