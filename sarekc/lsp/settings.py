"""Reads the settings that a client sends. docs/editors.md lists them."""

import json
import os
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from sarekc.frozen import frozen

_DEFAULT_SECONDS = 20.0
_MOST_SECONDS = 3600


class BadSetting(ValueError):
    def __init__(self, name: str, wanted: str, given: object) -> None:
        super().__init__(f"the setting `{name}` must be {wanted}, not {json.dumps(given)[:80]}")


@frozen
class Settings:
    """What applies to every file of a project. `time_limit` is in seconds, for one analysis."""

    include_directories: tuple[str, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)
    lint: bool = True
    time_limit: float = _DEFAULT_SECONDS

    def include_paths(self, base: Path) -> tuple[Path, ...]:
        """No shell has expanded a `~`. Unlike `Path.expanduser`, this leaves an unknown user's as it is."""
        return tuple(base / os.path.expanduser(folder) for folder in self.include_directories)  # noqa: PTH111


def read_settings(given: object) -> Settings:
    """Raises `BadSetting`. Unknown keys are left alone, since a client keeps its own settings beside these."""
    # Lua has one kind of table, so Neovim may send an empty object as `[]`.
    values: Any = given or {}
    if not isinstance(values, dict):
        raise BadSetting("sarek", "an object", given)
    values = {name: value for name, value in values.items() if value is not None and value not in ([], {})}
    folders, defines = values.get("includeDirectories", []), values.get("defines", {})
    lint, seconds = values.get("lint", True), values.get("timeLimit", _DEFAULT_SECONDS)
    if not isinstance(folders, list) or not all(isinstance(each, str) and "\0" not in each for each in folders):
        raise BadSetting("includeDirectories", "a list of paths", folders)
    if not isinstance(defines, dict) or not all(isinstance(each, str | int | float) for each in defines.values()):
        raise BadSetting("defines", "an object whose values are strings, numbers or booleans", defines)
    if not isinstance(lint, bool):
        raise BadSetting("lint", "true or false", lint)
    if type(seconds) not in (int, float) or not 0 < seconds <= _MOST_SECONDS:
        raise BadSetting("timeLimit", f"a number of seconds above 0 and up to {_MOST_SECONDS}", seconds)
    texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in defines.items()}
    return Settings(tuple(folders), texts, lint, seconds)
