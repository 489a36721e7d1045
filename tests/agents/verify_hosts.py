"""The long run behind `scripts/verify hosts`."""

from importlib.metadata import version

from tests.agents.suite import npm_versions, run_tests
from tests.agents.test_parents import CLAUDE
from tests.support.agents import FURTHER_PACKAGES, PACKAGES

MODEL = "scripted"


def versions():
    return {"dsh": version("deepseek-harness-runtime-bin")} | npm_versions(
        *PACKAGES, *FURTHER_PACKAGES.values(), CLAUDE
    )


def run(seed):
    dsh = ("tests/e2e/test_dsh_parent.py", "tests/e2e/test_dsh_worker.py")
    others = (
        f"tests/agents/test_{name}.py"
        for name in (
            "parents",
            "presets",
            "workers",
            "claude_worker",
            "gemini_worker",
            "together",
            "history",
        )
    )
    return run_tests(*dsh, *others)
