"""A scripted language model on loopback.

By default the latest prompt holds the script, and the number of answers after it selects the step.
A step is `{"text"}`, `{"tool", "args"}` or `{"status"}`, an HTTP error with any `"error"` fields.
It may add `"tokens"`, `"headers"`, and `"stop": "max_tokens"` for an answer that the limit cut.
"""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_formats import STREAMS, gemini_content, offered_tools, tokens_of, turns

MARK = "SCRIPT="
# What Gemini CLI's side calls expect: which model to use, and who speaks next.
GEMINIS_ROUTING = {
    "complexity_reasoning": "Easy.",
    "complexity_score": 10,
    "reasoning": "Easy.",
    "model_choice": "flash",
    "next_speaker": "user",
}


def script(*steps):
    return f"Do the task.\n{MARK}{json.dumps(steps, ensure_ascii=False)}"


def shell(command, **more):
    return {"tool": "bash", "args": {"description": "Run it", "command": command, **more}}


def follow_script(conversation):
    steps, done = [], 0
    for kind, text in conversation:
        if kind == "user" and MARK in text:
            steps, done = json.JSONDecoder().raw_decode(text.partition(MARK)[2])[0], 0
        done += kind in ("result", "assistant")
    return steps[done] if done < len(steps) else {"text": "Off script."}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *_, named, method = re.split("[/:]", self.path.partition("?")[0])
        if method in ("countTokens", "count_tokens"):
            return self.answer({}, {"totalTokens": 100, "input_tokens": 100})
        body.setdefault("model", named)  # Gemini names it in the path
        self.server.requests.append(body)
        keys = map(self.headers.get, ("Authorization", "x-api-key", "x-goog-api-key"))
        self.server.last_authorization = next(filter(None, keys), None)
        if method == "generateContent":
            self.server.served.append(tokens_of({}))
            return self.answer({}, *gemini_content({"text": json.dumps(GEMINIS_ROUTING)}, body))
        # A request without tools is a side job, such as making a title.
        is_main = any(name for name, _ in offered_tools(body))
        step = self.server.decide(list(turns(body))) if is_main else {"text": "Title"}
        if "status" in step:
            error = {"message": "scripted failure", "code": step["status"]} | step.get("error", {})
            return self.answer(step, {"type": "error", "error": error})
        self.server.served.append(tokens_of(step))
        self.begin(step, "text/event-stream")
        with contextlib.suppress(ConnectionError):  # the agent was cancelled
            for event in STREAMS[method](step, body):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        return None

    def answer(self, step, value):
        self.begin(step, "application/json")
        self.wfile.write(json.dumps(value).encode())

    def begin(self, step, content_type):
        self.send_response(step.get("status", 200))
        for name, value in {"Content-Type": content_type, **step.get("headers", {})}.items():
            self.send_header(name, value)
        self.end_headers()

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
