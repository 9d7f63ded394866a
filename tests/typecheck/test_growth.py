"""Large programs cost work in proportion to their size, and exponential ones are refused."""

import cProfile
import sys

import pytest

from tests.typecheck.checking import check, messages

TOO_LARGE = "this type has more parts than the limit of 10,000"


def lets(n):
    return "let f x0 = " + "".join(f"let x{i + 1} = x{i} + 1 in " for i in range(n)) + f"x{n}"


def sum_of_terms(n):
    return "let f x = " + " + ".join(["x", "1"] * (n // 2))


def constructors(n):
    names = [f"C{i}" for i in range(n)]
    pairs = " | ".join(f"{name}, {name} -> {name}" for name in names)
    return f"type t = {' | '.join(names)} let f = function {pairs} | _ -> C0"


def opens(n):
    module = f"module M = struct {' '.join(f'let x{i} = 1' for i in range(n))} end "
    return module + " ".join(f"let y{i} = M.(x{i})" for i in range(n))


def calls_made(text):
    profile = cProfile.Profile()
    profile.runcall(check, text)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("program", [lets, sum_of_terms, constructors, opens])
def test_ten_times_the_size_is_ten_times_the_work(program):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)
    try:
        check(program(2))
        assert calls_made(program(1000)) < 11 * calls_made(program(100))
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.parametrize(
    "text",
    [
        "let f0 x = (x, x) " + " ".join(f"let f{i + 1} x = f{i} (f{i} x)" for i in range(30)),
        "let f x = " + "let x = (x, x) in " * 60 + "x",
        f"let f {' '.join(f'x{i}' for i in range(61))} = "
        + " && ".join(f"x{i} = (x{i + 1}, x{i + 1})" for i in range(60)),
        "type t0 = int " + " ".join(f"type t{i + 1} = t{i} * t{i}" for i in range(60)),
        "type t0 = int " + " ".join(f"type t{i + 1} = {{ a : t{i}; b : t{i} }}" for i in range(60)),
        "type 'a t0 = { a : 'a * 'a } " + " ".join(f"type 'a t{i + 1} = {{ a : 'a t{i} t{i} }}" for i in range(9)),
    ],
    ids=["functions", "values", "late", "aliases", "records", "parameters"],
)
def test_an_exponential_type_is_refused(text):
    assert messages(text) == [TOO_LARGE]
