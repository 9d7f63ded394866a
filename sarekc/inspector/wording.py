"""Describes the contents of a manifest in words, for both the Inspector page and the terminal."""

from collections import Counter
from types import MappingProxyType
from typing import NamedTuple

from sarekc.diagnostics.render import harmless
from sarekc.host.formula_text import Json as Json
from sarekc.host.formula_text import formula_text

ACCESSES = MappingProxyType(
    {"read": "read", "write": "written", "read_write": "read and written", "none": "not accessed", None: ""}
)
FUSIONS = MappingProxyType(
    {"vertical": "fused vertically", "horizontal": "fused horizontally", "both": "fused both ways"}
)
_LONGEST_FORMULA = 120


class FastEntry(NamedTuple):
    """The description of a fast entry. Its grid is left to the manifest, since it is long and tells a reader little."""

    name: str
    summary: str
    block: str
    conditions: tuple[str, ...]


class Scope(NamedTuple):
    """A loop, or one arm of a branch. `remarks` say what a loop does at the start of each round."""

    heading: str
    remarks: list[str]
    steps: "list[Scope | int]"


def outline(steps: list[Json], types: Json) -> list[Scope | int]:
    """Arranges a pipeline's steps for a reader, with `else if` where it applies. A launch is given by its index."""
    parts: list[Scope | int] = []
    for step in steps:
        if step["kind"] == "launch":
            parts.append(step["launch"])
        elif step["kind"] == "loop":
            first, last = _brief(step["first"], types), _brief(step["last"], types)
            heading = f"for {step['counter']} = {first} {'downto' if step['descending'] else 'to'} {last}"
            remarks = [f"makes {', '.join(step['fresh'])} anew"] if step["fresh"] else []
            remarks += (f"requires {each}" for each in requires(step, types))
            parts.append(Scope(heading, remarks, outline(step["body"], types)))
        else:
            parts.append(Scope(f"if {_brief(step['condition'], types)}", [], outline(step["then"], types)))
            otherwise = outline(step["else"], types)
            if [each["kind"] for each in step["else"]] == ["branch"] and isinstance(inner := otherwise[0], Scope):
                parts += [inner._replace(heading=f"else {inner.heading}"), *otherwise[1:]]
            elif otherwise:
                parts.append(Scope("else", [], otherwise))
    return parts


def temporary(described: Json, types: Json) -> str:
    return f"{described['type']} of {_brief(described['length'], types)}{'' if described['zeroed'] else ', unwritten'}"


def _brief(node: Json, types: Json) -> str:
    """The library's algorithms compute their sizes by formulas that nobody can read. The manifest has them in full."""
    if len(text := formula(node, types)) <= _LONGEST_FORMULA:
        return text
    inputs, pending = [], [node]
    while pending:
        part = pending.pop()
        pending += part.get("args", [])[::-1]
        if "name" in part and "args" not in part:
            inputs.append(formula_text(part, types))
    return f"(a long formula of {', '.join(dict.fromkeys(inputs))})"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def members(kernel: Json) -> str:
    counts: Counter[str] = Counter(kernel["members"])
    return ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in counts.items())


def block(kernel: Json) -> str:
    if kernel["default_block"] is None:
        return "chosen by the compiler for each target"
    shape = _shape(kernel["default_block"])
    return f"{shape}, {'fixed' if kernel['block'] else 'by default'}{'; whole warps' if kernel['whole_warps'] else ''}"


def _shape(sides: list[int]) -> str:
    return " x ".join(map(str, sides)).removesuffix(" x 1").removesuffix(" x 1")


def formula(node: Json, types: Json) -> str:
    """A default grid is put in words."""
    width, *lengths = node.get("args", [node])
    if node["op"] == "cover" and width["op"] == "block_dim" and all(each["op"] == "length" for each in lengths):
        names = [each["name"] for each in lengths]
        return f"a thread for each element of {'the longest of ' * (len(names) > 1)}{', '.join(names)}"
    return formula_text(node, types)


def grid(kernel: Json, types: Json) -> str:
    return ", ".join(formula(side, types) for side in kernel["grid"] or ()) or "none of its own; a launch must give one"


def shared_memory(kernel: Json) -> str:
    if kernel["shared_bytes"]:
        return counted(kernel["shared_bytes"], "byte")
    is_added = any(target.get("shared_bytes") for target in kernel["targets"].values())
    return "none of its own" if is_added else "none"


def needs(kernel: Json) -> dict[str, list[str]]:
    """Groups the targets by a description of what each needs for the kernel, or of why it rejects the kernel."""
    alike: dict[str, list[str]] = {}
    for name, target in kernel["targets"].items():
        if target["refusal"]:
            verdict = f"refused: {target['refusal']}"
        else:
            wanted = [f"a block of {_shape(target['block'])}"] if "block" in target else []
            width = f" of {target['warp']}" if "warp" in target else ""
            wanted += (feature + width * (feature == "warps") for feature in target["features"])
            if target["shared_bytes"] != kernel["shared_bytes"]:
                wanted.append(f"{counted(target['shared_bytes'], 'byte')} of shared memory in all")
            verdict = f"needs {', '.join(wanted)}" if wanted else "no optional features"
        alike.setdefault(verdict, []).append(name)
    return alike


def entry_names(kernel: Json) -> list[tuple[str, str]]:
    """The entry's names, each with a remark on where it holds. The kernel's own name and `main` go without saying."""
    usual = kernel["entry"]
    own = {name: each["entry"] for name, each in kernel["targets"].items() if not each["refusal"]}
    others = [(entry, f"on {name}") for name, entry in own.items() if entry not in (usual, "main")]
    return [(usual, ""), *others] if others or usual != kernel["name"] else []


def requires(routine: Json, types: Json) -> list[str]:
    """Each precondition, on one line. That of a pipeline's launch is also put in the pipeline's own terms."""
    lines = []
    for each in routine["requires"]:
        text = harmless(" ".join(each["text"].split()))
        if "kernel" in each:
            text = (
                f"{formula(each['formula'], types)}, since {each['kernel']} (call {each['call'] + 1}) requires {text}"
            )
        lines.append(text)
    return lines


def fast_entries(kernel: Json) -> dict[FastEntry, list[str]]:
    """The fast entries, in the order in which they are tried. Each comes with the targets that have it."""
    targets: dict[FastEntry, list[str]] = {}
    places: dict[FastEntry, int] = {}
    for name, target in kernel["targets"].items():
        for place, entry in enumerate(map(_fast_entry, target.get("fast_entries", ()))):
            targets.setdefault(entry, []).append(name)
            places[entry] = max(place, places.get(entry, 0))
    return {entry: targets[entry] for entry in sorted(targets, key=places.__getitem__)}


def _fast_entry(entry: Json) -> FastEntry:
    aligned: dict[int, list[str]] = {}
    for each in entry["conditions"]:
        if each["kind"] == "aligned":
            aligned.setdefault(each["bytes"], []).append(each["vector"])
    conditions = [
        f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} aligned to {size} bytes"
        for size, names in aligned.items()
    ]
    conditions += (each["text"] for each in entry["conditions"] if each["kind"] != "aligned")
    return FastEntry(entry["name"], entry["summary"], _shape(entry["block"]), tuple(conditions))
