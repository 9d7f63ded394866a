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


class Tensor(NamedTuple):
    """A shape, its strides but the last, and the elements before it in its buffer. A view names that `buffer`."""

    dimensions: tuple
    strides: tuple
    offset: int = 0
    buffer: str = ""


class Device(NamedTuple):
    """What a host knows of its device. `encodes` says whether the driver makes the tensor maps that it is asked for."""

    capability: list | None = None
    multiprocessors: int | None = None
    features: tuple = ()
    warp_size: int = WARP_SIZE
    shared_bytes: int = 227 * 1024
    encodes: bool = True


PLAIN_DEVICE = Device()


class Launch(NamedTuple):
    """`entry` is the manifest's description of the portable or fast entry.

    A vector's argument is its name, and a tensor's is a `Tensor` that names its buffer.
    """

    name: str
    grid: tuple
    block: tuple
    kernel: dict
    entry: dict
    arguments: list


class Clear(NamedTuple):
    """The start of a round, for one of the loop's `fresh` temporaries that is zeroed."""

    temporary: str


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPERATIONS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": quotient, "mod": lambda a, b: a - b * quotient(a, b),
    "land": operator.and_, "lor": operator.or_, "lsl": operator.lshift, "asr": operator.rshift, "neg": operator.neg,
    "=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "not": operator.not_, "lnot": operator.invert, "min": min, "max": max, "convert": int,
    "cover": lambda width, *lengths: -(-max(0, *lengths) // width),
}  # fmt: skip


def evaluate(formula, values, block=None, grid=None, addresses=None, device=PLAIN_DEVICE):
    """Reads formulas as far as the tests need. Of floats, it takes only constants, parameters and small integers."""
    op, arguments = formula["op"], formula.get("args", ())

    def value(index):
        return evaluate(arguments[index], values, block, grid, addresses, device)

    match op:
        case "const":
            return formula["value"] if "int" not in formula["type"] else int(formula["value"])
        case "param" | "length" | "counter":
            return values[formula["name"]]
        case "block_dim" | "grid_dim":
            return (block if op == "block_dim" else grid)[formula["axis"]]
        case "dimension" | "stride":
            return getattr(values[formula["name"]], op + "s")[formula["axis"]]
        case "misalignment":
            return addresses[formula["name"]] % 16
        case "warp_size" | "multiprocessors":
            return getattr(device, op)
        case "if":
            return value(1 if value(0) else 2)
        case "&&":
            return value(0) and value(1)
        case "||":
            return value(0) or value(1)
    result = OPERATIONS[formula.get("name", op)](*map(value, range(len(arguments))))
    if "int" not in formula["type"]:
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


def check_sizes(scope, values):
    if any(evaluate(check["size"], values) < 0 for check in scope["checks"]):
        raise RefusedError(None)


def grid_of(described, *context):
    return (*(evaluate(side, *context) for side in described["grid"]), 1, 1)[:3]


def fits(grid, block, max_grid):
    return all(0 < n <= most and n * width <= INT32_MAX for n, width, most in zip(grid, block, max_grid, strict=True))


def holds(condition, values, addresses, grid, device):
    match condition["kind"]:
        case "aligned":
            size = values[condition["vector"]]
            is_empty = 0 in size.dimensions if isinstance(size, Tensor) else size == 0
            return is_empty or addresses[condition["vector"]] % condition["bytes"] == 0
        case "formula" | "address":
            return is_true(condition["formula"], values, None, grid, addresses, device)
        case "architecture":
            return device.capability == condition["compute_capability"]
        case "feature":
            return condition["name"] in device.features
        case "warp":
            return device.warp_size == condition["size"]
        case "shared_memory":
            return device.shared_bytes >= condition["bytes"]
        case "multiprocessors":
            return device.multiprocessors is not None
        case "tensor_map":
            return device.encodes
    return False


def argument_of(given, values):
    if "view" not in given:
        return given.get("vector") or evaluate(given["value"], values)
    start, *shape = (tuple(evaluate(each, values) for each in given[key]) for key in ("start", "dimensions", "strides"))
    source = values[given["view"]]
    strides, offset = (source.strides, source.offset) if isinstance(source, Tensor) else ((), 0)
    offset += sum(index * stride for index, stride in zip(start, (*strides, 1), strict=True))
    return Tensor(*shape, 0 if 0 in shape[0] else offset, given["view"])


def own_argument(parameter, values):
    name = parameter["name"]
    return values[name]._replace(buffer=name) if "rank" in parameter else name if parameter["access"] else values[name]


class Reader:
    """Plans calls for one target.

    A call's `values` has each vector's length and each `Tensor`, and its `offsets` where each buffer starts.
    """

    def __init__(self, manifest, target, max_grid=ANY_GRID, device=PLAIN_DEVICE):
        assert manifest["version"] in (1, 2)
        self.manifest, self.target, self.max_grid, self.device = manifest, target, max_grid, device
        self.kernels = {kernel["name"]: kernel for kernel in manifest["kernels"]}
        self.pipelines = {pipeline["name"]: pipeline for pipeline in manifest["pipelines"]}

    def plan(self, name, values, offsets):
        """Returns the launches and clears, and adds the temporaries' lengths to `values`."""
        try:
            if name in self.pipelines:
                steps = self._pipeline(self.pipelines[name], values, offsets)
            else:
                arguments = [own_argument(each, values) for each in self.kernels[name]["params"]]
                steps = [self._launch(self.kernels[name], arguments, values, offsets)]
            return [step for step in steps if step]
        except ZeroDivisionError:
            raise RefusedError(None) from None

    def _pipeline(self, pipeline, values, offsets):
        check_requires(pipeline, values)
        for temporary in pipeline["temporaries"]:
            values[temporary["name"]] = evaluate(temporary["length"], values)
        if any(values[each["name"]] < 0 for each in pipeline["temporaries"]):
            raise RefusedError(None)
        check_sizes(pipeline, values)
        return self._steps(pipeline, pipeline["steps"], values, offsets)

    def _steps(self, pipeline, steps, values, offsets):
        zeroed = {each["name"] for each in pipeline["temporaries"] if each["zeroed"] and values[each["name"]]}
        for step in steps:
            if step["kind"] == "launch":
                launch = pipeline["launches"][step["launch"]]
                arguments = [argument_of(each, values) for each in launch["args"]]
                yield self._launch(self.kernels[launch["kernel"]], arguments, values, offsets)
            elif step["kind"] == "branch":
                taken = step["then" if evaluate(step["condition"], values) else "else"]
                yield from self._steps(pipeline, taken, values, offsets)
            else:
                stride = -1 if step["descending"] else 1
                for counter in range(evaluate(step["first"], values), evaluate(step["last"], values) + stride, stride):
                    inside = values | {step["counter"]: counter}
                    check_requires(step, inside)
                    check_sizes(step, inside)
                    yield from (Clear(name) for name in step["fresh"] if name in zeroed)
                    yield from self._steps(pipeline, step["body"], inside, offsets)

    def _launch(self, kernel, arguments, values, offsets):
        given = {p["name"]: argument for p, argument in zip(kernel["params"], arguments, strict=True)}
        own = {name: values[each] if isinstance(each, str) else each for name, each in given.items()}
        starts = {name: offsets.get(each, 0) for name, each in given.items()}
        for tensor in (each for each in kernel["params"] if "rank" in each):
            view = given[tensor["name"]]
            if view.offset > INT32_MAX and self.target != "cuda":
                raise RefusedError(None)
            size = self.manifest["types"][tensor["element"]]["size"]
            starts[tensor["name"]] = offsets.get(view.buffer, 0) + view.offset * size
        target = kernel["targets"][self.target]
        block = tuple(kernel["default_block"] or target["block"])
        check_requires(kernel, own, block)
        grid = grid_of(kernel, own, block)
        if min(grid) == 0:
            return None
        if not fits(grid, block, ANY_GRID):
            raise RefusedError(None)
        for fast in target.get("fast_entries", ()):
            if all(holds(condition, own, starts, grid, self.device) for condition in fast["conditions"]):
                try:
                    blocks = grid_of(fast, own, None, grid, starts, self.device)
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
        """Returns the launches that it made. A tensor is given as a flat array and a `Tensor` that lies in it."""
        tensors = {key: each[1] for key, each in arguments.items() if isinstance(each, tuple)}
        arguments |= {key: arguments[key][0] for key in tensors}
        cl, arrays = self.cl, {key: each for key, each in arguments.items() if isinstance(each, np.ndarray)}
        values = arguments | {key: len(array) for key, array in arrays.items()} | tensors
        launches = self.plan(name, values, {key: array.ctypes.data for key, array in arrays.items()})
        flags = cl.mem_flags
        buffers = {key: cl.Buffer(self.context, flags.USE_HOST_PTR, hostbuf=a) for key, a in arrays.items() if a.size}
        for temporary in self.pipelines[name]["temporaries"] if name in self.pipelines else ():
            if size := values[temporary["name"]] * self.manifest["types"][temporary["element"]]["size"]:
                contents = (b"\0" if temporary["zeroed"] else b"\xa5") * size
                buffers[temporary["name"]] = cl.Buffer(self.context, flags.COPY_HOST_PTR, hostbuf=contents)
        for launch in launches:
            if isinstance(launch, Clear):
                cl.enqueue_copy(self.queue, buffers[launch.temporary], bytes(buffers[launch.temporary].size))
                continue
            passed = []
            for parameter, argument in zip(launch.kernel["params"], launch.arguments, strict=True):
                if "rank" in parameter:
                    sizes = (*argument.dimensions, *argument.strides, argument.offset)
                    passed += [buffers.get(argument.buffer), *map(np.int32, sizes)]
                elif parameter["access"]:
                    passed += [buffers.get(argument), struct.pack("i", values[argument])]
                else:
                    passed.append(np.dtype(parameter["type"]).type(argument))
            threads = tuple(map(operator.mul, launch.grid, launch.block))
            cl.Kernel(self.program, launch.entry["entry"])(self.queue, threads, launch.block, *passed)
        for key in arrays.keys() & buffers.keys():
            cl.enqueue_copy(self.queue, arrays[key], buffers[key])
        return launches
