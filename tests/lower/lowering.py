"""Runs the front end on a piece of text."""

from sarekc import driver
from sarekc.syntax.decode import source_from_text


def analysed(text, name="test.sarek", **options):
    return driver.analyse(source_from_text(name, text), driver.Options(**options))
