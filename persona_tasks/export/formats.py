"""The formats that are one stream of bytes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from persona_tasks.contract.limits import KIB
from persona_tasks.export import atif, markdown, zipped
from persona_tasks.export.source import Source

_BLOCK_BYTES = 64 * KIB


@dataclass(frozen=True)
class Format:
    suffix: str
    render: Callable[[Source], Iterator[bytes]]

    def blocks(self, source: Source) -> Iterator[bytes]:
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
    "raw": Format(".jsonl", Source.lines),
}
