"""Asks about every name of a file. `python -m tests.editing.sweeps` does that for all our programs."""

import random
import re
import sys

from sarekc.diagnostics.span import Source
from sarekc.driver import Options, analyse
from sarekc.editing.answers import Refusal
from sarekc.editing.workspace import Workspace
from sarekc.ir.text import program_text
from sarekc.stack import on_deep_stack
from sarekc.syntax.lexer import lex
from tests.editing.asking import edited, own_programs


def names_in(text, most, seed):
    names = [token for token in lex(text).tokens if token.kind in ("LOWER", "UPPER")]
    return random.Random(seed).sample(names, min(most, len(names)))


@on_deep_stack
def listing(path, text):
    """A program's IR, without the numbers that tell apart two variables of one name."""
    return re.sub(r"(?<=[\w'])\.\d+", "", program_text(analyse(Source(str(path), text), Options()).program))


def renamings(path, most, seed=0):
    """Renames some names, and checks that the compiler then makes the same program. Returns how many it renamed."""
    workspace, text = Workspace(), path.read_text(encoding="utf-8")
    expected, count = listing(path, text), 0
    for token in names_in(text, most, seed):
        try:
            old = workspace.renamable(path, token.start).text
        except Refusal:
            continue
        texts = edited(workspace.rename(path, token.start, new := "Zzz" if old[0].isupper() else "zzz"))
        if set(texts) == {path}:
            assert listing(path, texts[path]).replace(new, old) == expected, (path, token)
            count += 1
    return count


def missed_completions(path, most, seed=0):
    """The uses that are not offered, or that lose their definition, when the file ends in the middle of them."""
    whole, text = Workspace(), path.read_text(encoding="utf-8")
    for token in names_in(text, most, seed):
        occurrences = whole.references(path, token.start, in_file_only=True)
        definition = whole.definition(path, token.start)
        if not any(each.span.start == token.start and not each.is_definition for each in occurrences):
            continue
        half = Workspace()
        half.set_buffer(path, text[: token.start + 1])
        for workspace in (whole, half):
            if token.text not in [item.name for item in workspace.completions(path, token.start + 1).items]:
                yield "completion", workspace is half, token.text, text.count("\n", 0, token.start) + 1
        half.set_buffer(path, text[: token.end])
        found = half.definition(path, token.start)
        if definition and token.kind == "LOWER" and (found and found[1:]) != definition[1:]:
            yield "definition", True, token.text, text.count("\n", 0, token.start) + 1


def ask_about_damage(path, rounds, seed=0):
    """Every question about a file with a piece cut out has an answer or a refusal. Returns the number of answers."""
    generator, text, answers = random.Random(seed), path.read_text(encoding="utf-8"), 0
    for _ in range(rounds):
        start = generator.randrange(len(text))
        damaged = (
            text[:start]
            + generator.choice(["", "(", " let ", ".", '"', "(*"])
            + text[start + generator.randrange(30) :]
        )
        workspace = Workspace()
        workspace.set_buffer(path, damaged)
        workspace.check(path, lint=True)
        for symbol in workspace.symbols(path):
            assert symbol.span.start <= symbol.name_span.start < symbol.name_span.end <= symbol.span.end
        for offset in (start, min(max(start + generator.randrange(-60, 60), 0), len(damaged))):
            hover = workspace.hover(path, offset)
            assert hover is None or hover.span.text == damaged[hover.span.start : hover.span.end]
            answers += bool(hover) + bool(workspace.completions(path, offset).items)
            answers += bool(workspace.references(path, offset, in_file_only=True))
            try:
                answers += bool(workspace.rename(path, offset, "fresh'"))
            except Refusal as refusal:
                assert str(refusal)
    return answers


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for path in own_programs():
        missed = list(missed_completions(path, most))
        print(path.name, renamings(path, most), ask_about_damage(path, min(most, 50)), *missed, flush=True)
