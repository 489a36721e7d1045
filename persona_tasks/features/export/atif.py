"""A trajectory in Harbor's Agent Trajectory Interchange Format, written a step at a time."""

import json
from collections.abc import Iterator

import msgspec

from persona_tasks.capture.formats.steps import Step, StepRole, well_formed
from persona_tasks.contract.terms import Kind, Origin
from persona_tasks.contract.wire import Json
from persona_tasks.features.export.source import ExportedTask, iso_time
from persona_tasks.features.export.turns import Gatherer, Turn, TurnCall

_SOURCES = {StepRole.INPUT: "user", StepRole.MESSAGE: "agent"}
_MAX_ARGUMENT_DEPTH = 50  # readers limit the depth of the whole file


def render(source: ExportedTask) -> Iterator[bytes]:
    task, prompt = source.task, source.whole_prompt()
    head = {
        "schema_version": "ATIF-v1.8",
        "session_id": task.session_id,
        "trajectory_id": task.task_id,
        "agent": {"name": task.worker, "version": "unknown"},
        "notes": source.shortfall,
        "extra": {
            "title": task.title,
            "status": task.status,
            "stop_reason": task.stop_reason,
            "error_code": task.error_code,
            "complete": source.shortfall is None,
            "after_task_id": task.after_task_id or None,
        },
    }
    first = {
        "step_id": 1,
        "timestamp": None if task.origin is Origin.REPLAY else iso_time(task.created_at),
        # A replay's prompt only names the recording, which has its own.
        "source": "system" if task.origin is Origin.REPLAY else "user",
        "message": prompt,
        "extra": {"origin": task.origin, "ai_written": source.is_prompt_ai_written},
    }
    yield _encode(_present(head)).removesuffix(b"}") + b', "steps": [\n' + _encode(first)
    step_id = 1
    for step_id, turn in enumerate(_turns(source, prompt), 2):
        yield b",\n" + _encode(_step(step_id, turn))
    metrics = {
        "total_prompt_tokens": task.usage and task.usage.input_tokens,
        "total_completion_tokens": task.usage and task.usage.output_tokens,
        "total_cost_usd": task.usage and task.usage.cost_usd,
        "total_cached_tokens": (task.usage and task.usage.cached_input_tokens) or None,
        "total_steps": step_id,
    }
    yield b'\n], "final_metrics": ' + _encode(_present(metrics)) + b"}\n"


def _turns(source: ExportedTask, prompt: str) -> Iterator[Turn]:
    gatherer, echo, has_spoken = Gatherer(), Step(StepRole.INPUT, prompt), False
    is_replay = source.task.origin.is_recorded  # the times of its capture are not its own
    for step, event in source.steps():
        has_spoken |= step.role is StepRole.MESSAGE and bool(step.text)
        # The prompt is the first step already. Its echo only ends whatever came before it.
        told = Step(StepRole.ENDING) if step == echo else step
        yield from gatherer.add(told, step.at if is_replay else event.created_at, event.seq)
    if not has_spoken:  # a plain program sends no messages, and its report is its answer
        ended_at = source.task.ended_at or source.task.updated_at
        for piece in source.text(Kind.REPORT):
            yield from gatherer.add(Step(StepRole.MESSAGE, piece, fragment=True), ended_at, None)
    yield from gatherer.close()


def _step(step_id: int, turn: Turn) -> Json:
    calls = [_tool_call(call) for call in turn.calls if call.is_seen]
    results = [_result(call) for call in turn.calls if call.result or call.changes]
    extra = {"event_seq": turn.seq, "kind": None if turn.role in _SOURCES else turn.role}
    step = {
        "step_id": step_id,
        "timestamp": iso_time(turn.created_at) if turn.created_at else None,
        "source": _SOURCES.get(turn.role, "system"),
        "message": "".join(turn.message),
        "reasoning_content": "".join(turn.reasoning) or None,
        "tool_calls": calls or None,
        "observation": {"results": results} if results else None,
        "extra": _present(extra) or None,
    }
    return _present(step)


def _tool_call(call: TurnCall) -> Json:
    return {
        "tool_call_id": call.key,
        "function_name": call.name or "unknown",
        "arguments": _arguments(call.arguments),
    }


def _result(call: TurnCall) -> Json:
    changes = [
        {"path": path, "before": change.before, "after": change.text}
        for path, change in call.changes.items()
    ]
    extra = {
        "failed": call.failed or None,
        "changes": changes or None,
        "tool_call_id": None if call.is_seen else call.key,
    }
    result = {
        "source_call_id": call.key if call.is_seen else None,  # it must be of the same step
        "content": "".join(call.result),
        "extra": _present(extra) or None,
    }
    return _present(result)


def _arguments(text: str) -> Json:
    """ATIF wants an object. Unlike `json`, msgspec refuses what is not JSON, such as NaN."""
    try:
        value = msgspec.json.decode(well_formed(text or "{}"), type=Json)
    except (msgspec.DecodeError, RecursionError):
        return {"input": text}
    return value if _fits_depth(value, _MAX_ARGUMENT_DEPTH) else {"input": text}


def _fits_depth(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    children = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_fits_depth(child, depth - 1) for child in children)


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _encode(value: Json) -> bytes:
    return well_formed(json.dumps(value, ensure_ascii=False)).encode()
