"""Nothing that this project has written is warned of, except the manual's examples of the warnings."""

from sarekc.diagnostics.span import Source
from sarekc.lint.indentation import misleading_indentation
from sarekc.lint.skipped_kernels import skipped_kernels
from sarekc.syntax.decode import read_source
from sarekc.syntax.parser import parse_partial_file
from tests.docs.pages import ROOT, blocks


def own_sources():
    for folder in ("benchmarks", "examples", "sarekc", "tests"):
        for pattern in ("*.sarek", "*.ml"):
            yield from (read_source(str(path)) for path in (ROOT / folder).rglob(pattern))
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for block in blocks(page.read_text(encoding="utf-8")):
            if block.language == "ocaml" and "--lint" not in block.text:
                yield Source(f"{page.name}/{block.file_name}", block.text)


def test_no_false_alarms():
    files = [(parse_partial_file(source), source) for source in own_sources()]
    assert len(files) > 200
    checks = (misleading_indentation, skipped_kernels)
    warnings = [warning for each in files for check in checks for warning in check(*each)]
    assert [(warning.span, warning.message) for warning in warnings if "kernal" not in warning.message] == []
