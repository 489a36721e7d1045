"""Sessions at `/mcp`, for clients that begin with `initialize`."""

CLIENT = {"name": "test", "version": "1"}
GREETING = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": CLIENT}


def test_a_session_outlives_a_restart_and_ends_when_its_client_says_so(rig):
    web = rig.http("persona")
    web.headers["accept"] = "application/json, text/event-stream"

    def post(method, headers=None, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return web.post("/mcp", json=message, headers=headers)

    mine, other = (
        {"mcp-session-id": post("initialize", **GREETING).headers["mcp-session-id"]} for _ in "12"
    )
    rig.cli("restart")
    assert "persona_task" in post("tools/list", mine).text
    assert web.delete("/mcp").status_code == 400
    assert web.delete("/mcp", headers=mine).status_code == 204
    assert [post("ping", each).status_code for each in (mine, other, None)] == [404, 200, 200]
    assert web.post("/mcp", content=b"\xff{").status_code == 400
