"""Builds the C hosts that make a list of calls, and reads what they did. calls.h describes them."""

import os
import subprocess
from typing import NamedTuple

import numpy as np

from sarekc import driver
from sarekc.outputs.artifacts import Compilation, Kind
from sarekc.runtime.compilers.nvrtc import include_folders
from tests.backends.header.test_header import CXX, HERE, C, run
from tests.support.executors import executor_names
from tests.support.tools import require

HAS_GPU = "cuda" in executor_names()
MARGIN = 32


class Call(NamedTuple):
    name: str
    x_len: int
    y_len: int
    n: int
    x_skew: int = 0
    y_skew: int = 0
    workspace_skew: int = 0
    blocks: int = 0

    @property
    def x(self):
        return 3 * np.arange(self.x_len, dtype=np.int32) + 1

    @property
    def values(self):
        return {"x": self.x_len, "y": self.y_len, "n": self.n}


class Outcome(NamedTuple):
    """`status` is `done`, or the kind of refusal: `value` or `shape`. `y` is None if the host had no device."""

    status: str
    launches: list
    cleared: bool
    y: list | None

    @property
    def entries(self):
        return [name for name, _, _ in self.launches]


class Host:
    def __init__(self, analysed, target, folder, source=None):
        """The code is built from `source`, if that is given, and only the header from `analysed`."""
        self.folder, self.target = folder, target
        require(
            *{"opencl": ["opencl", "CL/cl.h"], "cuda": ["nvrtc", "nvcc"], "vulkan": ["vulkan", "vulkan/vulkan.h"]}[
                target
            ]
        )
        code = Compilation(source or analysed, [target])
        for artifact in (*code.artifacts(Kind.SOURCE), *code.artifacts(Kind.EMBED)):
            (folder / artifact.name).write_bytes(artifact.content())
        (folder / "program.h").write_text(driver.header(analysed))
        lists = {
            "KERNELS": [kernel.name for kernel in analysed.program.kernels],
            "PIPELINES": [pipeline.name for pipeline in analysed.program.pipelines],
            "ENTRIES": [point.name for file in code.files[target] for point in file.entry_points],
        }
        macros = (f"#define {title}(X) {' '.join(f'X({name})' for name in names)}\n" for title, names in lists.items())
        (folder / "routines.h").write_text("".join(macros))
        inputs = ["-I.", f"-I{HERE}", HERE / f"{target}_calls.c"]
        if target == "cuda":
            inputs += [*(f"-isystem{each}" for each in include_folders()), *["-DHAS_GPU"] * HAS_GPU]
        if target != "vulkan":  # That host is only C.
            run(*CXX, "-fsyntax-only", *inputs, cwd=folder)
        run(*C, "-O1", "-c", *inputs, "-o", "host.o", cwd=folder)
        linker = {
            "opencl": ["gcc", "host.o", "-lOpenCL"],
            "vulkan": ["gcc", "host.o", "-lvulkan"],
            "cuda": ["nvcc", "-Werror", "all-warnings", *["-arch=native"] * HAS_GPU, "host.o", "program.cu"],
        }
        run(*linker[target], "-o", "host", cwd=folder)

    def outcomes(self, calls, **variables):
        lines = "".join(" ".join(map(str, call)) + "\n" for call in calls)
        options = {"cwd": self.folder, "env": os.environ | variables, "capture_output": True, "text": True}
        finished = subprocess.run(["./host"], input=lines, check=False, **options)
        assert finished.returncode == 0, finished.stdout[-500:] + finished.stderr
        return dict(zip(calls, map(_outcome, finished.stdout.splitlines()), strict=True))


def _outcome(line):
    notes, status, cells = (part.split() for part in line.split("|"))
    noted = (note.split(":") for note in notes if note != "cleared")
    launches = [(name, *(tuple(map(int, shape.split(","))) for shape in shapes)) for name, *shapes in noted]
    y = list(map(int, cells))
    assert y[-MARGIN:] in ([], [-1] * MARGIN), "a launch wrote past the end of y"
    return Outcome(*status, launches, "cleared" in notes, y[:-MARGIN] if y else None)
