"""Formats the progress and the result of `sarekc tune`."""

from collections import Counter

from sarekc.cli.console import bold, doubtful, faint, table
from sarekc.cli.views.costs import duration
from sarekc.diagnostics.render import harmless
from sarekc.tuner.search import Search, Skipped
from sarekc.tuner.space import Candidate, Space

_RANKS_SHOWN = 20
_LONGEST_DETAIL = 240


def progress_line(space: Space, candidate: Candidate, outcome: float | Skipped, done: int, total: int) -> str:
    values = " ".join(f"{name}={value}" for name, value in space.defines(candidate).items())
    result = f"{doubtful('skipped')}: {reason_text(outcome)}" if isinstance(outcome, Skipped) else duration(outcome)
    return f"{faint(f'[{done:{len(str(total))}}/{total}]')} {_one_line(values)}  {result}"


def reason_text(reason: Skipped) -> str:
    return f"{reason.flaw}: {_one_line(reason.detail)}"


def ranking_lines(space: Space, search: Search) -> list[str]:
    ranking = search.ranking()
    baseline = next(each.seconds for each in ranking if each.candidate == space.defaults)
    rows = [[faint(heading) for heading in ("", *space.names, "time", "spread", "speed-up")]]
    for rank, each in enumerate(ranking, 1):
        is_default = each.candidate == space.defaults
        if rank <= _RANKS_SHOWN or is_default:
            spread = "" if each.spread is None else f"{each.spread / each.seconds if each.spread else 0:.1%}"
            speed_up = f"{baseline / each.seconds:.2f}" if each.seconds else ""
            cells = [str(rank), *map(_one_line, each.candidate), duration(each.seconds), spread, speed_up]
            rows.append([*(map(bold, cells) if rank == 1 else cells), faint("the defaults") if is_default else ""])
    flaws = Counter(reason.flaw for reason in search.skipped.values())
    skipped = "".join(f"; {flaw}: {count}" for flaw, count in flaws.items())
    summary = f"tried {search.tried:,} of {space.size:,} combinations; timed: {len(ranking)}{skipped}"
    return [*table(rows, right=range(len(space.names) + 4)), summary]


def _one_line(text: str) -> str:
    line = harmless(" ".join(text.split()))
    return line if len(line) <= _LONGEST_DETAIL else line[: _LONGEST_DETAIL - 3] + "..."
