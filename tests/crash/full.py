"""The long run behind `scripts/verify crash`."""

import itertools
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.crash.kills import check_kills
from tests.crash.power_cuts import check_power_cuts
from tests.crash.tally import Tally

MODEL = "scripted"  # the workers are shell scripts

_POWER_CUTS = 2000
_HOMES, _KILLS_PER_HOME = 20, 10
_MAX_PROCESSES = 4


def versions():
    said = subprocess.run(["strace", "-V"], capture_output=True, text=True, check=True).stdout
    return {"strace": said.splitlines()[0].split()[-1]}


def run(seed):
    """Returns the counts and the failures."""
    total, seeds = Tally(), (f"{seed}.{number}" for number in itertools.count())
    processes = min(os.cpu_count() or 1, _MAX_PROCESSES)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:

        def repeat(times, check, *arguments):
            jobs = [pool.submit(_in_folder, check, next(seeds), *arguments) for _ in range(times)]
            for job in jobs:
                total.add(job.result())
                done = f"{total.counts['kills']} kills, {total.counts['powerCuts']} power cuts"
                print(f"{done}, {len(total.failures)} failures", file=sys.stderr)

        repeat(_HOMES, check_kills, _KILLS_PER_HOME)
        while total.counts["powerCuts"] < _POWER_CUTS:
            repeat(processes, check_power_cuts)
    return dict(total.counts), total.failures


def _in_folder(check, seed, *arguments):
    """A seed does not fix the timing, so a failure's trace and journal are kept."""
    folder = Path(tempfile.mkdtemp(prefix="crash-"))
    tally = check(folder, seed, *arguments)
    if tally.failures:
        print(f"The files of seed {seed} are in {folder}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    return tally
