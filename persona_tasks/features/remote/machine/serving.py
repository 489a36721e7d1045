"""`persona-tasks worker`: serves Temporal's task queues until it is told to stop."""

import asyncio
import contextlib
import logging
import re
import secrets
import signal
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup
from filelock import FileLock, Timeout
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.remote.machine.link import DaemonLink
from persona_tasks.features.remote.machine.runs import Runs
from persona_tasks.features.remote.machine.work import Machine
from persona_tasks.features.remote.settings import WORKER_TOKEN, temporal_of
from persona_tasks.features.remote.shared import is_exposed, machine_id_of
from persona_tasks.features.remote.site import own_queue
from persona_tasks.features.remote.temporal import ACTIVITY, TaskWorkflow, TemporalClient
from persona_tasks.home import Home
from persona_tasks.runner.identity import refuse_inside_worker
from persona_tasks.settings import Settings, load_settings
from persona_tasks.system.disk import replacing, write_at
from persona_tasks.system.keys_file import passed_variables
from persona_tasks.system.logs import log_to

log = logging.getLogger("persona_tasks.worker")

_HEARTBEAT_SECONDS = 0.5  # the SDK passes on only one in each 80% of lost_seconds
_AGAIN_SECONDS = 2
_CHECK_SECONDS = 10


@dataclass(frozen=True)
class Options:
    daemon_url: str
    queues: list[str]
    name: str
    ca_file: str | None


def serve(home: Home, options: Options) -> None:
    refuse_inside_worker()
    settings = load_settings(home.config)
    if is_exposed(options.daemon_url) and not temporal_of(settings).allow_plain_http:
        raise TaskError(
            Code.INVALID,
            "Beyond loopback the daemon's address needs https, or else allow_plain_http = true "
            "under [temporal] in config.toml.",
        )
    token = passed_variables([WORKER_TOKEN], home.keys).get(WORKER_TOKEN, "")
    if not re.fullmatch(r"pt_[A-Za-z0-9_-]+", token):
        raise TaskError(
            Code.INVALID,
            f"Put {WORKER_TOKEN}=pt_... in {home.keys}. On the daemon's machine, "
            "`persona-tasks token create --role worker` prints one.",
        )
    home.create()
    runs = Runs(settings, home)
    runs.own.create()
    try:
        with FileLock(runs.own.lock, mode=0o600, blocking=False):
            log_to(runs.own.path / "worker.log", also_stderr=True)
            key = _key(runs.own)
            link = DaemonLink(options.daemon_url, token, key, options.ca_file)
            if refusal := anyio.run(_run, settings, home, options, runs, link, machine_id_of(key)):
                raise refusal
    except Timeout:
        raise TaskError(Code.WRITER_LOCKED, f"Another worker process uses {home.path}.") from None


def _key(own: Home) -> str:
    """What makes this home the same machine after a restart, and after a new token."""
    path = own.path / "key"
    if not path.exists():
        with replacing(path) as fd:
            write_at(fd, secrets.token_hex(32).encode(), 0)
    return path.read_text("ascii")


async def _run(
    settings: Settings, home: Home, options: Options, runs: Runs, link: DaemonLink, machine_id: str
) -> TaskError | None:
    """On a signal the runners go on, and the next process relays what they wrote."""
    refusal = None

    async def work(tasks: TaskGroup) -> None:
        nonlocal refusal
        machine = Machine(options.name, runs, link, settings.max_running, tasks)
        machine.resume()
        if refusal := await _first_sync(machine):
            tasks.cancel_scope.cancel()
            return
        tasks.start_soon(machine.keep_syncing)
        temporal = TemporalClient(temporal_of(settings), home, machine_id)
        client = await _reach(temporal, temporal_of(settings).address)
        for queue in options.queues:
            for name in (queue, own_queue(queue, machine_id)):
                tasks.start_soon(_poll, client, name, machine, settings.max_running, tasks)
        log.info("serving %s as %s", ", ".join(options.queues), options.name)
        while True:  # the pollers retry in silence, so the daemon would not learn of an outage
            machine.queues = options.queues
            await anyio.sleep(_CHECK_SECONDS)
            try:
                await temporal.check()
            except ConnectionError:
                machine.queues = []
                await _reach(temporal, temporal_of(settings).address)

    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(work, tasks)
            await anext(signals)
            tasks.cancel_scope.cancel()
    await link.close()
    return refusal


async def _first_sync(machine: Machine) -> TaskError | None:
    """It waits for a daemon that is away, and returns the refusal of one that is there."""
    said = None
    while True:
        try:
            await machine.sync()
        except TaskError as error:
            if error.code is not Code.HOST_UNAVAILABLE:
                return error
            if said != error.message:
                log.warning("%s Trying again.", said := error.message)
            await anyio.sleep(_AGAIN_SECONDS)
        else:
            return None


async def _reach(temporal: TemporalClient, address: str) -> Client:
    said = None
    while True:
        try:
            return await temporal.check()
        except ConnectionError as error:
            if said != str(error):
                said = str(error)
                log.warning("Temporal at %s is unreachable (%s). Trying again.", address, said)
            await anyio.sleep(_AGAIN_SECONDS)


async def _poll(client: Client, queue: str, machine: Machine, slots: int, tasks: TaskGroup) -> None:
    @activity.defn(name=ACTIVITY)
    async def run_task(task_id: str) -> None:
        """It never raises an error of ours, whose text Temporal would keep.

        A machine that cannot reach the daemon returns once no agent runs. The task is then
        offered again, or counts as lost.
        """
        if not machine.is_in_touch:
            return
        done = anyio.Event()
        tasks.start_soon(_take, machine, task_id, done)  # it outlives this activity if need be
        while not done.is_set() and (machine.is_in_touch or machine.has_live_run(task_id)):
            activity.heartbeat()
            try:
                with anyio.move_on_after(_HEARTBEAT_SECONDS):
                    await done.wait()
            except asyncio.CancelledError:
                # Only a request stops the agent. A lapsed heartbeat says nothing about the task.
                why = activity.cancellation_details()
                if why is None or why.worker_shutdown:
                    raise
                if why.cancel_requested and (relay := machine.relays.get(task_id)):
                    relay.stop()

    while True:
        worker = Worker(
            client,
            task_queue=queue,
            workflows=[TaskWorkflow],
            activities=[run_task],
            max_concurrent_activities=slots,
            max_cached_workflows=0,  # so that no workflow waits for a machine that has gone
        )
        running = asyncio.ensure_future(worker.run())
        try:
            await asyncio.shield(running)
        except RuntimeError as error:
            log.exception("polling %s failed: %s", queue, str(error))
            await anyio.sleep(_AGAIN_SECONDS)
        finally:
            with (
                anyio.move_on_after(_AGAIN_SECONDS, shield=True),
                contextlib.suppress(RuntimeError),
            ):
                await worker.shutdown()


async def _take(machine: Machine, task_id: str, done: anyio.Event) -> None:
    try:
        await machine.take(task_id)
    except Exception:
        log.exception("cannot take %s", task_id)
    finally:
        done.set()
