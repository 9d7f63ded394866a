"""Breaks the syntax of correct programs, to see that the later stages neither crash nor blame anything else.

`python -m tests.fuzz.slips COUNT [SEED]` tries many.
"""

import random
import sys

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.render import render
from sarekc.diagnostics.span import Source
from sarekc.frontend import Options, check_source, lower_checked
from sarekc.stack import on_deep_stack
from sarekc.syntax.lexer import lex
from sarekc.syntax.parser import parse_partial_file
from tests.fuzz.mutations import ROOT, SEEDS, mutate

PROGRAMS = [*SEEDS, *sorted(path for path in (ROOT / "tests/dialect").iterdir() if path.suffix in (".sarek", ".ml"))]
STRAYS = '( ) [ ] { } ; , | -> = <- . # " (* 1x in let end begin struct then else if do done and with type'.split()  # noqa: SIM905


def slip(text, rng):
    """Adds a stray token, or drops a keyword or a mark. Every name stays, so what is defined is not in doubt."""
    token = rng.choice(lex(text).tokens)
    if not token.kind.isupper() and rng.random() < 0.5:
        return f"{text[: token.start]} {text[token.end :]}"
    return f"{text[: token.end]} {rng.choice(STRAYS)} {text[token.end :]}"


@on_deep_stack
def errors(path, text):
    try:
        source, options = Source(str(path), text), Options(include_dirs=[ROOT / "tests/dialect/lib"])
        lower_checked(source, check_source(source, options), options)
    except CompileError as refusal:
        assert str(refusal)
        return [each for each in refusal.diagnostics if each.severity == "error"]
    return []


def follow_on_errors(seed):
    """The errors beside the syntax errors, after one slip. None if the slip left the syntax correct."""
    rng = random.Random(seed)
    path = rng.choice(PROGRAMS)
    text = slip(path.read_text(encoding="utf-8"), rng)
    if not parse_partial_file(Source(str(path), text)).errors:
        return None
    return [each for each in errors(path, text) if each.code != "syntax"]


def error_codes(seed):
    """The codes that a program gets after both slips and mutations of its meaning. Any exception is a bug."""
    rng = random.Random(seed)
    path = rng.choice(PROGRAMS)
    text = mutate(path.read_text(encoding="utf-8"), rng)
    for _ in range(rng.randrange(3)):
        text = slip(text, rng)
    return {each.code for each in errors(path, text)}


def main(count, first_seed=0):
    blamed = 0
    for seed in range(first_seed, first_seed + count):
        error_codes(seed)
        if found := follow_on_errors(seed):
            blamed += 1
            print(f"Seed {seed}:\n{render(found[0])}", flush=True)
    print(f"{blamed:,} of {count:,} slips had a follow-on error")
    return bool(blamed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
