"""Describes the standard library and the special forms, which are not in the registry, for `sarekc intrinsics`."""

from collections.abc import Iterator

from sarekc.diagnostics.span import Source
from sarekc.registry.describe import Description
from sarekc.registry.registry import Registry
from sarekc.syntax import ast
from sarekc.syntax.decode import read_source
from sarekc.syntax.documentation import documentation_of
from sarekc.syntax.parser import parse_file
from sarekc.typecheck.attributes import is_private
from sarekc.typecheck.describe import TypeWriter
from sarekc.typecheck.memory import USAGES
from sarekc.typecheck.modules import LIBRARY, is_library_part, module_name
from sarekc.typecheck.program import check_program


def describe_library(registry: Registry) -> Iterator[Description]:
    find = check_program(Source("<library>", ""), registry=registry).library
    for path in sorted(LIBRARY.glob("*.sarek")):
        if is_library_part(module := module_name(path.stem)):
            continue
        file = parse_file(read_source(path))
        for binding in (binding for item in file.items if isinstance(item, ast.Let) for binding in item.bindings):
            if (name := ast.variable_of(binding.pattern)) and not is_private(binding.attributes):
                signature = TypeWriter(either="memory").write(find(f"{module}.{name.name}").type)
                yield Description(f"{module}.{name.name}", signature, documentation_of(name.span, file.comments), ())
    for form, usage in USAGES.items():
        yield Description(form.value, "a special form", f"Write it as in `{usage}`.", ())
