"""Builds the generated pages of docs/reference/ from the declarations.

A field's meaning is its `about(...)`, or else the comment after it or above it.
"""

import ast
import inspect as python_inspect
import json
import re
import textwrap
from collections.abc import Iterable, Sequence

import click
from msgspec import UNSET, Struct, inspect, structs

from persona_tasks import feature
from persona_tasks.cli.main import commands
from persona_tasks.contract.arguments import Argument, choices_of, declared_arguments
from persona_tasks.contract.errors import Code
from persona_tasks.contract.forgetting import ForgetReceipt
from persona_tasks.contract.replies import Card
from persona_tasks.daemon.assembly import all_actions
from persona_tasks.runner.drivers import DRIVERS
from persona_tasks.runner.mcp_servers import McpServer
from persona_tasks.runner.presets import PRESETS
from persona_tasks.runner.worker import Worker
from persona_tasks.settings import RemoteWorker, Settings, settings_shape
from persona_tasks.tasks.action import Access, Action
from persona_tasks.tools.definitions import all_tools
from persona_tasks.tools.schema import properties

_NOTICE = "<!-- Written by scripts/generate from the declarations in the code. -->"
_LONGEST_CHOICE_LIST = 12
_LARGEST_BOUND = 10**10
_WHERE = {
    Access.OWNER: "",
    Access.FEED: "A persona's token may call it too.",
    Access.SOCKET: "On the socket only.",
}


def pages() -> dict[str, str]:
    made = {
        "tools.md": _tools(),
        "actions.md": _actions(),
        "commands.md": _commands(),
        "settings.md": _settings(),
        "replies.md": _replies(),
    }
    return {name: "\n\n".join([_NOTICE, *filter(None, each)]) + "\n" for name, each in made.items()}


def _tools() -> Iterable[str]:
    yield "# Tools"
    yield (
        'A persona calls these over MCP, with the action as an argument: `{"action": "list"}`. '
        "[Calls](calls.md) has the rules that they share."
    )
    for tool in all_tools().values():
        yield f"## `{tool.name}`"
        for name in tool.requests:
            yield f"### `{name}`" if name else ""
            yield from _action(all_actions()[tool.full_name(name)], only=properties(tool))


def _actions() -> Iterable[str]:
    yield "# Owner actions"
    yield (
        "Call one with `persona-tasks call ACTION JSON`, [from a script](../how-to/scripts.md), or "
        "as `POST /api/v1/ACTION`. [`schema/actions.json`](../../schema/actions.json) has every "
        "nested field."
    )
    for name, action in sorted(all_actions().items()):
        if action.access is not Access.TOOL:
            yield f"## `{name}`"
            yield from _action(action)


def _action(action: Action, only: Iterable[str] | None = None) -> Iterable[str]:
    sentences = (action.summary, action.details, _WHERE.get(action.access, ""))
    yield " ".join(" ".join(sentences).split())
    yield _arguments("Argument", action.request, only=only)
    is_card = issubclass(action.reply, Card)
    known = Card.__struct_encode_fields__ if is_card else ()
    names = [f"`{name}`" for name in action.reply.__struct_encode_fields__ if name not in known]
    yield f"Reply: {', '.join(['a [card](replies.md#card)'] * is_card + names)}."


def _commands() -> Iterable[str]:
    yield "# Commands"
    yield (
        "`persona-tasks [--home DIR] COMMAND`. The home is otherwise `PERSONA_TASKS_HOME`, or else "
        "the platform's data folder. A command that needs the daemon starts it, and a failure "
        "exits non-zero. On a terminal, control codes in task text are spelt out, as `\\x1b`."
    )
    yield from _subcommands(commands, click.Context(commands), [])


def _subcommands(group: click.Group, parent: click.Context, path: list[str]) -> Iterable[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        assert command
        context = click.Context(command, parent, name)
        usage = [each for each in command.collect_usage_pieces(context) if each != "[OPTIONS]"]
        yield f"{'##' + '#' * len(path)} `{' '.join([*path, name, *usage])}`"
        yield " ".join(str(command.help).split())
        options = [each for each in command.params if isinstance(each, click.Option)]
        records = list(filter(None, (each.get_help_record(context) for each in options)))
        rows = [(f"`{names}`", text) for names, text in records if text]
        yield _table(("Option", "Meaning"), rows)
        if plain := [f"`{names.partition(' [')[0]}`" for names, text in records if not text]:
            yield f"{'Further options' if rows else 'Options'}: {', '.join(plain)}."
        if isinstance(command, click.Group):
            yield from _subcommands(command, context, [*path, name])


def _settings() -> Iterable[str]:
    yield "# Settings"
    yield (
        "`config.toml` in the home folder is optional. Run `persona-tasks restart` after a change. "
        "[Set up workers](../how-to/workers.md) has examples, and [Limits](limits.md) the budgets."
    )
    shape = settings_shape()
    tables = {
        each.name: each.type for each in structs.fields(shape) if isinstance(each.default, Struct)
    }
    top = [name for name in shape.__struct_fields__ if name not in tables]
    yield _arguments("Key", shape, only=top, sources=[Settings, *_settings_of_features()])
    yield "## `[workers.NAME]`"
    yield f"Set `driver` to {_either(DRIVERS)}, or `preset` to {_either(PRESETS)}."
    yield _arguments("Key", Worker)
    for name, driver in DRIVERS.items():
        yield f'### `driver = "{name}"`'
        own = {*driver.__struct_fields__} - {*Worker.__struct_fields__} | {*driver.__annotations__}
        yield _arguments("Key", driver, only=own)
    yield "### `[workers.NAME.mcp_servers.SERVER]`"
    yield _arguments("Key", McpServer)
    yield "### On another machine"
    yield _arguments("Key", RemoteWorker)
    for name, table in tables.items():
        yield f"## `[{name}]`"
        yield _arguments("Key", table)


def _settings_of_features() -> list[type]:
    return [each.settings for each in feature.installed().values() if each.settings]


def _replies() -> Iterable[str]:
    yield "# Cards, receipts and failures"
    for heading, shape in (("Card", Card), ("Receipt of a forget", ForgetReceipt)):
        yield f"## {heading}"
        comments, rows = _comments(shape.__mro__), []
        for field, argument in zip(structs.fields(shape), declared_arguments(shape), strict=True):
            choices = choices_of(argument.kind)
            listed = f". {_either(choices)}" if 0 < len(choices) <= _LONGEST_CHOICE_LIST else ""
            rows.append((f"`{argument.name}`", _capital(comments[field.name]) + listed))
        yield _table(("Field", "Meaning"), rows)
    yield "## Failures"
    yield (
        'A failure is `{"status": "error", "code": …, "message": …}`. The message says what to do, '
        "and holds no task text. After a `LEARN_` code, the call has changed nothing."
    )
    causes = _comments([Code])
    yield _table(("Code", "Cause"), [(f"`{code}`", _capital(causes[code.name])) for code in Code])


def _arguments(
    heading: str,
    shape: type[Struct],
    *,
    only: Iterable[str] | None = None,
    sources: Sequence[type] = (),
) -> str:
    comments, rows = _comments(sources or shape.__mro__), []
    for field, argument in zip(structs.fields(shape), declared_arguments(shape), strict=True):
        if only is None or argument.name in only:
            meaning = argument.description or argument.extra.get("help") or comments.get(field.name)
            assert meaning or heading != "Key", f"say in a comment what {field.name} is for"
            cells = (_values(argument.kind), _default(argument), _capital(meaning or ""))
            rows.append((f"`{argument.name}`", *cells))
    return _table((heading, "Value", "Default", "Meaning"), rows)


def _values(kind: inspect.Type) -> str:
    match kind:
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            low = f" over {kind.gt:,}, up" if kind.gt is not None else ""
            low = low or (f" from {kind.ge:,}" if kind.ge is not None else "")
            return f"number{low}" + (
                f" to {kind.le:,}" if kind.le and kind.le < _LARGEST_BOUND else ""
            )
        case inspect.StrType(pattern=None, max_length=int(most)):
            return f"text, up to {most:,}"
        case inspect.CollectionType():
            return f"list, up to {kind.max_length:,}" if kind.max_length else "list"
        case inspect.DictType() | inspect.StructType():
            return "names and values"
    return _either(choices) if (choices := choices_of(kind)) else "text"


def _default(argument: Argument) -> str:
    default = argument.default
    if argument.is_required:
        return "required"
    if default is UNSET or default in (None, "", ()):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _comments(classes: Iterable[type]) -> dict[str, str]:
    """By field. The first class that comments on one counts."""
    found: dict[str, str] = {}
    for each in classes:
        if not each.__module__.startswith("persona_tasks"):
            continue
        try:
            source = textwrap.dedent(python_inspect.getsource(each))
        except OSError:  # it was composed at run time
            continue
        lines, (definition,) = source.splitlines(), ast.parse(source).body
        for node in getattr(definition, "body", ()):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
                before = "\n".join(lines[: node.lineno - 1])
                above = re.findall(r"# (.*)", re.split(r"(?m)^(?! *#).*$", before)[-1])
                after = lines[node.end_lineno - 1].partition("  # ")[2]
                if text := after or " ".join(above):
                    found.setdefault(name, text)
    return found


def _either(words: Iterable[str]) -> str:
    *others, last = (f"`{word}`" for word in words)
    return f"{', '.join(others)} or {last}" if others else last


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
