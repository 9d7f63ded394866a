"""A quick, seeded run of random kernels with tiles. `python -m tests.random_programs --kind tiles` is the long one."""

from collections import Counter
from dataclasses import replace
from itertools import count

import pytest

from tests.random_programs.tiles.programs import FAMILIES, numbered_program
from tests.random_programs.tiles.running import first_failure
from tests.support.executors import executor_named, executor_names

SEED = 0
INTERPRETER = executor_named("interp")


def check(executor, numbers):
    assert executor.device is not None
    tally = Counter()
    for number in numbers:
        failure = first_failure([numbered_program(SEED, number)], [executor], tally=tally)
        command = f"python -m tests.random_programs --kind tiles --seed {SEED} --first {number} --count 1"
        assert failure is None, f"{failure}\nShrink it with `{command}`."
    assert tally["launches"] >= 2 * len(numbers)


def first_quick(first):
    programs = ((number, numbered_program(SEED, number)) for number in count(first, len(FAMILIES)))
    return next(number for number, each in programs if each.is_light and len(str(each.tree)) < 1800)


def test_each_executor_agrees_with_the_model(executor):
    """A driver takes a second or two even for a small kernel, so each executor has its own three."""
    first = 100 * executor_names(__file__).index(executor.name)
    check(executor, [first_quick(first + FAMILIES.index(family)) for family in ("free", "matmul", "threads")])


def test_no_lowering_races_or_strays():
    check(INTERPRETER, range(500, 515))


@pytest.fixture(scope="module")
def texts():
    return [numbered_program(SEED, number).text for number in range(100)]


@pytest.mark.parametrize(
    "wanted",
    [
        *(f"Tile.{call} " for call in ("make", "init", "load", "load_or", "map", "map2", "map3", "mapi", "iteri")),
        *(f"Tile.{call} " for call in ("reduce", "reduce_rows", "reduce_cols", "transpose", "mad")),
        *("Tensor.select", "Tensor.narrow", "Matrix.row ", "Matrix.of_vector", "Vector.sub", "tensor4", "Atomic.max"),
        *(
            "int8 matrix",
            "float64 matrix",
            "trio matrix",
            "read_pair (Tile.reduce",
            "downto",
            "let rec",
            "[@@block 33]",
        ),
    ],
)
def test_the_programs_use(texts, wanted):
    assert any(wanted in text for text in texts)


class Misprinted:
    """Its text takes the least of each row, where its model takes the greatest."""

    def __init__(self, tree):
        self.tree = tree

    def __call__(self, env):
        return self.tree(env)

    def __str__(self):
        return str(self.tree).replace("reduce_rows max", "reduce_rows min")


def test_a_wrong_kernel_is_found():
    program = numbered_program(SEED, FAMILIES.index("attention"))
    assert first_failure([replace(program, tree=Misprinted(program.tree))], [INTERPRETER]).kind == "wrong value"
