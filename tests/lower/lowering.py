"""Runs the front end on a piece of text."""

from sarekc import driver
from sarekc.stack import on_deep_stack
from sarekc.syntax.decode import source_from_text


@on_deep_stack
def analysed(text, name="test.sarek", **options):
    return driver.analyse(source_from_text(name, text), driver.Options(**options))
