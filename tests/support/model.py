"""A scripted language model on loopback, speaking the Anthropic Messages stream that DSH expects.

The prompt holds the script, and the number of tool results after it selects the step.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MARK = "SCRIPT="


def script(*steps):
    return f"Do the task.\n{MARK}{json.dumps(steps, ensure_ascii=False)}"


def shell(command, **more):
    return {"tool": "bash", "args": {"description": "Run it", "command": command, **more}}


def next_step(body):
    steps, done = [], 0
    for message in body["messages"]:
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            if block.get("type") == "tool_result":
                done += 1
            elif message["role"] == "user" and MARK in block.get("text", ""):
                steps, done = json.JSONDecoder().raw_decode(block["text"].split(MARK)[1])[0], 0
        if message["role"] == "assistant" and all(b.get("type") != "tool_use" for b in content):
            done += 1
    return steps[done] if body.get("tools") and done < len(steps) else {"text": "Off script."}


def stream(step, model):
    usage = {"input_tokens": 100, "output_tokens": 0}
    opening = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    yield "message_start", {"message": opening | {"model": model, "content": [], "usage": usage}}
    if "tool" in step:
        block = {"type": "tool_use", "id": uuid.uuid4().hex, "name": step["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["args"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    reason = step.get("stop", "tool_use" if "tool" in step else "end_turn")
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}
    yield "message_stop", {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        step = next_step(body)
        self.send_response(step.get("status", 200))
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if "status" in step:
            self.wfile.write(b'{"type":"error","error":{"message":"scripted failure"}}')
            return
        for kind, data in stream(step, body["model"]):
            self.wfile.write(
                f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n".encode()
            )

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
