"""`run`, `verify` and `tune` with `--device cpu`."""

import json
import re
from pathlib import Path

import pytest

from tests.cli.calling import write
from tests.support.tools import require

LANES = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- (10 * warp_size) + lane_id"


@pytest.fixture(autouse=True)
def compiler():
    require("cpu")


def test_run_simulates_the_warp_size_and_prints_the_results_of_one_run_when_it_times_many(sarekc):
    file = write("k.sarek", LANES.replace("<- ", "<- v.(global_idx_x) + "))
    out = sarekc("run", file, "v=zeros:5", "-d", "cpu", "--warp-size", "2", "--time", "--json").out
    assert json.loads(out) == {"v": [20, 21, 20, 21, 20]}


def test_verify_compares_at_the_same_warp_size_and_finds_a_difference(sarekc):
    out = sarekc("verify", write("k.sarek", LANES), "v=zeros:64", "-d", "cpu", "--warp-size", "4").out
    assert re.search(r"\ncpu +agrees +exactly", out)
    odd = """let%sarek_intrinsic (odd : int32 -> int32) = { cpu = "7 - %s"; default = (fun x -> x) }
    let%kernel k (v : int32 vector) = v.(global_idx_x) <- odd v.(global_idx_x)"""
    assert "differs" in sarekc("verify", write("k.sarek", odd), "v=iota:8", "-d", "cpu", status=1).out


def test_tune_passes_over_a_candidate_that_is_wrong_at_the_chosen_warp_size(sarekc):
    text = """let width = 4 [@@tune 4, 8]
    let%kernel k (v : int32 vector) = v.(global_idx_x) <- (if width = warp_size then 1 else 0)"""
    done = sarekc("tune", write("k.sarek", text), "v=zeros:64", "-d", "cpu", "--warp-size", "4", "-o", "out.toml")
    assert "`v` differs" in done.err
    assert "width = 4" in Path("out.toml").read_text()
