"""How `run` and `verify` treat preconditions and generic kernels, and how `verify --generate` chooses values."""

import json
import re

import numpy as np
import pytest

from sarekc import driver
from sarekc.syntax.decode import source_from_text
from sarekc.verification.generation import missing_words
from tests.cli.calling import write
from tests.support.tools import require

PAIRS = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- 1 [@@requires Vector.length v mod 2 = 0]"
DOUBLE = """let%kernel double (x : 'a vector) (y : 'a vector) =
  y.(global_idx_x) <- cast (2.0 *. Float32.cast x.(global_idx_x))
[@@types float32, bfloat16, uint16]
"""


@pytest.mark.parametrize("command", ["run", "verify"])
def test_a_broken_precondition_is_quoted(sarekc, command):
    result = sarekc(command, write("k.sarek", PAIRS), "v=zeros:3", status=2)
    assert "`k` requires `Vector.length v mod 2 = 0`" in result.err
    assert result.out == ""


@pytest.mark.parametrize("chosen", [(), ("-k", "double")])
@pytest.mark.parametrize(("dtype", "shown"), [(np.float32, "float32"), (np.uint16, "uint16")])
def test_an_array_file_chooses_the_instance(sarekc, chosen, dtype, shown):
    np.save("x.npy", np.array([1, 21], dtype))
    out = sarekc("run", write("k.sarek", DOUBLE), *chosen, "x=x.npy", "y=zeros:2").out
    assert re.fullmatch(rf"y : {shown} vector, 2 elements\n +\[0\] +2(\.0)? +42(\.0)?\n", out)


def test_values_that_do_not_decide_get_the_instances_that_fit(sarekc):
    call = ("run", write("k.sarek", DOUBLE), "x=[1.5]", "y=zeros:1")
    assert sarekc(*call, status=2).err.endswith("--kernel: double_float32, double_bfloat16\n")
    assert json.loads(sarekc(*call, "-k", "double_bfloat16", "--json").out)["y"] == [3.0]


def test_values_that_fit_no_instance(sarekc):
    np.save("x.npy", np.zeros(2))
    err = sarekc("run", write("k.sarek", DOUBLE), "x=x.npy", "y=zeros:2", status=2).err
    assert "no instance of `double` (double_float32, double_bfloat16, double_uint16)" in err


def test_a_pipeline_is_chosen_over_the_generic_kernel_that_it_launches(sarekc):
    text = DOUBLE + "let%pipeline p (x : float32 vector) (y : float32 vector) = double x y"
    assert json.loads(sarekc("run", write("k.sarek", text), "x=[4]", "y=[0]", "--json").out)["y"] == [8.0]


def test_verify_checks_every_instance_that_takes_the_values(sarekc):
    require("opencl")
    call = ("verify", write("k.sarek", DOUBLE), "-d", "opencl", "y=zeros:300")
    agreeing = r"(?m)^(double_\w+)\ninterp +ran .*\nopencl +agrees"
    assert len(re.findall(agreeing, sarekc(*call, "x=random:300").out)) == 3
    out = sarekc(*call, "x=[0.5]").out
    assert re.findall(agreeing, out) == ["double_float32", "double_bfloat16"]
    assert "double_uint16: skipped, as `x[0]`" in out


def test_dotted_names_and_type_aliases_are_defined(sarekc):
    write("config.sarek", "let gain = 1")
    write("k.sarek", "type real = int32\nlet%kernel k (v : real vector) = v.(0) <- cast Config.gain [@@block 1]")
    out = sarekc("run", "k.sarek", "v=zeros:1", "-D", "Config.gain=3", "-D", "real=float64").out
    assert out.split() == ["v", ":", "float64", "vector,", "1", "element", "[0]", "3.0"]


def test_verify_shows_the_values_that_it_generates(sarekc):
    require("opencl")
    out = sarekc("verify", write("k.sarek", PAIRS), "--generate", "-d", "opencl").out
    assert out.startswith("with v=random:1024\ninterp ")


def test_the_fields_of_a_record_are_generated_too():
    text = """type shape = { sides : int32 * int32; gain : bfloat16; limit : int32 option }
type job = { n : int32; shape : shape }
let%kernel k (v : int32 vector) (p : job) = ()
[@@requires p.n = Vector.length v && p.n = fst p.shape.sides * snd p.shape.sides && p.n > 500]"""
    (kernel,) = driver.analyse(source_from_text("k.sarek", text), driver.Options()).program.kernels
    for given in ({}, {"v": "zeros:777"}):
        chosen = given | dict(missing_words(kernel, list(given.items()), 0, 32))
        job = json.loads(chosen["p"])
        assert job["n"] == int(chosen["v"].partition(":")[2]) == np.prod(job["shape"]["sides"]) > 500


def test_verify_says_what_to_pass_when_it_finds_no_values(sarekc):
    write("k.sarek", "let%kernel k (v : int32 vector) (n : int32) = () [@@requires n * n mod 1009 = 2]")
    err = sarekc("verify", "k.sarek", "--generate", status=2).err
    assert "requires `n * n mod 1009 = 2`" in err
    assert "pass n=VALUE" in err


@pytest.mark.parametrize(
    ("condition", "given"),
    [
        ("a == m * k and b == k * n", {}),
        ("a == m * k and b == k * n", {"a": "zeros:600", "n": "7"}),
        ("m % 48 == 0 and a == 3 * m", {}),
        ("a == b + 1 and n > 100", {"b": "[1,2]"}),
        ("a // n == 5 and n < 10 and 0.0 < x and x < 0.01", {}),
    ],
)
def test_generated_values_meet_the_conditions(condition, given):
    """Each condition is in Python, which is the oracle."""
    in_sarek = re.sub(r"\b([ab])\b", r"Vector.length \1", condition)
    for python, sarek in {"==": "=", " and ": " && ", "%": "mod", "//": "/"}.items():
        in_sarek = in_sarek.replace(python, sarek)
    parameters = "(a : int32 vector) (b : int32 vector) (m : int32) (n : int32) (k : int32) (x : float32)"
    source = source_from_text("k.sarek", f"let%kernel f {parameters} = () [@@requires {in_sarek}]")
    (kernel,) = driver.analyse(source, driver.Options()).program.kernels
    chosen = dict(missing_words(kernel, list(given.items()), 0, 32))
    assert sorted([*chosen, *given]) == sorted("abmnkx")
    values = {name: json.loads(text.rpartition(":")[2]) for name, text in (chosen | given).items()}
    assert eval(condition, {name: len(value) if isinstance(value, list) else value for name, value in values.items()})
