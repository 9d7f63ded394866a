"""Explains why an expression's type is not the expected one, and suggests the usual fix."""

import re
from collections.abc import Mapping, Sequence

from sarekc.diagnostics.diagnostic import Diagnostic, Fix, Note
from sarekc.diagnostics.span import Span
from sarekc.ir.types import FLOATS, INTEGERS, Scalar
from sarekc.typecheck import typed
from sarekc.typecheck.describe import TypeWriter, counted, kind_of, listed, quoted
from sarekc.typecheck.types import Type, TypeVar, resolve
from sarekc.typecheck.unify import ARRAY, UNIT, VECTOR, Clash, arguments_of, declaration_of, parameters_of, rank_of

_ATOMIC_UPDATE = re.compile(r"(?P<name>\bAtomic\.(?!load|store)\w+?)(?P<to>_to)?\s+$")
_NEGATIVE_ARGUMENT = re.compile(r" +(-\.?\w[\w.']*)(?![\w.'(])")
# A conversion from an integer to a float, up to the start of its argument. The second group is the float's width.
_FROM_INTEGER = re.compile(r"(?<![\w'])([Ff]loat(\d*)(?:[._]of_u?int\d*)?)[\s(]*\Z")
# A padded load, up to the start of its matrix. The group is the padding.
_PADDED_LOAD = re.compile(r"(?<![\w'])load_or\s+([\w.']+|\([^()]*\))\s+\(?\Z")
_LONGEST_CALL = 80


def explain(span: Span, found: Type, expected: Type, clash: Clash, literals: Mapping[TypeVar, Span]) -> Diagnostic:
    found, expected = resolve(found), resolve(expected)
    subject, writer = quoted(span), TypeWriter()
    if clash.expected is None:
        return _not_data(span, found, clash.found)
    if clash.is_circular:
        message = f"{subject} would need a type that contains itself"
        return Diagnostic("type-mismatch", message, span, "an argument may be missing, or two may be swapped")
    message = f"{subject} {writer.predicate(found)}, but {writer.noun(expected)} is expected"
    notes: tuple[Note, ...] = ()
    if literal := _literal_meant_as_float(clash, literals):
        as_float = f"`{_as_float(literal.text)}`"
        if literal == span:
            fix = Fix(span, _as_float(span.text)) if re.fullmatch(r"(- *)?[\d_]+", span.text) else None
            return Diagnostic("type-mismatch", message, span, f"write {as_float}", fix=fix)
        hint: str | None = f"write {as_float} instead of `{literal.text}`, or convert the integer with `Float32.of_int`"
        notes = (Note("this literal is an integer", literal),)
    else:
        hint = _hint(span, found, expected, clash) or _conversion(span, found, expected)
    first, second = declaration_of(clash.found), declaration_of(clash.expected)
    if first and second and (first.path, first.name) == (second.path, second.name):
        hint = f"two different types are named `{first.name}`"
        notes = tuple(Note("one is defined here", each.span) for each in (first, second) if each.span)
    return Diagnostic("type-mismatch", message, span, hint, notes)


def no_instance(
    instances: Sequence[typed.Kernel | typed.Pipeline], arguments: Sequence[Type], span: Span
) -> Diagnostic:
    """Explains that a launch fits none of a generic kernel's instances."""
    first, writer = instances[0], TypeWriter()
    given = listed([writer.noun(argument) for argument in arguments])
    message = f"no instance of `{typed.names_of(first)[0]}` takes {given}"
    hint = f"it has {listed([f'`{each.name}`' for each in instances])}; list another in its `[@@types]`"
    return Diagnostic("type-mismatch", message, span, hint, (Note("it is defined here", first.span),))


def missing_arguments(type_: Type) -> str:
    parameters = parameters_of(type_)
    if len(parameters) == 1 and resolve(parameters[0]) is UNIT:
        return "to call it, add `()`"
    return f"it is a function that still needs {counted(len(parameters), 'argument')}"


def element_syntax(memory: Type, name: str | None = None) -> str:
    """How an element of this memory is written, such as `m.{i, j}`."""
    rank = rank_of(memory) or 1
    return f"`{name or 'v'}.(i)`" if rank == 1 else f"`{name or 'm'}.{{{', '.join('ijkl'[:rank])}}}`"


def data_hint(part: Type) -> str:
    """What to do with a type that was found where only data may be."""
    if arguments_of(part, "tile"):
        return "keep a tile in a `let`, a `mut`, a `ref` or a tuple; a tile of records can stand for a record of tiles"
    return "fields, elements and variables hold only data; pass it to a helper, or name it with a plain `let`"


def _not_data(span: Span, found: Type, part: Type) -> Diagnostic:
    verb = "is" if resolve(part) is found else "involves"
    hint = data_hint(part)
    if verb == "is" and arguments_of(found, "ref"):
        hint = f"to read the reference, write {_applied('!', span)}"
    elif verb == "is" and arguments_of(found, "->"):
        hint = "a function cannot be stored or compared; if a call was meant, an argument is missing"
    elif verb == "is" and kind_of(part) == "an array":
        hint = "an array cannot be stored or compared; for rows and columns, index one array as `a.(row * width + i)`"
    elif verb == "is" and arguments_of(found, "tile"):
        hint = "a tile is not one element; see `Tile.store` to write it, `Tile.map2` to compare it, and `Tile.reduce`"
    elif declaration_of(part):
        hint = "a function cannot be stored or compared, and nor can a record that holds one"
    return Diagnostic("not-data", f"{quoted(span)} {verb} {kind_of(part)}, but data is expected", span, hint)


def _literal_meant_as_float(clash: Clash, literals: Mapping[TypeVar, Span]) -> Span | None:
    for one, other in ((clash.found, clash.expected), (clash.expected, clash.found)):
        if isinstance(one, TypeVar) and one.choices == INTEGERS and other is not None and _scalar(other) in FLOATS:
            literal = literals.get(one)
            if literal and not literal.source.is_library:
                return literal
    return None


def _as_float(text: str) -> str:
    return f"{text.strip('()')}.0"


def _atomic_hint(span: Span, found: Type, expected: Type) -> str | None:
    """For the first argument of an atomic."""
    if (call := _ATOMIC_UPDATE.search(_text_before(span))) is None:
        return None
    if call["to"]:
        return "an atomic works on one integer or float of 32 or 64 bits: an element, or a single field of one"
    is_place = _scalar(found) and arguments_of(expected, "memory")
    return f"to update an element or a field of one, write `{call['name']}_to {span.text} ...`" if is_place else None


def _small_vector_hint(found: Type, expected: Type) -> str | None:
    declaration = declaration_of(found)
    if not (declaration and declaration.span and declaration.span.source.is_library and _scalar(expected)):
        return None
    if (module := ".".join(declaration.path)) not in ("Vec2", "Vec3", "Vec4"):
        return None
    return f"take one field, or use a function such as `{module}.add`, `{module}.min` or `{module}.scale k v`"


def _hint(span: Span, found: Type, expected: Type, clash: Clash) -> str | None:
    if arguments_of(found, "ref") and not arguments_of(expected, "ref"):
        return f"to read the reference, write {_applied('!', span)}"
    if arguments_of(expected, "ref") and not arguments_of(found, "ref"):
        return "only `ref` makes a reference; a `mut` is read by its bare name, and set with `:=`"
    if arguments_of(found, "->") and not arguments_of(expected, "->"):
        if negative := _NEGATIVE_ARGUMENT.match(span.source.text, span.end):
            return f"this subtracts; a negative argument needs brackets: `({negative[1]})`"
        return missing_arguments(found)
    if expected is UNIT:
        if found is Scalar.BOOL and " = " in span.text:
            return "`=` compares; to assign, write `x := e` or `v.(i) <- e`"
        return "to throw the value away, write `ignore (...)`"
    if arguments_of(found, "memory") and _scalar(expected):
        return f"to read an element, write {element_syntax(found)}"
    if hint := _atomic_hint(span, found, expected) or _small_vector_hint(found, expected):
        return hint
    if hint := _tile_hint(found, expected) or _rank_hint(found, expected):
        return hint
    are_scalars = all(side is not None and _scalar(side) for side in (clash.found, clash.expected))
    if are_scalars and (load := _PADDED_LOAD.search(_text_before(span))):
        return f"the padding must have the type of the elements; write `(cast {load[1]})`"
    if clash.found in (VECTOR, ARRAY):
        return "a helper whose parameter has no annotation takes both vectors and arrays"
    return None


def _tile_hint(found: Type, expected: Type) -> str | None:
    is_tile, wants_tile = arguments_of(found, "tile"), arguments_of(expected, "tile")
    if is_tile and wants_tile:
        return "nothing converts implicitly; write `Tile.map cast t`" if _scalar(resolve(is_tile[0])) else None
    if is_tile and _scalar(expected):
        return "operators work on elements: write `Tile.map2 ( +. ) a b`, or `Tile.map (fun x -> 2.0 *. x) a`"
    if is_tile and arguments_of(expected, "memory"):
        return "a tile is not memory; write it to a matrix with `Tile.store m top left t`"
    if wants_tile and arguments_of(found, "memory"):
        return "load a tile from it with `Tile.load m top left rows cols`"
    return "to fill a tile with one value, write `Tile.make rows cols x`" if wants_tile and _scalar(found) else None


def _rank_hint(found: Type, expected: Type) -> str | None:
    rank, wanted, memory = rank_of(found), rank_of(expected), arguments_of(expected, "memory")
    if rank is None or memory is None or rank == wanted or (wanted is None and rank <= 2):
        return None
    if rank == 1:
        return "to view a vector as a matrix, write `Matrix.of_vector v rows cols`" if wanted == 2 else None
    if rank == 2 and wanted == 1:
        return "`Matrix.row m i` is a vector; the size of a matrix is `Matrix.rows m` by `Matrix.cols m`"
    if wanted is None or rank > wanted:
        return "`Tensor.select t 0 i` has one axis fewer; the size of an axis is `Tensor.dim t axis`"
    return None


def _conversion(span: Span, found: Type, expected: Type) -> str | None:
    source, goal = _scalar(found), _scalar(expected)
    if source is None or goal is None:
        return None
    if goal is Scalar.BOOL:
        return f"compare it: `... <> {'0.0' if source.is_float else '0'}`"
    if source is Scalar.BOOL:
        return f"write `if ... then {'1.0 else 0.0' if goal.is_float else '1 else 0'}`"
    if source.is_float and goal in INTEGERS and (function := _FROM_INTEGER.search(_text_before(span))):
        # Making an integer of the argument would satisfy the checker, and silently drop the fraction.
        goal = Scalar.FLOAT64 if "64" in function[2] else Scalar.FLOAT32
        fix = "leave it out" if source is goal else f"write {_converted(span, source, goal)} in its place"
        return f"`{function[1]}` takes an integer; {fix}"
    if source.is_float and isinstance(expected, TypeVar) and Scalar.FLOAT32 in (expected.choices or ()):
        goal = Scalar.FLOAT32
    if goal in INTEGERS and re.fullmatch(r"-?[\d_]+\.[\d_]*", span.text):
        return f"write an integer; to compute in floats, convert each integer with `Float32.of_{goal}`"
    call = _converted(span, source, goal)
    if source.is_storage:
        return f"{source} is only for storage; convert it first: {call}"
    return f"nothing converts implicitly; write {call}"


def _text_before(span: Span) -> str:
    return span.source.text[max(0, span.start - _LONGEST_CALL) : span.start]


def _converted(span: Span, source: Scalar, goal: Scalar) -> str:
    return _applied(f"{str(goal).capitalize()}.of_{source} ", span)


def _scalar(type_: Type) -> Scalar | None:
    """The scalar that a type is, or would be if nothing more were learnt."""
    if isinstance(type_, TypeVar):
        return type_.choices[0] if type_.choices else None
    return type_ if isinstance(type_, Scalar) else None


def _applied(prefix: str, span: Span) -> str:
    if quoted(span, "") == "":
        return f"`{prefix}(...)`"
    text = span.text
    return f"`{prefix}({text})`" if " " in text or text.startswith("-") else f"`{prefix}{text}`"
