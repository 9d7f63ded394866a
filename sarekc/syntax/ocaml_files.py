"""Finds Sarek's parts in an OCaml host file, and skips the rest.

The host's OCaml is never parsed. Brackets and the words that start definitions are enough to tell where each
definition ends, and only the tokens of kernels and marked definitions go to the parser. Scopes are kept: a `struct`
becomes a module, and so does an expression that opens or defines something for a kernel inside it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from sarekc.diagnostics.diagnostic import CompileError, Diagnostic, error
from sarekc.diagnostics.limits import MAX_BRACKET_DEPTH, MAX_SYNTAX_ERRORS
from sarekc.diagnostics.span import Source, Span
from sarekc.syntax import ast
from sarekc.syntax.lexer import CLOSERS, LETS, PHRASE_ENDS, Token, with_end_token
from sarekc.syntax.skipped import skipped_host_item, skipped_text

ParseItems = Callable[[list[Token]], ast.File]

_LETS = LETS | {"LET_EXTENSION"}
_DEFINITIONS = _LETS | {"type", "module", "open", "include", "exception", "external", "class", "val"}
_CLOSING = frozenset(CLOSERS.values())
_ATTRIBUTES = ("ATTRIBUTE", "ITEM_ATTRIBUTE")
_SAREK_ATTRIBUTES = frozenset(
    ("sarek.type", "sarek.type_private", "sarek.module", "sarek.module_private", "sarek.device")
)
_UNNAMED_SCOPE = "struct"  # A keyword, so that no program can name it.


def scan_host_file(source: Source, tokens: list[Token], parse: ParseItems) -> ast.File:
    """Raises `CompileError` if the structure of the whole file is unknown, or the errors reach their limit."""
    last = tokens[-2:][0]
    if last.kind == "OPEN_STRING":
        # The missing quote may be that of any string, and after it code and strings have changed places.
        raise CompileError(parse(tokens[-2:]).errors)
    scanner = _HostFileScanner(source, tokens, parse)
    items = scanner.scan(0, len(tokens) - 1, None)
    if last.kind == "OPEN_COMMENT":
        # The rest of the file is hidden, and kernels in it would silently go missing.
        scanner.errors += parse(tokens[-2:]).errors
        items.append(skipped_text(source, last.start, last.end))
    if len(scanner.errors) >= MAX_SYNTAX_ERRORS:
        raise CompileError(scanner.errors[:MAX_SYNTAX_ERRORS])
    errors = tuple(dict.fromkeys(scanner.errors))
    taken = {kernel.name for kernel in _kernels(items) if isinstance(kernel, ast.Kernel)}
    return ast.File(
        _with_unique_kernel_names(items, taken, {}),
        is_host=True,
        host_names=frozenset(scanner.host_names),
        errors=errors,
    )


def _find_ends(source: Source, tokens: list[Token]) -> dict[int, int]:
    """Where each bracket and definition ends: at its closing bracket or its `in`, or at what starts after it."""
    ends: dict[int, int] = {}
    pending: list[int] = []

    def end_definitions(index: int) -> None:
        while pending and tokens[pending[-1]].kind in _DEFINITIONS:
            ends[pending.pop()] = index

    for index, token in enumerate(tokens):
        kind = token.kind
        if kind in _DEFINITIONS:
            starts_item = _starts_item(tokens, index)
            if starts_item:
                end_definitions(index)
            if starts_item or kind in _LETS:
                pending.append(index)
        elif kind == "in":
            if pending and tokens[pending[-1]].kind in _LETS:
                ends[pending.pop()] = index
        elif kind in _CLOSING:
            end_definitions(index)
            if pending:
                ends[pending.pop()] = index
        elif kind in (";;", "FLOATING_ATTRIBUTE") or token.text.startswith("[%%"):
            end_definitions(index)
        if kind in CLOSERS:
            pending.append(index)
        if len(pending) > MAX_BRACKET_DEPTH:
            message = f"definitions and brackets are nested deeper than the limit of {MAX_BRACKET_DEPTH:,}"
            raise error("limit", message, Span(source, token.start, token.end))
    return ends | dict.fromkeys(pending, len(tokens) - 1)


def _starts_item(tokens: list[Token], index: int) -> bool:
    """Whether this keyword starts a definition. Inside an expression it could not directly follow a finished phrase."""
    if index == 0:
        return True
    kind, previous = tokens[index].kind, tokens[index - 1]
    if previous.kind == ";":
        return kind not in _LETS
    if previous.kind == "]" and _follows_keyword(tokens, index - 1):
        return False
    return previous.kind in PHRASE_ENDS or previous.kind in (";;", "struct", "sig")


def _follows_keyword(tokens: list[Token], closer: int) -> bool:
    """Whether this `]` ends a bare attribute on a keyword, as in `begin[@inline] let ...`."""
    return closer >= 2 and tokens[closer - 1].kind == "ATTRIBUTE" and tokens[closer - 2].kind not in PHRASE_ENDS


class _HostFileScanner:
    """A walk over a host file's tokens, which collects Sarek's items, their errors and the names that OCaml binds."""

    def __init__(self, source: Source, tokens: list[Token], parse: ParseItems) -> None:
        self.source = source
        self.tokens = tokens
        self.parse = parse
        self.ends = _find_ends(source, tokens)
        self.starts = {end: start for start, end in self.ends.items() if tokens[start].kind == "ATTRIBUTE"}
        self.errors: list[Diagnostic] = []
        self.host_names: set[str] = set()

    def scan(self, start: int, stop: int, name: Token | None, *, in_let: bool = False) -> list[ast.Item]:
        """Returns Sarek's items in a range of tokens. `name` is that of the nearest enclosing `let` that has one."""
        items: list[ast.Item] = []
        outer_name = name
        index = start
        while index < stop:
            token = self.tokens[index]
            if in_let and (index == start or token.kind == "and"):
                name = self._bound_name(index + (token.kind == "and")) or outer_name
            if token.kind in ("fun", "for"):
                self._record_host_names(index + 1)
            if index not in self.ends:
                index += 1
                continue
            end = self.ends[index]
            if token.kind == "[%kernel":
                items += self._embedded_kernel(index, name)
            elif token.kind in _DEFINITIONS:
                items += self._definition(index, end, name)
            elif token.kind not in (*_ATTRIBUTES, "FLOATING_ATTRIBUTE", "sig"):
                items += self._scope(self.scan(index + 1, end, name), index)
            index = max(end, index + 1)
        return items

    def _definition(self, start: int, end: int, name: Token | None) -> list[ast.Item]:
        kind = self.tokens[start].kind
        if kind == "let" and self._kind(start + 1) in ("open", "module"):
            start += 1
            kind = self._kind(start)
        if kind in ("open", "include"):
            return self._open(start, end, name)
        if kind == "module":
            return self._module(start, end, name)
        is_marked = any(self.tokens[index].text in _SAREK_ATTRIBUTES for index in self._attributes(start + 1, end))
        if kind in LETS - {"let"} or (is_marked and kind in ("let", "type")):
            return [_marked_part(item) for item in self._parsed(self.tokens[start:end])]
        if kind == "external":
            self._record_host_names(start + 1)
        return self._scope(self.scan(start + 1, end, name, in_let=kind in _LETS), start)

    def _open(self, start: int, end: int, name: Token | None) -> list[ast.Item]:
        body = self._after_attributes(start + 1 + (self._kind(start + 1) == "!"))
        if self._kind(body) == "struct":
            return self.scan(body + 1, self.ends[body], name)
        if path := self._path(body, end):
            return [ast.Open(path, path.span, is_lenient=True)]
        return self._scope(self.scan(body, end, name), start)

    def _module(self, start: int, end: int, name: Token | None) -> list[ast.Item]:
        """One module, or each of `module rec A ... and B ...`."""
        items: list[ast.Item] = []
        label = _UNNAMED_SCOPE
        for index in self._outermost(start + 1, end):
            token, previous = self.tokens[index], self.tokens[index - 1]
            if token.kind == "UPPER" and previous.kind in ("module", "rec", "and", "]"):
                label = token.text
                if self._kind(index + 1) == "=" and (path := self._path(index + 2, end)):
                    items.append(ast.Module(label, path, self._span(index), is_lenient=True))
            elif token.kind == "struct" or (previous.kind, token.kind, self._kind(index + 1)) == ("=", "(", "struct"):
                struct = index + (token.kind == "(")
                body = self.scan(struct + 1, self.ends[struct], name)
                if not all(isinstance(item, ast.Open | ast.Module) and item.is_lenient for item in body):
                    items.append(ast.Module(label, tuple(body), self._span(struct)))
            elif token.kind in ("(", "EXTENSION"):
                items += self._scope(self.scan(index + 1, self.ends[index], name), index)
        return items

    def _embedded_kernel(self, start: int, name: Token | None) -> list[ast.Item]:
        """Parses it as if it were `let name = [%kernel ...]`, with the attributes that follow it."""
        opener = self.tokens[start]
        end = self.ends[start] + 1
        after = end
        while self._kind(after) == ")":
            after += 1
        attributes: list[Token] = []
        if start >= 3 and self.tokens[start - 2] is name:
            first = start - 2
            while self._kind(first - 1) == "]" and first - 1 in self.starts:
                first = self.starts[first - 1]
            attributes = self.tokens[first : start - 2]
        heading = [
            opener._replace(kind="let"),
            *attributes,
            name or opener._replace(kind="LOWER", text="kernel"),
            opener._replace(kind="="),
        ]
        kernel = [token for token in self.tokens[start:end] if token is not self.tokens[-1]]
        return self._parsed([*heading, *kernel, *self.tokens[after : self._after_attributes(after)]])

    def _scope(self, items: list[ast.Item], start: int) -> list[ast.Item]:
        """Puts an expression's definitions in an unnamed module, since only the kernels there can see them."""
        if not any(_kernels(items)):
            return []
        if all(map(_is_kernel, items)):
            return items
        return [ast.Module(_UNNAMED_SCOPE, tuple(items), self._span(start))]

    def _parsed(self, tokens: list[Token]) -> list[ast.Item]:
        """Parses one definition. After an error, all of it is skipped."""
        if len(self.errors) >= MAX_SYNTAX_ERRORS:
            return []
        part = self.parse(with_end_token(tokens))
        self.errors += part.errors
        return [skipped_host_item(self.source, tokens)] if part.errors else list(part.items)

    def _bound_name(self, start: int) -> Token | None:
        """The name of the binding that starts here, unless it binds `()`, `_`, a tuple or the like."""
        start = self._after_attributes(start)
        start += self._kind(start) == "rec"
        self._record_host_names(start)
        if self._kind(start) == "(" and self._kind(start + 2) in (":", ")"):
            start += 1
        return self.tokens[start] if self._kind(start) == "LOWER" and self._kind(start + 1) != "," else None

    def _record_host_names(self, start: int) -> None:
        """Records the names from here to the `=` or `->`, except for those in types."""
        in_type = False
        for index in range(start, len(self.tokens)):
            token = self.tokens[index]
            if token.kind in ("=", "->", "fun", "for") or token.kind in _LETS:
                return
            in_type = token.kind == ":" or (in_type and token.kind != ")")
            if token.kind == "LOWER" and not in_type:
                self.host_names.add(token.text)

    def _path(self, start: int, end: int) -> ast.Name | None:
        """The module path `A.B.C` that starts here, if only attributes follow it before `end`."""
        last = start
        while self._kind(last + 1) == "." and self._kind(last + 2) == "UPPER":
            last += 2
        if self._kind(start) != "UPPER" or self._after_attributes(last + 1) < end:
            return None
        *modules, name = (token.text for token in self.tokens[start : last + 1 : 2])
        return ast.Name(tuple(modules), name, self._span(start).to(self._span(last)))

    def _outermost(self, start: int, stop: int) -> Iterator[int]:
        """The tokens of a range that are not inside a bracket or definition in it."""
        index = start
        while index < stop:
            yield index
            index = max(self.ends.get(index, 0), index + 1)

    def _attributes(self, start: int, stop: int) -> Iterator[int]:
        """A definition's own attributes, with one inside the brackets of `let (f [@sarek.module]) = ...`."""
        indices = [*self._outermost(start, stop), *([start + 2] if self._kind(start) == "(" else [])]
        return (index for index in indices if self._kind(index) in _ATTRIBUTES)

    def _after_attributes(self, index: int) -> int:
        while self._kind(index) in _ATTRIBUTES:
            index = self.ends[index] + 1
        return min(index, len(self.tokens) - 1)

    def _kind(self, index: int) -> str:
        return self.tokens[min(index, len(self.tokens) - 1)].kind

    def _span(self, index: int) -> Span:
        return Span(self.source, self.tokens[index].start, self.tokens[index].end)


def _marked_part(item: ast.Item) -> ast.Item:
    """Keeps the marked types of `type a = ... and b = ...`, without the attributes that are meant for other tools."""
    if not isinstance(item, ast.Types):
        return item
    declarations = (
        replace(declaration, attributes=marks)
        for declaration in item.declarations
        if (marks := tuple(attribute for attribute in declaration.attributes if attribute.name in _SAREK_ATTRIBUTES))
    )
    return replace(item, declarations=tuple(declarations))


def _is_kernel(item: ast.Item) -> bool:
    if isinstance(item, ast.Skipped):
        return any(namespace == "kernel" for namespace, _ in item.names)
    return isinstance(item, ast.Kernel)


def _kernels(items: list[ast.Item] | tuple[ast.Item, ...]) -> Iterator[ast.Item]:
    for item in items:
        if _is_kernel(item):
            yield item
        elif isinstance(item, ast.Module) and not isinstance(item.body, ast.Name):
            yield from _kernels(item.body)


def _with_unique_kernel_names(
    items: list[ast.Item] | tuple[ast.Item, ...], taken: set[str], numbers: dict[str, int]
) -> tuple[ast.Item, ...]:
    """The second kernel called `k` becomes `k_2`, or the next such name that no other kernel has."""
    result: list[ast.Item] = []
    for item in items:
        if isinstance(item, ast.Module) and not isinstance(item.body, ast.Name):
            item = replace(item, body=_with_unique_kernel_names(item.body, taken, numbers))
        elif isinstance(item, ast.Kernel):
            number = numbers.get(item.name, 0) + 1
            while number > 1 and f"{item.name}_{number}" in taken:
                number += 1
            numbers[item.name] = number
            if number > 1:
                item = replace(item, name=f"{item.name}_{number}")
                taken.add(item.name)
        result.append(item)
    return tuple(result)
