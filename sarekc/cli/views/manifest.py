"""Formats a manifest as text, for `sarekc inspect`."""

from collections.abc import Iterator, Sequence

from sarekc.cli.console import bold, doubtful, faint, good, table
from sarekc.inspector import wording
from sarekc.inspector.wording import ACCESSES, FUSIONS, Json, Scope, counted


def manifest_lines(manifest: Json) -> list[str]:
    sections = [_kernel(kernel, manifest["types"]) for kernel in manifest["kernels"]]
    sections += (_pipeline(pipeline, manifest["types"]) for pipeline in manifest["pipelines"])
    return [line for section in sections for line in ("", *section)][1:] or ["There are no kernels or pipelines."]


def _kernel(kernel: Json, types: Json) -> list[str]:
    facts = {
        "made from": [", ".join(kernel["members"])] if kernel["members"] else [],
        "instance of": [kernel["family"]] if kernel["family"] else [],
        "entry": [f"{entry} {remark}".rstrip() for entry, remark in wording.entry_names(kernel)],
        "parameters": _parameters(kernel["params"]),
        "requires": wording.requires(kernel, types),
        "block": [wording.block(kernel)],
        "grid": [wording.grid(kernel, types)],
        "shared memory": [wording.shared_memory(kernel)],
        "modes": [f"fp {kernel['fp']}, bounds {kernel['bounds']}"],
        "fusion": [good("fusable") if kernel["fusable"] else f"{doubtful('not fusable')}: {kernel['fusion_refusal']}"],
        "targets": _targets(kernel),
        "fast entries": _fast_entries(kernel) if "not_widened" in kernel else [],
    }
    return _section("kernel", kernel["name"], facts)


def _targets(kernel: Json) -> list[str]:
    """Formats each target's requirements. Targets with the same requirements share a line."""
    refused = f"{doubtful('refused')}:"
    needs = wording.needs(kernel).items()
    return table([[", ".join(names), verdict.replace("refused:", refused, 1)] for verdict, names in needs])


def _fast_entries(kernel: Json) -> list[str]:
    lines = []
    for entry, targets in wording.fast_entries(kernel).items():
        rows = [("for", ", ".join(targets)), ("block", entry.block)]
        rows += (("and" if number else "if", condition) for number, condition in enumerate(entry.conditions))
        lines.append(f"{bold(entry.name)}: {good(entry.summary)}")
        lines += table([[faint(label), text] for label, text in rows], indent=2)
    if kernel["not_widened"]:
        lines.append(f"{doubtful('not widened')}: {kernel['not_widened']}")
    return lines or ["none"]


def _pipeline(pipeline: Json, types: Json) -> list[str]:
    calls = pipeline["calls"]
    temporaries = [[each["name"], wording.temporary(each, types)] for each in pipeline["temporaries"]]
    temporaries += ([name, good("removed by fusion")] for name in pipeline["removed_temporaries"])
    launches = [
        [f"{number}.", bold(launch["kernel"]), _members(launch, calls)]
        for number, launch in enumerate(pipeline["launches"], 1)
    ]
    neighbours = [
        [
            ", ".join(calls[index] for index in pair["calls"]),
            doubtful("kept apart") if pair["fusion"] == "none" else good(FUSIONS[pair["fusion"]]),
            pair["reason"],
        ]
        for pair in pipeline["neighbours"]
    ]
    summary = f"{counted(len(calls), 'call')} in {counted(len(launches), 'launch', 'launches')}"
    facts = {
        "instance of": [pipeline["family"]] if pipeline["family"] else [],
        "parameters": _parameters(pipeline["params"]),
        "requires": wording.requires(pipeline, types),
        "temporaries": table(temporaries),
        "plan": [summary, *_plan(wording.outline(pipeline["steps"], types), table(launches, right=[0]))],
        "neighbours": table(neighbours),
    }
    return _section("pipeline", pipeline["name"], facts)


def _plan(steps: Sequence[Scope | int], launches: Sequence[str]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, Scope):
            yield step.heading
            yield from (f"  {line}" for line in (*map(faint, step.remarks), *_plan(step.steps, launches)))
        else:
            yield launches[step]


def _members(launch: Json, calls: Sequence[str]) -> str:
    if launch["fusion"] == "none":
        return ""
    chains = " | ".join(" -> ".join(calls[index] for index in chain) for chain in launch["chains"])
    return f"{chains}  {faint('(' + FUSIONS[launch['fusion']] + ')')}"


def _parameters(parameters: Sequence[Json]) -> list[str]:
    return table([[each["name"], each["type"], ACCESSES[each["access"]]] for each in parameters]) or ["none"]


def _section(kind: str, name: str, facts: dict[str, list[str]]) -> list[str]:
    rows = [[faint(label) if not n else "", line] for label, lines in facts.items() for n, line in enumerate(lines)]
    return [f"{kind} {bold(name)}", *table(rows, indent=2)]
