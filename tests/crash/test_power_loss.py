"""A slice of `scripts/verify crash`."""

import sys

import pytest

from tests.crash.kills import check_kills
from tests.crash.power_cuts import check_power_cuts


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has strace")
def test_a_power_cut_breaks_no_promise(tmp_path):
    tally = check_power_cuts(tmp_path, seed=1, chance_cuts=8)
    assert tally.failures == []
    assert tally.counts["powerCuts"] > 8
    assert tally.counts["powerCutRollbacks"] > 0


def test_a_kill_breaks_no_promise(tmp_path):
    assert check_kills(tmp_path, seed=1, kills=4).failures == []
