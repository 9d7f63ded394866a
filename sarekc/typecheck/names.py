"""Looks names up, and suggests what was meant when a name is unknown."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from sarekc.diagnostics.diagnostic import Hint
from sarekc.diagnostics.span import Span
from sarekc.diagnostics.suggest import did_you_mean, place_of, suggest
from sarekc.syntax import ast
from sarekc.syntax.lexer import KEYWORDS, is_word
from sarekc.typecheck import typed
from sarekc.typecheck.context import Context
from sarekc.typecheck.modules import BuiltinModule
from sarekc.typecheck.scope import LaunchableKernel, Meaning, Module, Namespace

# Each suggestion compares a name with all in scope, so a file with thousands of errors would take quadratic time.
_MOST_SUGGESTIONS = 100
_USUAL_MODULES = ("Array", "Vector", "Atomic", "Float32", "Int32", "Printf", "Matrix", "Tensor", "Tile", "Vec3")
_C_TYPE_NAMES = {"double": "float64", "half": "float16", "long": "int64", "uint": "uint32", "char": "uint8"}
_MISSING_MODULE_HINTS = {
    "List": "Sarek has no lists; use an array, and `Array`",
    "Option": "take an option apart with `match o with Some x -> ... | None -> ...`",
    "Bool": "to make a number of a bool, write `if b then 1 else 0`",
    "Bigarray": "a buffer has a type such as `float32 vector` or `float32 matrix`",
}
_TILE_HINTS = {
    **dict.fromkeys(
        ("sum", "max", "min"), "combine elements with `Tile.reduce_rows ( +. ) t`, `Tile.reduce max t` and so on"
    ),
    **dict.fromkeys(
        ("add", "sub", "mul", "div", "scale"), "work on elements with `Tile.map2 ( +. ) a b` or `Tile.map`"
    ),
    **dict.fromkeys(("dot", "matmul"), "`Tile.mad a b sum` multiplies, and adds the product to `sum`"),
    **dict.fromkeys(("zero", "zeros", "full"), "write `Tile.make rows cols 0.0`"),
    **dict.fromkeys(("rows", "cols", "dim"), "a tile's sides are the constants that it was made with, so name those"),
}


def meanings(context: Context, namespace: Namespace, name: ast.Name) -> Iterator[Meaning]:
    """All that a name may mean, the innermost first. Nothing is reported."""
    found: Iterable[Meaning]
    if name.modules:
        module = find_module(context, name.modules, name.span, is_lenient=True)
        found = module.find(namespace, name.name, context.source) if module else ()
    else:
        found = context.scope.find(namespace, name.name)
    return _counting_broken(context, found) if context.session.broken else iter(found)


def _counting_broken(context: Context, found: Iterable[Meaning]) -> Iterator[Meaning]:
    """Counts each broken meaning as it is used. A skipped definition hides the earlier ones, which are left out."""
    for meaning in found:
        context.broken_uses += context.session.is_broken(meaning)
        yield meaning
        if isinstance(meaning, ast.Skipped):
            return


def find(context: Context, namespace: Namespace, name: ast.Name) -> Meaning | None:
    context.observer.on_lookup(context, namespace, name)
    found = next(meanings(context, namespace, name), None)
    if found is not None:
        context.observer.on_use(namespace, name, found)
    return found


def find_module(context: Context, path: Sequence[str], span: Span, *, is_lenient: bool = False) -> Module | None:
    context.observer.on_lookup(context, "module", ast.Name(tuple(path[:-1]), path[-1], span))
    found = next(context.scope.find("module", path[0]), None) or context.session.finder.find(path[0], span)
    if found is not None:
        context.observer.on_use("module", ast.Name((), path[0], span), found)
    if found is None and not is_lenient:
        _report_unknown_module(context, path[0], span)
    for depth, name in enumerate(path[1:], 1):
        if not isinstance(found, Module) or found.is_broken:
            break
        outer, found = found, next(iter(found.find("module", name, context.source)), None)
        if found is not None:
            context.observer.on_use("module", ast.Name(tuple(path[:depth]), name, span), found)
        elif not is_lenient and not _may_be_skipped(context, name):
            message = f"`{'.'.join(path[:depth])}` has no module `{name}`"
            place = place_of(name, span, path[:depth].count(name))
            context.error("unknown-module", message, span, suggestion(context, name, place, outer.names("module")))
    if not isinstance(found, Module):
        return None
    context.broken_uses += found.is_broken
    return found


def _may_be_skipped(context: Context, name: str) -> bool:
    """Whether a syntax error may be why the name is unknown. If so, the use counts as a follow-on error."""
    is_possible = name in context.session.possible_names
    context.failures += is_possible
    return is_possible


def suggestion(context: Context, name: str, place: Span | None, candidates: Iterable[str], prefix: str = "") -> Hint:
    """Suggests the nearest candidate for the name at `place`. `prefix` is the path that already stands before it."""
    nearest = did_you_mean(name, candidates) if context.failures < _MOST_SUGGESTIONS else None
    return nearest and suggest(nearest, place, shown_prefix=prefix)


def last_part(name: ast.Name) -> Span | None:
    """Where a name stands without its modules, and an operator without its brackets."""
    return place_of(name.name, name.span)


def report_unknown(context: Context, namespace: Namespace, name: ast.Name) -> None:
    """Stays silent where the name may come from a definition or a module whose own error has been reported."""
    if isinstance(find(context, namespace, name), ast.Skipped) or _may_be_skipped(context, name.name):
        return
    noun = "name" if namespace == "value" else namespace
    if namespace == "value" and (entry := find(context, "kernel", name)):
        is_pipeline = isinstance(entry, LaunchableKernel) and isinstance(entry.instances[0], typed.Pipeline)
        kind, verb = ("pipeline", "call") if is_pipeline else ("kernel", "launch")
        hint = f"a pipeline or its helpers can {verb} it, with all its arguments; kernels share code through helpers"
        context.error("not-a-value", f"`{name}` is a {kind}, so it cannot be used here", name.span, hint)
    elif name.modules:
        _report_unknown_member(context, namespace, name, noun)
    elif context.scope.has_broken_module_open():
        context.failures += 1
    elif namespace == "value" and name.name in context.parameters_out_of_reach:
        message = f"this attribute must be a constant, so it cannot use the parameter `{name}`"
        context.error("bad-attribute", message, name.span, "use a top-level constant, which `-D` can set")
    elif namespace == "value" and name.name in context.file.host_names:
        hint = "pass it as a kernel parameter, or mark its definition `let[@sarek.module]`"
        context.error("host-value", f"`{name}` is a host value, which a kernel cannot see", name.span, hint)
    else:
        context.error(f"unknown-{noun}", f"unknown {noun} `{name}`", name.span, _hint(context, namespace, name))


def _report_unknown_member(context: Context, namespace: Namespace, name: ast.Name, noun: str) -> None:
    from sarekc.syntax.other_languages import other_language_hint

    module = find_module(context, name.modules, name.span)
    if module is None or module.is_broken or module.has_syntax_errors:
        context.failures += 1
        return
    path = ".".join(name.modules)
    if module.source and module.find(namespace, name.name, module.source):
        context.error(f"unknown-{noun}", f"`{name}` is private to {module.source.name}", name.span)
        return
    hint: Hint = None
    if isinstance(module, BuiltinModule) and namespace == "value":
        hint = _in_module(context, namespace, name, ["Array"] if path == "Vector" else [])
        hint = hint or (_TILE_HINTS.get(name.name) if path == "Tile" else other_language_hint(name.name))
    elif (
        module.source
        and (built_in := context.session.finder.builtin(path))
        and built_in.find(namespace, name.name, None)
    ):
        hint = f"your own `{path}`, in {module.source.name}, hides the built-in module; write `Sarek.{name}`"
    hint = hint or suggestion(context, name.name, last_part(name), module.names(namespace), f"{path}.")
    if hint is None and module.source and module.source.name.endswith(".ml"):
        hint = "a kernel sees only the `[@@sarek.type]` types and `[@sarek.module]` values of an OCaml file"
    what = "" if namespace == "value" else f"{namespace} "
    context.error(f"unknown-{noun}", f"`{path}` has no {what}`{name.name}`", name.span, hint)


def _hint(context: Context, namespace: Namespace, name: ast.Name) -> Hint:
    from sarekc.syntax.other_languages import other_language_hint

    hint: Hint
    if context.failures >= _MOST_SUGGESTIONS:
        return None
    if namespace == "value" and (hint := _out_of_order(context, name) or other_language_hint(name.name)):
        return hint
    if namespace == "constructor" and (hint := other_language_hint(name.name)):
        return hint
    if namespace == "type" and name.name in _C_TYPE_NAMES:
        return suggest(_C_TYPE_NAMES[name.name], last_part(name))
    if hint := _in_module(context, namespace, name, context.scope.names("module")):
        return hint
    if namespace == "field" and name.name in ("x", "y", "z", "w"):
        module = "Vec4" if name.name == "w" else "Vec3"
        return f"for a small vector, annotate its type, as in `(v : float32 {module}.t)`, or `open {module}`"
    candidates = set(context.scope.names(namespace))
    if did_you_mean(name.name, candidates & KEYWORDS) and not _is_between_operands(context, name):
        candidates -= KEYWORDS
    if hint := suggestion(context, name.name, last_part(name), candidates):
        return hint
    if namespace == "value":
        return _in_module(context, namespace, name, _USUAL_MODULES)
    return "in an OCaml file, a kernel sees only the types marked `[@@sarek.type]`" if context.file.is_host else None


def _is_between_operands(context: Context, name: ast.Name) -> bool:
    """Only there can a name be a slip for an operator such as `mod`, and it is then read as an argument."""
    calls = (each for each in ast.walk(context.file.items) if isinstance(each, ast.Apply))
    return any(argument.span == name.span for call in calls for argument in call.arguments[:-1])


def _out_of_order(context: Context, name: ast.Name) -> str | None:
    if any(function and function.name == name.name for function in context.unfinished_functions):
        return f"a function that calls itself is defined with `let rec {name}`"
    patterns = (each.pattern for item in context.file.items if isinstance(item, ast.Let) for each in item.bindings)
    for pattern in patterns:
        if isinstance(pattern, ast.Variable) and pattern.name == name.name and pattern.span.start > name.span.start:
            return f"it is defined further down, on line {pattern.span.line}; a definition must come before its uses"
    return None


def _in_module(context: Context, namespace: Namespace, name: ast.Name, modules: Iterable[str]) -> Hint:
    for path in modules:
        module = next(context.scope.find("module", path), None) or context.session.finder.builtin(path)
        if isinstance(module, Module) and module.find(namespace, name.name, context.source):
            # An operator cannot be qualified where it stands between its operands.
            first, last = place_of((*name.modules, name.name)[0], name.span, 0), last_part(name)
            return suggest(f"{path}.{name.name}", first.to(last) if is_word(name.name) and first and last else None)
    return None


def _report_unknown_module(context: Context, name: str, span: Span) -> None:
    if context.scope.has_broken_module_open() or name in context.unknown_modules:
        context.failures += 1
        return
    if _may_be_skipped(context, name):
        return
    context.unknown_modules.add(name)
    candidates = [*context.scope.names("module"), *context.session.finder.known_names(context.source)]
    stem = name[0].lower() + name[1:]
    missing = f"there is no {stem}.sarek or {stem}.ml beside this file or on `-I`"
    if PurePath(context.source.name).stem in (stem, name):
        missing = "a file cannot use itself as a module; its own names need no prefix"
    hint = _MISSING_MODULE_HINTS.get(name) or suggestion(context, name, place_of(name, span, 0), candidates) or missing
    context.error("unknown-module", f"unknown module `{name}`", span, hint)
