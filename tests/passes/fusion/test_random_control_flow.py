"""Random pipelines with loops and branches agree with their model, fused or not, and a refused call changes nothing."""

from collections import Counter

import pytest

from sarekc.runtime.errors import LaunchError
from tests.passes.fusion.control_flow import KERNELS, Refused, random_arguments, random_pipeline
from tests.passes.fusion.test_random_pipelines import COUNT, FIRST_SEED

BATCH = 20


def test_random_control_flow_agrees_with_the_model(executor):
    is_interpreter = executor.name == "interp"
    seeds = range(FIRST_SEED, FIRST_SEED + (max(COUNT, 40) if is_interpreter else COUNT // 2))
    outcomes = Counter()
    for start in range(0, len(seeds), BATCH):
        pipelines = {seed: random_pipeline(seed) for seed in seeds[start : start + BATCH]}
        source = "\n".join([KERNELS, *(text for text, _ in pipelines.values())])
        programs = [executor.load(source, optimise=True)]
        programs += [executor.load(source, fuse=False)] if is_interpreter else []
        for seed, (text, model) in pipelines.items():
            for trial in range(6):
                outcomes[check(programs, seed, trial, text, model)] += 1
    assert outcomes["ran"] > outcomes["refused"]
    assert outcomes["refused"] or not is_interpreter


def check(programs, seed, trial, text, model):
    expected, outcome = random_arguments(seed, trial), "ran"
    try:
        model(expected)
    except Refused:
        expected, outcome = random_arguments(seed, trial), "refused"
    for program in programs:
        found = random_arguments(seed, trial)
        if outcome == "ran":
            program[f"p{seed}"](*found)
        else:
            with pytest.raises(LaunchError):
                program[f"p{seed}"](*found)
        assert [each.tolist() for each in found[:3]] == [each.tolist() for each in expected[:3]], f"{trial}: {text}"
    return outcome
