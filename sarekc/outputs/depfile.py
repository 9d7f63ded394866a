"""Writes a depfile, in the subset of Make's syntax that Ninja and CMake also read. One for a stamp needs GNU Make."""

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
# Some punctuation has no escape inside a function of Make, but `?` matches any of it.
_SPECIAL_IN_WILDCARD = re.compile(r"[\x00-*,;-?\[-^`{-\x7f]")
_MISSING = "sarekc-missing-output"


def depfile(builds: Sequence[tuple[Analysed, Sequence[Path]]], stamp: Path | None = None) -> bytes:
    """Builds a rule for each program's outputs, and an empty rule for each import, so that deleting one is no error.

    A stamp takes the place of the outputs, since an output that did not change stays older than its inputs.
    """
    rules: list[str] = []
    imports: dict[str, None] = {}
    for analysed, outputs in builds:
        if targets := [stamp] if stamp else outputs:
            needs = " \\\n ".join(f" {_escaped(name)}" for name in inputs_of(analysed))
            rules.append(f"{' '.join(_escaped(str(path)) for path in targets)}:{needs}\n")
            imports |= dict.fromkeys(analysed.imports)
    rules += (f"{_escaped(name)}:\n" for name in imports)
    if stamp:
        rules.append(_while_missing(stamp, (path for _, outputs in builds for path in outputs)))
    return os.fsencode("\n".join(rules))


def _while_missing(stamp: Path, outputs: Iterable[Path]) -> str:
    """Builds the rules of GNU Make that keep a stamp out of date while one of its outputs is missing."""
    patterns = (_SPECIAL_IN_WILDCARD.sub("?", path.as_posix()) for path in outputs)
    needs = "".join(f" \\\n  $(if $(wildcard {pattern}),,{_MISSING})" for pattern in patterns)
    return f"{_escaped(str(stamp))}:{needs}\n\n.PHONY: {_MISSING}\n"


def _escaped(name: str) -> str:
    # All three tools accept `/` on Windows, where a backslash could be mistaken for an escape.
    name = name.replace(os.sep, "/")
    if found := _UNESCAPABLE.search(name):
        raise OptionError(f"a depfile cannot name {name}, because of the {found[0]!r} in it")
    return _SPECIAL.sub(r"\1\1\\\2", name).replace("$", "$$")
