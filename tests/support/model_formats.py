"""Four providers' wire formats: what a request has said so far, and one step as a stream."""

import json
import uuid
from typing import NamedTuple


class Tokens(NamedTuple):
    """What one answer used. The cache's tokens are part of the input, and reasoning of the output.

    Only Anthropic's format tells of tokens `written` to the cache.
    """

    input: int = 100
    output: int = 20
    cached: int = 0
    reasoning: int = 0
    written: int = 0


def tokens_of(step):
    return Tokens(**step.get("tokens", {}))


def is_cut(step):
    return step.get("stop") == "max_tokens"


def turns(body):
    """The conversation as (kind, text), where kind is user, context, assistant, call or result."""
    for content in body.get("contents", []):
        yield from gemini_turns(content)
    for item in body.get("messages") or body.get("input") or []:
        role, kind, content = item.get("role"), item.get("type", ""), item.get("content") or []
        blocks = [{"text": content}] if isinstance(content, str) else content
        if role == "tool" or kind.endswith("call_output"):
            yield "result", text_of(item.get("output", blocks))
        elif kind == "function_call" or item.get("tool_calls"):
            yield "call", ""
        elif role == "assistant":
            is_call = any(block.get("type") == "tool_use" for block in blocks)
            yield "call" if is_call else "assistant", text_of(blocks)
        elif role in ("developer", "system"):
            yield "context", text_of(blocks)
        elif role == "user":
            for block in blocks:
                is_result = block.get("type") == "tool_result"
                yield "result" if is_result else "user", text_of(block.get("content", [block]))


def gemini_turns(content):
    parts = content.get("parts", [])
    if content.get("role") == "model":
        yield (
            "call" if any("functionCall" in each for each in parts) else "assistant",
            text_of(parts),
        )
        return
    for part in parts:
        result = part.get("functionResponse")
        yield ("result", json.dumps(result["response"])) if result else ("user", text_of([part]))


def text_of(content):
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def offered_tools(body):
    """Each tool's name, and the namespace in which Codex puts an MCP server's."""
    for tool in body.get("tools", []):
        for inner in tool.get("tools") or tool.get("functionDeclarations") or [tool]:
            yield inner.get("function", inner).get("name", ""), "tools" in tool and tool["name"]


def as_call(step, body):
    """Hosts put prefixes on the names of MCP tools."""
    matches = [each for each in offered_tools(body) if each[0].endswith(step["tool"])]
    name, namespace = min(matches, key=lambda each: len(each[0]), default=(step["tool"], None))
    return f"call_{uuid.uuid4().hex}", name, namespace, json.dumps(step["args"])


def anthropic_messages(step, body):
    tokens = tokens_of(step)
    opening = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    opening |= {"model": body["model"], "content": []}
    usage = {"input_tokens": tokens.input - tokens.cached - tokens.written, "output_tokens": 0}
    usage |= {
        "cache_read_input_tokens": tokens.cached,
        "cache_creation_input_tokens": tokens.written,
    }
    yield {"type": "message_start", "message": opening | {"usage": usage}}
    if "tool" in step:
        call_id, name, _, arguments = as_call(step, body)
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": arguments}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    reason = step.get("stop", "tool_use" if "tool" in step else "end_turn")
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reason},
        "usage": {"output_tokens": tokens.output},
    }
    yield {"type": "message_stop"}


def openai_chat(step, body):
    if "tool" in step:
        call_id, name, _, arguments = as_call(step, body)
        call = {"index": 0, "id": call_id, "type": "function"}
        delta = {"tool_calls": [call | {"function": {"name": name, "arguments": arguments}}]}
    else:
        delta = {"content": step["text"]}
    chunk = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "model": body["model"]}
    yield chunk | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    reason = "length" if is_cut(step) else "tool_calls" if "tool" in step else "stop"
    tokens = tokens_of(step)
    usage = {
        "prompt_tokens": tokens.input,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
        "completion_tokens": tokens.output,
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
    }
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}


def openai_responses(step, body):
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    if "tool" in step:
        call_id, name, namespace, arguments = as_call(step, body)
        item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        item |= {"namespace": namespace} if namespace else {}
    else:
        item = {"type": "message", "role": "assistant", "id": f"msg_{uuid.uuid4().hex}"}
        yield {"type": "response.output_item.added", "item": item | {"content": []}}
        yield {"type": "response.output_text.delta", "delta": step["text"]}
        item["content"] = [{"type": "output_text", "text": step["text"]}]
    yield {"type": "response.output_item.done", "item": item}
    tokens = tokens_of(step)
    response["usage"] = {
        "input_tokens": tokens.input,
        "input_tokens_details": {"cached_tokens": tokens.cached},
        "output_tokens": tokens.output,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.input + tokens.output,
    }
    if is_cut(step):
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    yield {
        "type": f"response.{'incomplete' if is_cut(step) else 'completed'}",
        "response": response,
    }


def gemini_content(step, body):
    part, tokens = {"text": step.get("text")}, tokens_of(step)
    if "tool" in step:
        part = {"functionCall": {"name": as_call(step, body)[1], "args": step["args"]}}
    usage = {
        "promptTokenCount": tokens.input,
        "cachedContentTokenCount": tokens.cached,
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.input + tokens.output,
    }
    candidate = {"content": {"role": "model", "parts": [part]}}
    candidate["finishReason"] = "MAX_TOKENS" if is_cut(step) else "STOP"
    yield {"candidates": [candidate], "usageMetadata": usage}


STREAMS = {
    "streamGenerateContent": gemini_content,
    "messages": anthropic_messages,
    "completions": openai_chat,
    "responses": openai_responses,
}
