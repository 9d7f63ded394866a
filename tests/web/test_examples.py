"""The module launches each example from its manifest, and gives what the interpreter and NumPy give.

A few stand for all, unless SAREKC_TEST_DEVICES names `chromium`.
"""

import numpy as np
import pytest

import sarekc
from tests.examples.cases import CASES, EXAMPLES
from tests.support.executors import executor_names
from tests.web.program import RefusedError

# WGSL has no `Mma`.
EVERY = [(name, level) for name in sorted(CASES.keys() - {"matmul_mma"}) for level in ("plain", "fast")]
FEW = [*((name, "plain") for name in ("fused_batch", "mandelbrot", "shapes", "sum", "swiglu")), ("stencil", "fast")]
# Chromium's software GPU allows a kernel 256 threads and 10 buffers.
TO_FIT = {"fused_batch": ["--no-fuse"], **{name: ["-Dthreads=256"] for name in ("histogram", "matvec", "scan", "sum")}}


@pytest.mark.parametrize(("name", "level"), EVERY if "chromium" in executor_names() else FEW)
def test_an_example_agrees_with_the_interpreter(built, name, level):
    path, options = EXAMPLES / f"{name}.sarek", TO_FIT.get(name, []) + ["-O"] * (level == "fast")
    for case, twin in zip(CASES[name](), CASES[name](), strict=True):
        program = built(path, *options, *(f"-D{key}={value}" for key, value in case.defines.items()))
        entry = case.entry or name
        program[entry](*case.arguments)
        case.check()
        sarekc.load(path, defines=case.defines)[entry](*twin.arguments)
        for (found, _), (expected, _) in zip(case.expected, twin.expected, strict=True):
            np.testing.assert_allclose(found, expected, 0, case.tolerance * np.abs(expected).max(initial=0))


def test_a_short_vector_is_refused_with_its_length(built):
    a, b, c = (np.ones(n, np.float32) for n in (9, 9, 8))
    with pytest.raises(RefusedError, match=r"requires `.*`, which does not hold when .* Vector.length c = 8"):
        built(EXAMPLES / "vector_add.sarek")["vector_add"](a, b, c)


def test_a_kernel_with_more_vectors_than_the_device_allows_is_refused(built):
    (case,) = CASES["fused_batch"]()
    with pytest.raises(
        RefusedError, match=r"needs a maxStorageBuffersPerShaderStage of 16, but the device's is 10.*--no-fuse"
    ):
        built(EXAMPLES / "fused_batch.sarek")["batch"](*case.arguments)


def test_vectors_that_fit_no_instance_are_refused(built):
    script = """
        const [gate, up, out] = ["float16", "float32", "float32"].map((type) => program.vector(type, 4));
        return program.run("swiglu", { gate, up, out }).catch((problem) => problem.message);"""
    said = built(EXAMPLES / "swiglu.sarek").script(script)
    assert "do not choose one instance of `swiglu` among swiglu_float" in said
