"""The run behind `scripts/verify sqlite`: the test suite on the oldest SQLite that is supported."""

import os

from tests.agents.suite import run_tests
from tests.support import old_sqlite

MODEL = "scripted"


def versions():
    return {"sqlite": old_sqlite.VERSION}


def run(seed):
    os.environ["PYTHONPATH"] = old_sqlite.python_path()
    return run_tests("tests", marked="not long")
