"""The `[learning]` table of `config.toml`."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct

from persona_tasks.contract.config import Text
from persona_tasks.contract.wire import part_of

if TYPE_CHECKING:  # every command loads this file, and most need no settings
    from persona_tasks.settings import Settings


class Learning(Struct, frozen=True, forbid_unknown_fields=True):
    # if false, the persona has no learning tools, and nothing is caught, recalled or distilled;
    # what is stored stays
    enabled: bool = True
    # `shadow` counts what recall would show and shows no lesson; `off` recalls none
    playbook: Literal["off", "shadow", "enforce"] = "enforce"
    # for changes to a `SKILL.md` or `AGENTS.md`; `shadow` allows trials and only notes a
    # publication; `off` reverts no file
    files: Literal["off", "shadow", "enforce"] = "off"
    # the same for memory hints; `off` stops showing them
    memory: Literal["off", "shadow", "enforce"] = "off"
    # the folders that hold the files which may be changed
    publish_folders: tuple[Annotated[Text, Meta(min_length=1)], ...] = ()
    # the room for lessons that always load, as they are sent to one conversation; the default is
    # what Claude Code shows of a hook's text
    always_tokens: Annotated[int, Meta(ge=0, le=100_000)] = 2400
    # project folders where the persona's observations and diagnoses are accepted at once, if they
    # cite the archive or a file and do not load always
    auto_accept: tuple[Annotated[Text, Meta(min_length=1)], ...] = ()
    # set it if only you write to the persona; then "remember: …" needs no acceptance
    owner_speaks: bool = False
    # the worker that distils and scans for conflicts; without one, the persona gets the batch
    distiller: str | None = None
    # a distillation starts by itself when this many signals wait
    distil_at_signals: Annotated[int, Meta(ge=1, le=1000)] = 5
    # or when the oldest has waited this long
    distil_after_hours: Annotated[float, Meta(gt=0, le=8760)] = 24
    daily_runs: Annotated[int, Meta(ge=0, le=1000)] = 4  # the most distillations in 24 hours
    # the size of each one's prompt
    input_chars: Annotated[int, Meta(ge=8000, le=1_000_000)] = 24_000
    # `brief` leaves the lessons' text out of a run's report in the inbox
    report_style: Literal["brief", "detailed"] = "detailed"


class LearningSettings(Struct, frozen=True):
    learning: Learning = Learning()


def learning_of(settings: "Settings") -> Learning:
    return part_of(settings, LearningSettings).learning


def check_distiller(settings: "Settings") -> None:
    settings.check_worker_name("learning.distiller", learning_of(settings).distiller)
