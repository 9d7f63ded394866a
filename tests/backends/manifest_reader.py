"""A host that follows docs/embedding.md, from the manifest alone. It shares no code with the compiler."""

import operator
import struct
from typing import NamedTuple

import numpy as np

INT32_MAX = 2**31 - 1
ANY_GRID = (INT32_MAX,) * 3
WARP_SIZE = 32


class RefusedError(Exception):
    """Its argument is the text of the broken precondition, or None if the call is refused for another reason."""


class Launch(NamedTuple):
    """`entry` is the manifest's description of the portable or fast entry. A vector's argument is its name."""

    name: str
    grid: tuple
    block: tuple
    kernel: dict
    entry: dict
    arguments: list


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPERATIONS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": quotient, "mod": lambda a, b: a - b * quotient(a, b),
    "land": operator.and_, "lor": operator.or_, "lsl": operator.lshift, "asr": operator.rshift, "neg": operator.neg,
    "=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "not": operator.not_, "min": min, "max": max, "convert": int,
    "cover": lambda width, *lengths: -(-max(0, *lengths) // width),
}  # fmt: skip


def evaluate(formula, values, block=None, grid=None):
    """Reads formulas as far as the tests need. Of floats, it takes only constants and parameters."""
    op, arguments = formula["op"], formula.get("args", ())

    def value(index):
        return evaluate(arguments[index], values, block, grid)

    match op:
        case "const":
            return formula["value"]
        case "param" | "length":
            return values[formula["name"]]
        case "block_dim" | "grid_dim":
            return (block if op == "block_dim" else grid)[formula["axis"]]
        case "warp_size":
            return WARP_SIZE
        case "if":
            return value(1 if value(0) else 2)
        case "&&":
            return value(0) and value(1)
        case "||":
            return value(0) or value(1)
    result = OPERATIONS[formula.get("name", op)](*map(value, range(len(arguments))))
    if formula["type"] == "bool":
        return result
    limits = np.iinfo(formula["type"])
    return (result - limits.min) % 2**limits.bits + limits.min


def is_true(formula, *context):
    try:
        return evaluate(formula, *context)
    except ZeroDivisionError:
        return False


def check_requires(routine, values, block=None):
    for requirement in routine["requires"]:
        if not is_true(requirement["formula"], values, block):
            raise RefusedError(requirement["text"])


def grid_of(described, *context):
    return (*(evaluate(side, *context) for side in described["grid"]), 1, 1)[:3]


def fits(grid, block, max_grid):
    return all(0 < n <= most and n * width <= INT32_MAX for n, width, most in zip(grid, block, max_grid, strict=True))


def holds(condition, values, offsets, grid):
    match condition["kind"]:
        case "aligned":
            return values[condition["vector"]] == 0 or offsets[condition["vector"]] % condition["bytes"] == 0
        case "formula":
            return is_true(condition["formula"], values, None, grid)
    return False


class Reader:
    """Plans calls for one target. A call's `values` has each vector's length, and its `offsets` where each starts."""

    def __init__(self, manifest, target, max_grid=ANY_GRID):
        assert manifest["version"] in (1, 2)
        self.manifest, self.target, self.max_grid = manifest, target, max_grid
        self.kernels = {kernel["name"]: kernel for kernel in manifest["kernels"]}
        self.pipelines = {pipeline["name"]: pipeline for pipeline in manifest["pipelines"]}

    def plan(self, name, values, offsets):
        """Returns the launches, and adds the temporaries' lengths to `values`."""
        try:
            if name in self.pipelines:
                calls = self._calls(self.pipelines[name], values)
            else:
                calls = [
                    (name, [p["name"] if p["access"] else values[p["name"]] for p in self.kernels[name]["params"]])
                ]
            launches = [self._launch(self.kernels[kernel], given, values, offsets) for kernel, given in calls]
        except ZeroDivisionError:
            raise RefusedError(None) from None
        return [launch for launch in launches if launch]

    def _calls(self, pipeline, values):
        check_requires(pipeline, values)
        for temporary in pipeline["temporaries"]:
            values[temporary["name"]] = evaluate(temporary["length"], values)
        sizes = [values[each["name"]] for each in pipeline["temporaries"]]
        if any(size < 0 for size in sizes + [evaluate(check["size"], values) for check in pipeline["checks"]]):
            raise RefusedError(None)
        return [
            (launch["kernel"], [each.get("vector") or evaluate(each["value"], values) for each in launch["args"]])
            for launch in pipeline["launches"]
        ]

    def _launch(self, kernel, arguments, values, offsets):
        given = {p["name"]: argument for p, argument in zip(kernel["params"], arguments, strict=True)}
        own = {name: values[each] if isinstance(each, str) else each for name, each in given.items()}
        starts = {name: offsets.get(each, 0) for name, each in given.items()}
        block, target = tuple(kernel["default_block"]), kernel["targets"][self.target]
        check_requires(kernel, own, block)
        grid = grid_of(kernel, own, block)
        if min(grid) == 0:
            return None
        if not fits(grid, block, ANY_GRID):
            raise RefusedError(None)
        for fast in target.get("fast_entries", ()):
            if all(holds(condition, own, starts, grid) for condition in fast["conditions"]):
                try:
                    blocks = grid_of(fast, own, None, grid)
                except ZeroDivisionError:
                    continue
                if fits(blocks, fast["block"], self.max_grid):
                    return Launch(fast["name"], blocks, tuple(fast["block"]), kernel, fast, arguments)
        if not fits(grid, block, self.max_grid):
            raise RefusedError(None)
        return Launch(kernel["name"], grid, block, kernel, target, arguments)


class OpenCLHost(Reader):
    """Runs calls with pyopencl, on buffers that lie in the arrays' own memory. `files` has each file's text."""

    def __init__(self, manifest, files):
        import pyopencl

        super().__init__(manifest, "opencl")
        self.cl, target = pyopencl, manifest["kernels"][0]["targets"]["opencl"]
        self.context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices()[:1])
        self.queue = pyopencl.CommandQueue(self.context)
        self.program = pyopencl.Program(self.context, files[target["file"]]).build(target["options"], cache_dir=False)

    def run(self, name, **arguments):
        """Returns the launches that it made."""
        cl, arrays = self.cl, {key: each for key, each in arguments.items() if isinstance(each, np.ndarray)}
        values = arguments | {key: len(array) for key, array in arrays.items()}
        launches = self.plan(name, values, {key: array.ctypes.data for key, array in arrays.items()})
        flags = cl.mem_flags
        buffers = {key: cl.Buffer(self.context, flags.USE_HOST_PTR, hostbuf=a) for key, a in arrays.items() if a.size}
        for temporary in self.pipelines[name]["temporaries"] if name in self.pipelines else ():
            if zeros := bytes(values[temporary["name"]] * self.manifest["types"][temporary["element"]]["size"]):
                buffers[temporary["name"]] = cl.Buffer(self.context, flags.COPY_HOST_PTR, hostbuf=zeros)
        for launch in launches:
            passed = []
            for parameter, argument in zip(launch.kernel["params"], launch.arguments, strict=True):
                if parameter["access"]:
                    passed += [buffers.get(argument), struct.pack("i", values[argument])]
                else:
                    passed.append(np.dtype(parameter["type"]).type(argument))
            threads = tuple(map(operator.mul, launch.grid, launch.block))
            cl.Kernel(self.program, launch.entry["entry"])(self.queue, threads, launch.block, *passed)
        for key in arrays.keys() & buffers.keys():
            cl.enqueue_copy(self.queue, arrays[key], buffers[key])
        return launches
