import json
import zipfile

from tests.editors.extension import EXTENSION, package


def test_the_package_has_all_that_its_manifest_names(tmp_path):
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


def test_the_lock_file_works_with_any_registry():
    packages = json.loads((EXTENSION / "package-lock.json").read_text(encoding="utf-8"))["packages"]
    assert [name for name, entry in packages.items() if "resolved" in entry] == []
