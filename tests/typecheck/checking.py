"""Runs the type checker on a piece of text."""

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.registry.registry import Registry
from sarekc.syntax.decode import source_from_text
from sarekc.typecheck import typed
from sarekc.typecheck.describe import show
from sarekc.typecheck.program import check_program


def check(text, name="test.sarek", registry=None, **options):
    return check_program(source_from_text(str(name), text), registry=registry or Registry(), **options)


def messages(text, **options):
    with pytest.raises(CompileError) as failure:
        check(text, **options)
    return [diagnostic.message for diagnostic in failure.value.diagnostics]


def value_of(text, **options):
    """The typed `it` that the text defines."""
    program = check(f"{text}\nlet%kernel probe () = let _ = it in ()", **options)
    assert program.warnings == ()
    use = program.kernels[-1].body.steps[0].value
    assert isinstance(use, typed.Use)
    return use.binding


def type_of(text, **options):
    return show(value_of(text, **options).type)
