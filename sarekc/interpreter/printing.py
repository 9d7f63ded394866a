"""Formats numbers as C's `printf` does."""

import math
import re

from sarekc.ir.types import Number, Scalar

_CONVERSION = r"%([-+ #0]*)(\d*)(?:\.(\d*))?([a-zA-Z])"


def format_number(conversion: str, number: Number, type_: Scalar) -> str:
    parts = re.fullmatch(_CONVERSION, conversion)
    assert parts is not None, f"{conversion} is not a conversion"
    flags, width, precision, letter = parts.groups()
    if letter in "feEgG":
        return (conversion if math.isfinite(number) else f"%{flags.replace('0', '')}{width}{letter}") % number
    integer = int(number) if letter == "d" else int(number) % (1 << type_.bits)
    digits = format(abs(integer), "d" if letter == "u" else letter)
    if precision is not None:
        digits = digits.lstrip("0").zfill(int(precision or 0))
    prefix = ""
    if letter == "d":
        prefix = "-" if integer < 0 else "+" if "+" in flags else " " if " " in flags else ""
    elif "#" in flags and letter in "xX" and integer:
        prefix = "0" + letter
    elif "#" in flags and letter == "o" and not digits.startswith("0"):
        prefix = "0"
    room = int(width or 0)
    if "-" in flags:
        return (prefix + digits).ljust(room)
    if "0" in flags and precision is None:
        digits = digits.zfill(room - len(prefix))
    return (prefix + digits).rjust(room)
