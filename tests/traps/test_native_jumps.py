"""Native code leaves a round of a Sarek loop by a jump of its own, which the IR does not show."""

import numpy as np
import pytest

from tests.support.executors import executor_named, executor_names

# `JUMP` jumps if `i` is 1. Each gives `x` for `i` from 0 to 2.
CASES = {
    "for j = 0 to 0 do JUMP; x := 7 done": [7, 0, 7],
    "for j = i to i do x := 3; JUMP; x := 7 done": [7, 3, 7],
    "for j = 0 to 1 do let y = x + 1 in x := 5; JUMP; x := y done": [2, 5, 2],
    "let j = mut 0 in while j < 1 do j := j + 1; x := 3; JUMP; x := 7 done": [7, 3, 7],
}


@pytest.mark.parametrize("keyword", ["break", "continue", "LEAVE"])
@pytest.mark.parametrize("name", [name for name in executor_names(__file__) if name != "interp"])
@pytest.mark.parametrize("body", CASES)
def test_a_jump_in_native_code_belongs_to_the_loop_around_it(name, body, keyword):
    executor = executor_named(name)
    if (executor.target, keyword) == ("wgsl", "LEAVE"):
        pytest.skip("WGSL has no macros")
    statement = f"{{ {keyword}; }}" if executor.target == "wgsl" else f"{keyword};"
    jump = f'[%native {{ {executor.target} = "if (${{i}} == 1) {statement}" }}]'
    macro = f'[%native {{ {executor.target} = "#define LEAVE break" }}];' * (keyword == "LEAVE")
    text = f"""let%kernel k (o : int32 vector) = {macro}
      for i = 0 to 2 do let x = mut 0 in ({body.replace("JUMP", jump)}); o.(i) <- x done"""
    o = np.full(3, -1, np.int32)
    executor.load(text).k(o, grid=1, block=1)
    assert o.tolist() == CASES[body]
