"""Loops, branches, helpers and temporaries in pipelines, and the kernels that they make on the spot."""

from functools import cache

import numpy as np
import pytest

from sarekc.interpreter.dtypes import dtype_of
from sarekc.ir import nodes as ir
from sarekc.runtime.errors import LaunchError, RequirementError
from tests.lower.lowering import analysed
from tests.support.executors import executor_named

BUMP = "let%kernel bump (v : int32 vector) (k : int32) = v.(global_idx_x) <- 2 * v.(global_idx_x) + k\n"
PIPELINES = f"""{BUMP}
type shape = Dot | Disc of float32
type mark = {{ id : int32; shape : shape; tag : uint8 }}
type job = Skip | Bump of int32 | Repeat of (int32 * int32)

let%pipeline chosen (v : int32 vector) (job : job) =
  match job with
  | Skip -> ()
  | Bump k when k < 0 -> bump v 100
  | Bump k -> bump v k
  | Repeat (times, k) -> for _ = 1 to times do bump v k done

let%pipeline to_the_end (v : int32 vector) (first : uint64) =
  for i = first to Uint64.max_int do bump v (Int32.of_uint64 (Uint64.max_int - i)) done

let%pipeline marks (out : mark vector) (radius : float32) =
  let n = Vector.length out in
  let discs = Vector.make n {{ id = -1; shape = Disc radius; tag = Uint8.of_int 200 }} in
  let dots = Vector.make n {{ id = 0; shape = Dot; tag = Uint8.of_int 0 }} in
  let scratch = Vector.unwritten n out.(n) in
  Device.iter n (fun i -> scratch.(i) <- (if i mod 2 = 0 then discs.(i) else dots.(i)));
  Device.iter n (fun i -> out.(i) <- scratch.(n - 1 - i))

let%pipeline narrow (out : float32 vector) (x : float32) =
  let halves = Vector.make 2 (Float16.of_float32 x) and zeros = Vector.make 2 (-0.0) in
  Device.iter 2 (fun i -> out.(i) <- if i = 0 then Float32.of_float16 halves.(1) else 1.0 /. zeros.(0))

let%pipeline kept_and_new (out : int32 vector) (rounds : int32) =
  let kept = Vector.make 1 0 in
  for _ = 1 to rounds do
    let fresh = Vector.make 1 0 and filled = Vector.make 1 10 in
    Device.iter 1 (fun i -> kept.(i) <- kept.(i) + 1; fresh.(i) <- fresh.(i) + 1; filled.(i) <- filled.(i) + 1);
    Device.iter 1 (fun i -> out.(i) <- (10000 * kept.(i)) + (100 * fresh.(i)) + filled.(i))
  done

let%pipeline captured (m : int32 matrix) (v : int32 vector) (k : int32) =
  let half = Vector.length v / 2 in
  let low = Vector.sub v 0 half and high = Vector.sub v half half and row = Matrix.row m 1 in
  let scale = mut k in
  scale := scale + 1;
  let weigh by x = by * x and table = [| 100; 200 |] in
  let rec power x n = if n = 0 then 1 else x * power x (n - 1) in
  let weighed = weigh scale and pair = (k, row) in
  Device.launch 1 4 (fun () ->
      let%shared (seen : int32) = 4 in
      let i = thread_idx_x in
      seen.(i) <- low.(i mod half);
      barrier ();
      if i < half then begin
        high.(i) <- weighed seen.(half - 1 - i) + table.(i mod 2);
        (snd pair).(i) <- power (fst pair) 3 + m.{{0, i}}
      end)

let%pipeline scale (v : 'a vector) (by : 'a) = Device.iter (Vector.length v) (fun i -> v.(i) <- v.(i) * by)
[@@types int32, float32] [@@requires Vector.length v > 1]

let%pipeline scales (ints : int32 vector) (floats : float32 vector) =
  scale (Vector.sub ints 1 (Vector.length ints - 1)) 3;
  scale floats 0.5
"""


@cache
def loaded(name):
    return executor_named(name).load(PIPELINES)


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize(
    ("job", "expected"), [("Skip", 1), ({"Bump": -1}, 102), ({"Bump": 3}, 5), ({"Repeat": (3, 1)}, 15)]
)
def test_a_match_chooses_the_launches(executor, job, expected):
    loaded(executor.name).chosen(v := ints(1), job)
    assert v.tolist() == [expected]


def test_a_loop_may_end_at_the_last_value_of_its_type(executor):
    loaded(executor.name).to_the_end(v := ints(0), 2**64 - 3)
    assert v.tolist() == [10]


def test_temporaries_hold_any_data(executor):
    words = np.zeros((3, 4), np.int32)
    marks = loaded(executor.name).marks
    marks(words.view(dtype_of(marks.parameters[0].element)).reshape(3), 1.5)
    disc = [-1, 1, int(np.float32(1.5).view(np.int32))]
    assert [words[0, :3].tolist(), words[1, :2].tolist(), words[2, :3].tolist()] == [disc, [0, 0], disc]
    assert (words[:, 3] & 255).tolist() == [200, 0, 200]


def test_a_fill_keeps_its_rounding_and_its_sign(executor):
    loaded(executor.name).narrow(out := np.zeros(2, np.float32), 0.1)
    assert out.tolist() == [float(np.float16(0.1)), -np.inf]


def test_a_temporary_is_new_each_time_that_its_line_runs(executor):
    loaded(executor.name).kept_and_new(out := ints(0), 3)
    assert out.tolist() == [30111]


def test_a_kernel_captures_views_variables_and_functions(executor):
    m, v = np.arange(8, dtype=np.int32).reshape(2, 4)[:, :3], ints(1, 2, 3, 0, 0, 0)
    loaded(executor.name).captured(m, v, 2)
    assert (v.tolist(), m.tolist()) == ([1, 2, 3, 109, 206, 103], [[0, 1, 2], [8, 9, 10]])


def test_a_pipeline_calls_the_instance_that_fits_and_tests_its_conditions(executor):
    scales, v, floats = loaded(executor.name).scales, ints(1, 2, 3), np.ones(2, np.float32)
    with pytest.raises(RequirementError, match=r"scale requires Vector\.length v > 1"):
        scales(v, floats[:1])
    scales(v, floats)
    assert (v.tolist(), floats.tolist()) == ([1, 6, 9], [0.5, 0.5])


def pipeline_of(body, fused=False):
    text = f"{BUMP}let%pipeline p (v : int32 vector) (w : int32 vector) (n : int32) =\n  {body}"
    result = analysed(text)
    return (result.launched if fused else result.program).pipelines[0]


def shape(steps):
    return [
        step.kernel.name
        if isinstance(step, ir.Launch)
        else shape(step.body if isinstance(step, ir.Loop) else step.then)
        for step in steps
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for i = 1 to 3 do bump v i done", ["bump"] * 3),
        ("for i = 1 to 200 do bump v i done", ["bump"] * 200),
        ("for i = 1 to 100000 do if i mod 2 = 0 then bump v i else bump w i done", [[["bump"]]]),
        ("for i = 1 to 8192 do if i land (i - 1) = 0 then bump v i done", ["bump"] * 14),
        ("for i = 1 to 100 do for j = i to 100 do bump v j done done", ["bump"] * 5050),
        ("for i = 1 to 10 do if i = 1 then for _ = 1 to 2500 do bump v i done done", ["bump"] * 2500),
        ("for _ = 1 to 10000 do for _ = 1 to 10000 do bump v 1 done done", [[["bump"]]]),
        ("for i = 1 to 100000 do if i mod 1000 = 999 then bump v i done", [[["bump"]]]),
        ("for i = 1 to 99 do bump v i; if i mod 10 = 0 then Device.iter n (fun i -> v.(i) <- 1) done",
         [["bump", ["p_iter"]]]),
        ("for _ = 1 to n do let w = [| 1; 2 |] in Device.iter n (fun i -> v.(i) <- w.(i land 1)) done", [["p_iter"]]),
        ("for _ = 1 to 17 do Device.iter n (fun i -> v.(i) <- 1) done", [["p_iter"]]),
        ("for _ = 1 to 3 do Device.iter n (fun i -> v.(i) <- 1) done", ["p_iter"] * 3),
        ("for k = 1 to 2 do Device.iter n (fun i -> v.(i) <- k) done", ["p_iter", "p_iter2"]),
        ("for k = 1 to 17 do Device.launch 1 k (fun () -> ()) done",
         ["p_kernel", *(f"p_kernel{k}" for k in range(2, 18))]),
        ("for _ = 1 to n do let k = mut 1 in for _ = 1 to 2 do k := 2 * k; bump v k done done", [["bump", "bump"]]),
        ("for _ = 1 to n do if n > 3 then () done", []),
        ("let set u k = Device.iter n (fun i -> u.(i) <- k) in set v n; set w (n + 1); set v 0; set v 0",
         ["p_iter", "p_iter2", "p_iter3", "p_iter3"]),
    ],
)  # fmt: skip
def test_what_is_unrolled_and_which_kernels_are_shared(body, expected):
    assert shape(pipeline_of(body).steps) == expected


def test_fusion_works_inside_a_loop_and_keeps_only_what_a_round_hands_on():
    pipeline = pipeline_of(
        """let sum = Vector.make (Vector.length v) 0 in
        for k = 1 to n do
          let t = Vector.unwritten (Vector.length v) 0 in
          Device.iter (Vector.length v) (fun i -> t.(i) <- v.(i) + k);
          Device.iter (Vector.length w) (fun i -> sum.(i) <- sum.(i) + t.(i); w.(i) <- sum.(i));
          bump w k
        done""",
        fused=True,
    )
    assert shape(pipeline.steps) == [["p_0"]]
    assert [each.memory.name for each in pipeline.temporaries] == ["sum"]


def test_only_a_condition_that_reads_the_counter_is_tested_in_each_round():
    pipeline = pipeline_of("for i = 0 to n do bump (Vector.sub v n 1) 1; bump (Vector.sub w i 1) 1 done")
    assert [each.span.text for each in pipeline.requires] == ["Vector.sub v n 1 lies inside its source"]
    assert [each.span.text for each in pipeline.steps[0].requires] == ["Vector.sub w i 1 lies inside its source"]


def test_a_temporary_that_no_round_makes_is_not_refused():
    program = executor_named("interp").load(
        BUMP + "let%pipeline p (v : int32 vector) (n : int32) (k : int32) ="
        " for i = 0 to n do if i > k then bump (Vector.make (6 / k) 0) 1; bump v 1 done"
    )
    program.p(v := ints(0), 0, 0)
    for n, k in ((1, 0), (0, -1)):
        with pytest.raises(LaunchError):
            program.p(v, n, k)
    assert v.tolist() == [1]


@pytest.mark.parametrize(
    ("made", "is_first", "changed"),
    [("mut true", "first", "first := false"), ("[| 1 |]", "first.(0) = 1", "first.(0) <- 0")],
)
def test_a_loop_whose_first_round_changes_a_variable_stays_unrolled(made, is_first, changed):
    program = executor_named("interp").load(
        f"""let%pipeline p (out : int32 vector) =
          let first = {made} in
          for _ = 1 to 17 do
            if {is_first} then begin Device.iter 1 (fun i -> out.(i) <- 100); {changed} end;
            Device.iter 1 (fun i -> out.(i) <- out.(i) + 1)
          done"""
    )
    program.p(out := ints(0))
    assert out.tolist() == [117]


def test_launches_under_different_pragmas_share_no_kernel():
    program = executor_named("interp").load(
        """let rec sum n = if n = 0 then 0 else n + sum (n - 1)
        let sums v = Device.iter 1 (fun i -> v.(i) <- sum v.(i))
        let%pipeline p (v : int32 vector) (w : int32 vector) =
          pragma ["sarek.inline 1"] (sums v); pragma ["sarek.inline 8"] (sums w)"""
    )
    program.p(v := ints(1), w := ints(4))
    assert (v.tolist(), w.tolist()) == ([1], [10])


def test_a_call_with_other_arguments_than_a_kernel_takes_means_the_built_in():
    program = executor_named("interp").load(
        """let%kernel sigmoid (x : float32 vector) (y : float32 vector) = y.(global_idx_x) <- x.(global_idx_x) -. 1.0
        let%pipeline p (x : float32 vector) (y : float32 vector) =
          let squash i = x.(i) <- sigmoid y.(i) in
          sigmoid x y; Device.iter 1 squash"""
    )
    program.p(x := np.ones(1, np.float32), np.ones(1, np.float32))
    assert x.tolist() == [0.5]


def test_a_name_means_the_helper_in_device_code_and_the_kernel_in_the_pipeline():
    program = executor_named("interp").load(
        """let twice x = 2 * x
        let%kernel twice (v : int32 vector) = v.(global_idx_x) <- twice v.(global_idx_x)
        let again x = x + 1
        let%pipeline again (v : int32 vector) = twice v
        let%pipeline p (v : int32 vector) = twice v; Device.iter (again 0) (fun i -> v.(i) <- twice v.(i))"""
    )
    program.p(v := ints(1, 1))
    assert v.tolist() == [4, 2]


def test_the_length_of_a_reduction_may_be_a_counter():
    program = executor_named("interp").load(
        """let%pipeline p (sums : int32 vector) =
          for k = 0 to Vector.length sums - 1 do
            Device.reduce ( + ) 0 (2000 * k) (fun _ -> 1) (Vector.sub sums k 1)
          done"""
    )
    program.p(sums := ints(9, 9, 9))
    assert sums.tolist() == [0, 2000, 4000]


def test_independent_scans_keep_their_own_grids():
    pipeline = pipeline_of("Device.scan ( + ) 0 n (fun i -> i) v; Device.scan max 0 n (fun i -> i) w", fused=True)
    assert shape(pipeline.steps) == ["p_scan", "p_scan2"]
