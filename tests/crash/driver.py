"""The program that is traced: `python -m tests.crash.driver HOME JOURNAL SEED`."""

import contextlib
import sys
from pathlib import Path
from random import Random

from persona_tasks.home import Home
from tests.crash.daemons import Daemon, configure
from tests.crash.journal import Journal
from tests.crash.workload import STORIES, Workload


def drive(home, journal, random):
    """Every story once, with one restart, which checkpoints the WAL and attaches to runners."""
    configure(home, journal, unhurried=True)
    restart_at = random.randrange(3, len(STORIES))
    with contextlib.closing(Daemon(home)) as daemon:
        daemon.start()
        workload = Workload(daemon.call, journal, random)
        for number in range(len(STORIES)):
            while not workload.has_room:
                workload.step()
            if number == restart_at:
                daemon.stop(keep_workers=True)
                daemon.start()
            workload.add_task()
        workload.finish()
        daemon.stop()


if __name__ == "__main__":
    drive(Home(sys.argv[1]), Journal(Path(sys.argv[2])), Random(sys.argv[3]))
