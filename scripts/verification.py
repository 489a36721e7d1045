"""Runs one long check and writes its receipt.

A check is a module with `MODEL` ("scripted" or "real"), `versions()` for the tools that only it
uses, and `run(seed)`, which returns its counts and a list of failures.
"""

import argparse
import importlib
import json
import platform
import shlex
import sqlite3
import subprocess
import sys
import time
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

CHECKS = {
    "cluster": "tests.features.remote.full",
    "crash": "tests.crash.full",
    "hosts": "tests.agents.verify_hosts",
    "lessons": "tests.agents.verify_lessons",
    "long": "tests.agents.verify_long",
    "mcp": "tests.agents.verify_mcp",
    "scale": "tests.scale.full",
    "skill-loop": "tests.agents.verify_skill_loop",
    "sqlite": "tests.agents.verify_sqlite",
    "year": "tests.scale.year",
}

ROOT = Path(__file__).parent.parent
RECEIPTS = ROOT / "verification"
_SHOWN_FAILURES = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/verify", description="Run a long check.")
    parser.add_argument("name", choices=CHECKS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    check = importlib.import_module(CHECKS[arguments.name])
    path = RECEIPTS / f"{arguments.name}.json"
    path.unlink(missing_ok=True)  # a check that breaks off must not leave an earlier pass behind

    receipt = {
        "commit": _git("rev-parse", "HEAD"),
        "uncommittedChanges": bool(_git("status", "--porcelain", "--", f":!{RECEIPTS.name}")),
        "command": shlex.join([parser.prog, *sys.argv[1:]]),
        "startedAt": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": _versions() | check.versions(),
        "model": check.MODEL,
    }
    started = time.monotonic()
    counts, failures = check.run(arguments.seed)
    figures = counts | {"failures": len(failures), "seconds": round(time.monotonic() - started)}
    shown = failures[:_SHOWN_FAILURES]
    receipt |= {"passed": not failures, "counts": figures, "firstFailures": shown}
    RECEIPTS.mkdir(exist_ok=True)
    path.write_text(json.dumps(receipt, indent=2) + "\n")

    for failure in shown:
        print(failure)
    print(f"{arguments.name} {'FAILED' if failures else 'passed'}: {path.relative_to(ROOT)}")
    for name, figure in figures.items():
        print(f"{name}: {figure:,}")
    return 1 if failures else 0


def _versions() -> dict[str, str]:
    return {
        "persona-tasks": version("persona-tasks"),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
    }


def _git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


if __name__ == "__main__":
    sys.exit(main())
