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
    """The name and text of `STEM_TARGET.h`: the SPIR-V if a host loads that, or else the source.

    Where each entry has a file, its array is named after it. Under `-O`, each kernel's arrays are then also listed by
    the numbers of its entries.
    """
    names, described = Names(prefix, ()), target_named(target)
    is_text = described.hosts_load_source
    kind, listing = ((target, "source"), (target, "sources")) if is_text else (("spirv",), ("spirv", "entries"))
    arrays, modules = [], {}
    for file in files:
        if described.kernel_per_file:
            (point,) = file.entry_points
            name = modules[file] = (names.internal if point.fast else names.claim)(point.kernel.name, *kind)
        else:
            name = names.claim(stem, *kind)
        arrays.append(
            ("char", name, _text_rows(file.text)) if is_text else ("uint32_t", name, word_rows(to_spirv(file)))
        )
    tables, fast = {}, fast_entry_points(modules)
    for kernel, (file, _) in entry_points(modules if optimise else ()).items():
        own = (file, *(each.file for each in fast.get(kernel, ())))
        tables[names.claim(kernel, *listing)] = [modules[each] for each in own]
    guard = f"SAREK_{prefix}{identifier(stem).rstrip('_')}_{target.upper()}_CODE"
    template = environment().get_template("host/embed.h.jinja")
    text = template.render(stem=comment_text(stem), guard=guard, arrays=arrays, tables=tables, is_text=is_text)
    return f"{stem}_{target}.h", text


def _text_rows(text: str) -> list[str]:
    """A string literal would be easier to read, but C99 promises only 4,095 characters in one."""
    return rows_of([str(code) if code < 128 else f"'\\x{code:x}'" for code in text.encode() + b"\0"], 22)


def word_rows(spirv: bytes) -> list[str]:
    return rows_of([f"0x{word:08x}" for (word,) in struct.iter_unpack("<I", spirv)], 9)


def rows_of(items: list[str], width: int) -> list[str]:
    return [", ".join(items[start : start + width]) for start in range(0, len(items), width)]
