"""Writes a target's code as C arrays, so that a host program needs no file beside it."""

import struct
from collections.abc import Callable, Sequence

from sarekc.backends.entry_names import identifier
from sarekc.backends.output import OutputFile
from sarekc.backends.target import target_named
from sarekc.backends.templates import environment
from sarekc.host.header.names import Names
from sarekc.host.header.text import comment_text


def embedded(
    files: Sequence[OutputFile], target: str, stem: str, prefix: str, to_spirv: Callable[[OutputFile], bytes]
) -> tuple[str, str]:
    """The name and text of `STEM_TARGET.h`: the SPIR-V of each kernel if a host loads that, or else the source."""
    names = Names(prefix, ())
    arrays = []
    for file in files:
        if not target_named(target).hosts_load_source:
            words = [f"0x{word:08x}" for (word,) in struct.iter_unpack("<I", to_spirv(file))]
            arrays.append(("uint32_t", names.claim(file.entry_points[0].kernel.name, "spirv"), _rows(words, 9)))
        else:
            # A string literal would be easier to read, but C99 promises only 4,095 characters in one.
            codes = [str(code) if code < 128 else f"'\\x{code:x}'" for code in file.text.encode() + b"\0"]
            arrays.append(("char", names.claim(stem, target, "source"), _rows(codes, 22)))
    guard = f"SAREK_{prefix}{identifier(stem).rstrip('_')}_{target.upper()}_CODE"
    template = environment().get_template("host/embed.h.jinja")
    return f"{stem}_{target}.h", template.render(stem=comment_text(stem), guard=guard, arrays=arrays)


def _rows(items: list[str], width: int) -> list[str]:
    return [", ".join(items[start : start + width]) for start in range(0, len(items), width)]
