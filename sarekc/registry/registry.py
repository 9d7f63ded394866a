"""The names and types that a program can use without declaring them: the built-ins, and what a user has added."""

import re
from collections.abc import Callable, Iterator, Mapping

from sarekc.ir.target import target_names
from sarekc.ir.types import Number, Opaque, Scalar
from sarekc.registry import modules
from sarekc.registry.entry import Entry, Overload, Overloads

_MODULE = r"(?:[A-Z][\w']*\.)*"
_LOWER = r"[a-z_][\w']*"
_OPAQUE_SIZES = (1, 2, 4, 8, 16)


class Registry:
    """The built-ins, and what a user has added to them. What is added to one registry is not seen by any other.

    A path is a name with any modules before it, such as `Fast.exp`. Types are written as in Sarek. The `add_` methods
    raise `ValueError` for a wrong path or a repeated one; a wrong type is reported when a program is compiled.
    """

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, Entry]] = {}
        self._types: dict[str, Opaque] = {}
        self._declarations: dict[str, dict[str, str]] = {}

    def find(self, path: str) -> Entry | None:
        module, name = _split(path)
        return self._entries.get(module, {}).get(name) or _built_in(module).get(name)

    @staticmethod
    def find_built_in(path: str) -> Entry | None:
        """What a path means without the user's additions."""
        module, name = _split(path)
        return _built_in(module).get(name)

    def names(self, module: str = "") -> list[str]:
        """The bare names of a module's values."""
        module = modules.canonical(module)
        return list({**_built_in(module), **self._entries.get(module, {})})

    def has_module(self, path: str) -> bool:
        module = modules.canonical(path)
        return module in modules.MODULES or module in self._entries

    def module_names(self) -> list[str]:
        """Every module's path, aliases included."""
        return sorted({*modules.MODULES, *modules.ALIASES, *self._entries} - {"", modules.INTERNAL})

    def find_type(self, path: str) -> Scalar | Opaque | None:
        return self._types.get(_join(*_split(path))) or modules.SCALARS.get(path)

    def declarations(self, module: str = "") -> str:
        """The records and variants added to a module, as Sarek source."""
        return "".join(self._declarations.get(modules.canonical(module), {}).values())

    def entries(self) -> Iterator[Entry]:
        """Every value once, under its main path."""
        for module in dict.fromkeys((*modules.MODULES, *self._entries)):
            if module != modules.INTERNAL:
                # The built-ins of `Gpu` are at the top level too.
                yield from {**({} if module == "Gpu" else _built_in(module)), **self._entries.get(module, {})}.values()

    def add_type(self, path: str, *, size: int, **spellings: str) -> None:
        """A device type: `size` bytes, aligned to its size, with its name in each target that is given as a keyword."""
        if size not in _OPAQUE_SIZES:
            raise ValueError(f"the size of `{path}` must be 1, 2, 4, 8 or 16 bytes, not {size!r}")
        by_target = _by_target(path, spellings)
        module, name = self._new_type(path)
        self._types[_join(module, name)] = Opaque(name, size, tuple(by_target.items()))

    def add_record(self, path: str, fields: Mapping[str, str]) -> None:
        """A record, from its fields' names and types, in order."""
        _check_members(path, fields, _LOWER, "field")
        self._declare(path, "{ " + "; ".join(f"{name} : {type_}" for name, type_ in fields.items()) + " }")

    def add_variant(self, path: str, constructors: Mapping[str, str | None]) -> None:
        """A variant, from its constructors' names and payload types, in order. None is no payload."""
        _check_members(path, constructors, r"[A-Z][\w']*", "constructor")
        cases = (name if type_ is None else f"{name} of {type_}" for name, type_ in constructors.items())
        self._declare(path, " | ".join(cases))

    def add_intrinsic(
        self,
        path: str,
        signature: str,
        *,
        host: Callable[..., Number | None] | None = None,
        pure: bool = False,
        summary: str = "",
        **spellings: str,
    ) -> None:
        """A function or constant, with an implementation for each target given as a keyword. It may hide a built-in.

        In an implementation each `%s` takes the next argument, and text with no hole is a name. The interpreter calls
        `host` with one thread's arguments as Python numbers. Unless `pure`, a call has effects and may vary.
        """
        by_target = _by_target(path, spellings)
        if not by_target and host is None:
            raise ValueError(f"`{path}` needs an implementation for some target, or a host function")
        arity = len(parameters(signature))
        operands = sum(parameter != "unit" for parameter in parameters(signature))
        for target, code in by_target.items():
            if code.count("%s") not in (0, operands):
                holes = code.count("%s")
                raise ValueError(f"`{path}` takes {arity} argument(s), but its {target} code has {holes} hole(s)")
        module, name = _checked_path(path)
        if name in self._entries.get(module, {}):
            raise ValueError(f"`{path}` has already been added")
        overload = Overload(host, implementations=by_target)
        meaning = Overloads(_join(module, name), lambda _: overload, is_builtin=False, is_pure=pure)
        self._open(module)[name] = Entry(meaning.name, signature, meaning, summary)

    def _open(self, module: str) -> dict[str, Entry]:
        """Makes a module, and those around it, exist."""
        if module:
            self._open(module.rpartition(".")[0])
        return self._entries.setdefault(module, {})

    def _new_type(self, path: str) -> tuple[str, str]:
        module, name = _checked_path(path)
        if self.find_type(path) is not None or name in self._declarations.get(module, {}):
            raise ValueError(f"there is already a type `{path}`")
        self._open(module)
        return module, name

    def _declare(self, path: str, definition: str) -> None:
        module, name = self._new_type(path)
        self._declarations.setdefault(module, {})[name] = f"type {name} = {definition}\n"


def parameters(signature: str) -> list[str]:
    """The types before a signature's outermost arrows."""
    found, depth, start = [], 0, 0
    for token in re.finditer(r"[()]|->", signature):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == "->" and depth == 0:
            found.append(signature[start : token.start()].strip())
            start = token.end()
    return found


def _built_in(module: str) -> Mapping[str, Entry]:
    return modules.table(module) if module in modules.MODULES else {}


def _split(path: str) -> tuple[str, str]:
    """An operator's name may hold dots, so the modules are matched from the left."""
    name = re.sub(f"^{_MODULE}", "", path)
    return modules.canonical(path.removesuffix(name).removesuffix(".")), name


def _join(module: str, name: str) -> str:
    return f"{module}.{name}" if module else name


def _checked_path(path: str) -> tuple[str, str]:
    if not re.fullmatch(_MODULE + _LOWER, path, re.ASCII):
        raise ValueError(f"{path!r} is not a path such as `name` or `Module.name`")
    return _split(path)


def _check_members(path: str, members: Mapping[str, str | None], pattern: str, kind: str) -> None:
    if not members:
        raise ValueError(f"`{path}` needs at least one {kind}")
    for name in members:
        if not re.fullmatch(pattern, name, re.ASCII):
            raise ValueError(f"{name!r} cannot name a {kind} of `{path}`")


def _by_target(path: str, spellings: Mapping[str, str]) -> dict[str, str]:
    for key in spellings:
        if key not in tuple(target_names()):
            raise ValueError(f"`{path}` has an implementation for {key!r}; the targets are {', '.join(target_names())}")
    return {target: spellings[target] for target in target_names() if target in spellings}
