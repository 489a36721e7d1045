"""The run behind `scripts/verify sqlite`: the test suite on the oldest SQLite that is supported."""

import os

from tests.agents.suite import run_tests
from tests.support import old_sqlite

MODEL = "scripted"


def versions():
    return {"sqlite": old_sqlite.VERSION}


def run(seed):
    os.environ["PYTHONPATH"] = old_sqlite.python_path()
    # That build seeks and then writes, which the simulator of power cuts does not model.
    power_cuts = "tests/crash/test_power_loss.py::test_a_power_cut_breaks_no_promise"
    return run_tests("tests", "--deselect", power_cuts, marked="not long")
