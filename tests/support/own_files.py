"""All the Sarek that this project has written."""

from sarekc.diagnostics.span import Source
from sarekc.syntax.decode import read_source
from tests.docs.pages import ROOT, blocks


def own_sources():
    """Every `.sarek` and `.ml` file, and every example in the manual."""
    folders = [ROOT / name for name in ("benchmarks", "examples", "sarekc", "tests")]
    paths = sorted(path for folder in folders for pattern in ("*.sarek", "*.ml") for path in folder.rglob(pattern))
    examples = [
        Source(f"{page.name}/{block.file_name}", block.text)
        for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
        for block in blocks(page.read_text(encoding="utf-8"))
        if block.language == "ocaml"
    ]
    assert paths and examples
    return [*(read_source(str(path)) for path in paths), *examples]
