"""Programs that carry their own expectations, on every executor."""

from pathlib import Path

import pytest

from tests.cases.expectations import cases_in, check


@pytest.mark.parametrize("case", cases_in(Path(__file__).parent), ids=str)
def test_gives_what_it_expects(executor, case):
    check(executor, case)
