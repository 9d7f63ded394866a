"""Release 0.1.0 loaded these pipelines, whose formulas are large as trees. Only writing them out is limited."""

import numpy as np
import pytest

import sarekc
from benchmarks.exploding_programs import running_sum
from sarekc import driver
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.runtime.errors import LaunchError
from tests.lower.lowering import analysed

PUT = "let%kernel put (v : int32 vector) (x : int32) = v.(0) <- v.(0) + x [@@grid 1] [@@block 1]\n"
PIPELINE = f"{PUT}let%pipeline p (v : int32 vector) (n : int32) =\n"


def result(text, n):
    sarekc.load_source(text, "interp").p(v := np.zeros(1, np.int32), n)
    return int(v[0])


@pytest.mark.parametrize("rounds", [200, 450, 1000])
def test_a_running_sum_has_the_right_value(rounds):
    assert result(running_sum(rounds), 3) == 3 * sum(range(rounds + 1))


@pytest.mark.parametrize(("n", "expected"), [(3, 3 * sum(range(451)) + 450), (-3, 450)])
def test_a_sum_may_be_shared_under_a_condition(n, expected):
    assert result(running_sum(450, "(if n > 0 then s + 1 else 1)"), n) == expected


def test_a_shared_quotient_is_computed_only_where_it_is_reached():
    launches = "let q = 12 / n + 1 in put v (if n > 0 then q else 5); put v (if n > 0 then q * q else 7)"
    assert [result(PIPELINE + launches, n) for n in (0, 4)] == [12, 20]
    with pytest.raises(LaunchError, match="divides by zero"):
        result(f"{PIPELINE}{launches}; put v q", 0)


def test_a_large_value_is_refused_only_if_it_is_used():
    squares = PIPELINE + "let m = n in " + "let m = m * m + 1 in " * 12
    assert result(squares + "put v n", 7) == 7
    with pytest.raises(CompileError, match="more than 2,000 parts"):
        result(squares + "put v m", 7)


@pytest.mark.parametrize("write", [driver.manifest, driver.header])
def test_only_so_much_is_written_out(write):
    assert write(analysed(running_sum(200)))
    program = analysed(running_sum(450))
    with pytest.raises(CompileError) as refusal:
        write(program)
    (error,) = refusal.value.diagnostics
    assert (error.code, error.span.line) == ("limit", 2)
    assert "the formulas of `p` have more than 80," in error.message
