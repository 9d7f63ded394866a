"""Launches random kernels on executors, and compares every vector with what the model left in it."""

import json
import shlex
from dataclasses import replace

import numpy as np

from sarekc.interpreter.dtypes import decode_floats, dtype_of, payload_view
from sarekc.interpreter.fault import Fault
from sarekc.runtime.values import encode
from tests.backends.building import accepted
from tests.random_programs import running
from tests.random_programs.launches.programs import file_text, seeded_program
from tests.random_programs.model import Product, Variant
from tests.random_programs.running import has_float64
from tests.support.capabilities import lacks_buffers

_FAULTS = ("out-of-range", "division-by-zero")


def numbered_program(seed, number):
    return seeded_program(f"launch/{seed}/{number}", has_float64(number))


def _plain(value, type_):
    """A value of the model, as the command line's JSON has it."""
    if isinstance(type_, Product):
        parts = [_plain(*pair) for pair in zip(value, type_.members, strict=True)]
        return dict(zip(type_.labels, parts, strict=True)) if type_.labels else parts
    if isinstance(type_, Variant):
        name, payload = type_.cases[value[0]]
        return name if payload is None else {name: _plain(value[1], payload)}
    return value


def _decoded(array, type_, compiled):
    """The model's values for an array. `compiled` is the compiler's type, which says where the parts lie."""
    if isinstance(type_, Product):
        members = zip(array.dtype.names, type_.members, compiled.members, strict=True)
        return list(zip(*(_decoded(array[name], member, own.type) for name, member, own in members), strict=True))
    if isinstance(type_, Variant):
        payloads = {
            tag: _decoded(payload_view(array, compiled, tag), payload, compiled.cases[tag].payload)
            for tag, (_, payload) in enumerate(type_.cases)
            if payload is not None
        }
        return [(tag, payloads[tag][at] if tag in payloads else ()) for at, tag in enumerate(array["tag"].tolist())]
    return (decode_floats(array) if type_ == "bfloat16" else array).tolist()


def _json(elements, vector):
    return json.dumps([_plain(each, vector.element) for each in elements], separators=(",", ":"))


def _command(program, launch):
    vectors = (shlex.quote(f"{each.name}={_json(launch.vectors[each.name], each)}") for each in program.vectors)
    shapes = "--grid {},{} --block {},{}".format(*launch.grid, *launch.block)
    return " \\\n  ".join([f"sarekc run FILE {shapes} n={launch.n}", *vectors])


def _run(program, launch, routine):
    pairs = list(zip(program.vectors, routine.parameters, strict=False))
    arrays = []
    for vector, parameter in pairs:
        elements = (_plain(each, vector.element) for each in launch.vectors[vector.name])
        data = b"".join(encode(each, parameter.element, vector.name) for each in elements)
        arrays.append(np.frombuffer(bytearray(data), dtype_of(parameter.element)))
    routine(*arrays, launch.n, grid=launch.grid, block=launch.block)
    return {v.name: _decoded(array, v.element, p.element) for (v, p), array in zip(pairs, arrays, strict=True)}


def _disagreement(program, launch, outcome, routine):
    """The kind of failure and its details, or None."""
    try:
        found = _run(program, launch, routine)
    except Fault as fault:
        is_expected = outcome.vectors is None and fault.diagnostic.code in _FAULTS
        return None if is_expected else (fault.diagnostic.code, f"There should be no such fault:\n{fault}")
    if outcome.vectors is None:
        return "no fault", "The launch should fault."
    for vector in program.vectors:
        order = sorted if vector.role == "tickets" else list
        got, wanted = order(found[vector.name]), order(outcome.vectors[vector.name])
        if got != wanted:
            at = next(at for at in range(len(got)) if got[at] != wanted[at])
            values = f"expected {_json(wanted, vector)}\nactual   {_json(got, vector)}"
            return "wrong value", f"`{vector.name}` differs first at {at}:\n{values}"
    return None


def first_failure(programs, executors, number=0):
    """`number` is that of one of the programs. Only the interpreter runs a launch that must fault.

    A shader with more vectors than Chromium binds is only compiled there.
    """

    def check(loaded, executor):
        for at, program in enumerate(programs):
            if lacks_buffers(executor, len(program.vectors)):
                accepted(file_text([program]), "wgsl")
                continue
            for launch, outcome in program.trials:
                if outcome.vectors is None and executor.target is not None:
                    continue
                if found := _disagreement(program, launch, outcome, loaded[f"k{at}"]):
                    return found[0], f"{found[1]}\n{_command(program, launch)}"
        return None

    return running.checked(file_text(programs), executors, has_float64(number), check)


def simpler(program):
    """The program with each of its launches alone."""
    return [replace(program, trials=(trial,)) for trial in program.trials]


KIND = running.Kind("launches", numbered_program, first_failure, lambda programs, number: file_text(programs), simpler)
