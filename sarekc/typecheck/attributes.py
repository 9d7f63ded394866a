"""Sorts a construct's attributes into those that apply to it, those that are ignored, and unknown ones."""

from collections.abc import Iterable, Sequence

from sarekc.diagnostics.suggest import place_of
from sarekc.syntax import ast
from sarekc.typecheck.context import Context
from sarekc.typecheck.names import suggestion

PIPELINE_ATTRIBUTES = ("requires", "types")
KERNEL_ATTRIBUTES = ("block", "grid", "cover", "warp", "min_blocks", "fp", "bounds", *PIPELINE_ATTRIBUTES)
_REPEATABLE = ("requires",)
# OCaml's tools have attributes with names like these, such as `coverage`, so a host file is not warned of them.
_COMMON_WORDS = ("cover", "requires", "tune", "types")
_PRIVATE = ("sarek.type_private", "sarek.module_private")
_HARMLESS = ("sarek.type", "sarek.module", "warning", "divergent", *_PRIVATE)
ATTRIBUTES = dict.fromkeys(KERNEL_ATTRIBUTES, "a kernel") | {
    **dict.fromkeys(PIPELINE_ATTRIBUTES, "a kernel or a pipeline"),
    "tune": "a top-level constant",
    "unroll": "a loop",
    "pure": "an intrinsic",
    "sarek.device": "a type that has no `=`",
}
"""Each attribute that has an effect, and what it belongs on."""


def own_attributes(
    context: Context, attributes: Iterable[ast.Attribute], own: Sequence[str] = ()
) -> dict[str, ast.Attribute]:
    """Returns the attributes that are named in `own`, and the last of one that may be repeated.

    The others get a warning, unless they are harmless or may be meant for OCaml's tools.
    """
    found: dict[str, ast.Attribute] = {}
    unremarked = _COMMON_WORDS if context.file.is_host else ()
    for attribute in attributes:
        name = attribute.name
        if name in found and name not in _REPEATABLE:
            context.error("bad-attribute", f"the attribute `{name}` is given twice", attribute.span)
        elif name in own:
            found[name] = attribute
        elif name in ATTRIBUTES and name not in unremarked:
            hint = f"it belongs on {ATTRIBUTES[name]}"
            context.warn("unknown-attribute", f"the attribute `{name}` has no effect here", attribute.span, hint)
        elif name not in _HARMLESS and not name.startswith("ocaml."):
            known = [each for each in (*own, *_HARMLESS) if each not in unremarked]
            nearest = suggestion(context, name, place_of(name, attribute.span, 0), known)
            if nearest or not context.file.is_host:
                context.warn("unknown-attribute", f"unknown attribute `{name}`", attribute.span, nearest)
    return found


def is_private(attributes: Iterable[ast.Attribute]) -> bool:
    return any(attribute.name in _PRIVATE for attribute in attributes)
