"""Writes a formula of the manifest for people, in a notation that is close to Sarek's."""

from typing import Any

from sarekc.ir.operators import COMPARISONS, SHORT_CIRCUITS, BinaryOp

Json = dict[str, Any]

# An operand needs no brackets if its rank is higher than its operator's. Mixed arithmetic always has them.
_RANKS = {"if": 0} | {op.value: 1 if op in SHORT_CIRCUITS else 2 if op in COMPARISONS else 3 for op in BinaryOp}
_ATOM = 4
_ASSOCIATIVE = ("+", "*", "&&", "||")


def formula_text(node: Json) -> str:
    operation, arguments = node["op"], node.get("args", ())
    match operation:
        case "if":
            return "if {} then {} else {}".format(*(_operand(each, _RANKS["if"]) for each in arguments))
        case _ if operation in _RANKS:
            (left, right), rank = arguments, _RANKS[operation]
            is_run = operation == left["op"] and operation in _ASSOCIATIVE
            return f"{formula_text(left) if is_run else _operand(left, rank)} {operation} {_operand(right, rank)}"
        case "const":
            return str(node["value"]).lower()
        case "param":
            return str(node["name"])
        case "length":
            return f"length({node['name']})"
        case "block_dim" | "grid_dim":
            return f"{operation}_{'xyz'[node['axis']]}"
        case "field":
            return f"{_operand(arguments[0])}.{node['index']}"
        case "cover":
            width, *lengths = map(_operand, arguments)
            return f"ceil({lengths[0] if len(lengths) == 1 else 'max(' + ', '.join(lengths) + ')'} / {width})"
    name = node["type"] if operation == "convert" else node.get("name", operation)
    return f"{name}({', '.join(map(formula_text, arguments))})" if arguments else str(name)


def _operand(node: Json, above: int = _ATOM - 1) -> str:
    text = formula_text(node)
    return text if _RANKS.get(node["op"], _ATOM) > above else f"({text})"
