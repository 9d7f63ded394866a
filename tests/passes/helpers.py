"""Compiles Sarek text as far as the passes go, and runs the IR on the interpreter."""

import textwrap

import numpy as np

from sarekc import driver
from sarekc.diagnostics.span import Source
from sarekc.interpreter.run import run_kernel
from sarekc.interpreter.settings import Settings
from sarekc.ir import nodes as ir
from sarekc.ir.target import BoundsMode
from sarekc.ir.text import program_text


def analyse(text, bounds="edge"):
    source = Source("k.sarek", textwrap.dedent(text).strip("\n") + "\n")
    return driver.analyse(source, driver.Options(bounds=BoundsMode(bounds)))


def kernel_of(text, bounds="edge"):
    return analyse(text, bounds).program.kernels[-1]


def body_text(kernel):
    """The statements of a kernel. A `!` marks an operation that still has to wrap."""
    lines = program_text(ir.Program((kernel,))).rpartition("kernel ")[2].splitlines()[1:]
    return textwrap.dedent("\n".join(line for line in lines if not line.lstrip().startswith("@")))


def expected(text):
    return textwrap.dedent(text).strip("\n")


def run(kernel, *arguments, blocks=1, threads=8, warp_size=4):
    """Lists are int32 vectors, and come back as they are afterwards."""
    values = [np.array(item, np.int32) if isinstance(item, list) else np.int32(item) for item in arguments]
    run_kernel(kernel, values, (blocks, 1, 1), kernel.block or (threads, 1, 1), Settings(warp_size=warp_size))
    return [value.tolist() for value in values if isinstance(value, np.ndarray)]
