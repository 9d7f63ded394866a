import copy
from dataclasses import FrozenInstanceError, field, replace

import pytest

from sarekc.frozen import frozen, unique


@frozen
class Point:
    x: int
    y: int = 2
    notes: list = field(default_factory=list, compare=False)


@unique
class Symbol:
    name: str


def test_a_value_is_equal_and_hashed_by_its_compared_fields():
    assert Point(1) == Point(x=1, y=2, notes=["ignored"]) != Point(1, 3)
    assert len({Point(1), Point(1), Point(2)}) == 2
    assert Point(1) != (1, 2)


def test_a_symbol_is_equal_only_to_itself():
    symbol = Symbol("x")
    assert [symbol == symbol, symbol == Symbol("x")] == [True, False]


def test_a_default_factory_runs_for_each_instance():
    assert Point(1).notes is not Point(1).notes


def test_fields_cannot_change():
    with pytest.raises(FrozenInstanceError):
        Point(1).x = 2
    with pytest.raises(FrozenInstanceError):
        del Symbol("x").name


def test_the_standard_library_takes_them_for_data_classes():
    assert repr(replace(Point(1), y=5)) == "Point(x=1, y=5, notes=[])"
    assert copy.deepcopy(Point(1, 7)) == Point(1, 7)
