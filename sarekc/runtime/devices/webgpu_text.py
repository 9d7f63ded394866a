"""Adapts the text of a shader to the runner, to naga and to lavapipe. Each line of the shader keeps its number."""

import re
from itertools import count

from sarekc.backends.printer.precedence import COMMENT
from sarekc.backends.templates import environment
from sarekc.runtime.compilers.tint import ENABLE_SUBGROUPS

_FOR_BROWSERS = re.compile(rf"(?m)^(?:{ENABLE_SUBGROUPS}|diagnostic\(off, subgroup_uniformity\);)")
_LOOP_KEYWORD = re.compile(r"\b(?:for|while|loop)\b")
_BUILT_IN = re.compile(r"@builtin\(\w+\)\s*(\w+)")
_LARGE_TABLE = re.compile(r"(?m)^var<private> (\w+) = (array<\w+, \d+>)\([^;]*;")
_ARGUMENTS = re.compile(r"(?m)^@group\(0\) @binding\(\d+\)(?= var<uniform>)")


def with_table_buffers(shader: str, first: int) -> str:
    """Reads each large table from a buffer. Their bindings start at `first`, and the argument block's follows them."""
    bindings = (f"@group(0) @binding({number})" for number in count(first))

    def declared(table: re.Match[str]) -> str:
        return f"{next(bindings)} var<storage, read> {table[1]}: {table[2]};" + "\n" * table[0].count("\n")

    return _ARGUMENTS.sub(lambda _: next(bindings), _LARGE_TABLE.sub(declared, shader))


def for_naga(shader: str) -> str:
    """Removes the directives that Tint needs for subgroups. naga refuses one, and prints an error for the other."""
    return _FOR_BROWSERS.sub("", shader)


def has_loop(shader: str) -> bool:
    return bool(_LOOP_KEYWORD.search(COMMENT.sub(" ", shader)))


def with_loop_watch(shader: str, entry: str, lanes: int) -> str:
    """Instruments a shader so that a thread that hits lavapipe's `LOOP_LIMIT` reports it in a buffer of group 1."""
    pattern = rf"(?ms)^@compute\s+@workgroup_size\((?P<shape>[^\n]*)\)\s+fn {entry}\((?P<parameters>.*?)\) \{{"
    *_, heading = re.finditer(pattern, shader)
    parameters = heading["parameters"]
    lines = "\n" * shader.count("\n", heading.start(), heading.start("parameters"))
    plain = _BUILT_IN.sub(r"\1", parameters)
    watch = environment().get_template("wgsl/loop_watch.jinja")
    ending = watch.render(
        entry=entry,
        shape=heading["shape"],
        row=heading["shape"].partition(",")[0],
        parameters=parameters,
        arguments=_BUILT_IN.findall(parameters),
        lanes=lanes,
    )
    return f"{shader[: heading.start()]}{lines}fn sarek_watched({plain}) {{{shader[heading.end() :]}{ending}"
