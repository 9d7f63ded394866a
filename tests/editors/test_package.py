import json
import re
import zipfile

import pytest

from tests.editors.extension import EXTENSION, package, run

CONFIGURATION = json.loads((EXTENSION / "language-configuration.json").read_text(encoding="utf-8"))


def test_the_package_has_all_that_it_needs(tmp_path):
    with zipfile.ZipFile(package(tmp_path)) as archive:
        manifest = json.loads(archive.read("extension/package.json"))
        parts = manifest["contributes"]
        named = [
            manifest["main"],
            parts["languages"][0]["configuration"],
            *(each["path"] for each in parts["grammars"]),
        ]
        assert {f"extension/{path.removeprefix('./')}" for path in named} <= set(archive.namelist())
        assert "vscode-languageclient" in archive.read("extension/dist/NOTICES.txt").decode()
        code = archive.read("extension/dist/extension.js").decode()
    required = set(re.findall(r'\brequire\("(?:node:)?([^"]+)"\)', code))
    assert required - set(run("node", "--print", "require('module').builtinModules.join(' ')").split()) == {"vscode"}


def test_the_lock_file_works_with_any_registry():
    packages = json.loads((EXTENSION / "package-lock.json").read_text(encoding="utf-8"))["packages"]
    assert [name for name, entry in packages.items() if "resolved" in entry] == []


@pytest.mark.parametrize(
    ("previous", "line", "action"),
    [
        *(
            ("", line, "indent")
            for line in ("let f x =", "  if c then", "  else", "  | A ->", "  v.(i) <-", "for i do")
        ),
        *(("", line, None) for line in ("  let x = 1 in", "  undo", "  a <=", "  done;")),
        ("  if c then", "    a;", "outdent"),
        ("  if c then", "    let x = 1 in a;", None),
        ("  if c then begin", "    a;", None),
    ],
)
def test_the_indentation_after_enter(previous, line, action):
    """These patterns mean the same to Python as to JavaScript."""
    rules = [rule for rule in CONFIGURATION["onEnterRules"] if re.search(rule.get("previousLineText", ""), previous)]
    assert next((rule["action"]["indent"] for rule in rules if re.search(rule["beforeText"], line)), None) == action


def test_words():
    words = re.findall(CONFIGURATION["wordPattern"], "Vec3.add x' (v.(i) +. 0.5G : 'a)")
    assert words == ["Vec3", "add", "x'", "v", "i", "0.5G", "'a"]
