"""Implements `run --save`, which checks every name, shape and path before anything runs."""

import io
from collections.abc import Sequence
from math import prod
from pathlib import Path

import numpy as np

from sarekc.cli.views.pictures import Picture
from sarekc.diagnostics.render import harmless
from sarekc.files import check_writable, write_files
from sarekc.frozen import frozen
from sarekc.ir import nodes as ir
from sarekc.outputs.places import check_apart, inputs_of
from sarekc.runtime.device import Device
from sarekc.runtime.errors import LaunchError
from sarekc.verification.temporaries import Site, Use, label_of, sites_of
from sarekc.verification.trial import Results, Trial


@frozen
class _Save:
    """`source` is a parameter, or the position of a temporary. Without a `picture`, the file is NumPy's."""

    label: str
    source: ir.Memory | int
    shape: tuple[int, ...]
    path: Path
    picture: Picture | None


class Saves:
    """What a run is to save. `trial` is the call to make, since fusion would remove a temporary that is wanted."""

    def __init__(self, trial: Trial, device: Device, requests: Sequence[tuple[str, str]]) -> None:
        sources = [_named(trial.item, _label_and_size(word)[0]) for word, _ in requests]
        paths = [Path(path) for _, path in requests]
        check_apart(paths, inputs_of(trial.analysed))
        for path in paths:
            check_writable(path)
        places = {place for source in sources if isinstance(source, Site) for place in source.places}
        # The interpreter zeroes what is unwritten anyway, and must still find the reads of it.
        self.trial = trial.unfused(() if device.finds_unwritten_reads else places) if places else trial
        self._uses = self.trial.uses(device) if places else {}
        self._saves = list(map(self._planned, (word for word, _ in requests), sources, paths))

    @property
    def temporaries(self) -> list[int]:
        return [save.source for save in self._saves if isinstance(save.source, int)]

    def write(self, results: Results) -> list[str]:
        """Returns a line for each picture, which says what its shades mean."""
        contents, lines = {}, []
        for save in self._saves:
            source = save.source
            array = (results.temporaries[source] if isinstance(source, int) else results.vectors[source]).reshape(
                save.shape
            )
            if save.picture is None:
                np.save(buffer := io.BytesIO(), array, allow_pickle=False)
                contents[save.path] = buffer.getvalue()
            else:
                contents[save.path], legend = save.picture.drawn(array)
                lines.append(f"{harmless(str(save.path))} shows {save.label}: {legend}.")
        write_files(contents)
        return lines

    def _planned(self, word: str, source: ir.Memory | Site, path: Path) -> _Save:
        (label, size), is_picture = _label_and_size(word), path.suffix.lower() == ".png"
        found: ir.Memory | int
        if isinstance(source, Site):
            assert isinstance(self.trial.item, ir.Pipeline)
            found = self._newest(word, source)
            element, shape = self.trial.item.temporaries[found].memory.element, _shape_of(self._uses[found], is_picture)
        else:
            found, element, shape = source, source.element, self.trial.shape_of(source)
        if size is not None:
            shape = _reshaped(word, size, prod(shape))
        return _Save(label, found, shape, path, Picture(word, element, shape) if is_picture else None)

    def _newest(self, word: str, site: Site) -> int:
        if not (used := [place for place in self._uses if place in site.places]):
            where = f"{site.chain[0].source.name}:{site.chain[0].line}"
            problem = (
                f"with these values, no launch uses `{site.name}` ({where}), or none in the last round of its loop"
            )
            raise LaunchError(f"--save {word}: {problem}")
        return used[-1]


def _label_and_size(word: str) -> tuple[str, str | None]:
    """Takes `t@7:3x5` apart. A colon before a plain number belongs to the label, as in `t@7:12`."""
    label, colon, size = word.rpartition(":")
    return (label, size) if colon and not ("@" in label and size.isdecimal()) else (word, None)


def _named(item: ir.Kernel | ir.Pipeline, label: str) -> ir.Memory | Site:
    parameters = {each.name: each for each in item.parameters if isinstance(each, ir.Memory)}
    if label in parameters:
        return parameters[label]
    sites = sites_of(item)
    found = [site for site in sites if site.answers_to(label)]
    if len(found) == 1:
        return found[0]
    labels = ", ".join(label_of(site, sites, list(parameters)) for site in found or sites)
    if found:
        raise LaunchError(f"--save {label}: `{item.name}` has {len(found)} of that name; choose by line: {labels}")
    listed = (", ".join(parameters) or "none") + (f", and the temporaries {labels}" if sites else "")
    raise LaunchError(f"--save {label}: `{item.name}` has no such vector; it has {listed}")


def _shape_of(use: Use, is_picture: bool) -> tuple[int, ...]:
    """A temporary is a vector, but it has the shape of a matrix if its launches agree on one."""
    shapes = use.shapes - {(use.length,)} if is_picture else use.shapes
    return next(iter(shapes)) if len(shapes) == 1 else (use.length,)


def _reshaped(word: str, size: str, elements: int) -> tuple[int, ...]:
    sides = size.split("x")
    are_numbers = all(side.isdecimal() and len(side) <= 10 for side in sides)
    # Even an empty array has a limit on its other sides.
    if len(sides) > 4 or not are_numbers or prod(int(side) or 1 for side in sides) >= 1 << 40:
        raise LaunchError(f"--save {word}: a size is up to four whole numbers, as in 3x5")
    if (count := prod(shape := tuple(map(int, sides)))) != elements:
        raise LaunchError(f"--save {word}: that size has {count:,} elements, but there are {elements:,}")
    return shape
