import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sarekc
from sarekc.frontend import OptionError
from sarekc.tuning import read_tuning, tuning_text


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tuning") / "t.toml"

    def from_text(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_tuning(path)

    return from_text


def test_each_kind_of_value_becomes_sarek(read):
    text = '\ufeffa = 1_000\r\nb = -0.5\nc = true\nd = "2 * a"\ne = -inf\nA.B.f = 0x10\n"C.g" = 1e-7\n[D]\nh = 3'
    assert read(text) == {
        "a": "1000", "b": "-0.5", "c": "true", "d": "2 * a", "e": "neg_infinity", "A.B.f": "16", "C.g": "1e-07",
        "D.h": "3",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a = 1\nb =\n", "line 2"),
        ("a = [1, 2]", "`a` must be one number"),
        ('a = " "', "`a` must be one number"),
        ("a = 2020-01-01", "`a` must be one number"),
        ('A.b = 1\n"A.b" = 2', "`A.b` is given twice"),
        (b"a = '\xff'", "not UTF-8"),
        ("a = " + "[" * 100_000, "nested"),
        ("a = " + "9" * 10_000, "digits"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_named_with_its_mistake(read, text, complaint):
    with pytest.raises(OptionError, match=rf"t\.toml is not a tuning file.*{complaint}"):
        read(text)


def test_numbers_and_bools_are_written_bare():
    values = {"tile": "64", "Config.gain": "-0.5", "wide": "true", "x'": "1.", "shape": "(16, 8)"}
    assert tuning_text(values, ["two\nlines"]).splitlines() == [
        "# two lines", "tile = 64", "Config.gain = -0.5", "wide = true", "\"x'\" = \"1.\"", 'shape = "(16, 8)"',
    ]  # fmt: skip


@given(
    st.text(min_size=1).map(str.strip).filter(bool) | st.from_regex(r"-?[0-9][0-9.e+_-]*", fullmatch=True), st.text()
)
def test_any_text_comes_back(read, value, comment):
    text = tuning_text({"A.x": value}, [comment])
    assert list(tomllib.loads(text)) == ["A"]
    assert read(text) == {"A.x": value}


def test_python_merges_files_and_names_a_wrong_one(tmp_path):
    source = "let a = 0 let b = 0 let c = 0 let%kernel k (v : int32 vector) = v.(0) <- 100 * a + 10 * b + c"
    first, second = tmp_path / "first.toml", tmp_path / "second.toml"
    first.write_text("a = 1\nb = 1\nc = 1")
    second.write_text("b = 2\nc = 2")
    files = sarekc.compile_source(source, "cuda", tuning=[first, str(second)], defines={"c": 3}).files
    assert "= 123;" in files["kernel.cu"]
    first.write_text("absent = 1")
    with pytest.raises(OptionError, match=r"first\.toml: absent: kernel\.sarek has no"):
        sarekc.compile_source(source, tuning=[first, second])
