"""Runs one batch of numbered programs, and shrinks and saves those that fail."""

from functools import partial

from tests.random_programs.programs import file_text
from tests.random_programs.running import bounds_of, first_failure, has_float64, numbered_program
from tests.random_programs.shrinking import shrink
from tests.support.executors import all_executors


def _save(path, programs, failure, bounds):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(file_text(programs, bounds))
    path.with_suffix(".txt").write_text(f"{failure}\n")
    return f"{path}: {str(failure).splitlines()[0]}"


def run_batch(numbers, seed, folder, seconds):
    """How many of the programs agreed, and a line for each failure."""
    programs = {number: numbered_program(seed, number) for number in numbers}
    failure_of = partial(first_failure, allows_float64=has_float64(numbers[0]), bounds=bounds_of(numbers[0]))
    save = partial(_save, bounds=bounds_of(numbers[0]))
    together = failure_of(list(programs.values()), all_executors())
    if together is None:
        return len(programs), []
    lines = []
    for number, program in programs.items():
        if (failure := failure_of([program], all_executors())) is not None:
            guilty = [failure.executor] if failure.executor else []

            def still_fails(candidate, failure=failure, guilty=guilty):
                found = failure_of([candidate], guilty)
                return found is not None and (found.executor, found.kind) == (failure.executor, failure.kind)

            path = folder / f"{seed}-{number}.sarek"
            save(path, [program], failure)
            smallest = shrink(program, still_fails, seconds)
            lines.append(save(path, [smallest], failure_of([smallest], guilty) or failure))
    if not lines:
        return 0, [save(folder / f"{seed}-{numbers[0]}-together.sarek", list(programs.values()), together)]
    return len(programs) - len(lines), lines
