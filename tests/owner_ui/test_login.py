"""A server on another port gets the owner's cookie, and can do nothing with it."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from playwright.sync_api import expect

from tests.support.browser import logged_in


def test_all_that_another_port_receives_authorises_nothing(browser, rig):
    received = []

    class Listener(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(dict(self.headers))
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Listener) as server, logged_in(browser, rig) as page:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        task_id = rig.run(f"echo '[preview](http://127.0.0.1:{server.server_port}/)'")["taskId"]
        page.goto(f"/tasks/{task_id}")  # as from a bookmark
        expect(page.locator("#report")).to_contain_text("preview")
        page.evaluate("port => { location = `http://127.0.0.1:${port}/` }", server.server_port)
        expect(page.locator("h1")).to_have_text("Error response")
        server.shutdown()
    headers = {name.lower(): value for name, value in received[0].items() if name != "Host"}
    cookie = headers["cookie"].partition("=")[2]
    assert "referer" not in headers
    thief = rig.http(None)
    for more in ({}, {"authorization": f"Bearer {cookie}"}, {"referer": f"/?login={cookie}"}):
        given = {"cookie": headers["cookie"], **more}
        assert thief.get(f"/tasks/{task_id}", headers=given).status_code == 401
        for path in ("/api/v1/tasks.list", f"/forget?task={task_id}"):
            assert thief.post(path, headers=given).status_code == 401


def test_an_address_alone_authorises_nothing_and_pages_work_without_scripts(browser, rig):
    rig.run("echo done", title="The task")
    with logged_in(browser, rig, java_script_enabled=False) as page:
        page.get_by_role("link", name="The task").click()
        page.get_by_role("button", name="Take a snapshot").click()  # a refusal, in answer to a POST
        page.get_by_role("button", name="Theme: auto").click()
        expect(page.get_by_role("button", name="Theme: light")).to_be_visible()
        assert rig.http(None).get(page.url).status_code == 401
