"""Writes a target's code as C arrays, so that a host program needs no file beside it."""

import struct
from collections.abc import Callable, Sequence

from sarekc.backends.entry_names import identifier
from sarekc.backends.output import OutputFile
from sarekc.backends.target import target_named
from sarekc.backends.templates import environment
from sarekc.host.header.names import Names
from sarekc.host.header.quoting import comment_text
from sarekc.host.interface import entry_points, fast_entry_points


def embedded(
    files: Sequence[OutputFile],
    target: str,
    stem: str,
    prefix: str,
    to_spirv: Callable[[OutputFile], bytes],
    optimise: bool = False,
) -> tuple[str, str]:
    """The name and text of `STEM_TARGET.h`: the SPIR-V of each kernel if a host loads that, or else the source.

    Under `-O`, each kernel's modules are also listed by the numbers of its entries.
    """
    names = Names(prefix, ())
    arrays, modules = [], {}
    for file in files:
        if not target_named(target).hosts_load_source:
            (point,) = file.entry_points
            modules[file] = (names.internal if point.fast else names.claim)(point.kernel.name, "spirv")
            arrays.append(("uint32_t", modules[file], word_rows(to_spirv(file))))
        else:
            # A string literal would be easier to read, but C99 promises only 4,095 characters in one.
            codes = [str(code) if code < 128 else f"'\\x{code:x}'" for code in file.text.encode() + b"\0"]
            arrays.append(("char", names.claim(stem, target, "source"), rows_of(codes, 22)))
    tables, fast = {}, fast_entry_points(modules)
    for kernel, (file, _) in entry_points(modules if optimise else ()).items():
        own = (file, *(each.file for each in fast.get(kernel, ())))
        tables[names.claim(kernel, "spirv", "entries")] = [modules[each] for each in own]
    guard = f"SAREK_{prefix}{identifier(stem).rstrip('_')}_{target.upper()}_CODE"
    template = environment().get_template("host/embed.h.jinja")
    return f"{stem}_{target}.h", template.render(stem=comment_text(stem), guard=guard, arrays=arrays, tables=tables)


def word_rows(spirv: bytes) -> list[str]:
    return rows_of([f"0x{word:08x}" for (word,) in struct.iter_unpack("<I", spirv)], 9)


def rows_of(items: list[str], width: int) -> list[str]:
    return [", ".join(items[start : start + width]) for start in range(0, len(items), width)]
