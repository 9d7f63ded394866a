"""Generates programs that each grow along one dimension, to measure how the compiler scales.

Each generator returns a dict from file name to text.
"""

_HEAD = "let%kernel k (a : int32 vector) (out : int32 vector) =\n  let i = global_idx_x in\n"


def lines(count: int) -> dict[str, str]:
    forms = (
        "  let x{n} = (x{p} * 3) + a.(i) in\n",
        "  let x{n} = if x{p} > {n} then x{p} - 1 else x{p} lxor {n} in\n",
        "  let x{n} = x{p} + (x{p} lsr 3) in\n",
        "  let x{n} = x{p} land 0xFFFFF in if x{n} = {n} then out.(i) <- x{p};\n",
    )
    body = "".join(forms[n % len(forms)].format(n=n, p=n - 1) for n in range(1, count))
    return {"main.sarek": f"{_HEAD}  let x0 = a.(i) in\n{body}  out.(i) <- x{count - 1}\n"}


def terms(count: int) -> dict[str, str]:
    return {"main.sarek": f"{_HEAD}  let x = a.(i) in\n  out.(i) <- {' + '.join(['x'] * count)}\n"}


def kernels(count: int) -> dict[str, str]:
    one = "let%kernel k{n} (a : float32 vector) =\n  let i = global_idx_x in\n  a.(i) <- square a.(i) +. {n}.0\n"
    return {"main.sarek": "let square x = x * x\n" + "".join(one.format(n=n) for n in range(count))}


def constructors(count: int) -> dict[str, str]:
    cases = "".join(f"  | C{n} of int32\n" for n in range(count))
    arms = "".join(f"  | C{n} x -> x + {n}\n" for n in range(count))
    kernel = "let%kernel k (a : t vector) (out : int32 vector) = out.(global_idx_x) <- f a.(global_idx_x)\n"
    return {"main.sarek": f"type t =\n{cases}let f = function\n{arms}{kernel}"}


def modules(count: int) -> dict[str, str]:
    files = {f"m{n}.sarek": f"let k = {n}\nlet f x = (x * 3) + k\n" for n in range(count)}
    body = "".join(f"  let x = M{n}.f x in\n" for n in range(count))
    return files | {"main.sarek": f"{_HEAD}  let x = a.(i) in\n{body}  out.(i) <- x\n"}


# Maps each generator to the larger of the two sizes that are compared.
GROWING = {lines: 10_000, terms: 3_000, kernels: 1_000, constructors: 1_000, modules: 1_000}
