"""Names the types of a file, and declares its records, variants and tiles so that each has the one layout."""

from typing import assert_never

from sarekc.backends.output import Feature
from sarekc.backends.printer.lines import without_marks
from sarekc.backends.printer.names import identifier, type_identifier
from sarekc.backends.printer.scalars import Scalars
from sarekc.backends.printer.source_file import Section
from sarekc.backends.words import raw_record
from sarekc.frozen import frozen
from sarekc.ir.layout import layout_of
from sarekc.ir.types import Member, Opaque, Record, Scalar, Tile, Type, Variant

LANES = "xyzw"


@frozen
class Struct:
    """For a variant, `members` are those of its raw record; `tags` and `payloads` have an item for each case."""

    name: str
    members: tuple[str, ...]
    tags: tuple[str, ...] = ()
    payloads: tuple[str, ...] = ()


class Structs:
    def __init__(self, scalars: Scalars) -> None:
        self.scalars = scalars
        self.unit = scalars.unit
        self.dialect = scalars.dialect
        self._vectors: dict[Type, Scalar] = {}

    def name(self, type_: Type) -> str:
        match type_:
            case Scalar():
                return self.scalars.name(type_)
            case Record() | Variant():
                return self.struct(type_).name
            case Opaque():
                if spelling := dict(type_.spellings).get(self.dialect.target):
                    self.unit.needs |= self.dialect.needs_of(spelling)
                    return without_marks(spelling)
                raise self.unit.refusal(
                    f"the type `{type_}` has no spelling for {self.dialect.title}",
                    f'add `{self.dialect.target} = "..."` to its [@@sarek.device] attribute',
                )
            case Tile():
                return self.unit.once(type_, lambda: self._declare_tile(type_))
            case _:
                assert_never(type_)

    def stored_name(self, type_: Type) -> str:
        """The type of a member, an element or a kernel's parameter. A bool is an int32 there."""
        return self.name(Scalar.INT32 if type_ is Scalar.BOOL else type_)

    def struct(self, type_: Record | Variant) -> Struct:
        if lane := self._vectors.get(type_):
            assert isinstance(type_, Record)
            self.scalars.name(lane)
            return Struct(f"{self.dialect.vector_stems[lane]}{len(type_.members)}", tuple(LANES))
        if isinstance(type_, Record):
            return self.unit.once(type_, lambda: self._declare_record(type_))
        return self.unit.once(type_, lambda: self._declare_variant(type_))

    def vector(self, lane: Scalar, count: int) -> Record | Scalar:
        """The target's own vector type, such as `float4`. The printer treats it as a record of its lanes."""

        def make() -> Record:
            record = Record("vector", "vector", tuple(Member(letter, lane) for letter in LANES[:count]))
            self._vectors[record] = lane
            return record

        return lane if count == 1 else self.unit.once(("vector", lane, count), make)

    def is_vector(self, type_: Type) -> bool:
        return type_ in self._vectors

    def _declare_record(self, record: Record) -> Struct:
        types = [self.stored_name(member.type) for member in record.members]
        scope = self.unit.namer.scope()
        # GLSL takes `.length` for the method of its arrays.
        avoided = {} if self.dialect.has_pointers else {"length": "length_"}
        stems = (_lower_first(identifier(member.name)) for member in record.members)
        members = tuple(scope.fresh(avoided.get(stem, stem)) for stem in stems)
        name = self.unit.namer.fresh(type_identifier(record.name))
        fields = list(zip(types, members, strict=True))
        text = self.unit.render("definitions", "record", name=name, members=fields, size=layout_of(record).size)
        self.unit.define(Section.TYPES, text)
        return Struct(name, members)

    def _declare_variant(self, variant: Variant) -> Struct:
        raw = raw_record(variant)
        scope = self.unit.namer.scope()
        scope.fresh("words")
        payloads = tuple(scope.fresh(_lower_first(case.name)) for case in variant.cases)
        cases = [
            (self.stored_name(case.payload), payload)
            for case, payload in zip(variant.cases, payloads, strict=True)
            if case.payload is not None
        ]
        name = self.unit.namer.fresh(type_identifier(variant.name))
        tags = tuple(self.unit.namer.fresh(f"{name}_{case.name}") for case in variant.cases)
        words = [member.name for member in raw.members[1:]]
        text = self.unit.render(
            "definitions",
            "variant",
            name=name,
            tags=tags,
            cases=cases,
            word_type=self.name(raw.members[-1].type),
            words=words,
            size=layout_of(variant).size,
        )
        self.unit.define(Section.TYPES, text)
        return Struct(name, ("tag", *words), tags, payloads)

    def _declare_tile(self, tile: Tile) -> str:
        if not self.dialect.has_tiles:
            raise self.unit.refusal(
                f"{self.dialect.title} has no matrix units, so it cannot run `Mma`",
                "build this kernel for CUDA, Vulkan or Metal",
            )
        self.unit.features |= {Feature.MATRIX_UNITS, Feature.WARPS}
        if tile.element is not Scalar.FLOAT32:
            self.scalars.name(tile.element)
            is_brain = tile.element is Scalar.BFLOAT16
            self.unit.features.add(Feature.BFLOAT16_MATRIX_UNITS if is_brain else Feature.FLOAT16)
        stem = f"tile_{tile.role}" + "_bf16" * (tile.element is Scalar.BFLOAT16) + "_transposed" * tile.transposed
        name = self.unit.namer.fresh(type_identifier(stem))
        self.unit.define(Section.TYPES, self.unit.render("tiles", "declaration", name=name, tile=tile))
        return name


def _lower_first(name: str) -> str:
    """A member must not have the name of a type, and those start with a capital."""
    return name.lower() if name.isupper() else name[:1].lower() + name[1:]
