"""torch is too large to be a dependency of the tests, so those that need it ask for it here."""

from importlib import import_module
from importlib.util import find_spec

from tests.support.tools import missing


def import_torch():
    if find_spec("torch") is None:
        missing("torch is missing; install it with: pip install torch")
    return import_module("torch")
