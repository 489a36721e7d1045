"""Who gets in over TCP."""

import json
import re
import socket
from pathlib import Path

import anyio
import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from openapi_spec_validator import validate

from persona_tasks.daemon.assembly import Daemon
from persona_tasks.daemon.http.app import tcp_app
from persona_tasks.daemon.shutdown import Shutdown
from persona_tasks.settings import Settings
from persona_tasks.tools.definitions import offered_tools
from tests.support.rig import refused
from tests.support.scan import files_holding

PUBLIC = {"/login", "/static/{name}"}
FOR_A_PERSONA = {"/api/v1/tools/{tool}", "/api/v1/excerpts.list", "/api/v1/openapi.json", "/mcp"}
NOT_FOR_AN_OWNER = {"/api/v1/tools/{tool}", "/mcp"} | {
    f"/api/v1/{name}"
    for name in ("tasks.run", "tasks.replay", "archive.backup", "daemon.info", "daemon.stop")
}


@pytest.fixture
def every_route(archive):
    """Each route of the real table as (pattern, method, an address that fits it)."""
    routes = tcp_app(Daemon(Settings(), archive, None, Shutdown())).routes
    return [
        (route.path, method, re.sub(r"{[^}]+}", "1", route.path))
        for route in routes
        for method in route.methods - {"HEAD"}
    ]


def test_every_route_refuses_no_login_and_the_wrong_role(shared, every_route):
    nobody, persona, owner = shared.http(None), shared.http("persona"), shared.http("owner")
    machine = shared.http("worker")
    routes = [route for route in every_route if route[0] not in PUBLIC]
    assert len(routes) > 40
    for pattern, method, path in routes:
        assert nobody.request(method, path).status_code == 401, pattern
        is_refused = persona.request(method, path).status_code == 403
        assert is_refused is (pattern not in FOR_A_PERSONA), pattern
        if pattern in NOT_FOR_AN_OWNER or pattern.startswith(("/api/v1/tokens", "/api/v1/access")):
            assert owner.request(method, path).status_code == 403, pattern
        is_for_machines = pattern.startswith("/api/machine/")
        assert (machine.request(method, path).status_code == 403) is not is_for_machines, pattern


def test_a_foreign_host_or_origin_is_refused_on_every_route(shared, every_route):
    owner, port = shared.http(), httpx2.URL(shared.url).port
    foreign = [
        {"host": f"rebound.example:{port}"},
        {"host": f"127.0.0.1.example:{port}"},
        {"origin": "http://other.example"},
        {"origin": f"http://127.0.0.1:{port + 1}"},
        {"origin": "null"},
    ]
    for _, method, path in [*every_route, ("", "GET", "/nowhere")]:
        for headers in foreign:
            reply = owner.request(method, path, headers=headers)
            assert reply.status_code == 403, (path, headers)
            assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert owner.post("/storage", headers={"sec-fetch-site": "same-site"}).status_code == 403
    tunnelled = {"host": "localhost:9000", "origin": "http://localhost:9000"}
    assert owner.post("/api/v1/tasks.list", headers=tunnelled).status_code == 200


def test_a_link_works_once_and_its_login_outlives_a_restart(rig):
    link, first, second = rig.cli("open", "--print").stdout.strip(), rig.http(None), rig.http(None)
    answer = first.get(link).headers
    assert "httponly" in answer["set-cookie"].lower()
    assert second.get(link).status_code == second.get("/").status_code == 401
    assert "has expired" in second.get(link).text
    assert "has expired" not in second.get("/").text
    rig.cli("restart")
    start = answer["location"]
    assert first.get(start).status_code == 200
    stolen = dict(first.cookies)
    first.post("/logout", headers={"referer": start})
    second.cookies.update(stolen)
    assert second.get(start).status_code == 401


def test_tokens_are_stored_hashed_and_stay_revoked_after_a_restore(rig):
    token = rig.cli("token", "create", "--role", "owner", "--name", "laptop").stdout.strip()
    web = rig.http(None)
    web.headers["authorization"] = f"Bearer {token}"
    assert web.post("/api/v1/tasks.list").json()["total"] == 0
    assert files_holding(token, rig.home.path) == []
    rig.cli("backup", "backup")
    (listed,) = json.loads(rig.cli("token", "list", "--json").stdout)["items"]
    assert (listed["name"], "token" in listed) == ("laptop", False)
    rig.cli("token", "revoke", listed["tokenId"])
    assert web.post("/api/v1/tasks.list").status_code == 401
    rig.stop()
    rig.cli("restore", "backup")
    assert rig.url == str(web.base_url)
    assert web.post("/api/v1/tasks.list").status_code == 401


@pytest.mark.parametrize(("path", "size"), [("/api/v1/tasks.list", 10**9), ("/storage", 10**7)])
def test_an_oversized_body_is_refused_before_it_is_sent(shared, path, size):
    url = httpx2.URL(shared.url)
    head = f"POST {path} HTTP/1.1\r\nHost: {url.host}\r\nContent-Length: {size}\r\n"
    with socket.create_connection((url.host, url.port), timeout=30) as connection:
        connection.sendall(f"{head}Authorization: Bearer {shared.token('owner')}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert shared.http().post(path, content=iter([bytes(2**20)] * 5)).status_code == 413
    assert shared.http().post("/storage", content=bytes(10**5)).status_code == 413


def test_behind_a_proxy_only_the_public_address_is_added(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        rig.configure(port=port, public_url="https://tasks.example:443/")
        with refused("TASK_INVALID", "config.toml", "port"):
            rig.statuses()
    link = rig.call("access.link")["url"]
    assert link.startswith("https://tasks.example/login?")
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as proxy:
        path = link.removeprefix("https://tasks.example")
        plain = {"host": "tasks.example", "origin": "http://tasks.example"}
        assert proxy.get(path, headers=plain).status_code == 403
        assert "Secure" in proxy.get(path, headers={"host": "tasks.example"}).headers["set-cookie"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_persona_delegates_over_mcp_without_a_folder_of_its_own(rig, mode):
    allowed = rig.folder / "allowed"
    allowed.mkdir()
    rig.configure(allowed_workspaces=[str(allowed)])
    headers = {"authorization": f"Bearer {rig.token('persona')}"}
    meta = {"persona-tasks/caller": {"sessionId": "chat", "workspace": str(rig.workspace)}}

    async def delegate(*workspaces):
        web = httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60)
        transport = streamable_http_client(f"{rig.url}/mcp", http_client=web)
        async with web, mcp.Client(transport, mode=mode) as persona:
            create = {"action": "create", "prompt": "pwd", "waitSeconds": 50}
            return [
                await persona.call_tool("persona_task", create | {"workspace": each}, meta=meta)
                for each in workspaces
            ]

    results = anyio.run(delegate, None, str(allowed), str(rig.workspace))
    scratch, inside, outside = (result.structured_content for result in results)
    assert rig.report(scratch) == f"{rig.home.scratch / scratch['taskId']}\n"
    assert (rig.report(inside), outside["code"]) == (f"{allowed}\n", "TASK_WORKSPACE")


@pytest.mark.long
def test_the_openapi_file_is_valid_and_lists_the_routes_that_tcp_serves(shared):
    served = shared.http().get("/api/v1/openapi.json").json()
    validate(served)
    assert served == json.loads((Path(__file__).parents[2] / "schema/openapi.json").read_text())
    for tool in offered_tools(Settings()):
        assert f"/api/v1/tools/{tool['name']}" in served["paths"]
    clients = {True: shared.http("persona"), False: shared.http()}
    for path in served["paths"]:
        assert clients["/tools/" in path].post(path).status_code in (200, 400), path
