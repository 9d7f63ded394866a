"""Runs a Sarek kernel on the interpreter with nothing in between."""

import numpy as np
import pytest

from sarekc import driver
from sarekc.interpreter.fault import Fault
from sarekc.interpreter.run import run_kernel
from sarekc.interpreter.settings import Settings
from sarekc.stack import on_deep_stack
from sarekc.syntax.decode import source_from_text


@on_deep_stack
def kernel_of(text, **options):
    (kernel,) = driver.analyse(source_from_text("test.sarek", text), driver.Options(**options)).program.kernels
    return kernel


def shape(sizes):
    return (*sizes, 1, 1)[:3] if isinstance(sizes, tuple) else (sizes, 1, 1)


def run(kernel, *arguments, grid=1, block=64, **settings):
    kernel = kernel_of(kernel) if isinstance(kernel, str) else kernel
    return run_kernel(kernel, arguments, shape(grid), shape(block), Settings(**settings))


def fault(kernel, *arguments, **launch):
    with pytest.raises(Fault) as raised:
        run(kernel, *arguments, **launch)
    return raised.value.diagnostic


def ints(count):
    return np.zeros(count, np.int32)


def on_vector(body):
    """A kernel of one line over `v`, in which `t` and `b` are the thread and the block."""
    return f"let%kernel k (v : int32 vector) = let t = thread_idx_x in let b = block_idx_x in {body}"
