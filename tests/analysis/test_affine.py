"""Strides and divisors: known answers, and random expressions against brute-force evaluation."""

from itertools import product
from random import Random

import pytest

from sarekc.analysis.affine import AffineAnalysis
from sarekc.analysis.polynomial import Polynomial
from sarekc.ir import arithmetic, build, walk
from sarekc.ir import nodes as ir
from sarekc.ir.operators import BinaryOp, Place, UnaryOp
from sarekc.ir.types import INTEGERS, Scalar
from tests.passes.helpers import kernel_of

HEAD = """
type shape = { width : int32; height : int32 }
let at (row : int32) width column = row * width + column
let%kernel k (v : int32 vector) (n : int32) (s : shape) =
  let i = global_idx_x in
  for k = 0 to n do
"""


class Probe:
    """The index of the last store in a kernel, and the analysis of that kernel."""

    def __init__(self, index, bounds="all", attributes=""):
        kernel = kernel_of(f"{HEAD} v.({index}) <- i + k + s.height done {attributes}", bounds)
        statements = list(walk.statements(kernel.body))
        self.affine = AffineAnalysis(kernel)
        self.index = [each for each in statements if isinstance(each, ir.Store)][-1].index
        self.counter = next(each.var for each in statements if isinstance(each, ir.For))

    def stride(self, along):
        """A number, the source text of a single term, or None."""
        along = self.counter if along == "k" else build.position(along, 0, self.index.span)
        if (found := self.affine.progression(self.index, along)) is None:
            return None
        if found.stride.constant is not None:
            return found.stride.constant
        (term,) = found.stride.terms
        assert found.stride == Polynomial.of_term(term)
        return self.affine.source(term)


@pytest.mark.parametrize(
    ("index", "along_id", "along_thread", "along_counter"),
    [
        ("i", 1, 1, 0),
        ("n + Vector.length v", 0, 0, 0),
        ("3 * i - 2 * k + n", 3, 3, -2),
        ("-(i lsl 2) + n / 4", -4, -4, 0),
        ("thread_idx_x + k", None, 1, 1),
        ("block_idx_x / 2 + i", None, 1, 0),
        ("i / 2 + k", None, None, 1),
        ("i * i + k", None, None, 1),
        ("i + k mod 3", 1, 1, None),
        ("i + lane_id", None, None, 0),
        ("i + thread_idx_y / 2", 1, 1, 0),
        ("let half = i / 2 in let more = half + 1 in more * 2", None, None, 0),
        ("let x = v.(0) in i + x - x", 1, 1, 0),
        ("let x = v.(0) in i + x", None, None, None),
        ("let m = mut i in m := m + 1; m", None, None, None),
        ("Int64.of_int i + Int64.of_int k", 1, 1, 1),
        ("Int64.of_int (i + n)", None, None, 0),
        ("Int64.to_int (Int64.of_int i * 4294967298L)", 2, 2, 0),
    ],
)
def test_strides(index, along_id, along_thread, along_counter):
    probe = Probe(index, "none")
    found = [probe.stride(along) for along in (Place.GLOBAL, Place.THREAD, "k")]
    assert found == [along_id, along_thread, along_counter]


def test_a_stride_may_be_a_parameter_or_a_field_of_one():
    assert Probe("at k n i").stride("k").var.name == "n"
    assert Probe("at k s.width i + s.width - s.width").stride("k").span.text == "s.width"


def test_an_inner_counter_varies_with_what_it_starts_from():
    def stride(first):
        kernel = kernel_of(f"{HEAD} for j = {first} to n do v.(i + j + k) <- 0 done done", "none")
        store = next(each for each in walk.statements(kernel.body) if isinstance(each, ir.Store))
        return AffineAnalysis(kernel).progression(store.index, build.position(Place.THREAD, 0, store.span))

    assert stride("k").stride.constant == 1
    assert stride("thread_idx_x") is None


def test_the_global_id_is_contiguous_in_blocks_of_one_thread():
    assert Probe("5 * block_idx_x", attributes="[@@block 1]").stride(Place.GLOBAL) == 5


@pytest.mark.parametrize(
    ("index", "wrapping", "plain"),
    [
        ("i", 1, 1),
        ("4 * i + 8 * n", 4, 4),
        ("12 * i + 18 * k", 2, 6),
        ("(n / 4) lsl 2", 4, 4),
        ("6 * v.(0) + 12", 2, 6),
        ("let x = 8 * v.(0) in x * 2", 16, 16),
        ("i + 6 - i", 6, 6),
        ("n - n", 0, 0),
        ("Int64.of_int (24 * n)", 8, 8),
        ("block_idx_x * block_dim_x", 96, 96),
    ],
)
def test_only_a_power_of_two_divides_what_may_wrap(index, wrapping, plain):
    probes = [Probe(index, bounds, "[@@block 96]") for bounds in ("all", "none")]
    assert [probe.affine.divisor(probe.index) for probe in probes] == [wrapping, plain]


def test_a_long_chain_of_variables_needs_no_stack():
    chain = "".join(f"let x{n + 1} = x{n} * 3 + x{n} / 5 in " for n in range(1500))
    probe = Probe(f"let x0 = n in {chain} x1500 + i", "none")
    assert probe.stride(Place.GLOBAL) == 1


BASE = kernel_of("let%kernel k (v : int32 vector) (n : int32) = ()")
SPAN = BASE.span
VECTOR, N = BASE.parameters
COUNTER, MUTABLE = (ir.Var(name, Scalar.INT32, SPAN) for name in "km")
CONSTANTS = [0, 1, 2, 3, 4, 6, 12, -1, -8, 65536, 2**31 - 1, 2**31, 3 * 2**30, 2**32, 2**63]
OPERATORS = [*map(BinaryOp, "++--***"), BinaryOp.SHIFT_LEFT, BinaryOp.BIT_XOR]
PLACES = [Place.THREAD, Place.BLOCK, Place.GLOBAL, Place.GLOBAL, Place.BLOCK_DIM, Place.LANE]
WIDTH = 3


class RandomKernel:
    """A loop whose body names some random expressions. The mutable variable changes after each."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.lets = []
        # Lowering uses one node for all reads of a variable.
        self.leaves = [*(build.read(var, SPAN) for var in (N, COUNTER, MUTABLE)), build.length(VECTOR, SPAN)]
        self.leaves += [build.position(place, 0, SPAN) for place in PLACES]
        for _ in range(4):
            value = self.expression(random.choice(INTEGERS), 3)
            self.lets.append(ir.Let(ir.Var("x", value.type, SPAN), value, SPAN))
            self.leaves.append(build.read(self.lets[-1].var, SPAN))
        zero = build.int32(0, SPAN)
        body = tuple(each for let in self.lets for each in (let, ir.Assign(MUTABLE, (), zero, SPAN)))
        statements = (ir.Let(MUTABLE, zero, SPAN), ir.For(COUNTER, zero, self.leaves[0], False, body, SPAN))
        block = random.choice([None, (WIDTH, 1, 1)])
        self.kernel = ir.Kernel("k", BASE.parameters, (), statements, BASE.modes, SPAN, block, (WIDTH, 1, 1))

    def expression(self, type_, depth):
        random = self.random
        kind = random.randrange(10 if depth else 3)
        if kind == 0:
            return ir.Const(arithmetic.wrap(random.choice(CONSTANTS), type_), type_, SPAN)
        if kind < 3:
            return build.convert(random.choice(self.leaves), type_, SPAN)
        if kind == 3:
            return build.convert(self.expression(random.choice(INTEGERS), depth - 1), type_, SPAN)
        if kind == 4:
            return ir.Unary(UnaryOp.NEGATE, self.expression(type_, depth - 1), type_, SPAN)
        left, right = self.expression(type_, depth - 1), self.expression(type_, random.randrange(depth))
        return ir.Binary(random.choice(OPERATORS), left, right, type_, SPAN, type_.is_signed and random.random() < 0.3)

    def values(self, global_id, counter, n):
        """The value of each variable in one thread and one round, as far as the first overflow that is a fault."""
        block, thread = divmod(global_id, WIDTH)
        known = {N: n, COUNTER: counter, Place.THREAD: thread, Place.BLOCK: block, Place.GLOBAL: global_id}
        known |= {Place.BLOCK_DIM: WIDTH, Place.LANE: thread % 2}
        for let in self.lets:
            known[MUTABLE] = arithmetic.wrap(self.random.getrandbits(32), Scalar.INT32)
            try:
                known[let.var] = evaluate(let.value, known)
            except OverflowError:
                break
        return known


def evaluate(expr, known):
    operands = [evaluate(operand, known) for operand in walk.operands(expr)]
    match expr:
        case ir.Const():
            return expr.value
        case ir.Read():
            return known[expr.var]
        case ir.Position():
            return known[expr.place]
        case ir.Length():
            return 2**31 - 5
        case ir.Convert():
            return arithmetic.convert(*operands, expr.type)
        case ir.Unary():
            return arithmetic.unary(expr.op, *operands, expr.type)
    left, right = operands
    result = arithmetic.binary(expr.op, left, right, expr.type)
    if expr.plain and result != {"+": left + right, "-": left - right, "*": left * right}.get(expr.op.value, result):
        raise OverflowError
    return result


def test_every_claim_holds_under_brute_force():
    claims = {"divisor": 0, "stride": 0}
    ids, counters = [0, 1, 2, 3, 2**31 - 3, 2**31 - 2], [0, 5, 2**31 - 2]
    # A step along each coordinate, as a change of the global id and of the counter.
    steps = {Place.GLOBAL: (1, 0), Place.THREAD: (1, 0), Place.BLOCK: (WIDTH, 0), COUNTER: (0, 1)}
    for seed in range(300):
        made = RandomKernel(seed)
        affine = AffineAnalysis(made.kernel)
        reads = [build.read(let.var, SPAN) for let in made.lets]
        for global_id, counter, n in made.random.sample(list(product(ids, counters, [7, -(2**31), 2**30 + 1])), 8):
            here = made.values(global_id, counter, n)
            for read in (read for read in reads if read.var in here):
                divisor = affine.divisor(read)
                assert (here[read.var] % divisor if divisor else here[read.var]) == 0, seed
                assert not affine.equals_global_id(read) or here[read.var] == global_id, seed
                claims["divisor"] += divisor > 1
            for along, (ids_on, rounds_on) in steps.items():
                if global_id + ids_on >= 2**31 or (along is Place.THREAD and global_id % WIDTH == WIDTH - 1):
                    continue
                there = made.values(global_id + ids_on, counter + rounds_on, n)
                for read in (read for read in reads if read.var in here and read.var in there):
                    found = affine.progression(read, along if along is COUNTER else build.position(along, 0, SPAN))
                    if found is not None and (stride := value_of(found.stride, affine, here)) is not None:
                        assert (there[read.var] - here[read.var] - stride) % 2**read.type.bits == 0, seed
                        claims["stride"] += stride != 0
    assert min(claims.values()) > 1000, claims


def value_of(polynomial, affine, known):
    """None if it has an opaque term, whose value the analysis does not define."""
    total = 0
    for terms, coefficient in polynomial.coefficients.items():
        for source in map(affine.source, terms):
            if not (isinstance(source, ir.Position | ir.Length) or getattr(source, "var", None) in (N, COUNTER)):
                return None
            coefficient *= evaluate(source, known)
        total += coefficient
    return total
