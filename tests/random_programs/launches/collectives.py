"""Rules for what a whole block does together. No result depends on the width of a warp."""

from itertools import accumulate

from tests.random_programs import model, patterns
from tests.random_programs.effects import ATOMICS
from tests.random_programs.launches import operations as op
from tests.random_programs.launches.accesses import FALSE, TRUE, fixed
from tests.random_programs.trees import constant, node


def _may_wait(make, scope):
    return make.cooperates and scope.is_uniform and not scope.is_pure


def barrier(name="barrier"):
    return node("unit", f"({name} ())", op.Collective(lambda *_: ()))


def _shared(make, scope, type_, size):
    name, threads, turn = make.unique("common"), make.block[0] * make.block[1], make.random.randrange(1, 4)
    # Where every access is guarded, the last lane reads past the end.
    period = threads + (make.bounds == "all")

    def combine(lane, given):
        source = (lane + turn) % period
        return given[source][0] if source < threads else model.zero(type_)

    form = (
        f"(let%shared ({name} : {type_}) = {threads} in\n{name}.(lane ()) <- $;\nbarrier ();\n"
        f"let got = {name}.((lane () + {turn}) mod {period}) in\nbarrier ();\ngot)"
    )
    return node(type_, form, op.Collective(combine), make.any(scope, type_, size))


def _tally(make, scope, type_, size):
    name, threads, update = make.unique("bins"), make.block[0] * make.block[1], make.pick(ATOMICS)

    def combine(lane, given):
        *_, total = accumulate((value for (value,) in given[lane & 1 :: 2]), ATOMICS[update], initial=0)
        return model.wrap(total, type_)

    form = (
        f"(let%shared ({name} : {type_}) = {threads} in\n{name}.(lane ()) <- 0;\nbarrier ();\n"
        f"ignore (Atomic.{update} {name} (lane () land 1) $);\nbarrier ();\n"
        f"let got = {name}.(lane () land 1) in\nbarrier ();\ngot)"
    )
    return node(type_, form, op.Collective(combine), make.any(scope, type_, size))


def _shuffle(make, scope, type_, size):
    """Values move within groups of four lanes."""
    form, source = make.pick(
        (
            ("(warp_shuffle_xor $ ($ land 3))", lambda lane, by: lane ^ by),
            ("(warp_shuffle $ ((lane_id land (-4)) + ($ land 3)))", lambda lane, by: lane - lane % 4 + by),
        )
    )
    meaning = op.Collective(lambda lane, given: given[source(lane, given[lane][1] & 3)][0])
    return node(type_, form, meaning, *make.all(scope, size, type_, "int32"))


def _ballot(make, scope, type_, size):
    def combine(lane, given):
        return sum(given[lane - lane % 4 + at][0] << at for at in range(4))

    form = f"({type_.capitalize()}.of_uint64 ((warp_ballot $ lsr (lane_id land (-4))) land 15))"
    return node(type_, form, op.Collective(combine), make.any(scope, "bool", size))


def _block_sum(make, scope, type_, size):
    name = make.pick(("reduce", "scan"))

    def combine(lane, given):
        return model.wrap(sum(value for (value,) in (given if name == "reduce" else given[: lane + 1])), type_)

    return node(type_, f"(Block.{name} ( + ) $)", op.Collective(combine), make.any(scope, type_, size))


def exchanged(make, scope, type_, size):
    if not _may_wait(make, scope):
        return None
    is_word = type_ in ("int32", "uint32")
    if make.has_warps:
        rules = (*[_shuffle] * 3, *[_ballot, _ballot, _block_sum] * is_word)
    else:
        rules = (_shared, _shared, *[_tally] * is_word)
    return make.pick(rules)(make, make.clean(scope), type_, size)


def repeated(make, scope, type_, size):
    """A barrier, in a loop or a branch that the whole block takes alike."""
    if not _may_wait(make, scope):
        return None
    body = node("unit", "($;\n$)", op.Step(patterns.ANYTHING), make.any(scope, "unit", size), barrier())
    if make.one_in(2):
        rounds = node(None, "1 + (block_idx_x land 1)", op.Position(lambda place: 1 + (place.block & 1)))
        counter = make.unique("round")
        return node("unit", f"(for {counter} = 1 to $ do\n$ done)", op.Loop(counter, is_while=False), rounds, body)
    test = node(None, "(block_idx_x lxor n) land 1 = 0", op.Position(lambda place: (place.block ^ place.n) & 1 == 0))
    return node("unit", "(if $ then\n$)", op.Branch((TRUE, FALSE), "unit"), test, body, fixed(constant((), "unit")))
