from collections import Counter

import pytest

from sarekc.ir.target import target_names
from tests.fuzz.mutations import try_mutant
from tests.support.tools import require_compiler

BATCH = 100


@pytest.mark.parametrize("first", range(0, 4 * BATCH, BATCH))
def test_a_mutant_is_built_or_refused(first):
    for target in target_names():
        require_compiler(target)
    results = Counter(try_mutant(seed) for seed in range(first, first + BATCH))
    assert results["built"] >= 5
    assert results["refused"] >= 5
