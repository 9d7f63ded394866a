"""Checks what makes new memory: `let%shared`, `create_array`, `Array.create` and `Vector.create`."""

from sarekc.diagnostics.span import Span
from sarekc.ir.operators import Space
from sarekc.ir.types import Scalar
from sarekc.syntax import ast
from sarekc.typecheck import names, typed
from sarekc.typecheck.annotations import annotation, require_data
from sarekc.typecheck.attributes import own_attributes
from sarekc.typecheck.context import Context, Inside, poisoned
from sarekc.typecheck.describe import show
from sarekc.typecheck.modules import scalar_of_module
from sarekc.typecheck.scope import Role, SpecialForm, TypeName
from sarekc.typecheck.types import DATA, Applied, Type, resolve
from sarekc.typecheck.unify import ARRAY, POISON, VECTOR, arguments_of, rank_of

USAGES = {
    SpecialForm.MUT: "let x = mut 0 in",
    SpecialForm.CREATE_ARRAY: "create_array 256 Shared",
    SpecialForm.ARRAY_CREATE: "Array.create Float32 256",
    SpecialForm.VECTOR_CREATE: "Vector.create Float32 n",
    SpecialForm.PRINTF: 'Printf.printf "%d\\n" i',
}
_SPACES = {"Shared": Space.SHARED, "Local": Space.PRIVATE}


def infer_creation(
    context: Context, form: SpecialForm, arguments: tuple[ast.Expression, ...], span: Span, space: Space = Space.PRIVATE
) -> typed.Expr:
    """Checks a call that creates an array or a vector. `space` is where `Array.create` puts its array."""
    usage = f"as in `{USAGES[form]}`"
    if len(arguments) != 2:
        context.error("wrong-arguments", f"`{form.value}` takes 2 arguments, not {len(arguments)}", span, usage)
        context.observer.on_unchecked(context, arguments)
        return poisoned(span)
    length, word = arguments if form is SpecialForm.CREATE_ARRAY else arguments[::-1]
    name = word.name.name if isinstance(word, ast.Construct) and word.argument is None else ""
    element: Type | None = (
        context.fresh(excluded=DATA) if form is SpecialForm.CREATE_ARRAY else _scalar_of(context, word)
    )
    if element is None:
        if form is SpecialForm.ARRAY_CREATE:
            usage += "; `Array.make n x` makes an array of any type"
        context.error("wrong-arguments", "the module of a scalar type is expected here", word.span, usage)
        return poisoned(span)
    if form is SpecialForm.CREATE_ARRAY:
        if name not in _SPACES:
            context.error("wrong-arguments", "`Shared` or `Local` is expected here", word.span, usage)
            return poisoned(span)
        space = _SPACES[name]
    space = Space.VECTOR if form is SpecialForm.VECTOR_CREATE else space
    return _new(context, space, element, context.check(length, Scalar.INT32), span)


def _scalar_of(context: Context, word: ast.Expression) -> Scalar | None:
    """The type that a module stands for. A built-in module's own name always means that module, as in release 0.1.0."""
    if not isinstance(word, ast.Construct) or word.argument is not None:
        return None
    if scalar := scalar_of_module(word.name.name):
        return scalar
    found = names.find(context, "type", ast.Name((*word.name.modules, word.name.name), "t", word.span))
    type_ = resolve(found.body) if isinstance(found, TypeName) and found.body else None
    return type_ if isinstance(type_, Scalar) else None


def check_shared(context: Context, written: ast.Shared) -> typed.Let:
    own_attributes(context, written.attributes)
    element: Type = context.fresh(excluded=DATA)
    if written.element:
        element = annotation(context, written.element)
        if inner := arguments_of(element, "memory"):
            message = "the annotation of `let%shared` is the type of one element"
            view = ", and view the array with `Matrix.of_vector`" if rank_of(element) == 2 else ""
            context.error("not-data", message, written.element.span, f"write `{show(inner[0])}`{view}")
            element = POISON
        element = require_data(context, element, written.element.span, "an array")
    value = _shared_value(context, written.value, element, written.span)
    binding = typed.Binding(written.variable.name, value.type, written.variable.span)
    context.bind(binding, Role.LOCAL)
    return typed.Let(typed.Bind(binding), value, written.span)


def _shared_value(context: Context, written: ast.Expression, element: Type, span: Span) -> typed.Expr:
    if isinstance(written, ast.Literal) and written.kind == "unit":
        return _new(context, Space.SHARED, element, None, span)
    if isinstance(written, ast.Apply) and isinstance(written.function, ast.Name):
        form = names.find(context, "value", written.function)
        if form is SpecialForm.ARRAY_CREATE or form is SpecialForm.CREATE_ARRAY:
            value = infer_creation(context, form, written.arguments, written.span, Space.SHARED)
            if isinstance(value, typed.NewMemory) and value.space is not Space.SHARED:
                message = "`let%shared` cannot make a `Local` array"
                context.error("wrong-arguments", message, written.span, "use a plain `let`")
            return context.conform(value, Applied("memory", (element, ARRAY)))
    length = context.infer(written)
    if arguments_of(length.type, "memory"):
        hint = "shared memory starts unwritten: write `let%shared (s : float32) = 256 in`, and then fill it"
        context.error("type-mismatch", "`let%shared` takes a length, not an array", written.span, hint)
        return poisoned(span)
    return _new(context, Space.SHARED, element, context.conform(length, Scalar.INT32), span)


def _new(context: Context, space: Space, element: Type, length: typed.Expr | None, span: Span) -> typed.Expr:
    if space is Space.VECTOR and context.inside is Inside.KERNEL:
        hint = "take the vector as a parameter, or make a private array with `Array.make`"
        context.error("misplaced", "only a pipeline can create a vector", span, hint)
    elif space is not Space.VECTOR and context.inside is Inside.PIPELINE and not context.enclosing_functions:
        hint = f"a pipeline's temporary is a vector: `{USAGES[SpecialForm.VECTOR_CREATE]}`"
        context.error("misplaced", "only a kernel can create an array", span, hint)
    if space is Space.SHARED:
        context.session.shared_elements.append((element, span))
    return typed.NewMemory(
        space, length, Applied("memory", (element, VECTOR if space is Space.VECTOR else ARRAY)), span
    )
