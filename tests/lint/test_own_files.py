"""Nothing that this project has written is warned of, except the manual's examples of these mistakes."""

from sarekc.lint.indentation import misleading_indentation
from sarekc.lint.skipped_kernels import skipped_kernels
from sarekc.syntax.parser import parse_partial_file
from tests.support.own_files import own_sources

SHOWN = ("[misleading-indentation]", "[skipped-kernel]", "[no-kernel]")


def test_no_false_alarms():
    sources = [source for source in own_sources() if not any(code in source.text for code in SHOWN)]
    files = [(parse_partial_file(source), source) for source in sources]
    warnings = [each for file in files for check in (misleading_indentation, skipped_kernels) for each in check(*file)]
    assert [(warning.span, warning.message) for warning in warnings] == []
