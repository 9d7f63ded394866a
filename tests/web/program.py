"""Builds a program into the site, and calls it through the JavaScript module, by way of harness.html."""

import base64
import json
from functools import partial

import numpy as np

from sarekc.cli.main import main


class RefusedError(Exception):
    pass


def whole_and_cuts(given, parameter):
    """Gives a row-major array, and the arguments of `narrow` that cut `given` from it."""
    whole = given.base
    if given.flags.c_contiguous or whole.strides != given.strides:
        assert given.flags.c_contiguous or parameter["access"] == "read"
        return given, []
    start = np.unravel_index((given.ctypes.data - whole.ctypes.data) // whole.itemsize, whole.shape)
    return whole, [(axis, int(at), given.shape[axis]) for axis, at in enumerate(start)]


class Program:
    """Calls the module as Python's API calls a device."""

    def __init__(self, tab, site, path, *options, subgroups=True):
        folder = site.root / "build" / "".join([path.parent.name, path.stem, *options])
        if not folder.exists():
            build = ["build", str(path), "-t", "wgsl", "--emit", "source,manifest", "--out-dir", str(folder)]
            assert main([*build, *options]) == 0
        manifest = json.loads((folder / f"{path.stem}.json").read_text())
        self.routines = {each["name"]: each for each in (*manifest["kernels"], *manifest["pipelines"])}
        self.tab, self.url, self.subgroups = tab, f"build/{folder.name}/{path.stem}.json", subgroups

    def __getitem__(self, name):
        return partial(self.call, name)

    def parameters(self, name, arguments):
        """Those of a generic kernel are the instance's that takes the first array, in which bfloat16 is uint16."""
        if name in self.routines:
            return self.routines[name]["params"]
        element = arguments[0].dtype.name.replace("uint16", "bfloat16")
        return next(each["params"] for each in self.routines.values() if each["params"][0]["element"] == element)

    def call(self, name, *arguments, **shapes):
        """Returns the entries that the call took."""
        values, memories, wholes = {}, {}, {}
        for parameter, given in zip(self.parameters(name, arguments), arguments, strict=True):
            key = parameter["name"]
            if not parameter["access"]:
                is_long = isinstance(given, int) and abs(given) >= 2**53
                values[key] = {"long": str(given)} if is_long else given
                continue
            whole, cuts = whole_and_cuts(given, parameter)
            if "write" in parameter["access"]:
                wholes[key] = whole
            memories[key] = {
                "element": parameter["element"],
                "shape": whole.shape if "rank" in parameter else [whole.size],
                "data": base64.b64encode(whole.tobytes()).decode(),
                "cuts": cuts,
            }
        shapes = {key: shape for key, shape in shapes.items() if shape is not None}
        request = {"url": self.url, "subgroups": self.subgroups, "name": name, "values": values, "memories": memories}
        script = "(text) => harness.call(JSON.parse(text, (_, value) => (value?.long ? BigInt(value.long) : value)))"
        outcome = self.tab.evaluate(script, json.dumps(request | {"shapes": shapes}, default=float))
        for key, whole in wholes.items():
            whole[...] = np.frombuffer(base64.b64decode(outcome["memories"][key]), whole.dtype).reshape(whole.shape)
        if "refusal" in outcome:
            raise RefusedError(outcome["refusal"])
        return outcome["entries"]

    def script(self, body):
        """Runs the body of an async function that sees `program`."""
        return self.tab.evaluate(f"async (url) => {{ const program = await harness.open(url); {body} }}", self.url)
