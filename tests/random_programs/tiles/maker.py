"""Makes the expressions of a random kernel: windows, int32s and tiles. None has an effect, or can fault."""

import operator
import random
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from tests.random_programs.tiles import elements, memory
from tests.random_programs.tiles.elements import FLOAT32, INT32, SUMS, Tile, exact, small
from tests.random_programs.tiles.memory import SPREAD, Parameter, Window, fixed
from tests.random_programs.trees import bound, constant, node, strict, variable

_MOST_INPUTS = 5
_ARITHMETIC = {
    "($ + $)": operator.add,
    "($ - $)": operator.sub,
    "($ lxor $)": operator.xor,
    "(max $ $)": np.maximum,
    "(small $ * small $)": lambda a, b: small(a) * small(b),
    "((3 * $) + small $)": lambda a, b: 3 * a + small(b),
}
_COMPARISONS = {"($ <= $)": operator.le, "($ > $)": operator.gt, "(($ + $) land 1 = 0)": lambda a, b: (a + b) & 1 == 0}
_OPERATORS = {"( +{} )": operator.add, "( -{} )": operator.sub, "( *{} )": operator.mul, "max": np.maximum}


@dataclass(frozen=True)
class Variable:
    """`holder` is `mut`, `ref`, or empty for a plain `let`."""

    name: str
    type: Tile
    holder: str = ""

    @property
    def value(self):
        return node(self.type, "!" * (self.holder == "ref") + self.name, lambda env: env[self.name][0])


@dataclass(frozen=True)
class Scope:
    """`steps` are the indices of the loops around. In a function of a tile call, `places` has its own int32s."""

    tiles: tuple = ()
    scalars: tuple = ("n", "off", "block_idx_x", "block_idx_y")
    steps: tuple = ()
    places: tuple = ()
    may_read_written: bool = True

    def with_tiles(self, *variables):
        return replace(self, tiles=(*self.tiles, *variables))

    def with_scalar(self, name):
        return replace(self, scalars=(*self.scalars, name))

    def with_step(self, name):
        return replace(self.with_scalar(name), steps=(*self.steps, name))


def int32(value):
    return constant(value, "int32")


def times(side, name):
    return node("int32", f"({side} * {name})", lambda env: side * env[name][0])


def plus(a, b):
    return strict("int32", "($ + $)", operator.add, a, b)


def load(type_, window, top, left):
    def meaning(*where):
        return elements.load(*where, type_.rows, type_.cols)

    return strict(type_, f"(Tile.load $ $ $ {type_.sides})", meaning, window.view, top, left)


def transpose(tile):
    return strict(tile.type.transposed, "(Tile.transpose $)", lambda t: t.transpose(1, 0, 2), tile)


def mad(a, b, total):
    return strict(total.type, "(Tile.mad $ $ $)", elements.mad, a, b, total)


def zeros(type_):
    zero = "0.0" if type_.element is FLOAT32 else f"(make_{type_.element.name} 0)"
    return strict(type_, f"(Tile.make {type_.sides} {zero})", lambda: type_.filled(0))


def reduce_along(axis, tile, operator_text):
    type_ = replace(tile.type, **{("rows", "cols")[axis]: 1})
    form = f"(Tile.reduce_{('cols', 'rows')[axis]} {operator_text} $)"
    return strict(type_, form, lambda t: type_.element.operators[operator_text](t, axis), tile)


def _stretched(element, tiles):
    return Tile(element, max(each.type.rows for each in tiles), max(each.type.cols for each in tiles))


def combine(operator_text, a, b):
    """An operator of the tiles' own type, as in `Tile.map2 ( +. )`."""
    form = f"(Tile.map2 {operator_text.format(a.type.element.dot)} $ $)"
    function = _OPERATORS[operator_text]
    return strict(_stretched(a.type.element, (a, b)), form, lambda x, y: exact(function(x, y)), a, b)


def cast(element, tile):
    form = f"(Tile.map {element.name.capitalize()}.cast $)"
    return strict(tile.type.of(element), form, lambda t: exact(t, element.largest), tile)


def convert(element, tile):
    """From any type to any other. It keeps only the low bits for a narrow one."""
    source, type_ = tile.type.element, tile.type.of(element)
    form = f"(Tile.map (fun x -> make_{element.name} (read_{source.name} x)) $)"
    return tile if source is element else strict(type_, form, lambda t: type_.filled(source.read(t)), tile)


def places_of(type_):
    return np.arange(type_.rows)[:, None], np.arange(type_.cols)[None, :]


class Expressions:
    """`sides` and `palette` are few, so that a variable often has the type that is needed."""

    def __init__(self, seed, sides, palette, is_one_thread):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.sides, self.palette, self.is_one_thread = sides, palette, is_one_thread
        self.parameters = []
        self.inputs = []
        self.own = []
        """Windows that only this block touches, so that it may read what it wrote."""
        self._numbers = count()

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def any_type(self):
        return Tile(self.pick(self.palette), self.pick(self.sides), self.pick(self.sides))

    def parameter(self, stem, element, shape, ragged, is_written):
        # Only full precision multiplies numbers of 13 bits exactly.
        amplitude = 5000 if element is FLOAT32 and self.chance(0.15) else 3
        self.parameters.append(Parameter(self.name(stem), element, shape, ragged, is_written, amplitude))
        return memory.whole(self.parameters[-1])

    def new_window(self, element, rows, cols, is_written=False, plainness=0.4):
        """A parameter of any rank, seen as about `rows` by `cols`. All blocks see the same part of a written one."""
        stem, pick = "out" if is_written else "src", self.pick

        def index():
            name = pick(("n", "n") if is_written else ("n", "block_idx_x", "block_idx_y"))
            return fixed(name, lambda env: env[name][0])

        is_plain = self.chance(plainness)
        if rows == 1 and self.chance(0.7):
            if is_plain or self.chance(0.5):
                view = self.parameter(stem, element, (cols,), 1, is_written)
            else:
                view = memory.row(self.parameter(stem, element, (2, cols), 1, is_written), index())
            view = memory.sub(view, pick((1, 3, 16))) if not is_plain and self.chance(0.5) else view
            return Window(element, memory.as_row(view), is_row=True)
        rank = 2 if is_plain else pick((1, 2, 3, 3, 4, 4))
        if rank == 1:
            view = self.parameter(stem, element, (rows * cols,), 1, is_written)
            view = memory.sub(view, pick((1, 16))) if self.chance(0.3) else view
            view = memory.of_vector(view, cols + pick((0, 0, 0, 1, 16)))
        elif rank > 2 and self.chance(0.3):
            # Its rows run along an axis that is not the last but one.
            view = self.parameter(stem, element, (*[2] * (rank - 3), rows, 2, cols), 1, is_written)
            view = memory.select(view, rank - 2, index())
            view = memory.select(view, 0, index()) if rank == 4 else view
        else:
            view = self.parameter(stem, element, (*[2] * (rank - 2), rows, cols), 2, is_written)
            for left in range(rank, 2, -1):
                view = memory.select(view, pick(range(left - 2)), index())
        if not is_plain and self.chance(0.7 if rank == 2 else 0.3):
            view = memory.narrow(view, pick((0, 1)), pick((0, 1, 3, 16)), pick((0, 0, 1, 5)))
        return Window(element, view)

    def readable(self, scope):
        may_read_own = scope.may_read_written and (self.is_one_thread or scope.places)
        return [*self.inputs, *(self.own if may_read_own else ())]

    def _window_for(self, type_):
        fitting = [w for w in (*self.inputs, *self.own * 2) if w.element is type_.element]
        fitting = [w for w in fitting if type_.rows == 1 or not w.is_row]
        if type_.element.dtype and len(self.inputs) < _MOST_INPUTS and (not fitting or self.chance(0.3)):
            rows = 1 if type_.rows == 1 and self.chance(0.5) else SPREAD * type_.rows
            self.inputs.append(self.new_window(type_.element, rows, SPREAD * type_.cols))
            return self.inputs[-1]
        return self.pick(fitting) if fitting else None

    def corner(self, scope, side):
        if self.chance(0.02):
            return fixed(*self.pick((("(max_int - 1)", lambda _: 2**31 - 2), ("min_int", lambda _: -(2**31)))))
        along = self.pick((None, "block_idx_x", "block_idx_y", *scope.steps * 3))
        corner = times(side, along) if along else int32(0)
        if self.chance(0.3):
            shift = self.pick((variable("off", "int32"), int32(self.pick((-1, 1, -side // 2, side // 2)))))
            return plus(corner, shift)
        return corner

    def corners(self, scope, window, type_):
        top = int32(self.pick((0,) * 12 + (1, -1))) if window.is_row else self.corner(scope, type_.rows)
        return top, self.corner(scope, type_.cols)

    def scalar(self, scope, depth):
        """An int32. In a function of a tile call, the model computes it for all places at once."""
        deeper = ("mix",) * 5 + ("choose", "peek", "peek", *(("loop",) if scope.places else ("reduce",) * 3))
        kind = self.pick(("name", "name", "constant", *deeper * (depth > 0)))
        if kind == "mix":
            form, function = self.pick(list(_ARITHMETIC.items()))
            parts = self.scalar(scope, depth - 1), self.scalar(scope, depth - 1)
            return strict("int32", form, lambda a, b: exact(function(a, b)), *parts)
        if kind == "choose":
            parts = self.condition(scope), self.scalar(scope, depth - 1), self.scalar(scope, depth - 1)
            return strict("int32", "(if $ then $ else $)", lambda *each: np.where(*each)[()], *parts)
        if kind == "peek" and self.readable(scope):
            return self._peek(scope, self.pick(self.readable(scope)))
        if kind == "loop":
            return self._summed(scope, depth)
        if kind == "reduce":
            return self.reduced(self.tile(scope, self.any_type(), depth - 1))
        if kind == "constant":
            return int32(self.random.randint(-3, 9))
        return variable(self.pick((*scope.scalars, *scope.places * 4)), "int32")

    def reduced(self, tile):
        element = tile.type.element
        text, function = self.pick(list(element.operators.items()))
        form = f"(read_{element.name} (Tile.reduce {text} $))"
        return strict("int32", form, lambda t: element.read(function(t, (0, 1)))[0, 0], tile)

    def condition(self, scope, depth=0):
        form, function = self.pick(list(_COMPARISONS.items()))
        return strict("bool", form, function, self.scalar(scope, depth), self.scalar(scope, 0))

    def _peek(self, scope, window):
        def meaning(view, i, j):
            i, j = np.broadcast_arrays(0 if window.is_row else i, j)
            inside = (i >= 0) & (i < view.shape[0]) & (j >= 0) & (j < view.shape[1])
            found = np.full(i.shape, 2)
            found[inside] = window.element.read(view[i[inside], j[inside]])
            return found[()]

        name = window.element.name
        form = f"(let m = $ and i = $ and j = $ in if is_inside m i j then read_{name} m.{{i, j}} else 2)"
        if window.is_row:
            form = f"(let v = $ and _ = $ and j = $ in if 0 <= j && j < Vector.length v then read_{name} v.(j) else 2)"
        return strict("int32", form, meaning, window.view, self.scalar(scope, 0), self.scalar(scope, 0))

    def _summed(self, scope, depth):
        """A loop whose length differs between places, with a private array."""
        k = self.name("k")

        def meaning(env, last, term):
            terms = (np.where(step <= last(env) & 3, term(bound(env, **{k: step})), 0) for step in range(4))
            return exact(sum(value * (1 + (step & 1)) for step, value in enumerate(terms)))

        form = (
            f"(let held = Array.make 2 0 in for {k} = 0 to $ land 3 do let term = $ in "
            f"held.({k} land 1) <- held.({k} land 1) + term done; held.(0) + (2 * held.(1)))"
        )
        return node("int32", form, meaning, self.scalar(scope, 0), self.scalar(scope.with_scalar(k), depth - 1))

    def mapped(self, scope, element, tiles, type_=None, captured=()):
        """A call of `init`, `map`, `map2`, `map3` or `mapi`, whose function uses all that it is given."""
        type_ = type_ or _stretched(element, tiles)
        has_places = not tiles or (len(tiles) == 1 and self.chance(0.6))
        places, items = [self.name(stem) for stem in "ij" * has_places], [self.name("x") for _ in tiles]
        body = self.scalar(replace(scope, places=(*places, *items)), self.pick((0, 1, 1, 2)))
        for name in (*(items or places), *captured):
            body = plus(times(self.pick((1, 1, 3)), name), body)
        sources = [each.type.element for each in tiles]

        def meaning(env, body, *tiles):
            values = {name: of.read(tile(env)) for name, of, tile in zip(items, sources, tiles, strict=True)}
            return type_.filled(body(bound(env, **values, **dict(zip(places, places_of(type_), strict=False)))))

        call = f"init {type_.sides}" if not tiles else "mapi" if has_places else ("map", "map2", "map3")[len(tiles) - 1]
        reads = "".join(f"let {x} = read_{of.name} {x} in " for x, of in zip(items, sources, strict=True))
        form = f"(Tile.{call} (fun {' '.join(places + items)} -> {reads}make_{element.name} $){' $' * len(tiles)})"
        return node(type_, form, meaning, body, *tiles)

    def tile(self, scope, type_, depth):
        kinds = ["variable"] * 6 + ["load"] * 4 + ["init", "init", "make", "private"]
        if depth > 0:
            kinds += ["map"] * 6 + ["transpose"] * 3 + ["choose", "recursion"]
            kinds += ["operator"] * 4 * (type_.element.dot is not None)
            kinds += ["reduce"] * 10 * (1 in (type_.rows, type_.cols))
            kinds += ["mad"] * 10 * (type_.element in SUMS.values())
        while (made := getattr(self, f"_{self.pick(kinds)}_tile")(scope, type_, depth - 1)) is None:
            pass
        return made

    def _variable_tile(self, scope, type_, depth):
        found = [each.value for each in scope.tiles]
        found += [transpose(each) for each in found if self.chance(0.4)]
        found = [each for each in found if each.type.of(type_.element) == type_]
        same = [each for each in found if each.type == type_]
        return convert(type_.element, self.pick(found + same * 3)) if found else None

    def _load_tile(self, scope, type_, depth):
        if (window := self._window_for(type_)) is None:
            return None
        top, left = self.corners(scope, window, type_)
        if self.chance(0.7):
            return load(type_, window, top, left)

        def meaning(padding, *where):
            return elements.load(*where, type_.rows, type_.cols, type_.element.make(padding))

        form = f"(Tile.load_or (make_{type_.element.name} $) $ $ $ {type_.sides})"
        return strict(type_, form, meaning, self.scalar(scope, 0), window.view, top, left)

    def _private_tile(self, scope, type_, depth):
        """From a small array that every thread has."""

        def meaning(first):
            held = type_.element.make(first + np.arange(6)).reshape(2, 3, -1)
            return elements.load(held, 0, -1, type_.rows, type_.cols, type_.element.make(np.int64(1)))

        make = f"make_{type_.element.name}"
        form = (
            f"(let first = $ in let held = Array.init 6 (fun at -> {make} (first + at)) in "
            f"Tile.load_or ({make} 1) (Matrix.of_vector held 2 3) 0 (-1) {type_.sides})"
        )
        return strict(type_, form, meaning, self.scalar(scope, 0))

    def _init_tile(self, scope, type_, depth):
        return self.mapped(scope, type_.element, [], type_)

    def _make_tile(self, scope, type_, depth):
        form = f"(Tile.make {type_.sides} (make_{type_.element.name} $))"
        return strict(type_, form, type_.filled, self.scalar(scope, max(depth, 0)))

    def _shapes_that_stretch_to(self, type_, number):
        column, row = replace(type_, cols=1), replace(type_, rows=1)
        others = (type_, type_, column, column, row, replace(row, cols=1))
        shapes = [column, row] if number > 1 and self.chance(0.15) else [type_]
        shapes += [self.pick(others) for _ in range(number - len(shapes))]
        return self.random.sample(shapes, number)

    def _map_tile(self, scope, type_, depth):
        shapes = self._shapes_that_stretch_to(type_, self.pick((1, 1, 2, 2, 3)))
        tiles = [self.tile(scope, shape.of(self.pick(self.palette)), depth) for shape in shapes]
        return self.mapped(scope, type_.element, tiles)

    def _operator_tile(self, scope, type_, depth):
        tiles = [self.tile(scope, shape, depth) for shape in self._shapes_that_stretch_to(type_, 2)]
        return combine(self.pick(list(_OPERATORS)), *tiles)

    def _transpose_tile(self, scope, type_, depth):
        return transpose(self.tile(scope, type_.transposed, depth))

    def _choose_tile(self, scope, type_, depth):
        parts = self.condition(scope, depth), self.tile(scope, type_, depth), self.tile(scope, type_, depth)
        return node(type_, "(if $ then $ else $)", lambda env, c, a, b: a(env) if c(env) else b(env), *parts)

    def _recursion_tile(self, scope, type_, depth):
        k, carried = self.name("k"), Variable(self.name("t"), type_)

        def meaning(env, step, start):
            tile = start(env)
            for number in range(env["n"][0]):
                tile = step(bound(env, **{k: number, carried.name: tile}))
            return tile

        inner = scope.with_step(k).with_tiles(carried)
        step = self.mapped(inner, type_.element, [carried.value, self.tile(inner, type_, depth)])
        form = f"(let rec go {k} {carried.name} = if {k} >= n then {carried.name} else go ({k} + 1) $ in go 0 $)"
        return node(type_, form, meaning, step, self.tile(scope, type_, depth))

    def _reduce_tile(self, scope, type_, depth):
        axis = self.pick([axis for axis, side in enumerate((type_.rows, type_.cols)) if side == 1])
        source = replace(type_, **{("rows", "cols")[axis]: self.pick(self.sides)})
        return reduce_along(axis, self.tile(scope, source, depth), self.pick(list(type_.element.operators)))

    def _mad_tile(self, scope, type_, depth):
        return self.product(scope, self.tile(scope, type_, depth), depth)

    def product(self, scope, total, depth):
        type_, inner = total.type, self.pick(self.sides)
        factors = [factor for factor, sum_ in SUMS.items() if sum_ is type_.element]
        factor = self.pick([each for each in factors if each in self.palette] or factors)
        a, b = Tile(factor, type_.rows, inner), Tile(factor, inner, type_.cols)
        return mad(self.tile(scope, a, depth), self.tile(scope, b, depth), total)

    def own_window(self, element):
        """A part of a parameter that belongs to this block."""
        block = fixed("block", lambda env: env["block"][0])
        rows, cols = (2 * self.pick(self.sides) for _ in range(2))
        if self.chance(0.7):
            view = memory.select(self.parameter("own", element, (SPREAD**2, rows, cols), 2, True), 0, block)
        else:
            view = memory.select(self.parameter("own", element, (rows, SPREAD**2, cols), 1, True), 1, block)
        self.own.append(Window(element, view))
        return self.own[-1]

    def stored_element(self):
        return self.pick([each for each in self.palette if each.dtype] or [INT32])
