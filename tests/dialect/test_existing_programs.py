"""Programs in the style of existing Sarek code, from the command line down to their results."""

from pathlib import Path

import numpy as np
import pytest

from sarekc.cli.main import main
from tests.support.tools import require

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("name", "kernels"), [("classics.sarek", ["block_sums", "sum_pairs"]), ("host.ml", ["distances", "kernel", "wave"])]
)
def test_every_target_accepts_them_silently(name, kernels, tmp_path, capfd):
    for compiler in ("nvrtc", "clang", "shaderc"):
        require(compiler)
    options = ["--target", "all", "--validate", "-I", str(HERE / "lib"), "--out-dir", str(tmp_path)]
    assert main(["build", str(HERE / name), *options]) == 0
    assert capfd.readouterr() == ("", "")
    endings = {path.name.partition(".")[2] for path in tmp_path.iterdir()}
    assert endings == {"cu", "cl", "metal", *(f"{kernel}.comp" for kernel in kernels)}


def test_the_classics(executor):
    program = executor.load_file(HERE / "classics.sarek")
    values, sums, totals = np.arange(512, dtype=np.float32), np.zeros(300, np.float32), np.zeros(2, np.float32)
    program.sum_pairs(values[:300], values[:300] * 2, sums)
    program.block_sums(values, totals)
    np.testing.assert_array_equal(sums, values[:300] * 3)
    np.testing.assert_array_equal(totals, values.reshape(2, 256).sum(axis=1))


def test_an_ocaml_host_file(executor):
    program = executor.load_file(HERE / "host.ml", include_dirs=[HERE / "lib"])
    values, out = np.arange(7, dtype=np.float32), np.zeros(7, np.float32)
    program.wave(values, out, 6)
    np.testing.assert_allclose(out, [*(np.sin(values) + np.gcd(np.arange(7), 12))[:6], 0], rtol=1e-5)
    program.distances(np.array([(4, 4), (1, -2)], [("x", "f4"), ("y", "f4")]), out[:2])
    np.testing.assert_allclose(out[:2], [5, 2], rtol=1e-5)
    program["kernel"](values)
    assert values.tolist() == [-1, -1, 2, 3, 4, -1, -1]
