from collections import Counter

import pytest

from tests.fuzz.mutations import try_mutant
from tests.support.tools import require

BATCH = 100


@pytest.mark.parametrize("first", range(0, 4 * BATCH, BATCH))
def test_a_mutant_is_built_or_refused(first):
    for tool in ("nvrtc", "shaderc", "clang"):
        require(tool)
    results = Counter(try_mutant(seed) for seed in range(first, first + BATCH))
    assert results["built"] >= 5
    assert results["refused"] >= 5
