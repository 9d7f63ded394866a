"""Declares structs without padding for NVIDIA's OpenCL, by widening each member that padding would follow.

    struct { uchar small; int key; }      =>      struct { union { uchar small; uchar bytes[4]; }; int key; }

The compiler of driver 580 does not split a struct with padding into registers, and can then lose a member as it copies
the struct through an inlined function. An anonymous union leaves the layout, the members' names and the order of an
initialiser as they were. The test is tests/traps/test_padding.py.
"""

from sarekc.backends.printer.types import Types
from sarekc.ir.layout import layout_of, raw_record
from sarekc.ir.types import Record, Scalar, Variant


class OpenClTypes(Types):
    def template_values(self, type_: Record | Variant) -> dict[str, object]:
        padded = _padded_sizes(type_ if isinstance(type_, Record) else raw_record(type_))
        if any(padded):
            self.file.needs.add("padding")
        return super().template_values(type_) | {"padded": padded}

    def record_initialiser(self, record: Record, items: list[str]) -> list[str]:
        """Names a widened member that is itself a struct, since bare braces would initialise the union around it."""
        members = zip(record.members, self.struct(record).members, _padded_sizes(record), items, strict=True)
        return [
            f".{name} = {item}" if size and not isinstance(member.type, Scalar) else item
            for member, name, size, item in members
        ]


def _padded_sizes(record: Record) -> list[int | None]:
    """The bytes from each member to the next, or None for a member that no padding follows."""
    layout = layout_of(record)
    spans = zip(record.members, layout.offsets, (*layout.offsets[1:], layout.size), strict=True)
    return [end - start if end - start > layout_of(member.type).size else None for member, start, end in spans]
