"""For a language that has no unions: holds a variant's payload as words, and packs and unpacks it in functions.

Circle r            =>      make_Circle(r)        which gives   {1, bits r, 0}
shape as Circle     =>      as_Circle(shape)      which gives   float shape.word0
"""

from functools import lru_cache

from sarekc.diagnostics.diagnostic import error
from sarekc.ir import build, words
from sarekc.ir import nodes as ir
from sarekc.ir.layout import raw_record, word_type
from sarekc.ir.target import Modes
from sarekc.ir.types import Opaque, Variant
from sarekc.passes.rewriting import GENERATED, FunctionCache, replace_expressions


def pack_variants(kernel: ir.Kernel, cache: FunctionCache | None = None, *, title: str) -> ir.Kernel:
    """`title` names the target in a refusal."""

    def rule(expr: ir.MakeVariant | ir.Payload) -> ir.Expr:
        variant = expr.type if isinstance(expr, ir.MakeVariant) else expr.variant.type
        assert isinstance(variant, Variant)
        payload = variant.cases[expr.tag].payload
        if payload is not None and words.holds(payload, Opaque):
            message = f"{title} has no unions, so a constructor cannot hold a [@@sarek.device] type"
            span = kernel.span if expr.span.source.is_library else expr.span
            raise error("unsupported", message, span, "keep the value in a record beside the variant")
        if isinstance(expr, ir.Payload):
            return ir.Call(_reader(variant, expr.tag), (expr.variant,), expr.type, expr.span)
        arguments = () if expr.payload is None else (expr.payload,)
        return ir.Call(_constructor(variant, expr.tag), arguments, variant, expr.span)

    return replace_expressions(kernel, cache, (ir.MakeVariant, ir.Payload), rule)


@lru_cache(maxsize=4096)
def _constructor(variant: Variant, tag: int) -> ir.Function:
    span, case, raw = GENERATED, variant.cases[tag], raw_record(variant)
    parameters = () if case.payload is None else (ir.Var("payload", case.payload, span),)
    held = words.pack([build.read(var, span) for var in parameters], word_type(variant), len(raw.members) - 1, span)
    made = ir.Reinterpret(ir.MakeRecord((build.int32(tag, span), *held), raw, span), variant, span)
    return ir.Function(f"make_{case.name}", parameters, variant, (ir.Return(made, span),), Modes(), span)


@lru_cache(maxsize=4096)
def _reader(variant: Variant, tag: int) -> ir.Function:
    span, case = GENERATED, variant.cases[tag]
    assert case.payload is not None
    value = ir.Var("value", variant, span)
    _, *held = words.members_of(build.read(value, span))
    body = (ir.Return(words.unpack(case.payload, 0, held, span), span),)
    return ir.Function(f"as_{case.name}", (value,), case.payload, body, Modes(), span)
