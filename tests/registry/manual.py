"""The table of built-ins in the manual. `python -m tests.registry.manual` brings it up to date."""

import itertools
import re
from pathlib import Path

from sarekc.registry.describe import describe
from sarekc.registry.modules import SCALARS
from sarekc.registry.registry import Registry

PAGE = Path(__file__).parents[2] / "docs" / "builtins.md"


def _is_typed_form(name):
    """The page gives these by rule."""
    module = name.partition(".")[0]
    suffixed = re.fullmatch(r"(?!atomic|.*_of_)\w+_(f64|int32|int64|float32|float64)", name)
    return bool(suffixed) or (module[0].isupper() and module.lower() in SCALARS) if module else False


def table():
    rows = [row for row in describe(Registry()) if not _is_typed_form(row.name)]
    lines = ["| Name | Type | Meaning |", "|---|---|---|"]
    for (signature, summary), group in itertools.groupby(rows, lambda row: (row.signature, row.summary)):
        cells = (", ".join(f"`{row.name}`" for row in group), f"`{signature}`", summary)
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines) + "\n"


def up_to_date_page():
    return re.sub(r"(?s)(<!-- names -->\n).*?(<!-- end -->)", lambda m: m[1] + table() + m[2], PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(up_to_date_page())
