"""Declares a program's types in C."""

from collections.abc import Callable, Iterable

from sarekc.frozen import unique
from sarekc.host.header.names import Names
from sarekc.host.interface import held_types
from sarekc.ir.layout import Layout, layout_of
from sarekc.ir.types import Opaque, Record, Scalar, Type, Variant

_SCALARS = {
    Scalar.BOOL: "int32_t",
    Scalar.FLOAT16: "uint16_t",
    Scalar.BFLOAT16: "uint16_t",
    Scalar.FLOAT32: "float",
    Scalar.FLOAT64: "double",
}


@unique
class Member:
    """A member of a C struct, or a case of a variant.

    Only a case has a `tag`, which names its constant, and a `maker`, which names the function that builds it. A case
    without data has no `type`.
    """

    name: str
    type: str | None
    offset: int
    tag: str = ""
    maker: str = ""


@unique
class Declaration:
    """The C declaration of one type.

    `kind` is `record`, `variant` or `opaque`, and `spelling` is the type as Sarek writes it. `maker` names the function
    that builds a record.
    """

    kind: str
    name: str
    spelling: str
    layout: Layout
    members: tuple[Member, ...] = ()
    maker: str = ""


class Types:
    """The C names and declarations of a program's types.

    Each name starts with the file's stem, because two files may each have a `particle`, and the CUDA source already has
    a `Particle`. The `internal` types are those that only the header's own code needs, and may hold `public` ones.
    """

    def __init__(self, public: Iterable[Type], internal: Iterable[Type], stem: str, names: Names) -> None:
        self.declarations: dict[Type, Declaration] = {}
        self._stem, self._names = stem, names
        for types, claim in ((public, names.claim), (internal, names.internal)):
            for type_ in types:
                if isinstance(type_, (Record, Variant, Opaque)) and type_ not in self.declarations:
                    self.declarations[type_] = self._declare(type_, claim)

    def name(self, type_: Type) -> str:
        if isinstance(type_, Scalar):
            return _SCALARS.get(type_, f"{type_}_t")
        return self.declarations[type_].name

    def element(self, type_: Type) -> str:
        """The type of a vector's elements. If only its size is needed, it is not declared, and bytes stand for it."""
        is_named = isinstance(type_, Scalar) or type_ in self.declarations
        return self.name(type_) if is_named else f"char[{layout_of(type_).size}]"

    def _declare(self, type_: Record | Variant | Opaque, claim: Callable[..., str]) -> Declaration:
        words, layout = (self._stem, type_.name), layout_of(type_)
        scope = self._names.members(map(self.name, held_types(type_)))
        name = claim(*words)
        if isinstance(type_, Opaque):
            return Declaration("opaque", name, str(type_), layout)
        if isinstance(type_, Record):
            members = (
                Member(scope.fresh(f"f{index}" if type_.is_tuple else member.name), self.name(member.type), offset)
                for index, (member, offset) in enumerate(zip(type_.members, layout.offsets, strict=True))
            )
            return Declaration("record", name, str(type_), layout, tuple(members), claim(*words, "make"))
        cases = (
            Member(
                scope.fresh(case.name.lower()),
                None if case.payload is None else self.name(case.payload),
                layout.offsets[0],
                tag=claim(*words, case.name),
                maker=claim(*words, "make", case.name),
            )
            for case in type_.cases
        )
        return Declaration("variant", name, str(type_), layout, tuple(cases))
