"""What a task's page shows of its patch and of its check's output."""

import base64
import io
from dataclasses import dataclass

from persona_tasks.contract.limits import KIB, MIB
from persona_tasks.owner_ui.request import PageRequest
from persona_tasks.runner.patches import reading
from persona_tasks.runner.patches.reading import FileDiff
from persona_tasks.system.text import COLOUR_CODES, as_utf8

# The page stays light for any patch. The whole one is a click away.
_MOST_FILES, _MOST_FILE_BYTES, _MOST_SHOWN_BYTES = 200, 64 * KIB, 256 * KIB
_OUTPUT_BYTES = 4000


@dataclass(frozen=True)
class ShownFile:
    facts: FileDiff
    path: str
    renamed_from: str | None
    lines: list[str] | None  # None: too long to show


async def changed_files(request: PageRequest, document_id: str) -> list[ShownFile]:
    page = await request.task_call("tasks.readChunk", documentId=document_id, maxBytes=MIB)
    diff = base64.b64decode(page.data_base64)
    files = list(reading.files_of(io.BytesIO(diff)))
    shown, room = [], _MOST_SHOWN_BYTES
    for file in (files if page.complete else files[:-1])[:_MOST_FILES]:
        hunks, lines = diff[file.hunks_start or file.end : file.end], None
        if len(hunks) <= min(room, _MOST_FILE_BYTES):
            lines, room = hunks.decode(errors="replace").split("\n")[:-1], room - len(hunks)
        earlier = file.renamed_from and as_utf8(file.renamed_from)
        shown.append(ShownFile(file, as_utf8(file.path), earlier, lines))
    return shown


async def end_of_output(request: PageRequest, document_id: str) -> str:
    first = await request.task_call("tasks.readChunk", documentId=document_id, maxBytes=1)
    offset = max(0, first.total_bytes - _OUTPUT_BYTES)
    last = await request.task_call("tasks.readChunk", documentId=document_id, offset=offset)
    text = COLOUR_CODES.sub("", base64.b64decode(last.data_base64).decode(errors="ignore"))
    return f"…{text}" if offset else text
