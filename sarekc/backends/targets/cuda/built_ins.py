"""The built-ins that CUDA adds to those of its family. One that is in neither runs its default, written in Sarek."""

from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import BuiltIns, each_type
from sarekc.ir.types import Scalar
from sarekc.passes.legalise.absolute_values import HIDDEN_OPERATIONS
from sarekc.passes.legalise.clamp_tests import DIFFERING_BITS

BUILT_INS: BuiltIns = {
    ("sign_extend", Scalar.INT64): Support("numbers", "sign_extend"),
    **{key: Support("numbers", macro) for key, macro in HIDDEN_OPERATIONS.items()},
    **dict.fromkeys(DIFFERING_BITS, Support("numbers", "differing_bits")),
}

FAST_BUILT_INS = each_type(
    [Scalar.FLOAT32], {"exp": Support("numbers", "fast_exp"), "exp2": Support("numbers", "fast_exp2")}
)
