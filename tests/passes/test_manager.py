from dataclasses import replace
from functools import partial

import pytest

from sarekc import driver
from sarekc.backends.target import target_named
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source
from sarekc.ir.target import target_names
from sarekc.ir.verify import BrokenIR
from sarekc.passes.manager import PassManager, name_of
from tests.passes.helpers import analyse

SOURCE = "let%kernel k (v : int32 vector) = let i = global_idx_x in v.(i) <- v.(i) + 1"


@pytest.mark.parametrize("target", target_names())
def test_every_pass_is_dumped_under_its_name(target, monkeypatch, capsys):
    analysed = analyse(SOURCE)
    assert analysed.simplified.kernels
    monkeypatch.setenv("SAREKC_DUMP", "all")
    driver.generate(analysed, target)
    headings = [
        line.removesuffix(" changed nothing") for line in capsys.readouterr().err.splitlines() if line[:2] == "=="
    ]
    assert headings == [f"== {target}: {name_of(step)}" for step in target_named(target).passes()]


def test_a_broken_pass_is_named():
    def lose_a_definition(kernel, cache):
        return replace(kernel, body=kernel.body[1:])

    with pytest.raises(BrokenIR, match="after lose_a_definition: i is out of scope"):
        PassManager().run(analyse(SOURCE).program, [lose_a_definition])


def test_a_pass_runs_once_on_a_kernel_for_each_of_its_settings():
    calls = []

    def rename(kernel, cache, name):
        calls.append(name)
        return replace(kernel, name=name)

    manager, program = PassManager(), analyse(SOURCE).program
    results = [manager.run(program, [partial(rename, name=name)] * 2).kernels[0] for name in "aab"]
    assert calls == ["a", "b"]
    assert [kernel.name for kernel in results] == ["a", "a", "b"]


def test_a_refusal_is_repeated():
    analysed = analyse("""
        let%sarek_intrinsic (fast : int32 -> int32) = { cuda = "fast" } [@@pure]
        let helper (x : int32) = fast x + 1
        let%kernel k (v : int32 vector) = v.(0) <- helper v.(0)""")
    for _ in range(2):
        with pytest.raises(CompileError, match="no implementation for metal"):
            driver.generate(analysed, "metal")


@pytest.mark.parametrize(("arch", "is_async"), [(None, True), ("sm_75", False), ("80", True), ("sm_90a", True)])
def test_the_architecture_reaches_the_passes(arch, is_async):
    text = """let%kernel k (v : float32 vector) =
      let%shared (s : float32) = 4 in
      Array.blit_async v 0 s 0 4; async_commit (); async_wait 0; v.(4) <- s.(1)"""
    (file,) = driver.generate(driver.analyse(Source("k.sarek", text), driver.Options(arch=arch)), "cuda")
    assert ("cp.async" in file.text) == is_async
