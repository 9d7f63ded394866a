"""Makes the statements of a random kernel.

No kernel has a race. A block writes its own windows, its own tile of an output, its own four `cells`, and `counts`,
which only atomic additions touch. The functions of `Tile.iteri` read nothing that the kernel writes.
"""

from dataclasses import replace

import numpy as np

from tests.random_programs.tiles import elements, memory
from tests.random_programs.tiles.elements import INT32, SUMS, Tile, exact, small
from tests.random_programs.tiles.maker import (
    Expressions,
    Variable,
    convert,
    int32,
    load,
    mad,
    places_of,
    plus,
    reduce_along,
    times,
)
from tests.random_programs.tiles.memory import SPREAD, Parameter, Window, fixed
from tests.random_programs.trees import bound, node, strict, variable

_MOST_PARAMETERS = 9
COUNTS = Parameter("counts", INT32, (16,), 0, True)
CELLS = Parameter("cells", INT32, (4 * SPREAD**2,), 0, True)
LANES = Parameter("lanes", INT32, (SPREAD**2, 256), 0, True)


def sequence(*statements):
    first, *rest = statements
    return strict("unit", "($;\n$)", lambda *_: None, first, sequence(*rest)) if rest else first


def let(variable_, value, rest):
    def meaning(env, value, rest):
        rest(bound(env, **{variable_.name: value(env)}))

    return node(
        "unit", f"(let {variable_.name} = {variable_.holder} $ in\n$)".replace("=  ", "= "), meaning, value, rest
    )


def assign(variable_, value):
    def meaning(env, value):
        env[variable_.name][0] = value(env)

    return node("unit", f"({variable_.name} := $)", meaning, value)


def store(window, top, left, tile):
    return strict("unit", "(Tile.store $ $ $ $)", elements.store, window.view, top, left, tile)


def loop(k, first, end, body, style="to"):
    """`k` takes each value from `first` up to before `end`."""

    def meaning(env, first, end, body):
        for step in range(first(env), end(env))[:: -1 if style == "downto" else 1]:
            body(bound(env, **{k: step}))

    form = {
        "to": f"(for {k} = $ to $ - 1 do\n$\ndone)",
        "downto": f"(let first = $ in for {k} = $ - 1 downto first do\n$\ndone)",
        "while": f"(let {k} = mut $ in while {k} < $ do\n$;\n{k} := {k} + 1 done)",
    }[style]
    return node("unit", form, meaning, first, end, body)


def number(value):
    return fixed(str(value), lambda _: value)


ROUNDS = fixed("n", lambda env: env["n"][0])


class Statements(Expressions):
    """`threads` is None in a kernel that has no `[@@block]`. One that has it also has `pad`, a shared array."""

    def __init__(self, seed, sides, palette, threads):
        super().__init__(seed, sides, palette, threads is None)
        self.threads = threads
        if threads:
            self.pad = Tile(
                self.stored_element(), min(self.pick(sides), 16), min(self.pick(sides), 32) + self.pick((0, 1))
            )
            self._pad = Window(self.pad.element, memory.of_vector(variable("pad", None), self.pad.cols))
            self.own.append(self._pad)

    def kernel(self, body):
        """The whole body, with what the statements take for granted."""

        def meaning(env, body):
            block = SPREAD * env["block_idx_y"][0] + env["block_idx_x"][0]
            env = bound(env, block=block)
            if not self.threads:
                body(env)
                return
            pad = self.pad.element.make(np.arange(self.pad.rows * self.pad.cols))
            body(env := bound(env, pad=pad, mine=np.arange(self.threads)))
            env["lanes"][0][block, : self.threads, 0] = env["mine"][0]

        form = f"let block = ({SPREAD} * block_idx_y) + block_idx_x in\n"
        if not self.threads:
            return node(None, f"{form}ignore (Tile.make 1 1 0);\n$", meaning, body)
        size = self.pad.rows * self.pad.cols
        form += (
            f"let%shared (pad : {self.pad.element.type}) = {size} in\n"
            "let me = thread_idx_x + (block_dim_x * (thread_idx_y + (block_dim_y * thread_idx_z))) in\n"
            f"let each_cell f = for round = 0 to {size // self.threads} do\n"
            f"  let at = (round * {self.threads}) + me in if at < {size} then f at done in\n"
            f"let mine = mut me in\neach_cell (fun at -> pad.(at) <- make_{self.pad.element.name} at);\nbarrier ();\n"
            "$;\nlanes.{block, me} <- mine"
        )
        return node(None, form, meaning, body)

    def observe(self, scope, tile, plainness=0.4):
        """A statement that lets every element of a tile show in the results."""
        type_ = tile.type
        if len(self.parameters) >= _MOST_PARAMETERS or self.chance(0.08):
            return self._tally(scope, tile)
        if type_.element.dtype is None:
            return self.observe(scope, convert(INT32, tile))
        shift = self.pick(("", "", "", " + off", " - 1"))

        def corner(side, name):
            moved = {"": lambda _: 0, " + off": lambda env: env["off"][0], " - 1": lambda _: -1}[shift]
            return fixed(f"(({side} * {name}){shift})", lambda env: side * env[name][0] + moved(env))

        if type_.rows == 1 and self.chance(0.5):
            window = self.new_window(type_.element, 1, SPREAD**2 * type_.cols, True, plainness)
            return store(window, number(0), corner(type_.cols, "block"), tile)
        window = self.new_window(type_.element, SPREAD * type_.rows, SPREAD * type_.cols, True, plainness)
        return store(window, corner(type_.rows, "block_idx_y"), corner(type_.cols, "block_idx_x"), tile)

    def _iteri(self, scope, tile, effect_form, effect, *parts):
        """The effect has the int32s `i`, `j` and `x`. The last is made from the element."""
        type_, names = tile.type, [self.name(stem) for stem in "ijx"]
        inner = replace(scope, places=tuple(names), may_read_written=False)
        body = plus(variable(names[2], "int32"), self.scalar(inner, 1))

        def meaning(env, body, *parts):
            *parts, tile = (part(env) for part in parts)
            given = dict(zip(names, (*places_of(type_), type_.element.read(tile)), strict=True))
            effect(env, *np.broadcast_arrays(*places_of(type_), exact(body(bound(env, **given)))), *parts)

        i, j, x = names
        form = (
            f"(Tile.iteri (fun {i} {j} {x} -> let {x} = read_{type_.element.name} {x} in "
            f"let i = {i} and j = {j} and x = $ in {effect_form}) $)"
        )
        return node("unit", form, meaning, body, *parts, tile)

    def _tally(self, scope, tile):
        def effect(env, i, j, x):
            np.add.at(env["counts"][0][:, 0], (5 * i + j) & 15, (x & 1023) * (1 + (i + 3 * j) % 7))

        form = "ignore (Atomic.add counts (((5 * i) + j) land 15) ((x land 1023) * (1 + ((i + (3 * j)) mod 7))))"
        return self._iteri(scope, tile, form, effect)

    def _some_own(self):
        is_full = len(self.parameters) >= _MOST_PARAMETERS or self.chance(0.75)
        return self.pick(self.own) if self.own and is_full else self.own_window(self.stored_element())

    def block(self, scope, depth, length):
        """`length` statements, and then those that show the variables which they declare."""
        if length == 0:
            return node("unit", "()", lambda _: None)
        bindings = ("let", "let", "mutable", "mutable", "mutable", "pair", "scalar")
        bindings += ("ticket",) if self.is_one_thread else ("from_threads",) * 2
        if length > 1 and self.chance(0.75 if len(scope.tiles) < 2 else 0.3):
            return getattr(self, f"_{self.pick(bindings)}_binding")(scope, depth, length - 1)
        first = self.statement(scope, depth)
        return sequence(first, self.block(scope, depth, length - 1)) if length > 1 else first

    def _then_shown(self, scope, depth, length, *variables):
        scope = scope.with_tiles(*variables)
        shown = [self.observe(scope, each.value) for each in variables if each.holder or self.chance(0.6)]
        return sequence(self.block(scope, depth, length), *shown)

    def _let_binding(self, scope, depth, length, holder=""):
        is_alias = scope.tiles and self.chance(0.5)
        value = self.pick(scope.tiles).value if is_alias else self.tile(scope, self.any_type(), self.pick((0, 1, 2)))
        declared = Variable(self.name("t"), value.type, holder)
        return let(declared, value, self._then_shown(scope, depth, length, declared))

    def _mutable_binding(self, scope, depth, length):
        return self._let_binding(scope, depth, length, self.pick(("mut", "mut", "ref")))

    def _pair_binding(self, scope, depth, length):
        a, b = (Variable(self.name("t"), self.any_type()) for _ in range(2))

        def meaning(env, condition, *parts):
            first, second = parts[:2] if condition(env) else parts[2:4]
            parts[4](bound(env, **{a.name: first(env), b.name: second(env)}))

        parts = [self.condition(scope), *(self.tile(scope, each.type, 0) for each in (a, b, a, b))]
        form = f"(let {a.name}, {b.name} = if $ then ($, $) else ($, $) in\n$)"
        return node("unit", form, meaning, *parts, self._then_shown(scope, depth, length, a, b))

    def _named_scalar(self, scope, depth, length, value):
        name = self.name("s")
        return let(Variable(name, None), value, self.block(scope.with_scalar(name), depth, length))

    def _scalar_binding(self, scope, depth, length):
        tile = self.pick(scope.tiles).value if scope.tiles else self.tile(scope, self.any_type(), 1)
        return self._named_scalar(scope, depth, length, self.reduced(tile))

    def _ticket_binding(self, scope, depth, length):
        """What a cell held. An addition that ran in every thread would show."""
        cell = self.pick(range(4))

        def meaning(env, amount):
            cells, at = env["cells"][0], 4 * env["block"][0] + cell
            before, cells[at] = cells[at, 0], exact(cells[at] + amount(env))
            return before

        ticket = node(None, f"Atomic.add cells ((4 * block) + {cell}) $", meaning, self.scalar(scope, 1))
        return self._named_scalar(scope, depth, length, ticket)

    def _from_threads_binding(self, scope, depth, length):
        """Threads fill the shared array, and a tile is loaded from it with no barrier between."""
        element, declared = self.pad.element, Variable(self.name("t"), self.any_type().of(self.pad.element))

        def meaning(env, seed, rest):
            pad, type_ = env["pad"][0], declared.type
            at = np.arange(len(pad))
            pad[:] = element.make(small(env["mine"][0][at % self.threads]) + at + seed(env))
            rest(bound(env, **{declared.name: elements.load(self._pad.view(env), 0, 0, type_.rows, type_.cols)}))

        form = (
            f"(let seed = $ in barrier ();\n"
            f"each_cell (fun at -> pad.(at) <- make_{element.name} (small mine + at + seed));\n"
            f"let {declared.name} = Tile.load {self._pad.view} 0 0 {declared.type.sides} in\n$)"
        )
        return node("unit", form, meaning, self.scalar(scope, 0), self._then_shown(scope, depth, length, declared))

    def statement(self, scope, depth):
        kinds = ["store"] * 3 + ["observe", "observe", "centre", "centre", "scatter", "tally"]
        kinds += ["cell", "poke", "gather"] * 2 if self.is_one_thread else ["to_threads"] * 3
        # `Block.reduce` needs whole warps.
        kinds += ["threads"] * 6 * (not self.is_one_thread and self.threads % 32 == 0)
        kinds += (
            ["assign", "assign", "accumulate", "accumulate", "swap", "swap"]
            * 4
            * any(each.holder for each in scope.tiles)
        )
        kinds += ["loop"] * 10 + ["branch"] * 3 + ["relay"] * 2 if depth > 0 else []
        return getattr(self, f"_{self.pick(kinds)}_statement")(scope, depth)

    def _observe_statement(self, scope, depth):
        return self.observe(scope, self.tile(scope, self.any_type(), 2))

    def _centre_statement(self, scope, depth):
        """A reduction whose result meets its own source again, as in a softmax."""
        source = Variable(self.name("t"), self.any_type())
        if self.chance(0.3):
            name = self.name("s")
            rest = self.observe(scope, self.mapped(scope, INT32, [source.value], captured=(name,)))
            rest = let(Variable(name, None), self.reduced(source.value), rest)
        else:
            reduced = reduce_along(self.pick((0, 1)), source.value, self.pick(list(source.type.element.operators)))
            rest = self.observe(scope, self.mapped(scope, self.pick(self.palette), [source.value, reduced]))
        return let(source, self.tile(scope, source.type, 1), rest)

    def _tally_statement(self, scope, depth):
        return self._tally(scope, self.tile(scope, self.any_type(), 1))

    def _store_statement(self, scope, depth):
        window = self._some_own()
        type_ = self.any_type().of(window.element)
        corners = [self.corner(scope, side // 2) for side in (type_.rows, type_.cols)]
        return store(window, *corners, self.tile(scope, type_, 2))

    def _scatter_statement(self, scope, depth):
        window, is_turned = self._some_own(), self.chance(0.5)

        def effect(env, i, j, x, view):
            values = window.element.make(x)
            elements.store(view, 0, env["off"][0], values.transpose(1, 0, 2) if is_turned else values)

        form = (
            f"let m = $ and i, j = {'j, i' if is_turned else 'i, j'} + off in "
            f"if is_inside m i j then m.{{i, j}} <- make_{window.element.name} x"
        )
        return self._iteri(scope, self.tile(scope, self.any_type(), 1), form, effect, window.view)

    def _cell_statement(self, scope, depth):
        to, source = self.pick(range(4)), self.pick(range(4))

        def meaning(env, value):
            cells = env["cells"][0][4 * env["block"][0] :]
            cells[to] = exact(cells[source] + value(env))

        form = f"(cells.((4 * block) + {to}) <- cells.((4 * block) + {source}) + $)"
        return node("unit", form, meaning, self.scalar(scope, 2))

    def _poke_statement(self, scope, depth):
        """One element is written where tiles are loaded and stored."""
        window = self._some_own()

        def meaning(view, i, j, x):
            elements.store(view, i & 3, j & 7, window.element.make(x)[None, None])

        form = (
            "(let m = $ and i = $ land 3 and j = $ land 7 and x = $ in "
            f"if is_inside m i j then m.{{i, j}} <- make_{window.element.name} x)"
        )
        return strict("unit", form, meaning, window.view, *(self.scalar(scope, deep) for deep in (0, 0, 2)))

    def _gather_statement(self, scope, depth):
        """Atomics on the cells that the code outside also reads and writes."""

        def effect(env, i, j, x):
            np.maximum.at(env["cells"][0][:, 0], 4 * env["block"][0] + ((i + j) & 3), x)

        form = "ignore (Atomic.max cells ((4 * block) + ((i + j) land 3)) x)"
        return self._iteri(scope, self.tile(scope, self.any_type(), 1), form, effect)

    def _to_threads_statement(self, scope, depth):
        """Threads read what a tile left in the shared array, with no barrier between."""
        element, size = self.pad.element, self.pad.rows * self.pad.cols

        def meaning(env, tile):
            elements.store(self._pad.view(env), 0, 0, tile(env))
            read = element.read(env["pad"][0])[(5 * np.arange(self.threads) + 1) % size]
            env["mine"][0] = exact(3 * small(env["mine"][0]) + read)

        form = (
            f"(Tile.store {self._pad.view} 0 0 $;\n"
            f"mine := (3 * small mine) + read_{element.name} pad.(((5 * me) + 1) mod {size}))"
        )
        return node("unit", form, meaning, self.tile(scope, self.any_type().of(element), 1))

    def _threads_statement(self, scope, depth):
        def meaning(env, value):
            mine = env["mine"][0]
            env["mine"][0] = exact(mine + np.where(np.arange(self.threads) % 3 == 1, value(env), small(mine).sum()))

        form = (
            "(let x = $ in let all = Block.reduce ( + ) (small mine) in mine := mine + if me mod 3 = 1 then x else all)"
        )
        return node("unit", form, meaning, self.scalar(scope, 2))

    def _mutable(self, scope):
        return self.pick([each for each in scope.tiles if each.holder])

    def _assign_statement(self, scope, depth):
        target = self._mutable(scope)
        return assign(target, self.tile(scope, target.type, 2))

    def _accumulate_statement(self, scope, depth):
        target = self._mutable(scope)
        if target.type.element in SUMS.values() and self.chance(0.7):
            return assign(target, self.product(scope, target.value, self.pick((0, 0, 1))))
        return assign(target, self.mapped(scope, target.type.element, [target.value, self.tile(scope, target.type, 1)]))

    def _swap_statement(self, scope, depth):
        a = self._mutable(scope)
        b = self.pick([each for each in scope.tiles if each.holder and each.type == a.type and each != a] or [a])
        before = Variable(self.name("t"), a.type)
        other = b.value if a != b else self.tile(scope, a.type, 1)
        last = assign(b, before.value) if a != b else self.observe(scope, before.value)
        return let(before, a.value, sequence(assign(a, other), last))

    def _loop_statement(self, scope, depth):
        k = self.name("k")
        first, end = self.pick(((number(0), ROUNDS),) * 4 + ((number(1), ROUNDS), (number(0), number(2))))
        body = self.block(scope.with_step(k), depth - 1, self.pick((1, 1, 2, 3)))
        return loop(k, first, end, body, self.pick(("to", "to", "to", "downto", "while")))

    def _branch_statement(self, scope, depth):
        sides = [self.block(scope, depth - 1, length) for length in (self.pick((1, 2)), self.pick((0, 1)))]
        condition = self.condition(scope, 1)
        return node(
            "unit", "(if $ then $ else $)", lambda env, c, a, b: a(env) if c(env) else b(env), condition, *sides
        )

    def _relay_statement(self, scope, depth):
        """Each round loads what the one before stored, so its load may not run ahead."""
        window, k = self._some_own(), self.name("k")
        type_ = self.any_type().of(window.element)
        inner, stride = scope.with_step(k), max(type_.cols // 4, 1)
        tile = load(type_, window, int32(0), times(stride, k))
        if window.element in SUMS:
            sums, factor = type_.of(SUMS[window.element]), Tile(window.element, type_.cols, type_.cols)
            parts = tile, self.tile(inner, factor, 0), self.tile(inner, sums, 0)
            tile = mad(*parts)
        changed = self.mapped(inner, window.element, [tile])
        return loop(k, number(0), ROUNDS, store(window, int32(0), plus(times(stride, k), int32(stride)), changed))
