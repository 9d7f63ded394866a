"""The cache gives back what was stored, or nothing."""

import sys

import pytest

from sarekc import cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SAREKC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_comes_back_under_its_own_key_only(folder):
    cache.store("kind", "key", b"data")
    assert (cache.load("kind", "key"), cache.load("kind", "other")) == (b"data", None)
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"!"])
def test_a_damaged_entry_is_a_miss(folder, damage):
    cache.store("kind", "key", b"data")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load("kind", "key") is None


def test_a_directory_that_cannot_be_made_is_no_error(folder):
    folder.write_text("a file in the way")
    cache.store("kind", "key", b"data")
    assert cache.load("kind", "key") is None


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has its own variable")
def test_xdg_cache_home(tmp_path, monkeypatch):
    monkeypatch.delenv("SAREKC_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.cache_directory() == tmp_path / "sarekc"
