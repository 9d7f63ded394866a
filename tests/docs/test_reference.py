"""The manual's lists are the compiler's own: its codes, its limits and its options."""

import ast
import re

from sarekc import api
from sarekc.diagnostics import limits
from tests.docs.pages import ROOT, blocks

# The functions that take a code, and which argument it is.
TAKES_A_CODE = {"Diagnostic": 0, "error": 0, "warn": 0, "fault": 0, "Check": 1, "report_message": 1, "check": 2}


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def places_of_codes(node):
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if name in TAKES_A_CODE:
            return node.args[TAKES_A_CODE[name] :][:1]
        case ast.Assign(targets=[ast.Name(id="code")], value=value):
            return [value]
        case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(id="code"), *_])], value=ast.Tuple(elts=[value, *_])):
            return [value]
        case ast.Return(value=ast.Tuple(elts=[ast.Attribute(value=ast.Name(id="Status")), value, *_])):
            return [value]
    return []


def codes_in_the_source():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "sarekc").rglob("*.py"))
    places = (place for tree in trees for node in ast.walk(tree) for place in places_of_codes(node))
    for place in places:
        if isinstance(place, ast.Constant) and re.fullmatch(r"[a-z][a-z0-9-]*", str(place.value)):
            yield place.value
        elif ast.unparse(place) == "f'unknown-{noun}'":
            yield from (f"unknown-{noun}" for noun in ("name", "type", "field", "constructor", "module"))


def sections():
    return re.findall(r"(?ms)^### `([a-z0-9-]+)`\n(.*?)(?=^#+ |\Z)", page("errors.md"))


def test_every_code_is_explained_once():
    without_a_place = re.findall(r"(?m)^\| `([a-z-]+)` \|", page("errors.md"))
    assert sorted([*(code for code, _ in sections()), *without_a_place]) == sorted(set(codes_in_the_source()))


def test_every_example_shows_the_code_of_its_section():
    for code, text in sections():
        shown = "".join(block.text for block in blocks(text))
        assert set(re.findall(r"(?:error|warning|note)\[(.*?)\]", shown)) == {code}


def test_the_table_of_limits():
    rows = re.findall(r"(?m)^\| .* \| ([\d,]+) \| `(MAX_\w+)` \|$", page("language.md"))
    stated = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert {name: int(value.replace(",", "")) for value, name in rows} == stated


def test_every_python_option_is_described():
    assert [name for name in api.Options.__annotations__ if f"`{name}`" not in page("python.md")] == []
