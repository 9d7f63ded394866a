"""Names the parameters of a launcher, and the members of the argument block that hold them."""

from collections.abc import Mapping, Sequence

from sarekc.backends.printer.names import Scope
from sarekc.frozen import unique
from sarekc.host.abi import size_suffix, sizes_of
from sarekc.host.header.expressions import Symbols
from sarekc.host.header.types import Types
from sarekc.host.interface import VectorUse
from sarekc.ir import nodes as ir
from sarekc.ir.layout import layout_of


@unique
class Size:
    """A length, a dimension, a stride or an offset. A launcher takes it as `name`, and packs it into `member`."""

    name: str
    member: str


@unique
class Parameter:
    """A parameter of a launcher.

    A value has the `member` of the argument block that holds it. A vector or a tensor has a `use` instead, and a `rank`
    and `sizes`, which are those of the ABI for buffers. It `is_overaligned` if it needs more than its elements do.
    """

    name: str
    type: str
    member: str = ""
    use: VectorUse | None = None
    rank: int = 0
    sizes: tuple[Size, ...] = ()
    is_overaligned: bool = False

    @property
    def offset(self) -> Size | None:
        return self.sizes[-1] if self.rank > 1 else None

    @property
    def shape(self) -> tuple[Size, ...]:
        """The sizes that go with a pointer: all but the offset."""
        return self.sizes[:-1] if self.offset else self.sizes

    @property
    def members(self) -> tuple[str, ...]:
        return tuple(size.member for size in self.sizes) or (self.member,)

    def has_elements(self, block: str) -> str:
        """A C expression that is 0 only if it is empty. `block` is the text before a member of the argument block."""
        return " && ".join(block + size.member for size in self.sizes[: self.rank])


def named_parameters(
    sources: Sequence[ir.Parameter], uses: Mapping[ir.Memory, VectorUse], types: Types, scope: Scope, fields: Scope
) -> tuple[Parameter, ...]:
    """The user's own names go first, so that it is a size that gives way on a clash."""
    names = {source: scope.fresh(source.name) for source in sources}
    members = {source: fields.fresh(source.name) for source in sources if isinstance(source, ir.Var)}

    def named(source: ir.Parameter) -> Parameter:
        if isinstance(source, ir.Var):
            return Parameter(names[source], types.name(source.type), members[source])
        stems = (f"{source.name}_{size_suffix(size)}" for size in sizes_of(source, is_buffer=True))
        sizes, use = tuple(Size(scope.fresh(stem), fields.fresh(stem)) for stem in stems), uses[source]
        is_overaligned = use.alignment > layout_of(source.element).alignment
        return Parameter(names[source], types.element(source.element), "", use, source.rank, sizes, is_overaligned)

    return tuple(map(named, sources))


def members_of(sources: Sequence[ir.Parameter], parameters: Sequence[Parameter]) -> Symbols:
    """The member of the argument block that holds each value and each size."""
    found: Symbols = {}
    for source, parameter in zip(sources, parameters, strict=True):
        if isinstance(source, ir.Var):
            found[source] = parameter.member
        else:
            found.update(zip(sizes_of(source, is_buffer=True), parameter.members, strict=True))
    return found


def symbols_of(sources: Sequence[ir.Parameter], parameters: Sequence[Parameter], block: str = "args->") -> Symbols:
    """How a formula reads them. `block` is the text before a member of the argument block."""
    return {source: block + member for source, member in members_of(sources, parameters).items()}
