"""Runs test files as one long check."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree


def run_tests(*paths, marked="long or not long"):
    """Returns the tests passed in each file, and the failures. A skipped test is a failure."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        options = ["-q", "--numprocesses", "2", "--dist", "loadscope", "--timeout", "900"]
        options += ["-m", marked]
        command = [sys.executable, "-m", "pytest", *options, "--junitxml", report, *paths]
        done = subprocess.run(command, env=os.environ | {"REQUIRE_ALL": "1"})
        cases = list(ElementTree.parse(report).iter("testcase"))
    counts, failures = {}, []
    for case in cases:
        group = case.get("classname").rpartition(".")[2]
        if any(child.tag in ("failure", "error", "skipped") for child in case):
            failures.append(f"{group}.{case.get('name')}")
        else:
            counts[f"{group} passed"] = counts.get(f"{group} passed", 0) + 1
    if done.returncode and not failures:
        failures.append(f"pytest exited with {done.returncode}")
    return dict(sorted(counts.items())), failures


def npm_versions(*packages):
    return dict(package.rsplit("@", 1) for package in packages)
