"""Reads the record of the release."""

import json
from pathlib import Path

RECORD = Path(__file__).with_name("release_0_1_0")
SOURCES = RECORD / "sources"
PROGRAMS = sorted(path.relative_to(RECORD).with_suffix("").as_posix() for path in RECORD.glob("programs/**/*.json"))


def recorded(name):
    return json.loads((RECORD / f"{name}.json").read_bytes())
