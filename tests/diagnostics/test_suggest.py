"""Which name is offered for a misspelt one."""

import pytest

from sarekc.diagnostics.suggest import did_you_mean

NAMES = ("thread_idx_y", "thread_idx_x", "sqrt", "Float32", "length", "i", "n")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sqtr", "sqrt"),
        ("lenght", "length"),
        ("float32", "Float32"),
        ("thread_idx", "thread_idx_x"),
        ("N", "n"),
        ("j", None),
        ("banana", None),
        ("sqrt", None),
    ],
)
def test_did_you_mean(name, expected):
    assert did_you_mean(name, NAMES) == expected
