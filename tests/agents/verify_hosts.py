"""The long run behind `scripts/verify hosts`."""

from importlib.metadata import version

from tests.agents.suite import npm_versions, run_tests
from tests.agents.test_parents import CLAUDE
from tests.support.agents import PACKAGES

MODEL = "scripted"


def versions():
    return {"dsh": version("deepseek-harness-runtime-bin")} | npm_versions(*PACKAGES, CLAUDE)


def run(seed):
    dsh = ("tests/e2e/test_dsh_parent.py", "tests/e2e/test_dsh_worker.py")
    return run_tests(*dsh, "tests/agents/test_parents.py", "tests/agents/test_workers.py")
