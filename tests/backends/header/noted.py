"""Runs CUDA launchers against noting_runtime.h, and gives what each call launched, with its arguments."""

from sarekc import driver
from sarekc.runtime.compilers.nvrtc import include_folders
from tests.backends.header.test_header import CXX, HERE, C, build_and_run, run
from tests.support.tools import require


def noted(analysed, calls, folder):
    """A line for each call. It has the manifest's reading of each launch's arguments, and then the status."""
    require("nvrtc")
    stubs, branches = [], []
    for kernel in driver.manifest(analysed)["kernels"]:
        target = kernel["targets"]["cuda"]
        for entry in (target, *target.get("fast_entries", ())):
            name, prints = entry["entry"], " ".join(_printing(kernel, entry))
            stubs.append(f'void {name}(void) {{ puts("{name}"); }}')
            branches.append(f'if ((uintptr_t)kernel == (uintptr_t){name}) {{ printf("{name}("); {prints} }}')
    (folder / "program.h").write_text(driver.header(analysed))
    lines = [
        '#include "noting_runtime.h"\n#include "program.h"\n#define AT(address) (void*)(uintptr_t)address',
        *stubs,
        "static void note_launch(const void* kernel, dim3 grid, dim3 block, void** p, size_t shared) {",
        *branches,
        'printf(") %u,%u,%u of %u with %d, ", grid.x, grid.y, grid.z, block.x * block.y * block.z, (int)shared);',
        "}\nint main(void) {\ncudaError_t status;",
        *(
            f'status = ({call}); puts(!status ? "done" : status == cudaErrorInvalidValue ? "value" : "shape");'
            for call in calls
        ),
        "return 0; }",
    ]
    (folder / "main.c").write_text("\n".join(lines) + "\n")
    flags = [f"-isystem{each}" for each in include_folders()]
    run(*CXX, *flags, f"-I{HERE}", "-include", "cuda_runtime.h", "-fsyntax-only", "program.h", cwd=folder)
    return build_and_run(C, "main.c", folder, *flags, "-fsanitize=undefined", "-fno-sanitize-recover=all").splitlines()


def _printing(kernel, entry):
    forms = []
    for parameter in kernel["params"]:
        forms += [("@%lx", "*(unsigned long*)")] if parameter["access"] else []
        forms += [("%d", "*(int*)")] * (2 * parameter.get("rank", 1) - 1)
    forms += [("[%s]", "(char*)") for each in entry.get("conditions", ()) if each["kind"] == "tensor_map"]
    return (f'printf("{" " * (n > 0)}{form}", {cast}p[{n}]);' for n, (form, cast) in enumerate(forms))
