"""The formats that are one stream of bytes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from persona_tasks.contract.limits import KIB
from persona_tasks.features.export import atif, markdown, zipped
from persona_tasks.features.export.source import ExportedTask

_BLOCK_BYTES = 64 * KIB


@dataclass(frozen=True)
class Format:
    suffix: str
    render: Callable[[ExportedTask], Iterator[bytes]]

    def blocks(self, source: ExportedTask) -> Iterator[bytes]:
        """In blocks worth a write. The last is withheld if the task was forgotten meanwhile."""
        block = bytearray()
        for piece in self.render(source):
            if piece and len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
            block += piece
        source.refuse_if_forgotten()
        yield bytes(block)


FORMATS = {
    "zip": Format(".zip", zipped.render),
    "markdown": Format(".md", markdown.render),
    "atif": Format(".atif.json", atif.render),
    "raw": Format(".jsonl", ExportedTask.lines),
}
