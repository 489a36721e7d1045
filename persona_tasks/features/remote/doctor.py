"""What `doctor` says of the queues."""

from collections.abc import Iterator

from persona_tasks.cli.doctor.checks import Check
from persona_tasks.connection import Connection
from persona_tasks.home import Home
from persona_tasks.settings import Settings


def checks(home: Home, settings: Settings) -> Iterator[Check]:
    """Machines report to the daemon, so only one that runs can say which there are."""
    connection = Connection(home)
    if not (settings.queues and connection.running_daemon()):
        advice = "Its machines are known only to a running daemon. Run: persona-tasks machines"
        yield from (Check(f"queue {queue}", "warning", advice) for queue in settings.queues)
        return
    for queue in connection.call("machines.list", {})["queues"]:
        check, problem = f"queue {queue['queue']}", queue["problem"]
        served = f"Served by {', '.join(queue['machines'])}."
        yield Check(check, "problem" if problem else "ok", problem or served)
