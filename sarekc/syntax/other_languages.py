"""What to write instead of a word or mark from C, Python or the rest of OCaml."""

from types import MappingProxyType

_COMMENT = "a comment is written `(* like this *)`"
_PRINTING = 'print with `Printf.printf "%d %f\\n" i x`'
_NO_EXIT = "a loop runs to its end; to stop early, use `while` with a flag, or a `let rec` function"

_NAME_HINTS = MappingProxyType(
    {
        "==": "equality is `=`",
        "===": "equality is `=`",
        "!==": "inequality is `<>`",
        "=.": "equality is `=`, for floats too",
        "=>": "a case or a `fun` takes `->`; greater or equal is `>=`",
        "=<": "less or equal is `<=`",
        "%": "the remainder is `a mod b`, or `fmod a b` for floats",
        "&": "`&&` joins conditions, and `land` is the bitwise and",
        "or": "`||` joins conditions, and `lor` is the bitwise or",
        "^": "`lxor` is the bitwise exclusive or, and `**` the power",
        "<<": "a left shift is `a lsl n`",
        ">>": "a right shift is `a asr n` (arithmetic) or `a lsr n` (logical)",
        "++": "write `x := x + 1`",
        "--": "write `x := x - 1`; two minus signs in a row need a space between them",
        "//": _COMMENT,
        "///": _COMMENT,
        "/*": _COMMENT,
        "/**": _COMMENT,
        "*/": _COMMENT,
        "@": "Sarek has no lists; `Array.blit` copies between arrays",
        "return": "there is no `return`: a function's value is its last expression, and `if` skips the rest",
        "break": _NO_EXIT,
        "continue": "put the rest of the loop's body under an `if`",
        "elif": "write `else if`",
        "raise": "Sarek has no exceptions; return an `option`, or use `assert`",
        "failwith": "Sarek has no exceptions; return an `option`, or use `assert`",
        "succ": "write `x + 1`",
        "pred": "write `x - 1`",
        "equal": "equality is `=`",
        "compare": "compare with `<`, `=` and `>`",
        "truncate": "write `int_of_float x`",
        "mod_float": "write `fmod a b`",
        "rem": "the remainder is `a mod b`, or `fmod a b` for floats",
        "epsilon_float": "write `epsilon`",
        "min_float": "the least float32 is `-. max_float`, and the least positive normal one is `0x1p-126`",
        "unsafe_get": "write `v.(i)`",
        "unsafe_set": "write `v.(i) <- x`",
        **dict.fromkeys(("printf", "print_int", "print_float", "print_string", "print_endline"), _PRINTING),
        "True": "write `true`",
        "False": "write `false`",
        "threadIdx": "write `thread_idx_x`",
        "blockIdx": "write `block_idx_x`",
        "blockDim": "write `block_dim_x`",
        "gridDim": "write `grid_dim_x`",
        "__syncthreads": "write `barrier ()`",
        **{f"{sign}=": f"write `x := x {sign} y`, or `v.(i) <- v.(i) {sign} y`" for sign in "+-*/"},
    }
)

_USE_ARRAY = "use an array, `[| a; b |]`, or a tuple, `(a, b)`"
_OBJECTS = ("objects or classes", "use a record, and functions that take it")
_EXCEPTIONS = ("exceptions", "return an `option` or a variant of your own, or use `assert`")
_LABELS = ("labelled or optional arguments", "pass arguments by position; the bitwise not is `lnot`")
_SIGNATURES = ("signatures", "leave it out: all of a `struct` is visible, and its types are inferred")

UNSUPPORTED_FEATURES = MappingProxyType(
    {
        **dict.fromkeys(("object", "class", "new", "method", "inherit", "initializer", "virtual"), _OBJECTS),
        **dict.fromkeys(("try", "exception"), _EXCEPTIONS),
        **dict.fromkeys(("sig", "val"), _SIGNATURES),
        "~": _LABELS,
        "?": ("optional arguments and no `?:`", "pass arguments by position, and choose with `if c then a else b`"),
        "[": ("lists", _USE_ARRAY),
        "::": ("lists", f"{_USE_ARRAY}; a module's member is `M.x`"),
        "`": ("polymorphic variants", "declare the constructors: `type t = A | B`"),
        "#": ("preprocessor, directives or methods", f"a constant is `let n = 16`, and {_COMMENT}"),
        ":>": ("coercions", "convert with a function, such as `Float32.of_int`"),
        "..": ("ranges", "loop with `for i = a to b do ... done`, or match with `n when a <= n && n <= b`"),
        "CHARACTER": ("characters", "use the character's code, as an integer"),
        "lazy": ("lazy values", "use a function: `fun () -> ...`"),
        "functor": ("functors", "write generic functions, and pass them the operations that they need"),
        "include": ("`include`", 'use `open M`, or `let%sarek_include _ = "defs.sarek"` for a file'),
        "external": ("`external`", "declare a target's own function with `let%sarek_intrinsic`"),
        "private": ("private types", "leave out `private`"),
        "constraint": ("type constraints", "write the type out"),
    }
)
"""For each kind of token that begins a feature which Sarek lacks: the feature's name, and what to write instead."""


def other_language_hint(name: str) -> str | None:
    """Says what the writer of an undefined name or operator probably meant, if it is a habit from elsewhere."""
    if name in _NAME_HINTS:
        return _NAME_HINTS[name]
    for last in ("-.", "-", "!"):
        head = name.removesuffix(last)
        if head != name and head.rstrip(".") in ("<-", "->", "=", "<", ">", "<=", ">=", "<>", "+", "-", "*", "/"):
            return f"symbols that touch make one operator; put a space between them: `{head} {last}`"
    return None
