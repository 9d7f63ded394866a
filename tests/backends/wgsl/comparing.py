"""Runs a kernel named `k` on the interpreter and on executors of WGSL, and compares every vector."""

import numpy as np

from tests.support.executors import executor_named, executor_names

# Tint judges what is valid, and naga has faults of its own. Without subgroups the text is as it was generated.
CHOSEN = [name for name in executor_names() if executor_named(name).target == "wgsl"]
BOTH_COMPILERS = CHOSEN or ["chromium_emulated", "webgpu"]


def results(name, text, arguments, launch, options):
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    executor_named(name).load(text, **options).k(*copies, **launch)
    return [each for each in copies if isinstance(each, np.ndarray)]


def assert_agrees(name, text, *arguments, grid=1, block=None, **options):
    launch = {"grid": grid, "block": block}
    width = executor_named(name).warp_size
    expected = results("interp", text, arguments, launch, options | {"warp_size": width})
    assert any(
        given.tobytes() != left.tobytes()
        for given, left in zip((each for each in arguments if isinstance(each, np.ndarray)), expected, strict=True)
    ), "the kernel changes nothing"
    for got, wanted in zip(results(name, text, arguments, launch, options), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
