"""The syntax tree as an indented outline, for `--emit ast`."""

from sarekc.diagnostics.span import Span
from sarekc.syntax import ast

# Past this the outline stops moving right, so that its size stays in proportion to the tree's.
_DEEPEST_INDENT = 60


def tree_text(file: ast.File) -> str:
    """Prints one node on each line, with its place and its plain fields.

    Its children follow, each under the name of its field.
    """
    lines = []
    pending: list[tuple[int, str, object]] = [(0, "", item) for item in reversed(file.items)]
    while pending:
        depth, label, node = pending.pop()
        words, children = _describe(node)
        lines.append(f"{'  ' * min(depth, _DEEPEST_INDENT)}{label}{' '.join(words)}\n")
        pending += [(depth + 1, name, child) for name, child in reversed(children)]
    return "".join(lines)


def _describe(node: object) -> tuple[list[str], list[tuple[str, object]]]:
    if isinstance(node, tuple):
        return ["-"], [("", item) for item in node]
    if not hasattr(node, "__match_args__"):
        return [ascii(node)], []
    if isinstance(node, ast.Name):
        return ["Name", str(node), _place(node.span)], []
    words, places, children = [type(node).__name__], [], []
    for name in node.__match_args__:
        value = getattr(node, name)
        if isinstance(value, Span):
            places.append(_place(value))
        elif isinstance(value, tuple):
            children += [(f"{name}: ", item) for item in value]
        elif hasattr(value, "__match_args__"):
            children.append((f"{name}: ", value))
        elif value is not None:
            words.append(f"{name}={ascii(value) if isinstance(value, str) else value}")
    return [*words, *places[-1:]], children


def _place(span: Span) -> str:
    return f"@{span.line}:{span.column}"
