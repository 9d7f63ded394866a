"""Finds the modules that no `module` line defines: the user's other files, and the built-in ones."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source, Span
from sarekc.ir.types import Opaque, Scalar
from sarekc.syntax.decode import read_source
from sarekc.typecheck.scope import Label, Meaning, Module, Namespace, Special, TypeName
from sarekc.typecheck.types import Applied, Declaration, TypeVar
from sarekc.typecheck.unify import ARRAY, TILE_HEADS, UNIT, VECTOR

if TYPE_CHECKING:
    from sarekc.registry.registry import Registry

_LIBRARY = Path(__file__).parent.parent / "stdlib"
_DEFAULT_OPEN = ("Gpu", "Std", "Stdlib")
_WRAPPERS = ("Sarek", "Spoc", "Sarek_stdlib", "Sarek_float64")
_SPECIALS = {special.value: special for special in Special}
_SCALARS = {str(scalar): scalar for scalar in Scalar} | {"int": Scalar.INT32, "float": Scalar.FLOAT32}
_COMMON_MODULES = ("Atomic", "Gpu", "Math", "Mma", "Printf", "Std", "Vector")


def scalar_of_module(name: str) -> Scalar | None:
    """`Float32` is the module of float32."""
    return _SCALARS.get(name.lower()) if name == name.capitalize() else None


class BuiltinModule(Module):
    """The registry's entries under one path, and then the library file of that name, read only when it is needed."""

    def __init__(self, finder: ModuleFinder, path: str, file: Path | None = None) -> None:
        super().__init__()
        self._finder = finder
        self._prefix = f"{path}." if path else ""
        self._file = file

    def find(self, namespace: Namespace, name: str, reader: Source | None) -> list[Meaning]:
        path = self._prefix + name
        found: Meaning | None = None
        if namespace == "value":
            found = _SPECIALS.get(path) or self._finder.registry.find(path)
        elif namespace == "type":
            found = self._finder.builtin_type(path)
        elif namespace == "module" and self._prefix:
            found = self._finder.builtin(path)
        if found:
            return [found]
        file = self._file and self._finder.library_file(self._file)
        return (file or super()).find(namespace, name, reader)

    def names(self, namespace: Namespace) -> Iterable[str]:
        file = self._file and self._finder.library_file(self._file)
        names = list((file or super()).names(namespace))
        if namespace == "value":
            module = self._prefix.removesuffix(".")
            names += self._finder.registry.names(module)
            names += [path.rpartition(".")[2] for path in _SPECIALS if path.rpartition(".")[0] == module]
        elif namespace == "type" and not self._prefix:
            names += [*_SCALARS, "unit", "vector", "array", "ref", "option"]
        return names


class _Wrapper(Module):
    """`Sarek_stdlib.X` is the built-in `X`."""

    def __init__(self, finder: ModuleFinder) -> None:
        super().__init__()
        self._finder = finder
        self.is_already_open = True

    def find(self, namespace: Namespace, name: str, reader: Source | None) -> list[Meaning]:
        if namespace != "module":
            return self._finder.outermost.find(namespace, name, reader)
        module = self._finder.builtin(name)
        return [module] if module else []


class ModuleFinder:
    """Reads each file once. `check` turns one into its module, and `imports` lists the user's files that were read."""

    def __init__(
        self,
        registry: Registry,
        include_dirs: Sequence[Path],
        check: Callable[[Source, str], Module],
        diagnostics: list[Diagnostic],
    ) -> None:
        self.registry = registry
        self.imports: list[str] = []
        self._include_dirs = include_dirs
        self._check = check
        self._diagnostics = diagnostics
        self._files: dict[str, Module] = {}
        self._being_read: dict[str, str] = {}
        self._found: dict[tuple[Source, str], Module | None] = {}
        self._builtins: dict[str, Module | None] = {}
        self._types = _structural_types()
        self.outermost = BuiltinModule(self, "")
        # Opening these again would let `min` or `pi` hide the user's own.
        self.outermost.is_already_open = True
        self._add_option()

    def start(self, main: Source) -> None:
        self._being_read[os.path.realpath(main.name)] = main.name

    def find(self, name: str, span: Span) -> Module | None:
        """The module that the file of `span` means by a name that is not in its scope."""
        key = (span.source, name)
        if key not in self._found:
            path = None if span.source.is_library else self._search(_file_names(name), span.source)
            self._found[key] = self._user_file(path, name, span) if path else self.builtin(name)
        return self._found[key]

    def include(self, file_name: str, name: str, span: Span) -> Module | None:
        path = self._search([file_name], span.source)
        return self._user_file(path, name, span) if path else None

    def builtin(self, path: str) -> Module | None:
        if path not in self._builtins:
            self._builtins[path] = self._make_builtin(path)
        return self._builtins[path]

    def builtin_type(self, path: str) -> TypeName | None:
        if path not in self._types:
            module, _, name = path.rpartition(".")
            found = _SCALARS.get(path) or (name == "t" and scalar_of_module(module)) or self.registry.find_type(path)
            if found is None:
                return None
            if isinstance(found, Opaque):
                declaration = Declaration(path, (), (), None)
                declaration.opaque = found
                self._types[path] = TypeName((), Applied(declaration))
            else:
                self._types[path] = TypeName((), found)
        return self._types[path]

    def library_file(self, path: Path) -> Module | None:
        """None while that file is itself being read."""
        key = str(path)
        if key not in self._files and key not in self._being_read:
            self._read(key, path, f"<stdlib>/{path.name}", path.stem.capitalize(), is_library=True)
        return self._files.get(key)

    def library_value(self, module: str, name: str) -> Meaning | None:
        """What a library file defines, even where the registry has the same path."""
        file = self.library_file(_LIBRARY / _file_names(module)[0])
        return next(iter(file.find("value", name, file.source)), None) if file else None

    def known_names(self, reader: Source) -> list[str]:
        """Candidates for a misspelt module."""
        files = [file for folder in (*self._folders(reader), _LIBRARY) for file in folder.glob("*.sarek")]
        stems = [file.stem for file in files if os.path.realpath(file) != os.path.realpath(reader.name)]
        return [*_COMMON_MODULES, *(stem[:1].upper() + stem[1:] for stem in (*stems, *_SCALARS))]

    def _make_builtin(self, path: str) -> Module | None:
        if path in _DEFAULT_OPEN:
            return self.outermost
        if path in _WRAPPERS:
            return _Wrapper(self)
        file = _LIBRARY / _file_names(path)[0]
        if os.path.isfile(file):
            return BuiltinModule(self, path, file)
        if self.registry.has_module(path) or any(special.startswith(f"{path}.") for special in _SPECIALS):
            return BuiltinModule(self, path)
        return None

    def _folders(self, reader: Source) -> list[Path]:
        return [Path(reader.name).parent, *map(Path, self._include_dirs)]

    def _search(self, file_names: Sequence[str], reader: Source) -> Path | None:
        for folder in self._folders(reader):
            for path in (folder / file_name for file_name in file_names):
                if os.path.isfile(path) and os.path.realpath(path) != os.path.realpath(reader.name):
                    return path
        return None

    def _user_file(self, path: Path, name: str, span: Span) -> Module:
        key = os.path.realpath(path)
        if key in self._being_read:
            names = list(self._being_read.values())[list(self._being_read).index(key) :]
            message = f"these files need each other: {' -> '.join([*names, names[0]])}"
            self._diagnostics.append(Diagnostic("module-cycle", message, span, "move what they share to a new file"))
            return Module(is_broken=True)
        if key not in self._files:
            self.imports.append(str(path))
            try:
                self._read(key, path, str(path), name, is_library=False)
            except OSError as problem:
                self._diagnostics.append(Diagnostic("unknown-module", f"cannot read {path}: {problem.strerror}", span))
                self._files[key] = Module(is_broken=True)
        return self._files[key]

    def _read(self, key: str, path: Path, shown: str, name: str, *, is_library: bool) -> None:
        self._being_read[key] = shown
        try:
            self._files[key] = self._check(read_source(path, name=shown, is_library=is_library), name)
        except CompileError as failure:
            self._diagnostics += failure.diagnostics
            self._files[key] = Module(is_broken=True)
        finally:
            del self._being_read[key]

    def _add_option(self) -> None:
        payload = TypeVar(0, is_data=True, name="a")
        option = Declaration("option", (), (payload,), None)
        option.constructors = (("None", None), ("Some", payload))
        self._types["option"] = TypeName((payload,), Applied(option, (payload,)))
        for position, (name, _) in enumerate(option.constructors):
            self.outermost.add("constructor", name, Label(option, position), is_private=False)


def _file_names(module: str) -> list[str]:
    stems = (module[:1].lower() + module[1:], module)
    return [stem + suffix for suffix in (".sarek", ".ml") for stem in stems]


def _structural_types() -> dict[str, TypeName]:
    element = TypeVar(0, is_data=True)
    return {
        "unit": TypeName((), UNIT),
        "vector": TypeName((element,), Applied("memory", (element, VECTOR))),
        "array": TypeName((element,), Applied("memory", (element, ARRAY))),
        "ref": TypeName((element,), Applied("ref", (element,))),
        **{head: TypeName((), Applied(head)) for head in TILE_HEADS},
    }
