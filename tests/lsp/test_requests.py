"""Each request, through a client that understands all that VS Code does. tests/editing judges the answers in depth."""

import subprocess
import sys
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

from sarekc.ir.target import target_names
from tests.lsp.editor import edited

pytestmark = pytest.mark.asyncio

SHAPES = """\
type size = { width : float32; height : float32 }

(* The *area* of a <rectangle>, as in [area s]. *)
let area s = s.width *. s.height
"""
MAIN = """\
let%kernel areas (sizes : Shapes.size vector) (out : float32 vector) =
  let i = global_idx_x in
  let size = sizes.(i) in
  out.(i) <- Shapes.area size

let%kernel total (v : float32 vector) = v.(0) <- Block.reduce ( +. ) v.(thread_idx_x + 1)
"""


@pytest.fixture
def shapes(folder):
    (folder / "shapes.sarek").write_text(SHAPES)
    return folder / "shapes.sarek"


@pytest.fixture
def main(editor, folder, shapes):
    return editor.open(folder / "main.sarek", MAIN)


def text_at(location):
    (start, end), lines = (location.range.start, location.range.end), Path(to_fs_path(location.uri)).read_text()
    return lines.split("\n")[start.line][start.character : end.character]


async def test_hover_has_the_type_and_whether_a_value_is_uniform(main):
    hover = await main.hover("out.(«i»)")
    assert (hover.range, hover.contents.kind) == (main.range("out.(«i»)"), "markdown")
    assert hover.contents.value.startswith("```sarek\n")
    assert "i : int32\n```\n\nNot uniform" in hover.contents.value
    assert await main.hover("«\n»let%kernel total") is None


async def test_documentation_stays_text_in_markdown(main):
    assert r"The \*area\* of a \<rectangle\>, as in `area s`." in (await main.hover("«area» size")).contents.value


async def test_definitions_in_other_files_and_in_the_standard_library(main, shapes):
    own, library = await main.definition("«area» size"), await main.definition("reduce")
    assert (own.uri, own.range.start.line, text_at(own)) == (shapes.as_uri(), 3, "area")
    assert (Path(to_fs_path(library.uri)).name, text_at(library)) == ("block.sarek", "reduce")
    assert await main.definition("global_idx_x") is None


async def test_a_file_of_the_standard_library_can_be_read_without_errors(editor, main):
    uri = (await main.definition("reduce")).uri
    await editor.open(uri, Path(to_fs_path(uri)).read_text()).diagnostics()


async def test_references_with_and_without_the_definition(editor, main, shapes):
    async def references(includes_definition):
        params = types.ReferenceParams(types.ReferenceContext(includes_definition), **main.at("«area» size"))
        return sorted((each.uri, each.range.start.line) for each in await editor.text_document_references_async(params))

    assert await references(True) == [(main.uri, 3), (shapes.as_uri(), 3)]
    assert await references(False) == [(main.uri, 3)]


async def test_highlights_stay_in_their_file(editor, main):
    async def highlights(marked):
        found = await editor.text_document_document_highlight_async(types.DocumentHighlightParams(**main.at(marked)))
        return [(each.range, each.kind.name) for each in found]

    assert await highlights("area «size»") == [(main.range("let «size»"), "Write"), (main.range("area «size»"), "Read")]
    assert await highlights("«area» size") == [(main.range("«area» size"), "Read")]


async def test_rename_reaches_a_file_that_is_not_open(editor, main, shapes):
    prepared = await editor.text_document_prepare_rename_async(types.PrepareRenameParams(**main.at("ar«e»a size")))
    assert prepared == main.range("«area» size")
    changes = {each.text_document.uri: each for each in (await main.rename("«area» size", "extent")).document_changes}
    assert {uri: each.text_document.version for uri, each in changes.items()} == {
        main.uri: main.version,
        shapes.as_uri(): None,
    }
    assert edited(MAIN, changes[main.uri].edits, "utf-16") == MAIN.replace("area size", "extent size")
    assert edited(SHAPES, changes[shapes.as_uri()].edits, "utf-16") == SHAPES.replace("let area", "let extent")


async def test_a_refused_rename_says_why(editor, main):
    with pytest.raises(JsonRpcException, match="`out`"):
        await main.rename("let «size»", "out")
    with pytest.raises(JsonRpcException, match="a part of Sarek"):
        await editor.text_document_prepare_rename_async(types.PrepareRenameParams(**main.at("global_idx_x")))


async def test_completion_of_members_fields_and_names_while_typing(editor, main):
    assert list(editor.announced.completion_provider.trigger_characters) == ["."]
    main.replace("Shapes.«area size»", "")
    (area,) = [each for each in (await main.completions("<- Shapes.«»")).items if each.label == "area"]
    assert (area.kind, area.detail) == (types.CompletionItemKind.Function, "Shapes.size -> float32")
    assert r"\*area\*" in area.documentation.value
    main.replace("<- «Shapes.»", "size.")
    assert [each.label for each in (await main.completions("<- size.«»")).items] == ["width", "height"]
    main.replace("<- «size.»", "si")
    found = await main.completions("<- si«»")
    first = min(found.items, key=lambda each: each.sort_text)
    place = first.text_edit.range if first.text_edit else found.item_defaults.edit_range
    assert (first.label, place) == ("size", main.range("<- «si»"))


async def test_the_outline(editor, shapes):
    buffer = editor.open(shapes, SHAPES)
    size, area = await editor.text_document_document_symbol_async(types.DocumentSymbolParams(buffer.id))
    assert [(each.name, each.kind.name) for each in (size, *size.children, area)] == [
        ("size", "Struct"),
        ("width", "Field"),
        ("height", "Field"),
        ("area", "Function"),
    ]
    assert (area.selection_range, area.range.end) == (buffer.range("let «area»"), buffer.range("s.height").end)


async def test_symbols_of_the_whole_workspace(editor, folder):
    async def found(query):
        symbols = await editor.workspace_symbol_async(types.WorkspaceSymbolParams(query))
        return [(each.name, each.container_name, Path(to_fs_path(each.location.uri)).name) for each in symbols]

    (folder / "saved.sarek").write_text("module Optics = struct let zoom_factor = 2 end")
    buffer = editor.open(folder / "unsaved.sarek", "let zf = 1")
    assert await found("ZF") == [("zf", None, "unsaved.sarek"), ("zoom_factor", "Optics", "saved.sarek")]
    buffer.replace("zf", "other")
    assert await found("zf") == [("zoom_factor", "Optics", "saved.sarek")]


async def test_formatting_changes_only_what_it_must(editor, folder):
    buffer = editor.open(folder / "f.sarek", "let a = 1\n\nlet b=a+1\n\nlet c = b\n")
    (edit,) = await buffer.formatting()
    assert edited(buffer.text, [edit], "utf-16") == "let a = 1\n\nlet b = a + 1\n\nlet c = b\n"
    assert edit.range == buffer.range("=a+")
    buffer.replace("=a+", edit.new_text)
    assert not await buffer.formatting()
    buffer.replace("let c = b", "let   c = (b")
    assert not await buffer.formatting()


async def test_each_buffer_of_a_linked_file_is_answered_from_its_own_text(editor, folder, shapes):
    (folder / "link.sarek").symlink_to(shapes)
    first, second = editor.open(shapes, "let first=nope\n"), editor.open(folder / "link.sarek", "let a=1\n")
    await first.diagnostics("unknown-name")
    for buffer in (first, second):
        assert edited(buffer.text, await buffer.formatting(), "utf-16") == buffer.text.replace("=", " = ")


async def test_a_target_is_shown_as_it_would_be_built_from_the_unsaved_text(editor, main, folder):
    shown = await editor.command("sarekc.showTarget", main.uri, "cuda")
    (folder / "main.sarek").write_text(MAIN)
    command = [sys.executable, "-m", "sarekc", "build", folder / "main.sarek", "-t", "cuda", "-o", folder / "main.cu"]
    subprocess.run(command, check=True)
    assert shown == {
        "text": (folder / "main.cu").read_text(),
        "language": "cuda-cpp",
        "target": "cuda",
        "fileName": "main.cu",
        "name": None,
        "kernels": ["areas", "total"],
    }


@pytest.mark.parametrize("target", target_names())
async def test_one_kernel_is_chosen_by_its_name_or_by_a_position(editor, main, target):
    assert target in editor.announced.experimental["sarekTargets"]
    shown = await editor.command("sarekc.showTarget", main.uri, target, main.range("let size").start)
    assert (shown["name"], shown["kernels"]) == ("areas", ["areas"])
    assert "width" in shown["text"]
    assert shown == await editor.command("sarekc.showTarget", main.uri, target, "areas")


async def test_the_files_of_vulkan_come_one_after_another(editor, main):
    shown = await editor.command("sarekc.showTarget", main.uri, "vulkan", None)
    assert (shown["text"].count("#version"), shown["fileName"]) == (2, "main.comp")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cdua"], "there is no target `cdua`"),
        (["cuda", "totl"], "did you mean `total`"),
        (["cuda", 3], "the arguments are"),
        (["cuda", {"line": -1, "character": 0}], "the arguments are"),
        ([], "the arguments are"),
    ],
)
async def test_a_wrong_command_is_refused(editor, main, arguments, message):
    with pytest.raises(JsonRpcException, match=message):
        await editor.command("sarekc.showTarget", main.uri, *arguments)


async def test_a_program_with_an_error_has_no_code(editor, main):
    main.replace("area «size»", "sise")
    with pytest.raises(JsonRpcException, match=r"main\.sarek:4:26: unknown name `sise`"):
        await editor.command("sarekc.showTarget", main.uri, "cuda")


async def test_an_action_on_a_kernel_opens_its_code(editor, main):
    actions = await main.actions("«»let%kernel total")
    assert len(actions) == len(target_names())
    (command,) = [each.command for each in actions if each.title == "Show `total` as Metal"]
    await editor.command(command.command, *command.arguments)
    path = Path(to_fs_path(editor.shown_documents.pop().uri))
    assert (path.suffix, path.read_text().count("kernel void ")) == (".metal", 1)
    assert await main.actions("total", only=["source"]) == actions
    assert not await main.actions("total", only=["quickfix"])
