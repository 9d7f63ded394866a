"""Finds the modules that no `module` line defines: the user's other files, and the built-in ones."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.span import Source, Span
from sarekc.ir.types import Opaque, Scalar
from sarekc.registry.entry import Entry, is_yielding_module
from sarekc.registry.modules import SCALARS, WRAPPERS, canonical
from sarekc.registry.registry import Registry
from sarekc.typecheck import typed
from sarekc.typecheck.scope import Label, Meaning, Module, Namespace, SpecialForm, TypeName
from sarekc.typecheck.sources import DISK, SourceFiles
from sarekc.typecheck.types import DATA, HELD, Applied, Declaration, TypeVar
from sarekc.typecheck.unify import ARRAY, FRAGMENT_HEADS, KINDS, UNIT, VECTOR

LIBRARY = Path(__file__).parent.parent / "stdlib"
LIBRARY_PREFIX = "<stdlib>/"
_ADDED_TYPES = "<registry>"
_SPECIAL_FORMS = {special.value: special for special in SpecialForm}


def module_name(stem: str) -> str:
    return stem[:1].upper() + stem[1:]


def library_module(source: Source) -> str:
    """The module that a file of the standard library defines."""
    return module_name(source.name.rpartition("/")[2].removesuffix(".sarek"))


def is_library_part(module: str) -> bool:
    """Whether a module is only a part of `Device`, or holds the fallbacks for built-ins that a target lacks."""
    return module.startswith(("Portable_", "Device_"))


def is_yielding_value(meaning: Meaning | None) -> bool:
    """Whether a value is a built-in or a definition of the library that gives way to the user's names."""
    if isinstance(meaning, typed.Binding):
        return meaning.span.source.is_library and is_yielding_module(library_module(meaning.span.source))
    return isinstance(meaning, Entry) and meaning.gives_way


def scalar_of_module(name: str) -> Scalar | None:
    """The scalar type that a module is named after, such as float32 for `Float32`."""
    return SCALARS.get(name.lower()) if name == name.capitalize() else None


class BuiltinModule(Module):
    """The registry's entries under one path, and then its Sarek source, which is read only when it is needed."""

    def __init__(self, finder: ModuleFinder, path: str) -> None:
        super().__init__()
        self._finder = finder
        self._path = path
        self._prefix = f"{path}." if path else ""

    @property
    def library_file(self) -> Source | None:
        sources = (part.source for part in self._finder.sources(self._path))
        return next((source for source in sources if source and source.name != _ADDED_TYPES), None)

    def find(self, namespace: Namespace, name: str, reader: Source | None) -> list[Meaning]:
        if namespace == "kernel":
            # It has none, and finding that out from its source would load the library's files for nothing.
            return []
        path = self._prefix + name
        found: Meaning | None = None
        if namespace == "value":
            found = _SPECIAL_FORMS.get(path) or self._entry(path, reader)
        elif namespace == "type":
            found = self._finder.builtin_type(path)
        elif namespace == "module" and self._path:
            found = self._finder.builtin(path)
        if found:
            return [found]
        meanings = [each for part in self._finder.sources(self._path) for each in part.find(namespace, name, reader)]
        return meanings + super().find(namespace, name, reader)

    def _entry(self, path: str, reader: Source | None) -> Entry | None:
        """The user's additions come first, except that they cannot change what the library has gained since 0.1.0."""
        registry = self._finder.registry
        if reader is not None and reader.is_library:
            built_in = registry.find_built_in(path)
            if is_yielding_module(library_module(reader)) or (built_in and built_in.gives_way):
                return built_in
        entry = registry.find(path)
        if not self._path and (entry is None or entry.gives_way):
            return registry.find(f"Gpu.{path}") or entry
        return entry

    def yielding(self, namespace: Namespace, name: str) -> list[Meaning]:
        if not is_yielding_module(self._path):
            return []
        files = (part for part in self._finder.sources(self._path) if part.source and part.source.name != _ADDED_TYPES)
        return [meaning for file in files for meaning in file.find(namespace, name, None)]

    def names(self, namespace: Namespace) -> Iterable[str]:
        names = [name for part in self._finder.sources(self._path) for name in part.names(namespace)]
        if namespace == "value":
            names += self._finder.registry.names(self._path)
            names += [path.rpartition(".")[2] for path in _SPECIAL_FORMS if path.rpartition(".")[0] == self._path]
        elif namespace == "type" and not self._path:
            names += [*SCALARS, "unit", "vector", "array", "ref", "option"]
        return [*names, *super().names(namespace)]


class _WrapperModule(Module):
    """A module such as `Sarek_stdlib`, whose member `X` is the built-in module `X`."""

    def __init__(self, finder: ModuleFinder) -> None:
        super().__init__()
        self._finder = finder
        self.is_already_open = True

    def find(self, namespace: Namespace, name: str, reader: Source | None) -> list[Meaning]:
        if namespace != "module":
            return self._finder.outermost.find(namespace, name, reader)
        module = self._finder.builtin(name)
        return [module] if module else []


class _ExtendedBuiltinModule(Module):
    """A user's file that has a built-in module's name.

    The built-in members stay visible, so that a kernel saved as `atomic.sarek` does not break the files beside it.
    The exception is a module that `is_hidden`, of which only what the user has added to the registry stays.
    """

    def __init__(self, builtin: Module, file: Module, *, is_hidden: bool) -> None:
        super().__init__(file.source, is_broken=file.is_broken)
        self.has_syntax_errors = file.has_syntax_errors
        self._builtin = builtin
        self._file = file
        self._is_hidden = is_hidden

    def find(self, namespace: Namespace, name: str, reader: Source | None) -> list[Meaning]:
        if found := self._file.find(namespace, name, reader):
            return found
        found = self._builtin.find(namespace, name, reader)
        if not self._is_hidden:
            return found
        defined = self._builtin.yielding(namespace, name)
        return [each for each in found if not (each.gives_way if isinstance(each, Entry) else each in defined)]

    def names(self, namespace: Namespace) -> Iterable[str]:
        return [*self._file.names(namespace), *(() if self._is_hidden else self._builtin.names(namespace))]


class ModuleFinder:
    """The loader of a program's modules.

    It reads each file once, and `check` turns the file into its module. `imports` lists the user's files that were
    read.
    """

    def __init__(
        self,
        registry: Registry,
        include_dirs: Sequence[Path],
        check: Callable[[Source, str], Module],
        diagnostics: list[Diagnostic],
        sources: SourceFiles,
    ) -> None:
        self.registry = registry
        self.imports: list[str] = []
        self._include_dirs = include_dirs
        self._check = check
        self._source_files = sources
        self._diagnostics = diagnostics
        self._files: dict[str, Module] = {}
        self._being_read: dict[str, str] = {}
        self._found: dict[tuple[Source, str], Module | None] = {}
        self._builtins: dict[str, Module | None] = {}
        self._sources: dict[str, list[Module]] = {}
        self._types = _structural_types()
        self.shaped_types = _shaped_types()
        self.outermost = BuiltinModule(self, "")
        # Opening these again would let `min` or `pi` hide the user's own.
        self.outermost.is_already_open = True
        self._add_option()
        # As ordinary members, these come after any type of the same name that the user has added to the registry.
        for name, type_ in self.shaped_types.items():
            self.outermost.add("type", name, type_, is_private=False)

    def start(self, main: Source) -> None:
        self._being_read[os.path.realpath(main.name)] = main.name

    def find(self, name: str, span: Span) -> Module | None:
        """The module that the file of `span` means by a name that is not in its scope."""
        key = (span.source, name)
        if key not in self._found:
            path = None if span.source.is_library else self._search(_file_names(name), span.source)
            builtin, file = self.builtin(name), path and self._user_file(path, name, span)
            if builtin and file:
                file = _ExtendedBuiltinModule(builtin, file, is_hidden=is_yielding_module(name))
            self._found[key] = file or builtin
        return self._found[key]

    def include(self, file_name: str, name: str, span: Span) -> Module | None:
        path = self._search([file_name], span.source)
        return self._user_file(path, name, span) if path else None

    def builtin(self, path: str) -> Module | None:
        if path not in self._builtins:
            self._builtins[path] = self._make_builtin(path)
        return self._builtins[path]

    def builtin_type(self, path: str) -> TypeName | None:
        """A built-in type, or a device type of the registry."""
        if path not in self._types:
            module, _, name = path.rpartition(".")
            found = (name == "t" and scalar_of_module(module)) or self.registry.find_type(path)
            if found is None:
                return None
            if isinstance(found, Opaque):
                declaration = Declaration(name, tuple(module.split(".")) if module else (), (), None)
                declaration.opaque = found
                self._types[path] = TypeName((), Applied(declaration))
            else:
                self._types[path] = TypeName((), found)
        return self._types[path]

    def sources(self, path: str) -> list[Module]:
        """The parts of a built-in module that are written in Sarek: the registry's added types, and its library file.

        Neither part can see its own names through the module.
        """
        if path not in self._sources:
            self._sources[path] = []
            if text := self.registry.declarations(path):
                text = f"open {path}\n{text}" if path else text
                self._sources[path].append(self._check(Source(_ADDED_TYPES, text, is_library=True), path))
            if file := _library_file(path):
                self._sources[path].append(self._read(file, LIBRARY_PREFIX + file.name, path, is_library=True))
        return self._sources[path]

    def known_names(self, reader: Source) -> list[str]:
        """Candidates for a misspelt module."""
        files = [file for folder in (*self._folders(reader), LIBRARY) for file in folder.glob("*.sarek")]
        stems = [file.stem for file in files if os.path.realpath(file) != os.path.realpath(reader.name)]
        return ["Printf", *self.registry.module_names(), *map(module_name, stems)]

    def _make_builtin(self, path: str) -> Module | None:
        if path in (*WRAPPERS, "Stdlib"):
            return _WrapperModule(self)
        if canonical(path) != path:
            return self.builtin(canonical(path))
        if path in ("", "Gpu"):
            return self.outermost
        is_known = path == "Printf" or self.registry.has_module(path) or _library_file(path)
        return BuiltinModule(self, path) if is_known else None

    def _folders(self, reader: Source) -> list[Path]:
        return [Path(reader.name).parent, *map(Path, self._include_dirs)]

    def _search(self, file_names: Sequence[str], reader: Source) -> Path | None:
        for folder in self._folders(reader):
            for path in (folder / file_name for file_name in file_names):
                if self._source_files.exists(path) and os.path.realpath(path) != os.path.realpath(reader.name):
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
            self._being_read[key] = str(path)
            try:
                self._files[key] = self._read(path, str(path), name, is_library=False)
            except OSError as problem:
                self._diagnostics.append(Diagnostic("unknown-module", f"cannot read {path}: {problem.strerror}", span))
                self._files[key] = Module(is_broken=True)
            del self._being_read[key]
        return self._files[key]

    def _read(self, path: Path, shown: str, name: str, *, is_library: bool) -> Module:
        try:
            return self._check(self._source_files.read(path, shown, is_library=is_library), name)
        except CompileError as failure:
            self._diagnostics += failure.diagnostics
            return Module(is_broken=True)

    def _add_option(self) -> None:
        payload = TypeVar(0, excluded=DATA, name="a")
        option = Declaration("option", (), (payload,), None)
        option.constructors = (("None", None), ("Some", payload))
        self._types["option"] = TypeName((payload,), Applied(option, (payload,)))
        for position, (name, _) in enumerate(option.constructors):
            self.outermost.add("constructor", name, Label(option, position), is_private=False)


def _library_file(module: str) -> Path | None:
    file = LIBRARY / _file_names(module)[0]
    return file if DISK.exists(file) else None


def _file_names(module: str) -> list[str]:
    stems = (module[:1].lower() + module[1:], module)
    return [stem + suffix for suffix in (".sarek", ".ml") for stem in stems]


def _shaped_types() -> dict[str, TypeName]:
    element = TypeVar(0, excluded=DATA)
    bodies = {str(kind.head): Applied("memory", (element, kind)) for rank, kind in KINDS.items() if rank > 1}
    return {name: TypeName((element,), body) for name, body in (bodies | {"tile": Applied("tile", (element,))}).items()}


def _structural_types() -> dict[str, TypeName]:
    element, held = TypeVar(0, excluded=DATA), TypeVar(0, excluded=HELD)
    return {
        "unit": TypeName((), UNIT),
        "vector": TypeName((element,), Applied("memory", (element, VECTOR))),
        "Vector.t": TypeName((element,), Applied("memory", (element, VECTOR))),
        "array": TypeName((element,), Applied("memory", (element, ARRAY))),
        "ref": TypeName((held,), Applied("ref", (held,))),
        **{head: TypeName((), Applied(head)) for head in FRAGMENT_HEADS},
    }
