"""Says where today's interface breaks a recorded one. Each function yields a line for each break.

The general rule is that a dict may gain keys and all else stays equal. Each exception is a function below, which says
what may change and why no user can be hurt by it.
"""

import re
from fnmatch import fnmatchcase

from tests.compatibility.formulas import samples


def _walk(old, new, path, rules):
    """`rules` maps a pattern for a path, such as `.kernels[add].block`, to what judges the value there."""
    plain_path = re.sub(r"\[.*?\](?=[.\[]|$)", "()", path)
    rule = next((rule for pattern, rule in rules.items() if fnmatchcase(plain_path, pattern)), None)
    if rule is not None:
        if not rule(old, new):
            yield f"{path} was {old!r}, and is {new!r}"
    elif isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            place = f"{path}.{key}" if key.isidentifier() and not isinstance(old, _ByName) else f"{path}[{key}]"
            yield from _walk(value, new[key], place, rules) if key in new else [f"{place} is gone"]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _walk(*pair, f"{path}[{index}]", rules)
    elif old != new or type(old) is not type(new):
        yield f"{path} was {old!r}, and is {new!r}"


class _ByName(dict):
    """A dict whose keys are the program's names, which no rule must mistake for one of the format's."""


def _any_of_that_type(old, new):
    return type(old) is type(new)


def _no_more(old, new):
    return set(new) <= set(old)


def _no_fewer(old, new):
    return set(new) >= set(old)


def _not_newly_true(old, new):
    return old or not new


def _still_true(old, new):
    return new or not old


def _same_declarations(old, new):
    """A name may be adjusted to avoid a reserved word. It is compared only to notice that two have changed places."""

    def plain(declaration):
        return re.sub(r"sarek_|_", "", declaration)

    return len(old) == len(new) and all(
        re.fullmatch(rf"{re.escape(plain(before))}\d*", plain(after)) for before, after in zip(old, new, strict=True)
    )


def _same_values(old, new):
    """A formula may be rewritten, with the operations that a version 1 host knows."""
    return samples(old) == samples(new)


def _no_stricter_access(old, new):
    """A vector that comes to be written may no longer overlap others, and one that comes to be read must be filled."""
    return new == old or (old is not None and all(use in old for use in ("read", "write") if use in new))


_SIGNATURE_RULES = {
    "*.parameters": _same_declarations,
    "*.push_constants": _same_declarations,
    "*.buffers()": _same_declarations,
}
_MANIFEST_RULES = {
    # Words for people, and what a host only passes on or shows.
    "*.reason": _any_of_that_type,
    "*.options": _any_of_that_type,
    "*.shared_bytes": _any_of_that_type,
    "*.fusion_refusal": lambda old, new: old is not None or new is None,
    "*.refusal": lambda old, new: old is not None or new is None,
    # A kernel may ask less of its host and its device, but never more.
    "*.features": _no_more,
    "*.inexact": _no_more,
    "*.whole_warps": _not_newly_true,
    "*.fusable": _still_true,
    "*.access": _no_stricter_access,
    "*.params().alignment": lambda old, new: old % new == 0,
    "*.temporaries().alignment": lambda old, new: old % new == 0,
    "*.dynamic_shared_bytes": lambda old, new: new <= old,
    "*.max_threads": lambda old, new: new is None or (old is not None and new >= old),
    "*.grid": lambda old, new: old is None or (new is not None and _same_values(old, new)),
    "*.temporaries().length": lambda old, new: _same_values([old], [new]),
    "*.args().value": lambda old, new: _same_values([old], [new]),
}


def program(old, new):
    def files(described):
        return _ByName({name: _ByName(entries) for name, entries in described["files"].items()})

    yield from _walk(files(old), files(new), "files", _SIGNATURE_RULES)
    for name, entries in old["files"].items():
        for entry, interface in entries.items():
            # A host does not bind a buffer that it has never heard of.
            for added in new["files"].get(name, {}).get(entry, {}).get("buffers", {}).keys() - interface.get(
                "buffers", ()
            ):
                yield f"files[{name}][{entry}] has a new {added}"
    yield from _walk(_keyed(old["manifest"]), _keyed(new["manifest"]), "manifest", _MANIFEST_RULES)


def _keyed(manifest):
    """Kernels and pipelines are found by name. A scalar type is listed only while some formula happens to use it."""
    routines = {
        key: _ByName({each["name"]: each for each in manifest.get(key, ())}) for key in ("kernels", "pipelines")
    }
    parameters = [
        each for group in routines.values() for routine in group.values() for each in routine.get("params", ())
    ]
    used = {each.get("element", each.get("type")) for each in parameters}
    types = {name: each for name, each in manifest.get("types", {}).items() if name in used or each["kind"] != "scalar"}
    return manifest | routines | {"types": _ByName(types)}


_COMMAND_RULES = {"*.choices": _no_fewer, "*.required": _not_newly_true, "*.repeatable": _still_true}


def command_line(old, new):
    for name, command in old.items():
        if name not in new:
            yield f"the command {name} is gone"
            continue
        count = len(command["arguments"])
        yield from _walk(command, new[name] | {"arguments": new[name]["arguments"][:count]}, name, _COMMAND_RULES)
        added = [(flag, each) for flag, each in new[name]["options"].items() if flag not in command["options"]]
        added += [("an argument", each) for each in new[name]["arguments"][count:]]
        yield from (f"{name} newly requires {what}" for what, each in added if each["required"])


def cmake(old, new):
    return _walk(old, new, "cmake", {"cmake.*.*": lambda old, new: old == new or (old, new) == ("one", "many")})


_BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")
_VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def _takes_the_same_calls(old, new):
    new_by_position = [each for each in new if each["kind"] in _BY_POSITION]
    new_by_name = {each["name"]: each for each in new if each["kind"] in _BY_NAME}
    matched = []
    for position, parameter in enumerate(old):
        if parameter["kind"] in _VARIADIC:
            has_same_start = parameter["kind"] == "VAR_KEYWORD" or len(new_by_position) == position
            if not (has_same_start and any(each["kind"] == parameter["kind"] for each in new)):
                return False
            continue
        receivers = []
        if parameter["kind"] in _BY_POSITION:
            receivers.append(new_by_position[position] if position < len(new_by_position) else None)
        if parameter["kind"] in _BY_NAME:
            receivers.append(new_by_name.get(parameter["name"]))
        receiver = receivers[0]
        if receiver is None or receivers[-1] is not receiver or parameter["default"] not in (None, receiver["default"]):
            return False
        matched.append(receiver)
    return all(each in matched or each["default"] is not None or each["kind"] in _VARIADIC for each in new)


_PYTHON_RULES = {
    "*.parameters": _takes_the_same_calls,
    "*.bases": _no_fewer,
    "python.options()": lambda old, new: new == old or (old == "accepted" and new != "refused"),
}


def python_api(old, new):
    return _walk(old, new, "python", _PYTHON_RULES)
