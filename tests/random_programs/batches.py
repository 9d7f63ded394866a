"""Runs one batch of numbered programs, and shrinks and saves those that fail."""

from functools import partial

from tests.random_programs import blocks, loops, plain
from tests.random_programs import running as expressions
from tests.random_programs.launches import running as launches
from tests.random_programs.shrinking import shrink
from tests.random_programs.tiles import running as tiles

KINDS = {kind.name: kind for kind in (launches.KIND, expressions.KIND, loops.KIND, plain.KIND, tiles.KIND, blocks.KIND)}


def _path(folder, *parts):
    return folder / f"{'-'.join(map(str, parts))}.sarek"


def _save(path, text, failure):
    """The failure goes in a comment, inside a quoted string so that its own brackets and quotes do not count."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n(* {{failure|\n{str(failure).replace('run FILE', f'run {path.name}')}\n|failure}} *)\n")
    return f"{path}: {str(failure).splitlines()[0]}"


def _smallest(kind, program, failure, failure_of, seconds):
    """A small program that fails in the same way, and its failure."""
    guilty = [failure.executor] if failure.executor else []

    def still_fails(candidate):
        found = failure_of([candidate], guilty)
        return found is not None and (found.executor, found.kind) == (failure.executor, failure.kind)

    smallest = shrink(next(filter(still_fails, kind.simpler(program)), program), still_fails, seconds)
    return smallest, failure_of([smallest], guilty) or failure


def save_crash(name, number, seed, folder):
    """A line for a program that killed the process which ran it."""
    kind = KINDS[name]
    text = kind.text([kind.program(seed, number)], number=number)
    return _save(_path(folder, name, seed, number), text, "a driver or a kernel crashed the process")


def run_batch(name, numbers, seed, folder, seconds):
    """How many of the programs of the named kind agreed, and a line for each failure."""
    kind = KINDS[name]
    programs = {number: kind.program(seed, number) for number in numbers}
    failure_of, text_of = partial(kind.first_failure, number=numbers[0]), partial(kind.text, number=numbers[0])
    together = failure_of(list(programs.values()), kind.executors())
    if together is None:
        return len(programs), []
    lines = []
    for number, program in programs.items():
        if (failure := failure_of([program], kind.executors())) is not None:
            path = _path(folder, name, seed, number)
            _save(path, text_of([program]), failure)
            smallest, failure = _smallest(kind, program, failure, failure_of, seconds)
            lines.append(_save(path, text_of([smallest]), failure))
    if not lines:
        path = _path(folder, name, seed, f"{numbers[0]}-together")
        return 0, [_save(path, text_of(list(programs.values())), together)]
    return len(programs) - len(lines), lines
