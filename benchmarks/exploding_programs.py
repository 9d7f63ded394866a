"""Short programs that expand to a huge amount of work, one for each way in which compile time could blow up."""

from collections.abc import Callable
from inspect import isfunction

_KERNEL = "let%kernel k (v : int32 vector) =\n"
_STEP = "let%kernel step (a : int32 vector) (b : int32 vector) = b.(global_idx_x) <- a.(global_idx_x) + 1\n"
_PIPELINE = "let%pipeline p (t0 : int32 vector) (v : int32 vector) =\n"


def _levels(count: int, line: str) -> str:
    """Repeats `line` for each level `{n}` from 1 to `count`. `{p}` stands for the previous level."""
    return "".join(line.format(n=n, p=n - 1) + "\n" for n in range(1, count + 1))


def _variants(depth: int) -> str:
    return "type t0 = A0 | B0\n" + _levels(depth, "type t{n} = A{n} of t{p} | B{n} of t{p}")


def _records(depth: int) -> str:
    return "type t0 = int32\n" + _levels(depth, "type t{n} = {{ a{n} : t{p}; b{n} : t{p} }}")


def _stores(depth: int) -> str:
    return "let f0 v = v.(0) <- v.(0) + 1\n" + _levels(depth, "let f{n} v = f{p} v; f{p} v")


def _definitions(depth: int) -> str:
    first = "let f0 v x = let y = x * x in let z = y * y in z + thread_idx_x\n"
    return first + _levels(depth, "let f{n} v x = f{p} v (f{p} v x)")


def _pairs(depth: int) -> str:
    """Defines a tuple type, `t{depth}`, whose number of leaves doubles at each level."""
    return "type t0 = int32\n" + _levels(depth, "type t{n} = t{p} * t{p}")


def _doubled(depth: int) -> str:
    return "let x0 = v.(0) in " + _levels(depth, "let x{n} = (x{p}, x{p}) in")


def _names(count: int, name: str, separator: str = " ") -> str:
    return separator.join(name.format(n=n) for n in range(count))


def _endlessly(body: str, before: str = "") -> str:
    return f"let c = {before} for i = 0 to max_int do {body} done; 1\n{_KERNEL}v.(0) <- c"


def _repeatedly(parameters: str, body: str) -> str:
    """Defines helpers `r0` to `r30`, so that a call of `r30` inlines `body` a billion times."""
    return f"let r0 {parameters} = {body}\n" + _levels(
        30, f"let r{{n}} {parameters} = r{{p}} {parameters}; r{{p}} {parameters}"
    )


def _unrolled(count: int, body: str) -> str:
    """A pipeline's loop that cannot be left to the host, since it assigns a variable."""
    return f"let i = mut 0 in for _ = 1 to {count} do i := i + 1; {body} done"


def no_base_case() -> str:
    return f"let rec f n = 1 + f (n + 1)\n{_KERNEL}v.(0) <- f 0"


def mutual_recursion() -> str:
    return f"let rec f n = 1 + g (n + 1) and g n = f n + f (n + 2)\n{_KERNEL}v.(0) <- f 0"


def tree_recursion(depth: int = 40) -> str:
    return f"let rec fib n = if n < 2 then n else fib (n - 1) + fib (n - 2)\n{_KERNEL}v.(0) <- fib {depth}"


def inline_pragma(depth: int = 40) -> str:
    body = "if n < 2 then n else fib (n - 1) + fib (n - 2)"
    return f'let rec fib n = pragma ["sarek.inline {depth}"] ({body})\n{_KERNEL}v.(0) <- fib v.(0)'


def deep_inline_pragma(depth: int = 900) -> str:
    body = "if n < 2 then n else fib (n - 1) + fib (n - 2)"
    return f'let rec fib n = pragma ["sarek.inline {depth}"] ({body})\n{_KERNEL}v.(0) <- fib v.(0)'


def sums_around_calls(depth: int = 900, terms: int = 2000) -> str:
    body = "if n = 0 then v.(0) else f (n - 1) v" + " + 1" * terms
    return f"let rec f n (v : int32 vector) = {body}\n{_KERNEL}v.(0) <- f {depth} v"


def doubling_stores(depth: int = 40) -> str:
    return f"{_stores(depth)}{_KERNEL}f{depth} v"


def doubling_helpers(depth: int = 60) -> str:
    helpers = _levels(depth, "let f{n} x = if x > 0 then f{p} (x - 1) else f{p} (x + 2)")
    return f"let f0 x = x * 3\n{helpers}{_KERNEL}v.(0) <- f{depth} v.(0)"


def doubling_positions(depth: int = 40) -> str:
    helpers = _levels(depth, "let f{n} x = f{p} (f{p} x)")
    return f"let f0 x = x + thread_idx_x\n{helpers}{_KERNEL}v.(0) <- f{depth} v.(0)"


def doubling_errors(depth: int = 40) -> str:
    helpers = _levels(depth, "let f{n} x = f{p} (f{p} x)")
    return f"let f0 x = x + x / 0\n{helpers}{_KERNEL}v.(0) <- f{depth} v.(0)"


def doubling_closures(depth: int = 40) -> str:
    closures = _levels(depth, "let f{n} = twice f{p} in")
    return f"let twice f x = f (f x)\n{_KERNEL}let f0 x = x + v.(1) in\n{closures}v.(0) <- f{depth} v.(0)"


def doubling_signatures(depth: int = 40) -> str:
    closures = _levels(depth, "let f{n} = first f{p} f{p} in")
    helpers = "let first f g x = f x\nlet rec go f n x = if n = 0 then f x else 1 + go f (n - 1) x\n"
    return f"{helpers}{_KERNEL}let f0 x = x + 1 in\n{closures}v.(0) <- go f{depth} 2 v.(0)"


def closure_chain(depth: int = 24) -> str:
    closures = _levels(depth, "let f{n} = if v.({n}) > 0 then (fun x -> f{p} x + 1) else f{p} in")
    return f"{_KERNEL}let f0 x = x in\n{closures}v.(0) <- f{depth} v.(0)"


def closure_chain_with_stores(depth: int = 24) -> str:
    closures = _levels(depth, "let f{n} = if v.({n}) > 0 then (fun x -> v.({n}) <- x; f{p} (x + 1)) else f{p} in")
    return f"{_KERNEL}let f0 x = x in\n{closures}v.(0) <- f{depth} v.(0)"


def shuffled_closures(depth: int = 40) -> str:
    closures = _levels(depth, "let f{n}, g{n} = if v.({n}) > 0 then (g{p}, f{p}) else (f{p}, g{p}) in")
    return f"{_KERNEL}let f0 x = x + 1 in let g0 x = x * 2 in\n{closures}v.(0) <- f{depth} v.(0)"


def definitions_under_operators(depth: int = 13, rounds: int = 900) -> str:
    """Builds thousands of operators that each have all of the helpers' statements in their right operand."""
    recursion = f"let rec g n v = if n = 0 then f{depth} v v.(0) else v.(n) + (n * (n + (n * (n + (n * g (n - 1) v)))))"
    calls = " + ".join([f"g {rounds} v"] * 6)
    return f"{_definitions(depth)}{recursion}\n{_KERNEL}v.(0) <- {calls}"


def definitions_after_loops(depth: int = 13, rounds: int = 450) -> str:
    loop = "let rec spin v i = if i < v.(0) then spin v (i + 1) else n + g (n - 1) v in spin v 0"
    recursion = f"let rec g n (v : int32 vector) = if n = 0 then f{depth} v v.(0) else ({loop})"
    return f"{_definitions(depth)}{recursion}\n{_KERNEL}v.(0) <- {' + '.join([f'g {rounds} v'] * 6)}"


def branches_after_loops() -> str:
    branches = _levels(12, "let b{n} v = if v.({n}) > 0 then b{p} v else b{p} v")
    loop = "let rec spin v i = if i < v.(0) then spin v (i + 1) else g (n - 1) v in spin v 0"
    recursion = f"let rec g n (v : int32 vector) = if n = 0 then b12 v else ({loop})"
    return f"let b0 v = v.(0) + thread_idx_x\n{branches}{recursion}\n{_KERNEL}v.(0) <- {' + '.join(['g 450 v'] * 6)}"


def definitions_under_chosen_closures() -> str:
    closure = "let y = f11 v v.(0) in fun x -> x + y"
    recursion = f"let rec g n v = if n = 0 then ({closure}) else let h = if v.(n) > 0 then g (n - 1) v else abs in h"
    return f"{_definitions(11)}{recursion}\n{_KERNEL}v.(0) <- g 900 v 1"


def wide_sum_under_operators(operand: str = "(v.(0) <- 1; 0)") -> str:
    """Builds a recursion that adds zero at each level, so that every level sees the same large expression."""
    sums = "let s0 x = x * thread_idx_x\n" + _levels(12, "let s{n} x = s{p} x + s{p} x")
    recursion = f"let rec g n v = if n = 0 then s12 thread_idx_y else g (n - 1) v + {operand}"
    return f"{sums}{recursion}\n{_KERNEL}v.(0) <- {' + '.join(['g 900 v'] * 30)}"


def wide_sum_under_calls() -> str:
    return wide_sum_under_operators("0 + 0 + 0")


def large_loop_state() -> str:
    loop = "let rec spin v s = if v.(0) > 0 then (let (a, b) = s in spin v (b, a))\n"
    return f"{loop}{_repeatedly('v s', 'spin v s')}{_KERNEL}{_doubled(11)}r30 v x11"


def large_results_of_branches() -> str:
    branches = "let b0 (w : t11 vector) (v : int32 vector) = w.(0)\n" + _levels(
        10, "let b{n} w (v : int32 vector) = if v.({n}) > 0 then b{p} w v else b{p} w v"
    )
    kernel = "let%kernel k (v : int32 vector) (w : t11 vector) =\n"
    return f"{_pairs(11)}{branches}{kernel}{_doubled(11)}w.(0) <- if v.(0) > 0 then x11 else b10 w v"


def tuples_of_a_large_type() -> str:
    first = "let first (w : t11 vector) = w.(0)\n"
    helpers = _repeatedly("w", "ignore (first w, barrier ())")
    return f"{_pairs(11)}{first}{helpers}let%kernel k (w : t11 vector) = r30 w"


def rebuilt_tables() -> str:
    loop = "for i = 0 to max_int do a.(0) <- i; ignore (f 0) done"
    return f"{_STEP}{_PIPELINE}let a = Array.make 50000 0 in let f i = a.(i) in {loop}"


def pragmas_under_a_recursion() -> str:
    loop = 'let h () = for i = 0 to max_int do pragma ["sarek.inline 2"] () done'
    return f"{loop}\nlet rec g n = if n > 0 then 1 + g (n - 1) else (h (); 0)\nlet c = g 900\n{_KERNEL}v.(0) <- c"


def many_unused_tail_calls() -> str:
    call = f"spin v {_names(8, 'a{n}')}"
    arms = _names(100, f"| {{n}} -> {call}")
    loop = f"let rec {call} = if true then v.(0) <- 1 else match v.(0) with {arms} | _ -> ()\n"
    return f"{loop}{_repeatedly('v', 'spin v' + ' 1' * 8)}{_KERNEL}r30 v"


def wide_recursions() -> str:
    return _endlessly(f"let rec {_names(200, 'f{n} x = x', ' and ')} in ()")


def wide_closures() -> str:
    return _endlessly(f"let f = {_names(500, 'fun x{n} ->')} 1 in ()")


def wide_partial_calls() -> str:
    return _endlessly("g ()", f"let f {_names(300, 'x{n}')} () = () in let g = f{' 1' * 300} in")


def wide_patterns() -> str:
    helpers = _repeatedly("w", f"let ({_names(300, 'x{n}', ', ')}) = w.(0) in barrier ()")
    return f"{helpers}let%kernel k (w : ({' * '.join(['int32'] * 300)}) vector) = r30 w"


def wide_record_updates() -> str:
    helpers = _repeatedly("w", "w.(0) <- { (w.(1)) with x0 = 1 }")
    return f"type t = {{ {_names(300, 'x{n} : int32', '; ')} }}\n{helpers}let%kernel k (w : t vector) = r30 w"


def wide_constant_updates() -> str:
    loop = _endlessly("s := { !s with x0 = i }", f"let s = ref {{ {_names(300, 'x{n} = 0', '; ')} }} in")
    return f"type t = {{ {_names(300, 'x{n} : int32', '; ')} }}\n{loop}"


def wide_constant_matches() -> str:
    return _endlessly(f"match (i land 1, i) with {_names(300, '| (2, {n}) -> ()')} | _ -> ()")


def deep_scopes() -> str:
    return _endlessly(
        f"{_names(400, '(fun () ->')} for j = 0 to max_int do ignore (x + x + x + x) done{') ()' * 400}", "let x = 1 in"
    )


def many_exploding_kernels(count: int = 50) -> str:
    return _stores(40) + _levels(count, "let%kernel k{n} (v : int32 vector) = f40 v")


def many_endless_constants(count: int = 50) -> str:
    constants = _levels(count, "let c{n} = spin {n}\nlet%kernel k{n} (v : int32 vector) = v.(0) <- c{n}")
    return f"let rec spin n = if n < 0 then n else spin (n + 1)\n{constants}"


def retried_endless_constant() -> str:
    """Builds a helper that reaches a non-terminating constant in each of the three ways that lowering tries a call."""
    return f"let rec spin n = if n < 0 then n else spin (n + 1)\nlet c = spin 0\nlet f x = x + c\n{_KERNEL}v.(0) <- f 1"


def unwritten_arrays() -> str:
    loop = "for i = 0 to max_int do let a : int8 array = create_array 1000000 Local in () done"
    return f"let c = {loop}; 1\n{_KERNEL}v.(0) <- c"


def nested_equality(depth: int = 30) -> str:
    return f"{_variants(depth)}let%kernel k (v : t{depth} vector) = if v.(0) = v.(1) then v.(2) <- v.(0)"


def shuffled_variants(depth: int = 30) -> str:
    return f"{_variants(depth)}let%kernel k (v : t{depth} vector) = v.(thread_idx_x) <- warp_shuffle v.(0) 1"


def missing_payloads(depth: int = 30) -> str:
    values = _levels(depth, "let x{n} = if v.({n}) > 0 then A{n} x{p} else B{n} x{p} in")
    head = f"let%kernel k (v : int32 vector) (a : t0 vector) (out : t{depth} vector) = let x0 = a.(global_idx_x) in"
    return f"{_variants(depth)}{head} barrier ();\n{values}out.(global_idx_x) <- x{depth}"


def missing_payload_in_a_loop(depth: int = 30) -> str:
    head = f"let%kernel k (v : t{depth - 1} vector) (out : t{depth} vector) = let x = mut out.(0) in barrier ();"
    loop = f"for i = 0 to block_idx_x do x := A{depth} v.(global_idx_x) done"
    return f"{_variants(depth)}{head} {loop}; out.(global_idx_x) <- x"


def repeated_equality(count: int = 200) -> str:
    tests = _levels(count, "if v.({n}) = v.({p}) then o.({n}) <- 1;")
    return f"{_records(11)}let%kernel k (v : t11 vector) (o : int32 vector) =\n{tests}()"


def nested_variants(depth: int = 40) -> str:
    body = f"match v.(0) with A{depth} x -> v.(1) <- B{depth} x | x -> v.(1) <- x"
    return f"{_variants(depth)}let%kernel k (v : t{depth} vector) = {body}"


def nested_variant_argument(depth: int = 40) -> str:
    return f"{_variants(depth)}let%kernel k (v : t{depth} vector) (x : t{depth}) = v.(global_idx_x) <- x"


def nested_parameters(depth: int = 40) -> str:
    types = _levels(depth, "type 'a t{n} = A{n} of 'a l t{p} | B{n} of 'a r t{p}")
    head = "type 'a l = L of 'a\ntype 'a r = R of 'a\ntype 'a t0 = Z of 'a\n"
    return f"{head}{types}let%kernel k (v : int32 t{depth} vector) = v.(1) <- v.(0)"


def growing_instances(depth: int = 40) -> str:
    helpers = _levels(depth, "let f{n} x = f{p} (Some x) + f{p} (x, 1)")
    return f"let f0 x = 1\n{helpers}{_KERNEL}v.(0) <- f{depth} v.(0)"


def doubling_instances(depth: int = 40) -> str:
    helpers = _levels(depth, "let f{n} x = f{p} (x, x)")
    return f"let f0 x = 1\n{helpers}{_KERNEL}v.(0) <- f{depth} v.(0)"


def doubling_constants(count: int = 200) -> str:
    values = _levels(11, "let c{n} = {{ a{n} = c{p}; b{n} = c{p} }}")
    stores = _levels(count, "v.({n}) <- c11;")
    return f"{_records(11)}let c0 = 1\n{values}let%kernel k (v : t11 vector) =\n{stores}()"


def doubling_tuples(depth: int = 40) -> str:
    helpers = _levels(depth, "let f{n} v x = f{p} v x; f{p} v x")
    return f"let f0 v x = v.(0) <- 1\n{helpers}{_KERNEL}{_doubled(11)}f{depth} v x11"


def large_zeros(count: int = 200) -> str:
    stores = _levels(count, "v.({n}) <- (if o.({n}) > 0 then v.({p}) else assert false);")
    return f"{_records(11)}let%kernel k (v : t11 vector) (o : int32 vector) =\n{stores}()"


def large_payloads(count: int = 200) -> str:
    stores = _levels(count, "(match v.({p}) with Some x -> w.({n}) <- x; v.({n}) <- Some w.({p}) | None -> ());")
    return f"{_records(11)}let%kernel k (v : t11 option vector) (w : t11 vector) =\n{stores}()"


def nested_or_patterns(depth: int = 200) -> str:
    pattern = "x"
    for n in range(1, depth + 1):
        pattern = f"(A{n} {pattern} | C{n} x)"
    types = _levels(depth, "type t{n} = A{n} of t{p} | C{n} of int32")
    kernel = f"let%kernel k (v : t{depth} vector) (o : int32 vector) = let {pattern} = v.(0) in o.(0) <- x"
    return f"type t0 = int32\n{types}{kernel}"


def product_of_or_patterns(width: int = 40) -> str:
    subject, pattern = ", ".join(f"v.({n})" for n in range(width)), ", ".join(["(0 | 1)"] * width)
    return f"{_KERNEL}v.(0) <- (match {subject} with {pattern} -> 1 | _ -> 0)"


def many_hard_matches(count: int = 12, width: int = 27) -> str:
    rows = [["_"] * width for _ in range(4 * width)]
    for number, row in enumerate(rows):
        for place in range(3):
            row[(number * (place + 3) + place * 7 + number // width) % width] = str(bool(number >> place & 1)).lower()
    arms = " | ".join(f"{', '.join(row)} -> 1" for row in rows)
    return _levels(count, f"let f{{n}} = function {arms} | _ -> 0") + f"{_KERNEL}()"


def repeated_patterns(depth: int = 40) -> str:
    helpers = _levels(depth, "let f{n} v = f{p} v; f{p} v")
    numbers = " | ".join(map(str, range(500)))
    return f"let f0 v = match v.(0) with {numbers} -> v.(1) <- 1 | _ -> ()\n{helpers}{_KERNEL}f{depth} v"


def nested_arrays(depth: int = 12) -> str:
    body = "v.(0)"
    for n in range(depth):
        body = f"(Array.init 8 (fun i{n} -> i{n} + {body})).(v.(1))"
    return f"{_KERNEL}v.(0) <- {body}"


def nested_unrolling(depth: int = 4) -> str:
    loops = _levels(depth, "for[@unroll] i{n} = 0 to 999 do")
    return f"{_KERNEL}{loops}v.(i1) <- v.(i{depth}) + 1{' done' * depth}"


def nested_loop_retries(depth: int = 30) -> str:
    helpers = _levels(depth, "let rec f{n} v n = if n > 0 then (f{p} v v.(0); f{n} v (n - 1))")
    return f"let f0 v n = v.(0) <- (Array.make n 0).(0)\n{helpers}{_KERNEL}f{depth} v 2"


def doubling_modules(depth: int = 40) -> str:
    modules = _levels(depth, "module M{n} = struct module A = M{p} module B = M{p} end")
    return f"module M0 = struct let x = 1 end\n{modules}{_KERNEL}v.(0) <- M{depth}.missing"


def halving_temporaries(count: int = 40) -> str:
    stage = "let t{n} = Vector.create Int32 (Vector.length t{p} - Vector.length t{p} / 2) in step t{p} t{n};"
    return f"{_STEP}{_PIPELINE}{_levels(count, stage)}step t{count} v"


def doubling_formulas(depth: int = 60) -> str:
    sums = _levels(depth, "let n{n} = n{p} + n{p} in")
    return (
        f"{_STEP}{_PIPELINE}let n0 = Vector.length t0 in\n{sums}ignore n{depth}; step (Vector.create Int32 n{depth}) v"
    )


def formulas_in_grids(depth: int = 9) -> str:
    sums = _levels(depth, "let n{n} = n{p} lor n{p} in")
    kernel = f"let%kernel add (a : int32 vector) (n0 : int32) = a.(global_idx_x) <- n0 [@@grid {sums} n{depth}]\n"
    return f"{kernel}{_PIPELINE}let n0 = Vector.length t0 in\n{sums}add t0 n{depth}; add v n{depth}"


def repeated_formulas(count: int = 2000) -> str:
    sums = _levels(9, "let n{n} = n{p} lor n{p} in")
    kernel = "let%kernel add (a : int32 vector) (n : int32) = a.(global_idx_x) <- n\n"
    return f"{kernel}{_PIPELINE}let n0 = Vector.length t0 in\n{sums}{_unrolled(count, 'add v n9')}"


def running_sum(rounds: int = 1000, argument: str = "s") -> str:
    """Each launch gets a longer formula than the last."""
    kernel = "let%kernel put (v : int32 vector) (x : int32) = v.(0) <- v.(0) + x [@@grid 1] [@@block 1]\n"
    loop = f"let s = mut 0 in for j = 1 to {rounds} do s := s + n; put v {argument} done"
    return f"{kernel}let%pipeline p (v : int32 vector) (n : int32) = {loop}"


def longest_written_sum() -> str:
    return running_sum(280)


def _with_long_sums(body: str, step: str = "{0} + n") -> str:
    """`a` and `b` are equal formulas of nearly the largest size, and share no node."""
    sums = "".join(f"let {s} = mut n in for j = 1 to 990 do {s} := {step.format(s)} done;\n" for s in "ab")
    kernel = "let%kernel add (a : int32 vector) (n : int32) = a.(global_idx_x) <- n\n"
    return f"{kernel}{_PIPELINE}let n = Vector.length t0 in\n{sums}{body}"


def deep_written_formulas() -> str:
    return _with_long_sums("for i = 1 to 40 do add v (a + i) done")


def long_fused_arguments() -> str:
    return _with_long_sums("for i = 1 to 430 do add v (a + i); add t0 (b + i) done")


def long_lengths() -> str:
    return _with_long_sums("for i = 1 to 750 do add (Vector.create Int32 (a + i)) 1 done")


def long_lengths_of_calls() -> str:
    return _with_long_sums("for i = 1 to 750 do add (Vector.create Int32 (a + i)) 1 done", "popcount (clz {0})")


def long_arguments_of_calls() -> str:
    launches = "for i = 1 to 430 do add t (a + i); add t0 (b + i) done"
    return _with_long_sums(f"let t = Vector.create Int32 n in {launches}", "popcount (clz {0})")


def compared_formulas() -> str:
    return _with_long_sums("while true do ignore (if a = b then a else b) done")


def large_unused_formulas(depth: int = 16) -> str:
    sums = _levels(depth, "let a{n} = a{p} / a{p} in let b{n} = b{p} / b{p} in")
    loop = f"while true do ignore (a{depth} > 0 && false); ignore (if n > 0 then a{depth} * 0 else b{depth} * 0) done"
    return f"{_PIPELINE}let n = Vector.length t0 in let a0 = n + 1 in let b0 = n + 1 in\n{sums}{loop}"


def endless_sum() -> str:
    return f"{_PIPELINE}let s = mut 0 in while true do s := s + Vector.length v done"


def many_launches(count: int = 50_000) -> str:
    return f"{_STEP}{_PIPELINE}{_unrolled(count, 'step t0 v; step v t0')}"


def many_temporaries(count: int = 50_000) -> str:
    return f"{_STEP}{_PIPELINE}for i = 1 to {count} do step t0 (Vector.create Int32 i) done"


def many_own_kernels(count: int = 50_000) -> str:
    return _PIPELINE + _unrolled(count, "Device.launch 1 32 (fun () -> v.(global_idx_x) <- i)")


def almost_too_many_own_kernels() -> str:
    return many_own_kernels(350)


def doubling_pipelines(depth: int = 30) -> str:
    calls = "let%pipeline p{n} (v : int32 vector) (n : int32) = for _ = 1 to n do p{p} v n; p{p} v n done"
    first = "let%pipeline p0 (v : int32 vector) (n : int32) = step (Vector.make n 0) v\n"
    return f"{_STEP}{first}{_levels(depth, calls)}"


def nested_long_loops(depth: int = 30) -> str:
    """Each loop is lowered four times before it is left to the host."""
    return f"{_STEP}{_PIPELINE}{'for _ = 1 to 100000 do ' * depth}step t0 v{' done' * depth}"


def views_in_deep_branches(depth: int = 60, count: int = 50_000) -> str:
    """The condition of each view repeats those of all the branches around it."""
    branches = _levels(depth, "if Vector.length v * {n} > Vector.length t0 then")
    return f"{_STEP}{_PIPELINE}{branches}{_unrolled(count, 'step (Vector.sub t0 i 1) v')}"


def deep_branches(depth: int = 500) -> str:
    return f"{_STEP}{_PIPELINE}{_levels(depth, 'if Vector.length v = {n} then step t0 v else')}()"


def large_fused_members(count: int = 100) -> str:
    body = "let x = a.(global_idx_x) in\n" + "let x = x * x + 1 in\n" * 300
    kernel = f"let%kernel step (a : int32 vector) (b : int32 vector) = {body}b.(global_idx_x) <- x\n"
    return f"{kernel}{_PIPELINE}for i = 1 to {count} do step t0 v; step v t0 done"


def independent_launches(count: int = 2500) -> str:
    return f"{_STEP}{_PIPELINE}for i = 1 to {count} do step t0 (Vector.create Int32 i) done"


def dependent_launches(count: int = 3500) -> str:
    return many_launches(count)


def launches_with_shared_memory(count: int = 1000) -> str:
    body = "let%shared (s : int32) = 4096 in\n" + "s.(thread_idx_x) <- a.(0); barrier (); b.(0) <- s.(1);\n" * 100
    kernel = f"let%kernel step (a : int32 vector) (b : int32 vector) = {body}()\n"
    return f"{kernel}{_PIPELINE}for i = 1 to {count} do step t0 (Vector.create Int32 i) done"


def constants_in_branches(count: int = 500) -> str:
    values = _levels(11, "let c{n} = {{ a{n} = c{p}; b{n} = c{p} }}")
    arms = _levels(count, "| {n} -> c11")
    kernel = f"let%kernel k (v : t11 vector) (i : int32) = v.(0) <- (match i with {arms} | _ -> v.(1))"
    return f"{_records(11)}let c0 = 1\n{values}{kernel}"


def guarded_large_loads(count: int = 200) -> str:
    stores = _levels(count, "v.(i + {n}) <- w.(i + {n}); barrier ();")
    return f"{_records(11)}let%kernel k (v : t11 vector) (w : t11 vector) (i : int32) =\n{stores}() [@@bounds all]"


def mixed_equality(depth: int = 40) -> str:
    types = _levels(depth, "type t{n} = A{n} of t{p} | B{n} of t{p} * int32 | C{n} of t{p} option")
    return f"type t0 = int32\n{types}let%kernel k (v : t{depth} vector) = if v.(0) = v.(1) then v.(2) <- v.(0)"


def nested_indices(depth: int = 60) -> str:
    return f"{_KERNEL}v.(global_idx_x) <- {'v.(' * depth}global_idx_x{')' * depth} [@@bounds all]"


def nested_guards(depth: int = 60) -> str:
    sums = _levels(depth, "let i{n} = i{p} + i{p} + v.(i{p}) in barrier ();")
    return f"{_KERNEL}let i0 = global_idx_x in\n{sums}v.(i0) <- v.(i{depth})"


def nested_late_branches(depth: int = 800) -> str:
    """Each condition waits for an atomic, so the guards of each branch pass over all the branches inside it."""
    value = "v.(i)"
    for level in range(depth):
        value = f"(if Atomic.add v 0 1 > {level} then {value} + (if n > 0 then v.(i) else 0) else 0)"
    return f"let%kernel k (v : int32 vector) (n : int32) = let i = global_idx_x in ignore {value}"


def doubling_indices(depth: int = 60) -> str:
    sums = _levels(depth, "let i{n} = i{p} + i{p} in")
    return f"{_KERNEL}let i0 = global_idx_x in\n{sums}v.(i{depth}) <- v.(i0)"


def nested_operators(depth: int = 100) -> str:
    body = "v.(0)"
    for n in range(depth):
        body = ("(abs {} / v.(1))", "(v.(1) mod clamp {} 1 9)", "(int_of_float (round (float {})))")[n % 3].format(body)
    return f"{_KERNEL}v.(0) <- {body}"


def nested_fixed_points(depth: int = 60) -> str:
    loops = _levels(depth, "let x{n} = ref 0 in while !x{n} < v.(0) do")
    ends = "".join(f"x{n} := !x{n} + !x{n - 1} + 1; x{n - 1} := !x{n} done;\n" for n in range(depth, 0, -1))
    return f"{_KERNEL}let x0 = ref thread_idx_x in\n{loops}{ends}barrier (); v.(1) <- !x0"


def nested_constructors(depth: int = 40) -> str:
    values = _levels(depth, "let x{n} = if i > {n} then A{n} x{p} else B{n} x{p} in")
    return (
        f"{_variants(depth)}let%kernel k (v : t{depth} vector) (i : int32) = let x0 = A0 in\n{values}v.(0) <- x{depth}"
    )


def doubling_inferred_types(depth: int = 40) -> str:
    helpers = _levels(depth, "let f{n} x = f{p} (f{p} x)")
    return f"let f0 x = (x, x)\n{helpers}{_KERNEL}ignore (f{depth} 1)"


def doubling_records_of_functions(depth: int = 40) -> str:
    types = _levels(depth, "type t{n} = {{ a{n} : t{p}; b{n} : t{p} }}")
    body = f"let x : t{depth} = assert false in ignore x"
    return f"type t0 = {{ f : int32 -> int32 }}\n{types}{_KERNEL}{body}"


def constant_closures(depth: int = 40) -> str:
    closures = _levels(depth, "let f{n} = twice f{p}")
    return f"let twice f x = f (f x)\nlet f0 x = x + 1\n{closures}let c = f{depth} 0\n{_KERNEL}v.(0) <- c"


def endless_pipeline() -> str:
    return f"{_STEP}{_PIPELINE}while true do step t0 v done"


def many_vectors(count: int = 1000) -> str:
    return f"let%kernel k (v : int32 vector) {_levels(count, '(v{n} : int32 vector)')} = v.(0) <- 1"


def many_instances(count: int = 64, depth: int = 14) -> str:
    """Each instance is within the limit by itself."""
    kernel = f"let%kernel k (v : 'a vector) = f{depth} v [@@types {_names(count, 't{n}', ', ')}]"
    return _names(count, "type t{n} = int32\n", "") + _stores(depth) + kernel


def doubling_requirements(depth: int = 60) -> str:
    """Written out in the pipeline's parameters, the length of each temporary has the last one's twice."""
    temporaries = _levels(depth, "let t{n} = Vector.create Int32 (Vector.length t{p} + Vector.length t{p}) in")
    return f"{_STEP}[@@requires Vector.length a > 0]\n{_PIPELINE}{temporaries}step t{depth} v"


def repeated_requirements(count: int = 200) -> str:
    conditions = _levels(count, "[@@requires n <> {n}]")
    launches = "for i = 1 to 1000 do k v (n + i) done"
    kernel = f"let%kernel k (v : int32 vector) (n : int32) = v.(0) <- n\n{conditions}"
    return f"{kernel}let%pipeline p (v : int32 vector) (n : int32) = {launches}"


def nested_quotients(depth: int = 100) -> str:
    quotients = _levels(depth, "let n{n} = ceil_div n{p} 2 in")
    return f"{_KERNEL}v.(0) <- 1 [@@grid let n0 = Vector.length v in {quotients} n{depth}]"


_TILED = "let%kernel k (a : float16 matrix) (c : float32 matrix) =\n"


def doubling_products(depth: int = 30) -> str:
    """Each tile call becomes hundreds of statements, after the budget has been charged for it."""
    product = "Tile.store c 0 0 (Tile.mad (Tile.load a 0 0 64 64) (Tile.load a 0 0 64 64) (Tile.load c 0 0 64 64))"
    return f"{_repeatedly('a c', product)}{_TILED}r{depth} a c [@@grid 1]"


def many_products(depth: int = 8) -> str:
    return doubling_products(depth)


def many_reductions(depth: int = 10) -> str:
    reduction = "Tile.store c 0 0 (Tile.reduce_rows max (Tile.transpose (Tile.load c 0 0 64 64)))"
    return f"{_repeatedly('a c', reduction)}{_TILED}r{depth} a c [@@grid 1]"


def heavy_reduction(depth: int = 11) -> str:
    """A reduction's function is written out once for each stage."""
    function = "let f0 c x = x +. c.{0, 0}\n" + _levels(depth, "let f{n} c x = f{p} c (f{p} c x)")
    reduction = f"Tile.reduce (fun x y -> f{depth} c x +. y) (Tile.load c 0 0 64 64)"
    return f"{function}{_TILED}c.{{0, 0}} <- {reduction} [@@grid 1]"


EXPLODING: list[Callable[[], str]] = [
    value for name, value in globals().items() if isfunction(value) and value.__module__ == __name__ and name[0] != "_"
]
