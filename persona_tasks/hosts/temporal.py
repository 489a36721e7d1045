"""The workflow, and the daemon's calls to it. Only ids pass, since forget cannot reach Temporal."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.service import RPCError, TLSConfig

from persona_tasks.home import Home
from persona_tasks.settings import TEMPORAL_KEY, Temporal, passed_variables

ACTIVITY = "run-task"

_CALL_TIMEOUT = timedelta(seconds=5)


@workflow.defn(name="persona-task", sandboxed=False)
class TaskWorkflow:
    @workflow.run
    async def run(self, task_id: str, lost_seconds: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            task_id,
            retry_policy=RetryPolicy(maximum_attempts=1),  # a retry could start an agent twice
            heartbeat_timeout=timedelta(seconds=lost_seconds),
            start_to_close_timeout=timedelta(days=400),  # the runner keeps the task's own deadline
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )


async def connect(settings: Temporal, home: Home, identity: str, *, lazy: bool) -> Client:
    def content(name: str | None) -> bytes | None:
        return (home.path / name).expanduser().read_bytes() if name else None

    tls = TLSConfig(
        server_root_ca_cert=content(settings.ca_file),
        client_cert=content(settings.cert_file),
        client_private_key=content(settings.key_file),
    )
    return await Client.connect(
        settings.address,
        namespace=settings.namespace,
        api_key=passed_variables([TEMPORAL_KEY], home.keys).get(TEMPORAL_KEY),
        tls=tls if settings.tls else False,
        identity=identity,
        lazy=lazy,
    )


class Dispatcher:
    """Each call raises ConnectionError, with a few words on why, if Temporal does not serve it."""

    def __init__(self, settings: Temporal, home: Home) -> None:
        self._settings = settings
        self._home = home
        self._client: Client | None = None

    async def check(self) -> None:
        with _as_connection_error():
            client = await self._connected()
            await client.count_workflows("WorkflowId = ''", rpc_timeout=_CALL_TIMEOUT)

    async def offer(self, task_id: str, queue: str) -> None:
        """While the task's workflow is open, a repeat changes nothing."""
        with _as_connection_error():
            await (await self._connected()).start_workflow(
                TaskWorkflow.run,
                args=[task_id, self._settings.lost_seconds],
                id=task_id,
                task_queue=queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                rpc_timeout=_CALL_TIMEOUT,
            )

    async def until_closed(self, task_id: str) -> None:
        with _as_connection_error(), contextlib.suppress(WorkflowFailureError):
            await (await self._connected()).get_workflow_handle(task_id).result()

    async def has_heartbeat(self, task_id: str) -> bool:
        """The activity, not the workflow: that stays open until some worker closes it."""
        with _as_connection_error():
            handle = (await self._connected()).get_workflow_handle(task_id)
            found = await handle.describe(rpc_timeout=_CALL_TIMEOUT)
        return bool(found.raw_description.pending_activities)

    async def cancel(self, task_id: str) -> None:
        with _as_connection_error():
            handle = (await self._connected()).get_workflow_handle(task_id)
            await handle.cancel(rpc_timeout=_CALL_TIMEOUT)

    async def _connected(self) -> Client:
        if self._client is None:
            self._client = await connect(self._settings, self._home, "daemon", lazy=False)
        return self._client


@contextlib.contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        raise ConnectionError(error.status.name.lower().replace("_", " ")) from None
    except RuntimeError:  # the SDK's failure to connect
        raise ConnectionError("no connection") from None
    except OSError as error:
        raise ConnectionError(f"a file for TLS: {error.strerror}") from None
