"""The search, against a judge whose times are made up."""

from collections import Counter
from itertools import islice, product

import click
import pytest

from sarekc.cli.views.ranking import ranking_lines
from sarekc.frontend import Tunable
from sarekc.tuner.search import FINALISTS, REPEATS_PER_TRY, ROUNDS, Flaw, Search, Skipped
from sarekc.tuner.space import Space


def space_of(**choices):
    """The first value of each is its default."""
    texts = {name: tuple(map(str, values)) for name, values in choices.items()}
    return Space([Tunable(name, values[0], values, None) for name, values in texts.items()])


class MadeUpJudge:
    """Each function takes a candidate's numbers. `seconds` also takes how often the candidate was timed before."""

    def __init__(self, seconds, code=lambda *numbers: numbers, agrees=lambda *_: True):
        self._seconds, self._code, self._agrees = seconds, code, agrees
        self.batches, self.checked, self.timed = [], [], []

    def build(self, candidates):
        self.batches.append(candidates)
        codes = [self._code(*map(int, each)) for each in candidates]
        return [Skipped(Flaw.BUILD, "no") if code is None else repr(code).encode() for code in codes]

    def check(self, candidate):
        self.checked.append(candidate)
        if not self._agrees(*map(int, candidate)):
            raise Skipped(Flaw.RESULT, "no")

    def time(self, candidate):
        assert candidate in self.checked
        self.timed.append(candidate)
        return self._seconds(*map(int, candidate), self.timed.count(candidate) - 1)


def searched(space, judge, budget=1000, at_once=3):
    search = Search(space, judge, lambda *_: None)
    search.explore(budget, at_once)
    search.confirm()
    return search


def test_a_space_has_each_combination_once_and_the_nearest_first():
    space = Space([Tunable("a", "5", ("1", "2", "2"), None), Tunable("b", "x", ("y", "x"), None)])
    found = list(space.around(("1", "y")))
    assert (space.size, space.defaults) == (6, ("5", "x"))
    assert sorted(found) == sorted(product("125", "xy"))
    assert [(a != "1") + (b != "y") for a, b in found] == [0, 1, 1, 1, 2, 2]


def test_a_huge_space_is_never_listed():
    space = space_of(**{f"c{place}": range(10) for place in range(60)})
    assert space.size == 10**60
    assert len(set(islice(space.around(space.defaults), 1000))) == 1000


def test_a_small_space_is_covered_so_an_isolated_best_is_found():
    judge = MadeUpJudge(lambda a, b, c, _: 1 if (a, b, c) == (3, 2, 3) else 10 + a + b + c)
    search = searched(space_of(a=range(4), b=range(3), c=range(4)), judge)
    assert search.ranking()[0].candidate == ("3", "2", "3")
    assert search.tried == len(set(judge.timed)) == 48
    assert judge.timed[0] == ("0", "0", "0")
    assert max(map(len, judge.batches[:-1])) == 3


def test_a_large_space_is_climbed_within_the_budget():
    goal = (5, 1, 7, 3, 2, 6)
    judge = MadeUpJudge(lambda *numbers: 1 + sum(abs(a - b) for a, b in zip(numbers[:-1], goal, strict=True)))
    search = searched(space_of(**dict.fromkeys("abcdef", range(8))), judge, budget=256)
    assert search.tried == 256
    assert search.ranking()[0].candidate == tuple(map(str, goal))


def test_what_is_skipped_cannot_win():
    judge = MadeUpJudge(lambda a, _: 10 - a, code=lambda a: None if a == 4 else a, agrees=lambda a: a != 3)
    search = searched(space_of(a=range(5)), judge)
    assert [each.candidate for each in search.ranking()] == [("2",), ("1",), ("0",)]
    assert {each: reason.flaw for each, reason in search.skipped.items()} == {("3",): Flaw.RESULT, ("4",): Flaw.BUILD}


def test_a_lucky_measurement_does_not_win():
    def seconds(a, before):
        return {(1, 0): 1, (1, 3): 1, (2, 4): 50}.get((a, before), {1: 9, 2: 5}.get(a, 8))

    fastest = searched(space_of(a=range(4)), MadeUpJudge(seconds)).ranking()[0]
    assert (fastest.candidate, fastest.seconds) == (("2",), 5)


def test_the_leaders_and_the_defaults_are_timed_in_turns():
    judge = MadeUpJudge(lambda a, _: 100 - a)
    searched(space_of(a=range(20)), judge)
    finalists, final = [(str(a),) for a in (*range(19, 19 - FINALISTS, -1), 0)], judge.timed[20:]
    assert Counter(final) == dict.fromkeys(finalists, ROUNDS)
    assert final[: 2 * len(finalists)] == finalists + finalists[::-1]


def test_a_leader_that_is_right_only_once_is_dropped():
    judge = MadeUpJudge(lambda a, _: 10 - a, agrees=lambda a: a != 2 or judge.checked.count(("2",)) == 1)
    search = searched(space_of(a=range(3)), judge)
    assert (search.ranking()[0].candidate, list(search.skipped)) == (("1",), [("2",)])


def test_a_constant_that_changes_no_code_keeps_its_default():
    judge = MadeUpJudge(lambda unused, a, _: 10 - a - unused, code=lambda unused, a: a)
    search = searched(space_of(unused=range(3), a=range(3)), judge)
    assert [each.candidate for each in search.ranking()] == [("0", "2"), ("0", "1"), ("0", "0")]
    assert search.skipped["1", "0"].detail == "it is as with unused=0"


def test_repeats_do_not_use_up_the_budget():
    judge = MadeUpJudge(lambda off, a, b, _: 1 if (a, b) == (2, 2) else 5 + a + b, code=lambda off, a, b: (a, b))
    search = searched(space_of(off=range(4), a=range(3), b=range(3)), judge, budget=9)
    assert search.ranking()[0].candidate == ("0", "2", "2")


def test_a_huge_space_of_repeats_ends():
    space = space_of(**{f"c{place}": range(10) for place in range(20)})
    search = searched(space, MadeUpJudge(lambda *_: 1, code=lambda *_: 0), budget=4)
    assert 4 * REPEATS_PER_TRY <= search.repeats < 5 * REPEATS_PER_TRY


def test_defaults_that_disagree_with_themselves_end_the_search():
    with pytest.raises(Skipped):
        searched(space_of(a=range(3)), MadeUpJudge(lambda *_: 1, agrees=lambda a: a != 0))


def test_the_ranking_shows_the_gain_over_the_defaults():
    space = space_of(tile=(1, 2, 3))
    search = searched(space, MadeUpJudge(lambda a, _: 0.004 / a, agrees=lambda a: a != 3))
    assert [" ".join(click.unstyle(line).split()) for line in ranking_lines(space, search)] == [
        "tile time spread speed-up",
        "1 2 2.00 ms 0.0% 2.00",
        "2 1 4.00 ms 0.0% 1.00 the defaults",
        "tried 3 of 3 combinations; timed: 2; disagrees with the defaults: 1",
    ]


def test_a_launch_of_no_threads_takes_no_time():
    space = space_of(tile=(1, 2))
    assert "the defaults" in ranking_lines(space, searched(space, MadeUpJudge(lambda *_: 0.0)))[1]
