"""Describes, as JSON, what users can depend on in whichever `sarekc` is imported.

The same functions made the record of the release and describe today's code. They look through the command line, the
generated text and live objects, so that modules and classes which the manual does not name are free to move.
"""

import dataclasses
import inspect
import io
import json
import pkgutil
import re
from contextlib import redirect_stderr
from copy import copy
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np

import sarekc
from sarekc.cli import group
from sarekc.cli.main import main
from tests.compatibility import signatures


class BuildFailed(Exception):
    """The text is what the command printed."""


def program(arguments, folder):
    """Builds into the empty `folder`, and describes the outputs. `arguments` are relative to the current folder."""
    with redirect_stderr(io.StringIO()) as complaints:
        status = main(["build", *arguments, "--out-dir", str(folder)])
    if status != 0:
        raise BuildFailed(complaints.getvalue())
    return outputs({path.name: path.read_text(encoding="utf-8") for path in sorted(folder.iterdir())})


def outputs(texts):
    manifest = next(json.loads(text) for name, text in texts.items() if name.endswith(".json"))
    files = {name: signatures.of_file(name, text) for name, text in texts.items() if not name.endswith(".json")}
    return {"files": files, "manifest": manifest}


def command_line():
    context = click.Context(group.sarekc, **group.sarekc.context_settings)
    commands = {name: group.sarekc.get_command(context, name) for name in group.sarekc.list_commands(context)}
    return {name: command(each, context) for name, each in {"sarekc": group.sarekc, **commands}.items()}


def command(described, parent=None):
    context = click.Context(described, parent)
    found = {"arguments": [], "options": {}}
    for parameter in described.get_params(context):
        facts = parameter.to_info_dict()
        completions = parameter.shell_complete(context, "")
        entry = {
            "required": parameter.required,
            "repeatable": parameter.multiple or parameter.nargs == -1,
            "default": facts["default"],
            "choices": [each.value for each in completions if each.type == "plain"],
        }
        if isinstance(parameter, click.Argument):
            found["arguments"].append(entry)
        else:
            entry["takes_value"] = not parameter.is_flag
            found["options"] |= dict.fromkeys(sorted([*parameter.opts, *parameter.secondary_opts]), entry)
    return found


def cmake_package():
    return cmake((Path(sarekc.__file__).parent / "cmake/SarekcConfig.cmake").read_text(encoding="utf-8"))


def cmake(text):
    """For each public function, whether each keyword takes no value, one or many."""
    found = {}
    for name, body in re.findall(r"^function\((sarekc_\w+)(.*?)^endfunction", text, re.MULTILINE | re.DOTALL):
        lists = re.findall(r'"(.*?)"', re.search(r"cmake_parse_arguments\((.*?)\)", body, re.DOTALL)[1])
        groups = zip(("none", "one", "many"), lists, strict=True)
        found[name] = {keyword: count for count, keywords in groups for keyword in keywords.split(";") if keyword}
    return found


_IMPORT_PATHS = (
    *(f"sarekc:{name}" for name in ("compile_file", "compile_source", "load", "load_source", "Registry")),
    *(f"sarekc:{name}" for name in ("CompileError", "Fault", "LaunchError", "ToolchainError", "__version__")),
    "sarekc.interpreter.settings:Settings",
    "sarekc.runtime.interp:InterpreterDevice",
)
# Each object that the manual hands to its reader, with the attributes that it has there.
_ATTRIBUTES = {
    "compilation": "files warnings",
    "program": "device files warnings __getitem__ __iter__",
    "kernel": "__call__ time name parameters written",
    "pipeline": "__call__ time",
    "device": "allocate upload profiles name warp_size",
    "buffer": "read write zero release __enter__ __exit__ __len__",
    "registry": "add_intrinsic add_type add_record add_variant find find_type names entries",
    "compile_error": "diagnostics",
    "fault": "diagnostic",
    "toolchain_error": "install",
    "diagnostic": "code message severity hint notes span",
    "span": "line column",
    "profile": "lines",
    "line_profile": "span loads stores arithmetic divergent_branches uncoalesced bank_conflicts",
}
# What this program compiles to shows which value of an option is the default.
_SAMPLE = """
let gain = 2.0
let%kernel scale (x : float32 vector) (y : float32 vector) =
  assert (x.(0) < 9.0);
  y.(global_idx_x) <- (gain *. x.(global_idx_x)) +. (exp x.(1) /. x.(0))
let%kernel copy (x : float32 vector) (y : float32 vector) = y.(global_idx_x) <- x.(global_idx_x)
let%pipeline twice (x : float32 vector) (y : float32 vector) =
  let t = Vector.create Float32 (Vector.length x) in
  copy x t;
  copy t y
"""
_OPTION_VALUES = {
    "defines": [None, {}, {"gain": 3.0}, {"gain": "1.0 +. 3.0"}],
    "include_dirs": [[], ["."]],
    "fp": ["strict", "contract", "fast"],
    "bounds": ["none", "edge", "all"],
    "block": [None, 256, 64, [8, 8]],
    "kernel": [None, "copy"],
    "debug": [False, True],
    "prefix": ["", "my_"],
    "line_directives": [False, True],
    "fuse": [False, True],
    "warp_size": [32],
    "registry": [None],
}


def python_api():
    """What is missing is left out, for the comparison to report."""
    members = {}
    for path in _IMPORT_PATHS:
        module, _, name = path.partition(":")
        if hasattr(pkgutil.resolve_name(module), name):
            members[path] = member(pkgutil.resolve_name(path))
    for owner, value in vars(_live_objects()).items():
        members |= {
            f"{owner}.{name}": member(getattr(value, name))
            for name in _ATTRIBUTES[owner].split()
            if hasattr(value, name)
        }
    return {"members": members, "options": _options()}


def member(value):
    if isinstance(value, type) and issubclass(value, Exception):
        return {"bases": [base.__name__ for base in value.__mro__ if base.__module__ == "builtins"]}
    if not (inspect.isroutine(value) or isinstance(value, type)):
        return {}
    if dataclasses.is_dataclass(value):
        # The constructors of our data classes are compiled on their first call, and have no signature before it.
        value = dataclasses.make_dataclass("Plain", [(f.name, f.type, copy(f)) for f in dataclasses.fields(value)])
    return {"parameters": [_parameter(each) for each in inspect.signature(value).parameters.values()]}


def _parameter(parameter):
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    return {"name": parameter.name, "kind": parameter.kind.name, "default": default}


def _options():
    """The options are `**keywords` with no signature, so each value is tried: is it taken, and is it the default?"""

    def files(**options):
        return sarekc.compile_source(_SAMPLE, "cuda", **options).files

    found, default = {}, files()
    for name, values in _OPTION_VALUES.items():
        for value in values:
            try:
                found[f"{name}={value!r}"] = "the default" if files(**{name: value}) == default else "accepted"
            except (TypeError, ValueError):
                found[f"{name}={value!r}"] = "refused"
    return found


def _live_objects():
    settings = pkgutil.resolve_name("sarekc.interpreter.settings:Settings")(profile=True)
    device = pkgutil.resolve_name("sarekc.runtime.interp:InterpreterDevice")(settings)
    loaded = sarekc.load_source(_SAMPLE, device)
    loaded.copy(np.zeros(2, np.float32), np.zeros(2, np.float32))
    ((_, profile),) = device.profiles
    error = _raised(sarekc.CompileError, sarekc.compile_source, "let x = y")
    return SimpleNamespace(
        compilation=sarekc.compile_source(_SAMPLE, "cuda"),
        program=loaded,
        kernel=loaded.scale,
        pipeline=loaded.twice,
        device=loaded.device,
        buffer=loaded.device.allocate(np.float32, 2),
        registry=sarekc.Registry(),
        compile_error=error,
        fault=_raised(sarekc.Fault, loaded.scale, np.full(2, 9, np.float32), np.zeros(2, np.float32)),
        toolchain_error=_raised(sarekc.ToolchainError, sarekc.load_source, _SAMPLE, "interp:9"),
        diagnostic=error.diagnostics[0],
        span=error.diagnostics[0].span,
        profile=profile,
        line_profile=profile.lines[0],
    )


def _raised(exception, function, *arguments):
    try:
        function(*arguments)
    except exception as caught:
        return caught
    raise AssertionError(f"{function} no longer raises {exception.__name__}")
