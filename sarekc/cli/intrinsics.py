"""`sarekc intrinsics`."""

from collections.abc import Iterator

import click

from sarekc.backends.target import Target, target_named
from sarekc.cli.console import bold, faint, say_lines, table
from sarekc.diagnostics.suggest import did_you_mean
from sarekc.ir.target import target_names
from sarekc.registry.describe import Description, Version, describe
from sarekc.registry.registry import Registry
from sarekc.typecheck.library import describe_library


@click.command()
@click.argument("pattern", default="")
def intrinsics(pattern: str) -> None:
    """List the built-ins and the standard library.

    PATTERN is a part of a name, in any case, or a glob. In an implementation, each %s is an argument.

    \b
    Examples:
      sarekc intrinsics popcount
      sarekc intrinsics 'Float32.*2'
    """
    registry = Registry()
    library = list(describe_library(registry))
    found = describe(registry, pattern, library)
    if not found:
        near = did_you_mean(pattern, [each.name for each in describe(registry, "", library)])
        raise click.UsageError(f"no built-in matches `{pattern}`" + (f"; did you mean `{near}`?" if near else ""))
    say_lines([line for description in found for line in ("", *_lines(description))][1:])


def _lines(description: Description) -> Iterator[str]:
    yield f"{bold(description.name)} : {description.signature}"
    if description.summary:
        yield f"  {description.summary}"
    if description.versions:
        types = [faint(str(each.type)) for each in description.versions if each.is_one_of_several]
        rows = [
            [faint(name), *(cell(each, target_named(name)) for each in description.versions)] for name in target_names()
        ]
        yield from table([["", *types], *rows] if types else rows, indent=2)


def cell(version: Version, target: Target) -> str:
    code = target.built_ins.get((version.name, version.type))
    if code is None and version.overload.default and (version.type is None or target.has_scalar(version.type)):
        return "(in Sarek)"
    return "(none)" if code is None else code if isinstance(code, str) else "(a helper)"
