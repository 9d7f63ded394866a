"""Gathers what the Inspector shows. `templates/inspector/` has its shape."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from sarekc import driver
from sarekc.backends.output import OutputFile
from sarekc.backends.target import target_named
from sarekc.backends.templates import environment
from sarekc.diagnostics.diagnostic import CompileError, Diagnostic
from sarekc.diagnostics.render import harmless
from sarekc.diagnostics.span import Source, Span
from sarekc.frozen import unique
from sarekc.inspector import profile, wording
from sarekc.inspector.wording import Json
from sarekc.runtime import installing
from sarekc.runtime.errors import ToolchainError

if TYPE_CHECKING:
    from sarekc.inspector.live import Live


@unique
class Line:
    """One highlighted line of a pane.

    `place` names a line of Sarek as `FILE:LINE`, by numbers. Lines with the same place light up together.
    """

    pieces: Sequence[tuple[str, str]]
    place: str | None

    @property
    def indent(self) -> int:
        start = self.pieces[0][1] if self.pieces else ""
        return len(start) - len(start.lstrip(" "))


@unique
class Listing:
    name: str
    lines: Sequence[Line]


@unique
class Tab:
    key: str
    title: str
    listings: Sequence[Listing]
    refusals: Sequence[Diagnostic] = ()
    source: Source | None = None


@unique
class Contents:
    """All that a page says of a program. The last good one stays on a watched page while the program has errors."""

    name: str
    links: str = ""
    main: str = ""


def page(shown: Contents, live: "Live | None" = None) -> bytes:
    """HTML that needs no other file, unless it is `live`."""
    template = environment(autoescape=True).get_template("inspector/page.html.jinja")
    return template.render(contents=shown, live=live).encode()


def no_contents(path: str) -> Contents:
    return Contents(_file_name(Source(path, "")))


def contents(analysed: driver.Analysed, run: profile.Run | None = None) -> Contents:
    """Raises `ToolchainError` without Pygments."""
    try:
        from sarekc.inspector.highlight import highlighted
    except ModuleNotFoundError as missing:
        if (missing.name or "").partition(".")[0] != "pygments":
            raise
        raise ToolchainError("the Inspector needs Pygments", installing.extra("inspector").here()) from None

    outputs = driver.generate_all(analysed)
    spans = [span for output in outputs.values() for span in _origins(output)]
    parts = list(profile.parts(run)) if run else []
    spans += (line.span for _, launch in (run.profiles if run else ()) for line in launch.lines)
    problems = [*([run.fault] if run and run.fault else ()), *analysed.warnings]
    spans += (each.span for problem in problems for each in (problem, *problem.notes))
    sources = {source.name: source for source in (analysed.source, *(span.source for span in spans))}
    numbers = {name: number for number, name in enumerate(sources)}

    def line_place(source: Source, line: int) -> str:
        return f"{numbers[source.name]}:{line}"

    def place(span: Span | None) -> str | None:
        return None if span is None else line_place(span.source, span.line)

    linked = set(map(place, spans))
    problems_at: dict[str | None, list[Diagnostic]] = {}
    for problem in problems:
        problems_at.setdefault(place(problem.span), []).append(problem)

    def source_tab(source: Source) -> Tab:
        number, name = numbers[source.name], _file_name(source)
        lines = ((pieces, line_place(source, n)) for n, pieces in enumerate(highlighted(source.text, None), 1))
        listing = Listing(name, [Line(pieces, own if own in linked else None) for pieces, own in lines])
        return Tab(f"source-{number}", name, [listing], source=source)

    def listing(file: OutputFile) -> Listing:
        lines = zip(highlighted(file.text, file.target), file.origins, strict=False)
        return Listing(harmless(file.name), [Line(pieces, place(origin)) for pieces, origin in lines])

    def target_tab(target: str) -> Tab:
        output = outputs[target]
        if isinstance(output, CompileError):
            return Tab(target, target_named(target).language, (), output.diagnostics)
        return Tab(target, target_named(target).language, [listing(file) for file in output])

    described = driver.manifest(analysed)
    kernels = {kernel["name"]: kernel for kernel in described["kernels"]}
    names = {
        "types": described["types"],
        "sources": [source_tab(source) for source in sources.values()],
        "targets": [target_tab(target) for target in outputs],
        "kernels": list(kernels.values()),
        "pipelines": described["pipelines"],
        "run": run,
        "parts": parts,
        "problems_at": problems_at,
        "traffic": lambda launch: _traffic(launch, kernels),
        "place": place,
        "line_place": line_place,
        "file_name": _file_name,
        "harmless": harmless,
        "profile": profile,
        "wording": wording,
    }
    sections = vars(environment(autoescape=True).get_template("inspector/contents.html.jinja").make_module(names))
    return Contents(_file_name(analysed.source), sections["links"](), sections["main"]())


def _file_name(source: Source) -> str:
    """Without its folder, since a page is made to be passed on."""
    return harmless(PurePath(source.name).name)


def _origins(output: Sequence[OutputFile] | CompileError) -> Iterator[Span]:
    if isinstance(output, CompileError):
        return (diagnostic.span for diagnostic in output.diagnostics)
    return (span for file in output for span in file.origins if span is not None)


def _traffic(launch: Json, kernels: Mapping[str, Json]) -> tuple[list[str], list[str]]:
    """The pipeline's vectors and tensors that a launch reads, and those that it writes."""
    given = zip(launch["args"], kernels[launch["kernel"]]["params"], strict=True)
    uses = [
        (each.get("vector") or each["view"], parameter["access"]) for each, parameter in given if parameter["access"]
    ]
    reads, writes = (dict.fromkeys(name for name, access in uses if verb in access) for verb in ("read", "write"))
    return list(reads), list(writes)
