"""Finds the values that are given a name and never used."""

from collections import defaultdict
from collections.abc import Iterator

from sarekc.diagnostics.diagnostic import Diagnostic, Fix
from sarekc.diagnostics.span import Source, Span
from sarekc.syntax import ast
from sarekc.syntax.lexer import is_word
from sarekc.typecheck import typed
from sarekc.typecheck.attributes import is_private
from sarekc.typecheck.mentions import Mention, Mentions
from sarekc.typecheck.program import PartialProgram


def unused_names(program: PartialProgram, mentions: Mentions, source: Source) -> Iterator[Diagnostic]:
    """A name that starts with `_` is meant to be unused. A function's calls of itself are not uses."""
    lets = {
        variable.span: binding
        for binding in ast.walk(program.file.items)
        if isinstance(binding, ast.Binding)
        for variable in ast.walk(binding.pattern)
        if isinstance(variable, ast.Variable)
    }
    uses: defaultdict[Span, list[Span]] = defaultdict(list)
    for binding, use in mentions.uses_of_values(source):
        uses[binding.span].append(use)
    # The checker does not visit all of an expression that has an error.
    hidden = {word.text for word in mentions.unresolved(source)} if program.has_errors else set()
    # A name that the fix of a misspelling would write has a use that is only mistyped.
    hidden |= {each.fix.replacement.rpartition(" ")[2].rpartition(".")[2] for each in program.diagnostics if each.fix}
    parameters = {parameter.span for entry in program.entry_points for parameter in entry.parameters}
    shorthands = mentions.shorthands(source)
    written_again = {each.definition for each in mentions.in_file(source) if each.word != each.definition}
    taken = {each.word.text for each in mentions.in_file(source) if not each.is_definition}
    for mention in mentions.in_file(source):
        meaning, name = mention.meaning, mention.word.text
        if not isinstance(meaning, typed.Binding) or mention.word != mention.definition or not mention.is_definition:
            continue
        written = lets.get(meaning.span)
        own = range(written.span.start, written.span.end) if written else ()
        if name.startswith("_") or name in hidden or any(use.start not in own for use in uses[meaning.span]):
            continue
        if meaning.span in parameters:
            yield _warning(mention, "parameter ", "the host must pass it all the same; remove it, or start it with `_`")
        elif mention.is_local:
            whole = shorthands.get(mention.word)
            fix = Fix(whole, f"{whole.text} = _") if whole else Fix(mention.word, f"_{name}")
            # An edit of one word would break an or-pattern or a recursion, and must not capture another name's use.
            if is_word(name) and mention.word not in written_again and fix.replacement not in taken:
                yield _warning(mention, "", f"if that is meant, write `{fix.replacement}`", fix)
            else:
                yield _warning(mention, "", None)
        elif written and _is_only_for_its_file(written, program):
            marking = "if another file uses it, mark it `let[@sarek.module]`"
            yield _warning(mention, "", None if is_private(written.attributes) else marking)


def _is_only_for_its_file(written: ast.Binding, program: PartialProgram) -> bool:
    """A file without kernels is a library, whose definitions are there for other files."""
    is_marked = any(attribute.name == "sarek.module" for attribute in written.attributes)
    return is_private(written.attributes) or (bool(program.entry_points) and not is_marked)


def _warning(mention: Mention, noun: str, hint: str | None, fix: Fix | None = None) -> Diagnostic:
    message = f"{'the ' * bool(noun)}{noun}`{mention.word.text}` is never used"
    return Diagnostic("unused-name", message, mention.word, hint, severity="warning", fix=fix)
