"""What was written against the release still works. If one of these fails, fix the product and not the record."""

import hashlib
import json

import jsonschema
import pytest

from sarekc.host.manifest import SCHEMA_PATH
from tests.compatibility import breaks, observe
from tests.compatibility.released import PROGRAMS, RECORD, SOURCES, recorded

# The SHA-256 of the record as it was made. No change to the product is a reason to change this.
DIGEST = "8fd3edd27a5fdea001353d7bc2581bd9a2d156d6f787336cec7521186e428918"


def test_the_record_is_as_it_was_made():
    files = {path.relative_to(RECORD).as_posix(): path for path in RECORD.rglob("[!.]*") if path.is_file()}
    listing = "".join(f"{hashlib.sha256(files[name].read_bytes()).hexdigest()}  {name}\n" for name in sorted(files))
    assert hashlib.sha256(listing.encode()).hexdigest() == DIGEST


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_builds_as_it_did_and_keeps_its_interface(name, tmp_path, monkeypatch):
    monkeypatch.chdir(SOURCES)
    old = recorded(name)
    assert list(breaks.program(old, observe.program(old["arguments"], tmp_path))) == []


def test_the_recorded_manifests_follow_the_schema():
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA_PATH.read_bytes()))
    assert [name for name in PROGRAMS if not validator.is_valid(recorded(name)["manifest"])] == []


def test_the_command_line_keeps_its_flags():
    assert list(breaks.command_line(recorded("command_line"), observe.command_line())) == []


def test_the_cmake_function_keeps_its_keywords():
    assert list(breaks.cmake(recorded("cmake"), observe.cmake_package())) == []


def test_the_python_api_takes_the_same_calls():
    assert list(breaks.python_api(recorded("python"), observe.python_api())) == []
