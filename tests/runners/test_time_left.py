from holdpace_runners.terminal.time_left import PairsLeft, time_left_text


def test_the_estimate_runs_from_three_pairs_to_the_last_and_forgets_the_first_rounds_checks():
    left = PairsLeft(max_pairs=12, budget_seconds=1800)
    assert left.update(0, 0, 10, 1) == ""
    assert left.update(60, 0, 10, 2) == "at most 11 min left"
    assert left.update(80, 0, 10, 3) == "20 s to 3 min left"
    assert left.update(100, 0, 2, 4) == "5 s to 40 s left"


def test_the_budget_ends_any_round_but_the_first():
    left = PairsLeft(max_pairs=12, budget_seconds=30)
    left.update(0, 0, 10, 1)
    assert left.update(10, 1, 10, 1) == "at most 90 s left"
    assert time_left_text(7200) == "about 2.0 h left"
