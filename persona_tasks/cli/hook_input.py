"""Reads the event that an agent host gives a command hook."""

import json
import sys
from typing import TypeVar

import click

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.wire import convert, too_large
from persona_tasks.runner.identity import is_part_of_worker

T = TypeVar("T")

# Click ends a wrong command line with status 2, which to a host means "block the prompt".
AS_A_HOOK = {"ignore_unknown_options": True, "allow_extra_args": True}

_MAX_INPUT_BYTES = 16 * MIB


def read_hook_input(context: click.Context, shape: type[T]) -> T | None:
    """None inside a worker, which has the user's hooks too."""
    if context.args:
        name = context.info_name
        raise TaskError(Code.INVALID, f"`{name}` takes no arguments. Put --home before it.")
    content = sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)
    if is_part_of_worker():
        return None
    if len(content) > _MAX_INPUT_BYTES:
        raise too_large(_MAX_INPUT_BYTES)
    try:
        value = json.loads(content.decode("utf-8-sig"))  # msgspec would refuse half an emoji
    except (ValueError, RecursionError) as error:
        raise TaskError(
            Code.INVALID, f"Give the hook one JSON object on stdin ({error})."
        ) from None
    return convert(value, shape, "Wrong hook input")
