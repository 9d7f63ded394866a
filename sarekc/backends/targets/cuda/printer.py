"""Where CUDA's printer differs from the C family's."""

from sarekc.backends.printer.expressions import Expressions
from sarekc.ir import nodes as ir
from sarekc.ir.operators import DIVISIONS
from sarekc.ir.types import Type


class CudaExpressions(Expressions):
    def operator_function(self, expr: ir.Binary) -> str | None:
        """NVRTC warns of a division by a literal zero, which generic code may have in a branch that never runs."""
        if expr.op in DIVISIONS and isinstance(expr.right, ir.Const) and expr.right.value == 0:
            self.file.needs.add("literal_zero")
        return super().operator_function(expr)

    def aliasing_type(self, chunk: Type) -> str:
        """NVIDIA's compilers do not tell pointers apart by their types."""
        return self.types.name(chunk)
