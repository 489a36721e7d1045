"""`persona-tasks demo`: one delegation, made the way a persona makes it."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
import click
import mcp

from persona_tasks.cli.output import harmless, print_card
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.demo.agent import OUTPUT_NAME
from persona_tasks.processes import PYTHON_VARIABLES

_NOTES = {
    "launch.md": "# Launch\n- [x] Pick a date\n- [ ] Write the announcement\n- [ ] Test it\n",
    "office.md": "# Office\n- [x] Order chairs\n- [ ] Renew the lease\n",
    "review.md": "# 项目评审\n- [ ] 明天下午三点开评审会\n",
}
_PROMPT = f"Gather the open checklist items of the notes in this folder into {OUTPUT_NAME}."


def give_tour() -> None:
    with tempfile.TemporaryDirectory(prefix="persona-demo-") as folder:
        home, workspace = Path(folder, "home"), Path(folder, "notes")
        _furnish(home, workspace)
        command = [sys.executable, "-P", "-m", "persona_tasks", "--home", str(home)]
        try:
            if failure := anyio.run(_delegate, command, workspace):
                raise failure
        finally:
            subprocess.run([*command, "stop"], stdout=subprocess.DEVNULL)
    click.echo("The temporary home is removed. The README says how to connect a real agent.")


def _furnish(home: Path, workspace: Path) -> None:
    home.mkdir()
    workspace.mkdir()
    for name, text in _NOTES.items():
        (workspace / name).write_text(text, "utf-8")
    agent = json.dumps([sys.executable, "-P", "-m", "persona_tasks.demo.agent"], ensure_ascii=False)
    settings = f'[workers.demo]\ndriver = "acp"\ncommand = {agent}\n'
    (home / "config.toml").write_text(f"{settings}pass_env = {list(PYTHON_VARIABLES)}\n", "utf-8")


async def _delegate(command: list[str], workspace: Path) -> TaskError | None:
    """Returns its failure: raised here, the MCP client would wrap it in exception groups."""
    server = mcp.StdioServerParameters(
        command=command[0], args=[*command[1:], "mcp"], cwd=workspace, env=dict(os.environ)
    )
    async with mcp.Client(server) as persona:
        try:
            await _steps(persona, workspace)
        except TaskError as error:
            return error
    return None


async def _steps(persona: mcp.Client, workspace: Path) -> None:
    async def call(action: str, **arguments: object) -> Json:
        result = await persona.call_tool("persona_task", {"action": action, **arguments})
        reply: Json = result.structured_content
        if result.is_error:
            raise TaskError(Code(reply["code"]), reply["message"])
        return reply

    _heading("1. The persona delegates through MCP (the worker is scripted: no model, no network)")
    click.echo(_PROMPT)
    task_id = (await call("create", prompt=_PROMPT, title="Gather open items"))["taskId"]
    while (waited := await call("wait", taskIds=[task_id]))["timedOut"]:
        pass
    (card,) = waited["items"]
    _heading("2. It gets back a small card, while every event stays in the archive")
    print_card(card)
    if card["resultDocumentId"] is None:
        raise TaskError(Code.HOST_UNAVAILABLE, "The demo agent left no report. See the card above.")
    _heading("3. It reads the report")
    report = await call("read", taskId=task_id, documentId=card["resultDocumentId"])
    click.echo(harmless(report["text"]))
    _heading(f"4. It snapshots {OUTPUT_NAME}, and can still read it once the file is deleted")
    snapshot = (await call("archive_file", taskId=task_id, path=OUTPUT_NAME))["document"]
    (workspace / OUTPUT_NAME).unlink()
    page = await call("read", taskId=task_id, documentId=snapshot["documentId"])
    click.echo(f"{harmless(page['text'])}\nSHA-256 {page['sha256']}\n")


def _heading(text: str) -> None:
    click.secho(f"\n{text}\n", bold=True)
