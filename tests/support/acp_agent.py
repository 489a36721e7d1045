"""An ACP agent that runs its prompt as Python, so that a test can make it do anything."""

import json
import os
import sys
import time

BRIEFING = "\n\n<persona-tasks-recall>\n"

prompt_id = None
received = {}  # the latest parameters of each method


def raw(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send(**frame):
    raw(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")


def update(kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def say(text, **more):
    update("agent_message_chunk", content={"type": "text", "text": text}, **more)


def think(text):
    update("agent_thought_chunk", content={"type": "text", "text": text})


def tool(title, output=None):
    update("tool_call", toolCallId=title, title=title, rawInput={"command": title})
    if output is not None:
        content = [{"type": "content", "content": {"type": "text", "text": output}}]
        update("tool_call_update", toolCallId=title, status="completed", content=content)


def request(title, kinds=("allow_always", "allow_once", "reject_once"), **call):
    """Without fields of its own, the request only names a call that was told before."""
    if not call:
        update("tool_call", toolCallId=title, title="shell", rawInput={"command": title})
    params = {
        "sessionId": "s",
        "toolCall": {"toolCallId": title, "title": title, **call}
        if call
        else {"toolCallId": title},
        "options": [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds],
    }
    send(id=f"ask-{title}", method="session/request_permission", params=params)


def answer():
    while "result" not in (reply := json.loads(sys.stdin.readline())):
        pass
    return reply["result"]["outcome"].get("optionId")


def withdraw(title):
    send(method="$/cancel_request", params={"requestId": f"ask-{title}"})


def ask(title, **more):
    request(title, **more)
    return answer()


def call(method, **params):
    """Ask the client, and return its whole reply."""
    send(id="call", method=method, params={"sessionId": "s", **params})
    while "method" in (reply := json.loads(sys.stdin.readline())):
        pass
    return reply


def question(message, required=(), **fields):
    form = {"type": "object", "properties": fields, "required": list(required)}
    return call("elicitation/create", mode="form", message=message, requestedSchema=form)["result"]


def steered(outcome="injected"):
    """Wait for a message in the running turn, and return its text."""
    while (frame := json.loads(sys.stdin.readline())).get("method") != "_session/steering":
        pass
    send(id=frame["id"], result={"outcome": outcome})
    return frame["params"]["prompt"][0]["text"]


def spend(amount):
    update("usage_update", used=1, size=9, cost={"amount": amount, "currency": "USD"})


def fail(code, message, **data):
    global prompt_id
    send(id=prompt_id, error={"code": code, "message": message, "data": data})
    prompt_id = None


def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.02)


def until_cancelled():
    while json.loads(sys.stdin.readline()).get("method") != "session/cancel":
        pass
    end("cancelled")


def end(reason="end_turn", **more):
    global prompt_id
    if prompt_id is not None:
        send(id=prompt_id, result={"stopReason": reason, **more})
        prompt_id = None


def remember(text):
    with open(os.path.expanduser("~/memory"), "a") as file:
        file.write(text)


def recall():
    with open(os.path.expanduser("~/memory")) as file:
        return file.read()


if __name__ == "__main__":
    while line := sys.stdin.readline():
        frame, session = json.loads(line), json.loads(os.environ.get("SESSION", "{}"))
        received[frame.get("method")] = frame.get("params")
        match frame:
            case {"method": "initialize", "id": number}:
                offered = {"loadSession": "--forgetful" not in sys.argv}
                hello = {"protocolVersion": 1, "agentCapabilities": offered}
                send(id=number, result=hello | json.loads(os.environ.get("HELLO", "{}")))
            case {"method": "session/new", "id": number}:
                send(id=number, result={"sessionId": "s"} | session)
            case {"method": "session/load", "id": number}:
                say("Replayed history.")
                send(id=number, result=session)
            case {"method": "session/set_config_option", "id": number}:
                send(id=number, result={"configOptions": []})
            case {"method": "session/set_model" | "session/set_mode", "id": number}:
                send(id=number, result={})
            case {"method": "_session/steering", "id": number}:
                send(id=number, result={"outcome": "promptRequired"})
            case {"method": "session/prompt", "id": prompt_id, "params": params}:
                program, _, briefing = params["prompt"][0]["text"].partition(BRIEFING)
                if program.startswith("The check of your work failed"):
                    globals()["repair"](program)  # which an earlier prompt has defined
                else:
                    exec(program)
                end()
