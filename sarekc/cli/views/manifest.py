"""A manifest as a person reads it."""

from collections.abc import Sequence
from typing import Any

from sarekc.cli.console import bold, counted, doubtful, faint, good, table
from sarekc.ir.operators import BinaryOp

Json = dict[str, Any]

_ACCESSES = {"read": "read", "write": "written", "read_write": "read and written", "none": "not accessed", None: ""}
_FUSIONS = {"vertical": "fused vertically", "horizontal": "fused horizontally", "both": "fused both ways"}
_OPERATORS = frozenset(operator.value for operator in BinaryOp)


def manifest_lines(manifest: Json) -> list[str]:
    sections = [*map(_kernel, manifest["kernels"]), *map(_pipeline, manifest["pipelines"])]
    return [line for section in sections for line in ("", *section)][1:] or ["There are no kernels or pipelines."]


def _kernel(kernel: Json) -> list[str]:
    grid = kernel["grid"] and ", ".join(map(_formula, kernel["grid"]))
    block = f"{_shape(kernel['default_block'])}, {'fixed' if kernel['block'] else 'by default'}"
    facts = {
        "made from": [", ".join(kernel["members"])] if kernel["members"] else [],
        "entry": [kernel["entry"]] if kernel["entry"] != kernel["name"] else [],
        "parameters": _parameters(kernel["params"]),
        "block": [block + ("; whole warps" if kernel["whole_warps"] else "")],
        "grid": [grid or "none of its own; a launch must give one"],
        "shared memory": [counted(kernel["shared_bytes"], "byte") if kernel["shared_bytes"] else "none"],
        "modes": [f"fp {kernel['fp']}, bounds {kernel['bounds']}"],
        "fusion": [good("fusable") if kernel["fusable"] else f"{doubtful('not fusable')}: {kernel['fusion_refusal']}"],
        "targets": _targets(kernel),
    }
    return _section("kernel", kernel["name"], facts)


def _targets(kernel: Json) -> list[str]:
    """Targets with the same needs share a line."""
    alike: dict[str, list[str]] = {}
    for name, target in kernel["targets"].items():
        if target["refusal"]:
            verdict = f"{doubtful('refused')}: {target['refusal']}"
        else:
            needs = list(target["features"])
            if target["shared_bytes"] != kernel["shared_bytes"]:
                needs.append(f"{counted(target['shared_bytes'], 'byte')} of shared memory in all")
            verdict = f"needs {', '.join(needs)}" if needs else "no optional features"
        alike.setdefault(verdict, []).append(name)
    return table([[", ".join(names), verdict] for verdict, names in alike.items()])


def _pipeline(pipeline: Json) -> list[str]:
    calls = pipeline["calls"]
    temporaries = [
        [each["name"], f"{each['type']} of {_formula(each['length'])}"] for each in pipeline["temporaries"]
    ] + [[name, good("removed by fusion")] for name in pipeline["removed_temporaries"]]
    launches = [
        [f"{number}.", bold(launch["kernel"]), _members(launch, calls)]
        for number, launch in enumerate(pipeline["launches"], 1)
    ]
    neighbours = [
        [
            ", ".join(calls[index] for index in pair["calls"]),
            doubtful("kept apart") if pair["fusion"] == "none" else good(_FUSIONS[pair["fusion"]]),
            pair["reason"],
        ]
        for pair in pipeline["neighbours"]
    ]
    summary = f"{counted(len(calls), 'call')} in {counted(len(launches), 'launch', 'launches')}"
    facts = {
        "parameters": _parameters(pipeline["params"]),
        "temporaries": table(temporaries),
        "plan": [summary, *table(launches, right=[0])],
        "neighbours": table(neighbours),
    }
    return _section("pipeline", pipeline["name"], facts)


def _members(launch: Json, calls: Sequence[str]) -> str:
    if launch["fusion"] == "none":
        return ""
    chains = " | ".join(" -> ".join(calls[index] for index in chain) for chain in launch["chains"])
    return f"{chains}  {faint('(' + _FUSIONS[launch['fusion']] + ')')}"


def _parameters(parameters: Sequence[Json]) -> list[str]:
    return table([[each["name"], each["type"], _ACCESSES[each["access"]]] for each in parameters]) or ["none"]


def _section(kind: str, name: str, facts: dict[str, list[str]]) -> list[str]:
    rows = [[faint(label) if not n else "", line] for label, lines in facts.items() for n, line in enumerate(lines)]
    return [f"{kind} {bold(name)}", *table(rows, indent=2)]


def _shape(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes)).removesuffix(" x 1").removesuffix(" x 1")


def _formula(formula: Json, *, is_operand: bool = False) -> str:
    operation, arguments = formula["op"], formula.get("args", ())
    if operation in _OPERATORS:
        text = f" {operation} ".join(_formula(each, is_operand=True) for each in arguments)
        return f"({text})" if is_operand else text
    match operation:
        case "const":
            return str(formula["value"])
        case "param":
            return str(formula["name"])
        case "length":
            return f"length({formula['name']})"
        case "block_dim":
            return f"block_dim_{'xyz'[formula['axis']]}"
        case "field":
            return f"{_formula(arguments[0], is_operand=True)}.{formula['index']}"
        case "cover" if all(each["op"] == "length" for each in arguments[1:]) and arguments[0]["op"] == "block_dim":
            names = [each["name"] for each in arguments[1:]]
            return f"a thread for each element of {'the longest of ' * (len(names) > 1)}{', '.join(names)}"
        case "cover":
            width, *lengths = (_formula(each, is_operand=True) for each in arguments)
            return f"ceil({lengths[0] if len(lengths) == 1 else 'max(' + ', '.join(lengths) + ')'} / {width})"
    name = formula["type"] if operation == "convert" else formula.get("name", operation)
    return f"{name}({', '.join(map(_formula, arguments))})" if arguments else str(name)
