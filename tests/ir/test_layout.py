"""Layout is C's, which ctypes knows."""

import ctypes

from hypothesis import given, settings
from hypothesis import strategies as st

from sarekc.ir.layout import layout_of
from sarekc.ir.types import Case, Member, Record, Scalar, Variant


def record(types):
    return Record("r", "r", tuple(Member(f"m{at}", type_) for at, type_ in enumerate(types)))


def variant(types):
    return Variant("v", "v", tuple(Case(f"C{at}", type_) for at, type_ in enumerate(types)))


def compound(base, members):
    return type("compound", (base,), {"_fields_": [(f"m{at}", member) for at, member in enumerate(members)]})


def c_type(type_):
    if isinstance(type_, Record):
        return compound(ctypes.Structure, [c_type(member.type) for member in type_.members])
    if isinstance(type_, Variant):
        payloads = compound(ctypes.Union, [c_type(case.payload) for case in type_.cases if case.payload])
        return compound(ctypes.Structure, [ctypes.c_int32, payloads])
    return getattr(ctypes, f"c_int{type_.bits}")


def compounds(inner):
    return st.lists(inner, min_size=1, max_size=4).map(record) | st.lists(
        st.none() | inner, min_size=1, max_size=3
    ).map(variant)


@settings(derandomize=True, deadline=None, database=None)
@given(compounds(st.recursive(st.sampled_from(Scalar), compounds, max_leaves=6)))
def test_sizes_and_offsets_are_those_of_c(type_):
    layout, expected = layout_of(type_), c_type(type_)
    offsets = tuple(getattr(expected, name).offset for name, _ in expected._fields_)
    assert (layout.size, layout.alignment) == (ctypes.sizeof(expected), ctypes.alignment(expected))
    assert layout.offsets == (offsets if isinstance(type_, Record) else offsets[1:])
