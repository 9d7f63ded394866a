"""Reads and writes tuning files: TOML whose `name = value` lines stand for `-D name=value`."""

import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from sarekc.diagnostics.limits import MAX_FILE_BYTES
from sarekc.frontend import OptionError, Options

_BARE_KEY = re.compile(r"[A-Za-z0-9_]+")
_BARE_VALUE = re.compile(r"true|false|-?[0-9][0-9.e+-]{0,30}")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")


def read_tuning(path: str | os.PathLike[str]) -> dict[str, str]:
    """Returns Sarek text for each name, as `-D` takes them. Raises `OSError`, or `OptionError` for wrong contents.

    A value is a number, a bool, or a string of Sarek. `Config.tile = 32` names a constant of a module.
    """
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        if len(data) > MAX_FILE_BYTES:
            raise ValueError("it is too large")
        return _values(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as mistake:
        problem = str(mistake)[:1].lower() + str(mistake)[1:]
    raise OptionError(f"{os.fspath(path)} is not a tuning file of `name = value` lines: {problem}")


def with_tuning(options: Options, files: Iterable[tuple[str, Mapping[str, str]]]) -> Options:
    """Adds the values of some files, given with their paths. A later file wins, and the options' own win over all."""
    found = {name: (path, text) for path, values in files for name, text in values.items()}
    tuned = {name: path for name, (path, _) in found.items() if name not in options.defines}
    return replace(options, defines={**{name: found[name][1] for name in tuned}, **options.defines}, tuned=tuned)


def tuning_text(values: Mapping[str, str], comments: Iterable[str] = ()) -> str:
    """The text from which `read_tuning` gives `values` back. Each comment becomes one line at the top."""
    lines = [f"# {_UNPRINTABLE.sub(' ', comment)}".rstrip() for comment in comments]
    for name, text in values.items():
        key = ".".join(part if _BARE_KEY.fullmatch(part) else _quoted(part) for part in name.split("."))
        lines.append(f"{key} = {text if _is_toml_too(text) else _quoted(text)}")
    return "".join(f"{line}\n" for line in lines)


def _values(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in _leaves(tomllib.loads(text), ""):
        if name in values:
            raise ValueError(f"`{name}` is given twice")
        values[name] = _sarek_text(name, value)
    return values


def _leaves(table: Mapping[str, object], path: str) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{path}{key}.")
        else:
            yield path + key, value


def _sarek_text(name: str, value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float() if not math.isfinite(value):
            return {math.inf: "infinity", -math.inf: "neg_infinity"}.get(value, "nan")
        case int() | float():
            return repr(value)
        case str() if value.strip():
            return value.strip()
    raise ValueError(f"`{name}` must be one number, a bool, or a string that holds a Sarek expression")


def _is_toml_too(text: str) -> bool:
    """Tests whether Sarek text comes back unchanged from TOML without quotes. `1.` and `1.50` do not."""
    try:
        return bool(_BARE_VALUE.fullmatch(text)) and _values(f"x = {text}") == {"x": text}
    except ValueError:
        return False


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04X}", escaped) + '"'
