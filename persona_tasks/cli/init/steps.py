"""The steps of `init`. Each can be repeated."""

import shlex
import shutil
import sys
import sysconfig

import click

from persona_tasks.capture.formats.session import usual_places
from persona_tasks.cli.init.config import first_config
from persona_tasks.cli.service import restart_daemon
from persona_tasks.connect.hosts import HOSTS
from persona_tasks.connection import Connection
from persona_tasks.contract.errors import TaskError
from persona_tasks.home import Home
from persona_tasks.runner.presets import PRESETS
from persona_tasks.runner.sandbox import enforcing
from persona_tasks.runner.worker import Worker
from persona_tasks.settings import Settings, installed_agents, load_settings
from persona_tasks.system.text import harmless

_FIRST_TASK = ("run", "--wait", "--isolate", "--check", "YOUR TEST COMMAND", "WHAT TO DO")


def set_up(home: Home) -> None:
    home.create()
    home.keys.touch(mode=0o600)
    _write_config(home)
    settings = load_settings(home.config)
    has_sandbox = _check_sandbox()
    ready = _check_workers(settings, home)
    offers: dict[tuple[str, ...], str] = {
        ("connect", name): f"Let {name} delegate? That edits its user settings."
        for name in _unconnected_hosts()
    }
    if usual_places():
        offers["import",] = "Import your agents' sessions, to search them? You see a preview first."
    declined = [command for command, question in offers.items() if not _offer(command, question)]
    folder = sysconfig.get_path("scripts")
    if not shutil.which("persona-tasks") and shutil.which("persona-tasks", path=folder):
        _say(f'\nFirst put the command on your PATH:\n  export PATH="$PATH":{shlex.quote(folder)}')
    if declined:
        _say("\nWhen you like:")
    for command in declined:
        purpose = f"let {command[1]} delegate" if command[1:] else "search your agents' sessions"
        _say(f"  {home.command(*command)}  # to {purpose}")
    if ready:
        chosen = () if settings.default_worker in ready else ("--worker", ready[0])
        _say(f"\nNext, in a project's folder:\n  {home.command(*_FIRST_TASK, *chosen)}")
    else:
        what = "Give a worker what it lacks" if has_sandbox else "Mend the sandbox"
        _say(f"\n{what}, as above. Without an agent, `persona-tasks demo` shows the flow.")
        _say(f"Next:\n  {home.command('init')}")


def _write_config(home: Home) -> None:
    if home.config.exists():
        _say(f"Kept {home.config}.")
        return
    agents, found = installed_agents(), load_settings(home.config).local_workers
    usable = [name for name in agents if not _problem(found[name], home)]
    with home.config.open("x", encoding="utf-8") as file:
        file.write(first_config(agents, next(iter(usable or agents), None)))
    _say(f"Wrote {home.config}.")
    if running := (connection := Connection(home)).running_daemon():
        restart_daemon(connection, running)


def _check_sandbox() -> bool:
    try:
        enforcing.check(network=True)
    except TaskError as error:
        _report("Sandbox", error.message)
        return False
    _report("Sandbox", None)
    return True


def _check_workers(settings: Settings, home: Home) -> list[str]:
    """Returns those that could start."""
    problems = {name: _problem(each, home) for name, each in settings.local_workers.items()}
    for name, problem in problems.items():
        _report(f"Worker {name}", problem)
    ready = [name for name in settings.workers if not problems.get(name)]
    used = {getattr(worker, "preset", None) for worker in settings.local_workers.values()}
    for name, preset in PRESETS.items():
        if name in used:
            continue
        if shutil.which(preset.program):
            table = f'[workers.{name}] and preset = "{name}"'
            _say(f"{name} is installed. To use it, add the lines {table} to {home.config}.")
        elif preset.agents_program and shutil.which(preset.agents_program):
            _say(f"{name} is installed, but as a worker it needs an adapter: {preset.install}")
        elif not ready:
            _say(f"Or install {name}: {preset.install}")
    return ready


def _problem(worker: Worker, home: Home) -> str | None:
    try:
        worker.resolve(home)
    except TaskError as error:
        return error.message
    return None


def _unconnected_hosts() -> list[str]:
    found = []
    for name in filter(shutil.which, HOSTS):
        try:
            found += [] if HOSTS[name].registration() else [name]
        except TaskError as error:
            _report(f"Host {name}", error.message)
    return found


def _offer(command: tuple[str, ...], question: str) -> bool:
    """Whether the user took it."""
    is_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if not (is_terminal and click.confirm(f"\n{question}", default=False)):
        return False
    root = click.get_current_context().find_root()
    assert isinstance(root.command, click.Group)
    name, found, arguments = root.command.resolve_command(root, list(command))
    assert found
    try:
        with found.make_context(name, arguments, parent=root) as context:
            found.invoke(context)
    except (TaskError, click.ClickException) as error:
        _say(error.message)
        return False
    except click.Abort:
        return False
    except SystemExit:  # it has said what it left out
        pass
    return True


def _report(what: str, problem: str | None) -> None:
    click.secho(f"{'problem' if problem else 'ok':8}", fg="red" if problem else "green", nl=False)
    _say(f"{what}: {problem}" if problem else what)


def _say(text: str) -> None:
    click.echo(harmless(text))
