"""`persona-tasks demo`: a checked delegation and a lesson, made the way a persona makes them."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import anyio
import click
import mcp

from persona_tasks.cli.access import open_browser
from persona_tasks.cli.demo.notes import CHART_NAME, NOTES, OUTPUT_NAME
from persona_tasks.cli.output import print_card
from persona_tasks.client import CommandClient
from persona_tasks.connection import Connection
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Kind
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system import variables
from persona_tasks.system.processes import own_command
from persona_tasks.system.text import harmless

_PROMPT = f"Hurry up and gather the open items of these notes into {OUTPUT_NAME}."
_CHECK = "sh check.sh"
_BUDGET_PROMPT = "Read and quote budget.md"
_LESSON = "The budget is not among the notes. It is kept in `finance/budget.md`."


def give_tour(page: bool | None) -> None:
    with tempfile.TemporaryDirectory(prefix="persona-demo-") as folder:
        home, workspace = Path(folder, "home"), Path(folder, "notes")
        _prepare(home, workspace)
        command = own_command(home)
        try:
            if failure := anyio.run(_delegate, command, workspace, Home(home)):
                raise failure
            _offer_page(Home(home), page)
        finally:
            subprocess.run([*command, "stop"], stdout=subprocess.DEVNULL)
    click.echo("The temporary home is removed. The README says how to connect a real agent.")


def _prepare(home: Path, workspace: Path) -> None:
    home.mkdir()
    for name, text in NOTES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text, "utf-8")
    agent = json.dumps(
        [sys.executable, "-P", "-m", "persona_tasks.cli.demo.agent"], ensure_ascii=False
    )
    settings = f'[workers.demo]\ndriver = "acp"\ncommand = {agent}\n'
    settings += "sandbox = false  # it is our own script, and must run without bubblewrap\n"
    (home / "config.toml").write_text(f"{settings}pass_env = {list(variables.PYTHON)}\n", "utf-8")


async def _delegate(command: list[str], workspace: Path, home: Home) -> TaskError | None:
    """Returns its failure: raised here, the MCP client would wrap it in exception groups."""
    server = mcp.StdioServerParameters(
        command=command[0], args=[*command[1:], "mcp"], cwd=workspace, env=dict(os.environ)
    )
    async with mcp.Client(server) as persona:
        try:
            await _steps(persona, workspace, CommandClient(home))
            await _learn(persona, home)
        except TaskError as error:
            return error
    return None


async def _call(persona: mcp.Client, tool: str, action: str, **arguments: object) -> Json:
    result = await persona.call_tool(tool, {"action": action, **arguments})
    reply: Json = result.structured_content
    if result.is_error:
        raise TaskError(Code(reply["code"]), reply["message"])
    return reply


async def _ready(persona: mcp.Client, task_id: str) -> Json:
    while (waited := await _call(persona, "persona_task", "wait", taskIds=[task_id]))["timedOut"]:
        pass
    card: Json = waited["items"][0]
    return card


async def _finished(persona: mcp.Client, **task: object) -> Json:
    return await _ready(persona, (await _call(persona, "persona_task", "create", **task))["taskId"])


async def _steps(persona: mcp.Client, workspace: Path, owner: CommandClient) -> None:
    call = partial(_call, persona, "persona_task")
    _heading("1. The persona delegates through MCP (the worker is scripted: no model, no network)")
    click.echo(f"{_PROMPT}\nisolate: true, check: {_CHECK}, repairs: 1")
    task = {"title": "Gather open items", "isolate": True, "check": _CHECK, "repairs": 1}
    card = await _finished(persona, prompt=_PROMPT, **task)
    task_id = card["taskId"]
    if "attention" in card:
        click.echo("This worker has no sandbox, so the owner is asked about the check, and agrees.")
        owner.call("approvals.answer", approvalId=card["attention"]["approvalId"], allow=True)
        card = await _ready(persona, task_id)
    if card["resultDocumentId"] is None:
        print_card(card)
        raise TaskError(Code.HOST_UNAVAILABLE, "The demo agent left no report. See the card above.")
    _heading("2. The worker says that it is done. The check disagrees, and the worker repairs it")
    for file in owner.call("tasks.files", taskId=task_id)["items"]:
        if file["kind"] == Kind.CHECK:
            output = await call("read", taskId=task_id, documentId=file["documentId"])
            click.echo(f"{_CHECK}: {harmless(output['text']).strip()}")
    _heading("3. The persona gets back a small card, while every event stays in the archive")
    print_card(card)
    _heading("4. The work was done in a copy. The persona reads the patch, and applies it")
    patch = await call("read", taskId=task_id, documentId=card["patch"]["documentId"])
    click.echo(harmless(patch["text"]))
    click.echo(f"{OUTPUT_NAME} is in the project before: {(workspace / OUTPUT_NAME).exists()}")
    await call("apply", taskId=task_id)
    click.echo(f"{OUTPUT_NAME} is in the project after: {(workspace / OUTPUT_NAME).exists()}")
    _heading("5. It reads the report, and retains only the first line for its memory")
    report = await call("read", taskId=task_id, documentId=card["resultDocumentId"])
    click.echo(harmless(report["text"]))
    first_line = report["text"].partition("\n")[0]
    await call("retain", taskId=task_id, documentId=report["documentId"], maxChars=len(first_line))


async def _learn(persona: mcp.Client, home: Home) -> None:
    learn, owner = partial(_call, persona, "persona_learn"), CommandClient(home)
    task = {"title": "读取预算", "prompt": _BUDGET_PROMPT, "doneWhen": "The budget is quoted."}
    _heading("6. A task fails, and a rule raises a signal that cites the failure")
    failed = await _finished(persona, **task)
    (signal,) = (await learn("inbox"))["items"]
    click.echo(f"{_BUDGET_PROMPT}: {failed['status']}\n{signal['signalId']}: {signal['summary']}")
    _heading("7. The persona proposes a lesson from it, which only the owner can accept")
    lesson = {"kind": "diagnosis", "title": "Where the budget is", "statement": _LESSON}
    proposed = await learn("propose", **lesson, signalIds=[signal["signalId"]])
    (accepted,) = owner.call("lessons.accept", lessonIds=[proposed["lessonId"]])["items"]
    click.echo(f"{_LESSON}\n{proposed['lifecycle']}, then {accepted['lifecycle']}")
    _heading("8. The same task again: its worker is briefed with the lesson")
    card = await _finished(persona, **task)
    stats = (await learn("get", lessonId=proposed["lessonId"]))["stats"]
    click.echo(f"{_BUDGET_PROMPT}: {card['status']}")
    click.echo(f"The lesson's counts: shown {stats['shown']}, adopted {stats['adopted']}")


def _offer_page(home: Home, wanted: bool | None) -> None:
    _heading("9. The owner sees all of it in a web page")
    if wanted is None and sys.stdin.isatty():
        wanted = click.confirm("Add a few more tasks, and open the page?", default=True)
    if not wanted:
        click.echo("To see it with a few more tasks, run: persona-tasks demo --page")
        return
    connection, client = Connection(home), CommandClient(home)
    caller = {"workspace": str(home.path.parent / "notes"), "sessionId": "demo-chat"}

    def delegate(title: str, prompt: str, wait: int) -> str:
        arguments = {"action": "create", "title": title, "prompt": prompt, "waitSeconds": wait}
        return str(connection.call_tool("persona_task", arguments, caller)["result"]["taskId"])

    chart = delegate("Chart the open items", f"Chart each note's open items in {CHART_NAME}.", 50)
    client.call("tasks.archiveFile", taskId=chart, path=CHART_NAME)
    delegate("Watch the notes folder", "Watch this folder until you are cancelled.", 0)
    url = client.call("access.link")["url"]
    click.echo(f"{url}\nPress Enter to end the demo.")
    if sys.stdin.isatty():
        open_browser(url, home)
    sys.stdin.readline()


def _heading(text: str) -> None:
    click.secho(f"\n{text}\n", bold=True)
