"""Kernels that try to put the producer, the consumers and the two blocks of a pair out of step.

Most have one frame, whose `step at` adds a product 32 deep. Such a case says in Python which steps each block takes.
The `large` launches give each block of an entry several portable ones, so that its rings carry over.
"""

import numpy as np

from tests.backends.hopper.cases import PAIRED, PORTABLE, SINGLE, Case, Launch, exact, numbers, window

STEPS, DEPTH = 12, 32
FACTORS = "(a : float16 matrix) (b : float16 matrix)"


def framed(body, answer, sides=(64, 32), entry=PAIRED):
    """`answer(step, x, y, plan)` is a block's sum. `step` takes the numbers of steps, and `plan` is a table of them.

    If `entry` is paired, neighbours along x or along y share a factor.
    """
    m, n = sides
    text = f"""
        let%kernel k {FACTORS} (plan : int32 matrix) (c : float32 matrix) =
          let x = block_idx_x and y = block_idx_y in
          let a_at at = Tile.load a ({m} * y) ({DEPTH} * at) {m} {DEPTH} in
          let b_at at = Tile.load b ({DEPTH} * at) ({n} * x) {DEPTH} {n} in
          let sum = mut (Tile.make {m} {n} 0.0) in
          let step at = sum := Tile.mad (a_at at) (b_at at) sum in
          ({body.replace("SIDES", f"{m} {n}")});
          Tile.store c ({m} * y) ({n} * x) sum
        [@@grid ceil_div (Matrix.cols c) {n}, ceil_div (Matrix.rows c) {m}]
    """

    def launch(across, down, entry):
        a, b = exact(numbers(1, m * down, STEPS * DEPTH - 5)), exact(numbers(2, STEPS * DEPTH - 5, n * across))
        plan = np.random.default_rng(3).integers(0, STEPS, (32, STEPS), np.int32)
        wanted = np.zeros((m * down, n * across))
        for y, x in np.ndindex(down, across):

            def step(*ats, b_shift=0, x=x, y=y):
                lefts = (window(a[m * y : m * y + m], 0, DEPTH * at, m, DEPTH) for at in ats)
                rights = (window(b[:, n * x : n * x + n], DEPTH * (at + b_shift), 0, DEPTH, n) for at in ats)
                return sum(map(np.matmul, lefts, rights), np.zeros(sides))

            wanted[m * y : m * y + m, n * x : n * x + n] = answer(step, x, y, plan)
        c = np.full((m * down - 3, n * across - 4), 7, np.float32)
        arguments = {"a": np.float16(a), "b": np.float16(b), "plan": plan, "c": c}
        return Launch(arguments, {"c": wanted[:-3, :-4]}, entry)

    return Case(text, lambda: [launch(2, 4, entry)], lambda: [launch(26, 24, entry), launch(23, 25, SINGLE)])


def _until_a_large_step(step, _, y, plan):
    return step(*plan[y, : np.argmax([*(plan[y] > 8), True])])


def _with_turns_of_sign(step, x, y, _):
    total = step()
    for at in range(6):
        total = -total if (x + y + at) % 3 == 0 else total + step(at)
    return total


def _after_peaks(step, _, y, __):
    first = second = step()
    for at in range(y % 5):
        first = first + step(at)
        first = first - first.max(0)
        second = second + step(at + 5)
    return first + second


FRAMED = {
    # One block of a pair may have none of its own loads, and race ahead of the other.
    "own_steps": framed(
        "let kept = a_at 1 in for at = 0 to (7 * (x mod 3)) - 1 do sum := Tile.mad kept (b_at at) sum done; step 2",
        lambda step, x, *_: sum(step(1, b_shift=at - 1) for at in range(7 * (x % 3))) + step(2),
    ),
    "no_steps": framed(
        "for at = 0 to (y mod 4 * 3) - 1 do step at done", lambda step, _, y, __: step(*range(y % 4 * 3)), (128, 64)
    ),
    "triangle": framed(
        "for at = min y 11 downto x do step at done",
        lambda step, x, y, _: step(*range(x, min(y, 11) + 1)),
        entry=SINGLE,
    ),
    "branches": framed(
        "for i = 0 to 11 do let at = plan.{y, i} in if at > 7 then step at else if at < 3 then (step i; step 0) done",
        lambda step, _, y, plan: sum(step(at) if at > 7 else step(i, 0) * (at < 3) for i, at in enumerate(plan[y])),
    ),
    "nested": framed(
        "for i = 0 to y mod 3 do let kept = a_at i in for j = 1 to plan.{y, i} / 3 do"
        " sum := Tile.mad kept (b_at j) sum; step j done done",
        lambda step, _, y, plan: sum(
            step(i, b_shift=j - i) + step(j) for i in range(y % 3 + 1) for j in range(1, plan[y, i] // 3 + 1)
        ),
        (128, 32),
    ),
    "recursion": framed(
        "let rec go i = if i < 12 && plan.{y, i} <= 8 then (step plan.{y, i}; go (i + 1)) in go 0", _until_a_large_step
    ),
    "step_in_a_test": framed(
        "let i = mut 0 in while step i; i := i + 1; i < y mod 4 do step (i + 5) done",
        lambda step, _, y, __: step(*range(max(y % 4, 1)), *range(6, 5 + y % 4)),
    ),
    "never_multiplied": framed(
        "for at = 0 to 5 do let p = a_at at and q = b_at at in"
        " if (x + y + at) mod 3 = 0 then sum := Tile.map (fun s -> -.s) sum else sum := Tile.mad p q sum done",
        _with_turns_of_sign,
    ),
    "outside": framed(
        "for at = -2 to 14 do step at done; step 60000000; step (-60000000)", lambda step, *_: step(*range(STEPS))
    ),
    "private_state": framed(
        "let seen = Array.make 4 0 in for i = 0 to 5 do let at = plan.{y, i} land 3 in"
        " seen.(at) <- seen.(at) + 1; step seen.(at) done",
        lambda step, _, y, plan: step(*(np.sum(plan[y, : i + 1] % 4 == plan[y, i] % 4) for i in range(6))),
    ),
    "carried_factor": framed(
        "let held = mut (a_at 0) in for at = 0 to y mod 4 do"
        " let next = a_at (at + 1) in sum := Tile.mad held (b_at at) sum; held := next done",
        lambda step, _, y, __: step(*range(y % 4 + 1)),
        entry=SINGLE,
    ),
    # In these the second product runs on into the next round, of which there may be none.
    "two_sums": framed(
        "let other = mut (Tile.make SIDES 1.0) in for at = 0 to (y mod 4 * 3) - 1 do"
        " let p = a_at at and q = b_at (at + 1) in sum := Tile.mad p (b_at at) sum; other := Tile.mad p q other done;"
        " sum := Tile.map2 ( -. ) sum other",
        lambda step, _, y, __: step(*range(y % 4 * 3)) - step(*range(y % 4 * 3), b_shift=1) - 1,
        (128, 64),
    ),
    "running_on_twice": framed(
        "let other = mut (Tile.make SIDES 0.0) in for round = 0 to 2 do for at = round to y mod 5 do"
        " let q = b_at at in step at;"
        " other := Tile.mad (Tile.map (fun e -> Float16.cast (2.0 *. Float32.cast e)) (a_at at)) q other done;"
        " sum := Tile.map2 ( +. ) sum other done",
        lambda step, _, y, __: sum((1 + 2 * (3 - i)) * step(*range(i, y % 5 + 1)) for i in range(3)),
    ),
    "running_on_past_barriers": framed(
        "let other = mut (Tile.make SIDES 0.0) in for at = 0 to (y mod 5) - 1 do"
        " let p = a_at (at + 5) and q = b_at (at + 5) in step at; other := Tile.mad p q other;"
        " sum := Tile.map2 ( -. ) sum (Tile.reduce_cols max sum) done; sum := Tile.map2 ( +. ) sum other",
        _after_peaks,
        (128, 32),
    ),
}


def one_slot():
    """The factors are so large that each ring has one slot, which a pair shares."""
    text = f"""
        let%kernel k {FACTORS} (c : float32 matrix) =
          let top = 128 * block_idx_y and left = 128 * block_idx_x in
          let sum = mut (Tile.make 128 128 0.0) in
          for at = 0 to block_idx_y mod 3 do
            sum := Tile.mad (Tile.load a top (256 * at) 128 256) (Tile.load b (256 * at) left 256 128) sum
          done;
          Tile.store c top left sum
        [@@grid Matrix.cols c / 128, Matrix.rows c / 128]
    """

    def launch(across, down):
        a, b = numbers(1, 128 * down, 700), numbers(2, 700, 128 * across)
        is_used = np.arange(700) // 256 <= np.arange(128 * down)[:, None] // 128 % 3
        c = np.zeros((128 * down, 128 * across), np.float32)
        return Launch({"a": a, "b": b, "c": c}, {"c": exact(a) * is_used @ exact(b)}, PAIRED)

    return Case(text, lambda: [launch(2, 1)], lambda: [launch(18, 17)])


def ragged_groups():
    """Each layer has a window of its own, which may be empty. Bulk copies and copies by pieces share the rings."""
    text = """
        let%kernel k (a : float16 matrix) (b : float16 tensor3) (ends : int32 vector) (c : float16 matrix) =
          let first = ends.(block_idx_z) in
          let own m = Tensor.narrow m 0 first (ends.(block_idx_z + 1) - first) in
          let sum = mut (Tile.make 64 32 0.0) in
          for at = 0 to 2 do
            let p = Tile.load (Tensor.narrow (own a) 1 8 83) (64 * block_idx_y) (32 * at) 64 32 in
            sum := Tile.mad p (Tile.load (Tensor.select b 0 block_idx_z) (32 * at) (32 * block_idx_x) 32 32) sum
          done;
          Tile.store (own c) (64 * block_idx_y) (32 * block_idx_x) (Tile.map Float16.cast sum)
        [@@grid ceil_div (Matrix.cols c) 32, 3, Tensor.dim b 0]
    """

    def launch(lengths, cols):
        ends = np.cumsum([5, *lengths], dtype=np.int32)
        a, b = numbers(1, ends[-1] + 9, 120), numbers(2, len(lengths), 96, cols)
        wanted = np.full((len(a), cols), 7.0)
        for first, end, own in zip(ends[:-1], ends[1:], b, strict=True):
            wanted[first:end] = exact(a[first:end, 8:91]) @ exact(own[:83])
        arguments = {"a": a, "b": b, "ends": ends, "c": np.full(wanted.shape, 7, np.float16)}
        return Launch(arguments, {"c": wanted}, PAIRED)

    return Case(text, lambda: [launch([130, 0, 64], 61)], lambda: [launch(np.arange(60) * 37 % 193, 125)])


def several_stores():
    """Three bulk stores share their staging, one of them in a branch, beside a plain store that is read again."""
    text = f"""
        let%kernel k {FACTORS} (c : float32 matrix) (d : float16 matrix) (e : float16 matrix) (f : float32 matrix) =
          let top = 128 * block_idx_x in
          let p = Tile.load a top 0 128 128 in
          let sum = Tile.mad p (Tile.load b 0 0 128 128) (Tile.map Float32.cast p) in
          Tile.store c top 0 sum;
          Tile.store d top 0 (Tile.map Float16.cast sum);
          if block_idx_x mod 3 = 1 then Tile.store e top 0 (Tile.map (fun s -> Float16.cast (-.s)) sum);
          Tile.store f top 0 (Tile.reduce_rows max sum);
          f.{{top, 1}} <- f.{{top + 127, 0}}
        [@@grid Matrix.rows c / 128]
    """

    def launch(count, entry):
        a, b = numbers(1, 128 * count, 128), numbers(2, 128, 128)
        sums, f = exact(a) @ exact(b) + a, np.zeros((len(a), 2))
        f[:, 0] = sums.max(1)
        f[::128, 1] = f[127::128, 0]
        wanted = {"c": sums, "d": sums, "e": -sums * (np.arange(len(a))[:, None] // 128 % 3 == 1), "f": f}
        empty = {key: np.zeros(each.shape, "float16" if key in "de" else "float32") for key, each in wanted.items()}
        return Launch({"a": a, "b": b, **empty}, wanted, entry)

    return Case(text, lambda: [launch(2, PAIRED)], lambda: [launch(600, PAIRED), launch(401, SINGLE)])


def gram():
    """One load is both factors, and a warp group has two parts of a transposed A. Rows may be broadcast."""
    text = """
        let%kernel k (a : float16 tensor3) (c : float32 tensor3) =
          let p = Tile.load (Tensor.select a 0 block_idx_x) 0 0 32 128 in
          Tile.store (Tensor.select c 0 block_idx_x) 0 0 (Tile.mad (Tile.transpose p) p (Tile.make 128 128 0.0))
        [@@grid Tensor.dim c 0]
    """

    def launch(a):
        wanted = exact(a).transpose(0, 2, 1) @ exact(a)
        return Launch({"a": a, "c": np.zeros(wanted.shape, np.float32)}, {"c": wanted}, SINGLE)

    def launches():
        yield launch(numbers(1, 2, 29, 100))
        yield launch(np.broadcast_to(numbers(1, 2, 1, 128), (2, 20, 128)))

    return Case(text, launches, lambda: [launch(numbers(1, 600, 32, 128))])


def guarded_division():
    """The host tests a column that the kernel computes only if it can."""
    text = f"""
        let%kernel k {FACTORS} (c : float32 matrix) (n : int32) (d : int32) =
          if d <> 0 then
            Tile.store c 0 0 (Tile.mad (Tile.load a 0 (n / d) 64 16) (Tile.load b 0 0 16 16) (Tile.make 64 16 0.0))
        [@@grid 1]
    """

    def launch(n, d, entry):
        a, b = numbers(1, 64, 40), numbers(2, 16, 16)
        wanted = window(a, 0, n // d, 64, 16) @ exact(b) if d else np.full((64, 16), 7)
        return Launch({"a": a, "b": b, "c": np.full((64, 16), 7, np.float32), "n": n, "d": d}, {"c": wanted}, entry)

    return Case(
        text, lambda: [launch(96, 3, SINGLE), launch(-16, 2, SINGLE), launch(9, 3, PORTABLE), launch(8, 0, PORTABLE)]
    )


def backward():
    """The five products of attention's backward pass, with a clamp in place of the softmax."""
    text = """
        let%kernel k (q : float16 matrix) (g : float16 matrix) (kv : float16 tensor3) (dq : float32 matrix)
            (dk : float32 matrix) (dv : float32 matrix) =
          let left = 64 * block_idx_x and zero = Tile.make 64 64 0.0 in
          let own part = Tile.load (Tensor.select kv 0 part) left 0 64 64 in
          let small t = Tile.map (fun s -> Float16.cast (clamp s (-2.0) 2.0)) t in
          let ks = own 0 and vs = own 1 in
          let for_k = mut zero in
          let for_v = mut zero in
          for step = block_idx_x mod 4 to (Matrix.rows q / 64) - 1 do
            let qs = Tile.load q (64 * step) 0 64 64 and gs = Tile.load g (64 * step) 0 64 64 in
            for_v := Tile.mad (small (Tile.mad ks (Tile.transpose qs) zero)) gs for_v;
            let ds = small (Tile.mad vs (Tile.transpose gs) zero) in
            let add i j s = ignore (Atomic.add (Matrix.row dq ((64 * step) + i)) j s) in
            Tile.iteri add (Tile.mad (Tile.transpose ds) ks zero);
            for_k := Tile.mad ds qs for_k
          done;
          Tile.store dk left 0 for_k;
          Tile.store dv left 0 for_v
        [@@grid Tensor.dim kv 1 / 64]
    """

    def launch(queries, keys):
        given = {"q": numbers(1, queries, 64), "g": numbers(2, queries, 64), "kv": numbers(3, 2, keys, 64)}
        q, g, (k, v) = map(exact, given.values())
        is_seen = np.arange(queries) // 64 >= np.arange(keys)[:, None] // 64 % 4
        p, ds = (np.clip(scores, -2, 2) * is_seen for scores in (k @ q.T, v @ g.T))
        wanted = {"dq": ds.T @ k, "dk": ds @ q, "dv": p @ g}
        return Launch(given | {key: np.zeros(each.shape, np.float32) for key, each in wanted.items()}, wanted, SINGLE)

    return Case(text, lambda: [launch(64, 128)], lambda: [launch(192, 640), launch(1280, 256)])


CONTROL_FLOW = FRAMED | {
    each.__name__: each() for each in (one_slot, ragged_groups, several_stores, gram, guarded_division, backward)
}
