"""Seeded simulations: a run is a coin, with a bias for each case and arm."""

import random
import re
from pathlib import Path

import pytest

from persona_tasks.features.learning.contract.trials import Tally
from persona_tasks.features.learning.trials import verdict

TRIALS, CASES, REPEATS = 1000, 10, 3
PAGE = Path(__file__).parents[4] / "docs/reference/trials.md"


def simulate(rates):
    """`rates(chance)` gives one case's chances of success under the old and the new guidance."""
    chance = random.Random(1)

    def tally(rate):
        successes = sum(chance.random() < rate for _ in range(REPEATS))
        return Tally(successes, REPEATS - successes)

    return [
        [verdict.compare("case", *map(tally, rates(chance))) for _ in range(CASES)]
        for _ in range(TRIALS)
    ]


def share_passed(trials):
    return sum(verdict.decide(each).finding == "passed" for each in trials) / TRIALS


MIXED = {
    "no effect": lambda chance: (0.5, 0.5),
    "any effect": lambda chance: (chance.random(), chance.random()),
    "half helped, half harmed": lambda chance: chance.choice([(0.1, 0.9), (0.9, 0.1)]),
    "most helped, a few harmed a lot": lambda chance: chance.choice(
        [(0.4, 0.6)] * 4 + [(0.9, 0.1)]
    ),
}


@pytest.mark.parametrize("rates", MIXED.values(), ids=MIXED)
def test_guidance_that_averages_zero_passes_at_most_6_percent_of_trials(rates):
    assert share_passed(simulate(rates)) <= 0.06


def test_counting_each_repeat_as_a_vote_would_pass_far_more():
    def pooled(results):
        gains = [each.new.successes - each.old.successes for each in results]
        return verdict.sign_test(sum(max(0, n) for n in gains), sum(max(0, -n) for n in gains))

    trials = simulate(MIXED["half helped, half harmed"])
    assert sum(pooled(each) <= verdict.SIGNIFICANCE for each in trials) / TRIALS > 0.1


def test_the_docs_state_the_effects_that_the_defaults_detect():
    stated = re.findall(r"^\| (\d+)% → (\d+)% \| (\d+)% \|$", PAGE.read_text(), re.M)
    assert len(stated) >= 4
    for old, new, passed in stated:
        rates = (int(old) / 100, int(new) / 100)
        assert round(100 * share_passed(simulate(lambda _, rates=rates: rates))) == int(passed)


WIN, LOSS, TIE = (Tally(0, 3), Tally(3)), (Tally(3), Tally(0, 3)), (Tally(3), Tally(3))
OLD_BROKE, NEW_BROKE = (Tally(0, 0, 3), Tally(3)), (Tally(3), Tally(0, 0, 3))


@pytest.mark.parametrize(
    ("tested", "guards", "finding", "p_value"),
    [
        ([WIN] * 5 + [TIE] * 5, [TIE], "passed", 1 / 32),
        ([WIN] * 4 + [TIE] * 6, [], "inconclusive", 1 / 16),
        ([WIN] * 9 + [LOSS], [], "passed", 11 / 1024),
        ([WIN] * 10, [LOSS], "regressed", 1 / 1024),
        ([LOSS] * 5, [], "regressed", 1),
        ([WIN] * 4, [WIN], "inconclusive", 1 / 16),
        ([OLD_BROKE] * 10, [], "inconclusive", 1),
        ([WIN] * 5 + [NEW_BROKE] * 5, [], "inconclusive", 638 / 1024),
        ([WIN] * 10, [NEW_BROKE], "inconclusive", 1 / 1024),
    ],
)
def test_a_broken_run_is_no_win_and_a_worse_regression_case_decides(
    tested, guards, finding, p_value
):
    results = [verdict.compare("case", *each) for each in tested]
    found = verdict.decide(
        results + [verdict.compare("guard", *each, regression=True) for each in guards]
    )
    assert (found.finding, found.p_value) == (finding, p_value)
