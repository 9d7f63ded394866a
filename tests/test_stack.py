"""The deep stack: several jobs at once, forks, Ctrl-C, and where there is no room for it."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import sarekc
from benchmarks import programs
from sarekc.cli.main import main
from sarekc.passes import guards
from sarekc.stack import on_calling_thread, on_deep_stack
from tests.cli.calling import ADD, COMMAND, environment


def allow_stacks_up_to(monkeypatch, mebibytes):
    start = threading.Thread.start

    def limited(thread):
        size = threading.stack_size()
        threading.stack_size(size)
        if size > mebibytes << 20:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)


@on_deep_stack
def depth(levels):
    return levels and 1 + depth(levels - 1)


@pytest.mark.parametrize(("mebibytes", "levels"), [(0, 1), (16, 100_000)])
def test_too_little_stack_is_a_lack_of_memory(monkeypatch, mebibytes, levels):
    allow_stacks_up_to(monkeypatch, mebibytes)
    limit = sys.getrecursionlimit()
    with pytest.raises(MemoryError):
        depth(levels)
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize("mebibytes", [0, 16])
def test_the_command_reports_too_little_stack_as_a_lack_of_memory(monkeypatch, capsys, tmp_path, mebibytes):
    allow_stacks_up_to(monkeypatch, mebibytes)
    (tmp_path / "k.sarek").write_text(programs.terms(9_000)["main.sarek"])
    assert main(["check", str(tmp_path / "k.sarek")]) == 2
    assert "not enough memory" in capsys.readouterr().err


def test_two_threads_compile_at_the_same_time(monkeypatch):
    both, add_guards, limit = threading.Barrier(2, timeout=60), guards.add_guards, sys.getrecursionlimit()
    texts = [programs.terms(count)["main.sarek"] for count in (50, 1500)]
    expected = [sarekc.compile_source(text).files for text in texts]

    def meet(kernel, functions):
        both.wait()
        return add_guards(kernel, functions)

    monkeypatch.setattr(guards, "add_guards", meet)
    with ThreadPoolExecutor(2) as pool:
        assert [result.files for result in pool.map(sarekc.compile_source, texts)] == expected
    assert sys.getrecursionlimit() == limit


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_the_child_of_a_fork_has_no_trace_of_another_threads_job():
    busy, done, limit = threading.Event(), threading.Event(), sys.getrecursionlimit()
    other = threading.Thread(target=on_deep_stack(lambda: (busy.set(), done.wait())))
    other.start()
    busy.wait()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            os._exit(int((sys.getrecursionlimit(), depth(50_000), sys.getrecursionlimit()) != (limit, 50_000, limit)))
        finally:
            os._exit(2)
    done.set()
    other.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_job_can_have_its_caller_make_a_call():
    assert on_deep_stack(threading.current_thread)() is not threading.current_thread()
    assert on_deep_stack(on_calling_thread(threading.current_thread))() is threading.current_thread()
    with pytest.raises(ZeroDivisionError):
        on_deep_stack(on_calling_thread(lambda: 1 // 0))()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot signal one thread")
def test_ctrl_c_stops_the_job():
    ended, limit = [], sys.getrecursionlimit()

    def endless():
        try:
            on_calling_thread(time.sleep)(0)
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while True:
                time.sleep(0.001)
        finally:
            ended.append(True)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            on_deep_stack(endless)()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert (ended, sys.getrecursionlimit()) == ([True], limit)


def test_a_pass_that_runs_out_of_stack_gives_a_located_error(monkeypatch):
    def exhausted(kernel, functions):
        raise RecursionError

    monkeypatch.setattr(guards, "add_guards", exhausted)
    with pytest.raises(sarekc.CompileError, match=r"kernel.sarek:1:\d+: error\[limit\]: `add` is nested too deeply"):
        sarekc.compile_source(ADD)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces `ulimit -v`")
def test_a_build_fits_in_a_small_address_space():
    command = ["sh", "-c", 'ulimit -v 400000 && exec "$@"', "sh", *COMMAND, "build", "-", "-t", "cuda", "-o", "-"]
    assert "void add(" in subprocess.check_output(command, input=ADD, env=environment(), text=True)
