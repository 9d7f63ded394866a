"""Kernels in the shapes of a matmul and of attention, which the compiler gives to the matrix units.

Each strays from the usual form in a few random ways, to find where the compiler takes it for that form wrongly.
"""

from dataclasses import replace

import numpy as np

from tests.random_programs.tiles.elements import FLOAT32, SUMS, Tile
from tests.random_programs.tiles.maker import (
    Scope,
    Variable,
    cast,
    combine,
    convert,
    int32,
    load,
    mad,
    places_of,
    plus,
    reduce_along,
    times,
    transpose,
    zeros,
)
from tests.random_programs.tiles.memory import SPREAD, fixed
from tests.random_programs.tiles.statements import ROUNDS, assign, let, loop, number, sequence
from tests.random_programs.trees import node, strict, variable

# More rounds than any loop has loads in flight.
MOST_ROUNDS = 7


def _operand(make, type_, down, across, is_turned):
    """A function from a scope and a corner to a tile of a new input, which has `down` by `across` such tiles."""
    stored, counts = (type_.transposed, (across, down)) if is_turned else (type_, (down, across))
    window = make.new_window(type_.element, counts[0] * stored.rows, counts[1] * stored.cols, plainness=0.6)
    if window.is_row:
        return _operand(make, type_, down, across, is_turned)
    make.inputs.append(window)
    is_mapped, is_shifted = make.chance(0.1), make.chance(0.15)

    def at(scope, top, left):
        left = plus(left, variable("off", "int32")) if is_shifted else left
        tile = transpose(load(stored, window, left, top)) if is_turned else load(stored, window, top, left)
        return make.mapped(scope, type_.element, [tile]) if is_mapped else tile

    return at


def _rounds(make, side):
    if make.chance(0.3):
        window = make.inputs[-1]
        form = f"min (ceil_div (Matrix.rows $) {side}) {MOST_ROUNDS}"
        return strict(None, f"({form})", lambda m: min(-(-len(m) // side), MOST_ROUNDS), window.view)
    return make.pick((ROUNDS,) * 8 + (number(1), number(3)))


def _finished(make, scope, tile):
    """What is done to a sum before it is stored."""
    type_ = tile.type
    for _ in range(make.pick((0, 0, 1, 1, 2))):
        kind = make.pick(("bias", "bias", "map", "residual", "centre"))
        if kind == "map":
            tile = make.mapped(scope, type_.element, [tile])
        elif kind == "centre":
            tile = combine("( -{} )", tile, reduce_along(make.pick((1, 1, 0)), tile, "max"))
        else:
            shape = type_ if kind == "residual" else replace(type_, rows=1)
            window = make.new_window(type_.element, 1 if kind == "bias" else SPREAD * type_.rows, SPREAD * type_.cols)
            top = int32(0) if kind == "bias" else times(type_.rows, "block_idx_y")
            tile = combine("( +{} )", tile, load(shape, window, top, times(type_.cols, "block_idx_x")))
    tile = convert(make.palette[0], tile) if make.chance(0.3) else tile
    return make.observe(scope, transpose(tile) if make.chance(0.08) else tile, plainness=0.6)


def matmul(make, rows, cols, inner):
    factor, k = make.palette[0], make.name("k")
    total = Variable(make.name("sum"), Tile(SUMS[factor], rows, cols), "mut")
    outside = Scope().with_tiles(total)
    inside = outside.with_step(k)
    steps = []
    for _ in range(make.pick((1,) * 7 + (2,))):
        a = _operand(make, Tile(factor, rows, inner), SPREAD, MOST_ROUNDS, make.chance(0.2))
        b = _operand(make, Tile(factor, inner, cols), MOST_ROUNDS, SPREAD, make.chance(0.4))
        left = Variable(make.name("a"), Tile(factor, rows, inner))
        right = b(inside, times(inner, k), times(cols, "block_idx_x"))
        if rows == cols and make.chance(0.15):
            right = transpose(
                left.value if make.chance(0.5) else a(inside, times(cols, "block_idx_x"), times(inner, k))
            )
        uses = [assign(total, mad(left.value, right, total.value))]
        uses += [make.observe(inside, left.value)] if make.chance(0.08) else []
        steps.append(let(left, a(inside, times(rows, "block_idx_y"), times(inner, k)), sequence(*uses)))
    if make.chance(0.15):
        steps.insert(make.pick((0, 1)), make.statement(inside, 0))
    style = make.pick(("to",) * 8 + ("downto", "while"))
    body = loop(k, number(make.pick((0, 0, 0, 1))), _rounds(make, inner), sequence(*steps), style)
    start = zeros(total.type) if make.chance(0.75) else make.tile(Scope(), total.type, 0)
    whole = let(total, start, sequence(body, _finished(make, outside, total.value)))
    return loop(make.name("k"), number(0), number(2), whole) if make.chance(0.05) else whole


def _masked(scores, k):
    type_ = scores.type

    def meaning(env, scores):
        i, j = places_of(type_)
        is_visible = type_.cols * env[k][0] + j <= type_.rows * env["block_idx_y"][0] + i
        return np.where(is_visible[..., None], scores(env), -999)

    test = f"({type_.cols} * {k}) + j <= ({type_.rows} * block_idx_y) + i"
    return node(type_, f"(Tile.mapi (fun i j s -> if {test} then s else -999.0) $)", meaning, scores)


def _low_bits(tile, mask):
    """It stands for the exponential, and has exact results."""
    form = f"(Tile.map (fun x -> float ((int_of_float x land {mask}) - 1)) $)"
    return strict(tile.type, form, lambda t: (t & mask) - 1, tile)


def attention(make, queries, keys, depth):
    factor = make.palette[0]
    column, sums = Tile(FLOAT32, queries, 1), Tile(FLOAT32, queries, make.pick((depth, depth, make.pick(make.sides))))
    peak, total, result = (
        Variable(make.name(n), t, "mut") for n, t in (("peak", column), ("total", column), ("sum", sums))
    )
    qs = Variable(make.name("q"), Tile(factor, queries, depth))
    q = _operand(make, qs.type, SPREAD, 1, make.chance(0.05))
    ks = _operand(make, Tile(factor, depth, keys), 1, MOST_ROUNDS, make.chance(0.85))
    vs = _operand(make, Tile(factor, keys, sums.cols), MOST_ROUNDS, 1, make.chance(0.15))
    outside = Scope().with_tiles(qs, peak, total, result)

    def attend(first, end, is_masked):
        k = make.name("k")
        inside = outside.with_step(k)
        k_tile, v_tile = ks(inside, int32(0), times(keys, k)), vs(inside, times(keys, k), int32(0))
        scores_type = Tile(FLOAT32, queries, keys)
        types = k_tile.type, v_tile.type, scores_type, column, column, scores_type
        names = "keys", "values", "scores", "next", "decay", "weights"
        held = [Variable(make.name(name), type_) for name, type_ in zip(names, types, strict=True)]
        key, value, scores, next_, decay, weights = (each.value for each in held)
        products = mad(qs.value, key, zeros(scores_type))
        values = (
            k_tile,
            v_tile,
            _masked(products, k) if is_masked else products,
            combine("max", peak.value, reduce_along(1, scores, "max")),
            _low_bits(combine("( -{} )", next_, peak.value), 3),
            _low_bits(combine("( -{} )", scores, next_), 7),
        )
        updates = [
            assign(
                total, combine("( +{} )", combine("( *{} )", total.value, decay), reduce_along(1, weights, "( +. )"))
            ),
            assign(result, mad(cast(factor, weights), value, combine("( *{} )", result.value, decay))),
            assign(peak, next_),
        ]
        make.random.shuffle(updates)
        body = sequence(*updates, *([make.statement(inside.with_tiles(*held), 0)] if make.chance(0.15) else []))
        for declared, its_value in reversed(list(zip(held, values, strict=True))):
            body = let(declared, its_value, body)
        return loop(k, first, end, body)

    diagonal = fixed(f"({queries} * block_idx_y / {keys})", lambda env: queries * env["block_idx_y"][0] // keys)
    if make.chance(0.5):
        beyond = fixed(f"({diagonal} + min n 2)", lambda env: diagonal(env) + min(env["n"][0], 2))
        loops = [attend(number(0), diagonal, False), attend(diagonal, beyond, True)]
    else:
        loops = [attend(number(0), _rounds(make, keys), make.chance(0.6))]
    shown = [_finished(make, outside, combine("( +{} )", result.value, total.value))]
    shown += [make.observe(outside, peak.value)] if make.chance(0.25) else []
    body = sequence(*loops, *shown)
    starts = q(Scope(), times(queries, "block_idx_y"), int32(0)), column.plainest(), zeros(column), zeros(sums)
    for declared, start in reversed(list(zip(outside.tiles, starts, strict=True))):
        body = let(declared, start, body)
    return body
