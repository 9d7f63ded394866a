"""The warnings of `sarekc check --lint`, which are about programs that are valid but probably not what was meant."""

from sarekc.diagnostics.diagnostic import Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.lint.indentation import misleading_indentation
from sarekc.lint.skipped_kernels import skipped_kernels
from sarekc.lint.unused import unused_names
from sarekc.typecheck.mentions import Mentions
from sarekc.typecheck.program import PartialProgram


def lint(source: Source, program: PartialProgram, mentions: Mentions) -> list[Diagnostic]:
    """Returns the warnings about one file, in the order of its text. The file may have errors, which are left out."""
    file = program.file
    warnings = [
        *misleading_indentation(file, source),
        *skipped_kernels(file, source),
        *unused_names(program, mentions, source),
    ]
    return sorted(warnings, key=lambda warning: warning.span.start)
