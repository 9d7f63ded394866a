"""Describes the contents of a manifest in words, for both the Inspector page and the terminal."""

from collections import Counter
from types import MappingProxyType
from typing import Any

from sarekc.ir.operators import BinaryOp

Json = dict[str, Any]

ACCESSES = MappingProxyType(
    {"read": "read", "write": "written", "read_write": "read and written", "none": "not accessed", None: ""}
)
FUSIONS = MappingProxyType(
    {"vertical": "fused vertically", "horizontal": "fused horizontally", "both": "fused both ways"}
)
_OPERATORS = frozenset(operator.value for operator in BinaryOp)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def members(kernel: Json) -> str:
    counts: Counter[str] = Counter(kernel["members"])
    return ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in counts.items())


def block(kernel: Json) -> str:
    shape = " x ".join(map(str, kernel["default_block"])).removesuffix(" x 1").removesuffix(" x 1")
    return f"{shape}, {'fixed' if kernel['block'] else 'by default'}{'; whole warps' if kernel['whole_warps'] else ''}"


def grid(kernel: Json) -> str:
    return ", ".join(map(formula, kernel["grid"] or ())) or "none of its own; a launch must give one"


def shared_memory(kernel: Json) -> str:
    return counted(kernel["shared_bytes"], "byte") if kernel["shared_bytes"] else "none"


def needs(kernel: Json) -> dict[str, list[str]]:
    """Groups the targets by a description of what each needs for the kernel, or of why it rejects the kernel."""
    alike: dict[str, list[str]] = {}
    for name, target in kernel["targets"].items():
        if target["refusal"]:
            verdict = f"refused: {target['refusal']}"
        else:
            wanted = list(target["features"])
            if target["shared_bytes"] != kernel["shared_bytes"]:
                wanted.append(f"{counted(target['shared_bytes'], 'byte')} of shared memory in all")
            verdict = f"needs {', '.join(wanted)}" if wanted else "no optional features"
        alike.setdefault(verdict, []).append(name)
    return alike


def formula(node: Json, *, is_operand: bool = False) -> str:
    operation, arguments = node["op"], node.get("args", ())
    if operation in _OPERATORS:
        left, right = arguments
        is_run = operation == left["op"] and operation in ("+", "*")
        text = f"{formula(left, is_operand=not is_run)} {operation} {formula(right, is_operand=True)}"
        return f"({text})" if is_operand else text
    match operation:
        case "const":
            return str(node["value"])
        case "param":
            return str(node["name"])
        case "length":
            return f"length({node['name']})"
        case "block_dim":
            return f"block_dim_{'xyz'[node['axis']]}"
        case "field":
            return f"{formula(arguments[0], is_operand=True)}.{node['index']}"
        case "cover" if all(each["op"] == "length" for each in arguments[1:]) and arguments[0]["op"] == "block_dim":
            names = [each["name"] for each in arguments[1:]]
            return f"a thread for each element of {'the longest of ' * (len(names) > 1)}{', '.join(names)}"
        case "cover":
            width, *lengths = (formula(each, is_operand=True) for each in arguments)
            return f"ceil({lengths[0] if len(lengths) == 1 else 'max(' + ', '.join(lengths) + ')'} / {width})"
    name = node["type"] if operation == "convert" else node.get("name", operation)
    return f"{name}({', '.join(map(formula, arguments))})" if arguments else str(name)
