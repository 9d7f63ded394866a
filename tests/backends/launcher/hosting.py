"""Writes a C host that makes calls on NumPy arrays through the Vulkan launcher, all in one command buffer."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sarekc.outputs.artifacts import Compilation, Kind
from tests.backends.header.test_header import C, run
from tests.support.tools import require

HERE = Path(__file__).parent
WORKSPACE_BYTES = 1 << 20
NO_BUFFER = "sarek_vulkan_whole(VK_NULL_HANDLE)"
_MAIN = """
#include "tracing.h"
{includes}
#include "device.h"

#define CALL(stem, call) do {{ \\
    trace[0] = 0, noted.commands = noted.sets = 0; \\
    const VkResult result = call; \\
    CHECK(stem.refusal ? result == VK_ERROR_VALIDATION_FAILED_EXT && !noted.commands : result == VK_SUCCESS); \\
    printf("%s\\t%d\\t%s\\n", trace, noted.sets, stem.refusal ? stem.refusal : ""); \\
}} while (0)
#define EACH_FILE(X) {files}
#define REQUIRE(stem) {{ const char* why = stem##_vulkan_require(&features); puts(why ? why : ""); }}
#define CREATE(stem) stem##_vulkan_kernels stem##_; OK(stem##_vulkan_create(&features, device, &stem##_));
#define DESTROY(stem) stem##_vulkan_destroy(&stem##_);

int main(void) {{
    VkDeviceCreateInfo request = {{TYPE(DEVICE_CREATE_INFO)}};
    FILE* file = fopen("memory", "r+b");
    find_device(VK_API_VERSION_1_1);
    sarek_vulkan_features features = sarek_vulkan_query(instance, physical);
    {pretence}
    EACH_FILE(REQUIRE)
    OK(sarek_vulkan_enable(&features, &request));
    open_device(request, {size});
    CHECK(fread(contents, {size}, 1, file) == 1);
    EACH_FILE(CREATE)
    const VkCommandBuffer commands = begin();
    {calls}
    finish(commands);
    rewind(file);
    CHECK(fwrite(contents, {size}, 1, file) == 1 && fclose(file) == 0);
    EACH_FILE(DESTROY)
    close_device();
    return 0;
}}
"""


class Outcome(NamedTuple):
    """`trace` is as in tracing.h. `refusal` is empty if the call was recorded, and otherwise no command was."""

    trace: str
    sets: int
    refusal: str


def write_launcher(analysed, folder):
    require("shaderc", "vulkan/vulkan.h")
    code = Compilation(analysed, ["vulkan"])
    for artifact in (*code.artifacts(Kind.HEADER), *code.artifacts(Kind.LAUNCHER)):
        (folder / artifact.name).write_bytes(artifact.content())


def build_and_run(source, folder, *flags):
    require("vulkan")
    run(*C, *flags, "-I.", f"-I{HERE}", source, "-o", "host", "-lvulkan", "-lm", cwd=folder)
    return re.sub(r"(?m)^Validation Layer Info.*\n", "", run("./host", cwd=folder))


class Host:
    """All arrays lie in one buffer, each where its base array does. The workspace starts full of NaNs.

    `pretence` is C that changes `features`, so that the device seems a lesser one. After `run`, `unsuited` has what
    each file's `require` gave.
    """

    def __init__(self, folder, *programs, pretence=""):
        self._folder, self._programs, self._pretence = folder, programs, pretence
        self._bases, self._calls, self._size = {}, [], WORKSPACE_BYTES
        for analysed in programs:
            write_launcher(analysed, folder)

    def call(self, name, *arguments, grid=None, block=None, workspace=f"part(0, {WORKSPACE_BYTES})"):
        """An argument is an array, a number, or C."""
        analysed, routine = next(
            (each, routine)
            for each in self._programs
            for routine in (*each.program.kernels, *each.program.pipelines)
            if routine.name == name
        )
        prefix = analysed.options.prefix
        shapes = [f"sarek_make_shape({_sides(shape)})" for shape in (grid, block) if shape]
        last = [workspace] if routine in analysed.program.pipelines else []
        passed = ", ".join(["commands", f"&{prefix}{analysed.stem}_", *shapes, *map(self.text, arguments), *last])
        self._calls.append(f"CALL({prefix}{analysed.stem}_, {prefix}{name}_record{'_on' * bool(block)}({passed}));")

    def text(self, argument):
        if isinstance(argument, str):
            return argument
        if not isinstance(argument, np.ndarray):
            return f"{float(argument)!r}f" if isinstance(argument, (float, np.floating)) else str(int(argument))
        base = argument if argument.base is None else argument.base
        if id(base) not in self._bases:
            self._bases[id(base)] = base, self._size
            self._size += base.nbytes // 256 * 256 + 256
        start, skip = self._bases[id(base)][1], argument.ctypes.data - base.ctypes.data
        if argument.ndim == 1:
            return f"part({start + skip}, {argument.nbytes}), {argument.size}"
        sizes = [*argument.shape, *(each // argument.itemsize for each in (*argument.strides[:-1], skip))]
        return f"part({start}, {base.nbytes}), {', '.join(map(str, sizes))}"

    def run(self):
        """Updates the arrays, and gives each call's outcome."""
        memory = np.full(self._size, 0xFF, np.uint8)
        places = [(base.reshape(-1).view(np.uint8), slice(at, at + base.nbytes)) for base, at in self._bases.values()]
        for own, place in places:
            memory[place] = own
        memory.tofile(self._folder / "memory")
        text = _MAIN.format(
            includes="\n".join(f'#include "{each.stem}_vulkan_launcher.h"' for each in self._programs),
            files=" ".join(f"X({each.options.prefix}{each.stem})" for each in self._programs),
            pretence=self._pretence,
            size=self._size,
            calls="\n    ".join(self._calls),
        )
        (self._folder / "main.c").write_text(text)
        lines = build_and_run("main.c", self._folder).splitlines()
        memory = np.fromfile(self._folder / "memory", np.uint8)
        for own, place in places:
            own[:], memory[place] = memory[place], 0xFF
        assert (memory[WORKSPACE_BYTES:] == 0xFF).all(), "a call wrote outside its arrays"
        self.unsuited, rows = lines[: len(self._programs)], (each.split("\t") for each in lines[len(self._programs) :])
        return [Outcome(trace, int(sets), refusal) for trace, sets, refusal in rows]


def _sides(shape):
    return ", ".join(map(str, (*np.atleast_1d(shape), 1, 1)[:3]))
