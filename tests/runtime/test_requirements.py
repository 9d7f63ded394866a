"""A call that breaks a `[@@requires]` is refused before anything happens, in words that show why."""

import pickle

import numpy as np
import pytest

import sarekc
from sarekc import LaunchError

SOURCE = """
type shape = { rows : int32; scale : float32 }

let%kernel fill (v : int32 vector) (n : int32) = v.(global_idx_x) <- n
[@@requires n <> 0]
[@@requires Vector.length v
   mod n = 0]
[@@grid 8 / n]

let%kernel ratio (n : int32) = () [@@requires 8 / n > 0]
let%kernel shaped (s : shape) (o : int32 option) = () [@@requires s.scale > 0.5 && s.rows > 0]
[@@requires match o with Some n -> n > 0 | None -> true]
let%kernel whole (v : int32 vector) = v.(global_idx_x) <- 1 [@@requires Vector.length v mod block_dim_x = 0]
let%kernel mark (v : int32 vector) = v.(global_idx_x) <- 7

let%pipeline both (first : int32 vector) (second : int32 vector) (k : int32) =
  let t = Vector.create Int32 k in
  mark first;
  mark t;
  fill second (k - 1)
[@@requires k >= 0]
"""


@pytest.fixture(scope="module")
def interpreted():
    return sarekc.load_source(SOURCE)


def zeros(length=4):
    return np.zeros(length, np.int32)


def refusal(routine, *arguments, **shape):
    with pytest.raises(LaunchError) as caught:
        routine(*arguments, **shape)
    return str(caught.value)


def test_nothing_reaches_the_device_before_a_refusal(executor, monkeypatch):
    program, first, second = executor.load(SOURCE, optimise=True), zeros(), zeros()
    program.both(first, second, 3)
    assert (first.tolist(), second.tolist()) == ([7] * 4, [2] * 4)
    for method in ("reserve", "copy_in", "run", "time"):
        monkeypatch.setattr(program.device, method, None)
    for routine in (program.both, program.both.time, program.both.entries):
        assert "is given Vector.length second = 4, k = 4" in refusal(routine, first, second, 4)
    assert "`n <> 0`" in refusal(program.fill, first, 0, grid=1)
    assert "`n <> 0`" in refusal(program.fill, first, 0, grid=0)


def test_conditions_are_tested_in_order_and_before_any_size(interpreted):
    assert (
        refusal(interpreted.fill, zeros(), 0) == "`fill` requires `n <> 0` (kernel.sarek:5), which is false for n = 0"
    )
    assert refusal(interpreted.fill, zeros(), -3) == (
        "`fill` requires `Vector.length v mod n = 0` (kernel.sarek:6), which is false for Vector.length v = 4, n = -3"
    )
    assert "`k >= 0`" in refusal(interpreted.both, zeros(), zeros(), -1)
    assert "`n <> 0`" in refusal(interpreted.both, zeros(), zeros(), 1)


def test_a_pipeline_says_which_call_breaks_a_condition():
    source = """let%kernel k (v : int32 vector) (n : int32) = v.(global_idx_x) <- n [@@requires n > 0]
        let%pipeline p (v : int32 vector) (n : int32) = k v n;
          k v (n - 2)"""
    assert refusal(sarekc.load_source(source).p, zeros(), 2) == (
        "`p` cannot make call 2 (kernel.sarek:3), since `k` requires `n > 0` (kernel.sarek:1), "
        "which is false when `p` is given n = 2"
    )


def test_a_division_by_zero_refuses_the_call(interpreted):
    assert refusal(interpreted.ratio, 0).endswith("which divides by zero for n = 0")


def test_fields_and_variants_are_shown(interpreted):
    assert refusal(interpreted.shaped, (2, 0.1), "None").endswith("for s.scale = 0.1, s.rows = 2")
    assert refusal(interpreted.shaped, (2, 1), {"Some": -1}).endswith("for o = Some -1")


def test_a_condition_sees_the_block_of_the_launch(interpreted):
    interpreted.whole(v := zeros(), block=2)
    assert v.tolist() == [1] * 4
    assert refusal(interpreted.whole, v).endswith("for Vector.length v = 4, block_dim_x = 256")


def test_a_refusal_can_be_sent_to_another_process(interpreted):
    with pytest.raises(LaunchError) as caught:
        interpreted.ratio(-1)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
