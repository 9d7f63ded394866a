"""The built-ins of tensors, views and tiles. Lowering carries out all of them itself."""

from collections.abc import Iterator

from sarekc.registry.entry import Entry, Form

_CORNER = "'value vector_or_matrix -> int32 -> int32"
_COMBINE = "('value -> 'value -> 'value) -> 'value tile"


def vector_views() -> Iterator[Entry]:
    """What the module `Vector` has beyond the accesses that it shares with `Array`."""
    summary = "`sub v first n` is a view of n elements of a vector or an array."
    yield Entry("sub", "'value memory -> int32 -> int32 -> 'value vector", Form.VECTOR_SUB, summary, gives_way=True)


def matrices() -> Iterator[Entry]:
    yield Entry("rows", "'value matrix -> int32", Form.MATRIX_ROWS, "The number of rows.")
    yield Entry("cols", "'value matrix -> int32", Form.MATRIX_COLS, "The number of columns.")
    yield Entry("row", "'value matrix -> int32 -> 'value vector", Form.MATRIX_ROW, "A view of one row.")
    summary = "`of_vector v rows cols` is a view of a vector or an array, row by row."
    yield Entry("of_vector", "'value memory -> int32 -> int32 -> 'value matrix", Form.MATRIX_OF_VECTOR, summary)


def tensors() -> Iterator[Entry]:
    yield Entry(
        "dim", "'value tensor -> int32 -> int32", Form.TENSOR_DIM, "The extent of an axis, which is a constant."
    )
    summary = "`select t axis i` is a view without that axis, which is not the last."
    yield Entry("select", "'value tensor -> int32 -> int32 -> 'value slice", Form.TENSOR_SELECT, summary)
    summary = "`narrow t axis first n` is a view of a part of that axis."
    yield Entry("narrow", "'value tensor -> int32 -> int32 -> int32 -> 'value tensor", Form.TENSOR_NARROW, summary)


def tiles() -> Iterator[Entry]:
    for name, signature, form, summary in (
        (
            "make",
            "int32 -> int32 -> 'value -> 'value tile",
            Form.TILE_MAKE,
            "`make r c x` has r by c copies of x. Sides are constant powers of two.",
        ),
        (
            "init",
            "int32 -> int32 -> (int32 -> int32 -> 'value) -> 'value tile",
            Form.TILE_INIT,
            "`init r c f` has `f i j` in row i and column j.",
        ),
        (
            "load",
            f"{_CORNER} -> int32 -> int32 -> 'value tile",
            Form.TILE_LOAD,
            "`load m top left r c` is a part of m, with zeros outside m.",
        ),
        (
            "load_or",
            f"'value -> {_CORNER} -> int32 -> int32 -> 'value tile",
            Form.TILE_LOAD_OR,
            "`load_or x m top left r c` is a part of m, with x outside m.",
        ),
        (
            "store",
            f"{_CORNER} -> 'value tile -> unit",
            Form.TILE_STORE,
            "`store m top left t` writes the part of t that falls inside m.",
        ),
        (
            "map",
            "('value1 -> 'value2) -> 'value1 tile -> 'value2 tile",
            Form.TILE_MAP,
            "Applies f to every element.",
        ),
        (
            "map2",
            "('value1 -> 'value2 -> 'value) -> 'value1 tile -> 'value2 tile -> 'value tile",
            Form.TILE_MAP,
            "`map` over two tiles. A side of 1 stretches to fit the other.",
        ),
        (
            "map3",
            "('value1 -> 'value2 -> 'value3 -> 'value) -> 'value1 tile -> 'value2 tile -> 'value3 tile -> 'value tile",
            Form.TILE_MAP,
            "`map` over three tiles. A side of 1 stretches to fit the others.",
        ),
        (
            "mapi",
            "(int32 -> int32 -> 'value1 -> 'value2) -> 'value1 tile -> 'value2 tile",
            Form.TILE_MAPI,
            "`map` whose function also takes the row and the column.",
        ),
        (
            "iteri",
            "(int32 -> int32 -> 'value -> unit) -> 'value tile -> unit",
            Form.TILE_ITERI,
            "Runs `f i j x` for every element, as if each had a thread of its own.",
        ),
        ("reduce_rows", f"{_COMBINE} -> 'value tile", Form.TILE_REDUCE_ROWS, "Combines each row, giving r by 1."),
        ("reduce_cols", f"{_COMBINE} -> 'value tile", Form.TILE_REDUCE_COLS, "Combines each column, giving 1 by c."),
        ("reduce", f"{_COMBINE} -> 'value", Form.TILE_REDUCE, "Combines all the elements, giving a uniform value."),
        ("transpose", "'value tile -> 'value tile", Form.TILE_TRANSPOSE, "Exchanges rows and columns."),
        (
            "mad",
            "'value1 tile -> 'value1 tile -> 'value2 tile -> 'value2 tile",
            Form.TILE_MAD,
            "`mad a b sum` is the matrix product of a and b, plus sum.",
        ),
    ):
        yield Entry(name, signature, form, summary)
