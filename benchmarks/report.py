"""Prints the benchmarks' tables in Markdown, and keeps the figures that are under their thresholds."""


class Report:
    def __init__(self) -> None:
        self.misses: list[str] = []

    def ratio(self, what: str, value: float, threshold: float) -> str:
        if value < threshold:
            self.misses.append(f"{what}: {value:.3f}, under {threshold}")
        return f"{value:.3f}"

    def row(self, *cells: str) -> None:
        print(f"| {' | '.join(cells)} |", flush=True)

    def table(self, *headings: str) -> None:
        print()
        self.row(*headings)
        print("|---" * len(headings) + "|", flush=True)

    def finish(self) -> None:
        for miss in self.misses:
            print(f"Missed: {miss}")
        raise SystemExit(bool(self.misses))
