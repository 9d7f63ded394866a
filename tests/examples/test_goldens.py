"""golden/ holds what each example compiles to. `make golden` refreshes it; read the diff before you commit it."""

import re
from functools import cache

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

from sarekc import driver
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.ir.target import target_names
from sarekc.runtime.compilers import validate
from sarekc.syntax.decode import read_source
from tests.examples.cases import CASES, EXAMPLES
from tests.support.capabilities import has
from tests.support.tools import require_compiler

GOLDEN = EXAMPLES.parent / "golden"
# What not every target has. The golden of one that lacks it is the refusal.
NEEDS = {"matmul_mma": "Mma"}
# Each has a folder in golden/. Those that end in -O are built with fast entries.
BUILDS = [*sorted(CASES), "stencil-O", "vector_add-O"]

# Syrupy would like a file to be named after its test, and these are named as the compiler names them.
pytestmark = pytest.mark.filterwarnings(r"ignore:\s*Can not relate snapshot")


def golden_file(example, name):
    """A syrupy extension that keeps one snapshot as a plain file, under the name that `sarekc build` gives it."""
    stem, _, suffix = name.rpartition(".")

    class GoldenFile(SingleFileSnapshotExtension):
        _write_mode = WriteMode.TEXT
        file_extension = suffix

        @classmethod
        def dirname(cls, *, test_location):
            return str(GOLDEN / example)

        @classmethod
        def get_snapshot_name(cls, *, test_location, index=0):
            return stem

    return GoldenFile


@cache
def outputs_of(example):
    source = read_source(EXAMPLES / f"{example.removesuffix('-O')}.sarek")
    analysed = driver.analyse(source, driver.Options(optimise=example.endswith("-O")))
    assert analysed.warnings == ()
    return driver.generate_all(analysed, target_names())


@pytest.mark.parametrize("example", BUILDS)
def test_output_matches_its_golden(example, snapshot):
    texts = {}
    for target, output in outputs_of(example).items():
        if isinstance(output, CompileError):
            texts[f"{example}.{target}.txt"] = f"{output}\n".replace(f"{EXAMPLES}/", "")
        else:
            texts |= {file.name: file.text for file in output}
    for name, text in texts.items():
        assert text == snapshot(extension_class=golden_file(example, name))
    left_over = {path.name for path in (GOLDEN / example).glob("*")} - texts.keys()
    assert not left_over


def test_every_golden_has_an_example():
    assert {path.name for path in GOLDEN.glob("[!.]*")} <= set(BUILDS)


@pytest.mark.parametrize("target", target_names())
@pytest.mark.parametrize("example", BUILDS)
def test_the_real_compiler_accepts_it_without_warnings(example, target):
    output = outputs_of(example)[target]
    if example in NEEDS and not has(target, NEEDS[example]):
        assert isinstance(output, CompileError)
    else:
        require_compiler(target)
        assert [validate(file) for file in output] == [""] * len(output)


@pytest.mark.parametrize("target", target_names())
def test_a_vector_add_is_at_most_forty_lines(target):
    (file,) = outputs_of("vector_add")[target]
    assert file.text.count("\n") <= 40


NOISE = {
    "a loop of one trip": r"= 0; \w+ < 1;",
    "an empty block": r"\{\n *\}",
    "a mask or a product with zero": r" [&*] 0u?\b(?!\.)",
    "a needless shuffle guard": r"< 32u \?",
    "a condition that is a constant": r"if \((true|false)\)",
    "a cast there and back": r"uint\(int\([\w.]+\)\)|\(unsigned\)\(int\)|\(uint\)\(int\)",
    "a copy of a copy": r" (\w+) = \w+;\n[^\n]* = \1;",
}


@pytest.mark.parametrize("kind", NOISE)
def test_no_golden_has_noise(kind):
    assert [path.name for path in GOLDEN.glob("*/*") if re.search(NOISE[kind], path.read_text())] == []
