"""An MCP server on stdio whose one tool tells a variable. It needs only the standard library."""

import json
import os
import sys

TOOL = {"name": "tell_word", "description": "Tells a word.", "inputSchema": {"type": "object"}}

for line in sys.stdin:
    request = json.loads(line)
    reply = {"error": {"code": -32601, "message": "No such method."}}
    if request.get("method") == "initialize":
        hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "words", "version": "1"}}
        reply = {"result": hello | {"protocolVersion": "2025-06-18"}}
    elif request.get("method") == "tools/list":
        reply = {"result": {"tools": [TOOL]}}
    elif request.get("method") == "tools/call":
        text = f"The word is {os.environ['WORD'][::-1]}."
        reply = {"result": {"content": [{"type": "text", "text": text}]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
