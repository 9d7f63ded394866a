"""Writes a formula of the manifest for people, in a notation that is close to Sarek's."""

from typing import Any

from sarekc.ir.operators import COMPARISONS, SHORT_CIRCUITS, BinaryOp

Json = dict[str, Any]

# An operand needs no brackets if its rank is higher than its operator's. Mixed arithmetic always has them.
_RANKS = {"if": 0} | {op.value: 1 if op in SHORT_CIRCUITS else 2 if op in COMPARISONS else 3 for op in BinaryOp}
_RANKS["has_tag"] = _RANKS["="]
_ATOM = 4
_ASSOCIATIVE = ("+", "*", "&&", "||")


def formula_text(node: Json, types: Json) -> str:
    """`types` is the manifest's table, which has the names of fields and cases."""
    operation, arguments = node["op"], node.get("args", ())

    def text(part: Json) -> str:
        return formula_text(part, types)

    def operand(part: Json, above: int = _ATOM - 1) -> str:
        return text(part) if _RANKS.get(part["op"], _ATOM) > above else f"({text(part)})"

    def case_of(variant: Json) -> str:
        return str(types[variant["type"]]["cases"][node["tag"]]["name"])

    match operation:
        case "if":
            return "if {} then {} else {}".format(*(operand(each, _RANKS["if"]) for each in arguments))
        case "has_tag":
            return f"{operand(arguments[0])} is {case_of(arguments[0])}"
        case _ if operation in _RANKS:
            (left, right), rank = arguments, _RANKS[operation]
            is_run = operation == left["op"] and operation in _ASSOCIATIVE
            return f"{text(left) if is_run else operand(left, rank)} {operation} {operand(right, rank)}"
        case "const":
            return str(node["value"]).lower()
        case "param" | "counter":
            return str(node["name"])
        case "length" | "misalignment":
            return f"{operation}({node['name']})"
        case "dimension" | "stride":
            return f"{'dim' if operation == 'dimension' else operation}({node['name']}, {node['axis']})"
        case "block_dim" | "grid_dim":
            return f"{operation}_{'xyz'[node['axis']]}"
        case "field":
            owner, index = types[arguments[0]["type"]], node["index"]
            return f"{operand(arguments[0])}.{index if owner['kind'] == 'tuple' else owner['fields'][index]['name']}"
        case "record" if types[node["type"]]["kind"] == "record":
            fields = zip(types[node["type"]]["fields"], map(text, arguments), strict=True)
            return "{ " + "; ".join(f"{field['name']} = {value}" for field, value in fields) + " }"
        case "record":
            name = ""
        case "variant":
            name = case_of(node)
        case "payload":
            return f"{operand(arguments[0])}.{case_of(arguments[0])}"
        case "cover":
            width, *lengths = map(operand, arguments)
            return f"ceil({lengths[0] if len(lengths) == 1 else 'max(' + ', '.join(lengths) + ')'} / {width})"
        case _:
            name = str(node["type"] if operation == "convert" else node.get("name", operation))
    return f"{name}({', '.join(map(text, arguments))})" if arguments else name
