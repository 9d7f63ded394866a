"""The stub headers must notice wrong code, or the tests that run on them prove little."""

from dataclasses import replace

import numpy as np
import pytest

from sarekc import driver
from sarekc.runtime.program import Program
from sarekc.syntax.decode import source_from_text
from tests.support.cpu import StubError
from tests.support.executors import executor_named

WRONG = {
    "a[0] = a[0] + 1 > a[0];": "a signed sum overflowed",
    "a[0] = 1 << a[0];": "a shift count",
    "a[0] = ((int2*)(a + 1))->x;": "misaligned",
    "a[n + 4] = 1;": "a store outside `a`",
    "if (threadIdx.x) __syncthreads();": "only some threads",
}


def test_wrong_cuda_is_an_error():
    device = executor_named("cuda_cpu").device
    source = "".join(f"let%kernel k{index} (a : int32 vector) = a.(0) <- 1\n" for index in range(len(WRONG)))
    analysed = driver.analyse(source_from_text("wrong.sarek", source), driver.Options())
    (file,) = driver.generate(analysed, device.target)
    text = "".join(f"__global__ void k{index}(int* a, int n) {{ {body} }}\n" for index, body in enumerate(WRONG))
    program = Program(analysed.program, [replace(file, text=text)], device)
    for name, message in zip(program, WRONG.values(), strict=True):
        with pytest.raises(StubError, match=message):
            program[name](np.full(4, 2**31 - 1, np.int32))
