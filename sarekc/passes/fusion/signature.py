"""Collects the parameters of a fused kernel, and what the pipeline passes for each."""

from collections.abc import Iterable
from dataclasses import replace

from sarekc.ir import build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Place
from sarekc.ir.symbols import claim_name
from sarekc.passes.fusion.member import Lengths, has_float_zero


class Signature:
    """The parameters of a fused kernel and the pipeline's arguments for them, which grow as members ask for values.

    Each method takes one of the pipeline's vectors or expressions, and returns the expression for it inside the kernel.
    The host still computes every argument, so no arithmetic moves to the device, where it might round differently.
    """

    def __init__(self, vectors: Iterable[ir.Memory], lengths: Lengths) -> None:
        self.parameters: list[ir.Parameter] = []
        self.arguments: list[ir.Expr | ir.Memory] = []
        self.vectors: dict[ir.Memory, ir.Memory] = {}
        self._lengths = lengths
        self._names: set[str] = set()
        self._known: dict[ir.Expr, ir.Expr] = {}
        for vector in vectors:
            parameter = self.vectors[vector] = replace(vector, name=claim_name(vector.name, self._names))
            self.parameters.append(parameter)
            self.arguments.append(vector)
            length = lengths.put_into(build.length(vector, vector.span))
            if isinstance(length, ir.Length):
                self._known.setdefault(length, build.length(parameter, vector.span))

    def value(self, expr: ir.Expr, name: str) -> ir.Expr:
        """Passes a value to the kernel. A new parameter is called `name`, unless the expression has a name."""
        expr = self._lengths.put_into(expr)
        if expr in self._known:
            return self._known[expr]
        if isinstance(expr, ir.Read):
            name = expr.var.name
        elif isinstance(expr, ir.Length):
            name = f"{expr.memory.name}_length"
        elif isinstance(expr, ir.Measure):
            name = f"{expr.memory.name}_{expr.quantity.value}_{expr.axis}"
        parameter = ir.Var(claim_name(name, self._names), expr.type, expr.span)
        self.parameters.append(parameter)
        self.arguments.append(expr)
        value = build.read(parameter, expr.span)
        # Two members that happen to be given the same constant each keep a parameter under their own name.
        if not (ir.is_constant(expr) or has_float_zero(expr)):
            self._known[expr] = value
        return value

    def length(self, vector: ir.Memory) -> ir.Expr:
        """Lengths that are known to be equal give the same expression, so that repeated guards can be dropped."""
        length = self._lengths.put_into(build.length(vector, vector.span))
        if vector in self.vectors and length not in self._known:
            return build.length(self.vectors[vector], vector.span)
        return self.size(length, f"{vector.name}_length")

    def size(self, expr: ir.Expr, name: str) -> ir.Expr:
        """Passes a length or a block count. The kernel computes one that needs the warp size, which pipelines lack."""
        expr = self._lengths.put_into(expr)
        if isinstance(expr, ir.Const):
            return expr
        if any(isinstance(part, ir.Position) and part.place is Place.WARP_SIZE for part in walk.subexpressions(expr)):
            return self.formula(expr)
        return self.value(expr, name)

    def formula(self, expr: ir.Expr) -> ir.Expr:
        """Restates an expression of the pipeline over the kernel's parameters."""
        if expr in self._known:
            return self._known[expr]
        if isinstance(expr, (ir.Read, ir.Length, ir.Measure)):
            return self.value(expr, "size")
        return walk.map_operands(expr, self.formula)
