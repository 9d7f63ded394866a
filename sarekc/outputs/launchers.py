"""Makes `STEM_TARGET_launcher.h`, for each target whose launchers are not in `STEM.h`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from sarekc import driver

if TYPE_CHECKING:
    from sarekc.backends.output import OutputFile
    from sarekc.host.header.text import Header
    from sarekc.host.launchers.vulkan import Variant


def _header(analysed: driver.Analysed) -> Header:
    if set(analysed.stem) & set('"\\\n\r') or "??" in analysed.stem:
        raise driver.OptionError(f"a launcher cannot include {analysed.stem}.h, because of its name; rename the source")
    return driver.described_header(analysed)


def _cpu_launcher(analysed: driver.Analysed, files: Sequence[OutputFile]) -> str:
    from sarekc.host.launchers.cpu import launcher_text

    return launcher_text(_header(analysed), files, analysed.options.warp_size)


def _hip_launcher(analysed: driver.Analysed, files: Sequence[OutputFile]) -> str:
    from sarekc.host.launchers.hip import launcher_text

    return launcher_text(_header(analysed), files)


def _vulkan_launcher(analysed: driver.Analysed, files: Sequence[OutputFile]) -> str:
    from sarekc.host.launchers.vulkan import launcher_text

    return launcher_text(analysed.launched, _header(analysed), files, _vulkan_variants)


def _vulkan_variants(file: OutputFile) -> Iterator[Variant]:
    """Compiles a shader in each way that `sarekc run` might, since the device is not known yet. Most have one way."""
    from sarekc.host.launchers.vulkan import Variant
    from sarekc.host.launchers.vulkan_features import LOSES_VALUES_IN_LOOPS, PACKS_HALVES_EXACTLY
    from sarekc.runtime.compilers import to_spirv
    from sarekc.runtime.devices.known_faults import with_second_exits

    def defining(macro: str) -> list[tuple[str, ...]]:
        return [(f"-D{macro}",)] if f"#ifdef {macro}" in file.text else []

    drivers: list[tuple[str, tuple[str, ...], tuple[str, ...]]] = [
        (file.text, options, (PACKS_HALVES_EXACTLY,)) for options in defining("SAREK_PACK_HALF_ROUNDS_TO_EVEN")
    ]
    if (protected := with_second_exits(file.text)) != file.text:
        drivers.append((protected, (), (LOSES_VALUES_IN_LOOPS,)))
    drivers.append((file.text, (), ()))
    for (text, options, properties), atomics in product(drivers, [*defining("SAREK_FLOAT32_ATOMIC_ADD"), ()]):
        compiled = replace(file, text=text, options=(*file.options, "-DSAREK_TABLE_BUFFER", *options, *atomics))
        yield Variant(to_spirv(compiled), properties)


LAUNCHERS: dict[str, Callable[[driver.Analysed, Sequence[OutputFile]], str]] = {
    "vulkan": _vulkan_launcher,
    "cpu": _cpu_launcher,
    "hip": _hip_launcher,
}
"""By target, what makes the file's text from the program and that target's code."""
