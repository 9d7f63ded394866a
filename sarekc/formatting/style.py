"""The style: a document for each rule of the grammar. The names of the rules are those in `grammar/sarek.lark`."""

from collections.abc import Sequence
from itertools import pairwise

from sarekc.formatting.document import SPACE, Box, Break, Document, When
from sarekc.formatting.layouts import Layout, Tree, document, each_after, has_rule, lays_out, separated
from sarekc.syntax.concrete import Node
from sarekc.syntax.lexer import Token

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
# Each kind of operator is one level of precedence, except that these have kinds of their own for other uses.
_LEVELS = {"*": "MULTIPLY", "+": "ADD", "+.": "ADD", "-": "ADD", "-.": "ADD", "=": "COMPARE"}


def file_document(items: Sequence[Tree]) -> Document:
    return _items(items, 0)


# Names and other things that have no layout of their own


@lays_out("wildcard construct number string true false named_type type_variable spanned statement")
def _touching(*parts: Tree) -> Document:
    return document(parts)


@lays_out("prefix negation positive negative_pattern field index tensor_index local_open open_pattern")
def _joined(*parts: Tree) -> Document:
    return Box(document(parts))


@lays_out("name qualified_name variable")
def _name(*parts: Tree) -> Document:
    """An operator has spaces inside its brackets, without which `( * )` would start a comment."""
    if parts[-1].kind == ")":
        return Box(document(parts[:-2]), SPACE, parts[-2], _BEFORE_CLOSER, parts[-1])
    return document(parts)


@lays_out("unit")
def _unit(opener: Token, *rest: Tree) -> Document:
    return Box(opener, document(rest[:-1]), _BEFORE_CLOSER if opener.kind == "begin" else [], rest[-1])


@lays_out("attribute native")
def _attribute(opener: Token, payload: Tree, closer: Token) -> Document:
    return Box(opener, each_after(_ARGUMENT, [payload]), closer)


# Items and definitions


def _items(items: Sequence[Tree], indent: int) -> list[Document]:
    """A `;;` ends the line of the item before it."""
    documents: list[Document] = []
    for item in items:
        if not documents:
            separator = Break(When.ALWAYS, indent)
        elif isinstance(item, Token):
            separator = Break(When.NEVER, indent, flat="")
        else:
            separator = _STEP._replace(indent=indent, ends_definition=True)
        documents += [separator, document(item)]
    return documents


def _with_attributes(definition: Document, attributes: Sequence[Node], *, below: bool = False) -> Document:
    """Attributes follow a definition of one line if they fit, and otherwise fill lines below it.

    Each precondition has a line to itself, as they are read one by one.
    """
    if not attributes:
        return definition
    listed: list[Document] = [document(attributes[0])]
    for pair in pairwise(attributes):
        listed += [_LINE if any(each.parts[0].text == "requires" for each in pair) else _FILL, document(pair[1])]
    return Box(definition, _LINE._replace(ends_definition=True) if below else _TOGETHER, Box(*listed))


def _binding(keyword: Document, binding: Node, closer: Document, *, is_entry: bool = False) -> Document:
    name, middle, annotation, equals, value, attributes = binding.parts
    is_function = binding.rule == "function_binding"
    after_name = each_after(_PARAMETER if is_function else SPACE, middle)
    head = Box(keyword, SPACE, document(name), after_name, each_after(_PARAMETER, [annotation]), SPACE, equals)
    body = [_LINE._replace(indent=2), document(value)] if is_entry else _value(value)
    if not attributes:
        return Box(head, body, closer)
    return Box(_with_attributes(Box(head, body), attributes, below=is_function), closer)


def _value(value: Tree) -> Document:
    """What follows the `=` of a binding or a field. `function` and a string of several lines start on that line."""
    if has_rule(value, "function_cases"):
        return [SPACE, _cases_of_function(value.parts, 2)]
    if has_rule(value, "string") and "\n" in value.parts[0].text:
        return [SPACE, document(value)]
    return [_BODY, document(value)]


@lays_out("let")
def _let(let: Token, attributes: Tree, recursive: Tree, bindings: list[Tree], *ending: Token) -> Document:
    """Local values that are joined by `and` share a line if they fit. Functions, and items, do not."""
    keywords: list[Document] = [[let, document(attributes), each_after(SPACE, recursive)]]
    keywords += [document(bindings[index : index + 2]) for index in range(1, len(bindings), 3)]
    *earlier, last = bindings[::3]
    has_function = any(binding.rule == "function_binding" for binding in bindings[::3])
    separator = _STEP if not ending else _LINE if has_function else _TOGETHER
    before: list[Document] = [[_binding(*each, []), separator] for each in zip(keywords, earlier, strict=False)]
    return Box(before, _binding(keywords[-1], last, each_after(_CLOSING, ending)))


@lays_out("kernel pipeline intrinsic shared superstep")
def _extension(let: Token, attributes: Tree, binding: Node, *ending: Token) -> Document:
    is_entry = let.kind in ("let%kernel", "let%pipeline")
    return _binding([let, document(attributes)], binding, each_after(_CLOSING, ending), is_entry=is_entry)


@lays_out("include")
def _include(let: Token, binding: Node) -> Document:
    return _binding(let, binding, [])


@lays_out("embedded_kernel")
def _embedded_kernel(let: Token, attributes: Tree, recursive: Tree, *parts: Tree) -> Document:
    *head, opener, body, closer, on_payload, after = parts
    value = Node("attribute", [opener, body, closer])
    for attribute in on_payload:
        value = Node("attributed", [value, attribute])
    return _let(let, attributes, recursive, [Node("value_binding", [*head, value, after])])


@lays_out("annotation result_annotation guard")
def _introduced(mark: Token, tree: Tree) -> Document:
    return Box(mark, SPACE, document(tree))


@lays_out("open_module")
def _open(*parts: Tree) -> Document:
    if parts[0].kind == "let":
        let, keyword, override, path, ending = parts
        return Box(let, SPACE, keyword, override, SPACE, document(path), _BEFORE_CLOSER, ending)
    keyword, override, path, attributes = parts
    return _with_attributes(Box(keyword, override, SPACE, document(path)), attributes)


@lays_out("module")
def _module(*parts: Tree) -> Document:
    first, *words, body, last = parts
    head: Document = [first, each_after(SPACE, words), SPACE]
    if has_rule(body, "module_body"):
        struct, items, end = body.parts
        module = Box(head, struct, _items(items, 2), _CLOSING, end)
    else:
        module = Box(head, document(body))
    return Box(module, _BEFORE_CLOSER, last) if first.kind == "let" else _with_attributes(module, last)


# Expressions


@lays_out("block scoped")
def _block(steps: Tree, result: Tree) -> Document:
    listed = steps if isinstance(steps, list) else [steps]
    return Box([[document(step), _STEP] for step in listed], document(result))


def _branch(body: Tree, indent: int) -> Document:
    """What follows `then`, `else` or a case's arrow. The `begin` or `(` of a block stays on that line."""
    if has_rule(body, "begin_end"):
        return [SPACE, _between_keywords(body.parts, indent)]
    if has_rule(body, "bracketed") and has_rule(body.parts[1], "block", "scoped", "match_with"):
        inside = Break(When.TOGETHER, indent, flat="")
        closing = Break(When.NEVER, indent - 2, flat="", comment_indent=indent)
        opener, block, closer = body.parts
        return [SPACE, opener, inside, document(block), closing, closer]
    return [Break(When.TOGETHER, indent), document(body)]


def _between_keywords(parts: Sequence[Tree], indent: int) -> Document:
    begin, attributes, body, end = parts
    closing = Break(When.TOGETHER, indent - 2, comment_indent=indent)
    return [begin, document(attributes), Break(When.TOGETHER, indent), document(body), closing, end]


@lays_out("begin_end")
def _begin_end(*parts: Tree) -> Document:
    return Box(_between_keywords(parts, 2))


def _heading(keyword: Document, attributes: Tree, subject: Tree, closer: Token) -> Document:
    """`if … then`, `match … with` or `while … do`."""
    return Box(keyword, document(attributes), _BODY, document(subject), _CLOSING, closer)


@lays_out("if_then")
def _if(*parts: Tree) -> Document:
    """A chain of `else if` is flat. An `if` under `then` has a line of its own, which shows whose each `else` is."""
    branches: list[Document] = []
    lead: Document = []
    while True:
        keyword, attributes, condition, then, body, *rest = parts
        shown = [_LINE._replace(indent=2), document(body)] if has_rule(body, "if_then") else _branch(body, 2)
        branches.append(Box(_heading([lead, keyword], attributes, condition, then), shown))
        if not rest:
            return Box(*branches)
        branches.append(_TOGETHER)
        otherwise, body = rest
        if not has_rule(body, "if_then"):
            return Box(*branches, Box(otherwise, _branch(body, 2)))
        lead, parts = [otherwise, SPACE], body.parts


def _alternatives(listed: list[Tree], indent: int, layout: Layout, *, may_share_line: bool) -> Document:
    """Cases or constructors. The first has a `|` only if it starts a line."""
    first, *rest = listed
    separator = Break(When.TOGETHER if may_share_line else When.ALWAYS, indent)
    documents: list[Document] = [separator._replace(opening="| "), Box(layout(*first.parts))]
    for bar, other in zip(rest[::2], rest[1::2], strict=True):
        documents += [separator, bar, SPACE._replace(indent=indent + 2), Box(layout(*other.parts))]
    return documents


def _cases(cases: list[Tree], indent: int) -> Document:
    may_share_line = len(cases[::2]) <= _MOST_CASES_ON_A_LINE and all(
        _is_plain_case(*each.parts) for each in cases[::2]
    )
    return _alternatives(cases, indent, _case, may_share_line=may_share_line)


def _is_plain_case(_pattern: Tree, guard: Tree, _arrow: Token, body: Tree) -> bool:
    words = [body.parts[0], *body.parts[1]] if has_rule(body, "apply") else [body]
    return not guard and all(map(_is_plain, words))


def _ends_in_cases(tree: Tree) -> bool:
    """A `match` that ends a case takes all later cases for its own, which only a line of its own can show."""
    while isinstance(tree, Node) and not has_rule(tree, "match_with", "function_cases"):
        tree = tree.parts[0 if tree.rule == "statement" else -1]
        if isinstance(tree, list) and tree:
            tree = tree[-1]
    return isinstance(tree, Node)


def _case(pattern: Tree, guard: Tree, arrow: Token, body: Tree) -> Document:
    """The box of a case starts after its `|`, so a further `|` of its pattern is two columns to the left."""
    if has_rule(pattern, "or_pattern"):
        shown: Document = Box(separated(pattern.parts[0], Break(When.NEEDED, -2), SPACE))
    else:
        shown = document(pattern)
    head = Box(shown, each_after(_FILL, [guard]), SPACE, arrow)
    return [head, [_LINE._replace(indent=2), document(body)] if _ends_in_cases(body) else _branch(body, 2)]


@lays_out("match_with")
def _match(keyword: Token, attributes: Tree, subject: Tree, closer: Token, cases: list[Tree]) -> Document:
    return Box(_heading(keyword, attributes, subject, closer), _cases(cases, 0))


def _cases_of_function(parts: Sequence[Tree], indent: int) -> Document:
    keyword, attributes, cases = parts
    return [keyword, document(attributes), _cases(cases, indent)]


@lays_out("function_cases")
def _function_cases(*parts: Tree) -> Document:
    return Box(_cases_of_function(parts, 0))


def _function_head(parts: Sequence[Tree]) -> Document:
    fun, attributes, parameters, result, arrow, _body = parts
    return Box(fun, document(attributes), each_after(_PARAMETER, [*parameters, result]), SPACE, arrow)


@lays_out("function")
def _function(*parts: Tree) -> Document:
    return Box(_function_head(parts), _BODY, document(parts[-1]))


@lays_out("for_loop")
def _for(keyword: Token, attributes: Tree, counter: Tree, equals: Token, start: Tree, *parts: Tree) -> Document:
    (direction,), last, do, body, done = parts
    bounds: Document = [_PARAMETER, document(start), _PARAMETER, direction, SPACE, document(last)]
    head = Box(keyword, document(attributes), SPACE, document(counter), SPACE, equals, bounds, _CLOSING, do)
    return _loop(head, body, done)


@lays_out("while_loop")
def _while(keyword: Token, attributes: Tree, condition: Tree, do: Token, body: Tree, done: Token) -> Document:
    return _loop(_heading(keyword, attributes, condition, do), body, done)


def _loop(head: Document, body: Tree, done: Token) -> Document:
    return Box(head, _LINE._replace(indent=2), document(body), _CLOSING, done)


@lays_out("apply")
def _apply(function: Tree, arguments: list[Tree]) -> Document:
    """A function as the last argument starts on the line of the call, and its body is indented from the call."""
    *earlier, last = arguments
    return Box(document(function), each_after(_ARGUMENT, earlier), _ARGUMENT, _hugging(last, 4) or document(last))


def _hugging(tree: Tree, indent: int) -> Document | None:
    """A function in brackets, whose breaks belong to the box around it."""
    if not (has_rule(tree, "bracketed") and has_rule(tree.parts[1], "function", "function_cases")):
        return None
    opener, function, closer = tree.parts
    if has_rule(function, "function"):
        inside: Document = [_function_head(function.parts), Break(When.NEEDED, indent), document(function.parts[-1])]
    else:
        inside = _cases_of_function(function.parts, indent)
    return [opener, inside, Break(When.NEVER, indent - 2, flat="", comment_indent=indent), closer]


@lays_out("assertion constructor_pattern attributed")
def _applied(function: Tree, *arguments: Tree) -> Document:
    return Box(document(function), each_after(_ARGUMENT, arguments))


@lays_out("pragma")
def _pragma(keyword: Token, opener: Token, options: Tree, _semicolon: Tree, closer: Token, body: Tree) -> Document:
    listed = Box(opener, Box(separated(options, [], _FILL)), closer)
    return Box(keyword, SPACE, listed, _ARGUMENT, document(body))


@lays_out("store")
def _assignment(target: Tree, operator: Token, value: Tree) -> Document:
    return Box(document(target), SPACE, operator, _BODY, document(value))


@lays_out("infix")
def _infix(left: Tree, operator: Token, right: Tree) -> Document:
    """Operators of one precedence fill lines and lead them, except that each stage of a long `|>` has its own."""
    if operator.kind == ":=":
        return _assignment(left, operator, right)
    level = _level(operator)
    chain: list[Tree] = []
    pending: list[Tree] = [right, operator, left]
    while pending:
        part = pending.pop()
        if has_rule(part, "infix") and _level(part.parts[1]) == level:
            pending += reversed(part.parts)
        else:
            chain.append(part)
    separator = _TOGETHER if any(each.text == "|>" for each in chain[1::2]) else _FILL
    if chain[-2].text == "@@" and has_rule(chain[-1], "function"):
        parts = chain.pop().parts
        return Box(Box(separated(chain, separator, SPACE), _function_head(parts)), _BODY, document(parts[-1]))
    return Box(separated(chain, separator, SPACE._replace(indent=0)))


def _level(operator: Token) -> str:
    return _LEVELS.get(operator.kind, operator.kind)


@lays_out("tuple_expression tuple_pattern")
def _tuple(components: list[Tree]) -> Document:
    return Box(separated(components, [], _FILL)) if len(components) > 1 else document(components[0])


@lays_out("bracketed applied_type")
def _bracketed(opener: Token, inside: Tree, closer: Token) -> Document:
    return Box(_hugging(Node("bracketed", [opener, inside, closer]), 2) or [opener, document(inside), closer])


@lays_out("annotated")
def _annotated(opener: Token, value: Tree, colon: Token, type_: Tree, closer: Token) -> Document:
    return Box(opener, document(value), _ARGUMENT, _introduced(colon, type_), closer)


def _collection(opener: Token, elements: list[Tree], separator: Break, closer: Token) -> Document:
    return Box(
        opener,
        SPACE._replace(indent=separator.indent),
        separated(elements, [], separator),
        _BEFORE_CLOSER._replace(comment_indent=separator.indent),
        closer,
    )


@lays_out("array")
def _array(opener: Token, *parts: Tree) -> Document:
    """A table of numbers or names fills its lines. Anything else that is too long has a line for each element."""
    if len(parts) == 1:
        return Box(opener, parts[0])
    elements, _semicolon, closer = parts
    is_table = all(map(_is_plain, elements[::2]))
    return _collection(opener, elements, Break(When.NEEDED if is_table else When.TOGETHER, 3), closer)


def _is_plain(tree: Tree) -> bool:
    """A constant or a name, or a tuple of those."""
    if has_rule(tree, "negation", "positive", "bracketed"):
        return _is_plain(tree.parts[1])
    if has_rule(tree, "tuple_expression"):
        return all(map(_is_plain, tree.parts[0][::2]))
    return has_rule(tree, "number", "unit", "true", "false", "name", "qualified_name", "construct")


@lays_out("record record_pattern")
def _record(opener: Token, fields: list[Tree], *rest: Tree) -> Document:
    *wildcard, _semicolon, closer = rest
    return _collection(opener, [*fields, *wildcard], _BODY, closer)


@lays_out("record_update")
def _record_update(
    opener: Token, base: Tree, keyword: Token, fields: Tree, _semicolon: Tree, closer: Token
) -> Document:
    head: Document = [opener, SPACE, document(base), SPACE, keyword]
    return Box(head, _BODY, separated(fields, [], _BODY), _BEFORE_CLOSER, closer)


@lays_out("field_value field_pattern")
def _field(label: Tree, annotation: Tree, *given: Tree) -> Document:
    value = [SPACE, given[0], _value(given[1])] if given else []
    return Box(document(label), each_after(SPACE, [annotation]), value)


# Patterns


@lays_out("or_pattern")
def _or_pattern(alternatives: list[Tree]) -> Document:
    return Box(separated(alternatives, _FILL, SPACE))


@lays_out("alias_pattern")
def _alias_pattern(pattern: Tree, keyword: Token, name: Tree) -> Document:
    return Box(document(pattern), _FILL, keyword, SPACE, document(name))


@lays_out("aliased_tuple_pattern")
def _aliased_tuple_pattern(first: Tree, comma: Token, rest: list[Tree]) -> Document:
    return _tuple([first, comma, *rest])


@lays_out("bracketed_pattern")
def _bracketed_pattern(opener: Token, pattern: Tree, attributes: Tree, annotation: Tree, closer: Token) -> Document:
    return Box(opener, document(pattern), each_after(_ARGUMENT, [*attributes, annotation]), closer)


# Types


@lays_out("function_type")
def _function_type(*parts: Tree) -> Document:
    chain = list(parts)
    while has_rule(chain[-1], "function_type"):
        chain[-1:] = chain[-1].parts
    return Box(separated(chain, _FILL, SPACE))


@lays_out("tuple_type")
def _tuple_type(factors: list[Tree]) -> Document:
    return Box(separated(factors, _FILL, SPACE))


@lays_out("type_parameters")
def _type_arguments(opener: Token, arguments: list[Tree], closer: Token) -> Document:
    return Box(opener, _tuple(arguments), closer)


@lays_out("type_application")
def _type_application(*parts: Tree) -> Document:
    *arguments, name = parts
    return Box(_type_arguments(*arguments) if len(arguments) > 1 else document(arguments), _ARGUMENT, document(name))


@lays_out("types nonrecursive_types")
def _types(keyword: Token, attributes: Tree, *parts: Tree) -> Document:
    *nonrec, (first, *rest) = parts
    documents = [_type_declaration([keyword, document(attributes), each_after(SPACE, nonrec)], *first.parts)]
    for conjunction, other in zip(rest[::2], rest[1::2], strict=True):
        documents += [_STEP, _type_declaration(conjunction, *other.parts)]
    return Box(*documents)


def _type_declaration(keyword: Document, parameters: Tree, name: Token, definition: Tree, attributes: Tree) -> Document:
    head: Document = [keyword, each_after(SPACE, [parameters, name])]
    if not definition:
        return _with_attributes(Box(head), attributes)
    equals, *parts = definition.parts
    if len(parts) > 1:
        opener, fields, _semicolon, closer = parts
        body: Document = [SPACE, opener, _BODY, separated(fields, [], _BODY), _CLOSING._replace(ending=";"), closer]
    elif isinstance(parts[0], list):
        constructors = parts[0][::2]
        is_enumeration = all(has_rule(each, "constant_constructor") for each in constructors)
        is_simple = is_enumeration or len(constructors) <= _MOST_CASES_ON_A_LINE
        body = _alternatives(parts[0], 2, _constructor, may_share_line=is_simple)
    else:
        body = [_BODY, document(parts[0])]
    return _with_attributes(Box(head, SPACE, equals, body), attributes)


def _constructor(name: Token, *parts: Tree) -> Document:
    *payload, attributes = parts
    return [name, each_after(SPACE, payload), each_after(_ARGUMENT, attributes)]


@lays_out("field_declaration")
def _field_declaration(first: Token, *parts: Tree) -> Document:
    *words, type_, attributes = parts
    return Box(first, each_after(SPACE, words), each_after(_ARGUMENT, [type_, *attributes]))
