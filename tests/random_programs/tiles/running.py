"""Runs random kernels with tiles, through both kinds of entry, and compares every array with the model's."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np

from sarekc import driver
from sarekc.api import load_analysed
from sarekc.runtime.devices.known_faults import LOOP_LIMIT
from sarekc.syntax.decode import source_from_text
from tests.backends.building import accepted
from tests.random_programs import running
from tests.random_programs.tiles.programs import numbered_program
from tests.support.capabilities import has, lacks_buffers
from tests.support.lowered_tiles import TILE_DEVICES, LoweredTilesInterpreted


def _arguments(program, launch):
    """The whole arrays, and the parts of them that the kernel is given."""
    arrays = {each.name: each.element.stored(launch.placed[each.name].around) for each in program.parameters}
    return arrays, {name: launch.placed[name].within(array) for name, array in arrays.items()} | launch.scalars


def _described(arguments):
    def described(value):
        if isinstance(value, int):
            return value
        return f"{'x'.join(map(str, value.shape))} with strides {[step // value.itemsize for step in value.strides]}"

    return "\n".join(f"  {name} = {described(value)}" for name, value in arguments.items())


def _disagreement(program, launch, routine):
    arrays, arguments = _arguments(program, launch)
    routine(**arguments)
    for parameter in program.parameters:
        got, wanted = parameter.element.numbers(arrays[parameter.name]), launch.expected[parameter.name]
        if len(wrong := np.argwhere((got != wanted).any(-1))):
            corner = [part.start for part in launch.placed[parameter.name].part]
            first, places = tuple(wrong[0]), wrong - corner
            return (
                f"{routine.entries(**arguments)[0]} leaves {len(wrong)} wrong elements in {parameter.name}, between "
                f"{places.min(0)} and {places.max(0)}. The one at {places[0]} is {got[first]}, and should be "
                f"{wanted[first]}.\n{_described(arguments)}"
            )
    return None


def _check(program, analysed, device, tally):
    fast = load_analysed(analysed, device).k
    portable = None
    for launch in program.launches:
        routines = [fast]
        if fast.entries(**_arguments(program, launch)[1]) != ["k"]:
            portable = portable or load_analysed(analysed, device, optimise=False).k
            routines.append(portable)
        tally.update(launches=1, fast=len(routines) - 1)
        for routine in routines:
            if found := _disagreement(program, launch, routine):
                return found
    return None


def _checks(program, analysed, executor, tally):
    """The interpreter also runs the thread code of one lowering, and so finds its races and stray accesses."""
    devices = {"": executor.device}
    if executor.target is None and program.is_light:
        kind = Random(program.seed).choice(list(TILE_DEVICES))
        devices[f"Lowered for the `{kind}` device, "] = LoweredTilesInterpreted(kind)
    for preface, device in devices.items():
        try:
            if found := _check(program, analysed, device, tally):
                return running.Failure(executor, "wrong value", preface + found)
        except Exception as problem:
            failure = running.raised(executor, problem)
            is_too_large = failure.kind == "limit" and "shared memory" in failure.detail
            # WGSL cannot ask for a loop to be unrolled, so lavapipe runs out of rounds sooner than under Vulkan.
            is_too_long = executor.target == "wgsl" and LOOP_LIMIT in failure.detail
            if not (is_too_large or is_too_long):
                return replace(failure, detail=preface + failure.detail)
            tally["refused"] += 1
    return None


def first_failure(programs, executors, number=0, tally=None):
    """`tally` counts the launches, those that took a fast entry, and the programs that were refused as too large."""
    tally = Counter() if tally is None else tally
    for program in programs:
        try:
            analysed = driver.analyse(source_from_text("random.sarek", program.text), driver.Options(optimise=True))
        except Exception as problem:
            return running.raised(None, problem)
        for executor in executors:
            is_refused = "float64" in program.text and not has(executor.target, "float64")
            if not is_refused and lacks_buffers(executor, len(program.parameters)):
                accepted(program.text, "wgsl", optimise=True)
            elif not is_refused and (failure := _checks(program, analysed, executor, tally)):
                return failure
    return None


KIND = running.Kind(
    "tiles",
    numbered_program,
    first_failure,
    lambda programs, number: "\n".join(program.text for program in programs),
    lambda program: [],
)
