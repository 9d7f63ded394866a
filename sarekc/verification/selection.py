"""Finds what a command line means to run: a kernel or pipeline, or the instances of a generic one."""

from collections.abc import Sequence

from sarekc import driver
from sarekc.diagnostics.span import Span
from sarekc.interpreter.dtypes import dtype_of
from sarekc.ir import nodes as ir
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.generics import dtype_fit
from sarekc.verification.inputs import Item, Words, is_array_file, read_arguments


def selected(analysed: driver.Analysed) -> list[Item]:
    """Returns what `--kernel` names, or else all that no pipeline calls, which must be one name in the source."""
    program, name = analysed.program, analysed.options.kernel
    items = _items(program)
    if not items:
        raise driver.OptionError(f"{analysed.source.name} has no kernel or pipeline to run")
    if name:
        return [item for item in items if item.name == name] or [item for item in items if item.family == name]
    # The instances of a kernel, and the private copies that take its views, all have its span.
    used = {launch.kernel.span for pipeline in program.pipelines for launch in pipeline.launches}
    used.update(*(pipeline.callees for pipeline in program.pipelines))
    roots = [item for item in items if item.span not in used]
    if len(set(map(_source_name, roots))) > 1:
        names: dict[Span, str] = {}
        for item in items:
            names.setdefault(item.span, _source_name(item))
        raise driver.OptionError(f"choose what to run with --kernel: {', '.join(names.values())}")
    return roots


def instance_for(instances: Sequence[Item], words: Words) -> Item:
    """Returns the one instance that takes these values. Files prefer the instances that arrays do in Python."""
    if len(instances) == 1:
        return instances[0]
    refused = refusals(instances, words)
    fitting = [item for item in instances if item not in refused]
    typed = {name for name, text in words if is_array_file(text)}
    costs = {item: _cost(item, typed) for item in fitting}
    fitting = [item for item, cost in costs.items() if cost == min(costs.values())]
    if len(fitting) > 1:
        raise driver.OptionError(
            f"`{fitting[0].family}` is generic, and these values do not decide its types; "
            f"pass .npy files, or choose with --kernel: {', '.join(item.name for item in fitting)}"
        )
    return fitting[0]


def refusals(instances: Sequence[Item], words: Words, *, may_omit: bool = False) -> dict[Item, LaunchError]:
    """Returns why each instance that does not take these values refuses them. Raises if none takes them."""
    refused: dict[Item, LaunchError] = {}
    if len(instances) == 1:
        return refused
    for item in instances:
        try:
            read_arguments(item, words, 0, may_omit=may_omit)
        except LaunchError as refusal:
            refused[item] = refusal
    if len(refused) == len(instances):
        first, names = instances[0], ", ".join(item.name for item in instances)
        problem = f"no instance of `{first.family}` ({names}) takes these values"
        raise LaunchError(f"{problem}; in the first, {refused[first]}")
    return refused


def item_named(program: ir.Program, name: str) -> Item:
    return next(item for item in _items(program) if item.name == name)


def vector_named(item: Item, name: str, option: str) -> ir.Memory:
    vectors = {each.name: each for each in item.parameters if isinstance(each, ir.Memory)}
    if name not in vectors:
        raise LaunchError(f"{option} {name}: `{item.name}` has no such vector; it has {', '.join(vectors) or 'none'}")
    return vectors[name]


def _items(program: ir.Program) -> list[Item]:
    return [*program.pipelines, *(kernel for kernel in program.kernels if not kernel.is_anonymous)]


def _source_name(item: Item) -> str:
    return item.family or item.name


def _cost(item: Item, names: set[str]) -> int:
    """These parameters have taken their files, which therefore have the dtypes that hold the parameters' types."""
    types = {each.name: each.element if isinstance(each, ir.Memory) else each.type for each in item.parameters}
    return sum(dtype_fit(dtype_of(types[name]), types[name]) or 0 for name in names)
