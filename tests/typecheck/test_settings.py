"""`-D` beyond the main file's constants, and `[@@tune]`."""

import numpy as np
import pytest

import sarekc
from sarekc.frontend import OptionError
from tests.lower.lowering import analysed

CONFIG = """
type real = float32
let tile = 64 [@@tune 32, 2 * 32, (128)]
module Inner = struct let step = 1 [@@tune -1] end
"""
MAIN = """
type word = int32
type point = { x : word }
let shape = (1, 2) [@@tune (3, 4)]
module Own = struct let tile = 0 end
let%kernel k (v : Config.real vector) (w : word vector) =
  v.(0) <- 0.1;
  w.(0) <- Config.tile + Config.Inner.step + Own.tile
[@@cover 1]
"""


@pytest.fixture
def main(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.sarek").write_text(CONFIG)
    (tmp_path / "main.sarek").write_text(MAIN)
    return "main.sarek"


def test_aliases_and_constants_of_any_module_are_replaced(main):
    defines = {"Config.real": "float64", "word": "int64", "Config.tile": 2**40, "Config.Inner.step": 20, "Own.tile": 3}
    v, w = np.zeros(1, np.float64), np.zeros(1, np.int64)
    sarekc.load(main, device="interp", defines=defines).k(v, w)
    assert (v[0], w[0]) == (0.1, 2**40 + 23)


def test_a_constant_wins_over_an_alias_of_its_name():
    text = "type n = int32 let n = 1 let%kernel k (v : n vector) = v.(0) <- n"
    sarekc.load_source(text, device="interp", defines={"n": 5}).k(v := np.zeros(1, np.int32))
    assert v[0] == 5


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tile", "1", "-D tile: main.sarek has no top-level constant `tile`, and no such type alias; did you mean `"),
        ("Config.tiel", "1", "no top-level constant `tiel`, and no such type alias; did you mean `Config.tile`?"),
        ("Confg.tile", "1", "main.sarek uses no file or `struct` of yours called `Confg`; did you mean `Config.tile`?"),
        ("Block.reduce", "1", "main.sarek uses no file or `struct` of yours called `Block`"),
        ("point", "int32", "-D point: main.sarek has no top-level constant `point`, and no such type alias"),
        ("Config.tile", "1.5", "-D Config.tile=1.5: `1.5` is a float, but an integer is expected"),
        ("Config.real", "double", "-D Config.real=double: unknown type `double`; did you mean `float64`?"),
        ("word", "word", "-D word=word: the type `word` cannot contain itself"),
        ("word", "'a", "-D word='a: unknown type variable `'a`"),
        ("word", "3", "-D word=3: "),
    ],
)  # fmt: skip
def test_a_bad_option(main, name, value, message):
    with pytest.raises(OptionError) as failure:
        analysed(MAIN, main, defines={name: value})
    assert message in str(failure.value)


def test_the_tunables_are_named_and_written_as_options_are(main):
    found = analysed(MAIN, main, defines={"Config.tile": "8 * 2"}).tunables
    assert [(each.name, each.default, each.choices) for each in found] == [
        ("shape", "1, 2", ("3, 4",)),
        ("Config.tile", "8 * 2", ("32", "2 * 32", "128")),
        ("Config.Inner.step", "1", ("-1",)),
    ]
    for tunable in found:
        for text in (tunable.default, *tunable.choices):
            assert analysed(MAIN, main, defines={tunable.name: text}).program.kernels


def test_a_choice_does_not_narrow_its_constant():
    assert analysed("let n = 1 [@@tune 2L, 3u] let%kernel k (v : int32 vector) = v.(0) <- n").program.kernels
