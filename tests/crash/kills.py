"""Kills a real daemon at seeded moments, again and again in one home folder."""

import contextlib
import shutil
import threading
import time
from random import Random

import psutil

from persona_tasks.contract.errors import TaskError
from persona_tasks.home import Home
from persona_tasks.runner.control import Runners
from persona_tasks.runner.identity import RUNNER_MODULE
from tests.crash.audit import audit, audit_closed, put_back, remains_of_erased
from tests.crash.daemons import Daemon, DaemonGone, configure
from tests.crash.journal import Journal
from tests.crash.tally import Tally
from tests.crash.workload import Stuck, Workload

_WORK_SECONDS = 0.8
_RECOVERY_SECONDS = 0.05
_RUNNER_ODDS = 0.3
_RECOVERY_ODDS = 0.2


def check_kills(folder, seed, kills):
    home, journal = Home(folder / "home"), Journal(folder / "journal")
    home.path.mkdir()
    journal.path.touch()
    configure(home, journal, unhurried=True)
    with contextlib.closing(Daemon(home)) as daemon:
        series = _Series(daemon, journal, seed)
        try:
            series.run(kills)
        except (DaemonGone, Stuck, TaskError) as error:
            series.tally.judge(series.where, [str(error)])
        finally:
            Runners(home).end_runners([path.name for path in home.runs.glob("task-*")])
    return series.tally


class _Series:
    def __init__(self, daemon, journal, seed):
        self.tally = Tally()
        self._daemon, self._home, self._journal, self._seed = daemon, daemon.home, journal, seed
        self._random = Random(seed)
        # Its own generator: how far the work gets between kills must not move the next kill.
        self._workload = Workload(daemon.call, journal, Random(f"work {seed}"))
        self._older_folders = []

    @property
    def where(self):
        return f"seed {self._seed}, after kill {self.tally.counts['kills']}"

    def run(self, kills):
        self._daemon.start()
        while self.tally.counts["kills"] < kills:
            self._kill_at_work()
            self._keep_older_files()
            if self._random.random() < _RECOVERY_ODDS and self.tally.counts["kills"] < kills:
                self._kill_in_recovery()
            self.tally.judge(self.where, remains_of_erased(self._home, self._journal))
            self._daemon.start()
            self._audit(settle=False)
        self._workload.finish()
        self._audit(settle=True)
        self._daemon.stop()
        self._roll_back()

    def _audit(self, *, settle):
        problems = audit(self._daemon.call, self._home, self._journal, settle=settle)
        self.tally.judge(self.where, problems)

    def _kill_at_work(self):
        seconds = self._random.uniform(0, _WORK_SECONDS)
        runner_at = seconds * self._random.random()
        with_runner, choice = self._random.random() < _RUNNER_ODDS, self._random.random()
        killing = threading.Event()

        def kill():
            time.sleep(runner_at)
            if with_runner:
                self._kill_a_runner(choice)
            time.sleep(seconds - runner_at)
            killing.set()
            self._daemon.kill()

        killer = threading.Thread(target=kill)
        killer.start()
        try:
            while True:
                if self._workload.has_room:
                    self._workload.add_task()
                self._workload.step()
        except DaemonGone:
            if not killing.is_set():
                raise
        finally:
            killer.join()
        self.tally.counts["kills"] += 1

    def _kill_in_recovery(self):
        """The daemon touches its log between taking the lock and opening the archive."""
        touched = self._home.log.stat().st_mtime_ns
        self._daemon.spawn()
        self._daemon.wait_until(lambda: self._home.log.stat().st_mtime_ns != touched)
        time.sleep(self._random.uniform(0, _RECOVERY_SECONDS))
        self._daemon.kill()
        self.tally.counts.update(kills=1, killsInRecovery=1)

    def _kill_a_runner(self, choice):
        runners = []
        for process in psutil.process_iter(["cmdline"]):
            command = process.info["cmdline"] or []
            if RUNNER_MODULE in command and command[-1].startswith(f"{self._home.runs}/"):
                runners.append(process)
        if runners:
            with contextlib.suppress(psutil.NoSuchProcess):
                runners[int(choice * len(runners))].kill()
                self.tally.counts["runnerKills"] += 1

    def _keep_older_files(self):
        """While no daemon lives, nothing changes catalogue or packs."""
        older = Home(self._home.path.with_name(f"older{len(self._older_folders)}"))
        shutil.copytree(self._home.packs, older.packs)
        for path in self._home.catalogue_files:
            if path.exists():
                shutil.copy(path, older.path)
        self._older_folders.append(older.path)

    def _roll_back(self):
        for older in reversed(self._older_folders):
            if put_back(older, self._home, self._journal):
                self.tally.counts["killRollbacks"] += 1
            problems = audit_closed(self._home, self._journal)
            self.tally.judge(f"{self.where}, with {older.name} put back", problems)
