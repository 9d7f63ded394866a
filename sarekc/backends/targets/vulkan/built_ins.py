"""GLSL's implementations of the built-ins. One that is not here runs its default, which is written in Sarek.

Vulkan promises little accuracy, and may assume that no float is NaN or infinite. So most of the maths is in Sarek.
"""

from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import BuiltIns, by_name, each_type
from sarekc.backends.targets.vulkan.native_integers import WIDE_INTEGERS
from sarekc.ir.types import FLOATS, Scalar
from sarekc.passes.legalise.absolute_values import HIDDEN_OPERATIONS

_F32, _F64 = FLOATS
_BIT_COUNTS = {"popcount": "bitCount", "clz": "31 - findMSB(uint(%s))", "ctz": "int(min(uint(findLSB(%s)), 32u))"}

BUILT_INS: BuiltIns = {
    **each_type(FLOATS, by_name("sqrt floor ceil abs fma")),
    **each_type(FLOATS, {"rsqrt": "inversesqrt", "fabs": "abs", "raw_clamp": "clamp"}),
    # Vulkan counts the bits of 32-bit values only.
    **each_type([Scalar.INT32, Scalar.UINT32], _BIT_COUNTS),
    ("abs", Scalar.INT64): Support("numbers", "wide_magnitude"),
    # Lavapipe's trunc keeps the fraction of a large double.
    ("trunc", _F32): "trunc",
    ("raw_exp2", _F32): "exp2",
    ("raw_high_word", _F64): "unpackDouble2x32(%s).y",
    ("raw_low_word", _F64): "unpackDouble2x32(%s).x",
    ("raw_of_words", Scalar.UINT32): "packDouble2x32(uvec2(%s, %s).yx)",
    # These are for Vulkan's own passes.
    **{key: Support("numbers", macro) for key, macro in HIDDEN_OPERATIONS.items()},
    **{(f"opaque_{type_}", type_): Support("numbers", "opaque") for type_ in WIDE_INTEGERS},
    ("own_index", Scalar.UINT32): Support("memory", "own_index"),
    ("thread_number", None): "gl_LocalInvocationIndex",
}

FAST_BUILT_INS: BuiltIns = {
    **each_type([_F32], {**by_name("sin cos tan exp exp2 log log2"), "log10": "log2(%s) * 0.30103f"}),
    **each_type(FLOATS, {**by_name("min max"), "clamp": "min(max(%s, %s), %s)"}),
}
