"""The files that each `--emit` kind stands for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, assert_never

from sarekc import driver
from sarekc.diagnostics.diagnostic import CompileError
from sarekc.frozen import unique
from sarekc.ir.target import target_names
from sarekc.outputs.launchers import LAUNCHERS

if TYPE_CHECKING:
    from sarekc.backends.output import OutputFile


class Kind(StrEnum):
    SOURCE = "source"
    MANIFEST = "manifest"
    HEADER = "header"
    EMBED = "embed"
    LAUNCHER = "launcher"
    SPIRV = "spirv"
    PTX = "ptx"
    AST = "ast"
    IR = "ir"


_COMPILED_KINDS = (Kind.SPIRV, Kind.PTX)


@unique
class Artifact:
    """One file that a build can write. It is made on demand, so naming the outputs runs no vendor's compiler.

    `is_fast` says that it holds only a fast entry, and so would not be written without `-O`.
    """

    name: str
    make: Callable[[], str | bytes]
    is_fast: bool = False

    def content(self) -> bytes:
        made = self.make()
        return made.encode(errors="surrogateescape") if isinstance(made, str) else made


def targets_for(kinds: Collection[Kind], asked: Sequence[str]) -> Sequence[str]:
    """The targets to generate. SPIR-V and PTX imply theirs, and some kinds need none."""
    implied = {kind: next(_makers(kind, target_names())) for kind in kinds if kind in _COMPILED_KINDS}
    if not asked:
        if not {Kind.SOURCE, Kind.EMBED, Kind.LAUNCHER}.isdisjoint(kinds):
            raise driver.OptionError(f"say what to build for, with --target {', '.join(target_names())} or all")
        return tuple(implied.values())
    for kind, target in implied.items():
        if not any(_makers(kind, asked)):
            raise driver.OptionError(f"--emit {kind} needs --target {target}")
    if set(kinds) == {Kind.LAUNCHER} and LAUNCHERS.keys().isdisjoint(asked):
        raise driver.OptionError(
            f"--emit launcher writes a file only for {', '.join(LAUNCHERS)}; "
            f"what a host needs for {', '.join(asked)} is in STEM.h, so use --emit header"
        )
    return asked


def _makers(kind: Kind, targets: Iterable[str]) -> Iterator[str]:
    """The targets that compile to a kind. Each is imported only when it is reached."""
    from sarekc.backends.target import target_named

    return (target for target in targets if target_named(target).compiled_form == kind)


class Compilation:
    """One program and its generated `files`. Making one raises `CompileError` with the refusals of all its targets."""

    def __init__(self, analysed: driver.Analysed, targets: Sequence[str]) -> None:
        self.analysed = analysed
        outputs = driver.generate_all(analysed, targets)
        if refusals := [each for each in outputs.values() if isinstance(each, CompileError)]:
            raise CompileError(diagnostic for refusal in refusals for diagnostic in refusal.diagnostics)
        self.files = {target: files for target, files in outputs.items() if not isinstance(files, CompileError)}

    def artifacts(self, kind: Kind, arch: str | None = None) -> list[Artifact]:
        stem = self.analysed.stem
        match kind:
            case Kind.SOURCE:
                return [Artifact(file.name, partial(str, file.text), _is_fast(file)) for file in self._all_files()]
            case Kind.SPIRV:
                return [
                    Artifact(_renamed(file, ".spv"), partial(_spirv, file), _is_fast(file))
                    for file in self._files_for(kind)
                ]
            case Kind.PTX:
                return [Artifact(_renamed(file, ".ptx"), partial(_ptx, file, arch)) for file in self._files_for(kind)]
            case Kind.EMBED:
                return [Artifact(f"{stem}_{target}.h", partial(self._embedded, target)) for target in self.files]
            case Kind.LAUNCHER:
                return [
                    Artifact(f"{stem}_{target}_launcher.h", partial(LAUNCHERS[target], self.analysed, files))
                    for target, files in self.files.items()
                    if target in LAUNCHERS
                ]
            case Kind.MANIFEST:
                return [Artifact(f"{stem}.json", self.manifest_text)]
            case Kind.HEADER:
                return [Artifact(f"{stem}.h", partial(driver.header, self.analysed))]
            case Kind.AST:
                return [Artifact(f"{stem}.ast", self._ast)]
            case Kind.IR:
                return [Artifact(f"{stem}.ir", self._ir)]
            case _:
                assert_never(kind)

    def validate(self, arch: str | None = None) -> list[str]:
        """Gives each file to its real compiler, and returns their warnings."""
        from sarekc.runtime.compilers import validate

        return [warnings for file in self._all_files() if (warnings := validate(file, arch))]

    def manifest_text(self) -> str:
        from sarekc.host.manifest import manifest_text

        return manifest_text(driver.manifest(self.analysed))

    def _all_files(self) -> Iterator[OutputFile]:
        return (file for files in self.files.values() for file in files)

    def _files_for(self, kind: Kind) -> Iterator[OutputFile]:
        return (file for target in _makers(kind, self.files) for file in self.files[target])

    def _embedded(self, target: str) -> str:
        from sarekc.host.header.embed import embedded

        options = self.analysed.options
        return embedded(self.files[target], target, self.analysed.stem, options.prefix, _spirv, options.optimise)[1]

    def _ast(self) -> str:
        from sarekc.syntax.parser import parse_file
        from sarekc.syntax.text import tree_text

        return tree_text(parse_file(self.analysed.source))

    def _ir(self) -> str:
        from sarekc.ir.text import program_text

        return program_text(self.analysed.simplified)


def _is_fast(file: OutputFile) -> bool:
    return {point.fast is None for point in file.entry_points} == {False}


def _renamed(file: OutputFile, suffix: str) -> str:
    return PurePath(file.name).stem + suffix


def _spirv(file: OutputFile) -> bytes:
    from sarekc.runtime.compilers import to_spirv

    return to_spirv(file)


def _ptx(file: OutputFile, arch: str | None) -> str:
    from sarekc.runtime.compilers import to_ptx

    return to_ptx(file, arch)
