"""Builds small programs for the tests of the backends."""

import numpy as np

from sarekc import driver
from sarekc.ir import arithmetic
from sarekc.runtime import compilers
from sarekc.stack import on_deep_stack
from sarekc.syntax.decode import source_from_text
from tests.support.tools import require_compiler


@on_deep_stack
def files_of(text, target, name="k.sarek", **options):
    return driver.generate(driver.analyse(source_from_text(name, text), driver.Options(**options)), target)


def text_of(text, target, **options):
    (file,) = files_of(text, target, **options)
    return file.text


def accepted(text, target, **options):
    """The files, once the target's real compiler has taken them without a warning."""
    require_compiler(target)
    files = files_of(text, target, **options)
    assert [compilers.validate(file) for file in files] == [""] * len(files)
    return files


def module_of(type_):
    return type_.value.capitalize()


def array_of(values, type_):
    """Through the bits, since NumPy has no bfloat16."""
    bits = np.array([arithmetic.to_bits(value, type_) for value in values], f"uint{type_.bits}")
    return bits if type_.value == "bfloat16" else bits.view(type_.value)


def values_of(array, type_):
    return [arithmetic.from_bits(int(bits), type_) for bits in array.view(f"uint{type_.bits}")]
