"""Describes the standard library and the special forms, which are not in the registry, for `sarekc intrinsics`."""

import re
from collections.abc import Iterator

from sarekc.diagnostics.span import Source
from sarekc.registry.describe import Description
from sarekc.registry.registry import Registry
from sarekc.syntax.decode import read_source
from sarekc.typecheck.describe import TypeWriter
from sarekc.typecheck.memory import USAGES
from sarekc.typecheck.modules import LIBRARY, module_name
from sarekc.typecheck.program import check_program

# A private definition starts with an attribute, so it does not match.
_DEFINITION = re.compile(r"^(?:\(\* (?P<comment>(?:(?!\*\)).)*) \*\)\n)?let (?:rec )?(?P<name>\w+)", re.M | re.S)


def describe_library(registry: Registry) -> Iterator[Description]:
    find = check_program(Source("<library>", ""), registry=registry).library
    for file in sorted(LIBRARY.glob("*.sarek")):
        # These are only fallbacks for built-ins that a target lacks, and the parts of `Device`.
        if file.stem.startswith(("portable_", "device_")):
            continue
        for definition in _DEFINITION.finditer(read_source(file).text):
            path = f"{module_name(file.stem)}.{definition['name']}"
            summary = re.sub(r"\[(.*?)\]", r"`\1`", " ".join((definition["comment"] or "").split()))
            yield Description(path, TypeWriter(either="memory").write(find(path).type), summary, ())
    for form, usage in USAGES.items():
        yield Description(form.value, "a special form", f"Write it as in `{usage}`.", ())
