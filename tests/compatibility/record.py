"""Records the interface of a release: `python tests/compatibility/record.py FOLDER`, with that release on PYTHONPATH.

FOLDER must hold the programs to record, under `sources`, and no record yet. It is made once and never refreshed.
"""

import json
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import sarekc

# This comes after the import above, so that the release is what gets described, and not this checkout.
sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.compatibility import observe

# Each program is built with no options. These are also built with the options that change names and launches.
_VARIANTS = {"tests/backends/header/layer.sarek": ["--prefix", "my_", "--no-fuse", "--block", "32,2"]}


def _try_build(arguments):
    with suppress(observe.BuildFailed), tempfile.TemporaryDirectory() as folder:
        return observe.program(arguments, Path(folder))
    return None


def _strictest_build(path, options):
    """For all the targets that take the program, with a header and `--werror` if those work too."""
    arguments = [path.as_posix(), *options]
    if (library := path.with_name("lib")).is_dir():
        arguments += ["-I", library.as_posix()]
    targets = [
        target
        for target in ("cuda", "opencl", "vulkan", "metal")
        if _try_build([*arguments, "--target", target, "--emit", "source,manifest"])
    ]
    for kinds in ("source,manifest,header", "source,manifest"):
        for strictness in (["--werror"], []):
            full = [*arguments, "--target", ",".join(targets), "--emit", kinds, *strictness]
            if described := _try_build(full):
                return {"arguments": full, **described}
    raise SystemExit(f"{path} does not build")


def _lines(value, indent=""):
    """JSON with each value that fits on a line on one line."""
    flat = json.dumps(value)
    if (
        len(flat) < 200
        or not isinstance(value, (dict, list))
        or (isinstance(value, list) and isinstance(value[0], str))
    ):
        return flat
    items = (
        [(f"{json.dumps(k)}: ", v) for k, v in value.items()] if isinstance(value, dict) else [("", v) for v in value]
    )
    inner = ",\n".join(f"{indent} {label}{_lines(item, indent + ' ')}" for label, item in items)
    return f"{flat[0]}\n{inner}\n{indent}{flat[-1]}"


def record(folder):
    if any(folder.glob("*.json")):
        raise SystemExit(f"{folder} already holds a record")
    print(f"Recording {Path(sarekc.__file__).parent}")
    found = {"command_line": observe.command_line(), "cmake": observe.cmake_package(), "python": observe.python_api()}
    with chdir(folder / "sources"):
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            name = f"programs/{path.as_posix()}"
            found[name] = _strictest_build(path, [])
            if options := _VARIANTS.get(path.as_posix()):
                found[f"{name}.with_options"] = _strictest_build(path, options)
    for name, described in found.items():
        path = folder / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"{_lines(described)}\n".encode())


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
