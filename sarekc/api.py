"""The Python API: compile a program to text, or load it onto a device and call its kernels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from sarekc import driver
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source
from sarekc.driver import OptionError
from sarekc.frozen import unique
from sarekc.interpreter.fault import Fault
from sarekc.ir.target import DEFAULT_BLOCK, BoundsMode, FloatMode, target_names, target_words
from sarekc.registry.registry import Registry
from sarekc.runtime.errors import LaunchError, ToolchainError
from sarekc.runtime.shapes import ShapeLike, shape_of
from sarekc.stack import on_deep_stack
from sarekc.syntax.decode import read_source, source_from_text

if TYPE_CHECKING:
    from sarekc.backends.output import OutputFile
    from sarekc.ir import nodes as ir
    from sarekc.runtime.device import Device
    from sarekc.runtime.program import Program
    from sarekc.runtime.routine import Launcher

__all__ = [
    "Compilation",
    "CompileError",
    "Fault",
    "LaunchError",
    "OptionError",
    "Registry",
    "ToolchainError",
    "compile_file",
    "compile_source",
    "custom_op",
    "load",
    "load_analysed",
    "load_source",
]

StrPath = str | os.PathLike[str]
DEFAULT_NAME = "kernel.sarek"


class Options(TypedDict, total=False):
    """The keywords that every function here takes. They mean what the command line's options do.

    A value in `defines` is a number, a bool, or a string of Sarek. `warp_size` is for `interp` and `cpu`. `optimise`
    adds fast entries, and is the default only for a program that is loaded. `tuning` is a file or a list of files; a
    later one wins, and `defines` wins over all.
    """

    defines: Mapping[str, str | float] | None
    include_dirs: Sequence[StrPath]
    fp: str
    bounds: str
    block: ShapeLike | None
    kernel: str | None
    fuse: bool
    debug: bool
    prefix: str
    line_directives: bool
    registry: Registry | None
    warp_size: int
    optimise: bool
    tuning: StrPath | Sequence[StrPath] | None


@unique
class Compilation:
    """The result of compiling a program. `files` has the text of each output under its file name."""

    files: dict[str, str]
    warnings: tuple[Diagnostic, ...]


def compile_file(path: StrPath, target: str | Iterable[str] = "all", **options: Unpack[Options]) -> Compilation:
    """`target` is one name or several, as for `--target`. Raises `CompileError`.

    `all` is `cuda`, `opencl`, `vulkan` (or `glsl`) and `metal`. It leaves out `cpu`, `hip` and `wgsl`.
    """
    return _compile(read_source(Path(path)), target, options)


def compile_source(
    text: str, target: str | Iterable[str] = "all", *, name: str = DEFAULT_NAME, **options: Unpack[Options]
) -> Compilation:
    """Like `compile_file`, for a file called `name` that holds `text`."""
    return _compile(source_from_text(name, text), target, options)


def load(path: StrPath, device: str | Device = "interp", **options: Unpack[Options]) -> Program:
    """`device` is `interp`, `cpu`, `cuda`, `opencl`, `vulkan` or `webgpu`; `cuda:1` is the second of its kind.

    Raises `CompileError` for a wrong program, and `ToolchainError` where the device is missing.
    """
    return _load(read_source(Path(path)), device, options)


def load_source(
    text: str, device: str | Device = "interp", *, name: str = DEFAULT_NAME, **options: Unpack[Options]
) -> Program:
    """Like `load`, for a file called `name` that holds `text`."""
    return _load(source_from_text(name, text), device, options)


def custom_op(name: str, kernel: Launcher) -> Any:
    """Registers a loaded kernel or pipeline with `torch.library`, under a name such as `mylib::scale`.

    Returns the operator. It declares the vectors that it writes as mutated, and returns nothing.
    """
    from sarekc.runtime.torch_ops import register

    return register(name, kernel)


def load_analysed(analysed: driver.Analysed, device: Device, *, optimise: bool = True) -> Program:
    """Loads a program that is already analysed, so that one analysis can serve several devices.

    It has fast entries if the analysis asked for them. Without `optimise`, no launch takes one.
    """
    from sarekc.runtime.program import Program

    if device.target is not None:
        # Its code is generated for that width.
        device = device.with_warp_size(analysed.options.warp_size)
    if device.traps_nan:
        analysed = on_deep_stack(driver.for_nan_trap)(analysed)
    # A driver may keep state for each thread, so the device is used only from the caller's.
    return Program(*_prepare(analysed, device.target, device.architecture), device, analysed.warnings, optimise)


@on_deep_stack
def _prepare(
    analysed: driver.Analysed, target: str | None, arch: str | None
) -> tuple[ir.Program, Sequence[OutputFile]]:
    return analysed.launched, () if target is None else driver.generate(analysed, target, arch)


@on_deep_stack
def _compile(source: Source, target: str | Iterable[str], options: Options) -> Compilation:
    targets = _targets(target.split(",") if isinstance(target, str) else target)
    analysed = driver.analyse(source, _driver_options(options))
    files: dict[str, str] = {}
    refusals: list[Diagnostic] = []
    for outcome in driver.generate_all(analysed, targets).values():
        if isinstance(outcome, CompileError):
            refusals += outcome.diagnostics
        else:
            files |= {file.name: file.text for file in outcome}
    if refusals:
        raise CompileError(dict.fromkeys(refusals))
    return Compilation(files, analysed.warnings)


def _load(source: Source, device: str | Device, options: Options) -> Program:
    from sarekc.runtime.devices import open_device

    options.setdefault("optimise", True)
    if isinstance(device, str):
        device = open_device(device)
    if device.target is None or device.simulates_warps:
        options.setdefault("warp_size", device.warp_size)
    analysed = on_deep_stack(driver.analyse)(source, _driver_options(options))
    return load_analysed(analysed, device.with_warp_size(analysed.options.warp_size))


def _targets(names: Iterable[str]) -> list[str]:
    choices = target_words()
    try:
        return list(dict.fromkeys(target for name in names for target in choices[name.strip()]))
    except KeyError as unknown:
        raise OptionError(
            f"there is no target {unknown}; the choices are {', '.join(target_names())} and all"
        ) from None


def _driver_options(options: Options) -> driver.Options:
    if unknown := [name for name in options if name not in Options.__annotations__]:
        raise TypeError(f"there is no option `{unknown[0]}`; the options are {', '.join(Options.__annotations__)}")
    block = options.get("block")
    shape = DEFAULT_BLOCK if block is None else shape_of(block, "block")
    if min(shape) == 0:
        raise OptionError("a block has at least one thread")
    defines = {name: _sarek_text(value) for name, value in (options.get("defines") or {}).items()}
    chosen = driver.Options(
        defines=defines,
        include_dirs=[Path(folder) for folder in options.get("include_dirs", ())],
        fp=FloatMode(options.get("fp", FloatMode.CONTRACT)),
        bounds=BoundsMode(options.get("bounds", BoundsMode.EDGE)),
        block=shape,
        kernel=options.get("kernel"),
        fuse=options.get("fuse", True),
        debug=options.get("debug", False),
        prefix=options.get("prefix", ""),
        line_directives=options.get("line_directives", False),
        registry=options.get("registry"),
        warp_size=options.get("warp_size", 32),
        optimise=options.get("optimise", False),
    )
    if (tuning := options.get("tuning")) is None:
        return chosen
    from sarekc.tuning import read_tuning, with_tuning

    paths = [tuning] if isinstance(tuning, (str, os.PathLike)) else tuning
    return with_tuning(chosen, [(os.fspath(path), read_tuning(path)) for path in paths])


def _sarek_text(value: str | float) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
