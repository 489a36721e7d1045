"""The long run behind `scripts/verify lessons`."""

from importlib.metadata import version

from tests.agents.suite import run_tests

MODEL = "scripted"


def versions():
    return {"dsh": version("deepseek-harness-runtime-bin")}


def run(seed):
    return run_tests("tests/agents/test_lesson_loop.py", "tests/features/learning")
