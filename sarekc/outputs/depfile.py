"""Writes a depfile, in the subset of Make's syntax that Ninja and CMake also read."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sarekc.driver import Analysed, OptionError
from sarekc.outputs.places import inputs_of

# These characters would end a name or a rule, and have no escape that all three tools understand.
_UNESCAPABLE = re.compile(r"[\x00-\x1f\x7f;|]|\\\Z")
# On Windows a colon can only follow a drive letter, where it needs no escape.
_SPECIAL = re.compile(r"(\\*)([ #])" if os.name == "nt" else r"(\\*)([ #:])")


def depfile(builds: Iterable[tuple[Analysed, Sequence[Path]]]) -> bytes:
    """Builds a rule for each program's outputs, and an empty rule for each import, so that deleting one is no error."""
    rules: list[str] = []
    imports: dict[str, None] = {}
    for analysed, outputs in builds:
        if outputs:
            needs = " \\\n ".join(f" {_escaped(name)}" for name in inputs_of(analysed))
            rules.append(f"{' '.join(_escaped(str(path)) for path in outputs)}:{needs}\n")
            imports |= dict.fromkeys(analysed.imports)
    return os.fsencode("\n".join([*rules, *(f"{_escaped(name)}:\n" for name in imports)]))


def _escaped(name: str) -> str:
    # All three tools accept `/` on Windows, where a backslash could be mistaken for an escape.
    name = name.replace(os.sep, "/")
    if found := _UNESCAPABLE.search(name):
        raise OptionError(f"a depfile cannot name {name}, because of the {found[0]!r} in it")
    return _SPECIAL.sub(r"\1\1\\\2", name).replace("$", "$$")
