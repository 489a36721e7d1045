"""A scripted language model on loopback.

By default the latest prompt holds the script, and the number of answers after it selects the step.
A step is `{"text"}`, `{"tool", "args"}` or `{"status"}`, an HTTP error. It may add `"tokens"`, and
`"stop": "max_tokens"` for an answer that the length limit cut.
"""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_formats import STREAMS, tokens_of, turns

MARK = "SCRIPT="


def script(*steps):
    return f"Do the task.\n{MARK}{json.dumps(steps, ensure_ascii=False)}"


def shell(command, **more):
    return {"tool": "bash", "args": {"description": "Run it", "command": command, **more}}


def follow_script(conversation):
    steps, done = [], 0
    for kind, text in conversation:
        if kind == "user" and MARK in text:
            steps, done = json.JSONDecoder().raw_decode(text.split(MARK)[1])[0], 0
        done += kind in ("result", "assistant")
    return steps[done] if done < len(steps) else {"text": "Off script."}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.last_authorization = self.headers["Authorization"]
        # A request without tools is a side job, such as making a title.
        step = self.server.decide(list(turns(body))) if body.get("tools") else {"text": "Title"}
        self.send_response(step.get("status", 200))
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if "status" in step:
            self.wfile.write(b'{"type":"error","error":{"message":"scripted failure"}}')
            return
        self.server.served.append(tokens_of(step))
        with contextlib.suppress(ConnectionError):  # the agent was cancelled
            for event in STREAMS[self.path.partition("?")[0].rpartition("/")[2]](step, body):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    """`decide` gets the conversation so far, and returns the next step."""

    def __init__(self, decide=follow_script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.decide = decide
        self.requests = []
        self.served = []  # each answer's tokens
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
