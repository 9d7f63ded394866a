"""The style: a document for each rule of the grammar. The names of the rules are those in `grammar/sarek.lark`."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from sarekc.formatting.document import SPACE, Box, Break, Document, When
from sarekc.syntax.concrete import Node
from sarekc.syntax.lexer import Token

Tree = Any
"""A part of a concrete tree. The grammar, and so each function's parameters, say which kind."""

_Layout = Callable[..., Document]
_LAYOUTS: dict[str, _Layout] = {}

_STEP = Break(When.ALWAYS, keeps_blank_line=True)
_LINE = Break(When.ALWAYS)
_TOGETHER = Break(When.TOGETHER)
_BODY = Break(When.TOGETHER, 2)
_CLOSING = Break(When.TOGETHER, comment_indent=2)
_FILL = Break(When.NEEDED)
_ARGUMENT = Break(When.NEEDED, 2)
_PARAMETER = Break(When.NEEDED, 4)
_BEFORE_CLOSER = Break(When.NEVER, comment_indent=2)

# More cases than this get a line each even if they would fit on one.
_MOST_CASES_ON_A_LINE = 2
# The grammar has one level of precedence for each kind of operator, and for each of these with its kind.
_LEVELS = {"*": "MULTIPLY", "+": "ADD", "+.": "ADD", "-": "ADD", "-.": "ADD", "=": "COMPARE"}


def file_document(items: Sequence[Tree]) -> Document:
    return _items(items, _STEP)


def _document(tree: Tree) -> Document:
    if isinstance(tree, Node):
        return _LAYOUTS[tree.rule](*tree.parts)
    return tree if isinstance(tree, Token) else [_document(part) for part in tree]


def _lays_out(rules: str) -> Callable[[_Layout], _Layout]:
    def register(layout: _Layout) -> _Layout:
        _LAYOUTS.update(dict.fromkeys(rules.split(), layout))
        return layout

    return register


def _is(tree: Tree, *rules: str) -> bool:
    return isinstance(tree, Node) and tree.rule in rules


def _each_after(separator: Break, trees: Iterable[Tree]) -> list[Document]:
    return [[separator, _document(tree)] for tree in trees if tree]


def _separated(trees: Sequence[Tree], before: Document, after: Document) -> list[Document]:
    """Lays out a list whose every second part is a separator."""
    return [[before, tree, after] if index % 2 else _document(tree) for index, tree in enumerate(trees)]


# Names and other things that have no layout of their own


@_lays_out("wildcard construct number string true false named_type type_variable spanned statement")
@_lays_out("prefix negation positive negative_pattern field index tensor_index local_open open_pattern")
def _touching(*parts: Tree) -> Document:
    return _document(parts)


@_lays_out("name qualified_name variable")
def _name(*parts: Tree) -> Document:
    """An operator has spaces inside its brackets, without which `( * )` would start a comment."""
    if parts[-1].kind == ")":
        return Box(_document(parts[:-2]), SPACE, parts[-2], _BEFORE_CLOSER, parts[-1])
    return _document(parts)


@_lays_out("unit")
def _unit(opener: Token, *rest: Tree) -> Document:
    return Box(opener, _document(rest[:-1]), _BEFORE_CLOSER if opener.kind == "begin" else [], rest[-1])


@_lays_out("attribute native")
def _attribute(opener: Token, payload: Tree, closer: Token) -> Document:
    return Box(opener, _each_after(_ARGUMENT, [payload]), closer)


# Items and definitions


def _items(items: Sequence[Tree], separator: Break) -> list[Document]:
    documents: list[Document] = []
    for item in items:
        if isinstance(item, Token):
            documents += [separator._replace(keeps_blank_line=False), item]
        else:
            documents += [separator, _document(item)]
    return documents


def _with_attributes(definition: Document, attributes: Sequence[Node], *, below: bool = False) -> Document:
    """Attributes follow a definition of one line if they fit, and otherwise fill lines below it.

    Each precondition has a line to itself, as they are read one by one.
    """
    if not attributes:
        return definition
    listed: list[Document] = [_document(attributes[0])]
    for pair in pairwise(attributes):
        listed += [_LINE if any(each.parts[0].text == "requires" for each in pair) else _FILL, _document(pair[1])]
    return Box(definition, _LINE if below else _TOGETHER, Box(*listed))


def _binding(keyword: Document, binding: Node, closer: Document, *, is_entry: bool = False) -> Document:
    name, middle, annotation, equals, value, attributes = binding.parts
    is_function = binding.rule == "function_binding"
    after_name = _each_after(_PARAMETER if is_function else SPACE, middle)
    head = Box(keyword, SPACE, _document(name), after_name, _each_after(_PARAMETER, [annotation]), SPACE, equals)
    body = [_LINE._replace(indent=2), _document(value)] if is_entry else _value(value)
    if not attributes:
        return Box(head, body, closer)
    return Box(_with_attributes(Box(head, body), attributes, below=is_function), closer)


def _value(value: Tree) -> Document:
    """What follows the `=` of a binding or a field. What is mostly a body starts on the same line."""
    if _is(value, "function_cases"):
        return [SPACE, _function_cases(*value.parts, indent=2)]
    if _is(value, "string") and "\n" in value.parts[0].text:
        return [SPACE, _document(value)]
    return [_BODY, _document(value)]


def _in(ending: Sequence[Token]) -> Document:
    return _each_after(_CLOSING, ending)


@_lays_out("let")
def _let(let: Token, attributes: Tree, recursive: Tree, bindings: list[Tree], *ending: Token) -> Document:
    """Local values that are joined by `and` share a line if they fit. Functions, and items, do not."""
    keywords: list[Document] = [[let, _document(attributes), _each_after(SPACE, recursive)]]
    keywords += [_document(bindings[index : index + 2]) for index in range(1, len(bindings), 3)]
    *earlier, last = bindings[::3]
    has_function = any(binding.rule == "function_binding" for binding in bindings[::3])
    separator = _STEP if not ending else _LINE if has_function else _TOGETHER
    before: list[Document] = [[_binding(*each, []), separator] for each in zip(keywords, earlier, strict=False)]
    return Box(before, _binding(keywords[-1], last, _in(ending)))


@_lays_out("kernel pipeline intrinsic shared superstep")
def _extension(let: Token, attributes: Tree, binding: Node, *ending: Token) -> Document:
    is_entry = let.kind in ("let%kernel", "let%pipeline")
    return _binding([let, _document(attributes)], binding, _in(ending), is_entry=is_entry)


@_lays_out("include")
def _include(let: Token, binding: Node) -> Document:
    return _binding(let, binding, [])


@_lays_out("embedded_kernel")
def _embedded_kernel(let: Token, attributes: Tree, recursive: Tree, *parts: Tree) -> Document:
    *head, opener, body, closer, on_payload, after = parts
    value = Node("attribute", [opener, body, closer])
    for attribute in on_payload:
        value = Node("attributed", [value, attribute])
    return _let(let, attributes, recursive, [Node("value_binding", [*head, value, after])])


@_lays_out("annotation result_annotation guard")
def _introduced(mark: Token, tree: Tree) -> Document:
    return Box(mark, SPACE, _document(tree))


@_lays_out("open_module")
def _open(*parts: Tree) -> Document:
    if parts[0].kind == "let":
        let, keyword, override, path, ending = parts
        return Box(let, SPACE, keyword, override, SPACE, _document(path), _BEFORE_CLOSER, ending)
    keyword, override, path, attributes = parts
    return _with_attributes(Box(keyword, override, SPACE, _document(path)), attributes)


@_lays_out("module")
def _module(*parts: Tree) -> Document:
    first, *words, body, last = parts
    head: Document = [first, _each_after(SPACE, words), SPACE]
    if _is(body, "module_body"):
        struct, items, end = body.parts
        inside = _items(items, _STEP._replace(indent=2))
        if inside:
            inside[0] = _LINE._replace(indent=2)
        module = Box(head, struct, inside, _CLOSING, end)
    else:
        module = Box(head, _document(body))
    return Box(module, _CLOSING, last) if first.kind == "let" else _with_attributes(module, last)


# Expressions


@_lays_out("block scoped")
def _block(steps: Tree, result: Tree) -> Document:
    return Box(
        [[_document(step), _STEP] for step in (steps if isinstance(steps, list) else [steps])], _document(result)
    )


def _branch(body: Tree, indent: int) -> Document:
    """What follows `then`, `else` or a case's arrow. The `begin` or `(` of a block stays on that line."""
    if _is(body, "begin_end"):
        return [SPACE, _between_keywords(*body.parts, indent=indent)]
    if _is(body, "bracketed") and _is(body.parts[1], "block", "scoped", "match_with"):
        inside = Break(When.TOGETHER, indent, flat="")
        closing = Break(When.NEVER, indent - 2, flat="", comment_indent=indent)
        opener, block, closer = body.parts
        return [SPACE, opener, inside, _document(block), closing, closer]
    return [Break(When.TOGETHER, indent), _document(body)]


def _between_keywords(begin: Token, attributes: Tree, body: Tree, end: Token, indent: int = 2) -> Document:
    closing = Break(When.TOGETHER, indent - 2, comment_indent=indent)
    return [begin, _document(attributes), Break(When.TOGETHER, indent), _document(body), closing, end]


@_lays_out("begin_end")
def _begin_end(*parts: Tree) -> Document:
    return Box(_between_keywords(*parts))


def _heading(keyword: Document, attributes: Tree, subject: Tree, closer: Token) -> Document:
    """`if … then`, `match … with` or `while … do`."""
    return Box(keyword, _document(attributes), _BODY, _document(subject), _CLOSING, closer)


@_lays_out("if_then")
def _if(*parts: Tree) -> Document:
    """A chain of `else if` is flat. An `if` under `then` has a line of its own, which shows whose each `else` is."""
    branches: list[Document] = []
    lead: Document = []
    while True:
        keyword, attributes, condition, then, body, *rest = parts
        shown = [_LINE._replace(indent=2), _document(body)] if _is(body, "if_then") else _branch(body, 2)
        branches.append(Box(_heading([lead, keyword], attributes, condition, then), shown))
        if not rest:
            return Box(*branches)
        branches.append(_TOGETHER)
        otherwise, body = rest
        if not _is(body, "if_then"):
            return Box(*branches, Box(otherwise, _branch(body, 2)))
        lead, parts = [otherwise, SPACE], body.parts


def _alternatives(listed: list[Tree], indent: int, layout: _Layout, *, may_share_line: bool) -> Document:
    """Cases or constructors. The first has a `|` only if it starts a line."""
    first, *rest = listed
    separator = Break(When.TOGETHER if may_share_line else When.ALWAYS, indent)
    documents: list[Document] = [separator._replace(opening="| "), Box(layout(*first.parts))]
    for bar, other in zip(rest[::2], rest[1::2], strict=True):
        documents += [separator, bar, SPACE._replace(indent=indent + 2), Box(layout(*other.parts))]
    return documents


def _cases(cases: list[Tree], indent: int) -> Document:
    """A `match` that ends a case takes all later cases for its own, which only separate lines can show."""
    bodies = [case.parts[-1] for case in cases[::2]]
    is_simple = len(bodies) <= _MOST_CASES_ON_A_LINE and not _ends_in_cases(bodies[-1])
    return _alternatives(cases, indent, _case, may_share_line=is_simple)


def _ends_in_cases(tree: Tree) -> bool:
    while isinstance(tree, Node) and not _is(tree, "match_with", "function_cases"):
        tree = tree.parts[0 if tree.rule == "statement" else -1]
        if isinstance(tree, list) and tree:
            tree = tree[-1]
    return isinstance(tree, Node)


def _case(pattern: Tree, guard: Tree, arrow: Token, body: Tree) -> Document:
    """The box of a case starts after its `|`, so a further `|` of its pattern is two columns to the left."""
    if _is(pattern, "or_pattern"):
        shown: Document = Box(_separated(pattern.parts[0], Break(When.NEEDED, -2), SPACE))
    else:
        shown = _document(pattern)
    head = Box(shown, _each_after(_FILL, [guard]), SPACE, arrow)
    return [head, [_LINE._replace(indent=2), _document(body)] if _ends_in_cases(body) else _branch(body, 2)]


@_lays_out("match_with")
def _match(keyword: Token, attributes: Tree, subject: Tree, closer: Token, cases: list[Tree]) -> Document:
    return Box(_heading(keyword, attributes, subject, closer), _cases(cases, 0))


def _function_cases(keyword: Token, attributes: Tree, cases: list[Tree], indent: int = 0) -> Document:
    return [keyword, _document(attributes), _cases(cases, indent)]


@_lays_out("function_cases")
def _lone_function_cases(*parts: Tree) -> Document:
    return Box(_function_cases(*parts))


def _function(
    fun: Token, attributes: Tree, parameters: Tree, result: Tree, arrow: Token, body: Tree, at: Break
) -> Document:
    head = Box(fun, _document(attributes), _each_after(_PARAMETER, [*parameters, result]), SPACE, arrow)
    return [head, at, _document(body)]


@_lays_out("function")
def _lone_function(*parts: Tree) -> Document:
    return Box(_function(*parts, at=_BODY))


@_lays_out("for_loop")
def _for(keyword: Token, attributes: Tree, counter: Tree, equals: Token, start: Tree, *parts: Tree) -> Document:
    (direction,), last, do, body, done = parts
    bounds: Document = [_PARAMETER, _document(start), _PARAMETER, direction, SPACE, _document(last)]
    head = Box(keyword, _document(attributes), SPACE, _document(counter), SPACE, equals, bounds, _CLOSING, do)
    return _loop(head, body, done)


@_lays_out("while_loop")
def _while(keyword: Token, attributes: Tree, condition: Tree, do: Token, body: Tree, done: Token) -> Document:
    return _loop(_heading(keyword, attributes, condition, do), body, done)


def _loop(head: Document, body: Tree, done: Token) -> Document:
    return Box(head, _LINE._replace(indent=2), _document(body), _CLOSING, done)


@_lays_out("apply")
def _apply(function: Tree, arguments: list[Tree]) -> Document:
    """A function as the last argument starts on the line of the call, and its body is indented from the call."""
    *earlier, last = arguments
    return Box(_document(function), _each_after(_ARGUMENT, earlier), _ARGUMENT, _hugging(last, 4) or _document(last))


def _hugging(tree: Tree, indent: int) -> Document | None:
    """A function in brackets, whose breaks belong to the box around it."""
    if not (_is(tree, "bracketed") and _is(tree.parts[1], "function", "function_cases")):
        return None
    opener, function, closer = tree.parts
    if _is(function, "function"):
        inside = _function(*function.parts, at=Break(When.NEEDED, indent))
    else:
        inside = _function_cases(*function.parts, indent=indent)
    return [opener, inside, Break(When.NEVER, indent - 2, flat="", comment_indent=indent), closer]


@_lays_out("assertion constructor_pattern attributed")
def _applied(function: Tree, *arguments: Tree) -> Document:
    return Box(_document(function), _each_after(_ARGUMENT, arguments))


@_lays_out("pragma")
def _pragma(keyword: Token, opener: Token, options: Tree, _semicolon: Tree, closer: Token, body: Tree) -> Document:
    listed = Box(opener, Box(_separated(options, [], _FILL)), closer)
    return Box(keyword, SPACE, listed, _ARGUMENT, _document(body))


@_lays_out("store")
def _assignment(target: Tree, operator: Token, value: Tree) -> Document:
    return Box(_document(target), SPACE, operator, _BODY, _document(value))


@_lays_out("infix")
def _infix(left: Tree, operator: Token, right: Tree) -> Document:
    """Operators of one precedence fill lines and lead them, except that each stage of a long `|>` has its own."""
    if operator.kind == ":=":
        return _assignment(left, operator, right)
    level = _level(operator)
    chain: list[Tree] = []
    pending = [right, operator, left]
    while pending:
        part = pending.pop()
        if _is(part, "infix") and _level(part.parts[1]) == level:
            pending += reversed(part.parts)
        else:
            chain.append(part)
    separator = _TOGETHER if any(each.text == "|>" for each in chain[1::2]) else _FILL
    if chain[-2].text == "@@" and _is(chain[-1], "function"):
        function = _function(*chain[-1].parts, at=_BODY)
        return Box(Box(_separated(chain[:-1], separator, SPACE), function[0]), function[1:])
    return Box(_separated(chain, separator, SPACE))


def _level(operator: Token) -> str:
    return _LEVELS.get(operator.kind, operator.kind)


@_lays_out("tuple_expression tuple_pattern")
def _tuple(components: list[Tree]) -> Document:
    return Box(_separated(components, [], _FILL)) if len(components) > 1 else _document(components[0])


@_lays_out("bracketed applied_type")
def _bracketed(opener: Token, inside: Tree, closer: Token) -> Document:
    return Box(_hugging(Node("bracketed", [opener, inside, closer]), 2) or [opener, _document(inside), closer])


@_lays_out("annotated")
def _annotated(opener: Token, value: Tree, colon: Token, type_: Tree, closer: Token) -> Document:
    return Box(opener, _document(value), _ARGUMENT, _introduced(colon, type_), closer)


def _collection(opener: Document, elements: list[Tree], separator: Break, closer: Token) -> Document:
    return Box(
        opener,
        SPACE._replace(indent=separator.indent),
        _separated(elements, [], separator),
        _BEFORE_CLOSER._replace(comment_indent=separator.indent),
        closer,
    )


@_lays_out("array")
def _array(opener: Token, *parts: Tree) -> Document:
    """A table of numbers or names fills its lines. Anything else that is too long has a line for each element."""
    if len(parts) == 1:
        return Box(opener, parts[0])
    elements, _semicolon, closer = parts
    is_table = all(map(_is_table_entry, elements[::2]))
    return _collection(opener, elements, Break(When.NEEDED if is_table else When.TOGETHER, 3), closer)


def _is_table_entry(tree: Tree) -> bool:
    if _is(tree, "negation", "positive", "bracketed"):
        return _is_table_entry(tree.parts[1])
    if _is(tree, "tuple_expression"):
        return all(map(_is_table_entry, tree.parts[0][::2]))
    return _is(tree, "number", "true", "false", "name", "qualified_name", "construct")


@_lays_out("record record_pattern")
def _record(opener: Token, fields: list[Tree], *rest: Tree) -> Document:
    *wildcard, _semicolon, closer = rest
    return _collection(opener, [*fields, *wildcard], _BODY, closer)


@_lays_out("record_update")
def _record_update(
    opener: Token, base: Tree, keyword: Token, fields: Tree, _semicolon: Tree, closer: Token
) -> Document:
    head: Document = [opener, SPACE, _document(base), SPACE, keyword]
    return Box(head, _BODY, _separated(fields, [], _BODY), _BEFORE_CLOSER, closer)


@_lays_out("field_value field_pattern")
def _field(label: Tree, annotation: Tree, *given: Tree) -> Document:
    value = [SPACE, given[0], _value(given[1])] if given else []
    return Box(_document(label), _each_after(SPACE, [annotation]), value)


# Patterns


@_lays_out("or_pattern")
def _or_pattern(alternatives: list[Tree]) -> Document:
    return Box(_separated(alternatives, _FILL, SPACE))


@_lays_out("alias_pattern")
def _alias_pattern(pattern: Tree, keyword: Token, name: Tree) -> Document:
    return Box(_document(pattern), _FILL, keyword, SPACE, _document(name))


@_lays_out("aliased_tuple_pattern")
def _aliased_tuple_pattern(first: Tree, comma: Token, rest: list[Tree]) -> Document:
    return _tuple([first, comma, *rest])


@_lays_out("bracketed_pattern")
def _bracketed_pattern(opener: Token, pattern: Tree, attributes: Tree, annotation: Tree, closer: Token) -> Document:
    return Box(opener, _document(pattern), _each_after(_ARGUMENT, [*attributes, annotation]), closer)


# Types


@_lays_out("function_type")
def _function_type(*parts: Tree) -> Document:
    chain = list(parts)
    while _is(chain[-1], "function_type"):
        chain[-1:] = chain[-1].parts
    return Box(_separated(chain, _FILL, SPACE))


@_lays_out("tuple_type")
def _tuple_type(factors: list[Tree]) -> Document:
    return Box(_separated(factors, _FILL, SPACE))


@_lays_out("type_parameters")
def _type_arguments(opener: Token, arguments: list[Tree], closer: Token) -> Document:
    return Box(opener, _tuple(arguments), closer)


@_lays_out("type_application")
def _type_application(*parts: Tree) -> Document:
    *arguments, name = parts
    return Box(_type_arguments(*arguments) if len(arguments) > 1 else _document(arguments), _ARGUMENT, _document(name))


@_lays_out("types nonrecursive_types")
def _types(keyword: Token, attributes: Tree, *parts: Tree) -> Document:
    *nonrec, (first, *rest) = parts
    documents = [_type_declaration([keyword, _document(attributes), _each_after(SPACE, nonrec)], *first.parts)]
    for conjunction, other in zip(rest[::2], rest[1::2], strict=True):
        documents += [_STEP, _type_declaration(conjunction, *other.parts)]
    return Box(*documents)


def _type_declaration(keyword: Document, parameters: Tree, name: Token, definition: Tree, attributes: Tree) -> Document:
    head: Document = [keyword, _each_after(SPACE, [parameters, name])]
    if not definition:
        return _with_attributes(Box(head), attributes)
    equals, *parts = definition.parts
    if len(parts) > 1:
        opener, fields, _semicolon, closer = parts
        body: Document = [SPACE, opener, _BODY, _separated(fields, [], _BODY), _CLOSING._replace(ending=";"), closer]
    elif isinstance(parts[0], list):
        constructors = parts[0][::2]
        is_enumeration = all(_is(each, "constant_constructor") for each in constructors)
        is_simple = is_enumeration or len(constructors) <= _MOST_CASES_ON_A_LINE
        body = _alternatives(parts[0], 2, _constructor, may_share_line=is_simple)
    else:
        body = [_BODY, _document(parts[0])]
    return _with_attributes(Box(head, SPACE, equals, body), attributes)


def _constructor(name: Token, *parts: Tree) -> Document:
    *payload, attributes = parts
    return [name, _each_after(SPACE, payload), _each_after(_ARGUMENT, attributes)]


@_lays_out("field_declaration")
def _field_declaration(first: Token, *parts: Tree) -> Document:
    *words, type_, attributes = parts
    return Box(first, _each_after(SPACE, words), _each_after(_ARGUMENT, [type_, *attributes]))
