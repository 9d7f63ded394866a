"""The deep stack, where there is no room for it."""

import subprocess
import sys
import threading

import pytest

import sarekc
from sarekc.passes import guards
from sarekc.stack import on_deep_stack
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
