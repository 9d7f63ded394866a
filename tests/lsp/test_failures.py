"""An analysis that is slow, fails or crashes, and the ways in which a server ends. See faults/sitecustomize.py."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import pytest_asyncio
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams

from tests.lsp.editor import COMMAND, PATIENCE, running, until

FINE = "let one = 1\n"
DIVERGENT = "let%kernel k () = if thread_idx_x < 2 then barrier ()"
HERE = Path(__file__).parent
# With this limit, a test can pass only if it does not depend on the end of a hung analysis.
NO_LIMIT = 3600

needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="it looks for processes with POSIX signals")


def faulty(root):
    (root / "workers").mkdir()
    paths = os.pathsep.join([str(HERE / "faults"), str(HERE.parents[1])])
    return running(root, options={"timeLimit": NO_LIMIT}, PYTHONPATH=paths, WORKERS=str(root / "workers"))


@pytest_asyncio.fixture(scope="module")
async def server(tmp_path_factory):
    async with faulty(tmp_path_factory.mktemp("project")) as editor:
        yield editor


def is_running(process):
    try:
        os.kill(process, 0)
        # In a container, nothing may collect an orphan that has ended.
        return not Path("/proc").is_dir() or "zombie" not in Path(f"/proc/{process}/status").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False


async def hanging(folder, name):
    """Waits for a worker to hang on a file, and returns its process."""
    await until(lambda: any(folder.glob(f"{name}.*.hanging")))
    mark = next(folder.glob(f"{name}.*.hanging"))
    mark.unlink()
    return int(mark.suffixes[-2][1:])


@asynccontextmanager
async def answer_held(editor, folder):
    """Keeps an answer in its worker until the server has read what the block sends."""
    await until(lambda: any(folder.glob("*.waiting")))
    yield
    await editor.text_document_hover_async(types.HoverParams(types.TextDocumentIdentifier("x:"), types.Position(0, 0)))
    next(folder.glob("*.waiting")).unlink()


def workers(root):
    return [process for path in (root / "workers").iterdir() if is_running(process := int(path.name))]


@needs_signals
@pytest.mark.asyncio
async def test_a_hung_check_holds_up_no_other_file_and_ends_with_the_next_edit(editor, folder):
    editor.configure(timeLimit=NO_LIMIT)
    slow = editor.open(folder / "slow.sarek", FINE + "(* check hangs *)")
    worker = await hanging(folder, "slow.sarek")
    queued = [asyncio.ensure_future(slow.hover("one")) for _ in range(5)]
    other = editor.open(folder / "other.sarek", FINE + "let two = none")
    assert "one :" in (await other.hover("let «one»")).contents.value
    await other.diagnostics("unknown-name")
    slow.replace("(* check hangs *)", "let two = none")
    await slow.diagnostics("unknown-name")
    await until(lambda: not is_running(worker))
    await asyncio.gather(*queued, return_exceptions=True)


@pytest.mark.asyncio
async def test_hung_lowering_holds_up_nothing(editor, folder):
    editor.configure(timeLimit=NO_LIMIT)
    buffer = editor.open(folder / "slow.sarek", FINE + "let two = none (* lowering hangs *)")
    await hanging(folder, "slow.sarek")
    await buffer.diagnostics("unknown-name")
    assert await buffer.hover("let «one»")
    await editor.open(folder / "other.sarek", DIVERGENT).diagnostics("divergent-barrier")


@pytest.mark.asyncio
async def test_an_analysis_is_stopped_at_the_limit(editor, folder):
    editor.configure(timeLimit=0.5)
    buffer = editor.open(folder / "slow.sarek", FINE + "(* check hangs *)")
    (found,) = await buffer.diagnostics("limit")
    assert found.message.startswith("this file is not checked: the analysis was stopped after 0.5 s")


@needs_signals
@pytest.mark.asyncio
async def test_a_cancelled_request_is_answered_and_its_work_is_stopped(editor, folder):
    editor.configure(timeLimit=NO_LIMIT)
    buffer = editor.open(folder / "slow.sarek", FINE + "(* hover hangs *)")
    params = types.HoverParams(**buffer.at("one"))
    request = asyncio.ensure_future(editor.protocol.send_request_async("textDocument/hover", params, msg_id="unwanted"))
    worker = await hanging(folder, "slow.sarek")
    editor.cancel_request(types.CancelParams("unwanted"))
    with pytest.raises(JsonRpcException) as refusal:
        await request
    assert refusal.value.code == types.LSPErrorCodes.RequestCancelled
    await until(lambda: not is_running(worker))


@pytest.mark.asyncio
async def test_a_slow_request_gives_way_to_an_edit(editor, folder):
    editor.configure(timeLimit=NO_LIMIT)
    buffer = editor.open(folder / "slow.sarek", FINE + "(* hover hangs *)")
    request = asyncio.ensure_future(buffer.hover("one"))
    await hanging(folder, "slow.sarek")
    buffer.replace("(* hover hangs *)", "let two = none")
    with pytest.raises(JsonRpcException) as refusal:
        await request
    assert refusal.value.code == types.LSPErrorCodes.ContentModified
    await buffer.diagnostics("unknown-name")


@pytest.mark.asyncio
async def test_formatting_that_an_edit_has_overtaken_changes_nothing(editor, folder):
    buffer = editor.open(folder / "f.sarek", "let one=1 (* formatted waits *)\n")
    request = asyncio.ensure_future(buffer.formatting())
    async with answer_held(editor, folder):
        buffer.replace("«»let", "(* More. *)\n")
    (answer,) = await asyncio.gather(request, return_exceptions=True)
    assert answer is None or answer.code == types.LSPErrorCodes.ContentModified


@pytest.mark.asyncio
@pytest.mark.parametrize("event", ["edited", "closed unsaved", "written", "deleted"])
async def test_a_rename_is_refused_if_a_file_changes_under_it(editor, folder, event):
    path = folder / "numbers.sarek"
    path.write_text(FINE)
    numbers = editor.open(path, "\n" + FINE) if event in ("edited", "closed unsaved") else None
    buffer = editor.open(folder / "main.sarek", "let x = Numbers.one (* rename waits *)")
    request = asyncio.ensure_future(buffer.rename("one", "first"))
    async with answer_held(editor, folder):
        if event == "edited":
            numbers.replace("«»let", "\n")
        elif event == "closed unsaved":
            numbers.close()
        elif event == "written":
            path.write_text("\n" + FINE)
        else:
            path.unlink()
    with pytest.raises(JsonRpcException, match=r"numbers\.sarek"):
        await request


@pytest.mark.asyncio
@pytest.mark.parametrize(("fault", "summary"), [("raises", "ZeroDivisionError: planted"), ("crashes", "status 9")])
async def test_a_bug_is_reported_once(editor, folder, fault, summary):
    buffer = editor.open(folder / "bug.sarek", f"{FINE}(* check {fault} *) (* hover {fault} *)")
    (found,) = await buffer.diagnostics("bug")
    assert summary in found.message
    assert await buffer.hover("one") is None
    buffer.replace(f"check {fault}", "check prints")
    await buffer.diagnostics()
    assert summary in editor.messages.pop().message
    assert summary in editor.log_messages[-1].message


@pytest.mark.asyncio
async def test_a_check_that_failed_is_tried_again_when_an_import_changes(editor, folder):
    (folder / "numbers.sarek").write_text(FINE)
    buffer = editor.open(folder / "main.sarek", "let x = Numbers.one (* check raises once *)")
    await buffer.diagnostics("bug")
    (folder / "numbers.sarek").write_text("let two = 2")
    await buffer.diagnostics("unknown-name")
    editor.messages.clear()


@pytest.mark.asyncio
async def test_a_bug_in_lowering_leaves_the_type_errors(editor, folder):
    await editor.open(folder / "bug.sarek", "let two = none (* lowering raises *)").diagnostics("unknown-name", "bug")
    editor.messages.clear()


@needs_signals
@pytest.mark.asyncio
async def test_workers_that_die_while_idle_are_replaced(editor, folder):
    buffer = editor.open(folder / "k.sarek", DIVERGENT)
    await buffer.diagnostics("divergent-barrier")
    for worker in workers(editor.root):
        os.kill(worker, signal.SIGKILL)
    await until(lambda: not workers(editor.root))
    buffer.replace("barrier", "barier")
    await buffer.diagnostics("unknown-name")


@pytest.mark.asyncio
async def test_nonsense_from_the_client_does_no_harm(editor, folder):
    buffer = editor.open(folder / "odd.sarek", FINE + "(* \ud800 \0 *) let two = none")
    for body in (b"{", b"[]", b'{"jsonrpc": "2.0", "method": "textDocument/didChange", "params": {}}'):
        editor.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    stranger = types.TextDocumentIdentifier((folder / "never-opened.sarek").as_uri())
    editor.text_document_did_close(types.DidCloseTextDocumentParams(stranger))
    assert await editor.text_document_hover_async(types.HoverParams(stranger, types.Position(0, 0))) is None
    with pytest.raises(JsonRpcInvalidParams):
        await editor.text_document_hover_async(types.HoverParams(stranger, SimpleNamespace(line=-1, character=0)))
    with pytest.raises(JsonRpcException, match="no command"):
        await editor.command("sarekc.other")
    (found,) = await buffer.diagnostics("unknown-name")
    assert found.range == buffer.range("none")


@needs_signals
@pytest.mark.asyncio
@pytest.mark.parametrize(("ending", "status"), [("shutdown", 0), ("the client dies", 1), ("killed", -9)])
async def test_no_process_is_left_behind(tmp_path, capfd, ending, status):
    async with faulty(tmp_path) as editor:
        editor.open(tmp_path / "slow.sarek", "(* lowering hangs *)")
        await hanging(tmp_path, "slow.sarek")
        assert len(workers(tmp_path)) == 2
        if ending == "shutdown":
            await editor.shutdown_session()
        elif ending == "killed":
            editor.process.kill()
        else:
            editor.process.stdin.close()
        assert await asyncio.wait_for(editor.process.wait(), PATIENCE) == status
        await until(lambda: not workers(tmp_path))
    assert capfd.readouterr().err == ""


def test_without_pygls_the_command_says_how_to_install_it():
    program = "import sys; sys.modules['pygls'] = None; from sarekc.cli.main import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", program, *COMMAND[3:]], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (3, "")
    assert "sarekc[lsp]" in done.stderr
