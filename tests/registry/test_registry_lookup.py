"""Finding, adding and describing entries."""

import subprocess
import sys

import pytest

from sarekc.backends.target import target_named
from sarekc.cli.intrinsics import cell
from sarekc.ir.target import target_names
from sarekc.ir.types import Scalar
from sarekc.registry.describe import describe
from sarekc.registry.registry import Registry, parameters


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("+.", "+."),
        ("Stdlib.<=.", "<=."),
        ("Float.sin", "Float32.sin"),
        ("Math.Float64.sqrt", "Float64.sqrt"),
        ("Sarek_stdlib.Math.Float32.minus", "Float32.minus"),
        ("Sarek_float64.Float64.exp", "Float64.exp"),
        ("Sarek_stdlib.Std.global_thread_id", "global_thread_id"),
        ("Sarek_vector.length", "Vector.length"),
        ("Int.to_float", "Int32.to_float"),
    ],
)
def test_a_path_reaches_its_entry(path, name):
    assert Registry().find(path).name == name


@pytest.mark.parametrize("path", ["add", "zero", "Float32.popcount", "Int32.sin", "Float16.add", "Nowhere.sin", ""])
def test_an_unknown_path_is_none(path):
    assert Registry().find(path) is None


def test_additions_stay_in_their_own_registry():
    registry = Registry()
    registry.add_intrinsic("A.B.f", "int32", cuda="1")
    registry.add_type("A.t", size=4, cuda="half2")
    assert (registry.has_module("A"), registry.has_module("A.B"), registry.names("A.B")) == (True, True, ["f"])
    assert registry.find_type("A.t").implementations == (("cuda", "half2"),)
    assert (Registry().has_module("A"), Registry().find("A.B.f"), Registry().find_type("A.t")) == (False, None, None)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda r: r.add_intrinsic("Bad", "int32", cuda="1"), "not a path"),
        (lambda r: r.add_intrinsic("f", "int32"), "needs an implementation"),
        (lambda r: r.add_intrinsic("f", "int32", glsl="1"), "the targets are cuda, opencl, vulkan, metal"),
        (lambda r: r.add_intrinsic("f", "int32 -> int32", cuda="%s * %s"), "cuda code has 2 hole"),
        (lambda r: [r.add_intrinsic("f", "int32", cuda="1") for _ in range(2)], "already been added"),
        (lambda r: r.add_type("t", size=3, cuda="x"), "1, 2, 4, 8 or 16 bytes"),
        (lambda r: r.add_type("float32", size=4, cuda="x"), "already a type"),
        (lambda r: r.add_record("t", {}), "at least one field"),
        (lambda r: r.add_record("t", {"X": "int32"}), "cannot name a field"),
        (lambda r: r.add_variant("t", {"x": None}), "cannot name a constructor"),
    ],
)
def test_a_wrong_addition_is_refused(add, message):
    with pytest.raises(ValueError, match=message):
        add(Registry())


def test_parameters_are_split_at_the_outermost_arrows():
    assert parameters("int32 -> (int32 -> 'a) -> 'a array") == ["int32", "(int32 -> 'a)"]


def test_describe_gives_a_version_for_each_type():
    row = describe(Registry(), "RSQRT")[0]
    assert (row.name, row.signature) == ("rsqrt", "'float -> 'float")
    assert {each.type: [cell(each, target_named(name)) for name in target_names()] for each in row.versions} == {
        Scalar.FLOAT32: ["rsqrtf", "rsqrt", "inversesqrt", "precise::rsqrt", "(a helper)", "rsqrtf", "inverseSqrt"],
        Scalar.FLOAT64: ["rsqrt", "rsqrt", "inversesqrt", "(none)", "(a helper)", "rsqrt", "(none)"],
    }


def test_describe_takes_globs_and_aliases():
    assert [row.name for row in describe(Registry(), "Atomic.m??")] == ["Atomic.min", "Atomic.max"]
    assert [row.name for row in describe(Registry(), "Math.Float32.erf")] == ["Float32.erf"]
    assert len(describe(Registry())) == len({entry.name for entry in Registry().entries()})


def test_the_registry_loads_no_numpy():
    code = "import sys; from sarekc.registry.registry import Registry as R; list(R().entries()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" not in loaded
