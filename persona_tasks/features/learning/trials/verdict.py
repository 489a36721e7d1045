"""From runs to a verdict. No I/O.

Repeats of one case are not independent, so a case gets one vote, in a one-sided sign test.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from persona_tasks.features.learning.contract.trials import (
    Arm,
    Case,
    CaseResult,
    Outcome,
    Tally,
    TrialFinding,
    TrialRun,
    Verdict,
)

SIGNIFICANCE = 0.05


def sign_test(wins: int, losses: int) -> float:
    """The chance of at least so many wins, if a win were as likely as a loss."""
    decided = wins + losses
    return sum(math.comb(decided, count) for count in range(wins, decided + 1)) / (1 << decided)


def can_pass(cases: Iterable[Case]) -> bool:
    return sign_test(sum(not case.regression for case in cases), 0) <= SIGNIFICANCE


def results_of(cases: Sequence[Case], runs: Iterable[TrialRun]) -> list[CaseResult]:
    counts = Counter((run.case, run.arm, run.outcome) for run in runs)

    def tally(case: int, arm: Arm) -> Tally:
        return Tally(*(counts[case, arm, outcome] for outcome in Outcome))

    return [
        compare(case.name, tally(number, "old"), tally(number, "new"), regression=case.regression)
        for number, case in enumerate(cases)
    ]


def compare(name: str, old: Tally, new: Tally, *, regression: bool = False) -> CaseResult:
    """A case is won or lost only if it would be so however its broken runs had ended."""
    if new.successes > old.successes + old.broken:
        return CaseResult(name, regression, old, new, "win")
    if old.successes > new.successes + new.broken:
        return CaseResult(name, regression, old, new, "loss")
    return CaseResult(name, regression, old, new, "unclear" if old.broken or new.broken else "tie")


def decide(results: list[CaseResult]) -> Verdict:
    """An unclear case that may hide a loss counts as one: guidance can be what breaks a run."""
    tested = [each for each in results if not each.regression]
    guards = [each for each in results if each.regression]
    counts = Counter(each.result for each in tested)
    p_value = sign_test(counts["win"], sum(map(_may_be_worse, tested)))
    worsened = [each.name for each in guards if each.result == "loss"]
    finding: TrialFinding = "inconclusive"
    if worsened or sign_test(counts["loss"], counts["win"] + counts["unclear"]) <= SIGNIFICANCE:
        finding = "regressed"
    elif p_value <= SIGNIFICANCE and not any(map(_may_be_worse, guards)):
        finding = "passed"
    tallies = (counts["win"], counts["loss"], counts["tie"], counts["unclear"])
    return Verdict(finding, *tallies, p_value, worsened, results, list(_failing_in_both(guards)))


def _failing_in_both(cases: list[CaseResult]) -> Iterator[str]:
    for case in cases:
        if all(arm.failures and not arm.successes for arm in (case.old, case.new)):
            yield case.name


def _may_be_worse(case: CaseResult) -> bool:
    return case.new.successes < case.old.successes + case.old.broken
