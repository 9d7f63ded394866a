"""Works out the data of `STEM_vulkan_launcher.h`. `templates/host/vulkan/` has the C that reads it.

The launcher knows nothing of a pipeline's order or formulas. It walks the steps that the cursors of `STEM.h` give.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from sarekc.backends.output import EntryPoint, Feature, OutputFile
from sarekc.backends.printer.tables import table_buffer
from sarekc.frozen import unique
from sarekc.host.abi import PUSH_CONSTANT_BYTES, Abi, abi_of
from sarekc.host.header.embed import rows_of, word_rows
from sarekc.host.header.routines import Kernel, Routine
from sarekc.host.header.text import Header
from sarekc.host.interface import entry_points, fast_entry_points
from sarekc.host.launchers.rendering import render_launcher
from sarekc.host.launchers.vulkan_features import PROPERTIES, SWITCHES, needs_of
from sarekc.ir import nodes as ir

_FILE_NAMES = ("require", "create", "recycle", "destroy")


class Variant(NamedTuple):
    """One compilation of a shader. It is only for drivers that have the `properties`."""

    spirv: bytes
    properties: tuple[str, ...]


@unique
class _Module:
    needs: Sequence[str]
    rows: Sequence[str]


@unique
class _Shader:
    """An entry, with its modules in the order in which a host tries them, and the bytes of its large tables."""

    point: EntryPoint
    abi: Abi
    uses_warps: bool
    modules: Sequence[_Module]
    tables: Sequence[str]


@unique
class _Launcher:
    """The `record` functions of a pipeline, or of a `kernel`. `commands` is what they call their first parameter."""

    routine: Routine
    names: Mapping[str, str]
    commands: str
    kernel: Kernel | None = None
    launches: int = 1
    workspace_alignment: int = 0
    may_clear: bool = False


def launcher_text(
    program: ir.Program,
    header: Header,
    files: Sequence[OutputFile],
    variants_of: Callable[[OutputFile], Iterable[Variant]],
) -> str:
    """`variants_of` gives the best first, and must compile with `SAREK_TABLE_BUFFER`."""
    portable, fast = entry_points(files), fast_entry_points(files)
    entries = [[portable[each.name][0], *(own.file for own in fast.get(each.name, ()))] for each in program.kernels]
    launchers = _launchers(program, header)
    file_names = {word: header.names.claim(header.stem, "vulkan", word) for word in _FILE_NAMES}
    file_names["kernels"] = header.file_names["vulkan_kernels"]
    file_names["program"] = header.names.internal(header.stem, "vulkan", "program")
    return render_launcher(
        header,
        "vulkan",
        properties=PROPERTIES,
        switches=SWITCHES,
        feature_names=[*PROPERTIES, *(switch.name for switch in SWITCHES)],
        push_constant_bytes=PUSH_CONSTANT_BYTES,
        own=file_names,
        shaders=[_shader(file, variants_of(file)) for own in entries for file in own],
        first_shaders=[0, *accumulate(map(len, entries))][:-1],
        most_entries=max(map(len, entries), default=1),
        most_launches=max([1, *(launcher.launches for launcher in launchers)]),
        launchers=launchers,
    )


def _shader(file: OutputFile, variants: Iterable[Variant]) -> _Shader:
    (point,) = file.entry_points
    modules = [_Module(sorted({*needs_of(point, spirv), *own}), word_rows(spirv)) for spirv, own in variants]
    tables = rows_of([str(byte) for byte in table_buffer(point.large_tables)], 22)
    return _Shader(point, abi_of(point.kernel.parameters), Feature.WARPS in point.features, modules, tables)


def _launchers(program: ir.Program, header: Header) -> list[_Launcher]:
    routines = [*(each.routine for each in header.pipelines), *(each.routine for each in header.kernels)]
    names = {routine: {"record": header.names.claim(routine.title, "record")} for routine in routines}
    for kernel in header.kernels:
        names[kernel.routine]["record_on"] = header.names.claim(kernel.routine.title, "record_on")
    for routine in routines:
        names[routine]["routine"] = header.names.internal(routine.title, "vulkan", "routine")

    def commands(routine: Routine) -> str:
        return "sarek_commands" if any(each.name == "commands" for each in routine.parameters) else "commands"

    public = [kernel for kernel in header.kernels if not kernel.source.is_anonymous]
    launchers = [_Launcher(each.routine, names[each.routine], commands(each.routine), each) for each in public]
    for source, pipeline in zip(program.pipelines, header.pipelines, strict=True):
        routine, may_clear = pipeline.routine, any(temporary.is_zeroed for temporary in source.temporaries)
        launches, alignment = len(source.launches), pipeline.workspace_alignment
        launchers.append(_Launcher(routine, names[routine], commands(routine), None, launches, alignment, may_clear))
    return launchers
