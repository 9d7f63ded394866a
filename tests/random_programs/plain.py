"""Random kernels of the kinds that widening takes on, each launched through its fast entries and its portable one.

The judge is the interpreter on the portable kernel, which no widening has touched. It also shows that a kernel has no
race. An index is kept as Sarek text and as a NumPy formula, so that a vector can end right after the last cell that is
used, and a chunk that reaches any further is a fault when the interpreter runs the fast entry.
"""

import random
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from sarekc import driver
from sarekc.api import load_analysed
from sarekc.interpreter.dtypes import dtype_of
from sarekc.interpreter.fault import Fault
from sarekc.ir.target import FloatMode
from sarekc.syntax.decode import source_from_text
from tests.backends.building import accepted
from tests.random_programs import running
from tests.random_programs.trees import node
from tests.support.capabilities import lacks_buffers
from tests.support.executors import executor_named
from tests.support.fast_entries import device_for_fast_entries, widening_eagerly

PRELUDE = """type trio = { p : int32; q : int32; r : int32 }
let place width row column = (row * width) + column
let mix a b = (a * 31) lxor (b asr 3)
"""
# How an element becomes an int32, and how an int32 becomes one.
ELEMENTS = {
    "int32": ("$", "$"),
    "uint32": ("Int32.of_uint32 $", "Uint32.of_int32 $"),
    "int64": ("Int32.of_int64 $", "Int64.of_int32 $"),
    "uint8": ("Int32.of_uint8 $", "Uint8.of_int32 $"),
    "int16": ("Int32.of_int16 $", "Int16.of_int32 $"),
    "bool": ("if $ then 5 else 9", "$ land 4 = 0"),
    "float32": ("int_of_float (($ *. 7.3) +. 0.1)", "(float_of_int ($ land 4095) *. 0.37) -. 11.1"),
    "float16": (
        "int_of_float (Float32.of_float16 $ *. 64.0)",
        "Float16.of_float32 (float_of_int ($ land 4095) *. 0.37)",
    ),
    "bfloat16": ("int_of_float (Float32.of_bfloat16 $)", "Bfloat16.of_float32 (float_of_int ($ land 4095) *. 0.37)"),
    "trio": ("let t = $ in t.p + (t.q lxor t.r)", "let t = $ in { p = t; q = t + 1; r = 7 }"),
}
_COMMON_ELEMENTS = ["int32"] * 4 + ["float32", "uint8", "float16"] * 2 + list(ELEMENTS)
_SPELLINGS_OF_THE_ID = (
    "global_idx_x", "global_idx_x", "(block_idx_x * block_dim_x) + thread_idx_x",
    "Int32.of_int64 (Int64.of_int32 global_idx_x)",
)  # fmt: skip
_FLAT = "let i = {id} in\n"
_IN_ROWS = "let x = i mod w and y = i / w in\n"
_IN_PLANE = "let x = {id} and y = global_idx_y in\n"
_IN_LAYERS = "let x = {id} and y = global_idx_y + (2 * global_idx_z) in\n"
_FLATTENED = "let i = place w y x in\n"
# Each defines i, x and y, runs `$` for those below n, w and h, and has its choice of blocks. `edge` has n elements.
SHAPES = (
    (f"{_FLAT}let e = edge.(i) in\n{_IN_ROWS}$", "", ("", "64", "100", "6")),
    (f"{_FLAT}let e = edge.(i) in\n{_IN_ROWS}$", "[@@grid (n + 63) / 64]", ("64", "32")),
    (f"{_FLAT}if i < n then begin\nlet e = off in\n{_IN_ROWS}$\nend", "", ("", "32")),
    (f"{_FLAT}let e = grid_dim_x + thread_idx_x in\n{_IN_ROWS}$", "[@@cover n]", ("", "16", "48")),
    (f"{_IN_PLANE}if x < w && y < h then begin\nlet e = block_idx_y in\n{_FLATTENED}$\nend",
     "[@@grid ceil_div w block_dim_x, ceil_div h block_dim_y]", ("16, 4", "32, 8", "8, 3", "64")),
    (f"{_IN_PLANE}let e = thread_idx_y in\n{_FLATTENED}$", "[@@cover w, h]", ("", "16, 16", "4, 2")),
    (f"{_IN_LAYERS}if y < h then begin\nlet e = global_size_x in\n{_FLATTENED}$\nend",
     "[@@cover w, 2, ceil_div h 2]", ("16, 1, 2", "32, 2")),
    (f"let x = thread_idx_x and y = block_idx_x in\nif x < w then begin\nlet e = y in\n{_FLATTENED}$\nend",
     "[@@grid h]", ("128",)),
)  # fmt: skip
# These are the same in Python, but for the operators that `_evaluated` replaces. None is negative.
READ_AT = (
    "i", "i", "i", "i", "x", "y", "0", "i + 1", "i + 4", "i + 17", "x + 2", "i + off", "n - 1 - i", "2 * i",
    "(2 * i) + 1", "(3 * i) + 2", "3 * i", "(4 * i) + 3", "i / 2", "i / 4", "(i + 1) / 2", "i / 32", "i mod 2",
    "i mod 3", "i mod 16", "(i + 2) mod 8", "(i / 8 * 16) + (i mod 8)", "(y * w) + x", "(y * w) + (w - 1 - x)",
    "(x * h) + y", "((y + 1) * w) + x", "max (i - 1) 0", "min (i + 1) (n - 1)", "(y * w) + min (x + 2) (w - 1)",
    "(max (y - 1) 0 * w) + max (x - 3) 0", "(i + 1) mod n", "(n - 1 - i) / 4", "(n - 1 - i) mod w", "(i + off) / w",
    "(off * h) + (2 * x)", "i lxor 1",
    "(i + n - 1) mod n", "(y * w) + ((x + 1) mod w)",
)  # fmt: skip
# A thread owns one cell for each item of a row. `gap` is 0 in some launches, so that two of its cells are one.
OWNED = (
    ("i",), ("i",), ("i",), ("(y * w) + x",), ("i", "i + n"), ("i", "i + gap"), ("i + off",), ("i + 1",),
    ("n - 1 - i",), ("2 * i", "(2 * i) + 1"), ("3 * i", "(3 * i) + 1", "(3 * i) + 2"), ("(x * h) + y",),
    ("(y * w) + (w - 1 - x)",), ("(i / 16 * 32) + (i mod 16)", "(i / 16 * 32) + (i mod 16) + 16"),
    ("(2 * y * w) + x", "(2 * y * w) + x + w"),
)  # fmt: skip
# Each is true where the index beside it may be used.
PLACES = (
    ("i > 0", "i - 1"), ("x >= 2", "i - 2"), ("i < n - 1", "i + 1"), ("x + 3 < w", "i + 3"), ("x <> 0", "x - 1"),
    ("y > 0", "i - w"), ("i >= off", "i - off"), ("i >= 6", "(i - 6) / 4"), ("i mod 16 < 8", "i + 8"),
    ("i mod 16 >= 8", "i - 8"), ("i mod 4 > 1", "i - 2"), ("x < w / 2", "i + (w / 2)"), ("i = n - 1", "0"),
    ("n - i <= 5", "n - i"), ("off > 0", "i + off - 1"), ("x > 0 && x < w - 1", "i + 1"), ("x = 0 || y = 0", "i"),
)  # fmt: skip
# Loads from `field`, which has a row and 36 columns to spare, and from `cube`, which is 2 by h by w.
TENSOR_LOADS = (
    "field.{y, x}", "field.{y, x}", "field.{y + 1, x + 1}", "field.{0, x + off}", "field.{y, 0}", "field.{y, x / 2}",
    "field.{max (y - 1) 0, max (x - 1) 0}", "field.{y, w - 1 - x}", "field.{x mod h, y}",
    "(Tensor.narrow field 1 off w).{y, x}", "(Vector.sub (Matrix.row field h) 3 w).(x)", "cube.{1, y, x}",
    "(Tensor.select cube 1 y).{y land 1, x}", "(Matrix.of_vector edge h w).{y, x}", "plane.{y, x}",
    "(Matrix.row field y).(x + 4)",
)  # fmt: skip
TENSOR_STORES = ("plane.{y, x}", "(Matrix.row plane y).(x)")
TENSORS = {"field": "matrix", "cube": "tensor3", "plane": "matrix"}
# Values that follow the position through other types, and wrap round in some threads.
COUNTS = (
    "(let r = 40u - cast x in Int32.cast (max r 2u))",
    "(let r = 200u - cast (i mod 64) in Int32.cast (max r 150u / 4u))",
    "(let r = Int64.cast (i + max_int - 21) in Int32.cast (r asr 31))", "(let r = 5 - i in r / 4)",
    "(let r = Uint32.cast (i - 6) in if r < 9u then 1 else 2)", "(let r = i + max_int - 9 in if r > off then 3 else 4)",
    "(let r = Uint64.cast (x - 3) in Int32.cast (r lsr 33))", "(let r = 5 - i in (r asr 1) + (r land 3))",
)  # fmt: skip


@dataclass(frozen=True)
class Vector:
    """`indices` has each index that is used on it, with the condition for that. `owned` is empty if it is only read."""

    name: str
    element: str
    owned: tuple
    indices: list


@dataclass(frozen=True)
class Program:
    tree: object
    vectors: tuple
    attributes: str
    seed: str
    has_tensors: bool

    def with_tree(self, tree):
        return replace(self, tree=tree)


class Maker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self._numbers = count()
        owners = [()] * self.pick((1, 2, 3)) + [self.pick(OWNED) for _ in range(self.pick((1, 1, 2)))]
        self.vectors = [Vector(f"v{at}", self.pick(_COMMON_ELEMENTS), owned, []) for at, owned in enumerate(owners)]
        self.has_tensors = False
        self._tame = self.random.random() < 0.5

    def _name(self):
        return f"t{next(self._numbers)}"

    def _cell(self, vector, index, condition="true"):
        vector.indices.append((index, condition))
        is_wide = self.random.random() < 0.05
        return f"{vector.name}.({f'Int64.of_int32 ({index})' if is_wide else index})"

    def _load(self, vector, index, condition="true"):
        cell = self._cell(vector, index, condition)
        is_field = vector.element == "trio" and self.random.random() < 0.4
        return node("int32", f"{cell}.q" if is_field else f"({ELEMENTS[vector.element][0].replace('$', cell)})", None)

    def _read_only(self):
        return self.pick([each for each in self.vectors if not each.owned])

    def value(self, names, depth):
        kind = self.pick(("load",) * 4 + ("name",) * 2 + (("mix",) * 5 + ("choose", "near", "gather")) * (depth > 0))
        if kind == "name":
            return node("int32", self.pick(COUNTS if self.random.random() < 0.2 else names), None)
        if kind == "load" and self.has_tensors and self.random.random() < 0.5:
            return node("int32", f"({self.pick(TENSOR_LOADS)})", None)
        if kind == "load":
            vector = self.pick(self.vectors)
            return self._load(vector, self.pick(vector.owned or (READ_AT[:8] if self._tame else READ_AT)))
        if kind == "near":
            condition, index = self.pick(PLACES)
            parts = self._load(self._read_only(), index, condition), self.value(names, depth - 1)
            return node("int32", f"(if {condition} then $ else $)", None, *parts)
        if kind == "gather":
            vector = self._read_only()
            vector.indices.append(("x + 48", "true"))
            index = self.pick(("$ land 31", "(16 * ($ land 3)) + x"))
            form = ELEMENTS[vector.element][0].replace("$", f"{vector.name}.({index})")
            return node("int32", f"({form})", None, self.value(names, depth - 1))
        parts = [self.value(names, depth - 1) for _ in range(2)]
        if kind == "choose":
            return node("int32", "(if $ then $ else $)", None, self.condition(names), *parts)
        return node("int32", self.pick(("($ + $)", "($ - $)", "($ lxor $)", "(mix $ $)", "(max $ $)")), None, *parts)

    def condition(self, names):
        if self.random.random() < 0.5:
            return node("bool", f"({self.pick(PLACES)[0]})", None)
        form = self.pick(("($ land 1 = 0)", "($ land 7 > 0)", "(off > 0 && $ land 2 = 0)", "($ < x)"))
        return node("bool", form, None, self.value(names, 0))

    def _store(self, names, vector, index):
        cell = self._cell(vector, index)
        if vector.element == "trio" and self.random.random() < 0.2:
            return node("unit", f"({cell}.r <- $)", None, self.value(names, 2))
        return node("unit", f"({cell} <- ({ELEMENTS[vector.element][1]}))", None, self.value(names, 2))

    def statements(self, names, depth, length):
        """The last one is a store."""
        name, vector = self._name(), self.pick([each for each in self.vectors if each.owned])
        if length == 1:
            stores = [self._store(names, vector, index) for index in vector.owned]
            if self.has_tensors:
                stores.append(node("unit", f"({self.pick(TENSOR_STORES)} <- $)", None, self.value(names, 2)))
            return node("unit", f"({'; '.join('$' * len(stores))})", None, *stores)
        nested = ("either", "if", "for", "rows", "while", "match") * (depth > 0)
        kind = self.pick(("let", "let", "store", "store", "total", "total", "count", "array", "ragged", *nested))
        if kind == "let":
            parts = self.value(names, 2), self.statements([*names, name], depth, length - 1)
            return node("unit", f"(let {name} = $ in\n$)", None, *parts)
        first = getattr(self, f"_{kind}_statement")(names, depth, vector)
        return node("unit", "($;\n$)", None, first, self.statements(names, depth, length - 1))

    def _inner(self, names, depth):
        return self.pick((self._total_statement(names, 0, None), self.statements(names, depth - 1, self.pick((1, 2)))))

    def _store_statement(self, names, depth, vector):
        return self._store(names, vector, self.pick(vector.owned))

    def _total_statement(self, names, depth, vector):
        return node("unit", "(total := mix total $)", None, self.value(names, 1))

    def _count_statement(self, names, depth, vector):
        return node("unit", self.pick(("(steps := steps + 1)", "(steps := steps + w)", "(steps := steps + e)")), None)

    def _array_statement(self, names, depth, vector):
        form = "(own.($ land 1) <- $; total := total + own.(0))"
        return node("unit", form, None, self.value(names, 0), self.value(names, 1))

    def _ragged_statement(self, names, depth, vector):
        """Edge accesses, to vectors that may end early."""
        form = self.pick(
            ("(total := total + short.(global_idx_x))", "(if i < Vector.length spare then spare.(i) <- total)")
        )
        return node("unit", form, None)

    def _either_statement(self, names, depth, vector):
        index = self.pick(vector.owned)
        sides = [self._store(names, vector, index) for _ in range(2)]
        return node("unit", "(if $ then $ else $)", None, self.condition(names), *sides)

    def _if_statement(self, names, depth, vector):
        sides = [self._inner(names, depth) for _ in range(self.pick((1, 2)))]
        return node("unit", f"(if $ then {' else '.join('$' * len(sides))})", None, self.condition(names), *sides)

    def _for_statement(self, names, depth, vector):
        k, read = self._name(), self._read_only()
        index = self.pick(("i + {}", "(3 * i) + {}", "({} * n) + i", "min (i + {}) (n - 1)"))
        read.indices.append((index.format(2), "true"))
        load = ELEMENTS[read.element][0].replace("$", f"{read.name}.({index.format(k)})")
        form = f"(for {k} = {self.pick(('0 to 2', '2 downto 0'))} do total := mix total ({load}); $ done)"
        return node("unit", form, None, self._inner([*names, k], depth))

    def _rows_statement(self, names, depth, vector):
        k, read = self._name(), self._read_only()
        read.indices.append(("((h - 1) * w) + x", "true"))
        load = ELEMENTS[read.element][0].replace("$", f"{read.name}.(({k} * w) + x)")
        form = f"(for {k} = 0 to h - 1 do total := mix total ({load}); $ done)"
        return node("unit", form, None, self._inner([*names, k], depth))

    def _while_statement(self, names, depth, vector):
        k = self._name()
        form = f"(let rec go {k} = $; if {k} < {self.pick(('h', '2', 'y land 1'))} then go ({k} + 1) in go 0)"
        return node("unit", form, None, self._inner([*names, k], depth))

    def _match_statement(self, names, depth, vector):
        k = self._name()
        form = f"(let found = if $ then Some $ else None in $; match found with Some {k} -> $ | None -> incr misses)"
        parts = self.condition(names), self.value(names, 0), self._inner(names, 1), self._inner([*names, k], depth)
        return node("unit", form, None, *parts)


def numbered_program(seed, number):
    make = Maker(f"plain/{seed}/{number}")
    form, attributes, blocks = make.pick(SHAPES)
    # A kernel with a tensor has no default grid.
    make.has_tensors = bool(attributes) and number % 3 == 2
    names = ["i", "x", "y", "e", "off", "total", "total", "steps", "!misses"]
    body = make.statements(names, 2, make.pick((1, 2, 3, 4, 6)))
    state = "let total = mut 1 and steps = mut 0 and misses = ref 0 and own = Array.make 2 i in\n$"
    form = f"let n = w * h in\n{form.replace('{id}', make.pick(_SPELLINGS_OF_THE_ID)).replace('$', state)}"
    attributes = attributes.replace("(n ", "((w * h) ").replace(" n]", " w * h]")
    attributes += f" [@@block {block}]" if (block := make.pick(blocks)) else ""
    attributes += " [@@bounds all]" if make.random.random() < 0.1 else ""
    return Program(node(None, form, None, body), tuple(make.vectors), attributes, f"{seed}/{number}", make.has_tensors)


def file_text(programs):
    def kernel(at, program):
        vectors = [(each.name, each.element) for each in program.vectors]
        vectors += [(name, "int32") for name in ("edge", "short", "spare")]
        parameters = [f"({name} : {element} vector)" for name, element in vectors]
        parameters += [f"({name} : int32 {kind})" for name, kind in TENSORS.items() if program.has_tensors]
        parameters += [f"({name} : int32)" for name in ("w", "h", "off", "gap")]
        return f"let%kernel k{at} {' '.join(parameters)} =\n{program.tree}\n{program.attributes}\n"

    return "\n".join([PRELUDE, *(kernel(*pair) for pair in enumerate(programs))])


def _evaluated(text, values):
    """Of an index or a condition, for every thread at once."""
    for name in ("min", "max"):
        head, found, tail = text.partition(f"{name} (")
        while found:
            first, _, rest = tail.partition(") ")
            second, rest = rest[1:].split(")", 1) if rest[0] == "(" else (rest[0], rest[1:])
            head, found, tail = f"{head}np.{name}imum({first}, {second}){rest}".partition(f"{name} (")
        text = head
    operators = {" mod ": " % ", " / ": " // ", " lxor ": " ^ ", " = ": " == ", " <> ": " != ", "true": "True"}
    for old, new in (operators | {" && ": ") & (", " || ": ") | ("}).items():
        text = text.replace(old, new)
    return np.broadcast_to(eval(f"({text})", {"np": np, **values}), values["i"].shape)


def _length_needed(vector, values):
    used = (_evaluated(index, values)[_evaluated(condition, values)] for index, condition in vector.indices)
    return 1 + max((indices.max(initial=-1) for indices in used), default=-1)


def _filled(rng, parameter, element, length):
    dtype = dtype_of(parameter.element)
    if "float" not in element:
        data = rng.integers(0, 256, length * dtype.itemsize, np.uint8).view(dtype)
        return data & 1 if element == "bool" else data
    values = rng.uniform(-100, 100, length).astype(np.float32)
    return (
        (values.view(np.uint32) >> 16).astype(np.uint16).view(dtype) if element == "bfloat16" else values.astype(dtype)
    )


def _launches(program, parameters):
    """The first two have sizes that suit widening, and the others may not."""
    for trial in range(4):
        rng = np.random.default_rng(list(f"{program.seed}/{trial}".encode()))
        w, h = int(rng.choice([16, 32, 48, 96] if trial < 2 else [1, 4, 7, 8, 24, 33, 100])), int(rng.integers(1, 7))
        n, i = w * h, np.arange(w * h)
        values = {
            "w": w,
            "h": h,
            "off": int(rng.choice([0, 16, 32] if trial < 3 else [1, 2, 5])),
            "gap": n * (trial % 2),
        }
        known = values | {"n": n, "i": i, "x": i % w, "y": i // w}
        lengths = [_length_needed(each, known) for each in program.vectors]
        lengths += [n, *(n if trial == 0 else int(rng.integers(0, n + 1)) for _ in range(2))]
        elements = [each.element for each in program.vectors] + ["int32"] * 3
        arrays = [_filled(rng, *each) for each in zip(parameters, elements, lengths, strict=False)]
        shapes = [(h + 1, w + 36), (2, h, w), (h, w)] * program.has_tensors
        yield arrays + [rng.integers(-999, 999, shape, np.int32) for shape in shapes], values


def _results(routine, arrays, values):
    copies = [array.copy() for array in arrays]
    routine(*copies, **values)
    return [copy.reshape(-1) for copy in copies]


def _trials(program, routine):
    """A launch that faults is left out. Shrinking makes such kernels, and so do the bounds modes now and then."""
    for arrays, values in _launches(program, routine.parameters):
        try:
            yield arrays, values, _results(routine, arrays, values)
        except Fault:
            continue


def first_failure(programs, executors, number=0, tally=None):
    """`tally` counts the launches, and those that took a fast entry."""
    executor = None
    try:
        options = driver.Options(optimise=True, fp=FloatMode.STRICT)
        analysed = driver.analyse(source_from_text("random.sarek", file_text(programs)), options)
        judge = load_analysed(analysed, executor_named("interp").device)
        trials = [list(_trials(program, judge[f"k{at}"])) for at, program in enumerate(programs)]
        for executor in executors:
            device = device_for_fast_entries(executor, ("cuda", "vulkan")[number // running.BATCH % 2])
            with widening_eagerly():
                fast = load_analysed(analysed, device)
            portable = load_analysed(analysed, device, optimise=False)
            for at, own in enumerate(trials):
                if own and lacks_buffers(executor, len(own[0][0])):
                    accepted(file_text([programs[at]]), "wgsl", optimise=True, fp=FloatMode.STRICT)
                    continue
                if tally is not None:
                    taken = [fast[f"k{at}"].entries(*arrays, **values) for arrays, values, _ in own]
                    tally.update(launches=len(own), fast=len(own) - taken.count([f"k{at}"]))
                if found := _disagreement(fast[f"k{at}"], own) or _disagreement(portable[f"k{at}"], own[:1]):
                    return running.Failure(executor, "wrong value", found)
    except Exception as problem:
        return running.raised(executor, problem)
    return None


def _disagreement(routine, trials):
    for arrays, values, expected in trials:
        for parameter, got, wanted in zip(
            routine.parameters, _results(routine, arrays, values), expected, strict=False
        ):
            if got.tobytes() != wanted.tobytes():
                at = next(at for at in range(len(got)) if got[at] != wanted[at])
                launch = f"{routine.entries(*arrays, **values)[0]} with {values} and lengths {list(map(len, arrays))}"
                return f"{launch}: {parameter.name}.({at}) is {got[at]}, and should be {wanted[at]}"
    return None


KIND = running.Kind(
    "plain",
    numbered_program,
    first_failure,
    lambda programs, number: file_text(programs),
    lambda program: [],
    lambda number: False,
)
