"""The workflow, and our calls to Temporal. Only ids pass, since forget cannot reach it."""

import contextlib
import os
from collections.abc import Iterator
from datetime import timedelta

from temporalio import workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from persona_tasks.contract.errors import TaskError
from persona_tasks.features.remote.settings import TEMPORAL_KEY, Temporal
from persona_tasks.home import Home
from persona_tasks.system.keys_file import passed_variables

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


class TemporalClient:
    """Each call raises ConnectionError, with a few words on why, if Temporal does not serve it."""

    def __init__(self, settings: Temporal, home: Home, identity: str) -> None:
        self._settings = settings
        self._home = home
        self._identity = identity
        self._client: Client | None = None

    async def check(self) -> Client:
        with _as_connection_error():
            client = await self._connected()
            request = DescribeNamespaceRequest(namespace=self._settings.namespace)
            await client.workflow_service.describe_namespace(request, timeout=_CALL_TIMEOUT)
        return client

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
            settings = self._settings
            tls = TLSConfig(
                server_root_ca_cert=self._content(settings.ca_file),
                client_cert=self._content(settings.cert_file),
                client_private_key=self._content(settings.key_file),
            )
            self._client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=passed_variables([TEMPORAL_KEY], self._home.keys).get(TEMPORAL_KEY),
                tls=tls if settings.tls else False,
                identity=self._identity,
            )
        return self._client

    def _content(self, name: str | None) -> bytes | None:
        return (self._home.path / os.path.expanduser(name)).read_bytes() if name else None


@contextlib.contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            raise ConnectionError("it has no such namespace") from None
        raise ConnectionError(error.status.name.lower().replace("_", " ")) from None
    except RuntimeError:  # the SDK's failure to connect
        raise ConnectionError("no connection") from None
    except (ValueError, TaskError) as error:
        raise ConnectionError(f"check [temporal] and keys.env: {error}") from None
    except OSError as error:
        raise ConnectionError(f"a file for TLS: {error.strerror}") from None
