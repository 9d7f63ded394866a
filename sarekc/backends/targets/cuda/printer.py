"""Where CUDA's printer differs from the C family's."""

from sarekc.backends.printer.expressions import Expressions
from sarekc.ir.types import Type


class CudaExpressions(Expressions):
    def aliasing_type(self, chunk: Type) -> str:
        """NVIDIA's compilers do not tell pointers apart by their types."""
        return self.types.name(chunk)
