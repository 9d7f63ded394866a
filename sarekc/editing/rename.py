"""Renames a definition and its uses, and refuses unless every name in the program then still means what it did."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from sarekc.diagnostics.span import Source, Span
from sarekc.editing.answers import Edit, Refusal
from sarekc.editing.checked import CheckedFile
from sarekc.editing.files import Position, position_of, real_path_of
from sarekc.syntax.lexer import lex
from sarekc.typecheck.mentions import Mention, is_word
from sarekc.typecheck.scope import Module


def definition_to_rename(mention: Mention | None) -> Span:
    if mention is None:
        raise Refusal("there is no name here")
    name, definition = mention.word.text, mention.definition
    if definition is None and isinstance(mention.meaning, Module) and (file := mention.meaning.source):
        raise Refusal(f"the module `{name}` is named after its file, {Path(file.name).name}")
    if definition is None or definition.source.is_library:
        raise Refusal(f"`{name}` is a part of Sarek, so it cannot be renamed")
    if not is_word(name) or lex(name).tokens[0].kind not in ("LOWER", "UPPER"):
        raise Refusal("an operator cannot be renamed")
    return definition


def mentions_of(definition: Span, file: CheckedFile) -> Iterator[Mention]:
    """The mentions of a definition in a file's own text."""
    position = position_of(definition)
    for mention in file.mentions.in_file(file.source):
        if mention.definition and position_of(mention.definition) == position:
            yield mention


def rename(
    mention: Mention,
    new: str,
    files: Sequence[CheckedFile],
    check_with: Callable[[CheckedFile, Mapping[Path, str]], CheckedFile],
) -> tuple[Edit, ...]:
    """`files` are all that can see the definition. `check_with` checks one of them again, with other texts."""
    definition = definition_to_rename(mention)
    old = definition.text
    _check_spelling(old, new)
    edits: list[Edit] = []
    for file in files:
        _require_all_resolved(file, definition, mention)
        edits += _edits(file, definition, mention, new)
    texts = {
        path: _applied(source, group)
        for source, group in groupby(edits, key=lambda edit: edit.span.source)
        if (path := real_path_of(source))
    }
    for file in files:
        _require_same_meanings(file, check_with(file, texts), new)
    return tuple(edits)


def _check_spelling(old: str, new: str) -> None:
    wanted, found = lex(old).tokens[0], lex(new).tokens
    if len(found) != 2 or found[0].kind != wanted.kind or found[0].text != new:
        start = "a capital" if wanted.kind == "UPPER" else "a small letter"
        raise Refusal(f"`{new}` cannot be this name: it must be one word that starts with {start}, and no keyword")


def _require_all_resolved(file: CheckedFile, definition: Span, mention: Mention) -> None:
    """A word that the checker did not resolve may be a use, which the rename would miss."""
    if not (file.program.has_errors or (file.program.file.is_host and not mention.is_local)):
        return
    for word in file.mentions.unresolved(file.source):
        is_out_of_reach = mention.is_local and file.item_at(word.start) != file.item_at(definition.start)
        if word.text == definition.text and not is_out_of_reach:
            why = (
                "the OCaml around the kernels may use" if file.program.file.is_host else "an error hides the meaning of"
            )
            raise Refusal(f"{why} `{word.text}` {_where(word)}, so this cannot be renamed safely")


def _edits(file: CheckedFile, definition: Span, renamed: Mention, new: str) -> Iterator[Edit]:
    mentions = file.mentions.in_file(file.source)
    fields = {each.word for each in mentions if each.namespace == "field"}
    shorthands = {each.word for each in mentions if each.namespace == "value"} & fields
    for each in mentions_of(definition, file):
        old = each.word.text
        if each.word in shorthands:
            yield Edit(each.word, f"{new} = {old}" if renamed.namespace == "field" else f"{old} = {new}")
        else:
            # The name of a generic kernel's instance, such as `scale_float32`, keeps its types.
            yield Edit(each.word, new + old.removeprefix(definition.text))


def _applied(source: Source, edits: Iterable[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for edit in edits:
        parts += (source.text[position : edit.span.start], edit.text)
        position = edit.span.end
    return "".join(parts) + source.text[position:]


def _require_same_meanings(before: CheckedFile, after: CheckedFile, new: str) -> None:
    old_mentions, new_mentions = before.mentions.in_file(before.source), after.mentions.in_file(after.source)
    known = [each.code for each in before.program.diagnostics]
    for error in after.program.diagnostics:
        if error.code in known:
            known.remove(error.code)
        elif error.severity == "error":
            raise Refusal(f"the name `{new}` would cause an error {_where(error.span)}: {error.message}")
    numbers = _numbered(before), _numbered(after)
    for pair in zip(old_mentions, new_mentions, strict=False):
        old, changed = (
            own.get(position_of(each.definition)) if each.definition else None
            for own, each in zip(numbers, pair, strict=True)
        )
        if old != changed or pair[0].namespace != pair[1].namespace:
            raise Refusal(f"the name `{new}` would change what `{pair[0].word.text}` means {_where(pair[0].word)}")
    if len(old_mentions) != len(new_mentions):
        raise Refusal(f"the name `{new}` would change the meaning of {Path(before.source.name).name}")


def _numbered(file: CheckedFile) -> dict[Position, tuple[Path | None, int]]:
    """Numbers the definitions of each file in order. A rename moves them, but keeps these numbers."""
    numbers: dict[Position, tuple[Path | None, int]] = {}
    for source in file.mentions.sources:
        definitions = (each.word for each in file.mentions.in_file(source) if each.is_definition)
        numbers |= {position_of(word): (real_path_of(source), number) for number, word in enumerate(definitions)}
    return numbers


def _where(span: Span) -> str:
    return f"on line {span.line} of {Path(span.source.name).name}"
