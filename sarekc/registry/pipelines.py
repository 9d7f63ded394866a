"""The built-ins that only a pipeline can use: temporaries, and kernels that are made on the spot."""

from collections.abc import Iterator

from sarekc.registry.entry import Entry, Form


def temporaries() -> Iterator[Entry]:
    signature = "int32 -> 'value -> 'value vector"
    yield Entry("make", signature, Form.VECTOR_MAKE, "A pipeline's temporary of n copies of a value.", gives_way=True)
    summary = "A pipeline's temporary of n unwritten elements. The value only gives their type, and is not evaluated."
    yield Entry("unwritten", signature, Form.VECTOR_UNWRITTEN, summary, gives_way=True)


def launches() -> Iterator[Entry]:
    summary = "`launch blocks threads f` runs `f ()` as a kernel, whose parameters are what `f` captures."
    yield Entry("launch", "int32 -> int32 -> (unit -> unit) -> unit", Form.DEVICE_LAUNCH, summary)
