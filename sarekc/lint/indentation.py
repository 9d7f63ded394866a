"""Warns where the layout of a program says one thing and its grammar another.

A branch of an `if` ends at the first `;`, but a `let`, a case and a `fun` reach as far as they can. An `else` and a
case belong to the nearest `if` and `match`. So each of these looks as if it meant something else:

    if c then          if c then               if c then           match x with
      a;                 let x = 1 in            if d then a       | A ->
      b                  a x;                  else b                match y with
                       b                                             | C -> a
                                                                   | _ -> b

Brackets settle the matter for a reader, unless they start a branch's line, and so look like its first statement's. The
flat style is not blamed, in which all that follows an `else` or a last case is left unindented from its first line.
"""

from collections.abc import Iterator
from itertools import pairwise

from sarekc.diagnostics.diagnostic import Diagnostic, Note
from sarekc.diagnostics.span import Source, Span
from sarekc.lint.layout import Layout
from sarekc.syntax import ast


def misleading_indentation(file: ast.File, source: Source) -> Iterator[Diagnostic]:
    layout = Layout(source)
    for node in ast.walk(file.items):
        match node:
            case ast.Block():
                yield from _statements_outside_branches(layout, node)
            case ast.If():
                yield from _statement_inside_branch(layout, node)
                yield from _dangling_elses(layout, node)
            case ast.Match():
                yield from _statement_inside_case(layout, node)
                yield from _captured_case(layout, node)
            case ast.Apply(ast.Name((), "@@" | "|>"), (_, ast.Function() as function)):
                yield from _statement_inside_function(layout, function)


def _warning(message: str, span: Span, hint: str, note: str, keyword: Span) -> Diagnostic:
    return Diagnostic("misleading-indentation", message, span, hint, (Note(note, keyword),), severity="warning")


def _last_part(node: ast.Step) -> ast.Expression | None:
    match node:
        case ast.If():
            return node.otherwise or node.then
        case ast.Match():
            return node.cases[-1].body
        case ast.Function():
            return node.body
        case ast.Block():
            return node.result
        case ast.Store():
            return node.value
        case ast.Apply():
            return node.arguments[-1]
        case ast.Attributed() if node.expression.span.end == node.span.end:
            return node.expression
    return None


def _open_ends(layout: Layout, node: ast.Step | None) -> Iterator[ast.Step]:
    """A node, its last part, the last part of that, and so on until one is in brackets."""
    while node is not None and not _is_closed(layout, node):
        yield node
        node = _last_part(node)


def _is_closed(layout: Layout, node: ast.Step) -> bool:
    opens_module = isinstance(node, ast.Block) and isinstance(node.steps[0], ast.Open)
    return layout.is_bracketed(node.span) or (opens_module and layout.kind(layout.first(node.span)) == "UPPER")


def _statements_outside_branches(layout: Layout, block: ast.Block) -> Iterator[Diagnostic]:
    """Finds each statement that follows an `if`, but is laid out as a part of its last branch."""
    for step, following in pairwise((*block.steps, block.result)):
        start = layout.opening(following.span)
        # A bracket before the first step may be the block's own, so it is the `;` that shows the step to be open.
        if layout.kind(start - 1) != ";" or layout.span(start - 2).end != step.span.end:
            continue
        conditions = [part for part in (step, *_open_ends(layout, _last_part(step))) if isinstance(part, ast.If)]
        if not conditions:
            continue
        branch = conditions[-1].otherwise or conditions[-1].then
        keyword, body = layout.first(conditions[0].span), layout.opening(branch.span)
        if layout.is_bracketed(branch.span) and not (layout.leads(body) and layout.leads(start)):
            continue
        if layout.leads(start):
            looks = "is indented"
            misleads = layout.column(start) > layout.column(keyword) or (
                layout.leads(body) and layout.column(start) >= layout.column(body) > layout.indentation(keyword)
            )
        else:
            looks = "shares a line with the branch before it,"
            # A whole function or loop on one line has no layout to go by.
            has_layout = layout.leads(layout.first(step.span)) or layout.line(keyword) != layout.line(start)
            misleads = has_layout and layout.line(start) == layout.line(start - 2)
        if misleads:
            yield _warning(
                f"this {looks} as if it were inside the `if`, but it runs whatever the condition",
                _first_line(layout, start, following.span),
                "to make it conditional, put `begin` and `end` around the branch; otherwise line it up under the `if`",
                "a branch of this `if` ends at the first `;`",
                layout.span(keyword),
            )


def _statement_inside_branch(layout: Layout, condition: ast.If) -> Iterator[Diagnostic]:
    keyword = layout.first(condition.span)
    branch = condition.otherwise or condition.then
    word = layout.anchor(layout.opening(branch.span) - 1)
    margin = layout.column(word if layout.leads(word) else layout.anchor(keyword))
    if span := _dedented_statement(layout, branch, margin):
        yield _warning(
            "this is indented as if it came after the `if`, but it is inside the branch",
            span,
            "to run it whatever the condition, put `begin` and `end` around the branch before it; otherwise indent it",
            "this `let` reaches past every `;` that follows",
            layout.span(layout.first(branch.span)),
        )


def _statement_inside_case(layout: Layout, choice: ast.Match) -> Iterator[Diagnostic]:
    keyword = layout.span(layout.first(choice.span))
    if span := _dedented_statement(layout, choice.cases[-1].body, _margin_of_last_case(layout, choice)):
        yield _warning(
            f"this is indented as if it came after the `{keyword.text}`, but it is inside the last case",
            span,
            f"to run it after every case, put brackets around the `{keyword.text}`; otherwise indent it",
            "this case reaches past every `;` that follows",
            choice.cases[-1].pattern.span,
        )


def _statement_inside_function(layout: Layout, function: ast.Function) -> Iterator[Diagnostic]:
    keyword = layout.first(function.span)
    if layout.is_bracketed(function.span):
        return
    if span := _dedented_statement(layout, function.body, layout.indentation(keyword)):
        yield _warning(
            "this is indented as if it came after the `fun`, but it is inside its body",
            span,
            "to run it once, after the call, put brackets around the `fun`; otherwise indent it",
            "this `fun` reaches past every `;` that follows",
            layout.span(keyword),
        )


def _dedented_statement(layout: Layout, body: ast.Expression, margin: int) -> Span | None:
    """The first statement of a body that has come back to the column `margin` of the construct that holds it."""
    if not isinstance(body, ast.Block) or _is_closed(layout, body):
        return None
    first = layout.first(body.span)
    if layout.leads(first):
        margin = min(margin, layout.column(first) - 1)
    for step in (*body.steps[1:], body.result):
        start = layout.opening(step.span)
        if layout.leads(start) and layout.column(start) <= margin:
            # Nobody takes what follows an `in` to be outside its `let`.
            return _first_line(layout, start, step.span) if layout.kind(start - 1) == ";" else None
    return None


def _dangling_elses(layout: Layout, outer: ast.If) -> Iterator[Diagnostic]:
    if outer.otherwise is not None:
        return
    for inner in _open_ends(layout, outer.then):
        if not isinstance(inner, ast.If):
            continue
        if inner.otherwise is None:
            return
        word = layout.opening(inner.otherwise.span) - 1
        keyword = layout.first(inner.span)
        if _lines_up_outside(layout, layout.anchor(word), keyword, layout.anchor(layout.first(outer.span))):
            yield _warning(
                "this `else` is lined up with an outer `if`, but it belongs to the nearest one",
                layout.span(word),
                "to give it to the outer `if`, put `begin` and `end` around the inner one; otherwise indent it",
                "it belongs to this `if`",
                layout.span(keyword),
            )
            return


def _captured_case(layout: Layout, outer: ast.Match) -> Iterator[Diagnostic]:
    inner = next((part for part in _open_ends(layout, outer.cases[-1].body) if isinstance(part, ast.Match)), None)
    if inner is None:
        return
    first = _start_of_case(layout, inner.cases[0])
    margin = _margin_of_last_case(layout, outer)
    if layout.leads(first):
        # A first case with no bar is often set two columns in, under the patterns of the others.
        margin = min(margin, layout.column(first) - (1 if layout.kind(first) == "|" else 3))
    keyword = layout.span(layout.first(inner.span))
    for case in inner.cases[1:]:
        bar = _start_of_case(layout, case)
        if layout.leads(bar) and layout.column(bar) <= margin:
            yield _warning(
                f"this case is lined up with those of an outer match, but it belongs to the nearest `{keyword.text}`",
                layout.span(bar).to(case.pattern.span),
                f"to give it to the outer match, put brackets around the inner `{keyword.text}`; otherwise indent it",
                f"it belongs to this `{keyword.text}`",
                keyword,
            )
            return


def _lines_up_outside(layout: Layout, word: int, inner: int, outer: int) -> bool:
    if not layout.leads(word) or layout.column(word) > layout.column(outer):
        return False
    return layout.line(inner) == layout.line(outer) or layout.column(word) < layout.indentation(inner)


def _start_of_case(layout: Layout, case: ast.Case) -> int:
    start = layout.opening(case.pattern.span)
    return start - (layout.kind(start - 1) == "|")


def _margin_of_last_case(layout: Layout, choice: ast.Match) -> int:
    start = _start_of_case(layout, choice.cases[-1])
    return layout.column(start if layout.leads(start) else layout.anchor(layout.first(choice.span)))


def _first_line(layout: Layout, start: int, statement: Span) -> Span:
    whole = layout.span(start).to(statement)
    return whole._replace(end=whole.start + len(whole.text.partition("\n")[0].rstrip()))
