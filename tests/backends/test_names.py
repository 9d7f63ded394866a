"""The namer, and its reserved words against the real compilers."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest

from sarekc.backends.entry_names import entry_name, is_reserved, released_words
from sarekc.backends.printer.names import Namer
from sarekc.backends.target import target_named
from sarekc.ir.target import target_names
from sarekc.runtime.compilers import validate
from sarekc.syntax.lexer import KEYWORDS
from tests.backends import headers
from tests.backends.building import accepted
from tests.support.tools import require


def reserved_words(target):
    return target_named(target).reserved_words


def test_the_words_that_decide_entry_names_are_frozen():
    """One more word would rename the entry of some released program."""
    assert hashlib.sha256(" ".join(sorted(released_words())).encode()).hexdigest()[:16] == "bd0b59f30a98de99"


def test_entry_names():
    reserved, free = ("kernel", "norm", "dot", "main", "gl_x"), ("add", "reduce", "scan", "convert_rgb", "atomic_sum")
    assert [entry_name(name) for name in reserved] == [f"sarek_{name}" for name in reserved]
    assert [entry_name(name) for name in free] == list(free)
    assert (entry_name("dot", "a_"), entry_name("k'"), entry_name("_a__b")) == ("a_sarek_dot", "k_prime", "a_b")


def test_names_are_numbered_only_on_a_clash_and_freed_with_their_block():
    namer = Namer(reserved_words("vulkan"))
    scope = namer.scope()
    assert [scope.fresh(name) for name in ("x", "x", "x_2", "input", "input_", "step")] == [
        *("x", "x_2", "x_2_2", "input_", "input_2", "step")
    ]
    for _ in range(2):
        with scope.block():
            assert (scope.fresh("i"), scope.fresh("x")) == ("i", "x_3")
    assert (namer.fresh("i"), namer.fresh("sarek_x"), namer.generated("x")) == ("i_2", "my_sarek_x", "sarek_x")


@pytest.mark.parametrize("target", ["cuda", "opencl", "metal"])
def test_every_word_of_the_real_headers_is_reserved_or_harmless(target):
    require("clang")
    require("nvrtc")
    command, prologue, probe = getattr(headers, target)()
    macros, words = headers.words_of(command, prologue)
    assert headers.refused(command, prologue, probe, ["free_to_use", "sqrt"]) == {"sqrt"}
    free = {
        word
        for word in macros | words
        if not is_reserved(word, reserved_words(target)) and not word.startswith("sarek_")
    }
    assert free & macros == set()
    assert headers.refused(command, prologue, probe, free) == set()


@pytest.mark.parametrize("target", target_names())
def test_reserved_words_as_fields_variables_and_functions(target):
    every = {word for each in target_names() for word in reserved_words(each)} - set(KEYWORDS)
    words = sorted(word for word in every if word[0].islower() and len(word) <= 7)
    accepted(
        f"""type t = {{ {"; ".join(f"{word} : int32" for word in words)} }}
        let%kernel k (ts : t vector) (out' : int32 vector) =
          {" ".join(f"let {word} = ts.(0).{word} in" for word in words)}
          {"; ".join(f"out'.({number}) <- {word} / {word}" for number, word in enumerate(words))}""",
        target,
    )


AWKWARD = """
type float4 = { length : int32; x' : int32; x_prime : int32 }
type t = NAN | EOF of float4 | Words of int32 | Tag
let main gl_x = gl_x + 1
let sarek_divide_int32 half = half / 1

let%kernel kernel (input : int32 vector) (sarek_input_len : int32) (value : float32 vector) (args : int32)
    (step : int32) =
  let min = input.(0) and threadIdx = thread_idx_x and x__y = 3 and lane_id' = lane_id in
  let picked = if min > 0 then EOF { length = min; x' = args; x_prime = step } else Words 1 in
  let sum = match picked with EOF r -> r.length + r.x' * r.x_prime | Words n -> n | NAN | Tag -> 0 in
  if threadIdx + lane_id' = 0 then begin
    input.(1) <- Int32.min (main sum) 1000 + sarek_divide_int32 (x__y / min) + sarek_input_len * Vector.length input;
    ignore (Atomic.max value 0 2.0)
  end
[@@block 32] [@@grid 1]
"""


def test_any_identifier_is_legal(executor):
    given, value = np.array([3, 0], np.int32), np.zeros(1, np.float32)
    executor.load(AWKWARD).kernel(given, 100, value, 4, 5)
    assert (given[1], value[0]) == (24 + 1 + 200, 2)


def test_metal_may_have_any_name_in_its_namespace():
    """Apple's has types such as `decay` and `filter`, and gains more with each release."""
    (file,) = accepted(
        """let decay (x : float32) (t : float32) = if t > 0.0 then x *. exp (0.0 -. t) else x +. t *. t
        let filter = [| 1.0; 2.0; 1.0; 0.0 |]
        let%kernel bias (x : float32 vector) (coord : int32) =
          let address = global_idx_x + coord in
          x.(address) <- decay x.(address) filter.(address land 3) +. decay 2.0 x.(address)""",
        "metal",
    )
    assert "float decay" in file.text
    types = " ".join(f"struct {name};" for name in ("decay", "filter", "bias", "coord", "address"))
    assert validate(replace(file, text=f"namespace metal {{ {types} }}\n{file.text}")) == ""
