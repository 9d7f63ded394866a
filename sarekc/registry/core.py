"""The built-ins that the compiler carries out itself: operators, memory, threads, atomics, warps and `Mma`."""

from collections.abc import Iterator

from sarekc.ir.operators import AtomicOp, BinaryOp, Place, ShuffleOp, UnaryOp, VoteOp
from sarekc.registry.entry import AtomicUpdate, Entry, Form, ThreadPosition


def operators() -> Iterator[Entry]:
    for dot in ("", "."):
        for symbol, summary in (("+", "Sum."), ("-", "Difference."), ("*", "Product."), ("/", "Quotient.")):
            yield Entry(symbol + dot, "'number -> 'number -> 'number", BinaryOp(symbol), summary)
        yield Entry("~-" + dot, "'number -> 'number", UnaryOp.NEGATE, "Negation, written as a prefix minus.")
        yield Entry("~+" + dot, "'number -> 'number", Form.IDENTITY, "The number itself, written as a prefix plus.")
        for symbol, summary in (("<", "Less."), ("<=", "At most."), (">", "Greater."), (">=", "At least.")):
            yield Entry(symbol + dot, "'ordered -> 'ordered -> bool", BinaryOp(symbol), summary)
    for symbol, summary in (
        ("mod", "Remainder, with the sign of the dividend."),
        ("land", "Bitwise and."),
        ("lor", "Bitwise or."),
        ("lxor", "Bitwise exclusive or."),
    ):
        yield Entry(symbol, "'int -> 'int -> 'int", BinaryOp(symbol), summary)
    yield Entry("lnot", "'int -> 'int", UnaryOp.BIT_NOT, "Bitwise complement.")
    for symbol, summary in (
        ("lsl", "Shifts left, by the count modulo the width."),
        ("lsr", "Shifts right, bringing in zeros."),
        ("asr", "Shifts right, copying the top bit."),
    ):
        yield Entry(symbol, "'int1 -> 'int2 -> 'int1", BinaryOp(symbol), summary)
    yield Entry("=", "'value -> 'value -> bool", BinaryOp.EQUAL, "Structural equality.")
    for symbol in ("<>", "!="):
        yield Entry(symbol, "'value -> 'value -> bool", BinaryOp.NOT_EQUAL, "Structural inequality.")
    yield Entry("&&", "bool -> bool -> bool", BinaryOp.AND, "And; the right side runs only if it decides.")
    yield Entry("||", "bool -> bool -> bool", BinaryOp.OR, "Or; the right side runs only if it decides.")
    yield Entry("not", "bool -> bool", UnaryOp.NOT, "Logical negation.")
    yield Entry("|>", "'a -> ('a -> 'b) -> 'b", Form.PIPE, "Passes a value to a function.")
    yield Entry("@@", "('a -> 'b) -> 'a -> 'b", Form.APPLY, "Applies a function.")
    yield Entry("ignore", "'a -> unit", Form.IGNORE, "Discards a value.")
    yield Entry("fst", "'a * 'b -> 'a", Form.FST, "The first of a pair.")
    yield Entry("snd", "'a * 'b -> 'b", Form.SND, "The second of a pair.")
    yield Entry("ref", "'held -> 'held ref", Form.REF, "A new reference.")
    yield Entry("!", "'held ref -> 'held", Form.DEREF, "What a reference holds.")
    yield Entry(":=", "'held ref -> 'held -> unit", Form.SET, "Assigns a reference or a `mut`.")
    yield Entry("incr", "'int ref -> unit", Form.INCR, "Adds 1 to a reference.")
    yield Entry("decr", "'int ref -> unit", Form.DECR, "Subtracts 1 from a reference.")


def vectors() -> Iterator[Entry]:
    yield Entry("length", "'value memory -> int32", Form.LENGTH, "The number of elements.")
    yield Entry("get", "'value memory -> 'int -> 'value", Form.GET, "`v.(i)`.")
    yield Entry("set", "'value memory -> 'int -> 'value -> unit", Form.PUT, "`v.(i) <- x`.")


def arrays() -> Iterator[Entry]:
    yield from vectors()
    yield Entry("make", "int32 -> 'value -> 'value array", Form.MAKE, "A private array of n copies of a value.")
    yield Entry("init", "int32 -> (int32 -> 'value) -> 'value array", Form.INIT, "A private array of `f 0`, `f 1`, ...")
    yield Entry(
        "for_range",
        "'value memory -> int32 -> int32 -> (int32 -> unit) -> unit",
        Form.UNROLLED,
        "`for_range a pos len f` calls f on `pos` to `pos + len - 1`, unrolled if `a` is short and private.",
    )
    for name, form, summary in (
        ("blit", Form.BLIT, "`blit src i dst j n` copies n elements; the ranges must not overlap."),
        (
            "blit_aligned",
            Form.BLIT_ALIGNED,
            "`blit` with wide accesses: n is a constant power of two dividing i and j.",
        ),
        ("blit_async", Form.BLIT_ASYNC, "`blit_aligned` from a vector to a shared array, finished by `async_wait`."),
    ):
        yield Entry(name, "'value memory -> 'int1 -> 'value memory -> 'int2 -> int32 -> unit", form, summary)
    yield Entry("element_bytes", "'value memory -> int32", Form.ELEMENT_BYTES, "The size of an element, a constant.")


def positions() -> Iterator[Entry]:
    for stems, function, place, summary in (
        (("thread_idx", "thread_id"), "get_local_id", Place.THREAD, "The thread's position in its block"),
        (("block_idx", "block_id"), "get_group_id", Place.BLOCK, "The block's position in the grid"),
        (("block_dim",), "get_local_size", Place.BLOCK_DIM, "Threads in a block"),
        (("grid_dim",), "get_num_groups", Place.GRID_DIM, "Blocks in the grid"),
        (("global_idx",), "get_global_id", Place.GLOBAL, "The thread's position in the grid"),
        (("global_size",), "get_global_size", Place.GLOBAL_SIZE, "Threads in the grid"),
    ):
        for stem in stems:
            for axis, letter in enumerate("xyz"):
                yield Entry(f"{stem}_{letter}", "int32", ThreadPosition(place, axis), f"{summary}, along {letter}.")
        yield Entry(function, "int32 -> int32", ThreadPosition(place, None), f"{summary}, along axis 0, 1 or 2.")
    for name in ("global_thread_id", "global_idx"):
        yield Entry(name, "int32", ThreadPosition(Place.GLOBAL, 0), "`global_idx_x`.")
    yield Entry("global_size", "int32", ThreadPosition(Place.GLOBAL_SIZE, 0), "`global_size_x`.")


def synchronisation() -> Iterator[Entry]:
    for name, form, summary in (
        ("barrier", Form.BARRIER, "Waits for the block, and orders its shared and vector accesses."),
        ("block_barrier", Form.BARRIER, "`barrier`."),
        ("warp_barrier", Form.WARP_BARRIER, "Waits for the warp, and orders its accesses."),
        ("memory_fence_block", Form.FENCE_BLOCK, "Orders this thread's accesses as its block sees them."),
        ("memory_fence_device", Form.FENCE_DEVICE, "Orders this thread's accesses as every thread sees them."),
        ("async_commit", Form.ASYNC_COMMIT, "Closes this thread's `Array.blit_async` copies into a group."),
    ):
        yield Entry(name, "unit -> unit", form, summary)
    yield Entry("async_wait", "int32 -> unit", Form.ASYNC_WAIT, "Waits for all but the newest n groups of copies.")
    yield Entry("return_unit", "unit -> unit", Form.RETURN, "Ends the thread.", gives_way=True)
    yield Entry("assume_uniform", "'value -> 'value", Form.ASSUME_UNIFORM, "Claims that a block agrees on a value.")
    yield Entry("assume_warp_uniform", "'value -> 'value", Form.ASSUME_WARP_UNIFORM, "Claims that a warp agrees on it.")


def warps() -> Iterator[Entry]:
    for place, summary in (
        (Place.WARP_SIZE, "Lanes in a warp."),
        (Place.LANE, "The thread's position in its warp."),
        (Place.WARP, "The warp's position in its block."),
    ):
        yield Entry(place.value, "int32", ThreadPosition(place, 0), summary)
    yield Entry("max_warps", "int32", Form.MOST_WARPS, "A constant that is at least the number of warps in a block.")
    for op, summary in (
        (ShuffleOp.INDEX, "The value of lane `x land (warp_size - 1)`."),
        (ShuffleOp.DOWN, "The value of lane `lane_id + d`; the lane's own if there is none or d is negative."),
        (ShuffleOp.UP, "The value of lane `lane_id - d`; the lane's own if there is none or d is negative."),
        (ShuffleOp.XOR, "The value of lane `lane_id lxor m`; the lane's own if there is none."),
    ):
        yield Entry(op.value, "'value -> int32 -> 'value", op, summary)
    yield Entry("warp_vote_all", "bool -> bool", VoteOp.ALL, "Whether it holds in every lane.")
    yield Entry("warp_vote_any", "bool -> bool", VoteOp.ANY, "Whether it holds in some lane.")
    yield Entry("warp_ballot", "bool -> uint64", VoteOp.BALLOT, "Bit i says whether it holds in lane i.")


def _atomic(name: str, op: AtomicOp, element: str, summary: str) -> Entry:
    operands = {AtomicOp.LOAD: 0, AtomicOp.COMPARE_EXCHANGE: 2}.get(op, 1)
    result = "unit" if op is AtomicOp.STORE else element
    return Entry(name, " -> ".join([f"{element} memory", "'int", *[element] * operands, result]), op, summary)


def atomics() -> Iterator[Entry]:
    """The module `Atomic`."""
    for op, element, summary in (
        (AtomicOp.ADD, "'atomic", "Adds to a cell, and gives its old value."),
        (AtomicOp.SUBTRACT, "'atomic", "Subtracts from a cell, and gives its old value."),
        (AtomicOp.MIN, "'atomic", "Lowers a cell to x, and gives its old value."),
        (AtomicOp.MAX, "'atomic", "Raises a cell to x, and gives its old value."),
        (AtomicOp.AND, "'int1", "Ands x into a cell, and gives its old value."),
        (AtomicOp.OR, "'int1", "Ors x into a cell, and gives its old value."),
        (AtomicOp.XOR, "'int1", "Xors x into a cell, and gives its old value."),
        (AtomicOp.EXCHANGE, "'atomic", "Replaces a cell, and gives its old value."),
        (AtomicOp.COMPARE_EXCHANGE, "'int1", "Replaces a cell if it holds the expected value; gives its old value."),
        (AtomicOp.LOAD, "'atomic", "Reads a cell that other threads may be updating."),
        (AtomicOp.STORE, "'atomic", "Writes a cell that other threads may be using."),
    ):
        yield _atomic(op.value, op, element, summary)
        if op not in (AtomicOp.LOAD, AtomicOp.STORE):
            signature = " -> ".join([element] * (4 if op is AtomicOp.COMPARE_EXCHANGE else 3))
            summary = f"`Atomic.{op.value}` on the element, or the field of one, that is its first argument."
            yield Entry(f"{op.value}_to", signature, AtomicUpdate(op), summary, gives_way=True)


def typed_atomics() -> Iterator[Entry]:
    for name, op, element in (
        ("add_int32", AtomicOp.ADD, "int32"),
        ("sub_int32", AtomicOp.SUBTRACT, "int32"),
        ("exch_int32", AtomicOp.EXCHANGE, "int32"),
        ("min_int32", AtomicOp.MIN, "int32"),
        ("max_int32", AtomicOp.MAX, "int32"),
        ("and_int32", AtomicOp.AND, "int32"),
        ("or_int32", AtomicOp.OR, "int32"),
        ("xor_int32", AtomicOp.XOR, "int32"),
        ("cas_int32", AtomicOp.COMPARE_EXCHANGE, "int32"),
        ("add_global_int32", AtomicOp.ADD, "int32"),
        ("add_int64", AtomicOp.ADD, "int64"),
        ("add_float32", AtomicOp.ADD, "float32"),
        ("add_float64", AtomicOp.ADD, "float64"),
    ):
        yield _atomic(f"atomic_{name}", op, element, f"`Atomic.{op.value}`.")
    for name, form, summary in (
        ("inc_int32", Form.ATOMIC_INCREMENT, "`Atomic.add v i 1`."),
        ("inc_global_int32", Form.ATOMIC_INCREMENT, "`Atomic.add v i 1`."),
        ("dec_int32", Form.ATOMIC_DECREMENT, "`Atomic.sub v i 1`."),
    ):
        yield Entry(f"atomic_{name}", "int32 memory -> 'int -> int32", form, summary)


def fragments() -> Iterator[Entry]:
    """The module `Mma`."""
    yield Entry("zero", "unit -> Mma.acc", Form.MMA_ZERO, "A 16x16 fragment of zeros.")
    for suffix, load, store, order in (
        ("", Form.MMA_LOAD, Form.MMA_STORE, "row by row"),
        ("_transposed", Form.MMA_LOAD_TRANSPOSED, Form.MMA_STORE_TRANSPOSED, "column by column"),
    ):
        for role, element in (("a", "'half"), ("b", "'half"), ("acc", "float32")):
            signature = f"{element} memory -> int32 -> int32 -> Mma.{role}"
            summary = f"Loads a fragment {order}, given an offset and a stride."
            yield Entry(f"load_{role}{suffix}", signature, load, summary)
        signature = "float32 memory -> int32 -> int32 -> Mma.acc -> unit"
        yield Entry(f"store{suffix}", signature, store, f"Stores a fragment {order}, given an offset and a stride.")
    yield Entry("mad", "Mma.a -> Mma.b -> Mma.acc -> Mma.acc", Form.MMA_MAD, "The matrix product of a and b, plus acc.")
    yield Entry("map", "(float32 -> float32) -> Mma.acc -> Mma.acc", Form.MMA_MAP, "Applies f to every element.")
