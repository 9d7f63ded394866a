"""Names the kernels' entry points. Hosts depend on these names, so the rules and the word lists are frozen.

A name is safe in all four targets of release 0.1.0, and so the same in each. A later target escapes its own words.
"""

import re
from collections.abc import Set
from functools import cache
from pathlib import Path

from sarekc.ir.target import RELEASED_TARGETS

GENERATED_PREFIX = "sarek_"
_LONGEST_STEM = 200
_FOLDER = Path(__file__).parent

RESERVED_PREFIX = re.compile(r"gl_|GL_|CLK?_|cl_(khr|ext|intel|amd|arm|nv|clang)_|M_|cuda[A-Z]|[A-Z]{2}")
_RESERVED_FAMILY = re.compile(
    r"(bool|u?char|u?short|u?int|u?long|u?longlong|half|bfloat|float|double|quad)(1|2|3|4|8|16)(x[234])?(_16a|_32a)?"
    r"|(packed|simdgroup)_(bool|u?char|u?short|u?int|u?long|half|bfloat|float)\d+(x\d+)?"
    r"|(as|convert|make)_(u?char|u?short|u?int|u?long|u?longlong|half|bfloat|float|double)\d*(_16a|_32a)?(_sat)?(_rt.)?"
    r"|v(load|store)(a?_half)?\d*(_rt.)?"
    r"|([bdfhiu]|(bf|[fiu])(8|16|32|64))?(vec[234]|mat[234](x[234])?)"
    r"|(f16|[iu](64)?)?(sampler|image|texture)([123]D|Cube|Buffer)\w*"
)


@cache
def words_in(path: Path) -> frozenset[str]:
    return frozenset(re.sub(r"#.*", "", path.read_text(encoding="ascii")).split())


@cache
def released_words(*targets: str) -> frozenset[str]:
    """The reserved words of these released targets, or of all four."""
    paths = (_FOLDER / "targets" / target / "reserved.txt" for target in targets or RELEASED_TARGETS)
    return frozenset().union(*map(words_in, paths))


def c_library_words() -> frozenset[str]:
    """What the C library exports, less the released targets' words."""
    return words_in(_FOLDER / "libc.txt")


def is_reserved(name: str, words: Set[str]) -> bool:
    """Whether a name is one of `words`, or has a form that some target keeps for itself."""
    has_reserved_form = RESERVED_PREFIX.match(name) or _RESERVED_FAMILY.fullmatch(name)
    return name in words or bool(has_reserved_form) or name.startswith("_") or "__" in name


def identifier(name: str) -> str:
    """A source name in the characters that every target takes, with no leading or doubled underscore."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name.replace("'", "_prime")).lstrip("_")[:_LONGEST_STEM]
    return plain if plain[:1].isalpha() else f"v{plain}"


def entry_name(kernel_name: str, prefix: str = "") -> str:
    name = identifier(kernel_name)
    name = prefix + (GENERATED_PREFIX + name if is_reserved(name, released_words()) else name)
    return GENERATED_PREFIX + name if prefix and name in released_words() else name


def host_stub_name(entry: str) -> str:
    """The linker's name for the host function that nvcc makes to launch a kernel.

    It is the entry's own, which hosts that declare the kernel rely on, unless that would replace a function of the C
    library throughout the program.
    """
    return f"{GENERATED_PREFIX}stub_{entry}" if entry in c_library_words() else entry
