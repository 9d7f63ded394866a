"""Sends each kind of expression to its typing rule."""

from typing import assert_never

from sarekc.ir.types import Scalar
from sarekc.syntax import ast
from sarekc.typecheck import calls, control, data, indexing, names, typed
from sarekc.typecheck.annotations import annotation
from sarekc.typecheck.attributes import own_attributes
from sarekc.typecheck.constants import constant
from sarekc.typecheck.context import Context, too_large
from sarekc.typecheck.intrinsics import check_native
from sarekc.typecheck.types import Type
from sarekc.typecheck.unify import UNIT, TypeTooLarge, is_poison


class FileChecker(Context):
    """The type checker of one file.

    A `check_` rule uses the expected type itself. An `infer_` rule ignores it, and its result is compared with it
    afterwards.
    """

    def check(self, expression: ast.Expression, expected: Type) -> typed.Expr:
        try:
            match expression:
                case ast.Name():
                    found = calls.infer_name(self, expression, names.find(self, "value", expression))
                case ast.Apply():
                    return calls.check_apply(self, expression, expected)
                case ast.Literal():
                    found = constant(self, expression)
                case ast.Index():
                    found = indexing.infer_index(self, expression)
                case ast.TensorIndex():
                    found = indexing.infer_tensor_index(self, expression)
                case ast.Field():
                    found = data.infer_field(self, expression)
                case ast.Store():
                    found = data.infer_store(self, expression)
                case ast.Block():
                    return control.check_block(self, expression, expected)
                case ast.If():
                    return control.check_if(self, expression, expected)
                case ast.Match():
                    return control.check_match(self, expression, expected)
                case ast.Function():
                    return control.check_function(self, expression, expected)
                case ast.Tuple():
                    return data.check_tuple(self, expression, expected)
                case ast.Record():
                    return data.check_record(self, expression, expected)
                case ast.Construct():
                    return data.check_construct(self, expression, expected)
                case ast.ArrayLiteral():
                    return data.check_array(self, expression, expected)
                case ast.For():
                    found = control.infer_for(self, expression)
                case ast.While():
                    found = control.infer_while(self, expression)
                case ast.Annotated():
                    return self._annotated(expression, expected)
                case ast.Attributed(expression=ast.While() as loop):
                    found = control.infer_while(self, loop, expression.attributes)
                case ast.Attributed():
                    own_attributes(self, expression.attributes)
                    return self.check(expression.expression, expected)
                case ast.Assert():
                    condition = self.check(expression.condition, Scalar.BOOL)
                    never_returns = isinstance(condition, typed.Constant) and not condition.value
                    found = typed.Assert(condition, expected if never_returns else UNIT, expression.span)
                case ast.Pragma():
                    return control.check_pragma(self, expression, expected)
                case ast.Native():
                    return check_native(self, expression, expected)
                case _:
                    assert_never(expression)
            return self.conform(found, expected)
        except TypeTooLarge:
            raise too_large(expression.span) from None

    def _annotated(self, written: ast.Annotated, expected: Type) -> typed.Expr:
        """Checks `(e : t)`. The rest of the program sees the annotated type, even if the expression is wrong."""
        type_ = annotation(self, written.type)
        fits = self.fits(type_, expected)
        value = self.check(written.expression, type_)
        if is_poison(value.type):
            value = typed.Product((), None, type_, written.span)
        return value if fits else self.conform(value, expected)
