"""The registry as rows of text, for `sarekc intrinsics` and the manual."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from sarekc.frozen import frozen
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, Scalar
from sarekc.registry.entry import Entry, Overload, Overloads
from sarekc.registry.modules import SCALARS
from sarekc.registry.registry import Registry, parameters

_CHOICES: Mapping[str, tuple[Scalar, ...]] = {"'int": INTEGERS, "'float": FLOATS, "'number": NUMBERS}


@frozen
class Version:
    """The primitive `name` at one type. It `is_one_of_several` if its entry is generic."""

    name: str
    type: Scalar | None
    overload: Overload
    is_one_of_several: bool


@frozen
class Description:
    """One name. It has no `versions` if the compiler carries it out itself, as it does an operator."""

    name: str
    signature: str
    summary: str
    versions: tuple[Version, ...]


def describe(registry: Registry, pattern: str = "", others: Iterable[Description] = ()) -> list[Description]:
    """The entries and `others` whose path holds `pattern`, in any case; or else those that it matches as a glob."""
    entries, wanted = [*map(_description, registry.entries()), *others], pattern.lower()
    found = [entry for entry in entries if wanted in entry.name.lower()]
    found = found or [entry for entry in entries if fnmatchcase(entry.name.lower(), wanted)]
    if not found and (alias := registry.find(pattern)) is not None:
        found = [_description(alias)]
    return found


def _description(entry: Entry) -> Description:
    return Description(entry.name, entry.signature, entry.summary, _versions(entry))


def _versions(entry: Entry) -> tuple[Version, ...]:
    meaning = entry.meaning
    if not isinstance(meaning, Overloads):
        return ()
    first = next(iter(parameters(entry.signature)), entry.signature)
    is_generic = meaning.is_builtin and first in _CHOICES
    types = _CHOICES[first] if is_generic else (SCALARS.get(first),)
    return tuple(Version(meaning.name, type_, meaning.at(type_), is_generic) for type_ in types)
