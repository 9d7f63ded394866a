"""Diagnostics, quick fixes and settings, as an editor sees them."""

import os
from pathlib import Path

import pytest
from lsprotocol import types

from tests.lsp.editor import edited, until

pytestmark = pytest.mark.asyncio

SCALE = "let%kernel scale (v : float32 vector) =\n  let i = global_idx_x in\n  v.(i) <- v.(i) *. 2.0\n"
DIVERGENT = "let%kernel k (v : int32 vector) =\n  if thread_idx_x < 3 then barrier ();\n  v.(global_idx_x) <- 1\n"
IMPORTER = "let%kernel k (v : float32 vector) = v.(global_idx_x) <- Helper.twice 1.0\n"
HELPER = "let twice x = x +. x\n"


async def test_errors_come_and_go_as_the_text_is_typed(editor, folder):
    buffer = editor.open(folder / "scale.sarek", SCALE)
    await buffer.diagnostics()
    buffer.replace("global_idx_x", "global_idx_X")
    (found,) = await buffer.diagnostics("unknown-name")
    assert (found.range, found.severity, found.source) == (buffer.range("global_idx_X"), 1, "sarekc")
    assert found.message == "unknown name `global_idx_X`\nhint: did you mean `global_idx_x`?"
    buffer.replace("global_idx_X", "global_idx_x")
    await buffer.diagnostics()


async def test_a_half_written_file_is_checked_beyond_its_syntax_error(editor, folder):
    buffer = editor.open(folder / "half.sarek", "let f x = (x +\n\n" + SCALE.replace("2.0", "true"))
    found = await buffer.diagnostics("syntax", "type-mismatch")
    assert found[1].range == buffer.range("true")


async def test_closing_a_buffer_clears_its_diagnostics(editor, folder):
    buffer = editor.open(folder / "wrong.sarek", "let x = y")
    await buffer.diagnostics("unknown-name")
    buffer.close()
    await editor.diagnostics_of(buffer.uri)


async def test_the_errors_of_lowering_follow_and_do_not_flicker(editor, folder):
    buffer = editor.open(folder / "divergent.sarek", DIVERGENT)
    (found,) = await buffer.diagnostics("divergent-barrier")
    assert not next(each.diagnostics for each in editor.history if each.uri == buffer.uri)
    assert found.related_information[0].location.uri == buffer.uri
    seen = len(editor.history)
    for marked in ("«»let%kernel", "<- 1«»", "«»  if"):
        buffer.replace(marked, "(* more *)\n")
        (moved,) = await buffer.diagnostics("divergent-barrier")
        assert moved.range == buffer.range("barrier ()")
    assert all(each.diagnostics for each in editor.history[seen:])
    buffer.replace("thread_idx_x", "block_idx_x")
    await buffer.diagnostics()


async def test_an_importer_follows_an_unsaved_buffer(editor, folder):
    (folder / "helper.sarek").write_text(HELPER)
    importer = editor.open(folder / "main.sarek", IMPORTER)
    await importer.diagnostics()
    helper = editor.open(folder / "helper.sarek", HELPER)
    helper.replace("twice", "double")
    await importer.diagnostics("unknown-name")
    helper.close()
    await importer.diagnostics()


async def test_an_importer_follows_the_disk(editor, folder):
    importer = editor.open(folder / "main.sarek", IMPORTER)
    await importer.diagnostics("unknown-module")
    (folder / "helper.sarek").write_text(HELPER)
    await importer.diagnostics()
    (folder / "helper.sarek").write_text("let twice x = x && x\n")
    event = types.FileEvent((folder / "helper.sarek").as_uri(), types.FileChangeType.Changed)
    editor.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    await until(lambda: editor.history[-1].diagnostics)
    assert {each.code for each in editor.history[-1].diagnostics} == {"type-mismatch"}


async def test_an_error_in_an_imported_file_is_shown_in_both(editor, folder):
    (folder / "helper.sarek").write_text("let twice x = Inner.half x\n")
    inner, text = folder / "inner.sarek", "let half x =\n  x /. tow\n"
    inner.write_text(text)
    importer = editor.open(folder / "main.sarek", IMPORTER)
    (pointer,) = await importer.diagnostics("unknown-name")
    (found,) = await editor.diagnostics_of(inner.as_uri(), "unknown-name")
    assert pointer.range == importer.range("Helper")
    assert pointer.message.startswith("in inner.sarek:2:8: unknown name `tow`")
    assert pointer.related_information[0].location == types.Location(inner.as_uri(), found.range)
    opened = editor.open(inner, text)
    assert await opened.diagnostics("unknown-name") == [found]
    opened.close()
    importer.close()
    await editor.diagnostics_of(inner.as_uri())


async def test_the_errors_of_an_included_file_are_gathered_at_its_name(editor, folder):
    (folder / "part.sarek").write_text("let a = nope\nlet b = nada\n")
    buffer = editor.open(folder / "main.sarek", 'let one = 1\nlet%sarek_include _ = "part.sarek"\n')
    (pointer,) = await buffer.diagnostics("unknown-name")
    assert pointer.range == buffer.range("part.sarek")
    assert [each.location.range.start.line for each in pointer.related_information] == [0, 1]


async def test_an_error_in_the_standard_library_is_shown_at_the_call(editor, folder):
    text = "let%kernel k (v : int32 vector) =\n  if thread_idx_x < 3 then v.(0) <- Block.reduce ( + ) v.(1)\n"
    buffer = editor.open(folder / "k.sarek", text)
    await until(lambda: any(each.diagnostics for each in editor.history if each.uri == buffer.uri))
    assert {each.range.start.line for each in editor.history[-1].diagnostics} == {1}
    assert not [each for each in editor.history if "stdlib" in each.uri]


async def test_lint_warnings_can_be_turned_off(editor, folder):
    buffer = editor.open(folder / "k.sarek", SCALE.replace("  let i", "  let spare = 1 in\n  let i"))
    (found,) = await buffer.diagnostics("unused-name")
    assert (found.range, found.severity) == (buffer.range("spare"), types.DiagnosticSeverity.Warning)
    assert list(found.tags) == [types.DiagnosticTag.Unnecessary]
    editor.configure(lint=False)
    await buffer.diagnostics()


async def test_a_quick_fix_repairs_the_error_on_its_line(editor, folder):
    buffer = editor.open(folder / "k.sarek", SCALE.replace("2.0", "Float32.sqr 2.0"))
    (action,) = await buffer.actions("«»  v.(i) <-")
    assert (action.title, action.kind) == ("Change `sqr` to `sqrt`", "quickfix")
    assert list(action.diagnostics) == await buffer.diagnostics("unknown-name")
    (change,) = action.edit.document_changes
    assert (change.text_document.uri, change.text_document.version) == (buffer.uri, buffer.version)
    assert edited(buffer.text, change.edits, editor.encoding) == SCALE.replace("2.0", "Float32.sqrt 2.0")
    assert not await buffer.actions("global_idx_x")
    assert not await buffer.actions("sqr", only=["refactor"])


async def test_two_errors_with_one_fix_offer_it_once(editor, folder):
    buffer = editor.open(folder / "k.sarek", "type t = { width : int32 }\nlet f width = { widht }\n")
    assert [each.title for each in await buffer.actions("widht")] == ["Change `widht` to `width`"]


async def test_include_directories_are_relative_to_the_workspace(editor, folder):
    (folder / "lib").mkdir()
    (folder / "lib/helper.sarek").write_text(HELPER)
    buffer = editor.open(folder / "main.sarek", IMPORTER)
    await buffer.diagnostics("unknown-module")
    editor.configure(includeDirectories=[f"{folder.name}/lib"])
    await buffer.diagnostics()


async def test_an_include_directory_may_start_at_the_home_folder(editor, folder):
    (folder / "helper.sarek").write_text(HELPER)
    editor.configure(includeDirectories=[f"~/{os.path.relpath(folder, Path.home().resolve())}"])
    await editor.open(folder / "inner/main.sarek", IMPORTER).diagnostics()


async def test_a_define_applies_to_the_files_that_have_it(editor, folder):
    editor.configure(defines={"factor": True})
    buffer = editor.open(folder / "a.sarek", "let factor = false\n" + DIVERGENT.replace("if", "if factor &&"))
    await buffer.diagnostics("divergent-barrier")
    await editor.open(folder / "b.sarek", SCALE).diagnostics()


@pytest.mark.parametrize(
    "setting", [{"includeDirectories": "lib"}, {"defines": {"n": [1]}}, {"lint": 1}, {"timeLimit": 0}], ids=str
)
async def test_a_bad_setting_is_reported(editor, setting):
    editor.configure(**setting)
    await until(lambda: editor.messages)
    assert f"the setting `{next(iter(setting))}` must be" in editor.messages.pop().message


async def test_a_buffer_without_a_file_can_use_the_workspace(editor):
    (editor.root / "numbers.sarek").write_text("let one = 1.0\n")
    first = editor.open("untitled:Untitled-1", SCALE.replace("2.0", "Numbers.one"))
    second = editor.open("other:/Untitled-1", SCALE.replace("2.0", "Numbers.two"))
    await first.diagnostics()
    await second.diagnostics("unknown-name")
    assert await first.definition("v.(«i») <-") == types.Location(first.uri, first.range("let «i»"))


async def test_only_the_kernels_of_an_ocaml_file_are_checked(editor, folder):
    host = "let () = List.iter (fun c -> print_char c) ['a'; '\"']\nclass c = object end\n"
    buffer = editor.open(folder / "host.ml", host)
    await buffer.diagnostics()
    assert await buffer.hover("print_char") is None
    assert not (await buffer.completions("List.«»")).items
    buffer.replace("end\n«»", "let k = [%kernel fun (v : int32 vector) -> v.(0) <- wrong]\n")
    (found,) = await buffer.diagnostics("unknown-name")
    assert found.range == buffer.range("wrong")
    assert not await buffer.formatting()
