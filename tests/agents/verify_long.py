"""The run behind `scripts/verify long`: every test that the test suite leaves out for its time."""

from tests.agents.suite import run_tests

MODEL = "scripted"


def versions():
    return {}


def run(seed):
    return run_tests("tests", marked="long")
