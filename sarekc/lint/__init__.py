"""The warnings of `sarekc check --lint`, which are about programs that are valid but probably not what was meant."""

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.lint.indentation import misleading_indentation
from sarekc.lint.skipped_kernels import skipped_kernels
from sarekc.syntax.parser import parse_partial_file


def lint(source: Source) -> list[Diagnostic]:
    """Returns the warnings about one file, in the order of its text. The file may have errors, which are left out."""
    file = parse_partial_file(source)
    warnings = [*misleading_indentation(file, source), *skipped_kernels(file, source)]
    return sorted(warnings, key=lambda warning: warning.span.start)
