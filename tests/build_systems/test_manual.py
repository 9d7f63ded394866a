"""Follows docs/build-systems.md to the letter."""

import re
from pathlib import Path

import pytest

from tests.support.tools import require

MANUAL = Path(__file__).parents[2] / "docs" / "build-systems.md"


@pytest.mark.parametrize(
    ("heading", "endings"),
    [
        ("CMake", ["\n4 blocks\n"]),
        ("The CPU", ["\n2 4 6\n"]),
        ("Installing", ["\n4 blocks\n"]),
        ("Make", ["\n4 blocks\n", "gen/scale.spv\n"]),
    ],
)
def test_recipe(project, heading, endings):
    require("cmake", "make", "cc")
    opening, *sections = MANUAL.read_text().split("\n## ")
    (section,) = (section for section in sections if section.startswith(f"{heading}\n"))
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", opening + section, re.DOTALL | re.MULTILINE)
    # A file's first line is a comment that names it.
    project.write({text.split()[1]: text for language, text in blocks if language != "sh"})
    scripts = [text for language, text in blocks if language == "sh"]
    for script, ending in zip(scripts, endings, strict=True):
        assert project.run(script).endswith(ending)
