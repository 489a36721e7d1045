"""The long run behind `scripts/verify mcp`."""

from importlib.metadata import version

from tests.agents.suite import npm_versions, run_tests
from tests.agents.test_conformance import RUNNER

MODEL = "scripted"  # none is called


def versions():
    return {"mcp": version("mcp")} | npm_versions(RUNNER)


def run(seed):
    return run_tests("tests/agents/test_conformance.py")
