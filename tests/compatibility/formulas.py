"""Evaluates a manifest's formulas as a host that was written for version 1 would, to tell whether two agree.

The recorded formulas are all on numbers, so records and variants are left out.
"""

import operator
import random

_ROUNDS = 24
_OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if isinstance(a, float) else int(a / b),
    "mod": lambda a, b: a - b * int(a / b),
    "land": operator.and_,
    "lor": operator.or_,
    "lxor": operator.xor,
    "lsl": lambda a, b: a << b % 32,
    "lsr": lambda a, b: a % 2**32 >> b % 32,
    "asr": lambda a, b: a >> b % 32,
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "neg": operator.neg,
    "not": operator.not_,
    "lnot": operator.invert,
    "cover": lambda width, *lengths: -(-max(0, *lengths) // width),
    "min": min,
    "max": max,
    "abs": abs,
    "clamp": lambda value, low, high: min(max(value, low), high),
}


def samples(formulas):
    """The values of the formulas for a fixed set of arguments, small and large."""
    return [[_outcome(formula, round_) for formula in formulas] for round_ in range(_ROUNDS)]


def _outcome(formula, round_):
    try:
        return _value(formula, round_)
    except ZeroDivisionError:
        return "refused"
    except KeyError as unknown:
        return f"unknown: {unknown}"


def _value(formula, round_):
    op, operands = formula["op"], (_value(each, round_) for each in formula.get("args", ()))
    convert = float if formula["type"].startswith("float") else int
    match op:
        case "const":
            return formula["value"]
        case "param" | "length" | "block_dim" | "warp_size":
            choose = random.Random(f"{round_} {op} {formula.get('name')} {formula.get('axis')}")
            return convert(choose.randrange(4, 4 << round_ // 2) if round_ > 1 else round_)
        case "if":
            return _value(formula["args"][1 if next(operands) else 2], round_)
        case "&&" | "||":
            return (all if op == "&&" else any)(operands)
        case "convert":
            return convert(*operands)
    return _OPERATIONS[formula["name"] if op == "call" else op](*operands)
