"""Waits for a task. On a terminal, one line says what it is doing."""

import sys
import time

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from persona_tasks.cli.output import progress_of, status_of
from persona_tasks.client import Client, as_seen, attention_in_words
from persona_tasks.contract.terms import UNDER_WAY
from persona_tasks.contract.wire import Json
from persona_tasks.system.text import harmless, money

_GLANCE_SECONDS = 0.5


def wait_showing_progress(client: Client, task_id: str) -> Json:
    if not sys.stderr.isatty():
        return client.wait(task_id)
    started, seen, told = time.monotonic(), Json(), None
    spinner, wanted = Spinner("dots"), {"taskIds": [task_id], "waitSeconds": _GLANCE_SECONDS}
    with Live(spinner, console=Console(stderr=True), transient=True) as live:
        while True:
            for card in client.call("tasks.wait", wanted | seen)["items"]:
                if card["status"] not in UNDER_WAY and "attention" not in card:
                    return dict(card)
                seen = as_seen(card)
            card = client.call("tasks.get", taskId=task_id, documentLimit=1)
            if (words := attention_in_words(card)) and card["attention"] != told:
                live.console.print(Text(harmless(words)))
            told = card.get("attention")
            spinner.update(text=_line(card, time.monotonic() - started, live.console.width - 2))


def _line(card: Json, seconds: float, width: int) -> Text:
    cost, attempts = (card["usage"] or {}).get("costUsd"), card.get("check", {}).get("attempts")
    parts = (
        f"{int(seconds // 60)}:{int(seconds % 60):02}",
        cost and money(cost),
        attempts and f"check {attempts}",
        progress_of(card),
    )
    rest = " ".join(harmless(" · ".join(filter(None, parts))).split())
    line = Text.assemble(status_of(card), " ", rest)
    line.truncate(width, overflow="ellipsis")
    return line
