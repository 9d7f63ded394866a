"""Missing and unused cases, against trying every value."""

import itertools
import random

from sarekc.diagnostics.diagnostic import CompileError
from tests.typecheck.checking import check

BOOLS = ("false", "true")
VALUES = list(itertools.product(BOOLS, ["A", "B", *(f"C {flag}" for flag in BOOLS)], ["0", "1", "other"]))
CHOICES = (
    {"_": BOOLS, "true": ["true"], "false": ["false"]},
    {
        "_": ["A", "B", "C false", "C true"],
        "A": ["A"],
        "(A | B)": ["A", "B"],
        "C _": ["C false", "C true"],
        "C true": ["C true"],
        "(B | C false)": ["B", "C false"],
    },
    {"_": ["0", "1", "other"], "(_ as _n)": ["0", "1", "other"], "0": ["0"], "(0 | 1)": ["0", "1"]},
)


def test_random_matches():
    generator = random.Random(1)
    for _ in range(200):
        left, unused, lines = set(VALUES), [], ["type t = A | B | C of bool let f (x : bool * t * int) = match x with"]
        for _ in range(generator.randint(1, 8)):
            parts = [generator.choice(list(choices)) for choices in CHOICES]
            matched = set(itertools.product(*(choices[part] for choices, part in zip(CHOICES, parts, strict=True))))
            is_guarded = generator.random() < 0.15
            lines.append(f"| {', '.join(parts)}{' when true' if is_guarded else ''} -> 0")
            if not matched & left:
                unused.append(len(lines))
            left -= set() if is_guarded else matched
        text = "\n".join(lines)
        try:
            diagnostics = check(text).warnings
        except CompileError as failure:
            diagnostics = failure.diagnostics
        assert [each.span.line for each in diagnostics if each.code == "unused-case"] == unused, text
        examples = [each.message.split("`")[1] for each in diagnostics if each.code == "missing-case"]
        assert len(examples) == bool(left), text
        for example in examples:
            parts = ["_"] * 3 if example == "_" else example.strip("()").split(", ")
            shown = [
                choices.get(part, ["other" if part.isdigit() and part != "1" else part])
                for choices, part in zip(CHOICES, parts, strict=True)
            ]
            assert left & set(itertools.product(*shown)), text
