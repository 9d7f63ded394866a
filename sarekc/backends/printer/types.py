"""Names the types of a file, and declares its records, variants and tiles so that each has the one layout."""

from typing import ClassVar, assert_never

from sarekc.backends.entry_names import identifier
from sarekc.backends.output import Feature
from sarekc.backends.printer.lines import without_marks
from sarekc.backends.printer.names import type_identifier
from sarekc.backends.printer.scalars import Scalars
from sarekc.backends.printer.source_file import Section
from sarekc.frozen import frozen
from sarekc.ir.layout import layout_of, raw_record
from sarekc.ir.types import Fragment, Opaque, Record, Scalar, ShortVector, Tile, Type, Variant


@frozen
class Struct:
    """The names in the declaration of a record or a variant.

    For a variant, `members` are those of its raw record, and `tags` and `payloads` have an item for each case.
    """

    name: str
    members: tuple[str, ...]
    tags: tuple[str, ...] = ()
    payloads: tuple[str, ...] = ()


class Types:
    """Prints the types of one file, for the C family. `renamed_members` replaces names that no member may have."""

    renamed_members: ClassVar[dict[str, str]] = {}

    def __init__(self, scalars: Scalars) -> None:
        self.scalars = scalars
        self.file = scalars.file
        self.target = scalars.target

    def name(self, type_: Type) -> str:
        match type_:
            case Scalar():
                return self.scalars.name(type_)
            case Record() | Variant():
                return self.struct(type_).name
            case Opaque():
                if code := dict(type_.implementations).get(self.target.name):
                    self.file.needs |= self.target.needs_of(code)
                    return without_marks(code)
                raise self.file.refusal(
                    f"the type `{type_}` has no implementation for {self.target.title}",
                    f'add `{self.target.name} = "..."` to its [@@sarek.device] attribute',
                )
            case ShortVector():
                self.scalars.name(type_.lane)
                return f"{self.target.vector_stems[type_.lane]}{type_.lanes}"
            case Fragment():
                return self.file.once(type_, lambda: self._declare_tile(type_))
            case Tile():
                raise self.file.lack("tiles")
            case _:
                assert_never(type_)

    def stored_name(self, type_: Type) -> str:
        """The type of a member, an element or a kernel's parameter. A bool is an int32 there."""
        return self.name(Scalar.INT32 if type_ is Scalar.BOOL else type_)

    def struct(self, type_: Record | Variant) -> Struct:
        if isinstance(type_, Record):
            return self.file.once(type_, lambda: self._declare_record(type_))
        return self.file.once(type_, lambda: self._declare_variant(type_))

    def share_struct(self, record: Type, variant: Variant) -> None:
        """Makes a variant's struct that of its raw record too."""
        self.file.once(record, lambda: self.struct(variant))

    def stem(self, type_: Type) -> str:
        """For the name of a support function of this type."""
        if isinstance(type_, Fragment):
            return (
                f"tile_{type_.role}" + "_bf16" * (type_.element is Scalar.BFLOAT16) + "_transposed" * type_.transposed
            )
        return identifier(self.name(type_))

    def payload_initialiser(self, words: list[str]) -> list[str]:
        """The items after the tag, in the initialiser of a variant that holds these words."""
        return ["{{" + ", ".join(words) + "}}"] if words else []

    def record_initialiser(self, record: Record, items: list[str]) -> list[str]:
        """The items in the braces of a constant record, given the initialiser of each member."""
        return items

    def template_values(self, type_: Record | Variant) -> dict[str, object]:
        """What the macro that declares a record or a variant is told about its layout."""
        return {"size": layout_of(type_).size}

    def constructor(self, variant: Variant, tag: int) -> str:
        """The function that makes one case of a variant, which is defined on first use."""

        def define() -> str:
            struct, case = self.struct(variant), variant.cases[tag]
            name = self.file.namer.fresh(f"make_{case.name}")
            text = self.file.render(
                "definitions",
                "constructor",
                static=self.target.function_prefix,
                name=name,
                variant=struct.name,
                tag=struct.tags[tag],
                type=case.payload and self.name(case.payload),
                member=struct.payloads[tag],
                has_union=len(struct.members) > 1,
            )
            self.file.define(Section.SUPPORT, text)
            return name

        return self.file.once((variant, tag), define)

    def _declare_record(self, record: Record) -> Struct:
        types = [self.stored_name(member.type) for member in record.members]
        scope = self.file.namer.scope()
        stems = (_lower_first(identifier(member.name)) for member in record.members)
        members = tuple(scope.fresh(self.renamed_members.get(stem, stem)) for stem in stems)
        name = self.file.namer.fresh(type_identifier(record.name))
        fields = list(zip(types, members, strict=True))
        text = self.file.render("definitions", "record", name=name, members=fields, **self.template_values(record))
        self.file.define(Section.TYPES, text)
        return Struct(name, members)

    def _declare_variant(self, variant: Variant) -> Struct:
        raw = raw_record(variant)
        scope = self.file.namer.scope()
        scope.fresh("words")
        payloads = tuple(scope.fresh(_lower_first(case.name)) for case in variant.cases)
        cases = [
            (self.stored_name(case.payload), payload)
            for case, payload in zip(variant.cases, payloads, strict=True)
            if case.payload is not None
        ]
        name = self.file.namer.fresh(type_identifier(variant.name))
        tags = tuple(self.file.namer.fresh(f"{name}_{case.name}") for case in variant.cases)
        words = [member.name for member in raw.members[1:]]
        text = self.file.render(
            "definitions",
            "variant",
            name=name,
            tags=tags,
            cases=cases,
            word_type=self.name(raw.members[-1].type),
            words=words,
            **self.template_values(variant),
        )
        self.file.define(Section.TYPES, text)
        return Struct(name, ("tag", *words), tags, payloads)

    def _declare_tile(self, tile: Fragment) -> str:
        if tile.element not in self.target.fragment_elements:
            raise self.file.refusal(
                f"{self.target.title} has no matrix units, so it cannot run `Mma`",
                "build this kernel for a target that has them",
            )
        self.file.features |= {Feature.MATRIX_UNITS, Feature.WARPS}
        if tile.element is not Scalar.FLOAT32:
            self.scalars.name(tile.element)
            is_brain = tile.element is Scalar.BFLOAT16
            self.file.features.add(Feature.BFLOAT16_MATRIX_UNITS if is_brain else Feature.FLOAT16)
        name = self.file.namer.fresh(type_identifier(self.stem(tile)))
        self.file.define(Section.TYPES, self.file.render("mma", "declaration", name=name, tile=tile))
        return name


def _lower_first(name: str) -> str:
    """A member must not have the name of a type, and those start with a capital."""
    return name.lower() if name.isupper() else name[:1].lower() + name[1:]
