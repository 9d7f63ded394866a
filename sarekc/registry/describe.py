"""The registry as rows of text, for `sarekc intrinsics` and the manual."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from sarekc.frozen import frozen
from sarekc.ir.target import target_names
from sarekc.ir.types import FLOATS, INTEGERS, NUMBERS, Scalar
from sarekc.registry.entry import Entry, Overload, Overloads
from sarekc.registry.modules import SCALARS
from sarekc.registry.registry import Registry, parameters

IN_SAREK = "(in Sarek)"
MISSING = "(none)"

_CHOICES: Mapping[str, tuple[Scalar, ...]] = {"'int": INTEGERS, "'float": FLOATS, "'number": NUMBERS}


@frozen
class Spellings:
    """A cell for every target, at one type. `type` is None for an intrinsic that has only one."""

    type: Scalar | None
    cells: Mapping[str, str]


@frozen
class Description:
    """`spellings` is empty for a name that the compiler carries out itself, such as an operator."""

    name: str
    signature: str
    summary: str
    spellings: tuple[Spellings, ...]


def describe(registry: Registry, pattern: str = "", others: Iterable[Description] = ()) -> list[Description]:
    """The entries and `others` whose path holds `pattern`, in any case; or else those that it matches as a glob."""
    entries, wanted = [*map(_description, registry.entries()), *others], pattern.lower()
    found = [entry for entry in entries if wanted in entry.name.lower()]
    found = found or [entry for entry in entries if fnmatchcase(entry.name.lower(), wanted)]
    if not found and (alias := registry.find(pattern)) is not None:
        found = [_description(alias)]
    return found


def _description(entry: Entry) -> Description:
    return Description(entry.name, entry.signature, entry.summary, _spellings(entry))


def _spellings(entry: Entry) -> tuple[Spellings, ...]:
    if not isinstance(entry.meaning, Overloads):
        return ()
    first = next(iter(parameters(entry.signature)), entry.signature)
    if entry.meaning.is_builtin and first in _CHOICES:
        return tuple(Spellings(type_, _cells(entry.meaning.at(type_), type_)) for type_ in _CHOICES[first])
    type_ = SCALARS.get(first)
    return (Spellings(None, _cells(entry.meaning.at(type_), type_)),)


def _cells(overload: Overload, type_: Scalar | None) -> dict[str, str]:
    otherwise = MISSING if overload.default is None else IN_SAREK
    cells = {target: overload.spellings.get(target, otherwise) for target in target_names()}
    if type_ is Scalar.FLOAT64:
        cells["metal"] = MISSING
    return cells
