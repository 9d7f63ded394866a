"""The bench, in this process, on an interpreter that is made to fail as a GPU does."""

import os

import pytest

from sarekc import driver
from sarekc.interpreter.settings import Settings
from sarekc.runtime.errors import ToolchainError
from sarekc.runtime.interp import InterpreterDevice
from sarekc.syntax.decode import source_from_text
from sarekc.tuner import isolation
from sarekc.tuner.bench import Bench, Job
from sarekc.tuner.search import Flaw, Skipped
from sarekc.tuner.space import Space
from sarekc.verification.compare import Tolerance

COPY = """let threads = 4 [@@tune 8]
let%kernel k (x : bfloat16 vector) (y : bfloat16 vector) = y.(global_idx_x) <- x.(global_idx_x) [@@block threads]"""
EIGHT = ("8",)


@pytest.fixture
def job():
    source, options = source_from_text("k.sarek", COPY), driver.Options()
    space, words = Space(driver.analyse(source, options).tunables), [("x", "iota:8"), ("y", "zeros:8")]
    return Job(source, options, "k", space, words, 0, None, None, "interp", Settings(), Tolerance(), ())


def test_a_candidate_gets_no_credit_for_an_earlier_result(job, monkeypatch):
    bench = Bench(job)
    bench.check(EIGHT)
    monkeypatch.setattr(InterpreterDevice, "dispatch", lambda *_: None)
    with pytest.raises(Skipped, match="`y` differs in 7 of its 8 elements"):
        bench.check(EIGHT)


def test_a_stray_store_does_not_spoil_later_candidates(job, monkeypatch):
    bench = Bench(job)
    with monkeypatch.context() as patch, pytest.raises(Skipped):
        patch.setattr(InterpreterDevice, "dispatch", lambda _, step: step.arguments[0].handle.fill(1))
        bench.check(EIGHT)
    bench.check(EIGHT)


def test_a_fault_of_the_device_retires_the_worker(job, monkeypatch):
    def fault(*_):
        raise ToolchainError("an illegal memory access")

    retired = []
    monkeypatch.setattr(isolation, "retire", lambda: retired.append(True))
    monkeypatch.setattr(isolation, "_benches", {})
    request = b"token", job, os.getpid(), 1.0, Bench.check, (EIGHT,)
    isolation._serve(*request)
    assert not retired
    monkeypatch.setattr(InterpreterDevice, "dispatch", fault)
    with pytest.raises(Skipped) as skipped:
        isolation._serve(*request)
    assert (skipped.value.flaw, skipped.value.detail, retired) == (Flaw.FAILURE, "an illegal memory access", [True])
