"""What goes wrong around the compiler: caches, disks, pipes, signals, locales and terminals."""

import os
import pty
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from sarekc.cli.main import main
from sarekc.files import write_files
from tests.cli.calling import ADD, ADD_VALUES, WRONG, finish, interruptible, spawn, start, tree, write
from tests.support.tools import require

BUILD = ("build", "add.sarek", "-t", "all", "--out-dir", "out")
ENDLESS = 'let%kernel k (v : int32 vector) = if global_idx_x = 0 then Printf.printf "go\\n"; while v.(0) = 0 do () done'


@pytest.fixture
def built(sarekc):
    sarekc(*BUILD[:-1], "expected")
    return tree("expected")


def test_twenty_builds_at_once_on_a_cold_cache_and_then_a_damaged_one(built, tmp_path):
    cache = tmp_path / "cache"
    env = {"SAREKC_CACHE_DIR": str(cache)}
    assert [finish(process) for process in [start(*BUILD, env=env) for _ in range(20)]] == [(0, "", "")] * 20
    assert tree("out") == built
    entries = sorted(cache.iterdir())
    assert entries
    assert not list(cache.glob("*.tmp"))
    for number, entry in enumerate(entries):
        data = entry.read_bytes()
        entry.write_bytes((b"", data[: len(data) // 2], data[:-8] + bytes(8))[number % 3])
    assert spawn(*BUILD, "--check", env=env) == (0, "", "")


def test_a_cache_that_cannot_be_written(built, tmp_path):
    (tmp_path / "read-only").mkdir(mode=0o500)
    # The second also stops a user who may write anywhere.
    for cache in (tmp_path / "read-only", "add.sarek/cache"):
        assert spawn(*BUILD, env={"SAREKC_CACHE_DIR": str(cache)}) == (0, "", "")
        assert tree("out") == built


def test_a_full_disk_leaves_the_old_outputs(built):
    for name in built:
        write(f"out/{name}", "old")
    before = tree()
    room = max(map(len, built.values())) - 1

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    result = spawn(*BUILD, preexec_fn=fill, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert result.status == 2
    assert result.err.startswith("sarekc: error: cannot write out/add.")
    assert tree() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [("build", "add.sarek", "-t", "cuda", "-o", "-"), ("intrinsics",), ("--help",)])
def test_standard_output_on_a_full_disk(arguments):
    with Path("/dev/full").open("wb") as full:
        result = spawn(*arguments, stdout=full)
    assert result.status == 2
    assert result.err.endswith("No space left on device\n")
    assert result.err.count("\n") == 1


@pytest.mark.parametrize(
    "arguments", [("build", "add.sarek", "-t", "cuda", "-o", "-"), ("run", "add.sarek", *ADD_VALUES)]
)
def test_a_closed_pipe_is_silent(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    try:
        assert spawn(*arguments, stdout=writer) == (2, "", "")
    finally:
        os.close(writer)


def open_for_reader(name, process):
    while process.poll() is None:
        try:
            descriptor = os.open(name, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            time.sleep(0.02)
        else:
            os.set_blocking(descriptor, True)
            return os.fdopen(descriptor, "w")
    raise AssertionError(finish(process))


def test_ctrl_c_while_compiling():
    write("out/add.cu", "old")
    os.mkfifo("late.sarek")
    before = tree()
    process = start(*BUILD, "late.sarek", preexec_fn=interruptible)
    # The pipe gets its reader only once `add` has been compiled.
    with open_for_reader("late.sarek", process) as pipe:
        pipe.write("".join(ADD.replace("add", f"add{number}") for number in range(2000)))
    process.send_signal(signal.SIGINT)
    assert finish(process) == (130, "", "")
    assert tree() == before


def test_ctrl_c_while_waiting_for_a_file():
    os.mkfifo("late.sarek")
    process = start("check", "late.sarek", preexec_fn=interruptible)
    with open_for_reader("late.sarek", process):
        process.send_signal(signal.SIGINT)
        assert finish(process) == (130, "", "")


def test_a_signal_while_the_command_writes_waits_for_the_last_file(monkeypatch):
    rename = Path.replace

    def replace(path, place):
        if path.name.startswith(".sarekc-"):
            signal.raise_signal(signal.SIGTERM)
        return rename(path, place)

    write("two.sarek", ADD)
    monkeypatch.setattr(Path, "replace", replace)
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        assert main(["build", "two.sarek", "-t", "cuda,opencl", "--out-dir", "both"]) == 130
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert sorted(tree("both")) == ["two.cl", "two.cu"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_waits_for_the_last_file(monkeypatch, number):
    rename = Path.replace

    def replace(path, place):
        signal.raise_signal(number)
        return rename(path, place)

    monkeypatch.setattr(Path, "replace", replace)
    handler = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_files({Path("out/a"): b"a", Path("out/b"): b"b"}, Path("out"))
    finally:
        signal.signal(number, handler)
    assert tree("out") == {"a": b"a", "b": b"b"}


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        more = os.read(terminal, 4096)
        assert more, seen
        seen += more
    return seen


def test_a_long_run_shows_progress_and_stops_at_ctrl_c():
    write("k.sarek", ENDLESS)
    terminal, screen = pty.openpty()
    arguments = ("run", "k.sarek", "v=zeros:1", "--max-steps", "50000000", "--save", "v=v.npy")
    process = start(*arguments, stderr=screen, preexec_fn=interruptible)
    os.close(screen)
    assert b"interpreting [....." in read_until(terminal, b"0/1 blocks")
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in read_until(terminal, b"\r\x1b[K")
    assert finish(process) == (130, "go\n", "")
    os.close(terminal)
    assert not Path("v.npy").exists()


def test_ctrl_c_stops_a_kernel_that_never_ends_on_a_device():
    require("opencl")
    write("k.sarek", ENDLESS.replace("v.(0) = 0", "atomic_add_int32 v 0 0 = 0"))
    process = start("run", "k.sarek", "v=zeros:1", "--device", "opencl", "--debug", preexec_fn=interruptible)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(5)
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.status in (130, -signal.SIGINT), result.err) == (True, "")


@pytest.mark.parametrize(("env", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_on_a_terminal(env, is_coloured):
    terminal, screen = pty.openpty()
    process = start("check", str(write("wrong.sarek", WRONG)), stderr=screen, env=env)
    os.close(screen)
    assert (b"\x1b[" in read_until(terminal, b"^")) == is_coloured
    assert finish(process).status == 1
    os.close(terminal)


@pytest.mark.parametrize("env", [{"LC_ALL": "C"}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}])
def test_any_path_in_any_locale(sarekc, env):
    source = write("mes données/été 1.sarek", f"(* 加法 *)\n{ADD}")
    build = ("build", str(source), "-t", "all", "--emit", "source,header,manifest", "--line-directives")
    build += ("--out-dir", "à côté", "--depfile", "à côté/é.d")
    sarekc(*build)
    expected = tree("à côté")
    assert spawn(*build, env=env) == (0, "", "")
    assert tree("à côté") == expected
    assert spawn(*build, "--list-outputs", env=env).out.startswith("à côté/été 1.cu\n")
    source.write_text(f"(* 加法 *) {WRONG}", encoding="utf-8")
    result = spawn("check", str(source), env=env)
    assert result.status == 1
    assert "1.sarek:1:55: error[" in result.err


def test_a_name_that_is_not_text():
    name = os.fsdecode(b"caf\xe9.sarek")
    write(name, ADD)
    assert spawn("build", name, "-t", "all", "--emit", "source,header,manifest", "--line-directives") == (0, "", "")
    assert "__global__" in Path(name).with_suffix(".cu").read_text(encoding="utf-8")
