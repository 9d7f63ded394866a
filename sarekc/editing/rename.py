"""Renames a definition and its uses, and refuses unless every name in the program then still means what it did."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from sarekc.diagnostics.span import Source, Span
from sarekc.editing.answers import Edit, Refusal
from sarekc.editing.checked import CheckedFile
from sarekc.editing.files import Position, parsed, position_of, real_path, real_path_of
from sarekc.syntax.lexer import is_word, lex
from sarekc.typecheck.mentions import Mention
from sarekc.typecheck.scope import Module


def definition_to_rename(mention: Mention) -> Span:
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
    edits: dict[Path, list[Edit]] = {}
    for file in files:
        _require_all_resolved(file, definition, mention, new)
        # A file that has symbolic links comes once for each folder, and must be right in all of them.
        if own := list(_edits(file, definition, mention, new)):
            edits.setdefault(real_path(file.path), own)
    texts = {path: _applied(own[0].span.source, own) for path, own in edits.items()}
    for file in files:
        _require_same_meanings(file, check_with(file, texts), new)
    return tuple(edit for own in edits.values() for edit in own)


def unchecked_words(file: CheckedFile, definition: Span) -> Iterator[Span]:
    """The words that could be uses of a definition without the checker knowing. OCaml can use only a host file's."""
    if file.program.has_errors or (file.program.file.is_host and parsed(definition.source).is_host):
        yield from file.mentions.unresolved(file.source)


def check_spelling(old: str, new: str) -> None:
    wanted, found = lex(old).tokens[0], lex(new).tokens
    if len(found) != 2 or found[0].kind != wanted.kind or found[0].text != new:
        start = "a capital" if wanted.kind == "UPPER" else "a small letter"
        raise Refusal(f"`{new}` cannot be this name: it must be one word that starts with {start}, and no keyword")


def _require_all_resolved(file: CheckedFile, definition: Span, mention: Mention, new: str) -> None:
    """A word that the checker did not resolve may be a use that the rename would miss, or one that it would capture."""
    if mention.is_local and not file.program.has_errors:
        return
    for word in unchecked_words(file, definition):
        is_out_of_reach = mention.is_local and file.item_at(word.start) != file.item_at(definition.start)
        is_instance = mention.namespace == "kernel" and word.text.startswith(f"{definition.text}_")
        if (word.text in (definition.text, new) or is_instance) and not is_out_of_reach:
            why = "an error hides the meaning of" if file.program.has_errors else "the OCaml around the kernels may use"
            raise Refusal(f"{why} `{word.text}` {_where(word)}, so this cannot be renamed safely")


def _edits(file: CheckedFile, definition: Span, renamed: Mention, new: str) -> Iterator[Edit]:
    shorthands = file.mentions.shorthands(file.source)
    for each in mentions_of(definition, file):
        old = each.word.text
        if whole := shorthands.get(each.word):
            field, value = (new, old) if renamed.namespace == "field" else (old, new)
            yield Edit(whole, f"{field}{whole.text.removeprefix(old)} = {value}")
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
    old_mentions, new_mentions = _in_order(before), _in_order(after)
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


def _in_order(file: CheckedFile) -> list[Mention]:
    """Types and modules come last, because writing out `{ x : t }` moves the value past them."""
    mentions = [*file.mentions.in_file(file.source), *file.mentions.implied(file.source)]
    return sorted(mentions, key=lambda each: each.namespace in ("type", "module"))


def _numbered(file: CheckedFile) -> dict[Position, tuple[Path | None, int]]:
    """Numbers the definitions of each file in order. A rename moves them, but keeps these numbers."""
    numbers: dict[Position, tuple[Path | None, int]] = {}
    for source in file.mentions.sources:
        definitions = (each.word for each in file.mentions.in_file(source) if each.is_definition)
        numbers |= {position_of(word): (real_path_of(source), number) for number, word in enumerate(definitions)}
    return numbers


def _where(span: Span) -> str:
    return f"on line {span.line} of {Path(span.source.name).name}"
