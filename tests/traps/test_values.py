"""Places where the targets disagree with each other or with the language, each with its one right value."""

from pathlib import Path

import pytest

from tests.cases.expectations import cases_in, check


@pytest.mark.parametrize("case", cases_in(Path(__file__).parent), ids=str)
def test_gives_the_right_value(executor, case):
    check(executor, case)
