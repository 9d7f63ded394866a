from tests.fuzz.slips import error_codes, follow_on_errors

SEEDS = range(250)


def test_a_slip_gives_only_syntax_errors():
    results = {seed: follow_on_errors(seed) for seed in SEEDS}
    assert {seed: errors for seed, errors in results.items() if errors} == {}
    assert sum(errors == [] for errors in results.values()) > len(SEEDS) // 2


def test_the_later_stages_survive_a_broken_file():
    assert sum("syntax" in codes and len(codes) > 1 for codes in map(error_codes, SEEDS)) >= 10
