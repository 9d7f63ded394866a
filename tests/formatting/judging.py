"""What must hold of any formatted file. Nothing here uses the formatter's own reading of tokens or comments."""

from sarekc.diagnostics.span import Source, Span
from sarekc.formatting import format_source
from sarekc.lint.indentation import misleading_indentation
from sarekc.stack import on_deep_stack
from sarekc.syntax.parser import parse_file


def formatted(text):
    return format_source(Source("k.sarek", text))


def shape(node):
    """A syntax tree without its positions."""
    if isinstance(node, Span):
        return None
    if isinstance(node, tuple):
        return [shape(each) for each in node]
    if hasattr(node, "__match_args__"):
        return [type(node).__name__, *(shape(getattr(node, name)) for name in node.__match_args__)]
    return node


def outline(comment):
    """A comment's lines, and how the later ones are indented among themselves."""
    lines = comment.split("\n")
    indents = [len(line.expandtabs()) - len(line.expandtabs().lstrip()) for line in lines[1:] if line.strip()]
    return [line.lstrip() or line for line in lines], [each - indents[0] for each in indents]


@on_deep_stack
def judged(text):
    """Returns the formatted text, if it has the same tree and comments, does not mislead, and is a fixed point."""
    result = formatted(text)
    source = Source("k.sarek", result)
    after = parse_file(source)
    before = after if result == text else parse_file(Source("k.sarek", text))
    assert shape(after.items) == shape(before.items)
    assert [outline(each.text) for each in after.comments] == [outline(each.text) for each in before.comments]
    assert result == text or formatted(result) == result
    assert [(each.span, each.message) for each in misleading_indentation(after, source)] == [], result
    return result
