"""`make demo` runs generated code where it can be compiled, and otherwise the interpreter."""

import runpy
from pathlib import Path

import pytest

from sarekc.runtime.devices import _devices
from tests.support.tools import require

DEMO = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "demo.py"))


@pytest.mark.parametrize(
    ("compiler", "device"), [("", "cpu"), ("no-such-cc", "interp"), ("cc -nostdinc", "interp")], ids=str
)
def test_the_demo_draws_with_whatever_the_machine_has(compiler, device, monkeypatch):
    require("cpu")
    monkeypatch.setenv("CC", compiler)
    # Other tests have opened the device with the usual compiler.
    monkeypatch.setattr("sarekc.runtime.devices._devices", _devices.__wrapped__)
    program = DEMO["load_mandelbrot"]()
    steps = DEMO["escape_steps"](program, 30, 21)
    assert program.device.name == device
    assert steps[10, 22] == DEMO["LIMIT"] and steps[0, 0] < 3, "the origin is in the set, and a corner is far outside"
